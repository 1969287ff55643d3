"""The highest and the lowest mean that a group can have, if only each person's chance of being in it is known.

Among people with the chance b, the group is at most the share b with the highest values (Kallus, Mao and Zhou 2022).
For a person with the value y, and any cut t, [in the group] * y is at most [in the group] * t + max(y - t, 0). So the
mean of b * t + max(y - t, 0) bounds the group's total whatever the cuts are, and is reached if each is the upper
b-quantile of people with that b. A poor cut can only widen the bounds.
"""

import math
from dataclasses import dataclass

import numpy as np

from causalfair.analyses.bounds.parts import Residuals, effective_units, rate_part
from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.inference import Estimate, Linearised, Sample
from causalfair.core.protocols import Label
from causalfair.inputs.tables import Table

_MOST_BANDS = 100  # finer ones would hardly narrow the bounds
# Cuts that are chosen on the rows they are applied to flatter the bound, by the order of one person in each band. With
# bands in proportion to the root of the people, that stays a small part of the standard error.
_BANDS_A_ROOT = 0.25
_FEWEST_EACH_SIDE = 5  # people expected above and below a band's own cut; with fewer, it takes everyone's quantile
_CUT_ERRORS = 2  # how many standard errors a cut is moved, to measure how much choosing it flatters the bound


@dataclass(frozen=True, eq=False)
class Bound:
    """One bound on a group's mean, with its influence values. Its cuts may have moved it inward by `optimism`."""

    estimate: Estimate
    influence: FloatArray
    optimism: float


def mean_bound(
    label: Label,
    sample: Table,
    values: FloatArray,
    chances: FloatArray,
    band: IntArray,
    residuals: Residuals | None,
    *,
    upper: bool,
) -> Bound:
    """The `values` are in rising order with blanks last, and are yes/no if there are no `residuals`.

    A blank takes the highest known value in the upper bound and the lowest in the lower one.
    """
    known = int(np.count_nonzero(~np.isnan(values)))
    order: IntArray | slice = slice(None)
    if known < len(values):
        extreme = float(upper) if residuals is None else values[known - 1 if upper else 0]
        values = np.nan_to_num(values, nan=extreme)
        order = order if upper else np.roll(np.arange(len(values)), -known)
    cuts = np.empty(len(values))
    cuts[order], optimism = _Bands(sample.take(order), values[order], chances[order], band[order]).cuts(upper)
    beyond = np.maximum(values - cuts, 0) if upper else np.minimum(values - cuts, 0)
    shares, total = chances * cuts + beyond, sample.total(chances)
    value = sample.total(shares) / total
    statistic = Linearised(value, (shares - value * chances) / total)
    if residuals is None:
        part = rate_part(label, sample, statistic, chances)
    else:
        part = residuals.mean_part(label, statistic, chances)
    return Bound(part, statistic.influence, optimism / total)


def band_count(sample: Sample) -> int:
    """How many bands of like probabilities a table can afford."""
    units = effective_units(sample, np.ones(len(sample), dtype=bool))
    return min(math.ceil(_BANDS_A_ROOT * math.sqrt(units)), _MOST_BANDS)


def bands_of(chances: FloatArray, count: int) -> IntArray:
    """Bands that are narrower near 0 and 1, where a small change in the chance is a large one in the odds."""
    return np.rint(np.arcsin(np.sqrt(chances)) * (2 / math.pi * count)).astype(np.int8)


class _Bands:
    """The values in rising order within each band, and the running totals from which their quantiles follow."""

    def __init__(self, sample: Sample, values: FloatArray, chances: FloatArray, band: IntArray) -> None:
        self._values = values
        self._chances = chances
        self._band = band
        self._sample = sample
        order = np.argsort(band, kind="stable")
        self._sorted = values[order]
        mass = sample.mass[order]
        self._mass_below = np.append(0, np.cumsum(mass))
        self._centre = sample.average(values)  # so that the running sums keep their precision
        self._sum_below = np.append(0, np.cumsum(mass * (self._sorted - self._centre)))
        self._edges = np.append(0, np.cumsum(np.bincount(band)))
        self._mass = np.bincount(band, sample.mass)
        filled = np.where(self._mass > 0, self._mass, 1)
        self._mean_chance = np.bincount(band, sample.mass * chances) / filled
        everyone = np.ones(len(sample), dtype=bool)
        # Weights and clusters leave each band with about the same share of its worth as the whole table.
        worth = effective_units(sample, everyone) / sample.people()
        self._units = np.bincount(band, sample.counts) * worth
        self._has_own_cut = self._units * np.minimum(self._mean_chance, 1 - self._mean_chance) >= _FEWEST_EACH_SIDE

    def cuts(self, upper: bool) -> tuple[FloatArray, float]:
        """Each cell's cut, and how much of the bound's total the choice of the cuts may have flattered."""
        own = np.flatnonzero(self._has_own_cut)
        chance = self._mean_chance[own]
        level = 1 - chance if upper else chance
        step = _CUT_ERRORS * np.sqrt(chance * (1 - chance) / self._units[own])
        best, *moved = (self._place(own, each) for each in (level, level - step, level + step))
        optimism = np.mean([self._loss(own, place, level) for place in moved], axis=0) - self._loss(own, best, level)

        by_band = np.full(len(self._mass), np.nan)
        by_band[own] = self._sorted[best]
        cuts = by_band[self._band]
        if (thin := np.flatnonzero(np.isnan(cuts))).size:
            ends = np.cumsum(self._sample.mass)
            levels = 1 - self._chances[thin] if upper else self._chances[thin]
            cuts[thin] = self._values[ends.searchsorted(levels * ends[-1]).clip(max=len(ends) - 1)]
        return cuts, max(float(optimism.sum()), 0.0)

    def _place(self, bands: IntArray, levels: FloatArray) -> IntArray:
        """Where each band's quantile at its level stands among the sorted values."""
        start, stop = self._edges[bands], self._edges[bands + 1]
        places = self._mass_below.searchsorted(self._mass_below[start] + levels * self._mass[bands]) - 1
        return np.asarray(places.clip(start, stop - 1))

    def _loss(self, bands: IntArray, places: IntArray, levels: FloatArray) -> FloatArray:
        """Each band's quantile loss at the cut in this place. But for a constant, that is its part of the bound."""
        start, stop = self._edges[bands], self._edges[bands + 1]
        cuts = self._sorted[places] - self._centre

        def excess(first: IntArray, last: IntArray) -> FloatArray:
            mass = self._mass_below[last] - self._mass_below[first]
            return np.asarray(self._sum_below[last] - self._sum_below[first] - cuts * mass)

        return levels * excess(places, stop) - (1 - levels) * excess(start, places)
