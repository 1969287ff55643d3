import re
from pathlib import Path

import pandas as pd
import pytest

import causalfair as cf
from causalfair.analyses.declaration import declared
from tests.helpers import value


@pytest.fixture
def exported_example(monkeypatch):
    """The analysis that the page on architecture walks through."""
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    module, names = {}, dir(cf)
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], module)
    monkeypatch.setattr(cf, "blank_gap", module["blank_gap"], raising=False)
    monkeypatch.setattr(cf, "__dir__", lambda: [*names, "blank_gap"])
    declared.cache_clear()
    yield
    declared.cache_clear()


def test_a_module_and_an_export_put_an_analysis_in_the_spec_the_flags_and_the_report(exported_example, run):
    table = pd.DataFrame({"sex": list("FM") * 100 + ["M"], "hired": [None, 1, 0, 1] * 50 + [0]})
    assert (
        value(
            cf.audit({"protected": "sex", "outcome": "hired", "blank_gap": {}}, table).results["blank_gap"],
            "selection_rate_gap",
        )
        == 0.5
    )
    table.to_csv("people.csv", index=False)
    shown = run("audit people.csv --protected sex --outcome hired --also blank_gap --out page.html")[1]
    assert "Is the outcome recorded equally often?" in shown
    assert "+50.0 points" in Path("page.html").read_text(encoding="utf-8")
    assert "sampling weights" in cf.blank_gap.__doc__


def test_models_are_compared_against_the_outcome_at_the_top():
    table = pd.DataFrame({"sex": list("FM") * 20, "old": [0, 1, 1, 0] * 10, "new": 1, "repaid": [1, 1, 0, 0] * 10})
    audit = cf.audit(
        {"protected": "sex", "outcome": "repaid", "compare_models": {"predictions": ["old", "new"]}}, table
    )
    assert value(audit.results["compare_models"], "old: tpr_gap") in (1, -1)
