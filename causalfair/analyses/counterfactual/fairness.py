"""Would a model's answer for a person change, had they been in another group?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.counterfactual.comparison import MOST_AFFECTED, Comparison, SwapAudit
from causalfair.analyses.counterfactual.fitting import FittedModel, fit_structural_model
from causalfair.analyses.counterfactual.invariance import unequal_correlations
from causalfair.analyses.counterfactual.latent_inputs import LatentPredictor
from causalfair.analyses.counterfactual.logarithms import LogPredictor
from causalfair.analyses.counterfactual.model import StructuralModel
from causalfair.analyses.counterfactual.numbers import Noise
from causalfair.analyses.counterfactual.options import FitOptions
from causalfair.analyses.counterfactual.reasons import assumed_reason, disagreement, measured_reason, rows_needed
from causalfair.analyses.counterfactual.shifts import World
from causalfair.analyses.counterfactual.swaps import Swaps
from causalfair.analyses.declaration import GRAPH_LIMIT, InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import Offer
from causalfair.core import plotting
from causalfair.core.errors import GraphError, check_choice
from causalfair.core.findings import Findings
from causalfair.core.inference import (
    Estimate,
    Judgement,
    Unit,
    check_flag,
    judge,
    number_tolerance,
    rate_tolerance,
)
from causalfair.core.keywords import Form, refuse_keywords
from causalfair.core.protocols import GraphLike, GroupChoice, Learner, Model, Names, Positive, Scale, TableLike, Target
from causalfair.core.public import public
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import joined, label_text, number
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import load_graph_table, require_observed
from causalfair.inputs.predictors import Predictions, Predictor
from causalfair.inputs.tables import TableOptions, as_names, binary, column_names, find_groups, select_columns
from causalfair.inputs.tables.encoding import as_numbers
from causalfair.inputs.tables.frames import require_names
from causalfair.methods.dependence.missing_arrows import forgotten_arrow
from causalfair.methods.ignorability import SelectionAnalysis, ignorability
from causalfair.methods.paths.selection_weights import check_selection_weights
from causalfair.methods.scales import Scaled, exponentiated

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CRITERION = "counterfactual_fairness"
# Of alpha, for each test that can veto a pass. The shifts are bounded as well, so a true graph need seldom be vetoed.
_VETO_SHARE = 0.2


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CounterfactualFairness(Result):
    """What `counterfactual_fairness` returns.

    `selection` is the graph's verdict on ignorability for the model's inputs, if it reads any but the group.
    """

    selection: SelectionAnalysis | None
    _affected: pd.DataFrame

    @public
    def most_affected(self, rows: int = 10) -> pd.DataFrame:
        """The rows whose answer moves most, by position in the table.

        Parameters
        ----------
        rows
            How many to give. At most 1,000 are kept.
        """
        return self._affected.head(rows).copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """The shifts and the flip rate, with their intervals."""
        shown = self._table[self._table["term"] != "mean_shift_percent"]
        return plotting.forest(shown.dropna(subset="estimate").head(24), ax)


def _lacks(offer: Offer) -> str:
    if offer.audit.model is None:
        return "a causal graph and the fitted model itself, which an analyst can supply from Python"
    return ""


@analysis(
    "Would the same person be treated differently in another group?",
    Topic.COUNTERFACTUALS,
    in_audit=InAudit(
        lacks=_lacks,
        takes_tolerance=True,
        forms={"inputs": Form.COLUMNS, "indicators": Form.COLUMNS, "selection_weights": Form.COLUMN},
    ),
    reporting=Reporting(is_main=True, limit=GRAPH_LIMIT),
)
def counterfactual_fairness(
    model: Model,
    data: TableLike,
    *,
    graph: GraphLike | StructuralModel,
    protected: Names,
    resolving: Names = (),
    threshold: float | None = None,
    scale: Scale = "linear",
    inputs: Names = None,
    indicators: Names = None,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    target: Target = "all",
    positive: Positive = None,
    favourable: bool = True,
    noise: Noise = "auto",
    selection_weights: str | None = None,
    learner: Learner | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> CounterfactualFairness:
    """How far a model's score moves, and how often its decision flips, when each person's group is swapped.

    `mean_shift` is the mean score as focal minus that as reference, over the `target`'s people. The verdict rests on
    `flip_rate` for decisions, and else on `mean_abs_shift`. Paths through `resolving` nodes are not counted.

    Mechanisms are fitted as by `fit_structural_model`, unless `graph` is a declared `StructuralModel`.
    Intervals include the error of that fit, and are checked against the total effect on the
    model's answers, which needs no mechanisms and is a floor under any coupling. A pass also needs the data to bound
    the effect of the arrows that the graph omits.

    The graph must be right. Where selection breaks ignorability, the fit is wrong and cannot clear a model: pass the
    population's rows, or `selection_weights`.

    Parameters
    ----------
    model
        A fitted scikit-learn estimator or pipeline, or a function from a DataFrame to one value a row. Its answer for a
        person must not depend on the other rows.
    graph
        The causal graph, among whose observed nodes are the model's inputs; or a `StructuralModel`.
    inputs
        The columns that the model reads, in order, if it was fitted without their names.
        A function's are found by trial.
    indicators
        For a model that reads a latent node, the children from which that is inferred. The model then gets the
        `posterior` of the fitted model given as `graph`, or else of one fitted to these rows, for each person as they
        are and as they would be.
    target
        Whose shifts are averaged: those of the focal group, of the reference group, or all.
    positive
        The model's class that counts as yes, or several. 0/1, booleans, yes/no and true/false need none.
    noise
        What a number keeps in a counterfactual: its "additive" noise, or its "quantile". With "auto", additive noise is
        rescaled as far as its spread differs with the parents, and the quantile is kept where its shape does.
    selection_weights
        The column of inverse chances of selection, which multiplies `weights`.
    learner
        A scikit-learn estimator or pipeline in place of the default models of the mechanisms and of the total effect.

    Returns
    -------
    CounterfactualFairness
        The shifts, the verdict, and the `most_affected` rows.

    Examples
    --------
    >>> import causalfair as cf
    >>> from scipy import stats
    >>> world = cf.StructuralModel({"group": stats.bernoulli(0.5), "score": cf.Additive(lambda group: group)})
    >>> rows = world.sample(500)
    >>> result = cf.counterfactual_fairness(lambda rows: rows["score"], rows, graph=world.graph, protected="group")
    >>> print(result.verdicts["counterfactual_fairness"])
    violated
    """
    findings = Findings(alpha)
    check_flag("favourable", favourable)
    check_choice("target", target, ("all", "focal", "reference"))
    declared = graph if isinstance(graph, StructuralModel) and not isinstance(graph, FittedModel) else None
    if declared:
        unused = {"noise": None if noise == "auto" else noise, "indicators": indicators}
        refuse_keywords(unused, "a declared model has its own mechanisms")
    drawn = graph.graph if isinstance(graph, StructuralModel) else as_graph(graph)
    sources = require_observed(drawn, protected)
    resolved = require_observed(drawn, resolving)
    options = FitOptions(noise, learner, seed, table_options.get("missing") or {}, sources, for_audit=True)
    frame = select_columns(data, column_names(data))
    predictor: Predictor
    if measures := as_names(indicators):
        fitted = graph
        if not isinstance(fitted, StructuralModel):
            fitted = fit_structural_model(frame, drawn, noise=noise, learner=learner, seed=seed, **table_options)
        predictor = LatentPredictor(model, fitted, measures, positive=positive, threshold=threshold, inputs=inputs)
    else:
        predictor = Predictor(model, positive=positive, threshold=threshold, inputs=inputs)
    read = _nodes_read(predictor, frame, graph.drawn_graph if isinstance(graph, FittedModel) else drawn)
    frame, table_options = _with_selection_weights(frame, selection_weights, table_options)
    table, described = load_graph_table(frame, drawn, seed=seed, **table_options)
    groups = find_groups(table, sources, focal, reference)
    world = World.of(declared or FittedModel(table, described, options), sources, resolved, read)
    relevant = {*sources, *read, *world.structure.graph.ancestors(read)}
    # Fitting comes first, while little else takes memory.
    couplings = [f"{node} {world.structure.mechanisms[node].coupling}" for node in world.moved]
    people = Swaps.of(select_columns(frame, [name for name in frame.columns if name in relevant]), table, groups, seed)
    answers = people.answers(predictor, Swaps.factual)
    audited = Scaled.of(people.as_table(), answers.scores, "score", scale, is_rate=answers.decisions is not None)
    if scale == "log":
        predictor, answers = LogPredictor(predictor), Predictions(audited.values, None)
    limit = _tolerance(tolerance, people, answers, audited)
    repaired = described.without_selection() if selection_weights else described
    refuted = {}
    if isinstance(world.structure, FittedModel):
        refuted = unequal_correlations(world.structure, table, groups, relevant - set(resolved), alpha * _VETO_SHARE)
    audit = SwapAudit(
        predictor, people, answers, world, repaired, read, resolved, target, options, alpha, limit, refuted
    )
    comparisons = [audit.compare(group) for group in groups.focal]
    checks = [check for comparison in comparisons for check in comparison.checks]
    remarks = [disagreement(check) for check in checks if not check["agree"]]
    remarks += refuted.values()
    remarks += _add_selected_fits(
        audit, comparisons, [node for node in drawn.selection if node not in described.selection]
    )

    estimates = [estimate for comparison in comparisons for estimate in comparison.estimates]
    if audited.is_log:
        shifts = [each for each in estimates if each.term == "mean_shift"]
        estimates += [exponentiated(each, "mean_shift_percent", Unit.PERCENT) for each in shifts]
        remarks += audited.in_percent(estimates, "mean_shift")
    covariates = [name for name in read if name not in sources]
    selection = ignorability(described, sources, covariates) if covariates else None
    judgement = _judge(findings, audit, estimates, favourable, audited.shown_name)
    if world.is_fitted and not selection_weights and (path := _broken_by(described, selection, world.moved)):
        _withhold_for_selection(findings, path)
    elif not refuted:  # more rows cannot mend a wrong coupling
        findings.reasons[_CRITERION] += rows_needed(judgement)
    _test_missing_arrows(findings, audit, described, sorted(relevant))
    for group, reason in refuted.items():
        findings.withhold_pass(_CRITERION, reason, [groups.labels[group]])
    return CounterfactualFairness(
        analysis="counterfactual_fairness",
        title="Counterfactual fairness",
        **estimate_fields(
            (each.in_unit(Unit.SHARE) if each.term == "flip_rate" else each for each in estimates), alpha
        ),
        **findings.fields(),
        remarks=tuple(remarks),
        assumptions=_assumptions(audit, couplings, bool(selection_weights)),
        **table.provenance(
            groups.unused(), notes=[] if answers.decisions is None else [f"Decisions follow {predictor.rule}."]
        ),
        details={"The mechanisms against the total effect": pd.DataFrame(checks)} if checks else {},
        settings={
            "protected": sources,
            "reference": groups.reference_label,
            "resolving": resolved,
            "inputs": read,
            **({"indicators": measures} if measures else {}),
            "target": target,
            "threshold": threshold,
            **({"scale": scale} if audited.is_log else {}),
            "noise": noise,
            "alpha": alpha,
            "tolerance": limit,
            "ignorability": selection and selection.verdicts["ignorability"],
        },
        selection=selection,
        _affected=_worst_first([each.affected for each in comparisons if each.affected is not None]),
    )


def _nodes_read(predictor: Predictor, frame: pd.DataFrame, graph: CausalGraph) -> tuple[str, ...]:
    """A column under a latent node's name was worked out from others, so the graph cannot vouch for it."""
    read = predictor.nodes_read(frame, [*graph.observed, *graph.latent])
    if latent := [node for node in read if node in graph.latent]:
        raise GraphError(
            f"The model reads {latent[0]!r}, which is latent. With a graph or a fitted model, name the children from "
            "which it is inferred in indicators=. If it is measured, do not mark it [latent]."
        )
    return read


