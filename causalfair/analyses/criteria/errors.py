"""Error fairness: whether anything about a person foretells how wrong their prediction is."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.predictability import Predictability, predictability
from causalfair.analyses.declaration import InAudit, Topic, analysis
from causalfair.analyses.offer import Offer
from causalfair.core import plotting
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Verdict, judge, pick_tolerance
from causalfair.core.inference.blanks import bands, selective_outcomes
from causalfair.core.keywords import Form
from causalfair.core.protocols import (
    Learner,
    Names,
    Positive,
    TableLike,
)
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import joined, number, rows_to_settle, sentence
from causalfair.inputs.tables import Table, TableOptions, as_names, load_table, measure
from causalfair.inputs.tables.roles import positive_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

R2_TOLERANCE = 0.01  # Cohen's small effect: a correlation of 0.1 between the error and what foretells it
_ROUNDING = 1e-12  # errors that vary by less than this share of the values differ only by rounding
_NAMED_DRIVER = 0.25  # a reason names a feature that matters at least this much, relative to the first
_DRIVERS = "What drives the errors"
_BIAS_INTO = {"indicator": "operationalisation_bias", "measured": "measurement_bias", "predicted": "prediction_bias"}
_SCOPE = "Only these features were examined, and only the mean error is judged, not its spread: "


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ErrorFairness(Result):
    """What `error_fairness` returns. `segment` is the rule for the worst-served rows, if new rows confirmed it."""

    segment: str | None

    @property
    def drivers(self) -> pd.DataFrame:
        """For each feature, the R² lost when it is shuffled, and its mutual information with the error."""
        return self.details[_DRIVERS].copy()

    def plot(self, ax: Axes | None = None) -> Axes:
        """The features that drive the errors."""
        shown = self.drivers.head(15)
        label = "Percent of the errors' variation that rests on this feature"
        ax = plotting.bars(ax, shown["feature"], 100 * shown["importance"], label)
        ax.set_xlim(0, max(ax.get_xlim()[1], 1))
        return ax


def _roles(offer: Offer) -> None:
    """By default the features are all the columns that describe a person."""
    named = [name for key in ("protected", "covariates", "exact") for name in as_names(offer.inherits.get(key))]
    offer.inherits.setdefault("features", as_names(named + offer.audit.other_nodes()))


def _lacks(offer: Offer) -> str:
    if not offer.is_asked_for and offer.audit.is_binary(offer.get("prediction")):
        return "a probability or a number as the prediction, rather than a decision"
    return ""


@analysis(
    "Do the errors fall on particular people?",
    Topic.ERRORS,
    in_audit=InAudit(place=1, roles=_roles, lacks=_lacks, is_incidental=lambda offer: True),
)
def error_fairness(
    data: TableLike,
    *,
    prediction: str,
    outcome: str,
    features: Names,
    positive: Positive = None,
    learner: Learner | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> ErrorFairness:
    """The share of the variance of prediction minus outcome that the features explain, out of fold.

    `r2` uses a flexible model and decides the verdict; `r2_linear` uses squares and products. `mutual_information`
    is the largest, beyond chance, of any one feature or of the modelled error. `segment_gap` is how far the mean
    error of the worst-served segment lies from everyone else's. The prediction must be on the outcome's scale: a
    probability, for a binary outcome.

    Parameters
    ----------
    prediction
        The forecast of the outcome: a number on its scale, or its probability.
    outcome
        What really happened. It is taken to be measured without bias.
    tolerance
        The largest share of the errors' variance that the features may explain, by default 0.01.

    Returns
    -------
    ErrorFairness
        The verdict `error_fairness`, the features that drive the errors, and the worst-served segment.

    Examples
    --------
    >>> import causalfair as cf
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> data = pd.DataFrame({"rural": rng.integers(2, size=400), "need": rng.normal(size=400)})
    >>> data["forecast"] = data["need"] - data["rural"] + rng.normal(scale=0.5, size=400)
    >>> result = cf.error_fairness(data, prediction="forecast", outcome="need", features="rural")
    >>> print(result.verdicts["error_fairness"])
    violated
    """
    findings = Findings(alpha)
    limit = pick_tolerance(tolerance, default=R2_TOLERANCE)
    names = _feature_names(features, [outcome])
    table = load_table(data, [names, prediction, outcome], seed=seed, **table_options)
    truth, is_binary = measure(table, outcome, positive_for(table, outcome, [prediction], positive))
    score = table[prediction].values
    if table[prediction].levels:
        score = measure(table, prediction, positive_for(table, prediction, [outcome], positive))[0]
    if is_binary and ((score < 0) | (score > 1)).any():
        raise DataError(
            f"Column {prediction!r} runs from {np.nanmin(score):g} to {np.nanmax(score):g}, but errors need a "
            f"probability of {outcome!r}, from 0 to 1. Convert the score to one."
        )
    found, segment = _judge_stage(findings, "error_fairness", table, (score, truth), names, learner, limit, seed)
    if is_binary and np.isin(score[~np.isnan(score)], (0, 1)).all():
        reason = f"Even the best yes/no predictor has errors that features foretell. Give a probability of {outcome}."
        findings.withhold("error_fairness", Verdict.NOT_ESTIMABLE, reason)
    remarks = []
    if segment is not None:
        gap = found.estimates["segment_gap"]
        low, high = gap.interval(alpha)
        remarks.append(
            f"Where {segment} ({gap.extra['segment_share']:.0%} of the rows), {prediction} minus {outcome} is on "
            f"average {number(abs(gap.value))} {'higher' if gap.value > 0 else 'lower'} than elsewhere (plausible "
            f"range {number(low)} to {number(high)}, on rows that the search did not see)."
        )
    return ErrorFairness(
        analysis="error_fairness",
        title="Who bears the errors",
        **estimate_fields(found.estimates.values(), alpha),
        **findings.fields(),
        remarks=tuple(remarks),
        assumptions=(f"{_SCOPE}{joined(names)}.", f"{outcome} is itself measured without bias."),
        **table.provenance({f"blank {prediction}": np.isnan(score), f"blank {outcome}": np.isnan(truth)}),
        details={_DRIVERS: found.drivers},
        settings={"prediction": prediction, "outcome": outcome, "features": names, "alpha": alpha, "tolerance": limit},
        segment=segment,
    )


@analysis(
    "At which stage does bias enter?",
    Topic.ERRORS,
    in_audit=InAudit(place=2, on_request=True, forms=dict.fromkeys(("construct", *_BIAS_INTO), Form.COLUMN)),
)
def stage_bias(
    data: TableLike,
    *,
    features: Names,
    construct: str | None = None,
    indicator: str | None = None,
    measured: str | None = None,
    predicted: str | None = None,
    positive: Positive = None,
    learner: Learner | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Result:
    """The check of `error_fairness` between each two neighbouring versions of one criterion, to locate its bias.

    Give two or more versions. A construct has units of its own, so the next version is compared with its
    least-squares line on the construct; later versions share one scale.

    Parameters
    ----------
    construct
        The column with what matters, such as medical need.
    indicator
        The column with what stands for the construct, such as spending.
    measured
        The column with the record of the indicator.
    predicted
        The column with the forecast of that record.
    tolerance
        The largest share of the variance of a stage's errors that the features may explain, by default 0.01.

    Returns
    -------
    Result
        A verdict for each step: `operationalisation_bias`, `measurement_bias` and `prediction_bias`. Where a version
        is left out, the names of the steps around it are joined by `_or_`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> data = pd.DataFrame({"rural": rng.integers(2, size=400), "need": rng.normal(size=400)})
    >>> data["spending"] = data["need"] - data["rural"] + rng.normal(scale=0.5, size=400)
    >>> result = cf.stage_bias(data, construct="need", indicator="spending", features="rural")
    >>> print(result.verdicts["operationalisation_bias"])
    violated
    """
    stages = {"construct": construct, "indicator": indicator, "measured": measured, "predicted": predicted}
    given = {stage: name for stage, name in stages.items() if name is not None}
    if len(given) < 2:
        raise DataError("Name at least two of construct=, indicator=, measured= and predicted=.")
    findings = Findings(alpha)
    limit = pick_tolerance(tolerance, default=R2_TOLERANCE)
    findings.alpha /= len(given) - 1  # the steps share it
    names = _feature_names(features, list(given.values())[:-1])
    table = load_table(data, [names, *given.values()], seed=seed, **table_options)
    versions = list(given.values())
    values = {
        stage: measure(table, name, positive_for(table, name, versions, positive))[0] for stage, name in given.items()
    }
    estimates = []
    details = {}
    order = list(stages)
    for earlier, later in pairwise(given):
        # Where a version is left out, the bias could have entered at any step between the two.
        steps = order[order.index(earlier) + 1 : order.index(later) + 1]
        criterion = "_or_".join(_BIAS_INTO[stage] for stage in steps)
        before = _on_scale_of(table, values[earlier], values[later]) if earlier == "construct" else values[earlier]
        found, _ = _judge_stage(findings, criterion, table, (values[later], before), names, learner, limit, seed)
        findings.reasons[criterion] = f"From {given[earlier]} to {given[later]}: {findings.reasons[criterion]}"
        estimates += [replace(row, term=f"{criterion}_{row.term}") for row in found.estimates.values()]
        details[f"{_DRIVERS} from {given[earlier]} to {given[later]}"] = found.drivers
    blanks = np.sum([np.isnan(column) for column in values.values()], axis=0)
    return Result(
        analysis="stage_bias",
        title="Where the bias enters",
        **estimate_fields(estimates, alpha),
        **findings.fields(),
        assumptions=(f"{_SCOPE}{joined(names)}.",),
        **table.provenance({"fewer than two versions known": blanks > len(given) - 2}, {"a blank version": blanks > 0}),
        details=details,
        settings={**given, "features": names, "alpha": alpha, "tolerance": limit},
    )


def _feature_names(features: Names, truths: list[str]) -> list[str]:
    names = as_names(features)
    if not names:
        raise DataError("features= must name at least one column, protected or not.")
    if leaked := [name for name in names if name in truths]:
        raise DataError(f"Column {leaked[0]!r} is part of the error, so it foretells it. Leave it out of features=.")
    return names


def _on_scale_of(table: Table, values: FloatArray, other: FloatArray) -> FloatArray:
    """The least-squares line of `other` on `values`, at each row."""
    known = ~np.isnan(values + other)
    centred = values - table.mean(values, known).value
    slope = table.mean(centred * other, known) / table.mean(centred**2, known)
    return centred * float(np.nan_to_num(slope.value)) + table.mean(other, known).value


def _why_selective(table: Table, score: FloatArray, known: BoolArray, features: list[str]) -> str:
    """Outcomes that are recorded by the score or by a feature can make errors follow it, or hide that they do."""
    scored = ~np.isnan(score)
    if not (scored & ~known).any():
        return ""
    strata = {"the prediction": bands(table, score)}
    for name in features:
        strata[name] = table[name].codes()[0] if table[name].levels else bands(table, table[name].values)
    return selective_outcomes(table, known, scored, strata)


def _judge_stage(
    findings: Findings,
    criterion: str,
    table: Table,
    versions: tuple[FloatArray, FloatArray],
    names: list[str],
    learner: Learner | None,
    tolerance: float,
    seed: int,
) -> tuple[Predictability, str | None]:
    """Judge one version minus the other. Returns the figures, and the segment if it was confirmed."""
    later, earlier = versions
    error = later - earlier
    known = ~np.isnan(error)
    if known.any() and np.ptp(error[known]) <= _ROUNDING * np.abs(earlier[known]).max():
        found = Predictability.undefined("every row has the same error, so there is no variation to explain")
    else:
        found = predictability(table.take(known), error[known], names, learner, seed)
    r2 = found.estimates["r2"]
    # Those without an outcome could err by a standard deviation more than the rest.
    r2 = r2.with_leeway(table.mean(~known).value, "the rows with a blank")
    judgement = judge([r2], tolerance=tolerance, alpha=findings.alpha, nonnegative=True)
    verdict = judgement.verdict
    reason = (
        f"The features foretell {r2.value:.1%} of the variation in the errors (plausible range {judgement.low:.1%} to "
        f"{judgement.high:.1%}; up to {tolerance:.1%} is tolerated)."
    )
    if verdict == Verdict.NOT_ESTIMABLE:
        reason = sentence(f"the errors cannot be examined: {r2.note}")
    elif selective := _why_selective(table, later, known, names):
        verdict, reason = Verdict.NOT_ESTIMABLE, sentence(f"the errors cannot be judged: {selective}")
    elif verdict == Verdict.VIOLATED:
        drivers = found.drivers[found.drivers["importance"] >= _NAMED_DRIVER * found.drivers["importance"].max()]
        reason += f" They depend most on {joined(drivers['feature'].head(3))}."
    elif verdict == Verdict.INCONCLUSIVE and judgement.high <= tolerance:
        reason += " The rows with a blank were left out, and could raise it past that."
    elif verdict == Verdict.INCONCLUSIVE:
        reach = (judgement.high - judgement.low) / 2
        reason += rows_to_settle(table.people(known), reach, abs(r2.value - tolerance))
    findings.state(criterion, verdict, reason)
    gap = found.estimates["segment_gap"]
    low, high = gap.interval(findings.alpha)
    return found, gap.extra["segment"] if low > 0 or high < 0 else None
