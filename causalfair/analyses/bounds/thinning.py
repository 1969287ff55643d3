"""The gap between two groups, of which selection has thinned one (compare Knox, Lowe and Mummolo 2020).

A share p of the thinned group's counterparts to the other group's people is seen, so their mean is
p * seen + (1 - p) * unseen. p itself is estimated, from the two groups' shares of the data and of the population.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from causalfair.analyses.bounds.gamma import odds_factor, slope_of_odds_times, with_odds_times
from causalfair.analyses.bounds.parts import Residuals, as_rate, covariance_of, negated, summed
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import BoundedEstimate, Estimate, Linearised, Rate, Sample, Unit
from causalfair.core.protocols import Label

_STEP = 1e-6  # relative, of a numerical derivative


class _SeenRate:
    """One group's yes/no outcomes."""

    def __init__(self, sample: Sample, values: FloatArray, members: BoolArray) -> None:
        self.members = members
        self.mean = sample.mean(values, members)
        self._rate = as_rate(sample, self.mean, members)

    def unseen(self, gamma: float, upward: bool) -> float:
        """The highest, or the lowest, mean of the people who are missing."""
        return self._unseen_at(self.mean.value, gamma, upward)

    def _unseen_at(self, rate: float, gamma: float, upward: bool) -> float:
        return float(upward) if math.isinf(gamma) else with_odds_times(rate, odds_factor(gamma, upward=upward))

    def mixed(self, label: Label, seen: float, gamma: float, upward: bool) -> tuple[Estimate, FloatArray]:
        """The bound on the mean of seen and unseen together, if the share `seen` is known, and its influence."""

        def mixed_at(rate: float) -> float:
            return seen * rate + (1 - seen) * self._unseen_at(rate, gamma, upward)

        def limits(alpha: float) -> tuple[float, float]:
            low, high = self._rate.interval(alpha)
            return mixed_at(low), mixed_at(high)

        slope = seen
        if math.isfinite(gamma):
            slope += (1 - seen) * slope_of_odds_times(self.mean.value, odds_factor(gamma, upward=upward))
        part = Estimate("mean", label, mixed_at(self.mean.value), slope * self._rate.std_error, limits=limits)
        return part, slope * self.mean.influence


class _SeenNumber:
    """One group's numbers. Reweighted as far as gamma allows, their mean is an expectile (Aronow and Lee 2013)."""

    def __init__(self, sample: Sample, values: FloatArray, members: BoolArray) -> None:
        self.members = members
        self.mean = sample.mean(values, members)
        self._values = values
        order = np.argsort(values[members], kind="stable")
        # Centred, so that the running sums keep their precision.
        self._sorted = values[members][order] - self.mean.value
        mass = sample.mass[members][order]
        self._mass_below = np.append(0, np.cumsum(mass)) / mass.sum()
        self._sum_below = np.append(0, np.cumsum(mass * self._sorted)) / mass.sum()

    def unseen(self, gamma: float, upward: bool) -> float:
        """The highest, or the lowest, mean of the people who are missing. Nothing limits it in the worst case."""
        if math.isinf(gamma):
            return math.inf if upward else -math.inf
        return self.mean.value + self._reweighted(odds_factor(gamma, upward=upward))[0]

    def _reweighted(self, factor: float) -> tuple[float, float]:
        """The centred mean when the values above it weigh `factor` times the others, and the share of those others."""
        mean, tried = 0.0, set()
        # Dinkelbach's iteration: cutting at the last mean gives a more extreme one, until the cut stays.
        while (cut := int(self._sorted.searchsorted(mean, "right"))) not in tried:
            tried.add(cut)
            below = float(self._mass_below[cut])
            mean = float(self._sum_below[cut]) * (1 - factor) / (below + factor * (1 - below))
        return mean, below

    def reweighted_share(self, gamma: float) -> float:
        """Kish's effective share of the people under the more uneven of the two reweightings."""
        shares = [1.0]
        for factor in (gamma, 1 / gamma) if math.isfinite(gamma) else ():
            below = self._reweighted(factor)[1]
            shares.append((below + factor * (1 - below)) ** 2 / (below + factor**2 * (1 - below)))
        return min(shares)

    def residuals(self, seen: float, gamma: float, upward: bool) -> FloatArray:
        """What each of the group's people adds to the error of the mean of seen and unseen together."""
        residuals = np.where(self.members, self._values - self.mean.value, 0)
        if seen == 1:
            return residuals
        factor = odds_factor(gamma, upward=upward)
        shift, below = self._reweighted(factor)
        weights = np.where(residuals > shift, factor, 1) * self.members / (below + factor * (1 - below))
        return np.asarray(seen * residuals + (1 - seen) * weights * (residuals - shift))


