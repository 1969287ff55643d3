"""The matched gap in one column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Estimate, Linearised, Unit
from causalfair.core.inference.means import FEWEST_FOR_MEAN, TOO_FEW, with_ratio
from causalfair.methods.matched_means.estimation import MatchedSample, Means
from causalfair.methods.sensitivity import SensitivityInputs, benchmark_cells

_NO_OVERLAP = 0.1  # the share matched under which there is no figure, since it would describe almost nobody
_LITTLE_OVERLAP = 0.5  # and under which there is no verdict, since it would not describe most of the group


def matched_estimate(
    sample: MatchedSample, term: str, statistic: Linearised, shifted: float, lack: str, unit: Unit
) -> Estimate:
    """A row for a matched statistic. `shifted` is its value were the leftover bias real; `lack` explains a NaN."""
    label = sample.comparison.label
    objection = ""
    if sample.overlap < _LITTLE_OVERLAP:
        objection = (
            f"the groups barely overlap: only {sample.overlap:.0%} of those to be described have a comparable person "
            "in the other group. Match on fewer or coarser covariates, or try another target"
        )
    if sample.overlap < _NO_OVERLAP:
        return Estimate.undefined(term, label, objection)
    if np.isnan(statistic.value):
        return Estimate.undefined(term, label, lack)
    if not sample.binary:
        if sample.matched_people < FEWEST_FOR_MEAN or sample.donor_people < 2:
            return Estimate.undefined(term, label, TOO_FEW)
        if sample.donor_people < FEWEST_FOR_MEAN and not objection:
            objection = TOO_FEW
    bias = np.nan_to_num(abs(statistic.value - shifted))
    if unit != Unit.PERCENT:  # the rounding is in the column's own units
        bias += sample.rounding
    bounds = {Unit.POINTS: (-1.0, 1.0), Unit.SHARE: (0.0, 1.0)}.get(unit, (-np.inf, np.inf))
    people = sample.comparison.table.people()
    return sample.sample.estimate(
        term, label, statistic, bias=bias, bounds=bounds, objection=objection, people=people, unit=unit
    )


def gap_terms(
    sample: MatchedSample,
    names: Sequence[str],
    means: tuple[Linearised, Linearised],
    shifted: tuple[float, float],
    leeway: float,
    lack: str,
) -> list[Estimate]:
    """The gap, the focal mean and the reference mean, under these three names."""
    gap = matched_estimate(
        sample, names[0], means[0] - means[1], shifted[0] - shifted[1], lack, Unit.of_gap(sample.binary)
    )
    gap = gap.with_leeway(leeway, "the people without a match")
    unit = Unit.SHARE if sample.binary else Unit.OWN
    sides = [matched_estimate(sample, *side, lack, unit) for side in zip(names[1:], means, shifted, strict=True)]
    return [with_ratio(gap, means[0].value, means[1].value) if sample.binary else gap, *sides]


def mean_terms(sample: MatchedSample, means: Means, names: Sequence[str], lack: str) -> list[Estimate]:
    """`gap_terms` for the matched means themselves."""
    return gap_terms(sample, names, (means.focal, means.reference), means.shifted, means.leeway, lack)


def percent_term(sample: MatchedSample, means: Means, name: str) -> Estimate:
    """The gap as a percentage of the reference mean."""
    if not means.reference.value > 0:
        return Estimate.undefined(name, sample.comparison.label, "the reference mean is not positive")
    shifted = 100 * (means.shifted[0] / means.shifted[1] - 1) if means.shifted[1] > 0 else np.nan
    return matched_estimate(sample, name, (means.focal / means.reference - 1) * 100, shifted, "", Unit.PERCENT)


def sensitivity_inputs(
    sample: MatchedSample, gap: Estimate, means: Means, values: FloatArray, within: BoolArray
) -> SensitivityInputs:
    """`values` run over the whole table, and `within` over the comparison."""
    comparison = sample.comparison
    some = benchmark_cells(within)
    cells = np.arange(len(comparison.whole), dtype=np.int32)[comparison.source][some]
    return SensitivityInputs(
        gap, means.scale, comparison.whole, comparison.rules.columns, values, cells, comparison.focal[some]
    )


def as_raw(estimate: Estimate, term: str | None = None) -> Estimate:
    """An unmatched estimate, under the name that it has beside the matched one."""
    return replace(estimate, term=f"raw_{term or estimate.term}", extra={})
