"""The plain sentences in which results speak."""

import math
import re
from collections.abc import Iterable

from causalfair.core.inference import BoundedEstimate, Estimate, Judgement, Verdict
from causalfair.core.protocols import Label

_RARE = 0.1  # a rate under which a gap in points sounds smaller than it is, so its ratio is given too
_REACH_FOR_POWER = (1.96 + 0.84) / 1.96  # for 80% power, an interval must be this much shorter than its room
_CLEAR_OF_TOLERANCE = 1.43  # a gap this many tolerances wide passes the tolerance as surely as it shows at all
NEAR_TOLERANCE = "It lies so near the tolerance that more rows may not settle it."
_POINTS = " percentage points"
_PLAIN_WORDS = {
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "fnr": "false negative rate",
    "tnr": "true negative rate",
    "ppv": "positive predictive value",
    "npv": "negative predictive value",
    "auc": "AUC",
    "r2": "R²",
    "abs": "absolute",
    "smd": "standardised difference",
    "ks": "KS distance",
}


def plain_term(term: str) -> str:
    """`fpr_gap` as `false positive rate gap`. A term that holds users' names stays as it is."""
    if term.startswith("via_"):
        return term.replace("_", " ", 1)
    return " ".join(_PLAIN_WORDS.get(word, word) for word in term.split("_")) if term.isidentifier() else term


def label_text(label: Label) -> str:
    """A group's name; an intersection reads `Female / Black`."""
    return " / ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def joined(items: Iterable[object], last: str = "and", most: int = 12) -> str:
    """`a`, `a and b`, `a, b and c`; a long list ends with a count."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def sentence(text: str) -> str:
    """Start with a capital and end with a stop."""
    return text[:1].upper() + text[1:].rstrip(".") + "."


def number(value: float) -> str:
    """Three significant digits, or all the whole ones."""
    if math.isnan(value):
        return "n/a"
    # Adding zero turns -0.0 into 0.0.
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0:.3g}"


def point_decimals(rate: float) -> int:
    """Enough of them, in percentage points, that a rare event's gap does not read as zero."""
    if rate == 0 or abs(rate) >= 0.005:
        return 1
    return 2 if abs(rate) >= 0.0005 else 3


def amount(value: float, *, rate: bool) -> str:
    """The size of a gap: percentage points for a rate, else the column's own units."""
    return f"{100 * abs(value):.{point_decimals(value)}f}{_POINTS}" if rate else number(abs(value))


def span(low: float, high: float, *, rate: bool) -> str:
    """A range of gaps, with their signs."""
    if not rate:
        return f"{number(low)} to {number(high)}"
    decimals = point_decimals(max(abs(low), abs(high)))
    return f"{100 * low:+.{decimals}f} to {100 * high:+.{decimals}f} points"


def count_of(count: float, one: str, several: str = "") -> str:
    """`1 row`, `1,200 rows`. Give `several` where the plural is not made with an s."""
    noun = one if count == 1 else several or f"{one}s"
    return f"{count:,.0f} {noun}"


def describe_gap(
    judgement: Judgement, *, what: str, reference: Label, rate: bool, higher_is_better: bool | None
) -> str:
    """Say who is worse off, by how much and how surely.

    `what` names the quantity, as in "the false positive rate". `higher_is_better=None` takes no side.
    """
    estimate, low, high = judgement.estimate, judgement.low, judgement.high
    focal, other = label_text(estimate.group), label_text(reference)
    if judgement.verdict == Verdict.NOT_ESTIMABLE:
        cause = estimate.objection or estimate.note
        return sentence(f"{what} cannot be compared between {focal} and {other}: {cause}")
    plausible = f"plausible range {span(low, high, rate=rate)}"
    if judgement.verdict == Verdict.SATISFIED:
        limit = amount(judgement.tolerance, rate=rate)
        passed = sentence(f"{what} differs between {focal} and {other} by no more than {limit} ({plausible})")
        return f"{passed} The gap is real but small." if low > 0 or high < 0 else passed
    if isinstance(estimate, BoundedEstimate):
        gap = _bounded_gap(estimate, what, other, rate)
        if math.isfinite(high - low):
            gap += f" ({plausible})"
    else:
        direction = "higher" if estimate.value > 0 else "lower"
        # While the range holds zero, not even the direction is known.
        verb = "is an estimated" if low <= 0 <= high else "is"
        size = amount(estimate.value, rate=rate)
        gap = f"{what} {verb} {size} {direction} for {focal} than for {other} ({plausible})"
    if rate and _is_rare(estimate):
        gap += f", which is {estimate.extra['ratio']:.2g} times the rate"
    if judgement.verdict == Verdict.INCONCLUSIVE:
        return f"{sentence(gap)} {_what_is_open(judgement, rate)}"
    if higher_is_better is None:
        return sentence(gap)
    loser = other if (estimate.value > 0) == higher_is_better else focal
    return f"{sentence(gap)} On this measure the {loser} group is worse off."


