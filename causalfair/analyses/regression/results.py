"""What `adjusted_gap` returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.analyses.regression.estimation import Regression
from causalfair.analyses.regression.remedy import Remedy, on_reference_terms
from causalfair.core import plotting
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError
from causalfair.core.protocols import Label
from causalfair.core.public import public
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.strata.verdicts import StratifiedResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWN = ("raw_gap", "gap", "matched_gap", "pooled_gap")
_MOST_ROWS = 24


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AdjustedGap(StratifiedResult):
    """A regression's gap, beside the raw gap and the matched check.

    `coefficients` and `fit` describe the regression. `people` and `remedy()` name rows, so they are for whoever holds
    the data, and are in no report.
    """

    _regression: Regression | None
    _cells: Table
    _groups: Groups
    _amounts: FloatArray
    _index: pd.Index | None
    _ids: pd.Series | None

    @property
    def coefficients(self) -> pd.DataFrame:
        """Every term of the regression with its robust error. A label's is its difference from the commonest."""
        self._fitted()
        return self.details["Coefficients"].copy()

    @property
    def fit(self) -> Mapping[str, float]:
        """The `count` of people and of `terms`, with `r2` for least squares and `pseudo_r2` for a logit."""
        self._fitted()
        return {str(name): float(values.iloc[0]) for name, values in self.details["Fit"].items()}

    @property
    def people(self) -> pd.DataFrame:
        """Each row's `group`, `actual` value, `expected` value on the reference group's terms, and `shortfall`.

        The shortfall is positive for whoever is worse off than expected. With `scale="log"` all are amounts, and the
        expected one is a geometric mean. Rows that the regression left out have no expected value.
        """
        regression = self._fitted()
        expected = on_reference_terms(regression.fit)
        expected = self._by_row(np.exp(expected) if self.settings["scale"] == "log" else expected, np.nan)
        rows = self._cells.cell_of_row
        actual = np.append(self._amounts, np.nan)[rows]
        labels = pd.Series([*self._groups.labels, None], dtype=object).to_numpy()
        people = pd.DataFrame(
            {
                "group": labels[np.append(self._groups.codes, np.intp(-1))[rows]],
                "actual": actual,
                "expected": expected,
                "shortfall": self._sign * (expected - actual),
            },
            index=self._index,
        )
        if self._ids is not None:
            people.insert(0, str(self._ids.name), self._ids.array, allow_duplicates=True)
        return people

    @public
    def remedy(self, budget: float | None = None) -> pd.Series:
        """Each row's raise, after which the adjusted gap is zero. Nobody's pay falls.

        Groups that are behind the reference are raised, those furthest below their expected value first. If a group is
        surely ahead of the reference, the others are brought up to it instead; a lead that may be chance is left.
        With `favourable=False` the changes are cuts, and negative. This mends the regression's gap whatever the
        verdict, so read that first. It is the overall gap, which allows for `by` only if that is a covariate too.

        Parameters
        ----------
        budget
            The most that the raises may cost together, in the column's units. By default they close the whole gap.

        Returns
        -------
        Series
            On the input's index, with 0 for whoever gets none. With `counts`, a row's raise is for each of its people.
        """
        return pd.Series(self._by_row(self._changes(budget) + 0.0, 0.0), index=self._index, name="raise")

    @public
    def remedy_cost(self, budget: float | None = None) -> tuple[int, float]:
        """How many people `remedy` raises, and what that costs in all.

        Parameters
        ----------
        budget
            As for `remedy`.
        """
        sizes = self._changes(budget) * self._sign
        counts = self._fitted().fit.table.counts
        return int(counts[sizes > 0].sum()), float(counts @ sizes)

    def _changes(self, budget: float | None) -> FloatArray:
        regression, settings = self._fitted(), self.settings
        if settings["is_rate"]:
            raise DataError(f"A remedy raises amounts, and {settings['column']!r} is yes or no. See .people instead.")
        if settings["scale"] == "logged":
            raise DataError("Raises and budgets are amounts. Audit the amounts themselves, with scale='log'.")
        standard, others = self._levelling(regression)
        amounts = self._amounts[regression.cells] if settings["scale"] == "log" else None
        return Remedy(regression.fit, standard, others, self._sign, amounts).changes(budget)

    def _levelling(self, regression: Regression) -> tuple[int, list[int]]:
        """The group to level up to, and the others that have a gap, by their positions in the regression."""
        gaps = self._table[(self._table["term"] == "gap") & self._table["estimate"].notna()]
        if gaps.empty:
            raise DataError("No group has an adjusted gap, so there is none to close. See tidy() for the cause.")
        reference = regression.members.index(self._groups.reference)
        members = [regression.members.index(self._groups.labels.index(label)) for label in gaps["group"]]
        leads = self._sign * gaps["estimate"].to_numpy()
        sure_leads = np.where(gaps["p_value"] <= self.settings["alpha"] / len(gaps), leads, 0)
        standard = members[int(np.argmax(sure_leads))] if sure_leads.max() > 0 else reference
        return standard, [member for member in (reference, *members) if member != standard]

    @property
    def _sign(self) -> float:
        return 1.0 if self.settings["favourable"] else -1.0

    def _people_compared(self) -> dict[Label, int]:
        gaps = self._table[self._table["term"].isin(["gap", "matched_gap"])].dropna(subset="estimate")
        people: dict[Label, int] = {}
        for group, count in zip(gaps["group"], gaps.get("count", ()), strict=True):
            people[group] = min(int(count), people.get(group, int(count)))
        return people

    def _fitted(self) -> Regression:
        if self._regression is None:
            raise DataError("There is no regression, since the groups compared do not both have known values.")
        return self._regression

    def _by_row(self, values: FloatArray, fill: float) -> FloatArray:
        if self._cells.cell_of_row is None:
            raise DataError("People and raises name rows, so they need a table in memory, and not a sample of it.")
        by_cell = np.full(len(self._cells) + 1, fill)
        by_cell[:-1][self._fitted().cells] = values
        return np.asarray(by_cell[self._cells.cell_of_row])

    def plot(self, ax: Axes | None = None) -> Axes:
        """The raw gap, the regression's and the matched one."""
        shown = self._table[self._table["term"].isin(_DRAWN)].head(_MOST_ROWS)
        ax = plotting.forest(shown.replace({"term": {"gap": "adjusted_gap"}}), ax)
        scale = "" if self.settings["scale"] == "linear" else ", in logarithms"
        plotting.gap_axis(ax, self.settings["is_rate"], f"Focal minus reference group{scale}")
        return ax

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        """The plots that a report shows, by caption."""
        return {"The gap before and after adjusting": self.plot}
