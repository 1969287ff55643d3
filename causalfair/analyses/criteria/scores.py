"""Scores and numeric predictions by group: means, errors, ranking and calibration."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria import plots
from causalfair.analyses.criteria.conditional import ConditionalGaps
from causalfair.analyses.declaration import RAW_GAP_LIMIT, InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import Offer, outcome_as_prediction
from causalfair.core import plotting
from causalfair.core.arrays import BoolArray, FloatArray, IntArray, places
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import (
    Estimate,
    Linearised,
    Verdict,
    check_flag,
    column_tolerance,
    rate_tolerance,
)
from causalfair.core.inference.blanks import NEGLIGIBLE_BLANKS, allow_for_blanks, bands, selective_outcomes
from causalfair.core.inference.confusion import Confusion
from causalfair.core.protocols import Names, Positive
from causalfair.core.results import Result, estimate_fields, tabulate
from causalfair.core.wording import sentence
from causalfair.inputs.tables import (
    Column,
    Groups,
    Table,
    TableOptions,
    as_names,
    check_roles,
    find_groups,
    load_table,
    measure,
    numbers,
    rank_rows,
)
from causalfair.methods.group_means import means_by_group, with_reference
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import design
from causalfair.methods.matched_means.estimation import MatchedSample
from causalfair.methods.matched_means.gaps import mean_terms
from causalfair.methods.matched_means.options import Rules

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 10
_MOST_THRESHOLDS = 100
# Gaps of opposite signs at low and high scores would cancel in the average, so each third is judged too.
_WHERE = {f"calibration_gap_{part}": f"in the {part} third of scores, " for part in ("lowest", "middle", "highest")}
_TOLERANCE_OF_A_THIRD = 1.5  # times the whole's: opposite gaps this large in two thirds average one tolerance in size
_CALIBRATION, _CURVES = "Calibration", "Rates over thresholds"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ScoreMetrics(Result):
    def headline(self) -> pd.DataFrame:
        terms = self._table["term"]
        return self._table[terms.str.contains("gap") & ~terms.isin(_WHERE)].reset_index(drop=True)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Calibration by group where the outcome is binary, and else each group's mean."""
        if _CALIBRATION in self.details:
            compared = {self.settings["reference"], *self.headline()["group"]}
            table = self.details[_CALIBRATION]
            return plots.calibration(
                table[[group in compared for group in table["group"]]], self.settings["prediction"], ax
            )
        ax = plotting.forest(self._table[self._table["term"] == "mean"].head(24), ax, null=None)
        ax.set_xlabel(f"Mean {plotting.literal(self.settings['prediction'])}")
        return ax

    def plot_thresholds(self, ax: "Axes | None" = None, rate: str = "selection_rate") -> "Axes":
        """A rate over all thresholds: `selection_rate`, or with a binary outcome `tpr`, `fpr`, `ppv` or `npv`."""
        return plots.curves(self.details[_CURVES], rate, self.settings["prediction"], ax)

    def figures(self) -> dict[str, Callable[["Axes"], "Axes"]]:
        if _CALIBRATION not in self.details:
            return {"Mean in each group": self.plot}
        return {"How often the outcome occurs at each score": self.plot}


def _has_threshold(offer: Offer) -> bool:
    return "threshold" in offer.audit.shared


