"""The intervals of the bounds past a binary witness."""

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import covers, row

GRAPH = "a -> w -> m -> y; w -> y; a -> y"
OPTIONS = {"protected": "a", "outcome": "y", "focal": 1, "resolving": "m", "method": "bounds", "by_mediator": False}


def bounds(data, graph=GRAPH, **options):
    return cf.path_effects(data, graph=graph, **OPTIONS, **options)


def test_a_small_group_that_has_seen_no_rare_event_is_not_accused():
    cells = [(w, m) for w in (0, 1) for m in (0, 1)]
    counts = [(1, *cell, 0, 5) for cell in cells] + [(0, *cell, y, 950 - 900 * y) for cell in cells for y in (0, 1)]
    result = bounds(pd.DataFrame(counts, columns=[*"awmy", "n"]), counts="n")
    # At the reference group's rate of 5%, twenty people have no event one time in three.
    assert result.verdicts["path_specific_fairness"] == "inconclusive" and covers(result, "unfair", 0)


@pytest.mark.parametrize("seed", range(3))
def test_no_effect_lies_on_a_kink_of_the_bounds_in_every_cell_and_is_covered(seed):
    rng, rows = np.random.default_rng(seed), 12_000
    w = rng.random(rows) < 0.5
    m = rng.random(rows) < 0.1 + 0.8 * w
    data = pd.DataFrame({"a": rng.integers(0, 2, rows), "z": rng.integers(0, 20, rows), "w": w, "m": m, "y": w ^ m})
    result = bounds(data, f"{GRAPH}; z -> {{w y}}")
    assert covers(result, "unfair", 0) and covers(result, "unfair_at_focal", 0)
    assert row(result, "unfair")["ci_low"] > -0.06


@pytest.mark.parametrize(("chances", "target"), [((0.2, 0.5), "all"), ((0.85, 0.55), "focal")])
def test_the_errors_are_those_of_the_delta_method_by_differences(chances, target):
    data = pd.MultiIndex.from_product([(0, 1)] * 5, names=[*"zawmy"]).to_frame(index=False)
    rates = {
        "a": 0.3 + 0.3 * data["z"],
        "w": np.array(chances)[data["a"]] + 0.05 * data["z"],
        "m": 0.1 + 0.7 * data["w"],
        "y": 0.1 + 0.6 * (data["w"] ^ data["m"]) + 0.1 * data["a"] + 0.1 * data["z"],
    }
    data["n"] = np.prod([np.where(data[name], rate, 1 - rate) for name, rate in rates.items()], axis=0) * 1e8 // 1

    def ends(counts):
        result = bounds(data.assign(n=counts), f"{GRAPH}; z -> {{a w y}}", counts="n", target=target)
        return result.tidy().set_index("term").loc[["unfair", "unfair_at_focal"]]

    found, names, step = ends(data["n"]), ["bound_low", "bound_high"], 100
    slopes = [(ends(data["n"] + step * (data.index == cell))[names] - found[names]) / step for cell in data.index]
    errors = np.sqrt(sum(count * slope**2 for count, slope in zip(data["n"], slopes, strict=True)))
    reach = np.abs(found[["ci_low", "ci_high"]].to_numpy() - found[names].to_numpy())
    assert reach == pytest.approx(1.645 * errors.to_numpy(), rel=0.01)
