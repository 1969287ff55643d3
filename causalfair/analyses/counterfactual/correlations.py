"""Correlations between nodes' noises, which is all that the data show of a hidden cause that they share."""

import math

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Linearised, Sample


def correlation(sample: Sample, first: FloatArray, second: FloatArray, among: BoolArray | bool = True) -> Linearised:
    """Pearson's correlation over the chosen cells in which both are known; NaN if either does not vary there."""
    known = ~np.isnan(first + second) & among
    standardised = []
    for values in (first, second):
        spread = sample.spread(values, known)
        if not spread > 0:
            return Linearised(math.nan, np.zeros(len(sample)))
        standardised.append((values - sample.mean(values, known).value) / spread)
    x, y = standardised
    value = sample.mean(x * y, known).value
    # The influence function of a correlation r is xy - r (x² + y²) / 2.
    return Linearised(value, sample.mean(x * y - value * (x**2 + y**2) / 2, known).influence)
