"""Overlap weights (Li, Morgan and Zaslavsky 2018), under which the groups are alike in a node's other parents.

Without them, whatever a regression misses of those parents would pass for an effect of the group, however large the
table. With them that takes a wrong propensity as well.
"""

from dataclasses import replace

import numpy as np

from causalfair.analyses.counterfactual.conditionals import Evidence
from causalfair.analyses.counterfactual.regression import Regression, multinomial, softmax
from causalfair.core.arrays import chunks

_LARGEST_WEIGHT = 10.0  # over the group's mean, so that a few people do not carry a regression
_LEAST_CHANCE = 1e-9  # keeps a weight finite
_LEAST_OVERLAP = 1e-6  # keeps a weight above zero, where the groups are wholly apart
_CHUNK = 16_384


def balanced(evidence: Evidence) -> Evidence:
    """The evidence with its overlap weights, if the node has both groups and other parents."""
    groups = [name for name in evidence.parents if name in evidence.groups]
    others = replace(evidence, parents=[name for name in evidence.parents if name not in groups], mediators=())
    if not groups or not others.parents:
        return evidence
    table, setting = evidence.table, others.setting
    group = table.cells(groups)[0]
    masses = np.bincount(group, table.mass)
    propensity = Regression(others.terms(squares=True), multinomial(shrunk=True), np.log(masses), label_effects=True)
    propensity.converge(others.training(group.astype(float)))
    weights = np.empty(len(table))
    for part in chunks(len(table), _CHUNK):
        chances = softmax(setting.take(part).predicted_by(propensity)) + _LEAST_CHANCE
        # With two groups the overlap is 2 e (1 - e), so each person's weight is the chance of the other group.
        overlap = np.maximum(1 - (chances**2).sum(axis=0), _LEAST_OVERLAP)
        weights[part] = overlap / chances[group[part], np.arange(chances.shape[1])]
    weights /= (np.bincount(group, table.mass * weights) / masses)[group]
    return replace(evidence, balance=np.minimum(weights, _LARGEST_WEIGHT))
