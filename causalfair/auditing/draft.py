"""Drafting a commented audit.toml for a file."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit

from causalfair.auditing.spec import VERSION
from causalfair.core.errors import listing
from causalfair.core.escaping import printable
from causalfair.inputs.files.options import FileOptions
from causalfair.inputs.files.reading import open_table
from causalfair.inputs.tables import as_names, column_names, select_columns
from causalfair.inputs.tables.frames import first_rows, is_lazy, require_names
from causalfair.report.withholding import MIN_GROUP

_LOOKED_AT = 100_000
_MOST_LABELS = 12
_KINDS = {"i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations"}
_ROLES: dict[str, tuple[str, Any]] = {
    "protected": ("The column that holds the groups. A list of columns gives their intersections.", "COLUMN"),
    "reference": ("The group that others are compared with. Default: the largest.", "GROUP"),
    "prediction": ("The decision or score under audit.", "COLUMN"),
    "outcome": ("What really happened. With no prediction, this column is audited, as pay would be.", "COLUMN"),
    "positive": ("The label that counts as yes, where a column is not 0/1, yes/no or true/false.", "LABEL"),
    "threshold": ("For a score: a value at or above this is a positive decision.", 0.5),
    "favourable": ("False if a positive decision or a higher value is bad for the person, as a risk flag is.", True),
    "covariates": ("What makes people comparable. Matching on a stand-in for the group hides unfairness.", ["COLUMN"]),
    "graph": ("A causal graph, for path effects and selection: a file, or text such as 'a -> m -> y'.", "graph.dag"),
    "categorical": ("Columns whose numbers are codes.", ["COLUMN"]),
    "counts": ("How many people each row stands for. Sampling weights go in weights.", "COLUMN"),
}


def draft_spec(data: Path, folder: Path, given: Mapping[str, Any]) -> str:
    """The text of a spec in `folder`. Keys that are `given` are filled in, and the others commented out."""
    options = {key: given[key] for key in FileOptions.__annotations__ if key in given}
    table = open_table(data, **options)
    names = column_names(table)
    require_names(names, [name for key in given.keys() - options.keys() for name in as_names(given[key])])
    frame = select_columns(first_rows(table, _LOOKED_AT), names) if is_lazy(table) else table
    path = Path(os.path.relpath(data, folder)).as_posix()
    lines = [_line(key, value) for key, value in {"version": VERSION, "data": path, **options}.items()]
    lines += [
        "",
        "# The file's columns:",
        *(printable(f"#   {name}: {_kind(column)}") for name, column in frame.items()),
    ]
    lines += ["", "# Name protected, and prediction or outcome. To use a line, remove the # before it."]
    for key, (advice, example) in _ROLES.items():
        lines += ["", f"# {advice}", _line(key, given[key]) if key in given else f"# {_line(key, example)}"]
    lines += ["", "# A table named after an analysis holds that function's keywords.", "# [matched_metrics]"]
    return "\n".join([*lines, "# sensitivity = true", ""])


def _line(key: str, value: Any) -> str:
    return tomlkit.dumps({key: value}).rstrip("\n")


def _kind(column: pd.Series) -> str:
    """Labels are listed only if they are few and widely shared, so that nobody's details enter the spec."""
    sizes, blanks = column.value_counts(sort=False), int(column.isna().sum())
    common = sorted(sizes.index[sizes >= MIN_GROUP].tolist(), key=str)
    if common and len(sizes) <= _MOST_LABELS:
        rare = int(sizes.between(1, MIN_GROUP - 1).sum())
        kind = listing(common, _MOST_LABELS) + (f" and {rare} rare" if rare else "")
    else:
        kind = _KINDS.get(column.dtype.kind, f"text, {len(sizes):,} different values")
    return f"{kind}; {blanks:,} blank" if blanks else kind
