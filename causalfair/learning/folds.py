"""Dealing people into folds and samples. The people of one cell go their separate ways."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from causalfair.arrays import FloatArray, IntArray
from causalfair.errors import DataError
from causalfair.tables import Table

_MOST_DRAWN_EXACTLY = 10**9 - 1  # numpy's limit for drawing without replacement


@dataclass(frozen=True, eq=False)
class Folds:
    """A table whose every cell lies in one fold. `source` gives each cell's place in the table that was dealt."""

    table: Table
    fold: IntArray
    source: IntArray
    size: int
    seed: int


def generator(seed: int, *stream: int) -> np.random.Generator:
    """Random numbers for the user's seed. Different `stream` numbers give independent draws."""
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise DataError(f"seed={seed!r} must be a whole number, 0 or more.")
    # The constant keeps these draws apart from a user's own simulation with the same seed.
    return np.random.default_rng([seed, 0xFA12, *stream])


def draw_people(counts: FloatArray, size: int, rng: np.random.Generator) -> FloatArray:
    """How many people of each cell a simple random sample of `size` holds."""
    total = counts.sum()
    if size >= total:
        return counts
    whole = counts.astype(np.int64)
    if total > _MOST_DRAWN_EXACTLY:
        return rng.binomial(whole, size / total).astype(float)
    method = "count" if total <= 4 * len(counts) else "marginals"
    return rng.multivariate_hypergeometric(whole, size, method=method).astype(float)


def deal_folds(table: Table, *, seed: int, size: int = 3, strata: IntArray | None = None) -> Folds:
    """Deal people at random into `size` folds, evenly within each stratum. Clusters stay whole."""
    rng = generator(seed)
    cells = np.arange(len(table))
    if table.clusters is not None:
        present, cluster = np.unique(table.clusters, return_inverse=True)
        return Folds(table, (rng.permutation(len(present)) % size)[cluster], cells, size, seed)

    dealt = np.zeros((len(table), size), dtype=np.min_scalar_type(int(table.counts.max(initial=1))))
    start = 0
    for members in [cells] if strata is None else (cells[strata == stratum] for stratum in np.unique(strata)):
        left = table.counts[members]
        people = round(float(left.sum()))
        for turn in range(size):
            # Each stratum's odd people start where the last one's ended, so that small strata spread out.
            share = people - turn + size - 1
            drawn = left if turn == size - 1 else draw_people(left, share // size, rng)
            dealt[members, (start + turn) % size] = drawn
            left = left - drawn
        start += people
    source, fold = np.nonzero(dealt)
    split = table if len(source) == len(table) else table.take(source, dealt[source, fold].astype(float))
    return Folds(split, fold.copy(), source.copy(), size, seed)
