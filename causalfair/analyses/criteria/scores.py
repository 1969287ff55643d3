"""Scores and numeric predictions by group: means, errors, ranking and calibration."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria import plots
from causalfair.analyses.criteria.auc import auc_terms
from causalfair.analyses.criteria.bands import band_edges, rates_over_thresholds
from causalfair.analyses.criteria.calibration import THIRDS, calibration
from causalfair.analyses.criteria.conditional import ConditionalGaps
from causalfair.analyses.declaration import RAW_GAP_LIMIT, InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import Offer, outcome_as_prediction
from causalfair.core import plotting
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import (
    Estimate,
    Verdict,
    check_flag,
    rate_tolerance,
)
from causalfair.core.inference.blanks import NEGLIGIBLE_BLANKS, allow_for_blanks, bands, selective_outcomes
from causalfair.core.protocols import (
    GroupChoice,
    Names,
    Positive,
    Scale,
    TableLike,
)
from causalfair.core.public import public
from causalfair.core.results import estimate_fields
from causalfair.core.wording import sentence
from causalfair.inputs.tables import (
    Groups,
    Table,
    TableOptions,
    as_names,
    check_roles,
    find_groups,
    load_table,
    measure,
    numbers,
)
from causalfair.methods.group_means import means_by_group
from causalfair.methods.scales import Scaled
from causalfair.methods.strata.each import check_by
from causalfair.methods.strata.means import stratify_means
from causalfair.methods.strata.verdicts import STRATA_WORDS, Stratified, StratifiedResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_THRESHOLDS = 100
_TOLERANCE_OF_A_THIRD = 1.5  # times the whole's: opposite gaps this large in two thirds average one tolerance in size
_CALIBRATION, _CURVES = "Calibration", "Rates over thresholds"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ScoreMetrics(StratifiedResult):
    """What `score_metrics` returns."""

    def headline(self) -> pd.DataFrame:
        """The gaps, without those in each third of the scores."""
        terms = self._table["term"]
        return self._table[terms.str.contains("gap") & ~terms.isin(THIRDS)].reset_index(drop=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Calibration by group where the outcome is binary, and else each group's mean."""
        if _CALIBRATION in self.details:
            compared = {self.settings["reference"], *self.headline()["group"]}
            table = self.details[_CALIBRATION]
            return plots.calibration(
                table[[group in compared for group in table["group"]]], self.settings["prediction"], ax
            )
        ax = plotting.forest(self._table[self._table["term"] == "mean"].head(24), ax, null=None)
        logarithm = "log " if self.settings["scale"] == "log" else ""
        ax.set_xlabel(f"Mean {logarithm}{plotting.literal(self.settings['prediction'])}")
        return ax

    @public
    def plot_thresholds(
        self, ax: Axes | None = None, rate: Literal["selection_rate", "tpr", "fpr", "ppv", "npv"] = "selection_rate"
    ) -> Axes:
        """Each group's rate over all thresholds.

        Parameters
        ----------
        ax
            The axes to draw on, by default new ones.
        rate
            The rate to draw. All but `selection_rate` need a binary outcome.

        Returns
        -------
        Axes
            The axes drawn on.
        """
        return plots.curves(self.details[_CURVES], rate, self.settings["prediction"], ax)

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        if _CALIBRATION not in self.details:
            return {"Mean in each group": self.plot}
        return {"How often the outcome occurs at each score": self.plot}


def _has_threshold(offer: Offer) -> bool:
    return "threshold" in offer.audit.shared


def _roles(offer: Offer) -> None:
    outcome_as_prediction(offer)
    if _has_threshold(offer):
        # These then speak of the decisions, and not of the score behind them.
        offer.inherits.update(tolerance=None, given=None, by=None)


def _applies(offer: Offer) -> bool:
    audited = offer.audit.audited
    return offer.is_asked_for or (audited is not None and not offer.audit.is_binary(audited))


