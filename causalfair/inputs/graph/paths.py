"""Listing paths lazily. No search enters a dead end, so the work grows with the paths listed."""

import heapq
from collections import deque
from collections.abc import Collection, Iterator

import networkx as nx

from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, REVERSED
from causalfair.inputs.graph.listings import GraphPath
from causalfair.inputs.graph.structure import Structure

type State = tuple[str, bool]
"""A node, and whether the path came into it by an arrowhead."""
type Prefix = tuple[tuple[str, ...], tuple[str, ...]]
"""The nodes and the arrows of a path's beginning."""


def directed_paths(structure: Structure, source: str, target: str) -> Iterator[GraphPath]:
    """In name order."""
    # networkx would walk every path out of the source, so it is shown only the nodes that lead to the target.
    useful = structure.with_ancestors([target])
    if source == target or source not in useful:
        return
    towards_target = nx.subgraph_view(structure.directed, filter_node=useful.__contains__)
    for nodes in nx.all_simple_paths(towards_target, source, target):
        yield GraphPath(tuple(nodes), (DIRECTED,) * (len(nodes) - 1))


def count_paths(structure: Structure, source: str, target: str) -> int:
    """The number of directed paths, which networkx can only find by listing them."""
    if source == target:
        return 0
    counts: dict[str, int] = {}
    for node in nx.topological_sort(structure.directed):
        counts[node] = 1 if node == source else sum(counts[parent] for parent in structure.parents(node))
    return counts[target]


class OpenPaths:
    """The paths from sources to targets that `given` leaves open, shortest first.

    A collider is open when it is an ancestor of a given node, and any other node when it is not given. Under
    that rule a shortest open walk repeats no node, so one breadth-first search completes a prefix or rules it
    out. Each path's side turnings wait in a heap, as in Yen's algorithm for the k shortest paths.

    networkx has no routine for open paths: whether a step is open depends on the step before it.
    """

    def __init__(
        self, structure: Structure, sources: Collection[str], targets: Collection[str], given: Collection[str]
    ) -> None:
        self.structure = structure
        self.sources = sources
        self.targets = targets
        self.given = given
        self.open_colliders = structure.with_ancestors(given)

    def __iter__(self) -> Iterator[GraphPath]:
        # By the least length that a prefix can reach, and then latest first, so that a path is finished before others.
        heap: list[tuple[int, int, Prefix]] = [(0, 0, ((source,), ())) for source in sorted(self.sources)]
        while heap:
            bound, depth, (nodes, arrows) = heapq.heappop(heap)
            distances = self._distances({*self.sources, *nodes})
            while nodes[-1] not in self.targets:
                turnings = self._turnings((nodes, arrows), distances)
                stalled = not turnings or turnings[0][0] > bound
                for length, prefix in turnings if stalled else turnings[1:]:
                    heapq.heappush(heap, (length, depth - 1, prefix))
                if stalled:
                    break
                nodes, arrows = turnings[0][1]
            else:
                yield GraphPath(nodes, arrows)

    def shortest_to_each(self, only_directed: bool = False) -> dict[str, GraphPath]:
        """One shortest open path from the sources to every node that has one."""
        found: dict[str, GraphPath] = {}
        seen = {(source, at_head) for source in self.sources for at_head in (False, True)}
        queue = deque((GraphPath((source,), ()), False) for source in sorted(self.sources))
        while queue:
            path, at_head = queue.popleft()
            for arrow, other in self._steps(path.nodes[-1]):
                arrives_at_head = arrow != REVERSED
                state = (other, arrives_at_head)
                usable = arrow == DIRECTED or not only_directed
                if usable and state not in seen and self._passes(path.nodes[-1], at_head and arrow != DIRECTED):
                    seen.add(state)
                    longer = GraphPath((*path.nodes, other), (*path.arrows, arrow))
                    queue.append((longer, arrives_at_head))
                    found.setdefault(other, longer)
        return found

    def _steps(self, node: str) -> Iterator[tuple[str, str]]:
        yield from ((DIRECTED, child) for child in self.structure.children(node))
        yield from ((REVERSED, parent) for parent in self.structure.parents(node))
        yield from ((BIDIRECTED, spouse) for spouse in self.structure.spouses(node))

    def _passes(self, node: str, collider: bool) -> bool:
        return node in self.open_colliders if collider else node not in self.given

    def _turnings(self, prefix: Prefix, distances: dict[State, int]) -> list[tuple[int, Prefix]]:
        """Each open next step, with a lower bound on the length of the paths that take it."""
        nodes, arrows = prefix
        at_head = bool(arrows) and arrows[-1] != REVERSED
        return sorted(
            (len(nodes) + distances[other, arrow != REVERSED], ((*nodes, other), (*arrows, arrow)))
            for arrow, other in self._steps(nodes[-1])
            if (other, arrow != REVERSED) in distances
            and self._passes(nodes[-1], at_head and arrow != DIRECTED)
            and other not in nodes
        )

    def _distances(self, avoided: set[str]) -> dict[State, int]:
        """The fewest open steps from each state to a target, searching backwards from the targets."""
        distances = {(target, at_head): 0 for target in self.targets for at_head in (False, True)}
        queue = deque(distances)
        while queue:
            node, at_head = state = queue.popleft()
            for arrow, other in self._steps(node):
                if (arrow != DIRECTED) != at_head or other in avoided:
                    continue
                for earlier_at_head in (False, True):
                    earlier = (other, earlier_at_head)
                    if earlier not in distances and self._passes(other, earlier_at_head and arrow != REVERSED):
                        distances[earlier] = distances[state] + 1
                        queue.append(earlier)
        return distances
