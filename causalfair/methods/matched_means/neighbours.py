"""Nearest neighbours on a tree, with every tie kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.errors import LimitError
from causalfair.core.limits import MAX_PAIRS
from causalfair.methods.matched_means.blocks import Blocks

ROUNDING = 1e-9  # distances that differ by less are tied
# Every search is exact, so the rest only choose the fastest one and bound its memory.
_CANDIDATES_AT_ONCE = 1 << 18
_BRUTE_FORCE_DIMENSIONS = 24
_BLOCK_DIMENSIONS = 7
_MOST_PYKDTREE_DIMENSIONS = 127
_FEWEST_FOR_BLOCKS = 10_000
_MOST_NEIGHBOURS_FOR_BLOCKS = 8
_FEWEST_TO_ORDER = 2_000


@dataclass(frozen=True, eq=False)
class Space:
    """Distinct sites. Two may be matched if they share a stratum, lie within `radius` of each other, and differ
    by at most 1 in every column of `box`."""

    coordinates: FloatArray
    stratum: IntArray
    box: FloatArray
    radius: float

    def allows(self, first: IntArray, second: IntArray, distance: FloatArray) -> BoolArray:
        allowed: BoolArray = (self.stratum[first] == self.stratum[second]) & (distance <= self.radius + ROUNDING)
        for column in self.box.T:
            allowed &= np.abs(column[first] - column[second]) <= 1 + ROUNDING
        return allowed

    def points(self, sites: IntArray, values: FloatArray | None = None) -> FloatArray:
        """Coordinates, and one more that puts the strata further apart than any two sites of one stratum."""
        values = self.coordinates if values is None else values
        if not self.stratum.any() and values.shape[1]:
            return values.take(sites, axis=0)
        spacing = 4 * (1 + np.sqrt(values.shape[1]) * np.abs(values).max(initial=0))
        return np.column_stack([values.take(sites, axis=0), spacing * self.stratum[sites]])


class Search:
    """The nearest of some donor sites. Neighbours in space are kept together in memory, which is much faster."""

    def __init__(self, space: Space, donors: IntArray) -> None:
        self.space = space
        self._given = donors

    @cached_property
    def donors(self) -> IntArray:
        return in_space_order(self.space, self._given)

    @cached_property
    def _tree(self) -> Any:
        """The search structure of one of three libraries, which share no type."""
        points = self.space.points(self.donors)
        if points.shape[1] > _BRUTE_FORCE_DIMENSIONS and not self.space.stratum.any():
            from sklearn.neighbors import NearestNeighbors

            return NearestNeighbors(algorithm="brute").fit(points)
        if points.shape[1] > _MOST_PYKDTREE_DIMENSIONS:
            from scipy.spatial import cKDTree

            return cKDTree(points)
        from pykdtree.kdtree import KDTree

        return KDTree(points, leafsize=28)

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.space.coordinates, self._given)

    def nearest(self, queries: IntArray, count: int) -> tuple[FloatArray, IntArray]:
        """Distances and donors, one row a query, nearest first."""
        points = self.space.points(queries)
        suits_blocks = (
            min(len(queries), len(self._given)) >= _FEWEST_FOR_BLOCKS
            and _BLOCK_DIMENSIONS <= points.shape[1] <= _BRUTE_FORCE_DIMENSIONS
            and count <= _MOST_NEIGHBOURS_FOR_BLOCKS
            and not self.space.stratum.any()
        )
        if suits_blocks and (answer := self._blocks.nearest(points, count)):
            return answer
        if hasattr(self._tree, "query"):
            distance, found = self._tree.query(points, k=count)
            return distance.reshape(-1, count), self.donors[found].reshape(-1, count)
        found = self.donors[self._tree.kneighbors(points, count, return_distance=False)]
        # The library's distances come from products, whose rounding would break ties.
        distance = np.linalg.norm(self.space.coordinates[found] - points[:, None], axis=2)
        order = distance.argsort(axis=1, kind="stable")
        return np.take_along_axis(distance, order, 1), np.take_along_axis(found, order, 1)


def in_space_order(space: Space, sites: IntArray) -> IntArray:
    """The sites in the order of a tree's leaves."""
    if len(sites) < _FEWEST_TO_ORDER:
        return sites
    from scipy.spatial import KDTree

    return np.asarray(sites[KDTree(space.points(sites), 16, balanced_tree=False, compact_nodes=False).indices])


def within_reach(space: Space, queries: IntArray, donors: IntArray, people: FloatArray, most: int) -> FloatArray:
    """How many donors, up to `most`, each query's stratum and box hold."""
    if not space.box.shape[1]:
        in_stratum = np.bincount(space.stratum[donors], people[donors], space.stratum.max() + 1)
        return np.minimum(in_stratum[space.stratum[queries]], most, dtype=float)
    from scipy.spatial import KDTree

    tree = KDTree(space.points(donors, space.box))
    bound = 1 + ROUNDING
    _, found = tree.query(space.points(queries, space.box), range(1, most + 1), p=np.inf, distance_upper_bound=bound)
    # The tree marks a missing neighbour by the index past the last, which gets no people.
    return np.asarray(np.minimum(np.append(people[donors], 0)[found].sum(axis=1), most), dtype=float)


def nearest_with_ties(
    space: Space, queries: IntArray, people: FloatArray, neighbours: int | IntArray
) -> tuple[IntArray, IntArray]:
    """Link each query site to every donor site within the distance of its k-th nearest donor.

    `people` counts the donors at each site, and `neighbours` may give each query its own k. Queries whose ties may
    run past what was fetched are asked again.
    """
    donors = np.flatnonzero(people).astype(np.int32)
    needed = np.zeros(len(people), dtype=np.int32)
    most = int(np.max(neighbours, initial=1))
    needed[queries] = np.minimum(within_reach(space, queries, donors, people, most), neighbours)
    if space.stratum.any():
        has_queries = np.bincount(space.stratum[queries], minlength=space.stratum.max() + 1) > 0
        donors = donors[has_queries[space.stratum[donors]]]
    search = Search(space, donors)
    pending = in_space_order(space, queries[needed[queries] > 0])
    links: list[tuple[IntArray, IntArray]] = [(queries[:0], queries[:0])]
    count = most + 1  # one more than is needed shows whether the last is tied
    while len(pending):
        count = min(count, len(donors))
        unsettled = []
        batches = len(pending) * count * (space.coordinates.shape[1] // 8 + 1) // _CANDIDATES_AT_ONCE + 1
        for batch in np.array_split(pending, min(batches, len(pending))):
            distance, found = search.nearest(batch, count)
            allowed = space.allows(batch[:, None], found, distance)
            enough = np.cumsum(people[found] * allowed, axis=1) >= needed[batch, None]
            kth_distance = np.minimum(np.where(enough, distance, np.inf).min(axis=1), space.radius) + ROUNDING
            settled = (distance[:, -1] > kth_distance) | (count == len(donors))
            row, column = np.nonzero(allowed & (distance <= kth_distance[:, None]) & settled[:, None])
            links.append((batch[row], found[row, column]))
            unsettled.append(batch[~settled])
            if sum(len(linked) for linked, _ in links) > MAX_PAIRS:
                raise LimitError(f"The ties make more than {MAX_PAIRS:,} pairs. Use distance='auto' or exact columns.")
        pending = np.concatenate(unsettled)
        count *= 4
    first, second = zip(*links, strict=True)
    return np.concatenate(first), np.concatenate(second)
