import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import causalfair as cf
from causalfair.methods.matched_means import neighbours
from causalfair.methods.matched_means.blocks import Blocks

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: rng.lognormal(size=size),
    "lattice": lambda rng, size: rng.integers(0, 5, size) / 3,
    "far from the origin": lambda rng, size: 20 + rng.random(size),
}


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("shape", SHAPES)
def test_blocks_find_what_all_distances_show(shape, count):
    points, queries = (SHAPES[shape](np.random.default_rng(rows), (rows, 8)) for rows in (3_000, 1_500))
    distances = cdist(queries, points)
    expected = np.sort(distances, axis=1)[:, :count]
    found, which = Blocks(points, np.arange(3_000)).nearest(queries, count)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(np.take_along_axis(distances, which, 1), expected, atol=1e-12)
    assert all(len(set(row)) == count for row in which)


def test_blocks_give_up_on_a_cluster_too_tight_for_single_precision():
    points = 1 + 1e-6 * np.random.default_rng(0).random((2_000, 8))
    assert Blocks(points, np.arange(2_000)).nearest(points[:500], 2) is None


@pytest.mark.parametrize("shape", SHAPES)
def test_pairs_and_ties_are_the_same_by_blocks_as_by_the_tree(monkeypatch, shape):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(SHAPES[shape](rng, (4_000, 8))).add_prefix("x").assign(a=rng.random(4_000) < 0.3)
    options = {"protected": "a", "covariates": list(table)[:8], "distance": "standardized"}
    expected, answers, nearest = cf.match(table, **options).pairs, [], Blocks.nearest
    monkeypatch.setattr(neighbours, "_FEWEST_FOR_BLOCKS", 1)
    monkeypatch.setattr(Blocks, "nearest", lambda *given: answers.append(nearest(*given)) or answers[-1])
    pd.testing.assert_frame_equal(cf.match(table, **options).pairs, expected)
    assert answers[0] is not None
