from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor

import causalfair as cf
from tests.helpers import covers, row, value

DISTANCES = ["auto", "mahalanobis", "standardized", "propensity"]


def pay(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    a = (rng.random(rows) < 0.35) * 1
    x, z, site = rng.normal(0.5 * a), rng.normal(size=rows), rng.choice(["n", "s", "w"], rows)
    return pd.DataFrame(
        {"a": a, "x": x, "z": z, "site": site, "pay": 50 - 2 * a + 4 * x + z**2 + rng.normal(size=rows)}
    )


def match(data, **options):
    return cf.match(data, protected="a", focal=1, **{"covariates": ["x", "z", "site"]} | options)


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("target", ["focal", "reference", "all"])
def test_every_distance_and_target_finds_a_known_pay_gap(distance, target):
    effect = match(pay(), distance=distance, target=target).effect("pay")
    assert covers(effect, "gap", -2) and value(effect, "gap") == pytest.approx(-2, abs=0.25)
    assert effect.verdicts["matched_parity"] == "violated"


def test_a_users_learner_and_blank_covariates():
    data = pay().assign(z=lambda table: table["z"].mask(table.index % 7 == 0))
    effect = match(data, learner=GradientBoostingRegressor(n_estimators=30)).effect("pay")
    assert covers(effect, "gap", -2)
    assert not any("blank" in reason for reason in effect.rows.excluded)


@pytest.mark.parametrize("replace", [True, False])
def test_every_pair_obeys_both_the_caliper_and_the_exact_column(replace):
    data = pay()
    pairs = match(data, exact="site", caliper={"x": 0.05}, distance="mahalanobis", replace=replace).pairs
    first, second = (data.iloc[pairs[side]].reset_index() for side in ("focal", "reference"))
    assert len(pairs) > 300 and first["site"].equals(second["site"])
    assert (first["x"] - second["x"]).abs().max() <= 0.05
    assert pairs["reference"].is_unique != replace


def test_optimal_matching_equals_brute_force():
    rng = np.random.default_rng(3)
    for _ in range(10):
        x = rng.normal(size=10)
        data = pd.DataFrame({"a": [1] * 4 + [0] * 6, "x": x})
        pairs = match(data, covariates="x", distance="standardized", replace=False, optimal=True).pairs
        least = min(np.abs(x[:4] - x[list(donors)]).sum() for donors in permutations(range(4, 10), 4))
        assert np.abs(x[pairs["focal"]] - x[pairs["reference"]]).sum() == pytest.approx(least)


def test_equally_near_matches_share_the_weight_in_either_row_order():
    data = pd.DataFrame({"a": [1, 0, 0], "x": [0.2, 0.1, 0.3], "p": [1, 1, 0]})
    for table in (data, data[::-1]):
        matching = match(table, covariates="x", distance="standardized")
        assert list(matching.pairs["weight"]) == [0.5, 0.5]
        assert value(matching.effect("p", bias_correction=False), "gap") == 0.5


def test_sampling_weights_weigh_both_the_focal_rows_and_their_tied_matches():
    data = pd.DataFrame({"a": [1, 0, 0, 1, 0], "x": [0, 0, 0, 5, 5], "v": [9.0, 2, 6, 4, 3], "w": [3, 1, 3, 1, 7]})
    effect = match(data.assign(n=3), covariates="x", weights="w", counts="n").effect("v")
    assert value(effect, "gap") == pytest.approx((3 * 4 + 1) / 4)


def test_a_shortfall_of_neighbours_is_stated():
    data = pd.DataFrame({"a": [1, 0, 1, 0, 0], "g": [0, 0, 1, 1, 1], "x": [1.0, 2, 3, 4, 6]})
    matching = match(data, covariates="x", exact="g", neighbours=2, distance="standardized")
    assert "fewer than the 2 neighbours" in matching.notes[0]
    assert matching.pairs.to_numpy().tolist() == [[0, 1, 1], [2, 3, 0.5], [2, 4, 0.5]]
    assert list(matching.weights) == [1, 1, 1, 0.5, 0.5]


@pytest.mark.parametrize("distance", DISTANCES)
def test_units_constants_and_copies_change_no_match(distance):
    data = pay(500)
    other = data.assign(x=data["x"] * 1000 + 1000, one=1.5, copy=lambda table: table["x"])
    pairs = match(other, covariates=["x", "z", "site", "one", "copy"], distance=distance).pairs
    pd.testing.assert_frame_equal(pairs, match(data, distance=distance).pairs)


@pytest.mark.parametrize("distance", DISTANCES)
def test_groups_that_do_not_overlap_get_no_estimate(distance):
    effect = match(pay().assign(x=lambda table: table["x"] % 1 + 5 * table["a"]), distance=distance).effect("pay")
    assert np.isnan(value(effect, "gap")) and effect.verdicts["matched_parity"] == "not_estimable"


def test_the_interval_reflects_three_shared_matches():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": [1] * 100 + [0] * 3, "x": 0.0, "pay": [*rng.normal(size=100), -1, 0, 1]})
    gap = row(match(data, covariates="x").effect("pay"), "gap")
    assert gap["std_error"] == pytest.approx(3**-0.5, rel=0.1) and gap["ci_high"] - gap["ci_low"] > 3


def test_robustness_value_agrees_with_the_linear_closed_form():
    import statsmodels.formula.api as smf

    data = pay(6000).assign(
        pay=lambda table: table["pay"] - table["z"] ** 2 + 1.5 * table["a"], x=lambda table: table["x"]
    )
    data = data.assign(pay=data["pay"] - 4 * data["x"], z=data["z"].round())
    fit = smf.ols("pay ~ a + z", data).fit()
    f = abs(fit.tvalues["a"]) / np.sqrt(fit.df_resid)
    sensitivity = match(data, covariates="z").effect("pay").sensitivity()
    assert value(sensitivity, "gap_robustness") == pytest.approx((np.sqrt(f**4 + 4 * f**2) - f**2) / 2, rel=0.05)


def test_plots_show_every_covariate_and_both_groups():
    matching = match(pay())
    assert len(matching.plot_balance().get_yticklabels()) == 5
    assert len(matching.plot_overlap().get_legend().get_texts()) == 3
