"""The mean outcome under any identified assignment: iterated regressions, corrected by propensity weights."""

import copy
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Linearised, PooledNoise
from causalfair.core.protocols import Learner
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning import OutcomeModel, learn, outside_support, past_range
from causalfair.methods.learning.features import Summaries
from causalfair.methods.learning.learner import MOST_CELLS
from causalfair.methods.learning.outcomes import LearningOptions
from causalfair.methods.learning.support import LOGIT_SLACK
from causalfair.methods.paths.identification import Assignment
from causalfair.methods.unrecorded import unrecorded_bias

# Where no weighted row checks the outcome model, it is taken to be right to this share of its own error.
EXTRAPOLATION_ERROR = 0.5
TRULY_ABSENT = 20  # people of one group in a cell that has none of the other: a true lack, and not chance
# Weights are truncated at this times the root of the group's size, relative to their mean. So no one person rules an
# estimate, and the cap's bias fades as the group grows.
_WEIGHT_CAP = 1.5
LEAST_CHANCE = 1e-6  # keeps a learnt propensity's weight and log odds finite
# A model learns from one cell in so many of a large table. One that only a mediator's own share needs takes fewer.
_MAIN_THINNING = 10
_SHARE_THINNING = 30
_MOST_SHARE_CELLS = 12_000
_ROUNDING = 1e-5  # of the learners' single precision, in standard deviations
_EXACT_ROUNDING = 1e-12  # of double precision, where no model is fitted

type Steps = tuple[tuple[int, bool], ...]
"""Runs of descendants that see one group: how many descendants come before each run, and whether it is focal."""


@dataclass(frozen=True, eq=False)
class Mean:
    """A mean outcome. `thin` is the share that rests on the outcome model alone, because weights were capped.

    `weights` are those of the outcome's residuals, after the baseline and the first `past` mediators.
    """

    statistic: Linearised
    weights: NDArray[np.float32]
    past: int
    thin: float
    effective_size: float
    bias: float
    draw_noise: FloatArray | float = 0.0  # how far chance in the draws that a cell's people share has moved its part


