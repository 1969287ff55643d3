"""How alike the groups are on each covariate, before and after matching. The figures follow R's cobalt."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from causalfair.core.arrays import FloatArray
from causalfair.inputs.tables import Column, rank_rows
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.usage import Usage, match_weights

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
    rows = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for column in comparison.columns:
            figures = _label_figures if column.kind == "categorical" else _number_figures
            rows += [[comparison.label, name, *own, column.name] for name, own in figures(comparison, weights, column)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _label_figures(comparison: Comparison, weights: FloatArray, column: Column) -> Iterator[tuple[str, list[float]]]:
    """The commonest labels, and any other that the match leaves most unbalanced."""
    table, names = comparison.table, [*column.levels, "blank"]
    codes = np.fmin(column.values, len(column.levels)).astype(np.intp)
    key = codes + len(names) * ~comparison.focal
    masses = np.array([np.bincount(key, mass, 2 * len(names)) for mass in (table.mass, table.mass * weights)])
    masses = masses.reshape(2, 2, -1)
    shares = masses / masses.sum(axis=2, keepdims=True)
    variances = shares[0] * (1 - shares[0])
    spread = {"focal": variances[0], "reference": variances[1], "all": variances.mean(axis=0)}[comparison.rules.target]
    scale, gaps = np.sqrt(np.where(spread > 0, spread, variances.mean(axis=0))), shares[:, 0] - shares[:, 1]
    smd, sizes = np.where(scale > 0, gaps / scale, 0.0), np.bincount(codes, table.counts, len(names))
    shown = {
        *np.argsort(-sizes, kind="stable")[:_MOST_LEVELS],
        np.argmax(np.nan_to_num(np.abs(smd[1]))),
        len(names) - 1,
    }
    for level in (level for level in sorted(shown) if sizes[level]):
        figures = [*shares[:, 0, level], *shares[:, 1, level], *smd[:, level], np.nan, np.nan, *np.abs(gaps[:, level])]
        yield f"{column.name}: {names[level]}", [*figures, scale[level]]


def _number_figures(comparison: Comparison, weights: FloatArray, column: Column) -> Iterator[tuple[str, list[float]]]:
    blank = column.blank
    if not blank.all():
        is_text = column.kind == "binary" and column.levels != (0, 1)
        name = f"{column.name}: {column.levels[1]}" if is_text else column.name
        yield name, _figures(comparison, weights, column.values, column.kind == "binary")
    if blank.any():
        yield f"{column.name}: blank", _figures(comparison, weights, blank.astype(float), True)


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
