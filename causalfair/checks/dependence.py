"""How far two columns depend on each other given others: Shah and Peters's generalised covariance measure."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from causalfair.arrays import chunks
from causalfair.checks.residuals import Residualiser
from causalfair.graph import Independence
from causalfair.inference import Estimate, Linearised
from causalfair.learning import Folds, deal_folds, learn
from causalfair.learning.features import Features, Matrix
from causalfair.learning.threads import one_thread
from causalfair.progress import track
from causalfair.tables import Column, Table

_MOST_LABELS = 8
_FEWEST_FREE = 10
_ROUNDING = 1e-5  # of single precision, in standard deviations
_MOST_RETEST_CELLS = 24_000


@dataclass(frozen=True)
class Dependence:
    """Partial correlations between several functions of two columns. Independence makes them all zero.

    `gain` turns a correlation into a standardised coefficient of x on y.
    """

    statement: Independence
    correlations: Sequence[Estimate] = ()
    people: int = 0
    gain: float = 1.0
    lack: str = ""  # why it cannot be tested

    @property
    def strongest(self) -> Estimate:
        """The correlation that is most surely not zero."""
        return max(self.correlations, key=lambda found: abs(found.value) / (found.std_error or 1))

    def estimate(self, term: str) -> Estimate:
        """The strongest correlation, with an interval and a p-value that allow for its having been picked."""
        statement, tries = self.statement, len(self.correlations)
        extra = {"x": statement.x, "y": statement.y, "given": statement.given, "count": self.people}
        if self.lack:
            return Estimate.undefined(term, None, self.lack, **extra)
        best = self.strongest
        p_value = float(np.minimum(best.p_value * tries, 1))
        return replace(best, term=term, limits=lambda alpha: best.interval(alpha / tries), test=p_value, extra=extra)

    def reach(self, alpha: float) -> float:
        """The largest correlation that is still possible."""
        limits = (found.interval(alpha / len(self.correlations)) for found in self.correlations)
        return max(max(-low, high) for low, high in limits)

    def is_shown(self, alpha: float, least: float = 0.0) -> bool:
        """Whether some correlation is surely not zero, and larger than `least`."""
        level = alpha / max(len(self.correlations), 1)
        return any(found.p_value < level and abs(found.value) > least for found in self.correlations)


def measure_dependence(
    table: Table, statements: Sequence[Independence], *, seed: int, doubt: tuple[float, float] | None = None
) -> list[Dependence]:
    """Measure each statement on the rows that have all its columns.

    With `doubt`, a level and a size, a dependence that passes both is measured again after flexible cross-fitted
    models, since it may be what the fast regression left over.
    """
    has_blanks = {name: bool(column.blank.any()) for name, column in table.columns.items()}
    batches = defaultdict(list)
    for statement in statements:
        gappy = tuple(name for name in (statement.x, statement.y, *statement.given) if has_blanks[name])
        batches[statement.given, gappy].append(statement)
    found: dict[Independence, Dependence] = {}
    with one_thread():
        for (given, gappy), batch in track(batches.items(), "Testing statements", len(batches)):
            names = dict.fromkeys(name for statement in batch for name in (statement.x, statement.y, *given))
            part = table.with_only(table[name] for name in names)
            if gappy:
                part = part.take(~np.any([table[name].blank for name in gappy], axis=0))
            if part.people() < _FEWEST_FREE:
                found |= {each: Dependence(each, lack="too few rows have all these columns") for each in batch}
            else:
                found |= _Conditioning(part, given, seed).measure_all(batch, doubt)
    return [found[statement] for statement in statements]


class _Conditioning:
    """One conditioning set, with the residuals of the columns that have been asked about."""

    def __init__(self, table: Table, given: Sequence[str], seed: int) -> None:
        self.table, self.given, self.seed = table, given, seed
        self.residualise = Residualiser(table, given)
        self._residuals: dict[str, Matrix] = {}
        self._refitted: dict[tuple[str, int], Matrix] = {}

    def measure_all(
        self, statements: Sequence[Independence], doubt: tuple[float, float] | None
    ) -> dict[Independence, Dependence]:
        found, last_use = {}, {name: each for each in statements for name in (each.x, each.y)}
        for statement in statements:
            found[statement] = self.measure(statement, doubt)
            done = {name for name in (statement.x, statement.y) if last_use[name] == statement}
            self._residuals = {name: rows for name, rows in self._residuals.items() if name not in done}
            self._refitted = {key: row for key, row in self._refitted.items() if key[0] not in done}
        return found

    def measure(self, statement: Independence, doubt: tuple[float, float] | None) -> Dependence:
        people, free = self.table.people(), self.residualise.freedom
        if free < max(_FEWEST_FREE / 2, 0.05 * people):
            return Dependence(statement, people=people, lack="almost no two rows share the values held equal")
        for name in (statement.x, statement.y):
            if np.ptp(self.table[name].values) == 0:
                return Dependence(statement, people=people, lack=f"{name} has only one value")
        first, second = self.residuals(statement.x), self.residuals(statement.y)
        pairs = list(product(range(len(first)), range(len(second))))
        sizes = [[_size(self.table, row) for row in rows] for rows in (first, second)]
        correlations = [
            _correlation(self.table, first[i], second[j], sizes[0][i] * sizes[1][j], free) for i, j in pairs
        ]
        spreads = [own[0] for own in sizes]
        found = Dependence(statement, correlations, people, spreads[1] / spreads[0] if spreads[0] else 0.0)
        if doubt is None or self.residualise.exact:
            return found
        for index in sorted(range(len(pairs)), key=lambda index: -abs(correlations[index].value)):
            if correlations[index].p_value < doubt[0] / len(pairs) and abs(correlations[index].value) > doubt[1]:
                ends = self._refit(statement.x, pairs[index][0]), self._refit(statement.y, pairs[index][1])
                scale = math.prod(_size(self._folds.table, end) for end in ends)
                again = _correlation(self._folds.table, *ends, scale, free)
                # What the flexible models removed bounds what they may have missed.
                correlations[index] = replace(again, bias=max(abs(correlations[index].value) - abs(again.value), 0))
                if correlations[index].p_value < doubt[0] / len(pairs) and abs(again.value) > doubt[1]:
                    break
        return found

    def residuals(self, name: str) -> Matrix:
        """Residuals of a column's functions. For a number, the size of its residual finds U-shaped dependence."""
        if name not in self._residuals:
            functions, graded = _functions(self.table[name], self.table)
            residuals = self.residualise(functions)
            residuals[_largest(residuals) < 10 * _ROUNDING] = 0
            if graded and residuals.any():
                residuals = np.concatenate([residuals, self.residualise(np.abs(residuals))])
                residuals[_largest(residuals) < _ROUNDING] = 0
            self._residuals[name] = residuals
        return self._residuals[name]

    @cached_property
    def _folds(self) -> Folds:
        return deal_folds(self.table, seed=self.seed)

    def _refit(self, name: str, function: int) -> Matrix:
        if (name, function) not in self._refitted:
            folds = self._folds
            row, graded = _functions(self.table[name], self.table, slice(function, function + 1))
            target = (np.abs(self._refit(name, 0)) if graded and function else row[0][folds.source]).astype(float)
            columns = [folds.table[given] for given in self.given]
            expected = learn(folds.table, columns, target, seed=self.seed, most_cells=_MOST_RETEST_CELLS).held_out()
            self._refitted[name, function] = (target - expected).astype(np.float32)
        return self._refitted[name, function]