def _with_selection_weights(
    data: pd.DataFrame, name: str | None, table_options: TableOptions
) -> tuple[pd.DataFrame, TableOptions]:
    """The table and its options, with inverse chances of selection multiplied into any sampling weights."""
    weights = table_options.get("weights")
    if name is None:
        return data, table_options
    require_names(list(data.columns), [name, *as_names(weights)])
    inverse_chances = as_numbers(data[name])
    check_selection_weights(inverse_chances, name)
    if weights is None:
        return data, table_options | {"weights": name}
    product = as_numbers(data[weights]) * inverse_chances
    return data.assign(**{f"{weights} times {name}": product}), table_options | {"weights": f"{weights} times {name}"}


def _tolerance(tolerance: float | None, people: Swaps, answers: Predictions, audited: Scaled) -> float:
    if audited.is_log:
        return audited.tolerance(tolerance, people.as_table(), np.ones(len(audited.values), dtype=bool))
    if answers.decisions is None:
        return number_tolerance(tolerance, people.as_table(), answers.scores)
    return rate_tolerance(tolerance, float(np.average(answers.decisions, weights=people.mass)))


def _judge(
    findings: Findings, audit: SwapAudit, estimates: Sequence[Estimate], favourable: bool, score: str
) -> Judgement:
    term = "mean_abs_shift" if audit.answers.decisions is None else "flip_rate"
    sizes = [each for each in estimates if each.term == term]
    judgement = judge(sizes, tolerance=audit.tolerance, alpha=audit.alpha, nonnegative=True)
    if audit.by_graph:
        reason = assumed_reason(judgement, audit.sources, score)
    else:
        reference = audit.people.groups.reference_label
        reason = measured_reason(judgement, estimates, reference, favourable, audit.alpha, score)
    findings.state(_CRITERION, judgement.verdict, reason, judgement.by_group)
    return judgement


