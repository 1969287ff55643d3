"""The result of checking a graph, one row a statement."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.core import plotting
from causalfair.core.inference import Estimate, Verdict
from causalfair.core.results import Result, tabulate
from causalfair.inputs.tables import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADLINE_ROWS = 12
SIGN_CHANGES = "Being blank counts as a value. Dependence that changes sign across the values held equal can go unseen."


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GraphCheck(Result):
    """Each row of `tidy()` has a statement's effect size, its interval and its own `verdict`."""

    def headline(self) -> pd.DataFrame:
        """The statements with the worst verdicts first."""
        ranks = [Verdict(verdict).rank for verdict in self._table.get("verdict", ())]
        return self._table.iloc[np.argsort(ranks, kind="stable")[:_HEADLINE_ROWS]].reset_index(drop=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the headline's partial correlations against the tolerance."""
        ax = plotting.forest(self.headline(), ax)
        tolerance = self.settings["tolerance"]
        ax.axvspan(-tolerance, tolerance, color=plotting.GREY, alpha=0.12, linewidth=0)
        ax.set_xlabel("Partial correlation")
        return ax


def statement_table(estimates: Sequence[Estimate], verdicts: Sequence[Verdict], alpha: float) -> pd.DataFrame:
    rows = zip(estimates, verdicts, strict=True)
    return tabulate([replace(row, extra={**row.extra, "verdict": verdict}) for row, verdict in rows], alpha)


def provenance(table: Table) -> dict[str, Any]:
    """A row with a blank is used in part, since being blank is tested as a value."""
    return table.provenance(partly={f"blank {name}": column.blank for name, column in table.columns.items()})
