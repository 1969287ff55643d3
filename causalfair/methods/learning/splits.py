"""Held-out predictions for models that have no leave-one-out form: the mean over repeated splits into folds."""

from collections.abc import Callable, Sequence

import numpy as np

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.progress import track
from causalfair.methods.learning.candidates import Candidate, Constant
from causalfair.methods.learning.folds import deal_people
from causalfair.methods.learning.training import Training

FOLDS = 3  # each costs a fit, and with three a model still learns from two thirds of the people
FEWEST_TO_MODEL = 8  # people; fewer get their mean
_CHUNK = 16_384


class Split:
    """People dealt into folds, with a model fitted without each. `units` number the cells that must stay together."""

    def __init__(
        self,
        fit: Callable[[Training], Candidate],
        training: Training,
        units: IntArray | None,
        rng: np.random.Generator,
    ) -> None:
        self._fit = fit
        self._training = training
        self._units = units
        self.models: list[Candidate] = []
        # `dealt` has a row for each training cell, with its people in each fold.
        if units is None:
            self.dealt = deal_people(training.counts, FOLDS, rng).astype(float)
        else:
            self._fold_of_unit = rng.permutation(int(units.max()) + 1) % FOLDS
            self.dealt = np.eye(FOLDS)[self._fold_of_unit[units[training.cells]]] * training.counts[:, None]

    def fit(self, folds: int = FOLDS) -> Split:
        """Fit the first folds' models through joblib, so that `joblib.parallel_config` can spread them."""
        from joblib import Parallel, delayed

        training = self._training
        wanted = range(len(self.models), folds)
        parts = (
            training.with_counts(training.counts - self.dealt[:, fold])
            for fold in track(wanted, "Fitting folds", len(wanted))
        )
        self.models += Parallel()(delayed(_fit_or_mean)(self._fit, part, training) for part in parts)
        return self

    def predict(
        self, values: Sequence[FloatArray], cells: IntArray, rows: IntArray, variants: Sequence[int]
    ) -> FloatArray:
        """Predictions for `cells` of the table, which are these `rows` of the training sample, or -1.

        The people of one cell go their separate ways, so the cell gets the mean of their predictions.
        """
        # No model has seen a cell outside the training sample, so any fold's will do, unless it has seen its cluster.
        folds = cells % FOLDS if self._units is None else self._fold_of_unit[self._units[cells]]
        shares = np.eye(FOLDS)[folds]
        trained = rows[rows >= 0]
        shares[rows >= 0] = self.dealt[trained] / self._training.counts[trained, None]
        predictions = np.zeros((len(variants), len(cells)))
        for fold, model in enumerate(self.models):
            own = np.flatnonzero(shares[:, fold])
            for some in (own[part] for part in chunks(len(own), _CHUNK)):
                predictions[:, some] += shares[some, fold] * model.predict([each[some] for each in values], variants)
        return predictions

    def predict_training(self, variants: Sequence[int]) -> FloatArray:
        training = self._training
        return self.predict(training.values, training.cells, np.arange(len(training.cells)), variants)


def _fit_or_mean(fit: Callable[[Training], Candidate], part: Training, whole: Training) -> Candidate:
    # Where everyone lies in one fold there is nothing else to learn from.
    if len(part.cells) == 0:
        return Constant(whole)
    if part.counts.sum() < FEWEST_TO_MODEL or np.ptp(part.target) == 0:
        return Constant(part)
    return fit(part)
