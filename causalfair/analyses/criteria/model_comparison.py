"""The group criteria of several models, side by side."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Required, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.groups import CRITERION_WORDS, HEADLINE_GAPS, group_metrics
from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.core import plotting
from causalfair.core.errors import DataError, check_choice
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Unit, worst
from causalfair.core.inference.confusion import Confusion
from causalfair.core.keywords import Form
from causalfair.core.protocols import GroupChoice, Names, Positive, TableLike
from causalfair.core.results import Result, tabulate
from causalfair.inputs.tables import TableOptions, as_names
from causalfair.inputs.tables.decisions import load_decisions
from causalfair.methods.frontier import on_frontier, plot_frontier

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PLOTTED = 36


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ModelComparison(Result):
    """What `compare_models` returns. `tidy()` has a `model` and a `measure` column."""

    _models: pd.DataFrame

    @property
    def models(self) -> pd.DataFrame:
        """Each model's `name`, its `accuracy` among everyone, its least `impact_ratio`, and `on_frontier`.

        A model is on the frontier if no other is better in both. Without an outcome there is no accuracy, and none is.
        """
        return self._models.copy()

    def plot_frontier(self, ax: Axes | None = None) -> Axes:
        """Each model's accuracy against its impact ratio."""
        if self._models["accuracy"].isna().all():
            raise DataError("A frontier needs each model's accuracy. Pass outcome=, recorded for every decision.")
        return plot_frontier(self._models, "accuracy", "Accuracy", ax)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each model's gaps, with their intervals."""
        return plotting.forest(self._table[self._table["measure"].isin(HEADLINE_GAPS)].head(_MOST_PLOTTED), ax)


class GroupOptions(TableOptions, total=False):
    """The options of `group_metrics` that hold for every model compared."""

    protected: Required[Names]
    outcome: str | None
    given: Names
    anti_classification: bool
    focal: GroupChoice
    reference: GroupChoice
    positive: Positive
    favourable: bool
    alpha: float
    tolerance: float | None
    seed: int


@analysis(
    "How do the models compare?",
    Topic.RAW_GAPS,
    in_audit=InAudit(place=3, on_request=True, takes_tolerance=True, forms={"predictions": Form.COLUMNS}),
    reporting=Reporting(criterion_words=CRITERION_WORDS),
)
def compare_models(
    data: TableLike,
    *,
    predictions: Sequence[str],
    threshold: float | Mapping[str, float] | None = None,
    **options: Unpack[GroupOptions],
) -> ModelComparison:
    """`group_metrics`, whose options it takes, for several prediction columns side by side.

    A criterion's verdict is the worst model's. Intervals hold jointly within a model, not across models.

    Parameters
    ----------
    predictions
        The columns that hold each model's decisions or scores.
    threshold
        A score at or above this is a positive decision: one number, or one for each column named.

    Returns
    -------
    ModelComparison
        Every model's rates and gaps, and with an outcome its `overall_accuracy`. `details` holds each model's own
        verdicts, and `models` says which are on the frontier.

    Examples
    --------
    >>> import causalfair as cf
    >>> data = cf.load_dataset("berkeley").assign(all_of_a=lambda rows: rows["department"] == "A")
    >>> result = cf.compare_models(data, protected="gender", predictions=["admitted", "all_of_a"], counts="count")
    >>> print(*result.details["Verdicts by model"]["four_fifths"])
    violated violated
    """
    cuts = threshold if isinstance(threshold, Mapping) else dict.fromkeys(as_names(predictions), threshold)
    for name in cuts:
        check_choice("threshold", name, as_names(predictions))
    results = {
        name: group_metrics(data, prediction=name, threshold=cuts.get(name), **options)
        for name in as_names(predictions)
    }
    if not results:
        raise DataError("predictions= must name at least one column.")
    for name, result in results.items():
        if "labels" in result.settings:
            raise DataError(f"Column {name!r} has several labels. List those that count as yes in positive=.")
    first = next(iter(results.values()))
    parts, figures = [], []
    for name, result in results.items():
        rows, accuracy = result.tidy(), math.nan
        if options.get("outcome") is not None:
            overall = _overall_accuracy(data, name, cuts.get(name), options)
            rows, accuracy = pd.concat([rows, tabulate([overall], result.settings["alpha"])]), overall.value
        figures.append((name, accuracy, rows["estimate"][rows["term"] == "impact_ratio"].min()))
        parts.append(rows.assign(term=f"{name}: " + rows["term"], model=name, measure=rows["term"]))
    models = pd.DataFrame(figures, columns=["name", "accuracy", "impact_ratio"])
    units = {f"{name}: overall_accuracy": Unit.SHARE for name in results if options.get("outcome") is not None}
    by_model = pd.DataFrame([{"model": name, **result.verdicts} for name, result in results.items()])
    return ModelComparison(
        analysis="compare_models",
        title="Models side by side",
        _table=pd.concat(parts, ignore_index=True).sort_values("measure", kind="stable", ignore_index=True),
        units=units
        | {f"{name}: {term}": unit for name, result in results.items() for term, unit in result.units.items()},
        **_worst_findings(results).fields(),
        assumptions=(*first.assumptions, "Intervals hold jointly within a model, not across models."),
        rows=first.rows,
        columns={name: kind for result in results.values() for name, kind in result.columns.items()},
        blanks={name: count for result in results.values() for name, count in result.blanks.items()},
        notes=tuple(dict.fromkeys(note for result in results.values() for note in result.notes)),
        details={"Verdicts by model": by_model},
        settings={**first.settings, "prediction": list(results), "threshold": cuts},
        _models=models.assign(on_frontier=on_frontier(models["accuracy"], models["impact_ratio"])),
    )


def _overall_accuracy(data: TableLike, prediction: str, threshold: float | None, options: GroupOptions) -> Estimate:
    reading: dict[str, Any] = {key: value for key, value in options.items() if key in TableOptions.__annotations__}
    reading |= {"positive": options.get("positive"), "threshold": threshold, "seed": options.get("seed", 0)}
    table, decision, truth = load_decisions(data, options["protected"], prediction, options["outcome"], **reading)
    everyone = Confusion(table, np.zeros(len(table), dtype=np.intp), [None], decision, truth)
    return replace(everyone.estimate("accuracy", 0), term="overall_accuracy")


def _worst_findings(results: Mapping[str, Result]) -> Findings:
    """For each criterion, the verdict and the reason of the model that fares worst."""
    first = next(iter(results.values()))
    findings = Findings(first.settings["alpha"])
    for criterion in first.verdicts:
        verdict = worst(result.verdicts[criterion] for result in results.values())
        name = next(name for name, result in results.items() if result.verdicts[criterion] == verdict)
        by_group = {
            group: worst(result.group_verdicts[criterion][group] for result in results.values())
            for group in first.group_verdicts[criterion]
        }
        findings.state(criterion, verdict, f"For {name}: {results[name].reasons[criterion]}", by_group)
    return findings
