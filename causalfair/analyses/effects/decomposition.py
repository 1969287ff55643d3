"""`path_effects`: how much of a gap runs along which paths."""

from typing import Any, Literal, Unpack, get_args

import numpy as np

from causalfair.analyses.declaration import GRAPH_LIMIT, FollowUp, InAudit, Reporting, Topic, analysis
from causalfair.analyses.effects import remarks
from causalfair.analyses.effects.bounds import WitnessBounds
from causalfair.analyses.effects.design import Design, undefined_terms
from causalfair.analyses.effects.form import check_form
from causalfair.analyses.effects.in_audit import (
    CRITERION_WORDS,
    TERM_WORDS,
    end_paths_at_model_or_column,
    lacks_end_node,
    path_criteria,
)
from causalfair.analyses.effects.linear import check_linear, linear_terms
from causalfair.analyses.effects.results import PathEffects
from causalfair.analyses.effects.terms import contrasts
from causalfair.analyses.effects.verdicts import PathVerdicts
from causalfair.core.arrays import BoolArray
from causalfair.core.errors import DataError, GraphError, NotIdentifiedError, check_choice
from causalfair.core.inference import Estimate, Unit, check_alpha, check_flag, column_tolerance
from causalfair.core.inference.blanks import bands, selective_outcomes
from causalfair.core.protocols import GraphLike, GroupChoice, Learner, Model, Names, Paths, Positive, TableLike, Target
from causalfair.core.results import estimate_fields
from causalfair.core.wording import quantity_of
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import load_graph_table, require_observed
from causalfair.inputs.predictors import Predictor
from causalfair.inputs.tables import (
    Groups,
    Table,
    TableOptions,
    column_names,
    design_columns,
    find_groups,
    select_columns,
)
from causalfair.inputs.tables.decisions import decision_rule
from causalfair.inputs.tables.roles import audited_values
from causalfair.methods.learning import learn
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels

Method = Literal["auto", "linear", "bounds"]


