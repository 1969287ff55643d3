"""Partial correlations of two columns under one conditioning set: Shah and Peters's generalised covariance measure."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product

import numpy as np

from causalfair.core.arrays import FloatArray, chunks
from causalfair.core.inference import Estimate, Linearised
from causalfair.inputs.tables import Table
from causalfair.methods.dependence.aspects import LABELS, MODIFIED, VALUE, Aspects, weighted_norm
from causalfair.methods.dependence.association import Association, Moments
from causalfair.methods.dependence.residuals import Residualiser
from causalfair.methods.learning import learn
from causalfair.methods.learning.features import Features, Matrix

_MOST_DEVIATIONS = 3  # at which a modifier is winsorised, so that a few far rows do not carry the covariance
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
        self.table = table
        self.given = given
        self.seed = seed
        self.residualise = Residualiser(table, given)
        self._columns: dict[str, Aspects] = {}

    def forget(self, names: Collection[str]) -> None:
        self._columns = {name: aspects for name, aspects in self._columns.items() if name not in names}

    def gain(self, x: str, y: str) -> float:
        """What turns the correlation of two values into a standardised coefficient of x on y."""
        first, second = (self._aspects(name).norms.get(VALUE) for name in (x, y))
        return second / first if first and second is not None else 1.0

    def correlations(self, x: str, y: str) -> list[Correlation]:
        """Of every aspect of x with every aspect of y."""
        first, second = self._aspects(x), self._aspects(y)
        found = []
        for one, other in product(first.residuals, second.residuals):
            scale = first.norms[one] * second.norms[other]
            estimate = self._correlation(first.residuals[one], second.residuals[other], scale)
            found.append(Correlation((one, other), estimate, partial(self._retest, first, one, second, other)))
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

    def _aspects(self, name: str) -> Aspects:
        if name not in self._columns:
            self._columns[name] = Aspects(self.table[name], self.residualise, self.flexible_residuals)
        return self._columns[name]

    @cached_property
    def _modifiers(self) -> Features:
        return Features([self.table[name] for name in self.given], self.table.counts)

    def _modifier_rows(self, part: slice) -> Matrix:
        values = [self.table[name].values[part] for name in self.given]
        return np.concatenate(
            [
                self._modifiers.numbers(values).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS),
                self._modifiers.indicators(values),
            ]
        )

    def _modified(self, first: Aspects, second: Aspects) -> list[Correlation]:
        """The weighted covariance measure (Scheidegger et al. 2022), for the weight under which it is surest."""
        if not (self._modifiers and first.norms.get(VALUE) and second.norms.get(VALUE)):
            return []
        table = self.table
        parts = list(chunks(len(table), _MODIFIED_AT_ONCE))
        products = first.residuals[VALUE] * second.residuals[VALUE]
        totals = [self._modifier_rows(part) @ table.mass[part] for part in parts]
        centres = np.sum(totals, axis=0) / table.mass.sum()
        sums, squares = np.zeros((2, len(centres)))
        for part in parts:
            weighted = (self._modifier_rows(part) - centres[:, None]) * products[part]
            sums += weighted @ table.mass[part]
            squares += np.square(weighted) @ table.mass[part]
        best = int(np.argmax(np.square(sums) / np.maximum(squares, 1e-300)))

        def measure(one: Matrix, other: Matrix) -> Estimate:
            weight = np.concatenate([self._modifier_rows(part)[best] for part in parts]) - np.float32(centres[best])
            weight /= weighted_norm(table, weight) / math.sqrt(table.mass.sum()) or 1
            return self._correlation(one * weight, other, weighted_norm(table, one) * weighted_norm(table, other))

        def retest() -> Estimate:
            again = measure(first.flexible(VALUE), second.flexible(VALUE))
            return _bonferroni(replace(again, bias=max(abs(found.value) - abs(again.value), 0)), len(centres))

        found = measure(first.residuals[VALUE], second.residuals[VALUE])
        return [Correlation((VALUE, MODIFIED), _bonferroni(found, len(centres)), retest)]

    def _with_numbers(self, labelled: Aspects, other: Aspects) -> list[Correlation]:
        """The association of one column's labels with each numeric aspect of the other."""
        if not labelled.labels or not other.residuals:
            return []
        moments = Moments.of(self.residualise, labelled.labels, other.scaled, (labelled.labels.size, len(other.norms)))
        return [
            self._association(moments.column(index), labelled, other, aspect)
            for index, aspect in enumerate(other.residuals)
        ]

    def _association(self, moments: Moments, first: Aspects, second: Aspects, aspect: str) -> Correlation:
        sides = [first.labels] if aspect in second.residuals else [first.labels, second.labels]
        rank = math.prod(side.rank for side in sides if side)
        aspects = (first.label_aspect, aspect)
        if rank == 0 or second.norms.get(aspect) == 0:
            return Correlation(aspects, _FIXED, lambda: _FIXED)
        redundancy = math.prod(side.redundancy for side in sides if side)
        found = moments.association(rank, self.table.effective_size(), redundancy)
        return Correlation(
            aspects, found.estimate(), partial(self._retest_labels, found, moments, first, second, aspect)
        )

    def _retest(self, first: Aspects, one: str, second: Aspects, other: str) -> Estimate:
        before = self._correlation(first.residuals[one], second.residuals[other]).value
        again = self._correlation(first.flexible(one), second.flexible(other))
        # What the flexible models removed bounds what they may have missed.
        return replace(again, bias=max(abs(before) - abs(again.value), 0))

    def _retest_labels(
        self, found: Association, moments: Moments, first: Aspects, second: Aspects, aspect: str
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
        """`scale` is the product of the two rows' norms."""
        table = self.table
        free = self.residualise.freedom
        scale = weighted_norm(table, first) * weighted_norm(table, second) if scale is None else scale
        if scale == 0:
            return _FIXED
        products = np.multiply(first, second, dtype=float)
        value = float(table.mass @ products) / scale
        # The products become influence values in place, enlarged for the freedom that the regression took.
        inflation = math.sqrt(table.counts.sum() / free)
        products -= value * scale / table.mass.sum()
        products *= inflation / scale
        robust = table.estimate("", None, Linearised(value, products), bounds=(-1, 1))
        # Where two rare values never meet, the products alone would show no variance.
        least = inflation / math.sqrt(table.effective_size())
        return replace(robust, std_error=least, df=free) if robust.std_error < least else robust


def _bonferroni(best: Estimate, tries: int) -> Estimate:
    """The best of several tries, with an interval and a p-value that allow for the choice."""
    return replace(best, limits=lambda alpha: best.interval(alpha / tries), test=min(best.p_value * tries, 1))
