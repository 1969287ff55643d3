"""Reading each person's probability of being in each group."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, places
from causalfair.core.errors import DataError, listing
from causalfair.core.protocols import GroupChoice, Label
from causalfair.core.wording import count_of, label_text
from causalfair.inputs.tables import Table, numbers
from causalfair.inputs.tables.groups import group_position

_ROUNDING_A_COLUMN = 0.005 + 1e-9  # of probabilities that are written with two decimals


@dataclass(frozen=True, eq=False)
class Memberships:
    """`chances` has a row for each of the `labels`, and a column for each cell, which is NaN where they are blank."""

    labels: tuple[Label, ...]
    chances: FloatArray
    reference: int
    focal: tuple[int, ...]

    @property
    def blank(self) -> BoolArray:
        return np.asarray(np.isnan(self.chances[0]))


def probability_columns(probabilities: Mapping[Label, str], column: str) -> list[str]:
    """The columns that `probabilities` names."""
    if not isinstance(probabilities, Mapping) or len(probabilities) < 2:
        raise DataError(
            "probabilities= maps each of two or more groups to its column, as in {'Black': 'p_black', 'White': "
            "'p_white'}. They must add up to 1, so give everyone else a column too."
        )
    names = list(probabilities.values())
    if not all(isinstance(name, str | int) for name in [*names, column]) or len({*names, column}) <= len(names):
        raise DataError("Each group in probabilities= needs a column of its own, by name, and column= another.")
    return names


def read_memberships(
    table: Table, probabilities: Mapping[Label, str], focal: GroupChoice, reference: GroupChoice
) -> Memberships:
    """As for labelled groups, a list pools its groups, and the default reference is the largest that is not focal."""
    labels = list(probabilities)
    chances = _checked(table, list(probabilities.values()))
    chosen = {
        role: _positions(role, given, labels)
        for role, given in (("focal", focal), ("reference", reference))
        if given is not None
    }
    if shared := set(chosen.get("focal", [])) & set(chosen.get("reference", [])):
        raise DataError(f"Group {labels[min(shared)]!r} is both focal and reference. Give it one role.")
    named = {member for members in chosen.values() for member in members}
    pools = sorted([*chosen.values(), *([place] for place in range(len(labels)) if place not in named)])
    if len(pools) < 2:
        raise DataError("focal= or reference= pools every group, which leaves none to compare it with.")
    if len(pools) < len(labels):
        chances = np.array([chances[pool].sum(axis=0) for pool in pools])
        labels = [
            labels[pool[0]] if len(pool) == 1 else " + ".join(label_text(labels[at]) for at in pool) for pool in pools
        ]
    known = places(~np.isnan(chances[0]))
    sizes = chances[:, known] @ table.counts[known]
    if "focal" in chosen:
        sizes[pools.index(chosen["focal"])] = -1
    base = pools.index(chosen["reference"]) if "reference" in chosen else int(sizes.argmax())
    others = [pools.index(chosen["focal"])] if "focal" in chosen else [at for at in range(len(pools)) if at != base]
    return Memberships(tuple(labels), chances, base, tuple(others))


def _positions(role: str, given: GroupChoice, labels: list[Label]) -> list[int]:
    wanted = given if isinstance(given, list) else [given]
    if not wanted:
        raise DataError(f"{role}= is an empty list. Name at least one group, or leave it out.")
    return sorted({group_position(role, label, labels, ["probabilities"]) for label in wanted})


def _checked(table: Table, names: list[str]) -> FloatArray:
    """The probabilities, without what rounding has done to their sum. A row with any blank is blank throughout."""
    chances = np.array([numbers(table[name]) for name in names])
    for name, own in zip(names, chances, strict=True):
        if ((own < 0) | (own > 1 + _ROUNDING_A_COLUMN)).any():
            raise DataError(
                f"Column {name!r} must hold probabilities, from 0 to 1, but runs from {np.nanmin(own):g} to "
                f"{np.nanmax(own):g}. Divide percentages by 100, and name codes for unknown in missing=."
            )
    totals = chances.sum(axis=0)
    if np.isnan(totals).all():
        raise DataError(f"No row has a probability in each of {listing(names)}.")
    if (is_off := np.abs(totals - 1) > _ROUNDING_A_COLUMN * len(names)).any():
        raise DataError(
            f"The probabilities in {listing(names)} must add up to 1, but do not in "
            f"{count_of(table.people(is_off), 'row')}, where they add up to {totals[is_off].mean():.3g} on average. "
            "Give every group a column, with one for all others, and leave a row blank where they are unknown."
        )
    chances /= totals
    return chances
