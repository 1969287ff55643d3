"""Bounds without covariates are counted inside an engine, from which only the cells come back."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from tests.helpers import assert_same_estimates
from tests.tables.conftest import spark  # noqa: F401

ANALYSES = [
    lambda data: cf.outcome_bounds(data, protected="a", prediction="score", threshold=0.4, outcome="y", gamma=2),
    lambda data: cf.effect_bounds(data, protected="a", outcome="score", threshold=0.4, population_shares={"f": 0.5}),
    lambda data: cf.proxy_gap(data, probabilities={"b": "b", "rest": "rest"}, column="y"),
]


@pytest.mark.parametrize("engine", ["duckdb", "spark"])
def test_only_cells_come_back(engine, request, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    a, y, b = (rng.choice(values, 5_000) for values in ([*"fmm"], [0, 1, np.nan], [0.125, 0.5, 0.875]))
    table = pd.DataFrame({"a": a, "y": y, "b": b, "rest": 1 - b, "score": rng.random(5_000)})
    table.to_parquet(path := str(tmp_path / "loans.parquet"))
    expected = [analyse(table) for analyse in ANALYSES]
    lazy = duckdb.read_parquet(path) if engine == "duckdb" else request.getfixturevalue("spark").read.parquet(path)
    monkeypatch.setattr("causalfair.inputs.tables.frames.MAX_COLLECTED_ROWS", 50)
    for analyse, result in zip(ANALYSES, expected, strict=True):
        assert_same_estimates(analyse(lazy), result)
