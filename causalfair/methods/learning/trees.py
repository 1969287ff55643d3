"""Boosted trees: scikit-learn grows them, and whole columns are passed through them at once."""

from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import special

from causalfair.core.arrays import FloatArray
from causalfair.methods.learning.features import Matrix
from causalfair.methods.learning.threads import one_thread

_BINS = 255
MOST_LEAVES = 16  # one bit each
_FEWEST_FOR_THREADS = 100_000  # values; below this, starting threads costs more than they save


def grow(inputs: Matrix, target: FloatArray, mass: FloatArray, *, is_binary: bool, **options: Any) -> Any:
    """A fitted scikit-learn model."""
    from sklearn import config_context, ensemble

    kind = ensemble.HistGradientBoostingClassifier if is_binary else ensemble.HistGradientBoostingRegressor
    threads = one_thread("openmp") if inputs.size < _FEWEST_FOR_THREADS else nullcontext()
    weights = None if np.ptp(mass) == 0 and np.isclose(mass[0], 1) else mass
    if weights is not None:
        inputs = np.array([_rounded_to_quantiles(row) for row in inputs])
    with threads, config_context(assume_finite=True, skip_parameter_validation=True):
        return kind(early_stopping=False, **options).fit(inputs.T, target, weights)


def _rounded_to_quantiles(values: Matrix) -> Matrix:
    """scikit-learn bins weighted rows a hundred times more slowly, unless they have few values already."""
    ordered = np.sort(values)
    distinct = np.unique(ordered)
    if len(distinct) <= _BINS:
        return values
    kept = np.unique(ordered[np.linspace(0, len(values) - 1, _BINS).astype(np.intp)])
    return np.asarray(kept[np.searchsorted((kept[1:] + kept[:-1]) / 2, values)])


class Trees:
    """A model from `grow`, with the same predictions at several times its speed (Lucchese et al. 2015).

    Each split that sends a row to the right rules out the leaves on its left. The row ends in the first leaf that no
    split rules out, so every split of a tree can be tested at once, without branching.
    """

    def __init__(self, model: Any) -> None:
        self._is_binary, self._start = hasattr(model, "predict_proba"), float(model._baseline_prediction.item())
        self._trees = []
        for (tree,) in model._predictors:
            is_leaf = tree.nodes["is_leaf"] == 1
            # Nodes are stored depth first, so this is the first leaf under each.
            first, splits = np.cumsum(is_leaf) - is_leaf, tree.nodes[~is_leaf]
            ruled_out = ((1 << first[splits["right"]]) - (1 << first[splits["left"]])).astype(np.uint16)
            # Rounded down, a threshold parts numbers of single precision exactly as it did in double.
            edge = splits["num_threshold"].astype(np.float32)
            edge = np.where(edge > splits["num_threshold"], np.nextafter(edge, -np.inf), edge)
            self._trees.append(
                (splits["feature_idx"].copy(), edge[:, None], ruled_out[:, None], tree.nodes["value"][is_leaf])
            )

    def predict(self, inputs: Matrix) -> FloatArray:
        """The expected target, for inputs without blanks."""
        score = np.full(inputs.shape[1], self._start)
        for feature, edge, ruled_out, values in self._trees:
            gone = np.bitwise_or.reduce((inputs[feature] > edge) * ruled_out, axis=0)
            score += values.take(np.bitwise_count(gone & ~(gone + 1)))
        return np.asarray(special.expit(score)) if self._is_binary else score
