"""Audits of tables with many labels, blanks, small groups, clusters and weights, against planted truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyRegressor

import causalfair as cf
from tests.helpers import covers, row, value

ROLES = {"protected": "a", "focal": 1, "reference": 0}


def audit(model, data, graph="a -> x", **options):
    return cf.counterfactual_fairness(model, data, graph=graph, **ROLES, **options)


def verdict(result):
    return result.verdicts["counterfactual_fairness"]


def draw(rows, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.integers(0, 2, rows)


@pytest.mark.parametrize(("rows", "labels"), [(3_000, 15), (12_000, 200)])
def test_redlining_by_rare_labels_is_found(rows, labels):
    rng, a = draw(rows)
    refused = rng.random(rows) < 0.05 + 0.2 * a
    data = pd.DataFrame({"a": a, "x": [f"d{code}" for code in rng.integers(0, labels, rows) + labels * refused]})
    result = audit(lambda rows: rows["x"].isin([f"d{code}" for code in range(labels)]), data)
    assert verdict(result) == "violated" and covers(result, "flip_rate", 0.2) and covers(result, "mean_shift", -0.2)


def test_the_noise_of_many_labels_is_no_violation():
    rng, a = draw(1_500)
    data = pd.DataFrame({"a": a, "x": [f"d{code}" for code in rng.integers(0, 150, 1_500)]})
    result = audit(lambda rows: rows["x"].str.endswith(tuple("02468")), data)
    assert value(result, "flip_rate") > 0.04 and covers(result, "flip_rate", 0)


@pytest.mark.parametrize("kind", ["number", "count", "text", "flag", "code"])
def test_blanks_move(kind):
    rng, a = draw(4_000)
    noise, blank = rng.normal(size=4_000), rng.random(4_000) < 0.1 + 0.25 * a
    kinds = {"count": rng.poisson(2, 4_000), "text": np.where(noise > 0, "u", "v"), "flag": (noise > 0) * 1}
    data = pd.DataFrame({"a": a, "x": pd.Series(kinds.get(kind, noise)).mask(blank, -99 if kind == "code" else np.nan)})
    if kind == "code":
        result = audit(lambda rows: rows["x"] == -99, data, missing={"x": -99})
    else:
        result = audit(lambda rows: rows["x"].isna(), data)
    assert verdict(result) == "violated" and covers(result, "flip_rate", 0.25)
    assert result.details["The mechanisms against the total effect"]["agree"].all()


def test_a_small_difference_in_spread_moves_people():
    rng, a = draw(4_000)
    result = audit(lambda rows: rows["x"], pd.DataFrame({"a": a, "x": rng.normal(0, 1 + 0.15 * a)}))
    assert covers(result, "mean_abs_shift", 0.15 * np.sqrt(2 / np.pi)) and verdict(result) == "violated"


def test_an_effect_that_changes_sign_is_found_although_its_mean_is_zero():
    rng, a = draw(6_000)
    z = rng.normal(size=6_000)
    data = pd.DataFrame({"a": a, "z": z, "x": rng.random(6_000) < 0.5 + 0.3 * (a - 0.5) * np.tanh(z)})
    result = audit(lambda rows: rows["x"], data, "a -> x <- z")
    assert covers(result, "mean_shift", 0) and covers(result, "flip_rate", 0.3 * np.abs(np.tanh(z)).mean())
    assert verdict(result) == "violated"


def test_a_shift_of_under_a_half_in_whole_numbers_is_kept():
    rng, a = draw(20_000)
    data = pd.DataFrame({"a": a, "x": (rng.normal(50, 5, 20_000) + 0.4 * a).round()})
    gap = data.groupby("a")["x"].mean().diff().iloc[1]
    assert value(audit(lambda rows: rows["x"], data), "mean_shift") == pytest.approx(gap, abs=0.02)


def test_the_total_effect_is_a_floor_under_wrong_mechanisms():
    """The groups differ in spread alone, which additive noise cannot follow."""
    rng, a = draw(8_000)
    result = audit(lambda rows: rows["x"] > 2, pd.DataFrame({"a": a, "x": rng.normal(0, 1 + a)}), noise="additive")
    truth = stats.norm.sf(1) - stats.norm.sf(2)
    assert verdict(result) == "violated" and covers(result, "flip_rate", truth) and covers(result, "mean_shift", truth)
    assert "mechanisms or the graph are wrong" in result.remarks[0]


def test_a_declared_model_is_checked_too():
    rng, a = draw(4_000)
    wrong = cf.StructuralModel({"a": stats.bernoulli(0.5), "x": cf.Additive(lambda a: 0 * a)})
    assert (
        verdict(audit(lambda rows: rows["x"], pd.DataFrame({"a": a, "x": a + rng.normal(size=4_000)}), wrong))
        == "violated"
    )


@pytest.mark.parametrize(("target", "truth"), [("focal", 3), ("reference", 1), ("all", 2)])
def test_with_resolving_nodes_the_check_is_the_unfair_effect_for_the_same_people(target, truth):
    rng, a = draw(6_000)
    data = pd.DataFrame({"a": a, "x": a + rng.normal(0, 0.5, 6_000), "m": rng.random(6_000) < 0.25 + 0.5 * a})
    result = audit(lambda rows: rows["x"] * 4 * rows["m"], data, "a -> {x m}", resolving="m", target=target)
    check = result.details["The mechanisms against the total effect"].iloc[0]
    assert [check["mean_shift"], check["total_effect"]] == pytest.approx([truth, truth], abs=0.2)


def test_a_flip_rate_is_as_precise_as_the_gap_that_it_equals():
    rng, a = draw(5_000)
    data = pd.DataFrame({"a": a, "x": rng.random(5_000) < 0.3 + 0.3 * a})
    found, error = row(audit(lambda rows: rows["x"], data), "flip_rate"), np.sqrt((0.21 + 0.24) / 2_500)
    assert found["ci_high"] - found["ci_low"] == pytest.approx(2 * 1.96 * error, rel=0.2)


def test_a_fair_decision_is_cleared_in_a_large_table():
    rng, a = draw(50_000)
    data = pd.DataFrame({"a": a, "x": a + rng.normal(size=50_000)})
    assert verdict(audit(lambda rows: rows["x"] - rows["a"], data, threshold=0)) == "satisfied"


def test_a_rare_decision_has_a_tolerance_of_its_own_size():
    rng, a = draw(60_000)
    result = audit(lambda rows: rows["x"], pd.DataFrame({"a": a, "x": rng.random(60_000) < 0.005 + 0.01 * a}))
    assert verdict(result) == "violated" and result.settings["tolerance"] == pytest.approx(0.002, rel=0.1)


def test_fair_by_the_graph_is_an_assumption_that_the_data_must_bear_out():
    rng, a = draw(40_000)
    data = pd.DataFrame({"a": a, "x": rng.normal(size=40_000)})
    few, many = (audit(lambda rows: rows["x"] > 0, rows, "a; x") for rows in (data.head(300), data))
    assert (verdict(few), verdict(many)) == ("inconclusive", "satisfied")
    assert "assumes" in many.reasons["counterfactual_fairness"] and "assumed" in row(many, "flip_rate")["note"]
    # The mean is the same in both groups, but a model could use the spread.
    assert verdict(audit(lambda rows: rows["x"], data.assign(x=data["x"] * (1 + 0.2 * a)), "a; x")) == "inconclusive"


def test_an_input_that_also_causes_a_resolving_node_is_bounded_by_mechanisms():
    rng, a = draw(30_000)
    z = rng.normal(size=30_000)
    data = pd.DataFrame({"a": a, "z": z, "x": a + z + rng.normal(size=30_000)})
    results = [
        audit(lambda rows: rows["x"] + rows["z"], rows, "a -> x <- z", resolving="x") for rows in (data.head(200), data)
    ]
    assert list(map(verdict, results)) == ["inconclusive", "satisfied"]


def test_each_group_has_its_own_verdict():
    rng = np.random.default_rng(0)
    group = np.repeat(["base", "alike", "worse", "three"], [15_000, 15_000, 500, 3])
    data = pd.DataFrame({"a": group, "x": rng.normal(size=len(group)) - (group == "worse")})
    result = cf.counterfactual_fairness(lambda rows: rows["x"], data, graph="a -> x", protected="a", reference="base")
    expected = {"alike": "satisfied", "worse": "violated", "three": "not_estimable"}
    assert result.group_verdicts["counterfactual_fairness"] == expected


def test_a_small_group_without_a_rare_amount_is_no_violation():
    rng = np.random.default_rng(0)
    a = (np.arange(2_000) < 25) * 1
    data = pd.DataFrame(
        {"a": a, "x": np.where((rng.random(2_000) < 0.05) & (a == 0), rng.uniform(500, 1_500, 2_000), 0)}
    )
    result = audit(lambda rows: rows["x"], data)
    assert verdict(result) == "inconclusive" and covers(result, "mean_shift", 0)


def test_repeated_rows_of_a_cluster_count_once():
    rng, a = draw(400)
    people = pd.DataFrame({"a": a, "x": a + rng.normal(size=400), "who": range(400)})
    result = audit(lambda rows: rows["x"], people.loc[people.index.repeat(9)], cluster="who")
    assert row(result, "mean_shift")["std_error"] == pytest.approx(2 / np.sqrt(400), rel=0.3)


def test_selection_weights_multiply_the_sampling_weights():
    rng, a = draw(1_000)
    data = pd.DataFrame({"a": a, "x": a + rng.normal(size=1_000), "w": rng.uniform(1, 9, 1_000)})
    data["v"] = np.where(data["x"] > 1, 1, 5)
    both = audit(lambda rows: rows["x"], data, weights="w", selection_weights="v")
    product = audit(lambda rows: rows["x"], data.assign(w=data["w"] * data["v"]), weights="w")
    pd.testing.assert_frame_equal(both.tidy(), product.tidy())


def test_a_learner_reaches_the_mechanisms_of_labels():
    class Refusing(DummyRegressor):
        def fit(self, *args, **kwargs):
            raise ValueError("reached")

    rng, a = draw(300)
    data = pd.DataFrame({"a": a, "x": rng.choice(list("uvw"), 300)})
    with pytest.raises(cf.DataError, match="reached"):
        cf.fit_structural_model(data, "a -> x", learner=Refusing()).counterfactual(data, {"a": 1})


def test_the_seed_moves_drawn_counterfactuals_but_little():
    rng, a = draw(400)
    data = pd.DataFrame({"a": a, "x": rng.poisson(2 + a), "job": np.where(rng.random(400) < 0.3 + 0.3 * a, "u", "v")})
    runs = [
        row(audit(lambda rows: rows["x"] + (rows["job"] == "u") > 3, data, "a -> {x job}", seed=seed), "flip_rate")
        for seed in range(8)
    ]
    assert 0 < np.std([run["estimate"] for run in runs]) < 0.2 * np.mean([run["std_error"] for run in runs])


def test_what_a_mechanism_misses_of_a_confounder_is_no_effect_of_the_group():
    """Where z is blank, w stops mattering and the noise widens. One group has far more blanks."""
    rng, a = draw(30_000)
    blank, (z, w, v, noise) = rng.random(30_000) < 0.05 + 0.4 * a, rng.normal(size=(4, 30_000))
    x = a + np.where(blank, 2 * w * v, z + np.sin(3 * w)) + 0.3 * noise
    data = pd.DataFrame({"a": a, "z": np.where(blank, np.nan, z), "w": w, "v": v, "x": x})
    assert covers(audit(lambda rows: rows["x"] - rows["a"], data, "z -> a; {a z w v} -> x"), "mean_abs_shift", 0)


def test_chances_of_selection_are_not_taken_for_their_inverses():
    data = pd.DataFrame({"a": np.arange(200) % 2, "x": np.arange(200.0), "p": np.linspace(0.1, 1, 200)})
    with pytest.raises(cf.DataError, match="1 over that chance"):
        cf.counterfactual_fairness(lambda rows: rows["x"], data, graph="a -> x", protected="a", selection_weights="p")
