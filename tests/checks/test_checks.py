import numpy as np
import pandas as pd
import pytest
from scipy import stats

import causalfair as cf
from tests.discrete_models import DiscreteModel

TRIANGLE = "a -> m -> y; a -> y"


def normal(rows, columns, seed=0):
    return np.random.default_rng(seed).normal(size=(columns, rows))


def cancelling(rows):
    a, first, second = normal(rows, 3)
    return pd.DataFrame({"a": a, "m": 2 * a + first, "y": 1.5 * (2 * a + first) - 3 * a + second})


def test_a_true_graph_passes_and_a_missing_edge_is_named():
    z, first, second, third = normal(30_000, 4)
    data = pd.DataFrame({"z": z, "x": z**2 + first, "kind": np.array(list("abc"))[np.digitize(z + second, [-1, 1])]})
    data["y"] = (data["kind"] == "b") + third > 0.5
    assert cf.check_markov(data, "x <- z -> kind -> y").verdicts["markov"] == "satisfied"
    wrong = cf.check_markov(data, "x <- z -> kind; z -> y")
    assert wrong.verdicts["markov"] == "violated" and "kind -> y" in wrong.reasons["markov"]


def test_the_effect_size_is_the_partial_correlation():
    z, first, second = normal(5000, 3)
    data = pd.DataFrame({"z": z, "x": z + first, "y": z + 0.5 * first + second})
    found = cf.check_markov(data, "x <- z -> y").tidy().iloc[0]
    assert found["ci_low"] < 0.5 / np.sqrt(1.25) < found["ci_high"] and found["ci_high"] - found["ci_low"] < 0.1


@pytest.mark.parametrize("seed", range(10))
def test_exact_tables_of_random_models_obey_their_graphs(seed):
    model = DiscreteModel.random(seed, hidden=True, selected=True, size=6)
    assert (cf.check_markov(model.table(), model.graph, counts="n").tidy()["estimate"].abs() < 1e-6).all()


def test_an_interaction_that_regression_misses_is_no_violation():
    u, v, first, second = normal(8000, 4)
    common = 2.0 * ((u > 0.3) & (v > -0.3))
    data = pd.DataFrame({"u": u, "v": v, "x": common + 0.5 * first, "y": common + 0.5 * second})
    assert cf.check_markov(data, "{u v} -> {x y}").verdicts["markov"] != "violated"


def test_blanks_are_counted_and_do_not_unblock_a_path():
    z, first, second = normal(20_000, 3)
    data = pd.DataFrame({"z": np.where(np.arange(20_000) % 4, z, np.nan), "x": z + first, "y": z + second})
    result = cf.check_markov(data, "x <- z -> y")
    assert result.verdicts["markov"] == "satisfied" and result.rows.partly_used == {"blank z": 5000}


def test_a_conditioning_column_unique_to_each_row_is_not_estimable():
    x, y = normal(200, 2)
    data = pd.DataFrame({"id": [f"p{index}" for index in range(200)], "x": x, "y": y})
    assert cf.check_markov(data, "x <- id -> y").verdicts["markov"] == "not_estimable"


def test_an_exact_function_gives_no_p_value_of_rounding_noise():
    z, noise = normal(2000, 2)
    found = cf.check_markov(pd.DataFrame({"z": z, "a": z + noise > 0, "score": 0.1 * z + 3}), "a <- z -> score").tidy()
    assert found["estimate"].item() == 0 and np.isnan(found["p_value"].item())


def test_cancelling_paths():
    many = cf.check_faithfulness(cancelling(50_000), TRIANGLE)
    assert many.verdicts["faithfulness"] == "violated"
    assert "a -> y and a -> m -> y cancel" in many.reasons["faithfulness"]
    assert cf.check_faithfulness(cancelling(200), TRIANGLE).verdicts["faithfulness"] == "inconclusive"


def test_a_square_is_faithful_and_a_weak_chain_is_inconclusive():
    x, *noises = normal(50_000, 5)
    square = pd.DataFrame({"x": x, "y": x**2})
    assert cf.check_faithfulness(square, "x -> y").verdicts["faithfulness"] == "satisfied"
    assert cf.check_markov(square, "x; y").verdicts["markov"] == "violated"
    chain = {"n0": x}
    for index, noise in enumerate(noises):
        chain[f"n{index + 1}"] = 0.15 * chain[f"n{index}"] + noise
    assert cf.check_faithfulness(pd.DataFrame(chain), " -> ".join(chain)).verdicts["faithfulness"] == "inconclusive"


@pytest.mark.parametrize(("direct", "verdict"), [(-3, "violated"), (-2.999, "satisfied")])
def test_a_gaussian_network_is_checked_exactly(direct, verdict):
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    network = LinearGaussianBayesianNetwork([("a", "m"), ("m", "y"), ("a", "y")])
    network.add_cpds(
        LinearGaussianCPD("a", [0], 1),
        LinearGaussianCPD("m", [0, 2], 1, ["a"]),
        LinearGaussianCPD("y", [0, 1.5, direct], 1, ["m", "a"]),
    )
    model = cf.StructuralModel(network)
    assert cf.check_faithfulness(network).verdicts == cf.check_faithfulness(model).verdicts == {"faithfulness": verdict}
    assert model.sample(20_000)["y"].var() == pytest.approx(3.25, rel=0.05)


