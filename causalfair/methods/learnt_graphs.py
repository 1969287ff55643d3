"""Verdicts on a graph that data suggested must not rest on what those data left open."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

import networkx as nx

from causalfair.core.errors import GraphError, NotIdentifiedError
from causalfair.core.findings import Findings
from causalfair.core.inference import Verdict
from causalfair.core.progress import track
from causalfair.core.protocols import Names
from causalfair.core.results import Result
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.declaration import Nodes, Pair
from causalfair.inputs.graph.structure import reach
from causalfair.inputs.graph.variations import completed, oriented_graphs, with_unoriented

_MOST_ORIENTATIONS = 24  # each takes a run; these are the orders of four nodes. Past it no verdict is given


def allowing_for_learnt_graphs[Public: Callable[..., Any]](function: Public) -> Public:
    """Make an analysis's verdicts allow for the dropped and unoriented arrows of its `graph`."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def allowing(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        call = signature.bind(*arguments, **keywords)
        source = call.arguments.get("graph")
        if not isinstance(source, CausalGraph | str | os.PathLike):
            return result

        def under(graph: CausalGraph) -> Any:
            call.arguments["graph"] = graph
            return function(*call.args, **call.kwargs)

        return settled(result, as_graph(source), call.arguments.get("protected"), under)

    return cast(Public, allowing)


def settled[Found: Result](
    result: Found, graph: CausalGraph | None, protected: Names, under: Callable[[CausalGraph], Result]
) -> Found:
    """The result without the verdicts that an unoriented arrow decides, or the passes that a dropped one does."""
    if graph is None or not result.verdicts or not (graph.is_discovered or graph.unoriented):
        return result
    sources = graph.require(protected) or graph.exposures
    by_group = {criterion: dict(own) for criterion, own in result.group_verdicts.items()}
    findings = Findings(0.05, dict(result.verdicts), dict(result.reasons), by_group)  # it judges no interval
    links = _bearing_on(graph, sources)
    only_these = with_unoriented(graph.without_edges(graph.unoriented).with_edges(graph.unoriented), links)
    graphs = list(islice(oriented_graphs(only_these), _MOST_ORIENTATIONS + 1))
    if len(graphs) > _MOST_ORIENTATIONS:
        graphs = []
        for criterion in result.verdicts:
            reason = f"The directions of {_in_words(links)} are unknown. Put those columns in tiers of their own."
            findings.withhold(criterion, Verdict.INCONCLUSIVE, reason)
    for other in track(graphs[1:], "Trying other directions", len(graphs) - 1):
        turned = _in_words(set(links) - set(other.edges))
        opening = f"This depends on the direction of {turned}, which the data leave open. The other way:"
        _require_agreement(findings, (Verdict.SATISFIED, Verdict.VIOLATED), opening, under, other)
    for other in graphs if graph.is_discovered else ():
        opening = "This would pass, but only for arrows that discovery dropped. With those drawn:"
        _require_agreement(findings, (Verdict.SATISFIED,), opening, under, completed(other, sources))
    return replace(result, **findings.fields())


def _bearing_on(graph: CausalGraph, sources: Nodes) -> list[Pair]:
    """The unoriented arrows that the group may reach. The others only order what is adjusted for anyway."""
    either_way = nx.DiGraph([*graph.edges, *(link[::-1] for link in graph.unoriented)])
    either_way.add_nodes_from(graph.nodes)
    reached = reach(either_way, sources or graph.nodes)
    return [link for link in graph.unoriented if link[0] in reached]


def _in_words(links: Iterable[Pair]) -> str:
    return joined((f"{one} - {other}" for one, other in sorted(links)), most=3)


def _require_agreement(
    findings: Findings,
    at_stake: Sequence[Verdict],
    opening: str,
    under: Callable[[CausalGraph], Result],
    graph: CausalGraph,
) -> None:
    """Make inconclusive those verdicts `at_stake` that another graph does not give as well."""
    criteria = [
        criterion
        for criterion, verdict in findings.verdicts.items()
        if {verdict, *findings.group_verdicts[criterion].values()} & set(at_stake)
    ]
    if not criteria:
        return
    other = Findings(findings.alpha)
    failure = "It is not judged."
    try:
        result = under(graph)
        other = Findings(findings.alpha, dict(result.verdicts), dict(result.reasons))
        other.group_verdicts = {criterion: dict(own) for criterion, own in result.group_verdicts.items()}
    except (NotIdentifiedError, GraphError) as error:
        failure = str(error)
    for criterion in criteria:
        theirs = other.group_verdicts.get(criterion, {})
        by_group = {
            group: Verdict.INCONCLUSIVE if own in at_stake and theirs.get(group) != own else own
            for group, own in findings.group_verdicts[criterion].items()
        }
        verdict = findings.verdicts[criterion]
        holds = other.verdicts.get(criterion) == verdict and (not by_group or verdict in by_group.values())
        if verdict in at_stake and not holds:
            reason = f"{opening} {other.reasons.get(criterion, failure)}"
            findings.state(criterion, Verdict.INCONCLUSIVE, reason, by_group)
        else:
            findings.group_verdicts[criterion] = by_group
