"""The HTML report."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import jinja2
import tomlkit
from markupsafe import Markup

from causalfair.core.escaping import printable
from causalfair.core.plotting import image
from causalfair.core.results import BOUND_COLUMNS, cell_text
from causalfair.inputs.graph import CausalGraph
from causalfair.report.summary import Section, Summary
from causalfair.report.tables import grid, headline_grid, sole_group

_MOST_DRAWN_NODES = 60


def render_page(summary: Summary, graph: CausalGraph | None, provenance: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("causalfair.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.filters.update(grid=grid, headline=headline_grid, sole_group=sole_group, label=cell_text)
    drawable = graph is None or len(graph.nodes) <= _MOST_DRAWN_NODES
    figures = {section.name: _figures(section, drawable) for section in summary.sections}
    is_drawn = any(figures[each.name] for each in summary.sections if each.reporting.figures == "graph first")
    return environment.get_template("page.html").render(
        summary=summary,
        figures=figures,
        graph_image=_source(graph.plot) if graph is not None and drawable and not is_drawn else None,
        spec=tomlkit.dumps(_without_blanks(provenance["spec"])),
        provenance=provenance,
    )


def _visible(value: Any) -> Any:
    """No control or reordering character reaches the page."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return "\n".join(map(printable, value.split("\n"))) if is_text else value


def _figures(section: Section, with_graphs: bool) -> dict[str, str]:
    has_figures = section.result.tidy().filter(["estimate", *BOUND_COLUMNS]).notna().any(axis=None)
    if section.reporting.figures == "none" or not has_figures:
        return {}
    figures = list(section.result.figures().items())
    if section.reporting.figures == "graph first" and not with_graphs:
        del figures[0]
    return {caption: _source(draw) for caption, draw in figures}


def _source(draw: Callable[[Any], Any]) -> str:
    """As an image, a plot's text can never act as part of the page."""
    return "data:image/svg+xml;base64," + base64.b64encode(image(draw)).decode()


def _without_blanks(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item is not None}
    return [_without_blanks(item) for item in value if item is not None] if isinstance(value, list) else value
