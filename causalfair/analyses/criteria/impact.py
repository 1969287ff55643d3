"""Impact ratios and the four-fifths rule."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial

import numpy as np

from causalfair.core.arrays import FloatArray
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Rate, Unit, Verdict, ratio_limits
from causalfair.core.inference.confusion import TERMS, Confusion
from causalfair.core.inference.rates import rate_test
from causalfair.core.protocols import Label
from causalfair.core.wording import count_of, label_text, rows_to_settle
from causalfair.inputs.tables import Groups, Table

FOUR_FIFTHS = Fraction(4, 5)  # of the Uniform Guidelines, 29 CFR 1607.4(D); exact, so that a ratio of just 4/5 meets it
_LEAST_RATIO = float(FOUR_FIFTHS)  # for the limits of intervals
_SMALLEST_SHARE = Fraction(2, 100)  # of the rows, for a denominator; Local Law 144 lets smaller groups be left out
_LARGEST_DENOMINATOR = 10**7  # of a ratio of weights: rounding errors need larger ones


def impact_ratios(confusion: Confusion, favourable: bool) -> list[Estimate]:
    """Each group's favourable rate over the highest among the groups that hold 2% of the rows or more."""
    people = confusion.people.sum(axis=1)
    totals = confusion.mass.sum(axis=1)
    positives = confusion.mass[:, TERMS["selection_rate"].hits].sum(axis=1)
    favoured = positives if favourable else totals - positives
    present = np.flatnonzero(totals).tolist()
    exact = {group: _fraction(favoured[group], totals[group]) for group in present}
    rates = {group: Rate(float(exact[group]), confusion.rate("selection_rate", group).size) for group in present}
    large = [group for group in present if Fraction(int(people[group]), int(people.sum())) >= _SMALLEST_SHARE]
    large = large or present
    best = max(large, key=exact.__getitem__, default=None)

    @cache
    def rate_limits(alpha: float) -> FloatArray:
        """One column for each group: its rate, lower limit and upper limit."""
        table = np.full((3, len(people)), np.nan)
        for group, rate in rates.items():
            table[:, group] = rate.value, *rate.interval(alpha)
        return table

    def ratio_interval(group: int, alpha: float) -> tuple[float, float]:
        # The true ratio is the least over all denominators, and picking the least upper limit needs a correction.
        others = [other for other in large if other != group]
        plain = rate_limits(alpha)
        corrected = rate_limits(alpha / max(len(large) - 1, 1))
        lows, _ = ratio_limits(tuple(plain[:, group]), tuple(plain[:, others]))
        _, highs = ratio_limits(tuple(corrected[:, group]), tuple(corrected[:, others]))
        most = 1.0 if group in large else math.inf  # a large group is among its own denominators
        high = float(highs.min(initial=most))
        if high < 1 and rate_test(rates[group], rates[others[int(np.argmin(highs))]]) > alpha:
            high = 1.0  # no ratio is surely under 1 beside a test that finds no difference
        return float(lows.min(initial=most)), high

    estimates = []
    for group, label in enumerate(confusion.labels):
        if best is None or group not in exact or len(present) < 2:
            estimates.append(Estimate.undefined("impact_ratio", label, "a group has no decisions"))
            continue
        if exact[best] == 0:
            estimates.append(Estimate.undefined("impact_ratio", label, "no large group got a favourable decision"))
            continue
        ratio = exact[group] / exact[best]
        extra = {
            "count": round(people[group]),
            "below_four_fifths": ratio < FOUR_FIFTHS,
            "shortfall": max(math.ceil((FOUR_FIFTHS * exact[best] - exact[group]) * int(people[group])), 0),
            "compared_with": confusion.labels[best],
            "highest_rate": rates[best].value,
        }
        error = math.hypot(rates[group].std_error, float(ratio) * rates[best].std_error) / rates[best].value
        note = "" if group in large else "under 2% of the rows, so never the denominator"
        interval = partial(ratio_interval, group)
        estimates.append(
            Estimate(
                "impact_ratio",
                label,
                float(ratio),
                0.0 if group == best else error,
                limits=interval,
                note=note,
                extra=extra,
                people=round(people.sum()),
                unit=Unit.RATIO,
            )
        )
    return estimates


def _fraction(part: float, whole: float) -> Fraction:
    """Exact for counts. Sums of weights lose their rounding, so that 0.8 stays 0.8."""
    ratio = Fraction(part) / Fraction(whole)
    return (
        ratio
        if float(whole).is_integer() and float(part).is_integer()
        else ratio.limit_denominator(_LARGEST_DENOMINATOR)
    )


