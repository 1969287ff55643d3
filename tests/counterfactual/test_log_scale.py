"""A model's amounts, audited as logarithms."""

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import covers, value

ROLES = {"graph": "a -> x", "protected": "a", "focal": 1}
DATA = pd.DataFrame({"a": np.arange(2_000) % 2, "x": np.random.default_rng(0).normal(size=2_000)}).eval("x = x - a")


def offer(rows):
    return 30_000 * np.exp(0.2 * rows["x"])


def test_shifts_are_those_of_the_logarithms():
    result = cf.counterfactual_fairness(offer, DATA, scale="log", **ROLES)
    assert covers(result, "mean_abs_shift", 0.2) and covers(result, "mean_shift_percent", 100 * np.expm1(-0.2))
    assert "moves the log score" in result.reasons["counterfactual_fairness"]
    logged = cf.counterfactual_fairness(lambda rows: np.log(offer(rows)), DATA, scale="logged", **ROLES)
    assert value(logged, "mean_shift_percent") == pytest.approx(value(result, "mean_shift_percent"))
    spec = {**ROLES, "outcome": "pay", "scale": "log", "only": "counterfactual_fairness"}
    audit = cf.audit(spec, DATA.assign(pay=offer), model=offer)
    assert covers(audit.results["counterfactual_fairness"], "mean_shift", -0.2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: rows["x"], "above 0"),
        (lambda rows: rows["x"] > 0, "yes or no"),
        (lambda rows: 0.001 + DATA["x"].max() - rows["x"], "in the other group"),
    ],
)
def test_what_has_no_logarithm_is_refused(model, message):
    with pytest.raises(cf.DataError, match=message):
        cf.counterfactual_fairness(model, DATA, scale="log", **ROLES)
