"""Giving a fixed number of indivisible units to candidates, by a principle."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.analyses.decisions.employer import UNUSED_ALPHA
from causalfair.analyses.decisions.pool import Pool
from causalfair.analyses.decisions.principles import EqualOutcomes, Principle, Ranking
from causalfair.analyses.decisions.supply import BY_PRINCIPLE, WON_LOTTERY, Fates, read_supply
from causalfair.analyses.declaration import Topic, analysis
from causalfair.core import plotting
from causalfair.core.errors import DataError
from causalfair.core.protocols import Label, Names, TableLike
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import count_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Allocation(Result):
    """What `allocate` returns. `selected` and `candidates` say who gets a unit, and why."""

    _pool: Pool
    _principle: Principle
    _fate: Fates

    @property
    def selected(self) -> pd.Series:
        """Whether each candidate gets a unit."""
        return pd.Series(self._fate >= BY_PRINCIPLE, self._pool.frame.index, name="selected")

    @property
    def candidates(self) -> pd.DataFrame:
        """For each candidate: `selected`, the `reason`, and their `rank` if the principle has one."""
        principle = self._principle
        pool = self._pool
        if self.settings["threshold"] is not None:
            passed_over = f"misses the threshold on {principle}"
            chosen = f"meets the threshold on {principle}"
        elif isinstance(principle, EqualOutcomes):
            passed_over = "not in the allocation that leaves outcomes most equal"
            chosen = "in the allocation that leaves outcomes most equal"
        else:
            passed_over = f"behind the last place on {principle}"
            chosen = f"at or ahead of the last place on {principle}"
        reasons = [  # in the order of the fates
            passed_over,
            "had an equal claim to the last places, and lost the lottery",
            chosen,
            "had an equal claim to the last places, and won the lottery",
            "got a unit reserved for their group",
        ]
        table = self.selected.to_frame().assign(reason=pd.Categorical.from_codes(self._fate, pd.Index(reasons)))
        if isinstance(principle, Ranking):
            table["rank"] = pd.Series(-principle._priority(pool)).rank(method="min").to_numpy(int)
        if pool.id is not None:
            table.insert(0, pool.id, pool.frame[pool.id].array, allow_duplicates=True)
        return table

    def plot(self, ax: Axes | None = None) -> Axes:
        """The share of the pool, and of each group, that gets a unit."""
        rates = self._table[self._table["term"] == "selection_rate"].head(30)
        return plotting.bars(ax, ["Everyone", *rates["group"][1:]], 100 * rates["estimate"], "Percent chosen")


@analysis(
    "Who gets the scarce units under a principle of justice?",
    Topic.DECISIONS,
    verdicts="none",
)
def allocate(
    data: TableLike,
    units: int | None = None,
    principle: Principle | None = None,
    *,
    threshold: float | None = None,
    protected: Names = None,
    reserved: Mapping[Label, int] | None = None,
    id: str | None = None,
    seed: int = 0,
) -> Allocation:
    """Give `units`, one to a row, by a principle; or give one to everyone who meets `threshold` or does better.

    Ties go by a seeded lottery. The criteria are taken as true.

    Parameters
    ----------
    principle
        How to choose, such as `Need("income")`, `Lottery()` or a combination.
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
    Allocation
        Who is chosen and why, and the selection rate of each group.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "town": ["north", "north", "south"]})
    >>> result = cf.allocate(pool, 2, cf.Need("income"), protected="town", reserved={"south": 1})
    >>> result.selected.tolist()
    [True, False, True]
    """
    supply = read_supply(data, units, threshold, protected, reserved, id, seed)
    if principle is None:
        raise DataError("Say how to choose with principle=, as in principle=Need('income').")
    fate = supply.fate(principle)
    chosen = fate >= BY_PRINCIPLE
    remark = f"{np.count_nonzero(chosen):,} of {count_of(len(fate), 'candidate')} get a unit, by {principle}."
    if drawn := np.count_nonzero(fate == WON_LOTTERY):
        remark += f" A lottery settled {drawn:,} of the units."
    return Allocation(
        analysis="allocate",
        title="Allocation",
        **estimate_fields(supply.selection_rates(chosen), UNUSED_ALPHA),
        remarks=(remark,),
        assumptions=("The criteria are taken as true. Where they are predictions, their errors change who is chosen.",),
        **supply.provenance(),
        settings={
            "principle": str(principle),
            "units": units,
            "threshold": threshold,
            "reserved": reserved,
            "seed": seed,
        },
        _pool=supply.pool,
        _principle=principle,
        _fate=fate,
    )
