"""The default match: exact on shared labels, about as precise as regression, and the same under any seed."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import causalfair as cf
from tests.helpers import covers, row

ROLES = {"protected": "a", "focal": 1}


def staff(rows=2_000, seed=0, jobs=6):
    rng = np.random.default_rng(seed)
    job, (x, z), worth = rng.integers(0, jobs, rows), rng.normal(size=(2, rows)), rng.normal(size=jobs)
    a = (rng.random(rows) < expit(-0.7 - 0.4 * x - 0.4 * worth[job])) * 1
    table = pd.DataFrame({"a": a, "job": [f"j{code}" for code in job], "x": x, "z": z})
    return table.assign(pay=worth[job] + x + z / 2 - 0.1 * a + rng.normal(size=rows), ok=(worth[job] + x > 0) * 1)


def effect(data, column="pay", **options):
    return cf.match(data, covariates=["job", "x", "z"], **ROLES, **options).effect(column)


def test_the_interval_is_about_as_narrow_as_that_of_least_squares():
    data = staff()
    low, high = smf.ols("pay ~ a + job + x + z", data).fit().conf_int().loc["a"]
    gap = row(effect(data), "gap")
    assert 0.95 < (gap["ci_high"] - gap["ci_low"]) / (high - low) < 1.15


@pytest.mark.parametrize("column", ["pay", "ok"])
def test_the_seed_moves_neither_the_design_nor_the_estimate(column):
    runs = [effect(staff(600), column, seed=seed) for seed in range(4)]
    gaps = pd.DataFrame([row(run, "gap") for run in runs])
    assert gaps["estimate"].std() <= 0.2 * gaps["std_error"].mean()
    pd.testing.assert_frame_equal(runs[0].pairs, runs[1].pairs)


def test_pairs_share_their_label_however_many_there_are():
    data = staff(jobs=250)
    result = effect(data, "ok")
    pairs = result.pairs
    assert (data["job"][pairs["focal"]].to_numpy() == data["job"][pairs["reference"]].to_numpy()).all()
    assert covers(result, "gap", 0) and result.settings["neighbours"] == "auto"


def test_a_named_distance_keeps_one_neighbour_and_a_number_is_honoured():
    data = staff(600)
    assert effect(data, distance="mahalanobis").pairs["focal"].is_unique
    assert set(effect(data, neighbours=3).pairs["focal"].value_counts()) == {3}


def test_only_balanced_columns_are_said_to_be_matched_on():
    data = staff(600).assign(z=lambda table: table["z"] + 1.5 * table["a"])
    result = effect(data, distance="standardized", neighbours=150)
    balance = result.balance().set_index("covariate")
    assert balance["smd_after"]["z"] > 0.1 and re.search(r"[Aa]djusting for .*z", result.reasons["matched_parity"])
    assert balance["smd_divisor"]["z"] == pytest.approx(data["z"][data["a"] == 1].std())


def test_the_rows_said_to_be_needed_settle_the_question():
    fair = staff(1_000, seed=4)
    small = effect(fair)
    gap, needed = row(small, "gap"), re.search(r"about ([\d,]+) rows", small.reasons["matched_parity"])
    assert small.verdicts["matched_parity"] == "inconclusive"
    room = small.settings["tolerance"] - abs(gap["estimate"])
    for_power = 1_000 * ((1.96 + 0.84) * gap["std_error"] / room) ** 2
    assert int(needed[1].replace(",", "")) == pytest.approx(for_power, rel=0.2)


def test_repeating_each_row_in_a_cluster_does_not_shrink_the_error():
    data = staff(500).assign(who=range(500))
    once, repeated = effect(data), effect(pd.concat([data] * 7), cluster="who")
    assert row(repeated, "gap")["std_error"] == pytest.approx(row(once, "gap")["std_error"], rel=0.15)


def test_many_people_without_a_match_stand_in_the_way_of_a_pass():
    data = staff(20_000).assign(x=0, z=0, ok=lambda table: (table["job"] < "j3") * 1)
    assert effect(data, "ok").verdicts["matched_parity"] == "satisfied"
    apart = data.assign(job=data["job"].mask((data["a"] == 1) & (data.index % 3 == 0)))
    assert effect(apart, "ok").verdicts["matched_parity"] == "inconclusive"


def test_a_distance_on_many_labels_works_with_exact_columns():
    data = staff(900, jobs=140).assign(half=lambda table: table.index % 2)
    pairs = cf.match(data, covariates=["job", "x"], exact="half", distance="standardized", **ROLES).pairs
    assert len(pairs) > 200 and (pairs["focal"] % 2 == pairs["reference"] % 2).all()


def test_editing_the_frame_afterwards_changes_no_result():
    data = staff(500)
    matching = cf.match(data, covariates=["x", "z"], **ROLES)
    before = matching.effect("pay").tidy()
    data.loc[:, "pay"] = 0.0
    pd.testing.assert_frame_equal(matching.effect("pay").tidy(), before)


@pytest.mark.parametrize("kind", ["combination of labels", "integer code"])
def test_a_blind_rule_on_labels_that_no_column_names_is_not_accused(kind):
    rng = np.random.default_rng(6)
    team, site = rng.integers(0, 10, (2, 2_500))
    passes = rng.random(100) < 0.5
    data = pd.DataFrame({"x": rng.normal(size=2_500), "ok": passes[10 * team + site] * 1})
    data["a"] = (rng.random(2_500) < 0.6 - 0.35 * data["ok"]) * 1
    if kind == "integer code":
        data["code"] = 1_000 + 10 * team + site
    else:
        data = data.assign(team=[f"t{n}" for n in team], site=[f"s{n}" for n in site])
    names = [name for name in data if name not in ("a", "ok")]
    graph = f"a -> {{{' '.join(names)} ok}}; {{{' '.join(names)}}} -> ok"
    assert covers(cf.matched_metrics(data, prediction="ok", covariates=names, **ROLES), "selection_rate_gap", 0)
    assert covers(cf.path_effects(data, graph=graph, outcome="ok", by_mediator=False, **ROLES), "direct", 0)
