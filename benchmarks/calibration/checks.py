"""False alarms and power of the Markov and faithfulness checks."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.counterfactuals import in_shape, uses_amounts
from benchmarks.calibration.study import (
    COVERAGE,
    FALSE_ALARM,
    HONESTY,
    POWER,
    SEED_SPREAD,
    Cell,
    covers_if_given,
    crossed,
    says,
    seed_spread,
)
from benchmarks.calibration.worlds import draw_world

FORK = "x <- z -> y"
ROWS = 900
PLANTED = 0.2  # a partial correlation whose half so few rows can tell from zero


def sparse(gap, rng):
    z = rng.integers(0, 100, 1_000)
    share, rate = rng.uniform(0.3, 0.7, (2, 100))
    x = rng.random(1_000) < share[z]
    y = rng.random(1_000) < (share[z] + rate[z]) / 2 + gap * (x - 0.5)
    return pd.DataFrame({"z": [f"s{code}" for code in z], "x": x, "y": y}), FORK


def quadratic(rng):
    z, first, second = rng.normal(size=(3, 2_000))
    return pd.DataFrame({"z": z, "x": z**2 + first, "y": z**2 + second}), FORK


def mixed(rng):
    z, u, first, second = rng.normal(size=(4, 2_000))
    kind = np.array(list("abcd"))[np.digitize(z + first, [-1, 0, 1.5])]
    pay = np.exp(0.5 * (kind == "b") + 0.4 * z * u + 0.5 * second)
    table = {"z": z, "u": u, "kind": kind, "pay": pay, "visits": rng.poisson(np.exp(0.4 * u + 0.3 * z))}
    table["y"] = rng.random(2_000) < expit(np.log(pay) + (kind == "a"))
    return pd.DataFrame(table), "z -> {kind pay visits}; u -> {pay visits}; kind -> {pay y}; pay -> y"


def markov(make, seed):
    return {"rejected": cf.check_markov(*make(np.random.default_rng(seed))).verdicts["markov"] == "violated"}


def cancelling(rows, seed):
    a, first, second = np.random.default_rng(seed).normal(size=(3, rows))
    table = pd.DataFrame({"a": a, "m": 2 * a + first, "y": 1.5 * (2 * a + first) - 3 * a + second})
    verdict = cf.check_faithfulness(table, "a -> m -> y; a -> y").verdicts["faithfulness"]
    return {name: verdict == name for name in ("violated", "inconclusive")}


def correlated(world, correlation):
    """A number with this correlation with a group that was drawn at random."""
    return world.noise + correlation / np.sqrt((1 - correlation**2) * world.a.var()) * world.a


def planted_markov(source, shape, seed):
    """A real dependence is retested by flexible models, which is slow, so it is planted in every third run."""
    world, rng = draw_world(source, shape, seed, ROWS), np.random.default_rng(seed)
    check = partial(cf.check_markov, graph=cf.CausalGraph(world.graph).without_edges([("a", "y")]), **world.reading)
    values = world.amount() if uses_amounts(seed) else in_shape(world, world.decision(), rng)[0]
    blind = check(world.table.assign(y=values))
    term = blind.tidy()["term"].item()
    events = {"accused": says("violated", blind), "zero covered": covers_if_given(blind, term, 0)}
    if seed % 3:
        return events | {"cleared": None, "covered": None}
    mixed = world.with_random_groups(rng)
    biased = check(mixed.table.assign(y=correlated(mixed, PLANTED)), tolerance=PLANTED / 2)
    return events | {"cleared": says("satisfied", biased), "covered": covers_if_given(biased, term, PLANTED)}


def planted_faithfulness(source, shape, seed):
    """The group's two paths to y cancel, and every other dependence is there."""
    world = draw_world(source, shape, seed, ROWS).with_random_groups(np.random.default_rng(seed))
    gap, other = world.amount().std(), world.covariates[1 if shape == "blanks" else -1]
    table = world.table.assign(m=world.amount() + gap * world.a, y=world.amount() + gap * world.luck)
    result = cf.check_faithfulness(table, f"a -> m -> y; a -> y; {other} -> m", **world.reading)
    verdicts = result.tidy().set_index("term")["verdict"]
    return {
        "accused": (verdicts.drop("a ~ y") == "violated").any(),
        "cleared": verdicts["a ~ y"] == "satisfied",
        "covered": covers_if_given(result, "a ~ y", 0),
    }


def districts(rows, labels, correlation, seed):
    """Half of the districts lean one way and half the other, each by too little to show alone."""
    rng = np.random.default_rng(seed)
    code = rng.integers(0, labels, rows)
    table = pd.DataFrame({"a": rng.random(rows) < 0.5 + correlation * (code % 2 - 0.5), "district": code})
    result = cf.check_markov(table, "a; district", categorical="district")
    events = {name: says(name, result) for name in ("violated", "satisfied")}
    return events | {"cleared": events["satisfied"], "covered": covers_if_given(result, "a _||_ district", correlation)}


def large_true_graph(seed):
    z, first, second = np.random.default_rng(seed).normal(size=(3, 30_000))
    kind = np.array(list("abcde"))[np.digitize(z + first, [-1.5, -0.5, 0.5, 1.5])]
    return {
        "satisfied": says("satisfied", cf.check_markov(pd.DataFrame({"z": z, "x": kind, "y": z**2 + second}), FORK))
    }


def over_seeds(rows, seed):
    """A real dependence behind a step that only trees fit, so that the statement is retested."""
    u, v, first, second = np.random.default_rng(seed).normal(size=(4, rows))
    common = 2.0 * ((u > 0.3) & (v > -0.3))
    table = pd.DataFrame({"u": u, "v": v, "x": common + first, "y": common + 0.4 * first + second})
    return {
        "seed spread": seed_spread(
            lambda own: cf.check_markov(table, "u <-> v; {u v} -> {x y}", seed=own), "x _||_ y | u, v", 4
        )
    }


CELLS = [
    *crossed("check_markov", planted_markov, HONESTY | {"zero covered": COVERAGE}),
    *crossed("check_faithfulness", planted_faithfulness),
    Cell(
        "200 districts at twice the tolerance",
        partial(districts, 20_000, 200, 0.1),
        {"cleared": FALSE_ALARM, "violated": POWER, "covered": COVERAGE},
    ),
    Cell(
        "60 mixed districts, 30,000 rows",
        partial(districts, 30_000, 60, 0.0),
        {"satisfied": POWER, "covered": COVERAGE},
    ),
    Cell("true graph, 30,000 rows", large_true_graph, {"satisfied": POWER}),
    *(
        Cell(f"seeds, {rows:,} rows", partial(over_seeds, rows), {"seed spread": SEED_SPREAD}, runs=5)
        for rows in (400, 3_000)
    ),
    Cell("true graph, sparse strata", partial(markov, partial(sparse, 0)), {"rejected": FALSE_ALARM}, routine=True),
    Cell("true graph, quadratic confounder", partial(markov, quadratic), {"rejected": FALSE_ALARM}, routine=True),
    Cell("true graph, mixed types", partial(markov, mixed), {"rejected": FALSE_ALARM}, routine=True),
    Cell("12-point gap in sparse strata", partial(markov, partial(sparse, 0.12)), {"rejected": POWER}, routine=True),
    Cell("cancelling paths, 50,000 rows", partial(cancelling, 50_000), {"violated": POWER}, routine=True),
    Cell("cancelling paths, 200 rows", partial(cancelling, 200), {"inconclusive": POWER}, routine=True),
]
