"""Workbooks and JSON, in which every cell has a type of its own."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from causalfair.errors import DataError, check_choice
from causalfair.files.cell_types import Form, Survey
from causalfair.files.margins import MARGIN_ROWS, column_titles, find_footer, find_header
from causalfair.files.options import FileOptions
from causalfair.tables.dates import MOMENT
from causalfair.tables.schema import LARGEST_EXACT

Cells = Sequence[Any]
_KINDS = {
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: MOMENT,
    datetime: MOMENT,
    timedelta: pa.duration("us"),
}


def sheet_cells(file: Path, options: FileOptions) -> tuple[list[str], list[Cells], list[str]]:
    """The names and the columns of a workbook's one visible sheet, or of the one named, and notes."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book, name = CalamineWorkbook.from_path(file), options.get("sheet")
    if name is None:
        shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        filled = [each for each in shown if book.get_sheet_by_name(each, load_merged_cells=False).height]
        if len(filled) != 1:
            raise DataError(f"It shows {len(filled)} filled sheets. Name one of {book.sheet_names} with sheet=.")
        name = filled[0]
    check_choice("sheet", name, book.sheet_names)
    sheet = book.get_sheet_by_name(name, load_merged_cells=file.suffix.lower() != ".ods")
    rows = sheet.to_python(skip_empty_area=False)
    skip_rows, skip_footer = options.get("skip_rows"), options.get("skip_footer")
    start = find_header(_shown(rows[: MARGIN_ROWS + (skip_rows or 0)]), skip_rows)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        # A label merged down several rows is kept in the first alone.
        for row in rows[top + 1 : bottom + 1] if top > start and left < len(rows[start]) else ():
            row[left] = rows[top][left]
    header, body = rows[start], rows[start + 1 :]
    tail = _shown(body[-MARGIN_ROWS - (skip_footer or 0) :])
    kept, notes = find_footer(tail, len(header), skip_footer)
    body = [row for row in body[: len(body) - len(tail) + kept] if row != header and any(map(_is_filled, row))]
    columns: list[Cells] = [[row[place] for row in body] for place in range(len(header))]
    return column_titles(_shown([header])[0]), columns, notes


def _is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _shown(rows: Sequence[Cells]) -> list[list[str]]:
    return [[str(_plain(cell)) for cell in row] for row in rows]


def _plain(cell: Any) -> Any:
    """Workbooks keep whole numbers as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT else cell


def json_cells(text: str) -> tuple[list[str], list[Cells]]:
    """The keys and the columns of one object a line, or of one list of objects."""
    lines = [text] if text.lstrip().startswith("[") else text.split("\n")
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    length = 0
    for number, line in enumerate(lines, 1):
        try:
            found = json.loads(line) if line.strip() else []
        except json.JSONDecodeError as error:
            raise DataError(f"Its line {number + error.lineno - 1} is not valid JSON: {error.msg}.") from error
        for record in found if isinstance(found, list) else [found]:
            if not isinstance(record, dict):
                raise DataError(f'Its record {length + 1} is not an object such as {{"sex": "F"}}. Remove it.')
            for key, cell in record.items():
                columns[key.strip()][length] = cell
            length += 1
    return list(columns), [[column.get(row) for row in range(length)] for column in columns.values()]


def text_part(cells: Cells) -> pa.Array:
    return pa.array([cell if isinstance(cell, str) else None for cell in cells], pa.string())


def typed_column(name: str, cells: Cells, settle: Callable[[Survey], Form]) -> pa.Array:
    """Cells that came as text are read as those of a CSV file are. The others are never parsed."""
    typed = [None if isinstance(cell, str) or cell != cell else _plain(cell) for cell in cells]
    types = {type(cell) for cell in typed} - {type(None)}
    if types & {list, dict}:
        # One type of list for all of them: the file opens, and an analysis refuses the column by name.
        return pa.array([None if cell is None else [json.dumps(cell)] for cell in cells])
    text = text_part(cells)
    survey = Survey.of(name, text)
    has_text = bool(survey.numbers + survey.dates + survey.words)
    survey.numbers += sum(type(cell) in (int, float) for cell in typed)
    survey.dates += sum(isinstance(cell, date) for cell in typed)
    survey.whole &= float not in types
    survey.has_codes |= any(type(cell) is int and abs(cell) >= 2**63 for cell in typed)
    form = settle(survey)
    kinds = {_KINDS.get(each, pa.string()) for each in types}
    if kinds == {MOMENT}:
        typed = [datetime(cell.year, cell.month, cell.day) if type(cell) is date else cell for cell in typed]
    if kinds in ({pa.bool_()}, {pa.duration("us")}) and not has_text:
        return pa.array(typed)
    if form.kind == pa.float64():
        kinds.discard(pa.int64())
    if form.kind != pa.string() and kinds <= {form.kind}:
        return pc.coalesce(pa.array(typed, form.kind), form.read(text))
    spelt = pa.array([None if cell is None else str(cell) for cell in typed], pa.string())
    return pc.coalesce(spelt, form.read(text).cast(pa.string()))
