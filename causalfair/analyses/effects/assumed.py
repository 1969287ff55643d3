"""An assumption is no finding: a pass that rests on missing arrows stands only if the data bound what they omit."""

from dataclasses import replace

from causalfair.analyses.effects.design import Design
from causalfair.analyses.effects.plan import Plan
from causalfair.analyses.effects.terms import OTHER_VERSION
from causalfair.core.errors import NotIdentifiedError
from causalfair.core.inference import Estimate
from causalfair.methods.dependence.statements import separation
from causalfair.methods.paths.identification import Identification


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


def with_arrows(design: Design, plan: Plan, term: str, arrows: list[tuple[str, str]]) -> list[Estimate]:
    """Every group's estimates of a term in both versions, under the graph with these arrows drawn."""
    found = design.found
    graph = found.graph.with_edges(arrows)
    fuller = Identification(graph, found.protected, found.outcome)
    labels = plan.labels if term == "unfair" else None
    if labels is not None:
        direct = {(found.protected, found.outcome)} & set(arrows)
        labels = replace(labels, graph=graph, listed=None if labels.listed is None else labels.listed | direct)
    is_interventional = plan.method == "interventional" and labels is not None
    try:
        plan = Plan.of(
            fuller, labels, "interventional" if is_interventional else "auto", design.target, by_mediator=False
        )
    except NotIdentifiedError as error:
        return [Estimate.undefined(term, design.groups.labels[group], str(error)) for group in design.groups.focal]
    plan = plan.only((term, OTHER_VERSION[term]))
    design = replace(design, found=fuller)
    return [each for group in design.groups.focal for each in plan.estimates(design, group).estimates]
