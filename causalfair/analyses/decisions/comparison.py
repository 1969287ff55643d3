"""Several principles on one pool, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.analyses.decisions.employer import UNUSED_ALPHA
from causalfair.analyses.decisions.gini import gini
from causalfair.analyses.decisions.principles import EqualOutcomes, Principle
from causalfair.analyses.decisions.supply import BY_PRINCIPLE, read_supply
from causalfair.analyses.declaration import Topic, analysis
from causalfair.core import plotting
from causalfair.core.errors import DataError
from causalfair.core.inference import Estimate
from causalfair.core.protocols import Label, Names, TableLike
from causalfair.core.results import Result, tabulate
from causalfair.core.wording import number
from causalfair.inputs.tables.frames import require_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PrincipleComparison(Result):
    """What `compare_principles` returns. `selected` has a column for each principle, with whom it chooses."""

    selected: pd.DataFrame

    def plot(self, ax: Axes | None = None) -> Axes:
        """Inequality against total benefit where outcomes are known, and else the selection rates."""
        rows = dict(list(self._table.groupby("measure")))
        if "gini" not in rows:
            return plotting.forest(rows["selection_rate"].head(36), ax, null=None)
        ax = plotting.axes(ax)
        points = zip(self.selected, rows["total_benefit"]["estimate"], rows["gini"]["estimate"], strict=True)
        for index, (name, benefit, inequality) in enumerate(points):
            ax.plot(benefit, inequality, linestyle="none", ms=9, label=plotting.literal(name), **plotting.style(index))
        ax.set(xlabel="Total benefit", ylabel="Gini coefficient afterwards")
        plotting.legend(ax)
        return ax


@analysis(
    "How do principles of justice differ in whom they choose?",
    Topic.DECISIONS,
    verdicts="none",
)
def compare_principles(
    data: TableLike,
    *,
    principles: Mapping[str, Principle] | Sequence[Principle],
    units: int | None = None,
    threshold: float | None = None,
    baseline: str | None = None,
    effect: str | None = None,
    truth: Mapping[str, str] | None = None,
    protected: Names = None,
    reserved: Mapping[Label, int] | None = None,
    id: str | None = None,
    seed: int = 0,
) -> PrincipleComparison:
    """What each principle does with one pool: whom it chooses, at what rate in each group, and to what end.

    Which principle is just is a choice of values, so there is no verdict.

    Parameters
    ----------
    principles
        The principles to compare, in a list or by name.
    baseline
        The column with each candidate's outcome without a unit. With `effect`, it gives the `gini` afterwards. Both
        default to those of an `EqualOutcomes` among the principles.
    effect
        The column with what a unit would add to that outcome. It gives the `total_benefit`.
    truth
        For a predicted column, the column with its true value. Outcomes are then the true ones, and `changed_by_error`
        counts the decisions that would differ had the truth been known.
    units
        How many units there are to give, one to a candidate.
    threshold
        In place of `units`: everyone gets one who meets this value on the principle's scale, or does better.
    protected
        The columns that hold the groups, for their selection rates and for `reserved`.
    reserved
        The least number of units that each group named gets.
    id
        The column that names each candidate. With it, no other column can influence a lottery.
    seed
        For the lottery that breaks ties. Row order cannot influence it.

    Returns
    -------
    PrincipleComparison
        Each principle's figures, and whom it has `selected`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "gain": [2, 9, 5]})
    >>> principles = {"need": cf.Need("income"), "efficiency": cf.Efficiency("gain")}
    >>> result = cf.compare_principles(pool, principles=principles, units=1, effect="gain")
    >>> figures = result.tidy().set_index("term")["estimate"]
    >>> print(figures["need: total_benefit"], figures["efficiency: total_benefit"])
    2.0 9.0
    """
    named = dict(principles) if isinstance(principles, Mapping) else {str(each): each for each in principles}
    if not named:
        raise DataError("principles= must hold at least one principle.")
    supply = read_supply(data, units, threshold, protected, reserved, id, seed)
    require_names(list(supply.pool.frame.columns), [name for pair in (truth or {}).items() for name in pair])
    true_pool = replace(supply.pool, stand_ins=truth or {})
    for principle in named.values():
        if isinstance(principle, EqualOutcomes):
            baseline = baseline or principle.baseline
            effect = effect or principle.effect
    estimates = []
    chosen = {}
    for name, principle in named.items():
        chosen[name] = own = supply.fate(principle) >= BY_PRINCIPLE
        figures = {}
        if effect is not None:
            figures["total_benefit"] = true_pool.values(effect) @ own
        if effect is not None and baseline is not None:
            before, gain = EqualOutcomes(baseline, effect)._outcomes(true_pool)
            figures["gini"] = gini(np.where(own, before + gain, before))
        if truth:
            figures["changed_by_error"] = (own != (supply.fate(principle, true_pool) >= BY_PRINCIPLE)).sum()
        rows = [Estimate.exact(term, None, float(value)) for term, value in figures.items()]
        estimates += [
            replace(row, term=f"{name}: {row.term}", extra={"principle": name, "measure": row.term})
            for row in (*rows, *supply.selection_rates(own))
        ]
    table = tabulate(estimates, UNUSED_ALPHA)
    remarks = _best_in_words(table)
    selected = pd.DataFrame(chosen, index=supply.pool.frame.index)
    remarks.append(
        f"Chosen by every principle: {selected.all(axis=1).sum():,}. By any: {selected.any(axis=1).sum():,}."
    )
    shared = {name: [int((own & other).sum()) for other in chosen.values()] for name, own in chosen.items()}
    return PrincipleComparison(
        analysis="compare_principles",
        title="Principles side by side",
        _table=table,
        remarks=tuple(remarks),
        assumptions=("Which principle is just is a choice of values. These figures show only what each one does.",),
        **supply.provenance(),
        details={"Chosen by both": pd.DataFrame({"principle": list(named), **shared})},
        settings={
            "principles": list(named),
            "units": units,
            "threshold": threshold,
            "reserved": reserved,
            "seed": seed,
        },
        selected=selected,
    )


def _best_in_words(table: pd.DataFrame) -> list[str]:
    """Which principle leaves the least inequality, and which the largest benefit."""
    remarks = []
    for measure, words, sign in (("gini", "least Gini coefficient", 1), ("total_benefit", "largest total benefit", -1)):
        rows = table[table["measure"] == measure]
        if len(rows):
            best = rows.iloc[int(np.argmin(sign * rows["estimate"]))]
            remarks.append(f"The {words}, {number(best['estimate'])}, comes from {best['principle']}.")
    return remarks
