"""Every zero of a function of one variable, with the way that it crosses."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize

from causalfair.core.arrays import FloatArray


def zeros(function: Callable[[Any], Any], grid: FloatArray) -> list[tuple[float, bool]]:
    """Each point at which the function changes sign or touches zero, and whether it rises through zero there.

    A jump across zero counts. Dips towards zero are searched, so two zeros inside one step of the grid are found.
    """
    values = function(grid)
    size, inner, found = np.abs(values), slice(1, -1), []
    dips = (size[inner] < size[:-2]) & (size[inner] <= size[2:]) & (values[:-2] * values[2:] > 0) & (size[inner] < 1e-4)
    dips &= (values[inner] * values[2:] >= 0) & (np.maximum(size[:-2], size[2:]) > 1e-10)
    for place in np.flatnonzero(dips).tolist():
        sign, ends = np.sign(values[place]), (grid[place], grid[place + 2])
        lowest = optimize.minimize_scalar(
            lambda point, sign=sign: sign * function(point), bounds=ends, options={"xatol": 1e-12}
        )
        if abs(lowest.fun) < 1e-12:
            found.append((float(lowest.x), False))
        elif lowest.fun < 0:
            found += [
                (optimize.brentq(function, *sorted((end, lowest.x)), xtol=1e-14), bool(rises))
                for end, rises in zip(ends, (sign < 0, sign > 0), strict=True)
            ]
    signed = np.flatnonzero(size > 0)
    for left, right in pairwise(signed.tolist()):
        if (values[left] > 0) != (values[right] > 0):
            found.append((optimize.brentq(function, grid[left], grid[right], xtol=1e-14), bool(values[right] > 0)))
    return found
