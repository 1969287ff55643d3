"""Intervals for rates and their gaps that hold in small groups and at rates of 0 or 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from causalfair.core.arrays import FloatArray, chunks
from causalfair.core.inference.estimates import Estimate
from causalfair.core.protocols import Label

type Numbers = Any  # a float, or an array of them

_WHOLE = 1e-6  # how near a whole number a count must be, after a division and a product
_TIED = 1e-7  # in log probability: tables this near are equally likely, but for rounding
_TABLES_AT_ONCE = 256
# Further than this from its mean, a hypergeometric probability is too small for a float.
_FARTHEST_DEVIATIONS, _FARTHEST_COUNT = 40, 300
# This much beyond the observed distance, what is left of a tail is lost in rounding.
_FURTHER_DEVIATIONS, _FURTHER_COUNT = 8, 20


@dataclass(frozen=True)
class Rate:
    """A share among `size` independent people. Under weights or clusters, `size` is the effective number."""

    value: float
    size: float

    @property
    def std_error(self) -> float:
        return math.sqrt(max(self.value * (1 - self.value), 0) / self.size)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Clopper and Pearson's limits."""
        low, high = _exact_limits(self.value, self.size, alpha)
        return float(low), float(high)


@dataclass(frozen=True, eq=False)
class Rates:
    """Many of `Rate` at once. One without people is NaN."""

    value: FloatArray
    size: FloatArray

    @property
    def std_error(self) -> FloatArray:
        return np.sqrt(np.maximum(self.value * (1 - self.value), 0) / self.size)

    def interval(self, alpha: float) -> tuple[FloatArray, FloatArray]:
        """Clopper and Pearson's limits. They are slow, and small strata repeat their counts, so each is found once."""
        distinct, place = np.unique(self.value + 1j * self.size, return_inverse=True)
        low, high = _exact_limits(distinct.real, distinct.imag, alpha)
        return low[place].reshape(self.value.shape), high[place].reshape(self.value.shape)


def _exact_limits(value: Numbers, size: Numbers, alpha: float) -> tuple[FloatArray, FloatArray]:
    hits, misses = value * size, (1 - value) * size
    low = np.where(hits <= 0, 0.0, special.betaincinv(hits, misses + 1, alpha / 2))
    return low, np.where(misses <= 0, 1.0, 1 - special.betaincinv(misses, hits + 1, alpha / 2))


def rate_estimate(term: str, group: Label, rate: Rate, **fields: Any) -> Estimate:
    return Estimate(term, group, rate.value, rate.std_error, limits=rate.interval, **fields)


def rate_gap(term: str, group: Label, focal: Rate, reference: Rate, **fields: Any) -> Estimate:
    """The difference of two independent rates."""
    test = float(rate_test(focal, reference))

    def limits(alpha: float) -> tuple[float, float]:
        low, high = gap_limits(focal, reference, test, alpha)
        return float(low), float(high)

    error = math.hypot(focal.std_error, reference.std_error)
    return Estimate(term, group, focal.value - reference.value, error, limits=limits, test=test, **fields)


def gap_limits(focal: Rate | Rates, reference: Rate | Rates, test: Numbers, alpha: float) -> tuple[Numbers, Numbers]:
    """Newcombe's combination of the two rates' limits, which holds zero unless the `test` rejects it."""
    focal_low, focal_high = focal.interval(alpha)
    reference_low, reference_high = reference.interval(alpha)
    gap = focal.value - reference.value
    low = gap - np.hypot(focal.value - focal_low, reference_high - reference.value)
    high = gap + np.hypot(focal_high - focal.value, reference.value - reference_low)
    return np.where(test > alpha, np.minimum(low, 0), low), np.where(test > alpha, np.maximum(high, 0), high)


def pooled_rate(focal: Rate | Rates, reference: Rate | Rates) -> Numbers:
    return (focal.value * focal.size + reference.value * reference.size) / (focal.size + reference.size)


def null_error(focal: Rate | Rates, reference: Rate | Rates) -> Numbers:
    """The gap's standard deviation if both groups have the pooled rate."""
    pooled = pooled_rate(focal, reference)
    return np.sqrt(np.maximum(pooled * (1 - pooled), 0) * (1 / focal.size + 1 / reference.size))


def rate_test(focal: Rate | Rates, reference: Rate | Rates) -> FloatArray:
    """The p-value of equal rates: Fisher's exact test, or Yates's where weights or clusters leave no whole counts."""
    counts = np.array(
        np.broadcast_arrays(focal.value * focal.size, focal.size, reference.value * reference.size, reference.size)
    )
    is_whole = (np.abs(counts - np.round(counts)) < _WHOLE).all(axis=0)
    excess = np.abs(focal.value - reference.value) - (1 / focal.size + 1 / reference.size) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        tests = np.where(excess <= 0, 1.0, 2 * special.ndtr(-excess / null_error(focal, reference)))
    tests[is_whole] = _fisher(*np.round(counts[:, is_whole]))
    return tests


def _fisher(hits: FloatArray, size: FloatArray, other_hits: FloatArray, other_size: FloatArray) -> FloatArray:
    """The chance of a table no likelier than each of these, given its margins. scipy's takes one table at a time."""
    total, events = size + other_size, hits + other_hits
    mean = size * events / total
    deviation = np.sqrt(mean * (1 - events / total) * other_size / (total - 1))
    reach = np.minimum(np.abs(hits - mean), _FARTHEST_DEVIATIONS * deviation + _FARTHEST_COUNT)
    reach += _FURTHER_DEVIATIONS * deviation + _FURTHER_COUNT
    first = np.maximum(np.maximum(events - other_size, 0), np.floor(mean - reach))
    widths = np.minimum(np.minimum(size, events), np.ceil(mean + reach)) - first + 1
    tests, order = np.zeros(len(hits)), np.argsort(widths)
    for part in chunks(len(order), _TABLES_AT_ONCE):
        own = order[part, None]
        steps = np.arange(widths[own].max())
        count = first[own] + steps
        # Each count's probability over that of the count before it.
        ratios = (size[own] - count + 1) * (events[own] - count + 1)
        ratios /= np.maximum(count * (other_size[own] - events[own] + count), 1)
        ratios[:, 0] = 1
        logs = np.cumsum(np.log(ratios, out=np.full(count.shape, -np.inf), where=steps < widths[own]), axis=1)
        observed = np.max(logs, axis=1, keepdims=True, where=count == hits[own], initial=-np.inf)
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        tests[order[part]] = np.sum(chances, axis=1, where=logs <= observed + _TIED) / chances.sum(axis=1)
    return np.minimum(tests, 1)


def ratio_limits(top: Sequence[Any], bottom: Sequence[Any]) -> tuple[FloatArray, FloatArray]:
    """Limits of the ratios of independent rates, each given as (value, low, high), combined on the log scale."""
    (value, low, high), (base, base_low, base_high) = map(np.asarray, top), map(np.asarray, bottom)
    with np.errstate(divide="ignore", invalid="ignore"):
        lower = value / base / np.exp(np.hypot(np.log(value / low), np.log(base_high / base)))
        upper = value / base * np.exp(np.hypot(np.log(high / value), np.log(base / base_low)))
        at_zero = (value == 0) | (base == 0)
        return np.where(at_zero, low / base_high, lower), np.where(at_zero, high / base_low, upper)
