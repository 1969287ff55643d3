"""The array and label types that the package passes around."""

from collections.abc import Hashable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.intp]
BoolArray: TypeAlias = NDArray[np.bool_]
Label: TypeAlias = Hashable


def chunks(length: int, size: int) -> Iterator[slice]:
    """Slices that cover a length, so that work on it needs little memory."""
    return (slice(start, start + size) for start in range(0, length, size))
