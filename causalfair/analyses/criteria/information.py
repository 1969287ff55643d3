"""Mutual information between binned columns, set against what chance alone gives."""

import math

import numpy as np

from causalfair.core.arrays import IntArray
from causalfair.core.inference import Estimate, Linearised
from causalfair.inputs.tables import Column, Table

_MOST_BINS = 8
_PEOPLE_PER_CELL = 20  # in the table of two binned columns, so that the chi-square approximation holds
_SUMMARY_CELLS = 50_000  # enough to place the quantiles


def binned(table: Table, column: Column) -> IntArray:
    """Quantile bins of a number, or the commonest labels and the rest. Blanks have a bin of their own."""
    size = int(np.clip(math.sqrt(table.effective_size() / _PEOPLE_PER_CELL), 2, _MOST_BINS))
    known = ~column.blank
    if column.kind in ("categorical", "binary"):
        codes = np.nan_to_num(column.values, nan=len(column.levels)).astype(np.intp)
        place = np.argsort(np.argsort(-np.bincount(codes, table.counts), kind="stable"))
        return np.asarray(np.minimum(place, 2 * size)[codes])
    cells = np.flatnonzero(known)
    cells = cells[:: len(cells) // _SUMMARY_CELLS + 1]
    if len(cells) == 0:
        return np.zeros(len(table), dtype=np.intp)
    shares = np.arange(1, size) / size
    edges = np.quantile(column.values[cells], shares, weights=table.counts[cells], method="inverted_cdf")
    return np.where(known, np.searchsorted(np.unique(edges), column.values), size)


def mutual_information(table: Table, first: IntArray, second: IntArray) -> Estimate:
    """The information in nats beyond its `chance_level`, the mean for independent columns of this size."""
    width = int(second.max()) + 1
    key = first * width + second
    joint = np.bincount(key, table.mass, (int(first.max()) + 1) * width).reshape(-1, width) / table.mass.sum()
    rows, columns = joint.sum(axis=1), joint.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        pointwise = np.log(joint / np.outer(rows, columns)).ravel()
    raw = table.mean(pointwise[key])
    size = table.effective_size()
    # Under independence, 2n times the information is chi-square: its mean is the chance level, its spread the floor.
    freedom = (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1)
    chance = freedom / (2 * size)
    excess = Linearised(max(raw.value - chance, 0.0), raw.influence)
    floor = math.sqrt(2 * freedom) / (2 * size)
    return table.estimate(
        "mutual_information", None, excess, floor, bounds=(0, math.inf), extra={"chance_level": chance}
    )
