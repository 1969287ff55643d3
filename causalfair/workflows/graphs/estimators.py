"""Telling from the graphs alone which of them lead `path_effects` to the same estimator."""

from collections.abc import Hashable
from contextlib import suppress
from itertools import groupby

from causalfair.analyses.effects.terms import contrasts
from causalfair.core.errors import GraphError, NotIdentifiedError
from causalfair.core.protocols import Names, Paths
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.graph.declaration import Nodes
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels


def estimator(graph: CausalGraph, protected: Nodes, outcome: str, unfair: Paths, resolving: Names) -> Hashable | None:
    """What the default method holds equal and sets for each term; None if the graph identifies nothing to judge."""
    found = Identification(graph.merged(protected), protected[0], outcome)
    labels = Labels.of(graph, protected, outcome, unfair, resolving)
    try:
        terms = contrasts(found, None if labels is None else labels.unfair_children(found.children), by_mediator=False)
        if asked := terms.get("unfair", terms["direct"])[0]:
            found.assignment(asked)
    except NotIdentifiedError:
        return None
    means = [
        None if first == second else (_mean(found, first), _mean(found, second)) for first, second in terms.values()
    ]
    return found.baseline, *means


def _mean(found: Identification, focal_children: frozenset[str]) -> Hashable:
    """Nodes in a row that see the same group are one step, within which their order does not matter."""
    try:
        sees = dict(zip(found.descendants, found.assignment(focal_children), strict=True))
    except NotIdentifiedError:
        return None
    return tuple((is_focal, frozenset(step)) for is_focal, step in groupby(sees, key=sees.__getitem__))


def paths_in(graph: CausalGraph, paths: list[Nodes], outcome: str) -> list[Nodes]:
    """Those of the labelled paths that this graph has. One that it lacks carries no effect."""
    kept = []
    for path in paths:
        with suppress(GraphError):
            if graph.require_paths([path]) and (path[-1] == outcome or path[-1] in graph.ancestors(outcome)):
                kept.append(path)
    return kept
