"""Removing from many columns at once whatever a conditioning set explains."""

from collections.abc import Sequence

import numpy as np

from causalfair.arrays import FloatArray, chunks
from causalfair.learning.features import Features, Matrix
from causalfair.tables import Column, Table, rank_rows

_PEOPLE_A_VALUE = 5  # for whole numbers to be read as strata
_MOST_INTERACTING = 8
_CHUNK = 8_192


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
        self._basis = _basis(smooth, table)
        sums = np.array([np.bincount(self._stratum, row * table.mass) for row in self._basis]).reshape(
            -1, len(self._mass)
        )
        variances, axes = np.linalg.eigh(self._products(self._basis) - sums / self._mass @ sums.T)
        kept = variances > 1e-9 * table.mass.sum()
        self._inverse = (axes[:, kept] / variances[kept]) @ axes[:, kept].T
        self.freedom = people - len(self._mass) - int(kept.sum())

    def __call__(self, targets: FloatArray) -> FloatArray:
        """The residuals of each row of `targets`."""
        residuals = self._centred(targets.copy())
        if len(self._basis):
            fit = self._products(residuals) @ self._inverse
            for part in chunks(len(self.table), _CHUNK):
                residuals[:, part] -= fit @ self._basis[:, part].astype(float)
            self._centred(residuals)
        return residuals

    def _centred(self, centred: FloatArray) -> FloatArray:
        """Take each stratum's mean out, in place."""
        mass = self.table.mass
        for row in centred:
            if len(self._mass) == 1:
                row -= row @ mass / self._mass[0]
            else:
                row -= (np.bincount(self._stratum, row * mass) / self._mass)[self._stratum]
        return centred

    def _products(self, rows: FloatArray | Matrix) -> FloatArray:
        total = np.zeros((len(rows), len(self._basis)))
        for part in chunks(len(self.table), _CHUNK):
            total += (rows[:, part] * self.table.mass[part]) @ self._basis[:, part].astype(float).T
        return total


def _levels(column: Column, people: int) -> int:
    """How many values a column has if it can form strata, and else 0."""
    if column.levels:
        return len(column.levels)
    if len(np.unique(column.values[:: len(column.values) // 5_000 + 1])) > 2_000:
        return 0
    distinct = len(np.unique(column.values))
    return distinct if distinct * _PEOPLE_A_VALUE <= people else 0


def _basis(columns: Sequence[Column], table: Table) -> Matrix:
    """The columns, then their squares, products and bends, as far as a fifth of the people can bear."""
    if not columns:
        return np.empty((0, len(table)), np.float32)
    features, most = Features(columns, table.counts), table.people() / 5
    basis = np.empty((len(_terms(features, [column.values[:1] for column in columns], most)), len(table)), np.float32)
    for part in chunks(len(table), 4 * _CHUNK) if len(basis) else ():
        basis[:, part] = _terms(features, [column.values[part] for column in columns], most)
    return basis


def _terms(features: Features, values: Sequence[FloatArray], most: float) -> list[Matrix]:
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
        if len(rows) + len(more) <= most:
            rows += more
    return rows
