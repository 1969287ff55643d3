import numpy as np
import pytest

import causalfair as cf
from tests.discrete_models import DiscreteModel


def effects_of(seed, hidden, selected):
    """Our terms and the true ones, for a random model, target and labelling of the first edges."""
    model, rng = DiscreteModel.random(seed, hidden, selected), np.random.default_rng(seed)
    graph, target = model.graph, ("all", "focal", "reference")[seed % 3]
    every = set(graph.children("a"))
    unfair = {child for child in sorted(every) if rng.random() < 0.5}
    paths = [path for path in graph.directed_paths("a", "y") if path.nodes[1] in unfair]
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
    graph = cf.CausalGraph("a -> w -> m -> y; w -> y; a -> y; a -> m")
    for seed in range(5):
        rng = np.random.default_rng(seed)
        parents = {node: list(graph.parents(node)) for node in graph.nodes}
        chances = {node: rng.uniform(0.1, 0.9, [2] * len(parents[node])) for node in parents}
        model = DiscreteModel(list(graph.topological_order), parents, chances, [], [])
        result = cf.path_effects(
            model.table(), graph=graph, protected="a", outcome="y", focal=1, counts="n", resolving="m", method="bounds"
        )
        mediator = chances["m"][0]  # sees the reference group, and the witness's reference value
        given = np.array([[(1 - m, m) @ chances["y"][1, :, unfair] for m in mediator] for unfair in (0, 1)])
        (at_reference, at_focal), ends = chances["w"], []
        for both in (max(at_focal + at_reference - 1, 0), min(at_focal, at_reference)):
            joint = np.array([[1 - at_focal - at_reference + both, at_reference - both], [at_focal - both, both]])
            ends.append((joint * given).sum() - model.mean((), "all"))
        ours = result.tidy().set_index("term")["estimate"]
        assert [ours["unfair_low"], ours["unfair_high"]] == pytest.approx(sorted(ends), abs=1e-7)
