"""`match`, and the form in which an audit runs it: with a column, and covariates that a graph chooses or checks."""

from dataclasses import replace
from typing import Literal, Unpack

from causalfair.analyses.declaration import FollowUp, InAudit, Reporting, Topic, analysis
from causalfair.analyses.matching.covariates import AuditedEffect, Covariates, check_effect
from causalfair.analyses.matching.in_audit import (
    MATCHED_LIMIT,
    MATCHED_PICTURE,
    lacks_covariates,
    use_graph_if_it_holds,
)
from causalfair.analyses.matching.matcher import Matching, sizes, snapshot
from causalfair.analyses.matching.pairs import Source
from causalfair.analyses.matching.results import MatchedGaps, account
from causalfair.analyses.offer import Offer
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Verdict, check_alpha
from causalfair.core.keywords import Form
from causalfair.core.protocols import (
    Caliper,
    Distance,
    Effect,
    GraphLike,
    GroupChoice,
    Learner,
    Names,
    Positive,
    Scale,
    TableLike,
    Target,
)
from causalfair.core.public import public
from causalfair.core.results import estimate_fields
from causalfair.inputs.graph import as_graph
from causalfair.inputs.tables import TableOptions, as_names, check_roles, column_names, find_groups, load_table
from causalfair.inputs.tables.frames import require_names
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import design
from causalfair.methods.matched_means.options import MatchOptions, Rules
from causalfair.methods.matched_means.usage import Match, Usage


@public
def match(
    data: TableLike,
    *,
    protected: Names,
    covariates: Names = (),
    exact: Names = (),
    distance: Distance = "auto",
    neighbours: int | Literal["auto"] = "auto",
    replace: bool = True,
    optimal: bool = False,
    caliper: Caliper = None,
    target: Target = "focal",
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    id: str | None = None,
    learner: Learner | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Matching:
    """Match each person of the `target` group to the people of the other group with the nearest covariates.

    The match looks at no outcome, so its balance can be inspected before any gap is estimated. A gap among the
    matched is an effect of the group only if the covariates hold every other relevant difference.

    Parameters
    ----------
    learner
        A scikit-learn estimator or pipeline in place of the default models of the propensity score and the bias
        correction. With `weights`, it must take them.

    Returns
    -------
    Matching
        The match, with its `pairs`, `weights` and `balance()`. Its `effect(column)` gives the gap in any column.

    Examples
    --------
    >>> import causalfair as cf
    >>> applicants = cf.load_dataset("berkeley")
    >>> matching = cf.match(applicants, protected="gender", exact="department", counts="count")
    >>> gaps = matching.effect("admitted").tidy().set_index("term")["estimate"]
    >>> print(f"raw {gaps['raw_gap']:.3f}, matched {gaps['gap']:.3f}")
    raw -0.142, matched 0.001
    """
    check_alpha(alpha)
    rules = Rules(
        covariates=tuple(as_names(covariates)),
        exact=tuple(as_names(exact)),
        distance=distance,
        neighbours=neighbours,
        replace=replace,
        optimal=optimal,
        caliper=caliper,
        target=target,
        learner=learner,
        seed=seed,
    )
    if not rules.columns:
        raise DataError("Matching needs columns to match on. Name them in covariates= or exact=.")
    check_roles(protected, rules.columns, [])
    require_names(column_names(data), as_names(id))
    table = load_table(data, [protected, rules.columns], seed=seed, **table_options)
    groups = find_groups(table, protected, focal, reference)
    matches, estimates = [], []
    for comparison in (Comparison(table, groups, group, rules) for group in groups.focal):
        usages = [Usage(comparison, links) for links in design(comparison)]
        matches.append(Match.of(usages))
        estimates += sizes(usages)
    accounts = account(table, groups, matches, {})
    # For a match alone, whom it describes is the finding.
    *assumptions, whom_it_describes = accounts.pop("assumptions")
    return Matching(
        analysis="match",
        title="Matching",
        **estimate_fields(estimates, alpha),
        remarks=(whom_it_describes,),
        assumptions=tuple(assumptions),
        **accounts,
        settings={"protected": groups.columns, "reference": groups.reference_label, **rules.settings(), "alpha": alpha},
        _matches=matches,
        _source=Source(snapshot(data), table, id, table_options.get("counts")),
        _rules=rules,
        _groups={"protected": as_names(protected), "focal": focal, "reference": reference},
        _table_options=table_options,
    )


def _applies(offer: Offer) -> bool:
    return offer.is_asked_for or (offer.audit.audited is not None and not offer.audit.is_decision)


@analysis(
    "Is there a gap between comparable people?",
    Topic.COMPARABLE_PEOPLE,
    name="match",
    in_audit=InAudit(
        place=3,
        roles=lambda offer: use_graph_if_it_holds(offer, "column"),
        applies=_applies,
        lacks=lacks_covariates,
        audits="column",
        takes_tolerance=True,
        positive_for="column",
        forms={"column": Form.COLUMN},
        criteria=lambda offer: ["matched_parity"],
        follow_ups={"sensitivity": FollowUp("Could something unmeasured explain the matched gap?")},
    ),
    reporting=Reporting(is_main=True, picture=MATCHED_PICTURE, limit=MATCHED_LIMIT),
)
def matched_gap(
    data: TableLike,
    *,
    protected: Names,
    column: str,
    covariates: Names = None,
    graph: GraphLike | None = None,
    effect: Effect = "direct",
    scale: Scale = "linear",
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
    """`match(...).effect(column)`, with `graph` and `effect` as in `matched_metrics`."""
    check_effect(effect, graph)
    chosen = Covariates(as_names(covariates))
    if graph is not None:
        audited = AuditedEffect.of(as_graph(graph), protected, column, None, effect)
        chosen = audited.covariates(covariates, options.get("exact"))
    matching = match(
        data,
        protected=protected,
        covariates=chosen.names,
        focal=focal,
        reference=reference,
        id=id,
        alpha=alpha,
        seed=seed,
        **options,
    )
    gap = matching.effect(
        column,
        bias_correction,
        scale=scale,
        positive=positive,
        threshold=threshold,
        favourable=favourable,
        tolerance=tolerance,
    )
    findings = Findings(alpha, dict(gap.verdicts), dict(gap.reasons))
    findings.group_verdicts = {criterion: dict(own) for criterion, own in gap.group_verdicts.items()}
    if chosen.fault:
        findings.withhold("matched_parity", Verdict.INCONCLUSIVE, chosen.fault)
    return replace(gap, notes=(*chosen.warnings, *gap.notes), **findings.fields())