def _withhold_for_selection(findings: Findings, path: str) -> None:
    findings.withhold_pass(_CRITERION, findings.reasons[_CRITERION])
    findings.reasons[_CRITERION] += (
        f" These figures rest on mechanisms fitted to selected rows, and selection breaks ignorability ({path}). "
        "They cannot clear the model: a pass here shows only demographic parity on these rows, and a truly fair "
        "model need not pass."
    )


def _test_missing_arrows(findings: Findings, audit: SwapAudit, graph: CausalGraph, nodes: Sequence[str]) -> None:
    """Withhold a pass if one of the nodes depends on the group where the graph says that it does not."""
    if not findings.has_pass(_CRITERION) and not audit.by_graph:
        return
    alpha = audit.alpha * _VETO_SHARE
    if failure := forgotten_arrow(
        audit.people.table, graph, audit.sources, nodes, alpha=alpha, seed=audit.options.seed
    ):
        reason = f"The graph would clear this, but the data contradict it. {failure}"
        findings.withhold_pass(_CRITERION, reason)
        if audit.by_graph:
            findings.reasons[_CRITERION] = reason


def _add_selected_fits(audit: SwapAudit, comparisons: Sequence[Comparison], marks: Sequence[str]) -> list[str]:
    """On a population table, add the shift that the selected rows alone would give. Returns the remarks on it."""
    if not marks or not audit.world.is_fitted:
        return []
    table = audit.people.table
    is_selected = np.all([binary(table, mark) == 1 for mark in marks], axis=0)
    selected = FittedModel(table.take(is_selected), audit.graph, audit.options)
    remarks = []
    for group, comparison in zip(audit.people.groups.focal, comparisons, strict=True):
        if (shift := comparison.estimates[0]).defined:
            naive = audit.if_fitted_on_selected(selected, group)
            comparison.estimates.append(naive)
            remarks.append(
                f"The mechanisms were fitted on the population. Fitted on the selected rows alone, they would give "
                f"{label_text(shift.group)} a mean shift of {number(naive.value)}, not {number(shift.value)}."
            )
    return remarks


