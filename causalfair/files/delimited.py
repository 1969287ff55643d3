"""CSV and TSV files of any size, as batches of text cells under a header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from causalfair.errors import DataError
from causalfair.files.decoding import UTF_8
from causalfair.files.margins import MARGIN_ROWS, column_titles, find_footer, find_header
from causalfair.files.options import FileOptions

BATCH_BYTES = 4 << 20  # large enough that Python's share of the work on a batch is small
_END_BYTES = 1 << 20  # how much of either end is looked at


class DelimitedFile:
    """A UTF-8 file. Its two ends are looked at once, and the rows between them are streamed as often as needed."""

    def __init__(self, file: Path, scratch: Path, options: FileOptions) -> None:
        self._file, skip_rows, size = file, options.get("skip_rows"), file.stat().st_size
        head = self._lines(0)
        if "\0" in "".join(head[:1]):
            raise DataError("It is not text, or not in a known encoding. Check the file's ending, or pass encoding=.")
        self.delimiter = options.get("delimiter") or _sniff(head[skip_rows or 0 :][:MARGIN_ROWS], scratch)
        self.delimiter = self.delimiter.replace(r"\t", "\t")
        if len(self.delimiter) != 1 or not self.delimiter.isascii():
            raise DataError(f"delimiter={self.delimiter!r} must be one character, such as ';'.")
        reader = self._rows([line.removeprefix("\ufeff") for line in head])
        rows = [(row, reader.line_num) for row in islice(reader, MARGIN_ROWS + (skip_rows or 0))]
        position = find_header([row for row, _ in rows], skip_rows)
        header, self._header_lines = rows[position]
        self.names = column_titles(_fitted(header, [row for row, _ in rows[position + 1 :]]))
        self._start = _size(head[: self._header_lines])

        skip_footer = options.get("skip_footer")
        tail = self._lines(max(self._start, size - _END_BYTES))[-MARGIN_ROWS - (skip_footer or 0) :]
        # A line with an odd quote is part of a cell that spans lines, and so part of the table.
        cells = [
            ["0"] * len(self.names) if line.count('"') % 2 else next(self._rows([line.strip("\x1a")]), [])
            for line in tail
        ]
        kept, self.notes = find_footer(cells, len(self.names), skip_footer)
        self._stop = size - _size(tail[kept:])
        self._ends_in_quote = kept > 0 and '"' in tail[kept - 1]

    def _lines(self, start: int) -> list[str]:
        with self._file.open("rb") as stream:
            stream.seek(start)
            return io.StringIO(stream.read(_END_BYTES).decode(UTF_8, "ignore"), newline="").readlines()

    def _rows(self, lines: list[str]) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Every column as text, without empty rows and repeats of the header."""
        misfits, safe_names = [], [f"c{place}" for place in range(len(self.names))]

        def judge_misfit(row: Any) -> str:
            if not row.text.strip(f" \t\u00a0{self.delimiter}"):
                return "skip"
            misfits.append(row)
            return "error"

        if self._stop == self._start:
            yield pa.record_batch([pa.array([], pa.string())] * len(safe_names), safe_names)
            return
        last_cell = ""
        try:
            with pa.OSFile(str(self._file)) as source:
                for batch in arrow_csv.open_csv(
                    source.get_stream(self._start, self._stop - self._start),
                    arrow_csv.ReadOptions(column_names=safe_names, use_threads=False, block_size=BATCH_BYTES),
                    arrow_csv.ParseOptions(
                        delimiter=self.delimiter,
                        newlines_in_values=True,
                        ignore_empty_lines=False,  # so that rows are numbered as the user sees them
                        invalid_row_handler=judge_misfit,
                    ),
                    arrow_csv.ConvertOptions(
                        column_types=dict.fromkeys(safe_names, pa.string()),
                        null_values=[""],
                        strings_can_be_null=True,
                        check_utf8=False,
                    ),
                ):
                    last_cell = (batch.columns[-1][-1].as_py() or "") if len(batch) else last_cell
                    filled = _without_rows(batch, map(_is_blank, batch.columns))
                    yield _without_rows(filled, map(pc.equal, filled.columns, self.names))
        except pa.ArrowInvalid as error:
            if not misfits:
                raise DataError("A quote is never closed, or a row is several megabytes long.") from error
            raise DataError(
                f"Its line {misfits[0].number + self._header_lines} should have {len(safe_names)} cells like the "
                f"header, but has {misfits[0].actual_columns}. Correct or remove that line, or pass delimiter=, "
                "skip_rows= or skip_footer= if it is no row of the table."
            ) from error
        if re.search(r"[\r\n].", last_cell) and not self._ends_in_quote:
            raise DataError(f"The quote before {last_cell.splitlines()[0][:20]!r} is never closed.")


def _size(lines: list[str]) -> int:
    return len("".join(lines).encode())


def _sniff(lines: list[str], scratch: Path) -> str:
    # What stands in quotes is no evidence. Nor, beside another delimiter, is what may be a decimal comma.
    unquoted = re.sub(r'"[^"]*("|$)', "text", "".join(lines)).splitlines()
    evidence = [re.sub(r"(?<=\d),(?=\d)", "", line) if re.search(r"[;\t|]", line) else line for line in unquoted]
    (scratch / "head.csv").write_text("\n".join([*evidence, ""]), UTF_8)
    query = "SELECT Delimiter FROM sniff_csv(?, quote='', all_varchar=true, null_padding=true)"
    with duckdb.connect(config={"threads": 1}) as connection:
        return str(connection.execute(query, [str(scratch / "head.csv")]).fetchall()[0][0])


def _fitted(header: list[str], body: list[list[str]]) -> list[str]:
    """The header at the rows' width, where only one of the two ends in a spare delimiter."""
    rows = [row for row in body if "".join(row).strip()]
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(header)
    spare = [*header[width:], *(cell for row in rows if len(row) == width for cell in row[len(header) :])]
    return header if "".join(spare).strip() else (header + [""] * width)[:width]


def _is_blank(column: pa.Array) -> pa.Array:
    return pc.utf8_is_space(column).fill_null(True)


def _without_rows(batch: pa.RecordBatch, marks: Iterable[pa.Array]) -> pa.RecordBatch:
    """Drop the rows that are marked in every column. The first column nearly always shows that there are none."""
    for everywhere in accumulate(marks, pc.and_):
        if not pc.any(everywhere).as_py():
            return batch
    return batch.filter(pc.invert(everywhere.fill_null(False)))
