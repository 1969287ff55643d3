"""From influence values and counts to intervals, and from intervals to verdicts."""

from causalfair.core.inference.bounds import BoundedEstimate
from causalfair.core.inference.estimates import Estimate, Unit
from causalfair.core.inference.influence import Linearised, Sample
from causalfair.core.inference.means import PooledNoise, mean_gaps
from causalfair.core.inference.rates import Rate, rate_estimate, rate_gap, ratio_limits
from causalfair.core.inference.tolerances import column_tolerance, number_tolerance, pick_tolerance, rate_tolerance
from causalfair.core.inference.verdicts import Judgement, Verdict, check_alpha, check_flag, judge, worst

__all__ = [
    "BoundedEstimate",
    "Estimate",
    "Judgement",
    "Linearised",
    "PooledNoise",
    "Rate",
    "Sample",
    "Unit",
    "Verdict",
    "check_alpha",
    "check_flag",
    "column_tolerance",
    "judge",
    "mean_gaps",
    "number_tolerance",
    "pick_tolerance",
    "rate_estimate",
    "rate_gap",
    "rate_tolerance",
    "ratio_limits",
    "worst",
]
