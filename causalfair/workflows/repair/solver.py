"""The least change to a predictor that brings some linear gaps within bounds.

The best predictor answers to `value - shift @ directions`, so only the few numbers of the `shift` are unknown. They
are the constraints' Lagrange multipliers, found by Newton's method on the gaps that the held-out people really show.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from causalfair.core.arrays import FloatArray

_MOST_STEPS = 60
PRECISION = 0.1  # standard errors: a gap this near its bound has arrived, and the solver aims this far inside
_NEAR_THE_CUT = 0.15  # the share of the people from whom the slope of the decisions is taken
_RIDGE = 1e-4  # of the largest curvature, so that a direction with no signal takes no huge step
_LONGEST_STEP = 0.5  # of the margins' spread
_CONSTRAINTS_A_MEAN = 4  # taken into one step; four fifths among many groups has far more, of which few can bind


class Repair(NamedTuple):
    """The margin of a person is their `value - shift @ directions - cut`."""

    shift: FloatArray
    cut: float = 0.0

    def predictions(self, value: FloatArray, directions: FloatArray, *, are_decisions: bool) -> FloatArray:
        margins = self.margins(value, directions)
        return (margins > 0).astype(float) if are_decisions else margins

    def margins(self, value: FloatArray, directions: FloatArray) -> FloatArray:
        # Row by row, since a matrix product may round a person's sum differently in another batch.
        margins = value - self.cut
        for amount, direction in zip(self.shift, directions, strict=True):
            margins -= amount * direction
        return margins


@dataclass(frozen=True, eq=False)
class Problem:
    """The held-out people. `value` is the gain expected from a yes, or else the expected outcome.

    `weights` and `directions` have a row for each mean, and `contrasts` a row for each one-sided constraint on those
    means. `errors` are the constraints' standard errors, which say what is a small miss.
    """

    value: FloatArray
    shares: FloatArray
    weights: FloatArray
    directions: FloatArray
    contrasts: FloatArray
    errors: FloatArray
    are_decisions: bool

    @property
    def unrepaired(self) -> Repair:
        return Repair(np.zeros(len(self.weights)))

    def predictions(self, repair: Repair) -> FloatArray:
        return repair.predictions(self.value, self.directions, are_decisions=self.are_decisions)

    def gaps(self, predictions: FloatArray) -> FloatArray:
        return np.asarray(self.contrasts @ (self.weights @ predictions))

    def solve(self, bounds: FloatArray, start: Repair | None = None, most_steps: int = _MOST_STEPS) -> Repair:
        """The repair of most worth with `gaps <= bounds`, or else the one that comes nearest."""
        if self.miss(self.unrepaired, bounds) == 0:
            return self.unrepaired
        shift = (start or self.unrepaired).shift
        best, best_rank = Repair(shift), (np.inf, 0.0)
        pace, last_move = 1.0, np.zeros(len(shift))
        for _ in range(most_steps):
            repair = Repair(shift)
            margins = repair.margins(self.value, self.directions)
            predictions = self.predictions(repair)
            excess = self.gaps(predictions) - bounds
            rank = max(float((excess / self.errors).max()), 0.0), -self.worth(predictions)
            if rank < best_rank:
                best, best_rank = repair, rank
            curvature = self._curvature(margins)
            move = self._newton(shift, curvature, excess + PRECISION * self.errors) - shift
            if rank[0] == 0 and (np.abs(self.contrasts @ curvature @ move) < PRECISION * self.errors).all():
                break
            # Decisions move in jumps, so a step that turns back is halved.
            pace = pace / 2 if move @ curvature @ last_move < 0 else min(1.25 * pace, 1.0)
            length = float(np.std(move @ self.directions))
            longest = _LONGEST_STEP * max(float(np.std(margins)), float(np.std(self.value)))
            shift = shift + move * min(pace, longest / length if length else pace)
            last_move = move
        return best

    def miss(self, repair: Repair, bounds: FloatArray) -> float:
        """By how many standard errors the worst gap passes its bound; 0 if none does."""
        return float(((self.gaps(self.predictions(repair)) - bounds) / self.errors).max(initial=0))

    def is_worse_than_a_constant(self, repair: Repair) -> bool:
        constants = (np.zeros(len(self.value)), np.ones(len(self.value)))
        return self.worth(self.predictions(repair)) < max(map(self.worth, constants))

    def worth(self, predictions: FloatArray) -> float:
        """By the model's own expectations, since the outcomes' noise would reward luck."""
        if self.are_decisions:
            return float(self.shares @ (self.value * predictions))
        return -float(self.shares @ np.square(predictions - self.value))

    def _curvature(self, margins: FloatArray) -> FloatArray:
        """How fast the means fall with the shift. Only people near the cut can change their decision."""
        directions, density = self.directions, self.shares
        if self.are_decisions:
            distances = np.abs(margins)
            reach = max(float(np.quantile(distances, _NEAR_THE_CUT)), 1e-9)
            near = distances <= reach
            directions, density = directions[:, near], density[near] / (2 * reach)
        curvature = (directions * density) @ directions.T
        return np.asarray(curvature + _RIDGE * max(float(curvature.max()), 1e-12) * np.eye(len(curvature)))

    def _newton(self, shift: FloatArray, curvature: FloatArray, excess: FloatArray) -> FloatArray:
        """The shift that would solve the problem if the gaps were linear in it. Its dual is a non-negative fit."""
        unshifted = excess + self.contrasts @ curvature @ shift
        kept = np.argsort(-np.maximum(excess, unshifted) / self.errors)[: _CONSTRAINTS_A_MEAN * len(shift)]
        contrasts = self.contrasts[kept]
        gram = contrasts @ curvature @ contrasts.T
        factor = linalg.cholesky(gram + 1e-8 * np.diag(np.diag(gram)))
        target = linalg.solve_triangular(factor, unshifted[kept], trans="T")
        return np.asarray(contrasts.T @ optimize.nnls(factor, target, maxiter=30 * len(kept))[0])
