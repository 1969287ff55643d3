"""Tiers: what a user knows of the order in which things happen."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from causalfair.core.errors import GraphError, listing, suggestion
from causalfair.core.protocols import Tiers
from causalfair.inputs.graph.declaration import TIER, Declaration, Nodes
from causalfair.inputs.tables import as_names


def as_tiers(tiers: Tiers) -> list[Nodes]:
    """Each tier's names, sorted. A name by itself is a tier of one."""
    if isinstance(tiers, str | set | frozenset | Mapping) or not isinstance(tiers, Iterable):
        raise GraphError("tiers= takes lists of columns, earliest first, as in [['age', 'sex'], ['job'], ['pay']].")
    found = [tuple(sorted(as_names(tier), key=str)) for tier in tiers]
    seen: dict[str, int] = {}
    for number, tier in enumerate(found, 1):
        for name in tier:
            if not isinstance(name, str):
                raise GraphError(f"Tier {number} holds {name!r}. A graph's nodes are text, so rename that column.")
            if seen.setdefault(name, number) != number:
                raise GraphError(f"{name!r} is in tier {seen[name]} and in tier {number}. Keep it in one.")
    return [tier for tier in found if tier]


def tier_numbers(tiers: Sequence[Nodes]) -> dict[str, int]:
    return {name: number for number, tier in enumerate(tiers, 1) for name in tier}


def require_one_tier_each(tiers: Sequence[Nodes], names: Collection[str], kind: str, otherwise: str = "") -> None:
    """The tiers must hold these names and no others. `kind` says what they are, and `otherwise` how to omit one."""
    numbers = tier_numbers(tiers)
    for name, number in numbers.items():
        if name not in names:
            raise GraphError(f"Tier {number} names {name!r}, which is no {kind}. {suggestion(name, names)}")
    if left := [name for name in names if name not in numbers]:
        raise GraphError(f"No tier holds {listing(left)}. Put each {kind} in one{otherwise}.")


def mark_tiers(declared: Declaration, tiers: Sequence[Nodes]) -> None:
    for name, number in tier_numbers(tiers).items():
        declared.add_node(name, {TIER: str(number)})
