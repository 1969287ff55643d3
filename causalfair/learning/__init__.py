"""Nuisance models with held-out predictions, shared by every estimator."""

from causalfair.learning.blend import Blend, Model
from causalfair.learning.folds import Folds, deal_folds, deal_units, draw_people
from causalfair.learning.learner import learn
from causalfair.learning.outcomes import OutcomeModel
from causalfair.learning.rules import Rule, find_rule
from causalfair.learning.support import outside_support, past_range

__all__ = [
    "Blend",
    "Folds",
    "Model",
    "OutcomeModel",
    "Rule",
    "deal_folds",
    "deal_units",
    "draw_people",
    "find_rule",
    "learn",
    "outside_support",
    "past_range",
]
