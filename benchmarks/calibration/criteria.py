"""False alarms of the group criteria, and the level and power of error fairness."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.study import COVERAGE, FALSE_ALARM, POWER, Cell, covers


def identical_groups(rows, seed):
    rng, sizes = np.random.default_rng(seed), 0.65 ** np.arange(12)
    outcome = rng.random(rows) < 0.3
    table = pd.DataFrame({"group": rng.choice(12, rows, p=sizes / sizes.sum()), "y": outcome})
    table["p"] = rng.random(rows) < 0.2 + 0.6 * outcome
    verdicts = cf.group_metrics(table, protected="group", prediction="p", outcome="y").verdicts
    return {f"{criterion} violated": verdict == "violated" for criterion, verdict in verdicts.items()}


def small_group(rate, seed):
    rng, group = np.random.default_rng(seed), np.arange(500) < 12
    table = pd.DataFrame({"group": group, "p": rng.random(500) < np.where(group, rate, 0.3)})
    return {
        "covered": covers(cf.group_metrics(table, protected="group", prediction="p"), "selection_rate_gap", rate - 0.3)
    }


def errors(rows, blind_spot, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("wxyz")).assign(region=rng.choice(list("abcd"), rows))
    features, score = list(table), table["x"] + 0.5 * table["y"] ** 2 - 1
    spot = (table["region"] == "c") & (table["z"] > 0.3)
    table = table.assign(p=expit(score), outcome=rng.random(rows) < expit(score + 2 * blind_spot * spot))
    result = cf.error_fairness(table, prediction="p", outcome="outcome", features=features)
    described = "region is c" in (result.segment or "") and "z >=" in (result.segment or "")
    return {
        "violated": result.verdicts["error_fairness"] == "violated",
        "segment": bool(result.segment),
        "described": described,
    }


CRITERIA = ("demographic_parity", "equal_opportunity", "equalized_odds", "predictive_parity", "four_fifths")
LEVEL = {f"{criterion} violated": FALSE_ALARM for criterion in CRITERIA}
CELLS = [
    *(
        Cell(f"twelve identical groups, {rows:,} rows", partial(identical_groups, rows), LEVEL, routine=True)
        for rows in (600, 20_000)
    ),
    *(
        Cell(f"twelve people at a rate of {rate}", partial(small_group, rate), {"covered": COVERAGE}, routine=True)
        for rate in (0.02, 0.5)
    ),
    *(
        Cell(
            f"true probability, {rows:,} rows",
            partial(errors, rows, False),
            dict.fromkeys(("violated", "segment"), FALSE_ALARM),
            routine=rows == 400,
        )
        for rows in (400, 10_000)
    ),
    Cell("blind spot, 10,000 rows", partial(errors, 10_000, True), dict.fromkeys(("violated", "described"), POWER)),
]
