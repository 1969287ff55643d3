import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

import causalfair as cf
from tests.helpers import covers, expand, row

GRAPH = "k [latent]; {a k} -> {x1 x2 y}"
CRITERION = "counterfactual_fairness"
SLOPES, NOISES, EFFECTS = np.array([2.0, 0.6, 1.0]), np.array([1.0, 0.6, 1.5]), np.array([3.0, -1.0, 1.0])
LOADINGS = SLOPES / np.hypot(SLOPES, NOISES)
CHILDREN = ["x1", "x2", "y"]


def students(rows, seed=0, a=None, k=None):
    """With one seed, the same people under any group and any latent."""
    rng = np.random.default_rng(seed)
    own_a, own_k, noise = rng.integers(0, 2, rows), rng.normal(size=rows), rng.normal(size=(rows, 3))
    table = pd.DataFrame({"a": own_a if a is None else a, "k": own_k if k is None else k}, index=range(rows))
    table[CHILDREN] = np.outer(table["a"], EFFECTS) + np.outer(table["k"], SLOPES) + noise * NOISES
    return table


TRUTH = students(6000)
DATA = TRUTH.drop(columns="k")


@pytest.fixture(scope="module")
def model():
    return cf.fit_structural_model(DATA, GRAPH)


def audit(predictor, data, graph=GRAPH, **options):
    return cf.counterfactual_fairness(predictor, data, graph=graph, protected="a", focal=1, reference=0, **options)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def test_loadings_and_slopes_are_the_true_ones(model):
    found = model.loadings().loc[CHILDREN]
    assert (np.abs(found["loading"] - LOADINGS) < 3 * found["std_error"]).all() and found["std_error"].max() < 0.02
    assert list(found["slope"]) == pytest.approx(SLOPES, rel=0.06)


@pytest.mark.parametrize("indicators", [["x1"], ["x1", "x2"], CHILDREN])
def test_the_posterior_is_that_of_the_true_normal_model(model, indicators):
    new = students(3000, seed=1).set_axis([7] * 3000)
    used = np.isin(CHILDREN, indicators)
    gain = np.linalg.solve((np.outer(SLOPES, SLOPES) + np.diag(NOISES**2))[np.ix_(used, used)], SLOPES[used])
    exact = (new[indicators].to_numpy() - np.outer(new["a"], EFFECTS[used])) @ gain
    found = model.posterior(new[["a", *indicators]], indicators)
    assert found.index.equals(new.index) and rms(found["k"] - exact) < 0.06
    # From x1 alone it is sqrt(1 - loading²), whose standard error is twice the loading's: 0.025.
    assert found["k_sd"].iloc[0] == pytest.approx(np.sqrt(1 - gain @ SLOPES[used]), abs=0.05)
    assert (np.abs(found["k"] - new["k"]) < 1.96 * found["k_sd"]).mean() == pytest.approx(0.95, abs=0.02)


def test_skewed_reversed_and_blank_children():
    blank = np.random.default_rng(1).random(len(DATA)) < 0.3
    data = DATA.assign(x1=np.exp(DATA["x1"] / 2), x2=-DATA["x2"].mask(blank))
    model = cf.fit_structural_model(data, GRAPH)
    assert list(model.loadings()["loading"][CHILDREN]) == pytest.approx(LOADINGS * [1, -1, 1], abs=0.035)
    both, one = (model.posterior(data, names) for names in (["x1", "x2"], "x1"))
    pd.testing.assert_frame_equal(both[blank], one[blank])
    assert (both["k_sd"][~blank] < one["k_sd"][~blank]).all()
    drawn = model.sample(20_000, do={"a": 1})
    expected = data[data["a"] == 1][CHILDREN].corr("spearman")
    np.testing.assert_allclose(drawn[CHILDREN].corr("spearman"), expected, atol=0.04)
    raised = model.counterfactual(data, {"k": 2})
    assert raised["x2"].isna().equals(data["x2"].isna()) and raised["x1"].min() > 0


def test_counts_and_weights():
    counted = DATA.head(500).assign(n=np.where(DATA["y"].head(500) > 1, 3, 1))
    long = cf.fit_structural_model(expand(counted), GRAPH).loadings()
    pd.testing.assert_frame_equal(cf.fit_structural_model(counted, GRAPH, counts="n").loadings(), long)
    weighted = cf.fit_structural_model(counted, GRAPH, weights="n").loadings()
    assert list(weighted["loading"]) == pytest.approx(list(long["loading"]), abs=0.02)
    assert weighted["std_error"].sum() > long["std_error"].sum()


