"""CSV and TSV files, as a relation of text cells under a header."""

import bz2
import csv
import glob
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from causalfair.arrays import chunks
from causalfair.errors import DataError
from causalfair.files.cell_types import quoted
from causalfair.files.decoding import decode

_HEAD_CHARACTERS = 1 << 18
_SPACES_ONLY = re.compile(r"\n[ \t]+(?=\n)")


def _only_member(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(members) != 1:
        raise DataError(f"The archive {str(path)!r} holds {len(members)} files. Unpack it and name one.")
    return archive.open(members[0])


def _zstandard(path: Path) -> Any:
    import pyarrow

    return pyarrow.input_stream(path, "zstd")


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": _zstandard,
}


def _content(path: Path, head_only: bool) -> bytes:
    opener = OPENERS.get(path.suffix.lower())
    with opener(path) if opener else path.open("rb") as stream:
        return bytes(stream.read(_HEAD_CHARACTERS).rpartition(b"\n")[0] if head_only else stream.read())


def duckdb_can_read(path: Path) -> bool:
    """Whether a text file starts as UTF-8, plain or gzipped."""
    return path.suffix.lower() not in OPENERS.keys() - {".gz"} and "\ufffd" not in _content(path, True).decode(
        errors="replace"
    )


def file_text(path: Path, encoding: str | None, *, head_only: bool = False) -> str:
    """The text of a file that may be compressed, with plain line ends."""
    text = decode(_content(path, head_only), path, encoding).replace("\r\n", "\n").replace("\r", "\n")
    if not text or text.isspace():
        raise DataError(f"The file {str(path)!r} is empty.")
    return text


def find_header(rows: Sequence[Iterable[str]]) -> int:
    """The first row with more than half as many filled cells as the fullest. Rows above it are titles."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    return next((position for position, count in enumerate(filled) if 2 * count > max(filled)), 0)


def text_cells(
    connection: Any,
    path: Path,
    scratch: Path,
    *,
    in_place: bool,
    encoding: str | None,
    delimiter: str | None,
    skip_rows: int | None,
) -> tuple[Any, list[str], str]:
    """A relation with columns c0, c1 and so on, the header, and the delimiter.

    The relation reads a UTF-8 copy in the `scratch` folder, or with `in_place` the file itself.
    """
    text = file_text(path, encoding, head_only=in_place)
    head = text if len(text) <= _HEAD_CHARACTERS else text[:_HEAD_CHARACTERS].rpartition("\n")[0]
    copy = scratch / "table.csv"
    if delimiter is None:
        copy.write_text(head.split("\n", skip_rows or 0)[-1], "utf-8")
        sniff = "SELECT Delimiter FROM sniff_csv(?, quote='\"', escape='\"', all_varchar=true, null_padding=true)"
        delimiter = connection.execute(sniff, [str(copy)]).fetchall()[0][0]
    delimiter = "\t" if delimiter == r"\t" else delimiter
    if delimiter is None or len(delimiter) != 1:
        raise DataError(f"delimiter={delimiter!r} must be one character, such as ';'.")

    reader = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    rows = [(row, reader.line_num) for row, _ in zip(reader, range(50 + (skip_rows or 0)), strict=False)]
    position = find_header([row for row, _ in rows]) if skip_rows is None else skip_rows
    if not 0 <= position < len(rows):
        raise DataError(f"skip_rows={skip_rows} leaves no header in {str(path)!r}.")
    header, lines = rows[position]
    if not in_place:
        # Blank lines stand in for the title and the header, so that errors name the line as the user sees it.
        text = _SPACES_ONLY.sub("\n", "".join(text.split("\n", lines)[lines:])).rstrip("\n \x1a")
        with copy.open("w", encoding="utf-8") as stream:
            stream.writelines(chain(["\n" * lines], (text[part] for part in chunks(len(text))), ["\n"]))
    columns = {f"c{index}": "VARCHAR" for index in range(len(header))}
    relation = connection.sql(
        f"FROM read_csv({quoted(glob.escape(str(path if in_place else copy)))}, auto_detect=false, header=false, "
        f"quote='\"', escape='\"', delim={quoted(delimiter)}, skip={lines}, columns={columns})"
    )
    return relation, [name.strip() for name in header], delimiter
