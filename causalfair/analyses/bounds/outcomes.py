"""`outcome_bounds`: error rates when outcomes are seen only for some, as repayment is for approved loans."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from causalfair.analyses.bounds.gamma import Curve, breakdown, checked_gamma, under
from causalfair.analyses.bounds.in_audit import OUTCOME_BOUNDS
from causalfair.analyses.bounds.parts import negated, summed
from causalfair.analyses.bounds.peers import find_peers
from causalfair.analyses.bounds.results import BOUNDS_LIMIT, Bounds, Gap, bounds_fields, fewest_people
from causalfair.analyses.bounds.unseen import BLANK, End, GroupRates, possible_shift
from causalfair.analyses.declaration import Reporting, Topic, analysis
from causalfair.core.arrays import FloatArray, places
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import BoundedEstimate, Sample, Unit, Verdict, check_flag, judge, rate_tolerance
from causalfair.core.inference.confusion import CRITERIA, TERMS, favours
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import GroupChoice, Learner, Names, Positive, TableLike
from causalfair.core.wording import amount, joined, label_text, number
from causalfair.inputs.tables import Column, Groups, Table, TableOptions, as_names, check_roles, find_groups
from causalfair.inputs.tables.decisions import decision_rule, load_decisions

_RATES = ("tpr", "fpr", "ppv", "npv", "base_rate")
_CRITERIA = ("equalized_odds", "predictive_parity")


@analysis(
    "Do the error rates differ, allowing for the outcomes that nobody saw?",
    Topic.BOUNDS,
    in_audit=OUTCOME_BOUNDS,
    reporting=Reporting(is_main=True, limit=BOUNDS_LIMIT),
)
def outcome_bounds(
    data: TableLike,
    *,
    protected: Names,
    prediction: str,
    outcome: str,
    covariates: Names = None,
    gamma: float | None = None,
    across_predictions: bool = False,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    learner: Learner | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Bounds:
    """Bounds on the gaps in error rates, predictive values and base rates, when some outcomes are blank.

    The rates are those of everyone, seen or not. With no `gamma` the blank outcomes may be anything. With one, the
    odds of a yes among them lie within that factor of the odds among the seen people who have the same group,
    prediction and covariates. Where nobody like them was seen, the worst case applies.

    Parameters
    ----------
    outcome
        What really happened: yes or no, and blank where it was not seen.
    covariates
        The columns on which being seen depended. `gamma` then compares people who are alike in them, so a smaller
        one will do. They do not change the worst case.
    across_predictions
        Compare the unseen with the seen whatever their prediction. A lender that never sees how a denial would have
        ended needs this for `gamma` to say anything of them. `gamma` must then cover all that the decision knew
        beyond the covariates.

    Returns
    -------
    Bounds
        The terms `tpr_gap`, `fpr_gap`, `ppv_gap`, `npv_gap` and `base_rate_gap`, each group's own rates, and the
        verdicts `equalized_odds` and `predictive_parity`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> loans = pd.DataFrame(
    ...     [("f", 1, 1, 450), ("f", 1, 0, 50), ("f", 0, None, 500)]
    ...     + [("m", 1, 1, 720), ("m", 1, 0, 80), ("m", 0, None, 200)],
    ...     columns=["sex", "approved", "repaid", "people"],
    ... )
    >>> roles = {"protected": "sex", "reference": "m", "prediction": "approved", "outcome": "repaid"}
    >>> result = cf.outcome_bounds(loans, counts="people", gamma=2, across_predictions=True, **roles)
    >>> gap = result.tidy().set_index("term").loc["tpr_gap"]
    >>> print(f"{gap['bound_low']:.2f} to {gap['bound_high']:.2f}")
    -0.33 to -0.27
    >>> print(result.verdicts["equalized_odds"])
    violated
    """
    findings = Findings(alpha)
    gamma = checked_gamma(gamma)
    check_flag("favourable", favourable)
    check_flag("across_predictions", across_predictions)
    check_roles(protected, covariates, [prediction, outcome])
    names = as_names(covariates)
    if not names:
        refuse_keywords({"learner": learner}, "it learns from covariates=")
    table, decision, truth = load_decisions(
        data, protected, prediction, outcome, names, positive=positive, threshold=threshold, seed=seed, **table_options
    )
    if truth is None or outcome == prediction:
        raise DataError("outcome_bounds needs outcome=, a column of its own that is blank where it was not seen.")
    groups = find_groups(table, protected, focal, reference)
    rates = _rates_by_group(table, groups, decision, truth, names, across_predictions, learner, seed)
    ungrouped = _ungrouped(table, groups, decision, truth)

    gaps: dict[str, list[Gap]] = {}
    own_rates, tolerances = [], {}
    for term in _RATES:
        ends = {group: _ends(own, term, gamma) for group, own in rates.items()}
        gaps[term] = [_gap(term, gamma, rates, ends, (group, groups.reference), ungrouped) for group in groups.focal]
        own_rates += [_own_rate(rates[group], term, ends[group]) for group in rates]
        tolerances[f"{term}_gap"] = rate_tolerance(
            tolerance, _pooled_rate([end for own in ends.values() for end in own])
        )

    alike = ["group", *names] if across_predictions else ["group", prediction, *names]
    is_one_sided = not across_predictions and any(own.lacks_a_side for own in rates.values())
    explained, peers_words = rates, f"the seen people with the same {joined(alike)}"
    remarks = []
    if math.isfinite(gamma):
        remarks.append(f"Gamma is the factor by which the unseen people's odds may differ from those of {peers_words}.")
    remarks += _without_peers(list(rates.values()), gamma, is_one_sided)
    if is_one_sided:
        # No gamma moves these bounds, so say how far the denied would have to differ from the approved.
        explained = _rates_by_group(table, groups, decision, truth, [], True, None, seed)
        peers_words = "the seen people of their group, whatever their prediction"
    for criterion in _CRITERIA:
        findings.judge_gaps(
            criterion,
            [gap.estimate for term in CRITERIA[criterion] for gap in gaps[term]],
            tolerance=tolerances,
            reference=groups.reference_label,
            rate=True,
            describe=lambda gap: (
                under(gamma, gap, TERMS[gap.term.removesuffix("_gap")].words),
                favours(gap.term, favourable),
            ),
        )
        remarks += _sturdiest_gap(CRITERIA[criterion], explained, groups, tolerances, alpha, peers_words)

    if np.isnan(decision[np.isin(groups.codes, list(rates))]).any():
        remarks.append(f"Where {prediction} is blank, the bounds allow for either decision, whatever gamma is.")
    blanks = {f"blank {outcome}": np.isnan(truth), f"blank {prediction}": np.isnan(decision)}
    return Bounds(
        analysis="outcome_bounds",
        title="Error rates, allowing for unseen outcomes",
        **bounds_fields([gap for term in _RATES for gap in gaps[term]], own_rates, gamma, alpha),
        **findings.fields(),
        remarks=tuple(remarks),
        assumptions=(
            "These figures describe everyone whose group is known, seen or not. They show that groups differ, not why.",
            _assumption(outcome, gamma, alike),
        ),
        **table.provenance(groups.unused(), blanks, decision_rule(prediction, threshold)),
        settings={
            "protected": groups.columns,
            "prediction": prediction,
            "outcome": outcome,
            "covariates": names,
            "gamma": gamma if math.isfinite(gamma) else None,
            "across_predictions": across_predictions,
            "reference": groups.reference_label,
            "threshold": threshold,
            "favourable": favourable,
            "alpha": alpha,
            "tolerances": tolerances,
        },
    )


def _rates_by_group(
    table: Table,
    groups: Groups,
    decision: FloatArray,
    truth: FloatArray,
    names: Sequence[str],
    across_predictions: bool,
    learner: Learner | None,
    seed: int,
) -> dict[int, GroupRates]:
    compared = sorted({groups.reference, *groups.focal})
    is_decided = np.isin(groups.codes, compared) & ~np.isnan(decision)
    if not is_decided.any():
        raise DataError("The prediction is blank for everyone in the groups compared.")
    used = places(is_decided)
    people = table.with_only(table[name] for name in names).take(used)
    column = Column("the group", groups.codes[used].astype(float), "categorical", tuple(map(label_text, groups.labels)))
    peers = find_peers(
        people,
        column,
        [people[name] for name in names],
        decision[used],
        truth[used],
        across_predictions=across_predictions,
        learner=learner,
        seed=seed,
    ).among(is_decided)
    clusters = 0 if table.clusters is None else int(table.clusters.max()) + 1
    rates = {}
    for group in compared:
        cells = places(groups.codes == group)
        own = table.with_only([]).take(cells)
        rates[group] = GroupRates(groups.labels[group], own, decision[cells], truth[cells], peers.take(cells), clusters)
    return rates


def _ungrouped(sample: Sample, groups: Groups, decision: FloatArray, truth: FloatArray) -> FloatArray:
    """The mass of the people of no known group, by prediction and outcome."""
    cells = np.flatnonzero(groups.codes < 0)
    kinds = [np.nan_to_num(values[cells], nan=BLANK).astype(int) for values in (decision, truth)]
    mass = np.zeros((BLANK + 1, BLANK + 1))
    np.add.at(mass, (kinds[0], kinds[1]), sample.mass[cells])
    return mass


def _ends(rates: GroupRates, term: str, gamma: float) -> list[End]:
    """The lower and the upper bound on a rate; none if the rate is undefined."""
    return [rates.end(term, gamma, upper) for upper in (False, True)] if rates.is_defined(term, gamma) else []


def _why_undefined(rates: GroupRates, term: str) -> str:
    return f"group {rates.label!r} has no {TERMS[term].lack}"


def _own_rate(rates: GroupRates, term: str, ends: Sequence[End]) -> BoundedEstimate:
    count = rates.seen_people(term)
    if not ends:
        return BoundedEstimate.undefined(term, rates.label, _why_undefined(rates, term), count=count)
    return BoundedEstimate.between(term, ends[0].estimate, ends[1].estimate, extra={"count": count})


def _difference(term: str, focal: Sequence[End], reference: Sequence[End]) -> BoundedEstimate:
    """From the focal group's lower bound minus the reference group's upper one, to the reverse."""
    lower, upper = (
        summed(
            own.estimate.group,
            [own.estimate, negated(other.estimate)],
            -float(own.cluster_errors @ other.cluster_errors),
            Unit.POINTS,
        )
        for own, other in zip(focal, reversed(reference), strict=True)
    )
    return BoundedEstimate.between(f"{term}_gap", lower, upper)


def _curve(term: str, focal: GroupRates, reference: GroupRates) -> Curve:
    def curve(at: float) -> tuple[float, float]:
        low, high = (focal.bound(term, at, upper) - reference.bound(term, at, not upper) for upper in (False, True))
        return min(low, high), max(low, high)

    return curve


def _gap(
    term: str,
    gamma: float,
    rates: Mapping[int, GroupRates],
    ends: Mapping[int, Sequence[End]],
    compared: tuple[int, int],
    ungrouped: FloatArray,
) -> Gap:
    focal, reference = (rates[group] for group in compared)

    if lacking := [rates[group] for group in compared if not ends[group]]:
        estimate = BoundedEstimate.undefined(f"{term}_gap", focal.label, _why_undefined(lacking[0], term))
    else:
        estimate = _difference(term, ends[compared[0]], ends[compared[1]])
        shift = max(possible_shift(term, ends[group], ungrouped) for group in compared)
        estimate = estimate.with_leeway(shift, "the people of no known group")
        estimate = replace(estimate, people=focal.sample.people() + reference.sample.people())
    count = fewest_people(focal.seen_people(term), reference.seen_people(term))
    return Gap.of(estimate, _curve(term, focal, reference), lambda _: count, gamma)


def _pooled_rate(ends: Sequence[End]) -> float:
    """The compared groups' rate together, midway between its bounds, from which the tolerance follows."""
    base = sum(end.base for end in ends)
    return sum(end.estimate.value * end.base for end in ends) / base if base else math.nan


