"""Graphs from roles, discovered, repaired and compared, against known truths."""

from itertools import combinations, product
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import causalfair as cf
from benchmarks.calibration.networks import curved
from causalfair.cli import main
from causalfair.core.public import parameters
from causalfair.inputs.graph import layout
from causalfair.inputs.graph.orientations import orientations
from causalfair.inputs.graph.variations import with_tiers
from causalfair.methods.dependence import questioning
from causalfair.workflows.graphs import comparison
from tests.helpers import expand, value

ROLES = {"protected": "a", "outcome": "y", "focal": 1, "reference": 0}
TRUE = "z -> {m y}; a -> m -> y; a -> y"


def exact(people=40_000, **chances):
    """Yes/no columns in their exact proportions. Each chance is a function of the earlier columns."""
    table = pd.DataFrame(product([0, 1], repeat=len(chances)), columns=list(chances))
    shares = [np.where(table[name], chance(table), 1 - chance(table)) for name, chance in chances.items()]
    return table.assign(n=np.round(people * np.prod(shares, axis=0)))


def half(rows):
    return 0.5


def mediated(direct=0.15, people=40_000):
    return exact(
        people,
        z=half,
        a=half,
        m=lambda t: 0.2 + 0.3 * t.a + 0.3 * t.z,
        y=lambda t: 0.1 + direct * t.a + 0.3 * t.m + 0.2 * t.z,
    )


def chain():
    return exact(a=half, b=lambda t: 0.2 + 0.6 * t.a, c=lambda t: 0.2 + 0.6 * t.b)


