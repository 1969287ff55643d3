"""Running an analysis in each stratum."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from causalfair.core.arrays import BoolArray, IntArray
from causalfair.core.errors import DataError, LimitError
from causalfair.core.inference import Estimate
from causalfair.core.progress import track
from causalfair.core.protocols import Label, Names
from causalfair.core.results import tabulate
from causalfair.inputs.tables import Groups, Table, as_names, check_roles

BLANK = "(blank)"
_MOST_COMPARISONS = 1_000_000  # strata times groups, each of which has several rows in the result


def check_by(by: str | None, protected: Names, audited: Names) -> None:
    if by is not None and as_names(by) != [by]:
        raise DataError(f"by={by!r} must name one column. For combinations, join their columns into one first.")
    check_roles(protected, by, audited)


@dataclass(frozen=True, eq=False)
class Partition:
    """Each cell's position in `labels`, the values of the column `by`. Blank is a stratum of its own."""

    by: str
    codes: IntArray
    labels: Sequence[Label]

    @classmethod
    def of(cls, table: Table, groups: Groups, by: str) -> Partition:
        codes, labels = table[by].codes()
        if len(labels) * len(groups.labels) > _MOST_COMPARISONS:
            raise LimitError(
                f"Column {by!r} has {len(labels):,} values, too many strata for {len(groups.labels):,} groups. If it "
                "is a quantity or a date, put it in bands=."
            )
        return cls(by, codes, [BLANK if label is None else label for label in labels])


@dataclass(frozen=True, eq=False)
class Strata:
    """`terms` is a tidy table with a `stratum` column, in which `count` is the people on a gap's smaller side.

    `gaps` has a row for each gap that is judged, under its index in `terms`: its `value`, its limits `low` and `high`
    at the joint `level`, its `leeway` and `tolerance`, whether it `is_judged`, and whether it
    `may_hold_focal` people, with a value or without. `estimate` gives the gap with such an index in full.
    """

    by: str
    terms: pd.DataFrame
    gaps: pd.DataFrame
    level: float
    estimate: Callable[[int], Estimate]


@dataclass(frozen=True)
class Stratum:
    """One stratum's part of a table, and the places of its `cells` in the whole."""

    table: Table
    groups: Groups
    cells: IntArray


@dataclass(frozen=True)
class Found:
    """What an analysis finds: the `terms` to show, and the `gaps` to judge, each named as one of those terms."""

    terms: Sequence[Estimate]
    gaps: Sequence[Estimate]
    tolerance: float | Mapping[str, float]


def in_each_stratum(
    table: Table, groups: Groups, by: str, known: BoolArray, analyse: Callable[[Stratum], Found], alpha: float
) -> Strata:
    """Analyse each stratum by itself, with the groups and the reference of the whole table."""
    partition = Partition.of(table, groups, by)
    members = np.split(np.argsort(partition.codes, kind="stable"), np.cumsum(np.bincount(partition.codes))[:-1])
    terms: list[Estimate] = []
    strata: list[Label] = []
    gaps: dict[int, Estimate] = {}
    rules: list[dict[str, Any]] = []
    for label, cells in track(zip(partition.labels, members, strict=True), "Strata", len(members)):
        codes = groups.codes[cells]
        found = analyse(Stratum(table.take(cells), replace(groups, codes=codes, unknown=None), cells))
        sizes = np.bincount(codes + 1, table.counts[cells] * known[cells], len(groups.labels) + 1)[1:]
        people = dict(zip(groups.labels, sizes.astype(int).tolist(), strict=True))
        present = {groups.labels[code] for code in np.unique(codes[codes >= 0])}
        judged = {(gap.term, gap.group): gap for gap in found.gaps}
        for term in found.terms:
            if (gap := judged.get((term.term, term.group))) is not None:
                gaps[len(terms)] = _no_surer_than_possible(gap, people[gap.group], people[groups.reference_label])
                limit = found.tolerance[gap.term] if isinstance(found.tolerance, Mapping) else found.tolerance
                rules.append({"tolerance": limit, "may_hold_focal": gap.group in present or codes.min() < 0})
            count = people[term.group]
            if "gap" in term.term:
                count = min(count, people[groups.reference_label])
            terms.append(replace(term, extra={**term.extra, "count": min(count, term.extra.get("count", count))}))
            strata.append(label)
    level = joint_level(alpha, sum(gap.defined for gap in gaps.values()))
    limits = np.array([gap.interval(level) for gap in gaps.values()])
    judged_gaps = pd.DataFrame(rules, index=list(gaps)).assign(
        value=[gap.value for gap in gaps.values()],
        low=limits[:, 0],
        high=limits[:, 1],
        leeway=[gap.leeway for gap in gaps.values()],
        is_judged=[gap.defined and not gap.objection for gap in gaps.values()],
    )
    shown = tabulate(terms, alpha)
    shown.insert(0, "stratum", pd.Series(strata, dtype=object))
    return Strata(by, shown, judged_gaps, level, gaps.__getitem__)


def _no_surer_than_possible(gap: Estimate, focal: int, reference: int) -> Estimate:
    """The gap, with an interval that holds zero at levels which so few people cannot reach.

    Five people who all have one grade, beside five with another, show no spread, and yet occur among many strata. No
    split of the people into the groups is rarer than one in the number of ways to split them.
    """
    rarest = 2 / special.comb(focal + reference, focal)

    def limits(alpha: float) -> tuple[float, float]:
        low, high = gap.interval(alpha)
        return (min(low, 0), max(high, 0)) if rarest > alpha else (low, high)

    return replace(gap, limits=limits)


def joint_level(alpha: float, gaps: int) -> float:
    """Bonferroni's, so that more strata bring no more false alarms."""
    return alpha / max(gaps, 1)