def _assumptions(audit: SwapAudit, couplings: Sequence[str], reweighted: bool) -> tuple[str, ...]:
    assumptions = [f"The graph is right, and the model reads only {joined(audit.read, most=40) or 'nothing'}."]
    if couplings:
        assumptions.append(f"In the other group, {'; '.join(couplings)}. Data cannot test this.")
    if couplings and audit.total_effect is None:
        assumptions.append("The mechanisms are right. The effect that would check them is not identified.")
    if reweighted:
        assumptions.append("Everyone could have been selected, and the weights undo the selection.")
    return tuple(assumptions)


def _worst_first(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    if not parts:
        return pd.DataFrame(columns=["group", "row", "score", "score_if_swapped", "shift"])
    ordered = pd.concat(parts).sort_values("shift", key=lambda shift: -shift.abs(), kind="stable")
    return ordered.head(MOST_AFFECTED).reset_index(drop=True)


def _broken_by(graph: CausalGraph, selection: SelectionAnalysis | None, moved: Sequence[str]) -> str:
    """A path by which selection breaks ignorability or distorts a mechanism; empty if there is none."""
    if not graph.selection:
        return ""
    if opened := [path for path in (selection.open_paths if selection else ()) if path.colliders]:
        return str(opened[0])
    parents = graph.latent_projection().parents
    paths = (
        path
        for node in moved
        for path in graph.open_paths(node, graph.selection, set(parents(node)) - set(graph.selection), 1)
    )
    return str(next(paths, ""))
