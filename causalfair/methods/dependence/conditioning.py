"""Partial correlations of two columns under one conditioning set: Shah and Peters's generalised covariance measure."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.inference import Estimate, Linearised
from causalfair.inputs.tables import Column, Table
from causalfair.methods.dependence.association import Association, Moments
from causalfair.methods.dependence.residuals import LabelResiduals, Residualiser, count_levels
from causalfair.methods.learning import learn
from causalfair.methods.learning.features import Features, Matrix

VALUE, SIZE, BLANK, LABELS, CODES = "value", "size", "blank", "labels", "codes"
"""The aspects of a column: its value, its residual's size, being blank, its labels, or its numbers read as labels."""
MODIFIED = "modified"
"""A column's value times something that is held equal, which finds dependence that changes sign with that."""

_ROUNDING = 1e-5  # of single precision, in standard deviations
_FEWEST_CODES, _MOST_CODES = 4, 1_000  # a value and its size already tell three numbers apart
_MODIFIED_AT_ONCE = 16_384
_FIXED = Estimate("", None, 0.0, 0.0, note="what is held equal fixes one of the two")


@dataclass(frozen=True)
class Correlation:
    """Of one aspect of each column. `retest` measures it again after flexible models."""

    aspects: tuple[str, str]
    estimate: Estimate
    retest: Callable[[], Estimate]


class Conditioning:
    """One conditioning set, with the residuals of the columns that have been asked about."""

    def __init__(self, table: Table, given: Sequence[str], seed: int) -> None:
        self.table, self.given, self.seed = table, given, seed
        self.residualise = Residualiser(table, given)
        self._columns: dict[str, _Aspects] = {}

    def forget(self, names: Collection[str]) -> None:
        self._columns = {name: aspects for name, aspects in self._columns.items() if name not in names}

    def gain(self, x: str, y: str) -> float:
        """What turns the correlation of two values into a standardised coefficient of x on y."""
        first, second = (self._aspects(name).sizes.get(VALUE) for name in (x, y))
        return second / first if first and second is not None else 1.0

    def correlations(self, x: str, y: str) -> list[Correlation]:
        """Of every aspect of x with every aspect of y."""
        first, second = self._aspects(x), self._aspects(y)
        found = [
            Correlation(
                (one, other),
                self._correlation(
                    first.residuals[one], second.residuals[other], first.sizes[one] * second.sizes[other]
                ),
                partial(self._retest, first, one, second, other),
            )
            for one, other in product(first.residuals, second.residuals)
        ]
        found += self._modified(first, second)
        found += self._with_numbers(first, second)
        found += [replace(each, aspects=each.aspects[::-1]) for each in self._with_numbers(second, first)]
        if LABELS in (first.label_aspect, second.label_aspect) and first.labels and second.labels:
            shape = first.labels.size, second.labels.size
            moments = Moments.of(self.residualise, first.labels, second.labels, shape)
            found.append(self._association(moments, first, second, second.label_aspect))
        return found

    def flexible_residuals(self, values: FloatArray | Matrix) -> Matrix:
        """What neither held-out flexible models nor the fast regression explain."""
        target = values.astype(float)
        target -= learn(self.table, [self.table[name] for name in self.given], target, seed=self.seed).held_out()
        return np.asarray(self.residualise(target.astype(np.float32)[None])[0])

    def _aspects(self, name: str) -> "_Aspects":
        if name not in self._columns:
            self._columns[name] = _Aspects(self, self.table[name])
        return self._columns[name]

    @cached_property
    def _modifiers(self) -> Features:
        return Features([self.table[name] for name in self.given], self.table.counts)

    def _modifier_rows(self, part: slice) -> Matrix:
        values = [self.table[name].values[part] for name in self.given]
        return np.concatenate([self._modifiers.numbers(values).clip(-3, 3), self._modifiers.indicators(values)])

    def _modified(self, first: "_Aspects", second: "_Aspects") -> list[Correlation]:
        """The weighted covariance measure (Scheidegger et al. 2022), for the weight under which it is surest."""
        if not (self._modifiers and first.sizes.get(VALUE) and second.sizes.get(VALUE)):
            return []
        table, parts = self.table, list(chunks(len(self.table), _MODIFIED_AT_ONCE))
        products = first.residuals[VALUE] * second.residuals[VALUE]
        centres = sum(self._modifier_rows(part) @ table.mass[part] for part in parts) / table.mass.sum()
        sums, squares = np.zeros((2, len(centres)))
        for part in parts:
            weighted = (self._modifier_rows(part) - centres[:, None]) * products[part]
            sums += weighted @ table.mass[part]
            squares += np.square(weighted) @ table.mass[part]
        best = int(np.argmax(np.square(sums) / np.maximum(squares, 1e-300)))

        def measure(one: Matrix, other: Matrix) -> Estimate:
            weight = np.concatenate([self._modifier_rows(part)[best] for part in parts]) - np.float32(centres[best])
            weight /= _size(table, weight) / math.sqrt(table.mass.sum()) or 1
            return self._correlation(one * weight, other, _size(table, one) * _size(table, other))

        def retest() -> Estimate:
            again = measure(first.flexible(VALUE), second.flexible(VALUE))
            return _picked(replace(again, bias=max(abs(found.value) - abs(again.value), 0)), len(centres))

        found = measure(first.residuals[VALUE], second.residuals[VALUE])
        return [Correlation((VALUE, MODIFIED), _picked(found, len(centres)), retest)]

    def _with_numbers(self, labelled: "_Aspects", other: "_Aspects") -> list[Correlation]:
        if not labelled.labels or not other.residuals:
            return []
        moments = Moments.of(self.residualise, labelled.labels, other.scaled, (labelled.labels.size, len(other.sizes)))
        return [
            self._association(moments.column(index), labelled, other, aspect)
            for index, aspect in enumerate(other.residuals)
        ]

    def _association(self, moments: Moments, first: "_Aspects", second: "_Aspects", aspect: str) -> Correlation:
        sides = [first.labels] if aspect in second.residuals else [first.labels, second.labels]
        rank, aspects = math.prod(side.rank for side in sides if side), (first.label_aspect, aspect)
        if rank == 0 or second.sizes.get(aspect) == 0:
            return Correlation(aspects, _FIXED, lambda: _FIXED)
        redundancy = math.prod(side.redundancy for side in sides if side)
        found = moments.association(rank, self.table.effective_size(), redundancy)
        return Correlation(
            aspects, found.estimate(), partial(self._retest_labels, found, moments, first, second, aspect)
        )

    def _retest(self, first: "_Aspects", one: str, second: "_Aspects", other: str) -> Estimate:
        before = self._correlation(first.residuals[one], second.residuals[other]).value
        again = self._correlation(first.flexible(one), second.flexible(other))
        # What the flexible models removed bounds what they may have missed.
        return replace(again, bias=max(abs(before) - abs(again.value), 0))

    def _retest_labels(
        self, found: Association, moments: Moments, first: "_Aspects", second: "_Aspects", aspect: str
    ) -> Estimate:
        """Take off the association what flexible models explain of its strongest direction."""
        assert first.labels is not None
        left, right = moments.directions()
        before = abs(float(left @ moments.correlations @ right))
        unit = math.sqrt(self.table.mass.sum())
        if second.labels and aspect == second.label_aspect:
            other = self.flexible_residuals(unit * second.labels.scores(right))
        else:
            other = second.flexible(aspect)
        after = abs(self._correlation(self.flexible_residuals(unit * first.labels.scores(left)), other).value)
        # Further directions are taken to be explained in the same proportion.
        return found.estimate(max(before - after, 0) * max(math.sqrt(max(found.trace, 0)) / before, 1))

    def _correlation(self, first: Matrix, second: Matrix, scale: float | None = None) -> Estimate:
        """`scale` is the product of the two rows' sizes."""
        table, free = self.table, self.residualise.freedom
        scale = _size(table, first) * _size(table, second) if scale is None else scale
        if scale == 0:
            return _FIXED
        products = np.multiply(first, second, dtype=float)
        value = float(table.mass @ products) / scale
        inflation = math.sqrt(table.counts.sum() / free)
        products -= value * scale / table.mass.sum()
        products *= inflation / scale
        robust = table.estimate("", None, Linearised(value, products), bounds=(-1, 1))
        # Where two rare values never meet, the products alone would show no variance.
        least = inflation / math.sqrt(table.effective_size())
        return replace(robust, std_error=least, df=free) if robust.std_error < least else robust


