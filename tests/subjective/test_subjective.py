import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import causalfair as cf
from tests.helpers import value

GIVEN = pd.Series({"ana": 1, "ben": 0, "cy": 1, "dee": 0, "eli": 1})
PAIRS = pd.DataFrame(
    [("ana", "cy"), ("ben", "ana"), ("ben", "cy"), ("cy", "dee"), ("cy", "eli"), ("dee", "eli")],
    columns=["person", "other"],
)
SQUARE = (
    pd.crosstab(PAIRS["person"], PAIRS["other"]).reindex(index=GIVEN.index, columns=GIVEN.index, fill_value=0) * 0.8
)
LIMITS = {"delta": 0.8, "epsilon": 0.5}


@pytest.mark.parametrize(
    "similarity",
    [
        PAIRS,
        PAIRS.assign(similarity=0.9)[::-1],
        SQUARE,
        SQUARE.iloc[::-1, [2, 0, 1, 4, 3]],
        SQUARE.to_numpy(),
        sparse.coo_array(SQUARE.to_numpy(np.float32)),
    ],
)
def test_the_worked_case_in_every_form(similarity):
    result = cf.subjective_fairness(GIVEN, similarity, **LIMITS)
    people = result.people
    assert list(people.index[people["fair"]]) == ["ana", "eli"]
    assert list(people.index[~people["relaxed_fair"]]) == ["ben"]
    assert list(people["set_recommendation"]) == list(people["decision"]) == [1, 1, 1, 0, 1]
    assert list(people["conflict"]) == ["none", "recommendation", "some_peers", "some_peers", "none"]
    assert (value(result, "fair_share"), value(result, "relaxed_fair_share")) == (0.4, 0.8)
    assert result.verdicts["subjective_fairness"] == "violated"


def by_definition(values, similarity, aggregation, binary):
    everyone = range(len(values))
    sets = [[j for j in everyone if j == i or similarity[i, j] >= 0.6] for i in everyone]
    trust = np.array([1 - abs(values[i] - values[sets[i]].mean()) if aggregation == "trust" else 1 for i in everyone])

    def combine(source, members):
        mean = np.average(source[members], weights=trust[members])
        return source[members].min() if aggregation == "worst" else float(mean > 0.5 + 1e-12) if binary else mean

    of_set = np.array([combine(values, members) for members in sets])
    decision = [combine(of_set, [j for j in everyone if i in sets[j]]) for i in everyone]
    return [all(1 - abs(values[i] - values[j]) > 0.7 for j in sets[i]) for i in everyone], of_set, decision


@pytest.mark.parametrize("aggregation", ["majority", "trust", "worst"])
@pytest.mark.parametrize("binary", [True, False])
def test_agreement_with_the_definitions(aggregation, binary):
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 12, 20):
        values, similarity = rng.random(size).round(0 if binary else 6), rng.random((size, size))
        people = cf.subjective_fairness(values, similarity, delta=0.6, epsilon=0.7, aggregation=aggregation).people
        expected = by_definition(values, similarity, aggregation, binary)
        np.testing.assert_allclose(people[["fair", "set_recommendation", "decision"]].to_numpy(float).T, expected)


def test_a_veto_a_blank_and_an_explanation():
    result = cf.subjective_fairness(GIVEN.where(GIVEN.index != "dee"), PAIRS, veto={"ana": True}, **LIMITS)
    assert result.people["decision"].to_dict() == {"ana": 0, "ben": 1, "cy": 1, "eli": 1}
    assert result.people["fair"]["cy"]
    assert result.rows.excluded == {"blank recommendation": 1}
    assert "may be wrong" in result.explain("ben")
    assert "ana" not in result.explain("ben") + str(result.to_dict()).replace("analysis", "")
    assert "ana and cy" in result.explain("ben", name_peers=True)


def test_own_weights_make_similarity_asymmetric():
    features = pd.DataFrame({"degree": ["msc", "msc", "bsc"], "wealth": [100, 0, 10]}, index=["a", "b", "c"])
    weights = pd.DataFrame({"degree": [0, 0, 1], "wealth": [1, 1, 0]}, index=["c", "b", "a"])
    given = pd.Series({"a": 0, "b": 1, "c": 1})
    people = cf.subjective_fairness(given, cf.FeatureWeights(features, weights), delta=0.9, epsilon=0.5).people
    assert people["fair"].to_dict() == {"a": False, "b": True, "c": True}
    assert list(people["set_size"]) == [2, 2, 2]


