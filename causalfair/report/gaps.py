"""The gaps that a summary may quote or draw.

Each is read from a row of the result as it is shown, so that whatever is withheld there is missing here too.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from causalfair.core.findings import JudgedGap
from causalfair.core.inference import Unit, Verdict, worst
from causalfair.core.protocols import Label
from causalfair.core.results import Result
from causalfair.core.wording import amount, label_text, point_decimals
from causalfair.report.words import Words, audited_column

POINTS, PERCENT = "points", "percent"
_LARGEST_EXPONENT = 700  # a float overflows just above it


@dataclass(frozen=True)
class Gap:
    """One group's gap, in the user's words. `unit` is points, percent, or else the name of the column.

    `criterion` is empty and `verdict` None where no verdict rests on it. A bounded gap's `value` is its nearer bound.
    """

    term: str
    group: Label
    value: float
    low: float
    high: float
    unit: str
    criterion: str = ""
    verdict: Verdict | None = None
    tolerance: float = math.nan
    what: str = ""
    higher_is_better: bool | None = None
    people: int = 0
    stratum: str = ""
    is_bounded: bool = False

    @property
    def sure_sign(self) -> int:
        return int(self.low > 0) - int(self.high < 0)

    @property
    def direction(self) -> str:
        return "higher" if self.value > 0 else "lower"

    @property
    def size(self) -> str:
        return ("at least " if self.is_bounded else "") + in_words(self.value, self.unit)

    @property
    def figure(self) -> str:
        return self._signed(self.value) + (" points" if self.unit == POINTS else "")

    @property
    def range(self) -> str:
        return f"{self._signed(self.low)} to {self._signed(self.high)}"

    def _signed(self, value: float) -> str:
        if not math.isfinite(value):
            return "any size"
        if self.unit == POINTS:
            size = f"{100 * abs(value):.{point_decimals(max(abs(self.low), abs(self.high)))}f}"
        else:
            size = in_words(value, self.unit)
        return f"{'+' if value > 0 else '-'}{size}" if size.strip("0.%") else "0"


def in_words(value: float, unit: str) -> str:
    """The size of a gap, without its sign."""
    return f"{abs(value):.1f}%" if unit == PERCENT else amount(value, rate=unit == POINTS)


def shown_gaps(result: Result, words: Words, also: Mapping[str, str]) -> list[Gap]:
    """The gaps behind the verdicts, those of the terms in `also`, and those of strata that violate a criterion."""
    rows = {
        (row["term"], label_text(row["group"])): row for row in result.tidy().to_dict("records") if _has_figure(row)
    }
    column = audited_column(result.settings) or ""
    gaps = []
    for judged in result._judged:
        row = rows.get((judged.term, label_text(judged.group)))
        if row is not None and judged.group in result.group_verdicts.get(judged.criterion, ()):
            gap = replace(_of_judged(judged, column, words), is_bounded=math.isnan(row["estimate"]))
            # A pooled gap may be judged under the name of the plain one, and is then not this row's.
            if gap.is_bounded or math.isclose(gap.value, row["estimate"]):
                gaps.append(replace(gap, stratum=_stratum(row, result, words)))
    gaps = _with_final_verdicts(gaps, result)
    first = next(iter(result.verdicts), "")
    judged_terms = {gap.term for gap in gaps if len(also) > 1 or gap.criterion == first}
    unjudged = [row for (term, _), row in rows.items() if term in also and term not in judged_terms]
    gaps = [*(_declared(row, result, column, also) for row in unjudged), *gaps]
    gaps += _violated_strata(result, column, words)
    if result.settings.get("scale") in ("log", "logged"):
        return [_in_percent(gap) if gap.unit == column else gap for gap in gaps]
    return gaps


def _has_figure(row: Mapping[Any, Any]) -> bool:
    figures = (row.get(key) for key in ("estimate", "bound_low"))
    return any(isinstance(figure, float) and not math.isnan(figure) for figure in figures)


def _of_judged(judged: JudgedGap, column: str, words: Words) -> Gap:
    return Gap(
        judged.term,
        judged.group,
        judged.value,
        judged.low,
        judged.high,
        unit=POINTS if judged.rate else column,
        criterion=judged.criterion,
        verdict=judged.verdict,
        tolerance=judged.tolerance,
        what=words.say(judged.what),
        higher_is_better=judged.higher_is_better,
        people=judged.people,
    )


def _declared(row: Mapping[Any, Any], result: Result, column: str, terms: Mapping[str, str]) -> Gap:
    """A gap from its row alone. An analysis that pictures a single term is taken to rest its first verdict on it."""
    is_bounded = math.isnan(row["estimate"])
    value = min(max(row["bound_low"], 0.0), row["bound_high"]) if is_bounded else row["estimate"]
    unit = POINTS if result.units.get(row["term"]) == Unit.POINTS else column
    gap = Gap(row["term"], row["group"], value, row["ci_low"], row["ci_high"], unit, is_bounded=is_bounded)
    criterion = next(iter(result.verdicts), "")
    if len(terms) > 1 or gap.group not in result.group_verdicts.get(criterion, ()):
        return gap
    verdict, tolerance = result.group_verdicts[criterion][gap.group], result.settings.get("tolerance", math.nan)
    return replace(gap, criterion=criterion, verdict=verdict, tolerance=tolerance)


def _stratum(row: Mapping[Any, Any], result: Result, words: Words) -> str:
    by = result.settings.get("by")
    return f"{words.column(by)} is {words.value(by, row['stratum'])}" if by and "stratum" in row else ""


def _with_final_verdicts(gaps: list[Gap], result: Result) -> list[Gap]:
    """Where an analysis has withdrawn a group's verdict after judging its gaps, they all take the new one."""
    first: dict[tuple[str, Label], list[Verdict]] = {}
    for judged in result._judged:
        first.setdefault((judged.criterion, judged.group), []).append(judged.verdict)
    final = []
    for gap in gaps:
        verdict, own = result.group_verdicts[gap.criterion][gap.group], first[gap.criterion, gap.group]
        # A term that could not be estimated leaves the others as they were judged.
        is_kept = worst(own) == verdict or (verdict == Verdict.NOT_ESTIMABLE and gap.verdict == Verdict.INCONCLUSIVE)
        final.append(gap if is_kept else replace(gap, verdict=verdict))
    return final


