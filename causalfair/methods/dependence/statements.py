"""Which statements of a graph are worth testing."""

from collections.abc import Iterable, Iterator
from itertools import combinations, islice

from causalfair.core.errors import GraphError
from causalfair.core.limits import MAX_STATEMENTS
from causalfair.inputs.graph import CausalGraph, Independence


def separation(graph: CausalGraph, x: str, y: str) -> Independence | None:
    """That x and y are independent given y's parents, or else given another observed set; None if none will do."""
    parents = _observed_parents(graph, y)
    if x in parents:
        return None
    if graph.d_separated(x, y, parents):
        return Independence(x, y, parents)
    return next((Independence(x, y, given) for given in graph.separators(x, y, limit=1)), None)


def markov_basis(graph: CausalGraph) -> list[Independence]:
    """One statement for each pair of observed nodes that can be separated, with the earlier node first."""
    statements = (separation(graph, x, y) for x, y in combinations(_in_order(graph), 2))
    return _capped(statement for statement in statements if statement is not None)


def connections(graph: CausalGraph) -> list[Independence]:
    """Adjacent pairs, ancestor pairs and unshielded triples, under the sets at which a dependence could vanish."""
    return _capped(each for each in _candidates(graph.latent_projection()) if not graph.d_separated(*each))


def all_connections(graph: CausalGraph) -> list[Independence]:
    """Every pair under every set that leaves it connected."""
    return [
        Independence(x, y, given)
        for x, y in combinations(_in_order(graph), 2)
        for size in range(len(graph.observed) - 1)
        for given in combinations([node for node in graph.observed if node not in (x, y)], size)
        if not graph.d_separated(x, y, given)
    ]


def edge_statement(graph: CausalGraph, cause: str, effect: str) -> Independence:
    """An edge's two ends, given the effect's other observed parents."""
    return Independence(cause, effect, tuple(node for node in _observed_parents(graph, effect) if node != cause))


def _observed_parents(graph: CausalGraph, node: str) -> tuple[str, ...]:
    return tuple(parent for parent in graph.parents(node) if parent in graph.observed)


def _candidates(graph: CausalGraph) -> Iterator[Independence]:
    order = _in_order(graph)
    adjacent = {node: {*graph.parents(node), *graph.children(node), *graph.spouses(node)} for node in order}
    for position, y in enumerate(order):
        ancestors = graph.ancestors(y)
        for x in order[:position]:
            if x in adjacent[y]:
                yield edge_statement(graph, x, y)
            if x in ancestors or x in adjacent[y]:
                yield Independence(x, y, ())
                yield Independence(x, y, _observed_parents(graph, x))
            if x in adjacent[y]:
                continue
            middles = sorted(adjacent[x] & adjacent[y] & set(order))
            if middles and (separated := separation(graph, x, y)):
                # Giving a middle node that was not given, or dropping one that was, opens the triple.
                for middle in middles:
                    yield Independence(x, y, tuple(sorted({middle} ^ set(separated.given))))


def _in_order(graph: CausalGraph) -> list[str]:
    observed = set(graph.observed)
    return [node for node in graph.topological_order if node in observed]


def _capped(statements: Iterable[Independence]) -> list[Independence]:
    found = list(islice(statements, MAX_STATEMENTS + 1))
    if len(found) > MAX_STATEMENTS:
        raise GraphError(f"The graph makes more than {MAX_STATEMENTS:,} statements to test. Check it in parts.")
    return list(dict.fromkeys(found))
