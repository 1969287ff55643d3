import json
from pathlib import Path

import numpy as np
import pandas as pd

REFERENCE = Path(__file__).parent / "reference"


def reference(name):
    return json.loads((REFERENCE / name).read_text())


def row(result, term, group=None):
    """The one row of a result's table with this term, and this group if given."""
    table = result.tidy()
    rows = table[(table["term"] == term) & np.array([group is None or label == group for label in table["group"]])]
    assert len(rows) == 1, table
    return rows.iloc[0]


def value(result, term, group=None):
    return row(result, term, group)["estimate"]


def covers(result, term, truth, group=None):
    found = row(result, term, group)
    return found["ci_low"] <= truth <= found["ci_high"]


def expand(table, counts="n"):
    return table.loc[table.index.repeat(table[counts])].drop(columns=counts).reset_index(drop=True)


def assert_same_estimates(first, second):
    pd.testing.assert_frame_equal(first.tidy(), second.tidy(), rtol=1e-7, atol=1e-9)
    assert first.verdicts == second.verdicts
