import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import causalfair as cf
from tests.helpers import covers, row, value

COIN = stats.bernoulli(0.5)
SIMPLE = cf.StructuralModel({"a": COIN, "z": stats.norm(), "x": cf.Additive(lambda a, z: a + z)})
SELECTED = cf.StructuralModel({"a": COIN, "x": cf.Additive(lambda a: a), "s": lambda x: x > 1}, selection="s")
CHAIN = cf.StructuralModel(
    {
        "a": COIN,
        "m": cf.Additive(lambda a: 2 * a),
        "w": cf.Additive(lambda m: m),
        "y": cf.Additive(lambda a, m, w: a + 3 * m + 5 * w),
    }
)


def audit(model, data, graph=SIMPLE.graph, **options):
    return cf.counterfactual_fairness(model, data, graph=graph, protected="a", focal=1, **options)


def test_sampling_interventions_and_selection():
    assert CHAIN.sample(20_000, do={"m": 1})["y"].mean() == pytest.approx(8.5, abs=0.1)
    selected = SELECTED.sample(20_000)
    assert list(selected) == ["a", "x"] and selected["x"].min() > 1
    bound = cf.selection_bound(selected, protected="a", population_shares={0: 0.5, 1: 0.5})
    assert covers(bound, "bound", 0.317, 0)


@pytest.mark.parametrize(
    ("options", "shift"),
    [
        ({}, 17),
        ({"resolving": "m"}, 1),
        ({"resolving": "w"}, 7),
        ({"paths": ["a -> m -> w -> y"]}, 10),
        ({"paths": []}, 0),
    ],
)
def test_counterfactuals_along_chosen_paths(options, shift):
    rows = CHAIN.sample(20, do={"a": 0}).set_axis([7] * 20)
    np.testing.assert_allclose(CHAIN.counterfactual(rows, {"a": 1}, **options)["y"] - rows["y"], shift, atol=1e-9)


