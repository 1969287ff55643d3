"""How large a gap may be and still not matter, where the user does not say."""

import math
import re
from numbers import Real
from typing import NamedTuple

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
_MOST_FOR_LOGARITHMS = 0.02  # about 2%
# As in log_pay, ln(pay), lwage and logPay.
LOGARITHM = re.compile(
    r"(^|[\W_])((log|log2|log10|log1p|logged|ln)($|[\W_]|(?-i:(?<=[a-z])[A-Z]))|l(og|n)?(pay|wage|salary|income|earn))",
    re.IGNORECASE,
)


def pick_tolerance(tolerance: float | None, *, default: float) -> float:
    """The user's tolerance, which stands as given, or else the default."""
    if tolerance is None:
        return default
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
        raise DataError(f"tolerance={tolerance!r} must be a number, 0 or more, in the column's own units.")
    return float(tolerance)


def rate_tolerance(tolerance: float | None, rate: float) -> float:
    """For a gap in a rate, which is `rate` over the compared groups together."""
    return pick_tolerance(tolerance, default=float(default_for_rates(np.array(rate))))


def default_for_rates(rates: FloatArray) -> FloatArray:
    relative = np.nan_to_num(_SHARE_OF_RATE * np.minimum(rates, 1 - rates), nan=MOST_FOR_RATES)
    return np.asarray(np.clip(relative, _LEAST_FOR_RATES, MOST_FOR_RATES))


def number_tolerance(
    tolerance: float | None, sample: Sample, values: FloatArray, where: BoolArray | None = None, name: str = ""
) -> float:
    """For a gap in the mean of some `values`, among the cells `where`. The column's `name` may mark logarithms."""
    known = ~np.isnan(values) if where is None else where & ~np.isnan(values)
    if tolerance is not None or not known.any():
        return pick_tolerance(tolerance, default=0.0)
    limits = _limits(sample, values, known)
    return min(*limits, _MOST_FOR_LOGARITHMS) if LOGARITHM.search(str(name)) else min(limits)


def log_tolerance(tolerance: float | None, sample: Sample, values: FloatArray, where: BoolArray) -> float:
    """For a gap in logarithms. Their level is only the unit's, so it plays no part."""
    known = where & ~np.isnan(values)
    if tolerance is not None or not known.any():
        return pick_tolerance(tolerance, default=0.0)
    return min(_limits(sample, values, known).by_spread, _MOST_FOR_LOGARITHMS)


def level_tolerance(sample: Sample, values: FloatArray, where: BoolArray) -> float:
    """The most that the size of some amounts allows, whatever their spread."""
    known = where & ~np.isnan(values)
    return _limits(sample, values, known).by_level if known.any() else math.inf


class _Limits(NamedTuple):
    by_spread: float
    by_level: float


def _limits(sample: Sample, values: FloatArray, known: BoolArray) -> _Limits:
    lowest, first, median, third = sample.quantiles(np.where(known, values, np.nan), [0, 0.25, 0.5, 0.75]).tolist()
    spread = (third - first) / _NORMAL_INTERQUARTILE_RANGE or sample.spread(values, known)
    if lowest < 0:
        return _Limits(_SHARE_OF_SPREAD * spread, math.inf)
    by_level = _SHARE_OF_MEDIAN * median or _SHARE_OF_RATE * sample.mean(values, known).value
    return _Limits(_SHARE_OF_SPREAD * spread, by_level)


def column_tolerance(
    tolerance: float | None, sample: Sample, values: FloatArray, where: BoolArray, *, is_rate: bool, name: str = ""
) -> float:
    """For a gap in a column that holds either yes and no or numbers."""
    if is_rate:
        return rate_tolerance(tolerance, sample.mean(values, where & ~np.isnan(values)).value)
    return number_tolerance(tolerance, sample, values, where, name)
