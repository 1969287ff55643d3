"""Tables of results, in the words and units of a reader who is no statistician."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from causalfair.core.escaping import WITHHELD
from causalfair.core.results import Result, cell_text
from causalfair.core.wording import plain_term

_MOST_ROWS = 300
_HEADINGS = {"term": "measure", "std_error": "standard error", "ci_low": "from", "ci_high": "to", "p_value": "p-value"}
_RATE_ANALYSES = ("group_metrics", "matched_metrics", "matched_thresholds")
_SHARES = ("selection_rate", "tpr", "fpr", "ppv", "npv", "base_rate", "fnr", "tnr", "accuracy")
_MEANINGS = {
    "observed_gap": "observed gap",
    "total": "total effect of the group",
    "spurious": "spurious (not caused by the group)",
    "direct": "direct, with mediators as in the reference group",
    "direct_at_focal": "direct, with mediators as in this group",
    "indirect": "indirect (total minus direct)",
    "indirect_at_reference": "indirect, in the other order",
    "unfair": "along unfair paths",
    "unfair_at_focal": "along unfair paths, in the other order",
    "fair": "along fair paths",
}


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
    headings = [_HEADINGS.get(name, plain_term(str(name))) for name, _ in columns]
    numeric = [shown.iloc[:, index].dtype.kind in "iuf" for index in kept]
    rows = [list(row) for row in zip(*(columns[index][1] for index in kept), strict=True)]
    return Grid([headings[index] for index in kept], numeric, rows, len(table) - len(shown))


def _cell(value: Any) -> str:
    return "; ".join(map(cell_text, value)) if isinstance(value, list) else cell_text(value)


def headline_grid(result: Result) -> Grid:
    """The main estimates, with rates in percent and their gaps in percentage points."""
    if result.analysis == "selection_analysis":
        table = result.tidy()
        return grid(
            pd.DataFrame(
                {
                    "column": table["term"],
                    "open paths": table["estimate"],
                    "verdict": table["verdict"],
                    "note": table["note"],
                }
            )
        )
    rows = []
    for row in result.headline().head(_MOST_ROWS).to_dict("records"):
        term, unit = row["term"], _unit(result, row["term"])
        value, low, high = (_in_unit(row[key], unit) for key in ("estimate", "ci_low", "ci_high"))
        known = not math.isnan(row["estimate"])
        name = _MEANINGS.get(term, plain_term(term)) if result.analysis == "path_effects" else plain_term(term)
        shown = f"{value} points" if unit == "points" else value
        rows.append(
            {
                "term": name,
                "group": row["group"],
                "estimate": shown if known else WITHHELD if row.get("note") == WITHHELD else "not estimable",
                "range": f"{low} to {high}" if known and low != high else "",
                "note": row.get("note", ""),
            }
        )
    found = grid(pd.DataFrame(rows).drop(columns=["group"] if sole_group(result) else []))
    return Grid(found.headings, [name in ("estimate", "range") for name in found.headings], found.rows, found.hidden)


def sole_group(result: Result) -> str:
    """The group that every main estimate compares with the reference group, if there is just one."""
    groups = set(result.headline()["group"])
    return cell_text(groups.pop()) if len(groups) == 1 and "reference" in result.settings else ""


def _unit(result: Result, term: str) -> str:
    if result.analysis in _RATE_ANALYSES or term == "calibration_gap":
        return "points" if "_gap" in term else "%" if term in _SHARES else ""
    if result.analysis in ("match", "path_effects", "path_effects_by") and result.settings.get("is_rate"):
        return "points"
    return "%" if term in ("r2", "r2_linear", "flip_rate") else ""


def _in_unit(value: float, unit: str) -> str:
    if unit == "points":
        return f"{round(100 * value, 1) + 0:+.1f}"
    return f"{value:.1%}" if unit else cell_text(float(value))
