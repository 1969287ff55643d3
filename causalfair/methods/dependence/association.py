"""How far a column of labels, taken all together, is associated with another column.

The size is the root of Pillai's trace: the sum of squared correlations between whitened residuals. For one number it
is the partial correlation ratio, and for two columns of labels the root mean square contingency. Noise alone makes
each square positive, so the products of a person, or cluster, with itself are left out: a U-statistic.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.inference import Estimate, Sample
from causalfair.methods.dependence.residuals import Residualiser, TooManyLabelsError

type Residuals = Callable[[slice | IntArray], FloatArray]
"""For some cells, one row each. Every column has a weighted sum of squares of at most 1 over the table."""

_MOST_PAIRS_OF_LABELS = 4_000_000  # three matrices of this size are held; past it the statement is not estimable
_VALUES_AT_ONCE = 1 << 18
_FEWEST_AT_ONCE = 512  # cells
_NEARLY_NORMAL = 2_000  # non-centrality or degrees of freedom past which chi-square is slow and adds nothing


@dataclass(frozen=True, eq=False)
class Moments:
    """For each pair of residual columns: their correlation, and the sums of its units' squares and fourth powers."""

    correlations: FloatArray
    squares: FloatArray
    fourths: FloatArray

    @classmethod
    def of(cls, fit: Residualiser, first: Residuals, second: Residuals, shape: tuple[int, int]) -> Moments:
        if math.prod(shape) > _MOST_PAIRS_OF_LABELS:
            raise TooManyLabelsError
        table = fit.table
        factors = fit.variance_factors()
        sums, squares, fourths = np.zeros((3, *shape))
        for cells in _runs(table, max(_VALUES_AT_ONCE // max(shape), _FEWEST_AT_ONCE)):
            left, right = first(cells), second(cells)
            mass = table.mass[cells]
            sums += left.T @ (right * mass[:, None])
            factor = factors[fit.stratum[cells]]
            if table.clusters is None:
                counts = table.counts[cells][:, None]
                left = left**2
                right = right**2 * (factor * (mass / counts[:, 0]) ** 2)[:, None]
                squares += left.T @ (right * counts)
                fourths += (left**2).T @ (right**2 * counts)
                continue
            # A cluster is one unit, so its products are added up before they are squared.
            starts = np.flatnonzero(np.diff(table.clusters[cells], prepend=-1))
            for index, column in enumerate(right.T * (mass * np.sqrt(factor))):
                own = np.add.reduceat(left * column[:, None], starts) ** 2
                squares[:, index] += own.sum(axis=0)
                fourths[:, index] += (own**2).sum(axis=0)
        return cls(sums, squares, fourths)

    def column(self, index: int) -> Moments:
        return Moments(self.correlations[:, [index]], self.squares[:, [index]], self.fourths[:, [index]])

    def directions(self) -> tuple[FloatArray, FloatArray]:
        """The combinations of each side's columns that correlate most."""
        left, _, right = np.linalg.svd(self.correlations, full_matrices=False)
        return left[:, 0], right[0]

    def association(self, rank: int, people: float, redundancy: float) -> Association:
        """`rank` counts the correlations that are free, and `people` is the effective size."""
        # Where rare labels never meet, the products alone show no variance: equal variances give the floor.
        floor = rank / people**2
        # The U-statistic's null variance is twice the sum, over pairs of different units, of their squares' products.
        own = np.maximum(self.squares**2 - self.fourths, 0)
        variance = 2 * max(float(own.sum()), floor) * redundancy
        spread = np.sqrt(np.maximum(own, floor / own.size))
        # The degrees of freedom at which one chi-square has the skewness of this weighted sum of them.
        freedom = min(float((spread**2).sum() ** 3 / (spread**3).sum() ** 2), rank) / redundancy
        return Association(float((self.correlations**2 - self.squares).sum()), variance, freedom)


@dataclass(frozen=True)
class Association:
    """An unbiased `trace`, taken as a shifted and scaled chi-square with its null `variance` and skewness."""

    trace: float
    variance: float
    freedom: float

    def estimate(self, explained: float = 0.0) -> Estimate:
        """The root of the trace. What flexible models `explained` of it comes off, and bounds what they missed."""
        size = math.sqrt(max(self.trace, 0))
        # How far the root moves when the trace rises by its standard error, which stays finite at a size of 0.
        error = math.sqrt(size**2 + math.sqrt(self.variance + 4 * self._scale * size**2)) - size
        # Once for what the models explained, and once more for what they may have missed.
        left = max(size - 2 * explained, 0) ** 2 if explained else self.trace
        p_value = float(special.chdtrc(self.freedom, max(left / self._scale + self.freedom, 0)))
        value = min(max(size - explained, 0), 1)
        return Estimate("", None, value, error, limits=partial(self._limits, explained), test=p_value)

    @property
    def _scale(self) -> float:
        return math.sqrt(self.variance / (2 * self.freedom))

    def _limits(self, explained: float, alpha: float) -> tuple[float, float]:
        low = self._root(self.trace, 1 - alpha / 2) - 2 * explained
        # A trace below zero is sampling error, and must not bring the upper limit down.
        return min(max(low, 0), 1), min(self._root(max(self.trace, 0), alpha / 2), 1)

    def _root(self, trace: float, below: float) -> float:
        """The true size at which a trace as small as this one has the chance `below`."""
        excess = trace / self._scale
        freedom = self.freedom
        # Solve for the non-centrality, `shift`: the mean is freedom + shift, and the variance 2 freedom + 4 shift.
        if max(excess, freedom) > _NEARLY_NORMAL:
            z = float(special.ndtri(below))
            shift = excess + 2 * z**2 - z * math.sqrt(max(4 * excess + 4 * z**2 + 2 * freedom, 0))
        elif excess + freedom > 0 and special.chdtr(freedom, excess + freedom) > below:
            shift = float(special.chndtrinc(excess + freedom, freedom, below))
        else:
            shift = 0.0
        return math.sqrt(max(shift, 0) * self._scale)


def _runs(table: Sample, length: int) -> Iterator[slice | IntArray]:
    """The cells in runs of about this length. Clusters stay whole, each with its cells together."""
    if table.clusters is None:
        yield from chunks(len(table), length)
        return
    order = np.argsort(table.clusters, kind="stable")
    ordered = table.clusters[order]
    yield from np.split(order, np.setdiff1d(ordered.searchsorted(ordered[::length]), 0))
