"""Means over the population and over the selected, from one population table or from a sample and a survey."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.core.inference import Linearised
from causalfair.core.protocols import TableLike
from causalfair.inputs.tables import Table, TableOptions, as_names, select_columns

# The columns that `stack` adds.
FROM_SAMPLE = "in the sample"
WEIGHT = "survey or sample weight"
_NEARLY_ZERO = 1e-9  # keeps the odds finite where the survey holds nobody


@dataclass(frozen=True, eq=False)
class Population:
    """With a `fraction`, the `selected` rows are a sample of those selected and the others a survey of everyone."""

    table: Table
    selected: BoolArray
    fraction: float | None

    def take(self, cells: BoolArray, table: Table) -> Population:
        """Some of the people, with the columns of `table`."""
        return Population(table.take(cells), self.selected[cells], self.fraction)

    def mean(self, values: FloatArray | BoolArray) -> Linearised:
        """The population's mean of some values."""
        return self.table.mean(values, None if self.fraction is None else ~self.selected)

    def selected_mean(self, values: FloatArray | BoolArray) -> Linearised:
        """The population's mean of the values times the selection indicator."""
        if self.fraction is None:
            return self.table.mean(np.where(self.selected, values, 0))
        return self.table.mean(values, self.selected) * self.fraction

    def rate(self, region: FloatArray | BoolArray) -> Linearised:
        """The chance of selection within a region, or under some weights."""
        return self.selected_mean(region) / self.mean(region)

    def chance(self, of_being_selected_row: FloatArray) -> FloatArray:
        """The chance of selection, from a model of which rows are marked selected."""
        if self.fraction is None:
            return of_being_selected_row
        # By Bayes' rule, the odds of the sample against the survey are proportional to the chance of selection.
        of_being_survey_row = np.maximum(1 - of_being_selected_row, _NEARLY_ZERO)
        return np.minimum(self._odds_scale * of_being_selected_row / of_being_survey_row, 1)

    @property
    def _odds_scale(self) -> float:
        assert self.fraction is not None
        return float(self.fraction * (self.table.mass @ ~self.selected) / (self.table.mass @ self.selected))


def stack(
    selected: TableLike,
    survey: TableLike,
    names: list[str],
    survey_weights: str | None,
    fraction: float | None,
    table_options: TableOptions,
) -> pd.DataFrame:
    """A sample and a reference survey as one table, each with weights that average 1."""
    if not isinstance(fraction, Real) or not 0 < float(fraction) < 1:
        raise DataError(
            "With survey=, pass sampling_fraction=: the share of the population that is selected, in (0, 1)."
        )
    if table_options.get("counts") or table_options.get("cluster"):
        raise DataError("counts= and cluster= are for a population table, and cannot be used with survey=.")
    sample = _weighted(selected, names, table_options.get("weights"))
    everyone = _weighted(survey, names, survey_weights)
    return pd.concat([sample.assign(**{FROM_SAMPLE: True}), everyone.assign(**{FROM_SAMPLE: False})], ignore_index=True)


def _weighted(table: TableLike, names: list[str], weights: str | None) -> pd.DataFrame:
    frame = select_columns(table, [*names, *as_names(weights)])
    mass = pd.to_numeric(frame[weights], errors="coerce") if weights else pd.Series(1.0, frame.index)
    return frame.assign(**{WEIGHT: mass / mass.mean()})
