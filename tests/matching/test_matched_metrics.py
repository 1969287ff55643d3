import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from tests.helpers import covers, row, value

COMPAS = {
    "protected": "race",
    "focal": "African-American",
    "reference": "Caucasian",
    "prediction": "decile_score",
    "threshold": 5,
    "outcome": "two_year_recid",
    "favourable": False,
}
ROLES = {"protected": "a", "prediction": "p", "outcome": "y", "focal": 1}
GAPS = ("tpr_gap", "fpr_gap", "ppv_gap", "npv_gap")


def religion(reads_group, rows=6000):
    rng = np.random.default_rng(1)
    a = rng.integers(0, 2, rows)
    age = rng.normal(45 - 8 * a, 10)
    y = rng.random(rows) < expit((40 - age) / 10)
    return pd.DataFrame({"a": a, "age": age, "y": y, "p": age < 38 + 6 * a * reads_group})


@pytest.mark.parametrize(
    ("extra", "gaps", "matched"),
    [
        ([], (0.152146, 0.166965, -0.051499, 0.039497), 3696),
        (["priors_count"], (0.058792, 0.104563, -0.043801, 0.002350), 3447),
    ],
)
def test_compas_worked_values(extra, gaps, matched):
    covariates = ["sex", "age_cat", "c_charge_degree", *extra]
    result = cf.matched_metrics(cf.load_dataset("compas"), covariates=covariates, **COMPAS)
    assert [value(result, term) for term in GAPS] == pytest.approx(gaps, abs=1e-6)
    assert value(result, "matched_rows") == matched
    assert result.rows.total == 7214
    assert "African-American group is worse off" in result.reasons["equalized_odds"]


def test_medical_test_has_raw_but_no_matched_gaps():
    cells = [
        (sex, y, p, round(100_000 * (rate if y else 1 - rate) * (0.95 if p == y else 0.05)))
        for sex, rate in ((1, 0.1), (0, 0.01))
        for y in (0, 1)
        for p in (0, 1)
    ]
    result = cf.matched_metrics(pd.DataFrame(cells, columns=["a", "y", "p", "n"]), covariates=[], counts="n", **ROLES)
    assert (value(result, "raw_ppv"), value(result, "raw_ppv_reference")) == pytest.approx((0.679, 0.161), abs=5e-4)
    assert [value(result, term) for term in GAPS] == pytest.approx([0] * 4, abs=1e-12)


def test_a_model_that_reads_age_is_not_accused_and_one_that_reads_the_group_is():
    blind, seeing = (cf.matched_metrics(religion(reads), covariates="age", **ROLES) for reads in (False, True))
    assert row(blind, "raw_fpr_gap")["ci_low"] > 0.1
    assert covers(blind, "fpr_gap", 0) and blind.verdicts["equalized_odds"] == "satisfied"
    assert seeing.verdicts["equalized_odds"] == "violated"


def test_without_an_outcome_the_gap_is_in_decisions():
    result = cf.matched_metrics(religion(True), protected="a", prediction="p", covariates="age", focal=1)
    assert result.verdicts == {"matched_parity": "violated"}
    assert value(result, "selection_rate_gap") == pytest.approx(0.22, abs=0.03)


GRAPH = "a -> age -> p; age -> y; a -> p"


def test_a_graph_chooses_covariates_and_refuses_an_impossible_total_effect():
    assert cf.matched_metrics(religion(True), graph=GRAPH, **ROLES).settings["covariates"] == ("age",)
    with pytest.raises(cf.NotIdentifiedError, match=r"a -> y <- age -> p"):
        cf.matched_metrics(religion(True), graph=GRAPH + "; a -> y", effect="total", **ROLES)


def test_a_graph_names_the_mediator_and_the_collider():
    data = religion(True).assign(c=lambda table: table.index % 2)
    graph = GRAPH + "; a -> c <- u -> p; u [latent]"
    result = cf.matched_metrics(data, graph=graph, covariates=["age", "c"], **ROLES)
    assert any("a -> age -> p" in note for note in result.notes)
    assert "a -> c <- u -> p" in result.reasons["equalized_odds"]
    assert result.verdicts["equalized_odds"] == "inconclusive"


def test_the_sweep_repeats_the_single_threshold():
    data, options = cf.load_dataset("compas"), {**COMPAS, "covariates": ["sex", "age_cat", "c_charge_degree"]}
    del options["threshold"]
    sweep = cf.matched_thresholds(data, **options)
    assert value(sweep, "fpr_gap@5") == pytest.approx(0.166965, abs=1e-6)
    assert len(sweep.plot().lines) >= 2


def test_several_focal_groups_equal_their_own_comparisons():
    data, options = cf.load_dataset("compas"), {**COMPAS, "covariates": ["sex", "age_cat"], "focal": None}
    everyone, one = cf.matched_metrics(data, **options), cf.matched_metrics(data, **options | {"focal": "Hispanic"})
    assert value(everyone, "fpr_gap", "Hispanic") == pytest.approx(value(one, "fpr_gap"))
    assert everyone.weights.shape == (7214, 5)
