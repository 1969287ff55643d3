"""Matched equalized odds and matched predictive parity."""

from dataclasses import replace
from typing import Any, Unpack, cast

import numpy as np

from causalfair.analyses.declaration import FollowUp, InAudit, Reporting, Topic, analysis
from causalfair.analyses.matching.covariates import AuditedEffect, Covariates, check_effect
from causalfair.analyses.matching.gathering import Gathered
from causalfair.analyses.matching.in_audit import MATCHED_LIMIT, decision_roles, lacks_covariates
from causalfair.analyses.matching.matcher import sizes, snapshot
from causalfair.analyses.matching.pairs import Source
from causalfair.analyses.matching.results import MatchedGaps, account
from causalfair.analyses.offer import is_for_decisions, lacks_decisions
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Linearised, Verdict, check_flag
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import CRITERIA, TERMS, Confusion, favours
from causalfair.core.protocols import (
    Effect,
    GraphLike,
    GroupChoice,
    Names,
    Positive,
    TableLike,
)
from causalfair.core.results import estimate_fields
from causalfair.inputs.graph import as_graph
from causalfair.inputs.tables import Groups, TableOptions, as_names, check_roles, column_names, find_groups
from causalfair.inputs.tables.decisions import decision_rule, load_decisions
from causalfair.inputs.tables.frames import is_lazy, require_names
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import design
from causalfair.methods.matched_means.estimation import MatchedSample
from causalfair.methods.matched_means.gaps import as_raw, gap_terms, mean_terms, sensitivity_inputs
from causalfair.methods.matched_means.options import MatchOptions, Rules
from causalfair.methods.sensitivity import SensitivityInputs

_RATES = ("tpr", "fpr", "ppv", "npv")
_ERROR_CRITERIA = ("equalized_odds", "predictive_parity")


