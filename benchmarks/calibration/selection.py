"""Level and power of the tests of selection, and of the instrumental inequality."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.checks import correlated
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
)
from benchmarks.calibration.worlds import draw_world

ROWS = 900
RULES = {
    "random sampling": lambda a, z: 0.3,
    "group times covariate": lambda a, z: (0.5 + 0.5 * a) * expit(3 * z),
    "steep rule": lambda a, z: expit(4 * (a + z - 1)),
    "slack bound": lambda a, z: np.where(a, 0.3 * expit(3 * z), 0.15),
}


def tested(rule, rows, share, seed):
    rng = np.random.default_rng(seed)
    a, (z, other) = rng.random(rows) < share, rng.normal(size=(2, rows))
    table = pd.DataFrame({"a": a, "z": z, "x": other + a, "s": rng.random(rows) < RULES[rule](a, z)})
    verdicts = cf.selection_test(table, protected="a", selected="s", covariates=["z", "x"]).verdicts
    return {f"{test} rejects": verdicts[test] == "violated" for test in ("bound", "equal_selectivity")}


def planted_test(source, shape, seed):
    """The focal group is selected half as often, and otherwise by the same rule: ignorability holds."""
    world = draw_world(source, shape, seed, ROWS).with_random_groups(np.random.default_rng(seed))
    table = world.table.assign(s=world.luck < world.chance(sharp=uses_amounts(seed)) * (1 - 0.5 * world.a))
    options = {"protected": "a", "reference": 0, "covariates": world.covariates, "all_common_causes": True}
    result = cf.selection_test(table, selected="s", **options, **world.reading)
    bound = result.tidy().query("term == 'bound' and group == 1").iloc[0]
    return {
        "accused": says("violated", result),
        "cleared": says("satisfied", result),
        "covered": covers_if_given(result, "selectivity_gap", 0),
        "bound covered": bound["ci_low"] <= 0.5 <= bound["ci_high"],
    }


def planted_analysis(source, shape, seed):
    """Data cannot make this verdict `violated`, so an accusation is a true graph that is said to be contradicted."""
    rng = np.random.default_rng(seed)
    world = draw_world(source, shape, seed, 3_000).with_random_groups(rng)
    analyse = partial(cf.selection_analysis, "a -> s; z; s [selected]", protected="a", **world.reading)
    blind = world.amount() if uses_amounts(seed) else in_shape(world, world.decision(), rng)[0]
    return {
        "accused": "contradict" in analyse(data=world.table.assign(z=blind)).reasons["ignorability"],
        "cleared": says("satisfied", analyse(data=world.table.assign(z=correlated(world, 0.1)))),
    }


def planted_bound(source, shape, seed):
    """A known chance that equals the true bound refutes nothing, and one of twice the bound is no pass."""
    world, rng = draw_world(source, shape, seed, ROWS), np.random.default_rng(seed)
    share = 0.015 if shape in ("tiny group", "rare events") else 0.3
    unit = world.table["who"] if shape == "clusters" else world.table.index
    table = world.table.assign(a=(rng.random(len(world.table)) < share)[unit] * 1)
    shares = {1: 2 * share / (1 + share), 0: (1 - share) / (1 + share)}
    bound = partial(cf.selection_bound, table, protected="a", population_shares=shares, **world.reading)
    result = bound(known_probability={1: 0.5})
    found = result.tidy().set_index("group").loc[1]
    return {
        "accused": says("violated", result),
        "cleared": says("satisfied", bound(known_probability={1: 1.0})),
        "covered": found["ci_low"] <= 0.5 <= found["ci_high"],
    }


def planted_inequality(source, shape, seed):
    """No direct effect, but a hidden cause that brings the statistic to exactly 1."""
    rng = np.random.default_rng(seed)
    world = draw_world(source, shape, seed, ROWS).with_random_groups(rng)
    hidden = world.decision()
    others = rng.integers(1, 100 if shape == "many labels" else 2, len(hidden))
    table = world.table.assign(d=np.where(hidden == world.a, 0, others), y=hidden)
    if shape == "blanks":
        table["y"] = table["y"].mask((table["d"] > 0) & (rng.random(len(table)) < 0.2 + 0.6 * world.a))
    result = cf.instrumental_inequality(table, protected="a", mediators="d", outcome="y", **world.reading)
    return {
        "accused": says("violated", result),
        "cleared": says("satisfied", result),
        "covered": covers_if_given(result, "instrumental_inequality", 1),
    }


def unequal_groups(seed):
    """Selection reads twelve noises alone, and one group has a sixth of the rows to learn that from."""
    rng = np.random.default_rng(seed)
    a, noise = (rng.random(3_000) < 0.15) * 1, rng.normal(size=(3_000, 12))
    covariates = pd.DataFrame(np.exp(0.7 * noise - 0.4 * a[:, None])).add_prefix("x")
    table = covariates.assign(a=a, s=(noise > 0).sum(axis=1) > 6)
    result = cf.selection_test(table, protected="a", selected="s", covariates=list(covariates), all_common_causes=True)
    return {"accused": says("violated", result), "covered": covers_if_given(result, "selectivity_gap", 0)}


def large_true_graph(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.integers(0, 2, 20_000), "z": rng.normal(size=20_000)})
    return {"satisfied": says("satisfied", cf.selection_analysis("a -> s; z; s [selected]", protected="a", data=table))}


def over_seeds(rows, seed):
    rng = np.random.default_rng(seed)
    a, (z, x) = (rng.random(rows) < 0.3) * 1, rng.normal(size=(2, rows))
    table = pd.DataFrame({"a": a, "z": z, "x": x, "s": rng.random(rows) < (0.2 + 0.6 * ((z > 0) & (x > 0))) / (1 + a)})
    options = {"protected": "a", "selected": "s", "covariates": ["z", "x"]}
    runs = pd.concat(cf.selection_test(table, seed=own, **options).tidy() for own in range(4)).groupby(
        ["term", "group"]
    )
    spreads = runs["estimate"].std() / runs["std_error"].mean()
    return {f"{term} seed spread": spreads[term, 1] for term in SPREAD}


SPREAD = ("selection_probability", "selectivity_gap")
LEVEL = {"bound rejects": FALSE_ALARM, "equal_selectivity rejects": FALSE_ALARM}
CELLS = [
    *crossed("selection_test", planted_test, HONESTY | {"bound covered": COVERAGE}),
    *crossed("selection_analysis", planted_analysis, {"accused": FALSE_ALARM, "cleared": FALSE_ALARM}),
    *crossed("selection_bound", planted_bound),
    *crossed("instrumental_inequality", planted_inequality),
    Cell("groups of unequal size", unequal_groups, {"accused": FALSE_ALARM, "covered": COVERAGE}, runs=100),
    Cell("true graph, 20,000 rows", large_true_graph, {"satisfied": POWER}),
    *(
        Cell(
            f"seeds, {rows:,} rows",
            partial(over_seeds, rows),
            {f"{term} seed spread": SEED_SPREAD for term in SPREAD},
            runs=5,
        )
        for rows in (400, 3_000)
    ),
    *(
        Cell(f"{rule}, {share:.0%} focal", partial(tested, rule, 10_000, share), LEVEL, routine=share == 0.2)
        for rule in list(RULES)[:2]
        for share in (0.5, 0.2)
    ),
    Cell("steep rule, 40,000 rows", partial(tested, "steep rule", 40_000, 0.5), {"bound rejects": POWER}),
    Cell("slack bound, 40,000 rows", partial(tested, "slack bound", 40_000, 0.5), {"equal_selectivity rejects": POWER}),
]
