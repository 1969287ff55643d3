"""Tolerances, verdicts by group, small groups, blanks, and keywords that must not be dropped."""

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import row, value

ROLES = {"protected": "a", "prediction": "p"}


def rates(size, **by_group):
    cells = [(a, p, round(size * (rate if p else 1 - rate))) for a, rate in by_group.items() for p in (0, 1)]
    return pd.DataFrame(cells, columns=["a", "p", "n"])


def decisions(table, **options):
    return cf.group_metrics(table, counts="n", reference="r", **ROLES, **options)


@pytest.mark.parametrize(("rate", "tolerance"), [(0.5, 0.02), (0.03, 0.006), (0.99, 0.002), (0.0001, 0.0001)])
def test_a_rates_tolerance_is_a_fifth_of_the_rarer_answer(rate, tolerance):
    table = rates(100_000, f=rate, r=rate)
    assert decisions(table).settings["tolerance"] == pytest.approx(tolerance)
    assert decisions(table, tolerance=0.3).settings["tolerance"] == 0.3


@pytest.mark.parametrize(
    ("name", "values", "tolerance"),
    [
        ("p", np.linspace(-10, 10, 1001), 0.05 * 10 / 1.349),
        ("p", np.r_[np.linspace(0, 100, 1000), 1e9], 0.02 * 50),
        ("p", np.r_[np.zeros(990), np.full(11, 500)], 0.2 * 11 * 500 / 1001),
        ("p", np.r_[np.zeros(801), np.full(200, -5)], 0.05 * 2),
        ("log_pay", np.linspace(5, 15, 1001), 0.02),
    ],
)
def test_a_numbers_tolerance_follows_its_robust_spread_and_its_median(name, values, tolerance):
    result = cf.score_metrics(pd.DataFrame({"a": np.arange(1001) % 2, name: values}), protected="a", prediction=name)
    assert result.settings["tolerance"] == pytest.approx(tolerance, rel=0.01)


def test_a_doubled_rare_flag_is_a_violation_with_its_ratio():
    result = decisions(rates(40_000, f=0.008, r=0.004), favourable=False)
    assert result.verdicts["demographic_parity"] == "violated" and row(result, "selection_rate_gap")["ratio"] == 2
    assert "2 times the rate" in result.reasons["demographic_parity"]


def test_a_sure_gap_within_the_tolerance_is_real_but_small():
    result = decisions(rates(500_000, f=0.49, r=0.5))
    assert result.verdicts["demographic_parity"] == "satisfied"
    assert "real but small" in result.reasons["demographic_parity"]


def test_each_group_gets_its_own_verdict():
    table = pd.concat([rates(50_000, r=0.5, same=0.5, low=0.3), rates(20, few=0.5)])
    result = decisions(table)
    assert result.group_verdicts["demographic_parity"] == {
        "same": "satisfied",
        "low": "violated",
        "few": "inconclusive",
    }
    assert result.to_dict()["group_verdicts"]["four_fifths"]["low"] == "violated"


def test_adverse_impact_needs_a_low_ratio_and_a_sure_difference():
    verdicts = decisions(rates(400, f=0.38, r=0.5)).verdicts
    assert (verdicts["adverse_impact"], verdicts["four_fifths"]) == ("violated", "inconclusive")
    assert decisions(rates(30, f=0.37, r=0.5)).verdicts["adverse_impact"] == "inconclusive"
    assert decisions(rates(50_000, f=0.45, r=0.5)).verdicts["adverse_impact"] == "satisfied"


def coin(rows=200_000):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"a": rng.choice(["f", "r"], rows), "z": rng.integers(0, 2, rows), "p": rng.integers(0, 2, rows)}
    )


def test_a_fair_coin_has_conditional_parity():
    result = cf.group_metrics(coin(), given="z", **ROLES)
    assert set(result.verdicts.values()) == {"satisfied"} and "anti_classification" not in result.verdicts
    with pytest.raises(cf.DataError, match="given="):
        cf.group_metrics(coin(100), anti_classification=True, **ROLES)


