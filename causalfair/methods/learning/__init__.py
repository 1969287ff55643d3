"""Nuisance models with held-out predictions, shared by every estimator."""

from causalfair.methods.learning.blend import Blend, Model
from causalfair.methods.learning.folds import Folds, deal_folds, deal_units, draw_people
from causalfair.methods.learning.learner import learn
from causalfair.methods.learning.outcomes import OutcomeModel
from causalfair.methods.learning.rules import Rule, find_rule
from causalfair.methods.learning.support import outside_support, past_range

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
