"""Pictures of rates and scores by group."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.empty_groups import NOBODY
from causalfair.core import plotting
from causalfair.core.errors import check_choice
from causalfair.core.protocols import (
    Label,
)
from causalfair.core.wording import plain_term

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SERIES = 6


def rates(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Every rate of a few groups, or the selection rates alone of many."""
    table = table[table["note"] != NOBODY]
    terms = [term for term in ("selection_rate", "tpr", "fpr", "ppv", "npv") if term in set(table["term"])]
    selection = table[table["term"] == "selection_rate"]
    if len(terms) == 1 or len(selection) > _MOST_SERIES:
        shown = selection.sort_values("count", ascending=False, kind="stable").head(30)
        ax = plotting.axes(ax, 1.1 + 0.3 * len(shown))
        plotting.intervals(ax, shown, range(len(shown)))
        plotting.row_labels(ax, shown["group"], [None] * len(shown))
        ax.set_xlabel("Positive decisions, in percent")
    else:
        ax = plotting.axes(ax, 1.4 + len(terms) * (0.25 + 0.09 * len(selection)))
        for index, (group, rows) in enumerate(_series(table[table["term"].isin(terms)])):
            positions = np.arange(len(terms)) + 0.6 * (index + 0.5) / len(selection) - 0.3
            ordered = rows.set_index("term").loc[terms]
            plotting.intervals(ax, ordered, positions, label=plotting.literal(group, 30), **plotting.style(index))
        plotting.row_labels(ax, list(map(plain_term, terms)), [None] * len(terms))
        ax.set_xlabel("Percent")
        plotting.legend(ax)
    ax.set_xlim(0, None)
    ax.xaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}")
    return ax


def label_rates(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Each group's rate of each of a decision's labels."""
    ax = plotting.forest(table[table["measure"] == "selection_rate"].head(36), ax, null=None)
    ax.set(xlabel="Percent", xlim=(0, None))
    ax.xaxis.set_major_formatter(lambda value, _: f"{round(100 * value, 6):g}")
    return ax


def calibration(table: pd.DataFrame, score: str, ax: Axes | None) -> Axes:
    ax = plotting.axes(ax)
    for index, (group, rows) in enumerate(_series(table)):
        look = plotting.style(index)
        ax.vlines(rows["score"], rows["ci_low"], rows["ci_high"], color=look["color"], alpha=0.4)
        ax.plot(rows["score"], rows["outcome_rate"], label=plotting.literal(group, 30), **look)
    ax.set(xlabel=plotting.literal(score), ylabel="Share with the outcome", ylim=(0, 1))
    plotting.legend(ax)
    return ax


def curves(table: pd.DataFrame, rate: str, score: str, ax: Axes | None) -> Axes:
    check_choice("rate", rate, table.columns[2:])
    ax = plotting.axes(ax)
    for index, (group, rows) in enumerate(_series(table)):
        look: dict[str, Any] = plotting.style(index) | {"markevery": max(len(rows) // 10, 1)}
        ax.plot(rows["threshold"], rows[rate], label=plotting.literal(group, 30), **look)
    ax.set(xlabel=f"Threshold of {plotting.literal(score)}", ylabel=plain_term(rate).capitalize(), ylim=(0, 1.02))
    plotting.legend(ax)
    return ax


def _series(table: pd.DataFrame) -> list[tuple[Label, pd.DataFrame]]:
    """The rows of each group, of the largest groups only if there are many."""
    parts = [(rows["group"].iloc[0], rows) for _, rows in table.groupby(table["group"].map(repr), sort=False)]
    if len(parts) > _MOST_SERIES and "count" in table:
        parts.sort(key=lambda part: -part[1]["count"].sum())
    return parts[:_MOST_SERIES]
