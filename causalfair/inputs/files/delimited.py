"""CSV and TSV files of any size, as batches of text cells under a header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, islice
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from causalfair.core.errors import DataError
from causalfair.inputs.files.margins import MARGIN_ROWS, column_titles, find_footer, find_header
from causalfair.inputs.files.options import FileOptions

BATCH_BYTES = 8 << 20  # large enough that Python's share of the work on a batch is small
_LEAST_PIECE_BYTES = 1 << 20  # about what a core's cache holds
_PIECE_BYTES_A_COLUMN = 64 << 10  # each piece has a fixed cost for each column
_END_BYTES = 1 << 20  # how much of either end is looked at


class Block(NamedTuple):
    start: int
    text: memoryview
    has_quotes: bool


class DelimitedFile:
    """A UTF-8 file. Its two ends are looked at once, and the rows between them are cut into blocks to be parsed."""

    def __init__(self, file: Path, scratch: Path, options: FileOptions) -> None:
        self._file = file
        skip_rows, skip_footer = options.get("skip_rows"), options.get("skip_footer")
        with file.open(encoding="utf-8", newline="") as stream:
            head = io.StringIO(stream.read(_END_BYTES), newline="").readlines()
        if "\0" in "".join(head[:1]):
            raise DataError("It is not text, or not in a known encoding. Check the file's ending, or pass encoding=.")
        self.delimiter = options.get("delimiter") or _sniff(head[skip_rows or 0 :][:MARGIN_ROWS], scratch)
        self.delimiter = self.delimiter.replace(r"\t", "\t")
        if len(self.delimiter) != 1 or not self.delimiter.isascii():
            raise DataError(f"delimiter={self.delimiter!r} must be one character, such as ';'.")
        lines = (line.removeprefix("\ufeff") for line in head)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        rows = [(row, reader.line_num) for row in islice(reader, MARGIN_ROWS + (skip_rows or 0))]
        position = find_header([row for row, _ in rows], skip_rows)
        header, header_lines = rows[position]
        self.names = column_titles(_fitted(header, [row for row, _ in rows[position + 1 :]]))
        self._start = len("".join(head[:header_lines]).encode())

        size = file.stat().st_size
        tail = self._read(max(self._start, size - _END_BYTES), size).splitlines(keepends=True)
        tail = tail[-MARGIN_ROWS - (skip_footer or 0) :]
        kept, self.notes = find_footer(list(map(self._last_row, tail)), len(self.names), skip_footer)
        self._stop = size - sum(map(len, tail[kept:]))

    def _read(self, start: int, stop: int) -> bytes:
        with self._file.open("rb") as stream:
            stream.seek(start)
            return stream.read(stop - start)

    def _last_row(self, line: bytes) -> list[str]:
        if line.count(b'"') % 2:  # part of a cell that spans lines, and so part of the table
            return ["0"] * len(self.names)
        text = line.decode(errors="replace").strip("\x1a")  # with which DOS ends a file
        return next(csv.reader([text], delimiter=self.delimiter, skipinitialspace=True), [])

    def blocks(self) -> Iterator[Block]:
        """Runs of whole rows. Arrow's own streaming reader would parse them on one core."""
        start = self._start
        while start < self._stop:
            text = self._read(start, min(start + BATCH_BYTES, self._stop))
            end = len(text) if start + len(text) == self._stop else _line_start(text, len(text))
            while _is_quoted(text, end, self.delimiter):
                end = _line_start(text, text.rfind(b'"', 0, end))
            if not end:
                line = self._lines_before(start) + 1
                raise DataError(f"A quote in its line {line} is never closed, or that row is several megabytes long.")
            if not text.isascii():
                text[:end].decode()  # refuses what is not UTF-8
            yield Block(start, memoryview(text)[:end], b'"' in text)
            start += end

    def parse(self, block: Block) -> list[pa.Array]:
        """Every column as text, without empty rows and repeats of the header."""
        misfits = []
        safe_names = [str(place) for place in range(len(self.names))]

        def judge_misfit(row: arrow_csv.InvalidRow) -> str:
            if not row.text.strip(f" \t\u00a0{self.delimiter}"):
                return "skip"
            misfits.append(row)
            return "error"

        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(block.text),
                arrow_csv.ReadOptions(column_names=safe_names, use_threads=False, block_size=self._piece_bytes(block)),
                # Empty lines count, so that rows are numbered as the user sees them.
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=block.has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=judge_misfit,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(safe_names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid as error:
            if not misfits:
                raise
            raise DataError(
                f"Its line {self._lines_before(block.start) + misfits[0].number} should have {len(safe_names)} cells "
                f"like the header, but has {misfits[0].actual_columns}. Correct or remove that line, or pass "
                "delimiter=, skip_rows= or skip_footer= if it is no row of the table."
            ) from error
        filled = _without_rows(table, map(_is_blank, table.columns))
        columns = _without_rows(filled, map(pc.equal, filled.columns, self.names, strict=True)).columns
        # `combine_chunks` would copy even a single chunk.
        return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in columns]

    def _piece_bytes(self, block: Block) -> int:
        """Arrow is quicker on pieces that stay in the processor's cache, but may cut a quoted line end in two."""
        if block.has_quotes:
            return len(block.text) + 1
        return max(_LEAST_PIECE_BYTES, _PIECE_BYTES_A_COLUMN * len(self.names))

    def _lines_before(self, place: int) -> int:
        with pa.OSFile(str(self._file)) as source:
            return sum(1 for _ in io.TextIOWrapper(source.get_stream(0, place), "latin-1"))


