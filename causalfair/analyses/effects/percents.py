"""An effect on a number in percent, as the number's scale has it."""

from collections.abc import Iterable

from causalfair.analyses.effects.terms import GAPS
from causalfair.core.inference import BoundedEstimate, Estimate, Unit
from causalfair.methods.scales import Scaled, exponentiated

_PERCENTS = {f"{gap}_percent" for gap in GAPS}


def with_percents(estimates: Iterable[Estimate], audited: Scaled) -> list[Estimate]:
    """They come as percents of the reference mean, which says nothing of logarithms."""
    if not (audited.is_log or audited.no_percent):
        return list(estimates)
    rows = []
    for each in estimates:
        if each.term not in _PERCENTS:
            rows.append(each)
        if audited.is_log and each.term in GAPS:
            rows.append(_in_percent(each))
    return rows


def _in_percent(gap: Estimate) -> Estimate:
    term = f"{gap.term}_percent"
    if not isinstance(gap, BoundedEstimate):
        return exponentiated(gap, term, Unit.PERCENT)
    ends = (exponentiated(end, term, Unit.PERCENT) for end in (gap.lower, gap.upper))
    whole = exponentiated(gap, term, Unit.PERCENT)
    return BoundedEstimate.between(term, *ends, limits=whole.limits, test=whole.test)
