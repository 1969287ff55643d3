"""Matched equalized odds and matched predictive parity."""

from typing import Any, Unpack, cast

import numpy as np

from causalfair.analyses.declaration import FollowUp, InAudit, Reporting, Topic, analysis
from causalfair.analyses.matching.covariates import AuditedEffect, Covariates, check_effect
from causalfair.analyses.matching.gathering import Gathered
from causalfair.analyses.matching.in_audit import MATCHED_LIMIT, MATCHED_PICTURE, decision_roles, lacks_covariates
from causalfair.analyses.matching.matcher import sizes, snapshot
from causalfair.analyses.matching.pairs import Source
from causalfair.analyses.matching.rates import Decisions, raw_terms
from causalfair.analyses.matching.results import MatchedGaps, account
from causalfair.analyses.matching.strata import stratify_matched
from causalfair.analyses.offer import is_for_decisions, lacks_decisions
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Verdict, check_flag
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
from causalfair.methods.matched_means.options import MatchOptions, Rules
from causalfair.methods.strata.each import check_by
from causalfair.methods.strata.verdicts import STRATA_WORDS, Stratified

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
        picture=MATCHED_PICTURE,
        limit=MATCHED_LIMIT,
        criterion_words={
            "equalized_odds": "matched equalized odds",
            "predictive_parity": "matched predictive parity",
            **STRATA_WORDS,
        },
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
    by: str | None = None,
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
    check_by(by, protected, [prediction, *as_names(outcome)])
    roles: dict[str, Any] = {"positive": positive, "threshold": threshold, "seed": seed, **table_options}

    # The outcome is matched on only where it is recorded after both decisions, which a small table of counts shows.
    # An engine scans its rows for each table, so there the first one holds the covariates too.
    early = as_names([*exact, *named, *as_names(by)]) if is_lazy(data) else []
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

    others = [*rules.columns, *as_names(by)]
    if selective or list(table.columns) != as_names([*as_names(protected), prediction, *others]):
        table, decision, truth = load_decisions(data, protected, prediction, held_outcome, others, **roles)
        groups = find_groups(table, protected, focal, reference)
    blanks = {f"blank {prediction}": np.isnan(decision)}
    if truth is not None:
        blanks[f"blank {outcome}"] = np.isnan(truth)
    decisions = Decisions(table, groups, decision, truth, raw)
    raw_rates = ["selection_rate"] if truth is None else []
    if outcome:
        raw_rates += _RATES
    found = Gathered()
    for group in groups.focal:
        sample, terms, gaps = decisions.matched(group, rules, corrected=bias_correction)
        if selective:
            terms += _unknown_error_terms(raw, groups, group)
        terms += raw_terms(raw, groups, group, raw_rates)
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
    stratified = Stratified()
    if by is not None:
        stratified = stratify_matched(
            findings,
            decisions,
            rules,
            by,
            tolerance,
            corrected=bias_correction,
            favourable=favourable,
            fault=chosen.fault,
        )
    settings: dict[str, Any] = {
        "protected": groups.columns,
        "prediction": prediction,
        "outcome": outcome,
        "effect": effect,
        "by": by,
        "favourable": favourable,
        "tolerance": limits[judged[0]],
        "tolerances": {term: limits[term] for term in judged},
        "reference": groups.reference_label,
        "threshold": threshold,
        "bias_correction": bias_correction,
    }
    matched = found.fields()
    matched["details"] = {**stratified.details, **matched["details"]}
    return MatchedGaps(
        analysis="matched_metrics",
        title="Matched gap in decisions" if truth is None else "Matched equalized odds and predictive parity",
        **estimate_fields([*found.estimates, *stratified.estimates], alpha),
        **findings.fields(),
        **account(table, groups, found.matches, blanks, [*decision_rule(prediction, threshold), *chosen.warnings]),
        **matched,
        **stratified.fields(),
        remarks=tuple(stratified.remarks),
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
