"""Taking columns from any dataframe or engine."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import pandas as pd

from causalfair.errors import CausalFairError, DataError, suggestion
from causalfair.limits import MAX_COLLECTED_ROWS


def column_names(data: Any) -> list[str]:
    """The names of a table's columns."""
    return list(data.columns) if isinstance(data, pd.DataFrame) else wrap(data).collect_schema().names()


def require_names(known: Sequence[str], names: Sequence[str]) -> None:
    """Refuse a name that no column has, or that several have."""
    for name in names:
        if name not in known:
            raise DataError(f"The table has no column {name!r}. {suggestion(name, known)}")
        if known.count(name) > 1:
            raise DataError(f"The table has {known.count(name)} columns named {name!r}. Rename all but one.")


def is_lazy(data: Any) -> bool:
    """Whether the rows stay in an engine: DuckDB, lazy Polars or Spark."""
    return not isinstance(data, pd.DataFrame) and isinstance(wrap(data), nw.LazyFrame)


def select_columns(data: Any, names: Sequence[str]) -> pd.DataFrame:
    """Some columns, row for row, in pandas. A pandas table keeps its index, and shares its memory."""
    wanted = list(dict.fromkeys(names))
    require_names(column_names(data), wanted)
    if not isinstance(data, pd.DataFrame):
        return collect(wrap(data).select(wanted))
    # Indexing by a list would copy the columns.
    return pd.DataFrame({name: data[name] for name in wanted}, index=None if wanted else data.index, copy=False)


def first_rows(data: Any, rows: int) -> Any:
    return data.head(rows) if isinstance(data, pd.DataFrame) else wrap(data).head(rows).to_native()


def collect(frame: Any) -> pd.DataFrame:
    """A narwhals frame in pandas. An engine hands over no more than the limit."""
    if isinstance(frame, nw.LazyFrame):
        try:
            frame = frame.head(MAX_COLLECTED_ROWS + 1).collect()
        except (CausalFairError, MemoryError):
            raise
        except Exception as error:
            raise DataError(f"The table could not be read: {first_line(error)}") from error
        if len(frame) > MAX_COLLECTED_ROWS:
            raise DataError(
                f"This needs more than {MAX_COLLECTED_ROWS:,} different rows from the engine, which is the limit. "
                "Pass sample=1000000 to draw a sample there, or put continuous columns in bands."
            )
    decimals = [name for name, kind in frame.schema.items() if kind == nw.Decimal]
    return (frame.with_columns(nw.col(decimals).cast(nw.Float64)) if decimals else frame).to_pandas()


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def wrap(data: Any) -> Any:
    """Any table as a narwhals frame."""
    try:
        return nw.from_native(data)
    except (TypeError, nw.exceptions.DuplicateError) as error:
        raise DataError(
            f"The data is a {type(data).__name__}, not a table with distinct column names. Pass a pandas, Polars, "
            "Arrow, DuckDB or Spark table; read_table(path) opens a file."
        ) from error
