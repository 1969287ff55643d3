"""A covariate that is blank in the table, but was known to whoever decided, must not make a gap."""

import numpy as np
import pandas as pd
import pytest

import causalfair as cf

ROLES = {"protected": "a", "focal": 1, "reference": 0}
HELD_EQUAL = ["score", "twin"]
# Each analysis of the gap in y at equal scores, and its term.
ANALYSES = {
    "match": (lambda rows: cf.match(rows, covariates=HELD_EQUAL, **ROLES).effect("y"), "gap"),
    "adjusted": (lambda rows: cf.adjusted_gap(rows, covariates=HELD_EQUAL, column="y", **ROLES), "matched_gap"),
    "mediators": (lambda rows: cf.path_effects(rows, mediators=HELD_EQUAL, outcome="y", **ROLES), "direct"),
    "confounders": (lambda rows: cf.path_effects(rows, confounders=HELD_EQUAL, outcome="y", **ROLES), "total"),
    "linear": (
        lambda rows: cf.path_effects(rows, confounders=HELD_EQUAL, outcome="y", method="linear", **ROLES),
        "direct",
    ),
}


def people(gap, is_known_to_the_rule):
    """The groups' scores differ by 1, and a score and its near copy are blank together for 30% of people."""
    rng = np.random.default_rng(0)
    a = rng.integers(0, 2, 8_000)
    score = rng.normal(size=8_000) - a
    blank = rng.random(8_000) < 0.3
    y = (score if is_known_to_the_rule else score * ~blank) + gap * a + rng.normal(size=8_000)
    recorded = np.where(blank, np.nan, score)
    return pd.DataFrame({"a": a, "score": recorded, "twin": recorded + 0.1 * rng.normal(size=8_000), "y": y})


@pytest.mark.parametrize("name", ANALYSES)
def test_a_blind_rule_is_not_accused_of_what_the_blanks_hide(name):
    analyse, term = ANALYSES[name]
    result = analyse(people(0.0, True))
    found = result.tidy().set_index("term").loc[term]
    assert found["estimate"] < -0.2
    assert found["ci_low"] < 0 < found["ci_high"]
    assert "violated" not in result.verdicts.values()


@pytest.mark.parametrize("name", ANALYSES)
def test_blanks_that_the_rule_saw_too_cost_little_precision(name):
    analyse, term = ANALYSES[name]
    found = analyse(people(-0.2, False)).tidy().set_index("term").loc[term]
    assert -0.35 < found["ci_low"] < -0.2 < found["ci_high"] < -0.05