def test_roles_make_the_standard_model_in_any_order_and_survive_a_file():
    graph = cf.CausalGraph.from_roles("a", "y", "z", ["m", "w"])
    assert set(graph.edges) == {*product("az", "mwy"), *product("mw", "y")}
    assert (graph.bidirected, graph.unordered) == ((("a", "z"), ("m", "w")), (("m", "w"),))
    assert graph == cf.CausalGraph.from_roles("a", "y", tiers=["z", "a", ["w", "m"], "y"]) == cf.CausalGraph(str(graph))
    assert ("w", "m") in cf.CausalGraph.from_roles("a", "y", mediators=[["w"], ["m"]]).edges
    assert graph.implied_independencies() == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: cf.CausalGraph.from_roles("a", "y", "z", ["z"]), "'z' is both a confounder and a mediator"),
        (lambda t: cf.CausalGraph.from_roles("a", "y", tiers=["z", "m"]), "No tier holds 'a'"),
        (lambda t: cf.CausalGraph.from_roles("a", "y", tiers=["a", "y", "m"]), "alone in the last tier"),
        (lambda t: cf.discover_graph(t, ["a", "m", "y"], counts="n"), "No tier holds 'z'.*ignore="),
        (lambda t: cf.discover_graph(t, [["a", "z"], ["m", "z"], "y"], counts="n"), "'z' is in tier 1 and in tier 2"),
        (lambda t: cf.discover_graph(t, ["a", "z", "m", "yy"], counts="n"), "'yy', which is no column"),
        (lambda t: cf.discover_graph(t, "a,z"), "lists of columns"),
        (lambda t: cf.discover_graph(t.assign(z=1), list("zamy"), counts="n"), "'z' has only one value"),
        (lambda t: cf.discover_graph(t, [[f"x{each}" for each in range(51)]]), "discovery takes 50"),
        (lambda t: cf.repair_graph(t, "a -> q"), "'q' has no column"),
        (lambda t: cf.repair_graph(t, TRUE, list("azym")), "m -> y runs from tier 4 back to tier 3"),
        (lambda t: cf.repair_graph(t, TRUE, list("amy")), "No tier holds 'z'"),
        (lambda t: cf.compare_graphs(t, [TRUE, "a -> q -> y"], **ROLES), "'q' has no column"),
        (lambda t: cf.compare_graphs(t, [], **ROLES), "is empty"),
        (lambda t: cf.compare_graphs(t, [TRUE], unfair="a -> z -> y", **ROLES), "edge a -> z"),
        (lambda t: cf.audit({**ROLES, "graph": TRUE, "mediators": "m"}, t), "mediators= cannot be used"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(cf.CausalFairError, match=message):
        call(mediated())


def test_too_many_graphs_or_fits_are_refused_before_any_fit(monkeypatch):
    monkeypatch.setattr(comparison, "path_effects", None)
    for limit, message in (("MAX_GRAPH_FITS", "fits, and the limit is 2"), ("MAX_GRAPHS", "over 2 graphs")):
        monkeypatch.setattr(comparison, limit, 2)
        with pytest.raises(cf.DataError, match=message):
            cf.compare_graphs(mediated(), TRUE, counts="n", **ROLES)


def test_orientations_are_all_the_acyclic_ones():
    links = [*combinations("abcd", 2)][1:]
    every = (frozenset(way) for way in product(*((link, link[::-1]) for link in links)))
    acyclic = {way | {("a", "b")} for way in every if nx.is_directed_acyclic_graph(nx.DiGraph([*way, ("a", "b")]))}
    found = list(orientations([("a", "b")], links))
    assert len(found) == 12 and set(found) == acyclic


def test_a_chain_is_left_unoriented_and_a_collider_is_not():
    found = cf.discover_graph(chain(), [list("abc")], counts="n")
    assert not found.edges["oriented"].any() and len(found.graph.unoriented) == 2
    assert {graph.edges for graph in found.graphs} == {
        cf.CausalGraph(text).edges for text in ("a -> b -> c", "a <- b <- c", "a <- b -> c")
    }
    assert cf.discover_graph(chain(), ["a", ["b", "c"]], counts="n").edges["oriented"].all()
    collider = exact(a=half, c=half, b=lambda t: 0.1 + 0.4 * t.a + 0.4 * t.c)
    found = cf.discover_graph(collider, [list("abc")], counts="n")
    assert (found.graph.edges, found.graph.unoriented) == ((("a", "b"), ("c", "b")), ())


def test_curved_mixed_data_give_their_graph_back_with_or_without_a_preview(monkeypatch):
    network = curved(2, nodes=8)
    found = cf.discover_graph(network.table, network.tiers)
    assert network.wrong(set(found.graph.edges) - set(found.graph.unoriented), found.graph.unoriented) == 0
    monkeypatch.setattr(questioning, "_PREVIEW_CELLS", 1_000)
    assert cf.discover_graph(network.table, network.tiers).graph == found.graph


def test_counts_and_row_order_change_nothing():
    table, tiers = mediated(people=1_500), [["a", "z"], "m", "y"]
    shuffled = expand(table).sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(
        cf.discover_graph(table, tiers, counts="n").edges, cf.discover_graph(shuffled, tiers).edges
    )


def test_an_arrow_dropped_for_lack_of_rows_is_marked_and_a_weak_one_is_unstable():
    def found(people):
        return cf.discover_graph(mediated(0.1, people), [["a", "z"], "m", "y"], counts="n")

    assert found(400).dropped.set_index(["source", "target"]).loc[("a", "y"), "for_lack_of_rows"]
    assert found(40_000).dropped[["source", "target", "for_lack_of_rows"]].to_numpy().tolist() == [["a", "z", False]]
    assert found(1_500).edges.set_index(["source", "target"]).loc[("a", "y"), "stability"] < 0.8
    assert (found(40_000).edges["stability"] == 1).all()


def test_an_arrow_that_cannot_be_tested_is_kept():
    found = cf.discover_graph(chain().drop(columns="n"), list("abc"))  # eight people, in whom nothing is related
    assert len(found.edges) == 3 and found.edges["stability"].isna().all()
    assert "Kept without a test" in str(found)


def test_no_pass_rests_on_an_arrow_that_discovery_dropped():
    """The confounder's arrow is too weak to show, and hides a direct effect of twice the tolerance."""
    table = exact(4_000_000, z=half, a=lambda t: 0.1 + 0.8 * t.z, y=lambda t: 0.5 + 0.04 * t.a - 0.05 * t.z)
    graph = cf.discover_graph(table, list("zay"), counts="n").graph
    assert graph.edges == (("z", "a"),)
    assert cf.path_effects(table, graph="z -> a -> y", counts="n", **ROLES).verdicts["direct_effect"] == "satisfied"
    for text in (str(graph), str(graph.with_edges([("a", "y")]))):
        audit = cf.audit({**ROLES, "graph": text, "counts": "n", "only": "path_effects"}, table)
        assert audit.verdicts["path_effects.direct_effect"] == "inconclusive"
    assert "discovery dropped" in audit.results["path_effects"].reasons["direct_effect"]
    fair = mediated(0.0, 400_000)
    graph = cf.discover_graph(fair, [["a", "z"], "m", "y"], counts="n").graph
    assert cf.path_effects(fair, graph=graph, counts="n", **ROLES).verdicts["direct_effect"] == "satisfied"


def test_no_verdict_rests_on_a_guessed_direction():
    table = exact(a=half, m=lambda t: 0.2 + 0.6 * t.a, y=lambda t: 0.2 + 0.5 * t.m)
    options = {"resolving": [], "counts": "n", **ROLES}
    drawn = cf.path_effects(table, graph="a -> m; {a m} -> y", **options)
    guessed = cf.path_effects(table, graph="a -> m [unoriented]; {a m} -> y", **options)
    assert [each.verdicts["path_specific_fairness"] for each in (drawn, guessed)] == ["violated", "inconclusive"]
    assert guessed.group_verdicts["path_specific_fairness"] == {1: "inconclusive"}
    assert "direction of a - m" in guessed.reasons["path_specific_fairness"]


def test_repair_restores_two_arrows_and_leaves_a_true_graph_alone():
    network = curved(2, nodes=8)
    true = cf.CausalGraph.of(network.table, network.arrows)
    repaired = cf.repair_graph(network.table, true.without_edges(network.arrows[-2:]), network.tiers)
    assert repaired.graph.edges == true.edges and (repaired.added["p_value"] < 1e-6).all()
    assert cf.check_markov(network.table, repaired.graph).verdicts["markov"] != "violated"
    assert cf.repair_graph(network.table, true, network.tiers).graph == true


def test_repair_says_what_else_would_fit():
    def added(graph, tiers=None):
        rows = cf.repair_graph(chain(), graph, tiers, counts="n").added
        return rows[["source", "target", "oriented", "hidden_cause"]].to_numpy().tolist()

    # b <-> c would make b a collider, which leaves a and c independent. a <-> b changes no statement.
    assert added("a -> b; c") == [["b", "c", True, False]]
    assert added("a; b -> c") == [["a", "b", False, True]]
    assert added("a; b -> c", list("bac")) == [["b", "a", True, True]]


def test_each_single_change_gives_what_path_effects_gives_from_fewer_fits():
    table = two_mediators()
    compared = cf.compare_graphs(table, "a -> {m w y}; {z m} -> w -> y", counts="n", **ROLES)
    assert compared.settings["fits"] < len(compared.graphs)
    assert {"m -> w reversed", "m -> y added", "w -> y as a hidden cause"} <= set(compared.by_graph["change"])
    directs = []
    for graph, shared in zip(compared.graphs, compared.results, strict=True):
        try:
            own = cf.path_effects(table, graph=graph, by_mediator=False, counts="n", **ROLES)
        except cf.NotIdentifiedError:
            assert shared.verdicts["direct_effect"] == "not_estimable"
            continue
        np.testing.assert_allclose(shared.tidy()["estimate"], own.headline()["estimate"], atol=1e-9)
        assert shared.verdicts == own.verdicts
        directs.append(value(own, "direct"))
    bounds = compared.tidy().set_index("term").loc["direct", ["bound_low", "bound_high"]]
    assert list(bounds) == pytest.approx([np.nanmin(directs), np.nanmax(directs)])
    assert compared.verdicts["direct_effect"] == "inconclusive"


def test_the_deciding_arrow_is_named_and_agreement_stands():
    table = exact(z=half, a=lambda t: 0.2 + 0.6 * t.z, m=half, y=lambda t: 0.2 + 0.5 * t.z).assign(n=lambda t: 9 * t.n)
    graphs = ["z -> a -> y; m", "z -> a -> y <- m", "z -> a; {z a m} -> y"]
    compared = cf.compare_graphs(table, graphs, counts="n", **ROLES)
    assert compared.verdicts["direct_effect"] == "inconclusive"
    assert compared.deciding.iloc[0].tolist() == ["direct_effect", "z -> y added", "satisfied"]
    assert cf.compare_graphs(table, graphs[:2], counts="n", **ROLES).verdicts["direct_effect"] == "violated"


def test_graphs_that_agree_on_an_effect_but_not_its_sign_are_told_apart():
    graphs = [f"gender -> {{department admitted}}; department {link} admitted" for link in ("->", "<->")]
    berkeley = cf.load_dataset("berkeley")
    compared = cf.compare_graphs(berkeley, graphs, protected="gender", outcome="admitted", counts="count")
    direct = compared.tidy().set_index("term").loc["direct"]
    assert [direct["bound_low"], direct["bound_high"]] == pytest.approx([-0.141645, 0.070969], abs=1e-6)
    assert "who is worse off depends on the graph" in compared.remarks[0]


def test_an_audit_offers_a_repair_and_says_whether_its_finding_survives():
    spec = {**ROLES, "counts": "n", "skip": "check_faithfulness"}
    assert not {"repair_graph", "compare_graphs"} & cf.audit({**spec, "graph": TRUE}, mediated()).results.keys()
    spec |= {"graph": "z -> m; a -> m -> y; a -> y", "repair_graph": {"tiers": [["a", "z"], ["m"], ["y"]]}}
    audit = cf.audit(spec | {"path_effects": {"resolving": ["m"]}}, mediated())
    offered = audit.to_dict()["results"]["repair_graph"]["settings"]["graph"]
    assert cf.CausalGraph(offered).edges == cf.CausalGraph(TRUE).edges
    assert audit.verdicts["compare_graphs.path_specific_fairness"] == "violated"
    assert "z -&gt; y" in audit.to_html()


def two_mediators():
    return exact(
        400_000,
        z=half,
        a=lambda t: 0.3 + 0.4 * t.z,
        m=lambda t: 0.3 + 0.4 * t.a,
        w=lambda t: 0.2 + 0.3 * t.a + 0.2 * t.m + 0.2 * t.z,
        y=lambda t: 0.1 + 0.15 * t.a + 0.3 * t.w + 0.1 * t.z,
    )


def test_roles_give_only_the_terms_that_need_no_order():
    def effects(mediators, **options):
        return cf.path_effects(two_mediators(), confounders="z", mediators=mediators, counts="n", **ROLES | options)

    unordered = effects(["w", "m"], resolving=["m", "w"])
    assert [value(unordered, term) for term in ("direct", "indirect", "unfair")] == pytest.approx(
        [0.15, 0.3 * (0.3 + 0.2 * 0.4), 0.15], abs=1e-3
    )
    assert not unordered.tidy()["term"].str.startswith("via_").any()
    assert value(effects([["m"], ["w"]], resolving="m"), "fair") == pytest.approx(0.3 * 0.2 * 0.4, abs=1e-3)
    for options in ({"resolving": "m"}, {"resolving": "m", "method": "interventional"}, {"unfair": "a -> w"}):
        with pytest.raises(cf.NotIdentifiedError, match="whether m causes w"):
            effects(["m", "w"], **options)
    assert value(effects(["m", "w"], outcome=lambda rows: rows["m"]), "indirect") == pytest.approx(0.4, abs=1e-3)
    with pytest.raises(cf.DataError, match="confounders= cannot be used"):
        effects(None, graph=TRUE)


def test_a_comparison_takes_every_keyword_of_path_effects():
    assert parameters(cf.path_effects).keys() - parameters(cf.compare_graphs).keys() == {
        "graph",
        "confounders",
        "mediators",
        "by_mediator",
    }


def test_roles_stand_in_for_an_audits_graph():
    audit = cf.audit({**ROLES, "counts": "n", "confounders": "z", "mediators": ["m"]}, mediated())
    assert value(audit.results["path_effects"], "direct") == pytest.approx(0.15, abs=1e-3)
    assert "check_faithfulness" not in audit.results
    own = {**ROLES, "counts": "n", "only": "path_effects", "graph": "a -> y", "path_effects": {"mediators": ["m", "z"]}}
    assert value(cf.audit(own, mediated()).results["path_effects"], "indirect") == pytest.approx(0.09, abs=1e-3)


def test_the_command_writes_a_graph_and_a_picture_and_replaces_nothing_unasked(tmp_path, monkeypatch, capsys):
    def status(*words):
        with pytest.raises(SystemExit) as ending:
            main(["graph", "people.csv", "--counts", "n", *words])
        return ending.value.code or 0

    monkeypatch.chdir(tmp_path)
    mediated().to_csv("people.csv", index=False)
    assert status("--tiers", "a,z; m", "--tiers", "y") == 0
    assert cf.CausalGraph.read("discovered.dag").edges == cf.CausalGraph(TRUE).edges
    assert status("--tiers", "a,z; m; y") == 2 and "already exists" in capsys.readouterr().err
    assert status("--tiers", "a; m; y", "--save", "x.dag") == 2 and "--ignore" in capsys.readouterr().err
    assert status("--repair", "z -> m; a -> m -> y; a -> y") == 0
    assert ("z", "y") in cf.CausalGraph.read("repaired.dag").edges
    assert ">added" in Path("repaired.svg").read_text(encoding="utf-8")


def test_tiers_are_drawn_as_columns_with_a_key():
    ax = cf.CausalGraph.from_roles("a", "y", "z", ["m", "w"]).plot()
    across = {text.get_text(): text.get_position()[0] for text in ax.texts}
    assert across["a"] == across["z"] < across["m"] == across["w"] < across["y"]
    assert {"cause", "hidden common cause", "direction unknown"} <= {text.get_text() for text in ax.get_legend().texts}


def test_no_violation_rests_on_an_arrow_that_discovery_dropped():
    """The group has no effect. Its confounder's arrow into the outcome is too weak to show."""
    table = exact(4_000_000, z=half, a=lambda t: 0.1 + 0.8 * t.z, y=lambda t: 0.5 + 0.06 * t.z)
    for tiers in (list("zay"), [["a", "z"], "y"]):
        graph = cf.discover_graph(table, tiers, counts="n", tolerance=0.04).graph
        graph = graph.without_edges([("z", "y")]).with_edges([("a", "y")])
        assert cf.path_effects(table, graph=graph.edges, counts="n", **ROLES).verdicts["direct_effect"] == "violated"
        for form in (graph, graph.to_networkx()):
            assert cf.path_effects(table, graph=form, counts="n", **ROLES).verdicts["direct_effect"] == "inconclusive"
        compared = cf.compare_graphs(table, [graph], counts="n", **ROLES)
        assert compared.verdicts["direct_effect"] == "inconclusive"


def test_a_violation_that_a_dropped_arrow_would_turn_round_does_not_stand():
    table = exact(z=half, a=lambda t: 0.2 + 0.6 * t.z, y=lambda t: 0.3 - 0.1 * t.a + 0.4 * t.z)
    graph = 'dag { discovered="true"; z -> a -> y }'
    assert cf.path_effects(table, graph=graph, counts="n", **ROLES).verdicts["direct_effect"] == "inconclusive"


def shared_cause():
    """A hidden cause joins the group to z, which alone decides the outcome. With w, it looks like a -> z."""
    hidden = exact(
        u=half,
        w=half,
        a=lambda t: 0.15 + 0.7 * t.u,
        z=lambda t: 0.1 + 0.5 * t.u + 0.3 * t.w,
        y=lambda t: 0.2 + 0.5 * t.z,
    )
    return hidden.drop(columns="u")


def test_a_column_in_the_groups_tier_may_share_a_hidden_cause_with_it():
    def verdict(tiers):
        graph = cf.discover_graph(shared_cause(), tiers, counts="n").graph
        assert ("a", "z") in set(graph.edges) - set(graph.unoriented)
        effects = cf.path_effects(shared_cause(), graph=graph, resolving=[], counts="n", **ROLES)
        return effects.verdicts["path_specific_fairness"]

    assert verdict([["a", "w", "z"], "y"]) == "inconclusive"
    assert verdict([["a", "w"], "z", "y"]) == "violated"


def test_a_real_violation_stands_though_the_dropped_arrows_would_make_a_recanting_witness():
    table = exact(a=half, m=half, w=lambda t: 0.2 + 0.3 * t.a + 0.3 * t.m, y=lambda t: 0.1 + 0.2 * t.a + 0.4 * t.w)
    graph = cf.discover_graph(table, list("amwy"), counts="n").graph
    verdicts = cf.path_effects(table, graph=graph, resolving="w", counts="n", **ROLES).verdicts
    assert set(verdicts.values()) == {"violated"}
    labelled = cf.path_effects(table, graph=graph, unfair=["a -> y", "a -> w -> y"], counts="n", **ROLES)
    assert labelled.verdicts["direct_effect"] == "violated"


def test_a_model_fitted_on_a_discovered_graph_clears_no_more_than_the_graph():
    table = expand(exact(4_000, a=half, m=lambda t: 0.47 + 0.06 * t.a))
    graph = cf.discover_graph(table, list("am"), tolerance=0.2).graph
    assert not graph.edges
    for form in (graph, cf.fit_structural_model(table, graph)):
        found = cf.counterfactual_fairness(lambda rows: rows["m"], table, graph=form, protected="a", inputs=["m"])
        assert "satisfied" not in found.verdicts.values()


def test_an_audit_tries_each_reading_of_its_repair():
    spec = {**ROLES, "counts": "n", "skip": "check_faithfulness", "path_effects": {"resolving": []}}
    audit = cf.audit({**spec, "graph": "w -> z -> y <- a"}, shared_cause())
    compared = audit.results["compare_graphs"]
    assert set(compared.by_graph["change"]) == {"", "a -> z added", "a <-> z added"}
    assert (
        "a <-> z as a -> z"
        in cf.compare_graphs(shared_cause(), compared.graphs[::-1], counts="n", **ROLES).by_graph["change"].tolist()
    )
    table = exact(z=half, a=lambda t: 0.2 + 0.6 * t.z, y=lambda t: 0.2 + 0.5 * t.z)
    compared = cf.audit({**spec, "graph": "z -> y <- a"}, table).results["compare_graphs"]
    assert {"a -> z added", "z -> a added"} <= set(compared.by_graph["change"])


def test_an_arrow_that_near_copies_mask_is_restored_to_their_tier_and_not_to_a_later_one():
    for seed in range(6):
        x, *noise = np.random.default_rng(seed).normal(size=(4, 600))
        first = 0.5 * x + noise[0]
        second = first + 0.05 * noise[1]
        table = pd.DataFrame({"x": x, "b": first, "c": second, "d": second + 0.05 * noise[2]})
        graph = cf.discover_graph(table, ["x", ["b", "c"], "d"]).graph
        assert graph.children("x") and "d" not in graph.children("x")


def test_a_result_in_place_of_its_graph_is_named():
    found = cf.discover_graph(chain(), list("abc"), counts="n")
    with pytest.raises(cf.GraphError, match=r"Pass its \.graph"):
        cf.repair_graph(chain(), found, counts="n")


def test_few_arrows_between_tall_tiers_touch_another_box():
    tiers = [[f"column_{tier}{row}" for row in range(size)] for tier, size in enumerate((9, 4, 9, 3))]
    pairs = [pair for early, late in combinations(tiers, 2) for pair in product(early, late)]
    chosen = [pairs[each] for each in np.random.default_rng(0).choice(len(pairs), 35, replace=False)]
    graph = with_tiers(cf.CausalGraph.of([name for tier in tiers for name in tier], chosen), tiers)
    sizes = np.tile((1.0, 0.34), (25, 1))
    points = layout.place(graph, sizes, 6.5)
    touching = 0
    for edge in graph.edges:
        ends = [graph.nodes.index(node) for node in edge]
        arc = layout.curve(*points[ends], layout.bend(points, sizes, *ends, False), 500)
        touching += (abs(arc[:, None] - np.delete(points, ends, axis=0)) < sizes[0] / 2).all(axis=2).any()
    assert touching <= 4
