"""Columns of any kind as numbers that models can read. Missing is a value of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.errors import LimitError, listing
from causalfair.core.limits import MAX_FURTHER_LEVELS, MAX_LEVELS
from causalfair.inputs.tables import Column

# Features are stored one to a row, so that each is contiguous.
type Matrix = NDArray[np.float32]

FEW_LABELS = 16  # up to this many, labels get plain indicators; more get effects that are shrunk
_SUMMARY_CELLS = 20_000  # enough for quantiles and moments
_HEAD = 64  # values that are compared first, since most columns already differ there
# Indicators cost time and memory, so all columns share a budget, within limits for each.
_MOST_INDICATORS = 256
_INDICATORS_A_COLUMN = (8, 64)
_SCORE_QUANTILES = special.ndtr(np.linspace(-3, 3, 25))  # between which normal scores are interpolated
_KNOT_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])  # where a curve may bend, with a fifth of the people between two
# Past these, a few far values would rule a column's squares and products. A normal column has 0 and 3.
_MOST_SKEWNESS = 1
_MOST_KURTOSIS = 6
_MOST_DEVIATIONS = 5  # at which other columns are winsorised; a normal one hardly ever gets there


@dataclass(frozen=True, eq=False)
class Numeric:
    """A numeric, ordered or binary column, standardised."""

    position: int
    centre: float
    spread: float
    has_blanks: bool
    two_valued: bool
    knots: FloatArray  # on the scale of `bounded`
    normal_scores: tuple[FloatArray, FloatArray] | None  # for a skewed or long-tailed column

    def standardised(self, values: FloatArray) -> FloatArray:
        scaled = values - self.centre
        scaled /= self.spread
        scaled[np.isnan(scaled)] = 0
        return scaled

    def bounded(self, standardised: NDArray[np.floating[Any]]) -> NDArray[np.floating[Any]]:
        """A version that is safe to square: normal scores if the column is skewed or long-tailed, else winsorised."""
        if self.normal_scores is None:
            return standardised.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return np.asarray(np.interp(standardised, *self.normal_scores))


type Summaries = dict[str, tuple[FloatArray, Numeric]]


@dataclass(frozen=True, eq=False)
class Category:
    """A text column. Its commonest levels get indicators; `rare` says whether any are left without.

    Regressions read a column with more than a few labels as a factor instead, in which each has its own effect.
    """

    position: int
    size: int  # levels, and one more for missing
    indicated: IntArray
    rare: bool

    @property
    def is_factor(self) -> bool:
        return self.rare or len(self.indicated) >= FEW_LABELS

    def codes(self, values: FloatArray) -> IntArray:
        return np.fmin(values, self.size - 1).astype(np.intp)


class Features:
    """How to read some columns. It looks at no target, so one serves every fold.

    Constant and repeated columns are left out, and no feature depends on a column's origin or unit.
    """

    def __init__(self, columns: Sequence[Column], counts: FloatArray, known: Summaries | None = None) -> None:
        """`known` keeps the summaries of one table's columns from one model to the next."""
        self.numerics: list[Numeric] = []
        self.categories: list[Category] = []
        by_head: dict[bytes, list[Column]] = {}
        known = {} if known is None else known
        for position, column in enumerate(columns):
            # Adding 0.0 turns -0.0 into 0.0, so that equal values have equal bytes.
            kept = by_head.setdefault(np.nan_to_num(column.values[:_HEAD] + 0.0).tobytes(), [])
            if _is_constant(column.values) or any(_same(column.values, other.values) for other in kept):
                continue
            kept.append(column)
            if column.kind == "categorical":
                self.categories.append(_category(position, column, counts, len(columns)))
            else:
                if column.name not in known or known[column.name][0] is not column.values:
                    known[column.name] = column.values, _numeric(position, column.values, counts)
                self.numerics.append(replace(known[column.name][1], position=position))
        self.factors = sorted((each for each in self.categories if each.is_factor), key=lambda each: each.size)
        further = sum(factor.size - 1 for factor in self.factors[:-1])
        if further > MAX_FURTHER_LEVELS:
            names = listing(columns[factor.position].name for factor in self.factors[:-1])
            raise LimitError(
                f"Beside the column with most labels, a model can use {MAX_FURTHER_LEVELS:,} labels, and {names} "
                f"have {further:,}. Leave out an id, or merge rare labels."
            )

    def __bool__(self) -> bool:
        return bool(self.numerics or self.categories)

    def numbers(self, values: Sequence[FloatArray]) -> Matrix:
        """The standardised columns, then an indicator for each that has blanks."""
        with_blanks = [numeric for numeric in self.numerics if numeric.has_blanks]
        matrix = np.empty((len(self.numerics) + len(with_blanks), len(values[0])), dtype=np.float32)
        for row, numeric in enumerate(self.numerics):
            matrix[row] = numeric.standardised(values[numeric.position])
        for row, numeric in enumerate(with_blanks, start=len(self.numerics)):
            matrix[row] = np.isnan(values[numeric.position])
        return matrix

    def indicators(self, values: Sequence[FloatArray], *, of_factors: bool = True) -> Matrix:
        blocks = [
            category.indicated[:, None] == category.codes(values[category.position]).astype(np.int16)
            for category in self.categories
            if of_factors or not category.is_factor
        ]
        return np.concatenate([np.empty((0, len(values[0])), dtype=bool), *blocks]).astype(np.float32)


