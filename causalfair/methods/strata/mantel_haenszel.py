"""The tests that regulators name for a decision in strata, from statsmodels."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from causalfair.core.arrays import FloatArray
from causalfair.core.inference import Estimate, Unit
from causalfair.methods.scales import exponentiated
from causalfair.methods.strata.pooling import ONE_SIDED_ODDS, Pool, chi_square

_TESTS = ("mantel_haenszel", "standard_deviations", "breslow_day")
_LEAST_EXPECTED = 5  # Mantel and Fleiss's (1980) bound for the chi-square, and the usual one for a cell
_SHARE_WELL_FILLED = 0.8  # of the cells, by Cochran's rule
_NEAR_ONE = 1e-6  # statsmodels' Breslow-Day divides by one minus the odds ratio


def pooled_decision(pool: Pool, *, favourable: bool) -> list[Estimate]:
    """`pooled_gap`, `odds_ratio`, the tests, and the `shortfall` of favourable decisions at each stratum's own rate."""
    gap, label = pool.mean_gaps(is_rate=True)[0], pool.label
    if not gap.defined:
        return [Estimate.undefined(name, label, gap.note) for name in (gap.term, "odds_ratio", *_TESTS, "shortfall")]
    tables = pool.two_by_two()
    surplus = float(np.sum(tables[0, 0] - _expected(tables)[0, 0]))
    shortfall = Estimate.exact("shortfall", label, -surplus if favourable else surplus)
    # A stratum in which everyone got one answer says nothing of odds.
    tables = tables[:, :, tables.sum(axis=0).min(axis=0) > 0]
    if pool.table.weights is not None or pool.table.clusters is not None:
        lack = "it needs a plain sample: the p-value of pooled_gap allows for weights and clusters"
        terms = [gap, pool.odds_ratio(), *(Estimate.undefined(name, label, lack) for name in _TESTS)]
    elif tables.size == 0:
        lack = "no stratum has both answers"
        terms = [gap, *(Estimate.undefined(name, label, lack) for name in ("odds_ratio", *_TESTS))]
    else:
        terms = _classical_terms(gap, tables, surplus)
    return [replace(term, extra={"count": pool.count}) for term in (*terms, shortfall)]


def _expected(tables: FloatArray) -> FloatArray:
    return np.asarray(tables.sum(axis=1, keepdims=True) * tables.sum(axis=0, keepdims=True) / tables.sum(axis=(0, 1)))


def _classical_terms(gap: Estimate, tables: FloatArray, surplus: float) -> list[Estimate]:
    from statsmodels.stats.contingency_tables import StratifiedTable

    stratified, label = StratifiedTable(tables), gap.group
    test = chi_square("mantel_haenszel", label, float(stratified.test_null_odds(correction=False).statistic), 1)
    deviations = replace(test, term="standard_deviations", value=math.copysign(math.sqrt(test.value), surplus))
    gap = _tested(gap, max(test.p_value, _sparse_test(tables)))
    (a, b), (c, d) = tables
    if not (a @ d > 0 and b @ c > 0):
        odds_ratio, evenness = (
            Estimate.undefined(name, label, ONE_SIDED_ODDS) for name in ("odds_ratio", "breslow_day")
        )
        return [gap, odds_ratio, test, deviations, evenness]
    logarithm = Estimate(
        "", label, float(stratified.logodds_pooled), float(stratified.logodds_pooled_se), test=test.test
    )
    evenness = Estimate.undefined("breslow_day", label, "only one stratum has both answers")
    if len(a) > 1:
        if abs(logarithm.value) < _NEAR_ONE / 10:
            stratified = StratifiedTable(np.array([[a * (1 + _NEAR_ONE), b], [c, d]]))
        is_sparse = np.mean(_expected(tables) >= _LEAST_EXPECTED) < _SHARE_WELL_FILLED
        note = "the strata are too small for this test to be trusted" if is_sparse else ""
        evenness = chi_square("breslow_day", label, float(stratified.test_equal_odds().statistic), len(a) - 1, note)
    return [gap, exponentiated(logarithm, "odds_ratio", Unit.RATIO), test, deviations, evenness]


def _tested(gap: Estimate, p_value: float) -> Estimate:
    """The gap with this test, and an interval that excludes zero just when the test does, so that it has its power."""

    def limits(alpha: float) -> tuple[float, float]:
        low, high = gap.interval(alpha)
        if p_value >= alpha:
            return min(low, 0), max(high, 0)
        if low > 0 or high < 0:
            return low, high
        # Miettinen's test-based limit.
        near = gap.value * (1 - float(special.ndtri(alpha / 2) / special.ndtri(p_value / 2)))
        return (near, high) if gap.value > 0 else (low, near)

    return replace(gap, limits=limits, test=p_value)


def _sparse_test(tables: FloatArray) -> float:
    """A p-value for so few events that the chi-square would accuse too readily, and 0 if there are enough.

    Given the margins, the focal group's yeses are a sum of independent trials. This takes the tail of the binomial
    distribution that has their mean and variance.
    """
    (a, b), (c, d) = tables
    expected, sizes = _expected(tables), tables.sum(axis=(0, 1))
    surplus = float(np.sum(a - expected[0, 0]))
    # Counted from the fewest yeses that the margins allow, and from the most.
    above, below = float(np.minimum(a, d).sum()), float(np.minimum(b, c).sum())
    mean, count = min((above - surplus, above), (below + surplus, below))
    if mean >= _LEAST_EXPECTED:
        return 0.0
    variance = float(np.sum(expected[0, 0] * expected[1, 1] / (sizes - 1)))
    trials = max(mean**2 / (mean - variance), count)
    at_least = special.betainc(count, trials - count + 1, mean / trials) if count > 0 else 1.0
    at_most = special.betainc(trials - count, count + 1, 1 - mean / trials) if count < trials else 1.0
    return float(min(2 * at_least, 2 * at_most, 1))
