"""Outcomes that are recorded for some scores more than for others, as when only the approved can repay."""

import numpy as np

from causalfair.arrays import BoolArray, FloatArray
from causalfair.tables import Table

SELECTIVE = "outcomes are missing selectively, so nothing can be said of the people without one"


def missing_selectively(table: Table, score: FloatArray, known: BoolArray) -> bool:
    """Whether the mean score differs, well beyond chance, between those with a `known` outcome and the rest."""
    unknown = ~known & ~np.isnan(score)
    low, high = table.mean_gaps("", None, score, unknown, known)[0].interval(0.001) if unknown.any() else (0, 0)
    return low > 0 or high < 0
