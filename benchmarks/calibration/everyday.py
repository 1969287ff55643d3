"""The adjusted gap and `by=`: hard shapes, blind curves, identical strata, and power beside Mantel-Haenszel."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from statsmodels.stats.contingency_tables import StratifiedTable

import causalfair as cf
from benchmarks.calibration import blind_rules, matching
from benchmarks.calibration.shapes import either, honesty, random_groups
from benchmarks.calibration.study import (
    COVERAGE,
    FALSE_ALARM,
    HONESTY,
    POWER,
    Ceiling,
    Cell,
    covers,
    crossed,
    says,
)
from benchmarks.calibration.worlds import ROLES, SHAPES, draw_world


def adjusted_gap(source, shape, seed):
    """The rules are curved, so it is the check's interval that must hold the truth."""
    world = draw_world(source, shape, seed)
    analyse = partial(cf.adjusted_gap, column="y", covariates=world.covariates, **ROLES, **world.reading)
    return honesty(world, either(world, seed), analyse, "adjusted_parity", "matched_gap")


def right_form(column, seed):
    """A linear rule with uneven noise and a hundred jobs, or a logit."""
    rng = np.random.default_rng(seed)
    job, years = rng.integers(0, 100 if column == "pay" else 5, 1_500), rng.gamma(3, 3, 1_500)
    a = (rng.random(1_500) < expit(0.1 * (9 - years) - 0.5)) * 1
    table = pd.DataFrame({"a": a, "job": job, "years": years})
    table["pay"] = 50 + job / 4 + years - a + rng.normal(0, 1 + years / 5)
    table["hired"] = rng.random(1_500) < expit(job / 4 + years / 5 - 2 - 0.6 * a)
    result = cf.adjusted_gap(table, column=column, covariates=["job", "years"], categorical="job", **ROLES)
    return {"covered": covers(result, "gap", -1) if column == "pay" else covers(result, "odds_ratio", np.exp(-0.6))}


def blind_curve(rule, seed):
    if rule in blind_rules.RULES:
        table = blind_rules.RULES[rule][0](np.random.default_rng(seed))
    else:
        table = matching.draw(rule, 2_000, 0.3, seed).drop(columns="outcome")
        table = table.rename(columns={"group": "a", "prediction": "y"})
    result = cf.adjusted_gap(table, column="y", covariates=list(table.columns.drop(["a", "y"])), **ROLES)
    return {"accused": says("violated", result)}


def identical_strata(kind, strata, size, seed):
    """Strata differ in their level and their share of the focal group, and none has a gap."""
    rng = np.random.default_rng(seed)
    level, stratum = rng.normal(size=strata), np.repeat(np.arange(strata), size)
    x = rng.normal(size=len(stratum))
    table = pd.DataFrame({"by": stratum, "x": x, "a": (rng.random(len(x)) < expit(0.5 * level[stratum] - 0.4)) * 1})
    merit = 0.5 * level[stratum] + 0.5 * x
    table["hired"] = rng.random(len(x)) < expit(merit - 1)
    table["pay"] = 40_000 * np.exp(0.3 * merit + 0.3 * rng.normal(size=len(x)))
    table["rating"] = np.round(3 + 0.6 * merit).clip(1, 5)
    function, roles = {
        "decisions": (cf.group_metrics, {"prediction": "hired"}),
        "pay": (cf.score_metrics, {"prediction": "pay"}),
        "ratings": (cf.score_metrics, {"prediction": "rating"}),
        "matched": (cf.matched_metrics, {"prediction": "hired", "covariates": "x"}),
        "adjusted": (cf.adjusted_gap, {"column": "pay", "covariates": "x"}),
    }[kind]
    result = function(table, by="by", **roles, **ROLES)
    return {
        "a stratum accused": says("violated", result, "stratum_parity"),
        "the pool accused": says("violated", result, "pooled_parity"),
        "called uneven": any("differs between the values" in remark for remark in result.remarks),
        "covered": covers(result, "pooled_gap", 0),
    }


