"""Path effects under selection and past a recanting witness, and their means and ratios, on every hard shape.

Each run analyses one table. Runs take turns between no gap and one of twice the tolerance, and between decisions and
amounts.
"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.study import COVERAGE, FALSE_ALARM, HONESTY, Cell, covers, covers_if_given, says
from benchmarks.calibration.worlds import ROLES, SHAPES, draw_world

AMOUNT_SHAPES = ("mostly zero", "heavy tails")
OPTIONS = {"outcome": "y", "by_mediator": False, **ROLES}


def world_for(shape, seed):
    """Simulated and real covariates take turns, once each real table has had one."""
    # With fewer rows, too many people have a label that the other group lacks, and nearly every run is refused.
    return draw_world(("real", "simulated")[seed // 4 % 2], shape, seed, 4_000 if shape == "many labels" else 1_500)


def planted(world, seed, column):
    """`column` takes a gap and whether it is of an amount. Gives the outcome, its gap and the tolerance."""
    is_amount = world.shape in AMOUNT_SHAPES or seed // 16 % 2 == 1
    # Wider than the default, so that a pass is within reach of these small tables.
    tolerance = 0.15 * np.std(column(0.0, is_amount))
    gap = 2 * tolerance * (seed // 8 % 2)
    return column(gap, is_amount), gap, tolerance


def honesty(result, criterion, term, gap):
    return {
        "accused": None if gap else says("violated", result, criterion),
        "cleared": says("satisfied", result, criterion) if gap else None,
        "covered": covers_if_given(result, term, gap),
    }


def under_selection(route, shape, seed):
    """The covariates are mediators, and the first of them sways selection."""
    world = world_for(shape, seed)
    y, gap, tolerance = planted(
        world, seed, lambda gap, is_amount: (world.amount if is_amount else world.decision)(gap)
    )
    first, names = world.covariates[0], " ".join(world.covariates)
    chance = 0.35 + 0.6 * world.table[first].rank(pct=True)
    selected = np.random.default_rng(seed).random(len(y)) < chance
    selected[np.argmax(world.a)] = True  # a tiny group must keep someone to be compared at all
    graph = f"{{a hidden}} -> {{{names}}}; {{a {names}}} -> y; {first} -> s; hidden [latent]; s [selected]"
    analyse = partial(cf.path_effects, graph=graph, tolerance=tolerance, **OPTIONS, **world.reading)
    table = world.table.assign(y=y)
    if route == "population rows":
        result = analyse(table.assign(s=selected * 1, y=table["y"].where(selected)))
    elif route == "selection weights":
        result = analyse(table.assign(inverse=1 / chance)[selected], selection_weights="inverse")
    else:
        result = analyse(table[selected])
    terms = set(result.tidy()["term"])
    return honesty(
        result, "direct_effect", "direct_among_selected" if "direct_among_selected" in terms else "direct", gap
    )


def interventional(shape, seed):
    """The group moves only the resolving node, and the outcome by the gap.

    The witness and the resolving node interact, so a wrong joint distribution of them shows.
    """
    world = world_for(shape, seed)
    witness = world.noise > 0
    resolving = (
        0.4 * world.a + 0.5 * witness + 0.3 * world.merit + np.random.default_rng(seed).normal(size=len(witness))
    )
    push = np.tanh(resolving) * (0.5 + witness)

    def column(gap, is_amount):
        if is_amount:
            return world.amount(gap) + 0.1 * np.std(world.mean_amount()) * push
        return (world.luck < (1 - gap) * world.chance() * (0.7 + 0.2 * push) + gap * world.a) * 1

    y, gap, tolerance = planted(world, seed, column)
    graph = f"{world.graph}; {{a {' '.join(world.covariates)}}} -> {{witness m}}; witness -> {{m y}}; m -> y"
    table = world.table.assign(witness=witness, m=resolving, y=y)
    options = {"resolving": "m", "method": "interventional", "tolerance": tolerance}
    result = cf.path_effects(table, graph=graph, **options, **OPTIONS, **world.reading)
    return honesty(result, "path_specific_fairness", "unfair", gap)


def ratios(shape, seed):
    """The group raises the chance of a yes by a third at every value of the covariates."""
    world = world_for(shape, seed)
    chance = 0.75 * world.chance()
    table = world.table.assign(y=(world.luck < chance * (1 + world.a / 3)) * 1)
    result = cf.path_effects(table, graph=world.graph, **OPTIONS, **world.reading)
    # The means are those of the table's own covariates, which leaves a little room in their intervals.
    rate = np.average(chance, weights=table.get("w"))
    truths = {"total_ratio": 4 / 3, "total_odds_ratio": 4 / 3 * (1 - rate) / (1 - 4 / 3 * rate)}
    truths |= {"mean_focal": 4 / 3 * rate, "mean_reference": rate}
    return {f"{term} covered": covers_if_given(result, term, truth) for term, truth in truths.items()}


def witness_world(kind, rows, seed):
    """A resolving node before the witness and one after it. Gives the table, and ψ(a, b) for its people."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(4, rows))
    noise = rng.normal(size=(6, rows))
    coarse = (lambda values: values.round().clip(-2, 2)) if kind == "tied" else (lambda values: values)
    z = np.sign(z) if kind == "tied" else z
    score = z.sum(axis=0) / 2
    a = (rng.random(rows) < expit(0.5 * score - 0.5)) * 1

    def early(group):
        return (0.5 * group + 0.5 * score + noise[0] > 0) * 1

    def witness(group, e, own):
        return coarse(0.5 * group + 0.4 * e + 0.7 * score + own)

    def late(group, e, w):
        return coarse(0.4 * group + 0.3 * e + 0.3 * w + 0.6 * score + noise[1])

    def outcome(group, e, w, m):
        y = 0.3 * group + 0.3 * e + 0.6 * w + 0.5 * m + 0.5 * w * m + noise[2]
        return (y > 1) * 1 if kind == "tied" else y

    def mean(first, second):
        e = early(second)
        return outcome(first, e, witness(first, e, noise[3]), late(second, e, witness(second, e, noise[4]))).mean()

    e = early(a)
    w = witness(a, e, noise[5])
    m = late(a, e, w)
    return pd.DataFrame(z.T).add_prefix("z").assign(a=a, e=e, w=w, m=m, y=outcome(a, e, w, m)), mean


