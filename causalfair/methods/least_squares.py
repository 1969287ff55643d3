"""The normal equations of weighted least squares: (X W X' + ridge) b = X W y.

Terms lie one to a row. Callers add up the Gram matrix X W X' over runs of cells, so that no design matrix need be as
long as the table. A Newton step of a generalised linear model solves the same equations.
"""

import numpy as np

from causalfair.core.arrays import FloatArray


def gram_matrix(terms: FloatArray, weights: FloatArray) -> FloatArray:
    """X W X', the weighted sum of products of every two terms."""
    return np.asarray((terms * weights) @ terms.T)


def solve_penalised(gram: FloatArray, moments: FloatArray) -> FloatArray:
    """The coefficients, where `gram` already holds a penalty that makes it invertible. Leading axes are responses."""
    return np.asarray(np.linalg.solve(gram, moments[..., None])[..., 0])


def solve_ridge(gram: FloatArray, moments: FloatArray, ridge: float) -> FloatArray:
    """The coefficients under one penalty for all terms. Where rounding drowns it, those of least norm."""
    return np.asarray(np.linalg.lstsq(gram + ridge * np.eye(len(gram)), moments)[0])


def principal_axes(gram: FloatArray, *, floor: float = 0.0, relative: float = 0.0) -> tuple[FloatArray, FloatArray]:
    """The eigenvalues above `floor` and above a `relative` share of the largest, and their eigenvectors as columns.

    Along the other axes the terms are collinear.
    """
    variances, axes = np.linalg.eigh(gram)
    kept = variances > max(floor, relative * variances.max(initial=0))
    return variances[kept], axes[:, kept]


def pseudo_inverse(gram: FloatArray, *, floor: float) -> tuple[FloatArray, int]:
    """The inverse along the axes whose eigenvalue passes `floor`, and their number: the rank of the terms."""
    variances, axes = principal_axes(gram, floor=floor)
    return (axes / variances) @ axes.T, len(variances)
