"""A conditional mean, learnt as a non-negative blend of regressions and boosted trees."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.protocols import Learner
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning.candidates import Boosted, Candidate, Constant, RegressionFits, UserModel
from causalfair.methods.learning.combinations import Extension
from causalfair.methods.learning.features import Features
from causalfair.methods.learning.splits import Split
from causalfair.methods.learning.threads import one_thread
from causalfair.methods.learning.training import Training

_FEWEST_TO_BOOST = 300  # people; a fold of fewer fills too few leaves to add to the regressions
_TREES_MUST_ADD = 1.5  # standard errors of signal, on one fold, before the other folds get trees
_NEGLIGIBLE_SHARE = 0.02  # of the blend; a candidate with less is dropped, which spares its predictions
# Splits are repeated until their noise is this share of the residual variance: 0.15 of a standard error.
_SPLIT_NOISE = 0.15**2
_MOST_SPLITS = 10
_MOST_SPLIT_CELLS = 60_000  # of all splits together, which bounds their time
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
class _CrossFitted:
    """A candidate that is held out by splits. `predicted` holds its variants' predictions in the first."""

    fit: Callable[[Training], Candidate]
    splits: list[Split]
    predicted: FloatArray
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
        """`scaling` is the centre and scale by which the training target was standardised."""
        self._table = table
        self._columns = columns
        self._training = training
        self._units = units
        self._seed = seed
        self._blend = partial(
            Blend, _centre=scaling[0], _scale=scaling[1], _is_binary=training.is_binary, _extension=extension
        )
        self._extension = extension
        self.found_labels: list[Column] = []
        """The combinations of labels, and the numbers, that turned out to act as labels."""
        self._regressions: RegressionFits | None = None
        self._regression_shares: dict[int, float] = {}
        self._cross_fitted: list[_CrossFitted] = []
        self._flexible: _CrossFitted | None = None  # the trees, or the user's learner
        self.smooth = self._blend([(Constant(training), {0: 1.0})])
        """The best blend of the regressions alone, which overfit too little to follow any one person's target."""

    def fit_user_model(self, features: Features, learner: Learner) -> None:
        """Cross-fit the user's learner in place of the blend."""
        fit = partial(UserModel, features, learner=learner, seed=self._seed)
        split = self._split(fit, 0).fit()
        self._flexible = _CrossFitted(fit, [split], split.predict_training([0]), {0: 1.0})
        self._cross_fitted.append(self._flexible)

    def fit_blend(self, features: Features, richest: int, with_trees: bool) -> FloatArray:
        """Stack the regressions up to the `richest` form, and trees. Returns the training cells' held-out residuals."""
        training = self._training
        self._regressions = regressions = RegressionFits(features, training, richest)
        predicted = regressions.left_out
        if self._units is not None:
            # Leaving out one person would leave the rest of their cluster in, so the regressions need folds too.
            split = self._split(regressions.refit, 0).fit()
            predicted = split.predict_training(range(len(predicted)))
            self._cross_fitted.append(_CrossFitted(regressions.refit, [split], predicted))
        shares = _best_shares(predicted, training)
        self.smooth = self._blend([(regressions.fitted, _by_variant(shares))])
        expected = shares @ predicted
        if with_trees and training.counts.sum() >= _FEWEST_TO_BOOST:
            # Trees cost more than all the rest, so the other folds get them only if they help in the first.
            fit = partial(Boosted, features)
            split = self._split(fit, 0).fit(folds=1)
            first = split.dealt[:, 0] > 0
            if first.any() and _adds_signal(split.models[0], expected[first], training.with_counts(split.dealt[:, 0])):
                boosted = split.fit().predict_training([0])
                shares = _best_shares(np.vstack([predicted, boosted]), training)
                expected = shares @ np.vstack([predicted, boosted])
                self._flexible = _CrossFitted(fit, [split], boosted, _by_variant(shares[-1:]))
                self._cross_fitted.append(self._flexible)
        self._regression_shares = _by_variant(shares[: len(predicted)])
        if self._units is not None:
            self._cross_fitted[0].shares = self._regression_shares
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
        are_own = values is None
        length = len(self._table) if cells is None else len(cells)
        if values is None:
            values = [column.values if cells is None else column.values[cells] for column in self._columns]
        if self._regressions is None and not self._cross_fitted:
            return self.smooth.unscaled(np.full(length, self._training.mean))
        predictions = np.zeros(length)
        trained = self._training.cells
        with one_thread():
            for part in chunks(length, 3 * _CHUNK):
                some = self._extension([column[part] for column in values])
                own = np.arange(part.start, part.start + len(some[0])) if cells is None else cells[part]
                # Each cell's row in the training sample, or -1 if it was not learnt from.
                rows = np.minimum(trained.searchsorted(own), len(trained) - 1)
                rows[trained[rows] != own] = -1
                if self._units is None and self._regression_shares:
                    predictions[part] += self._left_out(some, rows, are_own)
                for each in self._repeated:
                    for split in each.splits:
                        predicted = split.predict(some, own, rows, list(each.shares))
                        predictions[part] += np.dot(list(each.shares.values()), predicted) / len(each.splits)
        return self.smooth.unscaled(predictions)

    def _left_out(self, values: Sequence[FloatArray], rows: IntArray, are_own: bool) -> FloatArray:
        """The regressions' part of the blend, without one person of each of these `rows` of the training sample."""
        regressions = self._regressions
        variants = list(self._regression_shares)
        assert regressions is not None
        predicted = np.empty((len(variants), len(rows)))
        unseen, seen = np.flatnonzero(rows < 0), np.flatnonzero(rows >= 0)
        for some in (unseen[part] for part in chunks(len(unseen), _CHUNK)):
            predicted[:, some] = regressions.fitted.predict([column[some] for column in values], variants)
        for some in (seen[part] for part in chunks(len(seen), _CHUNK // 4)):
            if are_own:
                predicted[:, some] = regressions.left_out[:, rows[some]][variants]
            else:
                predicted[:, some] = regressions.predict_left_out([each[some] for each in values], rows[some], variants)
        return np.asarray(np.dot(list(self._regression_shares.values()), predicted))

    @cached_property
    def _repeated(self) -> list[_CrossFitted]:
        """The candidates that are held out by splits, with as many as it takes to average out their noise."""
        training = self._training
        used = [each for each in self._cross_fitted if each.shares]
        most = min(_MOST_SPLITS, _MOST_SPLIT_CELLS // len(self._table))
        if not used or most < 2:
            return used
        first, second = np.zeros((2, len(training.cells)))
        for each in used:
            variants, shares = list(each.shares), list(each.shares.values())
            each.splits.append(self._split(each.fit, 1).fit())
            first += np.dot(shares, each.predicted[variants])
            second += np.dot(shares, each.splits[1].predict_training(variants))
        residuals = training.target - (first + second) / 2
        if self._units is None and self._regression_shares:
            residuals -= self._left_out(training.values, np.arange(len(residuals)), are_own=True)
        unexplained = float(training.mass @ np.square(residuals))
        # Half the squared difference of two splits is the variance of one, and the mean of k splits has 1/k of it.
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


def _best_shares(predicted: FloatArray, training: Training) -> FloatArray:
    """The non-negative shares, adding up to 1, with the least squared error on people who were held out."""
    from scipy.optimize import nnls

    errors = (predicted - training.target) * np.sqrt(training.mass)
    errors /= max(float(np.linalg.norm(errors, axis=1).min()), 1e-12)
    # Scaling the shares scales the errors alone, so this solution is proportional to the one that adds up to 1.
    # The triangular factor has the same sums of squares as the errors, in a few rows.
    factor = np.linalg.qr(errors.T, mode="r")
    shares: FloatArray = nnls(np.vstack([factor, np.ones(len(predicted))]), np.append(np.zeros(len(factor)), 1))[0]
    shares[shares < _NEGLIGIBLE_SHARE * shares.sum()] = 0
    return np.asarray(shares / shares.sum())


def _by_variant(shares: FloatArray) -> dict[int, float]:
    return {variant: float(share) for variant, share in enumerate(shares) if share > 0}


def _adds_signal(candidate: Candidate, current: FloatArray, held_out: Training) -> bool:
    """Whether the errors of the current blend lean, beyond chance, the way that the candidate departs from it."""
    products = (candidate.predict(held_out.values, [0])[0] - current) * (held_out.target - current)
    noise = np.sqrt((held_out.mass * held_out.weights) @ products**2)
    return bool(held_out.mass @ products > _TREES_MUST_ADD * noise)
