import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from causalfair.core.errors import DataError
from causalfair.inputs.predictors import Predictor

ROWS = pd.DataFrame({"unused": "a", "x": [-2.0, -1, 0.5, -0.5, 1, 2], "z": [1, 0, 1, 0, 1, 0]})
HIRED = np.array([0, 0, 0, 1, 1, 1])


def test_a_classifier_gives_probabilities_and_its_own_decisions():
    model = LogisticRegression().fit(ROWS[["z", "x"]], HIRED)
    found = Predictor(model).predict(ROWS)
    assert found.scores == pytest.approx(model.predict_proba(ROWS[["z", "x"]])[:, 1])
    assert found.decisions.tolist() == model.predict(ROWS[["z", "x"]]).tolist()


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_the_positive_class_is_never_guessed(kind):
    model = kind().fit(ROWS[["x"]], np.where(HIRED, "hire", "reject"))
    with pytest.raises(DataError, match="positive="):
        Predictor(model)
    assert Predictor(model, positive="hire").predict(ROWS).decisions.tolist() == (ROWS.x > 0).tolist()


def test_several_classes_are_pooled():
    model = LogisticRegression().fit(ROWS[["x"]], [1, 1, 2, 2, 3, 3])
    with pytest.raises(DataError, match="3 classes"):
        Predictor(model)
    assert Predictor(model, positive=[2, 3]).scores(ROWS) == pytest.approx(1 - model.predict_proba(ROWS[["x"]])[:, 0])


def test_a_score_at_the_threshold_is_positive():
    rows = pd.DataFrame({"score": [0.2, 0.5, 0.9]})
    assert Predictor(lambda rows: rows.score).predict(rows).decisions is None
    assert Predictor(lambda rows: rows.score, threshold=0.5).predict(rows).decisions.tolist() == [0, 1, 1]


def test_a_function_may_return_labels_and_only_one_of_them():
    predictor = Predictor(lambda rows: np.where(rows.x > 0, "hire", "reject"), positive="hire")
    assert predictor.scores(ROWS).tolist() == (ROWS.x > 0).tolist()
    assert predictor.scores(ROWS.head(2)).tolist() == [0, 0]
    assert Predictor(lambda rows: ["yes"] * len(rows)).scores(ROWS).tolist() == [1] * 6


def test_the_columns_that_a_function_reads_are_found_and_not_modified():
    def score(rows):
        rows["x"] *= 2
        return rows["x"]

    before = ROWS.copy()
    assert Predictor(score).columns_read(ROWS) == ("x",)
    pd.testing.assert_frame_equal(ROWS, before)


def test_a_model_fitted_on_an_array_needs_its_inputs_named():
    model = LinearRegression().fit(ROWS[["x"]].to_numpy(), 2 * ROWS.x)
    with pytest.raises(DataError, match="inputs="):
        Predictor(model)
    assert Predictor(model, inputs="x").scores(ROWS) == pytest.approx(2 * ROWS.x)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearRegression(), "not fitted"),
        ("model.pkl", "is a str"),
        (lambda rows: rows[["x", "z"]], "one value a row"),
        (lambda rows: rows.x * np.nan, "blank or infinite"),
        (lambda rows: rows["income"], "KeyError: 'income'"),
    ],
)
def test_an_unusable_model_is_refused(model, message):
    with pytest.raises(DataError, match=message):
        Predictor(model).predict(ROWS)


def test_a_column_that_matters_only_for_late_rows_is_an_input():
    rows = pd.DataFrame({"x": 1.0, "unused": 0, "late": np.arange(9_000) > 8_000})
    assert Predictor(lambda rows: rows["x"] + rows.get("late", 0)).columns_read(rows) == ("x", "late")


def test_inputs_that_contradict_the_model_are_refused():
    with pytest.raises(DataError, match="inputs="):
        Predictor(LinearRegression().fit(ROWS[["x", "z"]], HIRED), inputs="x")
