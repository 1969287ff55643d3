"""Structural models as pgmpy networks, against known truth and pgmpy's own inference."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination
from scipy import stats

import causalfair as cf

JOBS = ["clerk", "nurse", "pilot"]
LABELS = cf.StructuralModel(
    {
        "sex": cf.Choice(lambda: [0.4, 0.6], ["F", "M"]),
        "job": cf.Choice(lambda sex: [np.where(sex == "F", 0.5, 0.2), 0.3, np.where(sex == "F", 0.2, 0.5)], JOBS),
        "hired": cf.Choice(lambda sex, job: 0.2 + 0.1 * (sex == "M") + 0.4 * (job == "pilot")),
    }
)
LINES = cf.StructuralModel(
    {
        "a": stats.norm(1, 2),
        "m": cf.Additive(lambda a: 3 + 2 * a, stats.norm(0, 0.5)),
        "y": cf.Additive(lambda m, a: 1.5 * m - a),
    }
)
MEANS = [1, 5, 6.5]
COVARIANCES = [[4, 8, 8], [8, 16.25, 16.375], [8, 16.375, 17.5625]]


def chance(network, node, state, **evidence):
    factor = VariableElimination(network).query([node], evidence, show_progress=False)
    return factor.values[factor.state_names[node].index(state)]


def moments(network):
    assert list(nx.topological_sort(network)) == ["a", "m", "y"]
    return network.to_joint_gaussian()


def test_declared_labels_are_exact():
    network = LABELS.to_pgmpy()
    assert cf.CausalGraph(network) == LABELS.graph
    assert chance(network, "hired", 1, sex="F") == pytest.approx(0.28)
    assert chance(network, "sex", "F", hired=1) == pytest.approx(0.4 * 0.28 / (0.4 * 0.28 + 0.6 * 0.5))


def test_distributions_functions_and_roles():
    model = cf.StructuralModel(
        {
            "u": stats.binom(2, 0.3),
            "a": stats.bernoulli(0.25),
            "score": cf.Additive(lambda u, a: np.array([0, 1, 3])[u] + a, stats.bernoulli(0.5)),
            "seen": lambda score: score >= 2,
        },
        latent="u",
        selection="seen",
    )
    network = model.to_pgmpy()
    assert network.get_cpds("u").values == pytest.approx([0.49, 0.42, 0.09], abs=1e-10)
    assert chance(network, "seen", True, a=0) == pytest.approx(0.42 * 0.5 + 0.09)
    assert chance(network, "a", 1, seen=True) == pytest.approx(model.sample(50_000)["a"].mean(), abs=0.01)
    assert cf.StructuralModel(network).graph == model.graph


def test_fitted_labels_recover_the_truth():
    network = cf.fit_structural_model(LABELS.sample(20_000), "sex -> job -> hired; sex -> hired").to_pgmpy()
    assert network.get_cpds("job").state_names["job"] == JOBS
    assert chance(network, "job", "pilot", sex="M") == pytest.approx(0.5, abs=0.02)
    assert chance(network, "hired", 1, sex="F", job="pilot") == pytest.approx(0.6, abs=0.04)


def test_a_fitted_network_is_what_the_model_draws_with_blanks_ranks_and_counts():
    rng = np.random.default_rng(0)
    rows = LABELS.sample(400)
    rows["grade"] = np.array(["low", "mid", "high"])[rng.binomial(2, 0.3 + 0.4 * rows["hired"])]
    rows["awards"] = 2 * rng.binomial(3, np.where(rows["grade"] == "high", 0.7, 0.3))
    rows["job"] = rows["job"].mask(rng.random(400) < 0.2)
    rows["hired"] = rows["hired"].astype(bool)
    graph = "sex -> job -> hired -> grade -> awards"
    model = cf.fit_structural_model(rows, graph, ordered={"grade": ["low", "mid", "high"]})
    network = model.to_pgmpy()
    drawn = model.sample(100_000)
    assert network.get_cpds("grade").state_names["grade"] == ["low", "mid", "high"]
    assert chance(network, "job", None) == pytest.approx(drawn["job"].isna().mean(), abs=0.005)
    assert chance(network, "hired", True, job=None) == pytest.approx(
        drawn["hired"][drawn["job"].isna()].mean(), abs=0.01
    )
    for awards, share in drawn["awards"][drawn["sex"] == "M"].value_counts(normalize=True).items():
        assert chance(network, "awards", awards, sex="M") == pytest.approx(share, abs=0.007)
    again = cf.StructuralModel(network).sample(20_000)
    assert again["hired"][again["job"].isna()].mean() == pytest.approx(
        chance(network, "hired", True, job=None), abs=0.03
    )


def test_declared_lines_are_exact():
    means, covariances = moments(LINES.to_pgmpy())
    assert means == pytest.approx(MEANS)
    assert covariances == pytest.approx(np.array(COVARIANCES))


def test_parents_that_move_together_keep_their_own_slopes():
    model = cf.StructuralModel({"a": stats.norm(), "m": lambda a: 2 * a, "y": cf.Additive(lambda a, m: 5 * a - m)})
    assert model.to_pgmpy().get_cpds("y").beta == pytest.approx([0, 5, -1], abs=1e-9)


@pytest.mark.parametrize("size", [300, 3_000, 30_000])
def test_fitted_lines_agree_with_least_squares_and_the_truth(size):
    rows = LINES.sample(size, seed=size)
    network = cf.fit_structural_model(rows, LINES.graph).to_pgmpy()
    error = 1 / np.sqrt(size)
    least_squares = np.linalg.lstsq(np.column_stack([np.ones(size), rows["a"], rows["m"]]), rows["y"])[0]
    assert network.get_cpds("y").beta == pytest.approx(least_squares, abs=3 * error)
    means, covariances = moments(network)
    assert means == pytest.approx(MEANS, abs=12 * error)
    assert covariances == pytest.approx(np.array(COVARIANCES), rel=5 * error)
    assert 0 < network.graph["distances"]["y"] < max(8 * error, 0.05)


def test_a_precise_line_exports_although_the_fit_stops_at_zero():
    rng = np.random.default_rng(0)
    x = stats.norm.ppf((np.arange(2_000) + 0.5) / 2_000)
    rows = pd.DataFrame({"x": x, "y": 3.55 + x + 0.01 * rng.normal(size=len(x))})
    model = cf.fit_structural_model(rows, "x -> y")
    assert model.sample(10, do={"x": -4.0})["y"].eq(0).all()
    cpd = model.to_pgmpy().get_cpds("y")
    assert [*cpd.beta, cpd.std] == pytest.approx([3.55, 1, 0.01], abs=0.001)


@pytest.mark.parametrize(
    ("effect", "message"),
    [
        (lambda x, rng: x + 0.3 * x**2 + rng.normal(size=len(x)), "it is not linear in 'x'"),
        (lambda x, rng: x + np.exp(0.3 * x) * rng.normal(size=len(x)), "its noise is not normal with one spread"),
        (lambda x, rng: x + rng.uniform(size=len(x)), "its noise is not normal"),
        (lambda x, rng: np.where(x > 2, np.nan, x + rng.normal(size=len(x))), "with blanks"),
        (lambda x, rng: x + rng.normal(size=len(x)) > 0, "is discrete and 'x' is continuous"),
    ],
)
def test_a_fitted_node_of_another_kind_is_refused(effect, message):
    rng = np.random.default_rng(0)
    x = rng.normal(size=4_000)
    with pytest.raises(cf.DataError, match=f"'y' .*{message}"):
        cf.fit_structural_model(pd.DataFrame({"x": x, "y": effect(x, rng)}), "x -> y").to_pgmpy()


@pytest.mark.parametrize(
    ("mechanism", "message"),
    [
        (cf.Additive(lambda x: x + 0.001 * x**2), "not linear in 'x'"),
        (cf.Additive(lambda x: np.minimum(x, 6)), "not linear in 'x'"),
        (cf.Additive(lambda x: x, stats.t(30)), "noise is not normal"),
        (cf.Additive(lambda x: np.log(x)), "not always a finite number"),
        (lambda x: x > 0, "not always a finite number"),
        (stats.expon(), "not normally distributed"),
    ],
)
def test_a_declared_node_of_another_kind_is_refused(mechanism, message):
    with pytest.raises(cf.DataError, match=f"'y' .*{message}"):
        cf.StructuralModel({"x": stats.norm(), "y": mechanism}).to_pgmpy()


def test_a_tolerance_accepts_a_difference_and_the_network_records_it():
    model = cf.StructuralModel({"x": stats.uniform()})
    # The correlation of a normal variable with its own rank is the root of 3 / pi.
    assert model.to_pgmpy(tolerance=0.3).graph["distances"]["x"] == pytest.approx(np.sqrt(np.pi / 3 - 1), abs=1e-3)
    with pytest.raises(cf.DataError, match="above 0"):
        model.to_pgmpy(tolerance=float("nan"))


def test_hidden_causes_and_huge_tables_are_refused():
    with pytest.raises(cf.GraphError, match="hidden cause of 'm' and 'y'"):
        cf.fit_structural_model(LINES.sample(100), "a -> m -> y; m <-> y").to_pgmpy()
    causes = {f"x{index}": cf.Choice(lambda: 0.5) for index in range(21)}
    with pytest.raises(cf.DataError, match=r"'y' .*more than 1,000,000 chances"):
        cf.StructuralModel({**causes, "y": cf.Choice(lambda *_: 0.5, parents=list(causes))}).to_pgmpy()
