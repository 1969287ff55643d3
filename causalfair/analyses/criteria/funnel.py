"""`funnel`: at which stage of a process the groups part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.impact import impact_ratios
from causalfair.analyses.criteria.stage_shares import stage_shares
from causalfair.analyses.declaration import RAW_GAP_LIMIT, InAudit, NextStep, Reporting, Topic, analysis
from causalfair.core import plotting
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import Confusion
from causalfair.core.protocols import GroupChoice, Names, Positive, TableLike
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import count_of
from causalfair.inputs.tables import Groups, Table, TableOptions, as_names, binary, find_groups, load_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CRITERION = "stage_parity"
_MOST_STAGES = 20
_MOST_DRAWN = 24


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Funnel(Result):
    """Each row of `tidy()` names its `stage` and its `measure`, and has the `count` of people behind it."""

    _deciding_count: int

    def headline(self) -> pd.DataFrame:
        """The gaps, and each stage's share of the final one."""
        return self._table[self._table["measure"].isin(["gap", "share"])].reset_index(drop=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The gap at each stage among those who reached it, and the final gap."""
        ax = plotting.forest(self._table[self._table["measure"] == "gap"].head(_MOST_DRAWN), ax)
        plotting.gap_axis(ax, is_rate=True)
        return ax

    def _people_behind_reasons(self) -> dict[str, int]:
        return {_CRITERION: self._deciding_count}


@analysis(
    "At which stage do the groups part?",
    Topic.RAW_GAPS,
    in_audit=InAudit(
        place=6,
        applies=lambda offer: offer.is_asked_for or offer.get("stages") is not None,
    ),
    reporting=Reporting(
        is_main=True,
        next_steps={
            "violated": NextStep("Examine the criteria of the stage at which the groups part, and who applies them.")
        },
        limit=RAW_GAP_LIMIT,
        legend="A stage's gap is among those who reached it. The stages' shares add up to the final gap.",
        criterion_words={_CRITERION: "parity at every stage"},
    ),
)
def funnel(
    data: TableLike,
    *,
    protected: Names,
    stages: Sequence[str],
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Funnel:
    """For each stage, the gap in passing it among those who reached it, and its part of the final gap.

    The final rate is the product of the stages' rates, and Shapley values split the gap in it over the stages. Those
    who reach a late stage were chosen by the earlier ones, so its gap describes the process and shows no cause.

    Parameters
    ----------
    stages
        One yes/no column for each stage, in order, which says who passed it. After a no, the cells may be blank. A
        blank before a later yes counts as passed. Any other blank is unknown, as for someone who withdrew.
    positive
        The label that means passed; several; or one for each column named.

    Returns
    -------
    Funnel
        Terms `<stage>_rate`, `<stage>_gap`, `<stage>_impact_ratio`, `<stage>_share` and `final_gap`. The verdict
        `stage_parity` holds jointly over the stages.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> rows = [(sex, "no", None, 500) for sex in "FM"]
    >>> rows += [("F", "yes", "no", 400), ("F", "yes", "yes", 100), ("M", "yes", "no", 300), ("M", "yes", "yes", 200)]
    >>> table = pd.DataFrame(rows, columns=["sex", "screened", "hired", "people"])
    >>> result = cf.funnel(table, protected="sex", stages=["screened", "hired"], focal="F", counts="people")
    >>> round(float(result.tidy().set_index("term").loc["hired_share", "estimate"]), 3)
    -0.1
    """
    findings = Findings(alpha)
    names = _stage_names(stages, protected)
    table = load_table(data, [protected, names], seed=seed, **table_options)
    groups = find_groups(table, protected, focal, reference)
    progress = _Progress.of(table, {name: binary(table, name, positive) for name in names})

    estimates: list[Estimate] = []
    limits = {}
    for name in names:
        codes = np.where(progress.reached[name], groups.codes, -1)
        confusion = Confusion(table, codes, groups.labels, progress.passed[name])
        limits[f"{name}_gap"] = confusion.tolerances(tolerance, [groups.reference, *groups.focal])["selection_rate_gap"]
        estimates += _stage_terms(name, confusion, groups, table, progress)
    judgement = findings.judge_gaps(
        _CRITERION,
        [each for each in estimates if each.extra["measure"] == "gap"],
        tolerance=limits,
        reference=groups.reference_label,
        rate=True,
        describe=lambda gap: (
            f"at the stage {gap.extra['stage']}, among those who reached it, the share who pass",
            True,
        ),
    )
    for group in groups.focal:
        estimates += stage_shares(table, groups, group, progress.passed)

    unknown = {f"blank {name}": progress.reached[name] & np.isnan(progress.passed[name]) for name in names}
    assumptions = ["These figures describe the rows given. They show where groups part, not why."]
    if np.any(list(unknown.values())):
        assumptions.append(
            "For the final gap, people whose result at a stage is blank fare like the rest of their group."
        )
    provenance = table.provenance(groups.unused(others=False), unknown)
    # Blanks after a no are no news, so the usual notes on blanks are left out.
    provenance["notes"] = (*progress.notes, *table.notes)
    return Funnel(
        analysis="funnel",
        title="Gaps stage by stage",
        **estimate_fields(estimates, alpha),
        **findings.fields(),
        assumptions=tuple(assumptions),
        **provenance,
        settings={"protected": groups.columns, "stages": names, "reference": groups.reference_label, "alpha": alpha}
        | {"tolerances": limits},
        _deciding_count=judgement.estimate.extra["count"],
    )


def _stage_names(stages: Sequence[str], protected: Names) -> list[str]:
    names = as_names(stages)
    if isinstance(stages, set | frozenset) or not 2 <= len(names) <= _MOST_STAGES:
        raise DataError(f"stages= must list 2 to {_MOST_STAGES} yes/no columns in their order, one for each stage.")
    if shared := [name for name in names if name in as_names(protected)]:
        raise DataError(f"Column {shared[0]!r} is the protected column, so it cannot also be a stage.")
    if "final" in names:
        raise DataError("A stage named 'final' would be mistaken for the whole process. Rename that column.")
    return names


@dataclass(frozen=True)
class _Progress:
    """For each stage, the cells that reached it, and whether they passed it: NaN if unknown or not reached."""

    reached: dict[str, BoolArray]
    passed: dict[str, FloatArray]
    notes: list[str]

    @classmethod
    def of(cls, table: Table, answers: Mapping[str, FloatArray]) -> _Progress:
        progress = cls({}, {}, [])
        names = list(answers)
        reached = np.ones(len(table), dtype=bool)
        for place, name in enumerate(names):
            own, later = answers[name], [answers[other] for other in names[place + 1 :]]
            if out_of_order := table.people((own == 0) & np.any([values == 1 for values in later], axis=0)):
                raise DataError(
                    f"{count_of(out_of_order, 'row')} failed {name!r} but passed a later stage. List the stages in "
                    "their order, and leave a stage blank for those who skipped it."
                )
            went_on = reached & np.isnan(own) & np.any([values == 1 for values in later], axis=0)
            if skipped := table.people(went_on):
                progress.notes.append(
                    f"{name} is blank before a later yes in {count_of(skipped, 'row')}, which counts as a pass."
                )
            progress.reached[name] = reached
            progress.passed[name] = np.where(reached, np.where(went_on, 1.0, own), np.nan)
            reached = progress.passed[name] == 1
        return progress


def _stage_terms(stage: str, confusion: Confusion, groups: Groups, table: Table, progress: _Progress) -> list[Estimate]:
    people = dict(zip(groups.labels, confusion.people.sum(axis=1).round().astype(int).tolist(), strict=True))

    def named(estimate: Estimate, measure: str, *compared_with: object) -> Estimate:
        count = min(people[label] for label in (estimate.group, *compared_with))
        extra = {**estimate.extra, "stage": stage, "measure": measure, "count": count}
        note = estimate.note.replace("has no decisions", "has nobody with a result here")
        return replace(estimate, term=f"{stage}_{measure}", extra=extra, note=note)

    terms = [named(confusion.estimate("selection_rate", group), "rate") for group in range(len(groups.labels))]
    reached = progress.reached[stage]
    for group in groups.focal:
        pair = group, groups.reference
        gap = confusion.gap("selection_rate", *pair)
        if gap.defined:
            passed, codes = progress.passed[stage][reached], groups.codes[reached]
            gap = allow_for_blanks(gap, table.take(reached), passed, codes, pair, is_rate=True)
        terms.append(named(gap, "gap", groups.reference_label))
    for ratio in impact_ratios(confusion, favourable=True):
        terms.append(named(ratio, "impact_ratio", ratio.extra.get("compared_with", ratio.group)))
    return terms
