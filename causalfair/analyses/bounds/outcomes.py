"""`outcome_bounds`: error rates when outcomes are seen only for some, as repayment is for approved loans."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from causalfair.analyses.bounds.gamma import checked_gamma
from causalfair.analyses.bounds.in_audit import OUTCOME_BOUNDS
from causalfair.analyses.bounds.parts import negated, summed
from causalfair.analyses.bounds.peers import find_peers
from causalfair.analyses.bounds.results import BOUNDS_LIMIT, Bounds, Gap, bounds_fields, fewest_people
from causalfair.analyses.bounds.unseen import End, GroupRates, possible_shift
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
_BLANK = 2  # the place of a blank prediction or outcome, after 0 and 1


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
    left_out = _left_out(table, groups, decision, truth)

    gaps: dict[str, list[Gap]] = {}
    own_rates, tolerances = [], {}
    for term in _RATES:
        ends = {group: _ends(own, term, gamma) for group, own in rates.items()}
        gaps[term] = [_gap(term, gamma, rates, ends, (group, groups.reference), left_out) for group in groups.focal]
        own_rates += [_own_rate(rates[group], term, ends[group]) for group in rates]
        tolerances[f"{term}_gap"] = rate_tolerance(
            tolerance, _pooled_rate([end for own in ends.values() for end in own])
        )

    remarks = _without_peers(list(rates.values()), gamma, across_predictions)
    for criterion in _CRITERIA:
        judged = [gap for term in CRITERIA[criterion] for gap in gaps[term]]
        findings.judge_gaps(
            criterion,
            [gap.estimate for gap in judged],
            tolerance=tolerances,
            reference=groups.reference_label,
            rate=True,
            describe=lambda gap: (TERMS[gap.term.removesuffix("_gap")].words, favours(gap.term, favourable)),
        )
        remarks += _sturdiest_gap(judged, rates, groups, tolerances, alpha)

    unused = {**groups.unused(), f"blank {prediction}": np.isnan(decision)}
    return Bounds(
        analysis="outcome_bounds",
        title="Error rates, allowing for unseen outcomes",
        **bounds_fields([gap for term in _RATES for gap in gaps[term]], own_rates, gamma, alpha),
        **findings.fields(),
        remarks=tuple(remarks),
        assumptions=(
            "These figures describe all the rows given, seen or not. They show that groups differ, not why.",
            _assumption(outcome, gamma, ["group", *names] if across_predictions else ["group", prediction, *names]),
        ),
        **table.provenance(unused, {f"blank {outcome}": np.isnan(truth)}, decision_rule(prediction, threshold)),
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
    used = places(np.isin(groups.codes, compared) & ~np.isnan(decision))
    people = table.with_only(table[name] for name in names).take(used)
    if len(people) == 0:
        raise DataError("The prediction is blank for everyone in the groups compared.")
    codes, decision, truth = groups.codes[used], decision[used], truth[used]
    column = Column("the group", codes.astype(float), "categorical", tuple(map(label_text, groups.labels)))
    covariates = [people[name] for name in names]
    peers = find_peers(
        people, column, covariates, decision, truth, across_predictions=across_predictions, learner=learner, seed=seed
    )
    clusters = 0 if table.clusters is None else int(table.clusters.max()) + 1
    rates = {}
    for group in compared:
        cells = places(codes == group)
        own = people.with_only([]).take(cells)
        rates[group] = GroupRates(groups.labels[group], own, decision[cells], truth[cells], peers.take(cells), clusters)
    return rates


def _left_out(sample: Sample, groups: Groups, decision: FloatArray, truth: FloatArray) -> FloatArray:
    """The mass of each group's people with a blank prediction, by prediction and outcome. Last come those of none."""
    cells = np.flatnonzero((groups.codes < 0) | np.isnan(decision))
    kinds = [np.nan_to_num(values[cells], nan=_BLANK).astype(int) for values in (decision, truth)]
    mass = np.zeros((len(groups.labels) + 1, _BLANK + 1, _BLANK + 1))
    np.add.at(mass, (groups.codes[cells], kinds[0], kinds[1]), sample.mass[cells])
    return mass


