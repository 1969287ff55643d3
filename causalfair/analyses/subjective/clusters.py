"""Clusters that can be stated as rules, learnt from how a surveyed sample rated each other."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.analyses.subjective.inputs import positions, rated_pairs
from causalfair.analyses.subjective.peers import Peers, at_least
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError
from causalfair.inputs.tables import Column, column_names, rank_rows, select_columns
from causalfair.inputs.tables.encoding import encode

_MOST_LABELS = 32
_FEWEST_RATERS = 5


class SurveyClusters:
    """A `similarity` for `subjective_fairness` that extends a survey to everyone.

    `features` is indexed by person. `survey` has columns `person`, `other` and `similarity`, with low ratings as
    well as high ones. A decision tree splits people, into at most `clusters`, by what those they rate highly are
    like. `rules` states each cluster, `cluster` is each person's, and `similarity` holds the mean rating that each
    cluster gives each other one, or 0 if it rated none. The surveyed must be typical of their clusters.
    """

    rules: pd.Series
    cluster: pd.Series
    similarity: pd.DataFrame

    def __init__(self, features: Any, survey: Any, *, clusters: int = 8, seed: int = 0) -> None:
        from sklearn.tree import DecisionTreeRegressor

        if not isinstance(clusters, Integral) or not 2 <= int(clusters) <= 1_000:
            raise DataError(f"clusters={clusters!r} must be a whole number from 2 to 1,000.")
        frame = select_columns(features, column_names(features))
        person, other, rating = rated_pairs(survey, frame.index)
        if frame.empty or len(rating) == 0 or np.ptp(rating) == 0:
            raise DataError("Clusters need features, and a survey that rates some pairs as more similar than others.")
        splits = [split for name in frame for split in _splits(encode(frame[name])[0])]
        inputs = np.array([values for values, *_ in splits], dtype=np.float32).T
        raters, rater = np.unique(person, return_inverse=True)
        sizes = np.bincount(rater)
        liking = (rating - (np.bincount(rater, rating) / sizes)[rater]) / sizes[rater]
        scaled = (inputs[other] - inputs.mean(axis=0, dtype=float)) / np.maximum(inputs.std(axis=0, dtype=float), 1e-9)
        tastes = np.array([np.bincount(rater, liking * column) for column in scaled.T]).T.round(9)
        order = np.argsort(rank_rows([*inputs[raters].T, *tastes.T], len(raters))[0])
        tree = DecisionTreeRegressor(
            max_leaf_nodes=clusters,
            min_samples_leaf=_FEWEST_RATERS,
            # A split must explain more than the best of many chance splits would.
            min_impurity_decrease=tastes.var(axis=0).mean() * 10 / len(raters),
            random_state=seed,
        ).fit(inputs[raters][order], tastes[order])
        leaves, kind = np.unique(tree.apply(inputs), return_inverse=True)
        rules = dict(_rules(tree.tree_, splits, 0, ()))
        cell, shape = kind[person] * len(leaves) + kind[other], (len(leaves), len(leaves))
        totals, rated = (np.bincount(cell, weights, len(leaves) ** 2).reshape(shape) for weights in (rating, None))
        self.rules = pd.Series([rules[leaf] for leaf in leaves], name="rule")
        self.cluster = pd.Series(kind, frame.index, name="cluster")
        self.similarity = pd.DataFrame(totals / np.maximum(rated, 1))

    def peers(self, people: pd.Index, delta: float) -> Peers:
        kind = self.cluster.to_numpy()[positions(self.cluster.index, people, "The recommendations' index")]
        return Peers(kind, at_least(sparse.csr_array(self.similarity.to_numpy()), delta))


Split = tuple[FloatArray, Column, float | None]
"""A tree's input, its column, and the label that it marks; None for a number's ranks, and NaN for blanks."""


def _splits(column: Column) -> Iterator[Split]:
    if column.blank.any():
        yield column.blank.astype(float), column, np.nan
    if column.kind in ("numeric", "ordered"):
        yield np.where(column.blank, -1.0, np.unique(column.values, return_inverse=True)[1]), column, None
        return
    sizes = np.bincount(column.values[~column.blank].astype(np.intp))
    for level in np.argsort(-sizes, kind="stable")[: 1 if len(sizes) == 2 else _MOST_LABELS]:
        yield (column.values == level) * 1.0, column, float(level)


def _rules(tree: Any, splits: list[Split], node: int, path: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    if tree.children_left[node] < 0:
        yield node, " and ".join(path) or "everyone"
        return
    ranks, column, level = splits[tree.feature[node]]
    if level is None:
        edge = column.label(column.values[ranks > tree.threshold[node]].min())
        sides = f"{column.name} < {edge}" + " (or blank)" * bool(column.blank.any()), f"{column.name} >= {edge}"
    else:
        label = "blank" if np.isnan(level) else column.label(level)
        sides = f"{column.name} is not {label}", f"{column.name} is {label}"
    for child, text in zip((tree.children_left[node], tree.children_right[node]), sides, strict=True):
        yield from _rules(tree, splits, child, (*path, text))