def _sturdiest_gap(
    terms: Sequence[str],
    rates: Mapping[int, GroupRates],
    groups: Groups,
    tolerances: Mapping[str, float],
    alpha: float,
    peers_words: str,
) -> list[str]:
    """A sentence on the gap that it takes the largest gamma to explain away, if it is shown at a gamma of 1."""
    reference = rates[groups.reference]
    candidates = [
        (strength, term, group)
        for term in terms
        for group in groups.focal
        if rates[group].is_defined(term, 1.0) and reference.is_defined(term, 1.0)
        if 1 < (strength := breakdown(_curve(term, rates[group], reference))) < math.inf
    ]
    if not candidates:
        return []
    strength, term, group = max(candidates)
    as_seen = _difference(term, _ends(rates[group], term, 1.0), _ends(reference, term, 1.0))
    comparisons = len(terms) * len(groups.focal)
    if judge([as_seen], tolerance=tolerances, alpha=alpha / comparisons).verdict != Verdict.VIOLATED:
        return []
    size = amount(as_seen.value, rate=True)
    if as_seen.lower.value < as_seen.upper.value:
        size = f"at least {size}"
    return [
        f"If the unseen were like {peers_words}, {TERMS[term].words} would be {size} "
        f"{'higher' if as_seen.value > 0 else 'lower'} for {label_text(as_seen.group)} than for "
        f"{label_text(groups.reference_label)}. That gap could vanish only if their odds differed from those of the "
        f"seen by a factor (gamma) of {number(strength)} or more."
    ]


