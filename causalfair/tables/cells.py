"""Numbering the distinct rows of some columns, in an order that depends on their ranks alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.arrays import IntArray

_SMALL_RANGE = 1 << 16


def rank_rows(columns: Iterable[NDArray[Any]], length: int) -> tuple[IntArray, IntArray]:
    """Each row's number among the sorted distinct rows, and one row that stands for each number.

    Missing values are equal to each other and sort last.
    """
    key, span = np.zeros(length, dtype=np.intp), 1
    examples = None  # kept only while the key is compact
    for values in columns if length else ():
        if examples is not None and np.array_equal(values[examples][key], values, equal_nan=True):
            continue
        codes, size = _ranks(values)
        key *= size
        key += codes
        span, examples = span * size, None
        if span > max(length, _SMALL_RANGE):
            key, examples = _compact(key, span)
            span = len(examples)
            if span == length:
                break
    return _compact(key, span) if examples is None else (key, examples)


def _ranks(values: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Order-preserving codes and a bound on them. Small whole numbers need no sort."""
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if high - low < _SMALL_RANGE and (low.is_integer() and high.is_integer()):
        shifted = np.fmin(values - low, high - low + 1)
        codes = shifted.astype(np.int32)
        if np.array_equal(codes, shifted):
            return codes, int(high - low) + 2
    distinct, inverse = np.unique(values, return_inverse=True)
    return inverse, len(distinct)


def _compact(key: IntArray, span: int) -> tuple[IntArray, IntArray]:
    if span <= 8 * len(key):
        present = np.zeros(span, dtype=bool)
        present[key] = True
        key, span = (np.cumsum(present, dtype=np.int32) - 1)[key].astype(np.intp), int(present.sum())
    else:
        distinct, key = np.unique(key, return_inverse=True)
        span = len(distinct)
    examples = np.empty(span, dtype=np.intp)
    examples[key] = np.arange(len(key))
    return key, examples
