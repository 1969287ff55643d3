"""An audit's tables as an Excel workbook, in which users' text stays text."""

import io
import math
from collections.abc import Iterator
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from causalfair.core.escaping import printable
from causalfair.core.results import jsonable
from causalfair.core.wording import label_text
from causalfair.report.summary import Summary

_LONGEST_SHEET_NAME = 31
_NARROWEST, _WIDEST = 10, 70  # characters
_ROWS_MEASURED = 200
# Excel rounds a whole number to 15 digits, which would change a long code.
_LARGEST_EXACT = 10**15


def workbook(summary: Summary) -> bytes:
    """A sheet of contents, one of findings, and one for each table. Sheets' names hold none of the user's text."""
    tables = list(_tables(summary))
    names = [f"{place} {name}"[:_LONGEST_SHEET_NAME] for place, (name, _, _) in enumerate(tables, start=1)]
    contents = pd.DataFrame({"sheet": names, summary.title: [title for _, title, _ in tables]})
    book = Workbook(write_only=True)
    for name, table in [("Contents", contents), *zip(names, (table for _, _, table in tables), strict=True)]:
        _add_sheet(book, name, table)
    output = io.BytesIO()
    book.save(output)
    return output.getvalue()


def _tables(summary: Summary) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each table, after the name of its sheet and its title."""
    findings: list[tuple[str | None, ...]] = []
    for section in summary.sections:
        findings += [(section.name, each.criteria, each.label, each.reason) for each in section.findings]
        findings += [(section.name, None, None, remark) for remark in section.result.remarks]
    findings += [(name, None, "not run", reason) for name, reason in summary.skipped.items()]
    findings += [(None, None, None, text) for text in (*summary.notes, *summary.limits)]
    columns = ["analysis", "criteria", "verdict", "finding"]
    yield "findings", "Verdicts, notes and limits", pd.DataFrame(findings, columns=columns)
    for section in summary.sections:
        for title, table in {section.question: section.result.tidy(), **section.result.details}.items():
            if not table.empty:
                yield section.name, title, table


def _add_sheet(book: Workbook, name: str, table: pd.DataFrame) -> None:
    sheet = book.create_sheet(name)
    sheet.freeze_panes = "A2"
    headings = [printable(str(heading)) for heading in table.columns]
    rows = [[_value(cell) for cell in row] for row in table.itertuples(index=False)]
    for place, column in enumerate(zip(headings, *rows[:_ROWS_MEASURED], strict=True), start=1):
        longest = max(len(cell) for cell in column if isinstance(cell, str))
        sheet.column_dimensions[get_column_letter(place)].width = min(max(longest + 2, _NARROWEST), _WIDEST)
    sheet.append([_cell(sheet, heading, bold=True) for heading in headings])
    for row in rows:
        sheet.append([_cell(sheet, value) if isinstance(value, str) else value for value in row])


def _value(cell: Any) -> str | float | bool | None:
    if isinstance(cell, list):
        return printable("; ".join(map(label_text, cell))) or None
    value = label_text(cell) if isinstance(cell, tuple) else jsonable(cell)
    if value is None or (isinstance(value, int | float) and math.fabs(value) < _LARGEST_EXACT):
        return value
    return printable(str(value)) or None


def _cell(sheet: Any, text: str, *, bold: bool = False) -> Any:
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"  # openpyxl would take text that starts with = for a formula
    if bold:
        cell.font = Font(bold=True)
    return cell
