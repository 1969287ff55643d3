"""The search for a less discriminatory model, where the answer is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import causalfair as cf

ROLES = {"protected": "a", "outcome": "y"}


def applicants(rows, seed=0):
    """The postcode says much of the group, and adds little to the score."""
    rng = np.random.default_rng(seed)
    a = rng.random(rows) < 0.4
    score, postcode, noise = rng.normal(size=(3, rows))
    postcode -= 2 * a
    y = rng.random(rows) < expit(2 * score + 0.25 * postcode)
    return pd.DataFrame({"a": a, "score": score, "postcode": postcode, "noise": noise, "y": y})


def test_the_stand_in_is_found_and_its_figures_hold_for_new_people():
    features = ["score", "postcode", "noise"]
    pipeline = make_pipeline(make_column_transformer(("passthrough", features)), LogisticRegression())
    repair = cf.FairClassifier(LogisticRegression(), protected="a", criterion="four_fifths")
    found = cf.find_alternatives(
        pipeline, applicants(20_000), features=features, candidates={"repair": repair}, tolerance=0.02, **ROLES
    )
    assert found.chosen == "without postcode" and "less discriminatory, and about as good" in str(found)
    new = applicants(200_000, 1)
    loss = roc_auc_score(new["y"], new["score"]) - roc_auc_score(new["y"], 2 * new["score"] + 0.25 * new["postcode"])
    change = found.tidy().set_index("term").loc["score_change"]
    assert change["ci_low"] < loss < change["ci_high"]
    models = found.models.set_index("name")
    assert models.loc["without postcode", "impact_ratio"] > 0.93 > 0.87 > models.loc["original", "impact_ratio"]
    assert not models.loc["without score", "on_frontier"] and "repair" in models.index
    assert found.plot().get_xlabel() == "Least impact ratio"


def test_the_luck_of_the_search_is_not_reported_as_a_gain():
    searched, claimed = [], 0
    for seed in range(6):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(500, 6))).add_prefix("x")
        features = list(data)
        data = data.assign(a=rng.random(500) < 0.3, y=rng.random(500) < expit(data.sum(axis=1) / 3))
        found = cf.find_alternatives(LogisticRegression(), data, features=features, tolerance=0.1, **ROLES)
        searched.append(found.models["impact_ratio"].max() - found.models["impact_ratio"].iloc[0])
        claimed += "So it is less discriminatory" in str(found)
    assert np.mean(searched) > 0.03 and claimed <= 1


def test_bad_input_is_named():
    data = applicants(300)
    for changed, options, words in (
        (data, {"features": ["score", "a"]}, "'a'"),
        (data.assign(y=data["y"].mask(data.index == 0)), {"features": "score"}, "blanks"),
        (data.head(25), {"features": "score"}, "needs 20"),
        (data, {"features": "score", "candidates": LogisticRegression()}, "list"),
    ):
        with pytest.raises(cf.DataError, match=words):
            cf.find_alternatives(LogisticRegression(), changed, **options, **ROLES)


def test_compared_models_get_their_accuracy_and_their_place_on_the_frontier():
    data = applicants(4_000).assign(weight=lambda rows: 1 + rows["a"] * 1)
    rules = {"best": 8 * data["score"] + data["postcode"], "blind": data["score"], "poor": data["postcode"]}
    result = cf.compare_models(data.assign(**rules), predictions=list(rules), threshold=0, weights="weight", **ROLES)
    truth = [np.average((score >= 0) == data["y"], weights=data["weight"]) for score in rules.values()]
    assert result.models["accuracy"].tolist() == pytest.approx(truth)
    assert result.models["on_frontier"].tolist() == [True, True, False]
    assert result.plot_frontier().get_ylabel() == "Accuracy"