def unseen_shares(table: Table, groups: Groups, decision: FloatArray, favourable: bool) -> dict[Label, float]:
    """The share of each group's favourable rate that its blank decisions, and people of no known group, could undo."""
    blank = np.isnan(decision)
    favoured = decision == favourable
    if not blank.any() and groups.codes.min() >= 0:
        return dict.fromkeys(groups.labels, 0.0)
    # Place 0 holds the people of no known group.
    everyone = np.bincount(groups.codes + 1, table.mass)
    known = np.bincount(groups.codes + 1, table.mass * ~blank)
    hits = np.bincount(groups.codes + 1, table.mass * favoured)
    with np.errstate(divide="ignore", invalid="ignore"):
        seen = hits / known
        # At worst a group's blanks are all refusals, and those of no known group belong to it if that lowers its rate.
        lowest = np.minimum(hits / everyone, (hits + hits[0]) / (everyone + known[0]))
        return dict(zip(groups.labels, np.nan_to_num(1 - lowest / seen)[1:].tolist(), strict=True))


def judge_impact(findings: Findings, ratios: Sequence[Estimate], blank_shares: Mapping[Label, float]) -> None:
    """`four_fifths` is a claim about the true ratio. `adverse_impact` is the rule as practice applies it.

    `blank_shares` are those of `unseen_shares`.
    """
    strict, applied = [], []
    for ratio in ratios:
        low, high = ratio.interval(findings.alpha / len(ratios))
        verdict, caveat = _four_fifths(ratio, low, high, blank_shares)
        strict.append(_Judged(verdict, ratio, low, high, caveat))
        # Only the upper limits can accuse, so each may take twice its share of alpha.
        low, high = ratio.interval(2 * findings.alpha / len(ratios))
        if verdict != Verdict.VIOLATED and ratio.defined and ratio.extra["below_four_fifths"] and high < 1:
            applied.append(_Judged(Verdict.VIOLATED, ratio, low, high, " The two rates differ beyond chance."))
        else:
            applied.append(strict[-1])
    for criterion, judged in (("four_fifths", strict), ("adverse_impact", applied)):
        deciding = min(judged, key=lambda each: each.order)
        by_group = {each.ratio.group: each.verdict for each in judged}
        findings.state(criterion, deciding.verdict, deciding.reason, by_group)


def _four_fifths(ratio: Estimate, low: float, high: float, blank_shares: Mapping[Label, float]) -> tuple[Verdict, str]:
    """Violated if the interval lies below 0.8, and satisfied if it lies at or above it however the blanks fall."""
    if not ratio.defined:
        return Verdict.NOT_ESTIMABLE, ""
    if high < _LEAST_RATIO:
        return Verdict.VIOLATED, ""
    if low < _LEAST_RATIO:
        needed = rows_to_settle(ratio.people, (high - low) / 2, abs(ratio.value - _LEAST_RATIO))
        return Verdict.INCONCLUSIVE, f" The range includes 0.8, so the data do not settle it.{needed}"
    # At worst, this group's blanks are all refusals and another's all favourable.
    others = max((share for group, share in blank_shares.items() if group != ratio.group), default=0.0)
    highest = ratio.extra["highest_rate"]
    if low * (1 - blank_shares[ratio.group]) * highest < _LEAST_RATIO * (highest + others * (1 - highest)):
        return Verdict.INCONCLUSIVE, " Rows with a blank were left out, and could bring it below."
    return Verdict.SATISFIED, ""


@dataclass(frozen=True)
class _Judged:
    """One group's verdict, with the ratio and the interval behind it."""

    verdict: Verdict
    ratio: Estimate
    low: float
    high: float
    caveat: str

    @property
    def order(self) -> tuple[int, float]:
        """The worst verdict comes first, and within it the lowest ratio."""
        return self.verdict.rank, np.nan_to_num(self.high if self.verdict == Verdict.VIOLATED else self.ratio.value)

    @property
    def reason(self) -> str:
        ratio, name = self.ratio, label_text(self.ratio.group)
        if not ratio.defined:
            return f"The impact ratio of {name} cannot be had: {ratio.note}."
        side = "four fifths or more"
        if ratio.extra["below_four_fifths"]:
            side = f"below four fifths, by {count_of(ratio.extra['shortfall'], 'favourable decision')}"
        # While the range holds 0.8, the true ratio may lie on the other side.
        verb = "as observed is" if self.low < _LEAST_RATIO <= self.high else "is"
        return (
            f"{name} gets the favourable decision at {ratio.value:.2f} times the rate of "
            f"{label_text(ratio.extra['compared_with'])} (plausible range {self.low:.2f} to {self.high:.2f}), which "
            f"{verb} {side}.{self.caveat}"
        )
