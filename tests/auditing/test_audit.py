import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import causalfair as cf
from causalfair.analyses.declaration import audited_analyses
from causalfair.inputs.datasets import NAMES, dataset_folder
from tests.auditing.demos import demo
from tests.helpers import assert_same_estimates, covers, value

ROLES = {"protected": "race", "prediction": "approved", "outcome": "repaid"}
GRAPH = "race -> income -> {approved repaid pay}; race -> {approved pay}"


def test_berkeley():
    results = demo("berkeley").results
    assert value(results["path_effects"], "direct") == pytest.approx(0.070969, abs=1e-6)
    assert "department is A" in results["path_effects_by"].reasons["direct_effect"]


def test_compas_gives_propublicas_table_and_a_smaller_matched_gap():
    audit = demo("compas")
    assert value(audit.results["group_metrics"], "fpr", "African-American") == 805 / 1795
    assert 0.05 < value(audit.results["matched_metrics"], "fpr_gap") < 0.15
    assert audit.verdicts["check_markov.markov"] != "violated"


def test_adults_selection_rule_refutes_ignorability():
    audit = demo("adult")
    assert audit.verdicts["selection_bound.ignorability"] == "violated"
    effects = audit.results["path_effects"].tidy().set_index("term")["estimate"]
    assert -0.03 < effects["direct_at_focal_among_selected"] < -0.01 and effects[["total"]].isna().all()


def test_the_law_school_report_names_the_open_paths_and_what_the_adapted_model_can_claim():
    text = " ".join(str(demo("law_school")).split())
    assert "race -> LSAT score <- noise(LSAT score)" in text
    assert "only demographic parity" in text


@pytest.mark.parametrize("name", NAMES)
def test_every_data_set_has_its_card_and_no_identifiers(name):
    assert "**Terms:**" in (dataset_folder(name) / "README.md").read_text(encoding="utf-8")
    assert not {"name", "first", "last", "dob", "id", "c_case_number"} & set(cf.load_dataset(name))
    cf.CausalGraph.read(dataset_folder(name) / "graph.dag").require_columns(list(cf.load_dataset(name)))


def test_an_audit_equals_its_functions_and_says_what_the_rest_need(loans):
    audit = cf.audit({**ROLES, "covariates": ["income"], "matched_metrics": {"target": "all"}}, loans)
    assert_same_estimates(audit.results["group_metrics"], cf.group_metrics(loans, **ROLES))
    assert_same_estimates(
        audit.results["matched_metrics"], cf.matched_metrics(loans, covariates="income", target="all", **ROLES)
    )
    assert "graph" in audit.skipped["path_effects"]
    assert json.loads(audit.to_json())["version"] == 1


def test_outcomes_of_the_approved_alone_do_not_clear_the_lender(loans):
    table = loans.assign(repaid=loans["repaid"].where(loans["approved"] == 1))
    audit = cf.audit({**ROLES, "graph": GRAPH}, table)
    assert audit.verdicts["matched_metrics.matched_parity"] == audit.verdicts["group_metrics.four_fifths"] == "violated"
    assert audit.verdicts["matched_metrics.equalized_odds"] == "not_estimable"
    assert audit.results["group_metrics"].rows.used == len(loans)


def test_pay_gets_raw_matched_and_path_gaps_in_units_and_percent(loans):
    results = cf.audit({"protected": "race", "outcome": "pay", "graph": GRAPH}, loans).results
    assert covers(results["score_metrics"], "mean_gap", -1_500)
    assert value(results["match"], "gap") == pytest.approx(-500, abs=40)
    assert value(results["match"], "gap_percent") == pytest.approx(-4, abs=0.4)
    assert "mediator" in results["match"].notes[0]
    assert value(results["path_effects"], "observed_gap_percent") < -9


def test_a_score_gets_error_fairness_and_asks_for_a_threshold(loans):
    audit = cf.audit({**ROLES, "prediction": "score", "covariates": "income"}, loans)
    assert "threshold" in audit.skipped["group_metrics"]
    assert audit.verdicts["error_fairness.error_fairness"] == audit.verdicts["match.matched_parity"] == "violated"


def test_an_effect_that_is_not_identified_stops_nothing_else(loans):
    audit = cf.audit({**ROLES, "graph": GRAPH + "; race <-> approved"}, loans)
    assert audit.verdicts["path_effects.direct_effect"] == "not_estimable"
    assert audit.verdicts["group_metrics.demographic_parity"] == "violated"
    assert "race" in audit.to_html()


def test_a_model_supplies_predictions_and_is_audited_counterfactually(loans):
    model = LogisticRegression().fit(loans[["income"]], loans["repaid"])
    audit = cf.audit({"protected": "race", "outcome": "repaid", "graph": "race -> income -> repaid"}, loans, model)
    decided = model.predict(loans[["income"]])[loans["race"] == "black"].mean()
    assert value(audit.results["group_metrics"], "selection_rate", "black") == pytest.approx(decided)
    assert audit.verdicts["counterfactual_fairness.counterfactual_fairness"] == "violated"
    assert value(audit.results["path_effects"], "direct") == 0
    assert "Would the same person" in audit.to_html()


def test_every_analysis_on_request_reaches_the_page(loans):
    table = loans.assign(s=np.random.default_rng(0).random(len(loans)) < loans["score"], other=1 - loans["approved"])
    spec = {**ROLES, "prediction": "score", "threshold": 0.5, "covariates": "income", "given": "income"}
    spec |= {
        "graph": "race -> income -> {s repaid pay}; s [selected]",
        "population_shares": {"black": 0.4, "white": 0.6},
    }
    spec |= {"impact_tables": {}, "matched_thresholds": {"thresholds": [0.3, 0.6]}, "selection_damage": {}}
    spec |= {"compare_models": {"predictions": ["approved", "other"]}, "match": {"column": "pay", "sensitivity": True}}
    spec |= {
        "stage_bias": {"measured": "repaid", "predicted": "score", "features": "race"},
        "baseline_models": {"outcome": "pay"},
    }
    spec |= {
        "adjusted_gap": {},
        "pay_tables": {"pay": "pay"},
        "funnel": {"stages": ["approved", "paid"]},
        "outcome_bounds": {"outcome": "seen"},
        "proxy_gap": {"probabilities": {"black": "chance", "white": "rest"}},
    }
    chance = np.where(loans["race"] == "black", 0.8, 0.1)
    table = table.assign(seen=loans["repaid"].where(loans["approved"] == 1), chance=chance, rest=1 - chance)
    table["paid"] = table["seen"]
    audit = cf.audit(spec, table)
    assert set(audited_analyses()) - set(audit.results) == {"counterfactual_fairness", "instrumental_inequality"}
    assert value(audit.results["match"], "gap") == pytest.approx(-500, abs=40)
    page = audit.to_html()
    assert [name for name in audit.results if f'<section id="{name}"' not in page] == []


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"treshold": 1}, "Did you mean 'threshold'"),
        ({"matched_metrics": {"distanse": "exact"}}, "Did you mean 'distance'"),
        ({"bias_correction": False}, r"\[matched_metrics\]"),
        ({"favourable": "false"}, "boolean"),
        ({"version": 2}, "version 1"),
        ({"covariates": ["Income"]}, "Did you mean 'income'"),
        ({"graph": "race -> wealth -> approved"}, "wealth"),
        ({"protected": "case"}, "at most 500"),
    ],
)
def test_a_faulty_spec_is_named(loans, extra, message):
    with pytest.raises(cf.CausalFairError, match=message):
        cf.audit(ROLES | extra, loans)
