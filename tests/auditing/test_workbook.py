import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

LABELS = ['=HYPERLINK("x")', "@SUM(A1)", "#N/A", "bell\a"]


def test_the_workbook_has_the_figures_of_the_json_and_text_stays_text(run):
    rng = np.random.default_rng(0)
    pd.DataFrame({"=group": [*LABELS * 50, "Alone"], "hired": rng.random(201) < 0.5}).to_parquet("people.parquet")
    assert run("audit people.parquet --protected =group --prediction hired --tables t.xlsx --json t.json")[0] == 0
    cells = [cell for sheet in openpyxl.load_workbook("t.xlsx") for row in sheet for cell in row]
    assert {cell.data_type for cell in cells} <= {"s", "n", "b"}
    assert {cell.value for cell in cells} >= {*LABELS[:2], "bell\\x07"}
    assert not any("Alone" in str(cell.value) for cell in cells)
    stored = json.loads(Path("t.json").read_text(encoding="utf-8"))["results"]["group_metrics"]["estimates"]
    sheet = pd.read_excel("t.xlsx", "2 group_metrics", engine="openpyxl")
    assert sheet["estimate"].tolist() == pytest.approx([row["estimate"] for row in stored])


def test_another_ending_is_refused_before_any_work(run):
    status, _, error = run("demo berkeley --tables t.csv")
    assert (status, ".xlsx" in error) == (2, True)
