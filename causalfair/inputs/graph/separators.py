"""Listing the minimal sets that d-separate two sets of nodes, with polynomial work for each.

networkx finds one minimal separator, but has no routine that lists them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

from causalfair.inputs.graph.declaration import Nodes
from causalfair.inputs.graph.listings import Listing
from causalfair.inputs.graph.structure import Structure

Vertex = str | tuple[str, ...]
"""A node, or a hub that ties together a node and its parents."""


def smallest_first(separators: Iterator[Nodes], included: Collection[str], limit: int | None) -> Listing[Nodes]:
    """At most `limit` of the separators, each with the included nodes."""
    sets = Listing((tuple(sorted({*nodes, *included})) for nodes in separators), limit)
    sets.sort(key=lambda nodes: (len(nodes), nodes))
    return sets


def minimal_separators(
    structure: Structure,
    sources: Collection[str],
    targets: Collection[str],
    fixed: Collection[str],
    allowed: Collection[str],
) -> Iterator[Nodes]:
    """The minimal sets of allowed nodes that, with the fixed ones, d-separate sources from targets.

    They are the minimal vertex cuts of the ancestors' moral graph. The cut nearest the sources comes first.
    Every other cut has one of that cut's nodes on the sources' side, and the first such node names its branch.
    """
    links = _moral_graph(structure, {*sources, *targets, *fixed}, fixed)
    cuttable: set[Vertex] = {node for node in links if node in allowed} - {*sources, *targets}
    # Each branch holds the sources' side, the cut that it came from, and which of that cut's nodes changes sides.
    branches: list[tuple[set[Vertex], list[str], int]] = [(set(sources), [], 0)]
    while branches:
        near, previous, moved = branches.pop()
        near, frontier = _spread(links, {*near, *previous[moved : moved + 1]}, cuttable)
        if not near.isdisjoint(targets):
            continue
        _, touched = _spread(links, set(targets), frontier)
        kept = previous[:moved]
        if not touched.issuperset(kept):
            continue
        cut = [*kept, *sorted(map(str, touched.difference(kept)))]
        yield tuple(sorted(cut))
        near, _ = _spread(links, near, touched)
        branches += [(near, cut, index) for index in range(len(kept), len(cut))]


# This graph and its search are our own, since they are rebuilt for each pair of nodes. With networkx's moral_graph
# and breadth-first search, describe_graph takes two to four times as long on graphs of 40 to 1,000 nodes.
def _moral_graph(structure: Structure, ends: set[str], fixed: Collection[str]) -> dict[Vertex, list[Vertex]]:
    """Hubs stand in for the cliques of married parents, which keeps the graph linear in size."""
    ancestors = structure.with_ancestors(ends)
    links: dict[Vertex, list[Vertex]] = defaultdict(list)
    for node in ancestors:
        hub = (node,)
        members: list[Vertex] = [name for name in (node, *structure.parents(node)) if name not in fixed]
        for member in members:
            links[member].append(hub)
        links[hub] += [*members, *((spouse,) for spouse in structure.spouses(node) if spouse in ancestors)]
    return links


def _spread(
    links: dict[Vertex, list[Vertex]], starts: set[Vertex], walls: set[Vertex]
) -> tuple[set[Vertex], set[Vertex]]:
    """The vertices reached from the starts without entering a wall, and the walls that were met."""
    found = set(starts)
    met: set[Vertex] = set()
    stack = list(starts)
    while stack:
        for vertex in links[stack.pop()]:
            if vertex in found:
                continue
            if vertex in walls:
                met.add(vertex)
            else:
                found.add(vertex)
                stack.append(vertex)
    return found, met
