"""audit.toml: what it may hold, and reading it."""

import os
import reprlib
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from pydantic import TypeAdapter, ValidationError

from causalfair.auditing.analyses import ANALYSES, FOLLOW_UPS, keywords
from causalfair.core.errors import DataError, check_choice, suggestion
from causalfair.inputs.files.decoding import read_text
from causalfair.inputs.files.unpacking import STANDARD_INPUT
from causalfair.inputs.tables import as_names

VERSION = 1
Columns = str | list[str] | tuple[str, ...] | None
_COLUMN_KEYS = [
    "protected",
    "prediction",
    "predictions",
    "outcome",
    "column",
    "covariates",
    "exact",
    "given",
    "features",
    "mediators",
    "inputs",
    "selected",
    "counts",
    "weights",
    "cluster",
    "id",
    "categorical",
    "ordered",
    "missing",
    "selection_weights",
    "construct",
    "indicator",
    "measured",
    "predicted",
]
_PLAIN_TYPES = (bool, int, float, str, int | None, float | None, str | None)


class Shared(TypedDict, total=False):
    """The keys at the top. Each reaches every analysis that takes it, unless that analysis's table says otherwise."""

    version: int
    title: str | None
    caveats: list[str]
    min_group: int
    only: Columns
    skip: Columns
    data: Any
    graph: Any
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    day_first: bool | None
    sheet: str | None
    skip_rows: int | None
    skip_footer: int | None
    protected: Columns
    focal: Any
    reference: Any
    prediction: str | None
    outcome: str | None
    positive: Any
    threshold: float | None
    favourable: bool
    covariates: Columns
    exact: Columns
    distance: str
    neighbours: int | str
    caliper: Any
    effect: str
    given: Columns
    anti_classification: bool
    features: Columns
    resolving: Columns
    unfair: Any
    population_shares: Any
    known_probability: Any
    deterministic: bool
    selected: str | None
    counts: str | None
    weights: str | None
    cluster: str | None
    id: str | None
    categorical: Columns
    ordered: dict[str, Any] | None
    missing: dict[str, Any] | None
    sample: int | None
    target: str | None
    learner: Any
    alpha: float
    tolerance: float | None
    seed: int


_SHARED = Shared.__annotations__


@dataclass(frozen=True)
class Spec:
    """The keys that were given at the top, each analysis's table, and the folder from which paths start."""

    shared: dict[str, Any]
    tables: dict[str, dict[str, Any]]
    folder: Path

    @classmethod
    def of(cls, source: Any) -> "Spec":
        """From the path of an audit.toml, or a dict of the same shape."""
        if isinstance(source, Spec):
            return source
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

    def updated(self, given: Mapping[str, Any]) -> "Spec":
        """This spec with further keys, checked. A value of None counts as not given."""
        if given.get("version", VERSION) != VERSION:
            raise DataError(f"The spec has version = {given['version']!r}, but this release reads version {VERSION}.")
        shared, tables = dict(self.shared), dict(self.tables)
        for key, value in given.items():
            if key not in ANALYSES and key not in _SHARED:
                raise DataError(f"The spec has an unknown key {key!r}. {_advice(key)}")
            if value is not None and key in ANALYSES:
                tables[key] = tables.get(key, {}) | _checked_table(key, value)
            elif value is not None:
                shared[key] = _checked(key, value, _SHARED[key])
        for key in ("only", "skip"):
            for name in as_names(shared.get(key)):
                check_choice(key, name, ANALYSES)
        return Spec(shared, tables, self.folder)

    def path(self, given: Any) -> Path:
        if not isinstance(given, str | os.PathLike):
            raise DataError(f"A file in the spec is given by its path, not by a {type(given).__name__}.")
        return STANDARD_INPUT if Path(given) == STANDARD_INPUT else self.folder / Path(given).expanduser()

    def columns(self, keys: Sequence[str] = _COLUMN_KEYS) -> list[str]:
        """Every column that the spec names, or names under these keys."""
        parts = [self.shared, *self.tables.values()]
        named = [part[key] for part in parts for key in keys if key in part]
        return as_names([name for names in named for name in as_names(names)])


def _advice(key: str) -> str:
    if owners := [name for name in ANALYSES if key in (*keywords(name), *FOLLOW_UPS.get(name, ()))]:
        return f"It belongs in a table such as [{owners[0]}]."
    return suggestion(key, [*_SHARED, *ANALYSES])


def _checked_table(name: str, table: Any) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise DataError(f"{name} must be a table of that analysis's keywords: write [{name}] on a line above them.")
    kinds = {key: kind if kind in _PLAIN_TYPES else Any for key, kind in keywords(name).items()}
    kinds |= {key: bool if key == "sensitivity" else str for key in FOLLOW_UPS.get(name, ())}
    for key in table:
        if key not in kinds:
            advice = "Move it above the first table." if key in _SHARED else suggestion(key, kinds)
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