def _roles(offer: Offer) -> None:
    outcome_as_prediction(offer)
    if _has_threshold(offer):
        # These then speak of the decisions, and not of the score behind them.
        offer.inherits.update(tolerance=None, given=None)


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
        criterion_words={
            "mean_parity": "equal means",
            "conditional_mean_parity": "equal means given the permissible traits",
            "error_parity": "equal mean errors",
        },
    ),
)
def score_metrics(
    data: Any,
    *,
    protected: Names,
    prediction: str,
    outcome: str | None = None,
    given: Names = None,
    focal: Any = None,
    reference: Any = None,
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
    """
    findings = Findings(alpha)
    check_flag("favourable", favourable)
    check_roles(protected, given, [prediction])
    table = load_table(data, [protected, prediction, outcome, given], seed=seed, **table_options)
    groups = find_groups(table, protected, focal, reference)
    score = numbers(table[prediction])
    if outcome is None and positive is not None and not isinstance(positive, Mapping):
        raise DataError("positive= names a label of the outcome, and there is none. For decisions, use group_metrics.")
    truth, is_binary = (None, False) if outcome is None else measure(table, outcome, positive)
    known = ~np.isnan(score) & (groups.codes >= 0)
    compared = known & np.isin(groups.codes, [groups.reference, *groups.focal])
    is_rate = bool(np.all((score[compared] == 0) | (score[compared] == 1)))
    limit = column_tolerance(tolerance, table, score, compared, is_rate=is_rate, name=prediction)
    estimates = means_by_group(table, groups, "mean", score, known, percent=True)

    def conclude(
        criterion: str, term: str, values: FloatArray, what: str, better: bool | None, limit: float, rate: bool = False
    ) -> None:
        place = {groups.labels[group]: group for group in groups.focal}
        gaps = [
            allow_for_blanks(gap, table, values, groups.codes, (place[gap.group], groups.reference), is_rate=rate)
            for gap in estimates
            if gap.term.startswith(term) and not gap.term.endswith("percent")
        ]
        findings.judge_gaps(
            criterion,
            gaps,
            tolerance={term: limit} | dict.fromkeys(_WHERE, _TOLERANCE_OF_A_THIRD * limit),
            reference=groups.reference_label,
            rate=rate,
            describe=lambda gap: (_WHERE.get(gap.term, "") + what, better),
        )

    conclude("mean_parity", "mean_gap", score, f"mean {prediction}", favourable, limit)
    edges = _edges(table, score, known, [_MOST_THRESHOLDS])[0]
    details = {_CURVES: _curves(table, groups, score, truth if is_binary else None, known, edges)}
    if as_names(given):
        conditional = ConditionalGaps.of(table, groups, score, as_names(given), is_rate=False)
        conditional.judge(
            findings, "conditional_mean_parity", tolerance=limit, quantity=f"mean {prediction}", favourable=favourable
        )
        estimates += conditional.pooled
        details["Gaps within strata"] = conditional.table(alpha)
    labelled = known if truth is None else known & ~np.isnan(truth)
    selective = ""
    if (known & ~labelled).any():
        strata = {prediction: bands(table, score), "the group": groups.codes}
        selective = selective_outcomes(table, labelled, known, strata)
    if truth is not None and is_binary:
        gaps, details[_CALIBRATION] = _calibration(table, groups, score, truth, labelled, alpha)
        if selective and _are_cut_off(table, score, known, labelled):
            # A gap at the scores that have outcomes still stands, but nothing is known of the other scores.
            gaps = [gap.with_leeway(1.0, "the scores without outcomes") for gap in gaps]
        else:
            gaps = _unless(selective, gaps)
        estimates += [*_unless(selective, _auc_terms(table, groups, score, truth, labelled)), *gaps]
        # A tolerance is in the score's units, which are those of a rate only if the score is a probability.
        is_chance = bool(np.all((score[known] >= 0) & (score[known] <= 1)))
        rate_limit = rate_tolerance(tolerance if is_chance else None, table.mean(truth, labelled & compared).value)
        what = f"at the same score, the rate of {outcome}"
        conclude(
            "equal_calibration",
            "calibration_gap",
            np.where(np.isnan(score), np.nan, truth),
            what,
            None,
            rate_limit,
            rate=True,
        )
        if selective and Verdict.VIOLATED not in findings.group_verdicts["equal_calibration"].values():
            findings.withhold("equal_calibration", Verdict.NOT_ESTIMABLE, sentence(selective))
    elif truth is not None:
        estimates += _unless(selective, means_by_group(table, groups, "mean_error", score - truth, labelled))
        estimates += _unless(
            selective, means_by_group(table, groups, "mean_abs_error", np.abs(score - truth), labelled)
        )
        conclude(
            "error_parity",
            "mean_error_gap",
            score - truth,
            f"the mean of {prediction} minus {outcome}",
            favourable,
            limit,
        )
    assumptions = ["These figures describe the rows given. They show that groups differ, not why."]
    if (known & ~labelled).any():
        assumptions.append(f"Terms that need {outcome} describe only the rows in which it is known.")
    unused = {**groups.unused(others=False), f"blank {prediction}": ~known}
    return ScoreMetrics(
        analysis="score_metrics",
        title=f"{prediction} by group",
        **estimate_fields(estimates, alpha),
        **findings.fields(),
        assumptions=tuple(assumptions),
        **table.provenance(unused, {f"blank {outcome}": ~labelled}),
        details=details,
        settings={"protected": groups.columns, "prediction": prediction, "outcome": outcome, "alpha": alpha}
        | {"reference": groups.reference_label, "given": as_names(given), "tolerance": limit},
    )


def _unless(selective: str, rows: list[Estimate]) -> list[Estimate]:
    return [Estimate.undefined(row.term, row.group, selective) for row in rows] if selective else rows


def _are_cut_off(table: Table, score: FloatArray, known: BoolArray, labelled: BoolArray) -> bool:
    """Whether the score alone decides who has an outcome, so that outcomes are complete over a range of scores."""
    within = known & (score >= score[labelled].min()) & (score <= score[labelled].max())
    return table.mean(~labelled, within).value <= NEGLIGIBLE_BLANKS


def _auc_terms(table: Table, groups: Groups, score: FloatArray, truth: FloatArray, known: BoolArray) -> list[Estimate]:
    """The chance that a positive outranks a negative, with DeLong's errors."""
    placement = np.zeros(len(table))
    for group in range(len(groups.labels)):
        own = known & (groups.codes == group)
        placement[own] = _placements(score[own], truth[own] == 1, table.mass[own])
    areas, gaps = [], []
    for group, label in enumerate(groups.labels):
        part, cells, own = with_reference(table, groups, group, known)
        (area, floor), (base, base_floor) = (
            _auc(part, placement[cells], truth[cells] == 1, side) for side in (own, ~own)
        )
        note = "a group lacks one of the two outcomes"
        areas.append(part.estimate("auc", label, area, floor, bounds=(0, 1), note=note if np.isnan(area.value) else ""))
        if group in groups.focal:
            area, floor = area - base, float(np.hypot(floor, base_floor))
            gaps.append(
                part.estimate("auc_gap", label, area, floor, bounds=(-1, 1), note=note if np.isnan(area.value) else "")
            )
        del area, base
    return areas + gaps


def _placements(score: FloatArray, positive: BoolArray, mass: FloatArray) -> FloatArray:
    """For a positive, the share of the negatives below it; for a negative, that of the positives above it."""
    rank, placement = rank_rows([score], len(score))[0], np.empty(len(score))
    for side in (True, False):
        others = np.bincount(rank, mass * (positive != side))
        below = ((np.cumsum(others) - others / 2) / max(float(others.sum()), 1e-300))[rank[positive == side]]
        placement[positive == side] = below if side else 1 - below
    return placement


def _auc(table: Table, placement: FloatArray, positive: BoolArray, group: BoolArray) -> tuple[Linearised, float]:
    upper, lower = table.mean(placement, group & positive), table.mean(placement, group & ~positive)
    fewest = min(table.effective_size(group & positive), table.effective_size(group & ~positive))
    return Linearised(upper.value, np.add(upper.influence, lower.influence, out=upper.influence)), 1 / max(fewest, 1)


def _edges(table: Table, score: FloatArray, known: BoolArray, limits: list[int]) -> list[FloatArray]:
    """For each limit, the distinct scores if they are no more, and else that many quantiles."""
    cells = places(known)
    rank, examples = rank_rows([score[cells]], int(np.count_nonzero(known)))
    distinct, ends = score[cells][examples], np.cumsum(np.bincount(rank, table.mass[cells]))
    return [
        distinct
        if len(distinct) <= most
        else np.unique(distinct[np.searchsorted(ends, np.arange(most) / most * ends[-1], side="right")])
        for most in limits
    ]


def _bands(edges: FloatArray, score: FloatArray) -> IntArray:
    """The last edge that each score reaches."""
    return np.searchsorted(edges, score, side="right").astype(np.int32) - 1


def _calibration(
    table: Table, groups: Groups, score: FloatArray, truth: FloatArray, known: BoolArray, alpha: float
) -> tuple[list[Estimate], pd.DataFrame]:
    # The narrow bands leave no room for the groups' scores to differ within one.
    edges, narrow = _edges(table, score, known, [_BINS, max(2 * _BINS, min(table.people(known) // 40, 1_000))])
    key = np.where(known, groups.codes * len(edges) + _bands(edges, score), -1)
    confusion = Confusion(table, key, [label for label in groups.labels for _ in edges], truth)
    filled = np.flatnonzero(confusion.mass.sum(axis=1))
    rows = tabulate([confusion.estimate("selection_rate", cell) for cell in filled.tolist()], alpha)
    sums = np.bincount(key + 1, table.mass * score, len(confusion.labels) + 1)[1:]
    rows = rows.assign(score=sums[filled] / confusion.mass.sum(axis=1)[filled]).rename(
        columns={"estimate": "outcome_rate"}
    )

    del key, confusion
    band = Column("band", _bands(narrow, score).astype(float))
    parts = [Column("group", np.where(known, groups.codes, -1.0)), band, Column("truth", truth)]
    banded, gaps = table.with_only(parts).collapse(part.name for part in parts)[0], []
    groups, truth = replace(groups, codes=banded["group"].values.astype(np.intp)), banded["truth"].values
    position, lack = banded["band"].values, "the groups share no scores"
    third = banded.quantiles(np.where(groups.codes < 0, np.nan, position), [1 / 3, 2 / 3]).searchsorted(position)
    for focal in groups.focal:
        ranges: list[tuple[str, BoolArray | bool]] = [
            ("calibration_gap", True),
            *((term, third == index) for index, term in enumerate(_WHERE)),
        ]
        for term, inside in ranges:
            comparison = Comparison(banded, groups, focal, Rules(exact=("band",)), inside)
            if inside is not True and not (comparison.focal.any() and not comparison.focal.all()):
                continue
            own = truth[comparison.source]
            sample = MatchedSample(comparison, design(comparison), own, binary=True, corrected=False)
            gap = mean_terms(sample, sample.means(np.ones(len(own), dtype=bool)), (term, "", ""), lack)[0]
            gaps.append(replace(gap, people=banded.people(groups.compared(focal))))
    return gaps, rows.filter(["group", "score", "outcome_rate", "ci_low", "ci_high", "count"])


def _curves(
    table: Table, groups: Groups, score: FloatArray, truth: FloatArray | None, known: BoolArray, edges: FloatArray
) -> pd.DataFrame:
    kind = 2 if truth is None else np.fmin(truth, 2).astype(np.int32)
    key = ((groups.codes * 3 + kind) * len(edges) + _bands(edges, score))[known]
    shape = (len(groups.labels), 3, len(edges))
    above = np.bincount(key, table.mass[known], np.prod(shape)).reshape(shape)[..., ::-1].cumsum(axis=2)[..., ::-1]
    everyone = above[..., :1]
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = {"selection_rate": above.sum(axis=1) / everyone.sum(axis=1)}
        if truth is not None:
            below = everyone - above
            rates |= {"tpr": above[:, 1] / everyone[:, 1], "fpr": above[:, 0] / everyone[:, 0]}
            rates |= {"ppv": above[:, 1] / above[:, :2].sum(axis=1), "npv": below[:, 0] / below[:, :2].sum(axis=1)}
    labels = pd.Series([label for label in groups.labels for _ in edges], dtype=object)
    columns = {name: rate.ravel() for name, rate in rates.items()}
    return pd.DataFrame({"group": labels, "threshold": np.tile(edges, len(groups.labels)), **columns})
