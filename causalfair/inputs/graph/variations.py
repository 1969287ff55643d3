"""Graphs near a given one: with its marks changed, its open arrows directed, or one arrow altered."""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, permutations

import networkx as nx

from causalfair.core.errors import GraphError
from causalfair.core.protocols import Tiers
from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, DISCOVERED, UNORIENTED, Edge, Nodes, Pair
from causalfair.inputs.graph.graph import CausalGraph
from causalfair.inputs.graph.orientations import orientations, propagate
from causalfair.inputs.graph.structure import reach
from causalfair.inputs.graph.tiers import as_tiers, mark_tiers, require_one_tier_each, tier_numbers


def edge_set(graph: CausalGraph) -> frozenset[Edge]:
    return frozenset(graph._declaration.edges)


def with_tiers(graph: CausalGraph, tiers: Tiers) -> CausalGraph:
    """The graph with these tiers, or with its own if none are given. Its arrows must obey them."""
    if tiers is not None:
        checked = as_tiers(tiers)
        require_one_tier_each(checked, graph.observed, "observed node of the graph")
        declared = graph._declaration.copy()
        mark_tiers(declared, checked)
        graph = CausalGraph._from_declaration(declared)
    numbers = tier_numbers(graph.tiers)
    for cause, effect in graph.latent_projection().edges if numbers else ():
        if cause in numbers and effect in numbers and numbers[cause] > numbers[effect]:
            raise GraphError(
                f"The graph's {cause} -> {effect} runs from tier {numbers[cause]} back to tier {numbers[effect]}. "
                "Change the arrow or the tiers."
            )
    return graph


def with_unoriented(graph: CausalGraph, arrows: Iterable[Pair]) -> CausalGraph:
    declared = graph._declaration.copy()
    for cause, effect in arrows:
        declared.add_edge(cause, DIRECTED, effect, {UNORIENTED: None})
    return CausalGraph._from_declaration(declared)


def as_discovered(graph: CausalGraph) -> CausalGraph:
    declared = graph._declaration.copy()
    declared.settings[DISCOVERED] = "true"
    return CausalGraph._from_declaration(declared)


def as_hidden_cause(graph: CausalGraph, arrow: Pair) -> CausalGraph:
    declared = graph.without_edges([arrow])._declaration
    declared.add_edge(arrow[0], BIDIRECTED, arrow[1])
    return CausalGraph._from_declaration(declared)


def can_add(graph: CausalGraph, arrow: Pair) -> bool:
    """Whether an arrow would obey the tiers, and close no cycle."""
    cause, effect = arrow
    numbers = tier_numbers(graph.tiers)
    goes_back = cause in numbers and effect in numbers and numbers[cause] > numbers[effect]
    return not goes_back and effect not in graph.ancestors(cause)


def reversible_arrows(graph: CausalGraph, arrows: Collection[Pair]) -> list[Pair]:
    """Those of these arrows whose direction follows neither from the tiers, nor the others, nor any independence."""
    numbers, edges = tier_numbers(graph.tiers), set(graph.edges)
    fixed = {(x, y) for x, y in edges if (x, y) not in arrows or numbers.get(x) != numbers.get(y)}
    noncolliders = []
    for middle in graph.nodes:
        for one, other in combinations([*graph.parents(middle), *graph.children(middle)], 2):
            if graph._structure.adjacent(one, other):
                continue
            if (heads := {(one, middle), (other, middle)}) <= edges:
                fixed |= heads
            else:
                noncolliders.append((one, middle, other))
    return propagate(fixed, sorted(edges - fixed), noncolliders)[1]


def oriented_graphs(graph: CausalGraph) -> Iterator[CausalGraph]:
    """The graph with each acyclic choice of directions for its unoriented arrows, as drawn first."""
    fixed = graph.without_edges(graph.unoriented)
    known = set(fixed.edges)
    for arrows in orientations(known, graph.unoriented):
        yield fixed.with_edges(arrows - known)


def completed(graph: CausalGraph, protected: Nodes, outcomes: Nodes, *, as_confounders: bool) -> CausalGraph:
    """A discovered graph with every arrow that was dropped. Where the order is free, the `outcomes` come last.

    The `protected` come first in their tier, or `as_confounders` after its other nodes. That overrules the arrows from
    them within the tier, since a hidden cause that two columns share is discovered as such an arrow.
    """
    numbers = tier_numbers(graph.tiers)
    places = dict.fromkeys(protected, 1 if as_confounders else -1) | dict.fromkeys(outcomes, 2)
    if as_confounders:
        outward = [(x, y) for x, y in graph.edges if x in protected and y in graph.observed]
        graph = graph.without_edges((x, y) for x, y in outward if numbers.get(x) == numbers.get(y))
    order = nx.lexicographical_topological_sort(
        graph._structure.directed, key=lambda node: (numbers.get(node, 0), places.get(node, 0), node)
    )
    observed = [node for node in order if node in graph.observed]
    declared = graph.without_edges(graph.unoriented).with_edges(combinations(observed, 2))._declaration
    declared.settings.pop(DISCOVERED, None)
    return CausalGraph._from_declaration(declared)


def deciding_orientations(graph: CausalGraph, protected: Nodes) -> Iterator[CausalGraph]:
    """As `oriented_graphs`, but turning only the arrows of `open_to_group`."""
    fixed = graph.without_edges(graph.unoriented).with_edges(graph.unoriented)
    return oriented_graphs(with_unoriented(fixed, open_to_group(graph, protected)))


def open_to_group(graph: CausalGraph, protected: Nodes) -> list[Pair]:
    """The unoriented arrows that the group may reach. The others only order what is adjusted for anyway."""
    either_way = nx.DiGraph([*graph.edges, *(link[::-1] for link in graph.unoriented)])
    either_way.add_nodes_from(graph.nodes)
    reached = reach(either_way, protected or graph.nodes)
    return [link for link in graph.unoriented if link[0] in reached]


def single_changes(graph: CausalGraph) -> Iterator[CausalGraph]:
    """The graph with one arrow between observed nodes reversed, replaced by a hidden cause, or added."""
    arrows = set(graph.edges)
    for arrow in permutations(graph.observed, 2):
        if arrow in arrows:
            without = graph.without_edges([arrow])
            if can_add(without, arrow[::-1]):
                yield without.with_edges([arrow[::-1]])
            yield as_hidden_cause(graph, arrow)
        elif can_add(graph, arrow):
            yield graph.with_edges([arrow])
