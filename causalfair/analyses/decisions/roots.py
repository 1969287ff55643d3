"""Every zero of a function of one variable, with the way that it crosses."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize

from causalfair.core.arrays import FloatArray

_NEAR_ZERO = 1e-4  # a dip that stays further from zero on the grid is not searched
_FLAT = 1e-10  # between neighbours this small, a dip is rounding error
_TOUCHING = 1e-12  # a dip whose lowest point is this near zero touches it
_ROOT_PRECISION = 1e-14


def zeros(function: Callable[[Any], Any], grid: FloatArray) -> list[tuple[float, bool]]:
    """Each point at which the function changes sign or touches zero, and whether it rises through zero there.

    A jump across zero counts. Dips towards zero are searched, so two zeros inside one step of the grid are found.
    """
    values = function(grid)
    found = [zero for place in _dips(values) for zero in _in_dip(function, grid, values, place)]
    for left, right in pairwise(np.flatnonzero(np.abs(values) > 0).tolist()):
        if (values[left] > 0) != (values[right] > 0):
            root = optimize.brentq(function, grid[left], grid[right], xtol=_ROOT_PRECISION)
            found.append((root, bool(values[right] > 0)))
    return found


def _dips(values: FloatArray) -> list[int]:
    """The first place of each three values of one sign, of which the middle one is nearest zero."""
    before, middle, after = np.abs(values[:-2]), np.abs(values[1:-1]), np.abs(values[2:])
    is_lowest = (middle < before) & (middle <= after)
    has_one_sign = (values[:-2] * values[2:] > 0) & (values[1:-1] * values[2:] >= 0)
    is_real = (middle < _NEAR_ZERO) & (np.maximum(before, after) > _FLAT)
    return list(np.flatnonzero(is_lowest & has_one_sign & is_real).tolist())


def _in_dip(
    function: Callable[[Any], Any], grid: FloatArray, values: FloatArray, place: int
) -> list[tuple[float, bool]]:
    """The zeros of one dip: none, one at which it touches, or two between which it passes."""
    sign = np.sign(values[place])
    left, right = grid[place], grid[place + 2]
    lowest = optimize.minimize_scalar(
        lambda point: sign * function(point), bounds=(left, right), options={"xatol": 1e-12}
    )
    if abs(lowest.fun) < _TOUCHING:
        return [(float(lowest.x), False)]
    if lowest.fun < 0:
        return [
            (optimize.brentq(function, left, lowest.x, xtol=_ROOT_PRECISION), bool(sign < 0)),
            (optimize.brentq(function, lowest.x, right, xtol=_ROOT_PRECISION), bool(sign > 0)),
        ]
    return []