def test_given_holds_traits_equal_for_pay_in_an_audit():
    rng = np.random.default_rng(1)
    a = rng.integers(0, 2, 20_000)
    grade = rng.binomial(2, 0.4 + 0.2 * a)
    table = pd.DataFrame({"a": a, "grade": grade, "pay": 50 + 20 * grade + rng.normal(size=20_000)})
    spec = {"protected": "a", "outcome": "pay", "given": "grade"}
    verdicts = cf.audit(spec, table).results["score_metrics"].verdicts
    assert verdicts == {"mean_parity": "violated", "conditional_mean_parity": "satisfied"}
    opposite = table.assign(pay=table["pay"] + 3 * a * (grade - 1.2))
    assert cf.audit(spec, opposite).verdicts["score_metrics.conditional_mean_parity"] == "violated"
    with pytest.raises(cf.DataError, match="anti_classification"):
        cf.audit(spec | {"anti_classification": True}, table)


def test_blank_decisions_that_could_move_the_gap_stand_in_the_way_of_a_pass():
    table = coin()
    few, many = (table.assign(p=table["p"].mask((table["a"] == "f") & (table.index % step == 0))) for step in (500, 3))
    assert set(cf.group_metrics(few, **ROLES).verdicts.values()) == {"satisfied"}
    result = cf.group_metrics(many, **ROLES)
    assert set(result.verdicts.values()) == {"inconclusive"} and result.blanks["p"] == many["p"].isna().sum()
    assert "blank" in result.reasons["demographic_parity"]


@pytest.mark.parametrize("recorded_by", ["group", "hidden cause and group"])
def test_outcomes_recorded_by_another_policy_give_no_verdict(recorded_by):
    rng = np.random.default_rng(2)
    a, (x, hidden) = rng.integers(0, 2, 4_000), rng.normal(size=(2, 4_000))
    seen = hidden > a - 0.5 if recorded_by == "group" else hidden + x > a - 0.5
    table = pd.DataFrame({"a": a, "x": x, "p": x > 0, "y": np.where(seen, x + hidden > 0.5, np.nan)})
    verdicts = {
        **cf.group_metrics(table, outcome="y", **ROLES).verdicts,
        **cf.score_metrics(table, protected="a", prediction="x", outcome="y").verdicts,
        **cf.path_effects(table, graph="x -> y <- a", protected="a", outcome="y").verdicts,
        **cf.error_fairness(table.assign(p=0.5), prediction="p", outcome="y", features=["a", "x"]).verdicts,
    }
    for criterion in ("predictive_parity", "equalized_odds", "equal_calibration", "direct_effect", "error_fairness"):
        assert verdicts[criterion] == "not_estimable"


def test_a_small_group_without_any_bonus_borrows_the_pooled_variance():
    bonus = np.r_[np.zeros(20), np.tile([900.0] + [0] * 19, 100)]
    result = cf.score_metrics(pd.DataFrame({"a": np.arange(2020) < 20, "p": bonus}), **ROLES)
    assert row(result, "mean_gap")["std_error"] == pytest.approx(bonus.std() * np.sqrt(1 / 20 + 1 / 2000), rel=0.02)
    assert result.verdicts["mean_parity"] == "inconclusive"


@pytest.mark.parametrize(("people", "verdict"), [(4, "not_estimable"), (5, "violated")])
def test_a_mean_needs_five_people_and_a_rate_does_not(people, verdict):
    rng = np.random.default_rng(3)
    a = np.arange(400) < people
    table = pd.DataFrame({"a": a, "x": np.arange(400) % 2, "p": rng.normal(50 + 20 * a), "yes": a})
    found = [
        cf.score_metrics(table, **ROLES).verdicts["mean_parity"],
        cf.match(table, protected="a", covariates="x").effect("p").verdicts["matched_parity"],
        cf.path_effects(table, graph="a -> p", protected="a", outcome="p").verdicts["direct_effect"],
    ]
    assert found == [verdict] * 3
    assert value(cf.group_metrics(table, protected="a", prediction="yes"), "selection_rate_gap") == 1


