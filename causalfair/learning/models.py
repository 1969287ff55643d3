"""The candidate models of one training fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from causalfair.arrays import FloatArray
from causalfair.errors import DataError
from causalfair.learning.features import Features, Matrix
from causalfair.learning.regression import least_squares, logistic
from causalfair.learning.trees import MOST_LEAVES, Trees, grow

CONSTANT, LINEAR, QUADRATIC, CURVED, BOOSTED = range(5)
_MOST_INTERACTING = 10
_MOST_CURVED = 20


@dataclass(frozen=True, eq=False)
class Training:
    """The cells that a model learns from. A numeric target is standardised; a binary one is 0 or 1."""

    values: Sequence[FloatArray]
    target: FloatArray
    counts: FloatArray
    mass: FloatArray
    is_binary: bool
    seed: int

    @property
    def mean(self) -> float:
        """The target's mean; for a binary one, kept half a person away from 0 and 1."""
        prior = 0.5 * self.is_binary
        return float((self.mass @ self.target + prior) / (self.mass.sum() + 2 * prior))


class Candidates:
    """A constant, three nested regressions and, on request, boosted trees.

    The regressions are linear in the columns; then add squares and products; then bend at each column's quantiles.
    The trees also read the linear model's score, which spares them from building a slope out of steps.
    """

    def __init__(self, features: Features, training: Training) -> None:
        self._features, self._is_binary, self._mean = features, training.is_binary, training.mean
        self._level_means = [
            _shrunken_means(category.codes(training.values[category.position]), category.size, training)
            for category in features.categories
        ]
        main = self._main_effects(training.values)
        strength = np.abs(main @ (training.mass * (training.target - self._mean)))
        strongest = np.argsort(-strength.round(3), kind="stable")
        self._interacting = np.sort(strongest[:_MOST_INTERACTING])
        self._curved = [row for row in strongest if row < len(features.numerics)][:_MOST_CURVED]
        blocks = self._blocks(training.values, main, CURVED)
        solve, penalties = logistic if training.is_binary else least_squares, self._penalties(blocks)
        # Each block is let go once it is stored, so that there are never two copies of them all.
        matrix = np.empty((len(penalties[-1]), main.shape[1]), dtype=np.float32)
        for penalty in reversed(penalties):
            matrix[len(penalty) - len(blocks[-1]) : len(penalty)] = blocks[-1]
            blocks.pop()
        self._fits = solve(matrix, training.target, training.mass, penalties)
        self._trees: Any = None

    def boost(self, training: Training) -> None:
        people, cells = training.counts.sum(), len(training.counts)
        rounds, leaves = (20, 6) if people < 2_000 else (40, 12) if people < 15_000 else (60, MOST_LEAVES)
        main = self._main_effects(training.values)
        model = grow(
            self._tree_inputs(main, self._blocks(training.values, main, LINEAR)[0]),
            training.target,
            training.mass,
            is_binary=self._is_binary,
            max_iter=rounds,
            max_leaf_nodes=leaves,
            learning_rate=0.3,
            min_samples_leaf=max(1, round(15 * cells / people)),
            l2_regularization=1.0 if self._is_binary else 5.0,
            random_state=training.seed,
        )
        self._trees = Trees(model)

    def predict(self, values: Sequence[FloatArray], models: Sequence[int]) -> FloatArray:
        """One row of predictions for each of the models."""
        main = self._main_effects(values)
        blocks = self._blocks(values, main, max((model for model in models if model != BOOSTED), default=LINEAR))
        predictions = np.full((len(models), len(values[0])), self._mean)
        for row, model in enumerate(models):
            if model == BOOSTED:
                predictions[row] = self._trees.predict(self._tree_inputs(main, blocks[0]))
            elif model != CONSTANT:
                parts = np.split(self._fits[model - 1], np.cumsum([len(block) for block in blocks[: model - 1]]))
                score = sum(part.astype(np.float32) @ block for part, block in zip(parts, blocks, strict=False))
                predictions[row] = special.expit(score, dtype=float) if self._is_binary else score
        return predictions

    def _main_effects(self, values: Sequence[FloatArray]) -> Matrix:
        """One number for each column: its standardised value, or its level's mean target."""
        means = [
            means[category.codes(values[category.position])][None]
            for category, means in zip(self._features.categories, self._level_means, strict=True)
        ]
        return np.concatenate([self._features.numbers(values), *means], dtype=np.float32)

    def _blocks(self, values: Sequence[FloatArray], main: Matrix, richest: int) -> list[Matrix]:
        """The features that each regression adds to the one before, up to the `richest` model."""
        numerics, categories = self._features.numerics, self._features.categories
        width = len(main) - len(categories)
        rare = [width + index for index, category in enumerate(categories) if category.rare]
        ones = np.ones((1, main.shape[1]), dtype=np.float32)
        blocks = [np.concatenate([ones, main[:width], main[rare], self._features.indicators(values)])]
        if richest < QUADRATIC:
            return blocks
        tamed = main.copy()
        for row, numeric in enumerate(numerics):
            tamed[row] = numeric.tamed(main[row])
        graded = [row for row, numeric in enumerate(numerics) if not numeric.two_valued]
        skewed = [row for row in graded if numerics[row].normal_scores is not None]
        pairs = [tamed[row] * tamed[self._interacting[:index]] for index, row in enumerate(self._interacting)]
        blocks.append(np.concatenate([tamed[skewed], np.square(tamed[graded]), *pairs]))
        if richest >= CURVED:
            bends = [np.abs(tamed[row] - numerics[row].knots[:, None].astype(np.float32)) for row in self._curved]
            blocks.append(np.concatenate([main[:0], *bends]))
        return blocks

    def _penalties(self, blocks: list[Matrix]) -> list[FloatArray]:
        """Light ones: the blend, not the penalty, guards against a model that is too rich."""
        indicators = sum(len(category.indicated) for category in self._features.categories)
        slope = 0.02 if self._is_binary else 0.0
        linear = np.repeat([0.0, slope, 0.5], [1, len(blocks[0]) - indicators - 1, indicators])
        quadratic = np.append(linear, np.full(len(blocks[1]), 0.1))
        curved = np.append(quadratic, np.full(len(blocks[2]), 0.3))
        return [linear if self._is_binary else linear * 1e-6, quadratic, curved]

    def _tree_inputs(self, main: Matrix, linear: Matrix) -> Matrix:
        return np.vstack([main, self._fits[0].astype(np.float32) @ linear])


