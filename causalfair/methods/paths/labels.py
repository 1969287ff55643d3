"""Which causal paths the user calls unfair."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from causalfair.core.errors import GraphError, NotIdentifiedError
from causalfair.core.protocols import Names, Paths
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph

type Path = tuple[str, ...]
_PATHS_NAMED = 4  # in a refusal


def path_text(path: Path) -> str:
    return " -> ".join(path)


@dataclass(frozen=True)
class Labels:
    """The unfair paths from `protected` to `outcome`: those `listed`, or else those through no `resolving` node.

    Beside those listed, every path is unfair that starts with the edge into one of the `first_nodes`.
    """

    graph: CausalGraph
    protected: str
    outcome: str
    listed: frozenset[Path] | None
    resolving: tuple[str, ...]
    first_nodes: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, graph: CausalGraph, protected: tuple[str, ...], outcome: str, unfair: Paths, resolving: Names
    ) -> Labels | None:
        """Read the user's keywords. The first protected node stands for them all in the labels' own graph."""
        if unfair is None and resolving is None:
            return None
        if unfair is not None and resolving is not None:
            raise GraphError("Paths are labelled by unfair= or by resolving=, not by both.")
        nodes = graph.require(resolving)
        if ends := set(nodes) & {*protected, outcome}:
            raise GraphError(f"{min(ends)!r} is an end of every path, so it cannot be resolving. Name mediators.")
        paths = graph.require_paths(unfair or ())
        causes = graph.ancestors(outcome)
        for path in paths:
            is_first_edge = len(path) == 2 and path[1] in causes and path[1] not in protected
            if path[0] not in protected or not (path[-1] == outcome or is_first_edge):
                raise GraphError(
                    f"The path {path_text(path)!r} must run from {protected[0]!r} to {outcome!r}, or be the first "
                    "edge of such a path."
                )
        first_nodes = frozenset(path[1] for path in paths if path[-1] != outcome)
        listed = frozenset((protected[0], *path[1:]) for path in paths if path[1] not in first_nodes)
        merged = graph.merged(protected)
        return cls(merged, protected[0], outcome, None if unfair is None else listed, nodes, first_nodes)

    def is_unfair(self, path: Path) -> bool:
        if self.listed is not None:
            return path in self.listed or path[1] in self.first_nodes
        return set(path).isdisjoint(self.resolving)

    def after(self, start: Path) -> tuple[Path | None, Path | None]:
        """One unfair path and one fair path that begin with `start`, or None where there is none."""
        graph = self.graph
        if start[1] in self.first_nodes:
            return next(self._onward(graph, start), None), None
        if self.listed is not None:
            unfair = min((path for path in self.listed if path[: len(start)] == start), default=None)
            return unfair, next((path for path in self._onward(graph, start) if path not in self.listed), None)
        if not self.is_unfair(start):
            return None, next(self._onward(graph, start), None)
        # A fair path goes on through some resolving node, and an unfair one through none.
        detours = (
            start[:-1] + way.nodes
            for node in self.resolving
            for way in islice(graph.directed_paths(start[-1], node), 1)
        )
        fair = next((path for detour in detours for path in self._onward(graph, detour)), None)
        blocked = graph.without_edges(edge for edge in graph.edges if edge[1] in self.resolving)
        return next(self._onward(blocked, start), None), fair

    def unfair_children(self, children: Iterable[str]) -> frozenset[str]:
        """The children of the protected node whose paths are unfair. One with paths of both kinds is refused."""
        found = {child: self.after((self.protected, child)) for child in children}
        for child, (unfair, fair) in found.items():
            if unfair and fair:
                witness = next(unfair[step - 1] for step in range(len(unfair)) if unfair[step] != fair[step])
                alike = islice(self._onward(self.graph, unfair[:2]), _PATHS_NAMED + 1)
                raise NotIdentifiedError(
                    f"The unfair effect is not identified: {witness!r} is a recanting witness, since it lies on both "
                    f"the unfair path {path_text(unfair)} and the fair path {path_text(fair)}. The nearest sets that "
                    f"are identified call every path that starts {self.protected} -> {child} unfair, or every one fair "
                    f"({joined(map(path_text, alike), most=_PATHS_NAMED)}). "
                    "With resolving=, method='interventional' gives the gap that would be left if those nodes were "
                    "spread alike in both groups. Or pass method='linear' or, for a binary witness, method='bounds'."
                )
        return frozenset(child for child, (unfair, _) in found.items() if unfair)

    def _onward(self, graph: CausalGraph, start: Path) -> Iterator[Path]:
        if start[-1] == self.outcome:
            return iter([start])
        return (start[:-1] + path.nodes for path in graph.directed_paths(start[-1], self.outcome))
