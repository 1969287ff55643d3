"""Removing from many columns at once whatever a conditioning set explains."""

from collections.abc import Sequence

import numpy as np

from causalfair.arrays import FloatArray
from causalfair.learning.features import Features
from causalfair.tables import Column, Table, rank_rows

_PEOPLE_A_VALUE = 5  # for whole numbers to be read as strata
_MOST_INTERACTING = 8
_CHUNK = 32_768


class Residualiser:
    """Least squares within strata. Discrete columns form the strata; the others enter by splines and products.

    `freedom` is the number of people left once the fit has taken its share, and `exact` says that every
    conditioning column is in the strata, so that nothing was approximated.
    """

    def __init__(self, table: Table, given: Sequence[str]) -> None:
        self.table = table
        people = table.people()
        self._stratum, smooth = np.zeros(len(table), dtype=np.intp), []
        sizes = {name: _levels(table[name], people) for name in given}
        # Text goes first, since it has no other exact form; the column with most labels leads.
        for name in sorted(given, key=lambda name: (table[name].kind != "categorical", -sizes[name])):
            stratum, examples = rank_rows([self._stratum, table[name].values], len(table) * bool(sizes[name]))
            leads = table[name].kind == "categorical" and not self._stratum.any()
            if sizes[name] and (leads or len(examples) <= people / 3):
                self._stratum = stratum
            else:
                smooth.append(table[name])
        self._mass = np.bincount(self._stratum, table.mass)
        self.exact = not smooth
        self._basis = self._within(_basis(smooth, table), in_place=True)
        gram = self._products(self._basis)
        variances, axes = np.linalg.eigh(gram)
        kept = variances > 1e-9 * table.mass.sum()
        self._inverse = (axes[:, kept] / variances[kept]) @ axes[:, kept].T
        self.freedom = people - len(self._mass) - int(kept.sum())

    def __call__(self, targets: FloatArray) -> FloatArray:
        """The residuals of each row of `targets`."""
        residuals = self._within(targets)
        if len(self._basis):
            fit = self._products(residuals) @ self._inverse
            for start in range(0, residuals.shape[1], _CHUNK):
                residuals[:, start : start + _CHUNK] -= fit @ self._basis[:, start : start + _CHUNK]
        return residuals

    def _within(self, rows: FloatArray, *, in_place: bool = False) -> FloatArray:
        centred, mass = rows if in_place else rows.copy(), self.table.mass
        for row in centred:
            if len(self._mass) == 1:
                row -= row @ mass / self._mass[0]
            else:
                row -= (np.bincount(self._stratum, row * mass) / self._mass)[self._stratum]
        return centred

    def _products(self, rows: FloatArray) -> FloatArray:
        total = np.zeros((len(rows), len(self._basis)))
        for start in range(0, rows.shape[1], _CHUNK):
            part = slice(start, start + _CHUNK)
            total += (rows[:, part] * self.table.mass[part]) @ self._basis[:, part].T
        return total


def _levels(column: Column, people: int) -> int:
    """How many values a column has if it can form strata, and else 0."""
    if column.levels:
        return len(column.levels)
    if len(np.unique(column.values[:: len(column.values) // 5_000 + 1])) > 2_000:
        return 0
    distinct = len(np.unique(column.values))
    return distinct if distinct * _PEOPLE_A_VALUE <= people else 0


def _basis(columns: Sequence[Column], table: Table) -> FloatArray:
    """The columns, then their squares, products and bends, as far as a fifth of the people can bear."""
    if not columns:
        return np.empty((0, len(table)))
    features, values = Features(columns, table.counts), [column.values for column in columns]
    numbers, indicators = features.numbers(values), features.indicators(values)
    tamed = [numeric.tamed(row) for numeric, row in zip(features.numerics, numbers, strict=False)]
    graded = [(numeric, row) for numeric, row in zip(features.numerics, tamed, strict=True) if not numeric.two_valued]
    leading = tamed[:_MOST_INTERACTING]
    blocks = [
        [row for numeric, row in graded if numeric.normal_scores is not None] + [row * row for _, row in graded],
        (first * second for index, first in enumerate(leading) for second in leading[:index]),
        (np.abs(row - knot) for numeric, row in graded for knot in numeric.knots),
    ]
    rows = [*numbers, *indicators]
    for block in blocks:
        more = [row.astype(np.float32) for row in block]
        if len(rows) + len(more) <= table.people() / 5:
            rows += more
    return np.array(rows, dtype=float).reshape(len(rows), len(table))
