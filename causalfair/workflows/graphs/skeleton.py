"""Which columns are adjacent: each one's Markov blanket, less those that only share an effect with it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice

from causalfair.core.progress import track
from causalfair.inputs.graph import Independence
from causalfair.inputs.graph.declaration import Pair
from causalfair.methods.dependence.measuring import Dependence, Threshold
from causalfair.methods.dependence.questioning import Tests, shows, strength

_LARGEST_BLANKET = 12  # held equal at once; whatever still depends on a column past that keeps its arrow
_MOST_SEPARATORS = 16  # tried from each end of a link; missing the right one keeps an arrow


def statement(x: str, y: str, given: Iterable[str]) -> Independence:
    """One spelling for each statement, so that it is tested once."""
    return Independence(min(x, y), max(x, y), tuple(sorted(set(given) - {x, y})))


@dataclass
class Skeleton:
    """The test that decided each pair, the earlier column first. A pair is linked unless a test separated it."""

    links: dict[Pair, Dependence] = field(default_factory=dict)
    separated: dict[Pair, Dependence] = field(default_factory=dict)


def find_skeleton(tests: Tests, tier: Mapping[str, int], threshold: Threshold) -> Skeleton:
    """`tier` lists the columns, earliest first. Nothing from a later tier is ever held equal."""
    blankets = {}
    for node in track(tier, "Finding each column's neighbours", len(tier)):
        others = [other for other in tier if other != node and tier[other] <= tier[node]]
        start = [] if tests.preview is None else _blanket(tests.preview, node, others, [], threshold)
        blankets[node] = _blanket(tests, node, others, start, threshold)
    skeleton = Skeleton()
    pairs = list(combinations(tier, 2))
    for pair in track(pairs, "Testing arrows", len(pairs)):
        found = _decide(tests, pair, tier, blankets, threshold)
        is_kept = shows(found, threshold) or bool(found.lack)
        (skeleton.links if is_kept else skeleton.separated)[pair] = found
    return skeleton


def _blanket(tests: Tests, node: str, others: Sequence[str], start: Sequence[str], threshold: Threshold) -> list[str]:
    """Forward selection with early dropping, until a pass over all the others adds none; then backward."""
    blanket = list(start)

    def strengths(candidates: Sequence[str]) -> dict[str, float]:
        found = tests.screen([statement(other, node, blanket) for other in candidates], threshold)
        return {other: strength(each) for other, each in zip(candidates, found, strict=True) if shows(each, threshold)}

    def grow() -> None:
        dependent: dict[str, float] = {}
        while len(blanket) < _LARGEST_BLANKET:
            dependent = strengths([other for other in dependent if other not in blanket])
            dependent = dependent or strengths([other for other in others if other not in blanket])
            if not dependent:
                return
            blanket.append(max(dependent, key=dependent.__getitem__))

    grow()
    for other in list(blanket):
        if not strengths([other]):
            blanket.remove(other)
    return blanket


def _decide(
    tests: Tests, pair: Pair, tier: Mapping[str, int], blankets: Mapping[str, list[str]], threshold: Threshold
) -> Dependence:
    """The test that separates a pair, or else the weakest that links it."""
    x, y = pair
    ends = [(y, x), (x, y)] if tier[x] == tier[y] else [(y, x)]
    # An end whose blanket lacks the other is most likely to separate them.
    ends.sort(key=lambda end: end[1] in blankets[end[0]])
    shared = {node for node in tier if tier[node] == tier[y] and {x, y} <= set(blankets[node])}
    tried = []
    for node, _ in ends:
        peers = [each for each in blankets[node] if tier[each] == tier[node] and each not in pair]
        for dropped in islice(_possible_effects(peers, shared), _MOST_SEPARATORS):
            [found] = tests.screen([statement(x, y, set(blankets[node]) - dropped)], threshold)
            if not found.lack and not shows(found, threshold):
                return found
            tried.append(found)
    weakest = min(tried, key=lambda each: (bool(each.lack), strength(each)))
    return tests.confirm(weakest.statement, threshold)


def _possible_effects(peers: Sequence[str], shared: set[str]) -> Iterator[set[str]]:
    """What to leave out of a blanket: first nothing, then sets of its own tier that hold a possible common effect."""
    yield set()
    if shared.isdisjoint(peers):
        return
    for size in sorted(range(1, len(peers) + 1), key=lambda size: min(size - 1, len(peers) - size)):
        yield from (set(dropped) for dropped in combinations(peers, size) if shared.intersection(dropped))
