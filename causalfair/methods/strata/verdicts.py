"""`pooled_parity` and `stratum_parity`, and what a stratified result holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from causalfair.core.arrays import IntArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Verdict, judge, worst
from causalfair.core.inference.means import FEWEST_FOR_MEAN
from causalfair.core.protocols import Label
from causalfair.core.results import Result
from causalfair.core.wording import count_of, describe_gap, joined, label_text
from causalfair.methods.strata.each import Strata

STRATA_WORDS = {"pooled_parity": "parity pooled over the strata", "stratum_parity": "parity in every stratum"}
EVENNESS_TESTS = ("breslow_day", "cochran_q")
_VERDICTS = np.array(list(Verdict), dtype=object)  # by rank
_ROUNDING = 1 + 1e-9  # a gap of exactly the tolerance does not exceed it
_HEADINGS = ["stratum", "term", "group", "count", "estimate", "ci_low", "ci_high", "p_value"]
_IN_DETAILS = [*_HEADINGS, "standard_deviations", "shortfall", "verdict"]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class StratifiedResult(Result):
    """A result of an analysis that takes `by`."""

    _strata: pd.DataFrame | None = None
    _people_behind: Mapping[str, int] = field(default_factory=dict)

    @property
    def strata(self) -> pd.DataFrame:
        """With `by`, each stratum's terms as in `tidy()`, with its `stratum`, its `count` and each gap's `verdict`.

        Intervals are pointwise, and the verdicts hold jointly. It lists the smallest strata too, so it is for whoever
        holds the data.
        """
        if self._strata is None:
            raise DataError("This result has no strata. Name the column that holds them in by=.")
        return self._strata.copy()

    def _people_behind_reasons(self) -> dict[str, int]:
        return dict(self._people_behind)


@dataclass(frozen=True)
class Stratified:
    """What `by` adds to a result. Without it, nothing."""

    estimates: Sequence[Estimate] = ()
    remarks: Sequence[str] = ()
    details: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    strata: pd.DataFrame | None = None
    people_behind: Mapping[str, int] = field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        """Its own part of a `StratifiedResult`."""
        return {"_strata": self.strata, "_people_behind": self.people_behind}


@dataclass(frozen=True)
class Wording:
    """How an analysis speaks of its gaps. `describe` names one's quantity and says whether higher is better."""

    reference: Label
    rate: bool
    describe: Callable[[Estimate], tuple[str, bool | None]]


def conclude(
    findings: Findings,
    strata: Strata,
    pooled_terms: Sequence[Estimate],
    pooled_gaps: Sequence[Estimate],
    *,
    tolerance: float | Mapping[str, float],
    wording: Wording,
) -> Stratified:
    """Judge the pooled gaps and the strata, and say whether they agree."""
    ranks = _verdict_ranks(strata.gaps)
    people_behind = {
        "pooled_parity": _judge_pooled(findings, strata.by, pooled_gaps, tolerance, wording),
        "stratum_parity": _judge_strata(findings, strata, ranks, wording),
    }
    verdicts = np.full(len(strata.terms), None, dtype=object)
    verdicts[strata.gaps.index] = _VERDICTS[ranks]
    terms = strata.terms.assign(verdict=pd.Series(verdicts, dtype=object))
    # A stratum that lacks one side has no gap to show, and its label may be one person's.
    listed = terms.take(strata.gaps.index.to_numpy()[np.argsort(ranks != Verdict.VIOLATED.rank, kind="stable")])
    listed = listed[listed["count"] > 0].filter(_IN_DETAILS).reset_index(drop=True)
    remarks = _agreement(findings, strata.by, pooled_terms)
    return Stratified(pooled_terms, remarks, {"Strata": listed}, terms, people_behind)


def _judge_pooled(
    findings: Findings, by: str, gaps: Sequence[Estimate], tolerance: float | Mapping[str, float], wording: Wording
) -> int:
    """Returns the number of people behind the reason."""

    def describe(gap: Estimate) -> tuple[str, bool | None]:
        what, better = wording.describe(gap)
        return f"pooled over the values of {by}, {what}", better

    judgement = findings.judge_gaps(
        "pooled_parity", gaps, tolerance=tolerance, reference=wording.reference, rate=wording.rate, describe=describe
    )
    return int(judgement.estimate.extra.get("count", 0))


