import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from joblib import parallel_config

import causalfair as cf
from tests.analyses import ANALYSES, COUNTED, people
from tests.helpers import assert_same_estimates, value


def with_blanks(table):
    return table.assign(a=table["a"].where(table.index % 50 > 0), y=table["y"].where(table.index % 40 > 0))


FORMS = {
    "nullable": lambda table: table.convert_dtypes(),
    "arrow types": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda table: table.astype({"a": pd.CategoricalDtype(["r", "unused", "f"]), "z": "category"}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "duckdb": duckdb.from_df,
}


@pytest.mark.parametrize("name", ANALYSES)
def test_every_frame_and_engine_gives_the_same_result(name):
    table = with_blanks(people(400))
    expected = ANALYSES[name](table)
    for form in FORMS.values():
        result = ANALYSES[name](form(table))
        assert_same_estimates(result, expected)
        assert result.rows == expected.rows


def test_spark_gives_the_same_results(spark, tmp_path):
    table = with_blanks(people(5_000, continuous=False))
    table.to_parquet(tmp_path / "people.parquet")
    frame = spark.read.parquet(str(tmp_path / "people.parquet"))
    for analysis in COUNTED.values():
        assert_same_estimates(analysis(frame), analysis(table))
    assert cf.group_metrics(frame, protected="z", prediction="p", sample=500).rows.used == 500


def test_a_folder_of_parquet_stays_in_the_engine_and_only_cells_come_back(tmp_path, monkeypatch):
    table = people(3_000, continuous=False).assign(score=lambda table: table["score"] + table.index * 1e-9)
    table.to_parquet(tmp_path / "people", partition_cols=["z"])
    spec = {"protected": "a", "prediction": "score", "threshold": 0.5, "outcome": "y", "exact": ["z", "m"]}
    expected = cf.audit(spec, table)
    monkeypatch.setattr("causalfair.inputs.tables.frames.MAX_COLLECTED_ROWS", 1_500)
    audit = cf.audit(spec, tmp_path / "people")
    for name in ("group_metrics", "matched_metrics"):
        assert_same_estimates(audit.results[name], expected.results[name])
    assert "sample=" in audit.skipped["score_metrics"]


def test_a_sample_is_seeded_stratified_and_declared():
    table = people(20_000)
    options = {"protected": "a", "prediction": "score", "sample": 1_000}
    result = cf.score_metrics(duckdb.from_df(table), **options)
    assert_same_estimates(result, cf.score_metrics(table[::-1], **options))
    assert (result.rows.used, result.rows.total) == (1_000, 20_000)
    assert "sample" in result.notes[0]
    assert value(result, "mean", "f") == pytest.approx(table.query("a == 'f'")["score"].mean(), abs=0.003)


def test_folds_can_go_to_other_processes():
    table = people()
    with parallel_config("loky", n_jobs=2):
        result = ANALYSES["path_effects"](table)
    assert_same_estimates(result, ANALYSES["path_effects"](table))
