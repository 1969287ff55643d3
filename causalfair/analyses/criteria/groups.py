"""Rates by group, and the parity criteria that compare them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Required, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria import plots
from causalfair.analyses.criteria.conditional import ConditionalGaps, counter_examples
from causalfair.analyses.criteria.impact import impact_ratios, judge_impact, unseen_shares
from causalfair.analyses.declaration import RAW_GAP_LIMIT, InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import is_for_decisions, lacks_decisions, outcome_as_prediction
from causalfair.core import plotting
from causalfair.core.errors import DataError, check_choice
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, check_flag, worst
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import CRITERIA, TERMS, Confusion, favours
from causalfair.core.keywords import Form
from causalfair.core.protocols import GroupChoice, Names, Positive
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import amount, label_text
from causalfair.inputs.tables import Groups, TableOptions, as_names, check_roles, find_groups
from causalfair.inputs.tables.decisions import decision_rule, load_decisions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEADLINE = ("selection_rate_gap", "conditional_selection_rate_gap", "tpr_gap", "fpr_gap", "ppv_gap", "npv_gap")
_CRITERION_WORDS = {
    "four_fifths": "four-fifths rule",
    "anti_classification": "anti-classification",
    "adverse_impact": "absence of adverse impact",
}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GroupMetrics(Result):
    """`counter_examples` lists the values of `given` at which people of two groups got different decisions."""

    counter_examples: pd.DataFrame

    def headline(self) -> pd.DataFrame:
        shown = ("selection_rate", "impact_ratio", *_HEADLINE)
        return self._table[self._table["term"].isin(shown)].reset_index(drop=True)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each group's rates."""
        return plots.rates(self._table, ax)

    def figures(self) -> dict[str, Callable[["Axes"], "Axes"]]:
        return {"Rates in each group": self.plot}


