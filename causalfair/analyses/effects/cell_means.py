"""Means within the cells of a discrete table, with what their errors are made from."""

from collections.abc import Sequence

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.inputs.tables import Table

type Step = tuple[IntArray, BoolArray]
"""Each row's cell, and the rows over which a cell's mean is taken."""


class CellMean:
    """`values` gives every row its cell's mean, which is NaN where the cell has none of the step's rows."""

    def __init__(self, table: Table, averaged: FloatArray, step: Step) -> None:
        self._table = table
        self._averaged = averaged
        self._cell, self._rows = step
        self._mass = self._sums(table.mass)
        self.values = self._sums(table.mass * averaged) / np.where(self._mass > 0, self._mass, np.nan)

    def shares(self, standing: FloatArray) -> FloatArray:
        """The weights by which the step's rows stand for everyone in their cell, who have these weights."""
        wanted = np.bincount(self._cell, self._table.mass * standing)[self._cell]
        return np.asarray(np.divide(wanted, self._mass, out=np.zeros(len(wanted)), where=self._rows & (self._mass > 0)))

    def residuals(self) -> FloatArray:
        """Made up for the freedom that small cells take, and 0 outside the step's rows. For variances only."""
        people = self._sums(self._table.counts)
        lone = self._table.spread(self._averaged)  # a person alone in a cell shows no residual
        residuals = (self._averaged - self.values) * np.sqrt(people / np.maximum(people - 1, 1))
        return np.asarray(np.nan_to_num(np.where(people == 1, lone, residuals) * self._rows))

    def rate_variance(self) -> FloatArray:
        """Of each cell's mean of a yes or no. One more of each answer keeps it above 0."""
        table, rate = self._table, np.nan_to_num(self.values)
        shares = table.mass * self._rows / np.where(self._mass > 0, self._mass, 1)
        inverse_size = self._sums(np.square(shares) / table.counts)
        smoothed = (rate + inverse_size) / (1 + 2 * inverse_size)
        variance = np.where(self._mass > 0, smoothed * (1 - smoothed) * inverse_size, 1.0)
        if table.clusters is None:
            return variance
        cells = int(self._cell.max()) + 1
        pairs, pair = np.unique(table.clusters.astype(np.int64) * cells + self._cell, return_inverse=True)
        by_cluster = np.bincount(pair, shares * (self._averaged - rate))
        return np.asarray(np.maximum(variance, np.bincount(pairs % cells, np.square(by_cluster))[self._cell]))

    def _sums(self, values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(self._cell, np.where(self._rows, values, 0.0))[self._cell], dtype=float)


def iterated_mean(table: Table, outcome: FloatArray, steps: Sequence[Step]) -> list[CellMean]:
    """For each step, the mean of the next one's, and for the last that of the outcome."""
    means: list[CellMean] = []
    for step in reversed(steps):
        means.insert(0, CellMean(table, means[0].values if means else outcome, step))
    return means
