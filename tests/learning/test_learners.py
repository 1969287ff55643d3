import numpy as np
import pytest
from scipy import stats

from causalfair.core import arrays
from causalfair.methods.learning import draw_people
from causalfair.methods.learning.trees import MOST_LEAVES, Trees, grow


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("leaves", [2, 6, MOST_LEAVES])
def test_trees_predict_what_scikit_learn_does(is_binary, leaves):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(5, 3_000)).astype(np.float32)
    inputs[1] = inputs[1].round()
    signal = inputs[0] * inputs[1] + np.sin(3 * inputs[2]) + rng.normal(size=3_000)
    target, mass = (signal > 0) * 1.0 if is_binary else signal, rng.uniform(0.5, 2, 3_000)
    model = grow(inputs, target, mass, is_binary=is_binary, max_iter=15, max_leaf_nodes=leaves)
    # The numbers on either side of every threshold are where rounding could send a row the wrong way.
    edges = np.concatenate([tree.nodes["num_threshold"] for (tree,) in model._predictors]).astype(np.float32)
    close = np.concatenate([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
    probes = np.hstack([inputs, rng.choice(close, (5, 20_000)), 10 * inputs])
    expected = model.predict_proba(probes.T)[:, 1] if is_binary else model.predict(probes.T)
    np.testing.assert_allclose(Trees(model).predict(probes), expected, atol=1e-12)


def test_trees_without_a_split_predict_the_mean():
    inputs, target = np.zeros((2, 50), dtype=np.float32), np.arange(50.0)
    model = grow(inputs, target, np.ones(50), is_binary=False, max_iter=3, max_leaf_nodes=4)
    np.testing.assert_allclose(Trees(model).predict(inputs), 24.5, atol=1e-5)


def test_a_sample_drawn_in_chunks_is_hypergeometric(monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK", 3)
    counts, rng = np.array([4.0, 0, 1, 9, 2, 2, 0, 0, 0, 7]), np.random.default_rng(0)
    draws = np.array([draw_people(counts, 10, rng) for _ in range(3_000)])
    truth = stats.multivariate_hypergeom(counts.astype(int), 10)
    assert (draws.sum(axis=1) == 10).all() and (draws <= counts).all()
    np.testing.assert_allclose(draws.mean(axis=0), truth.mean(), atol=0.08)
    np.testing.assert_allclose(np.cov(draws.T), truth.cov(), atol=0.1)
