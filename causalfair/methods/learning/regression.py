"""Ridge least squares and ridge logistic regression, with an effect for every label and leave-one-out predictions.

statsmodels and scikit-learn give neither leave-one-out forms for a logit nor thousands of shrunken label effects
at this speed, and an analysis fits dozens of these models.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse, special

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.methods.learning.features import Matrix
from causalfair.methods.least_squares import solve_penalised

_CHUNK = 4_096
# Caps on iterations, which only bound the time that a fit takes.
_MOST_STEPS = 30
_MOST_HALVINGS = 12
_MOST_RETUNINGS = 6
_TOLERANCE = 0.02  # a gain in deviance far below the 1 that a term of pure noise brings
_NEGLIGIBLE_WEIGHT = 1e-6  # of the largest; single precision would lose it in a sum
_LEAST_UNEXPLAINED = 1e-6  # a floor on 1 - leverage, for a person who alone determines a coefficient
_LEAST_FREEDOM = 0.05  # of the people: a floor on the residual degrees of freedom, where labels are nearly as many
_SETTLED_PENALTY = 1.25  # the factor within which a retuned penalty makes no difference to the fit
_PENALTY_RANGE = {True: (0.02, 1e4), False: (1e-4, 1e4)}  # of label effects, for logits and for least squares
# Against rounding, for each unit of mass: a logit's curvature is summed in single precision.
_JITTER = {True: 1e-7, False: 1e-11}


@dataclass(frozen=True, eq=False)
class Inputs:
    """`dense` features, one to a row, and the codes of `factors`, which are columns with many labels.

    Coefficients come in that order. The factor with most labels is the last.
    """

    dense: Matrix
    factors: Sequence[IntArray] = ()
    sizes: Sequence[int] = ()

    @cached_property
    def spans(self) -> list[slice]:
        """Where each factor's effects lie among the coefficients."""
        ends = len(self.dense) + np.cumsum(self.sizes, dtype=int)
        return [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]

    def take(self, rows: slice | IntArray) -> Inputs:
        return Inputs(self.dense[:, rows], [codes[rows] for codes in self.factors], self.sizes)

    def score(self, coefficients: FloatArray) -> FloatArray:
        score = (coefficients[: len(self.dense)].astype(np.float32) @ self.dense).astype(float)
        for codes, span in zip(self.factors, self.spans, strict=True):
            score += coefficients[span][codes]
        return np.asarray(score)

    def totals(self, values: FloatArray) -> FloatArray:
        """For each coefficient, the sum of its feature times the values."""
        by_label = [np.bincount(codes, values, size) for codes, size in zip(self.factors, self.sizes, strict=True)]
        return np.concatenate([self.dense @ values.astype(np.float32), *by_label], dtype=float)

    def one_hot(self, weights: FloatArray) -> sparse.csc_array:
        """A sparse matrix with a row for each label, which holds the weights of that label's cells."""
        rows = [codes + span.start - len(self.dense) for codes, span in zip(self.factors, self.spans, strict=True)]
        starts = np.arange(len(weights) + 1) * len(rows)
        entries = np.repeat(weights, len(rows)), np.column_stack(rows).ravel(), starts
        return sparse.csc_array(entries, shape=(sum(self.sizes), len(weights)))


