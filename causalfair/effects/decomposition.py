"""`path_effects`: how much of a gap runs along which paths."""

from typing import Any, Unpack

import numpy as np

from causalfair.arrays import BoolArray
from causalfair.checks.dependence import measure_dependence
from causalfair.checks.markov import forgotten_arrow
from causalfair.checks.results import CORRELATION_TOLERANCE
from causalfair.effects import remarks
from causalfair.effects.bounds import WitnessBounds, as_one
from causalfair.effects.design import Design
from causalfair.effects.identification import Identification
from causalfair.effects.labels import Labels
from causalfair.effects.linear import check_linear, linear_terms
from causalfair.effects.results import PathEffects
from causalfair.effects.terms import contrasts
from causalfair.errors import GraphError, NotIdentifiedError, check_choice
from causalfair.findings import Findings
from causalfair.graph import CausalGraph, Independence, as_graph
from causalfair.graph.tables import load_graph_table, require_observed
from causalfair.inference import Estimate, Verdict, check_flag, column_tolerance
from causalfair.predictors import Predictor
from causalfair.results import tabulate
from causalfair.tables import (
    Column,
    Names,
    Positive,
    Reading,
    Table,
    column_names,
    design_columns,
    find_groups,
    select_columns,
)
from causalfair.tables.decisions import decision_rule
from causalfair.tables.roles import audited_values
from causalfair.wording import quantity_of

_CRITERIA = {"direct_effect": "direct", "path_specific_fairness": "unfair"}