@analysis(
    "Do the groups get different decisions?",
    Topic.RAW_GAPS,
    in_audit=InAudit(
        place=1, roles=outcome_as_prediction, applies=is_for_decisions, lacks=lacks_decisions, takes_tolerance=True
    ),
    reporting=Reporting(is_main=True, limit=RAW_GAP_LIMIT, criterion_words=_CRITERION_WORDS),
)
def group_metrics(
    data: Any,
    *,
    protected: Names,
    prediction: str,
    outcome: str | None = None,
    given: Names = None,
    anti_classification: bool = False,
    focal: Any = None,
    reference: Any = None,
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
    """
    findings = Findings(alpha)
    check_flag("anti_classification", anti_classification)
    if anti_classification and not as_names(given):
        raise DataError("anti_classification=True needs the permissible traits. Name them in given=.")
    check_flag("favourable", favourable)
    check_roles(protected, given, [prediction])
    table, decision, truth = load_decisions(
        data, protected, prediction, outcome, given, positive=positive, threshold=threshold, seed=seed, **table_options
    )
    groups = find_groups(table, protected, focal, reference)
    confusion = Confusion(table, groups.codes, groups.labels, decision, truth)
    terms = ["selection_rate"] if truth is None else list(TERMS)
    rates = [confusion.estimate(term, group) for term in terms for group in range(len(groups.labels))]
    gaps = {term: [confusion.gap(term, group, groups.reference) for group in groups.focal] for term in terms}
    compared = sorted({groups.reference, *groups.focal})
    ratios, limits = impact_ratios(confusion, favourable), confusion.tolerances(tolerance, compared)
    limit = limits["selection_rate_gap"]
    blank = np.isnan(decision)
    for term in gaps:
        gaps[term] = [
            allow_for_blanks(gap, table, decision, groups.codes, (group, groups.reference), is_rate=True)
            for gap, group in zip(gaps[term], groups.focal, strict=True)
        ]
    judged: list[str] = []
    for criterion, needed in CRITERIA.items():
        if gaps.keys() >= set(needed):
            judged += [f"{term}_gap" for term in needed]
            findings.judge_gaps(
                criterion,
                [gap for term in needed for gap in gaps[term]],
                tolerance=limits,
                reference=groups.reference_label,
                rate=True,
                describe=lambda gap: (TERMS[gap.term.removesuffix("_gap")].words, favours(gap.term, favourable)),
            )
    judge_impact(findings, [ratios[group] for group in compared], unseen_shares(table, groups, decision, favourable))
    estimates, details = [*rates, *(gap for term in terms for gap in gaps[term]), *ratios], {}
    examples, remarks = pd.DataFrame(), list[str]()
    if as_names(given):
        conditional = ConditionalGaps.of(table, groups, decision, as_names(given), is_rate=True)
        quantity = TERMS["selection_rate"].words
        conditional.judge(
            findings, "conditional_demographic_parity", tolerance=limit, quantity=quantity, favourable=favourable
        )
        estimates += conditional.pooled
        details["Gaps within strata"] = conditional.table(alpha)
        examples = counter_examples(table, groups, decision, as_names(given), findings if anti_classification else None)
    if truth is not None:
        details["What unequal base rates force"], remarks = _impossibility(confusion, groups, gaps["base_rate"], alpha)
    partly = {} if truth is None else {f"blank {outcome}": np.isnan(truth)}
    unused = {**groups.unused(others=False), f"blank {prediction}": blank}
    provenance = table.provenance(unused, partly, decision_rule(prediction, threshold))
    settings: dict[str, Any] = {
        "protected": groups.columns,
        "prediction": prediction,
        "outcome": outcome,
        "given": as_names(given),
    }
    settings |= {"reference": groups.reference_label, "threshold": threshold, "favourable": favourable}
    settings["positive"] = [
        table[prediction].label(code) for code in np.unique(table[prediction].values[decision == 1])
    ]
    assumptions = ["These figures describe the rows given. They show that groups differ, not why."]
    if provenance["rows"].partly_used:
        assumptions.append("Among people with the same group and decision, outcomes are missing at random.")
    return GroupMetrics(
        analysis="group_metrics",
        title="Rates by group",
        **estimate_fields(estimates, alpha),
        **findings.fields(),
        remarks=tuple(remarks),
        assumptions=tuple(assumptions),
        **provenance,
        details=details,
        settings={
            **settings,
            "alpha": alpha,
            "tolerance": limit,
            "tolerances": {term: limits[term] for term in judged},
        },
        counter_examples=examples,
    )


def _impossibility(
    confusion: Confusion, groups: Groups, base_gaps: Sequence[Estimate], alpha: float
) -> tuple[pd.DataFrame, list[str]]:
    """The FPR gap that the base rates force on a predictor with the reference group's PPV and TPR in both groups."""
    ppv, tpr, base = (confusion.estimate(term, groups.reference).value for term in ("ppv", "tpr", "base_rate"))
    rows, remarks = [], list[tuple[float, str]]()
    for gap in base_gaps:
        own = base + gap.value
        if ppv > 0 and own < 1 and base < 1:
            forced = (own / (1 - own) - base / (1 - base)) * (1 - ppv) / ppv * tpr
            rows.append((gap.group, own, base, forced))
            low, high = gap.interval(alpha / len(base_gaps))
            if (low > 0 or high < 0) and forced:
                size = f"differ by {amount(forced, rate=True)}" if abs(forced) <= 1 else "be impossible"
                remark = (
                    f"The outcome occurs for {own:.1%} of {label_text(gap.group)} and {base:.1%} of "
                    f"{label_text(groups.reference_label)}, so equalized odds and predictive parity cannot both "
                    f"hold: with equal predictive value and true positive rate, the false positive rates would {size}. "
                    "The matched criteria (matched_metrics) do not conflict in this way."
                )
                remarks.append((abs(forced), remark))
    table = pd.DataFrame(rows, columns=["group", "base_rate", "reference_base_rate", "forced_fpr_gap"])
    return table, [max(remarks)[1]] if remarks else []


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ModelComparison(Result):
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        return plotting.forest(self._table[self._table["measure"].isin(_HEADLINE)].head(36), ax)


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
    reporting=Reporting(criterion_words=_CRITERION_WORDS),
)
def compare_models(
    data: Any,
    *,
    predictions: Sequence[str],
    threshold: float | Mapping[str, float] | None = None,
    **options: Unpack[GroupOptions],
) -> ModelComparison:
    """`group_metrics`, whose options it takes, for several prediction columns side by side.

    `threshold` is one number, or one for each column named. A criterion's verdict is the worst model's, and
    `details` holds every model's own.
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
    first = next(iter(results.values()))
    parts = [
        rows.assign(term=f"{name}: " + rows["term"], model=name, measure=rows["term"])
        for name, rows in ((name, result.tidy()) for name, result in results.items())
    ]
    findings = Findings(first.settings["alpha"])
    for criterion in first.verdicts:
        verdict = worst(result.verdicts[criterion] for result in results.values())
        name = next(name for name, result in results.items() if result.verdicts[criterion] == verdict)
        by_group = {
            group: worst(result.group_verdicts[criterion][group] for result in results.values())
            for group in first.group_verdicts[criterion]
        }
        findings.state(criterion, verdict, f"For {name}: {results[name].reasons[criterion]}", by_group)
    by_model = pd.DataFrame([{"model": name, **result.verdicts} for name, result in results.items()])
    return ModelComparison(
        analysis="compare_models",
        title="Models side by side",
        _table=pd.concat(parts, ignore_index=True).sort_values("measure", kind="stable", ignore_index=True),
        units={f"{name}: {term}": unit for name, result in results.items() for term, unit in result.units.items()},
        **findings.fields(),
        assumptions=(*first.assumptions, "Intervals hold jointly within a model, not across models."),
        rows=first.rows,
        columns={name: kind for result in results.values() for name, kind in result.columns.items()},
        blanks={name: count for result in results.values() for name, count in result.blanks.items()},
        notes=tuple(dict.fromkeys(note for result in results.values() for note in result.notes)),
        details={"Verdicts by model": by_model},
        settings={**first.settings, "prediction": list(results), "threshold": cuts},
    )
