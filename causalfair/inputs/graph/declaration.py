"""What a source says about a graph, gathered in one form before it is validated and frozen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from causalfair.core.errors import GraphError
from causalfair.core.limits import MAX_GRAPH_EDGES, MAX_GRAPH_NODES

DIRECTED, REVERSED, BIDIRECTED = "->", "<-", "<->"
ROLES = ("adjusted", "exposure", "latent", "outcome", "selected")
# What a graph says of its own making. Each is an ordinary attribute, so dagitty text and DOT keep it.
TIER = "tier"  # of a node: its place in time, from 1
UNORIENTED = "unoriented"  # of an arrow: it may point the other way
UNORDERED = "unordered"  # of a bidirected edge: either end may also cause the other
DISCOVERED = "discovered"  # of the graph: an arrow is missing because data did not show it

type Nodes = tuple[str, ...]
type Pair = tuple[str, str]
type Edge = tuple[str, str, str]
"""A node, DIRECTED or BIDIRECTED, and a node."""
type Attributes = dict[str, str | None]
"""A role or another flag has the value None."""


def edge_key(first: str, arrow: str, second: str) -> Edge:
    """The one spelling of an edge: cause first, or in name order when it points both ways."""
    if arrow == BIDIRECTED:
        return min(first, second), BIDIRECTED, max(first, second)
    return (second, DIRECTED, first) if arrow == REVERSED else (first, DIRECTED, second)


@dataclass
class Declaration:
    """Nodes, edges and settings with their attributes, and the line on which each edge was written."""

    nodes: dict[str, Attributes] = field(default_factory=dict)
    edges: dict[Edge, Attributes] = field(default_factory=dict)
    settings: Attributes = field(default_factory=dict)
    lines: dict[Edge, int] = field(default_factory=dict, compare=False)

    def add_node(self, name: str, attributes: Mapping[str, str | None] | None = None) -> None:
        if not name.strip():
            raise GraphError("A node has a blank name. Give it the name of its column.")
        self.nodes.setdefault(name, {}).update(attributes or {})
        if len(self.nodes) > MAX_GRAPH_NODES:
            raise GraphError(_too_large(MAX_GRAPH_NODES, "nodes"))

    def add_edge(
        self,
        first: str,
        arrow: str,
        second: str,
        attributes: Mapping[str, str | None] | None = None,
        line: int | None = None,
    ) -> None:
        if first == second:
            place = f" on line {line}" if line else ""
            raise GraphError(f"The graph has a cycle{place}: {first} {arrow} {first}. Remove that edge.")
        self.add_node(first)
        self.add_node(second)
        edge = edge_key(first, arrow, second)
        self.edges.setdefault(edge, {}).update(attributes or {})
        if line:
            self.lines.setdefault(edge, line)
        if len(self.edges) > MAX_GRAPH_EDGES:
            raise GraphError(_too_large(MAX_GRAPH_EDGES, "edges"))

    def copy(self) -> Declaration:
        return Declaration(
            {name: dict(attributes) for name, attributes in self.nodes.items()},
            {edge: dict(attributes) for edge, attributes in self.edges.items()},
            dict(self.settings),
        )

    def renamed(self, names: Mapping[str, str]) -> Declaration:
        """With these nodes called by their labels."""
        if not names:
            return self
        result = Declaration(settings=self.settings)
        for old, attributes in self.nodes.items():
            name = names.get(old, old)
            if name in result.nodes:
                raise GraphError(f"Two nodes are labelled {name!r}. Rename one of them.")
            result.add_node(name, {key: own for key, own in attributes.items() if key != "label" or old not in names})
        for edge, attributes in self.edges.items():
            first, arrow, second = edge
            result.add_edge(names.get(first, first), arrow, names.get(second, second), attributes, self.lines.get(edge))
        return result

    def pairs(self, arrow: str, mark: str = "") -> tuple[Pair, ...]:
        """The ends of the edges of one kind, or of those among them that have a mark."""
        edges = [edge for edge, attributes in self.edges.items() if not mark or mark in attributes]
        return tuple(sorted((first, second) for first, kind, second in edges if kind == arrow))

    def with_role(self, role: str) -> Nodes:
        return tuple(sorted(name for name, attributes in self.nodes.items() if role in attributes))


def _too_large(limit: int, what: str) -> str:
    return f"The graph has more than {limit:,} {what}, which is the limit. Keep the part that the audit needs."


def position(text: str | None) -> tuple[float, float] | None:
    """The point in a `pos` attribute, or None when it holds no single finite point."""
    try:
        x, y = map(float, (text or "").rstrip("!").split(","))
    except ValueError:
        return None
    return (x, y) if abs(x) + abs(y) < float("inf") else None
