"""Level and power of the two selection tests, and false accusations of a counterfactually fair model."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.study import COVERAGE, FALSE_ALARM, POWER, Cell, covers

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


def audited(rows, seed):
    rng = np.random.default_rng(seed)
    a, (z, noise) = rng.integers(0, 2, rows), rng.normal(size=(2, rows))
    table = pd.DataFrame({"a": a, "z": z, "x": a + z + noise})
    options = {"graph": "a -> x <- z", "protected": "a", "focal": 1}
    fair = cf.counterfactual_fairness(lambda rows: rows["x"] - rows["a"], table, threshold=0, **options)
    score = cf.counterfactual_fairness(lambda rows: rows["x"] - rows["a"], table, **options)
    accused = "violated" in (*fair.verdicts.values(), *score.verdicts.values())
    return {"accused": accused, "mean_shift covered": covers(score, "mean_shift", 0)}


LEVEL = {"bound rejects": FALSE_ALARM, "equal_selectivity rejects": FALSE_ALARM}
CELLS = [
    *(
        Cell(f"{rule}, {share:.0%} focal", partial(tested, rule, 10_000, share), LEVEL, routine=share == 0.2)
        for rule in list(RULES)[:2]
        for share in (0.5, 0.2)
    ),
    Cell("steep rule, 40,000 rows", partial(tested, "steep rule", 40_000, 0.5), {"bound rejects": POWER}),
    Cell("slack bound, 40,000 rows", partial(tested, "slack bound", 40_000, 0.5), {"equal_selectivity rejects": POWER}),
    *(
        Cell(
            f"fair model, {rows:,} rows",
            partial(audited, rows),
            {"accused": FALSE_ALARM, "mean_shift covered": COVERAGE},
        )
        for rows in (500, 50_000)
    ),
]
