"""`effect_bounds`: the total effect of the group, when selection has kept fewer of one group than of another."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np

from causalfair.analyses.bounds.gamma import checked_gamma, under
from causalfair.analyses.bounds.in_audit import EFFECT_BOUNDS
from causalfair.analyses.bounds.results import BOUNDS_LIMIT, Bounds, Gap, bounds_fields
from causalfair.analyses.bounds.thinning import ThinnedPair
from causalfair.analyses.declaration import Reporting, Topic, analysis
from causalfair.core.arrays import FloatArray, places
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import BoundedEstimate, Verdict, check_flag, column_tolerance, judge
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.means import why_no_mean
from causalfair.core.protocols import GroupChoice, Label, Names, Positive, TableLike
from causalfair.core.wording import joined, label_text, number
from causalfair.inputs.tables import Groups, Table, TableOptions, as_names, find_groups, load_table
from causalfair.inputs.tables.decisions import decision_rule
from causalfair.inputs.tables.roles import audited_values
from causalfair.methods.group_means import with_reference
from causalfair.methods.ignorability import shares_of_population
from causalfair.methods.quantity import quantity

_TERM = "total"
_CRITERION = "total_effect"


@analysis(
    "Does the group have an effect, allowing for the people who are missing from the data?",
    Topic.BOUNDS,
    in_audit=EFFECT_BOUNDS,
    reporting=Reporting(
        is_main=True,
        limit=BOUNDS_LIMIT,
        criterion_words={_CRITERION: "equal results in the whole population"},
        term_words={_TERM: "total effect of the group"},
    ),
)
def effect_bounds(
    data: TableLike,
    *,
    protected: Names,
    outcome: str,
    population_shares: Mapping[Label, float],
    gamma: float | None = None,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Bounds:
    """Bounds on the total effect of the group, when one group is rarer in the data than in the population.

    The effect is that among the people who would be selected if they were in the better represented of the two
    groups. The other group's rows show only some of them. The group must be as good as random in the population,
    and whoever is selected in the thinned group must also have been selected in the other.

    Parameters
    ----------
    data
        The selected rows.
    outcome
        The decision, outcome or number on which the group may have an effect. Where it is blank, the person counts
        as missing.
    population_shares
        Each group's share of the population, or its count, taken as exact. One group's share may be left out.
    gamma
        How far the missing people may differ from the seen ones of their group: as an odds ratio for a yes/no
        outcome, and for a number as the ratio of the largest to the smallest weight under which the seen stand for
        them. The default is the worst case, in which a number has no bounds.

    Returns
    -------
    Bounds
        The term `total`, its `breakdown`, and the verdict `total_effect`. The column `representation` says how well
        the focal group is represented, as a share of how well the reference group is.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"sex": [*"FFMM"], "rich": [1, 0, 1, 0], "n": [1_769, 14_423, 9_918, 22_732]})
    >>> result = cf.effect_bounds(rows, protected="sex", outcome="rich", counts="n", population_shares={"F": 0.51})
    >>> print(result.verdicts["total_effect"])
    inconclusive
    >>> round(result.breakdown["total"]["F"], 2)
    7.55
    """
    findings = Findings(alpha)
    gamma = checked_gamma(gamma)
    check_flag("favourable", favourable)
    if not isinstance(outcome, str | int) or outcome in as_names(protected):
        raise DataError("outcome= must name one column, other than the protected one.")
    thresholds = None if threshold is None else {outcome: threshold}
    table = load_table(data, [protected, outcome], thresholds=thresholds, seed=seed, **table_options)
    groups = find_groups(table, protected, focal, reference)
    population = _population(table, groups, population_shares, is_pooled=focal is not None or reference is not None)
    values, is_rate = audited_values(table, outcome, positive, threshold)
    compared = np.isin(groups.codes, [groups.reference, *groups.focal])
    limit = column_tolerance(tolerance, table, values, compared, is_rate=is_rate, name=outcome)
    what = quantity(table, outcome, values, is_rate=is_rate, threshold=threshold)

    pairs: dict[Label, ThinnedPair] = {}
    gaps: dict[Label, Gap] = {}
    for group in groups.focal:
        label = groups.labels[group]
        part, cells, is_focal = with_reference(table, groups, group, compared)
        sizes = [part.people(side & ~np.isnan(values[cells])) for side in (is_focal, ~is_focal)]
        # A rate keeps its exact interval in a group of any size.
        if not (is_rate and min(sizes)) and (reason := why_no_mean(*sizes)):
            undefined = BoundedEstimate.undefined(_TERM, label, reason)
            gaps[label] = Gap.of(undefined, lambda _: (math.nan, math.nan), lambda _: 0, gamma)
            continue
        odds = population[group] / population[groups.reference]
        pairs[label] = ThinnedPair(label, part, values[cells], is_focal, odds, is_rate=is_rate)
        gaps[label] = _gap(pairs[label], gamma, table, values, groups, group, is_rate)

    judgement = findings.judge_gaps(
        _CRITERION,
        [gap.estimate for gap in gaps.values()],
        tolerance=limit,
        reference=groups.reference_label,
        rate=is_rate,
        describe=lambda gap: (under(gamma, gap, what), favourable),
    )
    remarks = []
    if (pair := pairs.get(deciding := judgement.estimate.group)) is not None:
        names = label_text(deciding), label_text(groups.reference_label)
        remarks.append(_thinning(pair, names, joined(groups.columns)))

        def is_shown(at: float) -> bool:
            own = judge([pair.estimate(_TERM, at)], tolerance=limit, alpha=alpha / len(gaps))
            return own.verdict == Verdict.VIOLATED

        if is_shown(math.inf):
            findings.reasons[_CRITERION] += " No outcomes of those who are missing could make the gap vanish."
        elif is_shown(1.0) and (closing := _what_would_close(pair, gaps[deciding], names, what, is_rate)):
            findings.reasons[_CRITERION] += f" {closing}"
    if math.isinf(gamma) and not is_rate:
        remarks.append(f"The missing people's {outcome} could be anything, so bounds on it need a gamma.")
    if np.isnan(values[compared]).any():
        remarks.append(f"The people with a blank {outcome} count among those who are missing.")
    return Bounds(
        analysis="effect_bounds",
        title="The total effect, allowing for selection",
        **bounds_fields(list(gaps.values()), [], gamma, alpha),
        **findings.fields(),
        remarks=tuple(remarks),
        assumptions=(
            f"In the population {joined(groups.columns)} is as good as random, and its shares are exact. That is "
            "commonly accepted for sex at birth and rejected for race.",
            "Whoever is selected in the less represented of two groups would also have been in the other. The effect "
            "is that among the people who would be selected in that other group.",
            _assumption(outcome, gamma, is_rate),
        ),
        **table.provenance(groups.unused(), {f"blank {outcome}": np.isnan(values)}, decision_rule(outcome, threshold)),
        settings={
            "protected": groups.columns,
            "outcome": outcome,
            "gamma": gamma if math.isfinite(gamma) else None,
            "reference": groups.reference_label,
            "threshold": threshold,
            "favourable": favourable,
            "alpha": alpha,
            "tolerance": limit,
            "tolerances": {_TERM: limit},
        },
        _people={label: gap.count(gamma) for label, gap in gaps.items()},
    )


def _population(table: Table, groups: Groups, given: Mapping[Label, float], *, is_pooled: bool) -> FloatArray:
    """Each group's share of the population. They are given for single groups, even where those are pooled."""
    singles = find_groups(table, groups.columns) if is_pooled else groups
    known = singles.codes >= 0
    pool_of = np.zeros(len(singles.labels), dtype=int)
    pool_of[singles.codes[known]] = groups.codes[known]
    shares = np.bincount(pool_of, shares_of_population(given, singles), len(groups.labels)).astype(float)
    if not shares.all():
        raise DataError(f"{groups.labels[shares.argmin()]!r} is no known group, so it has no share of the population.")
    return shares


