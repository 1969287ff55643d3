"""A regression of the wrong form accuses blind rules, so its verdict stands only where the matched check agrees."""

from collections.abc import Sequence
from dataclasses import replace

from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Judgement, Verdict, judge
from causalfair.core.wording import describe_gap, label_text, number, span
from causalfair.methods.strata.verdicts import Wording


def checked(gap: Estimate, check: Estimate, tolerance: float) -> Estimate:
    """The gap with an interval that spans its own and the check's.

    That excludes zero only if both do, on one side, and lies within the tolerance only if both do.
    """
    if not gap.defined:
        return gap
    if not check.defined or check.objection:
        return replace(gap, objection=check.objection or check.note)

    def limits(alpha: float) -> tuple[float, float]:
        lows, highs = zip(gap.interval(alpha), check.interval(alpha), strict=True)
        return min(lows), max(highs)

    # A gap that only the regression finds beyond the tolerance is no violation.
    value = check.value if abs(check.value) <= tolerance < abs(gap.value) else gap.value
    widest = max(gap, check, key=lambda each: each.leeway)
    return replace(gap, value=value, limits=limits, leeway=widest.leeway, left_out=widest.left_out, extra=check.extra)


def judge_adjusted(
    findings: Findings, gaps: Sequence[Estimate], checks: Sequence[Estimate], tolerance: float, wording: Wording
) -> list[str]:
    """State `adjusted_parity`, and return a remark for each group whose gap the regression's form makes or hides."""
    pairs = {gap.group: (gap, check) for gap, check in zip(gaps, checks, strict=True)}
    both = judge([checked(*pair, tolerance) for pair in pairs.values()], tolerance=tolerance, alpha=findings.alpha)
    level = findings.alpha / max(sum(gap.defined for gap in gaps), 1)
    judgements = {
        group: [judge([each], tolerance=tolerance, alpha=level) for each in pair] for group, pair in pairs.items()
    }
    regression, check = judgements[both.estimate.group]
    what, better = wording.describe(both.estimate)
    if both.verdict == Verdict.NOT_ESTIMABLE:
        reason = describe_gap(both, what=what, reference=wording.reference, rate=wording.rate, higher_is_better=None)
    elif both.verdict == regression.verdict and not _disagreement(regression, check):
        reason = describe_gap(
            regression, what=what, reference=wording.reference, rate=wording.rate, higher_is_better=better
        )
        reason += f" Matching, which assumes no form, gives {_figure(check, wording.rate)}."
    else:
        cause = _disagreement(regression, check) or "The match does not confirm the regression, nor contradict it."
        reason = _side_by_side(regression, check, wording) + f" {cause}"
    findings.state("adjusted_parity", both.verdict, reason, both.by_group)
    return [
        f"{_side_by_side(pair[0], pair[1], wording)} {cause}"
        for group, pair in judgements.items()
        if group != both.estimate.group and (cause := _disagreement(*pair))
    ]


def _disagreement(regression: Judgement, check: Judgement) -> str:
    """What the regression's form does, if its estimate lies outside the check's interval and that matters."""
    if Verdict.NOT_ESTIMABLE in (regression.verdict, check.verdict):
        return ""
    value = regression.estimate.value
    if check.low <= value <= check.high:
        return ""
    advice = "Try scale='log', or curves and products among the covariates."
    same_side = value * check.estimate.value > 0
    if regression.verdict == Verdict.VIOLATED and not (check.verdict == Verdict.VIOLATED and same_side):
        return f"So it is the regression's form that makes this gap: it does not fit how the covariates act. {advice}"
    if check.verdict == Verdict.VIOLATED and regression.verdict != Verdict.VIOLATED:
        return f"So the regression's form hides a gap that comparable people show. {advice}"
    return ""


def _side_by_side(regression: Judgement, check: Judgement, wording: Wording) -> str:
    what = wording.describe(regression.estimate)[0]
    groups = f"{label_text(regression.estimate.group)} minus {label_text(wording.reference)}"
    return (
        f"{what[0].upper()}{what[1:]}, for {groups}, is {_figure(regression, wording.rate)} by the regression and "
        f"{_figure(check, wording.rate)} by matching, which assumes no form."
    )


def _figure(judgement: Judgement, rate: bool) -> str:
    value = judgement.estimate.value
    size = f"{100 * value:+.2g} points" if rate and abs(value) < 0.01 else f"{100 * value:+.1f} points"
    return f"{size if rate else number(value)} (plausible range {span(judgement.low, judgement.high, rate=rate)})"
