"""Cross-fitted nuisance models, shared by every estimator."""

from causalfair.learning.crossfit import CrossFit, cross_fit
from causalfair.learning.folds import Folds, deal_folds, draw_people, generator
from causalfair.learning.rules import Rule, find_rule

__all__ = ["CrossFit", "Folds", "Rule", "cross_fit", "deal_folds", "draw_people", "find_rule", "generator"]