@analysis(
    "Are comparable people treated differently?",
    Topic.COMPARABLE_PEOPLE,
    in_audit=InAudit(
        place=1,
        roles=decision_roles,
        applies=is_for_decisions,
        lacks=lambda offer: lacks_decisions(offer) or lacks_covariates(offer),
        takes_tolerance=True,
        criteria=lambda offer: _ERROR_CRITERIA if offer.get("outcome") else ["matched_parity"],
        follow_ups={"sensitivity": FollowUp("Could something unmeasured explain the matched gaps?")},
    ),
    reporting=Reporting(
        is_main=True,
        limit=MATCHED_LIMIT,
        criterion_words={"equalized_odds": "matched equalized odds", "predictive_parity": "matched predictive parity"},
    ),
)
def matched_metrics(
    data: TableLike,
    *,
    protected: Names,
    prediction: str,
    outcome: str | None = None,
    covariates: Names = None,
    graph: GraphLike | None = None,
    effect: Effect = "direct",
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    bias_correction: bool = True,
    id: str | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Unpack[MatchOptions],
) -> MatchedGaps:
    """Gaps in error rates and predictive values between people with the same outcome and the nearest covariates.

    Both groups have one base rate in the matched sample, so equalized odds and predictive parity no longer conflict.
    Without an outcome, or where it is known only after one decision, the gap is in the decisions themselves.
    A gap is an effect of the group if the covariates block every other path to the prediction. A `graph` chooses
    such covariates or checks the user's: `effect="direct"` may hold mediators equal, and `"total"` may not.
    The other options are those of `match`; here `distance="auto"` also matches on the expected prediction.

    Parameters
    ----------
    outcome
        What really happened. People are matched exactly on it, so that their error rates can be compared.

    Returns
    -------
    MatchedGaps
        Matched and raw gaps, with verdicts on `equalized_odds` and `predictive_parity`, or without an outcome on
        `matched_parity`.

    Examples
    --------
    >>> import causalfair as cf
    >>> result = cf.matched_metrics(
    ...     cf.load_dataset("berkeley"),
    ...     protected="gender",
    ...     prediction="admitted",
    ...     graph="gender -> department -> admitted; gender -> admitted",
    ...     counts="count",
    ... )
    >>> gaps = result.tidy().set_index("term")["estimate"]
    >>> print(f"raw {gaps['raw_selection_rate_gap']:.3f}, matched {gaps['selection_rate_gap']:.3f}")
    raw -0.142, matched 0.001
    """
    findings = Findings(alpha)
    check_effect(effect, graph)
    check_flag("favourable", favourable)
    require_names(column_names(data), as_names(id))
    rule_options: dict[str, Any] = dict(options)
    table_options = cast(
        TableOptions, {key: rule_options.pop(key) for key in TableOptions.__annotations__ if key in options}
    )
    exact = as_names(rule_options.pop("exact", ()))
    named = as_names(covariates)
    if covariates is None and graph is None and not exact:
        raise DataError("Matched metrics need columns to match on. Pass covariates=, or a graph= to choose them from.")
    check_roles(protected, [*named, *exact], [prediction, *as_names(outcome)])
    roles: dict[str, Any] = {"positive": positive, "threshold": threshold, "seed": seed, **table_options}

    # The outcome is matched on only where it is recorded after both decisions, which a small table of counts shows.
    # An engine scans its rows for each table, so there the first one holds the covariates too.
    early = as_names([*exact, *named]) if is_lazy(data) else []
    table, decision, truth = load_decisions(data, protected, prediction, outcome, early, **roles)
    groups = find_groups(table, protected, focal, reference)
    raw = Confusion(table, groups.codes, groups.labels, decision, truth)
    selective = any(raw.why_selective("tpr", group) for group in (groups.reference, *groups.focal))
    limits = raw.tolerances(tolerance, [groups.reference, *groups.focal])
    held_outcome = None if selective else outcome
    chosen = Covariates(named)
    if graph is not None:
        audited = AuditedEffect.of(as_graph(graph), protected, prediction, held_outcome, effect)
        chosen = audited.covariates(covariates, exact)
    rules = Rules(covariates=tuple(chosen.names), exact=(*as_names(held_outcome), *exact), seed=seed, **rule_options)

    if selective or list(table.columns) != as_names([*as_names(protected), prediction, *rules.columns]):
        table, decision, truth = load_decisions(data, protected, prediction, held_outcome, rules.columns, **roles)
        groups = find_groups(table, protected, focal, reference)
    blanks = {f"blank {prediction}": np.isnan(decision)}
    if truth is not None:
        blanks[f"blank {outcome}"] = np.isnan(truth)
    usable = ~np.any(list(blanks.values()), axis=0)
    raw_rates = ["selection_rate"] if truth is None else []
    if outcome:
        raw_rates += _RATES
    found = Gathered()
    for group in groups.focal:
        comparison = Comparison(table, groups, group, rules, usable)
        values = decision[comparison.source]
        sample = MatchedSample(comparison, design(comparison, values), values, binary=True, corrected=bias_correction)
        if truth is None:
            terms, gaps = _decision_terms(sample, decision)
            if selective:
                terms += _unknown_error_terms(raw, groups, group)
        else:
            terms, gaps = _error_terms(sample, decision, truth[comparison.source] == 1)
        for place, term in enumerate(terms):
            if term.term in limits:
                widened = allow_for_blanks(term, table, decision, groups.codes, (group, groups.reference), is_rate=True)
                terms[place] = raw.allow_for_blank_outcomes(widened, group, groups.reference)
        terms += _raw_terms(raw, groups, group, raw_rates)
        found.add(sample, [*terms, *sizes(sample.usages)], gaps)
        del sample

    criteria: dict[str, tuple[str, ...]] = {"matched_parity": ("selection_rate",)} if truth is None else {}
    if outcome:
        criteria |= {name: CRITERIA[name] for name in _ERROR_CRITERIA}
    among = found.among(corrected=bias_correction)
    judged = []
    for criterion, rates in criteria.items():
        names = [f"{rate}_gap" for rate in rates]
        judged += names
        findings.judge_gaps(
            criterion,
            [estimate for estimate in found.estimates if estimate.term in names],
            tolerance=limits,
            reference=groups.reference_label,
            rate=True,
            describe=lambda gap: (among + TERMS[gap.term.removesuffix("_gap")].words, favours(gap.term, favourable)),
        )
        if chosen.fault:
            findings.withhold(criterion, Verdict.INCONCLUSIVE, chosen.fault)
    settings: dict[str, Any] = {
        "protected": groups.columns,
        "prediction": prediction,
        "outcome": outcome,
        "effect": effect,
        "favourable": favourable,
        "tolerance": limits[judged[0]],
        "tolerances": {term: limits[term] for term in judged},
        "reference": groups.reference_label,
        "threshold": threshold,
        "bias_correction": bias_correction,
    }
    return MatchedGaps(
        analysis="matched_metrics",
        title="Matched gap in decisions" if truth is None else "Matched equalized odds and predictive parity",
        **estimate_fields(found.estimates, alpha),
        **findings.fields(),
        **account(table, groups, found.matches, blanks, [*decision_rule(prediction, threshold), *chosen.warnings]),
        **found.fields(),
        settings={**settings, **rules.settings(), "alpha": alpha, "is_rate": True},
        _source=Source(snapshot(data), table, id, table_options.get("counts")),
        _values=decision,
    )


