"""Assumed zeros, the indirect effect, overlap in strata and linear fits, and sensitivity benchmarks."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from tests.helpers import covers, row

ROLES = {"protected": "a", "focal": 1, "outcome": "y"}


def hiring(rows, direct=0.0, mediated=0.15):
    rng = np.random.default_rng(0)
    a = rng.integers(0, 2, rows)
    m = rng.binomial(2, 0.5 - mediated * a)
    return pd.DataFrame({"a": a, "m": m, "y": (rng.random(rows) < 0.3 + 0.2 * m - direct * a) * 1})


@pytest.mark.parametrize(
    ("rows", "direct", "verdict", "words"),
    [
        (400, 0, "inconclusive", "cannot confirm"),
        (60_000, 0, "satisfied", "bear"),
        (60_000, 0.05, "inconclusive", "contradict"),
    ],
)
def test_an_assumed_zero_passes_only_if_the_data_bound_it(rows, direct, verdict, words):
    result = cf.path_effects(hiring(rows, direct), graph="a -> m -> y", resolving="m", **ROLES)
    for criterion in ("direct_effect", "path_specific_fairness"):
        assert result.verdicts[criterion] == verdict
        assert "assumes" in result.reasons[criterion] and words in result.reasons[criterion]


def test_that_a_model_does_not_read_the_group_is_a_fact():
    result = cf.path_effects(hiring(200), graph="a -> m", **ROLES | {"outcome": lambda rows: rows["m"] > 0})
    assert result.verdicts["direct_effect"] == "satisfied" and "does not read" in result.reasons["direct_effect"]


@pytest.mark.parametrize(
    ("graph", "mediated", "verdict"),
    [
        ("a -> m -> y; a -> y", 0, "satisfied"),
        ("a -> m -> y; a -> y", 0.15, "inconclusive"),
        ("a -> y; m -> y", 0, "satisfied"),
        ("a -> y; m -> y", 0.15, "inconclusive"),
        ("a -> y; a -> m", 0.15, "inconclusive"),
        ("a -> m -> y; a <-> m", 0.15, "not_estimable"),
    ],
)
def test_the_indirect_effect_has_a_verdict_where_no_path_is_labelled(graph, mediated, verdict):
    assert cf.path_effects(hiring(40_000, 0, mediated), graph=graph, **ROLES).verdicts["indirect_effect"] == verdict


def test_no_audit_passes_whose_total_effect_is_unknown():
    spec = {**ROLES, "graph": "a -> m -> y; a <-> m", "resolving": "m", "only": "path_effects"}
    assert cf.audit(spec, hiring(60_000)).worst() != "satisfied"


def test_a_stratum_is_judged_on_its_own_overlap():
    rng = np.random.default_rng(1)
    a, grade, department = rng.integers(0, [[2], [8], [4]], (3, 1_600))
    department[(grade == 0) & (a == 1)] %= 2
    table = pd.DataFrame({"a": a, "grade": grade, "department": [f"d{n}" for n in department]})
    table = table.assign(years=rng.random(1_600), y=rng.normal(grade + 5 * (grade == 0) * (department > 1)))
    graph = "a -> {grade department years y}; {grade department years} -> y"
    strata = cf.path_effects(table, graph=graph, by_mediator=False, **ROLES).by("grade")
    assert "nobody like them" in row(strata, "direct where grade is 0")["note"]
    assert covers(strata, "direct where grade is 4", 0) and strata.verdicts["direct_effect"] == "not_estimable"


@pytest.mark.parametrize("shift", [0.7, 4])
def test_a_line_that_extrapolates_gives_no_verdict(shift):
    rng = np.random.default_rng(2)
    a = rng.integers(0, 2, 800)
    x = rng.random(800) + shift * a
    table = pd.DataFrame({"a": a, "x": x, "y": x**3 + rng.normal(0, 0.1, 800)})
    result = cf.path_effects(table, graph="a -> x -> y; a -> y", method="linear", **ROLES)
    assert result.verdicts["direct_effect"] == "not_estimable"
    assert np.isnan(row(result, "direct")["estimate"]) == (shift > 1)


def test_a_twin_of_a_curved_covariate_could_explain_the_gap_that_it_makes():
    rng = np.random.default_rng(3)
    x, hidden = rng.normal(size=(2, 4_000))
    strength = np.cos(2 * x) + np.cos(2 * hidden)
    table = pd.DataFrame({"a": (rng.random(4_000) < expit(strength)) * 1, "x": x, "y": rng.normal(strength)})
    result = cf.path_effects(table, graph="x -> a -> y; x -> y", **ROLES)
    benchmark = result.sensitivity().details["Observed covariates as benchmarks"].iloc[0]
    assert benchmark["largest_bias"] == pytest.approx(row(result, "direct")["estimate"], rel=0.35)


def test_a_wrong_line_does_not_accuse_a_blind_rule():
    rng = np.random.default_rng(4)
    a = (rng.random(4_000) < 0.2) * 1
    x = rng.normal(a, 1 - 0.5 * a)
    table = pd.DataFrame({"a": a, "x": x, "y": rng.normal(x**2, 0.3)})
    result = cf.path_effects(table, graph="x -> a -> y; x -> y", method="linear", target="focal", **ROLES)
    assert abs(row(result, "direct")["estimate"]) > 0.1 and covers(result, "direct", 0)