class Gram:
    """The weighted products of all features, as the blocks [[inner, border'], [border, diag(diagonal)]].

    The last block is the last factor's. It is diagonal because a cell has only one of its labels.
    """

    def __init__(self, inputs: Inputs, weights: FloatArray, precision: DTypeLike) -> None:
        width = len(inputs.dense)
        root = np.sqrt(weights).astype(precision)
        dense = np.zeros((width, width))
        by_label = np.zeros((sum(inputs.sizes), width))
        # Rows that are fitted almost surely add nothing to the curvature, and sharp rules have many.
        # Leaving them out takes a copy, which pays only where they are at least half.
        unsure = weights > _NEGLIGIBLE_WEIGHT * weights.max()
        for part in chunks(len(weights), _CHUNK):
            rows = part.start + np.flatnonzero(unsure[part]) if unsure[part].mean() <= 0.5 else part
            some = inputs.take(rows)
            scaled = some.dense * root[rows]
            dense += scaled @ scaled.T
            if inputs.factors:
                by_label += some.one_hot(root[rows]) @ scaled.T
        self.inner = dense
        self.border = np.empty((0, width))
        self.diagonal = np.empty(0)
        if inputs.factors:
            others = sum(inputs.sizes[:-1])
            self.diagonal = np.bincount(inputs.factors[-1], weights, inputs.sizes[-1]).astype(float)
            if others:
                labels = inputs.one_hot(np.sqrt(weights)).tocsr()
                by_label = np.hstack([by_label, (labels @ labels[:others].T).toarray()])
                self.inner = np.vstack([np.hstack([dense, by_label[:others, :width].T]), by_label[:others]])
            self.border = by_label[others:]


class Curvature:
    """A Gram matrix plus penalties, with the last factor eliminated by its Schur complement."""

    def __init__(self, gram: Gram, penalty: FloatArray) -> None:
        self._size = size = len(gram.inner)
        self._diagonal = gram.diagonal + penalty[size:]
        self._label_means = gram.border / self._diagonal[:, None]
        self._schur = gram.inner + np.diag(penalty[:size]) - gram.border.T @ self._label_means

    def solve(self, gradient: FloatArray) -> FloatArray:
        """The Newton step: first for all but the last factor, then for its labels given the rest."""
        inner, last = gradient[: self._size], gradient[self._size :]
        step = solve_penalised(self._schur, inner - last @ self._label_means)
        return np.append(step, last / self._diagonal - self._label_means @ step)

    @cached_property
    def _inverse(self) -> tuple[FloatArray, FloatArray]:
        inverse = np.linalg.inv(self._schur).astype(float, copy=False)
        return inverse, self._label_means @ inverse

    def leverage(self, first: Inputs, second: Inputs) -> FloatArray:
        """For each cell, its `first` features times the inverse curvature times its `second` features."""
        inverse, means_inverse = self._inverse
        width = len(first.dense)
        # A factor's features are indicators, so a product with them picks one row or entry.
        solved = first.dense.T @ inverse[:width]
        for codes, span in zip(first.factors[:-1], first.spans, strict=False):
            solved += inverse[span.start + codes]
        if first.factors:
            solved -= means_inverse[first.factors[-1]]
        found: FloatArray = np.einsum("ij,ji->i", solved[:, :width], second.dense)
        for codes, span in zip(second.factors[:-1], second.spans, strict=False):
            found += solved[np.arange(len(codes)), span.start + codes]
        if second.factors:
            label = second.factors[-1]
            found += (label == first.factors[-1]) / self._diagonal[label]
            found -= np.einsum("ij,ij->i", solved, self._label_means[label])
        return found


