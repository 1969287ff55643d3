import ast
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from causalfair.core import arrays
from causalfair.methods import learning
from causalfair.methods.learning import draw_people
from causalfair.methods.learning.trees import Trees


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize("heavy", [1.0, 9.0])
def test_trees_learn_the_weighted_mean_on_each_side_of_a_step(is_binary, heavy):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2, 3_000)).astype(np.float32)
    high = inputs[0] > 0
    target = (rng.random(3_000) < np.where(high, 0.7, 0.2)) * 1.0
    mass = np.where(target == 1, heavy, 1.0)
    trees = Trees(inputs, target, mass, is_binary=is_binary, max_iter=10, max_leaf_nodes=2, learning_rate=0.5)
    for side in (high, ~high):
        expected = np.average(target[side], weights=mass[side])
        assert trees.predict(inputs)[side].mean() == pytest.approx(expected, abs=0.015)


def test_the_learners_read_no_private_attribute_of_another_object():
    """A dependency may rename one, or change its meaning, in any release."""
    for path in Path(learning.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
                assert ast.unparse(node.value) == "self", f"{path.name}: {ast.unparse(node)}"


def test_a_sample_drawn_in_chunks_is_hypergeometric(monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK", 3)
    counts, rng = np.array([4.0, 0, 1, 9, 2, 2, 0, 0, 0, 7]), np.random.default_rng(0)
    draws = np.array([draw_people(counts, 10, rng) for _ in range(3_000)])
    truth = stats.multivariate_hypergeom(counts.astype(int), 10)
    assert (draws.sum(axis=1) == 10).all() and (draws <= counts).all()
    np.testing.assert_allclose(draws.mean(axis=0), truth.mean(), atol=0.08)
    np.testing.assert_allclose(np.cov(draws.T), truth.cov(), atol=0.1)
