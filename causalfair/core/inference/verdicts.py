"""Verdicts from intervals that hold jointly over terms and groups."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from numbers import Real

from causalfair.core.errors import DataError
from causalfair.core.inference.estimates import Estimate
from causalfair.core.protocols import Label

_ROUNDING = 1 + 1e-9  # a gap of exactly the tolerance does not exceed it


class Verdict(StrEnum):
    """What the evidence says of a criterion, worst first. Compare it with a member or a string.

    `violated`: a gap is surely there, and is estimated to exceed the tolerance. `not_estimable`: the data or the graph
    cannot answer. `inconclusive`: neither shown nor ruled out. `satisfied`: the whole interval is within the tolerance.
    """

    VIOLATED = "violated"
    NOT_ESTIMABLE = "not_estimable"
    INCONCLUSIVE = "inconclusive"
    SATISFIED = "satisfied"

    def __bool__(self) -> bool:
        raise TypeError("A verdict is neither true nor false. Compare it: verdict == 'satisfied'.")

    @property
    def rank(self) -> int:
        """0 for the worst verdict, 3 for the best."""
        return list(Verdict).index(self)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The worst of some verdicts. Of none, nothing can be said."""
    return min(verdicts, key=lambda verdict: verdict.rank, default=Verdict.NOT_ESTIMABLE)


@dataclass(frozen=True)
class Judgement:
    """A verdict, the estimate that decides it, that estimate's share of the joint intervals, and each group's own."""

    verdict: Verdict
    estimate: Estimate
    low: float
    high: float
    tolerance: float
    by_group: Mapping[Label, Verdict] = field(default_factory=dict)


def judge(
    estimates: Iterable[Estimate], *, tolerance: float | Mapping[str, float], alpha: float, nonnegative: bool = False
) -> Judgement:
    """Judge one or more estimates that should all be zero, on Bonferroni's joint intervals.

    `tolerance` is one for all, or one for each term. `nonnegative` is for terms that noise alone makes positive:
    their lower limit must pass the tolerance. A bounded term's value is its bound nearer to zero, so it is violated
    only if all that lies between its bounds is.
    """
    terms = list(estimates)
    level = alpha / max(sum(estimate.defined for estimate in terms), 1)
    tolerances = tolerance if isinstance(tolerance, Mapping) else {each.term: tolerance for each in terms}
    judgements = [_judge_one(each, tolerances[each.term], level, nonnegative) for each in terms]
    by_group: dict[Label, Verdict] = {}
    for judgement in judgements:
        if (group := judgement.estimate.group) is not None:
            by_group[group] = worst([judgement.verdict, by_group.get(group, Verdict.SATISFIED)])
    deciding = min(judgements, key=lambda judgement: (judgement.verdict.rank, -_urgency(judgement)))
    return replace(deciding, by_group=by_group)


def _judge_one(estimate: Estimate, tolerance: float, alpha: float, nonnegative: bool) -> Judgement:
    low, high = estimate.interval(alpha)
    allowed = tolerance * _ROUNDING
    if nonnegative:
        is_shown = low > allowed
        is_within = high + estimate.leeway <= allowed
    else:
        is_shown = (low > 0 or high < 0) and abs(estimate.value) > allowed
        is_within = low - estimate.leeway >= -allowed and high + estimate.leeway <= allowed
    if not estimate.defined or estimate.objection:
        verdict = Verdict.NOT_ESTIMABLE
    elif is_shown:
        verdict = Verdict.VIOLATED
    elif is_within:
        verdict = Verdict.SATISFIED
    else:
        verdict = Verdict.INCONCLUSIVE
    return Judgement(verdict, estimate, low, high, tolerance)


def _urgency(judgement: Judgement) -> float:
    """Among violations, the gap that is surely there; otherwise the gap that is still possible."""
    if not judgement.estimate.defined:
        return 0.0
    if judgement.verdict == Verdict.VIOLATED:
        return min(abs(judgement.low), abs(judgement.high))
    return max(abs(judgement.low), abs(judgement.high)) + judgement.estimate.leeway


def check_flag(option: str, value: object) -> None:
    """Refuse a switch that is neither true nor false, such as the text "no"."""
    if value not in (True, False):
        raise DataError(f"{option}={value!r} must be True or False.")


def check_alpha(alpha: float) -> None:
    """Refuse a level that cannot be meant, such as the confidence 0.95."""
    if not isinstance(alpha, Real) or not 0 < float(alpha) <= 0.5:
        raise DataError(f"alpha={alpha!r} must be above 0 and at most 0.5. For 95% intervals pass 0.05.")
