"""Parquet files and folders of them, as DuckDB relations."""

import glob
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from causalfair.core.errors import DataError
from causalfair.inputs.files.cell_types import Survey
from causalfair.inputs.files.options import Choose
from causalfair.inputs.tables.engines import connect
from causalfair.inputs.tables.schema import ORDER_MARK, is_ordered

SUFFIXES = (".parquet", ".pq", ".parq")
# These formats keep deleted rows in their files, and only their logs know which.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"
# SQL for a duration that Arrow stored as a count of these units.
_TICKS = {
    "s": "to_seconds({})",
    "ms": "to_milliseconds({})",
    "us": "to_microseconds({})",
    "ns": "to_microseconds({} // 1000)",
}


def is_parquet(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix.lower() in SUFFIXES or stream.read(5) == b"PAR1\x15"


def live_files(folder: Path) -> list[Path]:
    """Writers hide unfinished work and their own records under names that start with `_` or `.`."""
    for pattern, name in _LOGS.items():
        if any(folder.glob(pattern)):
            raise DataError(f"It is a table of {name}. Open it with that format's library, and pass the table.")
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if not any(part.startswith(("_", ".")) and "=" not in part for part in file.relative_to(folder).parts)
        and file.is_file()
        and is_parquet(file)
    ]
    if not files:
        raise DataError("The folder holds no Parquet file. Name a file.")
    return files


def parquet_relation(path: Path, choose: Choose) -> duckdb.DuckDBPyRelation:
    """The columns that `choose` picks, with those that a folder's `key=value` subfolders stand for."""
    files = live_files(path) if path.is_dir() else [path]
    patterns = ", ".join(_literal(glob.escape(str(file.absolute()))) for file in files)
    connection = connect()
    source = f"FROM read_parquet([{patterns}], union_by_name=true, hive_partitioning=false)"
    relation = connection.sql(source)
    # DuckDB ignores what Arrow records beside Parquet's own types, and renames names that differ in case alone.
    fields = list(pq.read_schema(files[0]))
    columns = [
        (each.name, _restored(_name(own), each, files)) for own, each in zip(relation.columns, fields, strict=False)
    ]
    columns += [(own, _name(own)) for own in relation.columns[len(fields) :]]
    if path.is_dir():
        columns += [each for each in _partitions(path, files) if each[0] not in dict(columns)]
    chosen = [columns[place] for place in choose([name for name, _ in columns])]
    return connection.sql(f"{source} SELECT " + ", ".join(f"{own} AS {_name(name)}" for name, own in chosen))


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(value: object) -> str:
    return "NULL" if value is None else str(duckdb.ConstantExpression(value))


def _restored(column: str, field: pa.Field, files: Sequence[Path]) -> str:
    if pa.types.is_duration(field.type):
        return _TICKS[field.type.unit].format(column)
    if not is_ordered(field):
        return column
    readers = (reader for reader in map(pq.ParquetFile, files) if reader.metadata.num_rows)
    parts = [chunk for reader in readers for chunk in reader.read_row_group(0, [field.name]).column(0).chunks]
    levels = dict.fromkeys(level for part in parts for level in part.dictionary.to_pylist())
    return f"CAST({column} AS ENUM({', '.join(map(_literal, [ORDER_MARK, *levels]))}))"


def _partitions(folder: Path, files: Sequence[Path]) -> list[tuple[str, str]]:
    """Each key with the expression for its value. Folders above `folder` are no part of the table."""
    folders = [[part.partition("=") for part in file.parent.relative_to(folder).parts] for file in files]
    pairs = [{unquote(key): unquote(value) for key, sign, value in parts if sign} for parts in folders]
    columns = []
    for key in dict.fromkeys(key for own in pairs for key in own):
        text = pa.array([None if own.get(key) == _NO_PARTITION_VALUE else own.get(key) for own in pairs], pa.string())
        values = Survey.of(key, text).form({}, ",", list).read(text).to_pylist()
        columns.append((key, f"[{', '.join(map(_literal, values))}][file_index::BIGINT + 1]"))
    return columns
