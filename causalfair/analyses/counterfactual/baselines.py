"""What an unaware model and an adapted one would do, where there is no live model to audit."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.analyses.counterfactual.draws import RowDraws
from causalfair.analyses.counterfactual.fairness import counterfactual_fairness
from causalfair.analyses.declaration import InAudit, Topic, analysis
from causalfair.core.arrays import FloatArray, chunks
from causalfair.core.errors import DataError, GraphError
from causalfair.core.inference import Estimate
from causalfair.core.keywords import Form
from causalfair.core.protocols import GraphLike, GroupChoice, Names, Positive, TableLike
from causalfair.core.results import Result, tabulate
from causalfair.core.wording import joined, label_text, number
from causalfair.inputs.graph import as_graph
from causalfair.inputs.graph.tables import require_observed
from causalfair.inputs.tables import find_groups, load_table, measure, select_columns
from causalfair.methods.group_means import means_by_group

_MOST_TRAINED_ON = 100_000  # ample for a line, and no verdict rests on how well it fits
_MOST_LABELS = 50  # of one column, that get an indicator


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Baselines(Result):
    """What `baseline_models` returns. `models` holds the two fitted pipelines, and `audits` their audits."""

    models: dict[str, Any]
    audits: dict[str, Result]


@analysis(
    "How fair would an unaware model and an adapted one be?",
    Topic.SELECTION,
    verdicts="none",
    in_audit=InAudit(place=5, on_request=True, positive_for="outcome", forms={"inputs": Form.COLUMNS}),
)
def baseline_models(
    data: TableLike,
    *,
    graph: GraphLike,
    protected: Names,
    outcome: str,
    inputs: Names = None,
    resolving: Names = (),
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    favourable: bool = True,
    alpha: float = 0.05,
    seed: int = 0,
) -> Baselines:
    """Fit two linear models of `outcome` and audit both: one merely leaves the group out, and one adapts its inputs.

    The result has no verdict of its own, since these are not the system under audit. Past 100,000 known outcomes, the
    lines are fitted to a sample of about that size; the audits use every row.

    Parameters
    ----------
    outcome
        The column that the two models predict.
    inputs
        The columns that they read, by default the observed nodes that the outcome does not cause.

    Returns
    -------
    Baselines
        Each model's shifts and gap, with the `models` and their `audits`.

    Examples
    --------
    >>> import causalfair as cf
    >>> from scipy import stats
    >>> score, grade = cf.Additive(lambda group: group), cf.Additive(lambda score: score)
    >>> world = cf.StructuralModel({"group": stats.bernoulli(0.5), "score": score, "grade": grade})
    >>> result = cf.baseline_models(world.sample(300), graph=world.graph, protected="group", outcome="grade")
    >>> print(result.audits["unaware"].verdicts["counterfactual_fairness"])
    violated
    """
    from sklearn.pipeline import make_pipeline

    from causalfair.analyses.counterfactual.adapter import DrawingAdapter

    model = as_graph(graph)
    sources = require_observed(model, protected)
    barred = {*sources, *require_observed(model, outcome), *model.descendants(outcome)}
    names = [
        node for node in require_observed(model, model.observed if inputs is None else inputs) if node not in barred
    ]
    if not names:
        raise GraphError(f"The graph has no input from which to predict {outcome!r}.")
    frame = select_columns(data, model.observed)
    goal = _numbers(frame, outcome, positive)
    if (known := ~np.isnan(goal)).sum() < 2:
        raise DataError(f"Column {outcome!r} has too few known values to fit a model to.")
    training = known & (RowDraws(frame, seed)(len(model.nodes)) < _MOST_TRAINED_ON / known.sum())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Selection opens")  # the audit below says so
        adapter = DrawingAdapter(model, sources, resolving, reference=reference, seed=seed)
        adapter.fit(select_columns(frame, [*sources, *names]))
    shared: dict[str, Any] = {
        "protected": sources,
        "focal": focal,
        "reference": reference,
        "favourable": favourable,
        "alpha": alpha,
        "seed": seed,
    }
    models = {}
    audits: dict[str, Result] = {}
    parts = []
    remarks = []
    goal = goal[training]
    for name in ("unaware", "adapted"):
        read = adapter.transform(frame) if name == "adapted" else select_columns(frame, names)
        linear = _linear_model().fit(read[training], goal)
        scores = np.concatenate([linear.predict(read.iloc[part]) for part in chunks(len(read))])
        del read
        gaps = tabulate(_mean_gaps(frame.assign(**{outcome: scores}), outcome, sources, focal, reference), alpha)
        del scores
        models[name] = make_pipeline(adapter, linear) if name == "adapted" else linear
        audits[name] = audit = counterfactual_fairness(models[name], frame, graph=model, resolving=resolving, **shared)
        rows = pd.concat([audit.tidy().query("term != 'flip_rate'"), gaps])
        parts.append(rows.assign(term=f"{name} model: " + rows["term"].str.replace("_", " ")))
        remarks.append(_remark(name, names, gaps, audit))
    return Baselines(
        analysis="baseline_models",
        title=f"Two models of {outcome}: unaware and adapted",
        _table=pd.concat(parts, ignore_index=True),
        remarks=tuple(remarks),
        assumptions=audits["unaware"].assumptions,
        rows=audit.rows,
        columns=audit.columns,
        settings={**shared, "outcome": outcome, "inputs": names},
        models=models,
        audits=audits,
    )


def _remark(name: str, inputs: list[str], gaps: pd.DataFrame, audit: Result) -> str:
    """What one model reads, its widest gap, and its verdict."""
    widest = gaps.iloc[int(gaps["estimate"].abs().fillna(-1).argmax())]
    how = ", adapted to the reference group" if name == "adapted" else " but not the group"
    return (
        f"The {name} model reads {joined(inputs, most=4)}{how}. Its mean prediction differs by "
        f"{number(widest['estimate'])} for {label_text(widest['group'])}, and its counterfactual fairness is "
        f"{audit.verdicts['counterfactual_fairness']}. {audit.reasons['counterfactual_fairness']}"
    )


def _mean_gaps(
    frame: pd.DataFrame, name: str, protected: Names, focal: GroupChoice, reference: GroupChoice
) -> list[Estimate]:
    table = load_table(frame, [protected, name])
    groups = find_groups(table, protected, focal, reference)
    terms = means_by_group(table, groups, "mean", table[name].values, groups.codes >= 0)
    return [term for term in terms if term.term == "mean_gap"]


def _numbers(frame: pd.DataFrame, name: str, positive: Positive) -> FloatArray:
    table = load_table(frame, [name])
    return measure(table, name, positive)[0][table.cell_of_row]


def _linear_model() -> Any:
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    numbers = SimpleImputer(add_indicator=True), make_column_selector(dtype_include="number")
    labels = OneHotEncoder(handle_unknown="ignore", max_categories=_MOST_LABELS, sparse_output=False, dtype=np.int8)
    return make_pipeline(make_column_transformer(numbers, remainder=labels), LinearRegression())
