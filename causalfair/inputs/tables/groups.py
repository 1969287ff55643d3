"""Protected groups, and which of them are compared with which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalfair.core.arrays import BoolArray, IntArray
from causalfair.core.errors import DataError, listing, suggestion
from causalfair.core.limits import MAX_GROUPS
from causalfair.core.protocols import GroupChoice, Label, Names
from causalfair.core.wording import joined, label_text
from causalfair.inputs.tables.columns import find_label, spelling
from causalfair.inputs.tables.names import as_names
from causalfair.inputs.tables.table import Table
from causalfair.inputs.tables.totals import refuse_totals

# Words that say nothing of a person's group. `None`, `NA` and `Other` can be real answers, and are not among them.
_UNKNOWN = re.compile(
    r"unknown|undisclosed|unspecified|unreported|missing|refused|declined|no (answer|response)"
    r"|not (known|stated|specified|provided|reported|disclosed|recorded|given|available)"
    r"|(i )?(declined?|prefer(s|red)? not|(choose|chose) not|(do|did) not wish) to "
    r"(say|state|answer|disclose|specify|(self[- ])?identify)"
)


@dataclass(frozen=True, eq=False)
class Groups:
    """Each cell's position in `labels` (-1 if blank), and the positions of the reference and focal groups."""

    columns: tuple[str, ...]
    codes: IntArray
    labels: tuple[Label, ...]
    reference: int
    focal: tuple[int, ...]
    unknown: BoolArray | None = None  # the cells that are blank because their label says that the group is not known

    @property
    def reference_label(self) -> Label:
        return self.labels[self.reference]

    def compared(self, focal: int) -> BoolArray:
        """The cells of one focal group and of the reference group."""
        return np.asarray((self.codes == focal) | (self.codes == self.reference))

    def unused(self, *, others: bool = True) -> dict[str, BoolArray]:
        """For `Table.rows`: cells with a blank group and, with `others`, those of groups not compared."""
        names = joined(self.columns, "or")
        reasons = {} if self.unknown is None else {f"unknown {names}": self.unknown}
        reasons[f"blank {names}"] = self.codes < 0
        if others:
            reasons["in neither group compared"] = ~np.isin(self.codes, [self.reference, *self.focal])
        return reasons


def find_groups(table: Table, protected: Names, focal: GroupChoice = None, reference: GroupChoice = None) -> Groups:
    """Resolve the groups to compare. Call it before excluding anything, since sizes choose the reference.

    The default reference is the largest group that is not focal, and by default every other group is focal.
    A list pools its groups into one, labelled `a + b`. A label such as `Unknown` counts as blank unless it is named.
    """
    names = as_names(protected)
    if not names:
        raise DataError("protected= must name the column, or columns, that hold the groups.")
    codes, labels = observed_groups(table, names)
    chosen = {
        role: _positions(role, given, labels, names)
        for role, given in (("focal", focal), ("reference", reference))
        if given is not None
    }
    if shared := set(chosen.get("focal", [])) & set(chosen.get("reference", [])):
        raise DataError(f"Group {labels[min(shared)]!r} is both focal and reference. Give it one role.")

    leader = np.arange(len(labels))
    named = {member for members in chosen.values() for member in members}
    unknown = [place for place, label in enumerate(labels) if is_unknown(label) and place not in named]
    if len(labels) - len(unknown) < 2:
        raise DataError(
            f"Without {listing(labels[place] for place in unknown)}, which is no known group, fewer than two groups "
            "are left. To compare it all the same, name it with focal=."
        )
    for members in chosen.values():
        leader[members] = members[0]
        if len(members) > 1:
            labels[members[0]] = " + ".join(label_text(labels[member]) for member in members)
    kept = np.unique(np.delete(leader, unknown))
    renumbered = np.searchsorted(kept, leader)
    renumbered[unknown] = -1
    unknown_cells = np.isin(codes, unknown) if unknown else None
    codes = np.append(renumbered, -1).astype(np.int32)[codes]
    position = {role: int(renumbered[members[0]]) for role, members in chosen.items()}
    if len(kept) < 2:
        raise DataError("focal= or reference= pools every group, which leaves none to compare it with.")

    sizes = np.bincount(codes + 1, table.counts)[1:]
    if "focal" in position:
        sizes[position["focal"]] = -1
    base = position.get("reference", int(np.argmax(sizes)))
    others = [position["focal"]] if "focal" in position else [group for group in range(len(kept)) if group != base]
    return Groups(tuple(names), codes, tuple(labels[group] for group in kept), base, tuple(others), unknown_cells)


def is_unknown(label: Label) -> bool:
    parts = label if isinstance(label, tuple) else (label,)
    return any(isinstance(part, str) and _UNKNOWN.fullmatch(spelling(part)) for part in parts)


def observed_groups(table: Table, names: list[str]) -> tuple[IntArray, list[Label]]:
    for name in names:
        refuse_totals(table[name])
    cells, examples = table.cells(names)
    known = ~np.any([np.isnan(table[name].values[examples]) for name in names], axis=0)
    where = f"Column {names[0]!r} has" if len(names) == 1 else f"Columns {joined(map(repr, names))} have"
    if known.sum() > MAX_GROUPS:
        raise DataError(
            f"{where} {known.sum():,} different values, and at most {MAX_GROUPS} groups can be compared. "
            "If it is an id, name another protected column; if it is a quantity such as age, put it in bands."
        )
    rows = [tuple(table[name].label(table[name].values[cell]) for name in names) for cell in examples[known]]
    labels: list[Label] = [row if len(names) > 1 else row[0] for row in rows]
    if len(labels) < 2:
        found = f"only one group, {labels[0]!r}" if labels else "no group: every row is blank"
        raise DataError(f"{where} {found}. A comparison needs at least two groups.")
    return np.where(known, np.cumsum(known) - 1, -1).astype(np.int32)[cells], labels


def _positions(role: str, given: Any, labels: list[Label], names: list[str]) -> list[int]:
    """The groups that a keyword names. A file has no tuples, so a flat list can be one intersection."""
    is_pool = isinstance(given, list | set | frozenset | np.ndarray) or (isinstance(given, tuple) and len(names) == 1)
    wanted = list(given) if is_pool else [given]
    if len(names) > 1 and is_pool and find_label(wanted, labels) is not None:
        wanted = [wanted]
    if not wanted:
        raise DataError(f"{role}= is an empty list. Name at least one group, or leave it out.")
    return sorted({group_position(role, label, labels, names) for label in wanted})


def group_position(role: str, label: object, labels: Sequence[Label], names: Sequence[str]) -> int:
    """Where a user's label stands among the groups. An intersection may be written `Female / Black`."""
    position = find_label(label, labels)
    if position is None:
        position = find_label(label, [label_text(known) for known in labels])
    if position is None:
        raise DataError(f"{role}={label!r} is not a group of {joined(map(repr, names))}. {suggestion(label, labels)}")
    return position
