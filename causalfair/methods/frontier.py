"""Which of several models no other beats in both quality and fairness, and a plot of them."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.core import plotting

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def on_frontier(quality: pd.Series, fairness: pd.Series) -> pd.Series:
    """Higher is better in both. A model that lacks either figure is not on it."""
    figures = np.column_stack([quality, fairness]).astype(float)
    own, others = figures[:, None], figures[None]
    beats = np.asarray((others >= own).all(axis=2) & (others > own).any(axis=2))
    return pd.Series(~beats.any(axis=1) & ~np.isnan(figures).any(axis=1), index=quality.index)


def plot_frontier(models: pd.DataFrame, quality: str, label: str, ax: Axes | None) -> Axes:
    """`models` has a `name`, an `impact_ratio`, `on_frontier` and the column `quality`. The first is always named."""
    ax = plotting.axes(ax)
    best, others = models[models["on_frontier"]].sort_values("impact_ratio"), models[~models["on_frontier"]]
    ax.plot(best["impact_ratio"], best[quality], label="No other is better in both", **plotting.style(0))
    ax.plot(others["impact_ratio"], others[quality], ".", color=plotting.GREY, label="Others")
    for row in pd.concat([models.head(1), best]).drop_duplicates("name").to_dict("records"):
        place = row["impact_ratio"], row[quality]
        ax.annotate(plotting.literal(row["name"], 30), place, (4, 4), textcoords="offset points", fontsize=8)
    ax.set_xlabel("Least impact ratio")
    ax.set_ylabel(label)
    plotting.legend(ax)
    return ax
