"""The picture of a graph."""

import re
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Patch
from matplotlib.text import Text

from causalfair.core import plotting
from causalfair.core.errors import GraphError
from causalfair.inputs.graph import layout
from causalfair.inputs.graph.base import BaseGraph
from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, REVERSED, Edge, edge_key
from causalfair.inputs.graph.listings import GraphPath
from causalfair.inputs.graph.text import parse

MAX_DRAWN_NODES = 200
MAX_DRAWN_EDGES = 1_000
_FONT_SIZE = 10
_LINE_LETTERS = 14
_EAST_ASIAN_START = "\u2e80"
_INK = "#1F2937"
_LOOKS: dict[str, dict[str, Any]] = {
    "observed": {"facecolor": "#F3F4F6", "edgecolor": plotting.GREY},
    "protected": {"facecolor": "#CFE6F5", "edgecolor": plotting.BLUE, "linewidth": 2.4},
    "latent": {"facecolor": "white", "edgecolor": plotting.GREY, "linestyle": "--"},
    "selection": {"facecolor": "#FDF0D0", "edgecolor": plotting.ORANGE, "linewidth": 1.6, "hatch": "///"},
}
_HIGHLIGHTS = (
    (plotting.RED, "-"),
    (plotting.BLUE, (0, (3, 1.5))),
    (plotting.GREEN, (0, (1, 1.2))),
    (plotting.PINK, (0, (5, 1.2, 1, 1.2))),
)
_PLAIN: dict[str, Any] = {"color": plotting.GREY, "linewidth": 1.0}
_CAUSE, _HIDDEN, _OPEN = "cause", "hidden common cause", "direction unknown"
_HEADS = {_CAUSE: "-|>", _HIDDEN: "<|-|>", _OPEN: "-"}
_DASHES: dict[str, Any] = {_CAUSE: "-", _HIDDEN: "--", _OPEN: "-."}


class _Label(Text):
    """Text that keeps its size against the boxes, whatever the size of the axes."""

    def draw(self, renderer: RendererBase) -> None:
        (left, _), (right, _) = self.get_transform().transform([(0, 0), (1, 0)])
        self.set_fontsize(max(1, _FONT_SIZE * (right - left) / float(np.asarray(renderer.points_to_pixels(72)))))
        super().draw(renderer)


def draw(graph: BaseGraph, ax: Axes | None, protected: tuple[str, ...], highlight: Mapping[str, Iterable[Any]]) -> Axes:
    if not _drawable(graph):
        raise GraphError(
            f"A picture holds at most {MAX_DRAWN_NODES:,} nodes and {MAX_DRAWN_EDGES:,} edges. "
            "Draw a part of the graph, or give to_dot() to Graphviz."
        )
    if not isinstance(highlight, Mapping):
        raise GraphError("highlight maps a legend label to paths, such as {'unfair path': ['a -> m -> y']}.")
    marked = {label: _marked_edges(graph, items) for label, items in highlight.items()}
    lines = [_lines(node) for node in graph.nodes]
    sizes = np.array([(0.25 + max(map(_inches, text)), 0.17 + 0.17 * len(text)) for text in lines])
    points = layout.place(graph, sizes, plotting.WIDTH)
    index = {node: number for number, node in enumerate(graph.nodes)}
    bends = {
        (first, arrow, second): layout.bend(points, sizes, index[first], index[second], arrow == BIDIRECTED)
        for first, arrow, second in _all_edges(graph)
    }
    arcs = [layout.curve(points[index[a]], points[index[b]], bend) for (a, _, b), bend in bends.items()]
    ax = _canvas(ax, np.concatenate([points - sizes / 2, points + sizes / 2, *arcs]))
    kinds = [_kind(graph, node, protected) for node in graph.nodes]
    boxes = [_draw_node(ax, *node) for node in zip(points, sizes, lines, kinds, strict=True)]
    looks = {label: _highlight_look(number) for number, label in enumerate(marked)}
    meanings = _meanings(graph)
    for edge, bend in bends.items():
        ends = [index[edge[0]], index[edge[2]]]
        plain = _PLAIN | {"linestyle": _DASHES[meanings[edge]]}
        for turn, look in enumerate([looks[label] for label in marked if edge in marked[label]] or [plain]):
            # A marked link keeps the dashes by which the key says that its direction is unknown.
            own = look | {"linestyle": _DASHES[_OPEN]} if meanings[edge] == _OPEN else look
            _draw_edge(ax, points[ends], [boxes[end] for end in ends], meanings[edge], bend + 0.12 * turn, own)
    _draw_legend(ax, kinds, set(meanings.values()), {label: look for label, look in looks.items() if marked[label]})
    return ax


def picture(graph: BaseGraph) -> str | None:
    """SVG for notebooks, or None for a graph too large to draw."""
    return plotting.image(lambda ax: draw(graph, ax, graph.exposures, {})).decode() if _drawable(graph) else None


def _drawable(graph: BaseGraph) -> bool:
    return len(graph.nodes) <= MAX_DRAWN_NODES and len(_all_edges(graph)) <= MAX_DRAWN_EDGES


def _all_edges(graph: BaseGraph) -> list[Edge]:
    return [(a, DIRECTED, b) for a, b in graph.edges] + [(a, BIDIRECTED, b) for a, b in graph.bidirected]