def _functions(column: Column, table: Table, which: slice = slice(None)) -> tuple[Matrix, bool]:
    """A column as rows of unit variance, and whether it is a number with more than two values."""
    if column.kind == "categorical":
        sizes = np.bincount(column.values.astype(np.intp), table.counts)
        commonest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_LABELS)][which]
        rows = np.empty((len(commonest), len(table)), dtype=np.float32)
        for row, level in zip(rows, commonest, strict=True):
            share = table.average(marks := column.values == level)
            row[:] = marks
            row /= math.sqrt(max(share * (1 - share), 0)) or 1
        return rows, False
    numeric, rows = Features([column], table.counts).numerics[0], np.empty((1, len(table)), dtype=np.float32)
    for part in chunks(len(table)):
        rows[0, part] = numeric.tamed(numeric.standardised(column.values[part]))
    rows -= table.average(rows[0])
    rows /= _size(table, rows[0]) / math.sqrt(table.mass.sum()) or 1
    return rows, not numeric.two_valued


def _largest(rows: Matrix) -> Matrix:
    return np.asarray(np.maximum(rows.max(axis=1), -rows.min(axis=1)))


def _size(table: Table, row: Matrix) -> float:
    return math.sqrt(sum(table.mass[part] @ np.square(row[part], dtype=float) for part in chunks(len(row))))


def _correlation(table: Table, first: Matrix, second: Matrix, scale: float, free: int) -> Estimate:
    """`scale` is the product of the two rows' sizes."""
    if scale == 0:
        return Estimate("", None, 0.0, 0.0, note="what is held equal fixes one of the two")
    products = np.multiply(first, second, dtype=float)
    value = float(table.mass @ products) / scale
    inflation = math.sqrt(table.counts.sum() / free)
    products -= value * scale / table.mass.sum()
    products *= inflation / scale
    robust = table.estimate("", None, Linearised(value, products), bounds=(-1, 1))
    # Where two rare labels never meet, the products alone would show no variance.
    least = inflation / math.sqrt(table.effective_size())
    return replace(robust, std_error=least, df=free) if robust.std_error < least else robust