def mixed(rows, a=None, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(0, 2, rows) if a is None else np.full(rows, a)
    z = rng.normal(size=rows)
    grade = pd.Categorical.from_codes(np.digitize(a + z + rng.normal(size=rows), [0, 1]), ["low", "mid", "high"], True)
    job = np.where(rng.random(rows) < expit(2 * a + z - 1), "office", rng.choice(["farm", "shop"], rows))
    nodes = {
        "grade": grade,
        "job": job,
        "visits": rng.poisson(np.exp(a + 0.3 * z)),
        "owns": rng.random(rows) < 0.2 + 0.4 * a,
    }
    return pd.DataFrame({"a": a, "z": z, **nodes, "pay": np.exp(0.5 * a + 0.2 * z + rng.normal(0, 0.3 + 0.3 * a))})


def test_fitted_counterfactuals_keep_valid_values_and_reach_the_true_distribution():
    data, truth = mixed(20_000), mixed(50_000, a=1, seed=1)
    model = cf.fit_structural_model(data, "{a z} -> {grade job visits pay}; a -> owns")
    others = data[data["a"] == 0]
    for moved in (model.counterfactual(others, {"a": 1}), model.sample(10_000, do={"a": 1})):
        assert dict(moved.dtypes) == dict(data.dtypes) and moved["pay"].min() >= 0
        assert stats.ks_2samp(moved["pay"], truth["pay"]).statistic < 0.03
        for name in ("grade", "job", "visits", "owns"):
            assert set(moved[name]) <= set(data[name])
            gaps = moved[name].value_counts(normalize=True) - truth[name].value_counts(normalize=True)
            assert gaps.abs().max() < 0.03
    pd.testing.assert_frame_equal(model.counterfactual(others, {"a": 0}), others)
    pd.testing.assert_frame_equal(
        model.counterfactual(others[::-1], {"a": 1})[::-1], model.counterfactual(others, {"a": 1})
    )


def test_choices_change_as_seldom_as_the_chances_allow():
    job = cf.Choice(lambda a: [0.5 - 0.2 * a, 0.3, 0.2 + 0.2 * a], ["x", "y", "z"])
    model = cf.StructuralModel({"a": COIN, "job": job})
    rows = model.sample(20_000, do={"a": 0})
    moved = model.counterfactual(rows, {"a": 1})["job"]
    changed = moved != rows["job"]
    assert changed.mean() == pytest.approx(0.2, abs=0.01) and set(rows["job"][changed] + moved[changed]) == {"xz"}


def test_an_unaware_model_is_unfair_by_the_known_amount():
    data = SIMPLE.sample(8000)
    result = audit(lambda rows: 2 * rows["x"], data, threshold=1)
    assert covers(result, "mean_shift", 2) and covers(result, "flip_rate", 2 * stats.norm.cdf(0.5, scale=2**0.5) - 1)
    assert "0 group is worse off" in result.reasons["counterfactual_fairness"]
    exact = audit(lambda rows: rows["x"] ** 3, data, SIMPLE)
    top = exact.most_affected(1).iloc[0]
    shifts = (data["x"] + 1 - 2 * data["a"]) ** 3 - data["x"] ** 3
    assert top["row"] == shifts.abs().idxmax() and top["shift"] == pytest.approx(shifts[top["row"]])


def test_fair_models_pass():
    data = SIMPLE.sample(30_000)
    assert audit(lambda rows: rows["x"] - rows["a"], data).verdicts["counterfactual_fairness"] == "satisfied"
    for model, options in ((lambda rows: rows["z"], {}), (lambda rows: rows["x"], {"resolving": "x"})):
        assert "fair by the graph" in audit(model, data, **options).reasons["counterfactual_fairness"]


def test_a_forgotten_arrow_a_stranger_input_and_hidden_confounding():
    data = SIMPLE.sample(2000)
    model = LogisticRegression().fit(data[["x"]], data["x"] > 0)
    assert audit(model, data, "a; z -> x").verdicts["counterfactual_fairness"] == "inconclusive"
    with pytest.raises(cf.GraphError, match="reads 'x'"):
        audit(model, data, "a -> z")
    with pytest.raises(cf.NotIdentifiedError, match="a <-> x"):
        audit(model, data, "a -> x; a <-> x")


def test_the_worked_case_of_selection():
    damage = cf.selection_damage(SELECTED, protected="a", focal=1)
    terms = ["true effect on x", "fitted effect on x", "gap left in adapted x", "true effect on adapted x"]
    assert [value(damage, term) for term in terms] == pytest.approx([1, 0.273, 0, 0.727], abs=0.01)


def test_selection_bars_a_pass_and_population_rows_repair_it():
    def naive(rows):
        return rows["x"] - 0.273 * rows["a"]

    on_sample = audit(naive, SELECTED.sample(30_000), SELECTED.graph, noise="additive")
    assert row(on_sample, "mean_abs_shift")["ci_high"] < 0.05
    assert on_sample.verdicts["counterfactual_fairness"] == "inconclusive"
    assert on_sample.selection.verdicts["ignorability"] == "violated"
    repaired = audit(naive, SELECTED.sample(30_000, population=True), SELECTED.graph, noise="additive")
    assert covers(repaired, "mean_shift", 0.727) and covers(repaired, "mean_shift_if_fitted_on_selected", 0)


def test_selection_weights_repair_the_fit():
    soft = cf.StructuralModel(
        {"a": COIN, "x": cf.Additive(lambda a: a), "s": cf.Choice(lambda x: 0.1 + 0.8 * (x > 1))}, selection="s"
    )
    data = soft.sample(30_000).assign(w=lambda rows: 1 / (0.1 + 0.8 * (rows["x"] > 1)))
    assert not covers(audit(lambda rows: rows["x"], data, soft.graph), "mean_shift", 1)
    assert covers(audit(lambda rows: rows["x"], data, soft.graph, selection_weights="w"), "mean_shift", 1)


@pytest.mark.parametrize("noise", ["additive", "quantile"])
def test_the_adapter_makes_a_pipeline_fair_under_the_true_model(noise):
    data = CHAIN.sample(20_000)
    inputs, sizes = data[["a", "m", "w"]], []
    for resolving in ((), "m"):
        adapter = cf.CounterfactualAdapter(CHAIN.graph, "a", resolving, noise=noise)
        pipeline = pickle.loads(pickle.dumps(make_pipeline(adapter, LinearRegression()).fit(inputs, data["y"])))
        sizes.append(value(audit(pipeline, data, CHAIN), "mean_abs_shift"))
    assert sizes[0] < 0.5 and sizes[1] > 15


def test_the_adapter_is_a_scikit_learn_transformer_and_warns_of_selection():
    adapter = cf.CounterfactualAdapter("a -> x <- z", "a", reference=0)
    for check in (
        "no_attributes_set_in_init",
        "get_params_invariance",
        "set_params",
        "estimator_repr",
        "estimator_cloneable",
        "mixin_order",
        "transformers_unfitted",
    ):
        getattr(estimator_checks, f"check_{check}")("CounterfactualAdapter", adapter)
    data = SIMPLE.sample(500)
    adapted = clone(adapter).fit_transform(data)
    assert list(adapted) == ["z", "x"]
    pd.testing.assert_frame_equal(adapter.fit(data).transform(data.iloc[5:9, ::-1]), adapted.iloc[5:9])
    with pytest.warns(UserWarning, match="demographic parity"):
        cf.CounterfactualAdapter(SELECTED.graph, "a").fit(SELECTED.sample(500))


def test_law_school():
    graph = "{race sex} -> {lsat ugpa first_year_average}; {lsat ugpa} -> admitted; admitted [selected]"
    roles = {"protected": "race", "focal": "Black", "reference": "White", "outcome": "first_year_average"}
    result = cf.baseline_models(cf.load_dataset("law_school"), graph=graph, inputs=["lsat", "ugpa"], **roles)
    assert result.audits["unaware"].verdicts["counterfactual_fairness"] == "violated"
    assert result.audits["adapted"].verdicts["counterfactual_fairness"] == "inconclusive"
    assert covers(result, "adapted model: mean gap", 0) and value(result, "unaware model: mean gap") < -0.4
    assert "only demographic parity" in result.remarks[1]


@pytest.mark.parametrize("kind", ["naive", "zoned", "arrow", "duration"])
def test_dates_move_and_stay_dates(kind):
    group, days = np.repeat([0, 1], 300), np.tile(np.arange(300), 2)
    waits = pd.Series(pd.to_timedelta(days + 10 * group, unit="D")).mask(np.arange(600) % 300 == 5)
    dates = waits + pd.Timestamp("2024-03-01", tz="Europe/Paris" if kind == "zoned" else None)
    column = {"duration": waits, "arrow": dates.astype("timestamp[us][pyarrow]") if kind == "arrow" else None}.get(
        kind, dates
    )
    table = pd.DataFrame({"a": group, "hired": column})
    model = cf.fit_structural_model(table, "a -> hired")
    moved = model.counterfactual(table, {"a": 0})["hired"]
    pd.testing.assert_series_equal(moved, pd.concat([table["hired"][:300]] * 2, ignore_index=True))
    assert model.sample(5)["hired"].dtype == column.dtype
    as_labels = cf.fit_structural_model(table, "a -> hired", categorical="hired").counterfactual(table, {"a": 0})
    assert as_labels["hired"].isin(table["hired"][:300]).all()
