"""The figures of a pay table: gaps in means and medians as percentages, and the groups' shares of each quartile."""

from dataclasses import replace
from functools import partial

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Estimate, Rate, Sample, Unit, mean_gaps, rate_estimate, ratio_limits
from causalfair.core.inference.units import independent_units
from causalfair.core.protocols import Label
from causalfair.inputs.tables import rank_rows

_QUARTILES = 4
_HAIR = 1e-13  # either side of one half, so that an even number of people has the mean of its middle two


def percent_gaps(
    sample: Sample, prefix: str, group: Label, values: FloatArray, focal: BoolArray, reference: BoolArray
) -> list[Estimate]:
    """The gaps in the mean and in the median, each over the reference group's."""
    focal, reference = focal & ~np.isnan(values), reference & ~np.isnan(values)
    extra = {"count": min(sample.people(focal), sample.people(reference))}
    mean = replace(mean_gaps(sample, f"{prefix}mean_gap", group, values, focal, reference)[1], extra=extra)
    term = f"{prefix}median_gap_percent"
    if not mean.defined:
        return [mean, replace(mean, term=term)]
    own, other = _Median(sample, values, focal), _Median(sample, values, reference)
    if not other.value > 0:
        return [mean, Estimate.undefined(term, group, "the reference median is not positive", **extra)]
    percent = 100 * (own.value / other.value - 1)
    limits = partial(_percent_limits, own, other)
    return [mean, Estimate(term, group, percent, limits=limits, extra=extra, unit=Unit.PERCENT)]


class _Median:
    """A group's median, with Woodruff's (1952) limits: the quantiles at the limits of a share of one half."""

    def __init__(self, sample: Sample, values: FloatArray, where: BoolArray) -> None:
        self._sample = Sample(counts=sample.mass[where])
        self._values = values[where]
        self._size = independent_units(sample, where)
        self.value = float(self._sample.quantiles(self._values, [0.5 - _HAIR, 0.5 + _HAIR]).mean())

    def with_limits(self, alpha: float) -> tuple[float, float, float]:
        low, high = self._sample.quantiles(self._values, Rate(0.5, self._size).interval(alpha))
        return self.value, low, high


def _percent_limits(focal: _Median, reference: _Median, alpha: float) -> tuple[float, float]:
    low, high = ratio_limits(focal.with_limits(alpha), reference.with_limits(alpha))
    return 100 * (float(low) - 1), 100 * (float(high) - 1)


def quartile_shares(sample: Sample, values: FloatArray, codes: IntArray, labels: tuple[Label, ...]) -> list[Estimate]:
    """Each group's share of each quarter of the people, lowest paid first. Every cell has a value and a group.

    People on the same pay are split over the quartiles that it spans, so their order cannot matter.
    """
    rank = rank_rows([values], len(values))[0]
    widths = np.bincount(rank, sample.mass) * (_QUARTILES / sample.mass.sum())
    ends = np.cumsum(widths)
    estimates = []
    for quartile in range(_QUARTILES):
        inside = (np.minimum(ends, quartile + 1) - np.maximum(ends - widths, quartile)).clip(0) / widths
        membership = inside[rank]
        masses = np.bincount(codes, sample.mass * membership, len(labels))
        size = independent_units(replace(sample, counts=sample.counts * membership), membership > 0)
        extra = {"count": round(float(sample.counts @ membership))}
        for label, share in zip(labels, masses / masses.sum(), strict=True):
            rate = Rate(float(share), max(size, 1))
            estimates.append(rate_estimate(f"quartile_{quartile + 1}_share", label, rate, extra=extra, unit=Unit.SHARE))
    return estimates