class _Aspects:
    """The residuals of one column's aspects. The size of a number's residual finds U-shaped dependence."""

    def __init__(self, conditioning: Conditioning, column: Column) -> None:
        self._residualise, self._table, self._column = conditioning.residualise, conditioning.table, column
        self._refit, self._flexible = conditioning.flexible_residuals, dict[str, Matrix]()
        self.residuals: dict[str, Matrix] = {}
        self.label_aspect = LABELS if column.kind == "categorical" else CODES
        if self.label_aspect == CODES:
            numerics = Features([column], self._table.counts).numerics
            self._numeric = numerics[0] if numerics else None
            if np.nanmin(column.values) < np.nanmax(column.values):
                self._add(VALUE, self._raw(VALUE), 10 * _ROUNDING)
                if self._numeric and not self._numeric.two_valued and self.residuals[VALUE].any():
                    self._add(SIZE, self._size_of(self.residuals[VALUE]), _ROUNDING)
            if column.blank.any():
                self._add(BLANK, self._raw(BLANK), 10 * _ROUNDING)
        self.sizes = {aspect: _size(self._table, row) for aspect, row in self.residuals.items()}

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
        return np.column_stack([row[cells] / (self.sizes[aspect] or 1.0) for aspect, row in self.residuals.items()])

    def flexible(self, aspect: str) -> Matrix:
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
        sizes, blank = np.abs(residuals), self._column.blank
        if blank.any():
            sizes[blank] = self._table.mean(sizes, ~blank).value
        return sizes

    def _raw(self, aspect: str, *, centred: bool = True) -> Matrix:
        """With unit variance; or, uncentred, a yes or no as 1 or 0, for which the learners have better models."""
        column, table = self._column, self._table
        row = column.blank.astype(np.float32)
        if aspect == VALUE:
            assert self._numeric is not None
            for part in chunks(len(table)):
                row[part] = self._numeric.tamed(self._numeric.standardised(column.values[part]))
            if self._numeric.two_valued and not self._numeric.has_blanks and not centred:
                return np.asarray(row > row.min(), dtype=np.float32)
        if centred:
            row -= table.average(row)
            row /= _size(table, row) / math.sqrt(table.mass.sum()) or 1
        return row


def _picked(best: Estimate, tries: int) -> Estimate:
    """The best of several tries, with an interval and a p-value that allow for the choice."""
    return replace(best, limits=lambda alpha: best.interval(alpha / tries), test=min(best.p_value * tries, 1))


def _size(table: Table, row: Matrix) -> float:
    return math.sqrt(sum(table.mass[part] @ np.square(row[part], dtype=float) for part in chunks(len(row))))
