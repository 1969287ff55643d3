import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalfair as cf
from tests.discrete_models import DiscreteModel
from tests.helpers import covers, row, value


def test_the_graph_verdict_equals_enumeration():
    seen = set()
    for seed in range(80):
        model = DiscreteModel.random(seed, hidden=seed % 2 == 0, selected=True, size=4)
        result = cf.selection_analysis(model.graph, protected="a")
        for covariate, verdict in result.tidy().set_index("term")["verdict"].items():
            assert (verdict == "satisfied") == model.is_ignorable([covariate]), (seed, covariate)
        assert (result.verdicts["ignorability"] == "satisfied") == model.is_ignorable(list(result.tidy()["term"]))
        seen.add(result.case)
    assert seen == {"harmless selection", "open paths"}


@pytest.mark.parametrize(
    ("edges", "case"),
    [
        ("a -> s", "harmless selection"),
        ("z -> s", "harmless selection"),
        ("x -> s", "open paths"),
        ("a -> s <- z", "open paths"),
    ],
)
def test_the_papers_cases(edges, case):
    assert cf.selection_analysis(f"a -> x <- z; {edges}; s [selected]", protected="a").case == case


def test_paths_closure_and_what_survives():
    assert cf.selection_analysis("a -> x", protected="a").case == "no selection"
    graph = "place -> a -> p -> s; a -> y -> p; s [selected]"
    result = cf.selection_analysis(graph, protected="a", prediction="p", outcome="y")
    assert "a -> p <- noise(p)" in map(str, result.open_paths) and not result.ancestrally_closed
    survives = result.details["What survives selection"].set_index("figure")["survives"]
    assert survives["predictive values"] and not survives["true and false positive rates"]
    assert "open paths" in [text.get_text() for text in result.plot().get_legend().get_texts()]


def test_data_can_contradict_a_pass():
    data = pd.DataFrame({"a": [0, 1] * 100, "z": [0, 1] * 90 + [1, 0] * 10})
    assert cf.selection_analysis("a; z", protected="a", data=data).verdicts["ignorability"] == "inconclusive"


def bound(women, men, share, **options):
    data = pd.DataFrame({"sex": ["f", "m"], "n": [women, men]})
    return cf.selection_bound(data, protected="sex", counts="n", population_shares={"f": share}, **options)


@pytest.mark.parametrize(
    ("women", "men", "share", "expected"),
    [
        (10_771, 21_790, 0.510, 0.475),
        (10_771, 21_790, 0.509, 0.477),
        (9537, 12_254, 0.5083, 0.753),
        (310, 690, 0.5162, 0.421),
    ],
)
def test_the_papers_bounds(women, men, share, expected):
    result = bound(women, men, share)
    assert (value(result, "bound", "f"), value(result, "bound", "m")) == pytest.approx((expected, 1), abs=5e-4)
    assert result.verdicts["ignorability"] == "inconclusive"
    assert np.interp(share, *result.plot().lines[0].get_data()) == pytest.approx(expected, abs=1e-3)


def test_only_a_probability_above_the_interval_refutes():
    assert bound(310, 690, 0.5162, known_probability={"f": 0.45}).verdicts["ignorability"] == "inconclusive"
    assert bound(310, 690, 0.5162, known_probability={"f": 0.55}).verdicts["ignorability"] == "violated"
    assert bound(310, 690, 0.5162, deterministic=True).verdicts["ignorability"] == "violated"
    assert bound(495, 505, 0.5, deterministic=True).verdicts["ignorability"] == "inconclusive"


def test_several_groups_with_population_counts():
    data = pd.DataFrame({"g": list("abc"), "n": [100, 300, 100]})
    options = {"protected": "g", "counts": "n"}
    result = cf.selection_bound(data, population_shares={"a": 1000, "b": 6000, "c": 4000}, **options)
    assert list(result.tidy()["estimate"]) == pytest.approx([1, 0.5, 0.25])
    with pytest.raises(cf.DataError, match="'b', 'c'"):
        cf.selection_bound(data, population_shares={"a": 0.2}, **options)


def population(chance, rows=30_000, seed=0):
    rng = np.random.default_rng(seed)
    a, x = rng.integers(0, 2, rows), rng.normal(size=rows)
    return pd.DataFrame({"a": a, "x": x, "s": rng.random(rows) < chance(a, x)})


def selection_test(chance, **options):
    return cf.selection_test(population(chance), protected="a", selected="s", covariates="x", reference=0, **options)


def test_the_bound_test_describes_the_offending_region():
    result = selection_test(lambda a, x: a + x > 1)
    assert result.verdicts["bound"] == result.verdicts["ignorability"] == "violated"
    assert covers(result, "bound", 0.317, 0) and row(result, "selection_probability", 0)["rule"].startswith("x >= ")