def _line_start(text: bytes, place: int) -> int:
    feed = text.rfind(b"\n", 0, place)
    # A carriage return just before the place may be the first half of a line end.
    return max(feed, text.rfind(b"\r", feed + 1, max(place - 1, 0))) + 1


def _is_quoted(rows: bytes, place: int, delimiter: str) -> bool:
    """Whether a place is inside a quoted cell. Counting quotes would not tell, since `5" nail` opens none."""
    is_quoted = False
    while (last := rows.rfind(b'"', 0, place)) >= 0:
        place = last
        while rows.endswith(b'"', 0, place):
            place -= 1
        if (last - place) % 2:
            continue  # doubled quotes change nothing
        if place and chr(rows[place - 1]) not in f"\r\n{delimiter}":
            break  # after other text, a quote closes its cell or is text itself
        is_quoted = not is_quoted
    return is_quoted


@cache
def _sniffer() -> duckdb.DuckDBPyConnection:
    """Starting DuckDB takes far longer than its sniffing."""
    return duckdb.connect(config={"threads": 1})


def _sniff(lines: list[str], scratch: Path) -> str:
    # What stands in quotes is no evidence. Nor, beside another delimiter, is what may be a decimal comma.
    unquoted = re.sub(r'"[^"]*("|$)', "text", "".join(lines)).splitlines()
    evidence = [re.sub(r"(?<=\d),(?=\d)", "", line) if re.search(r"[;\t|]", line) else line for line in unquoted]
    (scratch / "head.csv").write_text("\n".join([*evidence, ""]), "utf-8")
    query = "SELECT Delimiter FROM sniff_csv(?, quote='', all_varchar=true, null_padding=true)"
    with _sniffer().cursor() as connection:
        return str(connection.execute(query, [str(scratch / "head.csv")]).fetchall()[0][0])


def _fitted(header: list[str], body: list[list[str]]) -> list[str]:
    """The header at the rows' width, where only one of the two ends in a spare delimiter."""
    rows = [row for row in body if "".join(row).strip()]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(header)
    spare = [*header[width:], *(cell for row in rows if len(row) == width for cell in row[len(header) :])]
    return header if "".join(spare).strip() else (header + [""] * width)[:width]


def _is_blank(column: pa.Array) -> pa.Array:
    return pc.utf8_is_space(column).fill_null(True)


def _without_rows(table: pa.Table, marks: Iterable[pa.Array]) -> pa.Table:
    """Drop the rows that are marked in every column. The first column nearly always shows that there are none."""
    for everywhere in accumulate(marks, pc.and_):
        if not pc.any(everywhere).as_py():
            return table
    return table.filter(pc.invert(everywhere.fill_null(False)))
