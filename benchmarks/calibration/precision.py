"""Matched gaps beside the efficient estimator and a correct regression, and the spread of estimates over seeds."""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.study import COVERAGE, SEED_SPREAD, Ceiling, Cell, seed_spread
from benchmarks.calibration.worlds import REAL, ROLES, SOURCES, draw_world

Z = 1.959964
WIDTH, POWER_LOST = Ceiling(1.2), Ceiling(0.1, is_rate=True)
# Sex all but decides some of Adult's occupations, so there a regression is narrower by assuming one gap for all.
GOOD_OVERLAP = ("simulated", "compas", "german_credit", "law_school")


def planted(world, kind, rows):
    """A column with a gap of about 2.5 standard errors, and each person's mean in the two groups."""
    if kind == "amount":
        means = [world.merit + side * 6 / np.sqrt(rows) for side in (0, 1)]
        return np.choose(world.a, means) + world.noise, means
    means = [expit(1.5 * world.merit + side * 15 / np.sqrt(rows)) for side in (0, 1)]
    return (world.luck < np.choose(world.a, means)) * 1, means


def efficient(world, y, means):
    """The gap among the focal group and its error, by augmented weighting with the true models."""
    weights = np.where(world.a == 1, 1, -world.propensity / (1 - world.propensity)) / world.a.sum()
    gap = weights @ (y - means[0])
    return gap, np.linalg.norm(weights * (y - means[0] - gap * world.a))


def regression(world, y, kind):
    """The same from least squares or a logit on the covariates and the true rule."""
    dummies = pd.get_dummies(world.table[world.covariates], drop_first=True, dtype=float)
    dummies = dummies.loc[:, dummies.std() > 0.1]
    inputs = np.column_stack([world.a, np.ones(len(y)), world.merit, (dummies - dummies.mean()) / dummies.std()])
    if kind == "amount":
        fit = sm.OLS(y, inputs).fit()
        return fit.params[0], fit.bse[0]
    fit, focal = sm.GLM(y, inputs, sm.families.Binomial()).fit(), inputs[world.a == 1]
    swapped = np.column_stack([np.zeros(len(focal)), focal[:, 1:]])
    own, other = fit.predict(focal), fit.predict(swapped)
    gradient = (own * (1 - own) @ focal - other * (1 - other) @ swapped) / len(focal)
    return np.mean(own - other), np.sqrt(gradient @ fit.cov_params() @ gradient)


def matched(world, y, method, seed=0):
    options = {"covariates": world.covariates, "seed": seed, **ROLES, **world.reading}
    if method == "matched_metrics":
        return cf.matched_metrics(world.table.assign(y=y), prediction="y", **options), "selection_rate_gap"
    return cf.match(world.table.assign(y=y), **options).effect("y"), "gap"


def compared(source, kind, method, rows, seed):
    world = draw_world(source, "plain", seed, rows, drawn_groups=True)
    y, means = planted(world, kind, rows)
    result, term = matched(world, y, method)
    low, high = result.tidy().set_index("term").loc[term, ["ci_low", "ci_high"]]
    events = {"covered": low <= np.mean((means[1] - means[0])[world.a == 1]) <= high}
    for name, (gap, error) in (("efficient", efficient(world, y, means)), ("regression", regression(world, y, kind))):
        events[f"width over {name}"] = (high - low) / (2 * Z * error)
        events[f"power lost to {name}"] = float(gap > Z * error) - float(low > 0)
    return events


def marks(source):
    peers = ["efficient", "regression"] if source in GOOD_OVERLAP else ["efficient"]
    widths = {f"width over {peer}": WIDTH for peer in peers}
    return {"covered": COVERAGE, **widths, **{f"power lost to {peer}": POWER_LOST for peer in peers}}


def over_seeds(source, method, rows, seed):
    """Half of the rules have no noise, so that all the error is the learners'."""
    world = draw_world(source, "clusters" if seed % 5 == 4 else "plain", seed, rows)
    y = world.amount() if method == "match" else world.decision(sharp=seed // 4 % 2 == 1)
    if method == "path_effects":
        options = {"graph": world.graph, "outcome": "y", **ROLES, **world.reading}
        analyse = lambda own: cf.path_effects(world.table.assign(y=y), seed=own, **options)  # noqa: E731
        return {"spread over seeds": seed_spread(analyse, "direct")}
    term = matched(world, y, method)[1]
    return {"spread over seeds": seed_spread(lambda own: matched(world, y, method, own)[0], term)}


WAYS = (("amount", "match"), ("decision", "match"), ("decision", "matched_metrics"))
CELLS = [
    *(
        Cell(
            f"{method} on {kind}s, {source}, {rows:,} rows",
            partial(compared, source, kind, method, rows),
            marks(source),
            runs=400 if rows == 1_000 else 200,  # power differs by a few points only, and these runs are cheap
            routine=rows == 1_000 and source in ("simulated", "adult"),
        )
        for rows, sources in ((1_000, ("simulated", *REAL)), (5_000, ("simulated", "adult")))
        for source in sources
        for kind, method in WAYS
    ),
    *(
        Cell(
            f"seeds, {method}, {source}, {rows:,} rows",
            partial(over_seeds, source, method, rows),
            {"spread over seeds": SEED_SPREAD},
            runs=16,
        )
        for rows in (400, 3_000)
        for source in SOURCES
        for method in ("match", "matched_metrics", "path_effects")
    ),
]
