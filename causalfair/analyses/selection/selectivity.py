"""Selectivity: the mean square of a person's chance of selection over their group's.

With a fitted chance f, the mean of 2fS - f² falls short of the true chance's mean square by exactly f's squared
error. So whichever group is learnt worse looks less selective, and a gap's interval must allow for that.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalfair.analyses.selection.chances import FEWEST_SELECTED, GroupChances
from causalfair.core.arrays import FloatArray
from causalfair.core.inference import Estimate, Linearised
from causalfair.core.protocols import Label
from causalfair.core.randomness import Stream, generator
from causalfair.methods.learning import draw_people
from causalfair.methods.learning.learner import MOST_CELLS

TOO_FEW = "a group has too few selected rows"
_LIKE_SIZES = 1.5  # groups whose numbers of selected people differ by less are learnt about equally well
# A model's score on its own rows exceeds that on others by twice its variance. This allows for the variance, and for
# a squared bias three times as large, as when a blend falls back on simple models in a noisy group.
_SHORTFALL_PER_OPTIMISM = 2.0
_SMALLER_FITS = 2  # refits on a smaller group's number of people; the worse one counts, since each is a noisy draw


@dataclass(frozen=True, eq=False)
class Selectivity:
    """`shortfall` is how far below the truth the `statistic` may lie for want of rows."""

    chances: GroupChances
    statistic: Linearised
    shortfall: float
    floor: float

    @classmethod
    def of(cls, chances: GroupChances) -> Selectivity | None:
        if chances.selected < FEWEST_SELECTED or not (rate := chances.rate().value) > 0:
            return None
        statistic = _mean_square(chances, chances.held_out)
        optimism = max(_mean_square(chances, chances.fitted).value - statistic.value, 0)
        # Where selection ignores the covariates the first-order error vanishes, and that of the second is left.
        floor = math.sqrt(2) * max(1 - rate, 0) / chances.members.table.effective_size(chances.members.selected)
        return cls(chances, statistic, _SHORTFALL_PER_OPTIMISM * optimism, floor)

    def estimate(self, label: Label) -> Estimate:
        own = self.chances.people.table.estimate("selectivity", label, self.statistic, self.floor)
        return _widened(own, 0.0, self.shortfall)

    def gap(self, reference: Selectivity, label: Label) -> Estimate:
        table = self.chances.people.table
        floor = math.hypot(self.floor, reference.floor)
        own = table.estimate("selectivity_gap", label, self.statistic - reference.statistic, floor)
        # A smaller group may also be the noisier, which the larger one's loss cannot show. So the two add up.
        below = reference.shortfall + self._loss_at_size_of(reference)
        return _widened(own, below, self.shortfall + reference._loss_at_size_of(self))

    def _loss_at_size_of(self, smaller: Selectivity) -> float:
        """How far a smaller group would fall short if it were like this one: the loss from learning on as few."""
        chances = self.chances
        share = smaller.chances.selected / chances.selected
        # No model learns from more than MOST_CELLS, so groups near that size are equals too.
        if share * _LIKE_SIZES > 1 or len(smaller.chances.members.table) * _LIKE_SIZES > MOST_CELLS:
            return 0.0
        table = chances.members.table
        rng = generator(chances.seed, Stream.SELECTIVITY_FITS)
        losses = []
        for _ in range(_SMALLER_FITS):
            if table.clusters is None:
                counts = draw_people(table.counts, math.ceil(share * table.people()), rng)
            else:
                cluster = np.unique(table.clusters, return_inverse=True)[1]
                is_drawn = rng.permutation(cluster.max() + 1)[cluster] <= share * cluster.max()
                counts = np.where(is_drawn, table.counts, 0)
            losses.append(self.statistic.value - _mean_square(chances, chances.fitted_on(counts)).value)
        return max(*losses, 0.0)


def _mean_square(chances: GroupChances, fitted: FloatArray) -> Linearised:
    """E[2fS - f² | group] / P(S = 1 | group)², for the `fitted` chances f."""
    people = chances.people
    values = chances.everywhere(fitted)
    rate = chances.rate()
    return (people.selected_mean(values) * 2 - people.mean(values**2)) / (people.mean(chances.own) * rate * rate)


def _widened(estimate: Estimate, below: float, above: float) -> Estimate:
    """With an interval that reaches further by these amounts."""
    nearest = replace(estimate, bias=below if estimate.value > 0 else above)
    return replace(estimate, limits=partial(_limits, estimate, below, above), test=nearest.p_value)


def _limits(estimate: Estimate, below: float, above: float, alpha: float) -> tuple[float, float]:
    low, high = estimate.interval(alpha)
    return low - below, high + above
