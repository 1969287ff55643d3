"""Each group's gap by the regression, beside the raw gap and the matched check."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalfair.analyses.regression.design import Design, Labels
from causalfair.analyses.regression.fitting import Fit, expected_at, fit_regression
from causalfair.core.arrays import BoolArray, FloatArray, IntArray, places
from causalfair.core.inference import Estimate, Linearised, PooledNoise, Unit, mean_gaps
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import Confusion
from causalfair.core.inference.means import FEWEST_FOR_MEAN, why_no_mean
from causalfair.core.randomness import Stream, generator
from causalfair.core.wording import joined
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.group_means import with_reference
from causalfair.methods.learning import draw_people
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import design
from causalfair.methods.matched_means.estimation import MatchedSample
from causalfair.methods.matched_means.gaps import as_raw, mean_terms
from causalfair.methods.matched_means.options import Rules
from causalfair.methods.scales import Scaled, exponentiated

# A match needs several times the regression's memory, so a group with more different rows than both of these allow is
# sampled for the check. Its error is then still under a tenth of the usual tolerance.
_ALWAYS_MATCHED = 120_000
_ONE_IN = 8  # of the table's rows
_CROWDED = 0.05  # terms a person, from which a logit's bias is worth a reader's notice
_ROUNDING = 1e-11  # of the largest value, so that a rule which the regression fits exactly is not accused of it


@dataclass(frozen=True, eq=False)
class Regression:
    """One regression for all the groups compared, on the `cells` of the table that have a value.

    `members` gives the position among the table's groups of each of the fit's own.
    """

    fit: Fit
    cells: IntArray | slice
    members: list[int]

    @classmethod
    def of(cls, table: Table, groups: Groups, audited: Scaled, covariates: Sequence[str]) -> Regression | None:
        """None if there is nobody to compare."""
        cells = places(~np.isnan(audited.values) & np.isin(groups.codes, [groups.reference, *groups.focal]))
        members = np.unique(groups.codes[cells]).tolist()
        if groups.reference not in members or len(members) < 2:
            return None
        part = table.with_only(table[name] for name in covariates).take(cells)
        codes = np.searchsorted(members, groups.codes[cells]).astype(np.int16)
        labels = [groups.labels[member] for member in members]
        dummies = Labels.of(part, joined(groups.columns), codes, labels, members.index(groups.reference))
        fit = fit_regression(part, Design(part, covariates, dummies), audited.values[cells], is_logit=audited.is_rate)
        return cls(fit, cells, members)


@dataclass(frozen=True, eq=False)
class Adjusted:
    """All `terms` in order, and among them each focal group's regression gap and its matched check."""

    terms: list[Estimate]
    gaps: list[Estimate]
    checks: list[Estimate]
    regression: Regression | None


def adjust(table: Table, groups: Groups, audited: Scaled, rules: Rules) -> Adjusted:
    values, is_rate = audited.values, audited.is_rate

    def with_blanks(gap: Estimate, group: int) -> Estimate:
        return allow_for_blanks(gap, table, values, groups.codes, (group, groups.reference), is_rate=is_rate)

    # The match needs most memory, so it goes first.
    checks = [with_blanks(_matched_gap(table, groups, group, audited, rules), group) for group in groups.focal]
    regression = Regression.of(table, groups, audited, rules.columns)
    terms, gaps = list[Estimate](), []
    for group, check in zip(groups.focal, checks, strict=True):
        gap, relative = _regression_terms(regression, groups, group, is_rate)
        gaps.append(with_blanks(gap, group))
        terms += [*_raw_terms(table, groups, group, audited), gaps[-1], relative, check]
    return Adjusted(audited.with_percents(terms), gaps, checks, regression)


def _raw_terms(table: Table, groups: Groups, group: int, audited: Scaled) -> list[Estimate]:
    if audited.is_rate:
        confusion = Confusion(table, groups.codes, groups.labels, audited.values)
        return [as_raw(confusion.gap("selection_rate", group, groups.reference), "gap")]
    part, cells, own = with_reference(table, groups, group, ~np.isnan(audited.values))
    return mean_gaps(part, "raw_gap", groups.labels[group], audited.values[cells], own, ~own)


def _matched_gap(table: Table, groups: Groups, group: int, audited: Scaled, rules: Rules) -> Estimate:
    """The gap that `match(...).effect(...)` gives. In a very large table it rests on a sample."""
    sides = [~np.isnan(audited.values) & (groups.codes == side) for side in (group, groups.reference)]
    if reason := _why_no_gap(min(map(table.people, sides)), audited.is_rate):
        return Estimate.undefined("matched_gap", groups.labels[group], reason)
    counts, note = _drawn_counts(table, sides, rules.seed)
    comparison = Comparison(replace(table, counts=counts), groups, group, rules, (sides[0] | sides[1]) & (counts > 0))
    own = audited.values[comparison.source]
    sample = MatchedSample(comparison, design(comparison), own, binary=audited.is_rate, corrected=True)
    means = sample.means(np.ones(len(own), dtype=bool))
    gap = mean_terms(sample, means, ("matched_gap", "", ""), "nobody was matched")[0]
    count = round(min(sample.matched_people, sample.donor_people))
    return replace(gap, extra={"count": count}, unit=Unit.of_gap(audited.is_rate), note=gap.note or note)


