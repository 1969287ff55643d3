from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import value

POOL = pd.DataFrame({"base": [2, 4, 1], "gain": [2, 3, 4]}, index=list("ABC"))
EQUAL = cf.EqualOutcomes("base", "gain")


def chosen(table, principle, units=2, **options):
    return "".join(sorted(table.index[cf.allocate(table, units=units, principle=principle, **options).selected]))


def gini(outcomes):
    return np.abs(np.subtract.outer(outcomes, outcomes)).sum() / (2 * len(outcomes) * outcomes.sum())


def test_the_worked_case():
    principles = {"AB": cf.Need("gain"), "AC": EQUAL, "BC": cf.Efficiency("gain")}
    result = cf.compare_principles(POOL, units=2, principles=principles)
    assert ["".join(POOL.index[result.selected[name]]) for name in principles] == list(principles)
    assert [value(result, f"{name}: gini") for name in principles] == pytest.approx([0.333, 0.051, 0.238], abs=5e-4)
    assert value(result, "BC: total_benefit") == 7
    assert (chosen(POOL, cf.Need("base")), chosen(POOL, cf.Desert("base"))) == ("AC", "AB")
    assert len(result.plot().lines) == 3


@pytest.mark.parametrize("seed", range(25))
def test_equal_outcomes_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(4, 16))
    table = pd.DataFrame({"base": rng.integers(1, 9, size), "gain": rng.random(size) * 6, "g": np.arange(size) % 2})
    units, least = int(rng.integers(2, size)), seed % 3
    picked = cf.allocate(table, units=units, principle=EQUAL, protected="g", reserved={1: least}).selected
    base, gain = table["base"].to_numpy(), table["gain"].to_numpy()
    options = [
        np.isin(range(size), some) for some in combinations(range(size), units) if sum(i % 2 for i in some) >= least
    ]
    assert picked.sum() == units
    assert gini(base + gain * picked.to_numpy()) == pytest.approx(min(gini(base + gain * some) for some in options))


def test_the_search_beats_the_other_principles_and_says_that_it_is_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"base": rng.lognormal(size=3_000), "gain": rng.exponential(size=3_000)})
    principles = {"equal": EQUAL, "need": cf.Need("base"), "lottery": cf.Lottery(), "gain": cf.Efficiency("gain")}
    result = cf.compare_principles(table, units=600, principles=principles)
    assert value(result, "equal: gini") < min(value(result, f"{name}: gini") for name in list(principles)[1:]) - 0.005
    assert "search" in result.notes[0]


def test_combinations():
    table = pd.DataFrame({"x": [9, 6, 1, 6], "y": [10, 60, 90, 20]}, index=list("ABCD"))
    x, y = cf.Desert("x"), cf.Desert("y")
    assert chosen(table, cf.Hierarchy(x, y)) == "AB"
    assert chosen(table, cf.Hierarchy(x, cf.Need("y"))) == "AD"
    assert chosen(table, cf.Conjunctive(x, y)) == "BD"
    assert chosen(table, cf.Disjunctive(x, y)) == "AC"
    assert chosen(table, cf.Weighted({x: 1, y: 1}, standardize=False)) == "BC"
    assert (
        chosen(table, cf.Weighted({x: 2, y: 1}))
        == chosen(table.assign(y=table["y"] * 1e3), cf.Weighted({x: 2, y: 1}))
        == "AB"
    )


def test_thresholds_and_reserves():
    table = POOL.assign(g=list("xxy"))
    assert chosen(table, cf.Desert("base"), None, threshold=2) == "AB"
    assert chosen(table, cf.Need("base"), None, threshold=2) == "AC"
    result = cf.allocate(table, units=2, principle=cf.Desert("base"), protected="g", reserved={"y": 1})
    assert list(result.selected) == [False, True, True]
    assert [reason.split()[0] for reason in result.candidates["reason"]] == ["behind", "at", "got"]
    assert value(result, "selection_rate", "x") == 0.5


@pytest.mark.parametrize("principle", [cf.Lottery(), cf.Desert("base"), EQUAL])
def test_ties_go_by_a_fair_lottery_that_ignores_row_order(principle):
    table = pd.DataFrame({"base": 1, "gain": 1, "name": list("abcdef")}, index=list("abcdef"))
    draws = [chosen(table, principle, seed=seed) for seed in range(120)]
    assert all(22 <= "".join(draws).count(name) <= 58 for name in table.index)
    assert chosen(table[::-1], principle) == draws[0]
    assert chosen(table[::-1].drop(columns="name"), principle) == draws[0]
    renumbered = table[::-1].reset_index(drop=True)
    assert "".join(sorted(renumbered["name"][cf.allocate(renumbered, 2, principle).selected])) == draws[0]


def test_prediction_error_is_counted():
    table = POOL.assign(guess=[2, 0, 1])
    result = cf.compare_principles(table, units=2, principles={"need": cf.Need("guess")}, truth={"guess": "base"})
    assert value(result, "need: changed_by_error") == 2


@pytest.mark.parametrize(
    ("table", "units", "message"),
    [
        (POOL, 4, "more than the 3"),
        (POOL.assign(base=[1, None, 2]), 1, "blank for 1"),
        (POOL.assign(gain=[1, -9, 2]), 1, "0 or more"),
        (POOL.rename(columns={"base": "Base"}), 1, "Did you mean 'Base'"),
    ],
)
def test_bad_input_is_named(table, units, message):
    with pytest.raises(cf.DataError, match=message):
        cf.allocate(table, units=units, principle=EQUAL)
