"""A predictor that reads a latent node, as the whole system that it is.

Nobody's latent is known: it is inferred from columns that the group affects. So the audit infers it again for the
swapped people, and does not take the graph's word that it stays. The verdict then holds however badly the factor
model fits, since that model is part of what is audited.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalfair.analyses.counterfactual.model import StructuralModel
from causalfair.core.errors import DataError, listing
from causalfair.core.protocols import Model, Names, Positive
from causalfair.inputs.predictors import Predictions, Predictor
from causalfair.inputs.tables.encoding import as_numbers

_SAME_POSTERIOR = 1e-3  # in standard deviations of the latent; a file may hold it to three decimals


class LatentPredictor(Predictor):
    """Its model also gets the columns of `structure.posterior(rows, indicators)`."""

    def __init__(
        self,
        model: Model,
        structure: StructuralModel,
        indicators: Sequence[str],
        *,
        positive: Positive,
        threshold: float | None,
        inputs: Names,
    ) -> None:
        super().__init__(model, positive=positive, threshold=threshold, inputs=inputs)
        self._structure = structure
        self._indicators = indicators

    def predict(self, data: Any) -> Predictions:
        return super().predict(_joined(data, self._structure.posterior(data, self._indicators)))

    def nodes_read(self, data: Any, nodes: Sequence[str]) -> tuple[str, ...]:
        """The observed nodes that the model reads, itself or through the posterior."""
        posterior = self._structure.posterior(data, self._indicators)
        inputs = super().nodes_read(_joined(data, posterior), [*nodes, *posterior.columns])
        inferred = [name for name in inputs if name in posterior]
        if not inferred:
            raise DataError(
                f"indicators= gives {listing(posterior.columns)}, which the model does not read. Leave it out."
            )
        for name in inferred:
            if name in data and not np.allclose(as_numbers(data[name]), posterior[name], rtol=0, atol=_SAME_POSTERIOR):
                raise DataError(
                    f"Column {name!r} is not the posterior from {listing(self._indicators)}, so the audit would be of "
                    "another predictor. Pass the fitted model that made it as graph=, with the same indicators."
                )
        parents = [parent for child in self._indicators for parent in self._structure.mechanisms[child].parents]
        return tuple(dict.fromkeys([*(name for name in inputs if name not in inferred), *self._indicators, *parents]))


def _joined(frame: pd.DataFrame, posterior: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{name: posterior[name].to_numpy() for name in posterior.columns})
