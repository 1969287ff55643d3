"""What there is to give, and what becomes of each candidate under a principle."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causalfair.analyses.decisions.pool import Pool
from causalfair.analyses.decisions.principles import EqualOutcomes, Principle, Ranking
from causalfair.core.arrays import BoolArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.inference import Estimate
from causalfair.core.protocols import Label, Names, TableLike
from causalfair.core.results import Rows
from causalfair.core.wording import count_of
from causalfair.inputs.tables import as_names, column_names, find_groups, load_table, select_columns
from causalfair.inputs.tables.frames import require_names
from causalfair.inputs.tables.groups import group_position
from causalfair.inputs.tables.loading import checked_threshold

# A candidate's fate. From BY_PRINCIPLE up, they get a unit.
PASSED_OVER, LOST_LOTTERY, BY_PRINCIPLE, WON_LOTTERY, RESERVED = range(5)
Fates = NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class Supply:
    """A pool with what there is to give. `group` holds each candidate's place in `labels`, or -1."""

    pool: Pool
    units: int | None
    threshold: float | None
    labels: tuple[Label, ...]
    group: IntArray
    quotas: list[tuple[BoolArray, int]]

    def fate(self, principle: Principle, pool: Pool | None = None) -> Fates:
        """What becomes of each candidate. Reserved units go first, so they are a floor for their group."""
        pool = self.pool if pool is None else pool
        if not isinstance(principle, Principle):
            raise DataError(f"{principle!r} is not a principle. Pass one such as Need('income') or Lottery().")
        fate = np.zeros(len(pool), dtype=np.int8)
        everyone = np.ones(len(pool), dtype=bool)
        if isinstance(principle, EqualOutcomes) and self.units is not None:
            # Equality is a property of the whole allocation, so the reserved units are chosen along with the rest.
            chosen, _ = principle._narrow(pool, ~everyone, everyone, self.units, self.quotas)
            fate[chosen] = BY_PRINCIPLE
            return fate
        for members, least in self.quotas:
            _give(pool, principle, fate, members, least)
            fate[members & (fate >= BY_PRINCIPLE)] = RESERVED
        if self.units is not None:
            _give(pool, principle, fate, fate < BY_PRINCIPLE, self.units - sum(least for _, least in self.quotas))
        elif isinstance(principle, Ranking) and self.threshold is not None:
            fate[principle._reaches(pool, self.threshold)] = BY_PRINCIPLE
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


def _give(pool: Pool, principle: Principle, fate: Fates, eligible: BoolArray, units: int) -> None:
    """Give `units` to some of the `eligible`, by writing their fates. A lottery settles the last places."""
    if not eligible.any():
        return
    # With nothing to give, the principle is still read, so that a bad column is always reported.
    sure, tied = principle._narrow(pool, fate >= BY_PRINCIPLE, eligible, max(units, 1))
    if units == 0:
        return
    left = units - np.count_nonzero(sure)
    contenders = np.flatnonzero(tied).astype(np.int32)
    np.maximum(fate, BY_PRINCIPLE, out=fate, where=sure)
    if left < len(contenders):
        fate[contenders] = LOST_LOTTERY
        fate[pool.shuffled(contenders)[:left]] = WON_LOTTERY
    else:
        fate[contenders] = BY_PRINCIPLE


def read_supply(
    data: TableLike,
    units: int | None,
    threshold: float | None,
    protected: Names,
    reserved: Mapping[Label, int] | None,
    id: str | None,
    seed: int,
) -> Supply:
    frame = data.copy(deep=False) if isinstance(data, pd.DataFrame) else select_columns(data, column_names(data))
    if len(frame) == 0:
        raise DataError("The table has no rows.")
    require_names(list(frame.columns), list(frame.columns))  # refuses a repeated name
    if (units is None) == (threshold is None):
        raise DataError("Give either units=, the number to hand out, or threshold=, the value that earns one.")
    threshold = None if threshold is None else checked_threshold(threshold)
    _check_units("units", 0 if units is None else units, len(frame))
    if id is not None and not select_columns(frame, [id])[id].is_unique:
        raise DataError(f"Column {id!r}, given as id, repeats a value. Give each candidate their own.")
    labels: tuple[Label, ...] = ()
    group: IntArray = np.empty(0, dtype=np.intp)
    quotas = {}
    if names := as_names(protected):
        table = load_table(frame, [names])
        groups = find_groups(table, names)
        labels = groups.labels
        group = groups.codes[table.cell_of_row]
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
