"""One awkward table gives one audit through every reader and engine, and odd columns are taken for what they are."""

import decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import causalfair as cf
from causalfair.inputs.files import reading
from causalfair.inputs.tables import load_table
from tests.helpers import assert_same_estimates, value

GRADES = ["low", "mid", "high"]
SPEC = {
    "protected": "Group",
    "prediction": "credit.score",
    "threshold": 0.5,
    "covariates": ["start", "end", "group", 'the "zip"'],
    "exact": "^batch$",
    "distance": "standardized",
    "ordered": {"group": GRADES},
    "only": ["group_metrics", "matched_metrics"],
}


def awkward(rows=240):
    rng = np.random.default_rng(0)
    start, end = (pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D") for days in rng.integers(0, 3_000, (2, rows)))
    table = pd.DataFrame(
        {
            "Group": rng.choice(["Ålesund", "Bodø"], rows),
            "group": rng.choice(GRADES, rows),
            "credit.score": rng.random(rows).round(4),
            'the "zip"': rng.choice(["0150", "150", "9008"], rows),
            "^batch$": rng.integers(0, 2, rows) + 9_007_199_254_740_995,
            "start": start,
            "end": end,
        }
    )
    blank = ["Group", "credit.score", "start"]
    return table.assign(**table[blank].mask(rng.random((rows, 3)) < 0.03))


def spelt(table):
    return table.assign(start=table["start"].dt.strftime("%d/%m/%Y"), end=table["end"].dt.strftime("%b %d, %Y"))


def with_days(table):
    arrow = pa.Table.from_pandas(table, preserve_index=False).replace_schema_metadata()
    return arrow.set_column(5, "start", arrow["start"].cast(pa.date32()))


def with_text_ids(table):
    """For formats whose only numbers are floats."""
    return table.astype({"^batch$": str})


def assert_same_audit(audit, expected):
    for name, result in expected.results.items():
        assert_same_estimates(audit.results[name], result)
        assert (audit.results[name].rows, audit.results[name].columns) == (result.rows, result.columns)


@pytest.fixture(scope="module")
def expected():
    audit = cf.audit(SPEC, awkward())
    kinds = audit.results["matched_metrics"].columns
    assert [kinds[name] for name in SPEC["covariates"]] == ["numeric", "numeric", "ordered", "categorical"]
    return audit


FRAMES = {
    "dates as text": spelt,
    "dates as objects": lambda table: table.assign(start=table["start"].dt.date),
    "pandas on Arrow": lambda table: with_days(table).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": with_days,
    "polars": lambda table: pl.from_arrow(with_days(table)),
    "lazy polars": lambda table: pl.from_arrow(with_days(table)).lazy(),
}
WRITERS = {
    "t.csv": lambda table, path: spelt(table).to_csv(path, index=False),
    "german.csv.gz": lambda table, path: table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "t.xlsx": lambda table, path: with_text_ids(table).to_excel(path, index=False),
    "t.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.parquet": lambda table, path: pq.write_table(with_days(table), path),
    "t.feather": lambda table, path: table.to_feather(path),
}


@pytest.mark.parametrize("name", FRAMES)
def test_every_frame(expected, name):
    assert_same_audit(cf.audit(SPEC, FRAMES[name](awkward())), expected)


@pytest.mark.parametrize("large_bytes", [1 << 30, 0], ids=["small", "large"])
@pytest.mark.parametrize("name", WRITERS)
def test_every_file(expected, tmp_path, monkeypatch, name, large_bytes):
    monkeypatch.setattr(reading, "LARGE_BYTES", large_bytes)
    WRITERS[name](awkward(), tmp_path / name)
    assert_same_audit(cf.audit(SPEC, tmp_path / name), expected)


@pytest.mark.parametrize(("ending", "writer"), [("dta", "dta"), ("sav", "sav"), ("xpt", "xport")])
def test_statistical_packages_which_allow_only_plain_names(expected, tmp_path, ending, writer):
    table, path = with_text_ids(awkward()), tmp_path / f"t.{ending}"
    plain = table.set_axis([f"v{place}" for place in range(table.shape[1])], axis="columns")
    getattr(pyreadstat, f"write_{writer}")(plain.astype({"v0": object}), str(path))
    assert_same_audit(cf.audit(SPEC, cf.read_table(path).set_axis(table.columns, axis="columns")), expected)


def test_spark(expected, spark, tmp_path):
    table = with_days(awkward().astype({"end": "datetime64[us]"}))
    pq.write_table(table.rename_columns(list("abcdefg")), tmp_path / "t.parquet")
    frame = spark.read.parquet(str(tmp_path / "t.parquet")).toDF(*table.column_names)
    assert_same_audit(cf.audit(SPEC, frame), expected)


def test_orders_durations_and_decimals_are_as_in_pandas(tmp_path):
    table = pd.DataFrame(
        {
            "grade": pd.Categorical(["high", "low", "mid"], GRADES, ordered=True),
            "site": pd.Categorical(["b", "c", "a"]),
            "wait": pd.to_timedelta([36, None, 12], "h"),
            "pay": [decimal.Decimal(text) for text in ("0.10", "2.35", "7.00")],
        }
    )
    (tmp_path / "folder").mkdir()
    table.to_parquet(tmp_path / "folder/t.parquet")
    table.to_feather(tmp_path / "t.feather")
    files = [cf.open_table(tmp_path / name) for name in ("folder", "folder/t.parquet", "t.feather")]
    for data in (table, pa.Table.from_pandas(table), *files):
        found = load_table(data, list(table))
        assert [column.kind for column in found.columns.values()] == ["ordered", "categorical", "numeric", "numeric"]
        assert found["grade"].levels == tuple(GRADES)
        np.testing.assert_array_equal([found["wait"].values, found["pay"].values], [[np.nan, 0.5, 1.5], [2.35, 7, 0.1]])
    enums = pl.DataFrame({"site": pl.Series(["b", "c", "a"], dtype=pl.Enum(["c", "b", "a"]))})
    for data in (enums, enums.lazy(), duckdb.from_df(table[["site"]])):
        assert load_table(data, ["site"])["site"].kind == "categorical"


def test_dates_and_codes_as_groups_keep_their_spelling():
    for groups in (["2021-01-01", "2022-01-01"], ["3.1", "3.10"], [2**53, 2**53 + 1]):
        column = pd.to_datetime(groups) if "-" in str(groups[0]) else groups
        table = pd.DataFrame({"a": column, "p": [0, 1]})
        assert set(cf.group_metrics(table, protected="a", prediction="p").tidy()["group"]) == set(groups)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*range(6), 96, 97, 98, 99], [96, 97, 98, 99]),
        ([*range(18, 98), 998, 999], [998, 999]),
        ([*range(6), -9, -8], [-9, -8]),
        ([*range(6), 8888, 9999], [8888, 9999]),
        ([*range(6), -1], [-1]),
        (list(range(100)), None),
        (list(range(-9, 10)), None),
    ],
)
def test_codes_for_missing_answers_are_noted(values, codes):
    notes = load_table(pd.DataFrame({"x": values}), ["x"]).notes
    assert [note.partition("missing=")[2] for note in notes] == ([f"{{'x': {codes}}}."] if codes else [])


