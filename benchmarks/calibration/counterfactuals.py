"""Counterfactual audits of fair and unfair models, whose true shifts are planted in a mediator."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.study import (
    COVERAGE,
    FALSE_ALARM,
    HONESTY,
    POWER,
    SEED_SPREAD,
    Ceiling,
    Cell,
    covers,
    covers_if_given,
    crossed,
    says,
    seed_spread,
)
from benchmarks.calibration.worlds import REAL, ROLES, draw_world

ROWS = 500
SIMPLE = "a -> x <- z"


def in_shape(world, yes, rng):
    """A yes or no as a column of the world's shape, and the function that reads it back."""
    if world.shape == "many labels":
        codes = 2 * rng.integers(0, 50, len(yes)) + yes
        return np.array([f"d{code}" for code in codes]), lambda column: column.isin([f"d{k}" for k in range(1, 100, 2)])
    if world.shape == "blanks":
        return np.where(yes, np.nan, world.amount()), pd.isna
    return yes, lambda column: column == 1


def uses_amounts(seed):
    """Scores and decisions take turns, so that each meets every real table."""
    return seed // len(REAL) % 2 == 0


def planted(source, shape, seed, rows=ROWS):
    """Fair and unfair models take turns. An unfair one's tolerance is half its true size, which few rows can judge."""
    world, rng = draw_world(source, shape, seed, rows), np.random.default_rng(seed)
    audit = partial(cf.counterfactual_fairness, graph=world.graph, **ROLES, **world.reading)
    is_fair = seed // (2 * len(REAL)) % 2 == 0
    if uses_amounts(seed):
        term, size = "mean_abs_shift", 0.2 * float(stats.iqr(world.amount()) or world.amount().mean())
        values, inputs = world.amount(size), ["a", "y"]
        # Where most amounts are zero, those who get one get the whole gap.
        removed = float((values - world.amount()).max()) if is_fair else 0.0

        def model(rows):
            return rows["y"] - np.where(rows["y"] == 0, 0, removed * rows["a"])
    else:
        term, size, inputs = "flip_rate", 0.03 if shape == "rare events" else 0.15, ["y"]
        values, read = in_shape(world, world.decision(0 if is_fair else size), rng)

        def model(rows):
            return read(rows["y"])

    result = audit(model, world.table.assign(y=values), inputs=inputs, tolerance=None if is_fair else size / 2)
    return {
        "accused": says("violated", result) if is_fair else None,
        "cleared": None if is_fair else says("satisfied", result),
        "covered": covers_if_given(result, term, 0 if is_fair else size),
        "mean_shift covered": covers_if_given(result, "mean_shift", 0 if is_fair else size),
    }


def large_and_fair(seed):
    """Errors of form do not shrink with the table, so these accuse where small tables would not."""
    shape, fair_amount = (
        ("heavy tails", "blanks", "mostly zero")[seed % 3],
        seed // 3 * 4 * len(REAL) + seed % len(REAL),
    )
    return planted("real", shape, fair_amount, 15_000)


def chain(rows, seed):
    """The group reaches the model's input through a mediator, and the model takes its effect off again."""
    rng = np.random.default_rng(seed)
    a, (z, first, second) = (rng.random(rows) < 0.3) * 1, rng.normal(size=(3, rows))
    m = a + z + first
    table = pd.DataFrame({"a": a, "z": z, "m": m, "x": 0.8 * m + z**2 + second})
    options = {"graph": "a -> m -> x; z -> {m x}", "inputs": ["a", "x"], **ROLES}
    result = cf.counterfactual_fairness(lambda rows: rows["x"] - 0.8 * rows["a"], table, **options)
    return {"accused": says("violated", result), "covered": covers(result, "mean_abs_shift", 0)}


def simple(rows, seed, spread=1.0, shift=1.0):
    rng = np.random.default_rng(seed)
    a, (z, noise) = rng.integers(0, 2, rows), rng.normal(size=(2, rows))
    return pd.DataFrame({"a": a, "z": z, "x": shift * a + z + noise * np.where(a, spread, 1)})


def fair_model(rows, threshold, seed):
    options = {"graph": SIMPLE, "threshold": threshold, "inputs": ["a", "x"], **ROLES}
    result = cf.counterfactual_fairness(lambda rows: rows["x"] - rows["a"], simple(rows, seed), **options)
    events = {"accused": says("violated", result), "satisfied": says("satisfied", result)}
    return events | {"mean_shift covered": covers(result, "mean_shift", 0)}


def wider_spread(seed):
    """The focal group's noise is 15% wider, and that alone moves each person by 0.15 of their own."""
    table = simple(3_000, seed, spread=1.15, shift=0)
    result = cf.counterfactual_fairness(lambda rows: rows["x"], table, graph=SIMPLE, inputs="x", **ROLES)
    return {
        "covered": covers(result, "mean_abs_shift", 0.15 * np.sqrt(2 / np.pi)),
        "cleared": says("satisfied", result),
    }


def omitted_arrow(gap, seed):
    """The graph leaves out the arrow to the model's input. A gap of 0.04 is twice the default tolerance."""
    rng = np.random.default_rng(seed)
    rows = 50_000 if gap == 0 else 8_000
    a = rng.integers(0, 2, rows)
    table = pd.DataFrame({"a": a, "zip": rng.random(rows) < 0.4 + gap * a})
    result = cf.counterfactual_fairness(lambda rows: rows["zip"], table, graph="a; zip", **ROLES)
    return {"cleared": says("satisfied", result), "satisfied": says("satisfied", result)}


@cache
def compas():
    data = cf.load_dataset("compas").query("race in ['African-American', 'Caucasian']")
    return data[["sex", "age", "priors_count"]].assign(a=(data["race"] == "African-American") * 1)