@analysis(
    "Do the groups' numbers differ?",
    Topic.RAW_GAPS,
    in_audit=InAudit(
        place=4,
        roles=_roles,
        applies=_applies,
        is_incidental=_has_threshold,
        takes_tolerance=True,
        positive_for="outcome",
    ),
    reporting=Reporting(
        is_main=True,
        limit=RAW_GAP_LIMIT,
        omitted_details=[_CURVES],
        criterion_words={
            "mean_parity": "equal means",
            "conditional_mean_parity": "equal means given the permissible traits",
            "error_parity": "equal mean errors",
            **STRATA_WORDS,
        },
    ),
)
def score_metrics(
    data: TableLike,
    *,
    protected: Names,
    prediction: str,
    outcome: str | None = None,
    given: Names = None,
    by: str | None = None,
    scale: Scale = "linear",
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    favourable: bool = True,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> ScoreMetrics:
    """Each group's mean of a score or numeric column, and its gap in the column's units and in percent.

    A binary outcome adds each group's AUC and calibration: `calibration_gap` is how much more often the outcome
    occurs in the focal group than in the reference group at the same score. A numeric outcome adds the mean error
    and the mean absolute error. `given` names permissible traits: among people who share them, the groups' means
    should be equal. `details` holds the rates over all thresholds. None of it says why groups differ.

    Parameters
    ----------
    prediction
        The score or numeric column under audit.
    outcome
        What really happened: yes or no, or a number on the prediction's scale.
    positive
        The label of the outcome that counts as yes. 0/1, booleans, yes/no and true/false need none.

    Returns
    -------
    ScoreMetrics
        Means and gaps, with verdicts on `mean_parity` and, with an outcome, `equal_calibration` or `error_parity`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> staff = pd.DataFrame({"sex": ["F", "F", "M", "M"] * 50, "pay": [40, 50, 45, 55] * 50})
    >>> result = cf.score_metrics(staff, protected="sex", prediction="pay", reference="M")
    >>> print(result.verdicts["mean_parity"])
    violated
    >>> print(f"{result.tidy().set_index('term')['estimate']['mean_gap']:.1f}")
    -5.0
    """
    findings = Findings(alpha)
    check_flag("favourable", favourable)
    check_roles(protected, given, [prediction])
    check_by(by, protected, [prediction])
    table = load_table(data, [protected, prediction, outcome, given, by], seed=seed, **table_options)
    groups = find_groups(table, protected, focal, reference)
    score = numbers(table[prediction])
    if outcome is None and positive is not None and not isinstance(positive, Mapping):
        raise DataError("positive= names a label of the outcome, and there is none. For decisions, use group_metrics.")
    truth, is_binary = (None, False) if outcome is None else measure(table, outcome, positive)
    known = ~np.isnan(score) & (groups.codes >= 0)
    compared = known & np.isin(groups.codes, [groups.reference, *groups.focal])
    is_rate = bool(np.all((score[compared] == 0) | (score[compared] == 1)))
    audited = Scaled.of(table, score, prediction, scale, is_rate=is_rate and bool(compared.any()))
    limit = audited.tolerance(tolerance, table, compared)
    estimates = audited.with_percents(means_by_group(table, groups, "mean", audited.values, known, percent=True))

    gaps = _GapJudge(findings, table, groups)
    quantity = f"mean {audited.shown_name}"
    gaps.judge("mean_parity", "mean_gap", estimates, audited.values, quantity, favourable, limit)
    edges = band_edges(table, score, known, [_MOST_THRESHOLDS])[0]
    details = {_CURVES: rates_over_thresholds(table, groups, score, truth if is_binary else None, known, edges)}
    if as_names(given):
        conditional = ConditionalGaps.of(table, groups, audited.values, as_names(given), is_rate=False)
        conditional.judge(
            findings, "conditional_mean_parity", tolerance=limit, quantity=quantity, favourable=favourable
        )
        estimates += conditional.pooled
        details["Gaps within strata"] = conditional.table(alpha)

    labelled = known if truth is None else known & ~np.isnan(truth)
    selective = ""
    if (known & ~labelled).any():
        strata = {prediction: bands(table, score), "the group": groups.codes}
        selective = selective_outcomes(table, labelled, known, strata)
    if truth is not None and is_binary:
        calibration_gaps, details[_CALIBRATION] = calibration(table, groups, score, truth, labelled, alpha)
        if selective and _are_cut_off(table, score, known, labelled):
            # A gap at the scores that have outcomes still stands, but nothing is known of the other scores.
            calibration_gaps = [gap.with_leeway(1.0, "the scores without outcomes") for gap in calibration_gaps]
        else:
            calibration_gaps = _undefined_if(selective, calibration_gaps)
        estimates += _undefined_if(selective, auc_terms(table, groups, score, truth, labelled))
        estimates += calibration_gaps
        # A tolerance is in the score's units, which are those of a rate only if the score is a probability.
        is_chance = bool(np.all((score[known] >= 0) & (score[known] <= 1)))
        rate_limit = rate_tolerance(tolerance if is_chance else None, table.mean(truth, labelled & compared).value)
        what = f"at the same score, the rate of {outcome}"
        scored_truth = np.where(np.isnan(score), np.nan, truth)
        gaps.judge("equal_calibration", "calibration_gap", estimates, scored_truth, what, None, rate_limit, rate=True)
        if selective and Verdict.VIOLATED not in findings.group_verdicts["equal_calibration"].values():
            findings.withhold("equal_calibration", Verdict.NOT_ESTIMABLE, sentence(selective))
    elif truth is not None:
        actual = Scaled.of(table, truth, str(outcome), scale, is_rate=False)
        error = audited.values - actual.values
        estimates += _undefined_if(selective, means_by_group(table, groups, "mean_error", error, labelled))
        estimates += _undefined_if(selective, means_by_group(table, groups, "mean_abs_error", np.abs(error), labelled))
        what = f"the mean of {audited.shown_name} minus {actual.shown_name}"
        gaps.judge("error_parity", "mean_error_gap", estimates, error, what, favourable, limit)

    stratified = Stratified()
    if by is not None:
        stratified = stratify_means(findings, table, groups, audited, by, tolerance, favourable=favourable)

    assumptions = ["These figures describe the rows given. They show that groups differ, not why."]
    if (known & ~labelled).any():
        assumptions.append(f"Terms that need {outcome} describe only the rows in which it is known.")
    unused = {**groups.unused(others=False), f"blank {prediction}": ~known}
    return ScoreMetrics(
        analysis="score_metrics",
        title=f"{prediction} by group",
        **estimate_fields([*estimates, *stratified.estimates], alpha),
        **findings.fields(),
        **stratified.fields(),
        remarks=(*audited.in_percent(estimates, "mean_gap"), *stratified.remarks),
        assumptions=tuple(assumptions),
        **table.provenance(unused, {f"blank {outcome}": ~labelled}),
        details={**stratified.details, **details},
        settings={
            "protected": groups.columns,
            "prediction": prediction,
            "outcome": outcome,
            "alpha": alpha,
            "reference": groups.reference_label,
            "given": as_names(given),
            "by": by,
            "scale": scale,
            "tolerance": limit,
        },
    )


@dataclass(frozen=True, eq=False)
class _GapJudge:
    """Judges the groups' gaps in the mean of some values, with leeway for the rows in which those are blank."""

    findings: Findings
    table: Table
    groups: Groups

    def judge(
        self,
        criterion: str,
        term: str,
        estimates: list[Estimate],
        values: FloatArray,
        quantity: str,
        higher_is_better: bool | None,
        tolerance: float,
        rate: bool = False,
    ) -> None:
        groups = self.groups
        sides = {groups.labels[group]: (group, groups.reference) for group in groups.focal}
        gaps = [
            allow_for_blanks(gap, self.table, values, groups.codes, sides[gap.group], is_rate=rate)
            for gap in estimates
            if gap.term.startswith(term) and not gap.term.endswith("percent")
        ]
        self.findings.judge_gaps(
            criterion,
            gaps,
            tolerance={term: tolerance} | dict.fromkeys(THIRDS, _TOLERANCE_OF_A_THIRD * tolerance),
            reference=groups.reference_label,
            rate=rate,
            describe=lambda gap: (THIRDS.get(gap.term, "") + quantity, higher_is_better),
        )


def _undefined_if(reason: str, rows: list[Estimate]) -> list[Estimate]:
    return [Estimate.undefined(row.term, row.group, reason) for row in rows] if reason else rows


def _are_cut_off(table: Table, score: FloatArray, known: BoolArray, labelled: BoolArray) -> bool:
    """Whether the score alone decides who has an outcome, so that outcomes are complete over a range of scores."""
    within = known & (score >= score[labelled].min()) & (score <= score[labelled].max())
    return table.mean(~labelled, within).value <= NEGLIGIBLE_BLANKS