def _verdict_ranks(gaps: pd.DataFrame) -> IntArray:
    """The rule of `judge`, for thousands of gaps at once."""
    value, low, high, leeway = (gaps[name].to_numpy() for name in ("value", "low", "high", "leeway"))
    allowed = gaps["tolerance"].to_numpy() * _ROUNDING
    conditions = {
        Verdict.NOT_ESTIMABLE.rank: ~gaps["is_judged"].to_numpy(),
        Verdict.VIOLATED.rank: ((low > 0) | (high < 0)) & (np.abs(value) > allowed),
        Verdict.SATISFIED.rank: np.maximum(high, -low) + leeway <= allowed,
    }
    return np.select(list(conditions.values()), list(conditions), Verdict.INCONCLUSIVE.rank)


def _judge_strata(findings: Findings, strata: Strata, ranks: IntArray, wording: Wording) -> int:
    """A stratum that cannot be estimated says nothing of the others, but its focal people stand against a pass.

    Returns the number of people behind the reason.
    """
    gaps = strata.gaps.assign(rank=ranks, group=strata.terms["group"], stratum=strata.terms["stratum"])
    by_group = {}
    for _, own in gaps.groupby(pd.factorize(gaps["group"])[0]):
        verdict = worst(_VERDICTS[np.unique(own["rank"][own["is_judged"]])])
        if verdict == Verdict.SATISFIED and own["may_hold_focal"][~own["is_judged"]].any():
            verdict = Verdict.INCONCLUSIVE
        by_group[own["group"].iloc[0]] = verdict
    verdict = worst(by_group.values())
    deciding = [group for group, own in by_group.items() if own == verdict]
    candidates = gaps[gaps["is_judged"] & gaps["group"].isin(deciding) & (gaps["rank"] == verdict.rank)]
    people = 0
    if verdict == Verdict.NOT_ESTIMABLE:
        pair = f"{label_text(deciding[0])} with {label_text(wording.reference)}"
        reason = f"No value of {strata.by} has enough comparable people to compare {pair}."
    elif candidates.empty:
        reason = "Every stratum that can be judged passes, but some people are in strata that cannot."
    else:
        row = _most_telling(candidates, strata.terms["count"].to_numpy()[candidates.index])
        reason, people = _describe(strata, gaps, row, wording), int(strata.terms["count"][row])
    findings.state("stratum_parity", verdict, f"{reason} {_tally(gaps)}", by_group)
    return people


def _most_telling(gaps: pd.DataFrame, counts: IntArray) -> int:
    """The gap that comes nearest to being sure, from a stratum that a report can show if there is one."""
    sureness = np.maximum(gaps["low"].to_numpy(), -gaps["high"].to_numpy())
    return int(gaps.index[np.lexsort((-sureness, counts < FEWEST_FOR_MEAN))[0]])


def _describe(strata: Strata, gaps: pd.DataFrame, row: int, wording: Wording) -> str:
    judgement = judge([strata.estimate(row)], tolerance=float(gaps["tolerance"][row]), alpha=strata.level)
    what, better = wording.describe(judgement.estimate)
    what = f"where {strata.by} is {label_text(gaps['stratum'][row])}, {what}"
    return describe_gap(judgement, what=what, reference=wording.reference, rate=wording.rate, higher_is_better=better)


def _tally(gaps: pd.DataFrame) -> str:
    """How many strata have each verdict, taking the worst of the gaps that are judged in each."""
    unjudged = len(Verdict)
    worst_ranks = gaps["rank"].where(gaps["is_judged"], unjudged).groupby(pd.factorize(gaps["stratum"])[0]).min()
    counts: Any = worst_ranks.replace(unjudged, Verdict.NOT_ESTIMABLE.rank).value_counts().sort_index()
    parts = [f"{count:,} {_VERDICTS[rank].replace('_', ' ')}" for rank, count in counts.items()]
    return f"Of {count_of(len(worst_ranks), 'stratum', 'strata')}: {joined(parts)}."


def _agreement(findings: Findings, by: str, pooled_terms: Sequence[Estimate]) -> list[str]:
    tests = [term for term in pooled_terms if term.term.endswith(EVENNESS_TESTS) and term.defined and not term.note]
    uneven = dict.fromkeys(test.group for test in tests if test.p_value < findings.alpha / len(tests))
    remarks = [
        f"For {label_text(group)}, the gap differs between the values of {by} by more than chance would explain, so "
        "the pooled gap does not describe each."
        for group in uneven
    ]
    verdicts = findings.verdicts
    if verdicts["stratum_parity"] == Verdict.VIOLATED and verdicts["pooled_parity"] != Verdict.VIOLATED:
        remarks.append(f"Pooling hides a gap that single values of {by} show.")
    if verdicts["pooled_parity"] == Verdict.VIOLATED and verdicts["stratum_parity"] != Verdict.VIOLATED:
        remarks.append(f"No single value of {by} shows the gap surely, but together they do.")
    return remarks
