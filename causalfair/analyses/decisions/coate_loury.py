"""Coate and Loury's model: beliefs about a group that confirm themselves."""

from collections.abc import Iterator
from itertools import combinations, pairwise, permutations
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.analyses.decisions.employer import (
    by_group,
    check_rows,
    group_labels,
    hiring_threshold,
    population_shares,
)
from causalfair.analyses.decisions.roots import zeros
from causalfair.core import plotting
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, check_choice
from causalfair.core.randomness import Stream, generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TAIL = np.logspace(-12, -4.1, 80)
_QUANTILES = np.concatenate([_TAIL, np.linspace(1e-4, 1 - 1e-4, 5_000), 1 - _TAIL])


class CoateLoury:
    """Workers invest to qualify when `wage` times their gain in the chance of being hired exceeds their `cost`.

    `qualified` and `unqualified` are the distributions of their signals, and a higher signal must never speak less
    for being qualified. All three are frozen, continuous scipy distributions, the same in every group. The employer
    hires at or above the signal where a hire breaks even, given a belief about the share who are qualified.
    """

    qualified: Any
    unqualified: Any
    cost: Any
    wage: float
    _grid: FloatArray
    _lowest: float
    _highest: float

    def __init__(
        self, qualified: Any, unqualified: Any, cost: Any, wage: float = 1, benefit: float = 1, loss: float = -1
    ) -> None:
        self._break_even = hiring_threshold(benefit, loss)
        for name, given in (("qualified", qualified), ("unqualified", unqualified), ("cost", cost)):
            if not all(hasattr(given, method) for method in ("pdf", "ppf", "sf", "support")):
                raise DataError(f"{name}= must be a continuous scipy distribution, such as scipy.stats.beta(2, 1).")
        if not isinstance(wage, Real) or not 0 < float(wage) < np.inf:
            raise DataError(f"wage={wage!r} must be above 0.")
        self.qualified, self.unqualified, self.cost, self.wage = qualified, unqualified, cost, wage
        ends = np.array([qualified.support(), unqualified.support()], dtype=float)
        self._lowest, self._highest = ends.min(), ends.max()
        grid = np.unique([qualified.ppf(_QUANTILES), unqualified.ppf(_QUANTILES)])
        grid = grid[np.diff(grid, prepend=-np.inf) > 1e-13]
        self._grid = grid[(grid > self._lowest) & (grid < self._highest)]
        if len(self._grid) < 2 or not (np.diff(self._belief_at(self._grid)) < 1e-9).all():
            raise DataError(
                "A higher signal must never speak less for being qualified (a monotone likelihood ratio). With normal "
                "signals, give the qualified a higher mean and both the same spread."
            )

    def _invested(self, threshold: Any) -> Any:
        return self.cost.cdf(self.wage * (self.qualified.sf(threshold) - self.unqualified.sf(threshold)))

    def _belief_at(self, threshold: Any) -> Any:
        """The belief under which a hire at this signal breaks even."""
        against = self._break_even * self.unqualified.pdf(threshold)
        total = against + (1 - self._break_even) * self.qualified.pdf(threshold)
        return np.where(total > 0, against / np.maximum(total, 1e-300), 0.5)

    def _posterior(self, threshold: Any, belief: Any) -> Any:
        good = belief * self.qualified.pdf(threshold)
        return good / np.maximum(good + (1 - belief) * self.unqualified.pdf(threshold), 1e-300)

    def _hired(self, threshold: Any, belief: Any) -> Any:
        return belief * self.qualified.sf(threshold) + (1 - belief) * self.unqualified.sf(threshold)

    def threshold(self, belief: Any) -> Any:
        """The lowest signal that an employer with this belief hires."""
        rising = np.maximum.accumulate(-self._belief_at(self._grid))
        return np.interp(-np.asarray(belief, dtype=float), rising, self._grid, self._lowest, self._highest)

    def response(self, belief: Any) -> Any:
        """The share of a group who invest when the employer holds this belief about it."""
        return self._invested(self.threshold(belief))

    def equilibria(self) -> pd.DataFrame:
        """Every `share` that confirms itself, its `threshold`, and `stable`: is the response's slope below 1?"""

        def excess(threshold: Any) -> Any:
            return self._invested(threshold) - self._belief_at(threshold)

        found = [(float(self._invested(at)), at, rises) for at, rises in zeros(excess, self._grid)]
        # Past the grid the employer hires everyone or nobody, and only those who like to invest do so.
        idle, signs = float(self.cost.cdf(0)), np.sign(excess(self._grid))
        signs = signs[signs != 0]
        if signs[-1] < 0 or idle == 0:
            found.append((idle, self._highest, bool(signs[-1] < 0)))
        if signs[0] > 0:
            found.append((idle, self._lowest, True))
        return pd.DataFrame(sorted(found), columns=["share", "threshold", "stable"])

    def discriminatory_pairs(self, shares: Any = None) -> pd.DataFrame:
        """Each way in which two identical groups can sit at different equilibria, and what blindness would do.

        An employer who cannot see the group holds one belief, the mean under `shares` (favoured group first). Both
        groups then face one threshold and move together to `blind_share`, which may be the worse equilibrium.
        """
        sizes, found = population_shares(shares, (0, 1)), self.equilibria()
        rows = []
        for low, high in combinations(found.itertuples(), 2):
            pooled = float(sizes @ [high.share, low.share])
            pull, reached = self.response(pooled) - pooled, found["share"]
            blind = (
                pooled
                if abs(pull) < 1e-7
                else reached[reached > pooled].min()
                if pull > 0
                else reached[reached < pooled].max()
            )
            rows.append((high.share, low.share, high.threshold, low.threshold, high.stable and low.stable, blind))
        names = ["favoured_share", "other_share", "favoured_threshold", "other_threshold", "stable", "blind_share"]
        return pd.DataFrame(rows, columns=names)

    def constrained_equilibria(self, criterion: str, shares: Any = None) -> pd.DataFrame:
        """The equilibria of two groups, of sizes `shares`, when the employer must meet a criterion.

        `"blind"`, `"equal_opportunity"` and `"equalized_odds"` each force one threshold, and so equal investment.
        `"demographic_parity"` forces equal hiring rates, which can leave a `patronising` equilibrium: one group
        faces a lower threshold, and invests less because of it.
        """
        check_choice("criterion", criterion, ("blind", "demographic_parity", "equal_opportunity", "equalized_odds"))
        sizes = population_shares(shares, (0, 1))
        rows: list[tuple[Any, ...]] = [
            (row.share, row.share, row.threshold, row.threshold, row.stable) for row in self.equilibria().itertuples()
        ]
        if criterion == "demographic_parity":
            rows += [(*self._invested(pair), *pair, True) for pair in self._patronising(sizes)]
            rows = [(*row[:4], row[4] and self._stable_under_parity(np.array(row[:2]), sizes)) for row in rows]
        table = pd.DataFrame(rows, columns=["share_0", "share_1", "threshold_0", "threshold_1", "stable"])
        return table.assign(patronising=(table["share_0"] - table["share_1"]).abs() > 1e-6)

    def _patronising(self, sizes: FloatArray) -> Iterator[FloatArray]:
        """Two thresholds with one hiring rate, at which the marginal hires together break even."""
        rates = self._hired(self._grid, self._invested(self._grid))
        moving = np.flatnonzero(np.abs(np.diff(rates)) > 1e-13)
        turns = moving[1:][np.diff(np.sign(np.diff(rates)[moving])) != 0]
        branches = [np.arange(start, end + 1) for start, end in pairwise([0, *turns, len(rates) - 1])]
        branches = [branch[np.argsort(rates[branch], kind="stable")] for branch in branches]
        for pair in permutations(branches, 2):

            def thresholds(rate: Any, pair: Any = pair) -> Any:
                return np.array([np.interp(rate, rates[branch], self._grid[branch]) for branch in pair])

            def margin(rate: Any) -> Any:
                return sizes @ self._posterior(thresholds(rate), self._invested(thresholds(rate))) - self._break_even

            low, high = max(rates[branch[0]] for branch in pair), min(rates[branch[-1]] for branch in pair)
            for rate, _ in zeros(margin, np.linspace(low, high, 4_001)[1:-1]) if low < high else ():
                yield thresholds(rate)

    def _response_under_parity(self, beliefs: FloatArray, sizes: FloatArray) -> FloatArray:
        falling = self._grid[::-1]
        curves = [self._hired(falling, belief) for belief in beliefs]
        rates = np.unique(curves)
        thresholds = np.array([np.interp(rates, curve, falling) for curve in curves])
        shortfall = np.maximum.accumulate(self._break_even - sizes @ self._posterior(thresholds, beliefs[:, None]))
        return np.asarray(self._invested([np.interp(0, shortfall, own) for own in thresholds]))

    def _stable_under_parity(self, beliefs: FloatArray, sizes: FloatArray) -> bool:
        """Beliefs that drift towards the response return if no eigenvalue of its slope reaches 1."""
        slopes = []
        for step in 1e-4 * np.eye(2):
            above, below = (beliefs + step).clip(0, 1), (beliefs - step).clip(0, 1)
            change = self._response_under_parity(above, sizes) - self._response_under_parity(below, sizes)
            slopes.append(change / (above - below).sum())
        return bool(np.linalg.eigvals(np.array(slopes)).real.max() < 1)

    def simulate(self, rows: int, beliefs: Any, *, shares: Any = None, seed: int = 0) -> pd.DataFrame:
        """Workers with columns `group`, `qualified`, `signal` and `hired`, given the belief about each group."""
        check_rows(rows)
        groups, rng = group_labels("beliefs", beliefs), generator(seed, Stream.MODEL_POPULATION)
        group = rng.choice(len(groups), rows, p=population_shares(shares, groups))
        thresholds = self.threshold(by_group("beliefs", beliefs, groups))
        qualified, luck = rng.random(rows) < self._invested(thresholds)[group], rng.random(rows)
        signal = np.where(qualified, self.qualified.ppf(luck), self.unqualified.ppf(luck))
        columns = {"qualified": qualified * 1, "signal": signal, "hired": (signal >= thresholds[group]) * 1}
        return pd.DataFrame({"group": pd.Series(groups).array.take(group), **columns})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The response to each belief. Equilibria lie on the diagonal."""
        ax, beliefs, found = plotting.axes(ax), np.linspace(0, 1, 401), self.equilibria()
        ax.plot(beliefs, self.response(beliefs), color=plotting.BLUE)
        ax.plot([0, 1], [0, 1], color=plotting.GREY, linestyle=":")
        for stable, name, fill in ((True, "Stable", plotting.RED), (False, "Unstable", "white")):
            at = found["share"][found["stable"] == stable]
            ax.plot(at, at, "o", color=plotting.RED, markerfacecolor=fill, markersize=8, label=name)
        ax.set(xlabel="Share that the employer believes qualified", ylabel="Share who invest")
        plotting.legend(ax)
        return ax
