"""What is timed: every public function and every command."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingClassifier

import causalfair as cf
from benchmarks.speed.tables import covariates, graph

SMALL_GRAPH = "x0 -> {x3 x5 outcome}; group -> {x3 x5}; {x3 x5} -> outcome"
SMALL = ["group", "x0", "x3", "x5", "outcome"]
Case = tuple[list[str], Callable[[pd.DataFrame], Any]]


def _model(rows: pd.DataFrame) -> pd.Series:
    return rows["x3"] + 0.1 * rows["x0"]


def _counterfactuals(data: pd.DataFrame) -> pd.DataFrame:
    return cf.fit_structural_model(data, SMALL_GRAPH).counterfactual(data[SMALL], {"group": data["group"].iloc[0]})


def _allocation(principle: Any, data: pd.DataFrame) -> pd.Series:
    return cf.allocate(data, len(data) // 5, principle, protected="group").selected


def _funnel(data: pd.DataFrame, **roles: Any) -> cf.Result:
    return cf.funnel(data.assign(hired=data["decision"] * data["outcome"]), stages=["decision", "hired"], **roles)


def _outcome_bounds(data: pd.DataFrame, **roles: Any) -> cf.Result:
    return cf.outcome_bounds(data.assign(outcome=data["outcome"].where(data["decision"] == 1)), **roles)


def _proxy_gap(data: pd.DataFrame) -> cf.Result:
    return cf.proxy_gap(
        data.assign(rest=1 - data["score"]), probabilities={"a": "score", "b": "rest"}, column="decision"
    )


def _fair_classifier() -> cf.FairClassifier:
    return cf.FairClassifier(HistGradientBoostingClassifier(), protected="group", criterion="demographic_parity")


def analyses(table: pd.DataFrame) -> dict[str, Case]:
    """Each function of a table, with the columns that it uses. It is given the whole table."""
    names, by = covariates(table), {"protected": "group"}
    every, scored, rated = ["group", *names], ["group", "score", "outcome"], ["group", "decision", "outcome"]
    decided, small = {**by, "prediction": "decision", "outcome": "outcome"}, {**by, "graph": SMALL_GRAPH}
    errors, marked = [*names, "score", "outcome"], [*SMALL[:3], "selected"]
    selection = "group -> x3 -> selected; x0 -> x3; selected [selected]"
    shares, need, desert = dict.fromkeys(table["group"].unique(), 1_000_000), cf.Need("pay"), cf.Desert("score")
    principles = [cf.Lottery(), need, cf.EqualOutcomes("pay", "score")]
    combined = cf.Hierarchy(
        cf.Conjunctive(need, desert), cf.Disjunctive(need, desert), cf.Weighted({need: 2, cf.Efficiency("score"): 1})
    )
    phelps = partial(cf.Phelps.from_data, **by, signal="decision", outcome="outcome")
    return {
        "adjusted_gap": ([*every, "pay"], partial(cf.adjusted_gap, **by, column="pay", covariates=names)),
        "allocate": (["group", "pay"], partial(_allocation, need)),
        "allocate, by combined principles": (["group", "pay", "score"], partial(_allocation, combined)),
        "audit": ([*every, "decision", "outcome"], partial(cf.audit, {**decided, "covariates": names})),
        "baseline_models": (SMALL, partial(cf.baseline_models, **small, outcome="outcome")),
        "check_faithfulness": (SMALL, partial(cf.check_faithfulness, graph=SMALL_GRAPH)),
        "check_markov": (SMALL, partial(cf.check_markov, graph=SMALL_GRAPH)),
        "compare_graphs": (
            SMALL,
            partial(cf.compare_graphs, graphs=[SMALL_GRAPH, f"{SMALL_GRAPH}; x3 -> x5"], **by, outcome="outcome"),
        ),
        "compare_models": (rated, partial(cf.compare_models, **by, predictions=["decision", "outcome"])),
        "compare_principles": (
            ["pay", "score"],
            lambda data: cf.compare_principles(data, units=len(data) // 5, principles=principles),
        ),
        "counterfactual_fairness": (SMALL, partial(cf.counterfactual_fairness, _model, **small)),
        "CounterfactualAdapter": (
            SMALL[:4],
            lambda data: cf.CounterfactualAdapter(SMALL_GRAPH, "group").fit_transform(data[SMALL[:4]]),
        ),
        "effect_bounds": (
            ["group", "pay"],
            partial(cf.effect_bounds, **by, outcome="pay", population_shares=shares, gamma=2),
        ),
        "discover_graph": (SMALL, lambda data: cf.discover_graph(data[SMALL], [SMALL[:2], SMALL[2:4], SMALL[4:]])),
        "error_fairness": (errors, partial(cf.error_fairness, prediction="score", outcome="outcome", features=names)),
        "FairClassifier": (SMALL, lambda data: _fair_classifier().fit(data[SMALL[:4]], data["outcome"])),
        "fit_structural_model, with counterfactuals": (SMALL, _counterfactuals),
        "funnel": (rated, partial(_funnel, **by)),
        "group_metrics": (rated, partial(cf.group_metrics, **decided)),
        "impact_tables": (scored[:2], partial(cf.impact_tables, **by, prediction="score")),
        "instrumental_inequality": (
            rated,
            partial(cf.instrumental_inequality, **by, mediators="decision", outcome="outcome"),
        ),
        "match, with an effect": ([*every, "pay"], lambda data: cf.match(data, **by, covariates=names).effect("pay")),
        "matched_metrics": ([*every, "decision", "outcome"], partial(cf.matched_metrics, **decided, covariates=names)),
        "matched_thresholds, at one": (
            [*every, "score"],
            partial(cf.matched_thresholds, **by, prediction="score", covariates=names, thresholds=[0.5]),
        ),
        "outcome_bounds": (rated, partial(_outcome_bounds, **decided)),
        "pay_tables": (["group", "pay"], partial(cf.pay_tables, **by, pay="pay")),
        "proxy_gap": (["score", "decision"], _proxy_gap),
        "path_effects": ([*every, "pay"], partial(cf.path_effects, **by, graph=graph(table, "pay"), outcome="pay")),
        "Phelps": (rated, lambda data: phelps(data).fairness_costs("any")),
        "procedural_fairness": (
            [*names, "decision"],
            partial(cf.procedural_fairness, decision="decision", inputs=names),
        ),
        "repair_graph": (SMALL, partial(cf.repair_graph, graph="{group x0} -> {x3 x5}; x5 -> outcome")),
        "score_metrics": (scored, partial(cf.score_metrics, **by, prediction="score", outcome="outcome")),
        "selection_analysis": (marked, lambda data: cf.selection_analysis(selection, **by, data=data)),
        "selection_bound": (["group"], partial(cf.selection_bound, **by, population_shares=shares)),
        "selection_damage": (marked, partial(cf.selection_damage, **by, graph=selection)),
        "selection_test": (
            [*every, "selected"],
            partial(cf.selection_test, **by, selected="selected", covariates=names),
        ),
        "stage_bias": (errors, partial(cf.stage_bias, measured="outcome", predicted="score", features=names)),
    }


def _peers(size: int, each: int = 20) -> Any:
    others = (np.arange(size, dtype=np.int32)[:, None] + 7 * np.arange(1, each + 1, dtype=np.int32) ** 2) % size
    return sparse.csr_array(
        (np.full(others.size, 0.9, np.float32), others.ravel(), np.arange(size + 1) * each), (size, size)
    )


def others(table: pd.DataFrame) -> dict[str, tuple[Callable[[], Any], float]]:
    """Functions whose input is no table of people, each with that input's bytes, or NaN if it has none to speak of."""
    rows, features = len(table), table[["x0", "x1", "x2"]]
    peers = _peers(rows)
    size = peers.data.nbytes + peers.indices.nbytes + 8 * rows
    record = pd.DataFrame({"person": range(rows), "objection": "pay", "answer": "budget", "accepted": table["outcome"]})
    survey = pd.DataFrame(
        {"person": np.arange(rows) // 10, "other": np.arange(rows)[::-1], "similarity": table["score"]}
    )
    judge = partial(cf.subjective_fairness, table["decision"], delta=0.5, epsilon=0.5)
    employer = partial(cf.CoateLoury, stats.norm(2), stats.norm(), stats.uniform(0.3, 0.4))
    model = cf.StructuralModel(
        {"a": stats.bernoulli(0.3), "m": cf.Additive(lambda a: a), "y": cf.Choice(lambda m: 0.2 + 0.5 * (m > 0))}
    )
    unsorted = np.random.default_rng(0).random(rows)
    return {
        "CoateLoury": (
            lambda: (employer().constrained_equilibria("demographic_parity"), employer().simulate(rows, [0.2, 0.8])),
            np.nan,
        ),
        "explanation_fairness": (lambda: cf.explanation_fairness(record), record.memory_usage(deep=True).sum()),
        "FeatureWeights": (lambda: judge(cf.FeatureWeights(features, dict.fromkeys(features, 1))), 32 * rows),
        "individual_fairness": (lambda: cf.individual_fairness(table["score"], peers), size),
        "StructuralModel, drawn and changed": (lambda: model.counterfactual(model.sample(rows), {"a": 1}), np.nan),
        "subjective_fairness": (lambda: judge(peers), size),
        "SurveyClusters": (lambda: judge(cf.SurveyClusters(features, survey)), 56 * rows),
        "numpy's argsort, for comparison": (lambda: unsorted[np.argsort(unsorted)], np.nan),
    }


def readers(file: Path) -> dict[str, Callable[[], Any]]:
    return {
        "read_table": partial(cf.read_table, file),
        "open_table, with group_metrics": lambda: cf.group_metrics(
            cf.open_table(file, columns=["group", "decision"]), protected="group", prediction="decision"
        ),
    }


def commands(table: pd.DataFrame, file: Path) -> dict[str, list[Any]]:
    by, folder = ["--protected", "group"], file.parent
    roles = [*by, "--prediction", "decision", "--outcome", "outcome", "--covariates", ",".join(covariates(table))]
    rule = ["--units", 100, "--principle", "need:pay"]
    return {
        "causalfair allocate": ["allocate", file, *rule, "--out", folder / "chosen.csv"],
        "causalfair audit": ["audit", file, *roles, "--out", folder / "report.html"],
        "causalfair graph": ["graph", graph(table, "pay"), *by, "--outcome", "pay", "--out", folder / "graph.svg"],
        "causalfair init": ["init", file, "--out", folder / "audit.toml"],
        "causalfair selection": ["selection", file, *by, "--selected", "selected", "--covariates", "x0,x3"],
    }
