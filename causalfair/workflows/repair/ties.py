"""Repairing decisions where many people share their inputs, so that a gap can jump over its bounds.

Newton's method then stops at a poor rule or at none. Shifts are tried one by one instead, each with its best cut.
"""

from dataclasses import replace

import numpy as np

from causalfair.core.arrays import FloatArray
from causalfair.inputs.tables import rank_rows
from causalfair.workflows.repair.solver import Problem, Repair

_ROUNDING = 1e-9  # margins this close are equal, since another batch might order them the other way
_BEYOND = 1e9  # a cut that nobody passes; it is finite because scikit-learn's metrics refuse infinite scores
_MULTIPLES = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
_LARGE_TIE = 0.5  # standard errors by which one set of equal people can move a gap
_MOST_KINDS = 2_000  # of people, among whom a thousand trials take under a second
_STEPS = (2.0, 1.0, 0.5, 0.25, 0.1)  # of the gains' spread
_TRIALS = 200  # for each length of step


def best_among_ties(problem: Problem, repair: Repair, wanted: FloatArray, acceptable: FloatArray) -> Repair:
    """The solver's repair, unless a better one is found. The same answer for everyone is among those tried."""
    has_failed = problem.miss(repair, acceptable) > 0 or problem.is_worse_than_a_constant(repair)
    bounds = acceptable if has_failed or problem.miss(repair, wanted) > 0 else wanted
    kinds = _merged(problem)
    jumps = np.abs(kinds.contrasts @ kinds.weights) / kinds.errors[:, None] if len(kinds.value) <= _MOST_KINDS else 0
    is_tied = 2 * len(kinds.value) < len(problem.value) and np.max(jumps) > _LARGE_TIE
    if not (has_failed or is_tied):
        return repair
    found = [(-np.inf if has_failed else kinds.worth(kinds.predictions(repair)), repair)]
    found += [_best_cut(kinds, multiple * repair.shift, bounds) for multiple in _MULTIPLES]
    for moves in _moves(kinds) if is_tied else ():
        # Around the solver's answer too, since the best so far may be a constant, which points nowhere.
        centres = max(found, key=_worth)[1].shift, repair.shift
        found += [_best_cut(kinds, centres[place % 2] + move, bounds) for place, move in enumerate(moves)]
    return max(found, key=_worth)[1]


def _worth(found: tuple[float, Repair]) -> float:
    return round(found[0], 12)  # so that the first of equal rules wins


def _merged(problem: Problem) -> Problem:
    """With one column for each kind of people, whom no repair can tell apart."""
    kind, examples = rank_rows([problem.value.round(12), *problem.directions.round(12)], len(problem.value))
    return replace(
        problem,
        value=problem.value[examples],
        directions=problem.directions[:, examples],
        shares=np.bincount(kind, problem.shares),
        weights=np.array([np.bincount(kind, row) for row in problem.weights]),
    )


def _moves(kinds: Problem) -> list[FloatArray]:
    """Changes of the shift, spread evenly in their effect on the margins. They are the same in every fit."""
    centred = kinds.directions - (kinds.directions @ kinds.shares)[:, None]
    variances, axes = np.linalg.eigh((centred * kinds.shares) @ centred.T)
    varies = variances > 1e-6 * max(variances.max(), 1e-12)
    scale = np.std(kinds.value) / np.sqrt(variances[varies] * varies.sum())
    draws = np.random.default_rng(0).normal(size=(len(_STEPS), _TRIALS, len(scale)))
    return [step * (own * scale) @ axes[:, varies].T for step, own in zip(_STEPS, draws, strict=True)]


def _best_cut(kinds: Problem, shift: FloatArray, bounds: FloatArray) -> tuple[float, Repair]:
    """The most worth that this shift can have within the bounds, which is minus infinity if no cut meets them."""
    margins = Repair(shift).margins(kinds.value, kinds.directions)
    order = np.argsort(-margins)
    margins = margins[order]
    totals = np.zeros((len(shift) + 1, len(order) + 1))
    totals[:, 1:] = np.vstack([kinds.shares * kinds.value, kinds.weights])[:, order].cumsum(axis=1)
    worth = totals[0]
    worth[1:-1][margins[:-1] - margins[1:] < _ROUNDING] = -np.inf
    for contrast, bound in zip(kinds.contrasts, bounds, strict=True):
        worth[contrast @ totals[1:] > bound] = -np.inf
    cuts = np.concatenate([[_BEYOND], (margins[1:] + margins[:-1]) / 2, [-_BEYOND]])
    return float(worth.max()), Repair(shift, float(cuts[worth.argmax()]))
