"""From the graph alone: whether an interventional effect is identified, and what must be held equal for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from causalfair.core.errors import NotIdentifiedError
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph
from causalfair.methods.paths.identification import Identification


@dataclass(frozen=True)
class Witnesses:
    """The mediators that confound resolving nodes with the outcome, and the resolving nodes on either side of them.

    The `early` resolving nodes cause some witness, and the `late` ones none. Other mediators need no model: they lie
    between these nodes, and the regressions average over them.
    """

    early: tuple[str, ...]
    nodes: tuple[str, ...]
    late: tuple[str, ...]

    @property
    def resolving(self) -> tuple[str, ...]:
        return (*self.early, *self.late)

    @classmethod
    def of(cls, found: Identification, resolving: Collection[str]) -> Witnesses:
        """Raises unless the mean outcome is identified when the resolving nodes are set."""
        if found.obstacle:
            raise NotIdentifiedError(found.obstacle)
        if hidden := [node for node in found.on_paths if node in resolving and node not in found.descendants]:
            raise NotIdentifiedError(f"The resolving node {hidden[0]!r} is not measured, so its spread is unknown.")
        # Selection changes no factor of a descendant, or it would be an obstacle.
        graph = found.graph.without_selection().with_latent_parents()
        mediators = found.descendants[:-1]
        chosen = [node for node in mediators if node in resolving]
        causes = graph.ancestors(chosen)
        nodes = [node for node in mediators if node in causes and node not in chosen]
        split = cls._around(graph, chosen, nodes)
        # A cause of the resolving nodes that reaches the outcome only through them confounds nothing.
        for node in reversed(split.nodes):
            fewer = cls._around(graph, chosen, [other for other in split.nodes if other != node])
            if not fewer._open_path(graph, found) or node not in _reaching_outcome(graph, chosen, found.outcome):
                split = fewer
        if path := split._open_path(graph, found):
            raise NotIdentifiedError(
                f"method='interventional' cannot set {joined(chosen)}, since the path {path} stays open. It needs "
                f"every common cause of a resolving node and {found.outcome} to be measured, and has no estimator for "
                "witnesses that lie both before and after a resolving node."
            )
        return split

    @classmethod
    def _around(cls, graph: CausalGraph, resolving: Sequence[str], nodes: Sequence[str]) -> Witnesses:
        causes = graph.ancestors(nodes)
        early = tuple(node for node in resolving if node in causes)
        return cls(early, tuple(nodes), tuple(node for node in resolving if node not in early))

    def _open_path(self, graph: CausalGraph, found: Identification) -> str:
        """A path that breaks the sequential back-door criterion (Pearl and Robins 1995); empty if there is none."""
        given = [found.protected, *found.baseline]
        late_set = graph.without_edges(edge for edge in graph.edges if edge[1] in self.late)
        steps = [(late_set, self.early, given), (graph, self.late, [*given, *self.early, *self.nodes])]
        for whole, nodes, past in steps:
            cut = whole.without_edges(edge for edge in whole.edges if edge[0] in nodes)
            if nodes and not cut.d_separated(nodes, found.outcome, past):
                return str(cut.open_paths(nodes, found.outcome, past, limit=1)[0])
        return ""


def _reaching_outcome(graph: CausalGraph, resolving: Collection[str], outcome: str) -> set[str]:
    """The nodes that cause the outcome past the resolving nodes, or share a hidden cause with it."""
    blocked = graph.without_edges(edge for edge in graph.edges if edge[1] in resolving)
    causes = blocked.ancestors(outcome)
    return {*causes, *blocked.descendants([node for node in causes if node in graph.latent])}
