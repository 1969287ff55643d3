"""Intervals for the shifts, which answer to both the fitted mechanisms and the total effect."""

import math
from dataclasses import dataclass, replace
from functools import partial

from scipy import special

from causalfair.analyses.counterfactual.shifts import Measured, Shift
from causalfair.core.inference import Estimate
from causalfair.core.protocols import Label

# A size that is all noise grows by the root of two with a second dose of it. So it is at most this many inflations.
_NOISE_AN_INFLATION = 1 / (math.sqrt(2) - 1)
_DISAGREEMENT_LEVEL = 0.01  # strict, so that chance seldom overrules a declared model or raises a remark


def disagree(shift: Shift, total: Estimate) -> bool:
    """Whether the mean shift and the total effect differ by more than their errors explain."""
    own = Estimate("", None, shift.signed.value - total.value, math.hypot(shift.signed.error, total.std_error))
    return replace(own, df=min(shift.signed.df, total.df), bias=total.bias).p_value < _DISAGREEMENT_LEVEL


def signed_term(term: str, group: Label, shift: Shift, total: Estimate | None) -> Estimate:
    """The mean shift, with an interval that holds whichever of the two estimates is right."""
    own = Estimate(term, group, shift.signed.value, shift.signed.error, shift.signed.df)
    if total is None:
        return own
    agree = own.value * total.value > 0
    return replace(own, limits=partial(_hull, own, total), test=max(own.p_value, total.p_value) if agree else 1.0)


def size_term(
    term: str,
    group: Label,
    shift: Shift,
    total: Estimate | None,
    *,
    most: float,
    floor: float,
    alpha: float,
    any_coupling: bool,
) -> Estimate:
    """The mean size of the shift. `floor` is the error that a table without any flip would still have.

    With `any_coupling`, the lower limit is only what the total effect proves.
    """
    size = replace(shift.size, error=math.hypot(shift.size.error, floor))
    limits = _SizeLimits(size, shift.signed.value, shift.noise, total, most, any_coupling)
    # Where the mechanisms show less than the data prove, the data win.
    value = max(size.value, limits(alpha)[0])
    return Estimate(term, group, value, size.error, size.df, bounds=(0, most), limits=limits)


def down_to_zero(size: Estimate) -> Estimate:
    """The same size, with a lower limit of zero."""
    return replace(size, limits=lambda alpha: (0.0, size.interval(alpha)[1]))


def assumed_term(term: str, group: Label, omitted: Estimate | None, bounds: tuple[float, float]) -> Estimate:
    """A zero that the graph assumes. Its interval reaches as far as the effect of the omitted arrows could."""
    zero = Estimate(term, group, 0.0, 0.0, bounds=bounds, note="assumed by the graph")
    if omitted is None:
        return zero

    def limits(alpha: float) -> tuple[float, float]:
        if not omitted.defined or omitted.objection:
            return bounds
        low, high = _hull(zero, omitted, alpha)
        return (low, high) if bounds[0] < 0 else (0.0, min(max(-low, high), bounds[1]))

    return replace(zero, std_error=omitted.std_error, limits=limits)


@dataclass(frozen=True)
class _SizeLimits:
    """Noise in the fit can only add to a size, so the lower limit allows for that.

    Under any coupling the size is at least that of the total effect. So its limit nearest zero is a floor, and the
    upper limit is never below its other one.
    """

    size: Measured
    signed: float
    noise: float
    total: Estimate | None
    most: float
    any_coupling: bool

    def __call__(self, alpha: float) -> tuple[float, float]:
        size = self.size
        inflation = max(self.size.inflation, 0)
        reach = -float(special.stdtrit(size.df, alpha / 2)) * size.error
        # Near zero the replicates fold over, and their spread falls short of the error by about their inflation.
        high = size.value + reach + min(inflation, size.error)
        # Where noise has moved all whom it can, more of it inflates nothing. Its share of the square still shows it.
        share = min(self.noise / size.value, 1) ** 2 if size.value > 0 else 0.0
        low = size.value - max(_NOISE_AN_INFLATION * inflation, share * size.value)
        if self.total is None:
            return max(low - reach, 0), min(high, self.most)
        total_low, total_high = self.total.interval(alpha)
        # As far as people move one way, the size is the mean shift, and is known no better than the total effect.
        one_way = min(abs(self.signed) / size.value, 1) if size.value > 0 else 1.0
        low -= max(reach, one_way * (total_high - total_low) / 2) + abs(self.signed - self.total.value)
        floor = 0.0 if self.total.objection else max(total_low, -total_high)
        low = floor if self.any_coupling else max(low, floor)
        return min(max(low, 0), self.most), min(max(high, -total_low, total_high), self.most)


def _hull(first: Estimate, second: Estimate, alpha: float) -> tuple[float, float]:
    lows, highs = zip(first.interval(alpha), second.interval(alpha), strict=True)
    return min(lows), max(highs)
