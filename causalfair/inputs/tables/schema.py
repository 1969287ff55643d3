"""The one set of Arrow types to which every file and engine is brought, on its way to pandas."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from causalfair.inputs.tables.dates import MOMENT

LARGEST_EXACT = 2**53  # past it, floats skip whole numbers
# DuckDB has one type for categories with and without an order, so an order is declared by this first, unused level.
ORDER_MARK = "(lowest first)"
_MICROSECONDS_A_DAY = 86_400_000_000
_DAYS_A_MONTH = 30  # as DuckDB counts them


def is_ordered(field: pa.Field) -> bool:
    """Polars calls every `Enum` ordered, which sexes and regions are not."""
    is_enum = any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
    return bool(types.is_dictionary(field.type) and field.type.ordered and not is_enum)


def in_pandas(table: pa.Table) -> pd.DataFrame:
    """Numbers, text, categories, instants and durations, whatever the source called them."""
    names = table.column_names
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = pool.map(_series, table.schema, table.columns)
        del table  # so that each column is let go once it is converted
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    frame.columns = names
    return frame


def normalised_series(series: pd.Series) -> pd.Series:
    """A pandas column of dates, durations or decimals held as objects or in Arrow, as `in_pandas` would give it."""
    if isinstance(series.dtype, pd.ArrowDtype):
        kind = series.dtype.pyarrow_dtype
        is_foreign = types.is_temporal(kind) or types.is_decimal(kind) or types.is_dictionary(kind)
    elif series.dtype == object:
        kind = pd.api.types.infer_dtype(series)
        if kind in ("date", "datetime"):
            return pd.to_datetime(series, utc=True).dt.tz_localize(None)
        is_foreign = kind in ("timedelta", "decimal")
    else:
        is_foreign = False
    if not is_foreign:
        return series
    column = in_pandas(pa.table([pa.array(series)], ["column"]))["column"]
    return pd.Series(column.array, series.index, name=series.name)


def _series(field: pa.Field, column: pa.ChunkedArray) -> pd.Series:
    if types.is_dictionary(field.type):
        return _categories(column, is_ordered(field))
    column = _normalised(column)
    nullable = None
    if types.is_integer(column.type) and column.null_count:
        extremes = [abs(value or 0) for value in pc.min_max(column).as_py().values()]
        if max(extremes) > LARGEST_EXACT:
            nullable = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}.get
    series: pd.Series = column.to_pandas(types_mapper=nullable)
    # What shares Arrow's memory cannot be edited.
    return series.copy() if column.num_chunks == 1 else series


def _normalised(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if types.is_date(kind):
        return column.cast(MOMENT)
    if types.is_decimal(kind):
        # Through text, since Arrow's direct cast can miss the nearest float.
        text = column.cast(pa.string())
        if kind.scale:
            return text.cast(pa.float64())
        return text.cast(pa.int64()) if (pc.max(pc.abs(column)).as_py() or 0) < 2**63 else text
    if types.is_null(kind):
        return column.cast(pa.float64())
    if types.is_interval(kind):
        whole = column.combine_chunks()
        parts = np.frombuffer(whole.buffers()[1], "i4,i4,i8", len(whole), 16 * whole.offset)
        days = _DAYS_A_MONTH * parts["f0"].astype(np.int64) + parts["f1"]
        blank = whole.is_null().to_numpy(zero_copy_only=False)
        return pa.chunked_array([pa.array(days * _MICROSECONDS_A_DAY + parts["f2"] // 1000, pa.duration("us"), blank)])
    return column


def _categories(column: pa.ChunkedArray, ordered: bool) -> pd.Series:
    signed = pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered)
    series: pd.Series = column.cast(signed).to_pandas()
    if ORDER_MARK in series.cat.categories:
        return series.cat.as_ordered().cat.remove_categories(ORDER_MARK)
    return series if ordered else series.cat.as_unordered()
