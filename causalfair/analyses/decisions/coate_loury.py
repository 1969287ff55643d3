"""Coate and Loury's model: beliefs about a group that confirm themselves."""

from collections.abc import Iterator
from itertools import combinations, pairwise, permutations
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from causalfair.analyses.decisions.employer import (
    ByGroup,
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
from causalfair.core.public import public
from causalfair.core.randomness import Stream, generator

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Thresholds are searched at these quantiles of the signals: evenly, and then far into both tails.
_TAIL = np.logspace(-12, -4.1, 80)
_QUANTILES = np.concatenate([_TAIL, np.linspace(1e-4, 1 - 1e-4, 5_000), 1 - _TAIL])
_ROUNDING = 1e-13  # thresholds, or hiring rates, this close are the same
_RISE_BY_ROUNDING = 1e-9  # a break-even belief may rise this much with the signal and still count as falling
_AT_REST = 1e-7  # a response this near its belief confirms it
_UNEQUAL = 1e-6  # shares further apart than the solver's error
_HIRING_RATES = 4_001  # tried in the search for patronising equilibria
_NUDGE = 1e-4  # of a belief, for the slope of the response


class Distribution(Protocol):
    """A frozen, continuous scipy distribution, such as `scipy.stats.beta(2, 1)`."""

    def pdf(self, x: ArrayLike, /) -> Any: ...

    def cdf(self, x: ArrayLike, /) -> Any: ...

    def sf(self, x: ArrayLike, /) -> Any: ...

    def ppf(self, q: ArrayLike, /) -> Any: ...

    def support(self) -> Any: ...


@public
class CoateLoury:
    """Workers invest to qualify when `wage` times their gain in the chance of being hired exceeds their `cost`.

    The employer hires at or above the signal where a hire breaks even, given a belief about the share who are
    qualified. Every group has the same distributions, so any difference between groups comes from beliefs alone.

    Parameters
    ----------
    qualified
        The distribution of a qualified worker's signal: a frozen, continuous scipy distribution.
    unqualified
        That of an unqualified worker's. A higher signal must never speak less for being qualified.
    cost
        The distribution of what it costs a worker to qualify.
    wage
        What a worker gains by being hired.
    benefit
        What the employer gains from a qualified hire.
    loss
        What the employer gains from any other hire: a negative number.

    Examples
    --------
    >>> import causalfair as cf
    >>> from scipy import stats
    >>> market = cf.CoateLoury(stats.beta(2, 1), stats.beta(1, 2), cost=stats.uniform(0.1, 0.5))
    >>> market.equilibria()["share"].round(2).tolist()
    [0.0, 0.07, 0.68]
    """

    qualified: Distribution
    unqualified: Distribution
    cost: Distribution
    wage: float
    _grid: FloatArray
    _lowest: float
    _highest: float

    def __init__(
        self,
        qualified: Distribution,
        unqualified: Distribution,
        cost: Distribution,
        wage: float = 1,
        benefit: float = 1,
        loss: float = -1,
    ) -> None:
        self._break_even = hiring_threshold(benefit, loss)
        for name, given in (("qualified", qualified), ("unqualified", unqualified), ("cost", cost)):
            if not all(hasattr(given, method) for method in ("pdf", "ppf", "sf", "support")):
                raise DataError(f"{name}= must be a continuous scipy distribution, such as scipy.stats.beta(2, 1).")
        if not isinstance(wage, Real) or not 0 < float(wage) < np.inf:
            raise DataError(f"wage={wage!r} must be above 0.")
        self.qualified = qualified
        self.unqualified = unqualified
        self.cost = cost
        self.wage = wage
        ends = np.array([qualified.support(), unqualified.support()], dtype=float)
        self._lowest, self._highest = ends.min(), ends.max()
        grid = np.unique([qualified.ppf(_QUANTILES), unqualified.ppf(_QUANTILES)])
        grid = grid[np.diff(grid, prepend=-np.inf) > _ROUNDING]
        self._grid = grid[(grid > self._lowest) & (grid < self._highest)]
        if len(self._grid) < 2 or not (np.diff(self._belief_at(self._grid)) < _RISE_BY_ROUNDING).all():
            raise DataError(
                "A higher signal must never speak less for being qualified (a monotone likelihood ratio). With normal "
                "signals, give the qualified a higher mean and both the same spread."
            )

    def _invested(self, threshold: Any) -> Any:
        """The share who qualify when they face this threshold."""
        return self.cost.cdf(self.wage * (self.qualified.sf(threshold) - self.unqualified.sf(threshold)))

    def _belief_at(self, threshold: Any) -> Any:
        """The belief under which a hire at this signal breaks even."""
        against = self._break_even * self.unqualified.pdf(threshold)
        total = against + (1 - self._break_even) * self.qualified.pdf(threshold)
        return np.where(total > 0, against / np.maximum(total, 1e-300), 0.5)

    def _posterior(self, threshold: Any, belief: Any) -> Any:
        """The chance that someone with a signal at the threshold is qualified."""
        good = belief * self.qualified.pdf(threshold)
        return good / np.maximum(good + (1 - belief) * self.unqualified.pdf(threshold), 1e-300)

    def _hired(self, threshold: Any, belief: Any) -> Any:
        """The share hired, if the belief is right."""
        return belief * self.qualified.sf(threshold) + (1 - belief) * self.unqualified.sf(threshold)

    @public
    def threshold(self, belief: float | np.ndarray) -> FloatArray:
        """The lowest signal that an employer with this belief hires.

        Parameters
        ----------
        belief
            The share of the group whom the employer believes qualified: a number, or an array of them.
        """
        rising = np.maximum.accumulate(-self._belief_at(self._grid))
        lowest: FloatArray = np.interp(
            -np.asarray(belief, dtype=float), rising, self._grid, self._lowest, self._highest
        )
        return lowest

    @public
    def response(self, belief: float | np.ndarray) -> FloatArray:
        """The share of a group who invest when the employer holds this belief about it.

        Parameters
        ----------
        belief
            The share of the group whom the employer believes qualified: a number, or an array of them.
        """
        share: FloatArray = self._invested(self.threshold(belief))
        return share

    def equilibria(self) -> pd.DataFrame:
        """Every `share` that confirms itself, its `threshold`, and `stable`: is the response's slope below 1?"""

        def excess(threshold: Any) -> Any:
            return self._invested(threshold) - self._belief_at(threshold)

        found = [(float(self._invested(at)), at, rises) for at, rises in zeros(excess, self._grid)]
        # Past the grid the employer hires everyone or nobody, and only those who like to invest do so.
        idle = float(self.cost.cdf(0))
        signs = np.sign(excess(self._grid))
        signs = signs[signs != 0]
        if signs[-1] < 0 or idle == 0:
            found.append((idle, self._highest, bool(signs[-1] < 0)))
        if signs[0] > 0:
            found.append((idle, self._lowest, True))
        return pd.DataFrame(sorted(found), columns=["share", "threshold", "stable"])

    @public
    def discriminatory_pairs(self, shares: ByGroup | None = None) -> pd.DataFrame:
        """Each way in which two identical groups can sit at different equilibria, and what blindness would do.

        An employer who cannot see the group holds one belief, the mean over both groups. Both
        groups then face one threshold and move together to `blind_share`, which may be the worse equilibrium.

        Parameters
        ----------
        shares
            The two groups' sizes, the favoured one first. By default they are equal.
        """
        sizes = population_shares(shares, (0, 1))
        found = self.equilibria()
        rows = []
        for low, high in combinations(found.to_dict("records"), 2):
            blind = self._settled(float(sizes @ [high["share"], low["share"]]), found["share"])
            stable = high["stable"] and low["stable"]
            rows.append((high["share"], low["share"], high["threshold"], low["threshold"], stable, blind))
        names = ["favoured_share", "other_share", "favoured_threshold", "other_threshold", "stable", "blind_share"]
        return pd.DataFrame(rows, columns=names)

    @public
    def constrained_equilibria(
        self,
        criterion: Literal["blind", "demographic_parity", "equal_opportunity", "equalized_odds"],
        shares: ByGroup | None = None,
    ) -> pd.DataFrame:
        """The equilibria of two groups, of sizes `shares`, when the employer must meet a criterion.

        `"blind"`, `"equal_opportunity"` and `"equalized_odds"` each force one threshold, and so equal investment.
        `"demographic_parity"` forces equal hiring rates, which can leave a `patronising` equilibrium: one group
        faces a lower threshold, and invests less because of it.

        Parameters
        ----------
        criterion
            The criterion that the employer must meet.
        shares
            The two groups' sizes. By default they are equal.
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
        return table.assign(patronising=(table["share_0"] - table["share_1"]).abs() > _UNEQUAL)

    def _settled(self, belief: float, equilibria: pd.Series) -> float:
        """The equilibrium to which a belief drifts: the next one in the direction of its response."""
        pull = self.response(belief) - belief
        if abs(pull) < _AT_REST:
            return belief
        return float(equilibria[equilibria > belief].min() if pull > 0 else equilibria[equilibria < belief].max())

    def _patronising(self, sizes: FloatArray) -> Iterator[FloatArray]:
        """Two thresholds with one hiring rate, at which the marginal hires together break even."""
        rates = self._hired(self._grid, self._invested(self._grid))
        # The hiring rate need not fall with the threshold, so it is cut into branches on which it can be inverted.
        moving = np.flatnonzero(np.abs(np.diff(rates)) > _ROUNDING)
        turns = moving[1:][np.diff(np.sign(np.diff(rates)[moving])) != 0]
        branches = [np.arange(start, end + 1) for start, end in pairwise([0, *turns, len(rates) - 1])]
        branches = [branch[np.argsort(rates[branch], kind="stable")] for branch in branches]
        for pair in permutations(branches, 2):

            def thresholds(rate: Any, pair: Any = pair) -> Any:
                return np.array([np.interp(rate, rates[branch], self._grid[branch]) for branch in pair])

            def margin(rate: Any) -> Any:
                return sizes @ self._posterior(thresholds(rate), self._invested(thresholds(rate))) - self._break_even

            low = max(rates[branch[0]] for branch in pair)
            high = min(rates[branch[-1]] for branch in pair)
            if low < high:
                for rate, _ in zeros(margin, np.linspace(low, high, _HIRING_RATES)[1:-1]):
                    yield thresholds(rate)

    def _response_under_parity(self, beliefs: FloatArray, sizes: FloatArray) -> FloatArray:
        """The shares who invest when the employer hires both groups at one rate, up to where that breaks even."""
        falling = self._grid[::-1]
        curves = [self._hired(falling, belief) for belief in beliefs]
        rates = np.unique(curves)
        thresholds = np.array([np.interp(rates, curve, falling) for curve in curves])
        shortfall = np.maximum.accumulate(self._break_even - sizes @ self._posterior(thresholds, beliefs[:, None]))
        return np.asarray(self._invested([np.interp(0, shortfall, own) for own in thresholds]))

    def _stable_under_parity(self, beliefs: FloatArray, sizes: FloatArray) -> bool:
        """Beliefs that drift towards the response return if no eigenvalue of its slope reaches 1."""
        slopes = []
        for step in _NUDGE * np.eye(2):
            above, below = (beliefs + step).clip(0, 1), (beliefs - step).clip(0, 1)
            change = self._response_under_parity(above, sizes) - self._response_under_parity(below, sizes)
            slopes.append(change / (above - below).sum())
        return bool(np.linalg.eigvals(np.array(slopes)).real.max() < 1)

    @public
    def simulate(self, rows: int, beliefs: ByGroup, *, shares: ByGroup | None = None, seed: int = 0) -> pd.DataFrame:
        """Workers with columns `group`, `qualified`, `signal` and `hired`, given the belief about each group.

        Parameters
        ----------
        rows
            How many workers to draw.
        beliefs
            The share of each group whom the employer believes qualified: a mapping by group, or a list.
        shares
            Each group's share of the applicants, or its count. By default they are equal.
        seed
            The same seed gives the same workers.
        """
        check_rows(rows)
        groups = group_labels("beliefs", beliefs)
        rng = generator(seed, Stream.MODEL_POPULATION)
        group = rng.choice(len(groups), rows, p=population_shares(shares, groups))
        thresholds = self.threshold(by_group("beliefs", beliefs, groups))
        qualified = rng.random(rows) < self._invested(thresholds)[group]
        rank = rng.random(rows)
        signal = np.where(qualified, self.qualified.ppf(rank), self.unqualified.ppf(rank))
        columns = {
            "qualified": qualified.astype(int),
            "signal": signal,
            "hired": (signal >= thresholds[group]).astype(int),
        }
        return pd.DataFrame({"group": pd.Series(groups).array.take(group), **columns})

    def plot(self, ax: Axes | None = None) -> Axes:
        """The response to each belief. Equilibria lie on the diagonal."""
        ax = plotting.axes(ax)
        beliefs = np.linspace(0, 1, 401)
        found = self.equilibria()
        ax.plot(beliefs, self.response(beliefs), color=plotting.BLUE)
        ax.plot([0, 1], [0, 1], color=plotting.GREY, linestyle=":")
        for stable, name, fill in ((True, "Stable", plotting.RED), (False, "Unstable", "white")):
            at = found["share"][found["stable"] == stable]
            ax.plot(at, at, "o", color=plotting.RED, markerfacecolor=fill, markersize=8, label=name)
        ax.set(xlabel="Share that the employer believes qualified", ylabel="Share who invest")
        plotting.legend(ax)
        return ax
