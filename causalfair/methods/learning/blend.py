"""A conditional mean, learnt as a non-negative blend of regressions and boosted trees."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning.candidates import Boosted, Candidate, Constant, RegressionFits, UserModel
from causalfair.methods.learning.combinations import Extension
from causalfair.methods.learning.features import Features
from causalfair.methods.learning.splits import Split
from causalfair.methods.learning.threads import one_thread
from causalfair.methods.learning.training import Training

_FEWEST_TO_BOOST = 300
_TREES_MUST_ADD = 1.5  # standard errors of signal, on one fold, before the other folds get trees
_NEGLIGIBLE_SHARE = 0.02
# Splits are repeated until their noise is this share of the residual variance: 0.15 of a standard error.
_SPLIT_NOISE = 0.15**2
_MOST_SPLITS, _MOST_SPLIT_CELLS = 10, 60_000  # the second counts the cells of all splits together
_CHUNK = 16_384


@dataclass(frozen=True, eq=False)
class Blend:
    """Fitted candidates, each with the share of each of its variants. It keeps none of the table's rows."""

    _parts: Sequence[tuple[Candidate, dict[int, float]]]
    _centre: float
    _scale: float
    _is_binary: bool
    _extension: Extension

    def predict(self, values: Sequence[FloatArray]) -> FloatArray:
        """The expected target at any values of the same columns."""
        predictions = np.zeros(len(values[0]))
        with one_thread():
            for part in chunks(len(predictions), _CHUNK):
                some = self._extension([column[part] for column in values])
                for candidate, shares in self._parts:
                    if shares:
                        predictions[part] += np.dot(list(shares.values()), candidate.predict(some, list(shares)))
        return self.unscaled(predictions)

    def unscaled(self, predictions: FloatArray) -> FloatArray:
        predictions *= self._scale
        predictions += self._centre
        return predictions.clip(0, 1, out=predictions) if self._is_binary else predictions


@dataclass(eq=False)
class _Refitted:
    """A candidate that is held out by splits. `guesses` are its variants' predictions in the first."""

    fit: Callable[[Training], Candidate]
    splits: list[Split]
    guesses: FloatArray
    shares: dict[int, float] = field(default_factory=dict)