def test_samples_and_interventions_share_the_cause(model):
    drawn = pickle.loads(pickle.dumps(model)).sample(20_000, hidden=True)
    np.testing.assert_allclose(drawn[list(TRUTH)].corr(), TRUTH.corr(), atol=0.035)
    assert list(model.sample(5)) == list(DATA)
    fixed = model.sample(20_000, do={"k": 1, "a": 0})[CHILDREN]
    assert list(fixed.mean()) == pytest.approx(SLOPES, abs=0.1)
    np.testing.assert_allclose(fixed.corr(), np.eye(3), atol=0.03)
    # Setting a child says nothing of the latent, as seeing it would.
    assert model.sample(20_000, do={"x1": 10, "a": 0})["y"].mean() == pytest.approx(0, abs=0.1)


def test_counterfactuals_keep_the_latent_or_change_it(model):
    swapped = model.counterfactual(DATA, {"a": 1})
    assert rms(swapped[CHILDREN] - students(6000, a=1)[CHILDREN]) < 0.06
    assert rms(model.posterior(swapped, CHILDREN)["k"] - model.posterior(DATA, CHILDREN)["k"]) < 1e-6
    exact = students(6000, a=1, k=0.5)[CHILDREN]
    assert rms(model.counterfactual(TRUTH, {"a": 1, "k": 0.5})[CHILDREN] - exact) < 0.12
    inferred = model.counterfactual(DATA, {"a": 1, "k": 0.5})
    assert list(inferred) == list(DATA)
    # The fitted latent is measured from the mean of these rows. What is left of each child is its own noise.
    assert list(inferred[CHILDREN].mean()) == pytest.approx(EFFECTS + SLOPES * (0.5 + TRUTH["k"].mean()), abs=0.08)
    assert list(inferred[CHILDREN].std()) == pytest.approx(NOISES, abs=0.08)
    pd.testing.assert_frame_equal(model.counterfactual(DATA[::-1], {"a": 1, "k": 0.5})[::-1], inferred)


def test_two_latents_and_an_export_to_pgmpy():
    first, second = students(3000), students(3000, seed=1, a=0).add_prefix("other_")
    data = pd.concat([first[CHILDREN] - np.outer(first["a"], EFFECTS), second.iloc[:, 2:]], axis=1)
    graph = "k [latent]; j [latent]; k -> {x1 x2 y}; j -> {other_x1 other_x2 other_y}"
    model = cf.fit_structural_model(data, graph)
    assert set(model.posterior(data, ["x1", "other_y"])) == {"k", "k_sd", "j", "j_sd"}
    network = model.to_pgmpy()
    assert network.latents == {"k", "j"}
    assert [network.get_cpds(child).beta[1] for child in CHILDREN] == pytest.approx(SLOPES, rel=0.08)


def test_a_predictor_on_the_latent_is_cleared_and_one_that_adds_a_score_is_not():
    data = students(40_000).drop(columns="k")
    fitted = cf.fit_structural_model(data, GRAPH)
    known = data.assign(k=fitted.posterior(data, ["x1", "x2"])["k"])
    fair = LinearRegression().fit(known[["k"]], data["y"])
    result = audit(fair, known, fitted, indicators=["x1", "x2"])
    assert result.verdicts[CRITERION] == "satisfied" and set(result.settings["inputs"]) == {"a", "x1", "x2"}
    unfair = audit(lambda rows: rows["k"] + rows["x1"], DATA, indicators=["x1", "x2"])
    assert unfair.verdicts[CRITERION] == "violated" and covers(unfair, "mean_shift", 3)


def test_a_latent_that_was_inferred_without_the_group_is_not_taken_for_fair():
    blind = cf.fit_structural_model(DATA, "a; k [latent]; k -> {x1 x2 y}")
    by_itself = audit(lambda rows: rows["k"], DATA, blind, indicators="x1")
    assert by_itself.verdicts[CRITERION] == "inconclusive"
    assert audit(lambda rows: blind.posterior(rows, "x1")["k"], DATA).verdicts[CRITERION] == "violated"
    supplied = DATA.assign(k=blind.posterior(DATA, "x1")["k"])
    with pytest.raises(cf.GraphError, match="indicators="):
        audit(lambda rows: rows["k"], supplied)
    with pytest.raises(cf.DataError, match="not the posterior"):
        audit(lambda rows: rows["k"], supplied, indicators="x1")
    with pytest.raises(cf.DataError, match="does not read"):
        audit(lambda rows: rows["x1"], DATA, indicators="x1")


def unequal_loadings(rows, loading):
    """Every child is standard normal in both groups, but `x2` has another loading in group 1."""
    rng = np.random.default_rng(0)
    a, k = rng.integers(0, 2, rows), rng.normal(size=rows)
    loadings = {"x1": 0.8, "x2": np.where(a == 1, loading, 0.8), "y": 0.8}
    children = {name: own * k + np.sqrt(1 - np.square(own)) * rng.normal(size=rows) for name, own in loadings.items()}
    return pd.DataFrame({"a": a, **children})


