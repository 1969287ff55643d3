"""Intersections that nobody is in. They are listed with a count of 0, and no verdict rests on them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from causalfair.core.inference import Estimate
from causalfair.core.limits import MAX_GROUPS
from causalfair.core.protocols import Label
from causalfair.core.results import Result
from causalfair.inputs.tables import Table
from causalfair.inputs.tables.groups import is_unknown, observed_groups

NOBODY = "nobody is in this group"
_MOST_INTERSECTIONS = 4 * MAX_GROUPS  # past this, the empty ones would bury the others


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class WithEmptyGroups(Result):
    """An empty intersection still names its labels, so a report treats it as being as small as the rarest of them."""

    _empty_groups: Mapping[Label, int] = field(default_factory=dict)

    def _people_compared(self) -> dict[Label, int]:
        return dict(self._empty_groups)


def empty_intersections(table: Table, names: Sequence[str]) -> dict[Label, int]:
    """Each combination of the columns' known labels that nobody has, with the people who have its rarest label."""
    if len(names) < 2:
        return {}
    people = []
    for name in names:
        codes, labels = table[name].codes()
        sizes = zip(labels, np.bincount(codes, table.counts).tolist(), strict=True)
        people.append({label: round(size) for label, size in sizes if label is not None and not is_unknown(label)})
    if math.prod(map(len, people)) > _MOST_INTERSECTIONS:
        return {}
    observed = set(observed_groups(table, list(names))[1])
    return {
        group: min(sizes[label] for sizes, label in zip(people, group, strict=True))
        for group in product(*people)
        if group not in observed
    }


def empty_rows(groups: Iterable[Label], terms: Sequence[str]) -> list[Estimate]:
    return [Estimate.undefined(term, group, NOBODY, count=0) for group in groups for term in terms]
