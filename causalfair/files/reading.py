"""Opening a table in any ordinary file format."""

import csv
import glob
import io
import lzma
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict, Unpack

import pandas as pd

from causalfair.errors import DataError, check_choice
from causalfair.files.cell_types import HEAD_ROWS, quoted, typed
from causalfair.files.delimited import OPENERS, duckdb_can_read, file_text, find_header, text_cells
from causalfair.tables import Names, as_names, select_columns
from causalfair.tables.frames import first_line, require_names

LARGE_BYTES = 256 << 20
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_PARQUET = (".parquet", ".pq")


class FileOptions(TypedDict, total=False):
    """What settles a file that is ambiguous."""

    encoding: str | None
    delimiter: str | None
    decimal: str | None
    sheet: str | None
    skip_rows: int | None


def read_table(path: str | os.PathLike[str], *, columns: Names = None, **options: Unpack[FileOptions]) -> pd.DataFrame:
    """Read CSV or TSV (compressed too), Parquet, Excel, Stata or JSON Lines into pandas.

    Titles above the header, empty rows and spare spaces are dropped. Thousands separators, decimal commas and
    currency signs are understood, and 45% is 0.45. `NA` and `None` are blank among numbers and labels among text.
    Only `columns` are read, if given. Where a file is ambiguous, the error names the option that settles it:
    `encoding`, `delimiter`, `decimal`, `sheet` or `skip_rows` (the rows above the header).
    """
    with _explained(path):
        table = _open(Path(path), as_names(columns), [], False, **options)
        return table if isinstance(table, pd.DataFrame) else _in_pandas(table)


def open_table(
    path: str | os.PathLike[str], *, columns: Names = None, optional: Names = None, **options: Unpack[FileOptions]
) -> Any:
    """As `read_table`, but a folder of Parquet files, or a file over 256 MB, stays on disk as a DuckDB relation.

    Analyses then count inside DuckDB. Of text files, this holds for those in UTF-8, plain or gzipped.
    `optional` columns are read too, where the file has them.
    """
    with _explained(path):
        lazy = Path(path).is_dir() or Path(path).stat().st_size > LARGE_BYTES
        table = _open(Path(path), as_names(columns), as_names(optional), lazy, **options)
        return table if lazy or isinstance(table, pd.DataFrame) else _in_pandas(table)