@analysis(
    "By which paths does the gap arise?",
    Topic.PATHS,
    in_audit=InAudit(
        place=1,
        roles=end_paths_at_model_or_column,
        lacks=lacks_end_node,
        audits="outcome",
        takes_tolerance=True,
        positive_for="outcome",
        criteria=path_criteria,
        follow_ups={
            "by": FollowUp("Where does the direct effect arise?", str, Reporting(criterion_words=CRITERION_WORDS)),
            "sensitivity": FollowUp("Could something unmeasured explain the direct effect?"),
        },
    ),
    reporting=Reporting(
        is_main=True, limit=GRAPH_LIMIT, criterion_words=CRITERION_WORDS, term_words=TERM_WORDS, figures="graph first"
    ),
)
def path_effects(
    data: TableLike,
    *,
    graph: GraphLike,
    protected: Names,
    outcome: str | Model,
    unfair: Paths = None,
    resolving: Names = None,
    target: Target = "all",
    method: Method = "auto",
    interactions: bool = False,
    by_mediator: bool = True,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    learner: Learner | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> PathEffects:
    """Split the gap in `outcome` into direct, indirect and spurious parts, and into unfair and fair ones.

    `direct` sets the focal group on the edge into the outcome and leaves the mediators as in the reference group;
    `direct_at_focal` leaves them as in the focal group. `unfair` does the same for the paths that `unfair` or
    `resolving` label so. `spurious` is what the total effect leaves of the observed gap. The graph must be right, and
    `NotIdentifiedError` says where it is not enough.

    Parameters
    ----------
    outcome
        The node at which the paths end, or a fitted model whose inputs are nodes.
    method
        "auto" assumes no form for the mechanisms. "linear" gives each path's effect even past a recanting witness, and
        the Oaxaca-Blinder split. "bounds" bounds the unfair effect past a binary witness.
    interactions
        With method="linear", let each mediator's slope in the outcome differ by group.
    by_mediator
        Also split `indirect` into the shares `via_<mediator>`, which takes further models.

    Returns
    -------
    PathEffects
        The terms of each focal group, with the verdicts `direct_effect` and `path_specific_fairness`. With no paths
        labelled, the second is `indirect_effect`.

    Examples
    --------
    >>> import causalfair as cf
    >>> effects = cf.path_effects(
    ...     cf.load_dataset("berkeley"),
    ...     graph="gender -> department -> admitted; gender -> admitted",
    ...     protected="gender",
    ...     outcome="admitted",
    ...     counts="count",
    ... )
    >>> estimates = effects.tidy().set_index("term")["estimate"]
    >>> print(*(f"{term} {estimates[term]:+.3f}" for term in ("total", "direct", "indirect")))
    total -0.142 direct +0.071 indirect -0.213
    """
    check_alpha(alpha)
    check_choice("target", target, ("all", "focal", "reference"))
    check_choice("method", method, get_args(Method))
    check_flag("favourable", favourable)
    if interactions and method != "linear":
        raise DataError("interactions=True is for method='linear'. The default method allows for them anyway.")
    model = as_graph(graph)
    is_model = not isinstance(outcome, str)
    sources = require_observed(model, protected)
    if not isinstance(outcome, str):
        predictor = Predictor(outcome, positive=positive, threshold=threshold)
        data, model, outcome = _with_predictions(data, model, predictor, table_options)
        positive = threshold = None
    require_observed(model, outcome)
    if not sources or outcome in sources:
        raise GraphError("protected= and outcome= must name different nodes of the graph.")
    cuts = None if threshold is None else {outcome: threshold}
    table, model = load_graph_table(data, model, thresholds=cuts, seed=seed, **table_options)
    found = Identification(model.merged(sources), sources[0], outcome)
    labels = Labels.of(model, sources, outcome, unfair, resolving)
    bounds = _identify(found, labels, method)
    unfair_children = labels.unfair_children(found.children) if labels and method == "auto" else None
    terms = contrasts(found, unfair_children, by_mediator)

    groups = find_groups(table, sources, focal, reference)
    values, is_rate = audited_values(table, outcome, positive, threshold)
    known = ~np.isnan(values)
    selective = _why_selective(table, known, found, groups, sources)
    design = Design(table, groups, values, found, is_rate, target, learner, seed, selective)
    estimates: list[Estimate] = []
    decomposed: list[int] = []
    last_decomposition = None
    for group in groups.focal:
        label = groups.labels[group]
        if reason := design.why_undefined(group):
            estimates += undefined_terms([*terms, *(["unfair", "unfair_at_focal"] if labels else [])], label, reason)
        elif method == "linear":
            own = linear_terms(*design.pair(group), found, labels, label, target=target, interactions=interactions)
            estimates += design.with_blanks(check_form(own, design.decomposition(group), terms), group)
        else:
            own, last_decomposition = design.estimates(group, terms)
            estimates += own
            decomposed.append(group)
            if bounds is not None:
                estimates += design.with_blanks(
                    bounds.terms(*design.pair(group), label, target=target, seed=seed), group
                )

    estimates = [each.in_unit(Unit.of_gap(is_rate)) if each.unit == Unit.OWN else each for each in estimates]
    compared = np.isin(groups.codes, [groups.reference, *groups.focal])
    limit = column_tolerance(tolerance, table, values, compared, is_rate=is_rate, name=outcome)
    quantity = quantity_of(outcome, rate=is_rate, threshold=threshold)
    findings = PathVerdicts(design, labels, model, sources, is_model, limit, quantity, favourable).judge(
        estimates, alpha
    )
    settings: dict[str, Any] = {"protected": sources, "outcome": outcome, "reference": groups.reference_label}
    settings |= {"target": target, "method": method, "quantity": quantity, "is_rate": is_rate, "favourable": favourable}
    return PathEffects(
        analysis="path_effects",
        title=f"Paths to {outcome}",
        **estimate_fields(estimates, alpha),
        **findings.fields(),
        remarks=tuple(remarks.remarks(estimates, found, groups.reference_label, is_rate, alpha)),
        assumptions=remarks.assumptions(found, method, target, groups.reference_label),
        **table.provenance({**groups.unused(), f"blank {outcome}": ~known}, notes=decision_rule(outcome, threshold)),
        settings={**settings, "threshold": threshold, "alpha": alpha, "tolerance": limit},
        _found=found,
        _labels=labels,
        _design=design,
        _decomposed=decomposed,
        _last=last_decomposition,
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
    else:
        asked = labels.unfair_children(found.children) if labels else {found.outcome} & set(found.children)
        if asked:
            found.assignment(asked)
    return None


def _with_predictions(
    data: TableLike, graph: CausalGraph, predictor: Predictor, table_options: TableOptions
) -> tuple[TableLike, CausalGraph, str]:
    """The table and the graph with the model's output as a further column and node."""
    known = column_names(data)
    graph.require_columns(known)
    frame = select_columns(
        data, [*graph.observed, *(node for node in graph.selection if node in known), *design_columns(table_options)]
    )
    inputs = predictor.nodes_read(data, graph.observed)
    answers = predictor.predict(data)
    name = "prediction"
    while name in graph or name in frame:
        name = f"model_{name}"
    frame = frame.assign(**{name: answers.scores if predictor.threshold is None else answers.decisions})
    return frame, graph.with_edges([(node, name) for node in inputs], [name]), name


def _why_selective(
    table: Table, known: BoolArray, found: Identification, groups: Groups, sources: tuple[str, ...]
) -> str:
    """Outcomes may be recorded by the baseline, which is adjusted for, but not by the group or its effects."""
    compared = np.isin(groups.codes, [groups.reference, *groups.focal])
    if known[compared].all() or not known[compared].any():
        return ""
    strata = {"the group": groups.codes}
    for node in found.graph.observed:
        if node not in (*sources, *found.baseline, found.outcome):
            strata[node] = table[node].codes()[0] if table[node].levels else bands(table, table[node].values)
    baseline = [table[name] for name in found.baseline]
    expected = (
        learn(table, baseline, known, train=compared).predict([own.values for own in baseline]) if baseline else None
    )
    return selective_outcomes(table, known, compared, strata, expected)
