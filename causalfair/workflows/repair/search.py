"""Fitting and scoring the models among which a less discriminatory one is sought."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.auc import area_under_curve
from causalfair.analyses.criteria.impact import impact_ratios
from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Estimate, Linearised
from causalfair.core.inference.confusion import Confusion
from causalfair.inputs.tables import as_names
from causalfair.inputs.tables.frames import require_names
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.model import RepairedModel
from causalfair.workflows.repair.scoring import Scorer, fitted_copy


@dataclass(frozen=True, eq=False)
class Candidate:
    """An estimator, and the features that it must do without."""

    name: str
    estimator: Any
    without: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Scored:
    """A model's scores and decisions for the people of a cohort."""

    cohort: Cohort
    scores: FloatArray
    decisions: FloatArray
    favourable: bool

    def area(self) -> Linearised:
        return area_under_curve(self.cohort.table, self.scores, self.cohort.outcome == 1)

    @property
    def rate(self) -> float:
        """The share who get a yes."""
        return float(self.cohort.shares @ self.decisions)

    def ratios(self) -> list[Estimate]:
        """The compared groups' impact ratios."""
        groups = self.cohort.groups
        ratios = impact_ratios(
            Confusion(self.cohort.table, groups.codes, groups.labels, self.decisions), self.favourable
        )
        return [ratios[group] for group in sorted({groups.reference, *groups.focal})]

    def least_ratio(self) -> Linearised:
        return next(self.pairwise_ratios())

    def pairwise_ratios(self) -> Iterator[Linearised]:
        """The least ratio, and then those that could in truth be less: all that involve one of its two groups.

        Groups too small to be a ratio's denominator are left out, since a search would chase their noise.
        """
        table, groups = self.cohort.table, self.cohort.groups
        ratios = [ratio for ratio in self.ratios() if ratio.defined]
        if not ratios:
            yield Linearised(np.nan, np.zeros(len(table)))
            return
        large = [ratio for ratio in ratios if not ratio.note]
        ratios = large if len(large) > 1 else ratios
        least = min(ratios, key=lambda ratio: ratio.value)
        ends = least.group, least.extra["compared_with"]
        favoured = self.decisions == self.favourable
        rates = {
            label: table.mean(favoured, groups.codes == groups.labels.index(label))
            for label in (*ends, *(ratio.group for ratio in ratios))
        }
        pairs = [ends, *(pair for pair in permutations(rates, 2) if not set(pair).isdisjoint(ends))]
        yield from (rates[own] / rates[other] for own, other in dict.fromkeys(pairs))


@dataclass(frozen=True, eq=False)
class Search:
    cohort: Cohort
    features: Sequence[str]
    favourable: bool
    seed: int

    def scored(self, candidate: Candidate, fold: IntArray, tested: Sequence[int], rate: float | None) -> Scored:
        """For the people in the `tested` folds, each by a model of the other folds that are not below 0.

        With a `rate`, that share gets a yes, so that no model looks fair by saying yes to everyone. Otherwise the
        decisions are the model's own.
        """
        scores, decisions = np.zeros((2, len(self.cohort)))
        for each in tested:
            people = fold == each
            scores[people], decisions[people] = self._answers(candidate, ~people & (fold >= 0), people)
            if rate is not None:
                decisions[people] = _highest(scores[people], self.cohort.shares[people], rate)
        people = np.isin(fold, tested)
        return Scored(self.cohort.take(people), scores[people], decisions[people], self.favourable)

    def _answers(self, candidate: Candidate, training: BoolArray, people: BoolArray) -> tuple[FloatArray, FloatArray]:
        cohort, rows = self.cohort, self.cohort.in_input_order(training)
        names = list(self.features)
        if isinstance(candidate.estimator, RepairedModel):
            # It needs these to be fitted, and reads the group only if it is aware.
            names = as_names([*names, *cohort.groups.columns, *as_names(candidate.estimator.cluster)])
            require_names(list(cohort.frame.columns), names)
        inputs = cohort.frame[names]
        for name in candidate.without:
            # A constant in place of the column, since a pipeline may ask for it by name.
            inputs = inputs.assign(**{name: _constant_like(inputs[name])})
        target = cohort.outcome[rows].astype(int)
        model = fitted_copy(candidate.estimator, inputs.take(rows), target, self.seed, cohort.sample_weight(rows))
        scorer = Scorer(model, names, 1)
        return scorer.log_odds(inputs[people]), scorer.answers(inputs[people])


def _constant_like(column: pd.Series) -> pd.Series:
    return column.take(np.full(len(column), column.notna().to_numpy().argmax())).set_axis(column.index)


def _highest(scores: FloatArray, shares: FloatArray, rate: float) -> FloatArray:
    """Yes for the highest scores, at the cut that comes nearest to the rate. Equal scores get equal decisions."""
    distinct, level = np.unique(-scores, return_inverse=True)
    reached = np.append(0, np.bincount(level, shares, len(distinct)).cumsum()) / shares.sum()
    return np.asarray(level < np.abs(reached - rate).argmin(), dtype=float)