@contextmanager
def _explained(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a reader's failure into one line that names the file."""
    import duckdb
    from python_calamine import CalamineError

    if not isinstance(path, str | os.PathLike):
        raise DataError(f"A file is given by its path, not by a {type(path).__name__}.")
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {os.fspath(path)!r}: {error.strerror or error}. Check the path.") from error
    except (duckdb.Error, CalamineError, ValueError, EOFError, csv.Error, lzma.LZMAError, zipfile.BadZipFile) as error:
        cause = first_line(error)
        if ragged := re.search(r"Line: (\d+).*?Expected Number of Columns: (\d+) Found: (\d+)", str(error), re.S):
            cause = (
                "line {} should have {} cells like the header, but has {}. Correct or remove that line, "
                "or pass delimiter= or skip_rows= if the header was misread"
            ).format(*ragged.groups())
        if "not utf-8 encoded" in str(error):
            cause = "a later line is not UTF-8. Name the file's encoding with encoding="
        raise DataError(f"Cannot read {os.fspath(path)!r}: {cause.rstrip('.')}.") from error


def _open(
    path: Path,
    columns: list[str],
    optional: list[str],
    lazy: bool,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    skip_rows: int | None = None,
) -> Any:
    import duckdb

    check_choice("decimal", decimal, (None, ".", ","))
    if path.stat().st_size == 0 and not path.is_dir():
        raise DataError(f"The file {str(path)!r} is empty.")
    compression = path.suffix.lower() if path.suffix.lower() in OPENERS else ""
    suffix = (path.with_suffix("") if compression else path).suffix.lower()
    connection = duckdb.connect(
        config={"temp_directory": str(Path(tempfile.gettempdir()) / f"causalfair-{os.getpid()}")}
    )
    connection.execute("SET enable_progress_bar = false")
    if path.is_dir() or suffix in _PARQUET:
        pattern = glob.escape(str(path.absolute())) + ("/**/*.parquet" if path.is_dir() else "")
        relation = connection.read_parquet(pattern, union_by_name=True, hive_partitioning=path.is_dir())
        columns = _wanted(relation.columns, columns, optional)
        return relation.project(", ".join(quoted(name, '"') for name in columns) or "*")
    if suffix in (".dta", ".jsonl", ".ndjson", ".json"):
        frame = pd.read_stata(path) if suffix == ".dta" else _json_lines(file_text(path, encoding))
        # Stata calls every labelled column ordered, which sexes and regions are not.
        frame = frame.apply(lambda column: column.cat.as_unordered() if column.dtype == "category" else column)
        return select_columns(frame, _wanted(list(frame), columns, optional)) if columns else frame
    with tempfile.TemporaryDirectory() as scratch:
        in_place = lazy and encoding is None and suffix not in _SPREADSHEETS and duckdb_can_read(path)
        if suffix in _SPREADSHEETS:
            (text, header), delimiter = _sheet_cells(connection, path, sheet, skip_rows), ","
        else:
            text, header, delimiter = text_cells(
                connection,
                path.absolute() if in_place else path,
                Path(scratch),
                in_place=in_place,
                encoding=encoding,
                delimiter=delimiter,
                skip_rows=skip_rows,
            )
        columns = _wanted(header, columns, optional)
        wanted = [header.index(name) for name in columns] or [index for index, name in enumerate(header) if name]
        if not wanted:
            raise DataError(f"The file {str(path)!r} has no header. Put the columns' names in its first row.")
        text = text.filter(" OR ".join(f"trim({name}) != ''" for name in text.columns))
        head = connection.from_arrow(text.limit(HEAD_ROWS).to_arrow_table())
        if not in_place:
            text = connection.from_arrow(text.project(", ".join(f"c{place}" for place in wanted)).to_arrow_table())
        table = typed(text, head, header, wanted, decimal, delimiter)
        names = [header[position] for position in wanted]
        return _renamed(table, names) if in_place else _in_pandas(table).set_axis(names, axis="columns")


def _wanted(known: list[str], columns: list[str], optional: list[str]) -> list[str]:
    names = as_names([*columns, *(name for name in optional if columns and name in known)])
    require_names(known, names)
    return names


def _json_lines(text: str) -> pd.DataFrame:
    lines = not text.lstrip().startswith("[")
    return pd.read_json(io.StringIO(text), lines=lines, dtype=False, precise_float=True)


def _sheet_cells(connection: Any, path: Path, sheet: str | None, skip_rows: int | None) -> tuple[Any, list[str]]:
    import pyarrow
    from python_calamine import CalamineWorkbook

    book = CalamineWorkbook.from_path(path)
    filled = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
    if sheet is None and len(filled) != 1:
        found = f"{len(filled)} filled sheets, {filled}. Name one with sheet=" if filled else "no filled sheet"
        raise DataError(f"The workbook {str(path)!r} has {found}.")
    check_choice("sheet", sheet or filled[0], filled)
    cells = book.get_sheet_by_name(sheet or filled[0]).to_python(skip_empty_area=False)
    rows = [[repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row] for row in cells]
    start = find_header(rows[:50]) if skip_rows is None else min(skip_rows, len(rows) - 1)
    body = {
        f"c{index}": pyarrow.array([row[index] or None for row in rows[start + 1 :]], pyarrow.string())
        for index in range(len(rows[start]))
    }
    return connection.from_arrow(pyarrow.table(body)), [name.strip() for name in rows[start]]


def _renamed(table: Any, names: Sequence[str]) -> Any:
    mark = '"'
    return table.project(
        ", ".join(f"{old} AS {quoted(new, mark)}" for old, new in zip(table.columns, names, strict=True))
    )


def _in_pandas(relation: Any) -> pd.DataFrame:
    return relation.to_arrow_table().to_pandas()
