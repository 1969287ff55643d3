"""`by=`: each stratum equals its own analysis, and the pooled terms equal statsmodels' and scipy's."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit
from statsmodels.stats.contingency_tables import StratifiedTable

import causalfair as cf
from benchmarks.calibration import everyday
from tests.helpers import row, value

ROLES = {"protected": "sex", "reference": "M"}
FIGURES = ["estimate", "std_error", "ci_low", "ci_high", "p_value"]
ANALYSES = {
    "decisions": lambda data, **more: cf.group_metrics(data, prediction="hired", outcome="good", **ROLES, **more),
    "numbers": lambda data, **more: cf.score_metrics(data, prediction="pay", scale="log", **ROLES, **more),
    "matched": lambda data, **more: cf.matched_metrics(data, prediction="hired", covariates="x", **ROLES, **more),
    "errors": lambda data, **more: cf.matched_metrics(
        data, prediction="hired", outcome="good", covariates="x", **ROLES, **more
    ),
    "adjusted": lambda data, **more: cf.adjusted_gap(data, column="pay", covariates="x", **ROLES, **more),
    "logit": lambda data, **more: cf.adjusted_gap(data, column="hired", covariates="x", **ROLES, **more),
}


def applicants(rows=600, jobs=3, gap=0.0, seed=0):
    """Women apply to the jobs that hire least and pay least."""
    rng = np.random.default_rng(seed)
    job, x = rng.integers(0, jobs, rows), rng.integers(0, 4, rows)
    woman = rng.random(rows) < 0.75 - 0.5 * job / (jobs - 1)
    merit = 2 * job / (jobs - 1) + 0.2 * x + gap * woman
    table = pd.DataFrame({"sex": np.where(woman, "F", "M"), "job": job, "x": x, "good": rng.random(rows) < 0.5})
    table["hired"] = rng.random(rows) < expit(merit - 1.5)
    return table.assign(pay=40_000 * np.exp(0.1 * merit + rng.normal(0, 0.05, rows)), w=rng.uniform(0.5, 2, rows))


def two_by_two(table):
    tables = np.zeros((2, 2, table["job"].max() + 1))
    np.add.at(tables, ((table["sex"] == "M") * 1, 1 - table["hired"], table["job"]), 1)
    return tables


def counted(*tables):
    """Each stratum as women hired and not, then men hired and not."""
    cells = [("F", 1), ("F", 0), ("M", 1), ("M", 0)]
    rows = [(job, *cell, n) for job, own in enumerate(tables) for cell, n in zip(cells, own, strict=True)]
    return pd.DataFrame(rows, columns=["job", "sex", "hired", "n"])


def by_job(table, **more):
    return cf.group_metrics(table, prediction="hired", by="job", **ROLES, **more)


@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.parametrize("weights", [None, "w"])
def test_a_stratum_equals_its_own_analysis_and_the_overall_terms_stay(name, weights):
    table, analyse = applicants(), ANALYSES[name]
    result = analyse(table, by="job", weights=weights)
    stratum = result.strata.query("stratum == 1 and term != 'impact_ratio'").set_index(["term", "group"])
    alone = analyse(table[table["job"] == 1], weights=weights).tidy().set_index(["term", "group"])
    np.testing.assert_allclose(stratum[FIGURES], alone.loc[stratum.index, FIGURES], rtol=1e-6, atol=1e-9)
    overall = analyse(table, weights=weights)
    assert result.verdicts.keys() - overall.verdicts.keys() == {"pooled_parity", "stratum_parity"}
    np.testing.assert_allclose(result.tidy()["estimate"][: len(overall.tidy())], overall.tidy()["estimate"])
    with pytest.raises(cf.DataError, match="by="):
        _ = overall.strata


@pytest.mark.parametrize("name", ANALYSES)
def test_a_gap_that_the_choice_of_job_makes_is_pooled_away(name):
    result = ANALYSES[name](applicants(3_000), by="job")
    assert next(iter(result.verdicts.values())) == "violated"
    assert "violated" not in (result.verdicts["pooled_parity"], result.verdicts["stratum_parity"])


@pytest.mark.parametrize("name", ANALYSES)
def test_a_stratum_without_overlap_is_not_estimable_by_itself(name):
    table = applicants(1_500, gap=-2)
    table = pd.concat([table, table[table["sex"] == "F"].head(9).assign(job=np.nan), table.head(1).assign(job=7)])
    result = ANALYSES[name](table, by="job")
    verdicts = result.strata.dropna(subset="verdict").groupby("stratum", sort=False)["verdict"].first()
    assert verdicts[["(blank)", 7]].tolist() == ["not_estimable"] * 2
    assert result.verdicts["pooled_parity"] == result.verdicts["stratum_parity"] == "violated"


def test_the_regulators_tests_equal_statsmodels_and_scipy():
    table = applicants(900, 6, gap=-0.5)
    result, tables = by_job(table), two_by_two(table)
    peer = StratifiedTable(tables)
    odds = row(result, "odds_ratio")
    assert odds[["estimate", "ci_low", "ci_high"]].tolist() == pytest.approx(
        [peer.oddsratio_pooled, *peer.oddsratio_pooled_confint()]
    )
    for term, test in (("mantel_haenszel", peer.test_null_odds()), ("breslow_day", peer.test_equal_odds())):
        assert row(result, term)[["estimate", "p_value"]].tolist() == pytest.approx([test.statistic, test.pvalue])
    assert row(result, "pooled_gap")["p_value"] == pytest.approx(peer.test_null_odds().pvalue)
    assert value(result, "standard_deviations") == pytest.approx(-np.sqrt(peer.test_null_odds().statistic))
    assert value(result, "pooled_gap") == pytest.approx(
        smf.ols("I(1 * hired) ~ I(1 * (sex == 'F')) + C(job)", table).fit().params.iloc[-1]
    )
    gaps, each = result.strata.query("term == 'selection_rate_gap'"), tables.transpose(2, 0, 1)
    assert gaps["p_value"].tolist() == pytest.approx([stats.fisher_exact(own).pvalue for own in each])
    tests = [stats.chi2_contingency(own, correction=False) for own in each]
    assert np.square(gaps["standard_deviations"]).tolist() == pytest.approx([test.statistic for test in tests])
    assert gaps["shortfall"].tolist() == pytest.approx([test.expected_freq[0, 0] for test in tests] - tables[0, 0])
    assert value(result, "shortfall") == pytest.approx(gaps["shortfall"].sum())
    assert value(by_job(table, favourable=False), "shortfall") == pytest.approx(-gaps["shortfall"].sum())


def test_berkeley():
    data = cf.load_dataset("berkeley")
    result = cf.group_metrics(data, protected="gender", prediction="admitted", counts="count", by="department")
    assert 1 / value(result, "odds_ratio") == pytest.approx(0.9047, abs=1e-4)
    assert value(result, "breslow_day") == pytest.approx(18.826, abs=1e-3)
    assert result.reasons["stratum_parity"].startswith("Where department is A")
    assert (result.verdicts["pooled_parity"], len(result.remarks)) == ("inconclusive", 2)


def test_under_weights_the_odds_ratio_keeps_its_error_and_the_plain_tests_are_refused():
    table = applicants(3_000, 6, gap=-0.5)
    plain, weighted = by_job(table), by_job(table.assign(w=3.0), weights="w")
    assert row(weighted, "odds_ratio")[FIGURES[:4]].tolist() == pytest.approx(
        row(plain, "odds_ratio")[FIGURES[:4]].tolist(), rel=0.02
    )
    assert np.isnan(value(weighted, "mantel_haenszel"))
    copies = by_job(pd.concat([table.reset_index()] * 4), cluster="index")
    for term in ("odds_ratio", "pooled_gap"):
        assert row(copies, term)["std_error"] == pytest.approx(row(plain, term)["std_error"], rel=0.02)
    pd.testing.assert_series_equal(copies.strata["ci_low"], plain.strata["ci_low"])


def test_pooled_pay_is_the_regression_with_a_dummy_for_each_stratum():
    table = applicants(2_000, 40, gap=-0.3)
    model = smf.ols("np.log(pay) ~ C(job) + I(1 * (sex == 'F'))", table).fit(cov_type="HC1")
    result = ANALYSES["numbers"](table, by="job")
    assert value(result, "pooled_gap") == pytest.approx(model.params.iloc[-1])
    assert row(result, "pooled_gap")["std_error"] == pytest.approx(model.bse.iloc[-1], rel=0.01)
    assert value(result, "pooled_gap_percent") == pytest.approx(100 * np.expm1(model.params.iloc[-1]))


def test_a_pass_needs_every_stratum_at_its_own_level_of_pay():
    noise, sex = np.repeat(np.linspace(0.98, 1.02, 200), 2), ["F", "M"] * 200
    grades = [pd.DataFrame({"sex": sex, "grade": pay, "pay": pay * noise}) for pay in (10_000, 60_000, 90_000, 120_000)]
    table = pd.concat(grades, ignore_index=True)

    def verdicts(table):
        found = cf.score_metrics(table, prediction="pay", by="grade", **ROLES).verdicts
        return found["pooled_parity"], found["stratum_parity"]

    assert verdicts(table) == ("satisfied", "satisfied")
    assert verdicts(pd.concat([table, table.head(4).assign(grade=1)])) == ("satisfied", "inconclusive")
    table.loc[(table["sex"] == "F") & (table["grade"] == 10_000), "pay"] *= 0.95
    assert verdicts(table) == ("satisfied", "violated")


@pytest.mark.parametrize("name", ["decisions", "numbers", "matched", "adjusted"])
@pytest.mark.parametrize("blank", [["hired", "pay"], ["sex"]])
def test_a_stratum_that_is_blank_for_the_focal_group_stands_in_the_way_of_a_pass(name, blank):
    cells = {"job": range(3), "sex": "FM", "x": range(2), "hired": [0.0, 1.0], "good": [0, 1], "pay": [99.0, 100, 101]}
    table = pd.DataFrame(product(*cells.values()), columns=list(cells)).assign(n=2_000)
    assert ANALYSES[name](table, by="job", counts="n").verdicts["stratum_parity"] == "satisfied"
    table.loc[(table["job"] == 0) & (table["sex"] == "F"), blank] = None
    assert ANALYSES[name](table, by="job", counts="n").verdicts["stratum_parity"] == "inconclusive"


def test_small_requisitions_are_pooled_with_the_power_of_mantel_and_haenszel():
    assert sum(everyday.requisitions(seed)["power lost"] for seed in range(15)) <= 0


def test_two_hundred_identical_strata_are_seldom_accused():
    runs = [everyday.identical_strata("decisions", 200, 100, seed) for seed in range(20)]
    assert sum(run["a stratum accused"] for run in runs) <= 1


def test_a_few_people_without_spread_accuse_no_stratum_among_many():
    table = pd.DataFrame({"job": np.repeat(range(50), 10), "sex": ["F", "M"] * 250, "rating": [2, 2, 3, 3, 3] * 100})
    table.loc[:9, "rating"] = [2, 3] * 5
    assert cf.score_metrics(table, prediction="rating", by="job", **ROLES).verdicts["stratum_parity"] != "violated"


def test_awkward_strata_give_no_false_verdict():
    assert by_job(counted((1, 2, 3, 97)), counts="n").verdicts["pooled_parity"] == "inconclusive"
    assert by_job(counted((0, 9, 0, 9), (9, 0, 9, 0)), counts="n").verdicts["pooled_parity"] == "inconclusive"
    assert set(by_job(counted((5, 5, 0, 0), (0, 0, 5, 5)), counts="n").strata["verdict"].dropna()) == {"not_estimable"}
    one_sided = by_job(counted(*[(0, 3, 1, 2)] * 12), counts="n")
    assert (one_sided.verdicts["pooled_parity"], np.isnan(value(one_sided, "odds_ratio"))) == ("violated", True)
    opposite = by_job(counted((30, 10, 10, 30), (10, 30, 30, 10)), counts="n")
    assert [value(opposite, "odds_ratio"), value(opposite, "breslow_day")] == pytest.approx([1, 40], rel=1e-4)
    fair = counted(*[(20_000,) * 4] * 2)
    assert by_job(fair, counts="n").verdicts["stratum_parity"] == "satisfied"
    blank = pd.concat([fair, pd.DataFrame([{"job": 0, "sex": "F", "n": 4_000}])])
    assert by_job(blank, counts="n").verdicts["stratum_parity"] == "inconclusive"


@pytest.mark.parametrize(("min_group", "shown"), [(1, True), (5, False)])
def test_a_report_withholds_small_strata(min_group, shown):
    table = counted((50, 50, 50, 50), (4, 0, 0, 300), (1, 0, 0, 0)).replace({"job": {0: "big", 1: "thin", 2: "lone"}})
    audit = cf.audit({"prediction": "hired", "counts": "n", "by": "job", "min_group": min_group, **ROLES}, table)
    assert audit.verdicts["group_metrics.stratum_parity"] == "violated"
    text = json.dumps(audit.to_dict())
    assert ("big" in text, "is thin" in text, '"thin"' in text, "lone" in text) == (True, shown, shown, False)


def test_the_audits_by_leaves_that_of_path_effects_alone():
    spec = {"prediction": "hired", "graph": "sex -> job -> hired; sex -> hired", "by": "x", **ROLES}
    results = cf.audit(spec | {"path_effects": {"by": "job"}}, applicants()).results
    assert [results[name].settings["by"] for name in ("matched_metrics", "path_effects_by")] == ["x", "job"]


@pytest.mark.parametrize("by", ["sex", "hired", ["job", "x"], "jbo"])
def test_a_wrong_by_is_refused(by):
    with pytest.raises(cf.DataError):
        cf.group_metrics(applicants(50), prediction="hired", by=by, **ROLES)


@pytest.mark.parametrize("table", [(2, 18, 15, 25), (0, 7, 5, 5), (3, 3, 3, 3), (40, 9_000, 700, 90_000), (1, 0, 0, 1)])
def test_a_gap_in_rates_has_fishers_test(table):
    result = cf.group_metrics(counted(table), prediction="hired", counts="n", **ROLES)
    expected = stats.fisher_exact(np.reshape(table, (2, 2))).pvalue
    assert row(result, "selection_rate_gap")["p_value"] == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_nothing_is_violated_beside_a_p_value_above_alpha(options):
    seen = set()
    for women, men in [(women, men) for women in range(4) for men in range(6, 20)]:
        table = counted((women, 20 - women, men, 40 - men)).assign(w=[1, 1.01, 1, 1.01])
        result = cf.group_metrics(table, prediction="hired", counts="n", **ROLES, **options)
        seen.add(("violated" in result.verdicts.values(), row(result, "selection_rate_gap")["p_value"] <= 0.05))
    assert (True, True) in seen
    assert (True, False) not in seen
