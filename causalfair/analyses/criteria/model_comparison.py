"""The group criteria of several models, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Required, Unpack

import pandas as pd

from causalfair.analyses.criteria.groups import CRITERION_WORDS, HEADLINE_GAPS, group_metrics
from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.core import plotting
from causalfair.core.errors import DataError, check_choice
from causalfair.core.findings import Findings
from causalfair.core.inference import worst
from causalfair.core.keywords import Form
from causalfair.core.protocols import GroupChoice, Names, Positive, TableLike
from causalfair.core.results import Result
from causalfair.inputs.tables import TableOptions, as_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PLOTTED = 36


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ModelComparison(Result):
    """What `compare_models` returns. `tidy()` has a `model` and a `measure` column."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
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
        Every model's rates and gaps. `details` holds each model's own verdicts.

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
    parts = []
    for name, result in results.items():
        rows = result.tidy()
        parts.append(rows.assign(term=f"{name}: " + rows["term"], model=name, measure=rows["term"]))
    by_model = pd.DataFrame([{"model": name, **result.verdicts} for name, result in results.items()])
    return ModelComparison(
        analysis="compare_models",
        title="Models side by side",
        _table=pd.concat(parts, ignore_index=True).sort_values("measure", kind="stable", ignore_index=True),
        units={f"{name}: {term}": unit for name, result in results.items() for term, unit in result.units.items()},
        **_worst_findings(results).fields(),
        assumptions=(*first.assumptions, "Intervals hold jointly within a model, not across models."),
        rows=first.rows,
        columns={name: kind for result in results.values() for name, kind in result.columns.items()},
        blanks={name: count for result in results.values() for name, count in result.blanks.items()},
        notes=tuple(dict.fromkeys(note for result in results.values() for note in result.notes)),
        details={"Verdicts by model": by_model},
        settings={**first.settings, "prediction": list(results), "threshold": cuts},
    )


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
