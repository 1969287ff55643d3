"""What the models of an employer share: payoffs, and numbers given for each group."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, listing
from causalfair.core.protocols import Label

type ByGroup = Mapping[Any, float] | Sequence[float] | pd.Series | np.ndarray | float
"""A number for each group: a mapping, a Series, a list, or one number for all."""

UNUSED_ALPHA = 0.05  # exact figures have no intervals, but a result asks for a level
_LARGEST_COUNT = 1e18  # any finite size will do


def hiring_threshold(benefit: float, loss: float) -> float:
    """The chance of being qualified at which a hire breaks even."""
    if not isinstance(benefit, Real) or not isinstance(loss, Real) or not -np.inf < loss < 0 < benefit < np.inf:
        raise DataError(f"benefit={benefit!r} must be above 0 and loss={loss!r} below 0, as in benefit=1, loss=-2.")
    return float(-loss / (benefit - loss))


def group_labels(option: str, values: Any) -> list[Label]:
    """The keys of a mapping, or 0, 1, ... for a list."""
    labels: list[Label] = []
    if isinstance(values, Mapping | pd.Series):
        labels = list(values.keys())
    elif np.ndim(values) == 1:
        labels = list(range(len(values)))
    if len(labels) < 2:
        raise DataError(f"{option}= must give a number for each of two or more groups, as in {{'a': 0.4, 'b': 0.6}}.")
    return labels


def by_group(option: str, values: Any, groups: Sequence[Label], most: float = 1.0) -> FloatArray:
    """A number from 0 to `most` for each group, from one number, a list or a mapping."""
    if isinstance(values, Mapping | pd.Series):
        if set(values.keys()) != set(groups):
            raise DataError(f"{option}= names {listing(values.keys())}, but the groups are {listing(groups)}.")
        named = dict(values.items())
        values = [named[group] for group in groups]
    try:
        numbers = np.broadcast_to(np.asarray(values, dtype=float), len(groups)).copy()
    except (TypeError, ValueError) as error:
        raise DataError(f"{option}= must be one number, or one for each of {listing(groups)}.") from error
    if not ((numbers >= 0) & (numbers <= most)).all():
        raise DataError(f"{option}= holds {listing(numbers.tolist())}, but each must lie between 0 and {most:g}.")
    return numbers


def population_shares(shares: ByGroup | None, groups: Sequence[Label]) -> FloatArray:
    """Shares that add up to 1, from shares or counts. The default is equal groups."""
    sizes = by_group("shares", 1 if shares is None else shares, groups, _LARGEST_COUNT)
    if not sizes.all():
        raise DataError("shares= must be above 0 for every group.")
    return sizes / float(sizes.sum())


def check_rows(rows: int) -> None:
    if not isinstance(rows, Integral) or int(rows) < 1:
        raise DataError(f"rows={rows!r} must be a whole number, 1 or more.")