@dataclass(frozen=True, eq=False)
class Regression:
    """`label_penalties` has one for each factor: the noise's variance over that of the labels' effects."""

    coefficients: FloatArray
    label_penalties: FloatArray
    curvature: Curvature

    def leave_one_out(
        self, inputs: Inputs, target: FloatArray, weights: FloatArray, is_binary: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Each cell's score without one of its people, who has these `weights`, and that person's deleted residual.

        That is w (y - fitted) / (1 - w v h), for a variance v and a leverage h. Any other score moves by it times the
        `leverage` between the two. This is exact for least squares, and one Newton step for a logit (Rad and Maleki
        2020).
        """
        score = inputs.score(self.coefficients)
        expected, variance = _moments(score, is_binary)
        leverage = np.empty(len(score))
        for part in chunks(len(score), _CHUNK):
            some = inputs.take(part)
            leverage[part] = self.curvature.leverage(some, some)
        deleted = weights * (target - expected) / np.maximum(1 - weights * variance * leverage, _LEAST_UNEXPLAINED)
        return score - deleted * leverage, deleted


def fit_regression(
    inputs: Inputs,
    target: FloatArray,
    mass: FloatArray,
    *,
    is_binary: bool,
    penalty: FloatArray,
    label_penalties: FloatArray,
    start: FloatArray | None = None,
    retune: bool = False,
    least_gain: float = 0.0,
    tolerance: float = _TOLERANCE,
) -> Regression | None:
    """Newton's method, until a step gains under `tolerance` in deviance.

    With `retune`, the labels' effects are shrunk as far as their spread warrants (Schall 1991). Gives None if the
    first step from `start` promises under `least_gain`, in units of the noise's variance.
    """
    jitter = _JITTER[is_binary] * mass.sum()
    coefficients = np.zeros(len(penalty) + sum(inputs.sizes)) if start is None else start
    score = inputs.score(coefficients)
    gram = None
    retunings = _MOST_RETUNINGS if retune and inputs.factors else 0

    def deviance(score: FloatArray, coefficients: FloatArray) -> float:
        losses = 2 * (np.logaddexp(0, score) - target * score) if is_binary else np.square(target - score)
        return float(mass @ losses + ridge @ np.square(coefficients))

    for index in range(_MOST_STEPS):
        ridge = np.append(penalty, np.repeat(label_penalties, np.array(inputs.sizes, dtype=int))) + jitter
        expected, variance = _moments(score, is_binary)
        if gram is None or is_binary:  # the weights of least squares never change
            gram = Gram(inputs, mass * variance, np.float32 if is_binary else float)
        curvature = Curvature(gram, ridge)
        gradient = inputs.totals(mass * (target - expected)) - ridge * coefficients
        step = curvature.solve(gradient)
        gain = float(gradient @ step)
        before = deviance(score, coefficients)
        if index == 0:
            dispersion = 1 if is_binary else before / mass.sum()
            if gain < least_gain * dispersion:
                return None
        # Halve the step until the deviance falls.
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            moved = inputs.score(coefficients + length * step)
            if deviance(moved, coefficients + length * step) <= before:
                coefficients, score = coefficients + length * step, moved
                break
        else:
            gain = 0.0
        if retunings:
            retunings -= 1
            retuned = _retuned(inputs, coefficients, target - score, mass, variance, label_penalties, is_binary)
            if np.abs(np.log(retuned / label_penalties)).max() > np.log(_SETTLED_PENALTY):
                label_penalties = retuned
                continue
        # A second step of least squares only mends the first one's rounding.
        if gain < tolerance or (index > 0 and not is_binary):
            break
    return Regression(coefficients, label_penalties, curvature)


def _moments(score: FloatArray, is_binary: bool) -> tuple[FloatArray, FloatArray]:
    """The target's mean, and its variance up to the dispersion."""
    if not is_binary:
        return score, np.broadcast_to(1.0, len(score))
    chance = special.expit(score)
    return chance, chance * (1 - chance)


def _retuned(
    inputs: Inputs,
    coefficients: FloatArray,
    residuals: FloatArray,
    mass: FloatArray,
    variance: FloatArray,
    penalties: FloatArray,
    is_binary: bool,
) -> FloatArray:
    """Each factor's penalty as the noise's variance over its effects': their squares over their degrees of freedom."""
    information = [np.bincount(codes, mass * variance) for codes in inputs.factors]
    freedom = np.array([np.sum(own / (own + penalty)) for own, penalty in zip(information, penalties, strict=True)])
    squares = np.array([coefficients[span] @ coefficients[span] for span in inputs.spans])
    left = max(mass.sum() - len(inputs.dense) - freedom.sum(), _LEAST_FREEDOM * mass.sum())
    noise = 1.0 if is_binary else mass @ np.square(residuals) / left
    return np.asarray(np.clip(noise * freedom / np.maximum(squares, 1e-12), *_PENALTY_RANGE[is_binary]))
