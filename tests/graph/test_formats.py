"""Text, files, networkx and pgmpy."""

import pickle

import networkx as nx
import pandas as pd
import pyarrow as pa
import pytest

from causalfair.core.errors import GraphError
from causalfair.core.limits import MAX_GRAPH_NODES
from causalfair.inputs.graph import CausalGraph, as_graph

FULL = CausalGraph(
    'dag {\r\nbb="0,0,1,1";\r\n"Código postal" [adjusted,latent,pos="0.5,-1"];\r\nrace [exposure]; y [outcome]\r\n'
    'hired [selected]; alone\r\nrace -> "Código postal" -> y [beta=-.3];; y <-> race [pos="1,2"]; hired <- y;\r\n};'
)


def test_roles_positions_and_attributes_are_kept():
    assert FULL.latent == FULL.adjusted == ("Código postal",)
    assert (FULL.selection, FULL.observed) == (("hired",), ("alone", "race", "y"))
    assert FULL.positions == {"Código postal": (0.5, -1)}
    assert '"Código postal" -> y [beta="-.3"]' in FULL.to_dagitty()


@pytest.mark.parametrize(
    "convert", [CausalGraph.to_dagitty, CausalGraph.to_dot, CausalGraph.to_networkx, CausalGraph.to_pgmpy]
)
def test_round_trip(convert):
    assert CausalGraph(convert(FULL)) == FULL


def test_pgmpy_sees_the_latents():
    dag = FULL.to_pgmpy()
    assert dag.latents == {"Código postal", "U(race,y)"}
    assert set(dag.successors("U(race,y)")) == {"race", "y"}
    assert dag.get_role("selected") == ["hired"]


def test_pgmpy_graphs():
    from pgmpy.base import ADMG, PDAG
    from pgmpy.models import DiscreteBayesianNetwork

    assert CausalGraph(DiscreteBayesianNetwork([("u", "a"), ("u", "b")], latents={"u"})).latent == ("u",)
    mixed = CausalGraph(ADMG(directed_ebunch=[("a", "b")], bidirected_ebunch=[("a", "b"), ("b", "c")]))
    assert mixed == CausalGraph("a -> b; a <-> b <-> c")
    with pytest.raises(GraphError, match="undirected"):
        CausalGraph(PDAG(directed_ebunch=[("a", "b")], undirected_ebunch=[("b", "c")]))


def test_pairs_tables_and_numbered_nodes():
    chain = CausalGraph("0 -> 1 -> 2")
    assert CausalGraph([(1, 2), (0, 1)]) == CausalGraph(nx.path_graph(3, nx.DiGraph)) == chain
    assert CausalGraph(pd.DataFrame({"from": [0, 1], "to": [1, 2]})) == chain
    assert chain.d_separated(0, 2, [1])


def test_dot():
    graph = CausalGraph("""/* pay */ strict digraph "Pay gap" { rankdir=LR; node [shape=box]
        subgraph cluster_0 { label=<<b>work</b>>; job -> pay }  // comment
        sex -> {job; pay}; skill [observed="no"]; job -> skill [dir=back]
        { edge [dir=both]; sex -> hours } hours -> pay }""")
    assert set(graph.edges) == {
        ("job", "pay"),
        ("sex", "job"),
        ("sex", "pay"),
        ("skill", "job"),
        ("hours", "pay"),
    }
    assert (graph.bidirected, graph.latent) == ((("hours", "sex"),), ("skill",))


