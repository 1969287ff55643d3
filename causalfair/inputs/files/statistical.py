"""The files of Stata, SPSS and SAS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from causalfair.core.errors import DataError
from causalfair.inputs.files.options import Choose
from causalfair.inputs.tables.columns import plain_number

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def statistical_table(file: Path, encoding: str | None, choose: Choose) -> pa.Table:
    import pyreadstat

    options = {} if encoding is None or file.suffix.lower() == ".por" else {"encoding": encoding}
    try:
        frame, about = getattr(pyreadstat, READERS[file.suffix.lower()])(str(file), **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"It is cut short, damaged or of another format ({error}).") from error
    names = [frame.columns[place] for place in choose(list(frame.columns))]
    return pa.table([_labelled(frame[name], about.variable_value_labels.get(name, {})) for name in names], names)


def _labelled(column: pd.Series, labels: Mapping[Any, str]) -> pa.Array:
    """Labels if most values have one. An age whose top value alone is labelled stays a number."""
    column = column.mask(column == "")
    values = column.dropna().unique().tolist()
    if 2 * sum(value in labels for value in values) <= len(values):
        return pa.array(column, from_pandas=True)
    spelt = {
        value: labels.get(value) or str(value if isinstance(value, str) else plain_number(value)) for value in values
    }
    return pa.array(column.map(spelt), from_pandas=True).dictionary_encode()
