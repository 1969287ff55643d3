"""`pay_tables`: the unadjusted figures that laws on pay transparency ask for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.pay_figures import percent_gaps, quartile_shares
from causalfair.analyses.declaration import RAW_GAP_LIMIT, InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import Offer
from causalfair.core import plotting
from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError, LimitError
from causalfair.core.inference import Estimate, Sample, check_alpha
from causalfair.core.inference.confusion import Confusion
from causalfair.core.inference.tolerances import LOGARITHM
from causalfair.core.keywords import Form
from causalfair.core.limits import MAX_LEVELS
from causalfair.core.protocols import GroupChoice, Label, Names, TableLike
from causalfair.core.results import Result, estimate_fields, tabulate
from causalfair.core.wording import count_of, label_text, span
from causalfair.inputs.tables import Groups, Table, TableOptions, as_names, find_groups, load_table, numbers
from causalfair.methods.strata.each import check_by

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From this gap in a category of workers, Directive (EU) 2023/970 asks for a reason or a joint pay assessment.
_FLAGGED_PERCENT = 5
_ROUNDING = 1e-9
_BY_STRATUM = "Gaps in each stratum"
_MOST_DRAWN = 24


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PayTables(Result):
    """Each row of `tidy()` has the `count` of people behind it, on the side that has fewer."""

    _paid: Mapping[Label, int]

    @property
    def strata(self) -> pd.DataFrame:
        """The gaps in each value of `by`, with a `stratum` column. `flagged` marks a mean gap of 5% or more."""
        if _BY_STRATUM not in self.details:
            raise DataError("This result has no strata. Pass by=, the column that holds them.")
        return self.details[_BY_STRATUM].copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """The gaps in means and medians."""
        gaps = self._table[self._table["term"].str.endswith("_percent")].head(_MOST_DRAWN)
        ax = plotting.forest(gaps.assign(term=gaps["term"].str.removesuffix("_percent")), ax)
        ax.set_xlabel("Focal minus reference group, in percent of the reference group's")
        return ax

    def _people_compared(self) -> dict[Label, int]:
        return dict(self._paid)


def _roles(offer: Offer) -> None:
    offer.inherits["pay"] = offer.audit.audited


@analysis(
    "What are the gaps in mean and median pay?",
    Topic.RAW_GAPS,
    verdicts="none",
    in_audit=InAudit(
        place=5,
        on_request=True,
        roles=_roles,
        forms=dict.fromkeys(("pay", "variable", "hours"), Form.COLUMN),
        drafts={"pay": {"variable": "COLUMN", "hours": "COLUMN"}},
    ),
    reporting=Reporting(
        limit=RAW_GAP_LIMIT,
        legend="A negative gap means lower pay for the group named. Quartile 1 is the lowest paid quarter.",
    ),
)
def pay_tables(
    data: TableLike,
    *,
    protected: Names,
    pay: str,
    variable: str | None = None,
    hours: str | None = None,
    by: str | None = None,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> PayTables:
    """The gaps in mean and median pay, the same for variable pay, and each group's share of each pay quartile.

    A gap is focal minus reference, in percent of the reference; the EU's directive and the UK's regulations print the
    opposite sign. Nothing is held equal, so there is no verdict: for that, use `adjusted_gap`.

    Parameters
    ----------
    pay
        The column with each person's pay.
    variable
        The column with bonuses or other variable pay. Its gaps are among those who get any, and are not divided by
        `hours`. Blanks mean none if the column holds no zero, and are otherwise unknown.
    hours
        A column by which `pay` is divided: hours worked, or the share of full time.
    by
        A column, such as the grade, in each value of which the gaps are given too.

    Returns
    -------
    PayTables
        Terms `mean_gap_percent`, `median_gap_percent`, the same after `variable_`, `variable_share` (who get any),
        `variable_share_gap`, and `quartile_1_share` to `quartile_4_share`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> staff = pd.DataFrame({"sex": list("FFFFFMMMMM"), "pay": [30, 35, 45, 50, 65, 35, 40, 50, 55, 120]})
    >>> result = cf.pay_tables(staff, protected="sex", pay="pay", focal="F")
    >>> result.tidy()["estimate"].head(2).round(1).tolist()
    [-25.0, -10.0]
    """
    check_alpha(alpha)
    for keyword, name in {"pay": pay, "variable": variable, "hours": hours}.items():
        if (name is not None or keyword == "pay") and as_names(name) != [name]:
            raise DataError(f"{keyword}={name!r} must name one column. Add up several in a new column first.")
    check_by(by, protected, [pay])
    table = load_table(data, [protected, pay, variable, hours, by], seed=seed, **table_options)
    groups = find_groups(table, protected, focal, reference)
    amounts = {"": _amounts(table, pay)}
    unused = {**groups.unused(others=False), f"blank {pay}": np.isnan(amounts[""])}
    notes = []
    if hours is not None:
        worked = _amounts(table, hours)
        unused[f"{hours} is blank or 0"] = ~(worked > 0)
        amounts[""] = amounts[""] / np.where(worked > 0, worked, np.nan)
        notes.append(f"Pay here is {pay} divided by {hours}.")
    codes = np.where(np.isnan(amounts[""]), -1, groups.codes)
    if codes.max() < 0:
        raise DataError(f"No row has both a group and a known {pay!r}, with hours above 0 if they are given.")

    estimates, partly = [], {}
    if variable is not None:
        extras = _amounts(table, variable)
        if np.isnan(extras).any() and not (extras == 0).any():
            extras = np.nan_to_num(extras)
            notes.append(f"Column {variable!r} holds no zero, so a blank there is taken to mean none.")
        amounts["variable_"] = np.where(extras > 0, extras, np.nan)
        partly[f"blank {variable}"] = np.isnan(extras)
        estimates += _recipients(table, groups, codes, extras)
    estimates[:0] = _gaps(table, groups, codes, amounts)
    paid = codes >= 0
    estimates += quartile_shares(_plain(table, np.flatnonzero(paid)), amounts[""][paid], codes[paid], groups.labels)

    remarks, details = _remarks(estimates, groups, pay, alpha), {}
    if by is not None:
        details[_BY_STRATUM] = tabulate(_stratum_gaps(table, groups, codes, amounts, by), alpha)
        remarks += _flag_remarks(details[_BY_STRATUM], by)
        partly[f"blank {by}"] = table[by].blank
    return PayTables(
        analysis="pay_tables",
        title=f"Gaps in {pay}",
        **estimate_fields(estimates, alpha),
        remarks=tuple(remarks),
        assumptions=("These figures hold nothing equal. They are not legal advice.",),
        **table.provenance(unused, partly, notes),
        details=details,
        settings={"protected": groups.columns, "pay": pay, "variable": variable, "hours": hours, "by": by}
        | {"reference": groups.reference_label, "alpha": alpha},
        _paid={label: table.people(codes == group) for group, label in enumerate(groups.labels)},
    )


def _amounts(table: Table, name: str) -> FloatArray:
    values = numbers(table[name])
    if LOGARITHM.search(str(name)):
        raise DataError(f"Column {name!r} is named like a logarithm. Pay tables need the amounts themselves.")
    if (values < 0).any():
        raise DataError(
            f"Column {name!r} has negative values, of which percentages mean nothing. If they are codes for unknown, "
            "name them in missing=."
        )
    return values


def _plain(table: Table, cells: IntArray) -> Sample:
    part = table.with_only([]).take(cells)
    return Sample(counts=part.counts, weights=part.weights, clusters=part.clusters)


def _gaps(sample: Sample, groups: Groups, codes: IntArray, amounts: dict[str, FloatArray]) -> list[Estimate]:
    """`amounts` holds each kind of pay under the prefix of its terms."""
    return [
        gap
        for prefix, values in amounts.items()
        for group in groups.focal
        for gap in percent_gaps(sample, prefix, groups.labels[group], values, codes == group, codes == groups.reference)
    ]


def _recipients(table: Table, groups: Groups, codes: IntArray, extras: FloatArray) -> list[Estimate]:
    confusion = Confusion(table, codes, groups.labels, np.where(np.isnan(extras), np.nan, extras > 0))
    shares = [confusion.estimate("selection_rate", group) for group in range(len(groups.labels))]
    terms = [replace(share, term="variable_share") for share in shares]
    for group in groups.focal:
        count = min(shares[own].extra["count"] for own in (group, groups.reference))
        gap = confusion.gap("selection_rate", group, groups.reference)
        terms.append(replace(gap, term="variable_share_gap", extra={"count": count}))
    return terms


def _stratum_gaps(
    table: Table, groups: Groups, codes: IntArray, amounts: dict[str, FloatArray], by: str
) -> Iterator[Estimate]:
    stratum, examples = table.cells([by])
    if len(examples) > MAX_LEVELS:
        raise LimitError(f"Column {by!r} has over {MAX_LEVELS:,} values, too many for by=. Put it in bands=.")
    members = np.split(np.argsort(stratum, kind="stable"), np.cumsum(np.bincount(stratum))[:-1])
    for cells, value in zip(members, table[by].values[examples], strict=True):
        if np.isnan(value):
            continue
        own = {prefix: values[cells] for prefix, values in amounts.items()}
        for gap in _gaps(_plain(table, cells), groups, codes[cells], own):
            is_judged = gap.defined and gap.term.endswith("mean_gap_percent")
            flagged = abs(gap.value) >= _FLAGGED_PERCENT - _ROUNDING if is_judged else None
            yield replace(gap, extra={"stratum": table[by].label(value), **gap.extra, "flagged": flagged})


def _remarks(estimates: list[Estimate], groups: Groups, pay: str, alpha: float) -> list[str]:
    found = {(each.term, each.group): each for each in estimates if each.defined}
    remarks = []
    for label in (groups.labels[group] for group in groups.focal):
        mean, median = found.get(("mean_gap_percent", label)), found.get(("median_gap_percent", label))
        if mean is not None and median is not None:
            plausible = span(*mean.interval(alpha), rate=False)
            remarks.append(
                f"For {label_text(label)}, mean {pay} is {_side(mean)} that of {label_text(groups.reference_label)} "
                f"(plausible range {plausible}%), and the median is {_side(median)}."
            )
    return remarks


def _side(gap: Estimate) -> str:
    return f"{abs(gap.value):.1f}% {'below' if gap.value < 0 else 'above'}"


def _flag_remarks(strata: pd.DataFrame, by: str) -> list[str]:
    remarks = []
    for group, rows in strata[strata["term"] == "mean_gap_percent"].groupby("group", sort=False):
        compared, flagged = int(rows["estimate"].notna().sum()), int(rows["flagged"].eq(True).sum())
        remarks.append(
            f"Of {count_of(len(rows), 'value')} of {by}, {compared:,} had enough people to compare for "
            f"{label_text(group)}. In {flagged:,} the mean gap is {_FLAGGED_PERCENT}% or more either way, which among "
            "few people may be chance."
        )
    return remarks
