"""Telling from the graphs alone which of them lead `path_effects` to the same estimator."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from causalfair.analyses.effects.assumed import omitted_arrows
from causalfair.analyses.effects.terms import contrasts
from causalfair.core.errors import GraphError, NotIdentifiedError
from causalfair.core.protocols import Names, Paths
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.graph.declaration import Nodes
from causalfair.methods.dependence.statements import separation
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels


def estimator(graph: CausalGraph, protected: Nodes, outcome: str, unfair: Paths, resolving: Names) -> Hashable | None:
    """All that the default method's estimates and verdicts take from a graph; None if it identifies nothing."""
    found = Identification(graph.merged(protected), protected[0], outcome)
    labels = Labels.of(graph, protected, outcome, unfair, resolving)
    terms = _terms(found, labels)
    if terms is None:
        return None
    # A pass is checked with the omitted arrows drawn, and by tests of the missing ones.
    checks: list[Hashable] = []
    for term in ("direct", "indirect" if labels is None else "unfair"):
        arrows = omitted_arrows(found, term, is_model=False)
        if terms[term] is not None:
            arrows = [arrow for arrow in arrows if arrow == (found.protected, outcome)]
        fuller = Identification(found.graph.with_edges(arrows), found.protected, outcome)
        drawn = _terms(fuller, labels and replace(labels, graph=fuller.graph)) if arrows else {}
        checks += [frozenset(arrows), fuller.baseline, None if drawn is None else tuple(drawn.values())]
    causes = [node for node in (outcome, *graph.ancestors(outcome)) if node in graph.observed]
    tested = frozenset(separation(graph, source, node) for source in protected for node in causes if node != source)
    return found.baseline, *terms.values(), *checks, tested


def _terms(found: Identification, labels: Labels | None) -> dict[str, Hashable] | None:
    """Each term's two means, or None for a term that is assumed to be zero."""
    try:
        terms = contrasts(found, None if labels is None else labels.unfair_children(found.children), by_mediator=False)
        if asked := terms.get("unfair", terms["direct"])[0]:
            found.assignment(asked)
    except NotIdentifiedError:
        return None
    return {
        term: None if first == second else (_mean(found, first), _mean(found, second))
        for term, (first, second) in terms.items()
    }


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