class Engine:
    """Estimates for one focal group against the reference group (Tchetgen Tchetgen and Shpitser 2012; Zhou 2022).

    A table in which every cell holds both groups, or clearly lacks one, needs only cell arithmetic. Otherwise
    every prediction is held out, and a mean is consistent if at each step the regression or the weight is right.

    A `past` counts the mediators that are given beside the baseline. `sees` says whether a step is in the focal group.
    """

    def __init__(
        self,
        table: Table,
        focal: BoolArray,
        outcome: FloatArray,
        baseline: Sequence[str],
        mediators: Sequence[str],
        *,
        target: str,
        learner: Learner | None,
        seed: int,
    ) -> None:
        self.table = table
        self.focal = focal
        self.outcome = outcome
        self.names = [*baseline, *mediators]
        self.target = target
        self.exact = _is_well_filled(table, self.names, focal)
        self._baseline = len(baseline)
        self._last = len(mediators)
        self._learner = learner
        self.rounding = (_EXACT_ROUNDING if self.exact else _ROUNDING) * table.spread(outcome)
        self._seed = seed
        self._summaries: Summaries = {}
        self._unsupported: dict[Steps, tuple[float, bool]] = {}
        self._chances: dict[int, FloatArray] = {}
        self._expected: dict[Steps, FloatArray] = {}
        self._outside: dict[tuple[int, bool], BoolArray] = {}
        self._means: dict[Assignment, Mean] = {}
        self._unrecorded: dict[int, float] = {}
        self._is_auxiliary = False

    def with_target(self, target: str) -> Engine:
        """The same models, averaged over other people."""
        other = copy.copy(self)
        other.target = target
        other._unsupported = {}
        other._means = {}
        return other

    def with_outcome(self, values: FloatArray) -> Engine:
        """The same propensities, for a made-up outcome that is one part of a larger estimate."""
        other = copy.copy(self)
        other.outcome = values
        other.rounding = 0.0
        other._expected = {}
        other._unrecorded = {}
        other._means = {}
        other._is_auxiliary = True
        return other

    def share_baseline(self, other: Engine) -> None:
        """Take the baseline's propensity from an engine of the same cells and baseline, if it has learnt one."""
        if 0 in other._chances and other.exact == self.exact:
            self._chances[0] = other._chances[0]

    def mean(self, assignment: Assignment) -> Mean:
        if assignment not in self._means:
            self._means[assignment] = self._mean(self.steps(assignment))
            # Each regression is as long as the table, and only the outcome's are used again.
            recent = [((self.steps(assignment)[-1][0], sees),) for sees in (True, False)]
            self._expected = {
                steps: values
                for steps, values in self._expected.items()
                if steps[0][0] == self._last or steps in recent
            }
        return self._means[assignment]

    def forget_means(self) -> None:
        self._means = {}

    def keep_only(self, wanted: Collection[Assignment]) -> None:
        """Forget the means, and the propensities, that neither these assignments nor the direct effect need."""
        self._means = {assignment: mean for assignment, mean in self._means.items() if assignment in wanted}
        pasts = {past for assignment in wanted if assignment not in self._means for past, _ in self.steps(assignment)}
        self._chances = {past: chance for past, chance in self._chances.items() if past in {0, self._last, *pasts}}

    @staticmethod
    def steps(assignment: Assignment) -> Steps:
        return tuple((at, sees) for at, sees in enumerate(assignment) if at == 0 or sees != assignment[at - 1])

    def weights(self, steps: Steps) -> Iterator[tuple[FloatArray, float]]:
        """For each step, the weights that make its group's rows stand for the people described.

        With them comes the share of those people whose weight the cap withholds.
        """
        table = self.table
        capped = self.described()
        for (_, sees), uncapped in zip(steps, self.density_ratios(steps), strict=True):
            side = self.focal == sees
            cap = np.inf if self.exact else self.weight_cap(sees)
            # Measured on the people who stood in at the step before.
            withheld = table.average(capped * (1 - np.minimum(uncapped, cap) / np.maximum(uncapped, 1e-300)))
            capped = np.minimum(uncapped, cap) * side
            capped /= max(table.average(capped), 1)  # never scaled up, which would undo the cap
            yield capped, withheld

    def density_ratios(self, steps: Steps) -> Iterator[FloatArray]:
        """For each step, every cell's weight before the cap, were it in the step's group. One array holds each in turn.

        It is a product of density ratios, each of which is a ratio of propensities by Bayes's rule.
        """
        ratios = np.ones(len(self.table))
        if self.target != "all":
            is_focal = self.target == "focal"
            ratios *= self.chance(0, is_focal) / self._share(is_focal)
        for index, (past, sees) in enumerate(steps):
            if index > 0:
                ratios *= self.chance(past, steps[index - 1][1])
            ratios /= np.maximum(self.chance(past, sees), 1e-12)
            yield ratios

    def weight_cap(self, sees: bool) -> float:
        return _WEIGHT_CAP * math.sqrt(self.table.people(self.focal == sees)) / self._share(sees)

    def effective_size(self, weights: FloatArray) -> float:
        """Kish's, of these weights times the sampling weights."""
        table = self.table
        squares = table.mass @ (weights**2 if table.weights is None else weights**2 * table.weights)
        return float(table.mass @ weights) ** 2 / max(float(squares), 1e-300)

    def chance(self, past: int, sees: bool) -> FloatArray:
        """The chance of being in a group, given the baseline and the first `past` mediators."""
        if past not in self._chances:
            if self.exact or not self._columns(past):
                cell = self._cells(past)
                chance = (np.bincount(cell, self.table.mass * self.focal) / np.bincount(cell, self.table.mass))[cell]
            else:
                chance = learn(self.table, self._columns(past), self.focal, **self.options(past)).held_out()
                chance.clip(LEAST_CHANCE, 1 - LEAST_CHANCE, out=chance)
            self._chances[past] = chance
        return self._chances[past] if sees else 1 - self._chances[past]

    def expected(self, steps: Steps) -> FloatArray:
        """The outcome expected from the first step's past onwards, with each step in its own group."""
        if not steps:
            return self.outcome
        if steps not in self._expected:
            past, sees = steps[0]
            later = steps[1:]
            values = self.expected(later)
            table = self.table
            sides = (sees,) if later else (True, False)  # the outcome's own regression is needed at both groups
            if self.exact or not self._columns(past):
                cell = self._cells(past)
                for side in sides:
                    mass = table.mass * (self.focal == side)
                    sums, totals = np.bincount(cell, mass * values), np.bincount(cell, mass)
                    # A cell without this group gets the group's overall mean, and counts as `outside`.
                    means = np.divide(sums, totals, out=np.full(len(sums), sums.sum() / totals.sum()), where=totals > 0)
                    self._expected[(past, side), *later] = means[cell]
            else:
                model = OutcomeModel(table, self._columns(past), self.focal, values, **self.options(past, later))
                for side in sides:
                    self._expected[(past, side), *later] = model.held_out(side)
        return self._expected[steps]

    def outside(self, past: int, sees: bool) -> BoolArray:
        """The rows whose past has no counterpart in a group."""
        if (past, sees) not in self._outside:
            chance = self.chance(past, sees)
            side = self.focal == sees
            if self.exact or not self._columns(past):
                outside = chance == 0
            else:
                outside = outside_support(self._columns(past), side)
                outside |= past_range(special.logit(chance), side, LOGIT_SLACK)
            self._outside[past, sees] = outside
        return self._outside[past, sees]

    def described(self) -> FloatArray:
        """Weights, with a mean of 1, that pick the target's rows."""
        if self.target == "all":
            return np.broadcast_to(1.0, len(self.table))
        rows = self.focal == (self.target == "focal")
        return np.asarray(rows / self.table.average(rows))

    def residuals(self, steps: Steps) -> FloatArray:
        """What a step's regression leaves, made up for the freedom that small cells take. For variances only."""
        residuals = self.expected(steps[1:]) - self.expected(steps)
        if not self.exact:
            return residuals
        past, sees = steps[0]
        cell = self._cells(past)
        side = self.focal == sees
        people = np.bincount(cell, self.table.counts * side)[cell]
        lone = self.table.spread(self.expected(steps[1:]))  # a person alone in a cell shows no residual
        return np.where(people == 1, lone, residuals * np.sqrt(people / np.maximum(people - 1, 1)))

    def outcome_residuals(self, past: int) -> FloatArray:
        """What each person's own group, baseline and first `past` mediators leave of their outcome."""
        return self.outcome - np.where(self.focal, *(self.expected(((past, sees),)) for sees in (True, False)))

    def unsupported(self, assignment: Assignment) -> tuple[float, bool]:
        """The share of the people described for whom some step has no comparable rows, and whether of the focal."""
        return self._unsupported_in(self.steps(assignment))

    def _unsupported_in(self, steps: Steps) -> tuple[float, bool]:
        if steps not in self._unsupported:
            outside = [self.outside(*step) for step in steps]
            previous = self.described()
            shares = []
            for (_, sees), lacking, (weight, _) in zip(steps, outside, self.weights(steps), strict=True):
                shares.append((self.table.average(previous * lacking), sees))
                previous = weight
            self._unsupported[steps] = max(shares)
        return self._unsupported[steps]

    def unseen_error(self, first: Mean, second: Mean, *, is_rate: bool) -> float:
        """The error to add to a difference of means, where a group's own residuals understate its variance."""
        residuals = self.outcome_residuals(max(first.past, second.past))
        return unseen_error(self.table, self.focal, first.weights - second.weights, residuals, is_rate=is_rate)

    def unrecorded_bias(self, past: int) -> float:
        """What blanks in the baseline and the first `past` mediators may add to a gap that holds those equal."""
        if past not in self._unrecorded:
            names = self.names[: self._baseline + past]
            self._unrecorded[past] = unrecorded_bias(self.table, self.focal, self.outcome, names)
        return self._unrecorded[past]

    def _mean(self, steps: Steps) -> Mean:
        """The one-step estimator: the iterated regression's mean, plus each step's weighted mean residual."""
        # The models are fitted first, while little else takes memory.
        self.expected(steps)
        table = self.table
        unsupported, _ = self._unsupported_in(steps)
        influence = self.described() * self.expected(steps)
        value = table.average(influence)
        thin = 0.0
        sizes = []
        for index, (weight, withheld) in enumerate(self.weights(steps)):
            value += table.average(weight * (self.expected(steps[index + 1 :]) - self.expected(steps[index:])))
            influence += weight * self.residuals(steps[index:])
            sizes.append(self.effective_size(weight))
            thin = max(thin, withheld)
        influence -= value * self.described()
        influence /= table.mass.sum()
        if self.exact:
            bias = unsupported * float(np.ptp(self.outcome))
        else:
            error = table.spread(self.outcome_residuals(steps[-1][0]))
            bias = EXTRAPOLATION_ERROR * error * max(thin, unsupported)
        statistic = Linearised(value, influence)
        return Mean(statistic, weight.astype(np.float32), steps[-1][0], thin, min(sizes), bias + self.rounding)

    def _share(self, sees: bool) -> float:
        focal_share = self.table.average(self.focal)
        return focal_share if sees else 1 - focal_share

    def _columns(self, past: int) -> list[Column]:
        return [self.table[name] for name in self.names[: self._baseline + past]]

    def _cells(self, past: int) -> IntArray:
        return self.table.cells(self.names[: self._baseline + past])[0]

    def options(self, past: int, later: Steps = ()) -> LearningOptions:
        """A model that only a mediator's own share needs, or a made-up outcome, learns from fewer rows."""
        if {past, *(at for at, _ in later)} <= {0, self._last} and not self._is_auxiliary:
            most_cells = max(MOST_CELLS, len(self.table) // _MAIN_THINNING)
        else:
            most_cells = max(_MOST_SHARE_CELLS, len(self.table) // _SHARE_THINNING)
        return {"learner": self._learner, "seed": self._seed, "most_cells": most_cells, "summaries": self._summaries}


def unseen_error(
    table: Table, focal: BoolArray, weights: NDArray[np.float32], residuals: FloatArray, *, is_rate: bool
) -> float:
    """The error to add to a weighted mean of residuals, so that each group's is what the pooled residuals imply."""
    noise = PooledNoise.of(table, residuals, is_rate=is_rate)
    errors = []
    for side in (focal, ~focal):
        shares = np.divide(weights * side, table.mass.sum(), dtype=np.float64)
        errors.append(noise.shortfall(table, shares, shares * residuals))
    return math.hypot(*errors)


def _is_well_filled(table: Table, names: Sequence[str], focal: BoolArray) -> bool:
    """Whether every combination of these columns holds both groups, or clearly lacks one."""
    cell = table.cells(names)[0]
    first, second = (np.bincount(cell, table.counts * side) for side in (focal, ~focal))
    return bool(np.all(((first > 0) & (second > 0)) | (first >= TRULY_ABSENT) | (second >= TRULY_ABSENT)))