def test_positive_codes_reach_every_analysis():
    action = [1] * 70 + [2] * 10 + [3] * 20 + [1] * 20 + [2] * 20 + [3] * 60
    table = pd.DataFrame({"a": ["r"] * 100 + ["f"] * 100, "p": action, "x": 0, "y": [0, 1] * 100})
    options = {"protected": "a", "focal": "f", "positive": [1, 2]}
    audit = cf.audit({**options, "prediction": "p", "outcome": "y", "graph": "a -> p"}, table)
    gaps = [
        value(cf.group_metrics(table, prediction="p", **options), "selection_rate_gap"),
        value(cf.match(table, protected="a", focal="f", covariates="x").effect("p", positive=[1, 2]), "gap"),
        value(audit.results["path_effects"], "total"),
        value(audit.results["group_metrics"], "selection_rate_gap"),
    ]
    assert gaps == pytest.approx([-0.4] * 4)
    with pytest.raises(cf.DataError, match="threshold= and positive="):
        cf.group_metrics(table, prediction="p", threshold=2, **options)
    with pytest.raises(cf.DataError, match="not a yes/no column"):
        cf.group_metrics(table, prediction="p", outcome="y", **options | {"positive": 1})


def test_miscalibrations_of_opposite_signs_do_not_cancel():
    rng = np.random.default_rng(4)
    a, score = rng.integers(0, 2, 40_000), rng.uniform(0.1, 0.9, 40_000)
    table = pd.DataFrame({"a": a, "p": score, "y": rng.random(40_000) < np.where(a, 0.5, score)})
    result = cf.score_metrics(table, outcome="y", **ROLES)
    assert abs(value(result, "calibration_gap")) < 0.02 and result.verdicts["equal_calibration"] == "violated"
    for third, truth in (("lowest", 0.8 / 3), ("middle", 0), ("highest", -0.8 / 3)):
        gap = row(result, f"calibration_gap_{third}")
        assert (gap["ci_low"], gap["ci_high"]) == pytest.approx((truth - 0.016, truth + 0.016), abs=0.02)


def test_refused_people_of_no_known_group_stand_in_the_way_of_a_pass():
    table = coin()
    at_random, refused = table.index % 5 == 0, (table.index % 5 < 2) & (table["p"] == 0)
    for blank, verdict in ((at_random, "satisfied"), (refused, "inconclusive")):
        assert set(cf.group_metrics(table.assign(a=table["a"].mask(blank)), **ROLES).verdicts.values()) == {verdict}


def test_blank_outcomes_that_could_move_an_error_rate_stand_in_the_way_of_a_pass():
    table = coin().assign(y=lambda table: table["z"].mask(table.index % 6 == 0))
    assert cf.group_metrics(table, outcome="z", **ROLES).verdicts["equalized_odds"] == "satisfied"
    assert cf.group_metrics(table, outcome="y", **ROLES).verdicts["equalized_odds"] == "inconclusive"


def test_a_stratum_of_three_does_not_hold_up_a_large_table():
    table = coin()
    table.loc[:2, ["a", "z"]] = [["f", 9], ["r", 9], ["r", 9]]
    assert cf.group_metrics(table, given="z", **ROLES).verdicts["conditional_demographic_parity"] == "satisfied"


def test_one_cluster_that_holds_most_of_a_group_counts_about_once():
    rng = np.random.default_rng(5)
    office = np.r_[np.zeros(600, dtype=int), rng.integers(1, 150, 1_500)]
    lean = np.r_[1.5, rng.normal(size=149)]
    table = pd.DataFrame({"a": office < 10, "c": office, "p": rng.normal(lean[office]) > 0})
    assert cf.group_metrics(table, cluster="c", **ROLES).verdicts["demographic_parity"] == "inconclusive"


def test_errors_that_follow_codes_with_few_people_each_are_measured():
    rng = np.random.default_rng(6)
    code = rng.integers(0, 2_000, 10_000)
    table = pd.DataFrame({"code": code, "p": 0.0, "y": rng.normal(rng.normal(0, 1 / 3, 2_000)[code])})
    result = cf.error_fairness(table, prediction="p", outcome="y", features="code")
    assert value(result, "r2") == pytest.approx(0.1, abs=0.025) and result.verdicts["error_fairness"] == "violated"
