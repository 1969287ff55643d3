import numpy as np
import pytest
from scipy import stats

import causalfair as cf
from tests.helpers import value

WORKED = cf.CoateLoury(stats.beta(2, 1), stats.beta(1, 2), stats.uniform(0.1, 0.5))


def test_table_two():
    model = cf.Phelps.from_signals(
        {"men": 0.5, "women": 0.5},
        qualified={"men": [0.2, 0.8], "women": [0.4, 0.6]},
        unqualified={"men": [0.8, 0.2], "women": [0.6, 0.4]},
        loss=-2,
    )
    assert model.threshold == pytest.approx(2 / 3)
    assert list(model.posteriors()[1]) == pytest.approx([0.8, 0.6])
    assert model.optimal_rule().to_numpy().tolist() == [[0, 1], [0, 0]]
    assert model.evaluate(model.optimal_rule()).verdicts["positive_predictive_parity"] == "not_estimable"


def test_rates_follow_their_closed_forms():
    result = cf.Phelps({"a": 0.5, "b": 0.5}, {"a": 0.5, "b": 0.8}).evaluate({"a": 0.2, "b": 0.8})
    assert [value(result, term, "a") for term in ("tpr", "fpr")] == pytest.approx([0.6, 0.1])
    assert [value(result, "ppv", group) for group in "ab"] == pytest.approx([0.8571] * 2, abs=1e-4)
    assert result.verdicts["positive_predictive_parity"] == "satisfied"


def test_full_predictive_parity_with_unequal_base_rates():
    model = cf.Phelps([0.4, 0.6], 0.5)
    rule = model.fair_rule("predictive_parity")
    assert list(rule["middle"]) == pytest.approx([0.23795, 0.76205], abs=1e-5)
    assert [value(model.evaluate(rule), term, 0) for term in ("ppv", "npv")] == pytest.approx([0.7762] * 2, abs=1e-4)


def test_unequal_precision_allows_equalized_odds_only_outside_the_middle_family():
    model = cf.Phelps([0.5, 0.5], [0.5, 0.8])
    assert model.fair_rule("equalized_odds") is None
    assert model.fairness_costs("any")["cost"]["equalized_odds"] == pytest.approx(0.075)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("family", ["middle", "any"])
def test_fair_rules_are_fair_and_beat_a_grid_of_fair_ones(seed, family):
    rng = np.random.default_rng(seed)
    base, precision = rng.uniform(0.2, 0.8, 2), rng.uniform(0.2, 0.8, 2 if seed % 2 else 1)
    base[1] = base[min(seed, 1)]
    model = cf.Phelps(base, precision, loss=-rng.uniform(0.5, 2))
    d, p, true = np.linspace(0, 1, 1_501), base[:, None], np.broadcast_to(precision, 2)[:, None]
    tp, fp = p * (true + d * (1 - true)), (1 - p) * d * (1 - true)
    rates = {
        "demographic_parity": [tp + fp],
        "equal_opportunity": [tp / p],
        "positive_predictive_parity": [tp / (tp + fp)],
    }
    rates["negative_predictive_parity"] = [(1 - p - fp) / (1 - tp - fp)]
    rates["predictive_parity"] = rates["positive_predictive_parity"] + rates["negative_predictive_parity"]
    payoffs = np.add.outer(*(tp + model.loss * fp)) / 2
    for criterion, equal in rates.items():
        fair = np.all([np.abs(np.subtract.outer(*rate)) < 1e-4 for rate in equal], axis=0)
        rule = model.fair_rule(criterion, family)
        assert rule is not None or not fair.any()
        if rule is not None:
            assert model.evaluate(rule, tolerance=1e-6).verdicts[criterion] == "satisfied"
            assert model.payoff(rule) >= payoffs[fair].max(initial=-9) - 2e-3


def test_a_simulated_table_converges_to_the_model_and_gives_it_back():
    model = cf.Phelps({"a": 0.3, "b": 0.6}, {"a": 0.5, "b": 0.7}, shares={"a": 1, "b": 2})
    table = model.simulate(200_000, 0.4)
    audited = cf.group_metrics(table, protected="group", prediction="hired", outcome="qualified")
    for term in ("selection_rate_gap", "tpr_gap", "fpr_gap", "ppv_gap", "npv_gap"):
        assert value(audited, term) == pytest.approx(value(model.evaluate(0.4), term), abs=0.01)
    fitted = cf.Phelps.from_data(table, protected="group", signal="signal", outcome="qualified")
    np.testing.assert_allclose(fitted.posteriors(), model.posteriors(), atol=0.01)


def test_the_worked_equilibria():
    found = WORKED.equilibria()
    assert list(found["share"]) == pytest.approx([0, 0.07396, 0.67604], abs=1e-5)
    assert list(found["threshold"]) == pytest.approx(list(1 - found["share"]))
    assert list(found["stable"]) == [True, False, True]
    assert len(WORKED.plot().lines) == 4


def test_blindness_can_lift_or_sink_both_groups():
    for shares, reached in (([1, 1], 0.67604), ([1, 19], 0)):
        pairs = WORKED.discriminatory_pairs(shares)
        assert len(pairs) == 3
        assert list(pairs["blind_share"][pairs["stable"]]) == pytest.approx([reached], abs=1e-5)


def test_two_equilibria_a_hair_apart_are_both_found():
    # The response is 4p(1 - p) - 2c, which touches the diagonal at c = 9/32.
    found = cf.CoateLoury(stats.beta(2, 1), stats.beta(1, 2), stats.uniform(9 / 32 - 1e-9, 0.5)).equilibria()
    assert list(found["share"]) == pytest.approx([0, 0.375 - 5e-10**0.5, 0.375 + 5e-10**0.5], abs=1e-7)


def test_demographic_parity_can_patronise():
    model, sizes = cf.CoateLoury(stats.norm(2), stats.norm(), stats.uniform(0.3, 0.4)), np.array([0.9, 0.1])
    found = model.constrained_equilibria("demographic_parity", sizes)
    assert found["patronising"].any()
    assert not model.constrained_equilibria("equalized_odds", sizes)["patronising"].any()
    grid = np.linspace(-5, 7, 24_001)[::-1]
    for row in found[found["patronising"]].itertuples():
        beliefs, thresholds = np.array([[row.share_0], [row.share_1]]), np.array([row.threshold_0, row.threshold_1])
        good, bad = beliefs * stats.norm(2).sf(grid), (1 - beliefs) * stats.norm().sf(grid)
        rates = np.linspace(0, 1, 20_001)
        profit = sum(size * np.interp(rates, g + b, g - b) for size, g, b in zip(sizes, good, bad, strict=True))
        best = [np.interp(rates[profit.argmax()], curve, grid) for curve in good + bad]
        assert best == pytest.approx(thresholds, abs=0.01)


def test_simulated_workers_confirm_the_beliefs():
    beliefs = dict(zip("ab", WORKED.equilibria()["share"][1:], strict=True))
    shares = WORKED.simulate(100_000, beliefs).groupby("group")["qualified"].mean()
    assert shares.to_dict() == pytest.approx(beliefs, abs=0.01)


@pytest.mark.parametrize("qualified", [stats.norm(1, 3), stats.norm(-1)])
def test_signals_without_a_threshold_rule_are_refused(qualified):
    with pytest.raises(cf.DataError, match="monotone"):
        cf.CoateLoury(qualified, stats.norm(), stats.uniform())
