"""One model of an outcome for two groups, so that a small group borrows the shape of a large one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from causalfair.arrays import BoolArray, FloatArray, IntArray
from causalfair.learning.blend import learn
from causalfair.learning.features import FEW_LABELS
from causalfair.tables import Column, Table


class OutcomeModel:
    """E[outcome | group, columns], to be read at either group. `options` are those of `learn`."""

    def __init__(
        self, table: Table, columns: Sequence[Column], focal: BoolArray, outcome: FloatArray, **options: Any
    ) -> None:
        self._length = len(table)
        # Shrunken label effects would leave part of each label's effect to the group. Reading the group's share of
        # the label undoes that, and makes the group's effect the one within labels (Mundlak 1978).
        shares = [_share_of_label(table, column, focal) for column in columns if _has_many_labels(column)]
        self._columns = [*columns, *shares]
        group = Column("the group", focal.astype(float), "binary", (0, 1))
        self._model = learn(table, [group, *self._columns], outcome, group=focal, **options)

    def held_out(self, as_focal: bool) -> FloatArray:
        """Each cell's expected outcome in one of the groups, by models that have not seen the person."""
        group = np.broadcast_to(float(as_focal), self._length)
        return self._model.held_out([group, *(column.values for column in self._columns)])

    def smooth(self, as_focal: bool, cells: IntArray) -> FloatArray:
        """The regressions' part of it, fitted to everyone: a function of the columns alone, and of no seed."""
        group = np.broadcast_to(float(as_focal), self._length)
        return self._model.smooth.predict([group, *(column.values for column in self._columns)])[cells]


def _has_many_labels(column: Column) -> bool:
    return column.kind == "categorical" and len(column.levels) > FEW_LABELS


def _share_of_label(table: Table, column: Column, focal: BoolArray) -> Column:
    label = np.nan_to_num(column.values, nan=len(column.levels)).astype(np.int32)
    shares = np.bincount(label, table.mass * focal) / np.maximum(np.bincount(label, table.mass), 1e-300)
    return Column(f"the group's share of {column.name}", shares[label])
