"""Every public function and command, at every size, on every shape of table."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

import causalfair as cf
from benchmarks.speed.measuring import Cost, command_cost, measure
from benchmarks.speed.tables import SHAPES as SHAPES
from benchmarks.speed.tables import covariates, graph, make

SMALL_GRAPH = "x0 -> {x3 x5 outcome}; group -> {x3 x5}; {x3 x5} -> outcome"
SMALL = ["group", "x0", "x3", "x5", "outcome"]
Case = tuple[list[str], Callable[[pd.DataFrame], Any]]


def _model(rows: pd.DataFrame) -> pd.Series:
    return rows["x3"] + 0.1 * rows["x0"]


def _peers(table: pd.DataFrame, each: int = 20) -> Any:
    size = len(table)
    others = (np.arange(size, dtype=np.int32)[:, None] + 7 * np.arange(1, each + 1, dtype=np.int32) ** 2) % size
    return sparse.csr_array(
        (np.full(others.size, 0.9, np.float32), others.ravel(), np.arange(size + 1) * each), (size, size)
    )


def cases(table: pd.DataFrame, shape: str) -> dict[str, Case]:
    """Each function with the columns that it uses. Those that ignore the covariates run on fewer shapes."""
    names, by = covariates(table), {"protected": "group"}
    decided, every = {**by, "prediction": "decision", "outcome": "outcome"}, ["group", *names]
    small = {**by, "graph": SMALL_GRAPH}
    found: dict[str, Case] = {
        "match": ([*every, "pay"], lambda data: cf.match(data, **by, covariates=names).effect("pay")),
        "matched_metrics": ([*every, "decision", "outcome"], partial(cf.matched_metrics, **decided, covariates=names)),
        "path_effects": ([*every, "pay"], partial(cf.path_effects, **by, graph=graph(table, "pay"), outcome="pay")),
        "error_fairness": (
            [*names, "score", "outcome"],
            partial(cf.error_fairness, prediction="score", outcome="outcome", features=names),
        ),
        "selection_test": (
            [*every, "selected"],
            partial(cf.selection_test, **by, selected="selected", covariates=names),
        ),
    }
    if shape != "wide":
        found |= {
            "check_markov": (SMALL, partial(cf.check_markov, graph=SMALL_GRAPH)),
            "check_faithfulness": (SMALL, partial(cf.check_faithfulness, graph=SMALL_GRAPH)),
            "fit_structural_model": (
                SMALL,
                lambda data: cf.fit_structural_model(data, SMALL_GRAPH).counterfactual(
                    data, {"group": data["group"].iloc[0]}
                ),
            ),
            "counterfactual_fairness": (SMALL, partial(cf.counterfactual_fairness, _model, **small)),
            "CounterfactualAdapter": (
                SMALL[:4],
                lambda data: cf.CounterfactualAdapter(SMALL_GRAPH, "group").fit_transform(data),
            ),
        }
    if shape in ("continuous", "twenty groups"):
        shares = dict.fromkeys(table["group"].unique(), 1_000_000)
        scored, rated = ["group", "score", "outcome"], ["group", "decision", "outcome"]
        found |= {
            "group_metrics": (rated, partial(cf.group_metrics, **decided)),
            "compare_models": (rated, partial(cf.compare_models, **by, predictions=["decision", "outcome"])),
            "score_metrics": (scored, partial(cf.score_metrics, **by, prediction="score", outcome="outcome")),
            "impact_tables": (scored[:2], partial(cf.impact_tables, **by, prediction="score")),
            "selection_bound": (["group"], partial(cf.selection_bound, **by, population_shares=shares)),
            "instrumental_inequality": (
                rated,
                partial(cf.instrumental_inequality, **by, mediators="decision", outcome="outcome"),
            ),
            "Phelps": (
                rated,
                lambda data: cf.Phelps.from_data(data, **by, signal="decision", outcome="outcome").fairness_costs(
                    "any"
                ),
            ),
            "allocate": (
                ["group", "pay"],
                lambda data: cf.allocate(data, len(data) // 5, cf.Need("pay"), **by).selected,
            ),
        }
    if shape == "continuous":
        principles = [cf.Lottery(), cf.Need("pay"), cf.EqualOutcomes("pay", "score")]
        selected = "group -> x3 -> selected; x0 -> x3; selected [selected]"
        found |= {
            "matched_thresholds": (
                [*every, "score"],
                partial(cf.matched_thresholds, **by, prediction="score", covariates=names, thresholds=[0.3, 0.6]),
            ),
            "stage_bias": (
                [*names, "score", "outcome"],
                partial(cf.stage_bias, measured="outcome", predicted="score", features=names),
            ),
            "selection_analysis": (
                [*SMALL[:3], "selected"],
                lambda data: cf.selection_analysis(selected, **by, data=data),
            ),
            "selection_damage": ([*SMALL[:3], "selected"], partial(cf.selection_damage, **by, graph=selected)),
            "baseline_models": (SMALL, partial(cf.baseline_models, **small, outcome="outcome")),
            "compare_principles": (
                ["pay", "score"],
                lambda data: cf.compare_principles(data, units=len(data) // 5, principles=principles),
            ),
            "procedural_fairness": (
                [*names, "decision"],
                partial(cf.procedural_fairness, decision="decision", inputs=names),
            ),
        }
    return found


def _others(rows: int) -> dict[str, tuple[Callable[[], Any], int]]:
    """Functions whose input is no table of people, each with that input's bytes."""
    table = make("tied", rows)
    peers, features = _peers(table), table[["x0", "x1", "x2"]]
    size = peers.data.nbytes + peers.indices.nbytes + 8 * rows
    record = pd.DataFrame({"person": range(rows), "objection": "pay", "answer": "budget", "accepted": table["outcome"]})
    survey = pd.DataFrame(
        {"person": np.arange(rows) // 10, "other": np.arange(rows)[::-1], "similarity": table["score"]}
    )
    judge = partial(cf.subjective_fairness, table["decision"], delta=0.5, epsilon=0.5)
    employer = partial(cf.CoateLoury, stats.norm(2), stats.norm(), stats.uniform(0.3, 0.4))
    return {
        "subjective_fairness": (lambda: judge(peers), size),
        "individual_fairness": (lambda: cf.individual_fairness(table["score"], peers), size),
        "FeatureWeights": (lambda: judge(cf.FeatureWeights(features, dict.fromkeys(features, 1))), 32 * rows),
        "SurveyClusters": (lambda: judge(cf.SurveyClusters(features, survey)), 56 * rows),
        "explanation_fairness": (lambda: cf.explanation_fairness(record), record.memory_usage(deep=True).sum()),
        "CoateLoury": (
            lambda: (employer().constrained_equilibria("demographic_parity"), employer().simulate(rows, [0.2, 0.8])),
            32 * rows,
        ),
    }


def _commands(table: pd.DataFrame, shape: str, folder: Path) -> dict[str, list[Any]]:
    file, by = folder / "table.csv", ["--protected", "group"]
    roles = [*by, "--prediction", "decision", "--outcome", "outcome", "--out", folder / "report.html"]
    found = {"causalfair audit": ["audit", file, *roles, "--covariates", ",".join(covariates(table)[:8])]}
    if shape == "continuous":
        found |= {
            "causalfair init": ["init", file, "--out", folder / "audit.toml"],
            "causalfair selection": ["selection", file, *by, "--selected", "selected", "--covariates", "x0,x3"],
            "causalfair allocate": [
                "allocate",
                file,
                "--units",
                100,
                "--principle",
                "need:pay",
                "--out",
                folder / "c.csv",
            ],
            "causalfair graph": ["graph", graph(table, "pay"), *by, "--outcome", "pay", "--out", folder / "g.svg"],
        }
    return found


def _costs(shape: str, rows: int, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Cost, float]]:
    table = make(shape, rows)
    for name, (columns, work) in cases(table, shape).items():
        if wanted(name):
            used = table[columns]
            yield (
                name,
                measure(partial(work, used), partial(work, used.head(1_000))),
                used.memory_usage(deep=True).sum(),
            )
    if shape == "tied":
        for (name, (work, size)), (warm_up, _) in zip(_others(rows).items(), _others(1_000).values(), strict=True):
            if wanted(name):
                yield name, measure(work, warm_up), size
    with tempfile.TemporaryDirectory() as scratch:
        commands = {name: words for name, words in _commands(table, shape, Path(scratch)).items() if wanted(name)}
        if commands or wanted("read_table"):
            file = Path(scratch) / "table.csv"
            measure(partial(_write, table, file))
        if wanted("read_table"):
            yield "read_table", measure(partial(cf.read_table, file)), table.memory_usage(deep=True).sum()
        yield from ((name, command_cost(words), np.nan) for name, words in commands.items())


def _write(table: pd.DataFrame, file: Path) -> None:
    import duckdb

    if not file.exists():
        duckdb.connect().from_df(table.round(6)).write_csv(str(file))


def run(words: list[str], shapes: list[str], sizes: list[int]) -> None:
    import sklearn.ensemble  # noqa: F401  (once here, rather than in every forked process)

    warnings.simplefilter("ignore")
    headings = ["Work", "Table", *(f"{rows:,} rows, s" for rows in sizes), "Growth", "Peak MB", "Times its input"]
    print("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for shape in shapes:
        results: dict[str, list[tuple[Cost, float]]] = {}
        for rows in sizes:
            for name, cost, size in _costs(shape, rows, lambda name: not words or any(word in name for word in words)):
                results.setdefault(name, []).append((cost, size))
        for name, own in results.items():
            (last, size), times = own[-1], [f"{cost.seconds:.3g}" for cost, _ in own]
            growth = f"{last.seconds / own[-2][0].seconds:.1f}" if len(own) > 1 else ""
            ratio = "" if np.isnan(size) else f"{last.megabytes * 2**20 / size:.1f}"
            print(f"| {name}", shape, *times, growth, f"{last.megabytes:.0f}", f"{ratio} |", sep=" | ", flush=True)
