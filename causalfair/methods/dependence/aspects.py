"""The aspects of a column whose dependence is measured, and their residuals under one conditioning set."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.inputs.tables import Column, Table
from causalfair.methods.dependence.residuals import LabelResiduals, Residualiser, count_levels
from causalfair.methods.learning.features import Features, Matrix

VALUE = "value"
SIZE = "size"  # the absolute value of the value's residual
BLANK = "blank"  # whether it is missing
LABELS = "labels"
CODES = "codes"  # its numbers, read as labels
MODIFIED = "modified"  # its value times something held equal, which finds dependence that changes sign with that

# Residuals within these many standard deviations are single precision's rounding: the column is fixed.
_ROUNDING = 1e-4
_SIZE_ROUNDING = 1e-5
_FEWEST_CODES = 4  # a value and its size already tell three numbers apart
_MOST_CODES = 1_000  # each takes a column of residuals


class Aspects:
    """The residuals of one column's aspects. The size of a number's residual finds U-shaped dependence."""

    def __init__(self, column: Column, residualise: Residualiser, refit: Callable[[Matrix], Matrix]) -> None:
        """`refit` gives residuals after flexible models, for a retest."""
        self._column = column
        self._residualise = residualise
        self._table = residualise.table
        self._refit = refit
        self._flexible: dict[str, Matrix] = {}
        self.residuals: dict[str, Matrix] = {}
        self.label_aspect = LABELS if column.kind == "categorical" else CODES
        if self.label_aspect == CODES:
            numerics = Features([column], self._table.counts).numerics
            self._numeric = numerics[0] if numerics else None
            if np.nanmin(column.values) < np.nanmax(column.values):
                self._add(VALUE, self._raw(VALUE), _ROUNDING)
                if self._numeric and not self._numeric.two_valued and self.residuals[VALUE].any():
                    self._add(SIZE, self._size_of(self.residuals[VALUE]), _SIZE_ROUNDING)
            if column.blank.any():
                self._add(BLANK, self._raw(BLANK), _ROUNDING)
        self.norms = {aspect: weighted_norm(self._table, row) for aspect, row in self.residuals.items()}

    @cached_property
    def labels(self) -> LabelResiduals | None:
        """Whole numbers that many people share may be codes, whose order means nothing."""
        column = self._column
        if self.label_aspect == CODES:
            levels = count_levels(column, self._table.people())
            if not _FEWEST_CODES <= levels <= _MOST_CODES or (np.nan_to_num(column.values) % 1).any():
                return None
        return LabelResiduals(self._residualise, self._table.cells([column.name])[0])

    def scaled(self, cells: slice | IntArray) -> FloatArray:
        """One row a cell and one column an aspect, each over its norm."""
        return np.column_stack([row[cells] / (self.norms[aspect] or 1.0) for aspect, row in self.residuals.items()])

    def flexible(self, aspect: str) -> Matrix:
        """An aspect's residuals after flexible models."""
        if aspect not in self._flexible:
            values = self._size_of(self.flexible(VALUE)) if aspect == SIZE else self._raw(aspect, centred=False)
            self._flexible[aspect] = self._refit(values)
        return self._flexible[aspect]

    def _add(self, aspect: str, values: Matrix, rounding: float) -> None:
        row = self._residualise(values[None])[0]
        if max(row.max(), -row.min()) < rounding:
            row[:] = 0
        self.residuals[aspect] = row

    def _size_of(self, residuals: Matrix) -> Matrix:
        """A blank gets the mean size, so that it tells nothing that its own aspect does not."""
        sizes = np.abs(residuals)
        blank = self._column.blank
        if blank.any():
            sizes[blank] = self._table.mean(sizes.astype(float), ~blank).value
        return sizes

    def _raw(self, aspect: str, *, centred: bool = True) -> Matrix:
        """With unit variance; or, uncentred, a yes or no as 1 or 0, for which the learners have better models."""
        column, table = self._column, self._table
        row = column.blank.astype(np.float32)
        if aspect == VALUE:
            assert self._numeric is not None
            for part in chunks(len(table)):
                row[part] = self._numeric.bounded(self._numeric.standardised(column.values[part]))
            if self._numeric.two_valued and not self._numeric.has_blanks and not centred:
                return np.asarray(row > row.min(), dtype=np.float32)
        if centred:
            row -= table.average(row)
            row /= weighted_norm(table, row) / math.sqrt(table.mass.sum()) or 1
        return row


def weighted_norm(table: Table, row: Matrix) -> float:
    """The root of the weighted sum of squares, added up in double precision."""
    return math.sqrt(sum(table.mass[part] @ np.square(row[part], dtype=float) for part in chunks(len(row))))