def _violated_strata(result: Result, column: str, words: Words) -> list[Gap]:
    """From a supporting table with a verdict for each stratum. Each takes its words from that term's gap over all."""
    overall = {(judged.term, judged.group): judged for judged in reversed(result._judged)}
    tables = [table for table in result.details.values() if {"stratum", "verdict", "term", "group"} <= set(table)]
    rows = [row for table in tables for row in table[table["verdict"] == Verdict.VIOLATED].to_dict("records")]
    found = []
    for row in rows:
        like = overall.get((row["term"], row["group"]))
        # The table's verdicts do not count where the analysis has withdrawn its own.
        stands = any(own.get(row["group"]) == Verdict.VIOLATED for own in result.group_verdicts.values())
        if like is not None and stands and _has_figure(row):
            stratum = _stratum(row, result, words)
            quantity = like.what.removeprefix(f"pooled over the values of {result.settings.get('by')}, ")
            own = replace(like, criterion="", verdict=Verdict.VIOLATED, what=quantity)
            gap = _of_judged(replace(own, value=row["estimate"], low=row["ci_low"], high=row["ci_high"]), column, words)
            found.append(replace(gap, stratum=stratum, what=f"where {stratum}, {gap.what}"))
    return found


def _in_percent(gap: Gap) -> Gap:
    """A gap in mean logarithms, as the percent by which the geometric means differ."""
    value, low, high, tolerance = (
        100 * math.expm1(min(each, _LARGEST_EXPONENT)) for each in (gap.value, gap.low, gap.high, gap.tolerance)
    )
    what = gap.what.replace("mean log ", "typical ")
    return replace(gap, value=value, low=low, high=high, tolerance=tolerance, unit=PERCENT, what=what)
