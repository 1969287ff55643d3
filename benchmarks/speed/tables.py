"""The tables that are timed."""

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf

SHAPES = ("continuous", "tied", "text", "wide", "twenty groups", "uneven", "adult")


def covariates(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name.startswith("x")]


def make(shape: str, rows: int) -> pd.DataFrame:
    """Columns `group`, covariates `x0`..., a `score`, a `decision`, an `outcome`, `pay` and `selected`."""
    rng = np.random.default_rng(rows)
    if shape == "adult":
        adult = cf.load_dataset("adult").sample(rows, replace=True, random_state=0, ignore_index=True)
        names = [
            "age",
            "race",
            "workclass",
            "education_num",
            "marital_status",
            "occupation",
            "hours_per_week",
            "capital_gain",
        ]
        table = adult[names].set_axis([f"x{index}" for index in range(8)], axis="columns").assign(group=adult["sex"])
        signal = (table["x0"] / 20 + table["x3"] / 3 + table["x6"] / 20 - 7.5).to_numpy()
    else:
        group = rng.integers(0, 20, rows) if shape == "twenty groups" else (rng.random(rows) < 0.3) * 1
        if shape == "uneven":
            group = rng.integers(1, 20, rows) * (rng.random(rows) < 0.5)
        values = rng.normal(size=(100 if shape == "wide" else 8, rows))
        values[:8] += 0.3 * (group % 2)
        values = values.round().clip(-1, 1) if shape == "tied" else values
        signal = values[0] + 0.5 * values[3] * values[4] + np.sin(values[5]) - 0.4 * values[7]
        table = pd.DataFrame(values.T).add_prefix("x").assign(group=_labels("group", group))
        for index in (1, 2, 4, 5, 6, 7) if shape == "text" else ():
            table[f"x{index}"] = _labels("level", (expit(values[index]) * 4 * index).astype(int))
        for name in ("x1", "x5") if shape == "uneven" else ():
            table[name] = np.exp(table[name]).mask(rng.random(rows) < 0.05)
    decision, outcome, selected = (rng.random((3, rows)) < expit(signal)) * 1
    score = expit(signal + (0 if shape == "tied" else rng.normal(0, 0.1, rows)))
    pay = 30 + np.exp(signal / 4) + rng.random(rows)
    return table.assign(score=score, decision=decision, outcome=outcome, selected=selected, pay=pay)


def _labels(word: str, codes: np.ndarray) -> pd.Series:
    return pd.Series(pd.array([f"{word} {code}" for code in range(codes.max() + 1)], dtype="str").take(codes))


def graph(table: pd.DataFrame, end: str) -> str:
    """Five mediators. The other covariates are confounders."""
    names = covariates(table)
    mediators, confounders = " ".join(names[3:8]), " ".join(names[:3] + names[8:])
    return f"{{{confounders}}} -> {{group {mediators} {end}}}; group -> {{{mediators} {end}}}; {{{mediators}}} -> {end}"
