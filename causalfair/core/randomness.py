"""Every random step draws from here."""

from numbers import Integral

import numpy as np

from causalfair.core.errors import DataError


def generator(seed: int, *stream: int) -> np.random.Generator:
    """Random numbers for the user's seed. Different `stream` numbers give independent draws."""
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise DataError(f"seed={seed!r} must be a whole number, 0 or more.")
    # The constant keeps these draws apart from a user's own simulation with the same seed.
    return np.random.default_rng([seed, 0xFA12, *stream])
