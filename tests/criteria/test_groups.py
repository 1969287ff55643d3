import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

import causalfair as cf
from tests.helpers import row, value

COMPAS = {"protected": "race", "prediction": "decile_score", "outcome": "two_year_recid", "favourable": False}


def counted(cells, columns=("a", "p", "n")):
    return pd.DataFrame(cells, columns=list(columns))


def test_propublica_table():
    result = cf.group_metrics(cf.load_dataset("compas"), threshold=5, reference="Caucasian", **COMPAS)
    for group, (tn, fp, fn, tp) in {
        "African-American": (990, 805, 532, 1369),
        "Caucasian": (1139, 349, 461, 505),
    }.items():
        rates = [value(result, term, group) for term in ("fpr", "fnr", "ppv", "npv")]
        assert rates == pytest.approx([fp / (fp + tn), fn / (fn + tp), tp / (tp + fp), tn / (tn + fn)])
        limits = row(result, "fpr", group)[["ci_low", "ci_high"]]
        assert list(limits) == pytest.approx(proportion_confint(fp, fp + tn, method="beta"))
    assert result.verdicts["equalized_odds"] == "violated"
    forced = result.details["What unequal base rates force"].set_index("group").loc["African-American"]
    assert forced["forced_fpr_gap"] == pytest.approx((1901 / 1795 - 966 / 1488) * 349 / 966)


def test_exactly_four_fifths_passes_and_a_shortfall_is_counted():
    options = {"protected": "a", "prediction": "p", "counts": "n"}
    exact = cf.group_metrics(counted([("f", 1, 3), ("f", 0, 2), ("m", 1, 3), ("m", 0, 1)]), **options)
    assert not row(exact, "impact_ratio", "f")["below_four_fifths"]
    short = cf.group_metrics(
        counted([("f", 1, 300), ("f", 0, 700), ("m", 1, 500), ("m", 0, 500), ("x", 1, 9)]), **options
    )
    assert list(row(short, "impact_ratio", "f")[["estimate", "shortfall", "compared_with"]]) == [0.6, 100, "m"]
    assert short.verdicts["four_fifths"] == "violated"


ANTI_CLASSIFICATION = {"protected": "a", "prediction": "p", "given": "z", "counts": "n", "anti_classification": True}


def test_opposite_gaps_in_strata_do_not_cancel():
    cells = [(a, z, p, 7000 if (a == z) == p else 3000) for a in (0, 1) for z in (0, 1) for p in (0, 1)]
    result = cf.group_metrics(counted(cells, "azpn"), **ANTI_CLASSIFICATION)
    assert result.verdicts["demographic_parity"] == "satisfied"
    assert result.verdicts["conditional_demographic_parity"] == result.verdicts["anti_classification"] == "violated"
    assert list(result.counter_examples["z"]) == [0, 1]


def test_a_rule_of_the_permissible_trait_satisfies_anti_classification():
    cells = [(a, z, z, 900 if a == z else 100) for a in (0, 1) for z in (0, 1)]
    result = cf.group_metrics(counted(cells, "azpn"), **ANTI_CLASSIFICATION)
    assert (result.verdicts["demographic_parity"], result.verdicts["anti_classification"]) == ("violated", "satisfied")


def test_clustered_and_weighted_errors_agree_with_statsmodels():
    import statsmodels.formula.api as smf

    rng = np.random.default_rng(0)
    site = rng.integers(0, 200, 5000)
    data = pd.DataFrame({"site": site, "a": site % 2, "w": rng.uniform(0.2, 3, 5000)})
    data["p"] = (rng.random(5000) < rng.uniform(0.1, 0.9, 200)[site]) * 1
    fit = smf.wls("p ~ a", data, weights=data["w"]).fit(cov_type="cluster", cov_kwds={"groups": site})
    gap = row(
        cf.group_metrics(data, protected="a", prediction="p", focal=1, weights="w", cluster="site"),
        "selection_rate_gap",
    )
    assert (gap["estimate"], gap["std_error"]) == pytest.approx((fit.params["a"], fit.bse["a"]), rel=0.01)


def test_auc_calibration_and_curves():
    data = cf.load_dataset("compas")
    result, black = cf.score_metrics(data, **COMPAS), data[data["race"] == "African-American"]
    assert value(result, "auc", "African-American") == pytest.approx(
        roc_auc_score(black["two_year_recid"], black["decile_score"])
    )
    calibration = result.details["Calibration"].query("group == 'African-American'")
    assert list(calibration["outcome_rate"]) == pytest.approx(
        list(black.groupby("decile_score")["two_year_recid"].mean())
    )
    curve = result.details["Rates over thresholds"].query("group == 'African-American' and threshold == 5")
    assert curve["fpr"].item() == pytest.approx(805 / 1795)
    assert len(result.plot().lines) == len(result.plot_thresholds(rate="fpr").lines) == 6


def test_numeric_predictions_get_mean_and_error_gaps():
    data = pd.DataFrame({"a": [0, 0, 1, 1] * 50, "p": [9.0, 11, 11, 15] * 50, "y": [9.0, 11, 10, 12] * 50})
    result = cf.score_metrics(data, protected="a", prediction="p", outcome="y", focal=1)
    assert [value(result, term) for term in ("mean_gap", "mean_gap_percent", "mean_error_gap")] == pytest.approx(
        [3, 30, 2]
    )


def test_models_side_by_side():
    data = cf.load_dataset("compas")
    cuts = {"decile_score": 5, "priors_count": 3}
    result = cf.compare_models(data, predictions=list(cuts), threshold=cuts, protected="sex", focal="Female")
    rates = (data["priors_count"] >= 3).groupby(data["sex"]).mean()
    assert value(result, "priors_count: selection_rate_gap") == pytest.approx(rates["Female"] - rates["Male"])


def test_impact_tables_use_the_median_and_count_unknowns():
    data = pd.DataFrame({"sex": ["f", "f", "m", "m", None], "race": list("ababa"), "score": [1.0, 4, 5, 6, 2]})
    result = cf.impact_tables(data, protected=["sex", "race"], prediction="score")
    assert list(result.details) == ["By sex", "By race", "By sex and race"]
    assert list(result.details["By sex"]["rate"]) == [0, 1]
    assert "Unknown sex: 1 person." in result.remarks


def test_a_score_is_not_cleared_by_the_outcomes_of_high_scores_alone():
    rng = np.random.default_rng(0)
    score = rng.random(100_000).round(2)
    table = pd.DataFrame({"a": rng.integers(0, 2, len(score)), "p": score, "y": (rng.random(len(score)) < score) * 1.0})
    roles = {"protected": "a", "prediction": "p", "outcome": "y"}
    assert cf.score_metrics(table, **roles).verdicts["equal_calibration"] == "satisfied"
    result = cf.score_metrics(table.assign(y=table["y"].where(score > 0.4)), **roles)
    assert result.verdicts == {"mean_parity": "satisfied", "equal_calibration": "not_estimable"}
    assert np.isnan(value(result, "auc_gap"))
