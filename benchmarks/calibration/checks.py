"""False alarms and power of the Markov and faithfulness checks."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf
from benchmarks.calibration.study import FALSE_ALARM, POWER, Cell

FORK = "x <- z -> y"


def sparse(gap, rng):
    z = rng.integers(0, 100, 1_000)
    share, rate = rng.uniform(0.3, 0.7, (2, 100))
    x = rng.random(1_000) < share[z]
    y = rng.random(1_000) < (share[z] + rate[z]) / 2 + gap * (x - 0.5)
    return pd.DataFrame({"z": [f"s{code}" for code in z], "x": x, "y": y}), FORK


def quadratic(rng):
    z, first, second = rng.normal(size=(3, 2_000))
    return pd.DataFrame({"z": z, "x": z**2 + first, "y": z**2 + second}), FORK


def mixed(rng):
    z, u, first, second = rng.normal(size=(4, 2_000))
    kind = np.array(list("abcd"))[np.digitize(z + first, [-1, 0, 1.5])]
    pay = np.exp(0.5 * (kind == "b") + 0.4 * z * u + 0.5 * second)
    table = {"z": z, "u": u, "kind": kind, "pay": pay, "visits": rng.poisson(np.exp(0.4 * u + 0.3 * z))}
    table["y"] = rng.random(2_000) < expit(np.log(pay) + (kind == "a"))
    return pd.DataFrame(table), "z -> {kind pay visits}; u -> {pay visits}; kind -> {pay y}; pay -> y"


def markov(make, seed):
    return {"rejected": cf.check_markov(*make(np.random.default_rng(seed))).verdicts["markov"] == "violated"}


def cancelling(rows, seed):
    a, first, second = np.random.default_rng(seed).normal(size=(3, rows))
    table = pd.DataFrame({"a": a, "m": 2 * a + first, "y": 1.5 * (2 * a + first) - 3 * a + second})
    verdict = cf.check_faithfulness(table, "a -> m -> y; a -> y").verdicts["faithfulness"]
    return {name: verdict == name for name in ("violated", "inconclusive")}


CELLS = [
    Cell("true graph, sparse strata", partial(markov, partial(sparse, 0)), {"rejected": FALSE_ALARM}, routine=True),
    Cell("true graph, quadratic confounder", partial(markov, quadratic), {"rejected": FALSE_ALARM}, routine=True),
    Cell("true graph, mixed types", partial(markov, mixed), {"rejected": FALSE_ALARM}, routine=True),
    Cell("12-point gap in sparse strata", partial(markov, partial(sparse, 0.12)), {"rejected": POWER}, routine=True),
    Cell("cancelling paths, 50,000 rows", partial(cancelling, 50_000), {"violated": POWER}, routine=True),
    Cell("cancelling paths, 200 rows", partial(cancelling, 200), {"inconclusive": POWER}, routine=True),
]
