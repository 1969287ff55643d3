"""From influence values and counts to intervals, and from intervals to verdicts."""

from causalfair.inference.estimates import Estimate
from causalfair.inference.influence import Linearised, Sample
from causalfair.inference.rates import Rate, rate_estimate, rate_gap, ratio_limits
from causalfair.inference.verdicts import Judgement, Verdict, check_alpha, check_flag, judge, pick_tolerance, worst

__all__ = [
    "Estimate",
    "Judgement",
    "Linearised",
    "Rate",
    "Sample",
    "Verdict",
    "check_alpha",
    "check_flag",
    "judge",
    "pick_tolerance",
    "rate_estimate",
    "rate_gap",
    "ratio_limits",
    "worst",
]
