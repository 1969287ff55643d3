"""One model of an outcome for two groups, so that a small group borrows the shape of a large one."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.protocols import Learner
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning.features import Summaries
from causalfair.methods.learning.learner import learn


class LearningOptions(TypedDict, total=False):
    """The options of `learn` that estimators pass on."""

    learner: Learner | None
    seed: int
    most_cells: int
    summaries: Summaries


class OutcomeModel:
    """E[outcome | group, columns], to be read at either group. `options` are those of `learn`."""

    def __init__(
        self,
        table: Table,
        columns: Sequence[Column],
        focal: BoolArray,
        outcome: FloatArray,
        **options: Unpack[LearningOptions],
    ) -> None:
        self._length = len(table)
        self._values = [column.values for column in columns]
        group = Column("the group", focal.astype(float), "binary", (0, 1))
        self._model = learn(table, [group, *columns], outcome, group=focal, **options)

    @property
    def found_labels(self) -> list[Column]:
        return self._model.found_labels

    def held_out(self, as_focal: bool) -> FloatArray:
        """Each cell's expected outcome in one of the groups, by models that have not seen the person."""
        return self._model.held_out([np.broadcast_to(float(as_focal), self._length), *self._values])

    def held_out_at(
        self, focal: BoolArray, values: Sequence[FloatArray] | None = None, cells: IntArray | None = None
    ) -> FloatArray:
        """The same in a group for each of the `cells` (default: all), and with `values` in place of the columns'."""
        if values is None:
            values = self._values if cells is None else [column[cells] for column in self._values]
        return self._model.held_out([focal.astype(float), *values], cells)

    def smooth_at(self, focal: BoolArray, values: Sequence[FloatArray]) -> FloatArray:
        """The regressions' part of it at any groups and values, which takes far less time than the trees'."""
        return self._model.smooth.predict([focal.astype(float), *values])

    def smooth(self, as_focal: bool, cells: IntArray) -> FloatArray:
        """The regressions' part of it, fitted to everyone: a function of the columns alone, and of no seed."""
        return self._model.smooth.predict([np.broadcast_to(float(as_focal), self._length), *self._values])[cells]
