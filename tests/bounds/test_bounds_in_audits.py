import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import causalfair as cf
from tests.helpers import assert_same_estimates

SPEC = {"protected": "a", "reference": "m", "prediction": "p", "outcome": "y", "counts": "n"}


def loans(*further):
    rows = [("f", 1, 1, 450), ("f", 1, 0, 50), ("f", 0, None, 500), ("m", 1, 1, 720), ("m", 1, 0, 80)]
    return pd.DataFrame([*rows, ("m", 0, None, 200), *further], columns=["a", "p", "y", "n"])


def test_a_lenders_refused_error_rates_get_a_range_that_fails_no_further_gate():
    audit = cf.audit(SPEC, loans())
    assert audit.verdicts["group_metrics.equalized_odds"] == "not_estimable"
    assert audit.verdicts["outcome_bounds.equalized_odds"] == "inconclusive"
    for criterion in ("equalized_odds", "predictive_parity"):
        assert audit.worst([criterion]) == audit.worst([f"group_metrics.{criterion}"])
    # At gamma g the denied repay at odds of 9 / g or 9 g, and the gap closes where both groups' rates meet.
    strength = brentq(lambda g: 450 / (450 + 500 * 9 / (9 + g)) - 720 / (720 + 200 * 9 * g / (9 * g + 1)), 1, 100)
    said = " ".join(audit.results["outcome_bounds"].remarks)
    assert "whatever their prediction, the true positive rate would be 30.0 percentage points lower for f" in said
    assert f"(gamma) of {strength:.3g} or more" in said
    asked = cf.audit(SPEC | {"gamma": 2, "outcome_bounds": {"across_predictions": True}}, loans())
    assert asked.verdicts["outcome_bounds.equalized_odds"] == "violated"
    assert "How the bounds widen with gamma" in asked.to_html()


def test_outcomes_that_are_blank_at_random_bring_no_bounds_unless_there_is_a_gamma():
    rows = [(a, p, y, 100 if y is None else 1_000) for a in "fm" for p in (0, 1) for y in (0, 1, None)]
    table = pd.DataFrame(rows, columns=["a", "p", "y", "n"])
    audit = cf.audit(SPEC, table)
    assert not {"outcome_bounds", "effect_bounds", "proxy_gap"} & {*audit.results, *audit.skipped}
    assert cf.audit(SPEC | {"gamma": 1.5}, table).results["outcome_bounds"].settings["gamma"] == 1.5
    with pytest.raises(cf.DataError, match="gamma= is for"):
        cf.audit(SPEC | {"gamma": 1.5}, table.dropna())
    with pytest.raises(cf.DataError, match="1 or more"):
        cf.audit(SPEC | {"gamma": 0.5}, table)


def test_population_shares_bound_the_effect_on_the_audited_column():
    spec = SPEC | {"population_shares": {"f": 0.7}}
    audit = cf.audit(spec, loans())
    assert audit.results["effect_bounds"].settings["outcome"] == "p"
    assert audit.worst(["effect_bounds"]) == audit.worst(["selection_bound"]) == "inconclusive"
    confounded = cf.audit(spec | {"graph": "u [latent]; u -> a -> p; u -> p"}, loans())
    assert "as good as random" in confounded.skipped["effect_bounds"]


def test_proxy_gap_runs_from_its_table(tmp_path):
    table = loans().assign(young=[0.9, 0.2, 0.5, 0.1, 0.4, 0.7]).eval("old = 1 - young")
    audit = cf.audit(SPEC | {"proxy_gap": {"probabilities": {"young": "young", "old": "old"}}}, table)
    assert audit.results["proxy_gap"].settings["column"] == "p"
    table.to_csv(tmp_path / "loans.csv", index=False)
    spec = {"prediction": "p", "counts": "n", "proxy_gap": {"probabilities": {"young": "young", "old": "old"}}}
    alone = cf.audit(spec, tmp_path / "loans.csv")
    assert_same_estimates(alone.results["proxy_gap"], audit.results["proxy_gap"])
    assert "gap, in the worst case" in alone.to_html()


def test_a_report_shows_no_bound_that_rests_on_few_people():
    table = loans(("rare", 1, 1, 2), ("rare", 0, None, 1), ("g", 1, 1, 300), ("g", 1, 0, 2), ("g", 0, None, 20))
    table["tiny"] = np.where(table["a"] == "rare", 0.9, 0)
    table["others"] = 1 - table["tiny"]
    spec = SPEC | {"population_shares": {"f": 3, "m": 3, "g": 1, "rare": 1}}
    audit = cf.audit(spec | {"proxy_gap": {"probabilities": {"scarce": "tiny", "rest": "others"}}}, table)
    shown = {name: audit.to_dict()["results"][name] for name in ("outcome_bounds", "effect_bounds", "proxy_gap")}
    assert "rare" not in json.dumps(shown) and "scarce" not in json.dumps(shown["proxy_gap"]["estimates"])
    rows = [*shown["outcome_bounds"]["estimates"], *shown["outcome_bounds"]["details"]["Bounds at each gamma"]]
    known = {row["term"] for row in rows if row["group"] == "g" and row["bound_low"] is not None}
    assert "tpr_gap" in known and not known & {"fpr", "fpr_gap"}
