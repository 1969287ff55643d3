"""Agreement with the frozen outputs of R's dagitty."""

import json
from pathlib import Path

import pytest

from causalfair.core.errors import NotIdentifiedError
from causalfair.inputs.graph import CausalGraph

REFERENCE = Path(__file__).parents[1] / "reference"
DAGS = json.loads((REFERENCE / "dagitty_random.json").read_text())["dags"]
TEXTS = json.loads((REFERENCE / "dagitty_texts.json").read_text())["texts"]
each_dag = pytest.mark.parametrize("case", DAGS, ids=lambda case: case["id"])
each_text = pytest.mark.parametrize("case", TEXTS, ids=lambda case: case["id"])


def sets_or_none(graph, effect):
    try:
        return sorted(map(list, graph.adjustment_sets(effect=effect)))
    except NotIdentifiedError:
        return []


@each_dag
def test_separation(case):
    graph = CausalGraph(case["text"])
    for query in case["dsep"]:
        question = query["X"], query["Y"], query["Z"]
        assert graph.d_separated(*question) == query["dseparated"]
        assert (not graph.open_paths(*question, limit=1)) == query["dseparated"]


@each_dag
def test_implied_independencies(case):
    expected = [(*sorted(row["X"] + row["Y"]), tuple(sorted(row["Z"]))) for row in case["implied_missing_edge"]]
    assert CausalGraph(case["text"]).implied_independencies() == sorted(expected)


@each_dag
@pytest.mark.parametrize("effect", ["total", "direct"])
def test_adjustment_sets(case, effect):
    expected = sorted(map(sorted, case[f"adjustment_minimal_{effect}"]))
    assert sets_or_none(CausalGraph(case["text"]), effect) == expected


@each_dag
def test_directed_paths_and_text(case):
    graph = CausalGraph(case["text"])
    ends = case["exposure"], case["outcome"]
    assert sorted(map(list, graph.directed_paths(*ends))) == sorted(case["directed_paths"])
    assert graph.count_paths(*ends) == len(case["directed_paths"])
    assert sorted(graph.to_dagitty().splitlines()) == sorted(case["text"].splitlines())


@each_text
@pytest.mark.parametrize("form", ["input", "printed"])
def test_texts(case, form):
    graph = CausalGraph(case[form])
    assert set(graph.nodes) == set(case["nodes"])
    assert list(graph.exposures) == case["exposures"]
    assert list(graph.outcomes) == case["outcomes"]
    assert list(graph.latent) == case["latents"]
    assert list(graph.adjusted) == case["adjusted"]
    assert list(graph.selection) == case["selected_from_printed_text"]
    for arrow, edges in (("->", graph.edges), ("<->", graph.bidirected)):
        assert set(edges) == {(edge["from"], edge["to"]) for edge in case["edges"] if edge["type"] == arrow}
    assert graph.positions == {node: (x, case["y"][node]) for node, x in case["x"].items() if x is not None}
    assert sets_or_none(graph, "total") == case["adjustment_minimal_total"]
    assert CausalGraph(graph.to_dagitty()) == graph


@each_text
def test_printed_text_is_written_back_exactly(case):
    assert CausalGraph(case["printed"]).to_dagitty() == case["printed"]
