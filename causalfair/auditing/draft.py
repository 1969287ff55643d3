"""Drafting a commented audit.toml for a file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit

from causalfair.analyses.declaration import audited_analyses
from causalfair.auditing.spec import VERSION
from causalfair.core.errors import listing
from causalfair.core.escaping import printable
from causalfair.core.keywords import KEYWORDS
from causalfair.inputs.files.options import FileOptions
from causalfair.inputs.files.reading import open_table
from causalfair.inputs.tables import as_names, column_names, select_columns
from causalfair.inputs.tables.frames import first_rows, is_lazy, require_names
from causalfair.report.withholding import MIN_GROUP

_LOOKED_AT = 100_000
_MOST_LABELS = 12
_KINDS = {"i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations"}
# The keys that a draft offers, each with an example.
_EXAMPLES = {
    "protected": "COLUMN",
    "reference": "GROUP",
    "prediction": "COLUMN",
    "outcome": "COLUMN",
    "positive": "LABEL",
    "threshold": 0.5,
    "favourable": True,
    "covariates": ["COLUMN"],
    "graph": "graph.dag",
    "categorical": ["COLUMN"],
    "counts": "COLUMN",
}


def draft_spec(data: Path, folder: Path, given: Mapping[str, Any]) -> str:
    """The text of a spec in `folder`. Keys that are `given` are filled in, and the others commented out."""
    options = {key: given[key] for key in FileOptions.__annotations__ if key in given}
    table = open_table(data, **options)
    names = column_names(table)
    require_names(names, [name for key in given.keys() - options.keys() for name in as_names(given[key])])
    frame = select_columns(first_rows(table, _LOOKED_AT) if is_lazy(table) else table, names)
    path = Path(os.path.relpath(data, folder)).as_posix()
    lines = [_line(key, value) for key, value in {"version": VERSION, "data": path, **options}.items()]
    lines += [
        "",
        "# The file's columns:",
        *(printable(f"#   {name}: {_kind(column)}") for name, column in frame.items()),
    ]
    lines += ["", "# Name protected, and prediction or outcome. To use a line, remove the # before it."]
    for key, value in _EXAMPLES.items():
        lines += [
            "",
            f"# {KEYWORDS[key].summary}",
            _line(key, given[key]) if key in given else f"# {_line(key, value)}",
        ]
    example, switch = next(_follow_ups())
    lines += ["", "# A table named after an analysis holds that function's keywords.", f"# [{example}]"]
    return "\n".join([*lines, f"# {_line(switch, True)}", ""])


def _follow_ups() -> Iterator[tuple[str, str]]:
    """Each analysis with a follow-up that a switch asks for."""
    for name, (_, rules) in audited_analyses().items():
        yield from ((name, key) for key, follow_up in rules.follow_ups.items() if follow_up.takes is bool)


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
