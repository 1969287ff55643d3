"""Tables of results, in the words and units of a reader who is no statistician."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.core.escaping import WITHHELD, printable
from causalfair.core.inference import Unit, Verdict
from causalfair.core.results import BOUND_COLUMNS, Result, cell_text
from causalfair.core.wording import plain_term
from causalfair.report.words import Words

_MOST_ROWS = 300
_MOST_COLUMNS = 7  # that fit across A4 in type of 9 points
_MOST_KEYS = 3  # leading columns of text, which each part of a wider table repeats
_HEADINGS = {"term": "measure", "std_error": "standard error", "ci_low": "from", "ci_high": "to", "p_value": "p-value"}


@dataclass(frozen=True)
class Grid:
    """`numeric` says which columns align right, and `hidden` counts the rows left out."""

    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    hidden: int

    def parts(self) -> list[Grid]:
        """A wide table as several that each fit a page."""
        if len(self.headings) <= _MOST_COLUMNS:
            return [self]
        keys = list(range(max(1, min([*self.numeric, True].index(True), _MOST_KEYS))))
        others = list(range(len(keys), len(self.headings)))
        count = math.ceil(len(others) / (_MOST_COLUMNS - len(keys)))
        return [self._with([*keys, *part.tolist()]) for part in np.array_split(others, count)]

    def _with(self, columns: list[int]) -> Grid:
        headings, numeric = [self.headings[index] for index in columns], [self.numeric[index] for index in columns]
        return Grid(headings, numeric, [[row[index] for index in columns] for row in self.rows], self.hidden)


def grid(table: pd.DataFrame, words: Words) -> Grid:
    """Any table, without its empty columns."""
    shown = table.head(_MOST_ROWS)
    columns = [(name, [_cell(name, value, words) for value in column]) for name, column in shown.items()]
    kept = [index for index, (_, cells) in enumerate(columns) if any(cell not in ("", "n/a") for cell in cells)]
    headings = [_HEADINGS.get(str(name)) or _term(str(name), words) for name, _ in columns]
    numeric = [shown.iloc[:, index].dtype.kind in "iuf" for index in kept]
    rows = [list(row) for row in zip(*(columns[index][1] for index in kept), strict=True)]
    return Grid([headings[index] for index in kept], numeric, rows, len(table) - len(shown))


def _term(term: str, words: Words) -> str:
    return words.column(term) if term in words.labels else words.say(plain_term(term))


def _cell(column: Any, value: Any, words: Words) -> str:
    if isinstance(value, list):
        return "; ".join(_cell(column, each, words) for each in value)
    if column in ("group", "compared_with") and value is not None:
        return printable(words.group(value))
    if column == "stratum":
        return printable(words.value(words.settings.get("by", ""), value))
    if isinstance(value, Verdict):
        return value.replace("_", " ")
    if column == "measure" and isinstance(value, str) and value.isidentifier():
        return printable(_term(value, words))
    if not isinstance(value, str) or column in ("measure", "estimate", "range"):
        return cell_text(value)
    return printable(_term(value, words) if column == "term" else words.say(value))


def headline_grid(result: Result, term_words: Mapping[str, str], words: Words) -> Grid:
    """The main estimates."""
    if (own := result._overview()) is not None:
        return grid(own, words)
    table = result.headline()
    return estimates_grid(table.assign(group=None) if sole_group(result, words) else table, result, term_words, words)


def estimates_grid(table: pd.DataFrame, result: Result, term_words: Mapping[str, str], words: Words) -> Grid:
    """Some of a result's estimates, with rates in percent and their gaps in percentage points."""
    rows = []
    for row in table.head(_MOST_ROWS).to_dict("records"):
        term = row["term"]
        estimate, interval = _figures(row, result.units.get(term, Unit.OWN))
        name = term_words.get(term) or _term(term, words)
        note = row.get("note", "")
        rows.append({"measure": name, "group": row["group"], "estimate": estimate, "range": interval, "note": note})
    found = grid(pd.DataFrame(rows, dtype=object), words)
    numeric = [name in ("estimate", "range") for name in found.headings]
    return Grid(found.headings, numeric, found.rows, len(table) - len(rows))


def sole_group(result: Result, words: Words) -> str:
    """The group that every main estimate compares with the reference group, if there is just one."""
    groups = set(result.headline()["group"])
    return (
        words.group(groups.pop()) if len(groups) == 1 and None not in groups and "reference" in result.settings else ""
    )


def _figures(row: Mapping[Any, Any], unit: Unit) -> tuple[str, str]:
    """An estimate, or else its bounds, and its interval."""
    keys = ["estimate"] if math.isnan(row.get("bound_low", math.nan)) else BOUND_COLUMNS
    if math.isnan(row[keys[0]]):
        return WITHHELD if row.get("note") == WITHHELD else "not estimable", ""
    value = " and ".join(_in_unit(row[key], unit) for key in keys)
    if len(keys) > 1:
        value = f"between {value}"
    low, high = _in_unit(row["ci_low"], unit), _in_unit(row["ci_high"], unit)
    return f"{value} points" if unit == Unit.POINTS else value, f"{low} to {high}" if low != high else ""


def _in_unit(value: float, unit: Unit) -> str:
    if unit == Unit.POINTS:
        return f"{round(100 * value, 1) + 0:+.1f}"  # adding 0 turns -0.0 into 0.0
    if unit == Unit.PERCENT:
        return f"{value:+.1f}%"
    return f"{value:.1%}" if unit == Unit.SHARE else cell_text(float(value))