class ThinnedPair:
    """A focal and a reference group, whose sizes in the population are in the ratio `population_odds`.

    Sides are numbered 0 for the focal group and 1 for the reference group. People with a blank value count
    towards the sizes, and are unseen like those who are missing.
    """

    def __init__(
        self,
        label: Label,
        sample: Sample,
        values: FloatArray,
        is_focal: BoolArray,
        population_odds: float,
        *,
        is_rate: bool,
    ) -> None:
        self._label = label
        self._sample = sample
        self._population_odds = population_odds
        self._is_rate = is_rate
        kind = _SeenRate if is_rate else _SeenNumber
        self._sides = [kind(sample, values, side & ~np.isnan(values)) for side in (is_focal, ~is_focal)]
        self.means = [side.mean.value for side in self._sides]
        self._focal_share = sample.mean(is_focal)
        self._are_members = is_focal, ~is_focal
        # One less the blank share, so that it is exactly 1 where nothing is blank.
        blanks = [sample.mean(np.isnan(values), members) for members in self._are_members]
        self._known_shares = [Linearised(1 - blank.value, -blank.influence) for blank in blanks]
        self._shares = [share.value for share in (self._focal_share, *self._known_shares)]
        self.representation = self._representation(self._focal_share.value)
        self.shares_seen = self._shares_seen(self._shares)
        self.thinned = int(np.argmin(self.shares_seen))
        self._people = [sample.people(side.members) for side in self._sides]

    def _representation(self, focal_share: float) -> tuple[float, float]:
        """Each side's p, if the focal group has this share of the two groups' rows. One of them is 1."""
        focal, reference = focal_share, (1 - focal_share) * self._population_odds
        return focal / max(focal, reference), reference / max(focal, reference)

    def _shares_seen(self, shares: Sequence[float]) -> tuple[float, float]:
        """From the focal group's share of the rows, and each side's share with a known value."""
        focal, reference = self._representation(shares[0])
        return focal * shares[1], reference * shares[2]

    def bounds(self, gamma: float) -> tuple[float, float]:
        """The bounds on the gap without their errors."""
        return self._bounds_at(gamma, self.shares_seen)

    def _bounds_if(self, gamma: float, place: int, share: float) -> tuple[float, float]:
        """The bounds if the one of `_shares` in this place were another."""
        shares = [share if at == place else own for at, own in enumerate(self._shares)]
        return self._bounds_at(gamma, self._shares_seen(shares))

    def _bounds_at(self, gamma: float, shares: Sequence[float]) -> tuple[float, float]:
        if math.isinf(gamma) and not self._is_rate:
            return -math.inf, math.inf

        def mixed(side: int, upward: bool) -> float:
            return shares[side] * self.means[side] + (1 - shares[side]) * self._sides[side].unseen(gamma, upward)

        return mixed(0, False) - mixed(1, True), mixed(0, True) - mixed(1, False)

    def closing_mean(self) -> float:
        """The mean of the thinned group's unseen people at which the gap is zero, if the other group is all seen."""
        seen = self.shares_seen[self.thinned]
        return (self.means[1 - self.thinned] - seen * self.means[self.thinned]) / (1 - seen)

    def people(self, side: int, gamma: float) -> int:
        """Those on whom a side's figures rest. A large gamma puts a number's weight on its few extreme values."""
        own = self._sides[side]
        if self.shares_seen[side] < 1 and isinstance(own, _SeenNumber):
            return math.ceil(self._people[side] * own.reweighted_share(gamma))
        return self._people[side]

    def estimate(self, term: str, gamma: float) -> BoundedEstimate:
        if math.isinf(gamma) and not self._is_rate:
            lower, upper = (Estimate.exact(term, self._label, end) for end in self.bounds(gamma))
        else:
            lower, upper = (self._end(gamma, is_upper) for is_upper in (False, True))
        return BoundedEstimate.between(term, lower, upper, people=sum(self._people))

    def _end(self, gamma: float, upper: bool) -> Estimate:
        focal, focal_influence = self._mixed(0, gamma, upper)
        reference, reference_influence = self._mixed(1, gamma, not upper)
        shares = [self._error_of_share(place, gamma, upper) for place in self._share_rates]
        influences = [focal_influence, -reference_influence, *(influence for _, influence in shares)]
        covariance = 0.0
        if self._sample.clusters is not None or self._sample.weights is not None:
            covariance = sum(covariance_of(self._sample, *pair) for pair in combinations(influences, 2))
        parts = [focal, negated(reference), *(part for part, _ in shares)]
        return summed(self._label, parts, covariance, Unit.of_gap(self._is_rate))

    def _mixed(self, side: int, gamma: float, upward: bool) -> tuple[Estimate, FloatArray]:
        own, seen = self._sides[side], self.shares_seen[side]
        if isinstance(own, _SeenRate):
            return own.mixed(self._label, seen, gamma, upward)
        if seen == 1 or gamma == 1:
            return self._plain_means[side], own.mean.influence
        # The other group's numbers, reweighted alike, show the tail that a small group may not.
        residuals = [each.residuals(seen, gamma, upward) for each in self._numbers]
        value = seen * self.means[side] + (1 - seen) * own.unseen(gamma, upward)
        statistic = Linearised(value, residuals[side] / self._sample.total(own.members))
        pooled = Residuals(self._sample, residuals[0] + residuals[1])
        return pooled.mean_part(self._label, statistic, own.members), statistic.influence

    @property
    def _numbers(self) -> Sequence[_SeenNumber]:
        return [side for side in self._sides if isinstance(side, _SeenNumber)]

    @cached_property
    def _plain_means(self) -> list[Estimate]:
        focal, reference = (side.residuals(1, 1, True) for side in self._numbers)
        pooled = Residuals(self._sample, focal + reference)
        return [pooled.mean_part(self._label, side.mean, side.members) for side in self._numbers]

    @cached_property
    def _share_rates(self) -> dict[int, tuple[Rate, FloatArray]]:
        """Those of `_shares` that have an error, by their place, with their influence values."""
        everyone = np.ones(len(self._sample), dtype=bool)
        shares = zip((self._focal_share, *self._known_shares), (everyone, *self._are_members), strict=True)
        return {
            place: (as_rate(self._sample, share, members), share.influence)
            for place, (share, members) in enumerate(shares)
            if share.value < 1
        }

    def _error_of_share(self, place: int, gamma: float, upper: bool) -> tuple[Estimate, FloatArray]:
        """What the error in one of `_shares` adds to a bound: a part whose value is zero."""
        rate, influence = self._share_rates[place]
        share, at_share = self._shares[place], self.bounds(gamma)[upper]

        def moved_to(other_share: float) -> float:
            return self._bounds_if(gamma, place, other_share)[upper] - at_share

        def limits(alpha: float) -> tuple[float, float]:
            # Both limits are tried, since the bound has a corner where the other group becomes the thinned one.
            moves = [0.0, *map(moved_to, rate.interval(alpha))]
            return min(moves), max(moves)

        step = _STEP * min(share, 1 - share)
        slope = (moved_to(share + step) - moved_to(share - step)) / (2 * step)
        return Estimate("share", self._label, 0.0, abs(slope) * rate.std_error, limits=limits), slope * influence

    def shift_by_ungrouped(self, gamma: float, mass: float) -> float:
        """How far the bounds would move by the groups' sizes, if people of this `mass` all belonged to either."""
        if not mass or (math.isinf(gamma) and not self._is_rate):
            return 0.0
        total = float(self._sample.mass.sum())
        focal = self._focal_share.value * total
        moved = [self._bounds_if(gamma, 0, own / (total + mass)) for own in (focal, focal + mass)]
        return float(np.abs(np.subtract(moved, self.bounds(gamma))).max())

    def steepest_slope(self, gamma: float) -> float:
        """The most by which a bound moves for a unit's move in a seen mean."""
        seen = self.shares_seen[self.thinned]
        return 1.0 if math.isinf(gamma) else seen + (1 - seen) * gamma
