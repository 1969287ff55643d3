"""The matched gap in one column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.arrays import BoolArray, FloatArray
from causalfair.inference import Estimate, Linearised
from causalfair.matching.estimation import MatchedSample, Means
from causalfair.sensitivity import Exposed, benchmark_cells

_NO_OVERLAP = 0.1
_ROUNDING = 1e-5  # of the learners' single precision, in standard deviations


def no_overlap(sample: MatchedSample) -> str:
    return (
        f"the groups barely overlap: only {sample.overlap:.0%} of those to be described have a comparable person in "
        "the other group. Match on fewer or coarser covariates, or try another target"
    )


def matched_estimate(
    sample: MatchedSample, term: str, statistic: Linearised, other: float, lack: str, spread: float = 0.0
) -> Estimate:
    """A row for a matched statistic. `other` is its value with the correction switched; `lack` explains a NaN."""
    label = sample.comparison.label
    if sample.overlap < _NO_OVERLAP:
        return Estimate.undefined(term, label, no_overlap(sample))
    if np.isnan(statistic.value):
        return Estimate.undefined(term, label, lack)
    bias = sample.leftover_bias(statistic.value, other) + (1e-12 if sample.exact else _ROUNDING) * spread
    bounds = (-1.0 if term.endswith("gap") else 0.0, 1.0) if sample.binary else (-np.inf, np.inf)
    return sample.sample.estimate(term, label, statistic, bias=bias, bounds=bounds)


def mean_terms(
    sample: MatchedSample, means: Means, names: Sequence[str], lack: str, spread: float = 0.0
) -> list[Estimate]:
    """The gap, the focal mean and the reference mean, under these three names."""
    return [
        matched_estimate(sample, name, statistic, other, lack, spread)
        for name, statistic, other in zip(
            names,
            (means.focal - means.reference, means.focal, means.reference),
            (means.other_focal - means.other_reference, means.other_focal, means.other_reference),
            strict=True,
        )
    ]


def percent_term(sample: MatchedSample, means: Means, name: str) -> Estimate:
    """The gap as a percentage of the reference mean."""
    if not means.reference.value > 0:
        return Estimate.undefined(name, sample.comparison.label, "the reference mean is not positive")
    other = 100 * (means.other_focal / means.other_reference - 1) if means.other_reference > 0 else np.nan
    return matched_estimate(sample, name, (means.focal / means.reference - 1) * 100, other, "")


def exposed(sample: MatchedSample, gap: Estimate, means: Means, values: FloatArray, within: BoolArray) -> Exposed:
    """`values` run over the whole table, and `within` over the comparison."""
    comparison = sample.comparison
    some = benchmark_cells(within)
    cells = np.arange(len(comparison.whole), dtype=np.int32)[comparison.source][some]
    return Exposed(gap, means.scale, comparison.whole, comparison.rules.columns, values, cells, comparison.focal[some])


def as_raw(estimate: Estimate, term: str | None = None) -> Estimate:
    return replace(estimate, term=f"raw_{term or estimate.term}", extra={})
