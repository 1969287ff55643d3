"""Effects under selection: for the people in the data, and by weights for the population."""

from itertools import chain, combinations

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from tests.discrete_models import DiscreteModel
from tests.helpers import covers, row, value

ROLES = {"protected": "a", "outcome": "y", "focal": 1}
BY_MEDIATOR = "a -> m -> y; a -> y; z -> {m y}; {m z} -> s; s [selected]"


def true_effects(model, unfair, monotone):
    every = set(model.graph.children("a")) & {"y", *model.graph.ancestors("y")}
    sets = {"direct": ({"y"}, 0), "direct_at_focal": ({"y"}, 1), "unfair": (unfair, 0), "unfair_at_focal": (unfair, 1)}
    sets |= {"indirect": (every - {"y"}, 1), "indirect_at_reference": (every - {"y"}, 0), "fair": (every - unfair, 1)}
    sets |= {"total of reference": (every, 0), "total of focal": (every, 1)}
    truth = {
        f"{term}_among_selected": (1 - 2 * group) * model.change_among_selected(changed, group, monotone=monotone)
        for term, (changed, group) in sets.items()
    }
    share = model.joint().eval("a * p").sum()
    parts = [truth.pop(f"total of {group}_among_selected") for group in ("focal", "reference")]
    return truth | {"total_among_selected": share * parts[0] + (1 - share) * parts[1]}


def adjusted_gaps(model):
    """The gap among the reference group's people, for every set of columns that could be held equal."""
    table = model.table().assign(everyone=0, yes=lambda table: table["y"] * table["n"])
    names = [node for node in model.graph.observed if node not in "ay"]
    for held in chain.from_iterable(combinations(names, size) for size in range(len(names) + 1)):
        cells = table.groupby(["a", "everyone", *held])[["yes", "n"]].sum()
        rates = cells["yes"] / cells["n"]
        yield np.average(rates.loc[1] - rates.loc[0], weights=cells["n"].loc[0])


@pytest.mark.parametrize("hidden", [False, True])
def test_each_effect_among_the_selected_is_the_truth_and_each_refusal_is_needed(hidden):
    answered, refused = set(), 0
    for seed in range(70):
        model, rng = DiscreteModel.random(seed, hidden, True), np.random.default_rng(seed)
        graph = model.graph
        unfair = {path.nodes[1] for path in graph.directed_paths("a", "y") if rng.random() < 0.4}
        edges = [("a", child) for child in sorted(unfair)]
        try:
            result = cf.path_effects(model.table(), graph=graph, unfair=edges, counts="n", **ROLES)
            ours = result.tidy().set_index("term")["estimate"].dropna()
        except cf.NotIdentifiedError:
            ours = pd.Series()
        for monotone in (False, True) if any(term.endswith("selected") for term in ours.index) else ():
            truth = {term: size for term, size in true_effects(model, unfair, monotone).items() if term in ours}
            assert dict(ours[list(truth)]) == pytest.approx(truth, abs=1e-7), seed
            answered |= set(truth)
        if "y" in graph.children("a") and not {"direct", "direct_among_selected"} & set(ours.index):
            refused += 1
            truths = [model.change_among_selected({"y"}, 0, monotone=monotone) for monotone in (False, True)]
            assert min(abs(gap - truths[0]) for gap in adjusted_gaps(model)) > 1e-7, seed
            # Where the outcome causes selection, two models with the same data have different effects.
            assert "y" not in graph.parents("s") or abs(truths[0] - truths[1]) > 1e-7, seed
    assert refused >= 5 and {"direct_among_selected", "unfair_at_focal_among_selected"} <= answered


@pytest.mark.parametrize(
    ("graph", "identified"),
    [
        (
            "a -> m -> y; a -> y; y <- u -> s",
            "total direct direct_at_focal indirect indirect_at_reference unfair unfair_at_focal fair",
        ),
        ("a -> {m w y}; w -> {m y s}; m -> y; z -> {s y}; u", "direct direct_at_focal unfair unfair_at_focal"),
        ("a -> m -> y; a -> y; m <- u -> s; y <- v -> s; v [latent]", "total"),
    ],
)
def test_terms_are_given_one_by_one(graph, identified):
    model = DiscreteModel.of(f"{graph}; u [latent]; s [selected]", 0)
    result = cf.path_effects(model.table(), graph=model.graph, unfair="a -> m", counts="n", **ROLES)
    ours = {term: size for term, size in result.tidy()[["term", "estimate"]].to_numpy() if term.endswith("selected")}
    assert set(ours) == {f"{term}_among_selected" for term in identified.split()}
    assert ours == pytest.approx({term: true_effects(model, {"m"}, False)[term] for term in ours}, abs=1e-7)
    assert np.isnan(value(result, "total")) and np.isnan(value(result, "mean_focal"))


