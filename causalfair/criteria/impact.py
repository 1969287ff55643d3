"""Impact ratios and the four-fifths rule."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, partial

import numpy as np

from causalfair.arrays import FloatArray
from causalfair.findings import Findings
from causalfair.inference import Estimate, Rate, Verdict, ratio_limits
from causalfair.inference.confusion import TERMS, Confusion
from causalfair.wording import count_of, label_text

FOUR_FIFTHS = Fraction(4, 5)
_SMALLEST_DENOMINATOR = Fraction(2, 100)


def impact_ratios(confusion: Confusion, favourable: bool) -> list[Estimate]:
    """Each group's favourable rate over the highest among the groups that hold 2% of the rows or more."""
    people, totals = confusion.people.sum(axis=1), confusion.mass.sum(axis=1)
    hits = confusion.mass[:, TERMS["selection_rate"].hits].sum(axis=1)
    present = np.flatnonzero(totals).tolist()
    exact = {g: _fraction(hits[g] if favourable else totals[g] - hits[g], totals[g]) for g in present}
    rates = {g: Rate(float(exact[g]), confusion.rate("selection_rate", g).size) for g in present}
    large = [g for g in present if Fraction(int(people[g]), int(people.sum())) >= _SMALLEST_DENOMINATOR] or present
    best = max(large, key=exact.__getitem__, default=None)

    @cache
    def limits(alpha: float) -> FloatArray:
        table = np.full((3, len(people)), np.nan)
        for group, rate in rates.items():
            table[:, group] = rate.value, *rate.interval(alpha)
        return table

    def ratio_interval(group: int, alpha: float) -> tuple[float, float]:
        # The true ratio is the least over all denominators, and picking the least upper limit needs a correction.
        others = [other for other in large if other != group]
        each = limits(alpha / max(len(large) - 1, 1))
        most = 1.0 if group in large else math.inf
        low = ratio_limits(tuple(limits(alpha)[:, group]), tuple(limits(alpha)[:, others]))[0].min(initial=most)
        return float(low), float(ratio_limits(tuple(each[:, group]), tuple(each[:, others]))[1].min(initial=most))

    estimates = []
    for group, label in enumerate(confusion.labels):
        if best is None or group not in exact or exact[best] == 0 or len(present) < 2:
            reason = "no large group got a favourable decision" if len(present) > 1 and group in exact else ""
            estimates.append(Estimate.undefined("impact_ratio", label, reason or "a group has no decisions"))
            continue
        ratio = exact[group] / exact[best]
        extra = {
            "count": round(people[group]),
            "below_four_fifths": ratio < FOUR_FIFTHS,
            "shortfall": max(math.ceil((FOUR_FIFTHS * exact[best] - exact[group]) * int(people[group])), 0),
            "compared_with": confusion.labels[best],
        }
        error = math.hypot(rates[group].std_error, float(ratio) * rates[best].std_error) / rates[best].value
        note = "" if group in large else "under 2% of the rows, so never the denominator"
        interval = partial(ratio_interval, group)
        estimates.append(
            Estimate(
                "impact_ratio", label, float(ratio), error * (group != best), limits=interval, note=note, extra=extra
            )
        )
    return estimates


def _fraction(part: float, whole: float) -> Fraction:
    """Exact for counts. Sums of weights lose their rounding, so that 0.8 stays 0.8."""
    ratio = Fraction(part) / Fraction(whole)
    return ratio if float(whole).is_integer() and float(part).is_integer() else ratio.limit_denominator(10**7)


def judge_four_fifths(findings: Findings, ratios: Sequence[Estimate]) -> None:
    """Violated if an interval lies below 0.8, and satisfied if all lie at or above it."""
    judged = []
    for ratio in ratios:
        low, high = ratio.interval(findings.alpha / len(ratios))
        if not ratio.defined:
            verdict = Verdict.NOT_ESTIMABLE
        else:
            verdict = Verdict.VIOLATED if high < 0.8 else Verdict.SATISFIED if low >= 0.8 else Verdict.INCONCLUSIVE
        judged.append((verdict, np.nan_to_num(high if verdict == Verdict.VIOLATED else ratio.value), low, high, ratio))
    verdict, _, low, high, ratio = min(judged, key=lambda row: (row[0].rank, row[1]))
    name = label_text(ratio.group)
    if not ratio.defined:
        findings.state("four_fifths", verdict, f"The impact ratio of {name} cannot be had: {ratio.note}.")
        return
    reason = (
        f"{name} gets the favourable decision at {ratio.value:.2f} times the rate of "
        f"{label_text(ratio.extra['compared_with'])} (plausible range {low:.2f} to {high:.2f}), which is "
    )
    if ratio.extra["below_four_fifths"]:
        reason += f"below four fifths, by {count_of(ratio.extra['shortfall'], 'favourable decision')}."
    else:
        reason += "not below four fifths."
    if verdict == Verdict.INCONCLUSIVE:
        reason += " The range includes 0.8, so the data do not settle it."
    findings.state("four_fifths", verdict, reason)
