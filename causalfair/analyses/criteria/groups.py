"""Rates by group, and the parity criteria that compare them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria import plots
from causalfair.analyses.criteria.anti_classification import counter_examples
from causalfair.analyses.criteria.conditional import ConditionalGaps
from causalfair.analyses.criteria.empty_groups import WithEmptyGroups, empty_intersections, empty_rows
from causalfair.analyses.criteria.impact import impact_ratios, judge_impact, unseen_shares
from causalfair.analyses.criteria.labels import label_rates
from causalfair.analyses.declaration import RAW_GAP_LIMIT, InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import is_for_decisions, lacks_decisions, outcome_as_prediction
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, check_flag
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import CRITERIA, TERMS, Confusion, favours
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import (
    GroupChoice,
    Label,
    Names,
    Positive,
    TableLike,
)
from causalfair.core.results import estimate_fields
from causalfair.core.wording import amount, label_text
from causalfair.inputs.tables import Groups, Table, TableOptions, as_names, check_roles, find_groups
from causalfair.inputs.tables.decisions import decision_rule, decision_table, read_decisions, several_labels
from causalfair.methods.strata.decisions import stratify_decisions
from causalfair.methods.strata.each import check_by
from causalfair.methods.strata.verdicts import STRATA_WORDS, Stratified, StratifiedResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADLINE_GAPS = ("selection_rate_gap", "conditional_selection_rate_gap", "tpr_gap", "fpr_gap", "ppv_gap", "npv_gap")
CRITERION_WORDS = {
    "four_fifths": "four-fifths rule",
    "anti_classification": "anti-classification",
    "adverse_impact": "adverse impact test",
    **STRATA_WORDS,
}
_DESCRIPTIVE = "These figures describe the rows given. They show that groups differ, not why."
_FORCED = "What unequal base rates force"
_POOLED = ("pooled_gap", "odds_ratio", "standard_deviations", "shortfall")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GroupMetrics(StratifiedResult, WithEmptyGroups):
    """What `group_metrics` returns.

    `counter_examples` lists the values of `given` at which people of two groups got different decisions.
    """

    counter_examples: pd.DataFrame

    def headline(self) -> pd.DataFrame:
        """Selection rates, impact ratios and the gaps that the criteria judge."""
        if "labels" in self.settings:
            return self.tidy()
        shown = ("selection_rate", "impact_ratio", *HEADLINE_GAPS, *_POOLED)
        return self._table[self._table["term"].isin(shown)].reset_index(drop=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each group's rates."""
        return plots.label_rates(self._table, ax) if "labels" in self.settings else plots.rates(self._table, ax)

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        return {"Rates in each group": self.plot}


