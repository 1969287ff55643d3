"""Which sets of covariates identify an effect by adjustment."""

from typing import TYPE_CHECKING

from causalfair.core.errors import GraphError, NotIdentifiedError, check_choice, listing
from causalfair.inputs.graph.listings import Listing

if TYPE_CHECKING:
    from causalfair.inputs.graph.graph import CausalGraph

Nodes = tuple[str, ...]


def adjustment_sets(
    graph: "CausalGraph", exposure: Nodes, outcome: Nodes, effect: str, limit: int | None
) -> Listing[Nodes]:
    """Apply the complete adjustment criterion to the covariates together with the selection nodes."""
    check_choice("effect", effect, ("total", "direct"))
    _check_ends(graph, exposure, outcome)
    cut, forbidden = (_total if effect == "total" else _direct)(graph, exposure, outcome)
    refusal = f"No adjustment set is valid for the {effect} effect of {listing(exposure)} on {listing(outcome)}"
    adjusted = [node for node in graph.adjusted if node not in (*exposure, *outcome, *graph.selection)]
    place = "lies on or after a causal path between them" if effect == "total" else "is caused by the outcome"
    if clash := [node for node in graph.selection if node in forbidden]:
        raise NotIdentifiedError(
            f"{refusal}: the selection node {clash[0]!r} {place}. It needs rows from before the selection."
        )
    if clash := [node for node in adjusted if node in forbidden or node in graph.latent]:
        reason = place if clash[0] in forbidden else "is latent"
        raise NotIdentifiedError(f"{refusal}: {clash[0]!r} is marked adjusted, but {reason}. Remove that mark.")
    allowed = [node for node in graph.observed if node not in forbidden]
    sets = cut.separators(exposure, outcome, include=adjusted, among=allowed, limit=limit)
    if not sets:
        ancestors = set(cut.ancestors([*exposure, *outcome, *adjusted, *graph.selection]))
        best = {*adjusted, *ancestors.intersection(allowed)} - {*exposure, *outcome}
        path = cut.open_paths(exposure, outcome, best, limit=1)[0]
        held = f" with {listing(sorted(best))} held equal" if best else ""
        raise NotIdentifiedError(
            f"{refusal}: the path {path} stays open{held}, and no other choice closes every path. "
            "Measure a variable that blocks it."
        )
    return sets


def _check_ends(graph: "CausalGraph", exposure: Nodes, outcome: Nodes) -> None:
    if not exposure or not outcome:
        raise GraphError("Adjustment needs an exposure and an outcome. Pass them, or mark them in the graph.")
    if both := sorted(set(exposure) & set(outcome)):
        raise GraphError(f"{both[0]!r} is both the exposure and the outcome. Name two different nodes.")
    if unseen := [node for node in (*exposure, *outcome) if node not in graph.observed]:
        raise NotIdentifiedError(
            f"{unseen[0]!r} is a latent or selection node, so no adjustment can measure an effect of it or on "
            "it. Name an observed node."
        )


def _total(graph: "CausalGraph", exposure: Nodes, outcome: Nodes) -> tuple["CausalGraph", set[str]]:
    """The graph without each causal path's first edge, and the nodes on or after those paths."""
    intervened = graph.without_edges([edge for edge in graph.edges if edge[1] in exposure])
    causal = set(intervened.descendants(exposure)) & {*outcome, *intervened.ancestors(outcome)}
    first_edges = [edge for edge in graph.edges if edge[0] in exposure and edge[1] in causal]
    return graph.without_edges(first_edges), {*causal, *intervened.descendants(causal)}


def _direct(graph: "CausalGraph", exposure: Nodes, outcome: Nodes) -> tuple["CausalGraph", set[str]]:
    """The graph without the direct edges, and the outcome's descendants."""
    direct_edges = [edge for edge in graph.edges if edge[0] in exposure and edge[1] in outcome]
    return graph.without_edges(direct_edges), set(graph.descendants(outcome))