@pytest.mark.parametrize(
    "text",
    [
        "from,to\nâge,credit score\ncredit score,loan\n",
        "Cause;Effect\r\n\r\nâge ; credit score\r\n;\r\ncredit score;loan",
        "# a comment -- with [marks]\nâge\tcredit score\ncredit score\tloan\n",
        'âge "credit score"\n"credit score"   loan\n',
        'âge -> "credit score"\r"credit score" -> loan',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files(tmp_path, text, encoding):
    (tmp_path / "graph.txt").write_bytes(text.encode(encoding))
    assert CausalGraph.read(tmp_path / "graph.txt").edges == (
        ("credit score", "loan"),
        ("âge", "credit score"),
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a -> b\nb -> c\nc -> a", "cycle, closed on line 3: a -> b -> c -> a"),
        ([("a", "b"), ("b", "a")], "cycle: a -> b -> a"),
        ("a -> b\nb -> b", "cycle on line 2"),
        ("a -> b\nb -- c", "b -- c on line 2, column 3 is undirected"),
        ("digraph { a -> b [dir=none] }", "undirected"),
        ("pag { a @-> b }", "undirected"),
        ("mag { a -> b }", "declares a mag"),
        ("a -> b\nb => c", "line 2, column 4"),
        ("a --> b", "line 1, column 3"),
        ("a -> b, c", "line 1, column 7"),
        ('a -> "b', "line 1, column 6"),
        ("dag { a -> b", "ends too early"),
        ("u [latnet]", r"Did you mean \[latent\]"),
        ("a -> u [latent]", "only a node can be"),
        ("", "empty"),
        ("dag { }", "empty"),
        ('"" -> a', "blank name"),
        ("graphs/pay.dag", "CausalGraph.read"),
        ("{" * 5000 + "a" + "}" * 5000, "nested too deeply"),
        (["ab"], "not a pair"),
        ([("a", None)], "not a pair"),
        (None, "cannot be made from"),
        ({"a": ["b"]}, "cannot be made from"),
        (pa.table({"from": ["a", "c"], "to": ["b", "d"]}), "Only a pandas table"),
        (nx.path_graph(2), "undirected"),
        (nx.DiGraph([(1, "1")]), "same name"),
        ([(node, node + 1) for node in range(MAX_GRAPH_NODES)], "more than 10,000 nodes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(source, message):
    with pytest.raises(GraphError, match=message):
        CausalGraph(source)


def test_bad_files(tmp_path):
    with pytest.raises(GraphError, match=r"absent\.dag"):
        CausalGraph.read(tmp_path / "absent.dag")
    (tmp_path / "three.csv").write_text("a,b\nb,c,d\n")
    with pytest.raises(GraphError, match="Line 2"):
        CausalGraph.read(tmp_path / "three.csv")


def test_a_graph_is_a_value():
    graph = CausalGraph("a -> b")
    assert CausalGraph(graph, latent="a").latent == ("a",)
    assert graph.latent == ()
    assert as_graph(graph) is graph
    assert len({graph, as_graph("b <- a"), pickle.loads(pickle.dumps(graph))}) == 1
    with pytest.raises(AttributeError):
        graph.latent = ("a",)


CHAIN = CausalGraph("race -> school -> score")
OTHER_TOOLS = {
    "learnt.dot": "digraph { 1 [label=race]; 2 [label=school]; 3 [label=score]; edge [dir=both]\n"
    "1 -> 2 [arrowtail=none, arrowhead=normal]; 3 -> 2 [arrowtail=normal, arrowhead=none] }",
    "drawn.dot": "digraph { race -> school -> score; score -> race [style=invis] }",
    "tetrad.txt": "Graph Nodes:\r\nrace;school;score\r\n\r\nGraph Edges:\r\n1. race --> school dd nl\r\n"
    "2. school --> score\r\n\r\nGraph Attributes:\r\nScore: 1.5\r\n",
    "reversed.csv": "to,from\nschool,race\nscore,school\n",
    "network.gml": "\n".join(nx.generate_gml(nx.DiGraph(CHAIN.edges))),
    "network.bif": "network x {\n}\n"
    + "".join(f"variable {name} {{\n type discrete [ 2 ] {{ a, b }};\n}}\n" for name in CHAIN.nodes)
    + "probability ( race ) {\n table 0.5, 0.5;\n}\n"
    + "".join(f"probability ( {b} | {a} ) {{\n (a) 0.1, 0.9;\n (b) 0.4, 0.6;\n}}\n" for a, b in CHAIN.edges),
}


@pytest.mark.parametrize("name", OTHER_TOOLS)
def test_files_of_other_tools(tmp_path, name):
    (tmp_path / name).write_bytes(OTHER_TOOLS[name].encode())
    assert CausalGraph.read(tmp_path / name) == CHAIN


def test_headings_settings_and_roles_are_not_misread():
    assert CausalGraph(pd.DataFrame({"to": ["school", "score"], "from": ["race", "school"]})) == CHAIN
    assert CausalGraph('dag { graph [bb="0,0,1,1"]; race -> school -> score }').nodes == CHAIN.nodes
    assert CausalGraph("a -> o\no-> b").edges == (("a", "o"), ("o", "b"))
    assert CausalGraph('digraph { race [label="Race of pupil"]; race -> score }').nodes == ("race", "score")
    assert CausalGraph(CHAIN.to_pgmpy().with_role("adjustment", ["school"])).adjusted == ("school",)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.dag", "race o-> school", "race o-> school .* circle"),
        ("g.dag", "race o-o school", "circle"),
        ("g.dag", "race <-o school", "circle"),
        ("g.dot", "digraph { a -> b [dir=both, arrowtail=odot] }", "a -> b .* circle"),
        ("g.dot", "digraph { a -> b [arrowhead=none] }", "undirected"),
        ("g.dot", "digraph { 0 [label=a]; 1 [label=a]; 0 -> 1 }", "Two nodes are labelled 'a'"),
        ("g.txt", "Graph Nodes:\na;b\n\nGraph Edges:\n1. a --- b\n", "'a --- b' leaves its direction open"),
        ("g.gml", "\n".join(nx.generate_gml(nx.Graph([("a", "b")]))), "undirected"),
        ("g.gml", "graph [ node [", "as GML"),
        ("g.bif", "no network here", "empty|as BIF"),
    ],
)
def test_what_is_no_cause_is_refused_by_name(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(GraphError, match=message):
        CausalGraph.read(tmp_path / name)
