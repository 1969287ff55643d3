"""Standard errors from influence values, under counts, sampling weights and clusters."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks
from causalfair.core.inference.estimates import Estimate
from causalfair.core.protocols import Label


@dataclass(frozen=True, eq=False)
class Linearised:
    """A statistic with its first-order error: the sum over cells of `mass * influence`.

    Arithmetic between statistics of one sample applies the delta method.
    """

    value: float
    influence: FloatArray

    def _combine(
        self, other: Linearised | float, operation: Callable[[float, float], float], own_slope: float, slope: float
    ) -> Linearised:
        """The slopes are the operation's derivatives in this statistic and in the other."""
        influence = own_slope * self.influence
        if isinstance(other, Linearised):
            for part in chunks(len(influence)):
                influence[part] += slope * other.influence[part]
        return Linearised(float(operation(self.value, float(other))), influence)

    def __float__(self) -> float:
        return float(self.value)

    def __add__(self, other: Linearised | float) -> Linearised:
        return self._combine(other, operator.add, 1, 1)

    def __sub__(self, other: Linearised | float) -> Linearised:
        return self._combine(other, operator.sub, 1, -1)

    def __rsub__(self, other: float) -> Linearised:
        return self * -1 + other

    def __mul__(self, other: Linearised | float) -> Linearised:
        return self._combine(other, operator.mul, float(other), self.value)

    def __truediv__(self, other: Linearised | float) -> Linearised:
        divisor = float(other) or math.nan
        return self._combine(other, lambda value, _: value / divisor, 1 / divisor, -self.value / divisor**2)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample:
    """How cells stand for people: `counts` people each, with one sampling weight and one cluster a cell."""

    counts: FloatArray
    weights: FloatArray | None = None
    clusters: IntArray | None = None

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def mass(self) -> FloatArray:
        """The total sampling weight of each cell."""
        return self.counts if self.weights is None else self.counts * self.weights

    def people(self, where: BoolArray | None = None) -> int:
        """The number of people in the chosen cells, whatever their weights."""
        return round(float(self.counts.sum() if where is None else self.counts @ where))

    def effective_size(self, where: BoolArray | None = None) -> float:
        """Kish's effective number of people, which ignores clusters."""
        if self.weights is None:
            return self.people(where)
        mass = self.mass if where is None else self.mass * where
        return float(mass.sum() ** 2 / (mass @ self.weights)) if mass.any() else 0.0

    def mean(self, values: FloatArray | BoolArray, where: BoolArray | None = None) -> Linearised:
        """The weighted mean over the chosen cells; NaN if there are none."""
        chosen = np.ones(len(self), dtype=bool) if where is None else where
        total = self.total(chosen)
        influence = np.where(chosen, values, 0.0)
        if total == 0:
            return Linearised(math.nan, influence)
        value = float(self.mass @ influence) / total
        np.subtract(influence, value, out=influence, where=chosen)
        influence /= total
        return Linearised(value, influence)

    def total(self, values: NDArray[Any]) -> float:
        """The weighted sum. Values that are not doubles are widened a part at a time."""
        return float(sum(self.mass[part] @ values[part] for part in chunks(len(self))))

    def average(self, values: NDArray[Any]) -> float:
        """The weighted mean over all cells, without its error."""
        return self.total(values) / float(self.mass.sum())

    def spread(self, values: FloatArray | BoolArray, where: BoolArray | None = None) -> float:
        """The weighted standard deviation of the known values in the chosen cells."""
        known = ~np.isnan(values) if where is None else where & ~np.isnan(values)
        # The influence values of a mean are the deviations from it, over the total mass.
        mean = self.mean(values, known)
        total = self.total(known)
        return math.sqrt(total * (self.mass @ np.square(mean.influence, out=mean.influence))) if total else math.nan

    def quantiles(self, values: FloatArray, shares: ArrayLike) -> FloatArray:
        """For each share, the least of the known values at or below which that much of their mass lies."""
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        if len(order) == 0:
            return np.empty(0)
        ends = self.mass[order]
        np.cumsum(ends, out=ends)
        ends /= ends[-1]
        return np.asarray(values[order[ends.searchsorted(np.asarray(shares))]])

    def error(self, influence: FloatArray) -> tuple[float, float]:
        """The standard error and its degrees of freedom.

        The degrees of freedom count the people, or clusters, that effectively carry the variance, so that an
        estimate which rests on a few of them gets a wide interval. With one cluster the error is unknown: NaN.
        """
        if not influence.any():
            return 0.0, math.inf
        if self.clusters is None:
            copies, weights = self.counts, self.weights
            units = float(self.counts.sum())
        else:
            units = float(np.count_nonzero(np.bincount(self.clusters, influence != 0)))
            influence = np.bincount(self.clusters, self.mass * influence).astype(float, copy=False)
            copies, weights = np.ones(len(influence)), None
        if units < 2:
            return math.nan, 1.0
        # Scaled, so that fourth powers neither vanish nor overflow.
        scale = max(float(influence.max()), -float(influence.min())) or 1.0
        variance = fourths = 0.0
        for part in chunks(len(influence)):
            squares = influence[part] / scale
            if weights is not None:
                squares *= weights[part]
            variance += float(copies[part] @ np.square(squares, out=squares))
            fourths += float(copies[part] @ np.square(squares, out=squares))
        if fourths == 0:
            return 0.0, math.inf
        carrying_units = variance**2 / fourths  # Kish's effective number, of the squared influences
        return scale * math.sqrt(variance * units / (units - 1)), max(min(carrying_units, units - 1), 1.0)

    def estimate(self, term: str, group: Label, statistic: Linearised, floor: float = 0.0, **fields: Any) -> Estimate:
        """Turn a statistic of this sample into a row of a result; `fields` go to `Estimate`.

        `floor` is further error that the influence values cannot show, as when a rare event has not occurred.
        """
        if math.isnan(statistic.value):
            return Estimate(term, group, math.nan, **fields)
        error, df = self.error(statistic.influence)
        total = math.hypot(error, floor)
        if error > 0:
            df *= (total / error) ** 4  # Satterthwaite's rule, with the floor taken as known
        return Estimate(term, group, statistic.value, total, df, **fields)