@pytest.mark.parametrize("unit", [1e190, 1e-190])
def test_numbers_that_cannot_be_squared_are_refused(unit):
    table = pd.DataFrame({"a": [0, 1] * 10, "x": np.arange(1, 21) * unit})
    with pytest.raises(cf.DataError, match=r"'x' holds numbers near .* Change its unit"):
        cf.check_markov(table, "a; x")


@pytest.mark.parametrize("word", ["Unknown", "Prefer not to say", "declined to state"])
def test_an_unknown_group_is_counted_and_never_the_yardstick_unless_named(word):
    table = pd.DataFrame({"a": [word] * 50 + ["x"] * 20 + ["y"] * 10, "p": [1] * 50 + [0, 1] * 15})
    result = cf.group_metrics(table, protected="a", prediction="p")
    assert (result.settings["reference"], value(result, "impact_ratio", "y")) == ("x", 1)
    assert result.rows.excluded == {"unknown a": 50}
    assert "Unknown a: 50 people." in cf.impact_tables(table, protected="a", prediction="p").remarks
    assert (
        value(cf.group_metrics(table, protected="a", prediction="p", reference=word), "selection_rate_gap", "y") == -0.5
    )


def test_totals_in_a_frame_are_refused():
    table = pd.DataFrame({"a": ["x", "y", "Total"], "site": ["n", "TOTAL", "n"], "p": [0, 1, 1], "n": [5, 5, 10]})
    with pytest.raises(cf.DataError, match="'a' has rows labelled 'Total'"):
        cf.group_metrics(table, protected="a", prediction="p")
    with pytest.raises(cf.DataError, match="'site' has rows labelled 'TOTAL'"):
        cf.group_metrics(table[:2], protected="a", prediction="p", given="site", counts="n")


def test_a_misspelt_keyword_is_named():
    with pytest.raises(cf.DataError, match=r"no keyword weight=\. Did you mean 'weights'"):
        cf.group_metrics(awkward(), protected="Group", prediction="credit.score", weight="w")


SAMPLED = {
    "numpy": lambda table: table,
    "nullable": lambda table: table.convert_dtypes(),
    "single precision": lambda table: table.astype({"score": "float32"}),
    "NaN in Arrow": lambda table: pa.table({name: column.to_numpy() for name, column in table.items()}),
    "polars": pl.from_pandas,
    "duckdb": duckdb.from_df,
}


@pytest.mark.parametrize("name", SAMPLED)
def test_a_sample_keeps_blank_scores_blank_in_any_row_order(name):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": ["f", "r"] * 2_000, "score": [0.2, 0.2, 0.8, 0.8] * 1_000 + rng.random(4_000) / 10})
    table.loc[(table["a"] == "f") & (table.index < 2_000), "score"] = np.nan
    options = {"protected": "a", "prediction": "score", "threshold": 0.5, "sample": 1_000}
    result = cf.group_metrics(SAMPLED[name](table), **options)
    assert value(result, "selection_rate", "f") == pytest.approx(0.5, abs=0.01)
    assert result.rows.excluded["blank score"] == pytest.approx(250, abs=2)
    assert_same_estimates(cf.group_metrics(SAMPLED[name](table.sample(frac=1, random_state=0)), **options), result)
