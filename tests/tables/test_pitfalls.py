"""Faults that can strike any analysis, tried on every one."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from causalfair.core.plotting import image
from tests.analyses import ANALYSES, people
from tests.helpers import assert_same_estimates, expand

ODD_TABLES = 60
each_analysis = pytest.mark.parametrize("analysis", ANALYSES.values(), ids=ANALYSES)


@each_analysis
def test_order_index_and_unused_columns_change_nothing(analysis):
    table = people()
    other = table.sample(frac=1, random_state=0).set_axis([7] * len(table)).assign(unused=None)
    before = other.copy()
    assert_same_estimates(analysis(other), analysis(table))
    pd.testing.assert_frame_equal(other, before)


@each_analysis
def test_counts_equal_their_expansion(analysis):
    cells = people(1_500, continuous=False).value_counts().rename("n").reset_index()
    assert_same_estimates(analysis(cells, counts="n"), analysis(expand(cells)))


@each_analysis
def test_weights_are_scale_free(analysis):
    table = people().assign(w=np.arange(600) % 3 + 1)
    assert_same_estimates(analysis(table, weights="w"), analysis(table.assign(w=table["w"] * 1_024), weights="w"))


@each_analysis
def test_the_result_contract_holds_with_blanks(analysis):
    table = people()
    result = analysis(table.mask(np.random.default_rng(1).random(table.shape) < 0.03))
    tidy = result.tidy()
    assert list(tidy)[:7] == ["term", "group", "estimate", "std_error", "ci_low", "ci_high", "p_value"]
    assert not tidy.duplicated(["term", "group"]).any()
    assert "nan" not in " ".join(map(str, tidy["group"]))
    assert (tidy["note"][tidy["estimate"].isna()] != "").all()
    assert result.rows.total == len(table)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["assumptions"]
    assert pickle.loads(pickle.dumps(result)).verdicts == result.verdicts
    assert image(result.plot)


@pytest.mark.parametrize(
    "name", ["matched_metrics", "match", "path_effects", "linear_paths", "check_markov", "error_fairness"]
)
def test_a_covariates_origin_and_unit_change_nothing(name):
    table = people()
    results = [ANALYSES[name](each).tidy() for each in (table, table.assign(m=1_000 * table["m"] + 1_000))]
    np.testing.assert_allclose(*(result[["estimate", "std_error"]] for result in results), rtol=2e-3, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["matched_metrics", "match", "path_effects", "check_markov", "selection_test", "error_fairness"]
)
def test_kinds_are_shown_and_missing_codes_flagged(name):
    table = people()
    table.loc[:5, "m"] = 999999
    result = ANALYSES[name](table.assign(z=np.arange(600) % 3), categorical="z")
    assert (result.columns["z"], result.columns["m"]) == ("categorical", "numeric")
    assert any("999999" in note for note in result.notes)


@pytest.mark.parametrize("name", ["matched_metrics", "match", "path_effects"])
def test_without_overlap_there_is_no_verdict(name):
    table = people()
    apart = table.assign(m=np.random.default_rng(0).random(600) + 5 * (table["a"] == "f"))
    assert set(ANALYSES[name](apart).verdicts.values()) == {"not_estimable"}


def odd_table(rng):
    rows = int(rng.choice([0, 1, 2, 3, 5, 12, 40, 90]))
    table = people(rows, int(rng.integers(1_000)), continuous=rng.random() < 0.5)
    oddities = [
        lambda column: column.where(rng.random(rows) < 0.6),
        lambda column: column.where(np.zeros(rows, dtype=bool)),
        lambda column: column.where(table["a"] == "r"),
        lambda column: column.iloc[np.zeros(rows, dtype=int)].array,
        lambda column: (table["a"] == "r") * 1,
        lambda column: np.arange(rows),
        lambda column: [f"id{row}" for row in range(rows)],
        lambda column: rng.choice(np.array([1, "a", None, 2.5, True], dtype=object), rows),
        lambda column: rng.choice([0, 1e30, -1e-30, np.inf if rng.random() < 0.2 else 1], rows),
        lambda column: pd.date_range("2020-01-01", periods=rows),
        lambda column: column.astype("category"),
    ]
    for name in rng.choice(list(table), rng.integers(3), replace=False):
        table[name] = oddities[rng.integers(len(oddities))](table[name])
    design = {"n": rng.integers(0, 3, rows)}
    return table.assign(**design), [{}, {}, {}, {"counts": "n"}, {"weights": "n"}, {"cluster": "n"}][rng.integers(6)]


def survey_clusters(data):
    survey = pd.DataFrame({"person": data.index, "other": data.index[::-1], "similarity": data["score"]})
    return cf.SurveyClusters(data[["m", "z"]], survey)


SELECTED = "a -> m -> s; s [selected]"
OTHERS = {
    "compare_models": lambda data, **more: cf.compare_models(
        data, protected="a", predictions=["p", "s"], outcome="y", **more
    ),
    "matched_thresholds": lambda data, **more: cf.matched_thresholds(
        data, protected="a", prediction="score", covariates="z", thresholds=[0.5], **more
    ),
    "stage_bias": lambda data, **more: cf.stage_bias(
        data, construct="m", measured="y", predicted="score", features=["a", "z"], **more
    ),
    "selection_analysis": lambda data, **more: cf.selection_analysis(
        "a -> m; z -> s; s [selected]", protected="a", data=data, **more
    ),
    "selection_damage": lambda data, **more: cf.selection_damage(data, protected="a", graph=SELECTED, **more),
    "baseline_models": lambda data, **_: cf.baseline_models(
        data, graph="a -> m -> score", protected="a", outcome="score"
    ),
    "procedural": lambda data, **_: cf.procedural_fairness(
        data, decision="p", inputs=["m", "z"], verified={"m": "score"}
    ),
    "individual": lambda data, **_: cf.individual_fairness(data["score"], np.full((len(data), len(data)), 0.8)),
    "allocate": lambda data, **_: cf.compare_principles(
        data, units=2, principles=[cf.Need("m"), cf.EqualOutcomes("score", "p")], protected="a"
    ),
    "subjective": lambda data, **_: cf.subjective_fairness(
        data["p"], cf.FeatureWeights(data, {"m": 1, "z": 1}), delta=0.8, epsilon=0.5
    ),
    "phelps": lambda data, **more: cf.Phelps.from_data(data, protected="a", signal="z", outcome="y", **more).evaluate(
        [[0, 1], [0, 1]]
    ),
    "survey": lambda data, **_: cf.subjective_fairness(data["p"], survey_clusters(data), delta=0.5, epsilon=0.5),
    "objections": lambda data, **_: cf.explanation_fairness(
        data.assign(person=range(len(data)), objection=data["m"], answer=data["z"], accepted=data["p"])
    ),
    "adapter": lambda data, **_: cf.score_metrics(
        cf.CounterfactualAdapter("{a z} -> m", "a", noise="additive")
        .fit_transform(data[["a", "m", "z"]])
        .assign(a=data["a"]),
        protected="a",
        prediction="m",
    ),
    "fitted_model": lambda data, **more: cf.group_metrics(
        cf.fit_structural_model(data, "a -> m -> p <- z", **more).sample(50), protected="a", prediction="p"
    ),
    "audit": lambda data, **more: cf.audit(
        {"protected": "a", "prediction": "p", "outcome": "y", "graph": "a -> m -> {p y}", **more}, data
    ),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ANALYSES | OTHERS)
def test_odd_tables_give_a_result_or_a_clear_error(name):
    answered = 0
    for seed in range(ODD_TABLES):
        table, options = odd_table(np.random.default_rng(seed))
        try:
            result = (ANALYSES | OTHERS)[name](table, **options)
        except cf.CausalFairError:
            continue
        answered += bool(str(result) and json.dumps(result.to_dict(), allow_nan=False))
    assert answered > ODD_TABLES / 10
