from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog

import causalfair as cf
from tests.helpers import assert_same_estimates, covers, expand, row, value

TWO = {"probabilities": {"f": "f", "m": "m"}, "column": "y", "focal": "f"}
THREE = {"probabilities": {"f": "f", "m": "m", "o": "o"}, "column": "y", "focal": "f", "reference": "m"}


def bounds(result, term):
    return row(result, term)[["bound_low", "bound_high"]].tolist()


def cells(seed, values):
    rng = np.random.default_rng(seed)
    profiles = rng.dirichlet([2, 2, 2], 4)
    table = pd.DataFrame([(*b, y) for b, y in product(profiles, values)], columns=[*"fmo", "y"])
    return table.assign(n=rng.integers(100, 2_000, len(table)))


def extreme_means(table, sign):
    """The two groups' means when each cell's people are dealt to groups so as to make the gap largest."""
    sizes, profile = table[[*"fmo"]].T @ table["n"], table.groupby([*"fmo"]).ngroup()
    in_profile = np.eye(profile.max() + 1)[profile].T
    equations = np.vstack([np.kron(np.ones(3), np.eye(len(table))), np.kron(np.eye(3), in_profile)])
    totals = np.concatenate([table["n"], *(in_profile @ (table[group] * table["n"]) for group in "fmo")])
    means = [np.kron(np.eye(3)[place], table["y"]) / sizes.iloc[place] for place in (0, 1)]
    found = linprog(-sign * (means[0] - means[1]) * sizes.sum(), A_eq=equations, b_eq=totals)
    return means[0] @ found.x, means[1] @ found.x


@pytest.mark.parametrize("values", [(0, 1), (-2, 0.5, 1, 3, 40)])
@pytest.mark.parametrize("seed", range(3))
def test_the_worst_case_equals_a_linear_programme(seed, values):
    table = cells(seed, values)
    result = cf.proxy_gap(table, counts="n", **THREE)
    extremes = [extreme_means(table, sign) for sign in (-1, 1)]
    assert bounds(result, "gap_worst_case") == pytest.approx([own - other for own, other in extremes])
    if values == (0, 1):
        with np.errstate(divide="ignore"):
            assert bounds(result, "impact_ratio") == pytest.approx([own / abs(other) for own, other in extremes])
        opposite = cf.proxy_gap(table.assign(y=1 - table["y"]), counts="n", favourable=False, **THREE)
        assert bounds(opposite, "impact_ratio") == pytest.approx(bounds(result, "impact_ratio"))


def test_the_estimates_equal_weighted_means_and_a_robust_regression():
    rows = expand(cells(0, (0.0, 1.5, 4.0)))
    result = cf.proxy_gap(rows, **THREE)
    own, other = (np.average(rows["y"], weights=rows[group]) for group in "fm")
    assert value(result, "gap_weighted") == pytest.approx(own - other)
    fit = sm.OLS(rows["y"], sm.add_constant(rows[["f", "o"]])).fit(cov_type="HC0")
    assert value(result, "gap_linear") == pytest.approx(fit.params["f"])
    assert row(result, "gap_linear")["std_error"] == pytest.approx(fit.bse["f"], rel=1e-3)
    assert bounds(result, "gap") == pytest.approx(sorted([own - other, fit.params["f"]]))
    assert_same_estimates(cf.proxy_gap(duckdb.from_df(rows), **THREE), result)


def guessed(chance, rows=20_000):
    rng = np.random.default_rng(0)
    b = rng.beta(0.7, 0.7, rows)
    return pd.DataFrame({"f": b, "m": 1 - b, "y": rng.random(rows) < chance(rng.random(rows) < b, b)})


def test_only_same_sign_lets_the_bracket_accuse():
    table = guessed(lambda is_focal, b: 0.6 - 0.15 * is_focal - 0.05 * b)
    plain, asserted = (cf.proxy_gap(table, same_sign=same_sign, **TWO) for same_sign in (False, True))
    low, high = bounds(asserted, "gap")
    assert low < -0.15 - 0.05 / 2.4 < high  # the two groups' mean probabilities differ by 1 / 2.4
    assert (plain.verdicts["parity"], asserted.group_verdicts["parity"]["f"]) == ("inconclusive", "violated")
    assert "same_sign" in row(plain, "gap")["note"]


def test_a_bracket_that_misses_a_gap_of_zero_does_not_accuse_unasked():
    table = guessed(lambda is_focal, b: 0.3 + 0.36 * b - 0.15 * is_focal)
    result = cf.proxy_gap(table, **TWO)
    assert not covers(result, "gap", 0) and covers(result, "gap_worst_case", 0)
    assert result.verdicts["parity"] == "inconclusive"


def test_sure_probabilities_give_the_plain_gap_and_blanks_withhold_its_pass():
    table = pd.DataFrame([(b, 1 - b, y, 50_000) for b in (0.0, 1.0) for y in (0, 1)], columns=["f", "m", "y", "n"])
    result = cf.proxy_gap(table, counts="n", **TWO)
    assert bounds(result, "gap_worst_case") == [0, 0] and result.verdicts["parity"] == "satisfied"
    assert "taken as certain" in result.notes[0]
    for stray in [(1, 0, None, 5_000), (None, None, 1, 5_000)]:
        wider = pd.DataFrame([*table.to_numpy(), stray], columns=table.columns)
        assert cf.proxy_gap(wider, counts="n", **TWO).verdicts["parity"] == "inconclusive"


@pytest.mark.parametrize("values", [(0, 1), (-2, 0.5, 40)])
def test_blank_values_take_the_extremes(values):
    table = cells(2, (*values, np.nan))
    lowest, highest = (table.fillna({"y": extreme}) for extreme in (min(values), max(values)))
    expected = [
        extreme_means(own, sign)[0] - extreme_means(other, sign)[1]
        for sign, own, other in ((-1, lowest, highest), (1, highest, lowest))
    ]
    assert bounds(cf.proxy_gap(table, counts="n", **THREE), "gap_worst_case") == pytest.approx(expected)


def test_probabilities_that_say_nothing_clear_nobody():
    table = pd.DataFrame({"f": 0.3, "m": 0.7, "y": [0, 1] * 5_000})
    result = cf.proxy_gap(table, same_sign=True, **TWO)
    assert result.verdicts["parity"] == "inconclusive" and "do not vary" in row(result, "gap")["note"]
    assert cf.proxy_gap(table.head(10), **TWO).verdicts["parity"] == "not_estimable"


def test_groups_are_pooled_by_adding_their_probabilities():
    table = cells(1, (0, 1))
    pooled = cf.proxy_gap(table, counts="n", **THREE | {"focal": ["f", "o"]})
    added = cf.proxy_gap(table.assign(f=table["f"] + table["o"]), counts="n", **TWO)
    assert bounds(pooled, "gap_worst_case") == pytest.approx(bounds(added, "gap_worst_case"))
    assert list(pooled.group_verdicts["parity"]) == ["f + o"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, TWO, "must add up to 1, but do not in"),
        ({"f": 30.0}, THREE, "Divide percentages by 100"),
        ({}, THREE | {"probabilities": {"f": "f"}}, "two or more groups"),
        ({}, THREE | {"column": "f"}, "a column of its own"),
        ({}, THREE | {"focal": "x"}, "focal='x' is not a group"),
        ({}, THREE | {"focal": "m"}, "both focal and reference"),
    ],
)
def test_bad_input(change, options, message):
    with pytest.raises(cf.DataError, match=message):
        cf.proxy_gap(cells(0, (0, 1)).assign(**change), counts="n", **options)
