"""One encoded column."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.protocols import Label
from causalfair.inputs.tables.cells import rank_rows

type Kind = Literal["binary", "numeric", "ordered", "categorical"]
_SPELLINGS_KEPT = 1 << 15  # reading a column spells each of its labels several times
_MILLISECONDS_A_DAY = 86_400_000


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or positions in `levels`, as floats. NaN is missing.

    Every kind but `numeric` has levels; a `binary` column has two.
    """

    name: str
    values: FloatArray
    kind: Kind = "numeric"
    levels: tuple[Label, ...] = ()
    dtype: Any = None  # the pandas type that it came in
    edges: tuple[float, ...] = ()  # where each level but the first starts, if the levels are bands

    @property
    def blank(self) -> BoolArray:
        return np.isnan(self.values)

    def with_values(self, values: FloatArray) -> Column:
        return replace(self, values=values)

    def rounded(self, cut: float) -> float:
        """A threshold as the column would hold it. A score in single precision must meet what it was rounded from."""
        is_single = str(self.dtype).lower() in {"float32", "float[pyarrow]"}
        return float(np.float32(cut)) if is_single else cut

    def band_of(self, numbers: FloatArray) -> FloatArray:
        """The position of each number among the bands."""
        return np.where(np.isnan(numbers), np.nan, np.searchsorted(self.edges, numbers, side="right"))

    def label(self, value: float) -> Label:
        """What an encoded value stands for; None if it is missing."""
        if math.isnan(value):
            return None
        label = self.levels[int(value)] if self.levels else plain_number(value)
        if getattr(self.dtype, "kind", None) == "M" and isinstance(label, int | float):
            moment = pd.Timestamp(round(label * _MILLISECONDS_A_DAY), unit="ms", tz=getattr(self.dtype, "tz", None))
            return str(moment).removesuffix(" 00:00:00")
        return label

    def codes(self) -> tuple[IntArray, list[Label]]:
        """The column as categories: the labels that occur, in order, and positions in them. Missing is None."""
        codes, examples = rank_rows([self.values], len(self.values))
        return codes, [self.label(value) for value in self.values[examples].tolist()]

    def decode(self) -> pd.Series:
        """The values as the user would write them, in the column's own type wherever they fit it."""
        if self.levels:
            codes = np.nan_to_num(self.values, nan=-1).astype(np.intp)
            series = pd.Series(pd.Series(self.levels).array.take(codes, allow_fill=True), name=self.name)
        else:
            series = pd.Series(self.values, name=self.name)
        if pd.api.types.is_datetime64_any_dtype(self.dtype) or pd.api.types.is_timedelta64_dtype(self.dtype):
            return _from_days(series, self.dtype)
        whole = pd.api.types.is_integer_dtype(self.dtype) or pd.api.types.is_bool_dtype(self.dtype)
        if whole and not np.array_equal(self.values, np.round(self.values)):
            return series
        return series if self.dtype is None else series.astype(self.dtype)


def _from_days(days: pd.Series, dtype: Any) -> pd.Series:
    """Durations, or dates counted from 1970, to the millisecond."""
    milliseconds = (days.astype(float) * _MILLISECONDS_A_DAY).round()
    if dtype.kind == "m":
        return pd.to_timedelta(milliseconds, unit="ms").astype(dtype)
    return pd.to_datetime(milliseconds, unit="ms", utc=True).dt.tz_convert(getattr(dtype, "tz", None)).astype(dtype)


def plain_number(value: float) -> int | float:
    """3.0 as 3, for labels."""
    return int(value) if float(value).is_integer() else float(value)


def spelling(label: object) -> str:
    """What is left of a label without its case, spare spaces, final stop, Unicode form and type."""
    if isinstance(label, float):
        label = plain_number(label)
    return _spelling(str(label))


@lru_cache(maxsize=_SPELLINGS_KEPT)
def _spelling(label: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", label).split()).casefold()
    return text.removesuffix(".") or text


def find_label(wanted: Any, labels: Sequence[Label]) -> int | None:
    """The position of a label, which a command line may have given as text, or in another case."""
    if wanted in labels:
        return labels.index(wanted)
    parts = [spelling(part) for part in wanted] if isinstance(wanted, tuple | list) else [spelling(wanted)]
    for position, label in enumerate(labels):
        if [spelling(part) for part in (label if isinstance(label, tuple) else (label,))] == parts:
            return position
    return None