def population(rows=12_000, floor=0.1):
    """The direct effect is 1 + z, so 1 in the population, and the total effect 2 more."""
    rng = np.random.default_rng(0)
    a, z = rng.integers(0, 2, rows), rng.normal(size=rows)
    m = a + 0.5 * z + rng.normal(size=rows)
    chance = floor + (1 - floor) * expit(m + z - 1)
    y = a * (1 + z) + 2 * m + z + rng.normal(size=rows)
    return pd.DataFrame({"a": a, "z": z, "m": m, "y": y, "s": (rng.random(rows) < chance) * 1, "w": 1 / chance})


def test_the_direct_verdict_says_whom_it_describes_and_follow_ups_work():
    data = population().query("s == 1").drop(columns="s")
    result = cf.path_effects(data, graph=BY_MEDIATOR, **ROLES)
    truth = 1 + data.groupby("a")["z"].mean()
    assert covers(result, "direct_among_selected", truth[0])
    assert covers(result, "direct_at_focal_among_selected", truth[1])
    assert dict(result.verdicts) == {"direct_effect": "violated", "indirect_effect": "not_estimable"}
    assert "for people like the 0 group in the data" in result.reasons["direct_effect"]
    assert list(result.headline()["term"])[:2] == ["observed_gap", "total"] and len(result.headline()) == 4
    assert result.by("z").tidy()["estimate"].is_monotonic_increasing
    assert result.sensitivity().tidy()["estimate"].max() > 0.3
    one = cf.path_effects(data, graph=BY_MEDIATOR, target="focal", **ROLES)
    assert "direct_among_selected" not in set(one.tidy()["term"])
    assert value(one, "direct_at_focal_among_selected") == value(result, "direct_at_focal_among_selected")


@pytest.mark.parametrize(("direct", "verdict"), [(0, "satisfied"), (0.4, "inconclusive")])
def test_an_assumed_zero_is_checked_among_the_selected(direct, verdict):
    data = population().query("s == 1").drop(columns="s").eval("y = y - a * (1 + z) + @direct * a")
    result = cf.path_effects(data, graph=BY_MEDIATOR.replace("a -> y; ", ""), tolerance=0.2, **ROLES)
    assert result.verdicts["direct_effect"] == verdict


@pytest.mark.parametrize("seed", range(20))
def test_weights_and_population_rows_give_the_populations_effects(seed):
    model = DiscreteModel.random(seed, False, True)
    whole, graph = model.population(), model.graph
    every = set(graph.children("a"))
    truth = {"total": whole.mean(every, "all") - whole.mean((), "all")}
    truth["direct"] = whole.mean({"y"}, "all") - whole.mean((), "all")
    table = model.table()
    weighted = table.assign(w=1 / model.factor("s", table.assign(s=1)))
    result = cf.path_effects(weighted, graph=graph, counts="n", selection_weights="w", **ROLES)
    assert {term: value(result, term) for term in truth} == pytest.approx(truth, abs=1e-7)

    rows = whole.table().merge(pd.DataFrame({"s": [0, 1]}), how="cross")
    rows = rows.assign(n=(rows["n"] * model.factor("s", rows)).round(), y=rows["y"].where(rows["s"] == 1))
    if "y" not in graph.parents("s"):
        result = cf.path_effects(rows, graph=graph, counts="n", **ROLES)
        assert {term: value(result, term) for term in truth} == pytest.approx(truth, abs=1e-7)
    elif "y" in graph.descendants("a") and "y" in graph.children("a"):
        with pytest.raises(cf.NotIdentifiedError, match=r"selection_weights=.*reach the selection node"):
            cf.path_effects(rows, graph=graph, counts="n", **ROLES)


def test_learnt_weights_need_everyone_to_have_a_chance():
    data = population().assign(y=lambda data: data["y"].where(data["s"] == 1))
    result = cf.path_effects(data, graph=BY_MEDIATOR, by_mediator=False, **ROLES)
    assert covers(result, "direct", 1) and covers(result, "total", 3) and row(result, "total")["std_error"] < 0.15
    assert result.rows.excluded == {"not selected (s)": (data["s"] == 0).sum()}
    cut_off = population().assign(s=lambda data: (data["m"] > 0) * 1, y=lambda data: data["y"].where(data["m"] > 0))
    result = cf.path_effects(cut_off, graph=BY_MEDIATOR, **ROLES)
    assert np.isnan(value(result, "total")) and any("nobody like them" in note for note in result.notes)
    assert value(result, "direct_among_selected") > 1


