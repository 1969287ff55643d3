"""The models that a blend chooses among. Each gives one row of predictions for each of its variants."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy import special

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.protocols import Learner
from causalfair.methods.learning.basis import LINEAR, NORMAL_SCORES, Basis
from causalfair.methods.learning.features import Features, Matrix
from causalfair.methods.learning.regression import Inputs, Regression, fit_regression
from causalfair.methods.learning.training import Training
from causalfair.methods.learning.trees import Trees

_FIRST_LABEL_PENALTY = 2.0  # only where the retuning of each factor's penalty starts
_FEWEST_A_TERM = 3  # people; with fewer, a richer regression is not tried

# The trees' linear score is only one of their inputs, so a light ridge and a rough fit will do.
_SCORE_PENALTY = 0.02
_SCORE_TOLERANCE = 0.5
# Trees are few and small, with a high learning rate, because an analysis grows them dozens of times.
_LEARNING_RATE = 0.3
_PEOPLE_A_LEAF = 15  # the least, so that no leaf follows a few people's noise
_LEAF_PENALTY_BINARY = 1.0  # a ridge on each leaf's value; a person adds at most 1/4 to a logit's curvature
_LEAF_PENALTY_NUMERIC = 5.0  # and 1 to that of least squares
_LEAST_SIGNAL = 1e-3  # of the noise's variance: labels' means are shrunk, but keep their order


class Candidate(Protocol):
    """A fitted model. `values` holds one array for each column."""

    def predict(self, values: Sequence[FloatArray], variants: Sequence[int]) -> FloatArray: ...


class Constant:
    """The target's mean."""

    def __init__(self, training: Training) -> None:
        self._mean = training.mean

    def predict(self, values: Sequence[FloatArray], variants: Sequence[int]) -> FloatArray:
        return np.full((len(variants), len(values[0])), self._mean)


class Regressions:
    """Variant 0 is a constant. The others are those of the basis's `forms` that add to the form before them."""

    def __init__(self, basis: Basis, forms: Sequence[int], coefficients: Sequence[FloatArray], training: Training):
        self._basis = basis
        self._forms = forms
        self._coefficients = coefficients
        self._mean = training.mean
        self._is_binary = training.is_binary

    def predict(self, values: Sequence[FloatArray], variants: Sequence[int]) -> FloatArray:
        predictions = np.full((len(variants), len(values[0])), self._mean)
        for row, index, inputs in self.inputs(values, variants):
            predictions[row] = self.expected(inputs.score(self._coefficients[index]))
        return predictions

    def inputs(self, values: Sequence[FloatArray], variants: Sequence[int]) -> list[tuple[int, int, Inputs]]:
        """For each variant but the constant: its place among these, its place among the forms, and its features."""
        wanted = [(row, variant - 1) for row, variant in enumerate(variants) if variant]
        if not wanted:
            return []
        inputs = self._basis.inputs(values, max(self._forms[index] for _, index in wanted))
        return [(row, index, self._basis.of_form(inputs, self._forms[index])) for row, index in wanted]

    def expected(self, score: FloatArray) -> FloatArray:
        return np.asarray(special.expit(score)) if self._is_binary else score


