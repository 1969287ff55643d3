"""The funnel on every hard shape. The second stage has the planted gap, and the first none."""

import numpy as np

import causalfair as cf
from benchmarks.calibration.shapes import decisions, random_groups
from benchmarks.calibration.study import COVERAGE, HONESTY, covers_if_given, crossed, says
from benchmarks.calibration.worlds import ROLES

FIRST_RATE = 0.7


def funnel(source, shape, seed):
    world = random_groups(source, shape, seed)
    first = np.random.default_rng([seed, 99]).random(len(world.a)) < FIRST_RATE

    def analyse(gap):
        table = world.table.assign(first=first, second=np.where(first, decisions(world, seed)(gap), np.nan))
        return cf.funnel(table, stages=["first", "second"], **ROLES, **world.reading)

    fair = analyse(0.0)
    gap = 2 * fair.settings["tolerances"]["second_gap"]
    unfair = analyse(gap)
    return {
        "accused": says("violated", fair),
        "cleared": says("satisfied", unfair),
        "covered": covers_if_given(unfair, "second_gap", gap),
        "share covered": covers_if_given(unfair, "second_share", FIRST_RATE * gap),
    }


CELLS = crossed("funnel", funnel, HONESTY | {"share covered": COVERAGE})