def test_clusters_recover_what_the_surveyed_care_about():
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"age": rng.integers(20, 70, 50_000), "job": rng.choice(list("xyz"), 50_000)})
    person, other = np.repeat(np.arange(400), 30), rng.integers(0, 50_000, 12_000)
    older = (features["age"] >= 45).to_numpy()
    survey = pd.DataFrame({"person": person, "other": other, "similarity": 0.1 + 0.8 * (older[person] == older[other])})
    clusters = cf.SurveyClusters(features, survey)
    assert list(clusters.rules) == ["age < 45", "age >= 45"]
    assert cf.subjective_fairness(pd.Series(older), clusters, **LIMITS).verdicts["subjective_fairness"] == "satisfied"
    assert value(cf.subjective_fairness(features["job"] == "x", clusters, **LIMITS), "fair_share") == 0


@pytest.mark.parametrize(
    ("similarity", "message"),
    [
        (SQUARE * 5, "Rescale"),
        (np.eye(4), "5 people"),
        (PAIRS.replace("cy", "Cy"), "'Cy'"),
        (pd.concat([PAIRS.assign(similarity=1), PAIRS.assign(similarity=0)]), "rated twice"),
    ],
)
def test_bad_similarity_is_named(similarity, message):
    with pytest.raises(cf.DataError, match=message):
        cf.subjective_fairness(GIVEN, similarity, **LIMITS)


def test_individual_fairness_lists_its_violating_pairs():
    scores = pd.Series({"x": 0.85, "y": 0.9, "z": 0.2})
    pairs = pd.DataFrame({"person": ["x", "z"], "other": ["y", "y"], "similarity": [0.95, 0.5]})
    result = cf.individual_fairness(scores, pairs)
    assert result.pairs[["person", "other"]].to_numpy().tolist() == [["z", "y"]]
    assert len(cf.individual_fairness(scores, [[1, 0.95, 0], [0.95, 1, 0.5], [0, 0.5, 1]]).pairs) == 1
    with pytest.raises(cf.DataError, match="differently"):
        cf.individual_fairness(scores, [[1, 0.96, 0], [0.95, 1, 0], [0, 0, 1]])


@pytest.mark.parametrize(
    ("answer", "accepted", "verdict"),
    [
        ("new client", "yes", "satisfied"),
        ("new client", "no", "violated"),
        (None, None, "violated"),
        ("new client", None, "inconclusive"),
    ],
)
def test_the_last_round_of_an_objection_decides(answer, accepted, verdict):
    record = pd.DataFrame(
        {
            "person": "ana",
            "objection": "no raise",
            "round": [2, 1],
            "answer": [answer, "budget"],
            "accepted": [accepted, "no"],
        }
    )
    assert cf.explanation_fairness(record).verdicts["explanation_fairness"] == verdict


def test_a_process_is_checked_against_its_rules():
    table = pd.DataFrame({"grade": [1, 1, 2, 2], "true_grade": [1, 1, 2, None], "raise": [0, 1, 1, 1]})
    result = cf.procedural_fairness(
        table,
        decision="raise",
        inputs=["grade"],
        forbidden=["sex"],
        verified={"grade": "true_grade"},
        rules={"seniority": lambda rows: rows["raise"] < rows["grade"]},
    )
    assert result.verdicts == {
        "consistency": "violated",
        "accuracy": "satisfied",
        "seniority": "violated",
        "ethicality": "satisfied",
    }
    assert list(result.breaches["consistency"]) == [True, True, False, False]


@pytest.mark.parametrize("aggregation", ["trust", "worst"])
def test_working_in_blocks_changes_nothing(aggregation, monkeypatch):
    rng = np.random.default_rng(0)
    given = rng.random(40), rng.random((40, 40))
    whole = cf.subjective_fairness(*given, aggregation=aggregation, **LIMITS).people
    monkeypatch.setattr("causalfair.analyses.subjective.peers._PAIRS_AT_ONCE", 30)
    pd.testing.assert_frame_equal(cf.subjective_fairness(*given, aggregation=aggregation, **LIMITS).people, whole)
