"""Pictures of a match."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from causalfair.analyses.matching.balance import BALANCED, SMD_DIVISORS
from causalfair.core import plotting
from causalfair.core.arrays import FloatArray
from causalfair.core.protocols import Label
from causalfair.core.wording import plain_term
from causalfair.methods.matched_means.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 24
_BEFORE: dict[str, Any] = {"color": plotting.GREY, "marker": "o", "markerfacecolor": "white"}
_AFTER: dict[str, Any] = {"color": plotting.BLUE, "marker": "s"}


def raw_and_matched(table: pd.DataFrame, is_rate: bool, ax: Axes | None) -> Axes:
    """Each gap before and after matching."""
    keyed = table.set_index(pd.MultiIndex.from_arrays([table["term"], table["group"].map(repr)]))
    matched = keyed[keyed["term"].str.endswith("gap") & ~keyed["term"].str.startswith("raw_")].head(_MOST_ROWS)
    raw = keyed.reindex([(f"raw_{term}", group) for term, group in matched.index])
    ax = plotting.forest(matched, ax, offset=0.15, label="matched", row_height=0.45, **_AFTER)
    plotting.intervals(ax, raw, np.arange(len(raw)) - 0.15, label="raw", **_BEFORE)
    plotting.gap_axis(ax, is_rate)
    plotting.legend(ax)
    return ax


def love(balance: pd.DataFrame, target: str, ax: Axes | None) -> Axes:
    """A love plot: the standardised differences before and after matching, the largest first."""
    shown = balance.sort_values("smd_before", key=lambda gap: -gap.abs(), kind="stable").head(_MOST_ROWS)
    ax = plotting.axes(ax, 1.4 + 0.24 * len(shown))
    ax.axvspan(-BALANCED, BALANCED, color=plotting.GREY, alpha=0.12, linewidth=0, label="alike enough")
    ax.axvline(0, color=plotting.GREY, linewidth=0.8)
    for stage, look in (("before", _BEFORE), ("after", _AFTER)):
        ax.plot(shown[f"smd_{stage}"], range(len(shown)), linestyle="none", label=f"{stage} matching", **look)
    plotting.row_labels(ax, shown["covariate"], shown["group"])
    ax.set_xlabel(f"Difference between the groups, in standard deviations of\n{SMD_DIVISORS[target]}")
    plotting.legend(ax)
    return ax


def overlap(comparison: Comparison, weights: FloatArray, reference: Label, ax: Axes | None) -> Axes:
    """Histograms of the propensity score in each group, and among the matches."""
    ax = plotting.axes(ax)
    chance = special.expit(comparison.flexible_logit)[comparison.point]
    mass = comparison.table.mass
    for label, shares, colour, line in (
        (plotting.literal(comparison.label), mass * comparison.focal, plotting.RED, "-"),
        (plotting.literal(reference), mass * ~comparison.focal, plotting.GREY, ":"),
        (f"{plotting.literal(reference)}, matched", mass * weights * ~comparison.focal, plotting.BLUE, "--"),
    ):
        heights, edges = np.histogram(chance, 30, (0, 1), weights=shares / max(shares.sum(), 1e-300))
        ax.stairs(heights, edges, label=label, color=colour, linestyle=line, linewidth=1.6)
    ax.set(xlabel=f"Chance of being {plotting.literal(comparison.label)}, given the covariates", ylabel="Share of rows")
    plotting.legend(ax)
    return ax


def sweep(table: pd.DataFrame, ax: Axes | None) -> Axes:
    ax = plotting.axes(ax)
    shown = table[table["measure"].isin(["tpr_gap", "fpr_gap", "selection_rate_gap"])]
    for index, ((measure, group), rows) in enumerate(shown.groupby(["measure", "group"], sort=False)):
        label = f"{plain_term(str(measure))}: {plotting.literal(group)}"
        look = plotting.style(index)
        ax.plot(rows["threshold"], rows["estimate"], label=label, **look)
        ax.fill_between(
            rows["threshold"], rows["ci_low"], rows["ci_high"], color=look["color"], alpha=0.15, linewidth=0
        )
    ax.axhline(0, color=plotting.GREY, linewidth=0.8)
    ax.set(xlabel="Threshold", ylabel="Matched gap")
    plotting.legend(ax)
    return ax
