"""How many independent observations some cells are surely worth."""

import numpy as np

from causalfair.core.arrays import BoolArray
from causalfair.core.inference.influence import Sample


def independent_units(sample: Sample, where: BoolArray) -> float:
    """Kish's effective number of people or, with clusters, of clusters: their worth if each one's people are alike."""
    if sample.clusters is None or not where.any():
        return sample.effective_size(where)
    masses = np.bincount(sample.clusters, sample.mass * where)
    return float(masses.sum() ** 2 / (masses @ masses))
