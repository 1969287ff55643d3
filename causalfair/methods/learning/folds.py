"""Dealing people into folds and samples. The people of one cell go their separate ways."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Table

_SPARSE_CELLS = 4  # people a cell, up to which numpy draws faster person by person than cell by cell
_MOST_DRAWN_EXACTLY = 10**9 - 1  # numpy's limit for drawing without replacement


@dataclass(frozen=True, eq=False)
class Folds:
    """A table whose every cell lies in one fold. `source` gives each cell's place in the table that was dealt."""

    table: Table
    fold: IntArray
    source: IntArray | slice
    size: int
    seed: int


def draw_people(counts: FloatArray, size: int, rng: np.random.Generator) -> FloatArray:
    """How many people of each cell a simple random sample of `size` holds."""
    total = counts.sum()
    if size >= total:
        return counts
    if len(parts := list(chunks(len(counts)))) > 1:
        # First how many come from each chunk, then who they are, so that memory stays small.
        sizes = draw_people(np.add.reduceat(counts, [part.start for part in parts]), size, rng)
        drawn = np.empty(len(counts))
        for part, own in zip(parts, sizes, strict=True):
            drawn[part] = draw_people(counts[part], int(own), rng)
        return drawn
    whole = counts.astype(np.int64)
    if total > _MOST_DRAWN_EXACTLY:
        return rng.binomial(whole, size / total).astype(float)
    few = total <= _SPARSE_CELLS * len(counts)
    return rng.multivariate_hypergeometric(whole, size, method="count" if few else "marginals").astype(float)


def deal_people(
    counts: FloatArray, size: int, rng: np.random.Generator, strata: IntArray | BoolArray | None = None
) -> NDArray[np.unsignedinteger[Any]]:
    """How many people of each cell go to each of `size` folds, evenly within each stratum."""
    dealt = np.zeros((len(counts), size), dtype=np.min_scalar_type(int(counts.max(initial=1))))
    start = 0
    for members in [slice(None)] if strata is None else (strata == stratum for stratum in np.unique(strata)):
        left = counts[members]
        people = round(float(left.sum()))
        for turn in range(size):
            # Each stratum's odd people start where the last one's ended, so that small strata spread out.
            share = (people - turn + size - 1) // size
            drawn = left if turn == size - 1 else draw_people(left, share, rng)
            dealt[members, (start + turn) % size] = drawn
            left = left - drawn
        start += people
    return dealt


def deal_folds(table: Table, *, seed: int, size: int = 3, strata: IntArray | BoolArray | None = None) -> Folds:
    """Deal people at random into `size` folds, evenly within each stratum. Clusters stay whole."""
    if table.clusters is not None:
        return deal_units(table, np.unique(table.clusters, return_inverse=True)[1], seed=seed, size=size)
    dealt = deal_people(table.counts, size, generator(seed, Stream.FOLDS), strata)
    if np.count_nonzero(dealt) == len(table):  # no cell was split, so the table needs no copy
        return Folds(table, dealt.argmax(axis=1).astype(np.int8), slice(None), size, seed)
    source, fold = np.nonzero(dealt)
    split = table.take(source, dealt[source, fold].astype(float))
    return Folds(split, fold.astype(np.int8), source.astype(np.int32), size, seed)


def deal_units(table: Table, unit: IntArray, *, seed: int, size: int = 3) -> Folds:
    """Deal whole units, numbered from 0, into folds. No cell is split."""
    fold = (generator(seed, Stream.FOLDS).permutation(unit.max(initial=0) + 1) % size).astype(np.int8)[unit]
    return Folds(table, fold, slice(None), size, seed)