class UserModel:
    """A copy of the user's scikit-learn estimator, fitted on one row a person."""

    def __init__(self, features: Features, training: Training, learner: Any) -> None:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        self._features = features
        self._model = clone(learner)
        unseeded = [name for name, value in self._model.get_params().items() if value is None]
        self._model.set_params(**{name: training.seed for name in unseeded if name.endswith("random_state")})
        person = np.repeat(np.arange(len(training.counts)), training.counts.astype(np.intp))
        weights = (training.mass / training.counts)[person]
        weighted = np.ptp(weights) > 0 and has_fit_parameter(self._model, "sample_weight")
        try:
            self._model.fit(
                self._inputs(training.values)[person],
                training.target[person],
                **({"sample_weight": weights} if weighted else {}),
            )
        except ValueError as error:
            raise DataError(f"learner= could not be fitted on a fold of {len(person):,} rows: {error}") from error

    def predict(self, values: Sequence[FloatArray], models: Sequence[int]) -> FloatArray:
        model, inputs = self._model, self._inputs(values)
        expected = model.predict_proba(inputs)[:, 1] if hasattr(model, "predict_proba") else model.predict(inputs)
        return np.asarray(expected, dtype=float).reshape(1, -1)

    def _inputs(self, values: Sequence[FloatArray]) -> FloatArray:
        return np.concatenate([self._features.numbers(values), self._features.indicators(values)], dtype=float).T


def _shrunken_means(codes: Any, size: int, training: Training) -> FloatArray:
    """Each level's mean target, pulled towards the overall mean as far as its noise warrants, at unit scale."""
    centred = training.target - np.average(training.target, weights=training.mass)
    mass = np.bincount(codes, training.mass, size)
    sums = np.bincount(codes, training.mass * centred, size)
    levels, total = np.count_nonzero(mass), mass.sum()
    between = float(sums @ (sums / np.maximum(mass, 1e-12)))
    noise = max(float(training.mass @ centred**2) - between, 0) / max(float(total - levels), 1)
    signal = max((between - (levels - 1) * noise) / total, 1e-3 * noise, 1e-12)
    means: FloatArray = sums / (mass + noise / signal + 1e-12)
    return means / max(float(np.sqrt(mass @ means**2 / total)), 1e-6)
