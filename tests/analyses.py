"""Every analysis of a table, as a call on the columns that `people` has."""

import numpy as np
import pandas as pd
from scipy.special import expit

import causalfair as cf

GRAPH = "a -> m -> p; z -> {m p y}; a -> p; m -> y"
GROUPS = {"protected": "a", "prediction": "p"}


def people(rows=600, seed=0, continuous=True):
    rng = np.random.default_rng(seed)
    a, z = rng.choice(["f", "r"], rows, p=[0.4, 0.6]), rng.choice(["north", "south"], rows)
    m = rng.normal(size=rows) + (a == "r") + (z == "north")
    m = m if continuous else (m > 1) * 2.0 + (m > 0)
    p, y, s = (rng.random((3, rows)) < expit(m - 1)) * 1
    return pd.DataFrame({"a": a, "z": z, "m": m, "p": p, "y": y, "s": s, "score": expit(m - 1)})


COUNTED = {
    "group_metrics": lambda data, **more: cf.group_metrics(data, outcome="y", given="z", **GROUPS, **more),
    "threshold": lambda data, **more: cf.group_metrics(
        data, protected=["a", "z"], prediction="score", threshold=0.5, **more
    ),
    "impact_tables": lambda data, **more: cf.impact_tables(data, protected=["a", "z"], prediction="score", **more),
    "matched_metrics": lambda data, **more: cf.matched_metrics(
        data, outcome="y", covariates=["m", "z"], **GROUPS, **more
    ),
    "path_effects": lambda data, **more: cf.path_effects(data, graph=GRAPH, protected="a", outcome="p", **more),
    "check_markov": lambda data, **more: cf.check_markov(data, GRAPH, **more),
    "selection_bound": lambda data, **more: cf.selection_bound(
        data, protected="a", population_shares={"f": 0.5, "r": 0.5}, **more
    ),
}
ANALYSES = COUNTED | {
    "score_metrics": lambda data, **more: cf.score_metrics(
        data, protected="a", prediction="score", outcome="y", **more
    ),
    "match": lambda data, **more: cf.match(
        data, protected="a", covariates=["m", "z"], distance="mahalanobis", **more
    ).effect("score"),
    "linear_paths": lambda data, **more: cf.path_effects(
        data, graph="a -> m -> p; a -> p", protected="a", outcome="p", method="linear", **more
    ),
    "instrumental": lambda data, **more: cf.instrumental_inequality(
        data, protected="a", mediators="z", outcome="p", **more
    ),
    "check_faithfulness": lambda data, **more: cf.check_faithfulness(data, GRAPH, **more),
    "selection_test": lambda data, **more: cf.selection_test(
        data, protected="a", selected="s", covariates=["m", "z"], **more
    ),
    "counterfactual": lambda data, **more: cf.counterfactual_fairness(
        lambda rows: rows["m"].astype(float).fillna(0) > 1,
        data,
        graph="a -> m <- z",
        protected="a",
        inputs=["m"],
        **more,
    ),
    "error_fairness": lambda data, **more: cf.error_fairness(
        data, prediction="score", outcome="y", features=["a", "m", "z"], **more
    ),
}