def pooled(function, shape, seed):
    """Forty strata of random groups, on a hard shape."""
    world = random_groups("simulated", shape, seed)
    strata = np.random.default_rng(seed).integers(0, 40, len(world.a))

    def analyse(table):
        return function(table.assign(by=strata), prediction="y", by="by", **ROLES, **world.reading)

    column = world.decision if function is cf.group_metrics else world.amount
    events = honesty(world, column, analyse, "pooled_parity", "pooled_gap")
    return events | {"a stratum accused": says("violated", analyse(world.table.assign(y=column())), "stratum_parity")}


def requisitions(seed):
    """150 of them, each of which hires the best one or two of 4 to 15 applicants, and marks the focal group down."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"req": np.repeat(np.arange(150), rng.integers(4, 16, 150))})
    table["a"] = (rng.random(len(table)) < rng.uniform(0.2, 0.7, 150)[table["req"]]) * 1
    rank = (rng.normal(size=len(table)) - 0.27 * table["a"]).groupby(table["req"]).rank(ascending=False)
    table["hired"] = (rank <= rng.integers(1, 3, 150)[table["req"]]) * 1
    caught = says("violated", cf.group_metrics(table, prediction="hired", by="req", **ROLES), "pooled_parity")
    tables = np.zeros((2, 2, 150))
    np.add.at(tables, (table["a"], table["hired"], table["req"]), 1)
    return {"power lost": float(StratifiedTable(tables).test_null_odds().pvalue < 0.05) - caught}


def hidden_in_grades(seed):
    """Of 60 grades, 7 pay the focal group 5% less and 7 pay it 5% more."""
    rng = np.random.default_rng(seed)
    grade, a = rng.integers(0, 60, 9_000), rng.integers(0, 2, 9_000)
    gap = np.append(np.repeat([-0.05, 0.05], 7), np.zeros(46))[rng.permutation(60)]
    pay = 30_000 * np.exp(0.02 * grade + gap[grade] * a + rng.normal(0, 0.08, 9_000))
    table = pd.DataFrame({"grade": grade, "a": a, "pay": pay})
    result = cf.score_metrics(table, prediction="pay", by="grade", scale="log", **ROLES)
    return {
        "cleared": says("satisfied", result, "stratum_parity"),
        "caught": says("violated", result, "stratum_parity"),
    }


CURVES = ("quadratic", "tree", "wavy skewed", "text", "scorecard", "combinations of labels", "payroll")
STRATA = [
    *((kind, 200, size) for kind in ("decisions", "pay", "ratings") for size in (14, 100)),
    *((kind, 20, 60) for kind in ("matched", "adjusted")),
]
LEVEL = {**dict.fromkeys(("a stratum accused", "the pool accused", "called uneven"), FALSE_ALARM), "covered": COVERAGE}
CELLS = [
    *crossed("adjusted_gap", adjusted_gap),
    *(Cell(f"right form, {name}", partial(right_form, name), {"covered": COVERAGE}) for name in ("pay", "hired")),
    *(Cell(f"blind curve, {rule}", partial(blind_curve, rule), {"accused": FALSE_ALARM}) for rule in CURVES),
    *(
        Cell(
            f"{strata} identical strata of {size}, {kind}",
            partial(identical_strata, kind, strata, size),
            LEVEL,
            routine=kind == "decisions",
        )
        for kind, strata, size in STRATA
    ),
    *(
        Cell(f"pooled {name}, {shape}", partial(pooled, function, shape), HONESTY | {"a stratum accused": FALSE_ALARM})
        for name, function in (("decisions", cf.group_metrics), ("amounts", cf.score_metrics))
        # The other shapes bend only the covariates, which these functions do not read.
        for shape in SHAPES
        if shape not in ("many labels", "blanks", "40 covariates", "poor overlap")
    ),
    Cell("150 small requisitions", requisitions, {"power lost": Ceiling(0.01, is_rate=True)}, routine=True),
    Cell("gaps that cancel over 60 grades", hidden_in_grades, {"cleared": FALSE_ALARM, "caught": POWER}),
]
