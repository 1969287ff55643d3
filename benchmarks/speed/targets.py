"""The speed targets, each measured beside its peer or baseline in the same run."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import causalfair as cf
from benchmarks.speed.extensions import bounds, everyday
from benchmarks.speed.measuring import COMMAND, Cost, Row, measure, ours, process_seconds
from benchmarks.speed.tables import covariates, graph, make

HERE = Path(__file__).parent
PEERS = HERE.parents[1] / ".peers"


def peer(name: str, work: str, table: pd.DataFrame, script: str = "peers.py") -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "table"
        if name == "matchit":
            table.to_csv(file, index=False)
            command = [PEERS / name / "bin/Rscript", HERE / "matchit.R", file]
        else:
            table.to_parquet(file)
            command = [PEERS / name / "bin/python", HERE / script, work, file]
        seconds, value = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    return Cost(seconds, np.nan, value)


def numeric(rows: int) -> pd.DataFrame:
    table = make("continuous", rows)
    return table.assign(group=(table["group"] == "group 1") * 1)


def group_metrics() -> Iterator[Row]:
    def work(table: pd.DataFrame) -> cf.Result:
        return cf.group_metrics(
            table, protected=list(table.filter(like="group")), prediction="decision", outcome="outcome"
        )

    for rows, name, target in ((1_000_000, "fairlearn", 100), (10_000, "fairlearn_bootstrap", 1_000)):
        table = make("continuous", rows)[["group", "decision", "outcome"]]
        table["subgroup"] = np.random.default_rng(0).choice(list("abcdef"), rows)
        theirs = peer("fairlearn", name, table).seconds
        yield (
            f"group_metrics, {rows:,} rows, against {name.replace('_', ' with its ')}",
            ours(work, table),
            theirs,
            target,
        )
    compas, adult = cf.load_dataset("compas"), cf.load_dataset("adult")
    for columns in (
        (compas["race"], compas["decile_score"] >= 5, compas["two_year_recid"]),
        (adult["race"], adult["education_num"] >= 13, adult["income"] == ">50K"),
    ):
        table = pd.DataFrame({"group": columns[0], "decision": columns[1] * 1, "outcome": columns[2] * 1})
        rates = work(table).tidy().set_index("term").loc[["selection_rate", "tpr", "fpr"], "estimate"]
        np.testing.assert_allclose(rates, peer("fairlearn", "fairlearn", table).value, rtol=1e-12)


def matching() -> Iterator[Row]:
    for rows, target in ((100_000, 3), (1_000_000, 8)):
        table = numeric(rows)
        options = {"protected": "group", "covariates": covariates(table)}
        plain = table[["group", *covariates(table)]]

        def pairs(data: pd.DataFrame, distance: str = "standardized", options: Any = options) -> pd.DataFrame:
            return cf.match(data, distance=distance, **options).pairs

        theirs = peer("causalml", "causalml", plain).seconds
        cost = measure(partial(pairs, plain), partial(pairs, plain.head(3_000)))
        yield (
            f"Neighbour pairs, {rows:,} rows ({cost.megabytes:.0f} MB), against causalml",
            cost.seconds,
            theirs,
            target,
        )
    whole = partial(cf.matched_metrics, prediction="decision", outcome="outcome", **options)
    yield "matched_metrics, 1,000,000 rows, against causalml's pairs", ours(whole, table), theirs, 3
    seconds = ours(partial(pairs, distance="propensity"), plain)
    yield "Propensity pairs, 1,000,000 rows, against MatchIt", seconds, peer("matchit", "", plain).seconds, 3


def effects() -> Iterator[Row]:
    table = numeric(100_000)
    one = table[["group", "x0", "x1", "x2", "x3", "pay"]]
    work = partial(
        cf.path_effects,
        graph="{x0 x1 x2} -> {group x3 pay}; group -> x3 -> pay; group -> pay",
        protected="group",
        outcome="pay",
    )
    yield (
        "path_effects, 100,000 rows, against DoWhy's mediation",
        ours(work, one),
        peer("dowhy", "dowhy_mediation", one).seconds,
        5,
    )
    five = partial(work, graph=graph(table, "pay"))
    yield "path_effects, 50,000 rows, 5 mediators, against a limit", ours(five, table.head(50_000)), 5.7, 1

    def counterfactuals(data: pd.DataFrame) -> pd.DataFrame:
        return cf.fit_structural_model(data, "{group x0} -> {x3 x5} -> pay").counterfactual(data, {"group": 1})

    nodes = table[["group", "x0", "x3", "x5", "pay"]]
    theirs = peer("dowhy", "dowhy_gcm", nodes).seconds
    yield "Fit and counterfactuals, 100,000 rows, against DoWhy's gcm", ours(counterfactuals, nodes), theirs, 2


def graphs() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    network = nx.DiGraph((f"n{cause}", f"n{node}") for node in range(1, 1_000) for cause in rng.integers(0, node, 3))
    model, queries = cf.CausalGraph(network), [rng.choice(list(network), 7, replace=False).tolist() for _ in range(300)]
    theirs = measure(lambda: [nx.is_d_separator(network, {x}, {y}, set(given)) for x, y, *given in queries])
    own = measure(lambda: [model.d_separated(x, y, given) for x, y, *given in queries])
    assert own.value == theirs.value
    yield "300 d-separation queries on 1,000 nodes, against networkx", own.seconds, theirs.seconds, 1
    layers = "a -> " + " -> ".join(f"{{l{layer} r{layer}}}" for layer in range(25)) + " -> y"
    confounded = f"{{{' '.join(f'c{index}' for index in range(40))}}} -> {{a y}}; a -> y"
    for name, text in (("2^25 paths", layers), ("40 confounders", confounded)):
        work = partial(cf.describe_graph, text, exposure="a", outcome="y")
        yield f"describe_graph, {name}, against a limit", measure(work).seconds, 1.0, 1
    table = pd.DataFrame(rng.normal(size=(100_000, 12)).cumsum(axis=1)).add_prefix("x")
    for check in (cf.check_markov, cf.check_faithfulness):
        seconds = ours(partial(check, graph=" -> ".join(table)), table)
        yield f"{check.__name__}, 12 nodes, 100,000 rows, against a limit", seconds, 10.0, 1


def allocation() -> Iterator[Row]:
    table = make("continuous", 1_000_000)[["pay", "score"]]
    baseline = measure(partial(np.sort, table["pay"].to_numpy())).seconds
    seconds = ours(lambda data: cf.allocate(data, len(data) // 5, cf.Need("pay")).selected, table)
    yield "allocate by need, 1,000,000 rows, against a numpy sort", seconds, baseline, 1 / 3
    principles = {"equal": cf.EqualOutcomes("pay", "score"), "need": cf.Need("pay"), "lottery": cf.Lottery()}
    work = partial(cf.compare_principles, table.head(100_000), units=20_000, principles=principles)
    cost = measure(lambda: work().tidy().query("measure == 'gini'")["estimate"].tolist())
    assert cost.value[0] < min(cost.value[1:])
    yield "Equal outcomes, 100,000 rows, against a limit", cost.seconds, 10.0, 1


def reading() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        for shape in ("continuous", "text", "adult"):
            whole, head = Path(scratch) / "whole.csv", Path(scratch) / "head.csv"
            table = make(shape, 1_000_000)
            table.to_csv(whole, index=False)
            table.head(3_000).to_csv(head, index=False)
            own, theirs = (measure(partial(read, whole), partial(read, head)) for read in (cf.read_table, pd.read_csv))
            name = f"read_table, 1,000,000 {shape} rows, against pandas.read_csv"
            yield name, own.seconds, theirs.seconds, 1 / 1.5
            yield f"{name}: memory, in MB in place of seconds", own.megabytes, theirs.megabytes, 1 / 2


def startup() -> Iterator[Row]:
    pandas, sklearn = (
        process_seconds([sys.executable, "-c", f"import {name}"]) for name in ("pandas", "sklearn.ensemble")
    )
    yield (
        "import causalfair, against import pandas",
        process_seconds([sys.executable, "-c", "import causalfair"]),
        pandas,
        1 / 1.5,
    )
    yield "causalfair --help, against import pandas", process_seconds([*COMMAND, "--help"]), pandas, 1 / 1.5
    with tempfile.TemporaryDirectory() as scratch:
        seconds = process_seconds([*COMMAND, "demo", "compas", "--out", Path(scratch) / "report.html"], 3)
    yield "causalfair demo compas with its report, against import sklearn.ensemble", seconds, sklearn, 1 / 8


def parquet() -> Iterator[Row]:
    import duckdb

    columns = (
        "['a', 'b', 'c'][1 + (hash(i) % 3)::INT] AS group_, (hash(i, 1) % 10)::INT AS band, ['n', 's', 'e', 'w'][1 + "
        "(hash(i, 2) % 4)::INT] AS region, (hash(i * 7) % 2)::INT AS decision, (hash(i * 11) % 5 < 2)::INT AS outcome"
    )
    with tempfile.TemporaryDirectory() as folder:
        create = f"COPY (SELECT {columns} FROM range(200000000) t(i)) TO '{folder}' (FORMAT parquet, PER_THREAD_OUTPUT)"
        subprocess.run(
            [sys.executable, "-c", "import duckdb, sys; duckdb.sql(sys.argv[1])", create],
            check=True,
            capture_output=True,
        )
        roles = {"protected": "group_", "prediction": "decision", "outcome": "outcome"}
        for name, work, exact in (
            ("group_metrics", cf.group_metrics, {}),
            ("Exact matched_metrics", cf.matched_metrics, {"exact": ["band", "region"]}),
        ):
            keys = ", ".join([*roles.values(), *exact.get("exact", ())])
            query = f"SET enable_progress_bar = false; SELECT {keys}, count(*) FROM '{folder}/*.parquet' GROUP BY ALL"
            bare = measure(lambda query=query: len(duckdb.connect().execute(query).fetchall()))
            cost = measure(lambda work=work, exact=exact: work(cf.open_table(folder), **roles, **exact))
            yield (
                f"{name}, 200,000,000 Parquet rows ({cost.megabytes:.0f} MB), against DuckDB alone",
                cost.seconds,
                bare.seconds,
                1 / 1.5,
            )


def run(words: list[str]) -> bool:
    """Print the table. Returns whether every target is met."""
    met = True
    print("\n| Work | Ours, s | The other, s | Times as fast | Target | Result |\n|---|---|---|---|---|---|")
    for part in (group_metrics, matching, effects, bounds, everyday, graphs, allocation, reading, startup, parquet):
        for name, own, theirs, target in part() if not words or part.__name__ in words else ():
            figures = [
                f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in (own, theirs, theirs / own, target)
            ]
            print(f"| {name}", *figures, f"{'met' if theirs / own >= target else 'MISSED'} |", sep=" | ", flush=True)
            met &= theirs / own >= target
    return met
