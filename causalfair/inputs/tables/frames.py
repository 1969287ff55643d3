"""Taking columns from any dataframe or engine."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import pandas as pd

from causalfair.core.errors import DataError, LimitError, raise_interrupt, suggestion
from causalfair.core.limits import MAX_COLLECTED_ROWS
from causalfair.core.protocols import TableLike
from causalfair.inputs.tables.schema import in_pandas


def column_names(data: TableLike) -> list[str]:
    """The names of a table's columns."""
    if isinstance(data, pd.DataFrame) or _is_duckdb(data) or _is_spark(data):
        return list(data.columns)
    names: list[str] = _wrap(data).collect_schema().names()
    return names


def require_names(known: Sequence[str], names: Sequence[str]) -> None:
    """Refuse a name that no column has, or that several have."""
    for name in names:
        if name not in known:
            raise DataError(f"The table has no column {name!r}. {suggestion(name, known)}")
        if known.count(name) > 1:
            raise DataError(f"The table has {known.count(name)} columns named {name!r}. Rename all but one.")


def is_lazy(data: TableLike) -> bool:
    """Whether the rows stay in an engine: DuckDB, lazy Polars or Spark."""
    if isinstance(data, pd.DataFrame):
        return False
    return _is_duckdb(data) or _is_spark(data) or isinstance(_wrap(data), nw.LazyFrame)


def select_columns(data: TableLike, names: Sequence[str]) -> pd.DataFrame:
    """Some columns, row for row, in pandas. A pandas table keeps its index, and shares its memory."""
    wanted = list(dict.fromkeys(names))
    require_names(column_names(data), wanted)
    if not isinstance(data, pd.DataFrame):
        frame = collect(safely_named(data, wanted))
        frame.columns = wanted
        return frame
    # Indexing by a list would copy the columns.
    return pd.DataFrame({name: data[name] for name in wanted}, index=None if wanted else data.index, copy=False)


def safe_name(place: int) -> str:
    return f"c{place}"


def safely_named(data: Any, names: Sequence[str]) -> Any:
    """Some columns as a narwhals frame, under the safe names of their places in `names`.

    Engines read dots, quotes and `^...$` in a name as syntax, and some ignore its case, so columns are taken by place.
    """
    known = column_names(data)
    places = [known.index(name) for name in names]
    if _is_duckdb(data):
        return _wrap(data.project(", ".join(f"#{old + 1} AS {safe_name(new)}" for new, old in enumerate(places))))
    frame = _wrap(data.toDF(*map(safe_name, range(len(known)))) if _is_spark(data) else data)
    return frame.select(nw.nth(old).alias(safe_name(new)) for new, old in enumerate(places))


def first_rows(data: Any, rows: int) -> Any:
    if _is_duckdb(data) or _is_spark(data):
        return data.limit(rows)
    return data.head(rows) if isinstance(data, pd.DataFrame) else _wrap(data).head(rows).to_native()


def collect(frame: Any) -> pd.DataFrame:
    """A narwhals frame in pandas. An engine hands over no more than the limit."""
    if isinstance(frame, nw.LazyFrame):
        try:
            frame = frame.head(MAX_COLLECTED_ROWS + 1).collect()
        except MemoryError:
            raise
        except Exception as error:  # each engine has errors of its own
            raise_interrupt(error)
            raise DataError(f"The table could not be read: {first_line(error)}") from error
        if len(frame) > MAX_COLLECTED_ROWS:
            raise LimitError(
                f"This needs more than {MAX_COLLECTED_ROWS:,} different rows from the engine, which is the limit. "
                "Pass sample=1000000 to draw a sample there, or put continuous columns in bands."
            )
    return in_pandas(frame.to_arrow())


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _is_duckdb(data: TableLike) -> bool:
    return nw.dependencies.is_duckdb_relation(data)


def _is_spark(data: TableLike) -> bool:
    return nw.dependencies.is_pyspark_dataframe(data) or nw.dependencies.is_pyspark_connect_dataframe(data)


def _wrap(data: Any) -> Any:
    try:
        return nw.from_native(data)
    except (TypeError, nw.exceptions.DuplicateError) as error:
        raise DataError(
            f"The data is a {type(data).__name__}, not a table with distinct column names. Pass a pandas, Polars, "
            "Arrow, DuckDB or Spark table; read_table(path) opens a file."
        ) from error