def _meanings(graph: BaseGraph) -> dict[Edge, str]:
    meanings = {edge: _CAUSE if edge[1] == DIRECTED else _HIDDEN for edge in _all_edges(graph)}
    meanings |= {(a, DIRECTED, b): _OPEN for a, b in graph.unoriented}
    return meanings | {(a, BIDIRECTED, b): _OPEN for a, b in graph.unordered}


def _marked_edges(graph: BaseGraph, items: Iterable[Any]) -> set[Edge]:
    known = set(_all_edges(graph))
    marked: set[Edge] = set()
    for item in [items] if isinstance(items, str | GraphPath) else items:
        if isinstance(item, str | GraphPath):
            edges = list(parse(item).edges if isinstance(item, str) else item.edges)
        else:
            edges = [_edge_between(known, *step) for step in pairwise(graph.require(item))]
        for edge in edges:
            graph.require(edge[::2])
            if edge not in known:
                raise GraphError(f"The graph has no edge {' '.join(edge)} to highlight. Check its direction.")
        marked.update(edges)
    return marked


def _edge_between(known: set[Edge], first: str, second: str) -> Edge:
    choices = [edge_key(first, arrow, second) for arrow in (DIRECTED, REVERSED, BIDIRECTED)]
    return next((edge for edge in choices if edge in known), choices[0])


def _lines(node: str) -> list[str]:
    """A name broken after spaces, underscores, dots and hyphens."""
    lines = [""]
    for word in re.findall(r"[^ _.-]*[ _.-]*", node):
        if word and lines[-1] and len(lines[-1] + word.rstrip()) > _LINE_LETTERS:
            lines.append("")
        lines[-1] += word
    return [plotting.literal(line.strip()) for line in lines]


def _inches(text: str) -> float:
    """About how wide a line is at the full font size."""
    return sum(map(_letter_inches, text))


def _letter_inches(letter: str) -> float:
    if letter in "mwMW" or letter > _EAST_ASIAN_START:
        return 0.14
    return 0.1 if letter.isupper() else 0.078


def _kind(graph: BaseGraph, node: str, protected: tuple[str, ...]) -> str:
    roles = (("protected", protected), ("selection", graph.selection), ("latent", graph.latent))
    return next((kind for kind, members in roles if node in members), "observed")


def _highlight_look(number: int) -> dict[str, Any]:
    colour, dashes = _HIGHLIGHTS[number % len(_HIGHLIGHTS)]
    return {"color": colour, "linestyle": dashes, "linewidth": 2.2}


def _canvas(ax: Axes | None, extent: layout.Points) -> Axes:
    """Axes whose units are inches at full size, with room for the legend below."""
    low, high = extent.min(axis=0) - 0.1, extent.max(axis=0) + 0.1
    width, height = high - low
    margin = max(0, 0.85 * plotting.WIDTH - width) / 2
    ax = plotting.axes(ax, min(9.0, height * plotting.WIDTH / (width + 2 * margin)) + 0.5)
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1], high[1]), aspect="equal")
    ax.set_axis_off()
    return ax


def _draw_node(ax: Axes, centre: layout.Points, size: layout.Points, lines: list[str], kind: str) -> Patch:
    rounding = {"selection": 0.001, "latent": size.min() / 2}.get(kind, 0.06)
    box = FancyBboxPatch(
        tuple(centre - size / 2), size[0], size[1], f"round,pad=0,rounding_size={rounding}", zorder=2, **_LOOKS[kind]
    )
    ax.add_artist(box)
    label = _Label(centre[0], centre[1], "\n".join(lines), color=_INK, ha="center", va="center", zorder=3)
    if kind == "selection":
        label.set_bbox({"facecolor": _LOOKS[kind]["facecolor"], "edgecolor": "none", "pad": 1})
    ax.add_artist(label).set_in_layout(False)
    return box


def _draw_edge(
    ax: Axes, ends: layout.Points, boxes: list[Patch], meaning: str, bend: float, look: dict[str, Any]
) -> None:
    shared: dict[str, Any] = {"connectionstyle": f"arc3,rad={bend}", "patchA": boxes[0], "patchB": boxes[1]}
    patch = FancyArrowPatch(tuple(ends[0]), tuple(ends[1]), arrowstyle=_HEADS[meaning], **shared, **look)
    patch.set(mutation_scale=11, zorder=1 + look["linewidth"] / 10, in_layout=False, clip_on=False)
    ax.add_artist(patch)


def _draw_legend(ax: Axes, kinds: list[str], meanings: set[str], looks: dict[str, dict[str, Any]]) -> None:
    handles: list[Any] = [
        Patch(label=kind, **look) for kind, look in _LOOKS.items() if kind in kinds and kind != "observed"
    ]
    if meanings - {_CAUSE}:
        handles += [Line2D([], [], label=own, linestyle=_DASHES[own], **_PLAIN) for own in _DASHES if own in meanings]
    handles += [Line2D([], [], label=plotting.literal(label), **look) for label, look in looks.items()]
    if handles:
        place: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "ncols": min(len(handles), 3),
        }
        ax.legend(handles=handles, frameon=False, fontsize=9, handlelength=2.6, **place)
