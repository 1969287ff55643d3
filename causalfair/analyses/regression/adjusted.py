"""`adjusted_gap`."""

from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.declaration import InAudit, NextStep, Reporting, Topic, analysis
from causalfair.analyses.regression.coefficients import coefficient_table, fit_statistics
from causalfair.analyses.regression.estimation import Adjusted, adjust
from causalfair.analyses.regression.results import AdjustedGap
from causalfair.analyses.regression.verdicts import checked, judge_adjusted
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, check_flag
from causalfair.core.keywords import Form
from causalfair.core.protocols import GroupChoice, Learner, Names, Positive, Scale, TableLike
from causalfair.core.results import estimate_fields
from causalfair.core.wording import joined
from causalfair.inputs.tables import (
    Column,
    Groups,
    Table,
    TableOptions,
    as_names,
    check_roles,
    column_names,
    find_groups,
    load_table,
    select_columns,
)
from causalfair.inputs.tables.decisions import decision_rule
from causalfair.inputs.tables.frames import require_names
from causalfair.inputs.tables.roles import audited_values
from causalfair.methods.matched_means.options import Rules
from causalfair.methods.quantity import quantity
from causalfair.methods.scales import Scaled, before_and_after
from causalfair.methods.strata.each import Found, Partition, Stratum, check_by, in_each_stratum
from causalfair.methods.strata.pooling import cochran_q
from causalfair.methods.strata.verdicts import STRATA_WORDS, Stratified, Wording, conclude


