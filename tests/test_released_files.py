"""What earlier releases read and wrote still opens whole. Each folder of `released` was made with that release."""

import json
from pathlib import Path

import pytest

import causalfair as cf

each_release = pytest.mark.parametrize(
    "folder", sorted((Path(__file__).parent / "released").iterdir()), ids=lambda folder: folder.name
)


def rates(result):
    return {row["group"]: row["estimate"] for row in result["estimates"] if row["term"] == "selection_rate"}


@each_release
def test_a_spec_runs_and_its_json_keeps_every_key(folder):
    before = json.loads((folder / "results.json").read_text(encoding="utf-8"))
    now = cf.audit(folder / "audit.toml").to_dict()
    assert now.keys() >= before.keys()
    assert [now[key] for key in ("version", "spec", "graph")] == [before[key] for key in ("version", "spec", "graph")]
    assert now["results"].keys() >= before["results"].keys()
    for name, result in before["results"].items():
        assert {key: type(now["results"][name][key]) for key in result} == {key: type(result[key]) for key in result}
        assert now["results"][name]["rows"].keys() >= result["rows"].keys()
        assert now["results"][name]["estimates"][0].keys() >= result["estimates"][0].keys()
    assert rates(now["results"]["group_metrics"]) == pytest.approx(rates(before["results"]["group_metrics"]))


@each_release
def test_the_spec_inside_a_json_result_repeats_its_audit(folder, monkeypatch):
    monkeypatch.chdir(folder)
    before = json.loads(Path("results.json").read_text(encoding="utf-8"))
    audit = cf.audit(before["spec"] | {"graph": before["graph"], "only": "group_metrics"})
    assert rates(audit.results["group_metrics"].to_dict()) == pytest.approx(rates(before["results"]["group_metrics"]))


@each_release
def test_a_drafted_spec_runs(folder):
    assert cf.audit(folder / "drafted.toml").results["group_metrics"].rows.used == 32


@each_release
def test_graph_text_keeps_every_node_role_and_attribute(folder):
    graph = cf.CausalGraph.read(folder / "graph.dag")
    assert graph.to_dagitty() == (folder / "graph.dag").read_text(encoding="utf-8")
    assert cf.CausalGraph.read(folder / "graph.dot") == graph
    assert (graph.latent, graph.selection, graph.bidirected) == (("âge réel",), ("seen",), (("hired", "region"),))
    assert {"7", "graph"} < set(graph.nodes)
