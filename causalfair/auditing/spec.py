"""audit.toml: what it may hold, and reading it."""

import os
import reprlib
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from causalfair.analyses.declaration import audited_analyses
from causalfair.core.errors import DataError, check_choice, suggestion
from causalfair.core.keywords import KEYWORDS, Form
from causalfair.inputs.files.decoding import read_text
from causalfair.inputs.files.unpacking import STANDARD_INPUT
from causalfair.inputs.graph.files import is_graph_file
from causalfair.inputs.tables import as_names
from causalfair.report.labels import read_labels

VERSION = 1
Columns = str | list[str] | tuple[str, ...] | None
# What pydantic checks here. A value of any other form is checked by the analysis, which can say more.
_CHECKED_AS: dict[Form | None, Any] = {
    Form.COLUMN: str,
    Form.COLUMNS: Columns,
    Form.NAMES: Columns,
    Form.BY_COLUMN: dict[str, Any],
    Form.WHOLE_NUMBER: int,
    Form.NEIGHBOURS: int | str,
    Form.NUMBER: float,
    Form.SWITCH: bool,
    Form.TEXT: str,
    Form.SENTENCES: list[str],
}
_PLAIN_TYPES = (bool, int, float, str, int | None, float | None, str | None)
_NAME_COLUMNS = (Form.COLUMN, Form.COLUMNS, Form.BY_COLUMN)
# Each key at the top reaches every analysis that takes it, unless that analysis's table says otherwise.
_AT_TOP = {"version": int} | {key: _CHECKED_AS.get(each.form, Any) for key, each in KEYWORDS.items() if each.at_top}
# The report's words for columns and values. It is no shared keyword: `read_table` has a `labels` of another meaning.
_AT_TOP["labels"] = dict[str, Any]
_MODEL_COLUMN = "model_prediction"  # an audit adds it to the table, so it can be labelled though the data lack it


@dataclass(frozen=True)
class Spec:
    """The keys that were given at the top, each analysis's table, and the folder from which paths start."""

    shared: dict[str, Any]
    tables: dict[str, dict[str, Any]]
    folder: Path

    @classmethod
    def of(cls, source: Any) -> Spec:
        """From the path of an audit.toml, or a dict of the same shape."""
        if isinstance(source, Mapping):
            return cls({}, {}, Path()).updated(source)
        if not isinstance(source, str | os.PathLike):
            raise DataError(f"The spec is a {type(source).__name__}. Pass the path of an audit.toml, or a dict.")
        try:
            given = tomllib.loads(read_text(Path(source)))
        except tomllib.TOMLDecodeError as error:
            hint = "Put text in quotes, and a path with backslashes in single ones"
            raise DataError(f"{os.fspath(source)!r} is not valid TOML: {error}. {hint}.") from error
        except RecursionError as error:
            raise DataError(f"{os.fspath(source)!r} nests its brackets too deeply to be a spec.") from error
        return cls({}, {}, Path(source).parent).updated(given)

    def updated(self, given: Mapping[str, Any]) -> Spec:
        """This spec with further keys, checked. A value of None counts as not given."""
        if given.get("version", VERSION) != VERSION:
            raise DataError(f"The spec has version = {given['version']!r}, but this release reads version {VERSION}.")
        shared, tables = dict(self.shared), dict(self.tables)
        analyses = audited_analyses()
        for key, value in given.items():
            if key not in analyses and key not in _AT_TOP:
                raise DataError(f"The spec has an unknown key {key!r}. {_advice(key)}")
            if value is not None and key in analyses:
                tables[key] = tables.get(key, {}) | _checked_table(key, value)
            elif value is not None:
                shared[key] = _checked(key, value, _AT_TOP[key])
        for key in ("only", "skip", "also"):
            for name in as_names(shared.get(key)):
                check_choice(key, name, analyses)
        read_labels(shared.get("labels"))
        return Spec(shared, tables, self.folder)

    def path(self, given: Any) -> Path:
        if not isinstance(given, str | os.PathLike):
            raise DataError(f"A file in the spec is given by its path, not by a {type(given).__name__}.")
        return STANDARD_INPUT if Path(given) == STANDARD_INPUT else self.folder / Path(given).expanduser()

    def entries(self) -> Iterator[tuple[str, Any, Form | None]]:
        """Every key at the top or in a table, with its value and its form."""
        for key, value in self.shared.items():
            yield key, value, KEYWORDS[key].form if key in KEYWORDS else None
        for name, table in self.tables.items():
            analysis, _ = audited_analyses()[name]
            for key, value in table.items():
                yield key, value, analysis.form(key)

    def columns(self, keys: Sequence[str] | None = None) -> list[str]:
        """Every column that the spec names, or names under these keys."""
        names = []
        for key, value, form in self.entries():
            if keys is not None and key not in keys:
                continue
            if form in _NAME_COLUMNS:
                names += as_names(value)
            elif form == Form.COLUMN_BY_GROUP and isinstance(value, Mapping):
                names += as_names(list(value.values()))
        if keys is None:
            names += [name for name in self.shared.get("labels", ()) if name != _MODEL_COLUMN]
        return as_names(names)

    @property
    def finds_groups_otherwise(self) -> bool:
        """Whether some analysis is told its groups in another way than by `protected`."""
        return any(form == Form.COLUMN_BY_GROUP for _, _, form in self.entries())

    def files(self) -> list[Path]:
        """Every file that the audit would read."""
        return [self.path(value) for _, value, form in self.entries() if is_file(value, form)]


def is_file(value: object, form: Form | None) -> bool:
    """Whether a key's value is a path, rather than a table or a graph itself."""
    if form == Form.GRAPH:
        return is_graph_file(value)
    return form == Form.TABLE and isinstance(value, str | os.PathLike)


def _table_keys(name: str) -> dict[str, Any]:
    """What an analysis's table may hold, each with the type that is checked here."""
    analysis, rules = audited_analyses()[name]
    kinds = {
        key: each.annotation if each.annotation in _PLAIN_TYPES else Any for key, each in analysis.keywords.items()
    }
    return kinds | {key: follow_up.takes for key, follow_up in rules.follow_ups.items()}


def _advice(key: str) -> str:
    if owners := [name for name in audited_analyses() if key in _table_keys(name)]:
        return f"It belongs in a table such as [{owners[0]}]."
    return suggestion(key, [*_AT_TOP, *audited_analyses()])


def _checked_table(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise DataError(f"{name} must be a table of that analysis's keywords: write [{name}] on a line above them.")
    kinds = _table_keys(name)
    for key in table:
        if key not in kinds:
            advice = "Move it above the first table." if key in _AT_TOP else suggestion(key, kinds)
            raise DataError(f"The spec's [{name}] has an unknown key {key!r}. {advice}")
    return {key: _checked(key, value, kinds[key]) for key, value in table.items() if value is not None}


def _checked(key: str, value: Any, kind: Any) -> Any:
    if isinstance(value, np.generic) or (kind == Columns and hasattr(value, "tolist")):
        value = value.tolist()
    try:
        TypeAdapter(kind).validate_python(value, strict=True)
    except ValidationError as error:
        wanted = "input should be a name or a list of names" if kind == Columns else error.errors()[0]["msg"].lower()
        raise DataError(f"The spec has {key} = {reprlib.repr(value)}, but {wanted.replace('input', 'it')}.") from error
    return value
