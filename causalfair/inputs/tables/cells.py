"""Numbering the distinct rows of some columns, in an order that depends on their ranks alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.core.arrays import IntArray, chunks

_SMALL_RANGE = 1 << 16  # a lookup table of this length costs next to nothing


def rank_rows(columns: Iterable[NDArray[Any]], length: int) -> tuple[IntArray, IntArray]:
    """Each row's number among the sorted distinct rows, and one row that stands for each number.

    Missing values are equal to each other and sort last.
    """
    key: IntArray = np.zeros(length, dtype=np.int32)
    span = 1
    examples = None  # kept only while the key is compact
    for values in columns if length else ():
        if examples is not None and _settles(key, examples, values):
            continue
        codes, size = _ranks(values)
        span *= size
        examples = None
        key = key.astype(np.int32 if span < 2**31 else np.int64, copy=False)
        key *= size
        key += codes
        del codes
        if span > max(length, _SMALL_RANGE):
            key, examples = _compact(key, span)
            span = len(examples)
            if span == length:
                break
    return _compact(key, span) if examples is None else (key, examples)


def _settles(key: IntArray, examples: IntArray, values: NDArray[Any]) -> bool:
    """Whether rows with the same key all have the same value."""
    return all(np.array_equal(values[examples[key[part]]], values[part], equal_nan=True) for part in chunks(len(key)))


def _ranks(values: NDArray[Any]) -> tuple[IntArray, int]:
    """Order-preserving codes and a bound on them. Small whole numbers need no sort."""
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if not (high - low < _SMALL_RANGE and abs(low) < 2**52 and low.is_integer() and high.is_integer()):
        return _sorted_ranks(values)
    codes = np.empty(len(values), dtype=np.int32)
    for part in chunks(len(values)):
        codes[part] = shifted = np.fmin(values[part] - low, high - low + 1)
        if not np.array_equal(codes[part], shifted):
            return _sorted_ranks(values)
    return codes, int(high - low) + 2


def _sorted_ranks(values: NDArray[Any]) -> tuple[IntArray, int]:
    """As `np.unique` with `return_inverse`, in a third of its memory."""
    order = np.argsort(values)
    ranks = np.empty(len(values), dtype=np.int32)
    last = 0
    for part in chunks(len(values)):
        ordered = values[order[part]]
        before = np.append(values[order[max(part.start - 1, 0)]], ordered[:-1])
        ranks[order[part]] = own = last + np.cumsum((ordered != before) & ~np.isnan(before), dtype=np.int32)
        last = int(own[-1])
    return ranks, last + 1


def _compact(key: IntArray, span: int) -> tuple[IntArray, IntArray]:
    if span <= 3 * len(key):
        numbers = np.zeros(span, dtype=np.int32)
        numbers[key] = 1
        np.cumsum(numbers, out=numbers)
        span = int(numbers[-1]) if span else 0
        key = numbers[key]
        key -= 1
    else:
        key, span = _sorted_ranks(key)
    examples = np.empty(span, dtype=np.int32)
    examples[key] = np.arange(len(key), dtype=np.int32)
    return key, examples
