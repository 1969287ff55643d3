"""From the graph alone: the effects that are identified for the people in the data, though not for the population."""

from collections.abc import Collection

from causalfair.inputs.graph import CausalGraph
from causalfair.methods.paths.identification import Identification


class AmongSelected(Identification):
    """Changing the group along the edges into the `changed` children, for the people who were selected as they are.

    Whatever those edges do not reach keeps each person's own value, so it serves as baseline, mediators included.
    The change must not reach selection: who would then be selected is a second counterfactual, and no data join
    the two.
    """

    def __init__(self, graph: CausalGraph, protected: str, outcome: str, changed: Collection[str]) -> None:
        self._changed = changed
        super().__init__(graph, protected, outcome)

    def _affected(self) -> set[str]:
        return {*self._changed, *self.graph.descendants(self._changed)}

    def _given(self) -> set[str]:
        # Selection is given too, so it can join two hidden causes into one district.
        return {*super()._given(), *self.graph.selection}

    def _obstacle(self) -> str:
        graph, protected = self.graph, self.protected
        if reached := [node for node in graph.selection if node in self._after]:
            return f"the change would reach the selection node {reached[0]!r}"
        cut = graph.without_edges((protected, child) for child in self.children)
        if not cut.d_separated(protected, self.descendants, self._kept):
            return f"the path {cut.open_paths(protected, self.descendants, self._kept, limit=1)[0]} stays open"
        return ""