def test_unequal_selectivity_needs_every_common_cause():
    def slack(a, x):
        return np.where(a, 0.3 * expit(3 * x), 0.15)

    result = selection_test(slack)
    assert result.verdicts == {"bound": "inconclusive", "equal_selectivity": "violated", "ignorability": "inconclusive"}
    assert covers(
        result, "selectivity_gap", 4 * np.mean(expit(3 * np.random.default_rng(1).normal(size=10**6)) ** 2) - 1
    )
    graph = "{a x} -> s; s [selected]"
    assert selection_test(slack, graph=graph).verdicts["ignorability"] == "violated"
    assert selection_test(slack, graph=graph + "; x <-> s").verdicts["ignorability"] == "inconclusive"


def test_a_true_null_is_never_satisfied():
    assert set(selection_test(lambda a, x: (0.4 + 0.4 * a) * expit(2 * x)).verdicts.values()) == {"inconclusive"}


def test_a_sample_and_a_weighted_survey():
    everyone = population(lambda a, x: a + x > 1, 40_000)
    survey = (
        population(lambda a, x: 0.2 + 0.6 * a, 20_000, seed=1)
        .query("s")
        .assign(w=lambda rows: 1 / (0.2 + 0.6 * rows["a"]))
    )
    options = {"survey": survey[["a", "x", "w"]], "survey_weights": "w", "sampling_fraction": everyone["s"].mean()}
    result = cf.selection_test(everyone.query("s"), protected="a", covariates="x", **options)
    assert result.verdicts["bound"] == result.verdicts["equal_selectivity"] == "violated"
    assert covers(result, "bound", 0.317, 0)


@pytest.mark.parametrize("reference", [False, True])
def test_a_small_group_that_is_learnt_worse_refutes_nothing(reference):
    rng = np.random.default_rng(0)
    a, noise = rng.random(3_000) < 0.08, rng.normal(size=(3_000, 10))
    data = pd.DataFrame(noise).add_prefix("x").assign(a=a, s=(noise > 0).sum(axis=1) > 5)
    result = cf.selection_test(data, protected="a", selected="s", covariates=list(data)[:10], reference=reference)
    assert covers(result, "selectivity_gap", 0) and result.verdicts["equal_selectivity"] == "inconclusive"
    assert abs(value(result, "selectivity_gap")) > 2 * row(result, "selectivity_gap")["std_error"]


def test_unequal_selectivity_is_still_found_in_a_small_group():
    data = population(lambda a, x: np.where(a, 0.6 * expit(3 * x), 0.3), 12_000)
    data = data[(data["a"] == 0) | (data.index % 4 == 0)]
    result = cf.selection_test(data, protected="a", selected="s", covariates="x")
    assert result.group_verdicts["equal_selectivity"] == {1: "violated"}


def test_a_tiny_group_that_is_all_selected_sets_nobodys_bound():
    data = pd.DataFrame({"a": [1] * 4 + [0] * 2_000, "x": np.linspace(-2, 2, 2_004)})
    data["s"] = (data["a"] == 1) | (data["x"] > -0.5)
    result = cf.selection_test(data, protected="a", selected="s", covariates="x")
    assert result.verdicts["bound"] == "inconclusive" and covers(result, "bound", 1, 0)


def test_a_pass_on_data_needs_enough_of_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.integers(0, 2, 20_000), "z": rng.normal(size=20_000)})
    verdicts = [cf.selection_analysis("a; z", protected="a", data=rows).verdicts for rows in (data.head(200), data)]
    assert [each["ignorability"] for each in verdicts] == ["inconclusive", "satisfied"]


def test_blank_outcomes_do_not_break_the_instrumental_inequality():
    """No direct effect, but among the rows with an outcome the statistic would be 2."""
    hidden, a = np.indices((2, 2)).reshape(2, -1)
    data = pd.DataFrame({"a": a, "d": hidden == a, "y": np.where(hidden == a, hidden, np.nan), "n": 1_000})
    result = cf.instrumental_inequality(data, protected="a", mediators="d", outcome="y", counts="n")
    assert value(result, "instrumental_inequality") == 1 and result.verdicts["direct_effect"] == "inconclusive"


def test_keywords_that_cannot_be_honoured_are_refused():
    with pytest.raises(cf.DataError, match="sampling_fraction="):
        selection_test(lambda a, x: 0.5, sampling_fraction=0.1)
    with pytest.raises(cf.DataError, match="known_probability="):
        bound(310, 690, 0.5, deterministic=True, known_probability={"f": 0.2})
    with pytest.raises(cf.DataError, match="weights="):
        cf.selection_analysis("a -> x", protected="a", weights="w")
