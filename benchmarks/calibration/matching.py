"""Default matched metrics on models that never see the group, and on models that shift a rate by 5 points."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.study import COVERAGE, FALSE_ALARM, POWER, SIZES, Cell, covers

RULES = ("linear", "quadratic", "tree", "forest", "wavy skewed", "tied", "text")


@cache
def forest():
    from sklearn.ensemble import RandomForestClassifier

    rng = np.random.default_rng(0)
    x = rng.normal(size=(2_000, 8))
    label = rng.random(2_000) < expit(x[:, :4].sum(axis=1) + x[:, 4] * x[:, 5])
    return RandomForestClassifier(20, max_depth=6, random_state=0).fit(x, label)


def draw(rule, rows, focal_share, seed, *, noisy=False, shift=0.0):
    """Eight covariates whose distribution differs by group, an outcome, and a prediction made from the covariates."""
    rng = np.random.default_rng(seed)
    group = rng.random(rows) < focal_share
    x = rng.normal(size=(rows, 8)) + 0.3 * group[:, None]
    if rule == "wavy skewed":
        x = np.exp(0.7 * x) - 1.2
    if rule in ("tied", "text"):
        x = x.round().clip(-2, 2)
    scores = {
        "quadratic": lambda: x[:, 0] ** 2 + x[:, 1] * x[:, 2] + x[:, 3] - 0.8,
        "tree": lambda: np.where(x[:, 0] > 0.2, x[:, 1] > -0.5, (x[:, 2] > 0.3) & (x[:, 3] > -0.2)) * 3 - 1.5,
        "forest": lambda: 8 * (forest().predict_proba(x)[:, 1] - 0.5),
        "wavy skewed": lambda: np.sin(2 * x[:, 0]) + np.cos(2 * x[:, 1]) + 0.5 * x[:, 2] - 0.3,
        "text": lambda: (x[:, 0] % 2) * 2 + x[:, 1] + 0.5 * x[:, 2] * x[:, 3] - 1.1,
    }
    score = scores.get(rule, lambda: x.sum(axis=1) / 2 - 0.2)()
    chance = expit(1.5 * score) if noisy else (score > 0) * 1.0
    if shift:
        chance = (1 - shift) * chance + shift * group
    table = pd.DataFrame(x, columns=[f"x{index}" for index in range(8)])
    if rule == "text":
        table[["x0", "x4"]] = "level " + table[["x0", "x4"]].astype(int).astype(str)
    outcome = rng.random(rows) < expit(0.4 * x[:, :4].sum(axis=1) - 0.5)
    return table.assign(group=group, outcome=outcome, prediction=rng.random(rows) < chance)


def analyse(table):
    roles = {"protected": "group", "prediction": "prediction", "outcome": "outcome", "focal": True}
    return cf.matched_metrics(table, covariates=list(table.columns[:8]), **roles)


def blind(rule, rows, focal_share, noisy, seed):
    result = analyse(draw(rule, rows, focal_share, seed, noisy=noisy))
    events = {f"{term} covered": covers(result, term, 0) for term in ("tpr_gap", "fpr_gap", "ppv_gap")}
    return events | {"accused": result.verdicts["equalized_odds"] == "violated"}


def shifted(rule, seed):
    """About 8,000 focal rows lie in each outcome class."""
    result = analyse(draw(rule, 53_000, 0.3, seed, noisy=True, shift=0.05))
    return {
        "caught": result.verdicts["equalized_odds"] == "violated",
        "fpr_gap covered": covers(result, "fpr_gap", 0.05),
    }


MARKS = {"tpr_gap covered": COVERAGE, "fpr_gap covered": COVERAGE, "ppv_gap covered": COVERAGE, "accused": FALSE_ALARM}
CELLS = [
    *(
        Cell(
            f"blind {rule}{' noisy' * noisy}, {rows:,} rows",
            partial(blind, rule, rows, share, noisy),
            MARKS,
            routine=rows == 2_000 and not noisy,
        )
        for rows, share in SIZES
        for rule, noisy in [*((rule, False) for rule in RULES), ("linear", True), ("quadratic", True)]
    ),
    Cell("5-point shift, 53,000 rows", partial(shifted, "linear"), {"caught": POWER, "fpr_gap covered": COVERAGE}),
    *(
        Cell(f"blind {rule}, a million", partial(blind, rule, 1_000_000, 0.3, False), {"accused": FALSE_ALARM}, runs=5)
        for rule in ("linear", "forest", "wavy skewed")
    ),
]
