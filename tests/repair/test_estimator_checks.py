"""scikit-learn's own checks, whose arrays get a column of groups."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_array, check_is_fitted

import causalfair as cf

BY_NAME = "columns are taken by name, and further ones are ignored, so that a whole table can be passed"
NOT_APPLICABLE = {
    "check_n_features_in_after_fitting": BY_NAME,
    "check_classifiers_train": BY_NAME,
}


def with_groups(X):
    """The group follows from the row alone, and goes with the inputs, so that there is something to repair."""
    values = check_array(X, dtype=float)
    return (
        pd.DataFrame(values).add_prefix("x").assign(group=np.sin(1e3 * values[:, 0]) + np.tanh(values[:, -1]) / 3 > 0.2)
    )


class OnArrays:
    def fit(self, X, y, sample_weight=None):
        table = with_groups(X)
        if table["group"].nunique() < 2 and len(table) > 1:
            table["group"] = table.index % 2 == 0
        return super().fit(table, y, sample_weight)

    def predict(self, X):
        check_is_fitted(self)
        return super().predict(with_groups(X))


class Classifier(OnArrays, cf.FairClassifier):
    def decision_function(self, X):
        check_is_fitted(self)
        return super().decision_function(with_groups(X))


class Regressor(OnArrays, cf.FairRegressor):
    pass


ROLES = {"protected": "group", "criterion": "demographic_parity"}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [Classifier(LogisticRegression(), **ROLES), Regressor(Ridge(), **ROLES)],
    expected_failed_checks=lambda _: NOT_APPLICABLE,
)
def test_estimator_checks(estimator, check):
    check(estimator)
