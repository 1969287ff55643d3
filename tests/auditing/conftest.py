import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from causalfair.cli import main


@pytest.fixture
def loans():
    rng = np.random.default_rng(0)
    race = rng.choice(["black", "white"], 3_000, p=[0.3, 0.7])
    income = rng.integers(1, 6, len(race)) + (race == "white")
    risk = expit(income - 3.0 - 0.9 * (race == "black"))
    approved, repaid = rng.random((2, len(race))) < [risk, expit(income - 3.0)]
    pay = 1_000 * income - 500 * (race == "black") + rng.normal(9_000, 300, len(race))
    columns = {
        "race": race,
        "income": income,
        "approved": approved * 1,
        "repaid": repaid * 1,
        "score": risk,
        "pay": pay,
    }
    return pd.DataFrame({"case": [f"case-{number}" for number in range(len(race))], **columns})


@pytest.fixture
def run(loans, tmp_path, monkeypatch, capsys):
    """Run the command line in a folder that holds loans.csv. Returns the status, the output and the errors."""
    monkeypatch.chdir(tmp_path)
    loans.to_csv("loans.csv", index=False)

    def run(words, *more):
        with pytest.raises(SystemExit) as ending:
            main([*words.split(), *map(str, more)])
        return ending.value.code or 0, *capsys.readouterr()

    return run