def _without_peers(rates: Sequence[GroupRates], gamma: float, is_one_sided: bool) -> list[str]:
    """A sentence on the unseen people of whom a given gamma says nothing."""
    sides = [side for own in rates for side in own.sides]
    alone = sum(side.without_peers for side in sides)
    advice = (
        "To compare them with those who got the other prediction, give a gamma and across_predictions=True (in "
        "audit.toml, under [outcome_bounds])"
    )
    if math.isinf(gamma):
        remark = "Some people got a prediction with which no outcome is known in their group."
        return [f"{remark} {advice}."] if is_one_sided else []
    if not alone:
        return []
    share = alone / (alone + sum(side.with_peers for side in sides))
    remark = (
        f"For {share:.1%} of the people with a blank outcome, hardly anyone like them has a known one. The worst "
        "case applies to them, whatever gamma is."
    )
    return [f"{remark} {advice}." if is_one_sided else remark]


def _assumption(outcome: str, gamma: float, alike: Sequence[str]) -> str:
    if math.isinf(gamma):
        return f"Nothing about the blank values of {outcome}: these bounds are the worst case."
    return (
        f"Where {outcome} is blank, with either prediction, its odds lie within a factor of "
        f"{number(gamma)} (gamma) of those among the seen people with the same {joined(alike)}."
    )
