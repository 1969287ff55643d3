"""The ends of a bound are sums of parts, such as one group's highest rate minus another's lowest.

Each part has an interval that holds in small groups, and those intervals are combined as by Zou and Donner (2008).
A bound's interval is nearly one-sided, so a skewed error cannot make up on one side what it misses on the other.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Estimate, Linearised, PooledNoise, Rate, Sample, Unit, rate_estimate
from causalfair.core.protocols import Label

_FEWEST_CLUSTERS = 5  # with fewer, their spread says too little, and each cluster counts as one person
_USUAL_QUANTILE = 0.975  # at which Student's allowance for few clusters becomes a smaller effective size


def critical_value(alpha: float) -> float:
    """How many standard errors a normal interval reaches."""
    return -float(special.ndtri(alpha / 2))


def effective_people(sample: Sample, members: FloatArray | BoolArray) -> float:
    """Kish's effective number of people, where `members` is each cell's chance of being one of them."""
    total = sample.total(members)
    if sample.weights is None or total == 0:
        return total
    return total**2 / sample.total(members * sample.weights)


def effective_units(sample: Sample, members: FloatArray | BoolArray) -> float:
    """As `effective_people`, but with clusters their effective number, if that is less."""
    people = effective_people(sample, members)
    if sample.clusters is None or people == 0:
        return people
    masses = np.bincount(sample.clusters, sample.mass * members)
    return min(people, float(masses.sum() ** 2 / (masses @ masses)))


def as_rate(sample: Sample, statistic: Linearised, members: FloatArray | BoolArray) -> Rate:
    """A share of the `members`, as one of the number of independent people that would give it the same error."""
    value = min(max(statistic.value, 0.0), 1.0)
    error, df = sample.error(statistic.influence)
    people = effective_people(sample, members)
    if sample.clusters is not None:
        units = effective_units(sample, members)
        if units < _FEWEST_CLUSTERS or not (0 < value < 1 and error > 0):
            people = units
        else:
            error *= special.stdtrit(df, _USUAL_QUANTILE) / special.ndtri(_USUAL_QUANTILE)
    if 0 < value < 1 and error > 0:
        people = min(people, value * (1 - value) / error**2)
    return Rate(value, people)


def rate_part(label: Label, sample: Sample, statistic: Linearised, members: FloatArray | BoolArray) -> Estimate:
    """A share of the `members`, with exact limits."""
    return rate_estimate("rate", label, as_rate(sample, statistic, members), unit=Unit.SHARE)


class Residuals:
    """The residuals of a number in all the compared groups together, which a small group's own cannot stand for."""

    def __init__(self, sample: Sample, residuals: FloatArray) -> None:
        self._sample = sample
        self.noise = PooledNoise.of(sample, residuals)
        self._skewness = 0.0
        if self.noise.variance > 0:
            standardised = residuals / math.sqrt(self.noise.variance)
            self._skewness = sample.average(np.square(standardised) * standardised)

    def mean_part(self, label: Label, statistic: Linearised, members: FloatArray | BoolArray) -> Estimate:
        """A mean of the `members`, whose interval reaches further on the side of a long tail."""
        sample = self._sample
        floor = self.noise.shortfall(sample, members / sample.total(members), statistic.influence)
        plain = sample.estimate("mean", label, statistic, floor)
        skewness = self._skewness / math.sqrt(effective_units(sample, members))

        def limits(alpha: float) -> tuple[float, float]:
            low, high = plain.interval(alpha)
            # The first term of the Cornish-Fisher expansion of a studentised mean.
            shift = float(np.nan_to_num(plain.std_error)) * skewness * (2 * critical_value(alpha) ** 2 + 1) / 6
            return low + min(shift, 0), high + max(shift, 0)

        return replace(plain, limits=limits)


def negated(part: Estimate) -> Estimate:
    def limits(alpha: float) -> tuple[float, float]:
        low, high = part.interval(alpha)
        return -high, -low

    return replace(part, value=-part.value, limits=limits)


def widened(part: Estimate, bias: float, within: tuple[float, float] = (-math.inf, math.inf)) -> Estimate:
    """With an interval that reaches further by a possible `bias`, and is cut to the values that can occur."""

    def limits(alpha: float) -> tuple[float, float]:
        low, high = part.interval(alpha)
        return max(low - bias, within[0]), min(high + bias, within[1])

    return replace(part, limits=limits)


def summed(label: Label, parts: Sequence[Estimate], covariance: float, unit: Unit) -> Estimate:
    """The sum of some parts. `covariance` is that of all their pairs together."""
    value = sum(part.value for part in parts)
    variance = sum(part.std_error**2 for part in parts) + 2 * covariance

    def limits(alpha: float) -> tuple[float, float]:
        intervals = [part.interval(alpha) for part in parts]
        reaches = []
        for side in (0, 1):
            squares = sum((interval[side] - part.value) ** 2 for part, interval in zip(parts, intervals, strict=True))
            squares += 2 * covariance * critical_value(alpha) ** 2
            if covariance < 0:
                # The short sides of skewed intervals must not cancel to less than the error that remains.
                squares = max(squares, variance * critical_value(alpha) ** 2, 0)
            reaches.append(math.sqrt(squares))
        largest = 1.0 if unit == Unit.POINTS else math.inf
        return max(value - reaches[0], -largest), min(value + reaches[1], largest)

    return Estimate("sum", label, value, math.sqrt(max(variance, 0)), limits=limits, unit=unit)


def by_cluster(sample: Sample, influence: FloatArray, clusters: int = 0) -> FloatArray:
    """What each of at least so many `clusters` adds to a statistic's error. Empty if there are none."""
    if sample.clusters is None:
        return np.empty(0)
    return np.bincount(sample.clusters, sample.mass * influence, clusters).astype(float, copy=False)


def covariance_of(sample: Sample, first: FloatArray, second: FloatArray) -> float:
    """Of two statistics of one sample, from their influence values."""
    if sample.clusters is not None:
        return float(by_cluster(sample, first) @ by_cluster(sample, second))
    squared_weights = sample.mass if sample.weights is None else sample.mass * sample.weights
    return float((squared_weights * first) @ second)
