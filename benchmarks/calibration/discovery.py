"""Discovery and repair against known graphs, and the verdicts that rest on several graphs or on a discovered one."""

from functools import partial

import numpy as np
import pandas as pd

import causalfair as cf
from benchmarks.calibration.networks import EXAMPLES, curved, example
from benchmarks.calibration.shapes import either
from benchmarks.calibration.study import FALSE_ALARM, POWER, Ceiling, Cell, covers, crossed, says
from benchmarks.calibration.worlds import ROLES, draw_world

ROWS = 700


def discovery(make, seed):
    network = make(seed)
    graph = cf.discover_graph(network.table, network.tiers).graph
    wrong = network.wrong(set(graph.edges) - set(graph.unoriented), graph.unoriented)
    return {"wrong arrows for each true one": wrong / len(network.arrows)}


def repair(make, seed):
    """The two arrows are equally likely to come back, so one of them is counted, and runs stay independent."""
    network = make(seed)
    true = cf.CausalGraph.of(network.table, network.arrows)
    removed = [network.arrows[each] for each in np.random.default_rng(seed).choice(len(true.edges), 2, replace=False)]
    return {
        "restored": removed[0]
        in cf.repair_graph(network.table, true.without_edges(removed), network.tiers).graph.edges,
        "true graph changed": cf.repair_graph(network.table, true, network.tiers).graph != true,
    }


def comparison(source, shape, seed):
    """The true graph, in which the covariates are confounders, beside one that makes the first a mediator."""
    world = draw_world(source, shape, seed, ROWS)
    graphs = [
        cf.CausalGraph.from_roles("a", "y", world.covariates),
        cf.CausalGraph.from_roles("a", "y", world.covariates[1:], world.covariates[:1]),
    ]
    column = either(world, seed)

    def compare(gap):
        return cf.compare_graphs(world.table.assign(y=column(gap)), graphs, outcome="y", **ROLES, **world.reading)

    fair = compare(0.0)
    gap, direct = 2 * fair.settings["tolerance"], fair.tidy().set_index("term").loc["direct"]
    # An interval twice as wide as a pass allows would only dilute the count of false clearances.
    can_pass = direct["ci_high"] - direct["ci_low"] < 2 * gap
    return {
        "accused": says("violated", fair, "direct_effect"),
        "cleared": says("satisfied", compare(gap), "direct_effect") if can_pass else None,
        "covered": None if direct["note"] else covers(fair, "direct", 0),
    }


def masked_effect(seed, rows=4_000):
    """A direct effect of twice the tolerance, which a confounder hides by an arrow too weak to be discovered."""
    rng = np.random.default_rng(seed)
    a, noise, luck = rng.random(rows) < 0.5, rng.normal(size=rows), rng.normal(size=rows)
    z = 4 * a + noise
    table = pd.DataFrame({"a": a * 1, "z": z, "y": 0.3 * a - 0.075 * z + luck})
    graph = cf.discover_graph(table, ["z", "a", "y"]).graph
    result = cf.path_effects(table, graph=graph, outcome="y", tolerance=0.15, **ROLES)
    return {"cleared": says("satisfied", result, "direct_effect")}


WRONG = {"wrong arrows for each true one": Ceiling(0.1)}
REPAIRED = {"restored": POWER, "true graph changed": FALSE_ALARM}
CELLS = [
    Cell("discover_graph, curved", partial(discovery, curved), WRONG, runs=50, routine=True),
    Cell("repair_graph, curved", partial(repair, curved), REPAIRED),
    *(Cell(f"discover_graph, {name}", partial(discovery, partial(example, name)), WRONG, runs=20) for name in EXAMPLES),
    *(Cell(f"repair_graph, {name}", partial(repair, partial(example, name)), REPAIRED, runs=40) for name in EXAMPLES),
    Cell("path_effects on a discovered graph", masked_effect, {"cleared": FALSE_ALARM}, routine=True),
    *crossed("compare_graphs", comparison),
]
