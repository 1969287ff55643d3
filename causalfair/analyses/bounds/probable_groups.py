"""The estimates and bounds of `proxy_gap`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from causalfair.analyses.bounds.membership import Bound, band_count, bands_of, mean_bound
from causalfair.analyses.bounds.parts import Residuals, covariance_of, critical_value, negated, summed, widened
from causalfair.analyses.bounds.probabilities import Memberships
from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.inference import (
    BoundedEstimate,
    Estimate,
    Linearised,
    PooledNoise,
    Sample,
    Unit,
    ratio_limits,
)
from causalfair.core.inference.means import FEWEST_FOR_MEAN
from causalfair.inputs.tables import Table, rank_rows

TERMS = ("gap_worst_case", "gap", "gap_weighted", "gap_linear", "impact_ratio")
_NEGLIGIBLE_EIGENVALUE = 1e-10  # relative: probabilities that vary less than this vary by rounding alone
_ROWS_LOOKED_AT = 2_000  # to see whether the probabilities take few values, before all are counted


class ProbableGroups:
    """The cells that have probabilities, in rising order of the value. Only the worst case uses those with none."""

    def __init__(self, table: Table, groups: Memberships, values: FloatArray, is_rate: bool) -> None:
        self._table = table
        self._all_values = values
        self._groups = groups
        self._is_rate = is_rate
        self.known = ~np.isnan(values) & ~groups.blank
        if not self.known.any():
            raise DataError("No row has both a value in column= and its probabilities.")
        cells = np.flatnonzero(self.known)
        if (np.diff(values[cells]) < 0).any():  # labels are sorted by their text
            cells = cells[np.argsort(values[cells], kind="stable")]
        known = slice(len(cells))
        cells = np.append(cells, np.flatnonzero(np.isnan(values) & ~groups.blank))
        self._everyone = table.with_only([]).take(cells)
        self._values_of_everyone = values[cells]
        self._chances_of_everyone = groups.chances[:, cells]
        self._sample: Sample = self._everyone.take(known)
        self._values = self._values_of_everyone[known]
        self._chances = self._chances_of_everyone[:, known]
        self._mass = self._chances @ self._sample.mass
        self._people = self._chances @ self._sample.counts
        self._means = self._chances @ (self._sample.mass * self._values) / np.where(self._mass > 0, self._mass, 1)

    @property
    def are_certain(self) -> bool:
        return bool(all(((own == 0) | (own == 1)).all() for own in self._chances))

    def count(self, group: int) -> int:
        """The people expected in a group, and 1 if that is merely more than none."""
        return max(math.floor(self._people[group] + 1e-9), int(self._people[group] > 0))

    def terms(self, group: int, *, favourable: bool) -> dict[str, Estimate]:
        """Every term for one focal group."""
        label, reference = self._groups.labels[group], self._groups.reference
        count = min(self.count(group), self.count(reference))
        if count < FEWEST_FOR_MEAN:
            reason = f"the probabilities must add up to at least {FEWEST_FOR_MEAN} people in each group"
            terms = TERMS if self._is_rate else [term for term in TERMS if term != "impact_ratio"]
            # Those that are points get blank bounds in the table anyway.
            return {term: BoundedEstimate.undefined(term, label, reason, count=count) for term in terms}
        own, other = self._bounds(group), self._reference_bounds
        weighted, linear = self._weighted(group), self._linear(group)
        worst_case = self._with_leeway(self._worst_case(own, other), group)
        rows = [worst_case, _bracket(weighted, linear), weighted, linear]
        if self._is_rate:
            rows.append(self._impact_ratio(own, other, favourable))
        return {row.term: replace(row, extra={"count": count}, people=self._everyone.people()) for row in rows}

    # The worst case

    @cached_property
    def _reference_bounds(self) -> tuple[Bound, Bound]:
        return self._bounds(self._groups.reference)

    def _bounds(self, group: int) -> tuple[Bound, Bound]:
        label, chances = self._groups.labels[group], self._chances_of_everyone[group]
        band = bands_of(chances, self._band_count) if self._profiles is None else self._profiles
        lower, upper = (
            mean_bound(label, self._everyone, self._values_of_everyone, chances, band, self._number_residuals, upper=up)
            for up in (False, True)
        )
        return lower, upper

    @cached_property
    def _band_count(self) -> int:
        return band_count(self._everyone)

    @cached_property
    def _profiles(self) -> IntArray | None:
        """Each cell's set of probabilities, numbered, if those are few enough to be the bands."""
        some = self._chances_of_everyone[:, :: len(self._everyone) // _ROWS_LOOKED_AT + 1]
        for chances in (some, self._chances_of_everyone):
            profile, examples = rank_rows(chances, chances.shape[1])
            if len(examples) > self._band_count:
                return None
        return profile

    @cached_property
    def _residuals(self) -> FloatArray:
        return np.asarray(self._values - self._means @ self._chances)

    @cached_property
    def _number_residuals(self) -> Residuals | None:
        if self._is_rate:
            return None
        return Residuals(self._everyone, np.pad(self._residuals, (0, len(self._everyone) - len(self._sample))))

    def _worst_case(self, own: Sequence[Bound], other: Sequence[Bound]) -> BoundedEstimate:
        """One group takes the highest values while the other takes the lowest, so both ends can be reached."""
        possible = (-1.0, 1.0) if self._is_rate else (-math.inf, math.inf)
        ends = []
        for focal, base in zip(own, reversed(other), strict=True):
            covariance = -covariance_of(self._everyone, focal.influence, base.influence)
            parts = [focal.estimate, negated(base.estimate)]
            end = summed(focal.estimate.group, parts, covariance, Unit.of_gap(self._is_rate))
            ends.append(widened(end, focal.optimism + base.optimism, possible))
        return BoundedEstimate.between("gap_worst_case", *ends)

    def _impact_ratio(self, own: Sequence[Bound], other: Sequence[Bound], favourable: bool) -> BoundedEstimate:
        if not favourable:
            own, other = ([_complement(bound) for bound in reversed(bounds)] for bounds in (own, other))
        if not other[1].estimate.value > 0:
            reason = "nobody in the reference group got a favourable decision"
            return BoundedEstimate.undefined("impact_ratio", own[0].estimate.group, reason)
        lower, upper = (
            _ratio(
                _with_optimism(top),
                _with_optimism(bottom),
                covariance_of(self._everyone, top.influence, bottom.influence),
            )
            for top, bottom in zip(own, reversed(other), strict=True)
        )
        return BoundedEstimate.between("impact_ratio", lower, upper)

    def _with_leeway(self, gap: BoundedEstimate, group: int) -> BoundedEstimate:
        """The rule for people of no known group, with the people expected in a group in place of its members."""
        table, values, groups = self._table, self._all_values, self._groups
        compared = [group, groups.reference]
        if (mass := table.total(ungrouped := groups.blank & ~np.isnan(values))) > 0:
            shifts = (
                np.abs(table.mean(values, ungrouped).value - self._means[compared])
                * mass
                / (mass + self._mass[compared])
            )
            gap = gap.with_leeway(float(shifts.max()), "the people without probabilities")
        return gap

    # The two estimates

    def _weighted(self, group: int) -> Estimate:
        own, other = (self._chances[at] / self._mass[at] for at in (group, self._groups.reference))
        first, second = self._means[[group, self._groups.reference]]
        influence = own * (self._values - first) - other * (self._values - second)
        return self._estimate("gap_weighted", group, Linearised(float(first - second), influence), own - other)

    @cached_property
    def _products(self) -> FloatArray:
        return np.asarray((self._chances * self._sample.mass) @ self._chances.T)

    def _linear(self, group: int) -> Estimate:
        """In a regression on all the probabilities and no constant, each coefficient is its group's mean."""
        contrast = np.zeros(len(self._chances))
        contrast[[group, self._groups.reference]] = 1, -1
        inverse = np.linalg.pinv(self._products, _NEGLIGIBLE_EIGENVALUE, hermitian=True)
        if not np.allclose(self._products @ inverse @ contrast, contrast, atol=1e-4):
            return Estimate.undefined("gap_linear", self._groups.labels[group], "the probabilities do not vary enough")
        coefficients = inverse @ (self._means * self._mass)
        shares = (inverse @ contrast) @ self._chances
        influence = shares * (self._values - coefficients @ self._chances)
        return self._estimate("gap_linear", group, Linearised(float(contrast @ coefficients), influence), shares)

    @cached_property
    def _noise(self) -> PooledNoise:
        return PooledNoise.of(self._sample, self._residuals, is_rate=self._is_rate)

    def _estimate(self, term: str, group: int, statistic: Linearised, shares: FloatArray) -> Estimate:
        floor = self._noise.shortfall(self._sample, shares, statistic.influence)
        return self._sample.estimate(
            term, self._groups.labels[group], statistic, floor, unit=Unit.of_gap(self._is_rate)
        )


def _bracket(weighted: Estimate, linear: Estimate) -> BoundedEstimate:
    """From one estimate to the other.

    They change places as the gap passes zero, so either can be missed on either side. The interval spans both.
    """

    def limits(alpha: float) -> tuple[float, float]:
        lows, highs = zip(weighted.interval(alpha), linear.interval(alpha), strict=True)
        return min(lows), max(highs)

    p_value = max(weighted.p_value, linear.p_value) if weighted.value * linear.value > 0 else 1.0
    return BoundedEstimate.between("gap", weighted, linear, limits=limits, test=p_value)


def _with_optimism(rate: Bound) -> Estimate:
    return widened(rate.estimate, rate.optimism, (0.0, 1.0))


def _complement(bound: Bound) -> Bound:
    """A bound on the rate of yes, as one on the rate of no."""
    rate = bound.estimate

    def limits(alpha: float) -> tuple[float, float]:
        low, high = rate.interval(alpha)
        return 1 - high, 1 - low

    return Bound(replace(rate, value=1 - rate.value, limits=limits), -bound.influence, bound.optimism)


def _ratio(top: Estimate, bottom: Estimate, covariance: float) -> Estimate:
    """One rate over another. A negative covariance widens its interval; a positive one is left out, to be safe."""
    if bottom.value == 0:
        return Estimate.exact("ratio", top.group, math.inf).in_unit(Unit.RATIO)
    value = top.value / bottom.value

    def limits(alpha: float) -> tuple[float, float]:
        low, high = ratio_limits((top.value, *top.interval(alpha)), (bottom.value, *bottom.interval(alpha)))
        if covariance >= 0 or low == 0:
            return float(low), float(high)
        further = critical_value(alpha) * math.sqrt(-2 * covariance / (top.value * bottom.value))
        below, above = np.hypot(np.log([value / low, high / value]), further)
        return value * math.exp(-below), value * math.exp(above)

    return Estimate("ratio", top.group, value, limits=limits, unit=Unit.RATIO)
