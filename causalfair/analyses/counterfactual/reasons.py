"""A counterfactual audit's findings in words."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from causalfair.core.inference import Estimate, Judgement, Verdict
from causalfair.core.protocols import Label
from causalfair.core.wording import joined, label_text, number, rows_to_settle

_ROUNDING = 1e-9  # of its upper limit: a shift this small is left by arithmetic, and is worded as 0


def measured_reason(
    judgement: Judgement, estimates: Sequence[Estimate], reference: Label, favourable: bool, alpha: float, score: str
) -> str:
    """What the swap does, and to whose cost."""
    size = judgement.estimate
    focal, base = label_text(size.group), label_text(reference)
    if judgement.verdict == Verdict.NOT_ESTIMABLE:
        return f"What swapping {focal} and {base} would do cannot be estimated: {size.note}."
    span = f"plausible range {_amount(size, judgement.low)} to {_amount(size, judgement.high)}"
    if size.term == "flip_rate":
        what = f"flips the decision for {size.value:.1%} of people"
    else:
        shown = size.value if size.value > _ROUNDING * judgement.high or math.isinf(judgement.high) else 0.0
        what = f"moves the {score} by {number(shown)} on average"
    reason = f"Swapping {focal} and {base} {what} ({span})."
    if judgement.verdict == Verdict.INCONCLUSIVE:
        reason += " That neither shows unfairness nor rules it out."
        if size.leeway:
            reason += f" Through {joined(size.left_out)} it could be {_amount(size, judgement.high + size.leeway)}."
        return reason
    if judgement.verdict == Verdict.SATISFIED:
        return f"{reason} That is real but small." if judgement.low > 0 else reason
    shift = next(each for each in estimates if each.term == "mean_shift" and each.group == size.group)
    low, high = shift.interval(alpha)
    if low > 0 or high < 0:
        favours_focal = (low > 0) == favourable
        return f"{reason} On this measure the {base if favours_focal else focal} group is worse off."
    return reason


def assumed_reason(judgement: Judgement, sources: Sequence[str], score: str) -> str:
    """How far the data bear out a graph by which the model is fair."""
    size = judgement.estimate
    opening = f"The graph assumes that {joined(sources)} affects nothing that the model reads, along the paths audited"
    effect = "the share of positive decisions" if size.term == "flip_rate" else f"the mean {score}"
    if judgement.verdict == Verdict.SATISFIED:
        if judgement.high == 0:
            return f"{opening}, and no arrow that it omits would change that. So the model is fair by the graph."
        return (
            f"{opening}, so the model is fair by the graph. The data agree: arrows that it omits could move {effect} "
            f"by {_amount(size, judgement.high)} at most."
        )
    reach = f"by {_amount(size, judgement.high)}" if judgement.high < size.bounds[1] else "by any amount"
    return (
        f"{opening}, but the data do not confirm it: for {label_text(size.group)}, arrows that it omits could move "
        f"{effect} {reach}."
    )


def disagreement(check: Mapping[str, Any]) -> str:
    return (
        f"For {label_text(check['group'])}, the mechanisms shift the mean {check['of']} by "
        f"{number(check['mean_shift'])}, but its total effect, estimated without them, is "
        f"{number(check['total_effect'])}. The mechanisms or the graph are wrong, and the intervals allow for both."
    )


def _amount(size: Estimate, value: float) -> str:
    return f"{value:.1%}" if size.term == "flip_rate" else number(value)


def rows_needed(judgement: Judgement) -> str:
    """A size is settled when its whole interval lies on one side of the tolerance."""
    size = judgement.estimate
    room = abs(size.value - judgement.tolerance)
    reach = (
        size.value - judgement.low if size.value > judgement.tolerance else judgement.high + size.leeway - size.value
    )
    # With a lower limit of zero the estimate may be all noise, which shrinks along with the interval.
    if judgement.low <= 0:
        room, reach = judgement.tolerance, judgement.high + size.leeway
    return rows_to_settle(size.people, reach, room) if judgement.verdict == Verdict.INCONCLUSIVE else ""