def _ends(rates: GroupRates, term: str, gamma: float) -> list[End]:
    """The lower and the upper bound on a rate; none if the rate is undefined."""
    return [rates.end(term, gamma, upper) for upper in (False, True)] if rates.is_defined(term, gamma) else []


def _why_undefined(rates: GroupRates, term: str) -> str:
    return f"group {rates.label!r} has no {TERMS[term].lack if len(rates.sample) else 'decisions'}"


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


def _gap(
    term: str,
    gamma: float,
    rates: Mapping[int, GroupRates],
    ends: Mapping[int, Sequence[End]],
    compared: tuple[int, int],
    left_out: FloatArray,
) -> Gap:
    focal, reference = (rates[group] for group in compared)

    def curve(at: float) -> tuple[float, float]:
        low, high = (focal.bound(term, at, upper) - reference.bound(term, at, not upper) for upper in (False, True))
        return min(low, high), max(low, high)

    if lacking := [rates[group] for group in compared if not ends[group]]:
        estimate = BoundedEstimate.undefined(f"{term}_gap", focal.label, _why_undefined(lacking[0], term))
    else:
        estimate = _difference(term, ends[compared[0]], ends[compared[1]])
        undecided = sum(possible_shift(term, ends[group], left_out[group]) for group in compared)
        ungrouped = max(possible_shift(term, ends[group], left_out[-1]) for group in compared)
        estimate = estimate.with_leeway(undecided, "the blank predictions")
        estimate = estimate.with_leeway(ungrouped, "the people of no known group")
        estimate = replace(estimate, people=focal.sample.people() + reference.sample.people())
    count = fewest_people(focal.seen_people(term), reference.seen_people(term))
    return Gap.of(estimate, curve, lambda _: count, gamma)


def _pooled_rate(ends: Sequence[End]) -> float:
    """The compared groups' rate together, midway between its bounds, from which the tolerance follows."""
    base = sum(end.base for end in ends)
    return sum(end.estimate.value * end.base for end in ends) / base if base else math.nan


def _sturdiest_gap(
    gaps: Sequence[Gap], rates: Mapping[int, GroupRates], groups: Groups, tolerances: Mapping[str, float], alpha: float
) -> list[str]:
    """A sentence on the gap that it takes the largest gamma to explain away, if it is shown at a gamma of 1."""
    candidates = [gap for gap in gaps if 1 < gap.breakdown < math.inf]
    if not candidates:
        return []
    gap = max(candidates, key=lambda each: each.breakdown)
    term = gap.estimate.term.removesuffix("_gap")
    compared = groups.labels.index(gap.estimate.group), groups.reference
    focal, reference = (_ends(rates[group], term, 1.0) for group in compared)
    if not (focal and reference):
        return []
    as_seen = _difference(term, focal, reference)
    if judge([as_seen], tolerance=tolerances, alpha=alpha / len(gaps)).verdict != Verdict.VIOLATED:
        return []
    size = amount(as_seen.value, rate=True)
    if as_seen.lower.value < as_seen.upper.value:
        size = f"at least {size}"
    return [
        f"If the unseen were like the seen, {TERMS[term].words} would be {size} "
        f"{'higher' if as_seen.value > 0 else 'lower'} for {label_text(as_seen.group)} than for "
        f"{label_text(groups.reference_label)}. That gap could vanish only if their odds differed from those of the "
        f"seen by a factor (gamma) of {number(gap.breakdown)} or more."
    ]


def _without_peers(rates: Sequence[GroupRates], gamma: float, across_predictions: bool) -> list[str]:
    """A sentence on the unseen people of whom a given gamma says nothing."""
    sides = [side for own in rates for side in own.sides]
    alone = sum(side.without_peers for side in sides)
    is_one_sided = not across_predictions and any(side.without_peers and not sum(side.people) for side in sides)
    advice = "To compare them with those who got the other prediction, pass across_predictions=True"
    if math.isinf(gamma):
        return (
            [f"Some people got a prediction with which no outcome is known in their group. {advice} and a gamma."]
            if is_one_sided
            else []
        )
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
        f"Where {outcome} is blank, its odds lie within a factor of {number(gamma)} (gamma) of those among the seen "
        f"people with the same {joined(alike)}."
    )
