"""Where graphs agree on a verdict, and which arrows decide it where they do not."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from causalfair.core.findings import Findings
from causalfair.core.inference import Verdict
from causalfair.core.results import Result
from causalfair.core.wording import joined
from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, Edge, edge_key

_MOST_NAMED = 3


@dataclass(frozen=True)
class Change:
    """What turns the first graph's verdict on a criterion into another."""

    criterion: str
    change: str
    verdict: Verdict


def in_words(before: frozenset[Edge], after: frozenset[Edge]) -> str:
    """The edges in which two graphs differ."""
    new, changes = set(after - before), []
    for edge in sorted(before - after):
        cause, arrow, effect = edge
        instead = {(effect, DIRECTED, cause): "reversed", edge_key(cause, BIDIRECTED, effect): "as a hidden cause"}
        if arrow == BIDIRECTED:
            instead = {(x, DIRECTED, y): f"as {x} -> {y}" for x, y in ((cause, effect), (effect, cause))}
        other = next((each for each in instead if each in new), None)
        changes.append(f"{' '.join(edge)} {'removed' if other is None else instead[other]}")
        new -= {other}
    return ", ".join([*changes, *(f"{' '.join(edge)} added" for edge in sorted(new))])


def judge_together(
    graphs: Sequence[frozenset[Edge]], results: Sequence[Result], alpha: float
) -> tuple[Findings, list[Change]]:
    findings, deciding = Findings(alpha), []
    first = results[0]
    for criterion, verdict in first.verdicts.items():
        groups = dict.fromkeys(group for result in results for group in result.group_verdicts[criterion])
        by_group = {
            group: _agreed([each.group_verdicts[criterion].get(group, Verdict.NOT_ESTIMABLE) for each in results])
            for group in groups
        }
        changes = _deciding(criterion, graphs, [result.verdicts[criterion] for result in results])
        deciding += changes
        if changes:
            findings.state(criterion, Verdict.INCONCLUSIVE, _disputed(verdict, changes, results), by_group)
        elif by_group and verdict not in by_group.values():
            reason = f"It is {_words(verdict)} under every graph, but not for the same group."
            findings.state(criterion, Verdict.INCONCLUSIVE, reason, by_group)
        else:
            scope = "both graphs" if len(graphs) == 2 else f"all {len(graphs):,} graphs"
            reason = f"The verdict is the same under {scope}. Under the first: {first.reasons[criterion]}"
            findings.state(criterion, verdict, reason, by_group)
    return findings, deciding


def _agreed(verdicts: Collection[Verdict]) -> Verdict:
    return next(iter(verdicts)) if len(set(verdicts)) == 1 else Verdict.INCONCLUSIVE


def _deciding(criterion: str, graphs: Sequence[frozenset[Edge]], verdicts: Sequence[Verdict]) -> list[Change]:
    """Each dissenting graph's difference from the nearest that agrees with the first, unless a part of it is enough."""
    agreeing = [graph for graph, verdict in zip(graphs, verdicts, strict=True) if verdict == verdicts[0]]
    found: dict[frozenset[Edge], Change] = {}
    for graph, verdict in zip(graphs, verdicts, strict=True):
        if verdict != verdicts[0]:
            nearest = min(agreeing, key=lambda other: len(other ^ graph))
            change = in_words(nearest, graph) or "other latent or selection nodes"
            found.setdefault(nearest ^ graph, Change(criterion, change, verdict))
    least = [change for edges, change in found.items() if not any(other < edges for other in found)]
    # An opposite finding says more than the lack of one.
    return sorted(least, key=lambda each: each.verdict == Verdict.NOT_ESTIMABLE)


def _disputed(verdict: Verdict, changes: Sequence[Change], results: Sequence[Result]) -> str:
    same = sum(result.verdicts[changes[0].criterion] == verdict for result in results)
    sentences = [f"It is {_words(verdict)} under {same:,} of {len(results):,} graphs, among them the first."]
    for other in dict.fromkeys(each.verdict for each in changes):
        named = joined((f"({each.change})" for each in changes if each.verdict == other), "or", most=_MOST_NAMED)
        sentences.append(f"It is {_words(other)} with {named}.")
    return " ".join(sentences)


def _words(verdict: Verdict) -> str:
    return verdict.replace("_", " ")
