"""Which sets of covariates identify an effect by adjustment."""

from typing import get_args

from causalfair.core.errors import GraphError, NotIdentifiedError, check_choice, listing
from causalfair.core.protocols import Effect
from causalfair.inputs.graph.base import BaseGraph
from causalfair.inputs.graph.declaration import Nodes
from causalfair.inputs.graph.listings import Listing
from causalfair.inputs.graph.paths import OpenPaths
from causalfair.inputs.graph.separators import minimal_separators, smallest_first
from causalfair.inputs.graph.structure import Structure


def adjustment_sets(
    graph: BaseGraph, structure: Structure, exposure: Nodes, outcome: Nodes, effect: Effect, limit: int | None
) -> Listing[Nodes]:
    """Apply the complete adjustment criterion to the covariates together with the selection nodes."""
    check_choice("effect", effect, get_args(Effect.__value__))
    _check_ends(graph, exposure, outcome)
    if effect == "total":
        cut, forbidden = _total(structure, exposure, outcome)
        place = "lies on or after a causal path between them"
    else:
        cut, forbidden = _direct(structure, exposure, outcome)
        place = "is caused by the outcome"
    refusal = f"No adjustment set is valid for the {effect} effect of {listing(exposure)} on {listing(outcome)}"
    adjusted = [node for node in graph.adjusted if node not in (*exposure, *outcome, *graph.selection)]
    if clash := [node for node in graph.selection if node in forbidden]:
        raise NotIdentifiedError(
            f"{refusal}: the selection node {clash[0]!r} {place}. It needs rows from before the selection."
        )
    if clash := [node for node in adjusted if node in forbidden or node in graph.latent]:
        reason = place if clash[0] in forbidden else "is latent"
        raise NotIdentifiedError(f"{refusal}: {clash[0]!r} is marked adjusted, but {reason}. Remove that mark.")
    allowed = set(graph.observed) - forbidden
    fixed = {*adjusted, *graph.selection}
    sets = smallest_first(minimal_separators(cut, exposure, outcome, fixed, allowed), adjusted, limit)
    if not sets:
        # If any allowed set separates, the allowed ancestors do, so a path that they leave open shows why none does.
        ancestors = cut.with_ancestors([*exposure, *outcome, *fixed])
        best = {*adjusted, *(ancestors & allowed)} - {*exposure, *outcome}
        path = next(iter(OpenPaths(cut, exposure, outcome, best | fixed)))
        held = f" with {listing(sorted(best))} held equal" if best else ""
        raise NotIdentifiedError(
            f"{refusal}: the path {path} stays open{held}, and no other choice closes every path. "
            "Measure a variable that blocks it."
        )
    return sets


def _check_ends(graph: BaseGraph, exposure: Nodes, outcome: Nodes) -> None:
    if not exposure or not outcome:
        raise GraphError("Adjustment needs an exposure and an outcome. Pass them, or mark them in the graph.")
    if both := sorted(set(exposure) & set(outcome)):
        raise GraphError(f"{both[0]!r} is both the exposure and the outcome. Name two different nodes.")
    if unseen := [node for node in (*exposure, *outcome) if node not in graph.observed]:
        raise NotIdentifiedError(
            f"{unseen[0]!r} is a latent or selection node, so no adjustment can measure an effect of it or on "
            "it. Name an observed node."
        )


def _total(structure: Structure, exposure: Nodes, outcome: Nodes) -> tuple[Structure, set[str]]:
    """The graph without each causal path's first edge, and the nodes on or after those paths."""
    intervened = structure.without_edges(structure.directed.in_edges(exposure))
    causal = (intervened.with_descendants(exposure) - set(exposure)) & intervened.with_ancestors(outcome)
    first_edges = [(cause, effect) for cause, effect in structure.directed.out_edges(exposure) if effect in causal]
    return structure.without_edges(first_edges), intervened.with_descendants(causal)


def _direct(structure: Structure, exposure: Nodes, outcome: Nodes) -> tuple[Structure, set[str]]:
    """The graph without the direct edges, and the outcome's descendants."""
    direct_edges = [(cause, effect) for cause, effect in structure.directed.out_edges(exposure) if effect in outcome]
    return structure.without_edges(direct_edges), structure.with_descendants(outcome) - set(outcome)
