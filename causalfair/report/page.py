"""The HTML report."""

import base64
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import jinja2
import tomlkit
from markupsafe import Markup

from causalfair.analyses.declaration import audited_analyses
from causalfair.core.escaping import printable
from causalfair.core.plotting import PHONE_WIDTH, WIDTH, image
from causalfair.core.results import BOUND_COLUMNS
from causalfair.inputs.graph import CausalGraph
from causalfair.report.answer import OPPOSED
from causalfair.report.glossary import Glossary
from causalfair.report.sections import REFUTED, Section
from causalfair.report.summary import Summary, shown_notes
from causalfair.report.tables import estimates_grid, grid, headline_grid, sole_group
from causalfair.report.words import Words

_MOST_DRAWN_NODES = 60


@dataclass(frozen=True)
class Figure:
    """A plot, and the same drawn for a phone. A graph has only one layout, and so no `narrow` source."""

    caption: str
    source: str
    narrow: str = ""


def render_page(
    summary: Summary, graph: CausalGraph | None, provenance: Mapping[str, Any], spec: Mapping[str, Any], day: date
) -> str:
    """`spec` is the one that the page offers for repeating the audit."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("causalfair.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.filters.update(upper_first=lambda text: text[:1].upper() + text[1:])
    environment.tests.update(finite=math.isfinite)
    environment.globals.update(
        grid=grid,
        headline_grid=headline_grid,
        estimates_grid=estimates_grid,
        sole_group=sole_group,
        shown_notes=shown_notes,
        refuted=REFUTED,
        opposed=OPPOSED,
    )
    drawable = graph is None or len(graph.nodes) <= _MOST_DRAWN_NODES
    figures = {section.name: _figures(section, drawable) for section in summary.sections}
    is_drawn = any(figures[each.name] for each in summary.sections if each.reporting.figures == "graph first")
    takes_model = [name for name, (analysis, _) in audited_analyses().items() if "model" in analysis.parameters]
    return environment.get_template("page.html").render(
        summary=summary,
        figures=figures,
        glossary=Glossary(),
        graph_figure=Figure("The causal graph", _source(graph.plot))
        if graph is not None and drawable and not is_drawn
        else None,
        spec=tomlkit.dumps(_as_toml(spec)),
        node_names=_node_names(graph, spec),
        data_name=spec.get("data"),
        needs_model=any(section.name in takes_model for section in summary.sections),
        provenance=provenance,
        day=day,
    )


def _node_names(graph: CausalGraph | None, spec: Mapping[str, Any]) -> dict[str, str]:
    """A graph is drawn with the columns' own names, so those that the page calls otherwise need a key."""
    words = Words(spec)
    return {node: words.column(node) for node in (() if graph is None else graph.nodes) if words.column(node) != node}


def _visible(value: Any) -> Any:
    """No control or reordering character reaches the page."""
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return "\n".join(map(printable, value.split("\n"))) if is_text else value


def _figures(section: Section, with_graphs: bool) -> list[Figure]:
    has_figures = section.result.tidy().filter(["estimate", *BOUND_COLUMNS]).notna().any(axis=None)
    if section.reporting.figures == "none" or not has_figures:
        return []
    figures, say = [], section.words.say
    for place, (caption, draw) in enumerate(section.result.figures().items()):
        if place > 0 or section.reporting.figures != "graph first":
            figures.append(Figure(say(caption), _source(draw, WIDTH, say), _source(draw, PHONE_WIDTH, say)))
        elif with_graphs:
            figures.append(Figure(caption, _source(draw)))
    return figures


def _source(draw: Callable[[Any], Any], width: float = WIDTH, reword: Callable[[str], str] = str) -> str:
    """As an image, a plot's text can never act as part of the page."""
    return "data:image/svg+xml;base64," + base64.b64encode(image(draw, "svg", width, reword)).decode()


def _as_toml(value: Any) -> Any:
    """TOML has no null, and a graph reads best on several lines."""
    if isinstance(value, Mapping):
        return {key: _as_toml(item) for key, item in value.items() if item is not None}
    if isinstance(value, str) and "\n" in value:
        return tomlkit.string(value, multiline=True)
    return [_as_toml(item) for item in value if item is not None] if isinstance(value, list) else value
