"""The mean outcome under any identified assignment: iterated regressions, corrected by propensity weights."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Linearised, PooledNoise
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning import OutcomeModel, learn, outside_support, past_range
from causalfair.methods.learning.features import Summaries
from causalfair.methods.learning.learner import MOST_CELLS
from causalfair.methods.learning.support import LOGIT_SLACK
from causalfair.methods.paths.identification import Assignment

# Where no weighted row checks the outcome model, it is taken to be right to this share of its own error.
EXTRAPOLATION_ERROR = 0.5
_TRULY_ABSENT = 20  # people of one group in a cell that has none of the other
_MOST_SHARE_CELLS = 12_000
_ROUNDING = 1e-5  # of the learners' single precision, in standard deviations

Steps = tuple[tuple[int, bool], ...]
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


class Engine:
    """Estimates for one focal group against the reference group (Tchetgen Tchetgen and Shpitser 2012; Zhou 2022).

    A table in which every cell holds both groups, or clearly lacks one, needs only cell arithmetic. Otherwise
    every prediction is held out, and a mean is consistent if at each step the regression or the weight is right.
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
        learner: Any,
        seed: int,
    ) -> None:
        self.names, self.target, self._baseline, self._learner = [*baseline, *mediators], target, len(baseline), learner
        self._last = len(mediators)
        self.exact = _is_well_filled(table, self.names, focal)
        self.table, self.focal, self.outcome = table, focal, outcome
        self.rounding = (1e-12 if self.exact else _ROUNDING) * table.spread(outcome)
        self._seed = seed
        self._summaries: Summaries = {}
        self._unsupported: dict[Steps, tuple[float, bool]] = {}
        self._chances: dict[int, FloatArray] = {}
        self._expected: dict[Steps, FloatArray] = {}
        self._outside: dict[tuple[int, bool], BoolArray] = {}
        self._means: dict[Assignment, Mean] = {}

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

        With them comes the share of those people whose due weight the cap withholds.
        """
        table, standing = self.table, self.described()
        share = table.average(self.focal)
        due = np.ones(len(table))
        if self.target != "all":
            due *= self.chance(0, self.target == "focal") / (share if self.target == "focal" else 1 - share)
        for index, (past, sees) in enumerate(steps):
            side = self.focal == sees
            if index:
                due *= self.chance(past, steps[index - 1][1])
            due /= np.maximum(self.chance(past, sees), 1e-12)
            cap = np.inf if self.exact else 1.5 * np.sqrt(table.people(side)) / (share if sees else 1 - share)
            withheld = table.average(standing * (1 - np.minimum(due, cap) / np.maximum(due, 1e-300)))
            standing = np.minimum(due, cap) * side
            standing /= max(table.average(standing), 1)
            yield standing, withheld

    def chance(self, past: int, sees: bool) -> FloatArray:
        """The chance of being in a group, given the baseline and the first `past` mediators."""
        if past not in self._chances:
            if self.exact or not self._columns(past):
                cell = self._cells(past)
                chance = (np.bincount(cell, self.table.mass * self.focal) / np.bincount(cell, self.table.mass))[cell]
            else:
                chance = learn(self.table, self._columns(past), self.focal, **self._options(past)).held_out()
                chance.clip(1e-6, 1 - 1e-6, out=chance)
            self._chances[past] = chance
        return self._chances[past] if sees else 1 - self._chances[past]

    def expected(self, steps: Steps) -> FloatArray:
        """The outcome expected from the first step's past onwards, with each step in its own group."""
        if not steps:
            return self.outcome
        if steps not in self._expected:
            (past, sees), later = steps[0], steps[1:]
            values, table = self.expected(later), self.table
            sides = (sees,) if later else (True, False)
            if self.exact or not self._columns(past):
                cell = self._cells(past)
                for side in sides:
                    mass = table.mass * (self.focal == side)
                    sums, totals = np.bincount(cell, mass * values), np.bincount(cell, mass)
                    means = np.divide(sums, totals, out=np.full(len(sums), sums.sum() / totals.sum()), where=totals > 0)
                    self._expected[(past, side), *later] = means[cell]
            else:
                model = OutcomeModel(table, self._columns(past), self.focal, values, **self._options(past, later))
                for side in sides:
                    self._expected[(past, side), *later] = model.held_out(side)
        return self._expected[steps]

    def outside(self, past: int, sees: bool) -> BoolArray:
        """The rows whose past has no counterpart in a group."""
        if (past, sees) not in self._outside:
            chance, side = self.chance(past, sees), self.focal == sees
            if self.exact or not self._columns(past):
                outside = chance == 0
            else:
                outside = outside_support(self._columns(past), side) | past_range(
                    special.logit(chance), side, LOGIT_SLACK
                )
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
        cell, side = self._cells(steps[0][0]), self.focal == steps[0][1]
        people = np.bincount(cell, self.table.counts * side)[cell]
        lone = self.table.spread(self.expected(steps[1:]))
        return np.where(people == 1, lone, residuals * np.sqrt(people / np.maximum(people - 1, 1)))

    def outcome_residuals(self, past: int) -> FloatArray:
        """What each person's own group, baseline and first `past` mediators leave of their outcome."""
        return self.outcome - np.where(self.focal, *(self.expected(((past, sees),)) for sees in (True, False)))

    def unsupported(self, assignment: Assignment) -> tuple[float, bool]:
        """The share of the people described for whom some step has no comparable rows, and whether of the focal."""
        return self._unsupported_in(self.steps(assignment))

    def _unsupported_in(self, steps: Steps) -> tuple[float, bool]:
        if steps not in self._unsupported:
            outside, standing, shares = [self.outside(*step) for step in steps], self.described(), []
            for (_, sees), lacking, (weight, _) in zip(steps, outside, self.weights(steps), strict=True):
                shares.append((self.table.average(standing * lacking), sees))
                standing = weight
            self._unsupported[steps] = max(shares)
        return self._unsupported[steps]

    def unseen_error(self, first: Mean, second: Mean, *, is_rate: bool) -> float:
        """The error to add to a difference of means, where a group's own residuals understate its variance."""
        table, residuals = self.table, self.outcome_residuals(max(first.past, second.past))
        noise, errors = PooledNoise.of(table, residuals, is_rate=is_rate), []
        for side in (self.focal, ~self.focal):
            shares = (first.weights - second.weights) * side / table.mass.sum()
            errors.append(noise.shortfall(table, shares, shares * residuals))
        return math.hypot(*errors)

    def _mean(self, steps: Steps) -> Mean:
        # The models are fitted first, while little else takes memory.
        self.expected(steps)
        table, unsupported = self.table, self._unsupported_in(steps)[0]
        influence = self.described() * self.expected(steps)
        value, thin, sizes = table.average(influence), 0.0, []
        for index, (weight, withheld) in enumerate(self.weights(steps)):
            value += table.average(weight * (self.expected(steps[index + 1 :]) - self.expected(steps[index:])))
            influence += weight * self.residuals(steps[index:])
            squares = table.mass @ (weight**2 if table.weights is None else weight**2 * table.weights)
            sizes.append(float(table.mass @ weight) ** 2 / max(float(squares), 1e-300))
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

    def _columns(self, past: int) -> list[Column]:
        return [self.table[name] for name in self.names[: self._baseline + past]]

    def _cells(self, past: int) -> IntArray:
        return self.table.cells(self.names[: self._baseline + past])[0]

    def _options(self, past: int, later: Steps = ()) -> dict[str, Any]:
        """A model that only a mediator's own share needs learns from fewer rows."""
        main = {past, *(at for at, _ in later)} <= {0, self._last}
        most_cells = max(MOST_CELLS, len(self.table) // 10) if main else max(_MOST_SHARE_CELLS, len(self.table) // 30)
        return {"learner": self._learner, "seed": self._seed, "most_cells": most_cells, "summaries": self._summaries}


def _is_well_filled(table: Table, names: Sequence[str], focal: BoolArray) -> bool:
    """Whether every combination of these columns holds both groups, or clearly lacks one."""
    cell = table.cells(names)[0]
    first, second = (np.bincount(cell, table.counts * side) for side in (focal, ~focal))
    return bool(np.all(((first > 0) & (second > 0)) | (first >= _TRULY_ABSENT) | (second >= _TRULY_ABSENT)))
