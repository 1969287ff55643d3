"""The `labels` of a spec: what its reader calls each column and value."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from causalfair.core.errors import DataError, suggestion

_TEXTS = ("name", "yes", "no")


@dataclass(frozen=True)
class ColumnLabels:
    """`yes` and `no` complete "the share ...", as "flagged as high risk" does. `values` is keyed by their text."""

    name: str = ""
    yes: str = ""
    no: str = ""
    values: Mapping[str, str] = field(default_factory=dict)


def read_labels(given: Mapping[str, Any] | None) -> dict[str, ColumnLabels]:
    """Each column's labels, checked. A text alone is the column's name."""
    return {
        column: _column_labels(column, {"name": own} if isinstance(own, str) else own)
        for column, own in (given or {}).items()
    }


def _column_labels(column: str, own: Any) -> ColumnLabels:
    where = f"The spec's labels for {column!r}"
    if not isinstance(own, Mapping):
        raise DataError(f'{where} must be its name in quotes, or a table such as {{ name = "...", yes = "..." }}.')
    for key in own:
        if key not in (*_TEXTS, "values"):
            raise DataError(f"{where} have an unknown key {key!r}. {suggestion(key, [*_TEXTS, 'values'])}")
    values = own.get("values", {})
    if not isinstance(values, Mapping):
        raise DataError(f'{where} must give values as a table, such as values = {{ F = "women" }}.')
    texts = {key: own[key] for key in _TEXTS if key in own}
    for key, text in (*texts.items(), *values.items()):
        if not isinstance(text, str) or not text.strip():
            raise DataError(f"{where} have {key} = {text!r}, but a label must be some text in quotes.")
    if len(set(values.values())) < len(values):
        raise DataError(f"{where} give two values one label, so that a reader could not tell them apart.")
    return ColumnLabels(**texts, values={str(value): text for value, text in values.items()})
