"""Effects past a recanting witness, with the resolving nodes drawn as in a group."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier

import causalfair as cf
from tests.discrete_models import DiscreteModel
from tests.helpers import assert_same_estimates, covers, expand, row, value

WITNESS = "z -> {a w m y}; a -> {w m y}; w -> m -> y; w -> y"
OPTIONS = {"protected": "a", "outcome": "y", "focal": 1, "method": "interventional", "by_mediator": False}
PAIRS = {"unfair": ((1, 0), (0, 0)), "fair": ((1, 1), (1, 0)), "unfair_at_focal": ((1, 1), (0, 1))}


def contrasts(mean):
    return {term: mean(*first) - mean(*second) for term, (first, second) in PAIRS.items()}


def check_against_enumeration(model, resolving, target="all"):
    result = cf.path_effects(
        model.table(), graph=model.graph, resolving=resolving, counts="n", target=target, **OPTIONS
    )
    truth = contrasts(lambda a, b: model.interventional_mean(resolving, a, b, target))
    assert {term: value(result, term) for term in truth} == pytest.approx(truth, abs=1e-7)
    return result


@pytest.mark.parametrize("hidden", [False, True])
def test_every_number_returned_is_the_truth(hidden):
    past_witness = 0
    for seed in range(60):
        model, rng = DiscreteModel.random(seed, hidden, False, size=6), np.random.default_rng(seed)
        graph = model.graph
        mediators = [node for node in graph.observed if node in graph.descendants("a") and node in graph.ancestors("y")]
        resolving = [node for node in mediators if rng.random() < 0.5]
        try:
            result = check_against_enumeration(model, resolving, ("all", "focal", "reference")[seed % 3])
        except cf.NotIdentifiedError as error:
            assert hidden or "both before and after" in str(error)
            continue
        past_witness += abs(value(result, "unfair") + value(result, "fair") - value(result, "total")) > 1e-6
    assert past_witness >= (1 if hidden else 5)


@pytest.mark.parametrize(
    ("graph", "resolving"),
    [
        (WITNESS, ["m"]),
        (f"{WITNESS}; {{a z}} -> e -> {{w m y}}", ["e", "m"]),
        (f"{WITNESS}; {{a w}} -> v -> {{m k y}}; {{a m}} -> k -> y; k -> t -> y", ["m", "k"]),
        (f"{WITNESS}; w <- u -> y; u [latent]", ["m"]),
        (f"{WITNESS}; w <- u -> v -> m; a -> v; u [latent]", ["m"]),
        ("a -> w -> m -> y; w -> y", ["m"]),
    ],
)
def test_graphs_with_witnesses(graph, resolving):
    for seed, target in enumerate(["all", "focal", "reference"]):
        check_against_enumeration(DiscreteModel.of(graph, seed), resolving, target)


def test_a_hidden_cause_of_a_resolving_node_and_the_outcome_is_refused_and_must_be():
    model = DiscreteModel.of(f"{WITNESS}; m <- u -> y; u [latent]", 0)
    with pytest.raises(cf.NotIdentifiedError, match="m <- u -> y"):
        check_against_enumeration(model, ["m"])
    regardless = cf.path_effects(model.table(), graph=WITNESS, resolving="m", counts="n", **OPTIONS)
    truth = contrasts(lambda a, b: model.interventional_mean(["m"], a, b))
    assert abs(value(regardless, "fair") - truth["fair"]) > 1e-4


def test_selection_on_a_resolving_node_leaves_only_the_direct_effect():
    model = DiscreteModel.of(f"{WITNESS}; m -> s; s [selected]", 0)
    result = cf.path_effects(model.table(), graph=model.graph, resolving="m", counts="n", **OPTIONS)
    assert np.isnan(value(result, "unfair")) and result.verdicts["path_specific_fairness"] == "not_estimable"
    assert value(result, "direct_among_selected") == pytest.approx(model.change_among_selected({"y"}, 0), abs=1e-7)


@pytest.mark.parametrize("labels", [{}, {"unfair": "a -> y"}])
def test_it_needs_resolving_nodes(labels):
    with pytest.raises(cf.DataError, match="resolving="):
        cf.path_effects(DiscreteModel.of(WITNESS, 0).table(), graph=WITNESS, counts="n", **OPTIONS, **labels)


def mixed(rows, seed=0):
    """A witness with labels and blanks, a number to resolve, and an outcome in which the two interact."""
    rng = np.random.default_rng(seed)
    z, first, second, third, fourth, fifth = rng.normal(size=(6, rows))
    a = (rng.normal(size=rows) < 0.4 * z) * 1

    def witness(group, noise):
        return np.digitize(0.7 * group + 0.6 * z + noise, [-0.3, 0.9])

    def resolving(group, w):
        return 0.5 * group + 0.5 * w + 0.5 * z + second

    def outcome(group, w, m):
        return 0.5 * group + w * (1 + m) + z + third

    w = witness(a, first)
    m = resolving(a, w)
    table = pd.DataFrame({"a": a, "z": z, "w": np.array(["x", None, "q"])[w], "m": m, "y": outcome(a, w, m)})
    return table, lambda a, b: outcome(a, witness(a, fourth), resolving(b, witness(b, fifth))).mean()


@pytest.mark.parametrize("learner", [None, DummyClassifier()])
def test_mixed_columns_even_with_wrong_weights(learner):
    result = cf.path_effects(mixed(6_000)[0], graph=WITNESS, resolving="m", learner=learner, **OPTIONS)
    for term, truth in contrasts(mixed(400_000)[1]).items():
        assert covers(result, term, truth) and row(result, term)["std_error"] < 0.1
    assert result.verdicts["path_specific_fairness"] == "violated"


def test_counts_equal_their_expansion():
    table = mixed(1_500)[0].round({"z": 0, "m": 0}).assign(y=lambda table: table["y"] > 2)
    counted = table.groupby(list(table), dropna=False).size().reset_index(name="n")
    first = cf.path_effects(counted, graph=WITNESS, resolving="m", counts="n", **OPTIONS)
    assert_same_estimates(first, cf.path_effects(expand(counted), graph=WITNESS, resolving="m", **OPTIONS))


@pytest.mark.parametrize("is_discrete", [True, False])
def test_a_resolving_node_that_the_witness_fixes_gives_no_verdict(is_discrete):
    rng = np.random.default_rng(0)
    a = rng.integers(0, 2, 3_000)
    w = rng.binomial(2, 0.4 + 0.2 * a) if is_discrete else rng.normal(0.5 * a)
    m = w if is_discrete else w + rng.normal(0, 0.05, 3_000)
    table = pd.DataFrame({"a": a, "w": w, "m": m, "y": rng.normal(w * m)})
    result = cf.path_effects(table, graph="a -> {w m y}; w -> m -> y; w -> y", resolving="m", **OPTIONS)
    assert result.verdicts["path_specific_fairness"] == "not_estimable"
    assert "nobody like them" in row(result, "unfair")["note"]