class RegressionFits:
    """Regressions fitted to a whole training sample, with each cell's predictions `left_out` of the fit."""

    def __init__(self, features: Features, training: Training, richest: int) -> None:
        self._training = training
        self._basis = Basis(features, training)
        self._forms: list[int] = []
        self._fits: list[Regression] = []
        self._deleted_residuals: list[FloatArray] = []
        everything = self._basis.inputs(training.values, richest)
        scores = []
        for form in self._basis.forms(richest):
            inputs = self._basis.of_form(everything, form)
            if (fit := self._fit(form, inputs)) is not None:
                score, deleted = fit.leave_one_out(inputs, training.target, training.weights, training.is_binary)
                self._forms.append(form)
                self._fits.append(fit)
                self._deleted_residuals.append(deleted)
                scores.append(score)
        self.fitted = Regressions(self._basis, self._forms, [fit.coefficients for fit in self._fits], training)
        self.left_out = np.array([np.full(len(training.target), training.mean), *map(self.fitted.expected, scores)])

    def _fit(self, form: int, inputs: Inputs) -> Regression | None:
        """None where the sample is too small for the form, or its further terms explain no more than noise would."""
        training, basis = self._training, self._basis
        start = None
        least_gain = 0
        if self._fits:
            label_penalties = self._fits[-1].label_penalties
        else:
            label_penalties = np.full(len(inputs.factors), _FIRST_LABEL_PENALTY)
        if form not in (LINEAR, NORMAL_SCORES):
            if len(inputs.dense) * _FEWEST_A_TERM > training.counts.sum():
                return None
            start = basis.widened(self._fits[-1].coefficients, self._forms[-1], form)
            # Terms that hold only noise gain about one each.
            least_gain = len(start) - len(self._fits[-1].coefficients)
        return fit_regression(
            inputs,
            training.target,
            training.mass,
            is_binary=training.is_binary,
            penalty=basis.penalty(form),
            label_penalties=label_penalties,
            start=start,
            retune=True,
            least_gain=least_gain,
        )

    def refit(self, training: Training) -> Regressions:
        """The same forms and penalties, fitted to a part of the sample."""
        everything = self._basis.inputs(training.values, self._forms[-1])
        coefficients = []
        for form, whole in zip(self._forms, self._fits, strict=True):
            fit = fit_regression(
                self._basis.of_form(everything, form),
                training.target,
                training.mass,
                is_binary=training.is_binary,
                penalty=self._basis.penalty(form),
                label_penalties=whole.label_penalties,
                start=whole.coefficients,
            )
            assert fit is not None
            coefficients.append(fit.coefficients)
        return Regressions(self._basis, self._forms, coefficients, training)

    def predict_left_out(self, values: Sequence[FloatArray], rows: IntArray, variants: Sequence[int]) -> FloatArray:
        """Predictions at any `values`, each by the fit without one person of that row of the training sample."""
        own = self.fitted.inputs([column[rows] for column in self._training.values], variants)
        predictions = np.full((len(variants), len(rows)), self._training.mean)
        for (row, index, inputs), (*_, factual) in zip(self.fitted.inputs(values, variants), own, strict=True):
            fit = self._fits[index]
            shift = self._deleted_residuals[index][rows] * fit.curvature.leverage(inputs, factual)
            predictions[row] = self.fitted.expected(inputs.score(fit.coefficients) - shift)
        return predictions


class Boosted:
    """Boosted trees. They also read a linear score, which spares them from building a slope out of steps."""

    def __init__(self, features: Features, training: Training) -> None:
        self._features = features
        self._label_means = _LabelMeans(features, training)
        main = self._main_effects(training.values)
        line = fit_regression(
            Inputs(main),
            training.target,
            training.mass,
            is_binary=training.is_binary,
            penalty=np.full(len(main), _SCORE_PENALTY),
            label_penalties=np.empty(0),
            tolerance=_SCORE_TOLERANCE,
        )
        assert line is not None
        self._slopes = line.coefficients.astype(np.float32)
        people = training.counts.sum()
        rounds, leaves = _rounds_and_leaves(people)
        self._trees = Trees(
            self._with_score(main),
            training.target,
            training.mass,
            is_binary=training.is_binary,
            max_iter=rounds,
            max_leaf_nodes=leaves,
            learning_rate=_LEARNING_RATE,
            # scikit-learn counts cells, each of which may hold many people.
            min_samples_leaf=max(1, round(_PEOPLE_A_LEAF * len(training.counts) / people)),
            l2_regularization=_LEAF_PENALTY_BINARY if training.is_binary else _LEAF_PENALTY_NUMERIC,
            random_state=0,
        )

    def predict(self, values: Sequence[FloatArray], variants: Sequence[int]) -> FloatArray:
        return self._trees.predict(self._with_score(self._main_effects(values)))[None]

    def _main_effects(self, values: Sequence[FloatArray]) -> Matrix:
        ones = np.ones((1, len(values[0])), dtype=np.float32)
        return np.concatenate([ones, self._features.numbers(values), self._label_means(values)])

    def _with_score(self, main: Matrix) -> Matrix:
        return np.vstack([main[1:], self._slopes @ main])


