"""Logarithms, bands, decisions with several labels, and intersections that nobody is in."""

import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import causalfair as cf
from causalfair.inputs.tables import load_table
from tests.analyses import ANALYSES, people
from tests.helpers import assert_same_estimates, row, value

ROLES = {"protected": "sex", "reference": "M"}
NUMBERS = {
    "mean_gap": lambda data, column, **more: cf.score_metrics(data, prediction=column, **ROLES, **more),
    "gap": lambda data, column, **more: cf.match(data, exact="grade", **ROLES).effect(column, **more),
    "raw_gap": lambda data, column, **more: cf.adjusted_gap(data, column=column, covariates="grade", **ROLES, **more),
}


def payroll():
    """Each woman earns 0.9 times what one man in her grade does."""
    men = pd.DataFrame({"sex": "M", "grade": np.arange(300) % 3, "age": np.arange(300) / 6 + 20})
    men["pay"] = 40_000 * np.exp(0.5 * men["grade"] + 0.1 * np.sin(np.arange(300)))
    table = pd.concat([men, men.assign(sex="F", pay=0.9 * men["pay"])], ignore_index=True)
    return table.assign(log_pay=np.log(table["pay"]), change=table["pay"] - 40_000)


@pytest.mark.parametrize("term", NUMBERS)
def test_on_logarithms_a_percent_is_the_exponential_of_the_gap(term):
    analyse = NUMBERS[term]
    result = analyse(payroll(), "pay", scale="log")
    gap, percent = row(result, term), row(result, f"{term}_percent")
    assert [gap["estimate"], percent["estimate"]] == pytest.approx([np.log(0.9), -10])
    assert percent[["ci_low", "p_value"]].tolist() == pytest.approx([100 * np.expm1(gap["ci_low"]), gap["p_value"]])
    assert result.settings["tolerance"] == 0.02
    assert "-10.0%" in result.remarks[0]
    assert_same_estimates(result, analyse(payroll(), "log_pay", scale="logged"))
    assert analyse(payroll().eval("pay = pay / 30_000"), "pay", scale="log").settings["tolerance"] == 0.02


@pytest.mark.parametrize("term", NUMBERS)
@pytest.mark.parametrize("name", ["log_pay", "logPay", "lwage", "ln(pay)", "change"])
def test_logarithms_and_negative_values_get_no_other_percent(term, name):
    table = payroll() if name == "change" else payroll().rename(columns={"log_pay": name})
    found = NUMBERS[term](table, name).tidy()
    assert found["estimate"].isna().tolist() == found["term"].str.endswith("percent").tolist()


def test_a_name_that_only_starts_like_a_logarithm_keeps_its_percent():
    result = NUMBERS["mean_gap"](payroll().rename(columns={"pay": "logins"}), "logins")
    assert value(result, "mean_gap_percent") == pytest.approx(-10)


@pytest.mark.parametrize("term", NUMBERS)
@pytest.mark.parametrize(
    ("column", "scale", "message"),
    [
        ("change", "log", "0 or less"),
        ("pay", "logged", "natural"),
        ("pay", "ln", "not known"),
        ("high", "log", "yes or no"),
    ],
)
def test_a_wrong_scale_is_refused(term, column, scale, message):
    with pytest.raises(cf.DataError, match=message):
        NUMBERS[term](payroll().eval("high = pay > 50_000"), column, scale=scale)


def test_an_audit_passes_the_scale_to_each_analysis_of_the_number():
    spec = {"outcome": "pay", "covariates": "grade", "scale": "log", "adjusted_gap": {}, **ROLES}
    results = cf.audit(spec, payroll()).results
    percents = [value(results[name], "gap_percent") for name in ("match", "adjusted_gap")]
    assert [*percents, value(results["score_metrics"], "mean_gap_percent")] == pytest.approx([-10] * 3)


@pytest.mark.parametrize("frame", [pd.DataFrame, duckdb.from_df, lambda table: pl.from_pandas(table).lazy()])
@pytest.mark.parametrize("edges", [[40, 55.5], ["40", "55.5"]])
def test_an_edge_starts_its_band_in_every_engine(frame, edges):
    table = pd.DataFrame({"age": [18, 39.99, 40, 40, 55.4, 55.5, 99, np.nan]})
    found = load_table(frame(table), ["age"], bands={"age": edges})
    assert found["age"].codes()[1] == ["under 40", "40 to under 55.5", "55.5 or over", None]
    assert found.counts.tolist() == [2, 3, 2, 1]
    assert load_table(frame(table), ["age"], bands={"age": edges}, missing={"age": 99}).counts.tolist() == [2, 3, 1, 2]


