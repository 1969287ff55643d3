import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import causalfair as cf
from tests.helpers import assert_same_estimates, covers, expand, row

ROLES = {"protected": "a", "outcome": "y", "population_shares": {"f": 0.5}}


def bounds(result, group=None):
    return row(result, "total", group)[["bound_low", "bound_high"]].tolist()


def counted(*rows):
    return pd.DataFrame(rows, columns=["a", "y", "n"])


def test_the_worked_adult_values():
    adult = cf.load_dataset("adult")
    options = {"protected": "sex", "outcome": "income", "positive": ">50K", "population_shares": {"Female": 0.51}}
    worst, limited = (cf.effect_bounds(adult, gamma=gamma, **options) for gamma in (None, 2))
    assert bounds(worst) == pytest.approx([-0.25171, 0.27181], abs=1e-5)
    assert bounds(limited) == pytest.approx([-0.22146, -0.14859], abs=1e-5)
    assert worst.breakdown == {"total": {"Female": pytest.approx(7.55, abs=0.005)}}
    assert (worst.verdicts["total_effect"], limited.verdicts["total_effect"]) == ("inconclusive", "violated")
    assert "48.1% among the Female people who are missing, against 10.9%" in worst.reasons["total_effect"]
    assert limited.reasons["total_effect"].startswith("At a gamma of 2, the share with income >50K is 14.9 to 22.1")
    assert "as good as random" in limited.remarks[0]
    assert "47.6%" in worst.remarks[0]
    assert bounds(cf.effect_bounds(adult, reference="Female", **options)) == pytest.approx(
        [-0.27181, 0.25171], abs=1e-5
    )
    lines = worst.plot().get_lines()
    assert dict(lines[1].get_xydata())[2] == pytest.approx(-0.14859, abs=1e-5)


def extreme_mean(values, gamma, sign):
    """By a linear programme in the weights and their floor: weights add up to 1, and lie within gamma of the floor."""
    size = len(values)
    floor = np.ones((size, 1))
    limits = np.block([[-np.eye(size), floor], [np.eye(size), -gamma * floor]])
    found = linprog(np.append(-sign * values, 0), limits, np.zeros(2 * size), [[*np.ones(size), 0]], [1])
    return -sign * found.fun


@pytest.mark.parametrize("gamma", [1, 1.5, 20])
@pytest.mark.parametrize("is_rate", [False, True])
def test_the_bounds_equal_a_linear_programme(gamma, is_rate):
    values = np.random.default_rng(0).lognormal(size=160).round(1)
    values = (values > 2) * 1.0 if is_rate else values
    own, other = values[:40], values[40:]
    result = cf.effect_bounds(pd.DataFrame({"a": ["f"] * 40 + ["m"] * 120, "y": values}), gamma=gamma, **ROLES)
    expected = [own.mean() / 3 + extreme_mean(own, gamma, sign) * 2 / 3 - other.mean() for sign in (-1, 1)]
    assert bounds(result) == pytest.approx(expected)


def test_selection_alone_makes_no_accusation():
    """Half of each group would have a yes, but the focal people with one are seen half as often."""
    table = counted(("f", 1, 25_000), ("f", 0, 50_000), ("m", 1, 50_000), ("m", 0, 50_000))
    assert (
        cf.group_metrics(table, protected="a", prediction="y", counts="n").verdicts["demographic_parity"] == "violated"
    )
    result = cf.effect_bounds(table, counts="n", **ROLES)
    assert bounds(result)[1] == pytest.approx(0) and result.verdicts["total_effect"] == "inconclusive"


def test_people_with_a_blank_outcome_are_missing_too():
    """Half of each group has a yes, but it is often left blank for the focal group, and a no for the other."""
    table = counted(("f", 1, 300), ("f", None, 200), ("f", 0, 500), ("m", 1, 500), ("m", None, 100), ("m", 0, 400))
    result = cf.effect_bounds(table, counts="n", reference="m", **ROLES)
    assert bounds(result) == pytest.approx([0.3 - 0.6, 0.5 - 0.5])
    assert result.verdicts["total_effect"] == "inconclusive"
    # With f at 0.6 of the population the upper bound is 1 - (2/3 f's noes + m's yeses) / m's size, in Poisson counts.
    thinned = row(
        cf.effect_bounds(table, counts="n", reference="m", **ROLES | {"population_shares": {"f": 0.6}}), "total"
    )
    error = np.sqrt(500 * ((2 / 3) ** 2 + (1 / 6) ** 2 + (5 / 6) ** 2)) / 1_000
    assert [thinned["bound_high"], thinned["ci_high"]] == pytest.approx([1 / 6, 1 / 6 + 1.645 * error], abs=0.002)