@cache
def witness_truths(kind):
    mean = cache(witness_world(kind, 2_000_000, 10**6)[1])
    return {
        "unfair": mean(1, 0) - mean(0, 0),
        "fair": mean(1, 1) - mean(1, 0),
        "unfair_at_focal": mean(1, 1) - mean(0, 1),
    }


def past_witness(kind, rows, seed):
    graph = "{z0 z1 z2 z3} -> {a e w m y}; a -> {e w m y}; e -> {w m y}; w -> {m y}; m -> y"
    table = witness_world(kind, rows, seed)[0]
    result = cf.path_effects(table, graph=graph, resolving=["e", "m"], method="interventional", **OPTIONS)
    return {f"{term} covered": covers_if_given(result, term, truth) for term, truth in witness_truths(kind).items()}


def bounded(shape, seed):
    """The group has no effect. On a kink, the witness's two values are the same, which puts zero on a bound."""
    rng = np.random.default_rng(seed)
    a = np.repeat([1, 0], {"tiny group": (20, 2_000), "heavy tails": (40, 2_000)}.get(shape, (1_000, 5_000)))
    witness = rng.random(len(a)) < 0.5
    m, luck = rng.random(len(a)) < 0.25 + 0.5 * witness, rng.random(len(a))
    outcomes = {"tiny group": luck < 0.15, "rare events": luck < 0.005, "heavy tails": rng.lognormal(0, 1.5, len(a))}
    z = rng.integers(0, 8 if shape == "many kinks" else 1, len(a))
    table = pd.DataFrame({"a": a, "z": z, "witness": witness, "m": m, "y": outcomes.get(shape, witness ^ m)})
    graph = "{a z} -> {witness y}; witness -> {m y}; m -> y"
    result = cf.path_effects(table, graph=graph, resolving="m", method="bounds", **OPTIONS)
    found = result.tidy().set_index("term").loc["unfair"]
    return {
        "accused": says("violated", result, "path_specific_fairness"),
        "covered": None if np.isnan(found["ci_low"]) else covers(result, "unfair", 0),
    }


def coverage_of(*terms):
    return {f"{term} covered": COVERAGE for term in terms}


RATIO_MARKS = coverage_of("total_ratio", "total_odds_ratio", "mean_focal", "mean_reference")
WITNESS_MARKS = coverage_of("unfair", "fair", "unfair_at_focal")
CELLS = [
    *(
        Cell(f"{route}, {shape}", partial(under_selection, route, shape), HONESTY, routine=shape == "tiny group")
        for route in ("among the selected", "selection weights", "population rows")
        for shape in SHAPES
    ),
    *(Cell(f"interventional, {shape}", partial(interventional, shape), HONESTY) for shape in SHAPES),
    *(
        Cell(f"bounds, {shape}", partial(bounded, shape), {"accused": FALSE_ALARM, "covered": COVERAGE})
        for shape in ("tiny group", "rare events", "heavy tails", "one kink", "many kinks")
    ),
    *(Cell(f"means and ratios, {shape}", partial(ratios, shape), RATIO_MARKS) for shape in SHAPES),
    *(
        Cell(f"two resolving nodes, {kind}, {rows:,} rows", partial(past_witness, kind, rows), WITNESS_MARKS, runs)
        for kind in ("smooth", "tied")
        for rows, runs in ((1_000, 200), (20_000, 100), (100_000, 30))
    ),
]
