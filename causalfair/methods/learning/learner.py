"""Learning a conditional mean from a table."""

from collections.abc import Sequence

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.limits import MAX_LEVELS
from causalfair.core.protocols import Learner
from causalfair.core.randomness import check_seed
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning.basis import CURVED
from causalfair.methods.learning.blend import Model
from causalfair.methods.learning.combinations import Combination, Extension, label_shares, unlearnt_labels
from causalfair.methods.learning.features import Features, Summaries
from causalfair.methods.learning.splits import FEWEST_TO_MODEL
from causalfair.methods.learning.threads import one_thread
from causalfair.methods.learning.training import Training, training_sample

MOST_CELLS = 45_000  # learnt from; more would cost time and hardly change a fit of a few hundred terms
CELLS_A_LABEL = 300  # the sample grows with the labels, so that it never thins them to where they are shrunk
_MOST_USER_PEOPLE = 150_000  # a user's learner takes one row a person, and is fitted anew for every fold
_MOST_FOUND = 2  # combinations; each takes a further fit
_MOST_FURTHER_LABELS = 1_000  # beside the factor with most, since their cost grows with the cube of this


def learn(
    table: Table,
    columns: Sequence[Column],
    target: FloatArray | BoolArray,
    *,
    train: BoolArray | None = None,
    learner: Learner | None = None,
    seed: int = 0,
    most_cells: int = MOST_CELLS,
    only: int | None = None,
    with_trees: bool = True,
    units: IntArray | None = None,
    group: BoolArray | None = None,
    summaries: Summaries | None = None,
) -> Model:
    """Learn E[target | columns] among the `train` cells (default: all) of a table, whose counts and weights count.

    Cells with a NaN target are not learnt from. Past `most_cells` a sample is, in which the two sides of `group`
    and of a 0/1 target are each well represented. With a `group`, the first column must mark it. A 0/1 target gets
    probabilities. `learner` replaces the default blend; a classifier does so only for 0/1 targets. `only` names the
    richest regression, and leaves out all else. Clusters, or else `units`, are held out whole. `summaries` keeps
    what several models of one table can share.
    """
    check_seed(seed)  # even where none is needed
    usable = ~np.isnan(target) if train is None else train & ~np.isnan(target)
    first = float(target[usable.argmax()]) if usable.any() else np.nan
    if not (usable & (target != first)).any():
        # A constant target needs no model: it is the centre, and nothing is added to it.
        nobody = Training(np.empty(0, dtype=np.int32), [], np.empty(0), np.empty(0), np.empty(0), False)
        return Model(table, columns, nobody, (first, 1.0), None, seed, Extension())
    is_binary = not (usable & (target != 0) & (target != 1)).any()
    learner = _checked_learner(learner, is_binary)
    if table.clusters is not None:
        units = table.clusters
    centre, scale = (0.0, 1.0) if is_binary else (table.mean(target, usable).value, table.spread(target, usable))
    # The training sample is stratified by a 0/1 target and by the group.
    strata = np.zeros(len(table), dtype=np.int8)
    if learner is None and is_binary:
        strata[target == 1] += 1
    if learner is None and group is not None:
        strata[group] += 2

    # Fit, look in the residuals for a combination that acts as a label, and fit again with it.
    found: list[Combination] = []
    while True:
        extension, extended = Extension.of(table, columns, found, group)
        features = Features(extended, table.counts, summaries)
        most_people = float(_MOST_USER_PEOPLE)
        if learner is None:
            wanted = max([most_cells, *(CELLS_A_LABEL * factor.size for factor in features.factors)])
            most_people = table.people(usable) * wanted / int(np.count_nonzero(usable))
        cells, counts, weights = training_sample(table, usable, strata, most_people)
        values = [column.values[cells] for column in extended]
        training = Training(cells, values, (target[cells] - centre) / scale, counts, weights, is_binary)
        model = Model(table, columns, training, (centre, scale), units, seed, extension)
        model.found_labels = extended[len(columns) : len(columns) + len(found)]
        if not features or counts.sum() < FEWEST_TO_MODEL or np.ptp(training.target) == 0:
            return model
        with one_thread():
            if learner is not None:
                model.fit_user_model(features, learner)
                return model
            residuals = model.fit_blend(features, CURVED if only is None else only, with_trees and only is None)
        if only is not None or len(found) == _MOST_FOUND:
            return model
        clusters = None if units is None else units[cells]
        first_searched = 0 if group is None else 1  # the group's own column is no candidate
        candidates = unlearnt_labels(label_shares(columns, training, residuals, clusters, first_searched))
        if (further := _first_affordable(candidates, columns, features, found)) is None:
            return model
        found.append(further)


def _first_affordable(
    candidates: Sequence[tuple[int, ...]], columns: Sequence[Column], features: Features, found: Sequence[Combination]
) -> Combination | None:
    """The first candidate that is new, and whose labels the regressions have room for."""
    for positions in candidates:
        if positions not in [each.positions for each in found]:
            combination = Combination.of([column.values for column in columns], positions)
            sizes = sorted([combination.size, *(factor.size for factor in features.factors)])
            if combination.size <= MAX_LEVELS and sum(sizes[:-1]) <= _MOST_FURTHER_LABELS:
                return combination
    return None


def _checked_learner(learner: Learner | None, is_binary: bool) -> Learner | None:
    """The user's learner, or None where the default blend serves: a classifier cannot learn a number."""
    if learner is None:
        return None
    if isinstance(learner, type) or not all(hasattr(learner, method) for method in ("fit", "predict", "get_params")):
        raise DataError(f"learner= must be a scikit-learn estimator, such as LogisticRegression(), not {learner!r}.")
    from sklearn.base import is_classifier

    if is_classifier(learner) and not hasattr(learner, "predict_proba"):
        raise DataError(f"learner={learner!r} gives no probabilities. Use a classifier that has predict_proba.")
    return None if is_classifier(learner) and not is_binary else learner