@pytest.mark.parametrize(("share", "verdict"), [(0.5, "violated"), (0.4, "satisfied")])
def test_a_discrete_network_is_checked_exactly(share, verdict):
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork([("a", "y"), ("b", "y")])
    roots = [TabularCPD(node, 2, [[1 - share], [share]]) for node in "ab"]
    network.add_cpds(*roots, TabularCPD("y", 2, [[0.9, 0.1, 0.1, 0.9], [0.1, 0.9, 0.9, 0.1]], ["a", "b"], [2, 2]))
    assert cf.check_faithfulness(network).verdicts["faithfulness"] == verdict
    rows = cf.StructuralModel(network).sample(20_000)
    assert (rows["y"] == rows["a"] ^ rows["b"]).mean() == pytest.approx(0.9, abs=0.01)


def test_a_declared_model_is_accepted():
    nodes = {"a": stats.norm(), "m": cf.Additive(lambda a: 2 * a), "y": cf.Additive(lambda a, m: 1.5 * m - 3 * a)}
    assert cf.check_faithfulness(cf.StructuralModel(nodes)).verdicts["faithfulness"] == "violated"


def districts(rows, labels, lean, seed=0):
    """The larger half of the districts is mixed. The rest lean either way, so that the correlation ratio is known."""
    rng = np.random.default_rng(seed)
    code = np.where(rng.random(rows) < 0.75, rng.integers(0, labels, rows), labels + rng.integers(0, labels, rows))
    a = rng.random(rows) < 0.5 + (code >= labels) * lean * (2 * (code % 2) - 1)
    return pd.DataFrame({"a": a, "district": [f"d{each}" for each in code], "code": code})


@pytest.mark.parametrize(("rows", "labels"), [(4_000, 20), (30_000, 400)])
def test_segregation_among_rare_labels_is_found_and_measured(rows, labels):
    result = cf.check_markov(districts(rows, labels, 0.3), "a; district")
    found = result.tidy().iloc[0]
    assert result.verdicts["markov"] == "violated" and found["ci_low"] < 0.3 < found["ci_high"]


def test_many_mixed_labels_pass_and_whole_numbers_are_also_read_as_codes():
    assert cf.check_markov(districts(40_000, 40, 0), "a; district").verdicts["markov"] == "satisfied"
    assert cf.check_markov(districts(20_000, 40, 0.3), "a; code").verdicts["markov"] == "violated"


def test_two_columns_of_labels_get_their_root_mean_square_contingency():
    counts = np.random.default_rng(0).integers(1, 9, (12, 30)) * 10**6
    x, y = np.indices(counts.shape).reshape(2, -1)
    found = cf.check_markov(
        pd.DataFrame({"x": x, "y": y, "n": counts.ravel()}), "x; y", counts="n", categorical=["x", "y"]
    )
    expected = np.sqrt(stats.chi2_contingency(counts).statistic / counts.sum())
    assert found.tidy()["estimate"].item() == pytest.approx(expected, rel=1e-4)


def test_every_label_of_a_second_text_column_is_held_equal():
    rng = np.random.default_rng(0)
    (first, second), worth = rng.integers(0, 150, (2, 20_000)), rng.normal(size=(2, 150))
    x, y = worth[0, first] + worth[1, second] + rng.normal(size=(2, 20_000))
    data = pd.DataFrame({"u": first, "v": second, "x": x, "y": y})
    result = cf.check_markov(data, "u <-> v; {u v} -> {x y}", categorical=["u", "v"])
    assert result.verdicts["markov"] == "satisfied"


@pytest.mark.parametrize("kind", ["number", "text", "flag"])
def test_being_blank_is_a_value(kind):
    rng = np.random.default_rng(0)
    a, noise = rng.integers(0, 2, 20_000), rng.normal(size=20_000)
    values = pd.Series({"number": noise, "text": np.where(noise > 0, "u", "v"), "flag": (noise > 0) * 1.0}[kind])
    for gap, verdict in ((0.0, "satisfied"), (0.2, "violated")):
        data = pd.DataFrame({"a": a, "x": values.mask(rng.random(20_000) < 0.1 + gap * a)})
        assert cf.check_markov(data, "a; x").verdicts["markov"] == verdict


def test_dependence_only_where_a_column_held_equal_is_blank_bars_a_pass():
    z, x, noise = normal(30_000, 3)
    blank = np.arange(30_000) % 3 == 0
    data = pd.DataFrame({"z": np.where(blank, np.nan, z), "x": x, "y": noise + blank * x})
    result = cf.check_markov(data, "x <- z -> y")
    assert result.verdicts["markov"] == "inconclusive" and "rows with a blank" in result.reasons["markov"]


def test_values_that_name_the_cluster_clear_nothing():
    z, x, noise = np.repeat(normal(300, 3), 8, axis=1)
    data = pd.DataFrame({"who": np.repeat(np.arange(300), 8), "z": z, "x": x, "y": x + noise})
    assert cf.check_markov(data, "x <- z -> y", cluster="who").verdicts["markov"] == "violated"
    assert cf.check_markov(data, "x <- z -> y", cluster="who", categorical="z").verdicts["markov"] == "not_estimable"


def test_repeated_rows_are_not_counted_as_evidence_about_labels():
    people = districts(400, 10, 0).rename_axis("who").reset_index()
    repeated = people.loc[people.index.repeat(10)]
    assert cf.check_markov(repeated, "a; district").verdicts["markov"] == "violated"
    once, clustered = cf.check_markov(people, "a; district"), cf.check_markov(repeated, "a; district", cluster="who")
    assert clustered.tidy()["p_value"].item() == pytest.approx(once.tidy()["p_value"].item(), abs=0.1)
