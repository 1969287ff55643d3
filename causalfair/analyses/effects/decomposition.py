"""`path_effects`: how much of a gap runs along which paths."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack, get_args

import numpy as np

from causalfair.analyses.declaration import GRAPH_LIMIT, FollowUp, InAudit, Reporting, Topic, analysis
from causalfair.analyses.effects import remarks
from causalfair.analyses.effects.design import Design
from causalfair.analyses.effects.in_audit import (
    CRITERION_WORDS,
    GLOSSARY,
    NEXT_STEPS,
    PARTS,
    PICTURE,
    TERM_WORDS,
    end_paths_at_model_or_column,
    lacks_end_node,
    path_criteria,
)
from causalfair.analyses.effects.percents import with_percents
from causalfair.analyses.effects.plan import Method, Plan
from causalfair.analyses.effects.population import load_population
from causalfair.analyses.effects.results import PathEffects
from causalfair.analyses.effects.roles import graph_or_roles, is_order_known, require_order
from causalfair.analyses.effects.verdicts import PathVerdicts
from causalfair.core.arrays import BoolArray
from causalfair.core.errors import DataError, GraphError, check_choice
from causalfair.core.inference import Estimate, Unit, check_alpha, check_flag
from causalfair.core.inference.blanks import bands, selective_outcomes
from causalfair.core.keywords import Form
from causalfair.core.protocols import (
    GraphLike,
    GroupChoice,
    Learner,
    Model,
    Names,
    Paths,
    Positive,
    Scale,
    TableLike,
    Target,
    Tiers,
)
from causalfair.core.results import estimate_fields
from causalfair.core.wording import quantity_of
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.graph.tables import require_observed
from causalfair.inputs.predictors import Predictor
from causalfair.inputs.tables import (
    Groups,
    Table,
    TableOptions,
    as_names,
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
from causalfair.methods.scales import Scaled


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
        forms={"selection_weights": Form.COLUMN},
        follow_ups={
            "by": FollowUp("Where does the direct effect arise?", str, Reporting(criterion_words=CRITERION_WORDS)),
            "sensitivity": FollowUp("Could something unmeasured explain the direct effect?"),
        },
    ),
    reporting=Reporting(
        is_main=True,
        picture=PICTURE,
        parts=PARTS,
        next_steps=NEXT_STEPS,
        glossary=GLOSSARY,
        limit=GRAPH_LIMIT,
        criterion_words=CRITERION_WORDS,
        term_words=TERM_WORDS,
        figures="graph first",
    ),
)
def path_effects(
    data: TableLike,
    *,
    graph: GraphLike | None = None,
    protected: Names,
    outcome: str | Model,
    confounders: Names = None,
    mediators: Tiers = None,
    unfair: Paths = None,
    resolving: Names = None,
    target: Target = "all",
    method: Method = "auto",
    interactions: bool = False,
    by_mediator: bool = True,
    selection_weights: str | None = None,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    threshold: float | None = None,
    scale: Scale = "linear",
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

    Where selection into the data hides the population's effects, those that can be had for the people in the data are
    given, as `direct_among_selected` and the like. With rows of the unselected, or `selection_weights`, the effects are
    the population's.

    Parameters
    ----------
    outcome
        The node at which the paths end, or a fitted model whose inputs are nodes.
    unfair
        The unfair paths, each like 'sex -> job -> pay'. An edge out of the group, such as 'sex -> job', stands for
        all the paths that start with it. All others are fair.
    method
        "auto" assumes no form for the mechanisms. The others also answer past a recanting witness. "interventional"
        gives the effect that would be left if the resolving nodes were spread as in the reference group. "linear"
        gives each path's effect, and the Oaxaca-Blinder split. "bounds" bounds the unfair effect past a binary witness.
    interactions
        With method="linear", let each mediator's slope in the outcome differ by group.
    by_mediator
        Also split `indirect` into the shares `via_<mediator>`, which takes further models. They need the mediators'
        order.
    selection_weights
        The column that holds 1 over each row's chance of selection into the data. It multiplies any `weights`.

    Returns
    -------
    PathEffects
        The terms of each focal group, with the verdicts `direct_effect` and `path_specific_fairness`. With no paths
        labelled, the second is `indirect_effect`. `tidy()` also has `mean_focal` and `mean_reference`, whose difference
        is `total`, and for a yes/no outcome each effect's `_ratio` and `_odds_ratio`. On logarithms each has its
        `_percent`.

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
    check_choice("method", method, get_args(Method.__value__))
    check_flag("favourable", favourable)
    if interactions and method != "linear":
        raise DataError("interactions=True is for method='linear'. The default method allows for them anyway.")
    model = graph_or_roles(graph, protected, outcome, confounders, mediators)
    is_model = not isinstance(outcome, str)
    sources = require_observed(model, protected)
    if not isinstance(outcome, str):
        predictor = Predictor(outcome, positive=positive, threshold=threshold)
        data, model, outcome = _with_predictions(
            data, model, predictor, [*design_columns(table_options), *as_names(selection_weights)]
        )
        positive = threshold = None
    require_observed(model, outcome)
    if not sources or outcome in sources:
        raise GraphError("protected= and outcome= must name different nodes of the graph.")
    cuts = None if threshold is None else {outcome: threshold}
    groups_in = partial(find_groups, protected=sources, focal=focal, reference=reference)
    population = load_population(
        data, model, selection_weights, groups_in, thresholds=cuts, learner=learner, seed=seed, **table_options
    )
    table, model, groups = population.table, population.graph, population.groups
    found = Identification(model.merged(sources), sources[0], outcome)
    labels = Labels.of(model, sources, outcome, unfair, resolving)
    require_order(model, found, labels, method)
    plan = Plan.of(found, labels, method, target, by_mediator=by_mediator and is_order_known(model, found))
    plan.require_identified()

    amounts, is_rate = audited_values(table, outcome, positive, threshold)
    audited = Scaled.of(table, amounts, outcome, scale, is_rate=is_rate)
    known = ~np.isnan(amounts)
    selective = _why_selective(table, known, found, groups, sources)
    left_out = population.unrepresented, population.refusals
    design = Design(table, groups, audited.values, found, is_rate, target, learner, seed, selective, *left_out)
    estimates: list[Estimate] = []
    decomposed: list[int] = []
    last_decomposition = None
    for group in groups.focal:
        effects = plan.estimates(design, group, interactions=interactions)
        estimates += with_percents(effects.estimates, audited)
        if effects.direct is not None:
            decomposed.append(group)
            last_decomposition = effects.direct

    estimates = [each.in_unit(Unit.of_gap(is_rate)) if each.unit == Unit.OWN else each for each in estimates]
    compared = np.isin(groups.codes, [groups.reference, *groups.focal])
    limit = audited.tolerance(tolerance, table, compared)
    quantity = quantity_of(audited.shown_name, rate=is_rate, threshold=threshold)
    findings = PathVerdicts(design, plan, model, sources, is_model, limit, quantity, favourable).judge(estimates, alpha)
    settings: dict[str, Any] = {"protected": sources, "outcome": outcome, "reference": groups.reference_label}
    settings |= {"target": target, "method": method, "quantity": quantity, "is_rate": is_rate, "favourable": favourable}
    if audited.is_log:
        settings["scale"] = scale
    return PathEffects(
        analysis="path_effects",
        title=f"Paths to {audited.shown_name}",
        **estimate_fields(estimates, alpha),
        **findings.fields(),
        remarks=tuple(remarks.remarks(estimates, plan, groups.reference_label, is_rate, alpha)),
        assumptions=remarks.assumptions(plan, target, groups.reference_label, population.assumption),
        **table.provenance({**groups.unused(), f"blank {outcome}": ~known}, notes=decision_rule(outcome, threshold)),
        settings={**settings, "threshold": threshold, "alpha": alpha, "tolerance": limit},
        _plan=plan,
        _design=plan.direct_design(design),
        _decomposed=decomposed,
        _last=last_decomposition,
        _estimates=estimates,
    )


def _with_predictions(
    data: TableLike, graph: CausalGraph, predictor: Predictor, also: Sequence[str]
) -> tuple[TableLike, CausalGraph, str]:
    """The table and the graph with the model's output as a further column and node."""
    known = column_names(data)
    graph.require_columns(known)
    frame = select_columns(data, [*graph.observed, *(node for node in graph.selection if node in known), *also])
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
