"""Weights under which the seen people of one stratum have the same make-up as its unseen.

A model shrinks each label's effect and smooths a sharp rule. Where the models of the outcome and of being seen both do,
their errors multiply into a bias that no interval shows. Within a class that is weighted to its own unseen, the seen
people's residuals take out the outcome model's error whatever the other model says.
"""

import math
from collections.abc import Sequence

import numpy as np

from causalfair.analyses.bounds.parts import effective_units
from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Sample
from causalfair.inputs.tables import Column, rank_rows

_SEEN_IN_BAND = 40  # enough that a band of a learnt score is seldom empty by chance
_MOST_BANDS = 20  # finer ones remove hardly any more bias
_SEEN_WITH_CODE = 3  # on average; numbers that fewer people share are taken for amounts
_SURE_ERRORS = 3  # so that chance seldom turns an amount into labels, which would widen the bounds
_MOST_ROUNDS = 30  # of raking, which never settles if thin classes ask for opposite things
_SETTLED = 0.1  # the unseen whom raking may leave misplaced, over the root of their number, which is a rate's error
_LEAST_STEP = 0.01  # a class without unseen people fades out, since its people may be all that another class has


def score_bands(people: Sample, score: FloatArray, seen: BoolArray) -> IntArray:
    """Classes of about equal size, as many as the seen people can fill."""
    count = min(people.people(seen) // _SEEN_IN_BAND, _MOST_BANDS)
    return np.asarray(people.quantiles(score, np.arange(1, count) / max(count, 1)).searchsorted(score))


def holds_labels(people: Sample, column: Column, outcome: FloatArray) -> bool:
    """Numbers count too if the rate jumps from one value to the next, as it does where they are codes for branches."""
    if column.kind != "numeric":
        return True
    seen = ~np.isnan(outcome)
    codes, counts = label_classes(column.values[seen]), people.counts[seen]
    sizes = np.bincount(codes, counts)
    if not 1 < len(sizes) <= effective_units(people, seen) / _SEEN_WITH_CODE:
        return False
    rates = np.bincount(codes, counts * outcome[seen]) / sizes
    rate = np.average(rates, weights=sizes)
    jumps = np.diff(rates) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1])
    # Without jumps these average to the outcome's variance. Neighbours share a rate, so the error is √3 and not √2.
    return bool(jumps.mean() > rate * (1 - rate) * (1 + _SURE_ERRORS * math.sqrt(3 / len(jumps))))


def label_classes(values: FloatArray) -> IntArray:
    """One class for each value, and one for blanks."""
    return rank_rows([values], len(values))[0]


def with_seen_in_every_class(classes: Sequence[IntArray], seen: BoolArray) -> BoolArray:
    """The cells each of whose classes holds someone who is `seen`."""
    return np.asarray(np.logical_and.reduce([(np.bincount(codes, seen) > 0)[codes] for codes in classes]))


def raked(people: Sample, classes: Sequence[IntArray], weights: FloatArray, unseen: BoolArray) -> FloatArray:
    """The seen people's `weights`, rescaled to add up to the mass of the `unseen` in every class."""
    total = people.total(unseen)
    if not total:
        return np.zeros(len(weights))
    carriers = np.flatnonzero(weights)
    mass = people.mass[carriers] * weights[carriers]
    margins = [(codes[carriers], np.bincount(codes, people.mass * unseen)) for codes in classes]
    # The finest classes come last, and so are met even if the rounds run out.
    margins.sort(key=lambda margin: len(margin[1]))
    for _ in range(_MOST_ROUNDS):
        misplaced = 0.0
        for codes, wanted in margins:
            held = np.bincount(codes, mass, len(wanted))
            misplaced = max(misplaced, float(np.abs(held - wanted).sum()))
            mass *= np.divide(wanted, held, out=np.full(len(held), _LEAST_STEP), where=wanted * held > 0)[codes]
        if misplaced / total < _SETTLED / math.sqrt(people.people(unseen)):
            break
    balanced = np.zeros(len(weights))
    balanced[carriers] = mass * (total / mass.sum()) / people.mass[carriers]
    return balanced
