"""How far a gap may be off because a covariate is blank in the table, though whoever decided knew its value.

Holding "blank" equal then holds nothing equal, so those rows keep the part of the gap that the covariate explains.
"""

import math
from collections.abc import Sequence

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Linearised
from causalfair.core.inference.blanks import NEGLIGIBLE_BLANKS
from causalfair.inputs.tables import Table
from causalfair.methods.dependence.residuals import Residualiser, TooManyLabelsError

_MOST_CELLS = 40_000  # the error of a sample is part of the allowance, so fewer cells only widen it
_MOST_SETS = 8  # each takes a regression, so the least blank columns share the last one
_LEAST_VARIANCE = 1e-9  # of the group's residual, below which it is rounding


def unrecorded_bias(
    table: Table, focal: BoolArray, values: FloatArray, covariates: Sequence[str], within: BoolArray | bool = True
) -> float:
    """A bound on the bias of the gap in `values` among the cells `within`, adjusted for the covariates.

    It is the lesser of two figures: what the blank rows would keep if the covariate explained as much there as where
    it is known, and how far their gap does exceed the other rows' in that direction, plus one standard error. So it
    fades in a large table whose blanks were blank to the decision too.
    """
    if not any(table[name].blank.any() for name in covariates):
        return 0.0
    cells = np.flatnonzero(np.broadcast_to(within, len(table)))
    cells = cells[:: len(cells) // _MOST_CELLS + 1]
    table, focal, values = table.take(cells), focal[cells], values[cells]
    if focal.all() or not focal.any():
        return 0.0
    shares = {name: max(table.mean(table[name].blank, side).value for side in (focal, ~focal)) for name in covariates}
    partly_blank = [name for name in covariates if shares[name] > NEGLIGIBLE_BLANKS and not table[name].blank.all()]
    if not partly_blank:
        return 0.0
    try:
        adjusted = _Gaps(table, focal, values, covariates)
    except TooManyLabelsError:
        return max(shares[name] for name in partly_blank) * table.spread(values)
    bias = 0.0
    for names in _blank_together(table, sorted(partly_blank, key=lambda name: -shares[name])):
        unadjusted = _Gaps(table, focal, values, [name for name in covariates if name not in names])
        kept = shown = 0.0
        for name in names:
            blank = table[name].blank
            known = adjusted.among(~blank)
            explained = np.nan_to_num(unadjusted.among(~blank).value - known.value)
            excess = table.estimate("", None, adjusted.among(blank) - known)
            # Where the blank rows give no gap of their own, nothing speaks against the first figure.
            most = np.nan_to_num(np.sign(explained) * excess.value + excess.std_error, nan=abs(explained))
            kept = max(kept, shares[name] * abs(explained))
            shown += shares[name] * max(most, 0)
        bias += min(kept, shown)
    return float(bias)


class _Gaps:
    """The group's coefficient in a curved regression on some columns, for any part of the table."""

    def __init__(self, table: Table, focal: BoolArray, values: FloatArray, given: Sequence[str]) -> None:
        self._table = table
        targets = np.array([focal, values - table.average(values)], dtype=np.float32)
        self._group, self._values = Residualiser(table, given)(targets).astype(float)

    def among(self, cells: BoolArray) -> Linearised:
        variance = self._table.mean(self._group**2, cells)
        if not variance.value > _LEAST_VARIANCE:
            return Linearised(math.nan, np.zeros(len(cells)))
        return self._table.mean(self._group * self._values, cells) / variance


def _blank_together(table: Table, names: list[str]) -> list[list[str]]:
    """Sets of columns that are blank in mostly the same rows. Left out one by one, each would stand in for another."""
    sets: list[list[str]] = []
    while names and len(sets) < _MOST_SETS - 1:
        first = table[names[0]].blank
        sets.append([name for name in names if table.mean(table[name].blank, first).value > 0.5])
        names = [name for name in names if name not in sets[-1]]
    return [*sets, names] if names else sets
