"""Cutting a score into bands, and the rates with each band's edge as the threshold."""

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, places
from causalfair.inputs.tables import Groups, Table, rank_rows

_NO, _YES, _UNKNOWN = _OUTCOMES = range(3)


def band_edges(table: Table, score: FloatArray, known: BoolArray, limits: list[int]) -> list[FloatArray]:
    """For each limit, the distinct scores if they are no more, and else that many quantiles."""
    cells = places(known)
    rank, examples = rank_rows([score[cells]], int(np.count_nonzero(known)))
    distinct = score[cells][examples]
    cumulative = np.cumsum(np.bincount(rank, table.mass[cells]))
    edges = []
    for most in limits:
        if len(distinct) <= most:
            edges.append(distinct)
        else:
            quantiles = np.searchsorted(cumulative, np.arange(most) / most * cumulative[-1], side="right")
            edges.append(np.unique(distinct[quantiles]))
    return edges


def band_of(edges: FloatArray, score: FloatArray) -> IntArray:
    """The last edge that each score reaches."""
    return np.searchsorted(edges, score, side="right").astype(np.int32) - 1


def rates_over_thresholds(
    table: Table, groups: Groups, score: FloatArray, truth: FloatArray | None, known: BoolArray, edges: FloatArray
) -> pd.DataFrame:
    """Each group's selection rate at each edge, and with an outcome its error rates and predictive values."""
    outcome = _UNKNOWN if truth is None else np.fmin(truth, _UNKNOWN).astype(np.int32)
    key = ((groups.codes * len(_OUTCOMES) + outcome) * len(edges) + band_of(edges, score))[known]
    shape = (len(groups.labels), len(_OUTCOMES), len(edges))
    in_band = np.bincount(key, table.mass[known], np.prod(shape)).reshape(shape)
    above = in_band[..., ::-1].cumsum(axis=2)[..., ::-1]  # at or above each edge
    everyone = above[..., :1]
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = {"selection_rate": above.sum(axis=1) / everyone.sum(axis=1)}
        if truth is not None:
            below = everyone - above
            rates["tpr"] = above[:, _YES] / everyone[:, _YES]
            rates["fpr"] = above[:, _NO] / everyone[:, _NO]
            rates["ppv"] = above[:, _YES] / (above[:, _NO] + above[:, _YES])
            rates["npv"] = below[:, _NO] / (below[:, _NO] + below[:, _YES])
    labels = pd.Series([label for label in groups.labels for _ in edges], dtype=object)
    columns = {name: rate.ravel() for name, rate in rates.items()}
    return pd.DataFrame({"group": labels, "threshold": np.tile(edges, len(groups.labels)), **columns})
