"""Out-of-fold estimates of a conditional mean: a non-negative blend of simple and flexible models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from causalfair.arrays import BoolArray, FloatArray, IntArray, chunks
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
    """One model a fold, each fitted without that fold. `predictions` holds every cell's out-of-fold value."""

    predictions: FloatArray
    _members: Sequence[Candidates | UserModel | float]
    _blend: dict[int, float]
    _centre: float
    _scale: float
    _is_binary: bool

    def predict(self, values: Sequence[FloatArray], fold: IntArray | None = None) -> FloatArray:
        """Predict for other values of the same columns: by each row's own `fold`, or else by all folds' mean.

        A row whose fold is negative is skipped and gets NaN.
        """
        if fold is None:
            length = len(values[0])
            total = sum(self.predict(values, np.full(length, index, np.int8)) for index in range(len(self._members)))
            return np.asarray(total / len(self._members))
        predictions = np.full(len(fold), np.nan)
        shares = np.array(list(self._blend.values()))
        for index, member in enumerate(self._members):
            rows = np.flatnonzero(fold == index)
            for part in chunks(len(rows), _CHUNK):
                predictions[rows[part]] = shares @ _predict(member, values, rows[part], list(self._blend))
        predictions *= self._scale
        predictions += self._centre
        return predictions.clip(0, 1, out=predictions) if self._is_binary else predictions


def cross_fit(
    columns: Sequence[Column],
    target: FloatArray | BoolArray,
    folds: Folds,
    *,
    train: BoolArray | None = None,
    predict: BoolArray | None = None,
    learner: Any = None,
    most_cells: int = MOST_CELLS,
    only: int | None = None,
) -> CrossFit:
    """Estimate E[target | columns] among the `train` cells, out of fold, for the `predict` cells (default: all).

    `columns`, `target` and both masks run over `folds.table`, whose counts and weights are honoured. Cells with a
    NaN target are not learnt from, and past `most_cells` a random sample is. A 0/1 target gets probabilities.
    `learner` replaces the default blend; a classifier does so only for 0/1 targets. `only` names one of the
    regressions to use in its place.
    """
    table, goal = folds.table, np.asarray(target, dtype=float)
    cells = np.flatnonzero(~np.isnan(goal) if train is None else train & ~np.isnan(goal))
    wanted = folds.fold if predict is None else np.where(predict, folds.fold, -1)
    values = [column.values for column in columns]
    known = goal[cells]
    if len(cells) == 0 or np.ptp(known) == 0:
        constant = float(known[0]) if len(cells) else np.nan
        fitted = CrossFit(known, [0.0] * folds.size, {CONSTANT: 1.0}, constant, 1.0, False)
        return replace(fitted, predictions=fitted.predict(values, wanted))

    is_binary = bool(np.all((known == 0) | (known == 1)))
    learner = _usable(learner, is_binary)
    centre = 0.0 if is_binary else float(np.average(known, weights=table.mass[cells]))
    scale = 1.0 if is_binary else float(np.sqrt(np.average((known - centre) ** 2, weights=table.mass[cells])))
    del known
    counts = table.counts[cells]
    if learner is not None or len(cells) > most_cells:
        most_people = _MOST_USER_PEOPLE if learner is not None else int(counts.sum() * most_cells / len(cells))
        counts = draw_people(counts, most_people, generator(folds.seed, 1))
        cells, counts = cells[counts > 0], counts[counts > 0]
    weights = 1.0 if table.weights is None else table.weights[cells] / np.average(table.weights[cells], None, counts)
    sample = Training(
        [column[cells] for column in values],
        (goal[cells] - centre) / scale,
        counts,
        counts * weights,
        is_binary,
        folds.seed,
    )
    with one_thread():
        members, blend = _fit(
            Features(columns, table.counts, folds.summaries), sample, folds.fold[cells], folds.size, learner, only
        )
        fitted = CrossFit(np.empty(0), members, blend, centre, scale, is_binary)
        return replace(fitted, predictions=fitted.predict(values, wanted))


def one_thread() -> Any:
    """Small matrices are slower on several threads, and one thread gives the same digits on every machine."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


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
    trainings = [_subset(sample, (fold != index) | lone) for index in range(size)]
    members = _in_parallel(partial(_fit_member, None if lone else features, learner), trainings)
    if learner is not None or only is not None:
        return members, {only or CONSTANT: 1.0}

    held_out = [np.flatnonzero(fold == index) for index in range(size)]
    models = [CONSTANT, LINEAR, QUADRATIC, CURVED]
    guesses = np.empty((len(models) + 1, len(fold)))
    for member, rows in zip(members, held_out, strict=True):
        guesses[:-1, rows] = _predict(member, sample.values, rows, models)
    shares = _blend(guesses[:-1], sample)

    if sample.counts.sum() >= _FEWEST_TO_BOOST and all(isinstance(member, Candidates) for member in members):
        # Trees cost more than all the rest, so the other folds get them only if they help in the first.
        first = held_out[0]
        members[0].boost(trainings[0])
        guesses[-1, first] = _predict(members[0], sample.values, first, [BOOSTED])[0]
        if _adds_signal(guesses[-1, first], shares @ guesses[:-1, first], _subset(sample, fold == 0)):
            members[1:] = _in_parallel(_boosted, members[1:], trainings[1:])
            for member, rows in zip(members[1:], held_out[1:], strict=True):
                guesses[-1, rows] = _predict(member, sample.values, rows, [BOOSTED])[0]
            shares = _blend(guesses, sample)
    kept = np.flatnonzero(shares >= _NEGLIGIBLE_SHARE)
    return members, {int(model): float(shares[model] / shares[kept].sum()) for model in kept}


def _in_parallel(task: Callable[..., Any], *arguments: Sequence[Any]) -> list[Any]:
    """Run through joblib, so that `joblib.parallel_config` can send the folds to other cores or machines."""
    from joblib import Parallel, delayed

    calls = list(zip(*arguments, strict=True))
    return list(Parallel()(delayed(task)(*call) for call in track(calls, "Fitting folds", len(calls))))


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
    member: Candidates | UserModel | float, values: Sequence[FloatArray], rows: IntArray, models: list[int]
) -> FloatArray:
    """One row of predictions a model, made in chunks so that the feature matrix stays small."""
    if isinstance(member, float):
        return np.full((len(models), len(rows)), member)
    predictions = np.empty((len(models), len(rows)))
    for chunk in chunks(len(rows), _CHUNK):
        predictions[:, chunk] = member.predict([column[rows[chunk]] for column in values], models)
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