class Model:
    """What `learn` returns. Only the further splits of `held_out` depend on the seed."""

    def __init__(
        self,
        table: Table,
        columns: Sequence[Column],
        training: Training,
        scaling: tuple[float, float],
        units: IntArray | None,
        seed: int,
        extension: Extension,
    ) -> None:
        self._table, self._columns, self._training, self._units, self._seed = table, columns, training, units, seed
        self._blend = partial(
            Blend, _centre=scaling[0], _scale=scaling[1], _is_binary=training.is_binary, _extension=extension
        )
        self._extension = extension
        self.found_labels: list[Column] = []
        """The combinations of labels, and the numbers, that turned out to act as labels."""
        self._regressions: RegressionFits | None = None
        self._regression_shares: dict[int, float] = {}
        self._refitted: list[_Refitted] = []
        self._flexible: _Refitted | None = None
        self.smooth = self._blend([(Constant(training), {0: 1.0})])
        """The best blend of the regressions alone, which overfit too little to follow any one person's target."""

    def fit_user_model(self, features: Features, learner: Any) -> None:
        split = self._split(fit := partial(UserModel, features, learner=learner, seed=self._seed), 0).fit()
        self._flexible = _Refitted(fit, [split], split.predict_training([0]), {0: 1.0})
        self._refitted.append(self._flexible)

    def fit_blend(self, features: Features, richest: int, with_trees: bool) -> FloatArray:
        """Returns the training cells' held-out residuals."""
        training = self._training
        self._regressions = regressions = RegressionFits(features, training, richest)
        guesses = regressions.left_out
        if self._units is not None:
            split = self._split(regressions.refit, 0).fit()
            guesses = split.predict_training(range(len(guesses)))
            self._refitted.append(_Refitted(regressions.refit, [split], guesses))
        shares = _best_shares(guesses, training)
        self.smooth, expected = self._blend([(regressions.fitted, _by_variant(shares))]), shares @ guesses
        if with_trees and training.counts.sum() >= _FEWEST_TO_BOOST:
            # Trees cost more than all the rest, so the other folds get them only if they help in the first.
            split = self._split(fit := partial(Boosted, features), 0).fit(1)
            first = split.dealt[:, 0] > 0
            if first.any() and _adds_signal(split.models[0], expected[first], training.with_counts(split.dealt[:, 0])):
                boosted = split.fit().predict_training([0])
                shares = _best_shares(np.vstack([guesses, boosted]), training)
                expected = shares @ np.vstack([guesses, boosted])
                self._flexible = _Refitted(fit, [split], boosted, _by_variant(shares[-1:]))
                self._refitted.append(self._flexible)
        self._regression_shares = _by_variant(shares[: len(guesses)])
        if self._units is not None:
            self._refitted[0].shares = self._regression_shares
        return np.asarray(training.target - expected)

    @cached_property
    def fitted(self) -> Blend:
        """The whole blend, fitted to all training rows."""
        if self._flexible is None or not self._flexible.shares:
            return self.smooth
        with one_thread():
            parts = [(self._flexible.fit(self._training), self._flexible.shares)]
        if self._regressions is not None:
            parts.append((self._regressions.fitted, self._regression_shares))
        return self._blend(parts)

    def predict(self, values: Sequence[FloatArray]) -> FloatArray:
        """The expected target at any values of the same columns, by the fit to all training rows."""
        return self.fitted.predict(values)

    def held_out(self, values: Sequence[FloatArray] | None = None, cells: IntArray | None = None) -> FloatArray:
        """Each cell's prediction by models that have not seen the person, or their cluster.

        `values` stand in for the columns' own, and run over `cells` if those are given.
        """
        are_own, length = values is None, len(self._table) if cells is None else len(cells)
        if values is None:
            values = [column.values if cells is None else column.values[cells] for column in self._columns]
        if self._regressions is None and not self._refitted:
            return self.smooth.unscaled(np.full(length, self._training.mean))
        predictions, trained = np.zeros(length), self._training.cells
        with one_thread():
            for part in chunks(length, 3 * _CHUNK):
                some = self._extension([column[part] for column in values])
                own = np.arange(part.start, part.start + len(some[0])) if cells is None else cells[part]
                rows = np.minimum(trained.searchsorted(own), len(trained) - 1)
                rows[trained[rows] != own] = -1
                if self._units is None and self._regression_shares:
                    predictions[part] += self._left_out(some, rows, are_own)
                for each in self._repeated:
                    for split in each.splits:
                        guesses = split.predict(some, own, rows, list(each.shares))
                        predictions[part] += np.dot(list(each.shares.values()), guesses) / len(each.splits)
        return self.smooth.unscaled(predictions)

    def _left_out(self, values: Sequence[FloatArray], rows: IntArray, are_own: bool) -> FloatArray:
        regressions, variants = self._regressions, list(self._regression_shares)
        assert regressions is not None
        guesses = np.empty((len(variants), len(rows)))
        unseen, seen = np.flatnonzero(rows < 0), np.flatnonzero(rows >= 0)
        for some in (unseen[part] for part in chunks(len(unseen), _CHUNK)):
            guesses[:, some] = regressions.fitted.predict([column[some] for column in values], variants)
        for some in (seen[part] for part in chunks(len(seen), _CHUNK // 4)):
            if are_own:
                guesses[:, some] = regressions.left_out[:, rows[some]][variants]
            else:
                guesses[:, some] = regressions.predict_left_out([each[some] for each in values], rows[some], variants)
        return np.asarray(np.dot(list(self._regression_shares.values()), guesses))

    @cached_property
    def _repeated(self) -> list[_Refitted]:
        """The candidates that are held out by splits, with as many as it takes to still their noise."""
        training, used = self._training, [each for each in self._refitted if each.shares]
        most = min(_MOST_SPLITS, _MOST_SPLIT_CELLS // len(self._table))
        if not used or most < 2:
            return used
        first, second = np.zeros((2, len(training.cells)))
        for each in used:
            variants, shares = list(each.shares), list(each.shares.values())
            each.splits.append(self._split(each.fit, 1).fit())
            first += np.dot(shares, each.guesses[variants])
            second += np.dot(shares, each.splits[1].predict_training(variants))
        residuals = training.target - (first + second) / 2
        if self._units is None and self._regression_shares:
            residuals -= self._left_out(training.values, np.arange(len(residuals)), are_own=True)
        unexplained = float(training.mass @ np.square(residuals))
        noise = float(training.mass @ np.square(first - second)) / 2 / max(unexplained, 1e-300)
        for each in used:
            further = range(2, min(math.ceil(noise / _SPLIT_NOISE), most))
            each.splits += [self._split(each.fit, repeat).fit() for repeat in further]
        return used

    def _split(self, fit: Callable[[Training], Candidate], repeat: int) -> Split:
        """The first split chooses the blend, which must be the same under every seed."""
        return Split(
            fit, self._training, self._units, generator(self._seed if repeat else 0, Stream.TREE_SPLITS, repeat)
        )


def _best_shares(guesses: FloatArray, training: Training) -> FloatArray:
    """The non-negative shares, adding up to 1, with the least squared error on people who were held out."""
    from scipy.optimize import nnls

    errors = (guesses - training.target) * np.sqrt(training.mass)
    errors /= max(float(np.linalg.norm(errors, axis=1).min()), 1e-12)
    # Scaling the shares scales the errors alone, so this solution is proportional to the one that adds up to 1.
    factor = np.linalg.qr(errors.T, mode="r")
    shares: FloatArray = nnls(np.vstack([factor, np.ones(len(guesses))]), np.append(np.zeros(len(factor)), 1))[0]
    shares[shares < _NEGLIGIBLE_SHARE * shares.sum()] = 0
    return np.asarray(shares / shares.sum())


def _by_variant(shares: FloatArray) -> dict[int, float]:
    return {variant: float(share) for variant, share in enumerate(shares) if share > 0}


def _adds_signal(candidate: Candidate, current: FloatArray, held_out: Training) -> bool:
    """Whether the errors of the current blend lean, beyond chance, the way that the candidate departs from it."""
    products = (candidate.predict(held_out.values, [0])[0] - current) * (held_out.target - current)
    noise = np.sqrt((held_out.mass * held_out.weights) @ products**2)
    return bool(held_out.mass @ products > _TREES_MUST_ADD * noise)
