"""Out-of-fold estimates of a conditional mean: a non-negative blend of simple and flexible models."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from causalfair.arrays import BoolArray, FloatArray, IntArray, chunks, places
from causalfair.errors import DataError
from causalfair.learning.features import Features
from causalfair.learning.folds import Folds, draw_people
from causalfair.learning.models import (
    BOOSTED,
    CONSTANT,
    CURVED,
    LINEAR,
    QUADRATIC,
    Candidates,
    Training,
    UserModel,
)
from causalfair.learning.threads import one_thread
from causalfair.progress import track
from causalfair.randomness import generator
from causalfair.tables import Column

MOST_CELLS = 45_000  # learnt from, over all folds
_MOST_USER_PEOPLE = 150_000
_FEWEST_TO_MODEL = 8
_FEWEST_TO_BOOST = 300
_CHUNK = 8_192
_NEGLIGIBLE_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class CrossFit:
    """One model a fold, each fitted without that fold."""

    _members: Sequence[Candidates | UserModel | float]
    _blend: dict[int, float]
    _centre: float
    _scale: float
    _is_binary: bool

    def predict(self, values: Sequence[FloatArray], fold: IntArray | None = None) -> FloatArray:
        """Predict for any values of the same columns: by each row's own `fold`, or else by all folds' mean."""
        predictions = np.zeros(len(values[0] if fold is None else fold))
        with one_thread():
            for part in chunks(len(predictions), _CHUNK * (len(self._members) if fold is not None else 1)):
                for index, member in enumerate(self._members):
                    rows = slice(None) if fold is None else np.flatnonzero(fold[part] == index)
                    own = predictions[part][rows]
                    guesses = _predict(member, [column[part][rows] for column in values], len(own), list(self._blend))
                    expected = np.dot(list(self._blend.values()), guesses) * self._scale + self._centre
                    predictions[part][rows] += expected.clip(0, 1) if self._is_binary else expected
        if fold is None:
            predictions /= len(self._members)
        return predictions


def out_of_fold(columns: Sequence[Column], target: FloatArray | BoolArray, folds: Folds, **options: Any) -> FloatArray:
    """Every cell's prediction by the model of `cross_fit` that has not seen it."""
    return cross_fit(columns, target, folds, **options).predict([column.values for column in columns], folds.fold)


def cross_fit(
    columns: Sequence[Column],
    target: FloatArray | BoolArray,
    folds: Folds,
    *,
    train: BoolArray | None = None,
    learner: Any = None,
    most_cells: int = MOST_CELLS,
    only: int | None = None,
) -> CrossFit:
    """Learn E[target | columns] among the `train` cells (default: all).

    `columns`, `target` and `train` run over `folds.table`, whose counts and weights are honoured. Cells with a
    NaN target are not learnt from, and past `most_cells` a random sample is. A 0/1 target gets probabilities.
    `learner` replaces the default blend; a classifier does so only for 0/1 targets. `only` names one of the
    regressions to use in its place.
    """
    table, usable = folds.table, ~np.isnan(target) if train is None else train & ~np.isnan(target)
    first = float(target[usable.argmax()]) if usable.any() else np.nan
    if not (usable & (target != first)).any():
        return CrossFit([0.0] * folds.size, {CONSTANT: 1.0}, first, 1.0, False)
    is_binary = not (usable & (target != 0) & (target != 1)).any()
    learner = _usable(learner, is_binary)
    centre, scale = (0.0, 1.0) if is_binary else (table.mean(target, usable).value, table.spread(target, usable))
    cells, counts = _learnt_from(folds, usable, None if learner is not None else most_cells)
    weights = 1.0 if table.weights is None else table.weights[cells] / np.average(table.weights[cells], None, counts)
    values = [column.values[cells] for column in columns]
    sample = Training(values, (target[cells] - centre) / scale, counts, counts * weights, is_binary, folds.seed)
    with one_thread():
        features = Features(columns, table.counts, folds.summaries)
        return CrossFit(*_fit(features, sample, folds.fold[cells], folds.size, learner, only), centre, scale, is_binary)


def _learnt_from(folds: Folds, usable: BoolArray, most_cells: int | None) -> tuple[IntArray, FloatArray]:
    """A random sample of the usable cells, with its counts. A user's learner has a limit in people instead."""
    counts = folds.table.counts[places(usable)]
    most_people = _MOST_USER_PEOPLE if most_cells is None else int(counts.sum() * most_cells / len(counts))
    counts = draw_people(counts, most_people, generator(folds.seed, 1))
    return np.flatnonzero(usable)[counts > 0], counts[counts > 0]


