import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import causalfair as cf
from causalfair.inputs.tables import load_table
from causalfair.methods.learning import learn
from causalfair.methods.learning.regression import Inputs, fit_regression


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("sizes", [(), (12,), (5, 7, 12)])
def test_fits_and_left_out_scores_equal_refitting_in_scikit_learn(is_binary, sizes):
    rng, rows = np.random.default_rng(0), 300
    dense, codes = rng.normal(size=(3, rows)).astype(np.float32), [rng.integers(0, size, rows) for size in sizes]
    matrix = np.hstack([dense.T, *(np.eye(size)[own] for own, size in zip(codes, sizes, strict=True))]).astype(float)
    score, weights = matrix @ rng.normal(0, 0.6, matrix.shape[1]), rng.uniform(0.5, 1.5, rows)
    target = (rng.random(rows) < expit(score)) * 1.0 if is_binary else score + rng.normal(size=rows)
    inputs, penalties = (
        Inputs(dense, codes, sizes),
        {"penalty": np.full(3, 2.0), "label_penalties": np.full(len(sizes), 2.0)},
    )
    fit = fit_regression(inputs, target, weights, is_binary=is_binary, tolerance=1e-8, **penalties)

    def refit(kept):
        model = (
            LogisticRegression(alpha=2, tol=1e-10, fit_intercept=False) if is_binary else Ridge(2, fit_intercept=False)
        )
        return model.fit(matrix[kept], target[kept], weights[kept]).coef_.ravel()

    np.testing.assert_allclose(fit.coefficients, refit(np.arange(rows)), atol=1e-3)
    without = [matrix[row] @ refit(np.arange(rows) != row) for row in range(12)]
    left_out = fit.leave_one_out(inputs, target, weights, is_binary)[0][:12]
    np.testing.assert_allclose(left_out, without, atol=0.02 if is_binary else 1e-4)


def held_out(data, features, reading=None, **options):
    table = load_table(data, [features, "y"], **(reading or {}))
    model = learn(table, [table[name] for name in features], table["y"].values, **options)
    return model.held_out()[table.cell_of_row]


def test_every_label_of_two_columns_is_learnt_even_past_the_sample_cap():
    rng = np.random.default_rng(1)
    (job, site), effects = rng.integers(0, [[400], [90]], (2, 12_000)), rng.normal(size=(2, 400))
    truth = effects[0, job] + effects[1, site]
    data = pd.DataFrame({"job": [f"j{n}" for n in job], "site": [f"s{n}" for n in site], "y": rng.normal(truth, 0.5)})
    assert np.mean((held_out(data, ["job", "site"], most_cells=1_000) - truth) ** 2) < 0.02


def test_every_column_may_bend():
    rng = np.random.default_rng(2)
    x = pd.DataFrame(rng.normal(size=(4_000, 30))).add_prefix("x")
    data = x.assign(y=x.abs().sum(axis=1))
    assert np.mean((held_out(data, list(x)) - data["y"]) ** 2) < 0.01 * data["y"].var()


@pytest.mark.parametrize("reading", [{}, {"cluster": "who"}])
def test_held_out_predictions_know_nothing_of_the_person_or_their_cluster(reading):
    rng = np.random.default_rng(3)
    who = np.repeat(np.arange(300), 4) if reading else np.arange(1_200)
    data = pd.DataFrame({"who": who, "code": [f"c{n // 2}" for n in who], "x": rng.normal(size=1_200)[who]})
    data["y"] = rng.normal(size=1_200)[who]
    assert np.mean((held_out(data, ["code", "x"], reading) - data["y"]) ** 2) > 0.98 * data["y"].var()


def weighted_table():
    rng = np.random.default_rng(4)
    heavy = rng.random(900) < 0.5
    return pd.DataFrame({"x": rng.normal(size=900), "y": rng.normal(heavy * 2.0, 0.1), "w": np.where(heavy, 9, 1)})


@pytest.mark.parametrize(
    "learner",
    [
        make_pipeline(StandardScaler(), LinearRegression()),
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 2]}, cv=2),
    ],
)
def test_weights_reach_the_estimator_inside_a_pipeline_or_search(learner):
    assert held_out(weighted_table(), ["x"], {"weights": "w"}, learner=learner).mean() == pytest.approx(1.8, abs=0.05)


def test_a_learner_that_cannot_take_weights_is_refused():
    with pytest.raises(cf.DataError, match="KNeighborsRegressor"):
        held_out(weighted_table(), ["x"], {"weights": "w"}, learner=make_pipeline(KNeighborsRegressor()))
