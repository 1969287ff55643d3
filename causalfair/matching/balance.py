"""How alike the groups are on each covariate, before and after matching. The figures follow R's cobalt."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from causalfair.arrays import FloatArray
from causalfair.matching.comparison import Comparison
from causalfair.matching.usage import Usage, match_weights
from causalfair.tables import Column, rank_rows

BALANCED = 0.1  # the customary limit for a standardised difference
SMD_DIVISORS = {
    "focal": "the focal group before matching",
    "reference": "the reference group before matching",
    "all": "the two groups, pooled, before matching",
}
_MOST_LEVELS = 30
_FIGURES = ["mean_focal", "mean_reference", "smd", "variance_ratio", "ks"]
COLUMNS = ["group", "covariate", *(f"{figure}_{stage}" for figure in _FIGURES for stage in ("before", "after"))]
COLUMNS += ["smd_divisor", "column"]


def balance_table(usages: Sequence[Usage]) -> pd.DataFrame:
    """One row for each covariate of one focal group's match."""
    comparison, weights = usages[0].comparison, match_weights(usages)
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = [
            [comparison.label, name, *_figures(comparison, weights, values, two_valued), column.name]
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
    rank = None if two_valued else rank_rows([values], len(values))[0]
    stages, scale = list[list[float]](), np.nan
    for stage in (known, known & (weights > 0)):
        means, variances, steps = np.empty(2), np.empty(2), np.zeros(1 if rank is None else rank.max(initial=0) + 1)
        for side, sign in enumerate((1, -1)):
            cells = np.flatnonzero(stage & (comparison.focal == (sign == 1)))
            share, own = table.mass[cells] * (weights[cells] if stages else 1), values[cells]
            share /= share.sum()
            means[side] = share @ own if len(cells) else np.nan
            unbiased = 1 if two_valued else 1 - share @ (share / table.counts[cells])
            variances[side] = share @ (own - means[side]) ** 2 / unbiased if len(cells) else np.nan
            if rank is not None:
                np.add.at(steps, rank[cells], sign * share)
        if not stages:
            spreads = {"focal": variances[0], "reference": variances[1], "all": variances.mean()}
            scale = np.sqrt(spreads[comparison.rules.target] or variances.mean())
        gap = means[0] - means[1]
        ks = abs(gap) if rank is None or np.isnan(gap) else np.abs(np.cumsum(steps[:-1])).max(initial=0)
        ratio = np.nan if two_valued else variances[0] / variances[1]
        stages.append([*means, gap / scale if scale > 1e-12 * abs(means[0]) else 0.0, ratio, ks])
    return [*(float(figure) for pair in zip(*stages, strict=True) for figure in pair), float(scale)]