def _unknown_error_terms(raw: Confusion, groups: Groups, group: int) -> list[Estimate]:
    """The error rates' gaps, undefined, where outcomes are missing selectively."""
    reason = (
        raw.why_undefined("tpr", group)
        or raw.why_undefined("tpr", groups.reference)
        or "outcomes are missing selectively"
    )
    return [Estimate.undefined(f"{rate}_gap", groups.labels[group], reason) for rate in _RATES]


def _raw_terms(raw: Confusion, groups: Groups, group: int, rates: list[str]) -> list[Estimate]:
    """Before matching, the gap in each rate and its two sides."""
    terms = []
    for rate in rates:
        of_reference = replace(raw.estimate(rate, groups.reference), group=groups.labels[group])
        terms += [
            as_raw(raw.gap(rate, group, groups.reference)),
            as_raw(raw.estimate(rate, group)),
            as_raw(of_reference, f"{rate}_reference"),
        ]
    return terms


def _names(rate: str) -> tuple[str, str, str]:
    return f"{rate}_gap", rate, f"{rate}_reference"


def _decision_terms(sample: MatchedSample, values: FloatArray) -> tuple[list[Estimate], list[SensitivityInputs]]:
    everyone = np.ones(len(sample.comparison.table), dtype=bool)
    means = sample.means(everyone)
    terms = mean_terms(sample, means, _names("selection_rate"), "nobody was matched")
    return terms, [sensitivity_inputs(sample, terms[0], means, values, everyone)]


def _error_terms(
    sample: MatchedSample, values: FloatArray, positive: BoolArray
) -> tuple[list[Estimate], list[SensitivityInputs]]:
    """The matched error rates within each outcome, and the predictive values that follow from them."""
    terms = []
    gaps = []
    by_rate = {}
    for rate, within in (("tpr", positive), ("fpr", ~positive)):
        by_rate[rate] = means = sample.means(within)
        gap, *sides = mean_terms(sample, means, _names(rate), f"no people with {TERMS[rate].lack} could be matched")
        terms += [gap, *sides]
        gaps.append(sensitivity_inputs(sample, gap, means, values, within))
    base = sample.share(positive)
    tpr, fpr = by_rate["tpr"], by_rate["fpr"]
    for rate in ("ppv", "npv"):
        focal = _predictive_value(rate, base, tpr.focal, fpr.focal)
        reference = _predictive_value(rate, base, tpr.reference, fpr.reference)
        shifted_focal, shifted_reference = (
            _predictive_value(rate, _constant(base.value), _constant(hits), _constant(false_alarms)).value
            for hits, false_alarms in zip(tpr.shifted, fpr.shifted, strict=True)
        )
        lack = f"a matched group lacks {TERMS[rate].lack}, or one of the two outcomes"
        leeway = max(tpr.leeway, fpr.leeway)
        terms += gap_terms(sample, _names(rate), (focal, reference), (shifted_focal, shifted_reference), leeway, lack)
        del focal, reference
    return terms, gaps


def _predictive_value(rate: str, base: Linearised, tpr: Linearised, fpr: Linearised) -> Linearised:
    """The `ppv` or the `npv`, by Bayes' rule."""
    if rate == "ppv":
        right, wrong = base * tpr, (1 - base) * fpr
    else:
        right, wrong = (1 - base) * (1 - fpr), base * (1 - tpr)
    return right / (right + wrong)


def _constant(value: float) -> Linearised:
    return Linearised(value, np.empty(0))
