"""The cells of Excel and OpenDocument sheets."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from causalfair.core.errors import DataError, check_choice
from causalfair.inputs.files.margins import MARGIN_ROWS, column_titles, find_footer, find_header
from causalfair.inputs.files.options import Choose, FileOptions
from causalfair.inputs.files.typed_cells import Cells, whole_as_int

# A formula whose result is empty text has the type `str`.
_UNSTORED = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


def sheet_cells(file: Path, options: FileOptions, choose: Choose) -> tuple[list[str], list[Cells], list[str]]:
    """The names and the columns of a workbook's one visible sheet, or of the one named, and notes."""
    book = CalamineWorkbook.from_path(file)
    name = options.get("sheet")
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
    body = body[: len(body) - len(tail) + kept]
    names = column_titles(_shown([header])[0])
    chosen = set(choose(names))
    for line, place in _unstored_formulas(file, name):
        if start < line <= start + len(body) and place in chosen:
            raise DataError(
                f"Column {names[place]!r} has formulas with no stored value, first in row {line + 1}. Open and save "
                "the workbook, so that their results are stored."
            )
    body = [row for row in body if row != header and any(map(_is_filled, row))]
    return names, [[row[place] for row in body] for place in range(len(header))], notes


def _unstored_formulas(file: Path, name: str) -> Iterator[tuple[int, int]]:
    """The row and column of each formula that was written but never worked out. Calamine reads it as a blank."""
    if file.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    with zipfile.ZipFile(file) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = [own for each in sheets if each.get("name") == name for key, own in each.items() if key.endswith("}id")]
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = tuple(link.attrib["Target"].lstrip("/") for link in links if link.get("Id") in ids)
        content = b"".join(archive.read(member) for member in archive.namelist() if member.endswith(targets))
    for found in _UNSTORED.finditer(content):
        column = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(found[1])))
        yield int(found[2]) - 1, column - 1


def _is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _shown(rows: Sequence[Cells]) -> list[list[str]]:
    return [[str(whole_as_int(cell)) for cell in row] for row in rows]
