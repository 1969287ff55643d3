"""Similarity from each person's own view of which features matter."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.analyses.subjective.inputs import ROUNDING, positions
from causalfair.analyses.subjective.peers import Peers
from causalfair.core.arrays import FloatArray, chunks
from causalfair.core.errors import DataError
from causalfair.core.limits import MAX_PAIRS, MAX_PROFILES
from causalfair.core.progress import track
from causalfair.core.protocols import TableLike
from causalfair.core.public import public
from causalfair.inputs.tables import Column, column_names, rank_rows, select_columns
from causalfair.inputs.tables.encoding import as_numbers, encode

_PAIRS_AT_ONCE = 1 << 16


@public
class FeatureWeights:
    """A `similarity` for `subjective_fairness`: 1 minus a mean of feature differences, under one's own weights.

    A number's difference is taken over its range; labels differ by 0 or 1, and a blank is like only a blank.

    Parameters
    ----------
    features
        A table of people's features, indexed by person.
    weights
        A table of the same people, with one column for each feature that counts, or one mapping from features to
        weights for everyone.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> staff = pd.DataFrame({"years": [1, 2, 20], "promoted": [1, 0, 1]}, index=["Ann", "Bo", "Cy"])
    >>> similarity = cf.FeatureWeights(staff, {"years": 1})
    >>> result = cf.subjective_fairness(staff["promoted"], similarity, delta=0.9, epsilon=0.5)
    >>> result.people["fair"].tolist()
    [False, False, True]
    """

    def __init__(self, features: TableLike, weights: TableLike | Mapping[str, float]) -> None:
        names = list(weights) if isinstance(weights, Mapping) else column_names(weights)
        frame = select_columns(features, names)
        if frame.empty:
            raise DataError("FeatureWeights needs some people, and a weight for at least one feature.")
        if isinstance(weights, Mapping):
            own = pd.DataFrame(dict(weights), index=[0])
        else:
            own = select_columns(weights, names)
            own = own.iloc[positions(own.index, frame.index, "The table of features")]
        shares = np.array([as_numbers(own[name]) for name in names])
        if not (shares >= 0).all() or not shares.any(axis=0).all():
            raise DataError("Each person's weights must be filled in, 0 or more, and not all 0.")
        shares /= shares.sum(axis=0)
        columns = [encode(frame[name])[0] for name in names]
        self._people = frame.index
        # People with equal features and weights are one profile, and are compared once.
        varying = shares if len(own) > 1 else ()
        self._kind, examples = rank_rows([*(column.values for column in columns), *varying], len(frame))
        self._shares = np.broadcast_to(shares, (len(names), len(frame)))[:, examples]
        self._features = [_unit_range(column.with_values(column.values[examples])) for column in columns]

    def _peers(self, people: pd.Index, delta: float) -> Peers:
        size = self._shares.shape[1]
        if size > MAX_PROFILES:
            raise DataError(
                f"There are {size:,} different profiles of features and weights, and at most {MAX_PROFILES:,} can be "
                "compared each with each. Put numbers in bands, or use SurveyClusters or a table of pairs."
            )
        runs = list(chunks(size, max(_PAIRS_AT_ONCE // size, 1)))
        blocks = []
        pairs = 0
        for rows in track(runs, "Comparing people", len(runs)):
            distance = np.zeros((len(range(size)[rows]), size))
            for values, shares in zip(self._features, self._shares[:, rows], strict=True):
                distance += np.minimum(np.abs(values[rows, None] - values), 1) * shares[:, None]
            blocks.append(sparse.csr_array(distance <= 1 - delta + ROUNDING, dtype=np.int8))
            pairs += blocks[-1].nnz
            if pairs > MAX_PAIRS:
                raise DataError(f"More than {MAX_PAIRS:,} pairs are similar at delta={delta}. Raise delta.")
        kind = self._kind[positions(self._people, people, "The recommendations' index")]
        return Peers(kind, sparse.vstack(blocks, "csr"))


def _unit_range(column: Column) -> FloatArray:
    """Values whose differences, cut at 1, are the feature's."""
    values = column.values
    if column.kind in ("numeric", "ordered") and not column.blank.all():
        values = (values - np.nanmin(values)) / ((np.nanmax(values) - np.nanmin(values)) or 1)
    return np.nan_to_num(values, nan=-1)
