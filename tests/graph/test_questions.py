"""Worked cases, refusals, and graphs with too many paths to list."""

from itertools import pairwise

import pytest

import causalfair as cf
from causalfair.core.errors import GraphError, NotIdentifiedError
from causalfair.core.limits import MAX_GRAPH_NODES
from causalfair.inputs.graph import CausalGraph, describe_graph

LAYERS = " -> ".join(["x", *(f"{{a{layer} b{layer}}}" for layer in range(25)), "y"])


def test_selection_is_conditioned_on():
    graph = CausalGraph("a -> s <- z -> y; a -> y", selection="s")
    (path,) = graph.open_paths("a", "z")
    assert (str(path), path.nodes, path.colliders) == ("a -> s <- z", ("a", "s", "z"), ("s",))
    assert graph.adjustment_sets("a", "y") == [("z",)]
    assert not graph.d_separated("s", "y", ["z"])


def test_none_needed_differs_from_none_valid():
    assert CausalGraph("a -> y").adjustment_sets("a", "y") == [()]
    with pytest.raises(NotIdentifiedError, match="a <- u -> y stays open"):
        CausalGraph("a -> y; a <- u -> y", latent="u").adjustment_sets("a", "y")
    with pytest.raises(NotIdentifiedError, match="selection node 's'"):
        CausalGraph("a -> y -> s", selection="s").adjustment_sets("a", "y")


def test_nodes_marked_adjusted_are_in_every_set():
    graph = CausalGraph("m [adjusted]; a <- p -> m <- q -> y; a -> y")
    assert graph.adjustment_sets("a", "y") == [("m", "p"), ("m", "q")]
    with pytest.raises(NotIdentifiedError, match="marked adjusted"):
        CausalGraph("m [adjusted]; a -> m -> y").adjustment_sets("a", "y")


def test_several_exposures():
    assert CausalGraph("{a b} -> y; b <- c -> y; a -> b").adjustment_sets(["a", "b"], "y") == [("c",)]


def test_projection_and_districts():
    graph = CausalGraph("a -> u -> {b c}; v -> {c d}; v <-> e; f", latent=["u", "v"])
    assert graph.latent_projection() == CausalGraph("a -> {b c}; b <-> c <-> d; e <-> {c d}; f")
    assert graph.districts() == (("a",), ("b", "c", "d", "e"), ("f",))


@pytest.mark.parametrize(
    "ask",
    [
        lambda graph: graph.d_separated("Income", "loan"),
        lambda graph: graph.open_paths("race", "loan", ["Income"]),
        lambda graph: graph.adjustment_sets("Income", "loan"),
        lambda graph: graph.directed_paths("Income", "loan"),
        lambda graph: graph.proxies("Income"),
        lambda graph: graph.parents("Income"),
        lambda graph: graph.without_edges([("Income", "loan")]),
        lambda graph: CausalGraph(graph, latent=["Income"]),
    ],
)
def test_a_misspelt_node_is_named(ask):
    with pytest.raises(GraphError, match=r"no node 'Income'. Did you mean 'income'"):
        ask(CausalGraph("race -> income -> loan"))


def test_a_node_without_a_column_is_not_assumed_latent():
    graph = CausalGraph("u -> race -> income -> s", latent="u", selection="s")
    graph.require_columns(["race", "income"])
    with pytest.raises(GraphError, match=r"'income' has no column.*'Income'"):
        graph.require_columns(["race", "Income"])


def test_a_node_cannot_be_asked_about_and_given():
    with pytest.raises(GraphError, match="more than one"):
        CausalGraph("a -> b").d_separated("a", "b", "b")


def test_millions_of_paths():
    graph = CausalGraph(LAYERS)
    assert graph.count_paths("x", "y") == 2**25
    assert len(next(graph.directed_paths("x", "y")).nodes) == 27
    many = graph.open_paths("x", "y")
    assert len(set(many)) == 100 and many.truncated and "there are more" in str(many)
    assert graph.open_paths("x", "y", ["a24", "b24"]) == []
    one = CausalGraph(f"{LAYERS}; x -> z -> y").open_paths("x", "y", ["a24", "b24"])
    assert list(map(str, one)) == ["x -> z -> y"] and not one.truncated
    assert len(graph.adjustment_sets("x", "y", "direct")) == 25


def test_forty_confounders():
    direct = CausalGraph(";".join(f"x <- c{index} -> y" for index in range(40)))
    assert [len(nodes) for nodes in direct.adjustment_sets("x", "y")] == [40]
    doubled = CausalGraph(";".join(f"x <- c{index} -> d{index} -> y" for index in range(40)))
    sets = doubled.adjustment_sets("x", "y", limit=50)
    assert len(set(sets)) == 50 and sets.truncated


def test_description():
    text = describe_graph("race [exposure]; loan [outcome]; race -> zip -> loan; zip <-> loan; age -> loan")
    assert "age is independent of race" in text
    assert "zip, an effect: race -> zip" in text
    assert "No adjustment is needed." in text
    assert "No adjustment set is valid for the direct effect" in text
    assert "(33,554,432)" in describe_graph(LAYERS, exposure="x", outcome="y")
    assert "Name or mark an exposure" in describe_graph("a -> b")


def test_nodes_that_look_like_one_are_pointed_out():
    assert "'Job' and 'job' are two nodes" in cf.describe_graph("sex -> Job; job -> pay")


def test_the_deepest_graph_allowed():
    names = [f"n{index}" for index in range(MAX_GRAPH_NODES)]
    first, last = names[0], names[-1]
    graph = CausalGraph(pairwise(names))
    assert graph.topological_order == tuple(names)
    assert len(graph.ancestors(last)) == len(graph.descendants(first)) == len(names) - 1
    assert [path.nodes for path in graph.directed_paths(first, last)] == [tuple(names)]
    assert graph.count_paths(first, last) == 1
    assert not graph.d_separated(first, last)
    assert graph.separators(first, last, limit=1) == [("n1",)]
    with pytest.raises(GraphError, match=r"cycle: n0 -> n1 .* -> \.\.\. -> .* n9999 -> n0"):
        graph.with_edges([(last, first)])


def test_searches_skip_millions_of_dead_ends():
    graph = CausalGraph(f"{LAYERS}; x -> z")
    assert list(map(str, graph.directed_paths("x", "z"))) == ["x -> z"]
    assert graph.d_separated("x", "y", ["a24", "b24"])


def test_answers_come_in_name_order_however_the_graph_was_written():
    graph = CausalGraph("x -> {c b a} -> y; y <-> c; z <-> b; y <-> a; x -> y")
    assert graph.topological_order == ("x", "a", "b", "c", "y", "z")
    assert (graph.parents("y"), graph.spouses("y")) == (("a", "b", "c", "x"), ("a", "c"))
    assert [path.nodes[1] for path in graph.directed_paths("x", "y")] == ["a", "b", "c", "y"]
    assert graph.districts() == (("a", "c", "y"), ("b", "z"), ("x",))
