"""An assumption is no finding: a pass that rests on missing arrows stands only if the data bound what they omit."""

from dataclasses import replace

from causalfair.analyses.effects.design import Design
from causalfair.analyses.effects.terms import OTHER_VERSION, contrasts
from causalfair.core.errors import NotIdentifiedError
from causalfair.core.inference import Estimate
from causalfair.methods.dependence.statements import separation
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels


def omitted_arrows(found: Identification, term: str, *, is_model: bool) -> list[tuple[str, str]]:
    """The arrows that the graph leaves out and that could add to a term. A model's own inputs are known."""
    graph, protected, outcome = found.graph, found.protected, found.outcome
    arrows = []
    if not is_model and term != "indirect" and outcome not in found.children:
        arrows.append((protected, outcome))
    if term == "direct":
        return arrows
    causes = [node for node in graph.ancestors(outcome) if node in graph.observed and node not in (protected, outcome)]
    # An arrow into an ancestor of the group, or out of a descendant of the outcome, would close a cycle.
    earlier = set(graph.ancestors(protected))
    later = {outcome, *graph.descendants(outcome)}
    arrows += [(protected, node) for node in causes if node not in earlier and separation(graph, protected, node)]
    if not is_model:
        effects = [node for node in graph.descendants(protected) if node in graph.observed and node != protected]
        arrows += [(node, outcome) for node in effects if node not in later and node not in causes]
    return arrows


def with_arrows(design: Design, labels: Labels | None, term: str, arrows: list[tuple[str, str]]) -> list[Estimate]:
    """Both versions of a term for every group, under the graph with these arrows drawn."""
    found = design.found
    names = (term, OTHER_VERSION[term])
    graph = found.graph.with_edges(arrows)
    fuller = Identification(graph, found.protected, found.outcome)
    unfair = None
    try:
        if labels is not None and term == "unfair":
            direct = {(found.protected, found.outcome)} & set(arrows)
            listed = None if labels.listed is None else labels.listed | direct
            unfair = replace(labels, graph=graph, listed=listed).unfair_children(fuller.children)
    except NotIdentifiedError as error:
        return [Estimate.undefined(term, design.groups.labels[group], str(error)) for group in design.groups.focal]
    terms = {name: contrast for name, contrast in contrasts(fuller, unfair, False).items() if name in names}
    design = replace(design, found=fuller)
    return [each for group in design.groups.focal for each in design.estimates(group, terms)[0] if each.term in names]
