"""Verdicts on a graph that data suggested must not rest on what those data left open."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from causalfair.core.errors import GraphError, NotIdentifiedError
from causalfair.core.findings import Findings
from causalfair.core.inference import Verdict
from causalfair.core.progress import track
from causalfair.core.protocols import Label, Names
from causalfair.core.results import Result
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.declaration import Nodes, Pair
from causalfair.inputs.graph.variations import completed, deciding_orientations, open_to_group

MOST_ORIENTATIONS = 24  # each takes a run; these are the orders of four nodes. Past it no verdict is given

type Run = Callable[[CausalGraph], Result]


def allowing_for_learnt_graphs[Public: Callable[..., Any]](function: Public) -> Public:
    """Make an analysis's verdicts allow for the dropped and unoriented arrows of its `graph`."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def allowing(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        call = signature.bind(*arguments, **keywords)
        given = dict(call.arguments)

        def under(graph: CausalGraph, **changes: Any) -> Any:
            call.arguments.clear()
            call.arguments.update(given, graph=graph, **changes)
            return function(*call.args, **call.kwargs)

        def as_near_as_identified(graph: CausalGraph) -> Any:
            try:
                return under(graph)
            except NotIdentifiedError:
                if "unfair" not in signature.parameters:
                    raise
                return under(graph, **_without_witnesses(given))

        outcomes = tuple(name for name in (given.get("outcome"), given.get("prediction")) if isinstance(name, str))
        graph = _graph_of(given.get("graph"))
        return settled(result, graph, given.get("protected"), under, outcomes, as_near_as_identified)

    return cast(Public, allowing)


def _graph_of(source: Any) -> CausalGraph | None:
    """The graph in any form that keeps its marks, as a model that was fitted on it does."""
    if isinstance(own := getattr(source, "graph", None), CausalGraph):
        return own
    return as_graph(source) if isinstance(source, str | os.PathLike) or hasattr(source, "edges") else None


def _without_witnesses(given: Mapping[str, Any]) -> dict[str, Any]:
    """With every arrow drawn, most labels have a recanting witness. These keywords ask for what needs none."""
    return {"unfair": None} if given.get("resolving") is None else {"method": "interventional"}


def settled[Found: Result](
    result: Found,
    graph: CausalGraph | None,
    protected: Names,
    under: Run,
    outcomes: Nodes = (),
    roughly_under: Run | None = None,
) -> Found:
    """The result without the verdicts that an unoriented or a dropped arrow decides.

    A violation may be confirmed `roughly_under` the graph with every arrow, by a kindred estimand. A pass may not.
    """
    if graph is None or not result.verdicts or not (graph.is_discovered or graph.unoriented):
        return result
    sources = graph.require(protected) or graph.exposures
    checks = _Checks(result)
    links = open_to_group(graph, sources)
    graphs = list(islice(deciding_orientations(graph, sources), MOST_ORIENTATIONS + 1))
    if len(graphs) > MOST_ORIENTATIONS:
        graphs = []
        for criterion in result.verdicts:
            reason = f"The directions of {_in_words(links)} are unknown. Put those columns in tiers of their own."
            checks.findings.withhold(criterion, Verdict.INCONCLUSIVE, reason)
    for other in track(graphs[1:], "Trying other directions", len(graphs) - 1):
        turned = _in_words(set(links) - set(other.edges))
        opening = f"This depends on the direction of {turned}, which the data leave open. The other way:"
        checks.require((Verdict.SATISFIED, Verdict.VIOLATED), opening, under, other)
    if graph.is_discovered:
        adjusted = dict.fromkeys(completed(each, sources, outcomes, as_confounders=True) for each in graphs)
        mediated = dict.fromkeys(completed(each, sources, outcomes, as_confounders=False) for each in graphs)
        for other in mediated | adjusted:
            opening = f"This would pass, but only for arrows that discovery dropped{_or_turned(graph, other)}. "
            checks.require((Verdict.SATISFIED,), f"{opening}With every arrow drawn:", under, other)
        for other in adjusted:
            opening = f"This would fail, but only for arrows that discovery dropped{_or_turned(graph, other)}. "
            checks.require((Verdict.VIOLATED,), f"{opening}With every arrow drawn:", roughly_under or under, other)
    return replace(result, **checks.findings.fields())


def _or_turned(graph: CausalGraph, other: CausalGraph) -> str:
    turned = set(graph.edges) - set(other.edges) - set(graph.unoriented)
    return f", or if no hidden cause joins {_in_words(turned)}" if turned else ""


def _in_words(links: Iterable[Pair]) -> str:
    return joined((f"{one} - {other}" for one, other in sorted(links)), most=3)


class _Checks:
    """A result's findings, less those that other graphs have overturned so far."""

    def __init__(self, result: Result) -> None:
        self.result = result
        by_group = {criterion: dict(own) for criterion, own in result.group_verdicts.items()}
        self.findings = Findings(0.05, dict(result.verdicts), dict(result.reasons), by_group)  # it judges no interval

    def require(self, at_stake: Sequence[Verdict], opening: str, under: Run, graph: CausalGraph) -> None:
        """Make inconclusive those verdicts `at_stake` that another graph does not give as well."""
        findings = self.findings
        criteria = [
            criterion
            for criterion, verdict in findings.verdicts.items()
            if {verdict, *findings.group_verdicts[criterion].values()} & set(at_stake)
        ]
        if not criteria:
            return
        try:
            other, failure = under(graph), "It is not judged."
        except (NotIdentifiedError, GraphError) as error:
            other, failure = replace(self.result, verdicts={}, reasons={}, group_verdicts={}), str(error)
        for criterion in criteria:
            by_group = {
                group: Verdict.INCONCLUSIVE if own in at_stake and not self._agrees(other, criterion, group) else own
                for group, own in findings.group_verdicts[criterion].items()
            }
            verdict = findings.verdicts[criterion]
            holds = other.verdicts.get(criterion) == verdict and (not by_group or verdict in by_group.values())
            if verdict in at_stake and not holds:
                reason = f"{opening} {other.reasons.get(criterion, failure)}"
                findings.state(criterion, Verdict.INCONCLUSIVE, reason, by_group)
            else:
                findings.group_verdicts[criterion] = by_group

    def _agrees(self, other: Result, criterion: str, group: Label) -> bool:
        """A violation at the other group's expense is another finding."""
        if other.group_verdicts.get(criterion, {}).get(group) != self.findings.group_verdicts[criterion][group]:
            return False
        ours, theirs = (_violating_signs(each, criterion, group) for each in (self.result, other))
        return not (ours and theirs and ours.isdisjoint(theirs))


def _violating_signs(result: Result, criterion: str, group: Label) -> set[bool]:
    wanted = (criterion, group, Verdict.VIOLATED)
    return {gap.value > 0 for gap in result._judged if (gap.criterion, gap.group, gap.verdict) == wanted}