def _is_constant(values: FloatArray) -> bool:
    return _same(values, np.broadcast_to(values[:1], values.shape))


def _same(first: FloatArray, second: FloatArray) -> bool:
    return all(np.array_equal(first[:end], second[:end], equal_nan=True) for end in (_HEAD, None))


def _numeric(position: int, values: FloatArray, counts: FloatArray) -> Numeric:
    known = ~np.isnan(values)
    has_blanks = not known.all()
    if has_blanks:
        values, counts = values[known], counts[known]
    centre = float(counts @ values / counts.sum())
    squares = sum(counts[part] @ np.square(values[part] - centre) for part in chunks(len(values)))
    spread = float(np.sqrt(squares / counts.sum())) if np.ptp(values) else 1.0
    step = len(values) // _SUMMARY_CELLS + 1
    distinct, inverse = np.unique((values[::step] - centre) / spread, return_inverse=True)
    shares = np.bincount(inverse, counts[::step]) / counts[::step].sum()
    midranks = np.cumsum(shares) - shares / 2
    if len(distinct) <= 2:
        return Numeric(position, centre, spread, has_blanks, True, np.empty(0), None)
    knots = np.unique(distinct[np.searchsorted(np.cumsum(shares), _KNOT_QUANTILES + 1e-9)])
    knots = knots[(knots > distinct[0]) & (knots < distinct[-1])]
    skewness = shares @ (distinct**2 * distinct)
    kurtosis = shares @ (distinct**2) ** 2
    if abs(skewness) < _MOST_SKEWNESS and kurtosis < _MOST_KURTOSIS:
        return Numeric(position, centre, spread, has_blanks, False, knots, None)
    anchors = np.unique(np.searchsorted(np.cumsum(shares), _SCORE_QUANTILES))
    scores = distinct[anchors], special.ndtri(midranks[anchors])
    return Numeric(position, centre, spread, has_blanks, False, np.interp(knots, *scores), scores)


def _category(position: int, column: Column, counts: FloatArray, columns: int) -> Category:
    size = len(column.levels) + 1
    if size > MAX_LEVELS + 1:
        raise LimitError(
            f"Column {column.name!r} has {size - 1:,} different labels, and a model can use at most "
            f"{MAX_LEVELS:,}. If it is an id, leave it out; otherwise merge its rare labels."
        )
    sizes = np.bincount(np.fmin(column.values, size - 1).astype(np.intp), counts, size)
    commonest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    most = int(np.clip(_MOST_INDICATORS // columns, *_INDICATORS_A_COLUMN))
    # The commonest label is the baseline, and has no indicator.
    return Category(position, size, commonest[1 : most + 1].astype(np.int16), len(commonest) > most + 1)
