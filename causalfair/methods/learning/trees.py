"""Boosted trees, through scikit-learn's public interface alone."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from causalfair.core.arrays import FloatArray
from causalfair.methods.learning.features import Matrix
from causalfair.methods.learning.threads import one_thread

_BINS = 255  # scikit-learn's own number
_FEWEST_FOR_THREADS = 100_000  # values; below this, starting threads costs more than they save


class Trees:
    """Histogram gradient boosting on `inputs`, one feature to a row. `options` are those of scikit-learn."""

    def __init__(self, inputs: Matrix, target: FloatArray, mass: FloatArray, *, is_binary: bool, **options: float):
        from sklearn import config_context, ensemble

        kind = ensemble.HistGradientBoostingClassifier if is_binary else ensemble.HistGradientBoostingRegressor
        is_unweighted = np.ptp(mass) == 0 and np.isclose(mass[0], 1)
        weights = None if is_unweighted else mass
        if weights is not None:
            inputs = np.array([_rounded_to_quantiles(row) for row in inputs])
        self._is_binary = is_binary
        with _threads_for(inputs), config_context(assume_finite=True, skip_parameter_validation=True):
            self._model = kind(early_stopping=False, **options).fit(inputs.T, target, sample_weight=weights)

    def predict(self, inputs: Matrix) -> FloatArray:
        """The expected target."""
        with _threads_for(inputs):
            if self._is_binary:
                return np.asarray(self._model.predict_proba(inputs.T)[:, 1])
            return np.asarray(self._model.predict(inputs.T))


def _threads_for(inputs: Matrix) -> AbstractContextManager[object]:
    return one_thread("openmp") if inputs.size < _FEWEST_FOR_THREADS else nullcontext()


def _rounded_to_quantiles(values: Matrix) -> Matrix:
    """scikit-learn bins weighted rows a hundred times more slowly, unless they have few values already."""
    ordered = np.sort(values)
    if len(np.unique(ordered)) <= _BINS:
        return values
    kept = np.unique(ordered[np.linspace(0, len(values) - 1, _BINS).astype(np.intp)])
    midpoints = (kept[1:] + kept[:-1]) / 2
    return np.asarray(kept[np.searchsorted(midpoints, values)])
