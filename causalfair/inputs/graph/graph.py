"""The causal graph that every analysis reads."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from causalfair.core.errors import GraphError, suggestion
from causalfair.inputs.graph import adjustment, implications, interchange, paths, text
from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, Declaration, Pair, position
from causalfair.inputs.graph.listings import GraphPath, Independence, Listing
from causalfair.inputs.graph.separators import minimal_separators
from causalfair.inputs.graph.structure import Structure, reach

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Names = str | Iterable[str]
Nodes = tuple[str, ...]


class CausalGraph:
    """An immutable acyclic graph of causes, with latent nodes, selection nodes and bidirected edges.

    `source` is dagitty text (the `dag { }` wrapper is optional), DOT, (cause, effect) pairs, a networkx or
    pgmpy graph, or another CausalGraph. `latent` and `selection` add to the roles that the source marks.
    A latent node has no column. A selection node says which rows got into the data, so every question about
    separation conditions on it. `a <-> b` is a hidden common cause. Names are text, and come in name order.
    """

    nodes: Nodes
    edges: tuple[Pair, ...]
    """The directed edges, as (cause, effect)."""
    bidirected: tuple[Pair, ...]
    latent: Nodes
    selection: Nodes
    observed: Nodes
    """The nodes that need a column: those that are neither latent nor selection nodes."""
    exposures: Nodes
    outcomes: Nodes
    adjusted: Nodes
    topological_order: Nodes
    _declaration: Declaration
    _structure: Structure

    def __init__(self, source: object, latent: Names = (), selection: Names = ()) -> None:
        if isinstance(source, CausalGraph):
            source = source._declaration.copy()
        declared = source if isinstance(source, Declaration) else interchange.declare(source)
        if not declared.nodes:
            raise GraphError("The graph is empty. Declare its edges, such as 'gender -> admitted'.")
        nodes, edges, bidirected = (
            sorted(declared.nodes),
            declared.pairs(DIRECTED),
            declared.pairs(BIDIRECTED),
        )
        structure = Structure(nodes, edges, bidirected)
        order = structure.order()
        if len(order) < len(nodes):
            raise GraphError(_cycle_message(structure.cycle(), declared))
        vars(self).update(_declaration=declared, _structure=structure, topological_order=tuple(order))
        vars(self).update(nodes=tuple(nodes), edges=edges, bidirected=bidirected)
        for role, names in (("latent", latent), ("selected", selection)):
            for name in self.require(names):
                declared.add_node(name, {role: None})
        vars(self).update(
            latent=declared.with_role("latent"),
            selection=declared.with_role("selected"),
            exposures=declared.with_role("exposure"),
            outcomes=declared.with_role("outcome"),
            adjusted=declared.with_role("adjusted"),
            observed=tuple(node for node in nodes if not {"latent", "selected"} & declared.nodes[node].keys()),
        )

    @classmethod
    def read(cls, path: str | os.PathLike[str], latent: Names = (), selection: Names = ()) -> "CausalGraph":
        """Read a file of dagitty text, DOT, GML, BIF, Tetrad's text, or one `cause,effect` pair a line."""
        return cls(Path(path), latent, selection)

    @classmethod
    def of(cls, nodes: Iterable[str], edges: Iterable[Pair]) -> "CausalGraph":
        """A graph of (cause, effect) pairs, in which some nodes may have no edge."""
        return cls(Declaration({node: {} for node in nodes})).with_edges(edges)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A CausalGraph cannot be changed. Make a new one.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CausalGraph) and self._declaration == other._declaration

    def __hash__(self) -> int:
        return hash((self.nodes, self.edges, self.bidirected))

    def __contains__(self, node: object) -> bool:
        return str(node) in self._declaration.nodes

    def __repr__(self) -> str:
        return f"CausalGraph({self.to_dagitty()!r})"

    def __str__(self) -> str:
        return self.to_dagitty()

    @property
    def positions(self) -> dict[str, tuple[float, float]]:
        """Where the source placed each node, if it did. As on dagitty.net, y grows downwards."""
        points = {node: position(self._declaration.nodes[node].get("pos")) for node in self.nodes}
        return {node: point for node, point in points.items() if point}

    def require(self, names: Names | None) -> Nodes:
        """One name or several as a tuple, in the order given. A name that is no node is a GraphError."""
        several = isinstance(names, Iterable) and not isinstance(names, str)
        found = [] if names is None else [str(name) for name in names] if several else [str(names)]
        if isinstance(names, set | frozenset):
            found.sort()
        for name in found:
            if name not in self._declaration.nodes:
                raise GraphError(f"The graph has no node {name!r}. {suggestion(name, self.nodes)}")
        return tuple(dict.fromkeys(found))

    def require_paths(self, written: Any) -> list[Nodes]:
        """One causal path or several, each text such as "a -> m -> y" or a sequence of nodes, as tuples."""
        found = []
        for item in [written] if isinstance(written, str | GraphPath) else written:
            path = self.require(
                [part.strip().strip('"') for part in item.split("->")] if isinstance(item, str) else item
            )
            if len(path) < 2:
                raise GraphError(f"{item!r} is no path. Write each path as text, such as 'a -> m -> y'.")
            for cause, effect in pairwise(path):
                if effect not in self.children(cause):
                    raise GraphError(
                        f"The path {' -> '.join(path)!r} needs an edge {cause} -> {effect}, which is absent."
                    )
            found.append(path)
        return found

    def require_columns(self, columns: Iterable[object]) -> None:
        """Refuse a table that lacks a column for an observed node. No node is assumed to be latent."""
        present = list(columns)
        known = set(present)
        for node in self.observed:
            if node not in known:
                spare = [column for column in present if column not in self.observed] or present
                raise GraphError(
                    f"The graph's node {node!r} has no column in the table. {suggestion(node, spare)} "
                    f"If it is not measured, mark it {text.written(node)} [latent]."
                )

    def parents(self, node: str) -> Nodes:
        """The direct causes of a node."""
        return tuple(self._structure.parents[self._one(node)])

    def children(self, node: str) -> Nodes:
        """The direct effects of a node."""
        return tuple(self._structure.children[self._one(node)])

    def spouses(self, node: str) -> Nodes:
        """The nodes that share a bidirected edge with a node."""
        return tuple(self._structure.spouses[self._one(node)])

    def ancestors(self, nodes: Names) -> Nodes:
        """Every cause of the nodes, however far back, without the nodes themselves."""
        return self._beyond(nodes, self._structure.parents)

    def descendants(self, nodes: Names) -> Nodes:
        """Every effect of the nodes, however far on, without the nodes themselves."""
        return self._beyond(nodes, self._structure.children)

    def directed_paths(self, x: str, y: str) -> Iterator[GraphPath]:
        """The causal paths from x to y, one at a time. `count_paths` says how many there are."""
        return paths.directed_paths(self._structure, self._one(x), self._one(y))

    def count_paths(self, x: str, y: str) -> int:
        """The number of causal paths from x to y, without listing them."""
        source, target = self._one(x), self._one(y)
        counts: dict[str, int] = {}
        for node in self.topological_order:
            counts[node] = (node == source) + sum(counts[parent] for parent in self._structure.parents[node])
        return counts[target] if source != target else 0

    def d_separated(self, x: Names, y: Names, given: Names = ()) -> bool:
        """Whether `given` and the selection nodes block every path between x and y.

        Each argument is a name or a collection. A selection node that is asked about is not conditioned on.
        """
        return self._structure.separated(*self._question(x, y, given))

    def open_paths(self, x: Names, y: Names, given: Names = (), limit: int | None = 100) -> Listing[GraphPath]:
        """The paths that keep x and y from being d-separated, shortest first, and at most `limit` of them."""
        return Listing(paths.OpenPaths(self._structure, *self._question(x, y, given)), limit)

    def separators(
        self, x: Names, y: Names, *, include: Names = (), among: Names | None = None, limit: int | None = 100
    ) -> Listing[Nodes]:
        """The minimal sets that d-separate x and y; an empty list when none does.

        Each holds `include`, and otherwise only nodes of `among` (default: the observed nodes). They come
        smallest first; `limit=1` gives the set nearest to x.
        """
        included = self.require(include)
        allowed = set(self.observed if among is None else self.require(among))
        found = minimal_separators(self._structure, *self._question(x, y, included), allowed)
        sets = Listing((tuple(sorted({*nodes, *included})) for nodes in found), limit)
        sets.sort(key=lambda nodes: (len(nodes), nodes))
        return sets

    def implied_independencies(self, limit: int | None = 1000) -> Listing[Independence]:
        """For each pair of observed nodes, every minimal observed set that makes them independent.

        The statements hold among the selected rows. When the list is cut, pairs take turns in it.
        """
        found = Listing(implications.independencies(self._structure, self.observed, self.selection), limit)
        found.sort()
        return found

    def adjustment_sets(
        self,
        exposure: Names | None = None,
        outcome: Names | None = None,
        effect: str = "total",
        limit: int | None = 1000,
    ) -> Listing[Nodes]:
        """The minimal sets of observed nodes that identify the "total" or "direct" effect by adjustment.

        `[()]` means that none is needed. When none is valid, NotIdentifiedError names the reason. Exposure
        and outcome default to those marked in the graph, and nodes marked adjusted are in every set. With
        selection nodes, the effect is the one among the selected rows.
        """
        exposures = self.exposures if exposure is None else self.require(exposure)
        outcomes = self.outcomes if outcome is None else self.require(outcome)
        return adjustment.adjustment_sets(self, exposures, outcomes, effect, limit)

    def proxies(self, protected: Names | None = None) -> dict[str, GraphPath]:
        """The observed nodes that carry information about the protected ones, each with an open path.

        A path that is `directed` makes the node an effect of the attribute. The others run through a common
        cause or through selection. `protected` defaults to the marked exposures.
        """
        sources = self.exposures if protected is None else self.require(protected)
        return implications.proxies(self._structure, sources, self.observed, self.selection)

    def latent_projection(self) -> "CausalGraph":
        """The graph without its latent nodes that has the same separations and causal relations.

        A chain of latent nodes becomes an edge, and a latent common cause a bidirected edge. Selection nodes stay.
        """
        return CausalGraph(implications.projection(self._declaration, self._structure))

    def with_latent_parents(self) -> "CausalGraph":
        """The same model with each `a <-> b` drawn as a new latent node `U(a,b)` that causes both."""
        return CausalGraph(interchange.with_latent_parents(self._declaration))

    def districts(self) -> tuple[Nodes, ...]:
        """The nodes of the latent projection, parted into the sets that hidden common causes join."""
        spouses = (self.latent_projection() if self.latent else self)._structure.spouses
        seen: set[str] = set()
        districts = []
        for node in spouses:
            if node not in seen:
                districts.append(tuple(sorted(reach([node], spouses))))
                seen.update(districts[-1])
        return tuple(districts)

    def without_edges(self, pairs: Iterable[Pair]) -> "CausalGraph":
        """The graph without these (cause, effect) edges. Every node stays; a pair that is no edge is ignored."""
        declared = self._declaration.copy()
        for cause, effect in pairs:
            declared.edges.pop((self._one(cause), DIRECTED, self._one(effect)), None)
        return CausalGraph(declared)

    def without_selection(self, nodes: Names | None = None) -> "CausalGraph":
        """The graph in which these selection nodes (default: all) are ordinary nodes."""
        declared = self._declaration.copy()
        for node in self.selection if nodes is None else self.require(nodes):
            declared.nodes[node].pop("selected", None)
        return CausalGraph(declared)

    def with_edges(self, pairs: Iterable[Pair], nodes: Iterable[str] = ()) -> "CausalGraph":
        """The graph with further (cause, effect) edges and further nodes."""
        declared = self._declaration.copy()
        for node in nodes:
            declared.add_node(node)
        for cause, effect in pairs:
            declared.add_edge(cause, DIRECTED, effect)
        return CausalGraph(declared)

    def merged(self, nodes: Names) -> "CausalGraph":
        """The graph in which the first of these nodes stands for them all, as for an intersection of groups."""
        first, *others = self.require(nodes)
        if not others:
            return self
        if between := (set(self.descendants(nodes)) & set(self.ancestors(nodes))):
            raise GraphError(f"{min(between)!r} lies between the protected columns, so they cannot be set together.")
        declared = Declaration(
            {node: dict(marks) for node, marks in self._declaration.nodes.items() if node not in others}
        )
        for one, arrow, other in self._declaration.edges:
            ends = [first if node in others else node for node in (one, other)]
            if ends[0] != ends[1]:
                declared.add_edge(ends[0], arrow, ends[1])
        return CausalGraph(declared)

    def to_dagitty(self) -> str:
        """Text for dagitty.net and R's dagitty, with every role, position and attribute."""
        return text.write_dagitty(self._declaration)

    def to_dot(self) -> str:
        """Text for Graphviz. Roles are attributes such as `latent="true"`, and `dir="both"` is `<->`."""
        return text.write_dot(self._declaration)

    def to_networkx(self) -> Any:
        """A DiGraph with roles as node attributes (`latent=True`) and `<->` as in `with_latent_parents`.

        networkx does not condition on selection nodes by itself: add them to what is given.
        """
        import networkx

        return interchange.fill(networkx.DiGraph(), self._declaration)

    def to_pgmpy(self) -> Any:
        """A pgmpy DAG with its `latents`, other roles as pgmpy roles, and `<->` as in `with_latent_parents`.

        pgmpy does not condition on nodes of the role "selected" by itself: add them to what is observed.
        """
        return interchange.to_pgmpy(self._declaration)

    def plot(
        self,
        ax: "Axes | None" = None,
        protected: Names | None = None,
        highlight: Mapping[str, Iterable[Any]] | None = None,
    ) -> "Axes":
        """Draw the graph, at dagitty's positions when every node has one.

        `protected` defaults to the marked exposures. `highlight` maps a legend label to paths or edges, each
        a GraphPath, text such as "a -> m <- z", or a sequence of nodes.
        """
        from causalfair.inputs.graph.plot import draw

        return draw(self, ax, self.exposures if protected is None else self.require(protected), highlight or {})

    def _repr_svg_(self) -> str | None:
        from causalfair.inputs.graph.plot import picture

        return picture(self)

    def _one(self, node: str) -> str:
        return self.require(str(node))[0]

    def _beyond(self, nodes: Names, neighbours: Mapping[str, Iterable[str]]) -> Nodes:
        starts = self.require(nodes)
        return tuple(sorted(reach(starts, neighbours).difference(starts)))

    def _question(self, x: Names, y: Names, given: Names) -> tuple[set[str], set[str], set[str]]:
        sources, targets, held = (set(self.require(names)) for names in (x, y, given))
        if repeated := sources & targets or (sources | targets) & held:
            raise GraphError(f"{min(repeated)!r} is in more than one of x, y and given. Name it only once.")
        return sources, targets, held | (set(self.selection) - sources - targets)


def as_graph(value: object) -> CausalGraph:
    """The value itself when it is a CausalGraph, or else the graph that it declares."""
    return value if isinstance(value, CausalGraph) else CausalGraph(value)


def _cycle_message(cycle: list[str], declared: Declaration) -> str:
    steps = [(cause, DIRECTED, effect) for cause, effect in pairwise(cycle)]
    line = max(declared.lines.get(step, 0) for step in steps)
    shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-5:]]
    return (
        f"The graph has a cycle{f', closed on line {line}' if line else ''}: {' -> '.join(shown)}. "
        "Remove one of these edges, or give each time point a node of its own."
    )
