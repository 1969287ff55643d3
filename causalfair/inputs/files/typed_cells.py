"""Workbooks and JSON, in which every cell has a type of its own."""

import json
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from causalfair.core.errors import DataError
from causalfair.inputs.files.cell_types import Form, Survey
from causalfair.inputs.files.margins import is_unused
from causalfair.inputs.files.options import FileOptions
from causalfair.inputs.tables.dates import MOMENT
from causalfair.inputs.tables.schema import LARGEST_EXACT

Cells = Sequence[Any]
_KINDS = {
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    date: MOMENT,
    datetime: MOMENT,
    timedelta: pa.duration("us"),
}


def whole_as_int(cell: Any) -> Any:
    """Workbooks keep whole numbers as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_EXACT else cell


def json_cells(text: str) -> tuple[list[str], list[Cells]]:
    """The keys and the columns of one object a line, or of one list of objects."""
    lines = [text] if text.lstrip().startswith("[") else text.split("\n")
    records: list[dict[str, Any]] = []
    for number, line in enumerate(lines, 1):
        try:
            found = json.loads(line) if line.strip() else []
        except json.JSONDecodeError as error:
            raise DataError(f"Its line {number + error.lineno - 1} is not valid JSON: {error.msg}.") from error
        for record in found if isinstance(found, list) else [found]:
            if not isinstance(record, dict):
                raise DataError(f'Its record {len(records) + 1} is not an object such as {{"sex": "F"}}. Remove it.')
            records.append({key.strip(): cell for key, cell in record.items()})
    if not (names := list(dict.fromkeys(key for record in records for key in record))):
        raise DataError("It is empty.")
    return names, [[record.get(name) for record in records] for name in names]


def _text_part(cells: Cells) -> pa.Array:
    return pa.array([cell if isinstance(cell, str) else None for cell in cells], pa.string())


def typed_table(
    names: list[str], columns: list[Cells], places: list[int], labels: list[str], options: FileOptions, delimiter: str
) -> pa.Table:
    """The columns at these places, each with one type."""

    @cache
    def others() -> list[Survey]:
        return list(map(Survey.of, names, map(_text_part, columns), strict=True))

    def settle(survey: Survey) -> Form:
        return survey.form(options, delimiter, others, as_label=survey.name in labels)

    typed = {place: _typed_column(names[place], columns[place], settle) for place in places}
    used = [at for at, column in typed.items() if not is_unused(names[at], at, column.null_count == len(column))]
    return pa.table([typed[place] for place in used], [names[place] for place in used])


def _typed_column(name: str, cells: Cells, settle: Callable[[Survey], Form]) -> pa.Array:
    """Cells that came as text are read as those of a CSV file are. The others are never parsed."""
    typed = [None if isinstance(cell, str) or cell != cell else whole_as_int(cell) for cell in cells]
    types = {type(cell) for cell in typed} - {type(None)}
    if types & {list, dict}:
        # One type of list for all of them: the file opens, and an analysis refuses the column by name.
        return pa.array([None if cell is None else [json.dumps(cell)] for cell in cells])
    text = _text_part(cells)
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
