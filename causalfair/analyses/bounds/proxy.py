"""`proxy_gap`: the gap between groups that are known only as probabilities, as from surnames and addresses."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np

from causalfair.analyses.bounds.in_audit import PROXY_GAP
from causalfair.analyses.bounds.probabilities import probability_columns, read_memberships
from causalfair.analyses.bounds.probable_groups import TERMS, ProbableGroups
from causalfair.analyses.declaration import RAW_GAP_LIMIT, NextStep, Reporting, Topic, analysis
from causalfair.core import plotting
from causalfair.core.findings import Findings
from causalfair.core.inference import (
    Unit,
    Verdict,
    check_flag,
    column_tolerance,
    judge,
)
from causalfair.core.protocols import GroupChoice, Label, Positive, TableLike
from causalfair.core.results import SHOWN_ROWS, Result, estimate_fields
from causalfair.core.wording import describe_gap
from causalfair.inputs.tables import TableOptions, load_table
from causalfair.inputs.tables.decisions import decision_rule
from causalfair.inputs.tables.roles import audited_values
from causalfair.methods.quantity import quantity

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ProxyGap(Result):
    """`tidy()` has bounds for `gap_worst_case`, `gap` and `impact_ratio`, and estimates for the other two terms."""

    _people: Mapping[Label, int] = field(default_factory=dict)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each gap's bounds or estimate, with its interval."""
        ax = plotting.forest(self._table[self._table["term"] != "impact_ratio"].head(SHOWN_ROWS), ax)
        plotting.gap_axis(ax, Unit.POINTS in self.units.values())
        return ax

    def _people_compared(self) -> dict[Label, int]:
        return dict(self._people)


