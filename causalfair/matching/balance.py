"""How alike the groups are on each covariate, before and after matching. The figures follow R's cobalt."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from causalfair.arrays import FloatArray
from causalfair.matching.comparison import Comparison
from causalfair.tables import Column

_MOST_LEVELS = 30
_FIGURES = ["mean_focal", "mean_reference", "smd", "variance_ratio", "ks"]
COLUMNS = ["group", "covariate", *(f"{figure}_{stage}" for figure in _FIGURES for stage in ("before", "after"))]


def balance_table(matches: Sequence[tuple[Comparison, FloatArray]]) -> pd.DataFrame:
    """One row for each focal group and covariate, from each comparison and its cells' match weights."""
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = [
            [comparison.label, name, *_figures(comparison, weights, values, two_valued)]
            for comparison, weights in matches
            for column in comparison.columns
            for name, values, two_valued in _variables(column, comparison.table.counts)
        ]
    return pd.DataFrame(rows, columns=COLUMNS)


def _variables(column: Column, counts: FloatArray) -> Iterator[tuple[str, FloatArray, bool]]:
    blank = column.blank
    if column.kind == "categorical":
        sizes = np.bincount(column.values[~blank].astype(np.intp), counts[~blank], len(column.levels))
        for level in sorted(np.argsort(-sizes, kind="stable")[: min(_MOST_LEVELS, np.count_nonzero(sizes))]):
            yield f"{column.name}: {column.levels[level]}", (column.values == level) * 1.0, True
    elif not blank.all():
        is_text = column.kind == "binary" and column.levels != (0, 1)
        yield f"{column.name}: {column.levels[1]}" if is_text else column.name, column.values, column.kind == "binary"
    if blank.any():
        yield f"{column.name}: blank", blank.astype(float), True


def _figures(comparison: Comparison, weights: FloatArray, values: FloatArray, two_valued: bool) -> list[float]:
    table, known = comparison.table, ~np.isnan(values)
    values = np.where(known, values, 0)
    order = None if two_valued else np.argsort(values)
    steps = None if order is None else np.flatnonzero(np.diff(values[order]))
    stages, scale = list[list[float]](), np.nan
    for mass in (table.mass * known, table.mass * known * weights):
        shares = [mass * side / (mass @ side) for side in (comparison.focal, ~comparison.focal)]
        means = [float(share @ values) for share in shares]
        variances = np.array(
            [
                share @ (values - mean) ** 2 / (1 if two_valued else 1 - share @ (share / table.counts))
                for share, mean in zip(shares, means, strict=True)
            ]
        )
        if not stages:
            spreads = {"focal": variances[0], "reference": variances[1], "all": variances.mean()}
            scale = np.sqrt(spreads[comparison.rules.target] or variances.mean())
        gap = means[0] - means[1]
        ks = abs(gap) if order is None else np.abs(np.cumsum((shares[0] - shares[1])[order])[steps]).max(initial=0)
        ratio = np.nan if two_valued else variances[0] / variances[1]
        stages.append([*means, gap / scale if scale > 1e-12 * abs(means[0]) else 0.0, ratio, ks])
    return [float(figure) for pair in zip(*stages, strict=True) for figure in pair]
