import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression
from statsmodels.stats.contingency_tables import Table2x2

import causalfair as cf
from tests.helpers import REFERENCE, covers, reference, row, value

BERKELEY = "gender -> department -> admitted; gender -> admitted"
TRIANGLE = "a -> m -> y; a -> y"


def berkeley(graph=BERKELEY, **options):
    roles = {"protected": "gender", "outcome": "admitted", "focal": "Female", "reference": "Male", "counts": "count"}
    return cf.path_effects(cf.load_dataset("berkeley"), graph=graph, **roles | options)


def effects(data, graph=TRIANGLE, **options):
    return cf.path_effects(data, graph=graph, **{"protected": "a", "outcome": "y", "focal": 1} | options)


def draw(rows=8000, seed=0, **nodes):
    """A fair coin `a`, and each node as its expression plus standard normal noise."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.integers(0, 2, rows)})
    for node, expression in nodes.items():
        data[node] = data.eval(expression) + rng.normal(size=rows)
    return data


def test_berkeley_worked_values():
    result = berkeley(resolving=["department"])
    expected = {
        "total": (-0.141645, 0.0144),
        "direct": (0.070969, 0.025),
        "indirect": (-0.212615, 0.022),
        "direct_at_focal": (0.001088, 0.016),
        "indirect_at_reference": (-0.142733, 0.011),
        "unfair": (0.070969, 0.025),
        "spurious": (0, 0),
    }
    for term, (estimate, error) in expected.items():
        assert value(result, term) == pytest.approx(estimate, abs=1e-6)
        # The published errors have two digits, and lack our allowance for small cells.
        assert row(result, term)["std_error"] == pytest.approx(error, rel=0.04)
    assert "Male group is worse off" in result.reasons["path_specific_fairness"]
    assert any("Simpson" in remark for remark in result.remarks)


def test_berkeleys_direct_effect_comes_from_department_a():
    strata = berkeley().by("department").tidy().set_index("stratum")
    assert strata.loc["A", "estimate"] == pytest.approx(89 / 108 - 512 / 825)
    assert list(strata.index[strata["p_value"] < 0.05]) == ["A"]


def test_hidden_qualifications_leave_only_the_total_and_the_instrumental_inequality():
    graph = BERKELEY + "; department <- skill -> admitted; skill [latent]"
    with pytest.raises(cf.NotIdentifiedError, match=r"district \{department, admitted\}"):
        berkeley(graph)
    total = berkeley(graph, resolving=[])
    assert value(total, "unfair") == pytest.approx(-0.141645, abs=1e-6)
    assert np.isnan(value(total, "direct")) and total.verdicts["direct_effect"] == "not_estimable"
    roles = {"protected": "gender", "mediators": "department", "outcome": "admitted", "counts": "count"}
    test = cf.instrumental_inequality(cf.load_dataset("berkeley"), **roles)
    assert value(test, "instrumental_inequality") == pytest.approx(0.3232, abs=5e-5)
    assert test.verdicts["direct_effect"] == "inconclusive"
    copied = pd.DataFrame({"gender": [0, 1], "department": 0, "admitted": [0, 1], "count": 50})
    assert cf.instrumental_inequality(copied, **roles).verdicts["direct_effect"] == "violated"


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        ("a -> m -> y; m -> w -> y", {"resolving": "w"}, "'m' is a recanting witness.*starts a -> m.*'interventional'"),
        ("a -> m -> w -> y; w -> v -> y", {"unfair": ["a -> m -> w -> y"]}, "'w' is a recanting witness"),
        ("a -> y; a -> s <- u -> y; u [latent]; s [selected]", {}, "y <- u -> s"),
        ("a -> y; a <-> y", {}, "not identified.*a <-> y"),
        ("a -> m -> y; a <-> y", {"resolving": []}, "is identified.*no estimator"),
        ("w -> m -> a -> y; w <-> a; w <-> y", {}, "is identified.*no estimator"),
    ],
)
def test_a_refusal_names_its_cause(graph, options, message):
    with pytest.raises(cf.NotIdentifiedError, match=message):
        effects(draw(50, m="a", w="m", v="w", y="a"), graph, **options)


@pytest.mark.parametrize(
    ("nodes", "graph", "truth"),
    [
        ({"m": "2 * a", "y": "a + 3 * m"}, TRIANGLE, {"direct": 1, "indirect": 6}),
        (
            {"m": "2 * a", "n": "3 * a", "y": "a + m + n"},
            "a -> {m n} -> y; a -> y",
            {"direct": 1, "via_m": 2, "via_n": 3},
        ),
        ({"m": "a", "y": "a * m"}, TRIANGLE, {"direct": 0, "direct_at_focal": 1}),
    ],
)
def test_known_effects(nodes, graph, truth):
    result = effects(draw(20_000, **nodes), graph)
    assert {term: value(result, term) for term in truth} == pytest.approx(truth, abs=0.2)
    assert all(covers(result, term, expected) for term, expected in truth.items())


def test_weak_overlap_is_reported_and_none_is_refused():
    assert any("Overlap is weak" in remark for remark in effects(draw(m="3 * a", y="a + m")).remarks)
    apart = effects(draw(m="0", y="a").assign(m=lambda data: data["m"] % 1 + 5 * data["a"]))
    assert np.isnan(value(apart, "direct")) and covers(apart, "total", 1)
    assert apart.verdicts["direct_effect"] == "not_estimable"


def test_an_unsupported_term_names_the_version_or_target_that_is_supported():
    data = draw(m="0", y="a").assign(m=lambda data: np.where(data["a"], "x", np.where(data["m"] > 0, "x", "z")))
    assert "support direct_at_focal" in row(effects(data), "direct")["note"]
    assert "target='focal'" in row(effects(data, "m -> a -> y; m -> y"), "total")["note"]
    assert covers(effects(data, "m -> a -> y; m -> y", target="focal"), "total", 1)


@pytest.mark.parametrize("interactions", [False, True])
def test_r_mediation(interactions):
    found = reference("mediation_linear.json")
    case, data = found["cases"][interactions], pd.read_csv(REFERENCE / found["input"])
    graph = "t -> m -> y; t -> y; {z1 z2} -> {m y}"
    linear = effects(data, graph, protected="t", method="linear", interactions=interactions)
    terms = {
        "direct": "z0",
        "direct_at_focal": "z1",
        "indirect": "d1",
        "indirect_at_reference": "d0",
        "total": "tau.coef",
    }
    flexible = effects(data, graph, protected="t")
    for term, name in terms.items():
        # With an interaction, R's direct effects hold the mean of simulated errors of the mediator.
        simulated = interactions and not term.startswith("indirect")
        assert value(linear, term) == pytest.approx(case[name], abs=1e-3 if simulated else 1e-6)
        assert value(flexible, term) == pytest.approx(case[name], abs=row(flexible, term)["std_error"])
    assert list(row(linear, "direct")[["ci_low", "ci_high"]]) == pytest.approx(case["z0.ci"], abs=0.02)


def test_a_linear_model_settles_a_witness_and_gives_oaxaca_blinder():
    data = draw(m="2 * a", w="0.5 * m", y="a + 3 * m + 4 * w")
    result = effects(data, TRIANGLE + "; m -> w -> y", resolving="w", method="linear")
    assert covers(result, "unfair", 7) and covers(result, "a -> m -> w -> y", 4)
    listed = effects(data, TRIANGLE + "; m -> w -> y", unfair=["a -> y", "a -> m -> y"], method="linear")
    assert value(listed, "unfair") == pytest.approx(value(result, "unfair"))
    by_edge = effects(data, TRIANGLE + "; m -> w -> y", unfair=["a -> m", "a -> m -> y"], method="linear")
    assert value(by_edge, "unfair") == pytest.approx(value(result, "indirect"))
    assert [value(result, "mean_focal"), value(result, "mean_reference")] == pytest.approx(
        data.groupby("a")["y"].mean()[::-1].tolist(), abs=1e-3
    )
    focal = data[data["a"] == 1]
    unexplained = (focal["y"] - smf.ols("y ~ m + w", data[data["a"] == 0]).fit().predict(focal)).mean()
    assert value(result, "unexplained") == pytest.approx(unexplained)


def test_compas_agrees_with_faircause():
    data = cf.load_dataset("compas")
    mediators = "{juv_fel_count juv_misd_count juv_other_count priors_count c_charge_degree}"
    graph = f"{{age sex}} -> race -> {mediators} -> two_year_recid; race -> two_year_recid; "
    graph += f"{{age sex}} -> {mediators}; {{age sex}} -> two_year_recid"
    others = sorted(set(data["race"]) - {"Caucasian"})
    roles = {"protected": "race", "outcome": "two_year_recid", "focal": others, "reference": "Caucasian"}
    result = effects(data, graph, target="reference", by_mediator=False, **roles)
    assert value(result, "observed_gap") == pytest.approx(0.086, abs=1e-3)
    assert covers(result, "direct", 0.0) and covers(result, "indirect", 0.05) and covers(result, "spurious", 0.04)


def test_a_fitted_model_as_the_outcome():
    data = draw(m="a", y="5 * a + m")
    model = LinearRegression().fit(data[["m"]], 2 * data["m"])
    result = effects(data, outcome=model)
    assert value(result, "direct") == 0 and covers(result, "indirect", 2)
    assert value(effects(data, outcome=lambda table: table["m"] + 3 * table["a"]), "direct") == pytest.approx(
        3, abs=0.01
    )


def test_a_forgotten_arrow_does_not_prove_fairness():
    right = effects(draw(m="a", y="m"), "a -> m -> y", tolerance=0.15)
    assert right.verdicts["direct_effect"] == "satisfied" and "assumes" in right.reasons["direct_effect"]
    wrong = effects(draw(m="a", y="m + a"), "a -> m -> y")
    assert wrong.verdicts["direct_effect"] == "inconclusive" and "a -> y" in wrong.reasons["direct_effect"]


def test_outcomes_known_only_past_a_mediator_are_not_estimable():
    data = draw(m="a", y="m").assign(y=lambda data: data["y"].where(data["m"] > 0))
    assert effects(data).verdicts["direct_effect"] == "not_estimable"
    at_random = draw(m="a", y="m").assign(y=lambda data: data["y"].where(data.index % 4 > 0))
    assert covers(effects(at_random), "indirect", 1) and effects(at_random).rows.excluded == {"blank y": 2000}


def test_clusters_widen_and_weights_reweigh():
    data = draw(2000, m="a", y="a + m")
    copies = pd.concat([data] * 4).reset_index(names="person")
    once, clustered = (
        row(result, "direct")["std_error"] for result in (effects(data), effects(copies, cluster="person"))
    )
    assert clustered == pytest.approx(once, rel=0.25)
    table = cf.load_dataset("berkeley")
    weighted = cf.path_effects(
        table, graph=BERKELEY, protected="gender", outcome="admitted", weights="count", focal="Female"
    )
    assert value(weighted, "direct") == pytest.approx(0.070969, abs=1e-6)


def test_intersections_and_sensitivity():
    data = draw(b="0", m="a", y="a + m").assign(b=lambda data: data["b"] > 0)
    result = effects(data, "{a b} -> {m y}; m -> y", protected=["a", "b"], focal=None, reference=(0, False))
    assert covers(result, "direct", 1, (1, True)) and covers(result, "direct", 0, (0, True))
    strong, weak = (value(result.sensitivity(), "direct_robustness", group) for group in ((1, True), (0, True)))
    assert strong > 0.3 > 0.05 > weak


def test_many_paths_and_many_confounders_are_answered():
    layers = [f"{{l{index} r{index}}}" for index in range(25)]
    graph = cf.CausalGraph(" -> ".join(["a", *layers, "y"]) + "; a -> y")
    data = draw(300, **{node: "0" for node in graph.nodes if node not in "ay"}, y="a")
    assert covers(effects(data, graph, resolving=["l0", "r0"]), "unfair", 1)
    assert covers(effects(data, graph, unfair="a -> l0", by_mediator=False), "unfair", 0)
    with pytest.raises(cf.NotIdentifiedError, match="witness"):
        effects(data, graph, resolving="l12")
    confounders = " ".join(node for node in graph.nodes[1:41])
    assert covers(effects(data, f"{{{confounders}}} -> {{a y}}; a -> y"), "total", 1)


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_berkeleys_ratios_have_the_textbook_intervals(method):
    result, table = berkeley(method=method), Table2x2([[557, 1278], [1198, 1493]])
    for term, estimate, interval in (
        ("total_ratio", table.riskratio, table.riskratio_confint()),
        ("total_odds_ratio", table.oddsratio, table.oddsratio_confint()),
    ):
        assert list(row(result, term)[["estimate", "ci_low", "ci_high"]]) == pytest.approx(
            [estimate, *interval], abs=2e-3
        )
    assert value(result, "direct_ratio") * value(result, "indirect_ratio") == pytest.approx(table.riskratio)
    assert value(result, "mean_focal") == pytest.approx(557 / 1835)


def test_a_mediator_named_like_a_ratio_stays_in_the_headline():
    data = cf.load_dataset("berkeley").rename(columns={"department": "debt_ratio"})
    graph = BERKELEY.replace("department", "debt_ratio")
    result = effects(data, graph, protected="gender", outcome="admitted", focal="Female", counts="count")
    assert [term for term in result.headline()["term"] if term.endswith("ratio")] == ["via_debt_ratio"]


def test_an_edge_that_starts_no_path_to_the_outcome_is_refused():
    with pytest.raises(cf.GraphError, match="first edge"):
        effects(draw(50, m="a", y="a"), "a -> y; a -> m", unfair="a -> m")


def test_the_waterfall_ends_at_the_observed_gap():
    result = berkeley(resolving="department")
    bars = result.plot().patches
    assert sum(bar.get_width() for bar in bars[:-1]) == pytest.approx(bars[-1].get_width())
    assert {"unfair paths", "fair paths"} <= {text.get_text() for text in result.plot_graph().get_legend().get_texts()}


def test_a_linear_model_does_not_split_what_the_data_cannot():
    rng = np.random.default_rng(0)
    a, z = rng.integers(0, 2, 200), rng.normal(size=200)
    table = pd.DataFrame({"a": a, "m": 2.5 * a, "z": z, "twin": 2 * z, "y": a + z + rng.normal(size=200)})
    options = {"protected": "a", "outcome": "y", "method": "linear", "focal": 1}
    assert np.isnan(value(cf.path_effects(table, graph="a -> m -> y; a -> y", **options), "direct"))
    assert covers(cf.path_effects(table, graph="{z twin} -> {a y}; a -> y", **options), "direct", 1)
