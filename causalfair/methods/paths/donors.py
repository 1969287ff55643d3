"""Drawing some columns' values as they are spread in a group, among people with a like history.

A draw is the row of a donor, so it suits any mix of column types and keeps their joint distribution. People are alike
when they share a leaf of a regression tree, as in Reiter's (2005) synthetic data.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning import deal_folds

# Each person gets up to so many draws, since their noise adds to the error. A large table gives each person one, and a
# table that counts more people than the last number shares that many among its cells.
_MOST_DRAWS_EACH = 8
_ENOUGH_DRAWS = 40_000
_MOST_DRAWS = 200_000
# Leaves are small, because their noise averages out and their bias does not.
_LEAF_CELLS = 5
_TREE_CELLS = 8_000  # learnt from, which bounds a tree's time
_MOST_LABELS = 20  # of a column get an indicator; the trees still read all its labels
_RANKS = 64  # steps in which a number's rank is told
_RIDGE = 1.0  # keeps the least squares solvable where columns are collinear


class Draws:
    """Several draws for each of a table's cells. `cell` says whose each draw is.

    People are dealt into three folds, and take donors from the other folds, so that nobody is their own donor.
    """

    def __init__(self, table: Table, focal: BoolArray, history: Sequence[Column], seed: int) -> None:
        self._table = table
        self._seed = seed
        self._folds = deal_folds(table, seed=seed, strata=focal)
        parts = self._folds.table  # cells, split where their people lie in several folds
        self._source = np.arange(len(table), dtype=np.int32)[self._folds.source]
        self._focal = focal[self._source]
        self._history = [column.with_values(column.values[self._source]) for column in history]
        self._history_scores = _scores(self._history, len(parts))

        people = table.people()
        each = min(np.clip(_ENOUGH_DRAWS / people, 1, _MOST_DRAWS_EACH), _MOST_DRAWS / people)
        sizes = np.ceil(parts.counts * each).astype(np.int32)
        # The people of a cell share its draws. An even number of them shows the noise that this causes.
        is_shared = table.counts[self._source] > 1
        sizes[is_shared] += sizes[is_shared] % 2
        self._part = np.repeat(np.arange(len(parts), dtype=np.int32), sizes)
        self.cell: IntArray = self._source[self._part]
        self._shares = (parts.counts / table.counts[self._source] / sizes)[self._part]
        self._turn = np.arange(len(self._part)) - (np.cumsum(sizes) - sizes)[self._part]
        self._is_shared = is_shared[self._part]
        self._sizes = sizes

    def average(self, values: FloatArray) -> FloatArray:
        """Each cell's mean over its draws."""
        return np.bincount(self.cell, self._shares * values, len(self._table)).astype(float, copy=False)

    def noise(self, values: FloatArray) -> FloatArray:
        """Half the difference between two halves of a shared cell's draws, whose square is the mean's variance."""
        signs = np.where(self._turn % 2 == 0, 1.0, -1.0)
        return self.average(np.where(self._is_shared, signs * values, 0.0))

    def one_each(self) -> tuple[IntArray, FloatArray]:
        """At most one draw a person, and how many people each of those stands for."""
        counts = self._folds.table.counts
        kept = np.minimum(self._sizes, counts)
        chosen = np.flatnonzero(self._turn < kept[self._part])
        return chosen, (counts / kept)[self._part[chosen]]

    def donors(self, columns: Sequence[Column], folds_on: int) -> dict[bool, IntArray]:
        """For the focal group and for the other, each draw's donor of these columns, from so many folds further on."""
        fold, size = self._folds.fold, self._folds.size
        rng = generator(self._seed, Stream.DONORS, folds_on)
        found: dict[bool, IntArray] = {side: np.empty(len(self.cell), dtype=np.int32) for side in (True, False)}
        for own in range(size):
            draws = np.flatnonzero(fold[self._part] == own)
            for side, donors in found.items():
                group = self._focal == side
                pool = group & (fold == (own + folds_on) % size)
                pool = pool if pool.any() else group  # a tiny group is missing from some fold
                donors[draws] = self._source[self._draw(np.flatnonzero(pool), self._part[draws], columns, rng)]
        return found

    def _draw(
        self, pool: IntArray, receivers: IntArray, columns: Sequence[Column], rng: np.random.Generator
    ) -> IntArray:
        """For each receiver, one of the pool in the same leaf, with a chance in proportion to its mass."""
        leaves = self._leaves(pool, np.concatenate([pool, receivers]), columns)
        pool_leaves, own_leaves = leaves[: len(pool)], leaves[len(pool) :]
        mass = self._folds.table.mass[pool]
        order = np.argsort(pool_leaves, kind="stable")
        leaf_mass = np.bincount(pool_leaves, mass)
        places = np.cumsum(leaf_mass)[own_leaves] - leaf_mass[own_leaves] * rng.random(len(receivers))
        return np.asarray(pool[order[np.cumsum(mass[order]).searchsorted(places).clip(max=len(pool) - 1)]])

    def _leaves(self, pool: IntArray, parts: IntArray, columns: Sequence[Column]) -> IntArray:
        """The leaves of these parts, in a tree that predicts the columns from the history within the pool."""
        if not self._history:
            return np.zeros(len(parts), dtype=np.int32)
        from sklearn.tree import DecisionTreeRegressor

        some = pool[:: len(pool) // _TREE_CELLS + 1]
        mass = self._folds.table.mass[some]
        targets = _scores([column.with_values(column.values[self._source[some]]) for column in columns], len(some))
        # A tree follows a sum of many small effects badly, so it also gets each target's linear prediction.
        inputs = self._history_scores[some] - self._history_scores[some].mean(axis=0)
        slopes = np.linalg.solve(inputs.T @ inputs + _RIDGE * np.eye(inputs.shape[1]), inputs.T @ targets)

        def features(rows: IntArray) -> NDArray[np.float32]:
            # Blanks go below every value. Numbers are clipped to what single precision holds.
            own = [np.nan_to_num(column.values[rows], nan=-1e30).clip(-1e30, 1e30) for column in self._history]
            return np.column_stack([*own, self._history_scores[rows] @ slopes.astype(np.float32)]).astype(np.float32)

        tree = DecisionTreeRegressor(min_samples_leaf=_LEAF_CELLS, random_state=0)
        return np.asarray(tree.fit(features(some), targets, sample_weight=mass).apply(features(parts)))


def _scores(columns: Sequence[Column], length: int) -> NDArray[np.float32]:
    """Columns as numbers of like spread: normal scores, indicators of the commonest labels, and of blanks."""
    found = [np.zeros(length, dtype=np.float32)]
    for column in columns:
        blank = column.blank
        if blank.any():
            found.append(blank.astype(np.float32))
        known = column.values[~blank]
        if column.kind == "categorical":
            commonest = np.argsort(-np.bincount(known.astype(np.intp)), kind="stable")[:_MOST_LABELS]
            found += [(column.values == code).astype(np.float32) for code in commonest]
        elif len(known):
            edges = np.quantile(known[:: len(known) // _TREE_CELLS + 1], np.arange(1, _RANKS) / _RANKS)
            # Tied values share the middle of their ranks.
            twice_rank = edges.searchsorted(column.values, "left") + edges.searchsorted(column.values, "right")
            normal = special.ndtri((np.arange(2 * _RANKS - 1) + 1) / (2 * _RANKS)).astype(np.float32)
            found.append(np.where(blank, np.float32(0), normal[twice_rank]))
    return np.column_stack(found)
