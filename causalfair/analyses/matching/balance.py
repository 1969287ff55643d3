"""How alike the groups are on each covariate, before and after matching. The figures follow R's cobalt."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.inputs.tables import Column, rank_rows
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.usage import Usage, match_weights

BALANCED = 0.1  # the customary limit for a standardised difference
SMD_DIVISORS = {
    "focal": "the focal group before matching",
    "reference": "the reference group before matching",
    "all": "the two groups, pooled, before matching",
}
_MOST_LEVELS = 30  # of one column, listed in the table
_ROUNDING = 1e-12  # a spread under this share of the mean is that of a constant
_FIGURES = ["mean_focal", "mean_reference", "smd", "variance_ratio", "ks"]
COLUMNS = ["group", "covariate", *(f"{figure}_{stage}" for figure in _FIGURES for stage in ("before", "after"))]
COLUMNS += ["smd_divisor", "column"]


def balance_table(usages: Sequence[Usage]) -> pd.DataFrame:
    """One row for each covariate of one focal group's match."""
    comparison = usages[0].comparison
    weights = match_weights(usages)
    rows = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for column in comparison.columns:
            figures = _label_figures if column.kind == "categorical" else _number_figures
            rows += [[comparison.label, name, *own, column.name] for name, own in figures(comparison, weights, column)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _label_figures(comparison: Comparison, weights: FloatArray, column: Column) -> Iterator[tuple[str, list[float]]]:
    """The commonest labels, and any other that the match leaves most unbalanced."""
    table = comparison.table
    names = [*column.levels, "blank"]
    codes = np.fmin(column.values, len(column.levels)).astype(np.intp)
    key = np.where(comparison.focal, codes, codes + len(names))
    totals = np.array([np.bincount(key, mass, 2 * len(names)) for mass in (table.mass, table.mass * weights)])
    masses = totals.reshape(2, 2, -1)  # by stage (before, after), side (focal, reference) and label
    shares = masses / masses.sum(axis=2, keepdims=True)
    scale = _divisor(shares[0] * (1 - shares[0]), comparison.rules.target)
    gaps = shares[:, 0] - shares[:, 1]
    smd = np.where(scale > 0, gaps / scale, 0.0)
    sizes = np.bincount(codes, table.counts, len(names))
    commonest = np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]
    least_balanced = np.argmax(np.nan_to_num(np.abs(smd[1])))
    blank = len(names) - 1
    for level in sorted({*commonest, least_balanced, blank}):
        if sizes[level]:
            means = [*shares[:, 0, level], *shares[:, 1, level]]
            figures = [*means, *smd[:, level], np.nan, np.nan, *np.abs(gaps[:, level]), scale[level]]
            yield f"{column.name}: {names[level]}", figures


def _divisor(variances: FloatArray, target: str) -> FloatArray:
    """The target's standard deviation, from the focal and the reference variance; the pooled one where that is 0."""
    pooled = variances.mean(axis=0)
    own = {"focal": variances[0], "reference": variances[1], "all": pooled}[target]
    return np.asarray(np.sqrt(np.where(own == 0, pooled, own)))


def _number_figures(comparison: Comparison, weights: FloatArray, column: Column) -> Iterator[tuple[str, list[float]]]:
    blank = column.blank
    if not blank.all():
        is_text = column.kind == "binary" and column.levels != (0, 1)
        name = f"{column.name}: {column.levels[1]}" if is_text else column.name
        yield name, _figures(comparison, weights, column.values, column.kind == "binary")
    if blank.any():
        yield f"{column.name}: blank", _figures(comparison, weights, blank.astype(float), True)


def _figures(comparison: Comparison, weights: FloatArray, values: FloatArray, two_valued: bool) -> list[float]:
    """Each of `_FIGURES` before and after matching, and then the divisor."""
    known = ~np.isnan(values)
    rank = None if two_valued else rank_rows([values], len(values))[0]
    before = _Moments.of(comparison, values, rank, known, None)
    after = _Moments.of(comparison, values, rank, known & (weights > 0), weights)
    scale = float(_divisor(before.variances, comparison.rules.target))
    stages = []
    for stage in (before, after):
        gap = stage.means[0] - stage.means[1]
        smd = gap / scale if scale > _ROUNDING * abs(stage.means[0]) else 0.0
        variance_ratio = np.nan if two_valued else stage.variances[0] / stage.variances[1]
        stages.append([*stage.means, smd, variance_ratio, stage.ks])
    return [*(float(figure) for pair in zip(*stages, strict=True) for figure in pair), scale]


class _Moments(NamedTuple):
    """The focal and the reference group's means and variances, and the Kolmogorov-Smirnov distance between them."""

    means: FloatArray
    variances: FloatArray
    ks: float

    @classmethod
    def of(
        cls,
        comparison: Comparison,
        values: FloatArray,
        rank: IntArray | None,
        used: BoolArray,
        weights: FloatArray | None,
    ) -> _Moments:
        """`rank` orders the values, and is None for a column of two values."""
        table = comparison.table
        means, variances = np.full(2, np.nan), np.full(2, np.nan)
        steps = np.zeros(1 if rank is None else rank.max(initial=0) + 1)  # of the difference between the two CDFs
        for side, (members, sign) in enumerate([(comparison.focal, 1), (~comparison.focal, -1)]):
            cells = np.flatnonzero(used & members)
            if len(cells) == 0:
                continue
            own = values[cells]
            share = table.mass[cells] if weights is None else table.mass[cells] * weights[cells]
            share /= share.sum()
            means[side] = share @ own
            variances[side] = share @ (own - means[side]) ** 2
            if rank is not None:
                variances[side] /= 1 - share @ (share / table.counts[cells])  # Bessel's correction, with weights
                np.add.at(steps, rank[cells], sign * share)
        gap = means[0] - means[1]
        ks = abs(gap) if rank is None or np.isnan(gap) else np.abs(np.cumsum(steps[:-1])).max(initial=0)
        return cls(means, variances, ks)