def test_a_gap_that_no_missing_people_could_close():
    table = counted(("f", 1, 90), ("f", 0, 810), ("m", 1, 500), ("m", 0, 500))
    result = cf.effect_bounds(table, counts="n", **ROLES)
    assert result.verdicts["total_effect"] == "violated" and result.breakdown["total"]["f"] == np.inf
    assert "No outcomes of those who are missing" in result.reasons["total_effect"]
    assert_same_estimates(cf.effect_bounds(table, counts="n", gamma=1e300, **ROLES), result)


def test_a_number_needs_a_gamma_and_a_shift_changes_nothing():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"a": np.where(rng.random(900) < 0.3, "f", "m"), "y": rng.normal(size=900)})
    table["y"] -= 0.5 * (table["a"] == "f")
    worst = cf.effect_bounds(table, **ROLES)
    assert bounds(worst) == [-np.inf, np.inf] and worst.verdicts["total_effect"] == "inconclusive"
    at_breakdown = cf.effect_bounds(table, gamma=worst.breakdown["total"]["f"], **ROLES)
    assert bounds(at_breakdown)[1] == pytest.approx(0, abs=1e-8)
    plain, shifted = (cf.effect_bounds(table.assign(y=table["y"] + shift), gamma=2, **ROLES) for shift in (0, 1_000))
    assert_same_estimates(plain, shifted)
    assert plain.verdicts["total_effect"] == "violated"
    assert row(cf.effect_bounds(table, gamma=1e5, **ROLES), "total")["count"] < 5


def test_a_pass_needs_nearly_everyone_to_be_there():
    table = counted(("f", 1, 99_000), ("f", 0, 99_000), ("m", 1, 100_000), ("m", 0, 100_000))
    assert cf.effect_bounds(table, counts="n", **ROLES).verdicts["total_effect"] == "satisfied"
    for stray in [("f", None, 1_000), (None, 1, 4_000), (None, None, 6_000)]:
        wider = counted(*table.to_numpy(), stray, ("m", None, 4_000 if stray[0] else 0))
        assert cf.effect_bounds(wider, counts="n", **ROLES).verdicts["total_effect"] == "inconclusive"


def test_several_groups_pools_and_engines():
    table = counted(
        *[
            (a, y, n)
            for a, sizes in {"f": (30, 70), "g": (100, 50), "m": (200, 200)}.items()
            for y, n in enumerate(sizes)
        ]
    )
    options = {"protected": "a", "outcome": "y", "population_shares": {"f": 100, "g": 300, "m": 400}}
    result = cf.effect_bounds(table, counts="n", **options)
    assert bounds(result, "f") == pytest.approx([0.2, 0.2]) and bounds(result, "g") == pytest.approx([-1 / 3, 1 / 6])
    assert covers(result, "total", 0.3, "f") and result.tidy()["representation"].tolist() == pytest.approx([1, 0.5])
    assert bounds(cf.effect_bounds(table, counts="n", focal=["f", "g"], **options)) == pytest.approx([-0.2, 0.175])
    assert_same_estimates(cf.effect_bounds(duckdb.from_df(expand(table)), **options), result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 0.9}, "1 or more"),
        ({"population_shares": {"f": 0.5, "x": 0.5}}, "population_shares='x' is not a group of 'a'"),
        ({"population_shares": {"f": 51}}, "needs a share or a count above 0 for 'm'"),
        ({"population_shares": pd.Series({"f": 0.6, "m": 0.6})}, "adds up to 1.2"),
        ({"outcome": "a"}, "other than the protected one"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(cf.DataError, match=message):
        cf.effect_bounds(counted(("f", 1, 9), ("f", 0, 9), ("m", 1, 9)), counts="n", **ROLES | options)
