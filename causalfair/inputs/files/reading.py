"""Opening a table in any ordinary file format."""

import atexit
import csv
import lzma
import os
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from causalfair.core.errors import DataError, LimitError, raise_interrupt
from causalfair.core.limits import MAX_TABLE_BYTES, MAX_WHOLE_FILE_BYTES
from causalfair.core.protocols import Names, TableLike
from causalfair.core.public import public
from causalfair.inputs.files import statistical
from causalfair.inputs.files.decoding import decoded, other_encoding
from causalfair.inputs.files.delimited import DelimitedFile
from causalfair.inputs.files.options import FileOptions, check_options
from causalfair.inputs.files.parquet import is_parquet, parquet_relation
from causalfair.inputs.files.text_tables import typed_batches
from causalfair.inputs.files.typed_cells import json_cells, typed_table
from causalfair.inputs.files.unpacking import expanded_size, in_utf8, unpacked
from causalfair.inputs.files.workbooks import sheet_cells
from causalfair.inputs.tables import as_names
from causalfair.inputs.tables.frames import first_line, require_names
from causalfair.inputs.tables.schema import in_pandas

LARGE_BYTES = 256 << 20  # past this, `open_table` leaves a table on disk
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_JSON = (".jsonl", ".ndjson", ".json")
_FEATHER = (".feather", ".arrow", ".ipc")
_CELL_BYTES = 8  # of a decoded number
_FAILURES = (duckdb.Error, pa.ArrowException, CalamineError, ValueError, EOFError, RecursionError, csv.Error)
_UNPACKING_FAILURES = (lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@public
def read_table(
    path: str | os.PathLike[str], *, columns: Names = None, labels: Names = None, **options: Unpack[FileOptions]
) -> pd.DataFrame:
    """Read CSV or TSV, Parquet, Feather, Excel, Stata, SPSS, SAS or JSON Lines, compressed too, into pandas.

    Titles above the header, empty rows and spare spaces are dropped, and so are a total and footnotes under the
    table, with a warning. Thousands separators, decimal commas, currency signs and dates are understood, and 45% is
    0.45. `NA` and `None` are blank among numbers and labels among text. Where a file is ambiguous, the error names
    the option that settles it.

    Parameters
    ----------
    path
        The file, a folder of Parquet files, or `-` for standard input.
    columns
        The columns to read, by default all.
    labels
        Columns that keep their spelling even if they look like fractions.

    Returns
    -------
    pandas.DataFrame
        The table, each of whose columns has one type.

    Examples
    --------
    >>> import causalfair as cf
    >>> from pathlib import Path
    >>> _ = Path("pay.csv").write_text("sex;pay\\nF;1.234,50\\nM;2.000,00\\n")
    >>> cf.read_table("pay.csv")["pay"].tolist()
    [1234.5, 2000.0]
    """
    table = _warned(*Request(as_names(columns), [], as_names(labels), options, may_stay=False).open(path))
    assert isinstance(table, pd.DataFrame)
    return table


@public
def open_table(
    path: str | os.PathLike[str],
    *,
    columns: Names = None,
    optional: Names = None,
    labels: Names = None,
    **options: Unpack[FileOptions],
) -> TableLike:
    """Open a file as `read_table` does, but leave a large table on disk, where analyses count inside DuckDB.

    Parameters
    ----------
    path
        The file, a folder of Parquet files, or `-` for standard input.
    columns
        The columns to read, by default all.
    optional
        Columns to read beside `columns`, where the file has them.
    labels
        Columns that keep their spelling even if they look like fractions.

    Returns
    -------
    TableLike
        A DuckDB relation for a Parquet folder, and for Parquet or CSV that expands past 256 MB. Otherwise a pandas
        DataFrame.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pd.DataFrame({"hired": [0, 1, 1], "sex": ["F", "F", "M"]}).to_parquet("staff", partition_cols=["sex"])
    >>> cf.open_table("staff").columns
    ['hired', 'sex']
    """
    return _warned(*Request(as_names(columns), as_names(optional), as_names(labels), options, may_stay=True).open(path))


def _warned(table: TableLike, notes: list[str]) -> TableLike:
    for note in notes:
        warnings.warn(note, stacklevel=4)  # past `public`, to the user's own line
    return table


@dataclass
class Request:
    """What is wanted of a file. `may_stay` lets a large table stay on disk."""

    columns: list[str]
    optional: list[str]
    labels: list[str]
    options: FileOptions
    may_stay: bool
    _notes: list[str] = field(default_factory=list)

    def open(self, path: str | os.PathLike[str]) -> tuple[TableLike, list[str]]:
        """The table, and notes on what was left out of it."""
        if not isinstance(path, str | os.PathLike):
            raise DataError(f"A file is given by its path, not by a {type(path).__name__}.")
        check_options(self.options)
        with _explained(os.fspath(path)), tempfile.TemporaryDirectory() as scratch:
            return self._table(Path(path).expanduser(), Path(scratch)), self._notes

    def _choose(self, known: list[str]) -> list[int]:
        names = as_names([*self.columns, *(name for name in self.optional if self.columns and name in known)])
        require_names(known, names)
        return [known.index(name) for name in names] or list(range(len(known)))

    def _table(self, path: Path, scratch: Path) -> TableLike:
        file, suffix = (path, "") if path.is_dir() else unpacked(path, scratch)
        if file.is_dir() or is_parquet(file):
            relation = parquet_relation(file, self._choose)
            if self.may_stay and file == path and (file.is_dir() or _parquet_bytes(file) > LARGE_BYTES):
                return relation
            return _collected(relation.to_arrow_reader(), relation.columns)
        if suffix in (*_SPREADSHEETS, *_JSON, *_FEATHER, *statistical.READERS):
            return in_pandas(self._whole_file(file, suffix))
        if (encoding := self.options.get("encoding")) is None:
            try:
                return self._text(file, scratch)  # UTF-8 is checked as it is parsed
            except UnicodeDecodeError as error:
                encoding = other_encoding(error)
        return self._text(in_utf8(file, encoding, scratch), scratch)

    def _text(self, file: Path, scratch: Path) -> TableLike:
        text = DelimitedFile(file, scratch, self.options)
        self._notes = text.notes
        stays = self.may_stay and file.stat().st_size > LARGE_BYTES
        room = 0 if stays else MAX_TABLE_BYTES
        batches = typed_batches(text, self._choose(text.names), self.labels, self.options, room)
        return _on_disk(batches) if stays else _collected(batches, batches.schema.names)

    def _whole_file(self, file: Path, suffix: str) -> pa.Table:
        if suffix in _FEATHER:
            reader = pa.ipc.open_file(pa.OSFile(str(file)))
            places = self._choose(reader.schema.names)
            batches = (reader.get_batch(index).select(places) for index in range(reader.num_record_batches))
            return pa.Table.from_batches(_within_limit(batches), pa.schema([reader.schema[at] for at in places]))
        if expanded_size(file) > MAX_WHOLE_FILE_BYTES:
            raise LimitError(
                f"It expands to over {MAX_WHOLE_FILE_BYTES:,} bytes, its format's limit. Save it as CSV or Parquet."
            )
        if suffix in statistical.READERS:
            return statistical.statistical_table(file, self.options.get("encoding"), self._choose)
        if suffix in _JSON:
            names, columns = json_cells(decoded(file.read_bytes(), self.options.get("encoding")))
        else:
            names, columns, self._notes = sheet_cells(file, self.options, self._choose)
        delimiter = "," if suffix in _JSON else ""  # JSON writes its numbers as a comma-separated file does
        return typed_table(names, columns, self._choose(names), self.labels, self.options, delimiter)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    """Turn a reader's failure into one line that names the file."""
    try:
        yield
    except DataError as error:
        raise type(error)(f"Cannot read {path!r}. {error}") from error
    except UnicodeError as error:
        raise DataError(
            f"Cannot read {path!r} as text. Save it as UTF-8, or name its encoding with encoding=."
        ) from error
    except OSError as error:
        raise DataError(f"Cannot read {path!r}: {error.strerror or first_line(error)}.") from error
    except (*_FAILURES, *_UNPACKING_FAILURES) as error:
        raise_interrupt(error)
        raise DataError(f"Cannot read {path!r}: {first_line(error).rstrip('.')}.") from error


def _parquet_bytes(file: Path) -> int:
    """The size of a file's cells once decoded, which its own size says little about."""
    about = pq.read_metadata(file)
    stored = sum(about.row_group(index).total_byte_size for index in range(about.num_row_groups))
    return int(max(stored, about.num_rows * about.num_columns * _CELL_BYTES))


def _within_limit(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        if (size := size + batch.get_total_buffer_size()) > MAX_TABLE_BYTES:
            raise LimitError(
                f"Its columns take over {MAX_TABLE_BYTES:,} bytes, the limit for memory. Read fewer with columns=, "
                "or leave CSV or Parquet on disk with open_table."
            )
        yield batch


def _collected(batches: pa.RecordBatchReader, names: list[str]) -> pd.DataFrame:
    return in_pandas(pa.Table.from_batches(_within_limit(batches), batches.schema).rename_columns(names))


def _on_disk(batches: pa.RecordBatchReader) -> TableLike:
    """A relation over a typed copy, which only this user can read and which goes when the program ends."""
    handle, name = tempfile.mkstemp(prefix="causalfair-", suffix=".parquet")
    os.close(handle)
    atexit.register(Path(name).unlink, missing_ok=True)
    with pq.ParquetWriter(name, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return parquet_relation(Path(name), lambda names: list(range(len(names))))
