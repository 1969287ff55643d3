import numpy as np
import pytest

import causalfair as cf
from tests.discrete_models import DiscreteModel
from tests.helpers import row, value


def effects_of(seed, hidden, selected):
    """Our terms and the true ones, for a random model, target and labelling of the first edges."""
    model, rng = DiscreteModel.random(seed, hidden, selected), np.random.default_rng(seed)
    graph, target = model.graph, ("all", "focal", "reference")[seed % 3]
    every = set(graph.children("a"))
    unfair = {child for child in sorted(every) if rng.random() < 0.5}
    paths = [path.nodes for path in graph.directed_paths("a", "y") if path.nodes[1] in unfair]
    if seed % 2:
        paths = [path[:2] for path in paths]  # a first edge stands for its paths
    sets = {"total": (every, ()), "direct": ({"y"}, ()), "indirect": (every, {"y"})}
    sets |= {"direct_at_focal": (every, every - {"y"}), "indirect_at_reference": (every - {"y"}, ())}
    sets |= {"unfair": (unfair, ()), "fair": (every, unfair), "unfair_at_focal": (every, every - unfair)}
    truth = {term: model.mean(one, target) - model.mean(other, target) for term, (one, other) in sets.items()}
    options = {"protected": "a", "outcome": "y", "focal": 1, "counts": "n", "target": target}
    result = cf.path_effects(model.table(), graph=graph, unfair=paths, **options)
    return result.tidy().set_index("term")["estimate"], truth


@pytest.mark.parametrize("seed", range(40))
def test_nothing_is_refused_without_hidden_nodes_selection_or_a_witness(seed):
    ours, truth = effects_of(seed, False, False)
    assert dict(ours[list(truth)]) == pytest.approx(truth, abs=1e-7)
    assert ours.filter(like="via_").sum() == pytest.approx(truth["indirect"], abs=1e-7)
    assert ours["spurious"] == pytest.approx(ours["observed_gap"] - truth["total"], abs=1e-7)


@pytest.mark.parametrize(("hidden", "selected"), [(True, False), (False, True), (True, True)])
def test_every_number_returned_is_the_truth(hidden, selected):
    answered = refused = 0
    for seed in range(60):
        try:
            ours, truth = effects_of(seed, hidden, selected)
        except cf.NotIdentifiedError:
            refused += 1
            continue
        given = ours[list(truth)].dropna()
        assert dict(given) == pytest.approx({term: truth[term] for term in given.index}, abs=1e-7), seed
        answered += bool(given.abs().max() > 1e-3)
    assert min(answered, refused) >= 5


def test_bounds_hold_the_truth_under_the_extreme_couplings():
    for seed in range(5):
        model = DiscreteModel.of("a -> w -> m -> y; w -> y; a -> y; a -> m", seed)
        graph, chances = model.graph, model.chances
        result = cf.path_effects(
            model.table(), graph=graph, protected="a", outcome="y", focal=1, counts="n", resolving="m", method="bounds"
        )
        mediator = chances["m"][0]  # sees the reference group, and the witness's reference value
        given = np.array([[(1 - m, m) @ chances["y"][1, :, unfair] for m in mediator] for unfair in (0, 1)])
        (at_reference, at_focal), ends = chances["w"], []
        for both in (max(at_focal + at_reference - 1, 0), min(at_focal, at_reference)):
            joint = np.array([[1 - at_focal - at_reference + both, at_reference - both], [at_focal - both, both]])
            ends.append((joint * given).sum() - model.mean((), "all"))
        ours = row(result, "unfair")
        assert [ours["bound_low"], ours["bound_high"]] == pytest.approx(sorted(ends), abs=1e-7)
        assert np.isnan(ours["estimate"]) and ours["ci_low"] <= min(ends) <= max(ends) <= ours["ci_high"]
        nearest = max(min(ends), -max(ends))
        assert nearest <= 0.02 or result.verdicts["path_specific_fairness"] == "violated"


@pytest.mark.parametrize("seed", range(12))
def test_means_and_ratios_are_those_of_the_model(seed):
    model, target = DiscreteModel.random(seed, False, False), ("all", "focal", "reference")[seed % 3]
    every = set(model.graph.children("a"))
    options = {"protected": "a", "outcome": "y", "focal": 1, "counts": "n", "target": target}
    result = cf.path_effects(model.table(), graph=model.graph, **options)
    focal, direct, reference = (model.mean(children, target) for children in (every, {"y"}, ()))
    truth = {"mean_focal": focal, "mean_reference": reference}
    for term, (top, bottom) in {
        "total": (focal, reference),
        "direct": (direct, reference),
        "indirect": (focal, direct),
    }.items():
        truth |= {f"{term}_ratio": top / bottom, f"{term}_odds_ratio": top / (1 - top) * (1 - bottom) / bottom}
    assert {term: value(result, term) for term in truth} == pytest.approx(truth, abs=1e-6)
    assert not set(truth) & set(result.headline()["term"])
