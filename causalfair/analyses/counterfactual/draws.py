"""Random numbers for the rows of a table that do not depend on the rows' order."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import count, islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import rank_rows
from causalfair.inputs.tables.columns import spelling

_BATCH: ContextVar[tuple[int, ...]] = ContextVar("batch", default=())


@contextmanager
def batch_draws(batch: tuple[int, ...]) -> Iterator[None]:
    """Give one batch of a table draws of its own, even those made by an adapter inside a user's model.

    Copies of a row would otherwise repeat their draws in every batch, and count as more people than they are worth.
    """
    token = _BATCH.set(batch)
    try:
        yield
    finally:
        _BATCH.reset(token)


class RowDraws:
    """Draws that follow from a row's values and from how many copies of it came before."""

    def __init__(self, frame: pd.DataFrame, seed: int) -> None:
        self._frame, self._seed = frame, seed

    def __call__(self, stream: int) -> FloatArray:
        """One uniform number a row. Different streams are independent."""
        salt = generator(self._seed, Stream.ROW_DRAWS, stream, *_BATCH.get()).integers(2**63, dtype=np.uint64)
        uniform = np.empty(len(self._frame))
        for part in chunks(len(uniform)):
            uniform[part] = pd.util.hash_array(self._keys[part] ^ salt) / 2.0**64
        return uniform

    @cached_property
    def _keys(self) -> NDArray[np.uint64]:
        """A hash of each row, plus the number of its earlier copies."""
        keys = np.empty(len(self._frame), dtype=np.uint64)
        for part in chunks(len(keys)):
            keys[part] = pd.util.hash_pandas_object(self._frame.iloc[part].apply(_plain), index=False)
        kind, examples = rank_rows([keys], len(keys))
        if len(examples) < len(keys):
            order = np.argsort(kind, kind="stable")
            sizes = np.bincount(kind)
            first = np.cumsum(sizes) - sizes
            for part in chunks(len(keys)):
                rows = order[part]
                keys[rows] += (part.start + np.arange(len(rows)) - first[kind[rows]]).astype(np.uint64)
        return keys


def draws_by_id(ids: pd.Series, seed: int, stream: int) -> FloatArray:
    """One uniform number a row, which follows from its id alone. 7, 7.0 and "7" are the same person."""
    codes, distinct = pd.factorize(ids)
    keys = pd.util.hash_array(np.array([spelling(label) for label in distinct.tolist()], dtype=object))
    salt = generator(seed, Stream.ROW_DRAWS, stream).integers(2**63, dtype=np.uint64)
    return np.asarray((pd.util.hash_array(keys ^ salt) / 2.0**64)[codes])


def lattice(person: IntArray, draw: int, draws: int, *, seed: int, stream: int) -> FloatArray:
    """One uniform number a person, spread evenly over neighbouring people and over each one's `draws`.

    The seed shifts the whole lattice at random, so each number is uniform and streams are independent, but a mean
    over people varies far less than with separate draws (Cranley and Patterson 1976).
    """
    rng = generator(seed, Stream.LATTICE, stream)
    shift = rng.random() + rng.permutation(draws)[draw] / draws
    # Roots of numbers without a square factor stay evenly spread together, and with a step of 1 / draws.
    step = math.sqrt(_square_free(stream)) / draws
    return np.asarray((person * step + shift) % 1)


def _square_free(index: int) -> int:
    numbers = (n for n in count(2) if all(n % factor**2 for factor in range(2, math.isqrt(n) + 1)))
    return next(islice(numbers, index, None))


def _plain(column: pd.Series) -> pd.Series:
    """Equal numbers hash alike whatever their type, and text is hashed once for each label."""
    return column.astype(float if column.dtype.kind in "biuf" else "category")