def compas_flips(table, seed=0):
    graph = "{a sex age} -> priors_count; a <-> age; a <-> sex"
    options = {"graph": graph, "inputs": ["priors_count", "age"], "seed": seed, **ROLES}
    return cf.counterfactual_fairness(lambda rows: 10 * rows["priors_count"] > rows["age"], table, **options)


@cache
def compas_truth():
    """With the real table as the population: its flip rate, and the standard error of that among 2,000 people."""
    rates = [flip_row(compas_flips(compas().sample(2_000, replace=True, random_state=10_000 + at))) for at in range(60)]
    return flip_row(compas_flips(compas()))["estimate"], np.std([row["estimate"] for row in rates], ddof=1)


def flip_row(result):
    return result.tidy().set_index("term").loc["flip_rate"]


def compas_width(seed):
    found, (truth, error) = (
        flip_row(compas_flips(compas().sample(2_000, replace=True, random_state=seed))),
        compas_truth(),
    )
    width = (found["ci_high"] - found["ci_low"]) / (2 * 1.96 * error)
    return {"covered": found["ci_low"] <= truth <= found["ci_high"], "width over the right one": width}


def over_seeds(rows, seed):
    """A label, a count and a blank all move, and each is drawn."""
    rng = np.random.default_rng(seed)
    a, z = (rng.random(rows) < 0.3) * 1, rng.normal(size=rows)
    job = np.array(list("abcd"))[np.digitize(z + 0.5 * a + rng.normal(size=rows), [-1, 0, 1])]
    score = np.where(rng.random(rows) < expit(a - 2), np.nan, z + rng.normal(size=rows))
    table = pd.DataFrame({"a": a, "z": z, "job": job, "visits": rng.poisson(np.exp(0.3 * (z + a))), "score": score})

    def model(rows):
        return (rows["job"] == "d") + 0.5 * rows["visits"] + rows["score"].fillna(-1) > 1

    options = {"graph": "{a z} -> {job visits score}", "inputs": ["job", "visits", "score"], **ROLES}
    spread = seed_spread(lambda own: cf.counterfactual_fairness(model, table, seed=own, **options), "flip_rate", 4)
    return {"seed spread": spread}


def on_a_latent(shape, rows, seed):
    """A predictor on the fitted latent takes turns with one that adds a test result, which the group lowers.

    The truth is how far that very predictor moves when the group is truly swapped, so it includes the fit's error.
    """
    graph, tests, is_fair = "k [latent]; {a k} -> {x1 x2 y}", ["x1", "x2"], seed % 2 == 0

    def students(size, own_seed, group=None):
        rng = np.random.default_rng(own_seed)
        a, k, blank = (rng.random(size) < 0.3) * 1, rng.normal(size=size), rng.random(size) < 0.2
        a = a if group is None else np.full(size, group)
        x1, x2, y = 0.8 * k - 0.5 * a + 0.6 * rng.normal(size=(3, size))
        if shape == "skewed and blank":
            x2 = np.where(blank, np.nan, np.exp(x2))
        return pd.DataFrame({"a": a, "x1": x1, "x2": x2, "y": y})

    def model(rows):
        return rows["k"] if is_fair else rows["k"] + 0.6 * rows["x1"]

    table = students(rows, seed)
    fitted = cf.fit_structural_model(table, graph)
    swapped = (students(20_000, 10**6, group) for group in (1, 0))
    first, second = (model(each.assign(k=fitted.posterior(each, tests)["k"])) for each in swapped)
    size, tolerance = (first - second).abs().mean(), 0.15
    result = cf.counterfactual_fairness(model, table, graph=fitted, indicators=tests, tolerance=tolerance, **ROLES)
    return {
        "accused": says("violated", result) if size < tolerance else None,
        "cleared": None if is_fair else says("satisfied", result),
        "covered": covers(result, "mean_abs_shift", size),
        "mean_shift covered": covers(result, "mean_shift", (first - second).mean()),
    }


FAIR = {"accused": FALSE_ALARM, "mean_shift covered": COVERAGE}
CELLS = [
    *crossed("counterfactual_fairness", planted, HONESTY | {"mean_shift covered": COVERAGE}),
    Cell("fair scores on hard shapes, 15,000 rows", large_and_fair, {"accused": FALSE_ALARM}, runs=48),
    Cell("fair through a chain", partial(chain, 800), {"accused": FALSE_ALARM, "covered": COVERAGE}),
    Cell("fair score, 500 rows", partial(fair_model, 500, None), FAIR),
    Cell("fair decision, 500 rows", partial(fair_model, 500, 0), FAIR),
    Cell("fair score, 50,000 rows", partial(fair_model, 50_000, None), FAIR | {"satisfied": POWER}, runs=50),
    Cell("fair decision, 50,000 rows", partial(fair_model, 50_000, 0), FAIR | {"satisfied": POWER}, runs=50),
    Cell("a spread 15% wider", wider_spread, {"covered": COVERAGE, "cleared": FALSE_ALARM}, routine=True),
    Cell("an omitted arrow at twice the tolerance", partial(omitted_arrow, 0.04), {"cleared": FALSE_ALARM}),
    Cell("fair by the graph, 50,000 rows", partial(omitted_arrow, 0), {"satisfied": POWER}),
    *(
        Cell(f"a predictor on a latent, {shape}", partial(on_a_latent, shape, 1_500), HONESTY | FAIR, runs=100)
        for shape in ("normal", "skewed and blank")
    ),
    Cell("flips on COMPAS", compas_width, {"covered": COVERAGE, "width over the right one": Ceiling(1.4)}),
    *(
        Cell(f"seeds, {rows:,} rows", partial(over_seeds, rows), {"seed spread": SEED_SPREAD}, runs=10)
        for rows in (400, 5_000)
    ),
]
