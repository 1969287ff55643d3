"""The peers' side of each comparison. Run in the peer's own environment: python peers.py WORK TABLE.parquet"""

import json
import logging
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import pandas as pd

Work = Callable[[], Any]


def fairlearn(table: pd.DataFrame, **options: Any) -> Work:
    from fairlearn import metrics

    rates = {
        "selection_rate": metrics.selection_rate,
        "tpr": metrics.true_positive_rate,
        "fpr": metrics.false_positive_rate,
    }
    columns = {
        "y_true": table["outcome"],
        "y_pred": table["decision"],
        "sensitive_features": table.filter(like="group"),
    }
    return lambda: metrics.MetricFrame(metrics=rates, **columns, **options).by_group.to_numpy().T.ravel().tolist()


def fairlearn_bootstrap(table: pd.DataFrame) -> Work:
    return fairlearn(table, n_boot=200, ci_quantiles=[0.025, 0.975], random_state=0)


def causalml(table: pd.DataFrame) -> Work:
    from causalml.match import NearestNeighborMatch

    matcher, names = NearestNeighborMatch(replace=True, caliper=1e9, random_state=0), list(table.filter(like="x"))
    return lambda: len(matcher.match(table, "group", names))


def dowhy_mediation(table: pd.DataFrame) -> Work:
    import networkx as nx
    from dowhy import CausalModel
    from dowhy.causal_estimators.linear_regression_estimator import LinearRegressionEstimator

    edges = [(cause, effect) for cause in ("x0", "x1", "x2") for effect in ("group", "x3", "pay")]
    graph = nx.DiGraph([*edges, ("group", "x3"), ("group", "pay"), ("x3", "pay")])

    def work() -> list[float]:
        model, found = CausalModel(table, "group", "pay", graph=graph), []
        stages = dict.fromkeys(("first_stage_model", "second_stage_model"), LinearRegressionEstimator)
        for kind in ("nde", "nie"):
            estimand = model.identify_effect(estimand_type=f"nonparametric-{kind}", proceed_when_unidentifiable=True)
            options = {"method_name": "mediation.two_stage_regression", "confidence_intervals": True}
            found.append(float(model.estimate_effect(estimand, method_params=dict(stages), **options).value))
        return found

    return work


def dowhy_gcm(table: pd.DataFrame) -> Work:
    import networkx as nx
    from dowhy import gcm

    gcm.config.disable_progress_bars()
    edges = [(cause, effect) for cause in ("group", "x0") for effect in ("x3", "x5")] + [("x3", "pay"), ("x5", "pay")]

    def work() -> int:
        model = gcm.InvertibleStructuralCausalModel(nx.DiGraph(edges))
        gcm.auto.assign_causal_mechanisms(model, table)
        gcm.fit(model, table)
        return len(gcm.counterfactual_samples(model, {"group": lambda _: 1}, observed_data=table))

    return work


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    timed = globals()[sys.argv[1]](pd.read_parquet(sys.argv[2]))
    start = time.perf_counter()
    value = timed()
    print(json.dumps([time.perf_counter() - start, value]))
