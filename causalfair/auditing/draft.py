"""Drafting a commented audit.toml for a file."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit

from causalfair.analyses.declaration import audited_analyses
from causalfair.auditing.reviews import GENERAL, REVIEWS
from causalfair.auditing.spec import VERSION, Spec
from causalfair.core.errors import check_choice, listing
from causalfair.core.escaping import printable
from causalfair.core.keywords import FILE, KEYWORDS, first_sentence
from causalfair.core.public import Docstring
from causalfair.inputs.files.reading import open_table
from causalfair.inputs.tables import column_names, select_columns
from causalfair.inputs.tables.frames import first_rows, is_lazy, require_names
from causalfair.report.withholding import MIN_GROUP

_LOOKED_AT = 100_000
_MOST_LABELS = 12
_KINDS = {"i": "numbers", "u": "numbers", "f": "numbers", "M": "dates", "m": "durations"}


def draft_spec(data: Path, folder: Path, given: Mapping[str, Any], purpose: str | None = None) -> str:
    """The text of a spec in `folder`. Keys that are `given` are filled in, and the others commented out."""
    if purpose is not None:
        check_choice("for", purpose, REVIEWS)
    review = GENERAL if purpose is None else REVIEWS[purpose]
    options = {key: given[key] for key in FILE if key in given}
    table = open_table(data, **options)
    names = column_names(table)
    require_names(names, Spec.of(given).columns())
    frame = select_columns(first_rows(table, _LOOKED_AT) if is_lazy(table) else table, names)
    path = Path(os.path.relpath(data, folder)).as_posix()
    lines = [_line(key, value) for key, value in {"version": VERSION, "data": path, **options}.items()]
    lines += ["", "# The file's columns:"]
    lines += [printable(f"#   {name}: {_kind(column)}") for name, column in frame.items()]
    lines += ["", f"# {review.advice}", "# To use a line, remove the # before it."]
    settled = {**review.sets, **{key: value for key, value in given.items() if key not in FILE}}
    for key, value in {**review.offers, **settled}.items():
        lines += ["", f"# {KEYWORDS[key].summary}", _line(key, value) if key in settled else f"# {_line(key, value)}"]
    lines += ["", "# A table named after an analysis holds that function's keywords."]
    lines += _example_table() if purpose is None else _tables_for(purpose)
    return "\n".join([*lines, ""])


def _example_table() -> list[str]:
    name, switch = next(
        (name, key)
        for name, (_, rules) in audited_analyses().items()
        for key, follow_up in rules.follow_ups.items()
        if follow_up.takes is bool
    )
    return [f"# [{name}]", f"# {_line(switch, True)}"]


def _tables_for(purpose: str) -> Iterator[str]:
    for name, (analysis, rules) in audited_analyses().items():
        if purpose in rules.drafts:
            yield from ["", f"# {analysis.question}", f"[{name}]"]
            descriptions = Docstring.of(analysis.function).entries("Parameters")
            for key, example in rules.drafts[purpose].items():
                yield from [f"# {first_sentence(descriptions[key])}", f"# {_line(key, example)}"]


def _line(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        # Under a heading of its own, a table would take in the keys that follow it.
        inline = tomlkit.inline_table()
        inline.update(value)
        value = inline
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
