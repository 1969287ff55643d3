"""Removing from many columns at once whatever a conditioning set explains."""

from collections.abc import Iterator, Sequence

import numpy as np

from causalfair.arrays import FloatArray, chunks
from causalfair.learning.features import Features, Matrix
from causalfair.tables import Column, Table, rank_rows

_PEOPLE_A_VALUE = 5  # for whole numbers to be read as strata
_MOST_INTERACTING = 8
_CHUNK = 8_192
_MOST_KEPT = 4_000_000


class Residualiser:
    """Least squares within strata. Discrete columns form the strata; the others enter by splines and products.

    `freedom` is the number of people left once the fit has taken its share, and `exact` says that every
    conditioning column is in the strata, so that nothing was approximated.
    """

    def __init__(self, table: Table, given: Sequence[str]) -> None:
        self.table = table
        self._people = people = table.people()
        self._stratum, smooth = np.zeros(len(table), dtype=np.int32), []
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
        self._features, self._values = Features(smooth, table.counts), [column.values for column in smooth]
        self._width = len(self._terms(slice(1))) if smooth else 0
        self._kept: dict[int, Matrix] = {}
        gram, sums = np.zeros((self._width, self._width)), np.zeros((self._width, len(self._mass)))
        for part, basis in self._basis():
            weighted = basis * table.mass[part]
            gram += weighted @ basis.T
            for total, row in zip(sums, weighted, strict=True):
                np.add.at(total, self._stratum[part], row)
        variances, axes = np.linalg.eigh(gram - sums / self._mass @ sums.T)
        kept = variances > 1e-9 * table.mass.sum()
        self._inverse = (axes[:, kept] / variances[kept]) @ axes[:, kept].T
        self.freedom = people - len(self._mass) - int(kept.sum())

    def __call__(self, targets: Matrix) -> Matrix:
        """Turn each row of `targets` into its residuals, in place."""
        self._centre(targets)
        if self._width:
            moments = sum((targets[:, part] * self.table.mass[part]) @ basis.T for part, basis in self._basis())
            fit = moments @ self._inverse
            for part, basis in self._basis():
                targets[:, part] -= fit @ basis
            self._centre(targets)
        return targets

    def _centre(self, rows: Matrix) -> None:
        for row in rows:
            means = self._totals(row) / self._mass
            for part in chunks(len(row)):
                row[part] -= means[self._stratum[part]] if len(means) > 1 else means

    def _totals(self, values: Matrix) -> FloatArray:
        totals = np.zeros(len(self._mass))
        for part in chunks(len(values)):
            if len(totals) > 1:
                np.add.at(totals, self._stratum[part], values[part] * self.table.mass[part])
            else:
                totals += values[part] @ self.table.mass[part]
        return totals

    def _basis(self) -> Iterator[tuple[slice, FloatArray]]:
        """The terms in runs of cells. The first runs are kept, and the rest made anew to spare memory."""
        for index, part in enumerate(chunks(len(self.table) * bool(self._width), _CHUNK)):
            terms = self._kept[index] if index in self._kept else np.array(self._terms(part))
            if index * _CHUNK * self._width < _MOST_KEPT:
                self._kept[index] = terms
            yield part, terms.astype(float)

    def _terms(self, part: slice) -> list[Matrix]:
        return _terms(self._features, [values[part] for values in self._values], self._people / 5)


def _levels(column: Column, people: int) -> int:
    """How many values a column has if it can form strata, and else 0."""
    if column.levels:
        return len(column.levels)
    if len(np.unique(column.values[:: len(column.values) // 5_000 + 1])) > 2_000:
        return 0
    distinct = len(np.unique(column.values))
    return distinct if distinct * _PEOPLE_A_VALUE <= people else 0


def _terms(features: Features, values: Sequence[FloatArray], most: float) -> list[Matrix]:
    """The columns, then their squares, products and bends, as far as `most` terms allow."""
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
