import numpy as np
import pytest
from sklearn.linear_model import Ridge

from causalfair.methods.least_squares import gram_matrix, pseudo_inverse, solve_penalised, solve_ridge


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    return rng.normal(size=(4, 60)), rng.normal(size=(2, 60)), rng.uniform(0.2, 3, 60)


def test_penalised_solutions_are_those_of_scikit_learn(problem):
    terms, targets, weights = problem
    gram, moments = gram_matrix(terms, weights), (targets * weights) @ terms.T
    expected = [
        Ridge(ridge, fit_intercept=False).fit(terms.T, target, weights).coef_
        for ridge, target in zip((2, 30), targets, strict=True)
    ]
    np.testing.assert_allclose(solve_ridge(gram, moments[0], 2), expected[0])
    penalised = np.array([gram + 2 * np.eye(4), gram + 30 * np.eye(4)])
    np.testing.assert_allclose(solve_penalised(penalised, moments), expected)


def test_collinear_terms_get_their_rank_and_the_solution_of_least_norm(problem):
    terms, (target, _), weights = problem
    terms = np.vstack([terms, terms[0] - terms[1]])
    inverse, rank = pseudo_inverse(gram_matrix(terms, weights), floor=1e-9)
    expected = np.linalg.lstsq((terms * np.sqrt(weights)).T, target * np.sqrt(weights))[0]
    assert rank == 4
    np.testing.assert_allclose(inverse @ terms @ (weights * target), expected)
