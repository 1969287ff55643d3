"""The result of bounds that depend on `gamma`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from causalfair.analyses.bounds.gamma import Curve, breakdown
from causalfair.core import plotting
from causalfair.core.errors import check_choice
from causalfair.core.inference import BoundedEstimate, Estimate, Unit
from causalfair.core.protocols import Label, Names
from causalfair.core.public import public
from causalfair.core.results import BOUND_COLUMNS, Result, estimate_fields
from causalfair.core.wording import plain_term
from causalfair.inputs.tables import as_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BOUNDS_LIMIT = "Bounds hold only under their stated assumption about the unseen, which the data cannot check."
_CURVES = "Bounds at each gamma"
_GAMMAS = (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100)
_TICKS = (1, 2, 3, 5, 10, 20, 50, 100)
_LEAST_DRAWN_GAMMA = 10
_LINE_STYLES = ("-", "--", "-.", ":")
_DRAWN_FIRST = ("total", "tpr_gap", "fpr_gap")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Bounds(Result):
    """`tidy()` has each term's `bound_low` and `bound_high`, and each gap's `breakdown`.

    `details` holds the bounds at other values of `gamma`.
    """

    _people: Mapping[Label, int] = field(default_factory=dict)

    @property
    def breakdown(self) -> dict[str, dict[Label, float]]:
        """By term and group, the `gamma` at which the bounds first hold zero: infinite if none does."""
        gaps = self.headline().groupby("term", sort=False)
        return {
            str(term): dict(zip(rows["group"], rows["breakdown"].astype(float).tolist(), strict=True))
            for term, rows in gaps
        }

    def headline(self) -> pd.DataFrame:
        """The gaps, without each group's own figures."""
        return self._table[self._table["term"].isin(self.settings["tolerances"])].reset_index(drop=True)

    @public
    def plot(self, ax: Axes | None = None, terms: Names = None) -> Axes:
        """Draw the bounds against `gamma`, without their sampling error. A dot marks each breakdown.

        Parameters
        ----------
        ax
            The axes to draw on, by default new ones.
        terms
            The gaps to draw, by default the total effect or those in the true and false positive rates.

        Returns
        -------
        Axes
            The axes drawn on.
        """
        wanted = as_names(terms) or list(_DRAWN_FIRST)
        for term in as_names(terms):
            check_choice("terms", term, self.settings["tolerances"])
        gaps = self.headline()
        gaps = gaps[gaps["term"].isin(wanted) & gaps["bound_low"].notna()].head(len(plotting.COLOURS))
        ax = plotting.axes(ax, 3.4 + 0.2 * len(gaps))
        curves = self._curves
        for index, gap in enumerate(gaps.to_dict("records")):
            is_own = [(row.term, row.group) == (gap["term"], gap["group"]) for row in curves.itertuples()]
            _draw_curve(ax, curves.loc[is_own], gap, index)
        ax.axhline(0, color=plotting.GREY, linewidth=0.8)
        if self.settings["gamma"] is not None:
            ax.axvline(self.settings["gamma"], color=plotting.GREY, linestyle=":", label="gamma given")
        largest = max(curves["gamma"], default=_LEAST_DRAWN_GAMMA)
        ax.set(xscale="log", xlim=(1, largest), xlabel="gamma: how far the unseen may differ from the seen")
        ticks = [tick for tick in _TICKS if tick <= largest]
        ax.set_xticks(ticks, map(str, ticks))
        ax.minorticks_off()
        ax.set_ylabel("Bounds on the gap")
        if Unit.POINTS in self.units.values():
            ax.yaxis.set_major_formatter(plotting.in_points)
            ax.set_ylabel("Bounds on the gap, in percentage points")
        plotting.legend(ax)
        return ax

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        """The plots that a report shows: several gaps side by side, and the bounds against `gamma` if they move."""
        figures: dict[str, Callable[[Axes], Axes]] = {}
        if len(self.headline()) > 1:
            figures["The bounds on each gap"] = self._side_by_side
        if (self._curves.groupby(["term", "group"], sort=False)["bound_low"].nunique() > 1).any():
            figures["How the bounds widen with gamma"] = self.plot
        return figures

    @property
    def _curves(self) -> pd.DataFrame:
        return self.details.get(_CURVES, _curve_table([]))

    def _side_by_side(self, ax: Axes) -> Axes:
        plotting.gap_axis(super().plot(ax), Unit.POINTS in self.units.values())
        return ax

    def _people_compared(self) -> dict[Label, int]:
        return dict(self._people)


def _draw_curve(ax: Axes, curve: pd.DataFrame, gap: Mapping[Any, Any], index: int) -> None:
    colour = plotting.style(index)["color"]
    look: dict[str, Any] = {"color": colour, "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)]}
    label = f"{plain_term(gap['term'])}: {plotting.literal(gap['group'], 24)}"
    gammas, lows, highs = (curve[name].to_numpy(float) for name in ("gamma", *BOUND_COLUMNS))
    ax.fill_between(gammas, lows, highs, color=colour, alpha=0.15, linewidth=0)
    ax.plot(gammas, lows, label=label, **look)
    ax.plot(gammas, highs, **look)
    if 1 < gap["breakdown"] < math.inf:
        ax.plot(gap["breakdown"], 0, **plotting.style(index))


@dataclass(frozen=True, eq=False)
class Gap:
    """A bounded gap at the user's gamma, and its `curve` over all others. `count` is the people behind that curve."""

    estimate: BoundedEstimate
    curve: Curve
    count: Callable[[float], int]

    @classmethod
    def of(cls, estimate: BoundedEstimate, curve: Curve, count: Callable[[float], int], gamma: float) -> Gap:
        """With the `breakdown` and the `count` in the estimate's row."""
        extra = {"count": count(gamma), "breakdown": breakdown(curve) if estimate.defined else math.nan}
        extra |= estimate.extra
        return cls(replace(estimate, extra=extra), curve, count)

    @property
    def breakdown(self) -> float:
        return float(self.estimate.extra["breakdown"])


def bounds_fields(gaps: Sequence[Gap], others: Sequence[Estimate], gamma: float, alpha: float) -> dict[str, Any]:
    """The fields of a `Bounds` that its gaps and its other rows give."""
    marked = [each for each in (gamma, *(gap.breakdown for gap in gaps)) if each < _GAMMAS[-1]]
    last = min(each for each in _GAMMAS if each >= _LEAST_DRAWN_GAMMA and each > max(marked, default=1))
    gammas = {float(each) for each in (*_GAMMAS, gamma) if each <= last}
    rows = [
        (gap.estimate.term, gap.estimate.group, each, *gap.curve(each), gap.count(each))
        for gap in gaps
        if gap.estimate.defined
        for each in sorted(gammas)
    ]
    estimates = [*(gap.estimate for gap in gaps), *others]
    return estimate_fields(estimates, alpha) | {"details": {_CURVES: _curve_table(rows)}}


def _curve_table(rows: Sequence[tuple[object, ...]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["term", "group", "gamma", *BOUND_COLUMNS, "count"])


def fewest_people(*counts: float) -> int:
    """The `count` of a comparison: its smallest side, but for empty ones, which give nobody away."""
    return min((round(count) for count in counts if round(count)), default=0)
