"""Who falls short of the regression's expectation, and the raises that close the gap."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy import optimize

from causalfair.analyses.regression.fitting import Fit, expected_at
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError

_MOST_SWEEPS = 50
_SPENT = 1 - 1e-12  # of a budget, so that the raises stay within it in whatever order they are added up
_CLOSED = 1e-10  # of the largest shortfall: lines that move less between sweeps have settled


def on_reference_terms(fit: Fit) -> FloatArray:
    """Each cell's fitted value without its group's own term. It is unknown where that term is."""
    dummies = fit.design.groups
    own_terms = np.zeros(len(dummies.names))
    for member in range(len(own_terms)):
        if member != dummies.baseline:
            is_known = fit.has(member) and not fit.separates(member)
            own_terms[member] = fit.coefficients[fit.term_of(member)] if is_known else np.nan
    return expected_at(fit.family, fit.scores - own_terms[dummies.codes])


@dataclass(frozen=True, eq=False)
class Remedy:
    """Brings each of the groups `raised` up to the group `standard`, by positions among the fit's own.

    A group has a line, and whoever is further below their expected value is lifted to it. `sign` is -1 where less is
    better, and `amounts` are what the fit's values are the logarithms of, if they are.
    """

    fit: Fit
    standard: int
    raised: Sequence[int]
    sign: float
    amounts: FloatArray | None

    def changes(self, budget: float | None) -> FloatArray:
        """Each cell's change, in the column's own units."""
        if budget is not None and not (isinstance(budget, Real) and float(budget) >= 0):
            raise DataError(f"budget={budget!r} must be a number, 0 or more, in the column's own units.")
        fit = self.fit
        expected = on_reference_terms(fit) + fit.coefficients[fit.term_of(self.standard)]
        shortfalls = np.nan_to_num(self.sign * (expected - fit.values))
        lines = self._closing_lines(shortfalls)

        def sizes(lowest_line: float) -> FloatArray:
            lifts = self._lifts(shortfalls, np.maximum(lines, lowest_line))
            return lifts if self.amounts is None else self.amounts * np.abs(np.expm1(self.sign * lifts))

        def cost(lowest_line: float) -> float:
            return float(fit.table.counts @ sizes(lowest_line))

        if budget is None or cost(-math.inf) <= budget:
            return self.sign * sizes(-math.inf)
        line = _root(lambda line: cost(line) - budget, float(lines.min()), float(shortfalls.max()))
        # The root is found up to rounding, which must not overspend.
        return self.sign * sizes(line) * min(_SPENT * budget / (cost(line) or math.inf), 1)

    def _lifts(self, shortfalls: FloatArray, lines: FloatArray) -> FloatArray:
        return np.maximum(shortfalls - lines[self.fit.design.groups.codes], 0)

    def _closing_lines(self, shortfalls: FloatArray) -> FloatArray:
        """The lines at which the refitted regression has no gap. One group's raises move the others' gaps a little."""
        fit, lines = self.fit, np.full(len(self.fit.design.groups.names), math.inf)
        for _ in range(_MOST_SWEEPS):
            before = lines.copy()
            for member in self.raised:
                slopes = fit.unit(member) - fit.unit(self.standard)
                # Least squares is linear in the values, so this is exactly what each cell's lift does to the gap.
                effects = fit.table.mass * fit.shares(slopes)
                own: BoolArray = fit.design.groups.codes == member
                others = float(effects @ np.where(own, 0, self._lifts(shortfalls, lines)))
                behind = -self.sign * float(slopes @ fit.coefficients) - others
                lines[member] = _closing_line(shortfalls[own], effects[own], behind)
            if len(self.raised) < 2 or np.allclose(lines, before, rtol=0, atol=_CLOSED * np.abs(shortfalls).max()):
                break
        return lines


def _closing_line(shortfalls: FloatArray, effects: FloatArray, behind: float) -> float:
    if not behind > 0:
        return math.inf

    def surplus(line: float) -> float:
        return float(effects @ np.maximum(shortfalls - line, 0)) - behind

    # The effects add up to 1, so once everyone is lifted, a lower line closes the gap one for one.
    lowest, step = float(shortfalls.min()), behind
    while surplus(lowest) < 0:
        lowest, step = lowest - step, 2 * step
    return _root(surplus, lowest, float(shortfalls.max()))


def _root(function: Callable[[float], float], low: float, high: float) -> float:
    return float(optimize.brentq(function, low, high, xtol=max((high - low) * 1e-14, 1e-300), maxiter=500))
