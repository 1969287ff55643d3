"""Giving a fixed number of indivisible units to candidates, by a principle."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.analyses.decisions.pool import Pool
from causalfair.analyses.decisions.principles import EqualOutcomes, Principle, Ranking
from causalfair.analyses.declaration import Topic, analysis
from causalfair.core import plotting
from causalfair.core.arrays import BoolArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.inference import Estimate
from causalfair.core.protocols import Label, Names
from causalfair.core.results import Result, Rows, estimate_fields
from causalfair.core.wording import count_of
from causalfair.inputs.tables import as_names, column_names, find_groups, load_table, select_columns
from causalfair.inputs.tables.frames import require_names
from causalfair.inputs.tables.groups import group_position
from causalfair.inputs.tables.loading import checked_threshold

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PASSED_OVER, LOST_LOTTERY, BY_PRINCIPLE, WON_LOTTERY, RESERVED = range(5)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Allocation(Result):
    _pool: Pool
    _principle: Principle
    _fate: Any

    @property
    def selected(self) -> pd.Series:
        """Whether each candidate gets a unit."""
        return pd.Series(self._fate >= BY_PRINCIPLE, self._pool.frame.index, name="selected")

    @property
    def candidates(self) -> pd.DataFrame:
        """For each candidate: `selected`, the `reason`, and their `rank` if the principle has one."""
        principle, pool = self._principle, self._pool
        if self.settings["threshold"] is not None:
            out, within = (f"{verb} the threshold on {principle}" for verb in ("misses", "meets"))
        elif isinstance(principle, EqualOutcomes):
            out, within = (f"{word} the allocation that leaves outcomes most equal" for word in ("not in", "in"))
        else:
            out, within = (f"{word} the last place on {principle}" for word in ("behind", "at or ahead of"))
        drawn = [f"had an equal claim to the last places, and {verb} the lottery" for verb in ("lost", "won")]
        reasons = [out, drawn[0], within, drawn[1], "got a unit reserved for their group"]
        table = self.selected.to_frame().assign(reason=pd.Categorical.from_codes(self._fate, reasons))
        if isinstance(principle, Ranking):
            table["rank"] = pd.Series(-principle.priority(pool)).rank(method="min").to_numpy(int)
        if pool.id is not None:
            table.insert(0, pool.id, pool.frame[pool.id].array, allow_duplicates=True)
        return table

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The share of the pool, and of each group, that gets a unit."""
        rates = self._table[self._table["term"] == "selection_rate"].head(30)
        return plotting.bars(ax, ["Everyone", *rates["group"][1:]], 100 * rates["estimate"], "Percent chosen")


@dataclass(frozen=True, eq=False)
class Supply:
    """A pool with what there is to give. `group` holds each candidate's place in `labels`, or -1."""

    pool: Pool
    units: int | None
    threshold: float | None
    labels: tuple[Label, ...]
    group: IntArray
    quotas: list[tuple[BoolArray, int]]

    def fate(self, principle: Principle, pool: Pool | None = None) -> Any:
        """What becomes of each candidate. Reserved units go first, so they are a floor for their group."""
        pool = self.pool if pool is None else pool
        if not isinstance(principle, Principle):
            raise DataError(f"{principle!r} is not a principle. Pass one such as Need('income') or Lottery().")
        fate, everyone = np.zeros(len(pool), dtype=np.int8), np.ones(len(pool), dtype=bool)
        if isinstance(principle, EqualOutcomes) and self.units is not None:
            return principle.narrow(pool, ~everyone, everyone, self.units, self.quotas)[0] * np.int8(BY_PRINCIPLE)
        for members, least in self.quotas:
            _give(pool, principle, fate, members, least)
            fate[members & (fate >= BY_PRINCIPLE)] = RESERVED
        if self.units is not None:
            _give(pool, principle, fate, fate < BY_PRINCIPLE, self.units - sum(least for _, least in self.quotas))
        elif isinstance(principle, Ranking) and self.threshold is not None:
            fate[principle.reaches(pool, self.threshold)] = BY_PRINCIPLE
        else:
            raise DataError(f"There is no one scale in {principle} to set a threshold on. Pass units= instead.")
        return fate

    def selection_rates(self, chosen: BoolArray) -> list[Estimate]:
        rates = [Estimate.exact("selection_rate", None, np.count_nonzero(chosen) / len(chosen))]
        if self.labels:
            shares = np.bincount(self.group + 1, chosen)[1:] / np.bincount(self.group + 1)[1:]
            rates += [Estimate.exact("selection_rate", *pair) for pair in zip(self.labels, shares, strict=True)]
        return rates

    def provenance(self) -> dict[str, Any]:
        blank = np.count_nonzero(self.group < 0)
        return {"rows": Rows(len(self.pool), {}, {"blank group": int(blank)}), "notes": tuple(self.pool.notes)}


