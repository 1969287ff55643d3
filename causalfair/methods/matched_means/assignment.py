"""Matching without replacement: how many people of each donor site go to each query site."""

import numpy as np

from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.errors import LimitError
from causalfair.core.limits import MAX_OPTIMAL_PAIRS
from causalfair.inputs.tables import rank_rows
from causalfair.methods.matched_means.neighbours import Search, Space, within_reach

type Flows = tuple[IntArray, IntArray, FloatArray]

_ALL_PAIRS = 4_000_000  # up to which every distance fits in memory at once
_CANDIDATES = 4  # donors fetched for each query in a round, past that
_CROWDED_BATCH = 256  # queries in a round, once they compete for the same donors
_STALLED = 50  # a round that matches under one query in this many shows that they do
_PAIRS_AT_ONCE = 4_096


def greedy(space: Space, wanted: FloatArray, available: FloatArray) -> Flows:
    """Closest pairs first: exactly so up to 4,000,000 possible pairs, and past that in rounds of near candidates."""
    need, room = wanted.copy(), available.copy()
    flows: list[tuple[int, int, float]] = []
    crowded = False
    while need.any() and room.any():
        queries, donors = np.flatnonzero(need), np.flatnonzero(room)
        need[queries[within_reach(space, queries, donors, room, 1) == 0]] = 0
        queries = np.flatnonzero(need)
        exhaustive = len(queries) * len(donors) <= _ALL_PAIRS
        # Where many queries want the same few donors, a small batch with as many candidates makes more headway.
        batch = queries[:: len(queries) // _CROWDED_BATCH + 1] if crowded and not exhaustive else queries
        candidates = _CANDIDATES * _CROWDED_BATCH if crowded else _CANDIDATES
        count = len(donors) if exhaustive else min(len(donors), candidates)
        if len(batch) == 0:
            break
        distance, found = Search(space, donors).nearest(batch, count)
        allowed = space.allows(batch[:, None], found, distance)
        row, column = np.nonzero(allowed)
        # By distance, rounded so that ties are broken by the sites' order and not by floating-point error.
        order = np.lexsort((found[row, column], row, distance[row, column].round(9)))
        before = len(flows)
        _fill(batch[row[order]], found[row, column][order], need, room, flows)
        if exhaustive:
            break
        # Give up on queries with no allowed candidate, if no further one is in the caliper or many were tried.
        need[batch[~allowed.any(axis=1) & (crowded | (distance[:, -1] > space.radius))]] = 0
        crowded = crowded or len(flows) - before < max(len(batch) // _STALLED, _CROWDED_BATCH)
    query, donor, people = np.array(flows).reshape(-1, 3).T
    return query.astype(np.intp), donor.astype(np.intp), people


def _fill(
    queries: IntArray, donors: IntArray, need: FloatArray, room: FloatArray, flows: list[tuple[int, int, float]]
) -> None:
    """Go through the pairs in order, and add to `flows` as many people as each still has `need` and `room` for."""
    for part in chunks(len(queries), _PAIRS_AT_ONCE):
        first, second = queries[part], donors[part]
        is_open = (need[first] > 0) & (room[second] > 0)
        for query, donor in zip(first[is_open].tolist(), second[is_open].tolist(), strict=True):
            if people := min(need[query], room[donor]):
                flows.append((query, donor, people))
                need[query] -= people
                room[donor] -= people


def optimal(space: Space, wanted: FloatArray, available: FloatArray) -> Flows:
    """As many pairs as the constraints allow, with the least total distance."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    sizes = np.bincount(space.stratum, wanted) * np.bincount(space.stratum, available)
    if sizes.max() > MAX_OPTIMAL_PAIRS:
        raise LimitError(
            f"Optimal matching would weigh {sizes.max():,.0f} pairs, and its limit is {MAX_OPTIMAL_PAIRS:,}. "
            "Add exact columns, or leave optimal=True out to match the closest pairs first."
        )
    order = np.argsort(space.stratum, kind="stable")
    strata = np.split(order, np.flatnonzero(np.diff(space.stratum[order])) + 1)
    pairs = [np.empty((2, 0), dtype=np.intp)]
    for sites in strata:
        if sizes[space.stratum[sites[0]]] == 0:
            continue
        queries, donors = (np.repeat(sites, people[sites].astype(np.intp)) for people in (wanted, available))
        distance = cdist(space.points(queries), space.points(donors))
        allowed = space.allows(queries[:, None], donors[None], distance)
        # A forbidden pair costs more than all allowed ones together, so the number of allowed pairs comes first.
        distance[~allowed] = (distance.max() + 1) * len(queries)
        row, column = linear_sum_assignment(distance)
        pairs.append(np.array([queries[row], donors[column]])[:, allowed[row, column]])
    query, donor = np.concatenate(pairs, axis=1)
    link, examples = rank_rows([query, donor], len(query))
    return query[examples], donor[examples], np.bincount(link).astype(float)
