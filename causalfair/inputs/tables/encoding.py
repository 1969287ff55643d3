"""Deciding what kind of column a user's series is, and encoding it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.errors import DataError, listing, suggestion
from causalfair.core.protocols import Label
from causalfair.core.wording import joined
from causalfair.inputs.tables.columns import Column, Kind, find_label, plain_number, spelling
from causalfair.inputs.tables.missing_codes import suspected_codes
from causalfair.inputs.tables.roles import numbers
from causalfair.inputs.tables.schema import LARGEST_EXACT, normalised_series
from causalfair.inputs.tables.text import BLANK_WORDS, merge_spellings, read_as_dates, read_as_numbers

_LARGEST_SIZE = 1e50  # its sixth power still fits in a float


def encode(
    series: pd.Series,
    counts: FloatArray | None = None,
    *,
    categorical: bool = False,
    order: Sequence[Label] | None = None,
    missing: Sequence[Label] = (),
) -> tuple[Column, list[str]]:
    """The encoded column, and notes on anything about it that the user should check.

    `counts` gives the people behind each row, so that a table of counts is read like its expansion.
    """
    series = normalised_series(series)
    name: Any = series.name  # as given, since pandas also numbers its columns
    dtype = series.dtype
    series = _in_days(series)
    if types.is_complex_dtype(dtype):
        raise DataError(f"Column {name!r} holds complex numbers. Use real numbers or text.")
    if order is None and isinstance(dtype, pd.CategoricalDtype) and dtype.ordered:
        order = [level for level in dtype.categories if find_label(level, missing) is None]
    categorical = categorical or _holds_long_ids(series)
    if types.is_numeric_dtype(series.dtype) and not categorical and order is None:
        return _encode_numbers(Column(name, series.to_numpy(float, na_value=np.nan), dtype=dtype), missing)
    column, notes = _encode_labels(name, series, counts, categorical, order, missing)
    return replace(column, dtype=dtype) if dtype.kind in "mM" else column, notes


def as_numbers(series: pd.Series, missing: Sequence[Label] = ()) -> FloatArray:
    """A series that must hold numbers, or yes and no."""
    return numbers(encode(series, missing=missing)[0]) if len(series) else np.empty(0)


def encode_like(column: Column, series: pd.Series, missing: Sequence[Label] = ()) -> FloatArray:
    """Other values of a column that is already encoded. A label that it does not have is refused."""
    if not column.levels:
        return as_numbers(series, missing)
    if column.edges and not series.isin(column.levels).any():
        return column.band_of(as_numbers(series, missing))
    codes, distinct = pd.factorize(_in_days(normalised_series(series)))
    blank = {"", *map(spelling, missing)}
    positions = []
    for label in distinct.tolist():
        position = find_label(label, column.levels)
        if position is None and spelling(label) not in blank | BLANK_WORDS:
            raise DataError(
                f"Column {column.name!r} had no {label!r} when it was fitted. {suggestion(label, column.levels)}"
            )
        positions.append(np.nan if position is None else position)
    return np.asarray(np.array([*positions, np.nan], dtype=float)[codes])


def _holds_long_ids(series: pd.Series) -> bool:
    """Whole numbers that floats would merge."""
    return bool(types.is_integer_dtype(series.dtype) and series.count() and series.max() > LARGEST_EXACT)


def _in_days(series: pd.Series) -> pd.Series:
    """Durations, and dates counted from 1970, as numbers. Other series stay as they are."""
    if types.is_datetime64_any_dtype(series.dtype):
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    return pd.to_timedelta(series) / pd.Timedelta(days=1) if types.is_timedelta64_dtype(series.dtype) else series


def _encode_numbers(column: Column, missing: Sequence[Label]) -> tuple[Column, list[str]]:
    values = column.values
    if missing:
        codes = pd.to_numeric(pd.Series(list(missing), dtype=object), errors="coerce")
        values = np.where(np.isin(values, codes.to_numpy(float)), np.nan, values)
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    if np.isinf([low, high]).any():
        raise DataError(f"Column {column.name!r} holds an infinite value. Make it blank or a finite number.")
    if low in (0, 1) and high in (0, 1) and not ((values > 0) & (values < 1)).any():
        levels = (False, True) if types.is_bool_dtype(column.dtype) else (0, 1)
        return replace(column, values=values, kind="binary", levels=levels), []
    size = max(abs(low), abs(high))
    if size > _LARGEST_SIZE or 0 < size < 1 / _LARGEST_SIZE:
        raise DataError(
            f"Column {column.name!r} holds numbers near {size:.0e}, with which sums of squares cannot be worked out. "
            "Change its unit, or name a code for unknown in missing=."
        )
    if not (suspected := suspected_codes(values, low, high)):
        return column.with_values(values), []
    note = (
        f"Column {column.name!r} holds {joined(suspected)}, which may stand for a missing value but was read as a "
        f"number. If so, pass missing={{{column.name!r}: {suspected}}}."
    )
    return column.with_values(values), [note]


def _encode_labels(
    name: str,
    series: pd.Series,
    counts: FloatArray | None,
    categorical: bool,
    order: Sequence[Label] | None,
    missing: Sequence[Label],
) -> tuple[Column, list[str]]:
    codes, distinct = _factorize(series)
    sizes = np.bincount(codes, counts, len(distinct) + 1)[1:].astype(float)
    blank = {"", *map(spelling, missing)}
    labels = [None if spelling(label) in blank else _plain(label) for label in distinct]
    if not categorical and order is None:
        declared = isinstance(series.dtype, pd.CategoricalDtype)
        if not declared and (dates := read_as_dates(name, labels, sizes)) is not None:
            return Column(name, np.append(np.nan, _in_days(dates))[codes], dtype=dates.dtype), []
        values = None if declared else read_as_numbers(name, labels, sizes)
        if values is not None:
            return _encode_numbers(Column(name, np.append(np.nan, values)[codes]), missing)
    labels, notes = merge_spellings(name, labels, sizes, keep_case=categorical)
    present = {label for label in labels if label is not None}
    levels = sorted(present, key=_sort_key) if order is None else _ordered_levels(name, present, order)
    position = {label: index for index, label in enumerate(levels)}
    kind: Kind = "categorical" if order is None else "ordered"
    if len(levels) == 2:
        kind = "binary"
    lookup = np.array([np.nan, *(position.get(label, np.nan) for label in labels)], dtype=float)
    dtype = series.dtype if present <= set(distinct) else None
    return Column(name, lookup[codes], kind, tuple(levels), dtype), notes


def _factorize(series: pd.Series) -> tuple[IntArray, list[Any]]:
    """The distinct values, and each row's place among them counted from 1; a blank has 0."""
    codes = np.empty(len(series), dtype=np.int32)
    places: dict[Label, int] = {}
    for part in chunks(len(series)):
        try:
            own, distinct = pd.factorize(series.iloc[part])
        except (TypeError, NotImplementedError) as error:
            raise DataError(f"Column {series.name!r} holds lists or other objects. Use numbers or text.") from error
        codes[part] = np.array([*(places.setdefault(label, len(places) + 1) for label in distinct.tolist()), 0])[own]
    return codes, list(places)


def _plain(label: Any) -> Label:
    value = label.item() if isinstance(label, np.generic) else label
    return plain_number(value) if isinstance(value, float) else value


def _sort_key(label: Label) -> tuple[bool, float, str, str]:
    if isinstance(label, int | float):
        return False, label, "", ""
    return True, 0, spelling(label), str(label)


def _ordered_levels(name: str, present: set[Label], order: Sequence[Label]) -> list[Label]:
    """The user's order, in the data's own spelling."""
    levels = list(order)
    if len(set(levels)) < len(levels):
        raise DataError(f"ordered= lists a level of column {name!r} twice. List each once, lowest first.")
    positions = {label: find_label(label, order) for label in sorted(present, key=_sort_key)}
    for label, position in positions.items():
        if position is not None:
            levels[position] = label
    if unlisted := [label for label in positions if label not in levels]:
        raise DataError(f"Column {name!r} holds {listing(unlisted)}, which ordered= does not list. Add it there.")
    return levels
