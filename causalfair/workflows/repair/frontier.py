"""What each degree of fairness costs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from causalfair.core import plotting
from causalfair.core.wording import plain_term

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Frontier:
    """Repairs of every strength, from one fit, measured on the held-out rows."""

    _points: pd.DataFrame

    def tidy(self) -> pd.DataFrame:
        """A row for each repair, from none to a full one. The last is the one `chosen`.

        Each has its largest `gap`, or its least `impact_ratio`, and its `accuracy` or `rmse`.
        """
        return self._points.copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """The accuracy, or the error, against the gap."""
        points = self._points
        fairness, quality = points.columns[:2]
        ax = plotting.axes(ax)
        line = points[~points["chosen"]]
        ax.plot(line[fairness], line[quality], color=plotting.GREY, marker=".", label="Other repairs")
        for index, (label, point) in enumerate((("Unrepaired", points.head(1)), ("Chosen", points.tail(1)))):
            ax.plot(point[fairness], point[quality], linestyle="", label=label, **plotting.style(index))
        ax.set_xlabel(f"{'Largest' if fairness == 'gap' else 'Least'} {plain_term(fairness)}, on held-out rows")
        ax.set_ylabel("Accuracy" if quality == "accuracy" else "Root mean squared error")
        plotting.legend(ax)
        return ax

    def __repr__(self) -> str:
        return self._points.to_string()