@analysis(
    "Is there a gap after adjusting by regression?",
    Topic.COMPARABLE_PEOPLE,
    in_audit=InAudit(
        place=0,
        on_request=True,
        audits="column",
        takes_tolerance=True,
        positive_for="column",
        forms={"column": Form.COLUMN},
        drafts={"pay": {}, "lending": {}},
    ),
    reporting=Reporting(
        is_main=True,
        picture={"gap": "adjusted by regression"},
        next_steps={
            "violated": NextStep(
                "Review the people who fall furthest short of what their traits lead one to expect, and put it right.",
                "--remedy raises.csv for pay, or --pairs pairs.csv for decisions",
            )
        },
        limit="An adjusted gap allows only for the covariates. Something unrecorded could explain it, and a covariate "
        "that unfairness has shaped, as a job grade may be, hides that unfairness.",
        criterion_words=STRATA_WORDS,
        term_words={"gap": "adjusted gap", "gap_percent": "adjusted gap percent"},
    ),
)
def adjusted_gap(
    data: TableLike,
    *,
    protected: Names,
    column: str,
    covariates: Names,
    exact: Names = None,
    by: str | None = None,
    scale: Scale = "linear",
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    id: str | None = None,
    learner: Learner | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> AdjustedGap:
    """The gap that a regression on the covariates leaves, checked against matching.

    For a number, `gap` is the group's coefficient in least squares with robust errors. For a yes or no it is a logit's
    average effect on the focal group, beside its `odds_ratio`. Each number has a slope and each label a dummy.

    A regression of the wrong form finds gaps in rules that never saw the group. So `adjusted_parity` is violated only
    if `matched_gap`, which assumes no form, shows the gap too, and is satisfied only if both are within the tolerance.
    Either is an effect of the group only if the covariates hold every other relevant difference.

    Parameters
    ----------
    column
        The amount or the decision under audit, such as pay or approval.
    exact
        Further covariates, on which the check matches exactly.
    learner
        A scikit-learn estimator or pipeline in place of the check's default models.

    Returns
    -------
    AdjustedGap
        The terms `raw_gap`, `gap` and `matched_gap`, with `gap_percent` or `odds_ratio`. It also has the regression's
        `coefficients` and `fit`, each person's shortfall in `people`, and the raises of `remedy()`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import numpy as np, pandas as pd
    >>> grade, woman = np.arange(600) % 3, np.arange(600) % 5 < 2
    >>> pay = (40_000 + 10_000 * grade + 1_000 * np.sin(np.arange(600))) * np.where(woman, 0.95, 1)
    >>> staff = pd.DataFrame({"sex": np.where(woman, "F", "M"), "grade": grade, "pay": pay})
    >>> result = cf.adjusted_gap(
    ...     staff, protected="sex", column="pay", covariates="grade", categorical="grade", scale="log"
    ... )
    >>> print(result.verdicts["adjusted_parity"])
    violated
    >>> print(result.tidy().set_index("term")["estimate"]["gap_percent"].round())
    -5.0
    """
    findings = Findings(alpha)
    check_flag("favourable", favourable)
    rules = Rules(covariates=tuple(as_names(covariates)), exact=tuple(as_names(exact)), learner=learner, seed=seed)
    if not rules.columns:
        raise DataError("An adjusted gap needs columns to adjust for. Name them in covariates=.")
    if as_names(column) != [column] or column in as_names(protected):
        raise DataError(f"column={column!r} must name one column, which is not the protected one.")
    check_roles(protected, rules.columns, [column])
    check_by(by, protected, [column])
    require_names(column_names(data), as_names(id))
    thresholds = None if threshold is None else {column: threshold}
    table = load_table(data, [protected, rules.columns, by, column], thresholds=thresholds, seed=seed, **table_options)
    groups = find_groups(table, protected, focal, reference)
    amounts, is_rate = audited_values(table, column, positive, threshold)
    audited = Scaled.of(table, amounts, column, scale, is_rate=is_rate)
    limit = audited.tolerance(tolerance, table, np.isin(groups.codes, [groups.reference, *groups.focal]))

    adjusted = adjust(table, groups, audited, rules)
    measured = quantity(table, audited.shown_name, amounts, is_rate=is_rate, threshold=threshold)
    what = f"adjusting for {joined(rules.columns, most=4)}, {measured}"
    wording = Wording(groups.reference_label, is_rate, lambda _: (what, favourable))
    remarks = judge_adjusted(findings, adjusted.gaps, adjusted.checks, limit, wording)
    stratified = Stratified()
    if by is not None:
        stratified = _stratify(findings, table, groups, audited, rules, by, limit, tolerance is None, wording)
    details = {}
    if adjusted.regression is not None:
        details["Fit"] = pd.DataFrame([fit_statistics(adjusted.regression.fit)])
        details["Coefficients"] = coefficient_table(adjusted.regression.fit, alpha)
    has_rows = table.cell_of_row is not None
    return AdjustedGap(
        analysis="adjusted_gap",
        title=f"Adjusted gap in {audited.shown_name}",
        **estimate_fields([*adjusted.terms, *stratified.estimates], alpha),
        **findings.fields(),
        remarks=(*remarks, *before_and_after(adjusted.terms, column, "adjusting"), *stratified.remarks),
        assumptions=(
            f"The {'logit' if is_rate else 'regression'} has a slope for each number and a dummy for each label of "
            f"{joined(rules.columns, most=40)}. Whatever runs through these is not counted: read the raw gap too.",
            "Reading an adjusted gap as an effect of the group needs all other relevant differences to be among these.",
        ),
        **table.provenance(
            {**groups.unused(), f"blank {column}": np.isnan(amounts)}, notes=decision_rule(column, threshold)
        ),
        details={**stratified.details, **details},
        settings={
            "protected": groups.columns,
            "reference": groups.reference_label,
            "column": column,
            "covariates": rules.columns,
            "by": by,
            "scale": scale,
            "is_rate": is_rate,
            "threshold": threshold,
            "favourable": favourable,
            "alpha": alpha,
            "tolerance": limit,
        },
        **stratified.fields(),
        _regression=adjusted.regression,
        _cells=table.with_only([]),
        _groups=groups,
        _amounts=amounts,
        _index=data.index if isinstance(data, pd.DataFrame) else None,
        _ids=select_columns(data, [id])[id].copy() if id is not None and has_rows else None,
    )


def _stratify(
    findings: Findings,
    table: Table,
    groups: Groups,
    audited: Scaled,
    rules: Rules,
    by: str,
    tolerance: float,
    is_default: bool,
    wording: Wording,
) -> Stratified:
    """Each stratum has its own regression and check. The pooled one has a dummy for each, and matches within them."""

    def analyse(stratum: Stratum) -> Found:
        own, limit = audited.take(stratum.cells), tolerance
        if is_default:
            limit = own.stratum_tolerance(tolerance, stratum.table, stratum.groups.codes >= 0)
        adjusted = adjust(stratum.table, stratum.groups, own, rules)
        return Found(adjusted.terms, _checked_gaps(adjusted, limit), limit)

    strata = in_each_stratum(table, groups, by, ~np.isnan(audited.values), analyse, findings.alpha)
    partition = Partition.of(table, groups, by)
    labels = Column(by, partition.codes.astype(float), "categorical", tuple(partition.labels))
    labelled = table.with_only([*table.columns.values(), labels])
    pooled = adjust(labelled, groups, audited, replace(rules, exact=tuple(as_names([*rules.exact, by]))))
    terms = [replace(term, term=f"pooled_{term.term}") for term in pooled.terms if not term.term.startswith("raw_")]
    terms += [cochran_q(strata, "gap", gap.group) for gap in pooled.gaps]
    return conclude(findings, strata, terms, _checked_gaps(pooled, tolerance), tolerance=tolerance, wording=wording)


def _checked_gaps(adjusted: Adjusted, tolerance: float) -> list[Estimate]:
    return [checked(gap, check, tolerance) for gap, check in zip(adjusted.gaps, adjusted.checks, strict=True)]
