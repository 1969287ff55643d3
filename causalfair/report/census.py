"""Counting the people behind each group and label that results may name."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.protocols import Label
from causalfair.core.results import Result
from causalfair.core.wording import label_text
from causalfair.inputs.tables import Table, as_names, column_names, load_table

_TABLE_KEYS = ("counts", "categorical", "ordered", "missing", "bands", "sample", "seed")


@dataclass(frozen=True)
class Headcount:
    """The people in each group of one result, and those who hold each label of each of its columns, by its text.

    `sharing` counts those behind each group's comparison within strata, on the side that has fewer.
    """

    groups: Mapping[str, int] = field(default_factory=dict)
    labels: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    sharing: Mapping[str, int] = field(default_factory=dict)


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
        if "labels" in result.settings:
            labelled.append(result.settings["prediction"])
        labelled += as_names(keys.get("by"))  # strata are labels, even if they are numbers
        groups = dict(self._people(protected, keys, filled)) if protected else {}
        for group, people in result._people_compared().items():
            if people:
                groups[label_text(group)] = min(people, groups.get(label_text(group), people))
        labels = {name: self._people([name], keys) for name in labelled if name in present}
        given, reference = as_names(result.settings.get("given")), result.settings.get("reference")
        if not (given and protected):
            return Headcount(groups, labels)
        table = self._table([*protected, *given], keys, filled)
        return Headcount(groups, labels, _sharing(table, protected, given, filled, reference))

    def _people(self, names: list[str], keys: Mapping[str, Any], filled: str | None = None) -> dict[str, int]:
        if (
            question := repr((names, filled, [keys.get(key) for key in (*_TABLE_KEYS, "threshold")]))
        ) not in self._known:
            table = self._table(names, keys, filled)
            cells, examples = table.cells(names)
            self._known[question] = _by_label(table, names, examples, np.bincount(cells, _counts(table, filled)))
        return self._known[question]

    def _table(self, names: list[str], keys: Mapping[str, Any], filled: str | None) -> Table:
        table_options = {key: keys[key] for key in _TABLE_KEYS if keys.get(key) is not None}
        if filled is not None and filled not in names and keys.get("threshold") is not None:
            table_options["thresholds"] = {filled: keys["threshold"]}
        return load_table(self.data, [names, filled], **table_options)


def _counts(table: Table, filled: str | None) -> FloatArray:
    return table.counts if filled is None else np.where(table[filled].blank, 0, table.counts)


def _labels(table: Table, names: list[str], examples: IntArray) -> Iterable[tuple[Any, ...]]:
    return zip(*(map(table[name].label, table[name].values[examples].tolist()) for name in names), strict=True)


def _by_label(table: Table, names: list[str], examples: IntArray, people: NDArray[Any]) -> dict[str, int]:
    sizes = zip(_labels(table, names, examples), people, strict=True)
    return {label_text(label): int(size) for label, size in sizes if None not in label}


def _sharing(
    table: Table, protected: list[str], given: list[str], filled: str | None, reference: Label
) -> dict[str, int]:
    """For each group, its people in strata that hold the reference group, or that group's people there if fewer."""
    (group, examples), (stratum, _), counts = table.cells(protected), table.cells(given), _counts(table, filled)
    members = {label_text(reference), *label_text(reference).split(" + ")}
    is_reference = np.array([label_text(label) in members for label in _labels(table, protected, examples)])
    references = np.bincount(stratum, counts * is_reference[group])[stratum]
    pair, pairs = table.cells([*protected, *given])
    own = np.bincount(group, counts * (references > 0))
    theirs = np.bincount(group[pairs], references[pairs] * (np.bincount(pair, counts) > 0))
    return _by_label(table, protected, examples, np.minimum(own, theirs))
