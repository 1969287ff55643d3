"""Cross-fitted nuisance models, shared by every estimator."""

from causalfair.learning.crossfit import CrossFit, cross_fit, out_of_fold
from causalfair.learning.folds import Folds, deal_folds, deal_units, draw_people
from causalfair.learning.rules import Rule, find_rule
from causalfair.learning.support import outside_support, past_range

__all__ = [
    "CrossFit",
    "Folds",
    "Rule",
    "cross_fit",
    "deal_folds",
    "deal_units",
    "draw_people",
    "find_rule",
    "out_of_fold",
    "outside_support",
    "past_range",
]