@pytest.mark.parametrize(
    ("change", "name", "message"),
    [
        (lambda data: data.assign(w=1 / data["w"]), "w", "1 over that chance"),
        (lambda data: data.assign(w=data["w"].mask(data["z"] > 1)), "w", "never blank"),
        (lambda data: data.assign(w=data["w"] * (data["z"] > 1)), "w", "above 0"),
        (lambda data: data, "ww", "ww"),
        (lambda data: data, "z", "no node"),
        (lambda data: population(200), "w", "whole population"),
    ],
)
def test_bad_selection_weights_are_refused(change, name, message):
    with pytest.raises(cf.DataError, match=message):
        cf.path_effects(change(population(200).query("s == 1")), graph=BY_MEDIATOR, selection_weights=name, **ROLES)


def test_no_weights_undo_a_selection_that_has_effects():
    data = population(200).query("s == 1")
    with pytest.raises(cf.NotIdentifiedError, match="itself changes y"):
        cf.path_effects(data, graph=f"{BY_MEDIATOR}; s -> y", selection_weights="w", **ROLES)


def test_an_audit_reads_the_weights_from_its_file(tmp_path):
    model = DiscreteModel.of(BY_MEDIATOR, 0)
    table = model.table()
    table.assign(w=1 / model.factor("s", table.assign(s=1))).to_csv(tmp_path / "rows.csv", index=False)
    spec = {**ROLES, "graph": BY_MEDIATOR, "counts": "n", "only": "path_effects"}
    audit = cf.audit(spec | {"path_effects": {"selection_weights": "w"}}, tmp_path / "rows.csv")
    assert value(audit.results["path_effects"], "mean_reference") == pytest.approx(model.population().mean((), "all"))


def applicants(rows=20_000, shares=(0.5, 0.5)):
    """The outcome follows the mediator alone."""
    rng = np.random.default_rng(0)
    a = rng.choice(len(shares), rows, p=shares)
    m = (rng.random(rows) < 0.3 + 0.3 * (a == 1)) * 1
    s, y = ((rng.random(rows) < 0.2 + 0.6 * m) * 1 for _ in range(2))
    return pd.DataFrame({"a": a, "m": m, "s": s, "y": y})


ON_MEDIATOR = "a -> m -> y; a -> y; {a m} -> s; s [selected]"


@pytest.mark.parametrize("known", [0.01, 0.5])
def test_a_column_that_some_of_the_unselected_have_is_still_unknown_for_them(known):
    data = applicants()
    is_known = (data["s"] == 1) | (data.index < known * len(data))
    result = cf.path_effects(data.assign(m=data["m"].where(is_known)), graph=ON_MEDIATOR, **ROLES)
    assert covers(result, "direct_among_selected", 0) and np.isnan(value(result, "direct"))
    result = cf.path_effects(data.assign(y=data["y"].where(is_known)), graph=ON_MEDIATOR, **ROLES)
    assert covers(result, "total", 0.18)


@pytest.mark.parametrize("left_out", ["a == 2", "a == 2 and m == 0"])
def test_a_small_group_that_selection_leaves_out_is_refused_and_not_forgotten(left_out):
    data = applicants(shares=(0.5, 0.485, 0.015))
    data["s"] = data["s"].mask(data.eval(left_out), 0)
    data["y"] = data["y"].where(data["s"] == 1)
    result = cf.path_effects(data, graph=ON_MEDIATOR, protected="a", outcome="y", reference=0, tolerance=0.1)
    assert dict(result.group_verdicts["direct_effect"]) == {1: "satisfied", 2: "not_estimable"}
    totals = result.tidy().query("term == 'total'").set_index("group")
    assert np.isnan(totals["estimate"][2]) and "nobody like them among the selected" in totals["note"][2]


def test_weights_for_one_selection_do_not_undo_another_whose_column_is_constant():
    data = applicants().query("s == 1")
    data = data.assign(t=np.arange(len(data)) % 2).eval("y = y.where(t == 1)", engine="python")
    result = cf.path_effects(data, graph=f"{ON_MEDIATOR}; m -> t; t [selected]", **ROLES)
    assert np.isnan(value(result, "total")) and covers(result, "direct_among_selected", 0)
