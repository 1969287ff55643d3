"""The summary that the command line prints."""

import textwrap
from collections.abc import Iterator

import pandas as pd

from causalfair.core.escaping import printable
from causalfair.core.results import cell_text
from causalfair.report.summary import Summary

_WIDTH = 100


def terminal_text(summary: Summary) -> str:
    return "\n".join(_lines(summary))


def _wrapped(text: str, first: str = "  - ") -> list[str]:
    return textwrap.wrap(
        printable(text), _WIDTH, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False
    )


def table_lines(table: pd.DataFrame) -> list[str]:
    return [printable(line) for line in table.map(cell_text).to_string(index=False).split("\n")]


def _lines(summary: Summary) -> Iterator[str]:
    yield from _wrapped(summary.title, "") + _wrapped(summary.scope, "") + _wrapped(summary.tally, "")
    accounted = ""
    for section in summary.sections:
        yield from ["", f"{section.question} ({section.name})"]
        for finding in section.findings:
            yield from _wrapped(f"{finding.criteria}. {finding.reason}", f"  {finding.label.upper():<15}")
        for remark in section.result.remarks:
            yield from _wrapped(remark)
        for title, table in section.result.details.items() if section.reporting.shows_details else ():
            yield from [printable(f"  {title}"), *(f"    {line}" for line in table_lines(table))]
        if section.result.rows.total and (rows := str(section.result.rows)) != accounted:
            accounted = rows
            yield from _wrapped(rows)
    lacking: dict[str, list[str]] = {}
    for name, reason in summary.skipped.items():
        lacking.setdefault(reason, []).append(name)
    skipped = [f"{', '.join(names)}: {reason}" for reason, names in lacking.items()]
    for title, items in (("Notes", summary.notes), ("What this does not show", summary.limits), ("Not run", skipped)):
        if items:
            yield from ["", title, *(line for item in items for line in _wrapped(item))]
