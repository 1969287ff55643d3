"""Removing from many columns at once whatever a conditioning set explains."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.inputs.tables import Column, Table, rank_rows
from causalfair.methods.learning.features import Features, Matrix
from causalfair.methods.least_squares import gram_matrix, principal_axes, pseudo_inverse

_PEOPLE_A_VALUE = 5  # for whole numbers to be read as strata
_MOST_STRATA_OF_A_NUMBER = 2_000  # distinct values in a preview, past which a number is taken as continuous
_PREVIEW_CELLS = 5_000
_UNITS_A_STRATUM = 3  # the least on average: each stratum's mean takes one unit's freedom
_PEOPLE_A_TERM = 5  # the least, so that the smooth terms leave most of the freedom
_CLUSTERS_A_STRATUM = 1.05  # on average; with fewer, hardly a stratum compares two clusters
_LARGE_CLUSTER = 20  # people; larger ones still leave room for strata within them
_MOST_INTERACTING = 8  # what further products would explain is left to the retest with flexible models
_MOST_INDICATORS = 2_000  # outside the strata; past this the statement is not estimable
_MOST_ROTATED = 300  # labels; rotating costs their square for every row
_CHUNK = 8_192
_MOST_KEPT = 4_000_000  # values of the terms
_ROUNDING = 1e-6  # the share of a variance that single precision leaves
_COLLINEAR = 1e-9  # a combination of standardised terms with less variance than this is taken as constant
_COLLINEAR_LABELS = 100 * _ROUNDING  # the same for labels' residuals, whose rounding errors add up


class TooManyLabelsError(Exception):
    """A statement would need more memory than a check may take."""


class Residualiser:
    """Least squares within strata. Discrete columns form the strata; the others enter by splines and products.

    Every label has an effect. `freedom` is the number of people left once the fit has taken its share, and `exact`
    says that every conditioning column is in the strata, so that nothing was approximated.
    """

    def __init__(self, table: Table, given: Sequence[str]) -> None:
        self.table = table
        self._people = table.people()
        self.stratum, smooth = _stratify(table, given)
        self.stratum_mass = np.bincount(self.stratum, table.mass)
        self.exact = not smooth
        self._labels = [table.cells([column.name]) for column in smooth if column.kind == "categorical"]
        if sum(len(examples) for _, examples in self._labels) > _MOST_INDICATORS:
            raise TooManyLabelsError
        numbers = [column for column in smooth if column.kind != "categorical"]
        self._features = Features(numbers, table.counts)
        self._values = [column.values for column in numbers]
        self.width = len(self.terms(slice(1)))
        self._kept: dict[int, Matrix] = {}
        gram = np.zeros((self.width, self.width))
        self.sums = np.zeros((self.width, len(self.stratum_mass)))  # of each term in each stratum
        for part, basis in self.basis():
            mass = table.mass[part]
            gram += gram_matrix(basis, mass)
            for total, row in zip(self.sums, basis, strict=True):
                np.add.at(total, self.stratum[part], row * mass)
        # Centring the terms within strata is the same as giving each stratum an effect (Frisch, Waugh and Lovell).
        within = gram - self.sums / self.stratum_mass @ self.sums.T
        self.inverse, rank = pseudo_inverse(within, floor=_COLLINEAR * table.mass.sum())
        self.freedom = self._people - len(self.stratum_mass) - rank

    def __call__(self, targets: Matrix) -> Matrix:
        """Turn each row of `targets` into its residuals, in place."""
        self._centre(targets)
        if self.width:
            moments = sum((targets[:, part] * self.table.mass[part]) @ basis.T for part, basis in self.basis())
            fit = np.asarray(moments) @ self.inverse
            for part, basis in self.basis():
                targets[:, part] -= fit @ basis
            self._centre(targets)
        return targets

    def fixes_clusters(self) -> bool:
        """Whether nearly every stratum lies within one cluster, so that clusters cannot be compared."""
        if self.table.clusters is None:
            return False
        pairs = len(rank_rows([self.stratum, self.table.clusters], len(self.table))[1])
        return pairs < _CLUSTERS_A_STRATUM * len(self.stratum_mass)

    def variance_factors(self) -> FloatArray:
        """For each stratum, how far squared residuals understate a variance, because the fit took its share."""
        people = np.bincount(self.stratum, self.table.counts)
        return np.asarray(people / np.maximum(people - 1, 1) * (self._people - len(people)) / self.freedom)

    def basis(self) -> Iterator[tuple[slice, FloatArray]]:
        """The terms in runs of cells. The first runs are kept, and the rest made anew to spare memory."""
        if self.width == 0:
            return
        for index, part in enumerate(chunks(len(self.table), _CHUNK)):
            terms = self._kept[index] if index in self._kept else self.terms(part)
            if index * _CHUNK * self.width < _MOST_KEPT:
                self._kept[index] = terms
            yield part, terms.astype(float)

    def terms(self, cells: slice | IntArray) -> Matrix:
        """One row for each term outside the strata."""
        rows: list[Matrix] = []
        if self._features:
            rows = _smooth_terms(
                self._features, [values[cells] for values in self._values], self._people / _PEOPLE_A_TERM
            )
        for codes, examples in self._labels:
            rows.extend(np.arange(1, len(examples))[:, None] == codes[cells])
        return np.array(rows, dtype=np.float32)

    def _centre(self, rows: Matrix) -> None:
        """Take each stratum's mean off each row, in place."""
        for row in rows:
            means = self._totals(row) / self.stratum_mass
            for part in chunks(len(row)):
                row[part] -= means[self.stratum[part]] if len(means) > 1 else means

    def _totals(self, values: Matrix) -> FloatArray:
        totals = np.zeros(len(self.stratum_mass))
        for part in chunks(len(values)):
            if len(totals) > 1:
                np.add.at(totals, self.stratum[part], values[part] * self.table.mass[part])
            else:
                totals += values[part] @ self.table.mass[part]
        return totals


