"""Noticing the codes that surveys and databases write in place of a missing number."""

import numpy as np

from causalfair.core.arrays import FloatArray

_DIGITS = range(2, 13)
_NINES = {10**digits - less for digits in _DIGITS for less in range(1, 6)}  # 95 to 99, 995 to 999 and so on
_REPEATS = {int(digit * digits) for digit in "678" for digits in _DIGITS}  # 77, 888, 8888
_CODES = {1: sorted(_NINES | _REPEATS), -1: sorted({*range(1, 10), *_NINES, *_REPEATS})}
_LEAST_NEGATIVE_CODE = 7  # surveys use -7, -8 and -9; a scale's own values, such as -3, lie nearer zero
# A code stands apart: no real value is within this share of it.
_LEAST_GAP = 0.25


def suspected_codes(values: FloatArray, low: float, high: float) -> list[int]:
    """The codes at either end of a column whose extremes are `low` and `high`."""
    if low == -1:
        is_code = high > 1 and not ((values > -1) & (values < 0)).any()
        negative = [-1] if is_code else []
    else:
        negative = _codes_at_end(values, -1) if low <= -_LEAST_NEGATIVE_CODE and -low in _CODES[-1] else []
    # 66, 77 and 88 are ordinary ages and scores, so they count only below a higher code.
    is_code = high in _NINES or (high in _REPEATS and high > 100)
    return sorted([*negative, *(_codes_at_end(values, 1) if is_code else [])])


def _codes_at_end(values: FloatArray, sign: int) -> list[int]:
    outward = sign * values
    coded = np.isin(outward, _CODES[sign])
    inner = float(np.fmax.reduce(outward[~coded], initial=-np.inf))
    candidates = [int(code) for code in np.unique(outward[coded]) if code > inner]
    for place, code in enumerate(candidates):
        gap = code - (candidates[place - 1] if place else inner)
        if max(_LEAST_GAP * code, 1) < gap < np.inf:
            return [sign * each for each in candidates[place:]]
    return []
