"""Evidence of the bias that a match and its correction have left.

That bias is the outcome model's error, summed over what the match leaves unbalanced. So it vanishes where either
the model fits or the match is close, and shows as a pattern in the donors' residuals along which the two sides differ.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from causalfair.core.arrays import BoolArray, FloatArray, chunks
from causalfair.methods.least_squares import gram_matrix, solve_ridge
from causalfair.methods.matched_means.usage import Usage

_FEWEST_A_TERM = 10  # effective donors; with fewer, only the straight lines are fitted
_STRAIGHT_TERMS = 3  # the constant and the two scores
_MOST_DEVIATIONS = 3  # at which the scores are winsorised, so that a few far donors do not set the fit
_RIDGE = 1e-4  # beside terms of about unit variance; the two scores may be collinear, or constant
_CHUNK = 32_768
_ALREADY_COUNTED = 0.2  # of the donors' variance: held-out residuals carry about this much of the model's own error


class Leftover(NamedTuple):
    """How much higher the donors' corrected mean should be, as far as that passes its own standard error; and the
    further `error` that comes of leaning on the model for what the match left unbalanced."""

    bias: float = 0.0
    error: float = 0.0


class _Run(NamedTuple):
    """Some cells: their `terms`, one to a row, and each cell's share of the `queries` and of the `donors`."""

    terms: FloatArray
    queries: FloatArray
    donors: FloatArray
    residuals: FloatArray
    counts: FloatArray


def leftover(usage: Usage, values: FloatArray, expected: FloatArray, within: BoolArray, *, is_rate: bool) -> Leftover:
    """Regress the donors' residuals on curves in the two scores, and apply the fit to the remaining imbalance.

    `values`, the donors' `expected` values and the cells `within` run over the comparison.
    """
    sample = usage.sample
    inside = within[usage.cells]
    logits = usage.links.logit
    assert logits is not None
    queries = sample.mass * usage.kept * inside
    total = queries.sum()
    logit_scaling = _centre_and_spread(logits[usage.site], queries)
    expected_scaling = _centre_and_spread(expected[usage.cells], queries)
    del queries

    def runs() -> Iterator[_Run]:
        for part in chunks(len(sample), _CHUNK):
            cells = usage.cells[part]
            shares = sample.mass[part] * inside[part] / total
            fitted = expected[cells]
            odds = _winsorised(logits[usage.site[part]].astype(float), *logit_scaling)
            mean = _winsorised(fitted, *expected_scaling)
            terms = [np.ones(len(odds)), odds, mean, np.abs(odds), np.abs(mean), odds * mean]
            if is_rate:
                # A model of a decision errs most where it is least sure. The 4 scales its variance to at most 1.
                variance = 4 * fitted * (1 - fitted)
                terms += [variance, variance * odds, variance * mean]
            yield _Run(
                terms=np.array(terms),
                queries=shares * usage.kept[part],
                donors=shares * usage.uses[part],
                residuals=values[cells] - fitted,
                counts=sample.counts[part],
            )

    sums = [
        (
            gram_matrix(run.terms, run.donors),
            run.terms @ (run.queries - run.donors),
            run.donors @ run.residuals,
            run.donors @ (run.donors / run.counts),  # 1 over the donors' effective number
        )
        for run in runs()
    ]
    gram, imbalance, mean_residual, inverse_size = (np.sum(own, axis=0) for own in zip(*sums, strict=True))
    used = len(gram) if _FEWEST_A_TERM * len(gram) * inverse_size <= 1 else _STRAIGHT_TERMS
    direction = solve_ridge(gram[:used, :used], imbalance[:used], _RIDGE)
    bias = bias_variance = added_variance = 0.0
    for run in runs():
        weighted = run.donors * (run.residuals - mean_residual)
        # Raising each donor's weight by this share of itself would balance every term.
        influence = weighted * (direction @ run.terms[:used])
        rise = np.square(weighted + influence) - (1 + _ALREADY_COUNTED) * np.square(weighted)
        added_variance += rise @ (1 / run.counts)
        bias += influence.sum()
        bias_variance += influence @ (influence / run.counts)
    beyond_noise = max(abs(bias) - math.sqrt(bias_variance), 0.0)
    return Leftover(math.copysign(beyond_noise, bias), math.sqrt(max(added_variance, 0.0)))


def _centre_and_spread(score: FloatArray | NDArray[np.float32], mass: FloatArray) -> tuple[float, float]:
    """A score that varies only by rounding gets an infinite spread, which turns it into zeros."""
    total = mass.sum()
    centre = float(mass @ score / total)
    spread = float(np.sqrt(mass @ np.square(score - centre) / total))
    return centre, spread if spread > 1e-6 * abs(centre) else np.inf


def _winsorised(score: FloatArray, centre: float, spread: float) -> FloatArray:
    return ((score - centre) / spread).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
