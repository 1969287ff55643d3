"""A model whose scores are audited as logarithms."""

import numpy as np

from causalfair.core.errors import DataError
from causalfair.core.protocols import TableLike
from causalfair.inputs.predictors import Predictions, Predictor


class LogPredictor(Predictor):
    """The natural logarithm of another predictor's scores."""

    def __init__(self, amounts: Predictor) -> None:
        super().__init__(amounts.scores)
        self._amounts = amounts

    def predict(self, data: TableLike) -> Predictions:
        scores = self._amounts.predict(data).scores
        if (scores <= 0).any():
            raise DataError(
                "scale='log' needs amounts above 0, and the model gives 0 or less to some people in the other group. "
                "Leave out the scale."
            )
        return Predictions(np.log(scores), None)
