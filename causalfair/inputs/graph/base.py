"""A graph as a value: its nodes and their roles, their relatives, its edits and its formats."""

from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import networkx as nx

from causalfair.core.errors import GraphError, suggestion
from causalfair.core.protocols import GraphLike, Label, Names, Paths
from causalfair.core.public import public
from causalfair.inputs.graph import implications, interchange, text
from causalfair.inputs.graph.declaration import (
    BIDIRECTED,
    DIRECTED,
    DISCOVERED,
    TIER,
    UNORDERED,
    UNORIENTED,
    Declaration,
    Nodes,
    Pair,
    position,
)
from causalfair.inputs.graph.listings import GraphPath
from causalfair.inputs.graph.structure import Structure

if TYPE_CHECKING:
    from pgmpy.base import DAG

_LONGEST_CYCLE_SHOWN = 12


class BaseGraph:
    """The part of `CausalGraph` that adjustment and drawing build on."""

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

    def __init__(self, source: GraphLike, latent: Names = (), selection: Names = ()) -> None:
        declared = source._declaration.copy() if isinstance(source, BaseGraph) else interchange.declare(source)
        self._freeze(declared, latent, selection)

    @classmethod
    def _from_declaration(cls, declared: Declaration) -> Self:
        graph = cls.__new__(cls)
        graph._freeze(declared)
        return graph

    def _freeze(self, declared: Declaration, latent: Names = (), selection: Names = ()) -> None:
        """Validate a declaration and set every attribute, past the `__setattr__` that refuses changes."""
        if not declared.nodes:
            raise GraphError("The graph is empty. Declare its edges, such as 'gender -> admitted'.")
        nodes = tuple(sorted(declared.nodes))
        edges = declared.pairs(DIRECTED)
        bidirected = declared.pairs(BIDIRECTED)
        structure = Structure(nodes, edges, bidirected)
        try:
            order = structure.order()
        except nx.NetworkXUnfeasible:
            raise GraphError(_cycle_message(structure.cycle(), declared)) from None
        vars(self).update(_declaration=declared, _structure=structure, topological_order=order)
        vars(self).update(nodes=nodes, edges=edges, bidirected=bidirected)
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

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A CausalGraph cannot be changed. Make a new one.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseGraph) and self._declaration == other._declaration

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

    @property
    def tiers(self) -> tuple[Nodes, ...]:
        """The observed nodes by their `tier`, earliest first; empty unless each has one."""
        marks = {node: self._declaration.nodes[node].get(TIER) or "" for node in self.observed}
        if not all(mark.isdecimal() for mark in marks.values()):
            return ()
        places = {node: int(mark) for node, mark in marks.items()}
        return tuple(tuple(node for node in places if places[node] == own) for own in sorted(set(places.values())))

    @property
    def unoriented(self) -> tuple[Pair, ...]:
        """The arrows marked `[unoriented]`, which may point the other way."""
        return self._declaration.pairs(DIRECTED, UNORIENTED)

    @property
    def unordered(self) -> tuple[Pair, ...]:
        """The bidirected edges marked `[unordered]`, whose ends may also cause each other."""
        return self._declaration.pairs(BIDIRECTED, UNORDERED)

    @property
    def is_discovered(self) -> bool:
        """Whether its missing arrows are those that data did not show, and so nobody's claims."""
        return DISCOVERED in self._declaration.settings

    @public
    def require(self, names: Names) -> Nodes:
        """One name or several as a tuple, in the order given. A name that is no node is a GraphError.

        Parameters
        ----------
        names
            One node or several. A set is sorted, since it has no order of its own.
        """
        if names is None:
            return ()
        if isinstance(names, str) or not isinstance(names, Iterable):
            return (self._one(names),)
        listed = sorted(map(str, names)) if isinstance(names, set | frozenset) else names
        return tuple(dict.fromkeys(map(self._one, listed)))

    @public
    def require_paths(self, written: Paths | GraphPath) -> list[Nodes]:
        """One causal path or several as tuples of nodes. A step that is no edge is a GraphError.

        Parameters
        ----------
        written
            The paths, each text such as "a -> m -> y" or a sequence of nodes.
        """
        if written is None:
            return []
        found = []
        items: Iterable[Iterable[str]] = [written] if isinstance(written, str | GraphPath) else written
        for item in items:
            names = [part.strip().strip('"') for part in item.split("->")] if isinstance(item, str) else item
            path = self.require(names)
            if len(path) < 2:
                raise GraphError(f"{item!r} is no path. Write each path as text, such as 'a -> m -> y'.")
            for cause, effect in pairwise(path):
                if effect not in self.children(cause):
                    raise GraphError(
                        f"The path {' -> '.join(path)!r} needs an edge {cause} -> {effect}, which is absent."
                    )
            found.append(path)
        return found

    @public
    def require_columns(self, columns: Iterable[Label]) -> None:
        """Refuse a table that lacks a column for an observed node. No node is assumed to be latent.

        Parameters
        ----------
        columns
            The names of the table's columns.
        """
        present = list(columns)
        known = set(present)
        for node in self.observed:
            if node not in known:
                spare = [column for column in present if column not in self.observed] or present
                raise GraphError(
                    f"The graph's node {node!r} has no column in the table. {suggestion(node, spare)} "
                    f"If it is not measured, mark it {text.written(node)} [latent]."
                )

    @public
    def parents(self, node: str) -> Nodes:
        """The direct causes of a node.

        Parameters
        ----------
        node
            The node's name.
        """
        return self._structure.parents(self._one(node))

    @public
    def children(self, node: str) -> Nodes:
        """The direct effects of a node.

        Parameters
        ----------
        node
            The node's name.
        """
        return self._structure.children(self._one(node))

    @public
    def spouses(self, node: str) -> Nodes:
        """The nodes that share a bidirected edge with a node.

        Parameters
        ----------
        node
            The node's name.
        """
        return self._structure.spouses(self._one(node))

    @public
    def ancestors(self, nodes: Names) -> Nodes:
        """Every cause of the nodes, however far back, without the nodes themselves.

        Parameters
        ----------
        nodes
            One node or several.
        """
        starts = self.require(nodes)
        return tuple(sorted(self._structure.with_ancestors(starts).difference(starts)))

    @public
    def descendants(self, nodes: Names) -> Nodes:
        """Every effect of the nodes, however far on, without the nodes themselves.

        Parameters
        ----------
        nodes
            One node or several.
        """
        starts = self.require(nodes)
        return tuple(sorted(self._structure.with_descendants(starts).difference(starts)))

    def latent_projection(self) -> Self:
        """The graph without its latent nodes that has the same separations and causal relations.

        A chain of latent nodes becomes an edge, and a latent common cause a bidirected edge. Selection nodes stay.
        """
        return self._from_declaration(implications.projection(self._declaration, self._structure))

    def with_latent_parents(self) -> Self:
        """The same model with each `a <-> b` drawn as a new latent node `U(a,b)` that causes both."""
        return self._from_declaration(interchange.with_latent_parents(self._declaration))

    @public
    def without_edges(self, pairs: Iterable[Pair]) -> Self:
        """The graph without some edges. Every node stays.

        Parameters
        ----------
        pairs
            The edges, as (cause, effect). A pair that is no edge is ignored.
        """
        declared = self._declaration.copy()
        for cause, effect in pairs:
            declared.edges.pop((self._one(cause), DIRECTED, self._one(effect)), None)
        return self._from_declaration(declared)

    @public
    def without_selection(self, nodes: Names = None) -> Self:
        """The graph in which selection nodes are ordinary nodes.

        Parameters
        ----------
        nodes
            The selection nodes, by default all of them.
        """
        declared = self._declaration.copy()
        for node in self.selection if nodes is None else self.require(nodes):
            declared.nodes[node].pop("selected", None)
        return self._from_declaration(declared)

    @public
    def with_edges(self, pairs: Iterable[Pair], nodes: Iterable[str] = ()) -> Self:
        """The graph with further edges and further nodes.

        Parameters
        ----------
        pairs
            The edges, as (cause, effect).
        nodes
            New nodes, which need no edge.
        """
        declared = self._declaration.copy()
        for node in nodes:
            declared.add_node(node)
        for cause, effect in pairs:
            declared.add_edge(cause, DIRECTED, effect)
        return self._from_declaration(declared)

    @public
    def merged(self, nodes: Names) -> Self:
        """The graph in which one node stands for several, as for an intersection of groups.

        Parameters
        ----------
        nodes
            The nodes, of which the first gives its name. No other node may lie on a causal path between them.
        """
        first, *others = merging = self.require(nodes)
        if not others:
            return self
        if between := (set(self.descendants(merging)) & set(self.ancestors(merging))):
            raise GraphError(f"{min(between)!r} lies between the protected columns, so they cannot be set together.")
        declared = Declaration(
            {node: dict(marks) for node, marks in self._declaration.nodes.items() if node not in others}
        )
        for one, arrow, other in self._declaration.edges:
            ends = [first if node in others else node for node in (one, other)]
            if ends[0] != ends[1]:
                declared.add_edge(ends[0], arrow, ends[1])
        return self._from_declaration(declared)

    def to_dagitty(self) -> str:
        """Text for dagitty.net and R's dagitty, with every role, position and attribute."""
        return text.write_dagitty(self._declaration)

    def to_dot(self) -> str:
        """Text for Graphviz. Roles are attributes such as `latent="true"`, and `dir="both"` is `<->`."""
        return text.write_dot(self._declaration)

    def to_networkx(self) -> nx.DiGraph:
        """A DiGraph with roles as node attributes (`latent=True`) and `<->` as in `with_latent_parents`.

        networkx does not condition on selection nodes by itself: add them to what is given.
        """
        return interchange.fill(nx.DiGraph(), self._declaration)

    def to_pgmpy(self) -> DAG:
        """A pgmpy DAG with its `latents`, other roles as pgmpy roles, and `<->` as in `with_latent_parents`.

        pgmpy does not condition on nodes of the role "selected" by itself: add them to what is observed.
        """
        return interchange.to_pgmpy(self._declaration)

    def _one(self, node: object) -> str:
        name = str(node)
        if name not in self._declaration.nodes:
            raise GraphError(f"The graph has no node {name!r}. {suggestion(name, self.nodes)}")
        return name


def _cycle_message(cycle: list[str], declared: Declaration) -> str:
    line = max(declared.lines.get((cause, DIRECTED, effect), 0) for cause, effect in pairwise(cycle))
    place = f", closed on line {line}" if line else ""
    if len(cycle) > _LONGEST_CYCLE_SHOWN:
        half = _LONGEST_CYCLE_SHOWN // 2
        cycle = [*cycle[:half], "...", *cycle[1 - half :]]
    return (
        f"The graph has a cycle{place}: {' -> '.join(cycle)}. "
        "Remove one of these edges, or give each time point a node of its own."
    )
