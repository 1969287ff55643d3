"""The directions that arrows can take, given those that are known."""

from collections.abc import Collection, Iterable, Iterator

import networkx as nx

from causalfair.inputs.graph.declaration import Pair

type Triple = tuple[str, str, str]
"""Two nodes that are not adjacent, with a neighbour of both in the middle."""


def orientations(
    arrows: Iterable[Pair], links: Iterable[Pair], noncolliders: Collection[Triple] = ()
) -> Iterator[frozenset[Pair]]:
    """Each acyclic way to direct the `links`, with the `arrows`. The links' own directions come first.

    It keeps the `noncolliders` as far as each choice lets it, and never backs out of one, so the next way is always
    near. `count_colliders` says whether a way kept them all.
    """
    waiting = [(frozenset(arrows), list(links))]
    while waiting:
        known, left = waiting.pop()
        known, left = propagate(known, left, noncolliders)
        if not left:
            yield known
            continue
        network = nx.DiGraph(list(known))
        for arrow in (left[0][::-1], left[0]):
            if not closes_cycle(network, arrow):
                waiting.append((known | {arrow}, left[1:]))


def propagate(
    arrows: Iterable[Pair], links: Iterable[Pair], noncolliders: Collection[Triple], wanted: Iterable[Pair] = ()
) -> tuple[frozenset[Pair], list[Pair]]:
    """The arrows, with those `wanted` and those that follow by Meek's first two rules; and the links left.

    A link that is asked to point both ways stays a link.
    """
    network, left, asked = nx.DiGraph(list(arrows)), list(links), set(wanted)
    while True:
        for one, middle, other in noncolliders:
            asked |= {(middle, end) for start, end in ((one, other), (other, one)) if network.has_edge(start, middle)}
        before = len(left)
        for link in list(left):
            for arrow in (link, link[::-1]):
                is_asked = arrow in asked or closes_cycle(network, arrow[::-1])
                if is_asked and arrow[::-1] not in asked and not closes_cycle(network, arrow):
                    network.add_edge(*arrow)
                    left.remove(link)
                    break
        if len(left) == before:
            return frozenset(network.edges), left


def count_colliders(arrows: Collection[Pair], triples: Iterable[Triple]) -> int:
    return sum((one, middle) in arrows and (other, middle) in arrows for one, middle, other in triples)


def closes_cycle(network: nx.DiGraph, arrow: Pair) -> bool:
    cause, effect = arrow
    return cause in network and effect in network and bool(nx.has_path(network, effect, cause))
