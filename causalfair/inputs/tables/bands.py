"""A number or a date as a few ordered groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from causalfair.core.errors import DataError
from causalfair.core.protocols import Label
from causalfair.inputs.tables.columns import Column


@dataclass(frozen=True)
class Edges:
    """Where each band but the first starts: as `values`, which for dates are days from 1970, and in `words`."""

    values: tuple[float, ...]
    words: tuple[str, ...]
    are_dates: bool

    @classmethod
    def of(cls, name: str, given: Sequence[Label]) -> Edges:
        """Numbers may come as text, as a command line gives them. Dates are written as 2024-04-01."""
        texts = pd.Series([str(edge).strip() for edge in given], dtype=object)
        values = pd.to_numeric(texts, errors="coerce").to_numpy(float)
        words = [f"{value:.15g}" for value in values]
        if are_dates := bool(len(given) and np.isnan(values).all()):
            dates = pd.to_datetime(texts, errors="coerce", format="ISO8601", utc=True)
            values = ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)
            words = [text.removesuffix(" 00:00:00") for text in texts]
        if not (len(given) and np.isfinite(values).all() and (np.diff(values) > 0).all()):
            raise DataError(
                f"bands= has the edges {list(given)!r} for column {name!r}. Give numbers, or dates such as 2024-04-01, "
                "from lowest to highest and each once. The first and the last band need no outer edge."
            )
        return cls(tuple(values.tolist()), tuple(words), are_dates)

    @property
    def labels(self) -> tuple[str, ...]:
        below, above = ("before", "later") if self.are_dates else ("under", "over")
        between = [f"{start} to {below} {end}" for start, end in pairwise(self.words)]
        return f"{below} {self.words[0]}", *between, f"{self.words[-1]} or {above}"


def in_bands(column: Column, edges: Edges) -> Column:
    """Each value's band. One that equals an edge falls in the band that starts there."""
    is_date = getattr(column.dtype, "kind", None) == "M"
    if not column.blank.all() and (column.levels not in ((), (0, 1)) or is_date != edges.are_dates):
        wanted = "dates" if edges.are_dates else "numbers"
        raise DataError(
            f"bands= cuts column {column.name!r} at {wanted}, so it must hold {wanted}, and be named in neither "
            "categorical= nor ordered=."
        )
    starts = edges.values
    if is_date and (zone := getattr(column.dtype, "tz", None)) is not None:
        # A day starts at midnight where the column's own clocks are.
        moments = pd.to_datetime(list(starts), unit="D").tz_localize(zone, nonexistent="shift_forward")
        starts = tuple((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1))
    starts = tuple(map(column.rounded, starts))
    labels = edges.labels
    banded = Column(column.name, column.values, "binary" if len(labels) == 2 else "ordered", labels, edges=starts)
    return replace(banded, values=banded.band_of(column.values))
