"""Which rows lie where a model of one group would have to extrapolate."""

from collections.abc import Sequence

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.inputs.tables import Column

LOGIT_SLACK = 0.25  # learnt odds that differ by less than this are taken as alike
_TAIL_QUANTILES = (0.05, 0.95)  # a tail runs from these to the extreme value: short at a hard edge, long if it thins
_TAIL_LENGTHS = 2  # how far past the extreme a further value of the same distribution is still taken to lie
_SPACINGS = 3  # mean gaps between values: even at a hard edge, the sample's extreme falls short by about one
_MOST_FOR_QUANTILES = 20_000


def outside_support(columns: Sequence[Column], known: BoolArray) -> BoolArray:
    """The cells with a label or a blank that no `known` cell has, or a number well past their range."""
    outside = np.zeros(len(known), dtype=bool)
    for column in columns:
        if column.kind in ("categorical", "binary"):
            codes = np.nan_to_num(column.values, nan=len(column.levels)).astype(np.int32)
            outside |= (np.bincount(codes[known], minlength=len(column.levels) + 1) == 0)[codes]
        else:
            outside |= past_range(column.values, known)
    return outside


def past_range(values: FloatArray, known: BoolArray, slack: float = 0.0) -> BoolArray:
    """A hard edge ends the range after the `slack`; a thinning tail extends it by twice the tail's length."""
    seen = values[known]
    blanks = np.isnan(seen)
    outside: BoolArray = np.isnan(values) & ~blanks.any()
    if blanks.all():
        return ~np.isnan(values) | outside
    seen = seen[~blanks] if blanks.any() else seen
    low, high = seen.min(), seen.max()
    inner_low, inner_high = np.quantile(seen[:: len(seen) // _MOST_FOR_QUANTILES + 1], _TAIL_QUANTILES)
    width = high - low if high > low else np.nanmax(values) - np.nanmin(values)
    margin = slack + min(_SPACINGS / len(seen), 0.5) * width
    outside |= values < low - _TAIL_LENGTHS * (inner_low - low) - margin
    outside |= values > high + _TAIL_LENGTHS * (high - inner_high) + margin
    return outside
