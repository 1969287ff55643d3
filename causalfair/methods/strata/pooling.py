"""Pooling a gap in means over strata, under any weights and clusters, and testing whether the strata agree."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Estimate, Linearised, PooledNoise, Unit
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.means import why_no_mean
from causalfair.core.protocols import Label
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.scales import exponentiated
from causalfair.methods.strata.each import Partition, Strata

NO_SHARED_STRATUM = "no stratum holds both groups"
ONE_SIDED_ODDS = "in no stratum did a yes and a no fall the other way"
_SMALLEST_TAIL = 1e-300  # keeps a normal score finite


class Pool:
    """The known values of one focal group and the reference group, in the strata that hold both."""

    def __init__(self, table: Table, groups: Groups, focal: int, partition: Partition, values: FloatArray) -> None:
        self._whole, self._groups, self._group, self._all_values = table, groups, focal, values
        self.label = groups.labels[focal]
        known = ~np.isnan(values)
        sides = [known & (groups.codes == group) for group in (focal, groups.reference)]
        holds = [np.bincount(partition.codes, side) > 0 for side in sides]
        is_shared = holds[0] & holds[1]
        self._inside: BoolArray = (sides[0] | sides[1]) & is_shared[partition.codes]
        self._focal_cells = sides[0]
        self.table = table.with_only([]).take(self._inside)
        self.focal: BoolArray = sides[0][self._inside]
        self.values: FloatArray = values[self._inside]
        self.stratum: IntArray = (np.cumsum(is_shared) - 1)[partition.codes[self._inside]]
        self.count = min(self.table.people(self.focal), self.table.people(~self.focal))

    def total(self, values: FloatArray | BoolArray | float) -> FloatArray:
        """Each stratum's weighted sum."""
        return np.bincount(self.stratum, self.table.mass * values).astype(float, copy=False)

    def with_leeway(self, gap: Estimate, *, is_rate: bool) -> Estimate:
        """A pooled gap, with how far the people whom it leaves out could move it."""
        whole, groups, values = self._whole, self._groups, self._all_values
        gap = allow_for_blanks(gap, whole, values, groups.codes, (self._group, groups.reference), is_rate=is_rate)
        # Their own gap cannot be seen, and is taken to lie within a standard deviation of the others'.
        left_out = whole.mean(~self._inside, self._focal_cells).value
        gap = gap.with_leeway(left_out * whole.spread(values), "the people in strata that lack the other group")
        return replace(gap, people=self.table.people(), extra={**gap.extra, "count": self.count})

    def mean_gaps(self, *, is_rate: bool) -> list[Estimate]:
        """`pooled_gap`, with Mantel and Haenszel's weights, and for a number `pooled_gap_percent`.

        That gap is also the group's coefficient in a regression with a dummy for each stratum.
        """
        names = ["pooled_gap"] if is_rate else ["pooled_gap", "pooled_gap_percent"]
        reason = "" if is_rate else why_no_mean(self.count)
        if reason := NO_SHARED_STRATUM if self.count == 0 else reason:
            return [Estimate.undefined(name, self.label, reason) for name in names]
        table, stratum = self.table, self.stratum
        masses = self.total(1.0)
        focal_share = (self.total(self.focal) / masses)[stratum]
        contrast = self.focal - focal_share
        shares = contrast / table.total(np.square(contrast))
        centred = self.values - (self.total(self.values) / masses)[stratum]
        value = table.total(shares * centred)
        # A stratum's own mean takes up one of its people's residuals.
        people = np.bincount(stratum, table.counts)[stratum]
        residuals = (centred - value * contrast) * np.sqrt(people / (people - 1))
        noise = PooledNoise.of(table, residuals, is_rate=is_rate)
        sides = [shares * side for side in (self.focal, ~self.focal)]
        floor = math.hypot(*(noise.shortfall(table, side, side * residuals) for side in sides))
        gap = Linearised(value, shares * residuals)
        pooled = table.estimate(names[0], self.label, gap, floor, unit=Unit.of_gap(is_rate))
        if is_rate:
            return [self.with_leeway(replace(pooled, bounds=(-1, 1)), is_rate=True)]
        base = Linearised(-table.total(sides[1] * self.values), -sides[1] * residuals)
        percent = Estimate.undefined(names[1], self.label, "the reference mean is not positive")
        if base.value > 0:
            percent = table.estimate(
                names[1], self.label, gap / base * 100, 100 * floor / base.value, unit=Unit.PERCENT
            )
        return [self.with_leeway(pooled, is_rate=False), replace(percent, extra={"count": self.count})]

    def two_by_two(self) -> FloatArray:
        """The weighted tables of a decision: focal then reference, by yes then no, by stratum."""
        yes = self.values == 1
        return np.array([[self.total(side & own) for own in (yes, ~yes)] for side in (self.focal, ~self.focal)])

    def odds_ratio(self) -> Estimate:
        """Mantel and Haenszel's, with an error from influence values, which holds under weights and clusters."""
        (a, b), (c, d) = tables = self.two_by_two()
        sizes = tables.sum(axis=(0, 1))
        top, bottom = a * d / sizes, b * c / sizes
        if not (top.any() and bottom.any()):
            return Estimate.undefined("odds_ratio", self.label, ONE_SIDED_ODDS if self.count else NO_SHARED_STRATUM)
        ratio = top.sum() / bottom.sum()
        slopes = (np.array([[d, -ratio * c], [-ratio * b, a]]) - (top - ratio * bottom)) / sizes
        influence = slopes[(~self.focal).astype(int), (self.values == 0).astype(int), self.stratum] / top.sum()
        logarithm = self.table.estimate("", self.label, Linearised(math.log(ratio), influence))
        return replace(exponentiated(logarithm, "odds_ratio", Unit.RATIO), extra={"count": self.count})


def cochran_q(strata: Strata, term: str, label: Label, name: str = "cochran_q") -> Estimate:
    """Cochran's test that one group's gap is the same in every stratum. It takes the strata to be independent."""
    gaps = [strata.estimate(row) for row in strata.gaps.index[strata.gaps["is_judged"]]]
    return _cochran_q(
        [gap for gap in gaps if (gap.term, gap.group) == (term, label) and gap.std_error > 0], label, name
    )


def _cochran_q(gaps: Sequence[Estimate], label: Label, name: str) -> Estimate:
    if len(gaps) < 2:
        return Estimate.undefined(name, label, "fewer than two strata have a gap with an error")
    values, errors, df = np.array([(gap.value, gap.std_error, gap.df) for gap in gaps]).T
    distances = np.abs(values - np.average(values, weights=errors**-2)) / errors
    # Small strata know their own errors badly, so each distance becomes the normal score with the same tail.
    scores = special.ndtri(np.maximum(special.stdtr(df, -distances), _SMALLEST_TAIL))
    statistic = float(scores @ scores)
    return chi_square(name, label, statistic, len(gaps) - 1)


def chi_square(name: str, label: Label, statistic: float, df: int, note: str = "") -> Estimate:
    """A row for a test, whose estimate is its statistic."""
    test = float(special.chdtrc(df, statistic))
    return Estimate(name, label, statistic, bounds=(math.nan, math.nan), test=test, note=note)
