"""Listing paths lazily. No search enters a dead end, so the work grows with the paths listed."""

import heapq
from collections import deque
from collections.abc import Collection, Iterator

from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, REVERSED
from causalfair.inputs.graph.listings import GraphPath
from causalfair.inputs.graph.structure import Structure, reach

State = tuple[str, bool]
"""A node, and whether the path came into it by an arrowhead."""
Prefix = tuple[tuple[str, ...], tuple[str, ...]]


def directed_paths(structure: Structure, source: str, target: str) -> Iterator[GraphPath]:
    useful = reach([target], structure.parents)
    stack = [(source,)] if source != target else list[tuple[str, ...]]()
    while stack:
        nodes = stack.pop()
        if nodes[-1] == target:
            yield GraphPath(nodes, (DIRECTED,) * (len(nodes) - 1))
        else:
            stack += [(*nodes, child) for child in reversed(structure.children[nodes[-1]]) if child in useful]


class OpenPaths:
    """The paths from sources to targets that `given` leaves open, shortest first.

    A collider is open when it is an ancestor of a given node, and any other node when it is not given. Under
    that rule a shortest open walk repeats no node, so one breadth-first search completes a prefix or rules it
    out. Each path's side turnings wait in a heap, as in Yen's algorithm for the k shortest paths.
    """

    def __init__(
        self, structure: Structure, sources: Collection[str], targets: Collection[str], given: Collection[str]
    ) -> None:
        self.structure, self.sources, self.targets, self.given = structure, sources, targets, given
        self.open_colliders = reach(given, structure.parents)

    def __iter__(self) -> Iterator[GraphPath]:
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
                state = (other, arrow != REVERSED)
                usable = arrow == DIRECTED or not only_directed
                if usable and state not in seen and self._passes(path.nodes[-1], at_head and arrow != DIRECTED):
                    seen.add(state)
                    queue.append((GraphPath((*path.nodes, other), (*path.arrows, arrow)), state[1]))
                    found.setdefault(other, queue[-1][0])
        return found

    def _steps(self, node: str) -> Iterator[tuple[str, str]]:
        yield from ((DIRECTED, child) for child in self.structure.children[node])
        yield from ((REVERSED, parent) for parent in self.structure.parents[node])
        yield from ((BIDIRECTED, spouse) for spouse in self.structure.spouses[node])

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
                for earlier in ((other, False), (other, True)):
                    if earlier not in distances and self._passes(other, earlier[1] and arrow != REVERSED):
                        distances[earlier] = distances[state] + 1
                        queue.append(earlier)
        return distances
