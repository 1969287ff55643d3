"""Every random step draws from here."""

from enum import IntEnum
from numbers import Integral

import numpy as np

from causalfair.core.errors import DataError

# Keeps these draws apart from a user's own simulation with the same seed.
_PACKAGE_SALT = 0xFA12


class Stream(IntEnum):
    """What random numbers are for. A new number changes what users' seeds give, so these stay as they are.

    Steps that share a number never feed one another's results.
    """

    FOLDS = 0
    MODEL_POPULATION = 0
    TRAINING_SAMPLE = 1
    TREE_SPLITS = 2
    ERROR_PERMUTATIONS = 3
    SEGMENT_SEARCH = 4
    LOTTERY = 5
    STRUCTURAL_NOISE = 6
    ROW_DRAWS = 7
    ROW_SAMPLE = 9
    LATTICE = 9
    DONORS = 10
    HALF_SAMPLES = 11
    DAMAGE_HALVES = 12
    SELECTIVITY_FITS = 13
    REPAIR_SPLIT = 20
    GRAPH_SEARCH = 22


def check_seed(seed: int) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise DataError(f"seed={seed!r} must be a whole number, 0 or more.")


def generator(seed: int, stream: Stream, *substream: int) -> np.random.Generator:
    """Random numbers for the user's seed, independent of those of other streams."""
    check_seed(seed)
    return np.random.default_rng([seed, _PACKAGE_SALT, stream, *substream])
