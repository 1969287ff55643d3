"""Clusters that can be stated as rules, learnt from how a surveyed sample rated each other."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.analyses.subjective.inputs import positions, rated_pairs
from causalfair.analyses.subjective.peers import Peers, at_least
from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.protocols import TableLike
from causalfair.core.public import public
from causalfair.inputs.tables import Column, column_names, rank_rows, select_columns
from causalfair.inputs.tables.encoding import encode

_MOST_CLUSTERS = 1_000
_MOST_LABELS = 32  # of one feature, the commonest, on which the tree may split
_FEWEST_RATERS = 5  # in a cluster, so that its ratings are not one person's
# A split must explain this many times what one chance split would, since the tree picks the best of many.
_CHANCE_MARGIN = 10


class _Split(NamedTuple):
    """One input of the tree. `level` is the label that it marks: None for a number's ranks, and NaN for blanks."""

    values: FloatArray
    column: Column
    level: float | None


@public
class SurveyClusters:
    """A `similarity` for `subjective_fairness` that extends a survey to everyone.

    A decision tree splits people by what those they rate highly are like. `rules` states each cluster, `cluster` is
    each person's, and `similarity` holds the mean rating that each cluster gives each other one, or 0 if it rated
    none. The surveyed must be typical of their clusters.

    Parameters
    ----------
    features
        A table of everyone's features, indexed by person.
    survey
        A table with columns `person`, `other` and `similarity`, with low ratings as well as high ones.
    clusters
        The most clusters to make.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> staff = pd.DataFrame({"job": ["clerk", "driver"] * 20})
    >>> survey = pd.DataFrame(
    ...     [(person, other, float(person % 2 == other % 2)) for person in range(30) for other in (38, 39)],
    ...     columns=["person", "other", "similarity"],
    ... )
    >>> sorted(cf.SurveyClusters(staff, survey).rules)
    ['job is clerk', 'job is not clerk']
    """

    rules: pd.Series
    cluster: pd.Series
    similarity: pd.DataFrame

    def __init__(self, features: TableLike, survey: TableLike, *, clusters: int = 8, seed: int = 0) -> None:
        from sklearn.tree import DecisionTreeRegressor

        if not isinstance(clusters, Integral) or not 2 <= int(clusters) <= _MOST_CLUSTERS:
            raise DataError(f"clusters={clusters!r} must be a whole number from 2 to {_MOST_CLUSTERS:,}.")
        frame = select_columns(features, column_names(features))
        person, other, rating = rated_pairs(survey, frame.index)
        if frame.empty or len(rating) == 0 or np.ptp(rating) == 0:
            raise DataError("Clusters need features, and a survey that rates some pairs as more similar than others.")
        splits = [split for name in frame for split in _splits(encode(frame[name])[0])]
        inputs = np.array([split.values for split in splits], dtype=np.float32).T
        raters, rater = np.unique(person, return_inverse=True)
        tastes = _tastes(inputs, rater, other, rating)
        # Sorted, so that the order of the rows cannot break the tree's ties.
        order = np.argsort(rank_rows([*inputs[raters].T, *tastes.T], len(raters))[0])
        tree = DecisionTreeRegressor(
            max_leaf_nodes=clusters,
            min_samples_leaf=_FEWEST_RATERS,
            min_impurity_decrease=tastes.var(axis=0).mean() * _CHANCE_MARGIN / len(raters),
            random_state=seed,
        ).fit(inputs[raters][order], tastes[order])
        leaves, kind = np.unique(tree.apply(inputs), return_inverse=True)
        rules = dict(_rules(tree.tree_, splits, 0, ()))
        cell = kind[person] * len(leaves) + kind[other]
        totals = np.bincount(cell, rating, len(leaves) ** 2).reshape(len(leaves), -1)
        rated = np.bincount(cell, minlength=len(leaves) ** 2).reshape(len(leaves), -1)
        self.rules = pd.Series([rules[leaf] for leaf in leaves], name="rule")
        self.cluster = pd.Series(kind, frame.index, name="cluster")
        self.similarity = pd.DataFrame(totals / np.maximum(rated, 1))

    def _peers(self, people: pd.Index, delta: float) -> Peers:
        kind = self.cluster.to_numpy()[positions(self.cluster.index, people, "The recommendations' index")]
        return Peers(kind, at_least(sparse.csr_array(self.similarity.to_numpy()), delta))


def _tastes(inputs: FloatArray, rater: IntArray, other: IntArray, rating: FloatArray) -> FloatArray:
    """For each rater and input, the covariance of their ratings with that input of the people rated, standardised."""
    sizes = np.bincount(rater)
    liking = (rating - (np.bincount(rater, rating) / sizes)[rater]) / sizes[rater]
    scaled = (inputs[other] - inputs.mean(axis=0, dtype=float)) / np.maximum(inputs.std(axis=0, dtype=float), 1e-9)
    # Rounded, since the sums' last digits depend on the order of the survey.
    return np.array([np.bincount(rater, liking * column) for column in scaled.T], dtype=float).T.round(9)


def _splits(column: Column) -> Iterator[_Split]:
    if column.blank.any():
        yield _Split(column.blank.astype(float), column, np.nan)
    if column.kind in ("numeric", "ordered"):
        yield _Split(np.where(column.blank, -1.0, np.unique(column.values, return_inverse=True)[1]), column, None)
        return
    sizes = np.bincount(column.values[~column.blank].astype(np.intp))
    for level in np.argsort(-sizes, kind="stable")[: 1 if len(sizes) == 2 else _MOST_LABELS]:
        yield _Split((column.values == level).astype(float), column, float(level))


def _rules(tree: Any, splits: list[_Split], node: int, path: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    """Each leaf under a node of a fitted tree, with the conditions that lead to it."""
    if tree.children_left[node] < 0:
        yield node, " and ".join(path) or "everyone"
        return
    ranks, column, level = splits[tree.feature[node]]
    if level is None:
        edge = column.label(column.values[ranks > tree.threshold[node]].min())
        or_blank = " (or blank)" if column.blank.any() else ""
        sides = f"{column.name} < {edge}{or_blank}", f"{column.name} >= {edge}"
    else:
        label = "blank" if np.isnan(level) else column.label(level)
        sides = f"{column.name} is not {label}", f"{column.name} is {label}"
    for child, text in zip((tree.children_left[node], tree.children_right[node]), sides, strict=True):
        yield from _rules(tree, splits, child, (*path, text))
