"""Tables of results, in the words and units of a reader who is no statistician."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalfair.core.escaping import WITHHELD
from causalfair.core.inference import Unit
from causalfair.core.results import BOUND_COLUMNS, Result, cell_text
from causalfair.core.wording import plain_term

_MOST_ROWS = 300
_HEADINGS = {"term": "measure", "std_error": "standard error", "ci_low": "from", "ci_high": "to", "p_value": "p-value"}


@dataclass(frozen=True)
class Grid:
    """`numeric` says which columns align right, and `hidden` counts the rows left out."""

    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    hidden: int


def grid(table: pd.DataFrame) -> Grid:
    """Any table, without its empty columns."""
    shown = table.head(_MOST_ROWS)
    columns = [(name, [_cell(value) for value in column]) for name, column in shown.items()]
    kept = [index for index, (_, cells) in enumerate(columns) if any(cell not in ("", "n/a") for cell in cells)]
    headings = [_HEADINGS.get(str(name), plain_term(str(name))) for name, _ in columns]
    numeric = [shown.iloc[:, index].dtype.kind in "iuf" for index in kept]
    rows = [list(row) for row in zip(*(columns[index][1] for index in kept), strict=True)]
    return Grid([headings[index] for index in kept], numeric, rows, len(table) - len(shown))


def _cell(value: Any) -> str:
    return "; ".join(map(cell_text, value)) if isinstance(value, list) else cell_text(value)


def headline_grid(result: Result, term_words: Mapping[str, str]) -> Grid:
    """The main estimates, with rates in percent and their gaps in percentage points."""
    if (own := result._overview()) is not None:
        return grid(own)
    rows = []
    for row in result.headline().head(_MOST_ROWS).to_dict("records"):
        term = row["term"]
        estimate, interval = _figures(row, result.units.get(term, Unit.OWN))
        name = term_words.get(term, plain_term(term))
        note = row.get("note", "")
        rows.append({"term": name, "group": row["group"], "estimate": estimate, "range": interval, "note": note})
    found = grid(pd.DataFrame(rows).drop(columns=["group"] if sole_group(result) else []))
    return Grid(found.headings, [name in ("estimate", "range") for name in found.headings], found.rows, found.hidden)


def sole_group(result: Result) -> str:
    """The group that every main estimate compares with the reference group, if there is just one."""
    groups = set(result.headline()["group"])
    return cell_text(groups.pop()) if len(groups) == 1 and "reference" in result.settings else ""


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
    return f"{value:.1%}" if unit == Unit.SHARE else cell_text(float(value))