@analysis(
    "Do the groups get different decisions?",
    Topic.RAW_GAPS,
    in_audit=InAudit(
        place=1, roles=outcome_as_prediction, applies=is_for_decisions, lacks=lacks_decisions, takes_tolerance=True
    ),
    reporting=Reporting(
        is_main=True,
        limit=RAW_GAP_LIMIT,
        criterion_words=CRITERION_WORDS,
        omitted_details=[_FORCED],
    ),
)
def group_metrics(
    data: TableLike,
    *,
    protected: Names,
    prediction: str,
    outcome: str | None = None,
    given: Names = None,
    anti_classification: bool = False,
    by: str | None = None,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> GroupMetrics:
    """Selection and error rates for each group, their gaps from the reference group, and impact ratios.

    These describe the decisions and say nothing of their causes. Intervals hold in small groups and at rates of
    0 or 1. `given` names permissible traits: among people who share them, the groups should get positive decisions
    equally often. `anti_classification=True` also demands that all such people get the very same decision.

    A decision with several labels, such as approve, refer and deny, is audited for all of them jointly, unless
    `positive` says which count as yes.

    Parameters
    ----------
    outcome
        What really happened. It adds error rates, predictive values and the criteria that compare them.
    by
        Also judge the rate of positive decisions in each requisition, job or branch that this column names. It adds
        `strata`, Mantel and Haenszel's `pooled_gap` and `odds_ratio`, the tests `mantel_haenszel` and `breslow_day`,
        the gap in `standard_deviations`, the `shortfall`, and the verdicts `pooled_parity` and `stratum_parity`.

    Returns
    -------
    GroupMetrics
        Rates, gaps and impact ratios, with verdicts on demographic parity and the four-fifths rule, and with an
        outcome on equal opportunity, equalized odds and predictive parity.

    Examples
    --------
    >>> import causalfair as cf
    >>> result = cf.group_metrics(
    ...     cf.load_dataset("berkeley"), protected="gender", prediction="admitted", counts="count"
    ... )
    >>> print(result.verdicts["demographic_parity"])
    violated
    >>> gaps = result.tidy().set_index("term")["estimate"]
    >>> print(f"{gaps['selection_rate_gap']:.3f}")
    -0.142
    """
    findings = Findings(alpha)
    check_flag("anti_classification", anti_classification)
    if anti_classification and not as_names(given):
        raise DataError("anti_classification=True needs the permissible traits. Name them in given=.")
    check_flag("favourable", favourable)
    check_roles(protected, given, [prediction])
    check_by(by, protected, [prediction])
    others = [*as_names(given), *as_names(by)]
    table = decision_table(
        data, protected, prediction, outcome, others, threshold=threshold, seed=seed, **table_options
    )
    groups = find_groups(table, protected, focal, reference)
    if labels := several_labels(table, prediction, positive):
        refuse_keywords(
            {"outcome": outcome, "given": as_names(given), "by": by, "favourable": None if favourable else False},
            f"{prediction!r} has {len(labels)} labels, and positive= does not list those that count as yes",
        )
        return _of_labels(findings, table, groups, prediction, labels, tolerance)
    decision, truth = read_decisions(table, prediction, outcome, positive, threshold)
    confusion = Confusion(table, groups.codes, groups.labels, decision, truth)
    terms = ["selection_rate"] if truth is None else list(TERMS)
    rates = [confusion.estimate(term, group) for term in terms for group in range(len(groups.labels))]
    gaps = {term: _gaps(table, groups, confusion, decision, term) for term in terms}
    compared = sorted({groups.reference, *groups.focal})
    ratios = impact_ratios(confusion, favourable)
    tolerances = confusion.tolerances(tolerance, compared)
    judged = _judge_parity(findings, groups, gaps, tolerances, favourable)
    judge_impact(findings, [ratios[group] for group in compared], unseen_shares(table, groups, decision, favourable))
    estimates = [*rates, *(gap for term in terms for gap in gaps[term]), *ratios]
    empty = empty_intersections(table, groups.columns)
    estimates += empty_rows(empty, ["selection_rate", "impact_ratio"])

    details = {}
    examples = pd.DataFrame()
    if traits := as_names(given):
        conditional = ConditionalGaps.of(table, groups, decision, traits, is_rate=True)
        conditional.judge(
            findings,
            "conditional_demographic_parity",
            tolerance=tolerances["selection_rate_gap"],
            quantity=TERMS["selection_rate"].words,
            favourable=favourable,
        )
        estimates += conditional.pooled
        details["Gaps within strata"] = conditional.table(alpha)
        examples = counter_examples(table, groups, decision, traits, findings if anti_classification else None)
    remarks: list[str] = []
    if truth is not None:
        details[_FORCED], remarks = _impossibility(confusion, groups, gaps["base_rate"], alpha)

    stratified = Stratified()
    if by is not None:
        stratified = stratify_decisions(findings, table, groups, decision, truth, by, tolerance, favourable=favourable)

    partly = {} if truth is None else {f"blank {outcome}": np.isnan(truth)}
    unused = {**groups.unused(others=False), f"blank {prediction}": np.isnan(decision)}
    provenance = table.provenance(unused, partly, decision_rule(prediction, threshold))
    positive_codes = np.unique(table[prediction].values[decision == 1])
    assumptions = [_DESCRIPTIVE]
    if provenance["rows"].partly_used:
        assumptions.append("Among people with the same group and decision, outcomes are missing at random.")
    return GroupMetrics(
        analysis="group_metrics",
        title="Rates by group",
        **estimate_fields([*estimates, *stratified.estimates], alpha),
        **findings.fields(),
        **stratified.fields(),
        remarks=(*_other_benchmark(ratios, groups), *remarks, *stratified.remarks),
        assumptions=tuple(assumptions),
        **provenance,
        details={**stratified.details, **details},
        settings={
            "protected": groups.columns,
            "prediction": prediction,
            "outcome": outcome,
            "given": traits,
            "by": by,
            "reference": groups.reference_label,
            "threshold": threshold,
            "favourable": favourable,
            "positive": [table[prediction].label(code) for code in positive_codes],
            "alpha": alpha,
            "tolerance": tolerances["selection_rate_gap"],
            "tolerances": {term: tolerances[term] for term in judged},
        },
        counter_examples=examples,
        _empty_groups=empty,
    )


def _of_labels(
    findings: Findings, table: Table, groups: Groups, prediction: str, labels: list[Label], tolerance: float | None
) -> GroupMetrics:
    estimates, tolerances = label_rates(findings, table, groups, prediction, labels, tolerance)
    rates = [term.removeprefix("gap in ") for term in tolerances]
    empty = empty_intersections(table, groups.columns)
    estimates += empty_rows(empty, rates)
    return GroupMetrics(
        analysis="group_metrics",
        title="Rates by group",
        **estimate_fields(estimates, findings.alpha),
        **findings.fields(),
        remarks=(
            f"All {len(labels)} labels of {prediction} are judged together. For impact ratios, list the favourable "
            "ones in positive=.",
        ),
        assumptions=(_DESCRIPTIVE,),
        **table.provenance({**groups.unused(others=False), f"blank {prediction}": table[prediction].blank}),
        settings={
            "protected": groups.columns,
            "prediction": prediction,
            "reference": groups.reference_label,
            "labels": labels,
            "alpha": findings.alpha,
            "tolerance": max(tolerances.values()),
            "tolerances": tolerances,
        },
        counter_examples=pd.DataFrame(),
        _empty_groups=empty,
    )


def _other_benchmark(ratios: Sequence[Estimate], groups: Groups) -> list[str]:
    """Why the impact ratios name a group that the gaps do not."""
    best = next((ratio.extra["compared_with"] for ratio in ratios if ratio.defined), groups.reference_label)
    if best == groups.reference_label or len(groups.labels) == 2:
        return []
    return [
        f"The four-fifths rule compares with whichever group fares best, which here is the {label_text(best)} group. "
        f"The other findings compare with the {label_text(groups.reference_label)} group."
    ]


def _gaps(table: Table, groups: Groups, confusion: Confusion, decision: FloatArray, term: str) -> list[Estimate]:
    """Each focal group's gap in one rate, with leeway for the rows that have a blank."""
    gaps = []
    for group in groups.focal:
        gap = confusion.gap(term, group, groups.reference)
        gaps.append(allow_for_blanks(gap, table, decision, groups.codes, (group, groups.reference), is_rate=True))
    return gaps


def _judge_parity(
    findings: Findings,
    groups: Groups,
    gaps: Mapping[str, list[Estimate]],
    tolerances: Mapping[str, float],
    favourable: bool,
) -> list[str]:
    """Judge each criterion whose rates are all at hand. Returns the terms judged."""
    judged = []
    for criterion, rates in CRITERIA.items():
        if gaps.keys() >= set(rates):
            judged += [f"{rate}_gap" for rate in rates]
            findings.judge_gaps(
                criterion,
                [gap for rate in rates for gap in gaps[rate]],
                tolerance=tolerances,
                reference=groups.reference_label,
                rate=True,
                describe=lambda gap: (TERMS[gap.term.removesuffix("_gap")].words, favours(gap.term, favourable)),
            )
    return judged


def _impossibility(
    confusion: Confusion, groups: Groups, base_gaps: Sequence[Estimate], alpha: float
) -> tuple[pd.DataFrame, list[str]]:
    """The FPR gap that the base rates force on a predictor with the reference group's PPV and TPR in both groups."""
    ppv, tpr, base = (confusion.estimate(term, groups.reference).value for term in ("ppv", "tpr", "base_rate"))
    rows = []
    remarks = []
    for gap in base_gaps:
        own = base + gap.value
        if ppv > 0 and own < 1 and base < 1:
            # Chouldechova (2017): FPR = p / (1 - p) * (1 - PPV) / PPV * TPR, at a base rate p.
            forced = (own / (1 - own) - base / (1 - base)) * (1 - ppv) / ppv * tpr
            rows.append((gap.group, own, base, forced))
            low, high = gap.interval(alpha / len(base_gaps))
            if (low > 0 or high < 0) and forced:
                size = f"differ by {amount(forced, rate=True)}" if abs(forced) <= 1 else "be impossible"
                remark = (
                    f"The outcome occurs for {own:.1%} of {label_text(gap.group)} and {base:.1%} of "
                    f"{label_text(groups.reference_label)}, so equalized odds and predictive parity cannot both "
                    "hold: were predictive parity to hold with equal opportunity, the false positive rate would "
                    f"{size}. Among comparable people the two do not conflict in this way."
                )
                remarks.append((abs(forced), remark))
    table = pd.DataFrame(rows, columns=["group", "base_rate", "reference_base_rate", "forced_fpr_gap"])
    return table, [max(remarks)[1]] if remarks else []
