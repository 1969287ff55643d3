"""The bound test: is selection, where it is likeliest, likelier than ignorability allows?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causalfair.analyses.selection.chances import FEWEST_SELECTED, GroupChances
from causalfair.analyses.selection.population import Population
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Estimate, Linearised, Rate, ratio_limits
from causalfair.core.inference.units import independent_units
from causalfair.core.protocols import Label
from causalfair.methods.learning import find_rule

_FEWEST_AT_TOP = 20  # people whose fitted chance marks the highest that the group reaches
_LEAST_RISE = 2  # standard errors of the group's rate, by which its top chance must stand out to count as a pattern
_UNSEEN_PEOPLE = 2  # whose error a rate keeps even where everyone or nobody was selected
_MOST_DESCRIBED = 50_000  # cells from which the rule is worded; it describes, and no figure rests on it


@dataclass(frozen=True, eq=False)
class GroupRate:
    """A chance of selection. `floor` is two further people's error, for rates near 0 or 1."""

    statistic: Linearised
    floor: float

    @classmethod
    def of(cls, people: Population, weights: FloatArray | BoolArray) -> GroupRate:
        size = independent_units(people.table, weights > 0)
        return cls(people.rate(weights), math.sqrt(_UNSEEN_PEOPLE) / max(size, 1))

    def as_rate(self, people: Population, own: BoolArray) -> Rate:
        """As a share of the number of independent people that would give it the same error."""
        value = float(np.nan_to_num(self.statistic.value))
        error = people.table.error(self.statistic.influence)[0]
        if not (0 < value < 1 and error > 0):
            return Rate(min(value, 1), max(independent_units(people.table, own), 1))
        size = value * (1 - value) / error**2
        # A sample with a survey can know a rate better than its own rows would.
        return Rate(value, size if people.fraction else min(size, people.table.effective_size(own)))


class BoundTest(NamedTuple):
    """A group's bound, its chance of selection where that is likeliest, and the second's excess over the first."""

    bound: Estimate
    selection_probability: Estimate
    excess: Estimate


def bound_test(chances: GroupChances, best: GroupRate, label: Label) -> BoundTest:
    """Test one group's bound. `best` is the rate of the best represented group."""
    people = chances.people
    table = people.table
    own = GroupRate.of(people, chances.own)
    if math.isnan(own.statistic.value):
        return BoundTest(
            *(Estimate.undefined(term, label, "too few rows lie in the group") for term in BoundTest._fields)
        )
    bound = own.statistic / best.statistic
    weights = _likeliest(chances, own.statistic.value, bound.value)
    likeliest = GroupRate.of(people, chances.everywhere(weights))
    # Each person helps to choose the others' weights, which at most doubles the variance of a weighted rate.
    error_of_weights = table.error(likeliest.statistic.influence)[0] if np.ptp(weights) else 0
    floor = math.hypot(likeliest.floor, error_of_weights)
    extra = {"rule": _described(chances, weights)}
    chance = table.estimate("selection_probability", label, likeliest.statistic, floor, extra=extra)
    # Multiplied out, as by Fieller, since a small best group's rate is too uncertain to divide by.
    product = likeliest.statistic * best.statistic - own.statistic
    floors = floor * best.statistic.value, best.floor * chance.value, own.floor
    excess = table.estimate("excess", label, product, math.hypot(*floors))
    return BoundTest(table.estimate("bound", label, bound, bounds=(0, 1)), chance, excess)


def bound_limits(rates: Sequence[Rate], group: int, alpha: float) -> tuple[float, float]:
    """A bound is the least of the group's ratios to the others, whichever of them happens to look best."""
    own, others = rates[group], [*rates[:group], *rates[group + 1 :]]

    def ratios(level: float) -> tuple[FloatArray, FloatArray]:
        figures = list(zip(*((other.value, *other.interval(level)) for other in others), strict=True))
        return ratio_limits((own.value, *own.interval(alpha)), figures)

    lows, _ = ratios(alpha)
    # The least of several upper limits fails if any one does, so they share the level.
    _, highs = ratios(alpha / len(others))
    return float(np.fmin.reduce(lows, initial=1)), float(np.fmin.reduce(highs, initial=1))


def _likeliest(chances: GroupChances, rate: float, bound: float) -> FloatArray:
    """Weights that rise from 0 at the bound, or else at the group's rate, to 1 at the highest fitted chance."""
    table = chances.members.table
    everyone = np.ones(len(table))
    if chances.selected < FEWEST_SELECTED or table.people() < 2 * _FEWEST_AT_TOP:
        return everyone
    top = float(table.quantiles(chances.fitted, [1 - _FEWEST_AT_TOP / table.people()])[0])
    # Held-out chances are lower for the selected by about one person's share, which must not pass for a pattern.
    least_rise = _LEAST_RISE * math.sqrt(max(rate * (1 - rate), 0) / table.effective_size())
    start = bound if top > bound + least_rise else rate
    if top <= start + least_rise:
        return everyone
    weights = ((chances.held_out - start) / (top - start)).clip(0, 1)
    return weights if chances.members.mean(weights).value > 0 else everyone


def _described(chances: GroupChances, weights: FloatArray) -> str:
    """A readable rule for where most of the weight lies."""
    if np.ptp(weights) == 0:
        return "everyone"
    some = np.arange(len(weights)) % (len(weights) // _MOST_DESCRIBED + 1) == 0
    table = chances.members.table
    return str(find_rule(table, chances.names, weights, some, baseline=table.average(weights)))
