"""The graph that follows from the columns' roles alone."""

from collections.abc import Sequence
from itertools import combinations, product

from causalfair.core.errors import GraphError
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import Names, Tiers
from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, UNORDERED, Declaration, Nodes
from causalfair.inputs.graph.tiers import as_tiers, mark_tiers, tier_numbers
from causalfair.inputs.tables import as_names


def standard_model(
    protected: Names, outcome: str | None, confounders: Names, mediators: Tiers, tiers: Tiers
) -> Declaration:
    """Each tier causes all the later ones, and bidirected edges join the nodes within it."""
    groups, ends = as_names(protected), as_names(outcome if isinstance(outcome, str) else None)
    if not groups or not isinstance(outcome, str | None):
        raise GraphError("A graph from roles needs the names of the protected column and of the outcome.")
    if tiers is None:
        baseline, steps = as_names(confounders), _in_steps(mediators)
    else:
        refuse_keywords({"confounders": confounders, "mediators": mediators}, "tiers= gives every column its role")
        baseline, steps = _split(as_tiers(tiers), groups, outcome)
    between = [name for step in steps for name in step]
    _require_one_role({"protected": groups, "the outcome": ends, "a confounder": baseline, "a mediator": between})
    ordered = as_tiers([[*groups, *baseline], *steps, ends])
    declared = Declaration()
    mark_tiers(declared, ordered)
    for name in groups:
        declared.add_node(name, {"exposure": None})
    for name in ends:
        declared.add_node(name, {"outcome": None})
    for earlier, later in combinations(ordered, 2):
        for cause, effect in product(earlier, later):
            declared.add_edge(cause, DIRECTED, effect)
    for position, tier in enumerate(ordered):
        for one, other in combinations(tier, 2):
            declared.add_edge(one, BIDIRECTED, other, {UNORDERED: None} if position else None)
    return declared


def _in_steps(mediators: Tiers) -> list[Nodes]:
    """Plain names make one tier, and lists of names a tier each."""
    items = [mediators] if isinstance(mediators, str) else list(() if mediators is None else mediators)
    names = [item for item in items if isinstance(item, str)]
    return as_tiers([names] if len(names) == len(items) else items)


def _split(tiers: Sequence[Nodes], groups: Sequence[str], outcome: str | None) -> tuple[list[str], list[Nodes]]:
    """The confounders, and the mediators' tiers."""
    if tiers and tiers[-1] == (outcome,):
        tiers = tiers[:-1]
    numbers = tier_numbers(tiers)
    if outcome in numbers:
        raise GraphError(f"The outcome {outcome!r} must be alone in the last tier.")
    if absent := [name for name in groups if name not in numbers]:
        raise GraphError(f"No tier holds {absent[0]!r}. Its tier parts the confounders from the mediators.")
    start = min(numbers[name] for name in groups)
    if any(numbers[name] > start for name in groups):
        raise GraphError("The protected columns are set together, so they must share a tier.")
    return [name for tier in tiers[:start] for name in tier if name not in groups], list(tiers[start:])


def _require_one_role(roles: dict[str, list[str]]) -> None:
    for (one, names), (other, others) in combinations(roles.items(), 2):
        if both := [name for name in names if name in others]:
            raise GraphError(f"{both[0]!r} is both {one} and {other}. Give it one role.")
