"""`compare_audits`: what has changed from one audit to the next."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from scipy import special

from causalfair.analyses.declaration import Topic, analysis
from causalfair.auditing.outcome import Audit
from causalfair.auditing.stored import StoredAudit, StoredEstimate, StoredResult, read_audit
from causalfair.core.errors import DataError
from causalfair.core.inference import Estimate
from causalfair.core.results import Result, tabulate
from causalfair.core.wording import count_of, joined, label_text, number, plain_term

_ALPHA = 0.05
_MOST_NAMED = 5
_MOVED = "Verdicts that moved"
_NO_RANGE = "the figures have no ranges to combine, so this may be chance"
# If one of these differs, the two figures of one name are of different things.
_DEFINING = ("protected", "reference", "favourable", "positive", "scale", "is_rate")
# These follow from the rows, so a difference in them is no change of method.
_FROM_THE_DATA = ("tolerance", "tolerances", "seed")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class AuditComparison(Result):
    """Each row of `tidy()` is a change, with its `analysis`, its `measure`, and the `earlier` and `later` figures."""

    @property
    def moved(self) -> pd.DataFrame:
        """The verdicts that differ: `criterion`, `group` (None for the whole), `earlier` and `later`."""
        return self.details[_MOVED].copy()

    def headline(self) -> pd.DataFrame:
        """The changes, with the surest first."""
        return self._table.sort_values("p_value", kind="stable", ignore_index=True)


@analysis("What has changed since an earlier audit?", Topic.CHANGES, verdicts="none")
def compare_audits(
    earlier: Audit | Mapping[str, object] | str | os.PathLike[str],
    later: Audit | Mapping[str, object] | str | os.PathLike[str],
) -> AuditComparison:
    """Each term's change from one audit to another, with a 95% interval, and the verdicts that moved.

    The intervals combine those of the two audits as if their rows were independent. Where the same people are in both,
    as in two years of a payroll, they are wider than they need be. A verdict can move without any change in the gap,
    for instance with more rows. What either audit withholds is not compared.

    Parameters
    ----------
    earlier
        An `Audit`, its `to_dict()`, or the path of the JSON that `--json` wrote.
    later
        The same, for the audit that followed.

    Returns
    -------
    AuditComparison
        A row for each term and group that both audits have. Each estimate is later minus earlier.

    Examples
    --------
    >>> import causalfair as cf
    >>> applicants = cf.load_dataset("berkeley")
    >>> spec = {"protected": "gender", "prediction": "admitted", "counts": "count", "reference": "Male"}
    >>> audits = [cf.audit(spec, applicants[applicants["department"] == name]) for name in "AF"]
    >>> cf.compare_audits(*audits).moved.iloc[0].tolist()
    ['group_metrics.demographic_parity', None, 'violated', 'inconclusive']
    """
    before, after = read_audit(earlier), read_audit(later)
    changes: list[Estimate] = []
    notes = [
        f"{name} is in the {which} audit only."
        for which, own, other in (("earlier", before, after), ("later", after, before))
        for name in own.results
        if name not in other.results
    ]
    for name in (name for name in before.results if name in after.results):
        old, new = before.results[name], after.results[name]
        differing = _differing_settings(old, new)
        if defining := [key for key in differing if key in _DEFINING]:
            notes.append(f"The figures of {name} are not compared, since the audits differ in {joined(defining)}.")
            continue
        if differing:
            notes.append(f"In {name} the audits differ in {joined(differing)}, which may be what moves its figures.")
        changes += _changes(name, old, new)
    if not changes:
        raise DataError(" ".join(["The two audits have no figure in common.", *notes]))
    moved = pd.DataFrame(_moved(before, after), columns=["criterion", "group", "earlier", "later"], dtype=object)
    return AuditComparison(
        analysis="compare_audits",
        title="Changes from the earlier audit to the later",
        _table=tabulate(changes, _ALPHA),
        remarks=(*_change_remarks(changes), *_verdict_remarks(moved)),
        assumptions=("The two audits' rows are independent. If they share people, the ranges are too wide.",),
        notes=tuple(notes),
        details={_MOVED: moved},
        settings={"earlier": before.title, "later": after.title, "alpha": _ALPHA},
    )


def _differing_settings(old: StoredResult, new: StoredResult) -> list[str]:
    shared = [key for key in old.settings if key in new.settings and key not in _FROM_THE_DATA]
    differing = [key for key in shared if old.settings[key] != new.settings[key]]
    # An audit on the plain scale does not state it.
    if "scale" not in shared and old.settings.get("scale") != new.settings.get("scale"):
        differing.append("scale")
    return differing


def _changes(name: str, old: StoredResult, new: StoredResult) -> Iterator[Estimate]:
    later = {(row.term, row.label): row for row in new.estimates}
    for first in old.estimates:
        if (second := later.get((first.term, first.label))) is None:
            continue
        term = f"{name}: {plain_term(first.term)}"
        extra: dict[str, Any] = {"analysis": name, "measure": first.term}
        extra |= {"earlier": first.estimate, "later": second.estimate}
        if first.estimate is None or second.estimate is None:
            yield Estimate.undefined(term, first.label, "an audit has no single figure for it", **extra)
            continue
        change = second.estimate - first.estimate
        if not _has_range(first, second):
            yield Estimate(term, first.label, change, bounds=(math.nan, math.nan), note=_NO_RANGE, extra=extra)
            continue
        (first_down, first_up), (second_down, second_up) = _reach(first, old.alpha), _reach(second, new.alpha)
        # Zou and Donner's (2008) combination, which keeps the skew of each interval.
        down, up = math.hypot(second_down, first_up), math.hypot(second_up, first_down)
        towards_zero = down if change > 0 else up
        p_value = 2 * float(special.ndtr(-abs(change) / towards_zero)) if towards_zero > 0 else math.nan
        limits = partial(_limits, change, down, up)
        yield Estimate(term, first.label, change, (down + up) / 2, limits=limits, test=p_value, extra=extra)


def _has_range(*rows: StoredEstimate) -> bool:
    """A test's statistic has none. Nor has a count such as the shortfall, which still varies by chance."""
    if any(row.ci_low is None and row.ci_high is None for row in rows):
        return False
    return any(row.ci_low != row.ci_high for row in rows)


