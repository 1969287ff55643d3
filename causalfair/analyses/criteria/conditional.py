"""Parity among people who share some permissible traits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, PooledNoise, Verdict, judge
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import Confusion
from causalfair.core.inference.means import FEWEST_FOR_MEAN
from causalfair.core.protocols import Label
from causalfair.core.results import tabulate
from causalfair.core.wording import amount, describe_gap, joined
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import design
from causalfair.methods.matched_means.estimation import MatchedSample
from causalfair.methods.matched_means.gaps import mean_terms
from causalfair.methods.matched_means.options import Rules

_MOST_STRATA = 200  # listed and judged one by one; the people in others count against a pass
_REACH_IN_SPREADS = 2  # the gap in a number, in standard deviations, that a stratum too small to judge may hide


@dataclass(eq=False)
class ConditionalGaps:
    """Each focal group's gap averaged over its strata, and the gaps `within` the larger strata.

    `shares` gives each of those strata's share of its focal group's people who have a match. A gap in any other
    stratum is taken to be at most `reach`.
    """

    groups: Groups
    given: Sequence[str]
    is_rate: bool
    reach: float
    pooled: list[Estimate] = field(default_factory=list)
    within: list[Estimate] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)

    @classmethod
    def of(
        cls, table: Table, groups: Groups, values: FloatArray, given: Sequence[str], *, is_rate: bool
    ) -> ConditionalGaps:
        """The gaps in `values` among people who are equal on the `given` columns."""
        found = cls(groups, given, is_rate, 1.0 if is_rate else _REACH_IN_SPREADS * table.spread(values))
        term = "conditional_selection_rate_gap" if is_rate else "conditional_mean_gap"
        lack = f"no people of the two groups share their {joined(given)}"
        for focal in groups.focal:
            comparison = exact_strata(table, groups, focal, values, given)
            own = values[comparison.source]
            fewest = people_by_stratum(comparison, comparison.table.counts).min(axis=0)
            if not fewest.any():
                found.pooled.append(Estimate.undefined(term, comparison.label, lack))
                continue
            sample = MatchedSample(comparison, design(comparison), own, binary=is_rate, corrected=False)
            gap = mean_terms(sample, sample.means(np.ones(len(own), dtype=bool)), (term, "", ""), lack)[0]
            if gap.defined and sample.overlap < 1:
                gap = replace(gap, note=f"describes the {sample.overlap:.0%} of the group whose stratum holds both")
            sides = groups.codes, (focal, groups.reference)
            found.pooled.append(allow_for_blanks(gap, table, values, *sides, is_rate=is_rate))

            listed = min(int(np.sum(fewest >= FEWEST_FOR_MEAN)), _MOST_STRATA)
            largest = np.sort(np.argsort(-fewest, kind="stable")[:listed])
            found.within += found._stratum_gaps(comparison, own, largest)
            masses = comparison.total(comparison.table.mass, comparison.focal) * (fewest > 0)
            found.shares += (masses[largest] / masses.sum()).tolist()
        return found

    def _stratum_gaps(self, comparison: Comparison, values: FloatArray, strata: IntArray) -> list[Estimate]:
        table = comparison.table
        place = np.full(len(comparison.examples), -1)
        place[strata] = np.arange(len(strata))
        stratum = place[comparison.point]
        if self.is_rate:
            # Each side of each stratum counts as a group: 2k is stratum k's reference side, and 2k + 1 its focal side.
            sides = np.where(stratum < 0, -1, 2 * stratum + comparison.focal)
            confusion = Confusion(table, sides, [comparison.label] * 2 * len(strata), values)
            gaps = [confusion.gap("selection_rate", 2 * index + 1, 2 * index) for index in range(len(strata))]
        else:
            gaps = _mean_gaps_within(comparison, values, stratum)
        traits = (
            joined(f"{name} is {_shown(table, name, cell)}" for name in self.given)
            for cell in comparison.examples[strata]
        )
        return [replace(gap, extra={"where": where}) for gap, where in zip(gaps, traits, strict=True)]

    def judge(self, findings: Findings, criterion: str, *, tolerance: float, quantity: str, favourable: bool) -> None:
        """Opposite gaps can cancel in the average, so one stratum can violate the criterion.

        A pass needs the average, over people, of the largest gap that is possible in their stratum to be tolerable.
        """
        alpha = findings.alpha / 2  # half for the average, and half for the strata
        deciding = judge(self.pooled, tolerance=tolerance, alpha=alpha)
        by_group = dict(deciding.by_group)
        if self.within:
            strata = judge(self.within, tolerance=tolerance, alpha=alpha)
            if strata.verdict == Verdict.VIOLATED:
                by_group |= {group: own for group, own in strata.by_group.items() if own == Verdict.VIOLATED}
                if deciding.verdict != Verdict.VIOLATED:
                    deciding = strata
        where = deciding.estimate.extra.get("where")
        among = f"where {where}" if where else f"among people with equal {joined(self.given)}"
        reason = describe_gap(
            deciding,
            what=f"{among}, {quantity}",
            reference=self.groups.reference_label,
            rate=self.is_rate,
            higher_is_better=favourable,
        )
        findings.state(criterion, deciding.verdict, reason, by_group)
        for group in by_group:
            if (possible := self._possible_gap(group, alpha)) > tolerance:
                caveat = f"Within strata, gaps of {amount(possible, rate=self.is_rate)} on average are still possible."
                findings.withhold_pass(criterion, f"{reason} {caveat}", [group])

    def _possible_gap(self, group: Label, alpha: float) -> float:
        """The mean, over a group's people, of the largest gap that their stratum's interval allows."""
        own = [(gap, share) for gap, share in zip(self.within, self.shares, strict=True) if gap.group == group]
        listed = sum(share * max(map(abs, gap.interval(alpha))) for gap, share in own)
        return float(listed + (1 - sum(share for _, share in own)) * self.reach)

    def table(self, alpha: float) -> pd.DataFrame:
        return tabulate(self.within, alpha).drop(columns=["term", "note"])


def _mean_gaps_within(comparison: Comparison, values: FloatArray, stratum: IntArray) -> list[Estimate]:
    """A stratum may be too small to show its own spread, so the residuals of all strata set a floor."""
    table = comparison.table.with_only([])
    masses = comparison.total(table.mass, np.ones(len(table), dtype=bool))
    means = np.bincount(comparison.point, table.mass * values) / masses
    noise = PooledNoise.of(table, values - means[comparison.point])
    gaps = []
    for index in range(stratum.max() + 1):
        cells = np.flatnonzero(stratum == index)
        part = table.take(cells)
        is_focal = comparison.focal[cells]
        focal_mean = part.mean(values[cells], is_focal)
        reference_mean = part.mean(values[cells], ~is_focal)
        floor = math.hypot(
            noise.shortfall(part, is_focal / part.total(is_focal), focal_mean.influence),
            noise.shortfall(part, ~is_focal / part.total(~is_focal), reference_mean.influence),
        )
        gaps.append(part.estimate("mean_gap", comparison.label, focal_mean - reference_mean, floor))
    return gaps


def exact_strata(table: Table, groups: Groups, focal: int, values: FloatArray, given: Sequence[str]) -> Comparison:
    """One focal group and the reference group, in strata of equal traits. Rows with a blank value are left out."""
    known: BoolArray = ~np.isnan(values)
    return Comparison(table, groups, focal, Rules(exact=tuple(given)), known)


def people_by_stratum(comparison: Comparison, counts: FloatArray) -> FloatArray:
    """The counts in each stratum: one row for the focal group, and one for the reference group."""
    return np.array([comparison.total(counts, side) for side in (comparison.focal, ~comparison.focal)])


def _shown(table: Table, name: str, cell: int) -> str:
    label = table[name].label(table[name].values[cell])
    return "blank" if label is None else str(label)
