"""Labels that turn up after a model was fitted."""

import pandas as pd

from causalfair.inputs.tables.columns import Column, find_label


def without_unseen(column: Column, series: pd.Series) -> pd.Series:
    """The series with a blank in place of each label that the fitted column does not have."""
    if not column.levels or getattr(column.dtype, "kind", None) in ("m", "M"):
        return series
    unseen = [label for label in series.dropna().unique().tolist() if find_label(label, column.levels) is None]
    return series.astype(object).mask(series.isin(unseen)) if unseen else series