def _bounded_gap(gap: BoundedEstimate, what: str, reference: str, rate: bool) -> str:
    """The two bounds in words. Where they agree on the direction, the one nearer zero comes first."""
    low, high = gap.lower.value, gap.upper.value
    groups = f"for {label_text(gap.group)} than for {reference}"
    direction = "higher" if gap.value > 0 else "lower"
    if math.isinf(high - low):
        if gap.value == 0:
            return f"{what} could be higher or lower {groups}, and nothing limits the gap"
        return f"{what} is at least {amount(gap.value, rate=rate)} {direction} {groups}"
    if low < 0 < high:
        return f"{what} is between {amount(low, rate=rate)} lower and {amount(high, rate=rate)} higher {groups}"
    nearer, further = (amount(end, rate=rate) for end in sorted((low, high), key=abs))
    size = further if nearer == further else f"{nearer.removesuffix(_POINTS)} to {further}"
    return f"{what} is {size} {'higher' if high > 0 else 'lower'} {groups}"


def _is_rare(gap: Estimate) -> bool:
    """Whether the reference group's rate, which follows from the gap and the ratio, is under a tenth."""
    return "ratio" in gap.extra and abs(gap.value) < _RARE * abs(gap.extra["ratio"] - 1)


def _what_is_open(judgement: Judgement, rate: bool) -> str:
    estimate = judgement.estimate
    largest = max(abs(judgement.low), abs(judgement.high))
    if largest <= judgement.tolerance:
        return (
            f"That is within the tolerance, but {joined(estimate.left_out)} were left out and could move it by "
            f"{amount(estimate.leeway, rate=rate)}."
        )
    possible = f"as large as {amount(largest, rate=rate)}" if math.isfinite(largest) else "of any size"
    still_open = f"That neither shows unfairness nor rules it out: a gap {possible} is still possible."
    if _is_real(judgement):
        limit = amount(judgement.tolerance, rate=rate)
        still_open = f"The gap is real, and may be within the tolerance of {limit}. One {possible} is still possible."
    return still_open + rows_needed(judgement)


def _is_real(judgement: Judgement) -> bool:
    return judgement.low > 0 or judgement.high < 0


def rows_needed(judgement: Judgement) -> str:
    """A further sentence on how many rows would settle an inconclusive verdict; empty if that is not known."""
    estimate, tolerance = judgement.estimate, judgement.tolerance
    if isinstance(estimate, BoundedEstimate):
        # More rows shorten the interval down to the bounds, and no further.
        furthest = max(abs(estimate.lower.value), abs(estimate.upper.value))
        if abs(estimate.value) <= tolerance < furthest:
            return " If the bounds are as estimated, more rows like these would not settle it."
        return ""
    reach = (judgement.high - judgement.low) / 2
    size = abs(estimate.value)
    spare = tolerance - estimate.leeway  # what is left of the tolerance once blanks are allowed for
    if size > _CLEAR_OF_TOLERANCE * tolerance:
        return rows_to_settle(estimate.people, reach, size)
    if size < spare / 2:
        return rows_to_settle(estimate.people, reach, spare - size)
    # A gap that lies near the tolerance is never settled.
    if _is_real(judgement):
        return f" {NEAR_TOLERANCE}"
    return rows_to_settle(estimate.people, reach, spare, "If there is no gap")


def rows_to_settle(people: int, reach: float, room: float, premise: str = "If the truth is as estimated") -> str:
    """How many rows would shorten an interval of this `reach` to fit the `room` it has, four times in five."""
    if not (people and room > 0 and 0 < reach < math.inf):
        return ""
    needed = people * (_REACH_FOR_POWER * max(reach / room, 1)) ** 2
    rounded = round(needed, 1 - int(math.log10(needed)))  # to two significant digits
    return f" {premise}, about {rounded:,.0f} rows like these {people:,} would settle it."


def rows_asked_for(reason: str) -> tuple[int, int] | None:
    """The rows needed and the rows at hand, if `rows_to_settle` has put them in a reason."""
    found = re.search(r"about ([\d,]+) rows like these ([\d,]+)", reason)
    return None if found is None else (int(found[1].replace(",", "")), int(found[2].replace(",", "")))


def quantity_of(column: str, *, rate: bool, threshold: float | None = None) -> str:
    """What a gap in this column is a gap in."""
    if threshold is not None:
        return f"the share with {column} >= {threshold:.10g}"
    return f"the rate of {column}" if rate else f"mean {column}"
