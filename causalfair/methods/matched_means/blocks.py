"""Exact nearest neighbours by matrix products, for many points in too many dimensions for a tree alone."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.methods.learning.features import Matrix
from causalfair.methods.learning.threads import one_thread

if TYPE_CHECKING:
    from scipy.spatial import cKDTreeNode

# The search is exact whatever these are: they only set its time and memory.
_LEAF = 512
_ROUGH_SLACK = 1.5  # the rough search may return neighbours 1 + this times as far as the true ones
_MOST_CANDIDATES = 8  # for each neighbour sought, on average
_QUERIES_AT_ONCE = 1_024


@dataclass(frozen=True, eq=False)
class _Box:
    """A run of the points, with the least box that holds them."""

    rows: slice
    low: Matrix
    high: Matrix
    children: tuple[_Box, ...]


class Blocks:
    """Points in boxes. A query is compared with every box within a distance that is known to hold its neighbours.

    Single precision finds a few candidates too many, and double precision chooses among them.
    """

    def __init__(self, coordinates: FloatArray, sites: IntArray) -> None:
        """The points are these `sites`, which are rows of `coordinates`."""
        from pykdtree.kdtree import KDTree
        from scipy.spatial import cKDTree

        tree = cKDTree(coordinates.take(sites, axis=0), _LEAF, compact_nodes=False)
        self._coordinates = coordinates
        self._sites = sites[tree.indices]
        self._root = self._box(tree.tree)
        del tree
        self._points = np.empty((len(sites), coordinates.shape[1]), dtype=np.float32)
        for part in chunks(len(sites)):
            self._points[part] = coordinates.take(self._sites[part], axis=0)
        self._rough = KDTree(self._points, leafsize=28)

    def _box(self, node: cKDTreeNode) -> _Box:
        rows = slice(node.start_idx, node.end_idx)
        if node.split_dim < 0:  # a leaf
            own = self._coordinates.take(self._sites[rows], axis=0).T.astype(np.float32, order="C")
            return _Box(rows, own.min(axis=1)[:, None], own.max(axis=1)[:, None], ())
        first, second = children = self._box(node.lesser), self._box(node.greater)
        return _Box(rows, np.minimum(first.low, second.low), np.maximum(first.high, second.high), children)

    def _squared_distances(self, queries: FloatArray, points: IntArray) -> FloatArray:
        gaps = queries - self._coordinates.take(self._sites[points], axis=0)
        return np.asarray(np.einsum("ij,ij->i", gaps, gaps))

    def nearest(self, queries: FloatArray, count: int) -> tuple[FloatArray, IntArray] | None:
        """Distances and sites, nearest first.

        Gives None where the candidates are too many, as in a cluster too tight for single precision.
        """
        # A rough search is quick, and what it finds bounds the true distances.
        rough = self._rough.query(queries.astype(np.float32), k=count, eps=_ROUGH_SLACK)[1].reshape(-1, count)
        reach = np.sqrt(np.max([self._squared_distances(queries, found) for found in rough.T], axis=0))
        limit = reach**2 + _rounding(queries, reach)
        # One column a query q: its coordinates, then |q|² - limit, 1 and the limit.
        columns = np.vstack(
            [queries.T, np.einsum("ij,ij->i", queries, queries) - limit, np.ones(len(queries)), limit], dtype=np.float32
        )

        def search(box: _Box) -> list[tuple[IntArray, IntArray]] | None:
            found = []
            room = _MOST_CANDIDATES * count * len(queries)
            for pairs in self._candidates(box, columns, np.arange(len(queries), dtype=np.int32)):
                found.append(pairs)
                room -= len(pairs[0])
                if room < 0:
                    return None
            return found

        with one_thread(), ThreadPoolExecutor(2) as pool:
            halves = list(pool.map(search, self._root.children or [self._root]))
        if None in halves:
            return None
        query, point = map(np.concatenate, zip(*(pairs for half in halves for pairs in half or ()), strict=True))
        parts = chunks(len(query), 16 * _QUERIES_AT_ONCE)
        squares = np.concatenate(
            [self._squared_distances(queries.take(query[part], axis=0), point[part]) for part in parts]
        )
        # Take each query's nearest candidate, strike it out, and repeat.
        least = np.full((count, len(queries)), np.inf)
        winner = np.empty((count, len(queries)), dtype=np.intp)
        for rank in range(count):
            np.minimum.at(least[rank], query, squares)
            best = np.flatnonzero(squares == least[rank][query])
            winner[rank][query[best]] = best
            squares[winner[rank]] = np.inf
        return np.sqrt(least.T), self._sites[point[winner.T]]

    def _candidates(self, box: _Box, columns: Matrix, who: IntArray) -> Iterator[tuple[IntArray, IntArray]]:
        """Pairs of a query and a point in the box that lies within its limit. `who` numbers the queries' `columns`."""
        # From each query to the nearest place in the box.
        gaps = np.maximum(columns[:-3], box.low)
        np.minimum(gaps, box.high, out=gaps)
        gaps -= columns[:-3]
        near = np.flatnonzero(np.einsum("ij,ij->j", gaps, gaps) <= columns[-1])
        del gaps
        columns, who = columns.take(near, axis=1), who.take(near)
        if len(who) == 0:
            return
        if box.children:
            for child in box.children:
                yield from self._candidates(child, columns, who)
            return
        own = self._points[box.rows]
        # A row of these, times a query's column, is their squared distance less the query's limit.
        terms = np.column_stack([-2 * own, np.ones(len(own), np.float32), np.einsum("ij,ij->i", own, own)])
        for part in chunks(len(who), _QUERIES_AT_ONCE):
            beyond = terms @ columns[:-1, part]
            hits = np.flatnonzero(beyond.min(axis=0) <= 0)
            point, column = np.divmod(np.flatnonzero(beyond.take(hits, axis=1) <= 0), len(hits) or 1)
            yield who[part][hits[column]], box.rows.start + point


def _rounding(queries: FloatArray, reach: FloatArray) -> FloatArray:
    """A bound on the error of a squared distance within reach, in single precision."""
    return np.asarray((queries.shape[1] + 8) * 2.0**-22 * (np.linalg.norm(queries, axis=1) + reach) ** 2)
