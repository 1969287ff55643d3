"""For each weighted mean, the weight that a person is expected to have in it, given what the model may read.

A repair moves the predictor along these directions alone, since no other change buys as much fairness for its cost
(Menon and Williamson 2018; Nabi and Benkeser 2024).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.errors import DataError, listing
from causalfair.core.limits import MAX_FURTHER_LEVELS
from causalfair.inputs.tables import Column, as_names
from causalfair.inputs.tables.encoding import encode_like
from causalfair.inputs.tables.unseen import without_unseen
from causalfair.methods.learning import Blend, learn
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.gaps import Mean

_FEWEST_OF_A_LABEL = 5  # as in the reports, a label of fewer people is personal
_LEAST_RATIO = 1e-3  # a weight of zero has no logarithm
_MOST_LOG_RATIO = 6.0  # a curve that is read far outside its rows must not overflow


@dataclass(frozen=True, eq=False)
class _Plan:
    """One mean's direction: the chance of being among its people, times the ratio that they get, over its total."""

    group: int
    outcome: float | None
    log_ratio: Blend | None
    total: float


class Directions:
    """Learnt from the `training` people. It keeps none of their rows."""

    def __init__(
        self, cohort: Cohort, training: BoolArray, means: Sequence[Mean], inputs: Sequence[str], seed: int
    ) -> None:
        table, groups = cohort.table, cohort.groups
        self._is_aware = set(groups.columns) <= set(inputs)
        self._protected = [table[name].with_values(np.empty(0)) for name in groups.columns]
        _, examples = table.cells(groups.columns)
        keys = zip(*(table[name].values[examples].tolist() for name in groups.columns), strict=True)
        self._group_of = dict(zip(keys, groups.codes[examples].tolist(), strict=True))
        columns = learnable([table[name] for name in inputs if name not in groups.columns])
        self._columns = [column.with_values(np.empty(0)) for column in columns]

        def fitted(given: Sequence[Column], target: FloatArray | BoolArray, among: BoolArray) -> Blend:
            return learn(table, given, target, train=among & training, seed=seed).fitted

        wanted = sorted({mean.group for mean in means})
        # Where the groups wanted hold everyone, the last one's chance is what the others leave.
        self._last = wanted[-1] if wanted and np.isin(groups.codes, wanted).all() else None
        self._chances = {
            group: fitted(columns, groups.codes == group, training)
            for group in wanted
            if group != self._last and not self._is_aware
        }
        self._outcome = None
        if any(mean.outcome is not None for mean in means):
            group_column = Column("the group", groups.codes.astype(float), "categorical", groups.labels)
            self._outcome = fitted([group_column, *columns], cohort.outcome, groups.codes >= 0)
        self._plans = []
        for mean in means:
            log_ratio = None
            if mean.ratios is not None:
                log_ratio = fitted(columns, np.log(np.maximum(mean.ratios, _LEAST_RATIO)), mean.members(cohort))
            self._plans.append(_Plan(mean.group, mean.outcome, log_ratio, float(cohort.shares @ mean.weights(cohort))))

    def __call__(self, frame: pd.DataFrame) -> FloatArray:
        """One row for each mean, and one column for each person."""
        values = [encode_like(column, without_unseen(column, frame[column.name])) for column in self._columns]
        values = values or [np.zeros(len(frame))]
        chances = self._group_chances(frame, values)
        positive: dict[int, FloatArray] = {}
        directions = np.empty((len(self._plans), len(frame)))
        for row, plan in zip(directions, self._plans, strict=True):
            row[:] = chances[plan.group] / plan.total
            if self._outcome is not None:
                if plan.group not in positive:
                    positive[plan.group] = self._outcome.predict([np.full(len(frame), float(plan.group)), *values])
                row *= positive[plan.group] if plan.outcome else 1 - positive[plan.group]
            if plan.log_ratio is not None:
                row *= np.exp(np.minimum(plan.log_ratio.predict(values), _MOST_LOG_RATIO))
        return directions

    def _group_chances(self, frame: pd.DataFrame, values: Sequence[FloatArray]) -> dict[int, FloatArray]:
        if self._is_aware:
            codes = self._codes(frame)
            return {plan.group: (codes == plan.group).astype(float) for plan in self._plans}
        chances = {group: model.predict(values) for group, model in self._chances.items()}
        if self._last is not None:
            chances[self._last] = np.maximum(1 - sum(chances.values(), np.zeros(len(frame))), 0)
        return chances

    def _codes(self, frame: pd.DataFrame) -> IntArray:
        values = np.column_stack([encode_like(column, frame[column.name]) for column in self._protected])
        if np.isnan(values).any():
            names = listing(as_names([column.name for column in self._protected]))
            raise DataError(
                f"An aware model needs everyone's group, and {names} has blanks. Fill them, or refit blind."
            )
        keys, members = np.unique(values, axis=0, return_inverse=True)
        # An intersection that nobody was in has no constraint of its own.
        return np.array([self._group_of.get(tuple(key), -1) for key in keys.tolist()])[members.ravel()]


def learnable(columns: Sequence[Column]) -> list[Column]:
    """Without ids, free text and other rare labels, which teach nothing and would name people in a saved model."""
    kept, labels = [], 0
    for column in sorted(map(_without_rare_labels, columns), key=lambda column: len(column.levels)):
        labels += len(column.levels)
        if labels <= MAX_FURTHER_LEVELS and not column.blank.all():
            kept.append(column)
    return kept


def _without_rare_labels(column: Column) -> Column:
    if column.kind != "categorical":
        return column
    codes = np.nan_to_num(column.values, nan=-1).astype(np.intp)
    kept = np.flatnonzero(np.bincount(codes + 1)[1:] >= _FEWEST_OF_A_LABEL)
    places = np.full(len(column.levels) + 1, np.nan)
    places[kept] = np.arange(len(kept))
    dtype = None if isinstance(column.dtype, pd.CategoricalDtype) else column.dtype  # which lists every label too
    return replace(column, values=places[codes], levels=tuple(column.levels[place] for place in kept), dtype=dtype)
