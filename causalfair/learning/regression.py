"""Ridge least squares and ridge logistic regression on a prepared matrix.

Cross-fitting solves many small nested problems, so these take a penalty for each feature and a warm start.
"""

import numpy as np
from scipy import special

from causalfair.arrays import FloatArray, chunks
from causalfair.learning.features import Matrix

_MOST_STEPS = 25
_CHUNK = 4_096


def least_squares(
    features: Matrix, target: FloatArray, mass: FloatArray, penalties: list[FloatArray]
) -> list[FloatArray]:
    """Coefficients for each penalty vector, whose length says how many leading features it uses."""
    root, gram, moments = np.sqrt(mass), np.zeros((len(features), len(features))), np.zeros(len(features))
    for part in chunks(len(mass), _CHUNK):
        scaled = features[:, part] * root[part]
        gram += scaled @ scaled.T
        moments += scaled @ (target[part] * root[part])
    jitter = 1e-11 * mass.sum()
    return [
        np.linalg.solve(gram[: len(penalty), : len(penalty)] + np.diag(penalty + jitter), moments[: len(penalty)])
        for penalty in penalties
    ]


def logistic(
    features: Matrix, target: FloatArray, mass: FloatArray, penalties: list[FloatArray], enough: float = 0.5
) -> list[FloatArray]:
    """As `least_squares`, for a 0/1 target. Each model starts from the one before.

    Fitting stops at a gain in log-likelihood under `enough`, by default far below the noise of one coefficient.
    """
    fits = [np.zeros(0)]
    for penalty in penalties:
        start = np.zeros(len(penalty))
        start[: len(fits[-1])] = fits[-1]
        fits.append(_newton(features[: len(penalty)], target, mass, penalty + 1e-7 * mass.sum(), start, enough))
    return fits[1:]


def _newton(
    features: Matrix, target: FloatArray, mass: FloatArray, penalty: FloatArray, fit: FloatArray, enough: float
) -> FloatArray:
    def evaluate(coefficients: FloatArray) -> tuple[FloatArray, float]:
        logits = (coefficients.astype(np.float32) @ features).astype(float)
        losses = np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0) - target * logits
        return logits, float(mass @ losses + penalty @ coefficients**2 / 2)

    logits, loss = evaluate(fit)
    for _ in range(_MOST_STEPS):
        chance = special.expit(logits)
        gradient = features @ (mass * (target - chance)).astype(np.float32) - penalty * fit
        curvature = mass * chance * (1 - chance)
        # Rows that are fitted almost surely add nothing to the curvature, and sharp rules have many.
        unsure, root = curvature > 1e-5 * curvature.max(), np.sqrt(curvature).astype(np.float32)
        hessian, sharp = np.diag(penalty), unsure.mean() <= 0.5
        for part in chunks(len(mass), _CHUNK):
            rows = part.start + np.flatnonzero(unsure[part]) if sharp else part
            scaled = features[:, rows] * root[rows]
            hessian += scaled @ scaled.T
        step = np.linalg.solve(hessian, gradient)
        for length in 0.5 ** np.arange(12):
            new_logits, new_loss = evaluate(fit + length * step)
            if new_loss <= loss:
                break
        else:
            break
        fit, logits, loss = fit + length * step, new_logits, new_loss
        if gradient @ step < enough:
            break
    return fit
