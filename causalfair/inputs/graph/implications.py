"""What follows from a graph alone: independencies, proxies, and the graph over its observed nodes."""

from collections.abc import Iterable, Iterator
from itertools import combinations

from causalfair.core.errors import GraphError
from causalfair.inputs.graph.declaration import BIDIRECTED, DIRECTED, Declaration, Nodes, edge_key
from causalfair.inputs.graph.listings import GraphPath, Independence
from causalfair.inputs.graph.paths import OpenPaths
from causalfair.inputs.graph.separators import minimal_separators
from causalfair.inputs.graph.structure import Structure


def independencies(structure: Structure, observed: Nodes, selection: Nodes) -> Iterator[Independence]:
    """One statement for each pair that can be separated, then a second for each, and so on."""
    allowed = set(observed)
    fixed = set(selection)

    def statements(x: str, y: str) -> Iterator[Independence]:
        for given in minimal_separators(structure, {x}, {y}, fixed, allowed):
            yield Independence(x, y, given)

    turn: Iterable[Iterator[Independence]] = (
        statements(x, y) for x, y in combinations(observed, 2) if not structure.adjacent(x, y)
    )
    while turn:
        unfinished = []
        for pair in turn:
            if statement := next(pair, None):
                yield statement
                unfinished.append(pair)
        turn = unfinished


def proxies(structure: Structure, protected: Nodes, observed: Nodes, selection: Nodes) -> dict[str, GraphPath]:
    """A shortest open path to each connected node, which is a causal one wherever there is one."""
    if not protected:
        raise GraphError("Name the protected attribute, or mark it [exposure] in the graph.")
    search = OpenPaths(structure, protected, (), set(selection).difference(protected))
    found = search.shortest_to_each() | search.shortest_to_each(only_directed=True)
    return {node: found[node] for node in observed if node in found}


def projection(declaration: Declaration, structure: Structure) -> Declaration:
    """The latent projection, for which networkx has no routine."""
    kept = {name for name, marks in declaration.nodes.items() if "latent" not in marks or "selected" in marks}
    result = Declaration({name: dict(declaration.nodes[name]) for name in kept}, {}, dict(declaration.settings))

    def add(first: str, arrow: str, second: str) -> None:
        if first != second:
            result.add_edge(first, arrow, second, declaration.edges.get(edge_key(first, arrow, second)))

    # The kept nodes that each node stands for: itself, or those that it reaches through latent nodes alone.
    fronts: dict[str, set[str]] = {}
    for node in reversed(structure.order()):
        reached = set[str]().union(*(fronts[child] for child in structure.children(node)))
        fronts[node] = {node} if node in kept else reached
        if node in kept:
            for child in reached:
                add(node, DIRECTED, child)
        else:
            for first, second in combinations(reached, 2):
                add(first, BIDIRECTED, second)
    for one, other in declaration.pairs(BIDIRECTED):
        for first in fronts[one]:
            for second in fronts[other]:
                add(first, BIDIRECTED, second)
    return result
