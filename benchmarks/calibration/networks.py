"""Tables drawn from known graphs, and how far a found graph is from the truth."""

import gzip
from dataclasses import dataclass
from functools import cache
from importlib import resources

import networkx as nx
import numpy as np
import pandas as pd

TIERS = 4
EXAMPLES = ("asia", "sachs", "child")  # of pgmpy's networks, with 8, 11 and 20 nodes
CURVES = (
    lambda x: x,
    lambda x: np.tanh(1.5 * x),
    lambda x: np.abs(x),
    lambda x: x + 0.4 * np.clip(x, -3, 3) ** 2,
    lambda x: np.maximum(x, 0),
)
KINDS = {"number": 0.4, "skewed": 0.15, "yes or no": 0.2, "labels": 0.15, "count": 0.1}


@dataclass(frozen=True, eq=False)
class Network:
    table: pd.DataFrame
    tiers: list[list[str]]
    arrows: list[tuple[str, str]]

    def wrong(self, arrows, links=()):
        """Pairs that are joined wrongly, missed or reversed. `links` have no direction, and so no wrong one."""
        true = set(self.arrows)
        found = {frozenset(pair) for pair in (*arrows, *links)}
        return len(found ^ set(map(frozenset, true))) + sum(tuple(pair[::-1]) in true for pair in arrows)


def _standardised(values):
    return (values - values.mean()) / values.std()


def curved(seed, rows=5_000, nodes=None):
    """10 to 15 columns of mixed kinds in four tiers, with up to three causes each, in their own tier or before it."""
    rng = np.random.default_rng([seed, 22])
    # Names in random order, so that no search gains from sorting them.
    names = [f"x{number}" for number in rng.permutation(nodes or rng.integers(10, 16))]
    table, signals, arrows = {}, {}, []
    for position, name in enumerate(names):
        parents = rng.choice(position, min(position, rng.choice(4, p=[0.1, 0.3, 0.4, 0.2])), replace=False)
        score = rng.normal(size=rows)
        for parent in (names[each] for each in parents):
            signal = signals[parent]
            if len(np.unique(signal)) > 4:
                signal = CURVES[rng.integers(len(CURVES))](signal)
            score += rng.choice([-1, 1]) * rng.uniform(0.3, 0.8) * _standardised(signal)
            arrows.append((parent, name))
        score, kind = _standardised(score), rng.choice(list(KINDS), p=list(KINDS.values()))
        table[name] = signal = score
        if kind == "skewed":
            table[name] = np.exp(0.7 * score)
        elif kind == "yes or no":
            table[name] = signal = (score > rng.uniform(-0.7, 0.7)) * 1
        elif kind == "count":
            table[name] = signal = rng.poisson(np.exp(1 + 0.5 * np.clip(score, -3, 3)))
        elif kind == "labels":
            code = np.digitize(score, [-0.7, 0, 0.7])
            table[name], signal = rng.permutation(list("abcd"))[code], rng.permutation(4)[code]
        signals[name] = _standardised(signal)
    return Network(pd.DataFrame(table)[sorted(names)], _in_tiers(names), arrows)


def _in_tiers(order):
    return [sorted(map(str, tier)) for tier in np.array_split(order, TIERS)]


@cache
def _example(name):
    from pgmpy.readwrite import BIFReader

    packed = resources.files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz"
    return BIFReader(string=gzip.decompress(packed.read_bytes()).decode()).get_model()


def example(name, seed, rows=5_000):
    """One of the networks that come with pgmpy, with its causal order cut into four tiers."""
    model = _example(name)
    table = model.simulate(rows, seed=seed, show_progress=False).astype(str)
    order = list(nx.lexicographical_topological_sort(model))
    return Network(table[sorted(order)], _in_tiers(order), list(model.edges))
