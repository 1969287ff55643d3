"""Large tables are worked on in parts. Tiny parts must give what one whole gives."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

import causalfair as cf
from causalfair.analyses.counterfactual import fitting
from causalfair.analyses.counterfactual.adapter import DrawingAdapter
from causalfair.analyses.decisions import gini
from causalfair.analyses.subjective import individual, peers
from causalfair.core import arrays
from causalfair.core.inference import Sample
from causalfair.inputs.tables import rank_rows
from causalfair.methods.learning import folds
from tests.analyses import ANALYSES, GRAPH, people
from tests.helpers import assert_same_estimates


def shrink(monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK", 37)
    for module, name in (
        (fitting, "_CHUNK"),
        (gini, "_CHUNK"),
        (individual, "_PAIRS_AT_ONCE"),
        (peers, "_PAIRS_AT_ONCE"),
    ):
        monkeypatch.setattr(module, name, 41)
    # A sample drawn in parts is another sample, with the same distribution: see test_learners.py.
    monkeypatch.setattr(folds, "chunks", lambda length: [slice(0, length)])


@pytest.mark.parametrize("seed", range(30))
def test_rows_are_ranked_as_sorting_them_does(monkeypatch, seed):
    shrink(monkeypatch)
    rng = np.random.default_rng(seed)
    pools = [
        [0, 1],
        [-3, 7, np.nan],
        [0, 0.5, 9],
        [-0.0, 0.0, 1e9],
        rng.normal(size=150),
        [np.nan],
        range(0, 60_000, 500),
    ]
    columns = [rng.choice(np.array(pools[kind], dtype=float), 400) for kind in rng.integers(len(pools), size=5)]
    ranks, examples = rank_rows(columns, 400)
    rows = [tuple(row) for row in np.nan_to_num(np.transpose(columns), nan=np.inf)]
    distinct = sorted(set(rows))
    assert list(ranks) == [distinct.index(row) for row in rows]
    assert [rows[example] for example in examples] == distinct


def test_keys_past_32_bits_and_ids_past_a_doubles_precision_stay_apart():
    first, second = np.random.default_rng(0).integers(0, 60_000, (2, 70_000))
    first, ids = first + 0.5, 2**60 + second
    assert np.array_equal(
        rank_rows([first, ids], 70_000)[0], np.unique(first * 100_000 + second, return_inverse=True)[1]
    )


def test_quantiles_are_numpys():
    rng = np.random.default_rng(0)
    values, counts, shares = rng.integers(0, 30, 200) * 1.0, rng.integers(1, 5, 200), np.linspace(0.01, 1, 34)
    expected = np.quantile(np.repeat(values, counts), shares, method="inverted_cdf")
    found = Sample(counts=np.append(counts, 50.0)).quantiles(np.append(values, np.nan), shares)
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis_gives_the_same_in_parts(monkeypatch, name):
    table = people().assign(w=np.arange(600) % 3 + 1)
    table = table.assign(z=table["z"].mask(table.index % 50 == 0))
    whole = ANALYSES[name](table, weights="w").tidy()
    shrink(monkeypatch)
    figures = ["estimate", "std_error", "ci_low", "ci_high"]
    np.testing.assert_allclose(ANALYSES[name](table, weights="w").tidy()[figures], whole[figures], rtol=1e-4, atol=1e-6)


def test_counterfactual_rows_and_audits_are_the_same_in_parts(monkeypatch):
    tied, table = people(continuous=False), people()
    model = make_pipeline(cf.CounterfactualAdapter("a -> m", "a"), LinearRegression()).fit(
        table[["a", "m"]], table["y"]
    )

    def work():
        return (
            cf.fit_structural_model(tied, GRAPH).counterfactual(tied, {"a": "r"}),
            cf.counterfactual_fairness(model, table, graph="a -> m <- z", protected="a"),
            cf.selection_damage(table, protected="a", graph="a -> m -> s; s [selected]"),
        )

    rows, *audits = work()
    shrink(monkeypatch)
    other_rows, *other_audits = work()
    pd.testing.assert_frame_equal(other_rows, rows)
    assert not rows[["m", "p"]].equals(tied[["m", "p"]])
    for first, second in zip(audits, other_audits, strict=True):
        assert_same_estimates(first, second)


def test_copies_of_a_row_get_other_draws_in_each_batch(monkeypatch):
    table = pd.DataFrame(
        {"a": np.repeat([0, 0, 1, 1], [900, 100, 500, 500]), "m": np.repeat([0, 1, 0, 1], [900, 100, 500, 500])}
    )
    adapter, batches = DrawingAdapter("a -> m", "a", reference=0).fit(table), []
    before = adapter.transform(table)

    def model(rows):
        batches.append(adapter.transform(rows)["m"])
        return batches[-1]

    monkeypatch.setattr(arrays, "CHUNK", 200)
    cf.counterfactual_fairness(model, table, graph="a -> m", protected="a", inputs=["a", "m"])
    # The first ten batches hold the same rows.
    assert len({tuple(batch) for batch in batches[:10]}) == 10
    pd.testing.assert_frame_equal(adapter.transform(table), before)


def test_allocation_and_similarity_are_the_same_in_parts(monkeypatch):
    table, rng = people(300).assign(m=lambda rows: rows["m"].abs().round(1)), np.random.default_rng(0)
    similarity = np.triu(rng.random((300, 300)) * (rng.random((300, 300)) < 0.1))
    similarity += (similarity * (rng.random((300, 300)) < 0.5)).T * (1 - np.eye(300))

    def work():
        return (
            cf.allocate(table, 60, cf.EqualOutcomes("m", "p")).candidates,
            cf.individual_fairness(table["score"], similarity).pairs,
            cf.subjective_fairness(table["score"], similarity, delta=0.5, epsilon=0.6, aggregation="trust").people,
        )

    whole = work()
    shrink(monkeypatch)
    for first, second in zip(whole, work(), strict=True):
        pd.testing.assert_frame_equal(first, second)


def many_groups(size, rows=40_000):
    rng = np.random.default_rng(0)
    table = people(rows, continuous=False).assign(score=rng.random(rows))
    return table.assign(a=rng.integers(1, size, rows) * (rng.random(rows) < 0.2))


MANY = {
    "match": lambda data: cf.match(data, protected="a", exact=["m", "z"]).effect("score"),
    "path_effects": lambda data: cf.path_effects(
        data, graph="a -> m -> score; a -> score", protected="a", outcome="score"
    ),
    "selection_test": lambda data: cf.selection_test(
        data.assign(z=data["score"].round(4)), protected="a", selected="s", covariates="z", learner=GaussianNB()
    ),
}


@pytest.mark.parametrize("name", MANY)
def test_memory_does_not_grow_with_the_groups(name):
    peaks = []
    for size in (3, 3, 21):
        table = many_groups(size)
        tracemalloc.start()
        MANY[name](table)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_follow_ups_of_each_group_equal_those_of_that_group_alone():
    table = people(1_500).assign(a=lambda rows: rows["a"].mask((rows.index % 2 == 0) & (rows["a"] == "f"), "g"))
    effects = {"graph": GRAPH, "protected": "a", "outcome": "p", "reference": "r"}
    matching = {"protected": "a", "prediction": "p", "covariates": ["m", "z"], "reference": "r"}
    for follow in (
        lambda **focal: cf.path_effects(table, **effects, **focal).by("z").tidy(),
        lambda **focal: cf.path_effects(table, **effects, **focal).sensitivity().tidy(),
        lambda **focal: cf.matched_metrics(table, **matching, **focal).sensitivity().tidy(),
        lambda **focal: cf.matched_metrics(table, **matching, **focal).balance(),
    ):
        apart = pd.concat([follow(focal=group) for group in ("f", "g")], ignore_index=True)
        pd.testing.assert_frame_equal(follow(), apart)
