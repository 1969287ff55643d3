"""Verdicts from intervals that hold jointly over terms and groups."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from numbers import Real

from causalfair.errors import DataError
from causalfair.inference.estimates import Estimate

RATE_TOLERANCE = 0.02
NUMERIC_TOLERANCE = 0.05  # in standard deviations
_ROUNDING = 1 + 1e-9  # a gap of exactly the tolerance does not exceed it


class Verdict(StrEnum):
    """What the evidence says of a criterion, worst first. Compare it with a member or a string."""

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
    """A verdict, the estimate that decides it, and that estimate's share of the joint intervals."""

    verdict: Verdict
    estimate: Estimate
    low: float
    high: float
    tolerance: float


def judge(estimates: Iterable[Estimate], *, tolerance: float, alpha: float, nonnegative: bool = False) -> Judgement:
    """Judge one or more estimates that should all be zero, on Bonferroni's joint intervals.

    `nonnegative` is for terms that noise alone makes positive: their lower limit must pass the tolerance.
    """
    terms = list(estimates)
    level = alpha / max(sum(estimate.defined for estimate in terms), 1)
    judgements = [_judge_one(estimate, tolerance, level, nonnegative) for estimate in terms]
    return min(judgements, key=lambda judgement: (judgement.verdict.rank, -_urgency(judgement)))


def _judge_one(estimate: Estimate, tolerance: float, alpha: float, nonnegative: bool) -> Judgement:
    low, high = estimate.interval(alpha)
    allowed = tolerance * _ROUNDING
    if not estimate.defined:
        verdict = Verdict.NOT_ESTIMABLE
    elif low > allowed if nonnegative else (low > 0 or high < 0) and abs(estimate.value) > allowed:
        verdict = Verdict.VIOLATED
    elif high <= allowed and (nonnegative or low >= -allowed):
        verdict = Verdict.SATISFIED
    else:
        verdict = Verdict.INCONCLUSIVE
    return Judgement(verdict, estimate, low, high, tolerance)


def _urgency(judgement: Judgement) -> float:
    """Among violations, the gap that is surely there; otherwise the gap that is still possible."""
    if not judgement.estimate.defined:
        return 0.0
    pick = min if judgement.verdict == Verdict.VIOLATED else max
    return pick(abs(judgement.low), abs(judgement.high))


def check_flag(option: str, value: object) -> None:
    if value not in (True, False):
        raise DataError(f"{option}={value!r} must be True or False.")


def check_alpha(alpha: float) -> None:
    if not isinstance(alpha, Real) or not 0 < float(alpha) <= 0.5:
        raise DataError(f"alpha={alpha!r} must be above 0 and at most 0.5. For 95% intervals pass 0.05.")


def pick_tolerance(tolerance: float | None, *, spread: float | None = None, default: float = RATE_TOLERANCE) -> float:
    """The user's tolerance, or else the default for a rate or for a numeric column with this `spread`."""
    if tolerance is None:
        return default if spread is None else NUMERIC_TOLERANCE * spread
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
        raise DataError(f"tolerance={tolerance!r} must be a number, 0 or more, in the column's own units.")
    return float(tolerance)
