"""Pictures of a decomposition."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.core import plotting

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHARES = 8
_MOST_ROWS = 16
_NAMES = {"direct": "direct", "indirect": "through mediators", "spurious": "confounding and selection"}


def waterfall(rows: pd.DataFrame, is_rate: bool, ax: Axes | None) -> Axes:
    """One group's parts, and the observed gap that they add up to.

    Every bar starts at zero, so that its whisker can be read off the axis as that part's own interval.
    """
    axis_label = f"Gap for {plotting.literal(rows['group'].iloc[0], 24)}"
    found = rows.dropna(subset="estimate").set_index("term")
    shares = [term for term in rows["term"] if term.startswith("via_")]
    by_mediator = 0 < len(shares) <= _MOST_SHARES and set(shares) <= set(found.index)
    parts = ["direct", *(shares if by_mediator else ["indirect"]), "spurious"]
    if not set(parts) <= set(found.index):
        ax = plotting.forest(rows.head(_MOST_ROWS), ax)
        plotting.gap_axis(ax, is_rate, axis_label)
        return ax
    shown = found.loc[[*parts, "observed_gap"]]
    positions = np.arange(len(shown))
    ax = plotting.axes(ax, 1.1 + 0.42 * len(shown))
    colours = [plotting.ORANGE, *[plotting.SKY] * (len(parts) - 2), "#C4C8CE", "white"]
    ax.barh(positions, shown["estimate"], 0.6, color=colours, edgecolor=plotting.GREY, linewidth=0.8)
    ax.axhline(len(parts) - 0.5, color=plotting.GREY, linewidth=0.8)  # as above a sum
    ax.hlines(positions, shown["ci_low"], shown["ci_high"], color="black", linewidth=1.2)
    ax.axvline(0, color=plotting.GREY, linewidth=0.8)
    names = [_NAMES.get(term, term.replace("via_", "through ", 1)) for term in parts]
    # Adding zero turns a rounded -0.0 into 0.0.
    sizes = [f"{100 * size:+.1f}" if is_rate else f"{size:+.3g}" for size in shown["estimate"].round(12) + 0]
    labels = [f"{name} ({size})" for name, size in zip([*names, "sum: observed gap"], sizes, strict=True)]
    plotting.row_labels(ax, labels, [None] * len(labels))
    ax.use_sticky_edges = False
    plotting.gap_axis(ax, is_rate, axis_label)
    return ax
