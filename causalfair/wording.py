"""The plain sentences in which results speak."""

import math
from collections.abc import Iterable

from causalfair.arrays import Label
from causalfair.inference import Judgement, Verdict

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
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value + 0:.3g}"


def amount(value: float, *, rate: bool) -> str:
    """The size of a gap: percentage points for a rate, else the column's own units."""
    return f"{100 * abs(value):.1f} percentage points" if rate else number(abs(value))


def span(low: float, high: float, *, rate: bool) -> str:
    return f"{100 * low:+.1f} to {100 * high:+.1f} points" if rate else f"{number(low)} to {number(high)}"


def count_of(count: float, one: str, several: str = "") -> str:
    return f"{count:,.0f} {one if count == 1 else several or one + 's'}"


def describe_gap(
    judgement: Judgement, *, what: str, reference: Label, rate: bool, higher_is_better: bool | None
) -> str:
    """Say who is worse off, by how much and how surely.

    `what` names the quantity, as in "the false positive rate". `higher_is_better=None` takes no side.
    """
    estimate, low, high = judgement.estimate, judgement.low, judgement.high
    focal, other = label_text(estimate.group), label_text(reference)
    if judgement.verdict == Verdict.NOT_ESTIMABLE:
        return sentence(f"{what} cannot be compared between {focal} and {other}: {estimate.note}")
    plausible = f"plausible range {span(low, high, rate=rate)}"
    if judgement.verdict == Verdict.SATISFIED:
        limit = amount(judgement.tolerance, rate=rate)
        return sentence(f"{what} differs between {focal} and {other} by no more than {limit} ({plausible})")
    direction = "higher" if estimate.value > 0 else "lower"
    gap = f"{what} is {amount(estimate.value, rate=rate)} {direction} for {focal} than for {other} ({plausible})"
    if judgement.verdict == Verdict.INCONCLUSIVE:
        largest = max(abs(low), abs(high))
        possible = f"as large as {amount(largest, rate=rate)}" if math.isfinite(largest) else "of any size"
        return f"{sentence(gap)} That neither shows unfairness nor rules it out: a gap {possible} is still possible."
    if higher_is_better is None:
        return sentence(gap)
    loser = other if (estimate.value > 0) == higher_is_better else focal
    return f"{sentence(gap)} On this measure the {loser} group is worse off."


def quantity_of(column: str, *, rate: bool, threshold: float | None = None) -> str:
    """What a gap in this column is a gap in."""
    if threshold is not None:
        return f"the share with {column} >= {threshold:.10g}"
    return f"the rate of {column}" if rate else f"mean {column}"
