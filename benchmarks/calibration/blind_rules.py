"""Rules that never see the group and that learners find hard. Each cell counts false accusations and coverage."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.study import COVERAGE, FALSE_ALARM, Cell, covers_if_given, says
from benchmarks.calibration.worlds import ROLES


def scorecard(rng):
    """One point for each of 30 skewed covariates above its median."""
    a = (rng.random(1_500) < 0.35) * 1
    table = pd.DataFrame(np.exp(rng.normal(size=(1_500, 30)) - 0.17 * a[:, None])).add_prefix("x")
    return table.assign(a=a, y=((table > 1).sum(axis=1) >= 15) * 1)


def job_codes(rows, codes, noise, rng):
    """Segregated codes, whose worth decides together with tenure."""
    worth, sizes = rng.normal(size=codes), np.arange(30, 30 + codes) ** -0.6
    job, tenure = rng.choice(codes, rows, p=sizes / sizes.sum()), rng.gamma(3, 3, rows)
    table = pd.DataFrame({"job": pd.Series(job).astype(str).radd("j"), "tenure": tenure})
    merit = worth[job] + 0.12 * (tenure - 9)
    y = rng.normal(merit, noise) if noise else (merit > 0.2) * 1
    return table.assign(a=(rng.random(rows) < expit(-0.3 - 0.7 * worth[job])) * 1, y=y)


def unnamed_labels(as_integers, rng):
    """The rule and the segregation follow the team within the site, given as two labels or as one integer."""
    (team, site), worth = rng.integers(0, 9, (2, 1_500)), rng.normal(size=(9, 9))
    labels = (
        {"code": 10 * team + site}
        if as_integers
        else {"team": [f"t{n}" for n in team], "site": [f"s{n}" for n in site]}
    )
    table = pd.DataFrame({**labels, "x": rng.normal(size=1_500)})
    a = (rng.random(1_500) < expit(-0.6 * worth[team, site])) * 1
    return table.assign(a=a, y=(rng.random(1_500) < expit(2 * worth[team, site] + table["x"])) * 1)


def payroll(rng):
    """Departments pay a premium that differs by grade, and some have no focal people in the upper grades."""
    grade, department = rng.integers(0, 4, 1_500), rng.integers(0, 8, 1_500)
    a = (rng.random(1_500) < np.where((grade > 1) & (department > 4), 0.02, 0.45)) * 1
    years = rng.gamma(2, 5, 1_500)
    pay = 40 + 10 * grade + 2 * department * grade + np.sqrt(years) + rng.normal(0, 2, 1_500)
    return pd.DataFrame({"grade": grade, "department": [f"d{n}" for n in department], "years": years, "a": a, "y": pay})


def lost_scores(rng):
    """The rule read every score, but 30% of them were later lost."""
    a = (rng.random(3_000) < 0.4) * 1
    score, age = rng.normal(size=3_000) - a, rng.normal(size=3_000)
    y = (rng.random(3_000) < 0.15 + 0.7 * expit(1.5 * score + 0.5 * age)) * 1
    return pd.DataFrame({"score": np.where(rng.random(3_000) < 0.3, np.nan, score), "age": age, "a": a, "y": y})


def audited(draw, way, seed):
    table = draw(np.random.default_rng(seed))
    names = [name for name in table if name not in ("a", "y")]
    graph = f"a -> {{{' '.join(names)} y}}; {{{' '.join(names)}}} -> y"
    if way == "matched_metrics":
        result, term = cf.matched_metrics(table, prediction="y", covariates=names, **ROLES), "selection_rate_gap"
    elif way == "match":
        result, term = cf.match(table, covariates=names, **ROLES).effect("y"), "gap"
    else:
        method = "linear" if way == "linear paths" else "auto"
        result = cf.path_effects(table, graph=graph, outcome="y", method=method, by_mediator=False, **ROLES)
        result, term = (result.by("grade"), "direct where grade is 1") if way == "strata" else (result, "direct")
    return {"accused": says("violated", result), "covered": covers_if_given(result, term, 0)}


MARKS = {"accused": FALSE_ALARM, "covered": COVERAGE}
RULES = {
    "scorecard": (scorecard, ("matched_metrics", "match")),
    "250 job codes": (partial(job_codes, 3_000, 250, 0), ("matched_metrics", "match")),
    "combinations of labels": (partial(unnamed_labels, False), ("match", "path_effects")),
    "integer codes": (partial(unnamed_labels, True), ("matched_metrics",)),
    "lost scores": (lost_scores, ("matched_metrics", "path_effects", "linear paths")),
    "payroll": (payroll, ("match", "strata", "linear paths")),
}
CELLS = [
    *(
        Cell(f"{rule}, {way}", partial(audited, draw, way), MARKS)
        for rule, (draw, ways) in RULES.items()
        for way in ways
    ),
    Cell(
        "999 job codes, 300,000 rows", partial(audited, partial(job_codes, 300_000, 999, 1), "path_effects"), MARKS, 5
    ),
]
