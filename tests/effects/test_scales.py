"""Path effects on logarithms."""

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import covers, row, value

GRAPH = "a -> m -> pay; a -> pay"
ROLES = {"graph": GRAPH, "protected": "a", "focal": 1}


def payroll(rows=4_000):
    """In the same job, the focal group is paid 10% less."""
    rng = np.random.default_rng(0)
    a = rng.integers(0, 2, rows)
    m = (rng.random(rows) < 0.6 - 0.3 * a) * 1
    return pd.DataFrame({"a": a, "m": m, "pay": 30_000 * 0.9**a * 2**m * rng.lognormal(0, 0.2, rows)})


@pytest.mark.parametrize("method", ["auto", "linear", "interventional"])
def test_effects_are_those_of_the_logarithms_with_their_percents(method):
    data, options = payroll(), {"outcome": "pay", "method": method, "resolving": "m", **ROLES}
    result = cf.path_effects(data, scale="log", **options)
    assert covers(result, "direct", np.log(0.9)) and covers(result, "unfair_percent", -10)
    assert value(result, "total_percent") == pytest.approx(100 * np.expm1(value(result, "total")))
    assert "mean log pay" in result.reasons["direct_effect"] and result.settings["tolerance"] == 0.02
    assert result.tidy()["term"].is_unique and not result.headline()["term"].str.endswith("percent").any()
    logged = cf.path_effects(data.assign(pay=np.log(data["pay"])), scale="logged", **options)
    pd.testing.assert_frame_equal(logged.tidy(), result.tidy())


def test_bounds_in_percent_stay_bounds():
    data = payroll().assign(w=np.arange(4_000) % 2)
    options = {**ROLES, "graph": f"{GRAPH}; a -> w -> {{m pay}}", "resolving": "m", "method": "bounds"}
    result = cf.path_effects(data, outcome="pay", scale="log", **options)
    ends = ["bound_low", "bound_high", "ci_low", "ci_high"]
    expected = 100 * np.expm1(row(result, "unfair")[ends].to_numpy(float))
    assert row(result, "unfair_percent")[ends].to_numpy(float) == pytest.approx(expected)


def test_a_column_named_like_a_logarithm_gets_no_percent_of_its_mean():
    data = payroll().eval("log_pay = log(pay)")
    result = cf.path_effects(data, outcome="log_pay", **ROLES | {"graph": GRAPH.replace("pay", "log_pay")})
    assert not result.tidy()["term"].str.endswith("percent").any() and "%" not in result.remarks[0]


@pytest.mark.parametrize(
    ("shift", "options", "message"),
    [(-30_000, {}, "above 0"), (0, {"threshold": 40_000}, "yes or no"), (0, {"scale": "ln"}, "scale")],
)
def test_what_has_no_logarithm_is_refused(shift, options, message):
    with pytest.raises(cf.DataError, match=message):
        cf.path_effects(payroll().eval("pay = pay + @shift"), outcome="pay", **ROLES, **{"scale": "log"} | options)


def test_an_audit_passes_its_scale_to_the_paths_of_an_amount_alone():
    spec = {**ROLES, "scale": "log", "only": "path_effects"}
    result = cf.audit(spec | {"outcome": "pay"}, payroll()).results["path_effects"]
    assert covers(result, "direct_percent", -10) and covers(result.by("m"), "direct where m is 0", np.log(0.9))
    result = cf.audit(spec | {"prediction": "pay", "outcome": "m", "graph": "a -> m"}, payroll()).results
    assert covers(result["path_effects"], "total", -0.3)
