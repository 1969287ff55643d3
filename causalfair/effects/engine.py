"""The mean outcome under any identified assignment: iterated regressions, corrected by propensity weights."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from causalfair.arrays import BoolArray, FloatArray, IntArray
from causalfair.effects.identification import Assignment
from causalfair.inference import Linearised
from causalfair.learning import cross_fit, deal_folds, outside_support, past_range
from causalfair.learning.crossfit import MOST_CELLS
from causalfair.tables import Column, Table

_TRULY_ABSENT = 20  # people of one group in a cell that has none of the other
_MOST_SHARE_CELLS = 12_000
_ROUNDING = 1e-5  # of the learners' single precision, in standard deviations

Steps = tuple[tuple[int, bool], ...]
"""Runs of descendants that see one group: how many descendants come before each run, and whether it is focal."""


@dataclass(frozen=True, eq=False)
class Mean:
    """A mean outcome, and how far the data support it.

    `unsupported` is the share of the people described for whom a step has no comparable rows, and `lacks_focal`
    says of which group. `thin` is the share that rests on the outcome model alone, because weights were capped.
    """

    statistic: Linearised
    unsupported: float
    lacks_focal: bool
    thin: float
    effective_size: float
    bias: float


class Engine:
    """Estimates for one focal group against the reference group (Tchetgen Tchetgen and Shpitser 2012; Zhou 2022).

    A table in which every cell holds both groups, or clearly lacks one, needs only cell arithmetic. Otherwise
    every model is cross-fitted, and a mean is consistent if at each step the regression or the weight is right.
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
        self._folds = None if self.exact else deal_folds(table, seed=seed, strata=focal)
        if self._folds is not None and self._folds.table is not table:
            table, focal, outcome = self._folds.table, focal[self._folds.source], outcome[self._folds.source]
        self.table, self.focal, self.outcome = table, focal, outcome
        self.spread = table.spread(outcome)
        self._chances: dict[int, FloatArray] = {}
        self._expected: dict[Steps, FloatArray] = {}
        self._outside: dict[tuple[int, bool], BoolArray] = {}
        self._means: dict[Assignment, Mean] = {}

    def mean(self, assignment: Assignment) -> Mean:
        if assignment not in self._means:
            self._means[assignment] = self._mean(self.steps(assignment))
            # Other means reuse only the last regression, and each of the rest is as long as the table.
            self._expected = {steps: values for steps, values in self._expected.items() if steps[0][0] == self._last}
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
            if self._folds is None or not self._columns(past):
                cell = self._cells(past)
                chance = (np.bincount(cell, self.table.mass * self.focal) / np.bincount(cell, self.table.mass))[cell]
            else:
                columns = self._columns(past)
                chance = self._fit(past, columns, self.focal).predict([own.values for own in columns], self._folds.fold)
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
            if self._folds is None or not self._columns(past):
                cell = self._cells(past)
                for side in sides:
                    mass = table.mass * (self.focal == side)
                    sums, totals = np.bincount(cell, mass * values), np.bincount(cell, mass)
                    means = np.divide(sums, totals, out=np.full(len(sums), sums.sum() / totals.sum()), where=totals > 0)
                    self._expected[(past, side), *later] = means[cell]
            else:
                # One model serves both groups, so that a small group borrows the shape of a large one.
                columns = [Column("group", self.focal.astype(float), "binary", (0, 1)), *self._columns(past)]
                fit = self._fit(past, columns, values, later)
                for side in sides:
                    inputs = [np.broadcast_to(float(side), len(table)), *(column.values for column in columns[1:])]
                    self._expected[(past, side), *later] = fit.predict(inputs, self._folds.fold)
        return self._expected[steps]

    def outside(self, past: int, sees: bool) -> BoolArray:
        """The rows whose past has no counterpart in a group."""
        if (past, sees) not in self._outside:
            chance, side = self.chance(past, sees), self.focal == sees
            if self.exact or not self._columns(past):
                outside = chance == 0
            else:
                outside = outside_support(self._columns(past), side) | past_range(special.logit(chance), side)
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

    def _mean(self, steps: Steps) -> Mean:
        # The models are fitted first, while little else takes memory.
        self.expected(steps)
        outside = [self.outside(*step) for step in steps]
        table, standing = self.table, self.described()
        influence = standing * self.expected(steps)
        value, unsupported, thin, sizes = table.average(influence), [], 0.0, []
        for index, (weight, withheld) in enumerate(self.weights(steps)):
            value += table.average(weight * (self.expected(steps[index + 1 :]) - self.expected(steps[index:])))
            influence += weight * self.residuals(steps[index:])
            unsupported.append((table.average(standing * outside[index]), steps[index][1]))
            squares = table.mass @ (weight**2 if table.weights is None else weight**2 * table.weights)
            sizes.append(float(table.mass @ weight) ** 2 / max(float(squares), 1e-300))
            standing, thin = weight, max(thin, withheld)
        influence -= value * self.described()
        influence /= table.mass.sum()
        share, lacks_focal = max(unsupported)
        if self.exact:
            bias = share * float(np.ptp(self.outcome)) + 1e-12 * self.spread
        else:
            # Where no weighted row checks the outcome model, it is taken to be right to half its own error.
            error = table.spread(self.outcome - self.expected(steps[-1:]), self.focal == steps[-1][1])
            bias = 0.5 * error * max(thin, share) + _ROUNDING * self.spread
        return Mean(Linearised(value, influence), share, lacks_focal, thin, min(sizes), bias)

    def _columns(self, past: int) -> list[Column]:
        return [self.table[name] for name in self.names[: self._baseline + past]]

    def _cells(self, past: int) -> IntArray:
        return self.table.cells(self.names[: self._baseline + past])[0]

    def _fit(self, past: int, columns: list[Column], values: Any, later: Steps = ()) -> Any:
        """A model that only a mediator's own share needs learns from fewer rows."""
        assert self._folds is not None
        main = {past, *(at for at, _ in later)} <= {0, self._last}
        most_cells = max(MOST_CELLS, len(self.table) // 10) if main else max(_MOST_SHARE_CELLS, len(self.table) // 30)
        return cross_fit(columns, values, self._folds, learner=self._learner, most_cells=most_cells)


def _is_well_filled(table: Table, names: Sequence[str], focal: BoolArray) -> bool:
    """Whether every combination of these columns holds both groups, or clearly lacks one."""
    cell = table.cells(names)[0]
    first, second = (np.bincount(cell, table.counts * side) for side in (focal, ~focal))
    return bool(np.all(((first > 0) & (second > 0)) | (first >= _TRULY_ABSENT) | (second >= _TRULY_ABSENT)))