@analysis(
    "Do the groups differ, if they are known only as probabilities?",
    Topic.BOUNDS,
    in_audit=PROXY_GAP,
    reporting=Reporting(
        is_main=True,
        next_steps={"inconclusive": NextStep("Narrow the bounds: find out the true group of a random sample.")},
        limit=RAW_GAP_LIMIT,
        term_words={
            "gap_worst_case": "gap, in the worst case",
            "gap": "gap, between the two estimates",
            "gap_weighted": "weighted estimate",
            "gap_linear": "linear estimate",
            "impact_ratio": "impact ratio, in the worst case",
        },
    ),
)
def proxy_gap(
    data: TableLike,
    *,
    probabilities: Mapping[Label, str],
    column: str,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    same_sign: bool = False,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> ProxyGap:
    """The gap in a decision or a number between groups that are known only as probabilities.

    `gap_worst_case` assumes only that the probabilities are calibrated in these rows, and the verdict rests on it.
    `gap_weighted` is the difference of the means weighted by them, and `gap_linear` the slope on them. `gap` runs
    from one to the other, which holds the truth only under `same_sign`. A decision also gets the worst case of its
    `impact_ratio`, the focal group's favourable rate over the reference group's.

    Parameters
    ----------
    probabilities
        For each group, the column with each person's probability of being in it. They must add up to 1.
    column
        The decision or number under audit.
    same_sign
        Assert that being in the group, at the same probability, and having a higher probability, in the same group,
        each go with the column in the gap's direction or not at all. `gap` can then violate `parity` too.

    Returns
    -------
    ProxyGap
        Those terms, and the verdict `parity`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> loans = pd.DataFrame({"p_a": [0.9, 0.9, 0.1, 0.1], "approved": [1, 0, 1, 0], "n": [300, 700, 700, 300]})
    >>> loans["p_b"] = 1 - loans["p_a"]
    >>> groups = {"a": "p_a", "b": "p_b"}
    >>> result = cf.proxy_gap(loans, probabilities=groups, column="approved", focal="a", counts="n")
    >>> gap = result.tidy().set_index("term").loc["gap_worst_case"]
    >>> print(f"{gap['bound_low']:.2f} to {gap['bound_high']:.2f}")
    -0.60 to -0.20
    >>> print(result.verdicts["parity"])
    violated
    """
    findings = Findings(alpha)
    check_flag("same_sign", same_sign)
    check_flag("favourable", favourable)
    names = probability_columns(probabilities, column)
    thresholds = None if threshold is None else {column: threshold}
    table = load_table(data, [column, names], thresholds=thresholds, seed=seed, **table_options)
    groups = read_memberships(table, probabilities, focal, reference)
    values, is_rate = audited_values(table, column, positive, threshold)
    people = ProbableGroups(table, groups, values, is_rate)
    limit = column_tolerance(tolerance, table, values, people.known, is_rate=is_rate, name=column)
    rows = [people.terms(group, favourable=favourable) for group in groups.focal]
    terms = {term: [own[term] for own in rows] for term in TERMS if term in rows[0]}
    if not same_sign:
        terms["gap"] = [replace(gap, note=gap.note or "holds only under same_sign") for gap in terms["gap"]]

    base = groups.labels[groups.reference]
    what = quantity(table, column, values, is_rate=is_rate, threshold=threshold)
    findings.judge_gaps(
        "parity",
        terms["gap_worst_case"],
        tolerance=limit,
        reference=base,
        rate=is_rate,
        describe=lambda gap: (f"if the probabilities are calibrated, {what}" if gap.defined else what, favourable),
    )
    if same_sign:
        bracketed = judge(terms["gap"], tolerance=limit, alpha=alpha)
        if bracketed.verdict == Verdict.VIOLATED:
            reason = findings.reasons["parity"]
            if findings.verdicts["parity"] != Verdict.VIOLATED:
                reason = describe_gap(
                    bracketed,
                    what=f"given same_sign, {what}",
                    reference=base,
                    rate=is_rate,
                    higher_is_better=favourable,
                )
            violated = {group: own for group, own in bracketed.by_group.items() if own == Verdict.VIOLATED}
            findings.state("parity", Verdict.VIOLATED, reason, findings.group_verdicts["parity"] | violated)

    remarks = []
    if (np.isnan(values) & ~groups.blank).any():
        allowed = "either answer" if is_rate else "any value from the lowest known to the highest"
        remarks.append(f"Where {column} is blank, the worst case allows for {allowed}. The estimates skip those rows.")
    notes = list(decision_rule(column, threshold))
    if people.are_certain:
        notes.append("Every probability is 0 or 1, and is taken as certain. If they were cut to that, pass them uncut.")
    return ProxyGap(
        analysis="proxy_gap",
        title=f"{column} by probable group",
        **estimate_fields([row for own in terms.values() for row in own], alpha),
        **findings.fields(),
        remarks=tuple(remarks),
        assumptions=_assumptions(same_sign, len(groups.labels)),
        **table.provenance({"blank probabilities": groups.blank}, {f"blank {column}": np.isnan(values)}, notes),
        settings={
            "probabilities": dict(probabilities),
            "column": column,
            "reference": base,
            "same_sign": same_sign,
            "threshold": threshold,
            "favourable": favourable,
            "alpha": alpha,
            "tolerance": limit,
        },
        _people={label: people.count(group) for group, label in enumerate(groups.labels)},
    )


def _assumptions(same_sign: bool, groups: int) -> tuple[str, ...]:
    assumptions = [
        "The probabilities are calibrated in these rows: of the people given 30% for a group, 30% are in it.",
        "These figures show that groups differ, not why.",
    ]
    if same_sign and groups == 2:
        assumptions.append(
            "Being in the group, at the same probability, and having a higher probability, in the same group, each go "
            "with the column in the gap's direction or not at all (same_sign)."
        )
    elif same_sign:
        assumptions.append(
            "The true gap lies between the weighted and the linear estimate (same_sign). With more than two groups, "
            "the others' own gaps can move both."
        )
    return tuple(assumptions)