def _gap(
    pair: ThinnedPair, gamma: float, table: Table, values: FloatArray, groups: Groups, group: int, is_rate: bool
) -> Gap:
    estimate = pair.estimate(_TERM, gamma)
    known = places(~np.isnan(values))
    ungrouped = allow_for_blanks(
        estimate,
        table.with_only([]).take(known),
        values[known],
        groups.codes[known],
        (group, groups.reference),
        is_rate=is_rate,
    )
    # People of no known group could move the seen means, which the unseen follow, and the groups' sizes too.
    leeway = ungrouped.leeway * pair.steepest_slope(gamma)
    by_sizes = pair.shift_by_ungrouped(gamma, table.total(groups.codes < 0))
    left_out = ("the people of no known group",)
    extra = {"representation": pair.representation[0] / pair.representation[1]}
    estimate = replace(estimate, leeway=leeway + by_sizes, left_out=left_out, extra=extra)
    return Gap.of(estimate, pair.bounds, lambda at: min(pair.people(side, at) for side in (0, 1)), gamma)


def _thinning(pair: ThinnedPair, names: tuple[str, str], protected: str) -> str:
    side = int(np.argmin(pair.representation))
    return (
        f"For its share of the population, {names[side]} has {pair.representation[side]:.1%} as many people in the "
        f"data as {names[1 - side]}. The bounds need {protected} to be as good as random in the population, and "
        f"everyone selected as {names[side]} to have been selected as {names[1 - side]} too."
    )


def _what_would_close(pair: ThinnedPair, gap: Gap, names: tuple[str, str], what: str, is_rate: bool) -> str:
    """What the missing people would have to be like for the gap to vanish; empty if nothing would do."""
    if min(pair.shares_seen) == 1:
        return ""
    if max(pair.shares_seen) < 1:  # both groups have unseen people, so no one figure of theirs closes the gap
        has_breakdown = math.isfinite(gap.breakdown)
        return f"The gap could vanish only at a gamma of {number(gap.breakdown)} or more." if has_breakdown else ""
    needed, seen = pair.closing_mean(), pair.means[pair.thinned]
    if is_rate and not 0 <= needed <= 1:
        return ""
    missing = f"the {names[pair.thinned]} people who are missing"
    needed_text, seen_text = (f"{mean:.1%}" if is_rate else number(mean) for mean in (needed, seen))
    strength = f" (a gamma of {number(gap.breakdown)})" if math.isfinite(gap.breakdown) else ""
    return (
        f"The gap would vanish only if {what} were {needed_text} among {missing}, against {seen_text} among those "
        f"seen{strength}."
    )


def _assumption(outcome: str, gamma: float, is_rate: bool) -> str:
    if math.isinf(gamma):
        return f"Nothing about {outcome} among the people who are missing: these bounds are the worst case."
    if is_rate:
        return (
            f"Among the people who are missing, the odds of {outcome} lie within a factor of "
            f"{number(gamma)} (gamma) of those among the seen people of their group."
        )
    return (
        f"In {outcome}, the people who are missing are like the seen people of their group, "
        f"reweighted so that no weight is over {number(gamma)} (gamma) times another."
    )