def _give(pool: Pool, principle: Principle, fate: Any, open_: BoolArray, units: int) -> None:
    # With nothing to give, the principle is still read, so that a bad column is always reported.
    sure, tied = principle.narrow(pool, fate >= BY_PRINCIPLE, open_, max(units, 1)) if open_.any() else (open_, open_)
    if units:
        left, contenders = units - np.count_nonzero(sure), np.flatnonzero(tied).astype(np.int32)
        np.maximum(fate, sure * np.int8(BY_PRINCIPLE), out=fate)
        fate[contenders] = LOST_LOTTERY if left < len(contenders) else BY_PRINCIPLE
        if left < len(contenders):
            fate[pool.shuffled(contenders)[:left]] = WON_LOTTERY


def read_supply(
    data: Any,
    units: int | None,
    threshold: float | None,
    protected: Names,
    reserved: Mapping[Any, int] | None,
    id: str | None,
    seed: int,
) -> Supply:
    frame = data.copy(deep=False) if isinstance(data, pd.DataFrame) else select_columns(data, column_names(data))
    if len(frame) == 0:
        raise DataError("The table has no rows.")
    require_names(list(frame), list(frame))
    if (units is None) == (threshold is None):
        raise DataError("Give either units=, the number to hand out, or threshold=, the value that earns one.")
    threshold = None if threshold is None else checked_threshold(threshold)
    _check_units("units", 0 if units is None else units, len(frame))
    if id is not None and not select_columns(frame, [id])[id].is_unique:
        raise DataError(f"Column {id!r}, given as id, repeats a value. Give each candidate their own.")
    labels, group, quotas = tuple[Label, ...](), np.empty(0, dtype=np.intp), {}
    if names := as_names(protected):
        table = load_table(frame, [names])
        groups = find_groups(table, names)
        labels, group = groups.labels, groups.codes[table.cell_of_row]
    elif reserved:
        raise DataError("reserved= gives units to groups. Name the column that holds them with protected=.")
    for label, least in (reserved or {}).items():
        place = group_position("reserved", label, labels, names)
        _check_units(f"reserved[{label!r}]", least, int((group == place).sum()))
        quotas[place] = group == place, least
    if units is not None and (total := sum(least for _, least in quotas.values())) > units:
        raise DataError(f"reserved= sets aside {total:,} units, but there are only {units:,}.")
    return Supply(Pool(frame, id, seed), units, threshold, labels, group, [quotas[place] for place in sorted(quotas)])


def _check_units(option: str, units: int, candidates: int) -> None:
    if not isinstance(units, Integral) or int(units) < 0:
        raise DataError(f"{option}={units!r} must be a whole number, 0 or more.")
    if units > candidates:
        raise DataError(
            f"{option}={units:,} is more than the {count_of(candidates, 'candidate')}. Each gets one at most."
        )


@analysis(
    "Who gets the scarce units under a principle of justice?",
    Topic.DECISIONS,
    verdicts="none",
)
def allocate(
    data: Any,
    units: int | None = None,
    principle: Principle | None = None,
    *,
    threshold: float | None = None,
    protected: Names = None,
    reserved: Mapping[Any, int] | None = None,
    id: str | None = None,
    seed: int = 0,
) -> Allocation:
    """Give `units`, one to a row, by a principle; or give one to everyone who meets `threshold` or does better.

    `reserved` maps groups of `protected` to the least that they get. Ties go by a seeded lottery that row order
    cannot influence; with an `id` column, no other column can either.
    """
    supply = read_supply(data, units, threshold, protected, reserved, id, seed)
    if principle is None:
        raise DataError("Say how to choose with principle=, as in principle=Need('income').")
    fate = supply.fate(principle)
    chosen, drawn = fate >= BY_PRINCIPLE, np.count_nonzero(fate == WON_LOTTERY)
    remark = f"{np.count_nonzero(chosen):,} of {count_of(len(fate), 'candidate')} get a unit, by {principle}."
    return Allocation(
        analysis="allocate",
        title="Allocation",
        **estimate_fields(supply.selection_rates(chosen), 0.05),
        remarks=(remark + f" A lottery settled {drawn:,} of the units." * bool(drawn),),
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