def _usable(learner: Any, is_binary: bool) -> Any:
    if learner is None:
        return None
    if isinstance(learner, type) or not all(hasattr(learner, method) for method in ("fit", "predict", "get_params")):
        raise DataError(f"learner= must be a scikit-learn estimator, such as LogisticRegression(), not {learner!r}.")
    from sklearn.base import is_classifier

    if is_classifier(learner) and not hasattr(learner, "predict_proba"):
        raise DataError(f"learner={learner!r} gives no probabilities. Use a classifier that has predict_proba.")
    return None if is_classifier(learner) and not is_binary else learner


def _fit(
    features: Features, sample: Training, fold: IntArray, size: int, learner: Any, only: int | None
) -> tuple[list[Any], dict[int, float]]:
    # Where everything lies in one fold there is nothing else to learn from, and only a mean is fitted.
    lone = np.ptp(fold) == 0

    def trainings(indices: range) -> Iterator[Training]:
        return (_subset(sample, (fold != index) | lone) for index in track(indices, "Fitting folds", len(indices)))

    def guess(index: int, models: list[int]) -> None:
        rows = np.flatnonzero(fold == index)
        held_out = [column[rows] for column in sample.values]
        guesses[np.array(models)[:, None], rows] = _predict(members[index], held_out, len(rows), models)

    members = _in_parallel(partial(_fit_member, None if lone else features, learner), trainings(range(size)))
    if learner is not None or only is not None:
        return members, {only or CONSTANT: 1.0}
    guesses = np.empty((BOOSTED + 1, len(fold)))
    for index in range(size):
        guess(index, [CONSTANT, LINEAR, QUADRATIC, CURVED])
    shares = _blend(guesses[:BOOSTED], sample)
    if sample.counts.sum() >= _FEWEST_TO_BOOST and all(isinstance(member, Candidates) for member in members):
        # Trees cost more than all the rest, so the other folds get them only if they help in the first.
        members[0].boost(_subset(sample, fold != 0))
        guess(0, [BOOSTED])
        first = guesses[:, fold == 0]
        if _adds_signal(first[BOOSTED], shares @ first[:BOOSTED], _subset(sample, fold == 0)):
            members[1:] = _in_parallel(_boosted, members[1:], trainings(range(1, size)))
            for index in range(1, size):
                guess(index, [BOOSTED])
            shares = _blend(guesses, sample)
    kept = np.flatnonzero(shares >= _NEGLIGIBLE_SHARE)
    return members, {int(model): float(shares[model] / shares[kept].sum()) for model in kept}


def _in_parallel(task: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    """Run through joblib, so that `joblib.parallel_config` can send the folds to other cores or machines."""
    from joblib import Parallel, delayed

    return list(Parallel()(delayed(task)(*call) for call in zip(*arguments, strict=True)))


def _fit_member(features: Features | None, learner: Any, training: Training) -> Candidates | UserModel | float:
    if not features or training.counts.sum() < _FEWEST_TO_MODEL or np.ptp(training.target) == 0:
        return training.mean
    return Candidates(features, training) if learner is None else UserModel(features, training, learner)


def _boosted(member: Candidates, training: Training) -> Candidates:
    member.boost(training)
    return member


def _subset(sample: Training, where: BoolArray) -> Training:
    values = [column[where] for column in sample.values]
    return replace(
        sample,
        values=values,
        target=sample.target[where],
        counts=sample.counts[where],
        mass=sample.mass[where],
    )


def _predict(
    member: Candidates | UserModel | float, values: Sequence[FloatArray], length: int, models: list[int]
) -> FloatArray:
    """One row of predictions a model, made in chunks so that the feature matrix stays small."""
    if isinstance(member, float):
        return np.full((len(models), length), member)
    predictions = np.empty((len(models), length))
    for part in chunks(length, 2 * _CHUNK):
        predictions[:, part] = member.predict([column[part] for column in values], models)
    return predictions


def _blend(guesses: FloatArray, sample: Training) -> FloatArray:
    """The non-negative shares, adding up to 1, with the least squared error out of fold.

    There are so few models that every subset of them can be tried.
    """
    errors = (guesses - sample.target) * np.sqrt(sample.mass)
    gram = errors @ errors.T
    gram += np.diag(1e-9 * np.diag(gram) + 1e-30)
    best: FloatArray = np.eye(len(gram))[0]
    least = np.inf
    for subset in range(1, 2 ** len(gram)):
        chosen = [model for model in range(len(gram)) if subset >> model & 1]
        solution = np.linalg.solve(gram[np.ix_(chosen, chosen)], np.ones(len(chosen)))
        if solution.min() > 0 and 1 / solution.sum() < least:
            best, least = np.zeros(len(gram)), 1 / solution.sum()
            best[chosen] = solution * least
    return best


def _adds_signal(candidate: FloatArray, current: FloatArray, held_out: Training) -> bool:
    """Whether the errors of the current blend lean, beyond chance, the way that the candidate departs from it."""
    products = (candidate - current) * (held_out.target - current)
    noise = np.sqrt((held_out.mass**2 / held_out.counts) @ products**2)
    return bool(held_out.mass @ products > 1.5 * noise)
