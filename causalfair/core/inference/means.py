"""Means of groups, with errors that hold in small, constant and heavy-tailed ones."""

import math
from dataclasses import dataclass, replace

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, chunks
from causalfair.core.inference.estimates import Estimate, Unit
from causalfair.core.inference.influence import Linearised, Sample
from causalfair.core.protocols import Label

FEWEST_FOR_MEAN = 5  # fewer people say too little of their own spread for an interval
TOO_FEW = f"a mean needs at least {FEWEST_FOR_MEAN} people"
# A variance is as well known as if it had (people / kurtosis) observations. Past this many, a group's own is trusted.
_TRUSTED_OBSERVATIONS = 15
# A rate of 0 or 1 among few people keeps the variance of two events, which fades once several have been seen.
_UNSEEN_EVENTS = 2
_FADING_EVENTS = 5


@dataclass(frozen=True)
class PooledNoise:
    """The residuals of all groups together. A group's own are no guide when it is small or has seen no rare event.

    `covariance` is that of two people in one cluster. A rate also allows for events that nobody has seen.
    """

    variance: float
    weighted_variance: float  # of the residuals times their sampling weights, whose mean is taken as 1
    weight_spread: float  # their standard deviation on that scale
    kurtosis: float
    covariance: float
    is_rate: bool = False

    @classmethod
    def of(
        cls, sample: Sample, residuals: FloatArray, where: BoolArray | None = None, *, is_rate: bool = False
    ) -> PooledNoise:
        """From the residuals of the cells `where`."""
        residuals = residuals if where is None else np.where(where, residuals, 0.0)
        counts = sample.counts if where is None else sample.counts * where
        scale = float(np.abs(residuals).max(initial=0))
        people = float(counts.sum())
        if not scale > 0:
            return cls(0.0, 0.0, 0.0, 1.0, 0.0, is_rate)
        variance, kurtosis = _moments(counts, residuals, scale)
        weighted_variance = variance
        weight_spread = 0.0
        if sample.weights is not None:
            weights = sample.weights * (people / (counts @ sample.weights))
            weight_spread = math.sqrt(counts @ np.square(weights - 1) / people)
            weighted_variance, weighted_kurtosis = _moments(counts, residuals * weights, scale)
            kurtosis = max(kurtosis, weighted_kurtosis)
        covariance = 0.0
        if sample.clusters is not None:
            sizes, sums, squares = (np.bincount(sample.clusters, counts * residuals**power) for power in (0, 1, 2))
            # Each cluster counts by its size rather than its pairs, so that one huge cluster does not speak for all.
            products = (np.square(sums) - squares) @ (1 / np.maximum(sizes, 1))
            covariance = float(np.clip(products / max(people - np.count_nonzero(sizes), 1), 0, variance))
        return cls(variance, weighted_variance, weight_spread, kurtosis, covariance, is_rate)

    def shortfall(self, sample: Sample, shares: FloatArray, influence: FloatArray) -> float:
        """The error to add to a group's mean, so that its variance is at least what the pooled residuals imply.

        The mean gives each cell's people these `shares` for each unit of weight, and has this `influence`.
        """
        masses = sample.mass * shares
        # The variance of the mean of residuals of variance 1, if they are independent, and if a cluster's are equal.
        by_person = float(masses @ (shares if sample.weights is None else shares * sample.weights))
        by_cluster = by_person if sample.clusters is None else float(np.sum(np.bincount(sample.clusters, masses) ** 2))
        if not by_person > 0:
            return 0.0
        implied = self.variance * by_person + self.covariance * (by_cluster - by_person)
        total = float(np.abs(masses, out=masses).sum())
        if sample.weights is not None:
            # A small group may by chance hold none of the people with the heaviest weights.
            mean_weight = total / float(sample.counts @ np.abs(shares))
            unweighted = mean_weight**2 * float(sample.counts @ np.square(shares))
            # Its total weight then falls short too, which stretches the error of its mean.
            stretch = 1 + self.weight_spread * math.sqrt(unweighted) / total
            implied = max(implied, self.weighted_variance * unweighted * stretch**2)
        observations = total**2 / max(by_cluster, by_person) / self.kurtosis
        floor = implied * min(_TRUSTED_OBSERVATIONS / observations, 1)
        own = np.nan_to_num(sample.error(influence)[0]) ** 2
        if self.is_rate:
            event = (by_person / total) ** 2  # the variance that one person's answer adds
            floor = max(floor, own + event * _UNSEEN_EVENTS / (1 + own / event / _FADING_EVENTS))
        return math.sqrt(max(floor - own, 0))


def _moments(counts: FloatArray, residuals: FloatArray, scale: float) -> tuple[float, float]:
    """The variance and the kurtosis. Dividing by the `scale` keeps fourth powers from overflowing."""
    squares = fourths = 0.0
    for part in chunks(len(residuals)):
        powers = np.square(residuals[part] / scale)
        squares += float(counts[part] @ powers)
        fourths += float(counts[part] @ np.square(powers))
    return scale**2 * squares / float(counts.sum()), float(counts.sum()) * fourths / squares**2


def group_means(
    sample: Sample, values: FloatArray, *sides: BoolArray, is_rate: bool = False
) -> list[tuple[Linearised, float]]:
    """Each side's mean, and the further error that the residuals of all sides imply for it."""
    means = [sample.mean(values, side) for side in sides]
    totals = [sample.total(side) for side in sides]
    residuals = np.zeros(len(sample))
    for mean, total in zip(means, totals, strict=True):
        residuals += mean.influence * total
    noise = PooledNoise.of(sample, residuals, np.any(sides, axis=0), is_rate=is_rate)
    del residuals
    return [
        (mean, noise.shortfall(sample, side / total, mean.influence) if total else 0.0)
        for mean, side, total in zip(means, sides, totals, strict=True)
    ]


def why_no_mean(*people: int) -> str:
    """Why groups of these sizes have no means to compare; empty if they do."""
    if min(people) == 0:
        return "a group has no known values"
    return TOO_FEW if min(people) < FEWEST_FOR_MEAN else ""


def mean_gaps(
    sample: Sample, term: str, group: Label, values: FloatArray, focal: BoolArray, reference: BoolArray
) -> list[Estimate]:
    """The gap between two sets of cells' means, and `<term>_percent`, the same over the reference mean."""
    if reason := why_no_mean(sample.people(focal), sample.people(reference)):
        return [Estimate.undefined(name, group, reason) for name in (term, f"{term}_percent")]
    (first, first_floor), (second, second_floor) = group_means(sample, values, focal, reference)
    people = sample.people(focal | reference)
    gap = sample.estimate(term, group, first - second, math.hypot(first_floor, second_floor), people=people)
    if not second.value > 0:
        return [gap, Estimate.undefined(f"{term}_percent", group, "the reference mean is not positive")]
    # The floors pass through the ratio by the delta method.
    floor = 100 * math.hypot(first_floor, second_floor * first.value / second.value) / second.value
    return [gap, sample.estimate(f"{term}_percent", group, (first / second - 1) * 100, floor, unit=Unit.PERCENT)]


def with_ratio(gap: Estimate, focal_rate: float, reference_rate: float) -> Estimate:
    """A gap in a rate with the `ratio` of the two rates, which says more than points do when the event is rare."""
    if not gap.defined or not reference_rate > 0 or focal_rate < 0:
        return gap
    return replace(gap, extra={**gap.extra, "ratio": focal_rate / reference_rate})
