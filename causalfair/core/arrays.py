"""The array types that the package passes around."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
# Those as long as a table have 32 bits: widen one before multiplying it by another's size.
type IntArray = NDArray[np.signedinteger[Any]]
type BoolArray = NDArray[np.bool_]

CHUNK = 1 << 17


def chunks(length: int, size: int | None = None) -> Iterator[slice]:
    """Slices that cover a length, so that work on it needs little memory."""
    step = size or CHUNK
    return (slice(start, start + step) for start in range(0, length, step))


def places(where: BoolArray) -> IntArray | slice:
    """An index for the marked entries. If that is all of them, indexing with it copies nothing."""
    return slice(None) if where.all() else np.flatnonzero(where).astype(np.int32)