def path_effects(
    data: Any,
    *,
    graph: Any,
    protected: Names,
    outcome: Any,
    unfair: Any = None,
    resolving: Names = None,
    target: str = "all",
    method: str = "auto",
    interactions: bool = False,
    by_mediator: bool = True,
    focal: Any = None,
    reference: Any = None,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    learner: Any = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> PathEffects:
    """Split the gap in `outcome` into direct, indirect and spurious parts, and into unfair and fair ones.

    `direct` sets the focal group on the edge into the outcome and leaves the mediators as in the reference group;
    `direct_at_focal` leaves them as in the focal group. `unfair` lists paths such as "a -> m -> y"; or every path
    through a `resolving` node is fair. The shares `via_<mediator>` add up to `indirect`. `outcome` is a node, or a
    fitted model whose inputs are nodes. The graph must be right, and NotIdentifiedError says where it is not enough.

    `method="linear"` gives each path's effect even past a recanting witness, with `interactions` between the group
    and the mediators in the outcome if asked, and the Oaxaca-Blinder split. `"bounds"` bounds a binary witness.
    """
    findings = Findings(alpha)
    check_choice("target", target, ("all", "focal", "reference"))
    check_choice("method", method, ("auto", "linear", "bounds"))
    check_flag("favourable", favourable)
    model, is_model = as_graph(graph), not isinstance(outcome, str)
    sources = require_observed(model, protected)
    if is_model:
        predictor = Predictor(outcome, positive=positive, threshold=threshold)
        data, model, outcome = _with_predictions(data, model, predictor, reading)
        positive = threshold = None
    require_observed(model, outcome)
    if not sources or outcome in sources:
        raise GraphError("protected= and outcome= must name different nodes of the graph.")
    cuts = None if threshold is None else {outcome: threshold}
    table, model = load_graph_table(data, model, thresholds=cuts, seed=seed, **reading)
    found = Identification(model.merged(sources), sources[0], outcome)
    labels = Labels.of(model, sources, outcome, unfair, resolving)
    bounds = _identify(found, labels, method)
    terms = contrasts(
        found, labels.unfair_children(found.children) if labels and method == "auto" else None, by_mediator
    )

    groups = find_groups(table, sources, focal, reference)
    values, is_rate = audited_values(table, outcome, positive, threshold)
    known = ~np.isnan(values)
    selective = _missing_selectively(table, ~known, found, sources, seed)
    design = Design(table, groups, values, found, is_rate, target, learner, seed)
    estimates, decomposed, kept = list[Estimate](), [], None
    for group in groups.focal:
        label, (part, is_focal, own) = groups.labels[group], design.pair(group)
        if selective or is_focal.all() or not is_focal.any():
            names = ["observed_gap", "spurious", *terms, *(["unfair", "unfair_at_focal"] if labels else [])]
            estimates += [
                Estimate.undefined(name, label, selective or "a group has no known outcome")
                for name in dict.fromkeys(names)
            ]
        elif method == "linear":
            estimates += linear_terms(
                part, is_focal, own, found, labels, label, target=target, interactions=interactions
            )
        else:
            kept = design.decomposition(label, part, is_focal, own)
            estimates += kept.estimates(terms)
            decomposed.append(group)
            estimates += bounds.terms(part, is_focal, own, label, target=target, seed=seed) if bounds else []

    limit = column_tolerance(tolerance, table, values, groups.codes >= 0, is_rate=is_rate, name=outcome)
    quantity = quantity_of(outcome, rate=is_rate, threshold=threshold)
    for criterion, term in list(_CRITERIA.items())[: 1 + bool(labels)]:
        route = "by the direct path alone" if term == "direct" else "along the unfair paths"
        findings.judge_gaps(
            criterion,
            _versions(estimates, term),
            tolerance=limit,
            reference=groups.reference_label,
            rate=is_rate,
            describe=lambda _, route=route: (f"{route}, {quantity}", favourable),  # type: ignore[misc]
        )
        relied_on = [*([] if is_model else [outcome]), *(model.ancestors(outcome) if term == "unfair" else [])]
        if findings.verdicts[criterion] == Verdict.SATISFIED and (
            failure := forgotten_arrow(table, model, sources, relied_on, alpha=alpha, seed=seed)
        ):
            findings.state(
                criterion, Verdict.INCONCLUSIVE, f"The graph would clear this, but the data contradict it. {failure}"
            )
    settings: dict[str, Any] = {"protected": sources, "outcome": outcome, "reference": groups.reference_label}
    settings |= {"target": target, "method": method, "quantity": quantity, "is_rate": is_rate, "favourable": favourable}
    return PathEffects(
        analysis="path_effects",
        title=f"Paths to {outcome}",
        _table=tabulate(estimates, alpha),
        **findings.fields(),
        remarks=tuple(remarks.remarks(estimates, found, groups.reference_label, is_rate, alpha)),
        assumptions=remarks.assumptions(found, method, target, groups.reference_label),
        **table.provenance({**groups.unused(), f"blank {outcome}": ~known}, notes=decision_rule(outcome, threshold)),
        settings={**settings, "threshold": threshold, "alpha": alpha, "tolerance": limit},
        _found=found,
        _labels=labels,
        _design=design,
        _decomposed=decomposed,
        _last=kept,
        _estimates=estimates,
    )


def _identify(found: Identification, labels: Labels | None, method: str) -> WitnessBounds | None:
    """Refuse unless the effect that was asked for can be had: the labelled one, or else the direct one."""
    if method == "linear":
        check_linear(found)
    elif method == "bounds":
        if labels is None:
            raise NotIdentifiedError("method='bounds' is for labelled paths. Pass unfair= or resolving=.")
        return WitnessBounds(found, labels)
    elif asked := labels.unfair_children(found.children) if labels else {found.outcome} & set(found.children):
        found.assignment(asked)
    return None


def _with_predictions(
    data: Any, graph: CausalGraph, predictor: Predictor, reading: Reading
) -> tuple[Any, CausalGraph, str]:
    """The table and the graph with the model's output as a further column and node."""
    known = column_names(data)
    graph.require_columns(known)
    frame = select_columns(
        data, [*graph.observed, *(node for node in graph.selection if node in known), *design_columns(reading)]
    )
    inputs = predictor.nodes_read(data, graph.observed)
    answers, name = predictor.predict(data), "prediction"
    while name in graph or name in frame:
        name = f"model_{name}"
    frame = frame.assign(**{name: answers.scores if predictor.threshold is None else answers.decisions})
    return frame, graph.with_edges([(node, name) for node in inputs], [name]), name


def _missing_selectively(
    table: Table, blank: BoolArray, found: Identification, sources: tuple[str, ...], seed: int
) -> str:
    """Why the known outcomes cannot stand for the rest, if their being known follows from the group's effects."""
    if not blank.any() or blank.all():
        return ""
    mark = Column(found.outcome, blank.astype(float), "binary", (0, 1))
    given = (*sources, *(name for name in found.baseline if not table[name].blank.any()))
    others = [node for node in found.graph.observed if node not in (*given, *found.baseline, found.outcome)]
    statements = [Independence(node, found.outcome, given) for node in others]
    for each in measure_dependence(table.with_only([*table.columns.values(), mark]), statements, seed=seed):
        if each.is_shown(0.001 / len(others), 2 * CORRELATION_TOLERANCE):
            return f"outcomes are missing selectively, depending on {each.statement.x}"
    return ""


def _versions(estimates: list[Estimate], term: str) -> list[Estimate]:
    """Both versions of a term for every group; where it has only bounds, their value nearest to zero."""
    names, found = (term, f"{term}_at_focal"), {(each.term, each.group): each for each in estimates}
    bounded = [
        as_one(name, low, found[f"{name}_high", group])
        for name in names
        for (own, group), low in found.items()
        if own == f"{name}_low"
    ]
    return [*bounded, *(each for each in estimates if each.term in names)]