def _drawn_counts(table: Table, sides: Sequence[BoolArray], seed: int) -> tuple[FloatArray, str]:
    """The people of each cell whom the check uses, and a note if that is not all of them."""
    most = max(_ALWAYS_MATCHED, len(table) // _ONE_IN)
    large = [side for side in sides if np.count_nonzero(side) > most]
    if not large:
        return table.counts, ""
    counts, rng = table.counts.copy(), generator(seed, Stream.ROW_SAMPLE)
    for side in large:
        counts[side] = draw_people(counts[side], most, rng)
    return counts, f"rests on a stratified sample of at most {most:,} people of each group"


def _why_no_gap(fewest: int, is_rate: bool) -> str:
    return "" if is_rate and fewest else why_no_mean(fewest)


def _regression_terms(regression: Regression | None, groups: Groups, group: int, is_rate: bool) -> list[Estimate]:
    """`gap`, and then `odds_ratio` or `gap_percent`."""
    label = groups.labels[group]
    names = "gap", "odds_ratio" if is_rate else "gap_percent"
    if regression is None or group not in regression.members:
        return [Estimate.undefined(name, label, why_no_mean(0)) for name in names]
    fit, member = regression.fit, regression.members.index(group)
    dummies = fit.design.groups
    reason = _why_no_gap(min(fit.table.people(dummies.codes == side) for side in (member, dummies.baseline)), is_rate)
    count = int(dummies.people[[member, dummies.baseline]].min())
    if not reason and (not fit.has(member) or fit.table.people() <= fit.terms):
        reason = "the covariates leave no difference between the groups to estimate"
    if not reason and _why_no_gap(count, is_rate):
        reason = f"under {FEWEST_FOR_MEAN} people of one group share the covariates' labels with the other"
    if reason:
        return [Estimate.undefined(name, label, reason) for name in names]
    terms = _logit_terms(fit, member) if is_rate else _least_squares_terms(fit, member)
    return [
        replace(term, term=name, group=label, extra={"count": count}) for name, term in zip(names, terms, strict=True)
    ]


def _least_squares_terms(fit: Fit, member: int) -> list[Estimate]:
    """The coefficient, and that as a percent of what the group would get on the reference group's terms."""
    gap, statistic = _coefficient(fit, member)
    table = fit.table
    expected = table.mean(fit.values, fit.design.groups.codes == member) - statistic
    if not expected.value > 0:
        return [gap, Estimate.undefined("", None, "the expected mean is not positive")]
    # The percent is zero exactly where the gap is, so it keeps the gap's test and the widening of its interval.
    widening = gap.std_error / (table.error(statistic.influence)[0] or math.inf)
    percent = table.estimate("", None, statistic / expected * 100, unit=Unit.PERCENT, test=gap.p_value)
    error = percent.std_error * widening if widening else 100 * gap.std_error / expected.value
    return [gap, replace(percent, std_error=error, df=gap.df, bias=100 * gap.bias / expected.value)]


def _logit_terms(fit: Fit, member: int) -> list[Estimate]:
    """The average effect on the focal group, and the odds ratio."""
    if fit.separates(member):
        linear = fit_regression(fit.table, fit.design, fit.values, is_logit=False)
        note = "the logit separates, so this is by least squares"
        gap = replace(_coefficient(linear, member, is_rate=True)[0], note=note, unit=Unit.POINTS, bounds=(-1, 1))
        return [
            gap,
            Estimate.undefined("", None, "the logit separates: the covariates and the group settle the answers"),
        ]
    table, focal = fit.table, fit.design.groups.codes == member
    own = expected_at(fit.family, fit.scores)
    as_reference = expected_at(fit.family, fit.scores - fit.coefficients[fit.term_of(member)])
    # The delta method, with the focal group's covariates held as they are.
    portions = table.mass * focal / table.total(focal)
    slopes = fit.design.totals(portions * (fit.family.variance(own) - fit.family.variance(as_reference)))
    slopes[fit.term_of(member)] = portions @ fit.family.variance(own)
    gap = _estimate(fit, float(portions @ (own - as_reference)), fit.shares(slopes), focal, is_rate=True)[0]
    return [replace(gap, unit=Unit.POINTS, bounds=(-1, 1)), _odds_ratio(fit, member)]


def _odds_ratio(fit: Fit, member: int) -> Estimate:
    """The logit's own, with an interval that allows for its overstatement.

    About terms / people of a logit's coefficient is bias, which no number of rows removes if each requisition brings
    its dummy: with two people in each it is half (Andersen 1973). The average effect is nearly free of this.
    """
    logarithm, crowding = _coefficient(fit, member)[0], fit.terms / fit.table.people()
    note = "with so few people a term, a logit overstates it; the range allows for that" if crowding > _CROWDED else ""
    return exponentiated(replace(logarithm, bias=crowding * abs(logarithm.value), note=note), "", Unit.RATIO)


def _coefficient(fit: Fit, member: int, *, is_rate: bool = False) -> tuple[Estimate, Linearised]:
    value = float(fit.coefficients[fit.term_of(member)])
    return _estimate(fit, value, fit.shares(fit.unit(member)), fit.design.groups.codes == member, is_rate=is_rate)


def _estimate(
    fit: Fit, value: float, shares: FloatArray, focal: BoolArray, *, is_rate: bool
) -> tuple[Estimate, Linearised]:
    """The robust error, with the floor that small groups and unseen events have everywhere."""
    table, residuals = fit.table, fit.residuals
    noise = PooledNoise.of(table, residuals, is_rate=is_rate)
    floor = math.hypot(*(noise.shortfall(table, side, side * residuals) for side in (shares * focal, shares * ~focal)))
    statistic = Linearised(value, shares * residuals)
    estimate = table.estimate("", None, statistic, floor, people=table.people())
    # `Sample.error` has already allowed for one term.
    units = table.people() if table.clusters is None else len(np.unique(table.clusters))
    error = estimate.std_error * math.sqrt(fit.correction * (units - 1) / units)
    rounding = _ROUNDING * float(np.abs(fit.values).max())
    return replace(estimate, std_error=error, bias=rounding), statistic
