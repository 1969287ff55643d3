"""The bare adjacency of a graph, and the linear-time searches on it."""

import heapq
from collections.abc import Collection, Iterable, Mapping

from causalfair.inputs.graph.declaration import Pair


def reach(starts: Iterable[str], neighbours: Mapping[str, Iterable[str]]) -> set[str]:
    """The starts and every node that can be reached from them."""
    found = set(starts)
    stack = list(found)
    while stack:
        for node in neighbours[stack.pop()]:
            if node not in found:
                found.add(node)
                stack.append(node)
    return found


class Structure:
    """Parents, children and spouses (the other ends of bidirected edges), each in name order."""

    def __init__(self, nodes: Iterable[str], edges: Iterable[Pair], bidirected: Iterable[Pair]) -> None:
        self.parents: dict[str, list[str]] = {node: [] for node in nodes}
        self.children: dict[str, list[str]] = {node: [] for node in self.parents}
        self.spouses: dict[str, list[str]] = {node: [] for node in self.parents}
        for cause, effect in sorted(edges):
            self.parents[effect].append(cause)
            self.children[cause].append(effect)
        for first, second in sorted(bidirected):
            self.spouses[first].append(second)
            self.spouses[second].append(first)

    def adjacent(self, first: str, second: str) -> bool:
        return second in self.parents[first] or second in self.children[first] or second in self.spouses[first]

    def order(self) -> list[str]:
        """Causes before effects, ties by name. Nodes on or after a cycle are left out."""
        waiting = {node: len(parents) for node, parents in self.parents.items()}
        ready = sorted(node for node, count in waiting.items() if not count)
        order = []
        while ready:
            order.append(heapq.heappop(ready))
            for child in self.children[order[-1]]:
                waiting[child] -= 1
                if not waiting[child]:
                    heapq.heappush(ready, child)
        return order

    def cycle(self) -> list[str]:
        """One directed cycle of a graph that has some, with its first node repeated at the end."""
        stuck = set(self.parents) - set(self.order())
        node, visited = min(stuck), dict[str, int]()
        while node not in visited:
            visited[node] = len(visited)
            node = next(parent for parent in self.parents[node] if parent in stuck)
        return [node, *reversed(list(visited)[visited[node] :])]

    def separated(self, sources: Collection[str], targets: Collection[str], given: Collection[str]) -> bool:
        """D-separation, by a search over walks that turn at a collider only when it is given.

        A walk may go down to a given descendant and come back, so descendants need no rule of their own.
        Such a walk never needs a node that is no ancestor of the sources, the targets or the given nodes.
        """
        relevant = reach([*sources, *targets, *given], self.parents)
        by_tail, by_head = set(sources), set[str]()
        stack = [(node, False) for node in sources]
        while stack:
            node, at_head = stack.pop()
            if node in targets:
                return False
            blocked = node in given
            heads = [] if blocked else self.children[node]
            if blocked == at_head:
                heads = heads + self.spouses[node]
                for parent in self.parents[node]:
                    if parent not in by_tail:
                        by_tail.add(parent)
                        stack.append((parent, False))
            for other in heads:
                if other not in by_head and other in relevant:
                    by_head.add(other)
                    stack.append((other, True))
        return True
