"""Intervals for rates and their gaps that hold in small groups and at rates of 0 or 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from causalfair.core.arrays import FloatArray
from causalfair.core.inference.estimates import Estimate
from causalfair.core.protocols import Label


@dataclass(frozen=True)
class Rate:
    """A share among `size` independent people. Under weights or clusters, `size` is the effective number."""

    value: float
    size: float

    @property
    def std_error(self) -> float:
        return math.sqrt(max(self.value * (1 - self.value), 0) / self.size)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Clopper and Pearson's limits."""
        hits, misses = self.value * self.size, (1 - self.value) * self.size
        low = float(special.betaincinv(hits, misses + 1, alpha / 2)) if hits > 0 else 0.0
        high = 1 - float(special.betaincinv(misses, hits + 1, alpha / 2)) if misses > 0 else 1.0
        return low, high


def rate_estimate(term: str, group: Label, rate: Rate, **fields: Any) -> Estimate:
    return Estimate(term, group, rate.value, rate.std_error, limits=rate.interval, **fields)


def rate_gap(term: str, group: Label, focal: Rate, reference: Rate, **fields: Any) -> Estimate:
    """The difference of two independent rates, with Newcombe's combination of their limits."""
    gap = focal.value - reference.value
    pooled = (focal.value * focal.size + reference.value * reference.size) / (focal.size + reference.size)
    inverse_size = 1 / focal.size + 1 / reference.size
    null_error = math.sqrt(max(pooled * (1 - pooled), 0) * inverse_size)
    excess = abs(gap) - inverse_size / 2
    return Estimate(
        term,
        group,
        gap,
        math.hypot(focal.std_error, reference.std_error),
        limits=partial(_gap_limits, focal, reference),
        test=2 * float(special.ndtr(-excess / null_error)) if excess > 0 else 1.0,
        **fields,
    )


def _gap_limits(focal: Rate, reference: Rate, alpha: float) -> tuple[float, float]:
    (focal_low, focal_high), (reference_low, reference_high) = (
        focal.interval(alpha),
        reference.interval(alpha),
    )
    gap = focal.value - reference.value
    return (
        gap - math.hypot(focal.value - focal_low, reference_high - reference.value),
        gap + math.hypot(focal_high - focal.value, reference.value - reference_low),
    )


def ratio_limits(top: Sequence[Any], bottom: Sequence[Any]) -> tuple[FloatArray, FloatArray]:
    """Limits of the ratios of independent rates, each given as (value, low, high), combined on the log scale."""
    (value, low, high), (base, base_low, base_high) = map(np.asarray, top), map(np.asarray, bottom)
    with np.errstate(divide="ignore", invalid="ignore"):
        lower = value / base / np.exp(np.hypot(np.log(value / low), np.log(base_high / base)))
        upper = value / base * np.exp(np.hypot(np.log(high / value), np.log(base / base_low)))
        at_zero = (value == 0) | (base == 0)
        return np.where(at_zero, low / base_high, lower), np.where(at_zero, high / base_low, upper)
