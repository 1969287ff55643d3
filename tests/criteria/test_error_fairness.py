import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from tests.helpers import assert_same_estimates, covers, row, value

ROLES = {"prediction": "p", "outcome": "y", "features": ["x", "z", "region"]}


@pytest.fixture
def people():
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, 12_000))
    return pd.DataFrame({"x": x, "z": z, "region": rng.choice(list("abcd"), len(x)), "y": x + noise, "p": x})


def test_the_true_mean_passes_and_few_rows_clear_nobody(people):
    assert cf.error_fairness(people, **ROLES).verdicts["error_fairness"] == "satisfied"
    assert cf.error_fairness(people.head(300), **ROLES).verdicts["error_fairness"] == "inconclusive"


def test_r2_equals_its_closed_form(people):
    result = cf.error_fairness(people.assign(p=people["x"] + 0.5 * people["z"]), **ROLES)
    assert covers(result, "r2", 0.2)
    assert covers(result, "r2_linear", 0.2)
    assert result.drivers["feature"][0] == "z"
    # Binning loses some of the Gaussian's -log(1 - r²) / 2.
    assert 0.08 < value(result, "mutual_information") < -np.log(0.8) / 2


def test_a_blind_spot_is_found_and_described(people):
    spot = (people["region"] == "c") & (people["z"] > 0.5)
    result = cf.error_fairness(people.assign(p=people["x"] - spot), **ROLES)
    assert result.verdicts["error_fairness"] == "violated"
    assert "region is c" in result.segment
    assert "z >= 0." in result.segment
    assert value(result, "segment_gap") == pytest.approx(-1, abs=0.15)
    assert value(result, "r2") > value(result, "r2_linear")
    assert result.plot().get_yticklabels()[0].get_text() in ("region", "z")


def test_many_idle_features_do_not_raise_r2():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 62))).add_prefix("x")
    result = cf.error_fairness(table, prediction="x0", outcome="x1", features=list(table)[2:])
    assert value(result, "r2") < 0.02
    assert row(result, "mutual_information")["ci_low"] == 0


def test_a_binary_outcome_needs_a_probability(people):
    chance = expit(2 * people["x"])
    table = people.assign(p=chance, y=np.random.default_rng(2).random(len(people)) < chance)
    assert cf.error_fairness(table, **ROLES).verdicts["error_fairness"] == "satisfied"
    decided = cf.error_fairness(table.assign(p=chance > 0.5), **ROLES)
    assert decided.verdicts["error_fairness"] == "not_estimable"
    assert value(decided, "r2") > 0.05
    with pytest.raises(cf.DataError, match="probability"):
        cf.error_fairness(table.assign(p=10 * chance), **ROLES)


def test_outcomes_known_only_for_high_scores_clear_nobody(people):
    result = cf.error_fairness(people.assign(y=people["y"].where(people["p"] > -0.5)), **ROLES)
    assert result.verdicts["error_fairness"] == "not_estimable"
    assert result.rows.total == len(people)


def test_a_constant_error_is_not_made_of_rounding(people):
    assert np.isnan(value(cf.error_fairness(people.assign(p=people["y"] + 0.1), **ROLES), "r2"))


def test_row_order_does_not_matter(people):
    table = people.head(1_000)
    assert_same_estimates(cf.error_fairness(table, **ROLES), cf.error_fairness(table[::-1], **ROLES))


def test_the_stage_at_fault_is_located(people):
    rng = np.random.default_rng(3)
    spending = 1_000 * (people["y"] - 0.8 * (people["region"] == "a") + rng.normal(size=len(people)))
    table = people.assign(spending=spending, billed=spending + rng.normal(0, 300, len(people)))
    result = cf.stage_bias(table, construct="y", indicator="spending", measured="billed", features=ROLES["features"])
    assert result.verdicts == {"operationalisation_bias": "violated", "measurement_bias": "satisfied"}
    assert "region" in result.reasons["operationalisation_bias"]
