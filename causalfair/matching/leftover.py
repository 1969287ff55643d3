"""Evidence of the bias that a match and its correction have left.

That bias is the outcome model's error, summed over what the match leaves unbalanced. So it vanishes where either
the model fits or the match is close, and shows as a pattern in the donors' residuals along which the two sides differ.
"""

import numpy as np

from causalfair.arrays import FloatArray, chunks

_FEWEST_A_TERM = 10  # effective donors; with fewer, only the straight lines are fitted


def leftover_bias(
    logit: FloatArray,
    expected: FloatArray,
    residuals: FloatArray,
    query_mass: FloatArray,
    donor_mass: FloatArray,
    counts: FloatArray,
    *,
    is_rate: bool,
) -> float:
    """How much higher the donors' corrected mean should be, as far as that passes its own standard error.

    The residuals are regressed on curves in the two scores, and the fit is applied to the remaining imbalance.
    """
    if not (query_mass.any() and donor_mass.any()):
        return 0.0
    queries, donors = query_mass / query_mass.sum(), donor_mass / donor_mass.sum()
    size = 1 / float(donors @ (donors / counts))
    scalings = [_centre_and_spread(score, queries) for score in (logit, expected)]

    def terms(part: slice) -> FloatArray:
        scores = logit[part], expected[part]
        odds, mean = (
            ((score - centre) / spread).clip(-3, 3) for score, (centre, spread) in zip(scores, scalings, strict=True)
        )
        rows = [np.ones(len(odds)), odds, mean, np.abs(odds), np.abs(mean), odds * mean]
        if is_rate:
            # A model of a decision errs most where it is least sure.
            doubt = 4 * scores[1] * (1 - scores[1])
            rows += [doubt, doubt * odds, doubt * mean]
        return np.array(rows if size >= _FEWEST_A_TERM * len(rows) else rows[:3])

    parts = list(chunks(len(residuals), 32_768))
    gram, imbalance = 0.0, 0.0
    for part in parts:
        own = terms(part)
        gram, imbalance = gram + (own * donors[part]) @ own.T, imbalance + own @ (queries[part] - donors[part])
    direction = np.linalg.lstsq(gram + 1e-4 * np.eye(len(own)), imbalance)[0]
    # These further weights would balance every term.
    shifts = np.concatenate([donors[part] * (direction @ terms(part)) for part in parts])
    influence = shifts * (residuals - donors @ residuals)
    bias, error = float(influence.sum()), float(np.sqrt(influence @ (influence / counts)))
    return float(np.sign(bias)) * max(abs(bias) - error, 0.0)


def _centre_and_spread(score: FloatArray, shares: FloatArray) -> tuple[float, float]:
    centre = float(shares @ score)
    spread = float(np.sqrt(shares @ np.square(score - centre)))
    return centre, spread if spread > 1e-6 * abs(centre) else np.inf
