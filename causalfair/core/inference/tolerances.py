"""How large a gap may be and still not matter, where the user does not say."""

import math
import re
from numbers import Real

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.core.inference.influence import Sample

# A fifth of the rarer answer's rate mirrors the four-fifths rule, so that a rare flag cannot triple unseen.
_SHARE_OF_RATE = 0.2
_LEAST_FOR_RATES, MOST_FOR_RATES = 0.0001, 0.02
_SHARE_OF_SPREAD = 0.05
_SHARE_OF_MEDIAN = 0.02  # a few large amounts must not excuse a gap in everyone's pay
_NORMAL_INTERQUARTILE_RANGE = 1.349
LOGARITHM = re.compile(r"(^|[\W_])(log|log10|ln)($|[\W_])", re.IGNORECASE)


def pick_tolerance(tolerance: float | None, *, default: float) -> float:
    """The user's tolerance, which stands as given, or else the default."""
    if tolerance is None:
        return default
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
        raise DataError(f"tolerance={tolerance!r} must be a number, 0 or more, in the column's own units.")
    return float(tolerance)


def rate_tolerance(tolerance: float | None, rate: float) -> float:
    """For a gap in a rate, which is `rate` over the compared groups together."""
    relative = _SHARE_OF_RATE * min(rate, 1 - rate) if not math.isnan(rate) else MOST_FOR_RATES
    return pick_tolerance(tolerance, default=min(max(relative, _LEAST_FOR_RATES), MOST_FOR_RATES))


def number_tolerance(
    tolerance: float | None, sample: Sample, values: FloatArray, where: BoolArray | None = None, name: str = ""
) -> float:
    """For a gap in the mean of some `values`, among the cells `where`. The column's `name` may mark logarithms."""
    known = ~np.isnan(values) if where is None else where & ~np.isnan(values)
    if tolerance is not None or not known.any():
        return pick_tolerance(tolerance, default=0.0)
    lowest, first, median, third = sample.quantiles(np.where(known, values, np.nan), [0, 0.25, 0.5, 0.75])
    spread = (third - first) / _NORMAL_INTERQUARTILE_RANGE or sample.spread(values, known)
    limits = [_SHARE_OF_SPREAD * spread]
    if lowest >= 0:
        limits.append(_SHARE_OF_MEDIAN * median or _SHARE_OF_RATE * sample.mean(values, known).value)
    if LOGARITHM.search(str(name)):
        limits.append(_SHARE_OF_MEDIAN)
    return float(min(limits))


def column_tolerance(
    tolerance: float | None, sample: Sample, values: FloatArray, where: BoolArray, *, is_rate: bool, name: str = ""
) -> float:
    """For a gap in a column that holds either yes and no or numbers."""
    if is_rate:
        return rate_tolerance(tolerance, sample.mean(values, where & ~np.isnan(values)).value)
    return number_tolerance(tolerance, sample, values, where, name)