def _stratify(table: Table, given: Sequence[str]) -> tuple[IntArray, list[Column]]:
    """Each cell's stratum, and the columns for which the strata have no room."""
    units = table.people()
    if table.clusters is not None:
        # A number that is the same throughout a cluster must not pass for a stratum of many people.
        units = max(len(np.unique(table.clusters)), units // _LARGE_CLUSTER)
    sizes = {name: count_levels(table[name], units) for name in given}
    stratum: IntArray = np.zeros(len(table), dtype=np.int32)
    others = []
    # Text goes first, since it has no other exact form; the column with most labels leads.
    for name in sorted(given, key=lambda name: (table[name].kind != "categorical", -sizes[name])):
        if sizes[name]:
            finer, examples = rank_rows([stratum, table[name].values], len(table))
            leads = table[name].kind == "categorical" and not stratum.any()
            if leads or len(examples) <= units / _UNITS_A_STRATUM:
                stratum = finer
                continue
        others.append(table[name])
    return stratum, others


class LabelResiduals:
    """The residuals of one indicator a label, whitened, and made for a few cells at a time.

    Very many labels are only scaled. Their residuals then stay correlated, which multiplies the variance of a sum of
    their squares by at most `redundancy`.
    """

    def __init__(self, residualiser: Residualiser, codes: IntArray) -> None:
        self._fit = residualiser
        self.codes = codes
        self.size = int(codes.max()) + 1
        mass = residualiser.table.mass
        totals = np.bincount(codes, mass)
        # The mass of each label in each stratum, and its share of the stratum.
        joint = sparse.csr_array((mass, (residualiser.stratum, codes)), (len(residualiser.stratum_mass), self.size))
        self._shares = sparse.csr_array(joint / residualiser.stratum_mass[:, None])
        # The products of the terms, centred within strata, with each label's indicator.
        moments = -(residualiser.sums @ self._shares)
        for part, basis in residualiser.basis():
            for total, row in zip(moments, basis * mass[part], strict=True):
                total += np.bincount(codes[part], row, self.size)
        self._slopes = residualiser.inverse @ moments
        # The share of each indicator's sum of squares that the strata and the terms leave.
        left = 1 - ((joint * self._shares).sum(axis=0) + (moments * self._slopes).sum(axis=0)) / totals
        free = left > _ROUNDING
        self._scale = np.where(free, 1 / np.sqrt(totals * np.maximum(left, _ROUNDING)), 0.0)
        self._rotation: FloatArray | None = None
        self.rank = int(free.sum())
        self.redundancy = 1.0
        if self.size <= _MOST_ROTATED:
            covariance = np.diag(totals) - (joint.T @ self._shares).toarray() - moments.T @ self._slopes
            variances, axes = principal_axes(covariance * self._scale * self._scale[:, None], floor=_COLLINEAR_LABELS)
            # The symmetric root keeps each coordinate near its own label, and so nearly independent of the others.
            self._rotation = self._scale[:, None] * ((axes / np.sqrt(variances)) @ axes.T)
            self.rank = len(variances)
        elif self.rank:
            self.redundancy += float(np.minimum(1 / left[free] - 1, 1).mean())

    def __call__(self, cells: slice | IntArray) -> FloatArray:
        """One row a cell and one column a label."""
        fit = self._fit
        strata, place = np.unique(fit.stratum[cells], return_inverse=True)
        means = (fit.sums[:, strata] / fit.stratum_mass[strata]).T @ self._slopes
        residuals = (means - self._shares[strata].toarray())[place]
        residuals[np.arange(len(place)), self.codes[cells]] += 1
        if fit.width:
            residuals -= fit.terms(cells).T @ self._slopes
        return np.asarray(residuals * self._scale if self._rotation is None else residuals @ self._rotation)

    def scores(self, direction: FloatArray) -> FloatArray:
        """The function of the label, for each cell, whose residual lies along a direction of the whitened ones."""
        by_label: FloatArray = self._scale * direction if self._rotation is None else self._rotation @ direction
        return by_label.take(self.codes)


def count_levels(column: Column, people: int) -> int:
    """How many values a column has if it can form strata, and else 0."""
    if column.levels:
        return len(column.levels)
    if len(np.unique(column.values[:: len(column.values) // _PREVIEW_CELLS + 1])) > _MOST_STRATA_OF_A_NUMBER:
        return 0
    distinct = len(np.unique(column.values))
    return distinct if distinct * _PEOPLE_A_VALUE <= people else 0


def _smooth_terms(features: Features, values: Sequence[FloatArray], most: float) -> list[Matrix]:
    """The columns, then their squares, products and bends, as far as `most` terms allow."""
    numbers = features.numbers(values)
    bounded = [numeric.bounded(row) for numeric, row in zip(features.numerics, numbers, strict=False)]
    many_valued = [(each, row) for each, row in zip(features.numerics, bounded, strict=True) if not each.two_valued]
    leading = bounded[:_MOST_INTERACTING]
    normal_scores = [row for numeric, row in many_valued if numeric.normal_scores is not None]
    blocks = [
        normal_scores + [row * row for _, row in many_valued],
        (first * second for index, first in enumerate(leading) for second in leading[:index]),
        (np.abs(row - knot) for numeric, row in many_valued for knot in numeric.knots),
    ]
    rows = list(numbers)
    for block in blocks:
        more = [row.astype(np.float32) for row in block]
        if len(rows) + len(more) <= most:
            rows += more
    return rows