def _reach(row: StoredEstimate, alpha: float) -> tuple[float, float]:
    """How far an interval reaches below and above its estimate, for each unit of the normal quantile."""
    assert row.estimate is not None
    quantile = -float(special.ndtri(alpha / 2))
    down = math.inf if row.ci_low is None else max(row.estimate - row.ci_low, 0)
    up = math.inf if row.ci_high is None else max(row.ci_high - row.estimate, 0)
    return down / quantile, up / quantile


def _limits(change: float, down: float, up: float, alpha: float) -> tuple[float, float]:
    quantile = -float(special.ndtri(alpha / 2))
    return change - quantile * down, change + quantile * up


def _moved(before: StoredAudit, after: StoredAudit) -> list[tuple[str, str | None, str | None, str | None]]:
    old, new = before.all_verdicts(), after.all_verdicts()
    # A group's own verdict counts only where both audits give one, since small groups are withheld.
    keys = [key for key in old | new if key[1] is None or (key in old and key in new)]
    return [(*key, old.get(key), new.get(key)) for key in keys if old.get(key) != new.get(key)]


def _change_remarks(changes: list[Estimate]) -> list[str]:
    tested = sorted((each for each in changes if not math.isnan(each.p_value)), key=lambda each: each.p_value)
    sure = [each for each in tested if each.p_value < _ALPHA / len(tested)]
    remarks = [
        f"Of {count_of(len(tested), 'figure')} compared, {len(sure) or 'none'} changed by more than chance would "
        "explain among so many."
    ]
    for each in sure[:_MOST_NAMED]:
        whose = "" if each.group is None else f" for {label_text(each.group)}"
        remarks.append(
            f"{each.term}{whose} went from {number(each.extra['earlier'])} to {number(each.extra['later'])}."
        )
    return remarks


def _verdict_remarks(moved: pd.DataFrame) -> list[str]:
    if moved.empty:
        return ["No verdict moved."]
    whole = set(moved.loc[moved["group"].isna(), "criterion"])
    remarks = []
    for criterion, group, old, new in moved.itertuples(index=False):
        if group is None or criterion not in whole:
            subject = criterion if group is None else f"{criterion} for {group}"
            remarks.append(f"{subject} was {old or 'not judged'}, and is {new or 'not judged'}.")
    return [*remarks, "A verdict can move by chance, or with the number of rows, while the gap stays the same."]