def _rounds_and_leaves(people: float) -> tuple[int, int]:
    """More people support more trees, and larger ones."""
    if people < 2_000:
        return 20, 6
    if people < 15_000:
        return 40, 12
    return 60, 16


class UserModel:
    """A copy of the user's scikit-learn estimator, fitted on one row a person."""

    def __init__(self, features: Features, training: Training, learner: Learner, seed: int) -> None:
        from sklearn.base import clone

        self._features = features
        self._label_means = _LabelMeans(features, training)
        self._model = clone(learner)
        unseeded = [name for name, value in self._model.get_params().items() if value is None]
        self._model.set_params(**{name: seed for name in unseeded if name.endswith("random_state")})
        person = np.repeat(np.arange(len(training.counts)), training.counts.astype(np.intp))
        weights = {weight_keyword(learner): training.weights[person]} if np.ptp(training.weights) > 0 else {}
        try:
            self._model.fit(self._inputs(training.values)[person], training.target[person], **weights)
        except ValueError as error:
            raise DataError(f"learner= could not be fitted on a fold of {len(person):,} rows: {error}") from error

    def predict(self, values: Sequence[FloatArray], variants: Sequence[int]) -> FloatArray:
        model, inputs = self._model, self._inputs(values)
        expected = model.predict_proba(inputs)[:, 1] if hasattr(model, "predict_proba") else model.predict(inputs)
        return np.asarray(expected, dtype=float).reshape(1, -1)

    def _inputs(self, values: Sequence[FloatArray]) -> FloatArray:
        """Labels too rare for an indicator reach the learner by their mean target."""
        features = self._features
        means = self._label_means(values)[[category.rare for category in features.categories]]
        return np.concatenate([features.numbers(values), features.indicators(values), means], dtype=float).T


def weight_keyword(learner: object) -> str:
    """The keyword by which sampling weights reach the estimator at the end of a pipeline or inside a search."""
    from sklearn.utils.validation import has_fit_parameter

    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    if hasattr(learner, "steps"):
        name, last = learner.steps[-1]
        return f"{name}__{weight_keyword(last)}"
    if hasattr(learner, "refit") and hasattr(learner, "estimator"):
        return weight_keyword(learner.estimator)
    raise DataError(
        f"A {type(learner).__name__} cannot take the sampling weights. Use an estimator or learner whose fit has "
        "sample_weight."
    )


class _LabelMeans:
    """Each text column as its labels' mean targets, pulled towards the overall mean as far as their noise warrants."""

    def __init__(self, features: Features, training: Training) -> None:
        self._categories = features.categories
        self._means = []
        centred = training.target - np.average(training.target, weights=training.mass)
        total = training.mass.sum()
        for category in self._categories:
            codes = category.codes(training.values[category.position])
            mass = np.bincount(codes, training.mass, category.size)
            sums = np.bincount(codes, training.mass * centred, category.size)
            # A one-way analysis of variance gives the variances within labels (noise) and between them (signal).
            levels = np.count_nonzero(mass)
            between = float(sums @ (sums / np.maximum(mass, 1e-12)))
            noise = max(float(training.mass @ centred**2) - between, 0) / max(float(total - levels), 1)
            signal = max((between - (levels - 1) * noise) / total, _LEAST_SIGNAL * noise, 1e-12)
            means = sums / (mass + noise / signal + 1e-12)
            spread = float(np.sqrt(mass @ means**2 / total))
            self._means.append(means / max(spread, 1e-6))

    def __call__(self, values: Sequence[FloatArray]) -> Matrix:
        rows = np.empty((len(self._means), len(values[0])), dtype=np.float32)
        for row, category, means in zip(rows, self._categories, self._means, strict=True):
            row[:] = means[category.codes(values[category.position])]
        return rows
