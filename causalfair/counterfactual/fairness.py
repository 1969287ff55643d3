"""Would a model's answer for a person change, had they been in another group?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from causalfair import plotting
from causalfair.arrays import FloatArray, Label
from causalfair.checks.markov import forgotten_arrow
from causalfair.counterfactual.fitting import HALVES, FittedModel, fit_options, half_samples
from causalfair.counterfactual.model import StructuralModel
from causalfair.counterfactual.swaps import Swaps
from causalfair.errors import check_choice
from causalfair.graph import CausalGraph, as_graph
from causalfair.graph.tables import load_graph_table, require_observed
from causalfair.inference import Estimate, Judgement, Verdict, check_alpha, check_flag, judge, pick_tolerance
from causalfair.predictors import Predictions, Predictor
from causalfair.progress import track
from causalfair.randomness import generator
from causalfair.results import Result, tabulate
from causalfair.selection.analysis import SelectionAnalysis, selection_analysis
from causalfair.tables import Names, Positive, Reading, Table, binary, column_names, find_groups, select_columns
from causalfair.wording import joined, label_text, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_REFIT_PEOPLE = 4_000
_MOST_AFFECTED = 1_000


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class CounterfactualFairness(Result):
    """`selection` is the graph's verdict on ignorability for the model's inputs, if it reads any but the group."""

    selection: SelectionAnalysis | None
    _affected: pd.DataFrame

    def most_affected(self, rows: int = 10) -> pd.DataFrame:
        """The rows whose answer moves most, by position in the table. At most 1,000 are kept."""
        return self._affected.head(rows).copy()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        return plotting.forest(self._table.dropna(subset="estimate").head(24), ax)


def counterfactual_fairness(
    model: Any,
    data: Any,
    *,
    graph: Any,
    protected: Names,
    resolving: Names = (),
    threshold: float | None = None,
    inputs: Names = None,
    focal: Any = None,
    reference: Any = None,
    target: str = "all",
    positive: Positive = None,
    favourable: bool = True,
    noise: str = "auto",
    selection_weights: str | None = None,
    learner: Any = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> CounterfactualFairness:
    """How far a model's score moves, and how often its decision flips, when each person's group is swapped.

    Mechanisms are fitted as by `fit_structural_model`, unless `graph` is a declared `StructuralModel`. Intervals
    include the error of that fit. Paths through `resolving` nodes are not counted. `mean_shift` is the score as
    focal minus the score as reference. Where selection breaks ignorability, the fit is wrong and cannot clear a
    model: pass the population's rows, or `selection_weights`, a column of inverse chances of selection.
    """
    check_alpha(alpha)
    check_flag("favourable", favourable)
    check_choice("target", target, ("all", "focal", "reference"))
    declared = graph if isinstance(graph, StructuralModel) and not isinstance(graph, FittedModel) else None
    drawn = graph.graph if isinstance(graph, StructuralModel) else as_graph(graph)
    sources, held = require_observed(drawn, protected), require_observed(drawn, resolving)
    predictor = Predictor(model, positive=positive, threshold=threshold, inputs=inputs)
    data = select_columns(data, column_names(data))
    reading = reading | {"weights": selection_weights} if selection_weights else reading
    table, described = load_graph_table(data, drawn, seed=seed, **reading)
    read = predictor.nodes_read(data, drawn.observed)
    groups = find_groups(table, sources, focal, reference)
    structure = declared or FittedModel(table, described, **fit_options(noise, learner, seed, reading))
    relevant = {*sources, *read, *structure.graph.ancestors(read)}
    frame = select_columns(data, [name for name in data if name in relevant])
    reached = structure.affected(sources, held)
    cut = structure.graph.without_edges(edge for edge in structure.graph.edges if edge[1] in held)
    moved = [node for node in reached if node in {*read, *cut.ancestors(read)}]
    held = (*held, *(node for node in reached if node not in moved))
    by_graph = not moved and not set(read) & set(sources)
    refits = _refits(structure, table, seed) if moved else []

    structure.check_mechanisms(moved, sources)
    couplings = [f"{node} {structure.mechanisms[node].coupling}" for node in moved]
    estimates, affected, remarks, spread = list[Estimate](), [], list[str](), 0.0
    for group in groups.focal:
        swaps, label = Swaps.of(frame, table, groups, group, target, seed), groups.labels[group]
        before, after = swaps.answers(predictor), swaps.answers(predictor, structure, held)
        spread = max(spread, swaps.sample.spread(before.scores))
        estimates += _terms(
            swaps, label, before, after, _fit_errors(predictor, swaps, structure, refits, held), by_graph
        )
        affected.append(_most_affected(swaps, label, before, after))
        if moved and not declared and (marks := [node for node in drawn.selection if node not in described.selection]):
            kept = table.take(np.all([binary(table, mark) == 1 for mark in marks], axis=0))
            estimates += _selected_fit(predictor, swaps, label, before, structure, kept, held, seed)
            remarks.append(
                f"The mechanisms were fitted on the population. Fitted on the selected rows alone, they would give "
                f"{label_text(label)} a mean shift of {number(estimates[-1].value)}, not {number(estimates[-4].value)}."
            )

    decides = before.decisions is not None
    del swaps, before, after
    term = "flip_rate" if decides else "mean_abs_shift"
    limit = pick_tolerance(tolerance, default=0.02 if decides else 0.05 * spread)
    judgement = judge((each for each in estimates if each.term == term), tolerance=limit, alpha=alpha, nonnegative=True)
    verdict, reason = judgement.verdict, _reason(judgement, estimates, groups.reference_label, favourable, alpha)
    covariates = [name for name in read if name not in sources]
    selection = selection_analysis(described, protected=sources, covariates=covariates) if covariates else None
    if by_graph:
        reason = (
            f"The model reads nothing that {joined(sources)} affects along the paths audited, so it is fair by "
            "the graph."
        )
    elif moved and not (declared or selection_weights) and (path := _broken_by(described, selection, moved)):
        verdict = Verdict.INCONCLUSIVE if verdict == Verdict.SATISFIED else verdict
        reason += (
            f" These figures rest on mechanisms fitted to selected rows, and selection breaks ignorability ({path}). "
            "They cannot clear the model: a pass here shows only demographic parity on these rows, and a truly fair "
            "model need not pass."
        )
    if verdict == Verdict.SATISFIED and (
        failure := forgotten_arrow(table, described, sources, sorted(relevant), alpha=alpha, seed=seed)
    ):
        verdict, reason = Verdict.INCONCLUSIVE, f"The graph would clear this, but the data contradict it. {failure}"
    worst_first = pd.concat(affected).sort_values("shift", key=lambda shift: -shift.abs(), kind="stable")
    return CounterfactualFairness(
        analysis="counterfactual_fairness",
        title="Counterfactual fairness",
        _table=tabulate(estimates, alpha),
        verdicts={"counterfactual_fairness": verdict},
        reasons={"counterfactual_fairness": reason},
        remarks=tuple(remarks),
        assumptions=(
            f"The graph is right, and the model reads only {joined(read, most=40) or 'nothing'}.",
            *([f"In the other group, {'; '.join(couplings)}. Data cannot test this."] if couplings else []),
            *(["Everyone could have been selected, and the weights undo the selection."] if selection_weights else []),
        ),
        **table.provenance(groups.unused(), notes=[f"Decisions follow {predictor.rule}."] * decides),
        settings={"protected": sources, "reference": groups.reference_label, "resolving": drawn.require(resolving)}
        | {"inputs": read, "target": target, "threshold": threshold, "noise": noise, "alpha": alpha, "tolerance": limit}
        | {"ignorability": selection and selection.verdicts["ignorability"]},
        selection=selection,
        _affected=worst_first.head(_MOST_AFFECTED).reset_index(drop=True),
    )


def _refits(structure: StructuralModel, table: Table, seed: int) -> list[StructuralModel]:
    if not isinstance(structure, FittedModel):
        return []
    return [structure.refitted(half) for half in half_samples(table, seed)]


def _fit_errors(
    predictor: Predictor,
    swaps: Swaps,
    structure: StructuralModel,
    refits: Sequence[StructuralModel],
    held: Sequence[str],
) -> FloatArray:
    """How far refitting moves the mean shift, each person's shift, and each person's decision."""
    if not refits:
        return np.zeros(3)
    size = len(swaps.row)
    some = swaps.some(np.sort(generator(swaps.seed, 10).choice(size, min(size, _MOST_REFIT_PEOPLE), replace=False)))
    main, errors = some.answers(predictor, structure, held), []
    for refit in track(refits, "Refitting mechanisms", len(refits)):
        other = some.answers(predictor, refit, held)
        strays = some.towards_focal(main.scores, other.scores)
        flips = np.zeros(len(strays)) if main.decisions is None else np.asarray(other.decisions != main.decisions)
        errors.append([some.sample.mean(values).value for values in (strays, np.abs(strays), flips)])
    return np.asarray(np.sqrt(np.mean(np.square(errors), axis=0)))


def _terms(
    swaps: Swaps, label: Label, before: Predictions, after: Predictions, fit_errors: FloatArray, exact: bool
) -> list[Estimate]:
    """A size of shift is off by no more than the shifts themselves are, so their error stands in for its own."""
    sample, shifts = swaps.sample, swaps.towards_focal(before.scores, after.scores)
    terms: dict[str, Any] = {"mean_shift": (shifts, -math.inf, math.inf), "mean_abs_shift": (shifts, 0.0, math.inf)}
    if before.decisions is not None:
        terms["flip_rate"] = before.decisions != after.decisions, 0.0, 1.0
    rows = []
    for (term, (values, *bounds)), fit_error in zip(terms.items(), fit_errors, strict=False):
        # The signed shifts come first, so their sizes can overwrite them.
        mean = sample.mean(np.abs(values, out=values) if term == "mean_abs_shift" else values)
        value, (error, df) = mean.value, sample.error(mean.influence)
        del mean
        unseen = math.sqrt(2) / sample.effective_size() * (term == "flip_rate" and not exact)
        total = math.hypot(error, fit_error, unseen)
        df = total**4 / (error**4 / df + fit_error**4 / HALVES) if fit_error > 0 else df
        rows.append(Estimate(term, label, value, total, df, bounds=(bounds[0], bounds[1])))
    lack = "the model gives scores; pass threshold= for decisions"
    return rows if len(rows) == 3 else [*rows, Estimate.undefined("flip_rate", label, lack)]


def _selected_fit(
    predictor: Predictor,
    swaps: Swaps,
    label: Label,
    before: Predictions,
    structure: Any,
    kept: Table,
    held: Sequence[str],
    seed: int,
) -> list[Estimate]:
    naive = structure.refitted(kept)
    errors = _fit_errors(predictor, swaps, naive, _refits(naive, kept, seed), held)
    shift = _terms(swaps, label, before, swaps.answers(predictor, naive, held), errors, False)[0]
    return [Estimate("mean_shift_if_fitted_on_selected", label, shift.value, shift.std_error, shift.df)]


def _most_affected(swaps: Swaps, label: Label, before: Predictions, after: Predictions) -> pd.DataFrame:
    sizes = -np.abs(after.scores - before.scores)
    top = np.argpartition(sizes, min(_MOST_AFFECTED, len(sizes) - 1))[:_MOST_AFFECTED]
    columns = {
        "row": swaps.row[top],
        "score": before.scores[top],
        "score_if_swapped": after.scores[top],
        "shift": after.scores[top] - before.scores[top],
    }
    if before.decisions is not None and after.decisions is not None:
        columns["flips"] = before.decisions[top] != after.decisions[top]
    return pd.DataFrame({"group": pd.Series([label] * len(top), dtype=object), **columns}).drop_duplicates("row")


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


def _reason(
    judgement: Judgement, estimates: Sequence[Estimate], reference: Label, favourable: bool, alpha: float
) -> str:
    size, names = judgement.estimate, [label_text(judgement.estimate.group), label_text(reference)]
    if size.term == "flip_rate":
        what = (
            f"flips the decision for {size.value:.1%} of people (plausible range {judgement.low:.1%} to "
            f"{judgement.high:.1%})"
        )
    else:
        what = (
            f"moves the score by {number(size.value)} on average (plausible range {number(judgement.low)} to "
            f"{number(judgement.high)})"
        )
    reason = f"Swapping {names[0]} and {names[1]} {what}."
    low, high = next(each for each in estimates if each.term == "mean_shift" and each.group == size.group).interval(
        alpha
    )
    if judgement.verdict == Verdict.VIOLATED and (low > 0 or high < 0):
        return f"{reason} On this measure the {names[(low > 0) == favourable]} group is worse off."
    return reason + " That neither shows unfairness nor rules it out." * (judgement.verdict == Verdict.INCONCLUSIVE)
