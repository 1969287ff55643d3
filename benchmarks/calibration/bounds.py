"""Bounds on every hard shape, in the worlds that are hardest for them: the truth lies exactly at one bound.

Groups are drawn at random, so the true gap is the planted one. What is hidden is then chosen to mislead as far as
the stated assumption allows.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.shapes import AMOUNT_SHAPES, turn
from benchmarks.calibration.study import COVERAGE, FALSE_ALARM, HONESTY, POWER, Cell, crossed, says
from benchmarks.calibration.worlds import ROLES, draw_world

GAMMA = 2


def holds(result, term, truth, group=1):
    """Whether a bounded term's interval holds the truth, or None if it was refused."""
    rows = result.tidy()
    found = rows[(rows["term"] == term) & (rows["group"] == group)].iloc[0]
    return None if np.isnan(found["bound_low"]) else bool(found["ci_low"] <= truth <= found["ci_high"])


def direction(seed):
    """1 if the truth is to lie at the upper bound, and -1 at the lower."""
    return 1 - 2 * (seed // 16 % 2)


def by_unit(world, draws):
    """The same draw for all the rows of a cluster."""
    return draws[world.table["who"].to_numpy()] if world.shape == "clusters" else draws


def with_groups(world, a):
    return replace(world, table=world.table.assign(a=a * 1))


def drawn_groups(source, shape, seed, rows):
    """A world in which each person is focal by chance, and that chance."""
    rng = np.random.default_rng([seed, 1])
    world = draw_world(source, "plain" if shape == "tiny group" else shape, seed, rows)
    share = rng.uniform(3, 30) / rows if shape == "tiny group" else 0.3
    return replace(with_groups(world, by_unit(world, rng.random(rows)) < share), shape=shape), share, rng


def column_of(world, seed, gap):
    is_amount = turn(seed) >= 2 or world.shape in AMOUNT_SHAPES
    return world.amount(gap) if is_amount else world.decision(gap)


def honesty(analyse, criterion, term):
    """`analyse` takes the gap to plant and a tolerance. That of the unfair table puts a pass within reach."""
    fair = analyse(0.0, None)
    events = {"accused": says("violated", fair, criterion), "cleared": None, "covered": holds(fair, term, 0)}
    found = fair.tidy().set_index("term").loc[term]
    tolerance = (found["ci_high"] - found["ci_low"]) / 2
    is_rate = fair.units.get(term) == "points"
    if tolerance < (0.25 if is_rate else np.inf):
        events["cleared"] = says("satisfied", analyse(2 * tolerance, tolerance), criterion)
    return events


def outcome_bounds(source, shape, seed):
    """Runs take turns: the worst case; gamma; gamma given the covariates; and a lender who sees no denial."""
    world, _, rng = drawn_groups(source, shape, seed, 1_500)
    world = with_groups(world, (world.a == 1) | (by_unit(world, np.arange(len(world.a))) == 0))
    y, variant = world.decision(), turn(seed)
    decided, hidden = rng.random((2, len(y)))
    lean = direction(seed) * (2 * world.a - 1)
    options = {"prediction": "p", "outcome": "y", "gamma": GAMMA if variant else None, **ROLES, **world.reading}
    odds_unseen = 0.3
    if variant >= 2:
        odds_unseen = 0.4 * np.exp(-(3 if shape == "poor overlap" else 0.7) * world.merit)
        options["covariates"] = world.covariates
    if variant == 3:
        approved = hidden < 1 / (1 + odds_unseen * float(GAMMA) ** (lean * y))
        table = world.table.assign(p=approved, y=np.where(approved, y, np.nan))
        result = cf.outcome_bounds(table, across_predictions=True, **options)
        return {"accused": None, "cleared": None, "covered": holds(result, "base_rate_gap", 0)}

    def analyse(gap, tolerance):
        p = decided < (1 - gap) * expit(world.merit + y - 0.5) + gap * world.a
        toward = lean * (2 * p - 1)  # 1 where the unseen are to have more positive outcomes than the seen
        odds = odds_unseen * (float(GAMMA) ** (toward * y) if variant else y == (toward > 0))
        table = world.table.assign(p=p, y=np.where(hidden < 1 / (1 + odds), y, np.nan))
        return cf.outcome_bounds(table, tolerance=tolerance, **options)

    if variant == 2:
        fair = analyse(0.0, None)  # learning is slow, and an interval that covers cannot clear
        return {
            "accused": says("violated", fair, "equalized_odds"),
            "cleared": None,
            "covered": holds(fair, "tpr_gap", 0),
        }
    return honesty(analyse, "equalized_odds", "tpr_gap")


def effect_bounds(source, shape, seed):
    """One run in three thins the focal group so little that the data cannot tell which group is thinned."""
    world, share, rng = drawn_groups(source, shape, seed, 1_500)
    kept, strength = rng.random(len(world.a)), 0.03 if seed % 3 == 0 else 0.7
    is_worst_case = turn(seed) == 0 and shape not in AMOUNT_SHAPES

    def analyse(gap, tolerance):
        y = column_of(world, seed, gap)
        signed = direction(seed) * column_of(with_groups(world, np.ones(len(y))), seed, gap)
        # The most misleading weights change at the mean of the missing people itself.
        cut, weights = signed.mean(), world.table.get("w", 1)
        for _ in range(10):
            odds = strength * np.where(signed > cut, GAMMA, 1.0)
            cut = np.average(signed, weights=weights * odds / (1 + odds))
        if is_worst_case:
            odds = strength * (signed == signed.max())
        selected = (world.a == 0) | (kept < 1 / (1 + odds))
        table = world.table.assign(y=y)[selected]
        if not table["a"].any():
            table.iloc[0, table.columns.get_loc("a")] = 1
        gamma = None if is_worst_case else GAMMA
        options = {"population_shares": {1: share}, "gamma": gamma, "tolerance": tolerance}
        return cf.effect_bounds(table, outcome="y", **options, **ROLES, **world.reading)

    return honesty(analyse, "total_effect", "total")


def proxy_gap(source, shape, seed):
    """Most people's group is sure. Those in doubt are focal people with high values and others with low ones."""
    world, share, rng = drawn_groups(source, shape, seed, 1_500)
    doubt, signal, shuffle = rng.random((3, len(world.a)))
    options = {"probabilities": {1: "b", 0: "rest"}, "column": "y", "focal": 1, **world.reading}

    def analyse(gap, tolerance):
        own, other = (
            direction(seed) * column_of(with_groups(world, np.full(len(doubt), a)), seed, gap) for a in (1, 0)
        )
        cut, weights = other.mean(), world.table.get("w")
        high, low = np.average(own > cut, weights=weights), np.average(other <= cut, weights=weights)
        in_doubt = (doubt < 0.3) & np.where(world.a, own > cut, other <= cut)
        # The signal's density is 2t in the focal group and 2(1 - t) in the other, which gives b by Bayes' rule.
        t = np.where(world.a, np.sqrt(signal), 1 - np.sqrt(signal))
        b = np.where(in_doubt, share * high * t / (share * high * t + (1 - share) * low * (1 - t)), world.a)
        table = world.table.assign(b=b, rest=1 - b, y=column_of(world, seed, gap))
        return cf.proxy_gap(table, tolerance=tolerance, **options)

    # For the bracket, the probabilities say nothing of the column beyond the group: the truth is at its linear end.
    b = by_unit(world, rng.beta(share, 1 - share, len(doubt)))
    guessed = with_groups(world, by_unit(world, shuffle) < b)
    bracketed = cf.proxy_gap(
        guessed.table.assign(b=b, rest=1 - b, y=column_of(guessed, seed, 0)), same_sign=True, **options
    )
    events = {"accused under same_sign": says("violated", bracketed), "bracket covered": holds(bracketed, "gap", 0)}
    return events | honesty(analyse, "parity", "gap_worst_case")


def under_a_cutoff(seed):
    """Nobody under a cutoff is seen, and their outcomes are the opposite of what the seen would suggest."""
    rng = np.random.default_rng(seed)
    a, (x, z) = (rng.random(4_000) < 0.4) * 1, rng.normal(size=(2, 4_000))
    is_above = x + 0.5 * z > -0.8 * np.sqrt(1.25)
    y = ~is_above | (rng.random(4_000) < 0.2)
    seen = is_above & (rng.random(4_000) < 0.8)
    table = pd.DataFrame({"a": a, "x": x, "z": z, "p": rng.random(4_000) < 0.5, "y": np.where(seen, y, np.nan)})
    result = cf.outcome_bounds(table, prediction="p", outcome="y", covariates=["x", "z"], gamma=1, **ROLES)
    return {"covered": holds(result, "base_rate", 0.2 + 0.8 * 0.21186)}  # the normal distribution has that under -0.8


def thin_labels(seed):
    """The two groups are seen in opposite branches, each too small for a model to learn its rate unshrunk."""
    rng = np.random.default_rng(seed)
    a, branch = (rng.random(3_000) < 0.4) * 1, rng.integers(0, 150, 3_000)
    effect = rng.normal(size=150)[branch]
    y, seen = rng.random((2, 3_000)) < expit([1.5 * effect, 0.5 + (2.5 * a - 1) * effect])
    table = pd.DataFrame({"a": a, "branch": branch.astype(str), "p": rng.random(3_000) < 0.3 + 0.4 * y})
    table["y"] = np.where(seen, y, np.nan)
    result = cf.outcome_bounds(table, prediction="p", outcome="y", covariates="branch", gamma=1, **ROLES)
    return {"covered": holds(result, "base_rate_gap", 0)}


def tracking_probabilities(seed):
    """The decision is the group itself, so that in every band the bound lies at its corner."""
    rng = np.random.default_rng(seed)
    b = rng.beta(0.5, 0.5, 5_000)
    table = pd.DataFrame({"b": b, "rest": 1 - b, "y": rng.random(5_000) < b})
    result = cf.proxy_gap(table, probabilities={1: "b", 0: "rest"}, column="y", focal=1)
    return {"covered": holds(result, "gap_worst_case", 1)}


def large(gap, seed):
    """With few unseen outcomes and a small gamma, bounds must still be able to give both verdicts."""
    rng = np.random.default_rng(seed)
    a, y, seen = rng.random((3, 200_000)) < np.array([[0.4], [0.5], [0.95]])
    table = pd.DataFrame(
        {"a": a * 1, "p": rng.random(len(a)) < 0.3 + 0.4 * y + gap * a, "y": np.where(seen, y, np.nan)}
    )
    result = cf.outcome_bounds(table, prediction="p", outcome="y", gamma=1.2, **ROLES)
    return {"settled": result.verdicts["equalized_odds"] == ("violated" if gap else "satisfied")}


CELLS = [
    *crossed("outcome_bounds", outcome_bounds),
    *crossed("effect_bounds", effect_bounds),
    *crossed("proxy_gap", proxy_gap, HONESTY | {"accused under same_sign": FALSE_ALARM, "bracket covered": COVERAGE}),
    Cell("outcomes unseen under a cutoff", under_a_cutoff, {"covered": COVERAGE}, runs=100),
    Cell("outcomes seen by thin labels", thin_labels, {"covered": COVERAGE}, runs=100),
    Cell("a decision that is the group", tracking_probabilities, {"covered": COVERAGE}),
    *(
        Cell(f"outcomes, 200,000 rows, a gap of {gap}", partial(large, gap), {"settled": POWER}, 20)
        for gap in (0, 0.04)
    ),
]