def test_an_engine_counts_the_bands_itself(monkeypatch):
    monkeypatch.setattr("causalfair.inputs.tables.frames.MAX_COLLECTED_ROWS", 10)
    assert load_table(duckdb.from_df(payroll()), ["age"], bands={"age": 40}).counts.tolist() == [240, 360]


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_dates_fall_in_bands(zone):
    days = pd.DataFrame({"day": pd.to_datetime(["2024-03-31 23:00", "2024-04-01 00:00"]).tz_localize(zone)})
    assert load_table(days, ["day"], bands={"day": "2024-04-01"})["day"].codes()[1] == [
        "before 2024-04-01",
        "2024-04-01 or later",
    ]


@pytest.mark.parametrize("name", ANALYSES)
def test_every_analysis_takes_bands_as_it_would_their_labels(name):
    table = people(300)
    table["z"] = np.where(table["z"] == "north", 20, 60) + np.arange(300) % 9
    labels = table.assign(z=np.where(table["z"] < 40, "under 40", "40 or over"))
    banded = ANALYSES[name](table, bands={"z": [40]})
    assert_same_estimates(banded, ANALYSES[name](labels, ordered={"z": ["under 40", "40 or over"]}))


@pytest.mark.parametrize(
    "bands",
    [{"age": [50, 40]}, {"age": []}, {"age": ["old"]}, {"age": "2024-01-01"}, {"sex": 1}, {"pay": 1}, {"ag": 1}],
)
def test_wrong_bands_are_refused(bands):
    with pytest.raises(cf.DataError):
        cf.score_metrics(payroll(), protected=["sex", "age"], prediction="pay", bands=bands)


def test_a_report_withholds_a_band_of_few_people():
    spec = {"protected": "age", "outcome": "pay", "bands": {"age": [40, 69.7]}}
    assert "69.7 or over" not in json.dumps(cf.audit(spec, payroll()).to_dict()["results"])


def loans(women):
    return pd.DataFrame({"sex": list("FFFMMM"), "said": ["approve", "refer", "deny"] * 2, "n": [*women, 6e4, 2e4, 2e4]})


def test_several_labels_are_judged_jointly():
    roles = {"prediction": "said", "counts": "n", **ROLES}
    unequal = loans([6e4, 1e4, 3e4])
    assert cf.group_metrics(unequal, positive=["approve"], **roles).verdicts["demographic_parity"] == "satisfied"
    result = cf.group_metrics(unequal, **roles)
    assert dict(result.verdicts) == {"demographic_parity": "violated"}
    assert [value(result, f"gap in rate of {label}") for label in ("approve", "refer")] == pytest.approx([0, -0.1])
    assert cf.group_metrics(loans([6e4, 2e4, 2e4]), **roles).verdicts["demographic_parity"] == "satisfied"
    assert cf.audit(roles, unequal).verdicts == {"group_metrics.demographic_parity": "violated"}
    # One label alone would show this gap, but not one among three.
    assert (
        cf.group_metrics(loans([50, 30, 20]), positive=["refer"], **roles).verdicts["demographic_parity"] == "violated"
    )
    assert cf.group_metrics(loans([51, 29, 20]), **roles).verdicts["demographic_parity"] == "inconclusive"
    with pytest.raises(cf.DataError, match="positive="):
        cf.group_metrics(unequal.assign(job=1), by="job", **roles)
    with pytest.raises(cf.DataError, match="favourable="):
        cf.group_metrics(unequal, favourable=False, **roles)
    with pytest.raises(cf.DataError, match=r"\['approve'\]"):
        cf.group_metrics(unequal, positive="approve", **roles)


def test_an_empty_intersection_is_listed_and_moves_no_verdict():
    table = pd.DataFrame({"sex": list("FMMM"), "race": ["a", "a", "b", "Unknown"], "n": [5e4, 5e4, 5e4, 1]})
    table = pd.concat([table.assign(hired=0), table.assign(hired=1)])
    roles = {"protected": ["sex", "race"], "prediction": "hired", "counts": "n"}
    result = cf.group_metrics(table, **roles)
    assert row(result, "selection_rate", ("F", "b"))["count"] == 0
    assert set(result.verdicts.values()) == {"satisfied"}
    listed = cf.impact_tables(table, **roles).details["By sex and race"]
    assert (listed["count"].tolist(), listed["group"].iloc[-1]) == ([100_000] * 3 + [0], ("F", "b"))
