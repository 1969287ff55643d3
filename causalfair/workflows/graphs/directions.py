"""Which way each link points, as far as the tiers and the data say."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations, islice

import networkx as nx

from causalfair.core.limits import MAX_GRAPHS
from causalfair.inputs.graph.declaration import Pair
from causalfair.inputs.graph.orientations import Triple, count_colliders, orientations, propagate
from causalfair.methods.dependence.measuring import Threshold
from causalfair.methods.dependence.questioning import Tests, shows
from causalfair.workflows.graphs.skeleton import Skeleton, statement

# Holding a common effect equal ties its causes only weakly, so that is looked for at half the size of an arrow.
_TRIPLE_SHARE = 0.5


@dataclass(frozen=True)
class Directions:
    """The `arrows` that are settled, and the `ways` to direct every link, of which there are more if `truncated`."""

    arrows: frozenset[Pair]
    ways: list[frozenset[Pair]]
    truncated: bool


def find_directions(
    tests: Tests, skeleton: Skeleton, tier: Mapping[str, int], alpha: float, tolerance: float
) -> Directions:
    between = [(x, y) for x, y in skeleton.links if tier[x] < tier[y]]
    within = [(x, y) for x, y in skeleton.links if tier[x] == tier[y]]
    colliders, noncolliders = _triples(tests, skeleton, tier, alpha, tolerance)
    wanted = [(end, middle) for one, middle, other in colliders for end in (one, other)]
    arrows, links = propagate(between, within, noncolliders, wanted)
    ways = list(islice(orientations(arrows, links, noncolliders), MAX_GRAPHS + 1))
    truncated = len(ways) > MAX_GRAPHS
    # Tests that contradict each other, as a hidden cause makes them, settle nothing further.
    least = count_colliders(arrows, noncolliders)
    if fitting := [way for way in ways if count_colliders(way, noncolliders) == least]:
        ways = fitting
        if not truncated:
            arrows = frozenset.intersection(*ways)
    return Directions(arrows, ways[:MAX_GRAPHS], truncated)


def _triples(
    tests: Tests, skeleton: Skeleton, tier: Mapping[str, int], alpha: float, tolerance: float
) -> tuple[list[Triple], list[Triple]]:
    """The colliders and the non-colliders. A triple is neither unless its middle makes or breaks a dependence."""
    network = nx.Graph(list(skeleton.links))
    triples = [
        (one, middle, other)
        for middle in tier
        if middle in network
        for one, other in combinations([node for node in tier if node in network[middle]], 2)
        if (one, other) in skeleton.separated and tier[other] == tier[middle]
    ]
    threshold = Threshold(alpha / max(len(triples), 1), _TRIPLE_SHARE * tolerance)
    colliders, noncolliders = [], []
    for one, middle, other in triples:
        rest = set(skeleton.separated[one, other].statement.given) - {middle}
        asked = [statement(one, other, rest), statement(one, other, {*rest, middle})]
        free, held = tests.screen(asked, threshold)
        if free.lack or held.lack or shows(free, threshold) == shows(held, threshold):
            continue
        if shows(held, threshold):
            colliders.append((one, middle, other))
        else:
            noncolliders.append((one, middle, other))
    return colliders, noncolliders
