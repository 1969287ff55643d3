"""The criteria, matching and path effects on every hard shape: false accusations, false clearances and coverage.

Each run analyses one table with no gap and, where a pass is within reach, again with a gap of twice the tolerance.
Runs take turns between noisy rules and rules without noise, and between decisions and amounts.
"""

from functools import partial

import numpy as np

import causalfair as cf
from benchmarks.calibration.study import POWER, Cell, covers_if_given, crossed, says
from benchmarks.calibration.worlds import ROLES, SOURCES, draw_world

AMOUNT_SHAPES = ("mostly zero", "heavy tails")


def turn(seed):
    """Which of four variants a run takes. The real tables take turns first, so that each meets every variant."""
    return seed // 4 % 4


def decisions(world, seed):
    return partial(world.decision, sharp=turn(seed) % 2 == 1)


def either(world, seed):
    return world.amount if turn(seed) >= 2 or world.shape in AMOUNT_SHAPES else decisions(world, seed)


def honesty(world, column, analyse, criterion, term):
    """`column` plants a gap, and `analyse` takes a table in which it is `y`."""
    fair = analyse(world.table.assign(y=column(0.0)))
    gap, events = 2 * fair.settings["tolerance"], {"accused": says("violated", fair, criterion)}
    found = fair.tidy().set_index("term").loc[term]
    if not found["ci_high"] - found["ci_low"] < 2 * gap:
        # An interval twice as wide as a pass allows would only dilute the count of false clearances.
        return events | {"cleared": None, "covered": covers_if_given(fair, term, 0)}
    unfair = analyse(world.table.assign(y=column(gap)))
    return events | {"cleared": says("satisfied", unfair, criterion), "covered": covers_if_given(unfair, term, gap)}


def random_groups(source, shape, seed):
    """For functions that hold nothing equal, and are quick enough for tables in which a pass is within reach."""
    return draw_world(source, shape, seed, 6_000).with_random_groups(np.random.default_rng(seed))


def group_metrics(source, shape, seed):
    world = random_groups(source, shape, seed)
    analyse = partial(cf.group_metrics, prediction="y", **ROLES, **world.reading)
    return honesty(world, decisions(world, seed), analyse, "demographic_parity", "selection_rate_gap")


def compare_models(source, shape, seed):
    world = random_groups(source, shape, seed)
    analyse = partial(cf.compare_models, predictions=["y"], **ROLES, **world.reading)
    return honesty(world, decisions(world, seed), analyse, "demographic_parity", "y: selection_rate_gap")


def score_metrics(source, shape, seed):
    world = random_groups(source, shape, seed)
    analyse = partial(cf.score_metrics, prediction="y", **ROLES, **world.reading)
    return honesty(world, world.amount, analyse, "mean_parity", "mean_gap")


def matched_metrics(source, shape, seed):
    world = draw_world(source, shape, seed)
    analyse = partial(cf.matched_metrics, prediction="y", covariates=world.covariates, **ROLES, **world.reading)
    return honesty(world, decisions(world, seed), analyse, "matched_parity", "selection_rate_gap")


def match(source, shape, seed):
    world = draw_world(source, shape, seed)

    def analyse(table):
        return cf.match(table, covariates=world.covariates, **ROLES, **world.reading).effect("y")

    return honesty(world, either(world, seed), analyse, "matched_parity", "gap")


def path_effects(source, shape, seed):
    """Half of the runs take the covariates as mediators, and half as confounders. The direct effect is the same."""
    # With fewer rows, too many people have a label that the other group lacks, and nearly every run is refused.
    world = draw_world(source, shape, seed, 4_000 if shape == "many labels" else 1_500)
    names = " ".join(world.covariates)
    graph = f"a -> {{{names} y}}; {{{names}}} -> y" if seed // 16 % 2 else world.graph
    analyse = partial(cf.path_effects, graph=graph, outcome="y", by_mediator=False, **ROLES, **world.reading)
    return honesty(world, either(world, seed), analyse, "direct_effect", "direct")


def errors(function, source, shape, seed):
    """The prediction is the true mean, or else is off by a curve in the features that makes up 2% of its errors."""
    world = draw_world(source, shape, seed)
    is_amount = shape in AMOUNT_SHAPES or turn(seed) >= 2
    truth, mean = (world.amount(), world.mean_amount()) if is_amount else (world.decision(), world.chance())
    features = ["a", *world.covariates]

    def analyse(prediction):
        table = world.table.assign(p=prediction, y=truth)
        if function == "stage_bias":
            return cf.stage_bias(table, features=features, measured="y", predicted="p", **world.reading)
        return cf.error_fairness(table, prediction="p", outcome="y", features=features, **world.reading)

    # A step towards one half keeps a probability within its range.
    curve = np.tanh(world.merit) if is_amount else (0.5 - mean) * (world.merit > 0)
    shift = curve / curve.std() * np.sqrt(np.mean((truth - mean) ** 2) * 0.02 / 0.98)
    fair, unfair = analyse(mean), analyse(mean + shift)
    return {
        "accused": says("violated", fair),
        "cleared": says("satisfied", unfair),
        "covered": covers_if_given(fair, "r2" if function == "error_fairness" else "prediction_bias_r2", 0),
    }


def large_and_fair(function, source, seed):
    # A small real table repeats its rows, each in one group only, so the groups are drawn afresh.
    world = draw_world(source, "plain", seed, 50_000, drawn_groups=True)
    table, covariates = world.table.assign(y=world.decision(), pay=world.amount()), world.covariates
    if function == "matched_metrics":
        result = cf.matched_metrics(table, prediction="y", covariates=covariates, **ROLES)
    elif function == "match":
        result = cf.match(table, covariates=covariates, **ROLES).effect("pay")
    elif function == "path_effects":
        result = cf.path_effects(table, graph=world.graph, outcome="y", **ROLES)
    else:
        table = table.assign(a=np.random.default_rng(seed).permutation(world.a))
        result = cf.group_metrics(table, prediction="y", **ROLES)
    return {"satisfied": set(result.verdicts.values()) == {"satisfied"}}


CELLS = [
    # These runs are cheap, so more of them hold the rates to their marks more closely.
    *(cell for run in (group_metrics, compare_models) for cell in crossed(run.__name__, run, runs=600)),
    *(cell for run in (score_metrics, matched_metrics, match, path_effects) for cell in crossed(run.__name__, run)),
    *(cell for name in ("error_fairness", "stage_bias") for cell in crossed(name, partial(errors, name))),
    *(
        Cell(f"{name}, fair, 50,000 rows, {source}", partial(large_and_fair, name, source), {"satisfied": POWER}, 20)
        for name in ("group_metrics", "matched_metrics", "match", "path_effects")
        for source in SOURCES
    ),
]
