"""Evidence of the bias that a match and its correction have left.

That bias is the outcome model's error, summed over what the match leaves unbalanced. So it vanishes where either
the model fits or the match is close, and shows as a pattern in the donors' residuals along which the two sides differ.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, chunks
from causalfair.methods.matched_means.usage import Usage

_FEWEST_A_TERM = 10  # effective donors; with fewer, only the straight lines are fitted
_STRAIGHT_TERMS = 3
_ALREADY_COUNTED = 0.2  # of the donors' variance: held-out residuals carry about this much of the model's own error


class Leftover(NamedTuple):
    """How much higher the donors' corrected mean should be, as far as that passes its own standard error; and the
    further `error` that comes of leaning on the model for what the match left unbalanced."""

    bias: float = 0.0
    error: float = 0.0


def leftover(usage: Usage, values: FloatArray, expected: FloatArray, within: BoolArray, *, is_rate: bool) -> Leftover:
    """Regress the donors' residuals on curves in the two scores, and apply the fit to the remaining imbalance.

    `values`, the donors' `expected` values and the cells `within` run over the comparison.
    """
    sample, inside, logits = usage.sample, within[usage.cells], usage.links.logit
    assert logits is not None
    queries = sample.mass * usage.kept * inside
    total, scalings = queries.sum(), []
    for score in (logits[usage.site], expected[usage.cells]):
        centre = float(queries @ score / total)
        spread = float(np.sqrt(queries @ np.square(score - centre) / total))
        scalings.append((centre, spread if spread > 1e-6 * abs(centre) else np.inf))
    del queries, score

    def pieces() -> Iterator[tuple[FloatArray, FloatArray, FloatArray, FloatArray, FloatArray]]:
        """In runs of cells: the terms, the queries' and the donors' shares, the residuals and the counts."""
        for part in chunks(len(sample), 32_768):
            cells, shares = usage.cells[part], sample.mass[part] * inside[part] / total
            scores = logits[usage.site[part]].astype(float), expected[cells]
            odds, mean = (((own - at) / by).clip(-3, 3) for own, (at, by) in zip(scores, scalings, strict=True))
            terms = [np.ones(len(odds)), odds, mean, np.abs(odds), np.abs(mean), odds * mean]
            if is_rate:
                # A model of a decision errs most where it is least sure.
                variance = 4 * scores[1] * (1 - scores[1])
                terms += [variance, variance * odds, variance * mean]
            residuals = values[cells] - scores[1]
            yield np.array(terms), shares * usage.kept[part], shares * usage.uses[part], residuals, sample.counts[part]

    sums = [
        ((terms * donors) @ terms.T, terms @ (queries - donors), donors @ residuals, donors @ (donors / counts))
        for terms, queries, donors, residuals, counts in pieces()
    ]
    gram, imbalance, mean_residual, inverse_size = (np.sum(own, axis=0) for own in zip(*sums, strict=True))
    used = len(gram) if _FEWEST_A_TERM * len(gram) * inverse_size <= 1 else _STRAIGHT_TERMS
    direction = np.linalg.lstsq(gram[:used, :used] + 1e-4 * np.eye(used), imbalance[:used])[0]
    bias = variance = added = 0.0
    for terms, _, donors, residuals, counts in pieces():
        # These further weights would balance every term.
        own = donors * (residuals - mean_residual)
        influence = own * (direction @ terms[:used])
        added += (np.square(own + influence) - (1 + _ALREADY_COUNTED) * np.square(own)) @ (1 / counts)
        bias, variance = bias + influence.sum(), variance + influence @ (influence / counts)
    return Leftover(math.copysign(max(abs(bias) - math.sqrt(variance), 0.0), bias), math.sqrt(max(added, 0.0)))