def test_a_latent_that_acts_otherwise_in_one_group_gives_no_false_pass():
    data = unequal_loadings(20_000, 0.1)
    spreads = (data["x1"] + data["x2"]).groupby(data["a"]).std()
    assert spreads[0] - spreads[1] > 0.3  # so under any coupling, people move by more than the tolerance
    for predictor, options in (
        (lambda rows: rows["x1"] + rows["x2"], {}),
        (lambda rows: 2 * rows["k"], {"indicators": ["x1", "x2"]}),
    ):
        result = audit(predictor, data, tolerance=0.15, **options)
        assert row(result, "mean_abs_shift")["ci_high"] < 0.15
        assert result.verdicts[CRITERION] == "inconclusive" and "does not act alike" in result.reasons[CRITERION]


def test_nor_a_false_accusation():
    # In group 1 the scale of x2 is reversed, noise and all, and the predictor turns it back.
    result = audit(lambda rows: rows["x1"] + rows["x2"] * (1 - 2 * rows["a"]), unequal_loadings(3000, -0.8))
    assert row(result, "mean_abs_shift")["estimate"] > 1 and result.verdicts[CRITERION] == "inconclusive"


@pytest.mark.parametrize("graph", [GRAPH, f"{GRAPH}; x1 -> s; s [selected]"])
def test_but_a_shift_that_needs_no_coupling_still_accuses(graph):
    data = unequal_loadings(3000, -0.8).assign(x1=lambda rows: rows["x1"] + rows["a"])
    result = audit(lambda rows: rows["x1"] + rows["x2"], data, graph)
    assert result.verdicts[CRITERION] == "violated" and "does not act alike" in result.remarks[-1]


def changed(**columns):
    return DATA.head(2000).assign(**{name: values[:2000] for name, values in columns.items()})


OTHER = students(6000, seed=2, a=0)
NOISE = stats.norm().rvs(6000, random_state=3)


@pytest.mark.parametrize(
    ("data", "graph", "reason"),
    [
        (changed(), "k [latent]; {a k} -> {x1 x2}", "three children"),
        (changed(), "k [latent]; k -> {a x1 x2 y}; a -> {x1 x2 y}", "causes the group"),
        (changed(), "k [latent]; k -> {a x1 x2 y}", "hidden confounder"),
        (changed(), f"{GRAPH}; a -> k", "causes of its own"),
        (changed(), f"{GRAPH}; x1 -> y", "confounds the arrow"),
        (changed(), f"{GRAPH}; j [latent]; j -> {{x1 x2 y}}", "another hidden cause"),
        (changed(y=np.where(DATA["y"] > 0, "pass", "fail")), GRAPH, "holds labels"),
        (changed(y=DATA["y"].clip(0)), GRAPH, "noise='additive'"),
        (changed(y=NOISE), GRAPH, "no three of"),
        (changed(x2=DATA["x2"].where(NOISE > 0), y=DATA["y"].where(NOISE < 0)), GRAPH, "too few rows have both"),
        (changed(z1=OTHER["x1"], z2=OTHER["x2"]), f"{GRAPH}; k -> {{z1 z2}}", "does not fit"),
    ],
)
def test_what_is_not_identified_or_does_not_fit_is_refused(data, graph, reason):
    model = cf.fit_structural_model(data, graph)
    for call in (model.loadings, lambda: model.posterior(data, "x1"), lambda: model.sample(5)):
        with pytest.raises(cf.NotIdentifiedError, match=reason):
            call()


def test_bad_indicators(model):
    with pytest.raises(cf.GraphError, match="'a' is no child"):
        model.posterior(DATA, "a")
    with pytest.raises(cf.DataError, match="'a'"):
        model.posterior(DATA[["x1"]], "x1")
    with pytest.raises(cf.GraphError, match="'u'"):
        cf.fit_structural_model(DATA, f"{GRAPH}; u [latent]; u -> x1").sample(5, do={"u": 1})
    with pytest.raises(cf.GraphError, match="no fitted latent"):
        cf.fit_structural_model(DATA, "a -> x1").loadings()


def test_the_law_school_model_of_kusner_et_al():
    data = cf.load_dataset("law_school")
    test = data.sample(frac=0.2, random_state=0)
    train = data.drop(test.index)
    model = cf.fit_structural_model(train, "knowledge [latent]; {race sex knowledge} -> {lsat ugpa first_year_average}")
    known, new = (model.posterior(rows, ["lsat", "ugpa"])[["knowledge"]] for rows in (train, test))
    predictions = pd.Series(LinearRegression().fit(known, train["first_year_average"]).predict(new), test.index)
    error = rms(predictions - test["first_year_average"])
    # The paper has 0.929 on a split of its own, and a split's standard error is 0.01.
    assert error == pytest.approx(0.929, abs=0.025) and error < test["first_year_average"].std() - 0.01
    means = predictions.groupby(test["race"], observed=True).mean()
    assert abs(means["Black"] - means["White"]) < 0.04
