"""Discovery beside causal-learn's PC and pgmpy's searches, on the same tables and with the same tiers.

pgmpy's GES takes no tiers, and is left out. Each peer runs both on the numbers and on their quartiles.
"""

import json
import logging
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

import pandas as pd

import causalfair as cf
from benchmarks.calibration.networks import EXAMPLES, curved, example
from benchmarks.speed.measuring import measure
from benchmarks.speed.targets import HERE, PEERS

RUNS = 5
MOST_WRONG = 0.1  # of the true arrows
MOST_OF_A_PEER = 0.5
MOST_SECONDS = 60
OURS = "causalfair"


def as_numbers(table):
    return table.apply(lambda own: own if own.dtype.kind in "if" else pd.factorize(own, sort=True)[0]).astype(float)


def as_quartiles(table):
    return as_numbers(table).apply(lambda own: pd.qcut(own, 4, False, duplicates="drop") if own.nunique() > 6 else own)


def ours(network):
    graph = cf.discover_graph(network.table, network.tiers).graph
    return set(graph.edges) - set(graph.unoriented), graph.unoriented


def causal_learn(encode, test, network):
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "table"
        encode(network.table).to_parquet(file)
        command = [PEERS / "causal-learn/bin/python", HERE / "causal_learn.py", file, json.dumps(network.tiers), test]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def pgmpy(search, encode, network, **options):
    """Hill climbing's arrows count as unoriented wherever its graph's class leaves them so, as ours do."""
    from pgmpy import causal_discovery

    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    knowledge = causal_discovery.ExpertKnowledge(temporal_order=network.tiers)
    learner = getattr(causal_discovery, search)(expert_knowledge=knowledge, show_progress=False, **options)
    found = learner.fit(encode(network.table)).causal_graph_
    return found.directed_edges, found.undirected_edges


SEARCHES = {
    OURS: ours,
    "causal-learn PC, Fisher's z": partial(causal_learn, as_numbers, "fisherz"),
    "causal-learn PC, chi-square": partial(causal_learn, as_quartiles, "chisq"),
    "pgmpy PC, Pearson": partial(pgmpy, "PC", as_numbers, ci_test="pearsonr", variant="stable"),
    "pgmpy PC, chi-square": partial(pgmpy, "PC", as_quartiles, ci_test="chi_square", variant="stable"),
    "pgmpy hill climbing, Gaussian BIC": partial(pgmpy, "HillClimbSearch", as_numbers, scoring_method="bic-g"),
    "pgmpy hill climbing, discrete BIC": partial(pgmpy, "HillClimbSearch", as_quartiles, scoring_method="bic-d"),
}


def compare(name, make, runs=RUNS):
    """Print a row for each search. Returns whether ours meets its targets."""
    wrong, unoriented, true = defaultdict(int), defaultdict(int), 0
    for network in map(make, range(runs)):
        true += len(network.arrows)
        for search, find in SEARCHES.items():
            arrows, links = find(network)
            wrong[search] += network.wrong(arrows, links)
            unoriented[search] += len(set(map(frozenset, links)))
    met = True
    for search in SEARCHES:
        most = MOST_WRONG * true if search == OURS else MOST_OF_A_PEER * wrong[search]
        result = "met" if wrong[OURS] <= most else "MISSED"
        print(f"| {name}", search, true, wrong[search], unoriented[search], f"{most:g}", f"{result} |", sep=" | ")
        met &= wrong[OURS] <= most
    return met


def run(words: list[str]) -> bool:
    """Print the table. Returns whether every target is met."""
    print(f"\n| {RUNS} tables of 5,000 rows | Search | True arrows | Wrong | Unoriented | Most for ours | Result |")
    print("|---|---|---|---|---|---|---|")
    makers = {"curved": curved} | {name: partial(example, name) for name in EXAMPLES}
    met = [compare(name, make) for name, make in makers.items() if not words or name in words]
    if not words or "large" in words:
        network = curved(0, 100_000, 20)
        seconds = measure(partial(cf.discover_graph, network.table, network.tiers)).seconds
        met.append(seconds < MOST_SECONDS)
        print(f"\n20 columns and 100,000 rows: {seconds:.0f} s of {MOST_SECONDS}, {'met' if met[-1] else 'MISSED'}")
    return all(met)
