"""Seeded random graphs, answered again by listing every path and every subset."""

import random
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from causalfair.core.errors import NotIdentifiedError
from causalfair.inputs.graph import CausalGraph

each_seed = pytest.mark.parametrize("seed", range(60))


def random_graph(seed, size=7):
    rng = random.Random(seed)
    names = rng.sample("abcdefghij", size)
    lines = [f"{a} -> {b}" for a, b in combinations(names, 2) if rng.random() < 0.35]
    lines += [f"{a} <-> {b}" for a, b in combinations(names, 2) if rng.random() < 0.07]
    special = rng.sample(names, 3)
    latent, selection = special[: rng.randrange(3)], special[2:][: rng.randrange(2)]
    return CausalGraph("\n".join(names + lines), latent=latent, selection=selection), rng


def subsets(items):
    return [subset for size in range(len(items) + 1) for subset in combinations(items, size)]


def minimal(sets):
    return sorted(one for one in sets if not any(set(other) < set(one) for other in sets))


def every_path(graph, x, y):
    steps = [step for a, b in graph.edges for step in ((a, "->", b), (b, "<-", a))]
    steps += [step for a, b in graph.bidirected for step in ((a, "<->", b), (b, "<->", a))]
    stack = [[x]]
    while stack:
        path = stack.pop()
        if path[-1] == y:
            yield path
        else:
            stack += [[*path, arrow, b] for a, arrow, b in steps if a == path[-1] and b not in path]


def is_open(graph, path, given):
    held = {*given, *graph.selection}
    for before, node, after in zip(path[1::2], path[2::2], path[3::2], strict=False):
        if before.endswith(">") and after.startswith("<"):
            if not held & {node, *graph.descendants(node)}:
                return False
        elif node in held:
            return False
    return True


@each_seed
def test_open_paths_and_separation(seed):
    graph, rng = random_graph(seed)
    for _ in range(8):
        x, y, *others = rng.sample(graph.observed, len(graph.observed))
        given = others[: rng.randrange(len(others) + 1)]
        expected = [" ".join(path) for path in every_path(graph, x, y) if is_open(graph, path, given)]
        found = graph.open_paths(x, y, given, limit=None)
        assert sorted(map(str, found)) == sorted(expected)
        assert [len(path.nodes) for path in found] == sorted(len(path.nodes) for path in found)
        assert graph.d_separated(x, y, given) == graph.d_separated(y, x, given) == (not expected)


@each_seed
def test_implied_independencies_and_projection(seed):
    graph, _ = random_graph(seed)
    projected, explicit = graph.latent_projection(), graph.to_networkx()
    expected = []
    for x, y in combinations(graph.observed, 2):
        choices = subsets([node for node in graph.observed if node not in (x, y)])
        separating = [z for z in choices if nx.is_d_separator(explicit, x, y, {*z, *graph.selection})]
        assert separating == [z for z in choices if projected.d_separated(x, y, z)]
        expected += [(x, y, z) for z in minimal(separating)]
    assert graph.implied_independencies() == expected
    assert not projected.latent
    for node in graph.observed:
        assert set(projected.ancestors(node)) == set(graph.ancestors(node)) - set(graph.latent)


@pytest.mark.parametrize("seed", range(150))
def test_total_adjustment_recovers_the_effect_in_a_linear_model(seed):
    """A set is valid when regression on it and on the selection nodes gives the true effect."""
    graph, rng = random_graph(seed)
    explicit = graph.with_latent_parents()
    at = {node: index for index, node in enumerate(explicit.nodes)}
    slopes = np.zeros((len(at), len(at)))
    for cause, effect in explicit.edges:
        slopes[at[effect], at[cause]] = rng.uniform(0.5, 1.5)
    effects = np.linalg.inv(np.eye(len(at)) - slopes)
    covariance = effects @ effects.T
    x, y = sorted(rng.sample(graph.observed, 2), key=graph.topological_order.index)

    def valid(covariates):
        inputs = [at[node] for node in (x, *covariates, *graph.selection)]
        slope = np.linalg.solve(covariance[np.ix_(inputs, inputs)], covariance[inputs, at[y]])[0]
        return abs(slope - effects[at[y], at[x]]) < 1e-10

    expected = minimal([z for z in subsets([n for n in graph.observed if n not in (x, y)]) if valid(z)])
    if expected:
        assert sorted(graph.adjustment_sets(x, y)) == expected
    else:
        with pytest.raises(NotIdentifiedError, match="No adjustment set is valid"):
            graph.adjustment_sets(x, y)


@each_seed
def test_direct_adjustment_blocks_every_other_path(seed):
    graph, rng = random_graph(seed)
    x, y = sorted(rng.sample(graph.observed, 2), key=graph.topological_order.index)
    others = [path for path in every_path(graph, x, y) if path != [x, "->", y]]
    choices = subsets([node for node in graph.observed if node not in (x, y, *graph.descendants(y))])
    expected = minimal([z for z in choices if not any(is_open(graph, path, z) for path in others)])
    if expected and not set(graph.selection) & set(graph.descendants(y)):
        assert sorted(graph.adjustment_sets(x, y, "direct")) == expected
    else:
        with pytest.raises(NotIdentifiedError):
            graph.adjustment_sets(x, y, "direct")


@each_seed
def test_proxies_are_the_connected_nodes(seed):
    graph, rng = random_graph(seed)
    protected = rng.choice(graph.observed)
    proxies = graph.proxies(protected)
    for node in set(graph.observed) - {protected}:
        paths = [" ".join(path) for path in every_path(graph, protected, node) if is_open(graph, path, ())]
        assert (node in proxies) == bool(paths)
        if paths:
            assert str(proxies[node]) in paths
            assert proxies[node].directed == any("<" not in path for path in paths)


NAME_PARTS = [*"ab1_. \"\\'{}[];,=#$é北-\n", "->", "<-", "//", "/*", "dag", "graph", "node", "subgraph"]


@each_seed
def test_awkward_names_survive_every_format(seed):
    plain, rng = random_graph(seed)
    names = {}
    for node in plain.nodes:
        while node not in names:
            name = "".join(rng.choices(NAME_PARTS, k=rng.randint(1, 4)))
            if name.strip() and name not in names.values():
                names[node] = name
    edges = [(names[a], "->", names[b]) for a, b in plain.edges]
    edges += [(names[a], "<->", names[b]) for a, b in plain.bidirected]
    nodes = CausalGraph(edges).nodes
    graph = CausalGraph(edges, latent=nodes[:1], selection=nodes[-1:])
    for written in (graph.to_dagitty(), graph.to_dot(), graph.to_networkx()):
        assert CausalGraph(written) == graph
