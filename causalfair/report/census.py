"""Counting the people behind each group and label that results may name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from causalfair.results import Result
from causalfair.tables import Table, as_names, column_names, load_table
from causalfair.wording import label_text

_READING = ("counts", "categorical", "ordered", "missing", "sample", "seed")


@dataclass(frozen=True)
class Headcount:
    """The people in each group of one result, and those who hold each label of each of its columns, by its text."""

    groups: Mapping[str, int] = field(default_factory=dict)
    labels: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


@dataclass
class Census:
    """Counts from one table. Results share most of them, so each is made once."""

    data: Any
    _known: dict[str, dict[str, int]] = field(default_factory=dict)

    def headcount(self, result: Result, keys: Mapping[str, Any]) -> Headcount:
        """`keys` are those that the analysis was given: its columns' roles, and how they are read."""
        if self.data is None:
            return Headcount()
        present = column_names(self.data)
        protected = [name for name in as_names(keys.get("protected")) if name in present]
        audited = keys.get("column") or keys.get("prediction") or keys.get("outcome")
        # Only those with a value stand behind a group's figures.
        filled = audited if isinstance(audited, str) and result.blanks.get(audited) else None
        roles = (keys.get("prediction"), keys.get("outcome"))
        labelled = [name for name, kind in result.columns.items() if kind != "numeric" and name not in roles]
        return Headcount(
            self._people(protected, keys, filled) if protected else {},
            {name: self._people([name], keys) for name in labelled if name in present},
        )

    def _people(self, names: list[str], keys: Mapping[str, Any], filled: str | None = None) -> dict[str, int]:
        reading = {key: keys[key] for key in _READING if keys.get(key) is not None}
        if filled is not None and filled not in names and keys.get("threshold") is not None:
            reading["thresholds"] = {filled: keys["threshold"]}
        if (question := repr((names, filled, reading))) not in self._known:
            self._known[question] = _tally(load_table(self.data, [names, filled], **reading), names, filled)
        return self._known[question]


def _tally(table: Table, names: list[str], filled: str | None) -> dict[str, int]:
    cells, examples = table.cells(names)
    people = np.bincount(cells, table.counts if filled is None else np.where(table[filled].blank, 0, table.counts))
    labels: Iterable[tuple[Any, ...]] = zip(
        *(map(table[name].label, table[name].values[examples].tolist()) for name in names), strict=True
    )
    return {label_text(label): int(size) for label, size in zip(labels, people, strict=True) if None not in label}
