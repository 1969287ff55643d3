"""Roles in place of a graph, and the terms that an unknown order among mediators rules out."""

from causalfair.core.errors import DataError, NotIdentifiedError
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import GraphLike, Model, Names, Tiers
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels


def graph_or_roles(
    graph: GraphLike | None, protected: Names, outcome: str | Model, confounders: Names, mediators: Tiers
) -> CausalGraph:
    if graph is not None:
        refuse_keywords({"confounders": confounders, "mediators": mediators}, "the graph already says what causes what")
        return as_graph(graph)
    if confounders is None and mediators is None:
        raise DataError("Paths need graph=, or in its place confounders= and mediators=.")
    return CausalGraph.from_roles(protected, outcome if isinstance(outcome, str) else None, confounders, mediators)


def is_order_known(graph: CausalGraph, found: Identification) -> bool:
    """Each mediator's share of the indirect effect depends on their order."""
    return not any(node in found.on_paths for pair in (*graph.unordered, *graph.unoriented) for node in pair)


def require_order(graph: CausalGraph, found: Identification, labels: Labels | None, method: str) -> None:
    """Refuse what would tell apart two mediators of which either may cause the other."""
    named = set() if labels is None else {*labels.resolving, *labels.first_nodes}.union(*(labels.listed or ()))
    for one, other in graph.unordered:
        if one in found.on_paths and (method == "linear" or (one in named) != (other in named)):
            what = "Each path's effect" if method == "linear" else "The unfair effect"
            raise NotIdentifiedError(
                f"{what} depends on whether {one} causes {other} or the reverse, which is not given. Draw a graph, or "
                f"order the mediators, as in [[{one!r}], [{other!r}]]."
            )
