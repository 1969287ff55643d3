"""What the user's estimator expects for each person."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError
from causalfair.core.protocols import Label
from causalfair.methods.learning.candidates import weight_keyword

_LEAST_CHANCE = 1e-6  # keeps log odds finite
_MISCALIBRATED = 9.21  # the 1% point of a likelihood ratio on two degrees of freedom


def fitted_copy(estimator: Any, inputs: pd.DataFrame, target: Any, seed: int, weights: FloatArray | None) -> Any:
    """A fitted clone, in which every `random_state` that was not set is the seed."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit") or not hasattr(estimator, "get_params"):
        raise DataError(f"estimator= must be a scikit-learn estimator, such as Ridge(), and not {estimator!r}.")
    model = clone(estimator)
    unset = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unset, seed))
    return model.fit(inputs, target, **({} if weights is None else {weight_keyword(model): weights}))


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted estimator, and the columns that it reads. `positive` is a classifier's class that counts as yes."""

    model: Any
    columns: list[str]
    positive: Label = None
    calibration: tuple[float, float] = (1.0, 0.0)  # the slope and the intercept of the log odds

    def __post_init__(self) -> None:
        if self.positive is not None and isinstance(self.model, BaseEstimator) and is_regressor(self.model):
            raise DataError(f"{type(self.model).__name__} predicts a number, and a classifier is needed here.")

    def answers(self, inputs: pd.DataFrame) -> FloatArray:
        """The estimator's own predictions, with yes as 1."""
        answers = np.asarray(self.model.predict(self._as_fitted(inputs))).reshape(len(inputs))
        return np.asarray(answers if self.positive is None else answers == self.positive, dtype=float)

    def log_odds(self, inputs: pd.DataFrame) -> FloatArray:
        """Of a yes. Without probabilities it is only a score that rises with them, until it is `calibrated`."""
        classes = np.asarray(getattr(self.model, "classes_", [])).tolist()
        if hasattr(self.model, "predict_proba") and self.positive in classes:
            chances = np.asarray(self.model.predict_proba(self._as_fitted(inputs)), dtype=float)
            scores = special.logit(chances[:, classes.index(self.positive)].clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
        elif hasattr(self.model, "decision_function") and len(classes) == 2:
            scores = np.asarray(self.model.decision_function(self._as_fitted(inputs)), dtype=float).ravel()
            scores = scores if classes[1] == self.positive else -scores
        else:
            scores = 2 * self.answers(inputs) - 1
        return np.asarray(self.calibration[0] * scores + self.calibration[1])

    def calibrated(self, scores: FloatArray, outcome: FloatArray, weights: FloatArray) -> Scorer:
        """With Platt's scaling of its held-out `scores`, if they are no probabilities or are surely wrong ones."""
        if np.ptp(outcome) == 0:
            return self
        weights = weights / weights.mean()
        line = LogisticRegression(alpha=1 / len(scores)).fit(scores[:, None], outcome, sample_weight=weights)
        slope, intercept = float(line.coef_[0, 0]), float(line.intercept_[0])
        before, after = (
            log_loss(outcome, special.expit(own), sample_weight=weights, normalize=False)
            for own in (scores, slope * scores + intercept)
        )
        is_needed = not hasattr(self.model, "predict_proba") or 2 * (before - after) > _MISCALIBRATED
        return replace(self, calibration=(slope, intercept)) if is_needed and slope > 0 else self

    def _as_fitted(self, inputs: pd.DataFrame) -> Any:
        inputs = inputs[self.columns]
        was_array = hasattr(self.model, "n_features_in_") and not hasattr(self.model, "feature_names_in_")
        return inputs.to_numpy() if was_array and all(isinstance(name, str) for name in inputs) else inputs
