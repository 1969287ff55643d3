"""An effect on a rate as the ratio of its two rates, and as the ratio of their odds."""

import math
import sys
from dataclasses import replace
from functools import partial

from causalfair.core.inference import Estimate, Unit

SUFFIXES = ("_ratio", "_odds_ratio")


def ratios(gap: Estimate, first: Estimate, second: Estimate) -> list[Estimate]:
    """`gap` is the `first` rate minus the `second`. Intervals come by the delta method, on logarithms."""
    if not (gap.defined and first.defined and second.defined):
        return no_ratios(gap, gap.note or first.note or second.note)
    return [_ratio(gap, first, second, of_odds=False), _ratio(gap, first, second, of_odds=True)]


def no_ratios(gap: Estimate, reason: str) -> list[Estimate]:
    return [Estimate.undefined(gap.term + suffix, gap.group, reason) for suffix in SUFFIXES]


def assumed_ratios(gap: Estimate) -> list[Estimate]:
    """Of an effect that the graph takes to be zero."""
    return [Estimate(gap.term + suffix, gap.group, 1.0, 0.0, note=gap.note, unit=Unit.RATIO) for suffix in SUFFIXES]


def _ratio(gap: Estimate, first: Estimate, second: Estimate, *, of_odds: bool) -> Estimate:
    term = gap.term + ("_odds_ratio" if of_odds else "_ratio")
    rates = (first.value, second.value)
    if min(rates) <= 0 or (of_odds and max(rates) >= 1):
        return Estimate.undefined(term, gap.group, "one of the two rates is 0 or 1, or is estimated beyond")
    top, bottom = (rate / (1 - rate) if of_odds else rate for rate in rates)
    slopes = [1 / (rate * (1 - rate)) if of_odds else 1 / rate for rate in rates]
    # The errors of the two rates and of their difference give the covariance.
    most = first.std_error * second.std_error
    covariance = min(max((first.std_error**2 + second.std_error**2 - gap.std_error**2) / 2, -most), most)
    variance = (slopes[0] * first.std_error) ** 2 + (slopes[1] * second.std_error) ** 2
    variance -= 2 * slopes[0] * slopes[1] * covariance
    logarithm = Estimate(
        term, gap.group, math.log(top / bottom), math.sqrt(max(variance, 0)), gap.df, gap.bias * max(slopes)
    )
    return replace(
        logarithm,
        value=top / bottom,
        std_error=top / bottom * logarithm.std_error,
        limits=partial(_exponentiated, logarithm),
        test=logarithm.p_value,
        note=gap.note,
        unit=Unit.RATIO,
    )


def _exponentiated(logarithm: Estimate, alpha: float) -> tuple[float, float]:
    low, high = logarithm.interval(alpha)
    return math.exp(low), math.inf if high > math.log(sys.float_info.max) else math.exp(high)
