"""The regression equals statsmodels', its verdict needs the matched check, and the remedy closes its gap."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration import everyday
from tests.helpers import assert_same_estimates, expand, row, value

COVARIATES = ["job", "site", "years"]
ROLES = {"protected": "sex", "reference": "M", "covariates": COVARIATES}
FORMULA = "~ C(sex, Treatment('M')) + C(job, Treatment('j0')) + C(site, Treatment('north')) + years"


def staff(rows=900, gap=-0.05, seed=0, sexes="FM"):
    rng = np.random.default_rng(seed)
    job = rng.choice(12, rows, p=np.append(0.23, [0.07] * 11))
    sex = np.where(rng.random(rows) < 0.4 + 0.02 * job, "M", rng.choice(list(sexes.replace("M", "")), rows))
    table = pd.DataFrame({"sex": sex, "job": [f"j{each}" for each in job], "years": rng.gamma(3, 3, rows)})
    table["site"] = rng.choice(["north", "south", "west"], rows, p=[0.5, 0.3, 0.2])
    merit = 0.05 * job + 0.01 * table["years"] + 0.03 * (table["site"] == "west") + gap * (sex != "M")
    table["pay"] = 40_000 * np.exp(merit + rng.normal(0, 0.05, rows))
    table["promoted"] = (rng.random(rows) < expit(6 * merit - 2)) * 1
    return table.assign(team=rng.integers(0, 60, rows), weight=rng.uniform(0.5, 2, rows))


def assert_same_coefficients(result, model):
    names = model.params.index.str.replace(r"C\((\w+).*\[T\.(.*)\]", r"\1 is \2", regex=True).str.replace("Int", "int")
    found = result.coefficients.set_index("term")
    assert sorted(found.index) == sorted(names)
    np.testing.assert_allclose(found["estimate"][names], model.params, rtol=1e-5)
    np.testing.assert_allclose(found["std_error"][names], model.bse, rtol=1e-5)
    np.testing.assert_allclose(found["p_value"][names], model.pvalues, atol=1e-5)


@pytest.mark.parametrize("design", ["plain", "weights", "clusters", "three groups"])
def test_least_squares_equals_statsmodels(design):
    table = staff(sexes="FMX" if design == "three groups" else "FM")
    options = {"weights": {"weights": "weight"}, "clusters": {"cluster": "team"}}.get(design, {})
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": table["team"]}} if "cluster" in options else {}
    weights = table["weight"] if "weights" in options else 1.0
    model = smf.wls("np.log(pay)" + FORMULA, table, weights=weights).fit(**({"cov_type": "HC1"} | errors))
    result = cf.adjusted_gap(table, column="pay", scale="log", **ROLES, **options)
    assert_same_coefficients(result, model)
    gap, term = row(result, "gap", "F"), "C(sex, Treatment('M'))[T.F]"
    assert gap["estimate"] == pytest.approx(model.params[term])
    assert gap["std_error"] == pytest.approx(model.bse[term])
    assert value(result, "gap_percent", "F") == pytest.approx(100 * np.expm1(model.params[term]))
    assert [result.fit["r2"], result.fit["adjusted_r2"]] == pytest.approx([model.rsquared, model.rsquared_adj])
    assert result.verdicts["adjusted_parity"] == "violated"


def test_the_logit_equals_statsmodels_and_its_gap_is_the_effect_on_the_focal_group():
    table = staff()
    model = smf.logit("promoted" + FORMULA, table).fit(cov_type="HC0", disp=False)
    result = cf.adjusted_gap(table, column="promoted", **ROLES)
    assert_same_coefficients(result, model)
    odds = row(result, "odds_ratio")
    assert odds["estimate"] == pytest.approx(np.exp(model.params.iloc[1]), rel=1e-5)
    assert [odds["ci_low"], odds["ci_high"]] == pytest.approx(np.exp(model.conf_int().iloc[1]).tolist(), rel=0.01)
    assert result.fit["pseudo_r2"] == pytest.approx(model.prsquared)

    own = model.model.exog[table["sex"] == "F"]
    as_men = own * (np.arange(own.shape[1]) != 1)
    first, second = expit(own @ model.params), expit(as_men @ model.params)
    slopes = (first * (1 - first) @ own - second * (1 - second) @ as_men) / len(own)
    assert value(result, "gap") == pytest.approx(np.mean(first - second), rel=1e-5)
    assert row(result, "gap")["std_error"] == pytest.approx(np.sqrt(slopes @ model.cov_params() @ slopes), rel=0.005)


def test_the_check_is_the_matched_effect():
    table = staff()
    matched = row(cf.match(table, **ROLES).effect("pay"), "gap")
    check = row(cf.adjusted_gap(table, column="pay", **ROLES), "matched_gap")
    assert [check[name] for name in ("estimate", "ci_low")] == pytest.approx([matched["estimate"], matched["ci_low"]])


def test_a_blind_curve_is_not_accused_and_the_form_is_named():
    rng = np.random.default_rng(0)
    woman = rng.random(3_000) < 0.4
    years = rng.normal(0, np.where(woman, 0.5, 1))
    table = pd.DataFrame({"woman": woman, "years": years, "pay": 50 + 5 * years**2 + rng.normal(size=3_000)})
    result = cf.adjusted_gap(table, protected="woman", column="pay", covariates="years")
    assert row(result, "gap")["ci_high"] < -3
    assert result.verdicts["adjusted_parity"] == "inconclusive"
    assert "the regression's form that makes this gap" in result.reasons["adjusted_parity"]
    hidden = table.assign(pay=table["pay"] - value(result, "gap") * woman)
    result = cf.adjusted_gap(hidden, protected="woman", column="pay", covariates="years")
    assert result.verdicts["adjusted_parity"] == "inconclusive"
    assert "form hides a gap" in result.reasons["adjusted_parity"]


def test_a_fair_payroll_passes_unless_blanks_could_move_it():
    table = staff(4_000, gap=0)
    assert cf.adjusted_gap(table, column="pay", scale="log", **ROLES).verdicts["adjusted_parity"] == "satisfied"
    table.loc[table.index[table["sex"] == "F"][:300], "pay"] = np.nan
    result = cf.adjusted_gap(table, column="pay", scale="log", **ROLES)
    assert (result.verdicts["adjusted_parity"], result.rows.excluded) == ("inconclusive", {"blank pay": 300})


def test_groups_that_do_not_overlap_get_no_verdict():
    table = staff()
    apart = table.assign(years=table["years"] + 100 * (table["sex"] == "F"))
    assert cf.adjusted_gap(apart, column="pay", **ROLES).verdicts["adjusted_parity"] == "not_estimable"
    result = cf.adjusted_gap(table.assign(job=table["job"] + table["sex"]), column="pay", **ROLES)
    assert np.isnan(value(result, "gap"))
    with pytest.raises(cf.DataError, match="none to close"):
        result.remedy()


@pytest.mark.parametrize("rule", ["years > 9", "promoted == 1 and sex == 'M'", "years < 0"])
def test_a_logit_that_separates_has_no_odds_ratio(rule):
    table = staff()
    result = cf.adjusted_gap(table.assign(promoted=table.eval(rule)), column="promoted", **ROLES)
    assert np.isnan(value(result, "odds_ratio"))
    assert (result.verdicts["adjusted_parity"] == "violated") == ("sex" in rule)


@pytest.mark.parametrize("label", ["job == 'j3'", "site == 'north'"])
def test_a_label_with_one_answer_leaves_the_odds_ratio_of_the_rest(label):
    table = staff()
    result = cf.adjusted_gap(table.assign(promoted=table["promoted"] * ~table.eval(label)), column="promoted", **ROLES)
    model = smf.logit("promoted ~ I(1 * (sex == 'F')) + job + site + years", table[~table.eval(label)]).fit(disp=False)
    assert value(result, "odds_ratio") == pytest.approx(np.exp(model.params.iloc[-2]), rel=1e-4)


def test_counts_order_units_and_redundant_columns_change_nothing():
    table = staff(300).assign(n=np.arange(300) % 3)
    result = cf.adjusted_gap(table, column="pay", counts="n", **ROLES)
    rows = expand(table).sample(frac=1, random_state=0)
    assert_same_estimates(result, cf.adjusted_gap(rows, column="pay", **ROLES))
    assert_same_estimates(result, cf.adjusted_gap(duckdb.from_df(rows), column="pay", **ROLES))
    rows = rows.assign(pay=rows["pay"] + 1e6, days=rows["years"] * 365 + 1e6, family=rows["job"].str[:2], one=7)
    other = cf.adjusted_gap(rows, column="pay", **ROLES | {"covariates": [*COVARIATES, "days", "family", "one"]})
    assert row(other, "gap")[["estimate", "std_error"]].tolist() == pytest.approx(
        row(result, "gap")[["estimate", "std_error"]].tolist()
    )


def test_a_blank_covariate_drops_no_row():
    table = staff()
    table = table.assign(years=table["years"].mask(table["team"] < 9), site=table["site"].mask(table["team"] > 50))
    filled = table.assign(blank=table["years"].isna()).fillna({"years": 0, "site": "unknown"})
    model = smf.ols(f"pay {FORMULA} + blank", filled).fit()
    assert value(cf.adjusted_gap(table, column="pay", **ROLES), "gap") == pytest.approx(model.params.iloc[1])


def test_people_are_on_the_inputs_index_and_the_reference_groups_terms():
    table = staff().set_axis(np.arange(900)[::-1] // 2).assign(name=[f"person {each}" for each in range(900)])
    table.iloc[0, table.columns.get_loc("pay")] = np.nan
    result = cf.adjusted_gap(table, column="pay", scale="log", id="name", **ROLES)
    model = smf.ols("np.log(pay)" + FORMULA, table.iloc[1:].reset_index()).fit()
    people = result.people
    assert people.index.equals(table.index)
    assert people["name"].tolist() == table["name"].tolist()
    expected = np.exp(model.predict(table.assign(sex="M").iloc[1:].reset_index())).to_numpy()
    np.testing.assert_allclose(people["expected"], [np.nan, *expected])
    np.testing.assert_allclose(people["shortfall"], people["expected"].to_numpy() - table["pay"].to_numpy())
    assert "person" not in json.dumps(result.to_dict())


@pytest.mark.parametrize("scale", ["linear", "log"])
@pytest.mark.parametrize(
    ("gap", "sexes", "favourable"),
    [(-0.05, "FM", True), (0.05, "FM", True), (-0.05, "FMX", True), (0.05, "FMX", False)],
)
def test_the_full_remedy_closes_the_gap_and_harms_nobody(scale, gap, sexes, favourable):
    table = staff(500, gap, sexes=sexes)
    result = cf.adjusted_gap(table, column="pay", scale=scale, favourable=favourable, weights="weight", **ROLES)
    raises = result.remedy()
    assert (raises >= 0).all() if favourable else (raises <= 0).all()
    assert (table["sex"][raises != 0] == "M").all() == (gap > 0 and favourable)
    after = table.assign(pay=table["pay"] + raises)
    model = smf.wls(("np.log(pay)" if scale == "log" else "pay") + FORMULA, after, weights=table["weight"]).fit()
    assert np.abs(model.tvalues.filter(like="sex")).max() < 1e-6


def test_a_budget_goes_first_to_those_furthest_below():
    result = cf.adjusted_gap(staff(), column="pay", **ROLES)
    full, women = result.remedy(), result.people["group"] == "F"
    part = result.remedy(budget=full.sum() / 4)
    assert part.sum() == pytest.approx(full.sum() / 4)
    assert (part <= full).all()
    assert all(result.remedy(budget).sum() <= budget for budget in full.sum() / np.arange(2, 40))
    shortfall = result.people["shortfall"]
    assert shortfall[part > 0].min() > shortfall[women & (part == 0)].max()
    assert (part <= shortfall.clip(lower=0)).all()
    assert result.remedy(budget=1e12).equals(full)
    assert not result.remedy(budget=0).any()
    with pytest.raises(cf.DataError, match="budget=-1"):
        result.remedy(budget=-1)


def test_what_has_no_remedy_says_why():
    table = staff(200).assign(log_pay=lambda table: np.log(table["pay"]))
    for data, options, message in (
        (table, {"column": "promoted"}, "yes or no"),
        (table, {"column": "log_pay", "scale": "logged"}, "scale='log'"),
        (duckdb.from_df(table), {"column": "pay"}, "in memory"),
    ):
        with pytest.raises(cf.DataError, match=message):
            cf.adjusted_gap(data, **options, **ROLES).remedy()


def test_a_report_shows_no_coefficient_of_one_person():
    table = staff(300)
    table.loc[0, ["job", "pay"]] = "chief", 987_654.0
    audit = cf.audit({"outcome": "pay", "adjusted_gap": {}, "only": "adjusted_gap", **ROLES}, table)
    assert "job is chief" in audit.results["adjusted_gap"].coefficients["term"].tolist()
    shown = json.dumps(audit.to_dict())
    assert "job is j1" in shown
    assert "chief" not in shown


@pytest.mark.parametrize("column", ["pay", "promoted"])
@pytest.mark.parametrize("role", [{"covariates": ["job", "years"]}, {"covariates": "years", "by": "job"}])
def test_a_report_shows_no_gap_that_rests_on_the_few_women_in_mens_jobs(column, role):
    table = staff(600)
    table["job"] = np.where(table["sex"] == "M", table["site"], "typist")
    table.loc[table.index[table["sex"] == "F"][:3], ["job", "promoted"]] = [["north", 0], ["north", 1], ["north", 1]]
    audit = cf.audit({**ROLES, **role, "outcome": column, "adjusted_gap": {}, "only": "adjusted_gap"}, table)
    shown = audit.to_dict()["results"]["adjusted_gap"]
    terms = {each["term"] for each in shown["estimates"] if each["estimate"] is not None}
    assert not terms & ({"pooled_gap", "pooled_odds_ratio"} if "by" in role else {"gap", "odds_ratio"})
    if "by" not in role:
        counts = audit.results["adjusted_gap"].coefficients.set_index("term")["count"]
        assert counts["sex is F"] == counts["intercept"] == 3
        assert "sex is F" not in json.dumps(shown)


def test_the_odds_ratio_is_covered_with_a_dummy_for_each_small_requisition():
    rng, requisition, covered = np.random.default_rng(0), np.arange(2_400) // 4, 0
    for _ in range(8):
        woman, level = rng.random(2_400) < 0.5, rng.normal(size=600)[requisition]
        hired = rng.random(2_400) < expit(level - woman)
        table = pd.DataFrame({"sex": np.where(woman, "F", "M"), "req": requisition, "hired": hired})
        result = cf.adjusted_gap(table, column="hired", categorical="req", **ROLES | {"covariates": "req"})
        odds = row(result, "odds_ratio")
        covered += odds["ci_low"] < np.exp(-1) < odds["ci_high"] < 1
    assert covered >= 7
    assert "overstates" in odds["note"]


def test_blind_rules_of_other_forms_are_seldom_accused():
    runs = [everyday.blind_curve(rule, seed) for rule in ("quadratic", "tree", "scorecard") for seed in range(4)]
    assert sum(run["accused"] for run in runs) <= 1
