"""A graph's edges, stored in networkx, and the searches on them."""

from collections.abc import Collection, Iterable
from itertools import chain

import networkx as nx

from causalfair.inputs.graph.declaration import Pair


def reach(graph: nx.Graph, starts: Iterable[str]) -> set[str]:
    """The starts and every node that can be reached from them, in one search for them all."""
    return set(chain.from_iterable(nx.bfs_layers(graph, list(starts))))


class Structure:
    """The directed and the bidirected edges over the same nodes.

    networkx keeps the order of insertion, so nodes, parents, children and spouses all come in name order.
    """

    def __init__(self, nodes: Iterable[str], edges: Iterable[Pair], bidirected: Iterable[Pair]) -> None:
        self.directed = nx.DiGraph()
        self.directed.add_nodes_from(sorted(nodes))
        self.directed.add_edges_from(sorted(edges))
        self.bidirected = nx.Graph()
        self.bidirected.add_nodes_from(self.directed)
        self.bidirected.add_edges_from(sorted(bidirected))
        self._reversed = nx.reverse_view(self.directed)

    def parents(self, node: str) -> tuple[str, ...]:
        return tuple(self.directed.predecessors(node))

    def children(self, node: str) -> tuple[str, ...]:
        return tuple(self.directed.successors(node))

    def spouses(self, node: str) -> tuple[str, ...]:
        """The other ends of a node's bidirected edges."""
        return tuple(self.bidirected.neighbors(node))

    def with_ancestors(self, nodes: Iterable[str]) -> set[str]:
        return reach(self._reversed, nodes)

    def with_descendants(self, nodes: Iterable[str]) -> set[str]:
        return reach(self.directed, nodes)

    def adjacent(self, first: str, second: str) -> bool:
        return second in (*self.parents(first), *self.children(first), *self.spouses(first))

    def without_edges(self, pairs: Iterable[Pair]) -> Structure:
        return Structure(self.directed, self.directed.edges - set(pairs), self.bidirected.edges)

    def order(self) -> tuple[str, ...]:
        """Causes before effects, ties by name."""
        return tuple(nx.lexicographical_topological_sort(self.directed))

    def cycle(self) -> list[str]:
        """One directed cycle of a graph that has some, with its first node repeated at the end."""
        # Without a start that lies on a cycle, networkx searches afresh from every node.
        start = min(min(part) for part in nx.strongly_connected_components(self.directed) if len(part) > 1)
        causes = [cause for cause, _ in nx.find_cycle(self.directed, start)]
        return [*causes, causes[0]]

    def separated(self, sources: Collection[str], targets: Collection[str], given: Collection[str]) -> bool:
        """D-separation, by a search over walks that turn at a collider only when it is given.

        A walk may go down to a given descendant and come back, so descendants need no rule of their own.
        Such a walk never needs a node that is no ancestor of the sources, the targets or the given nodes.
        """
        # Not networkx's is_d_separator, which visits a node again for each path to it. With that, check_markov on
        # eight layers of three nodes takes 2.5 times as long, and the cost grows exponentially with the layers.
        relevant = self.with_ancestors([*sources, *targets, *given])
        entered_by_tail = set(sources)
        entered_by_head: set[str] = set()
        stack = [(node, False) for node in sources]
        while stack:
            node, at_head = stack.pop()
            if node in targets:
                return False
            is_given = node in given
            heads = () if is_given else self.children(node)
            # Leaving against an arrowhead passes a collider that is given, or a non-collider that is not.
            if is_given == at_head:
                heads += self.spouses(node)
                for parent in self.parents(node):
                    if parent not in entered_by_tail:
                        entered_by_tail.add(parent)
                        stack.append((parent, False))
            for other in heads:
                if other not in entered_by_head and other in relevant:
                    entered_by_head.add(other)
                    stack.append((other, True))
        return True
