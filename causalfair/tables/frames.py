"""Taking columns from any dataframe."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import pandas as pd

from causalfair.errors import DataError, suggestion


def column_names(data: Any) -> list[str]:
    """The names of a table's columns."""
    return list(data.columns) if isinstance(data, pd.DataFrame) else _wrap(data).collect_schema().names()


def require_columns(data: Any, names: Sequence[str]) -> None:
    """Refuse a name that no column has, or that several have."""
    known = column_names(data)
    for name in names:
        if name not in known:
            raise DataError(f"The table has no column {name!r}. {suggestion(name, known)}")
        if known.count(name) > 1:
            raise DataError(f"The table has {known.count(name)} columns named {name!r}. Rename all but one.")


def select_columns(data: Any, names: Sequence[str]) -> pd.DataFrame:
    """Some columns, row for row, in pandas. A pandas table keeps its index."""
    wanted = list(dict.fromkeys(names))
    require_columns(data, wanted)
    if isinstance(data, pd.DataFrame):
        return data[wanted]
    return _wrap(data).select(wanted).lazy().collect().to_pandas()


def _wrap(data: Any) -> Any:
    try:
        return nw.from_native(data)
    except TypeError as error:
        raise DataError(
            f"The data is a {type(data).__name__}, not a table. Pass a pandas, Polars, Arrow, DuckDB or Spark "
            "table; read_table(path) opens a file."
        ) from error
