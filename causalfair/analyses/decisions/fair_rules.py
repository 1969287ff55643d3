"""The best-paying hiring rule under a fairness criterion."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy import optimize

from causalfair.core.arrays import FloatArray

type LinearCriterion = Literal["demographic_parity", "equal_opportunity", "equalized_odds", "anti_classification"]
type ValueCriterion = Literal["predictive_parity", "positive_predictive_parity", "negative_predictive_parity"]
LINEAR_CRITERIA: tuple[LinearCriterion, ...] = get_args(LinearCriterion.__value__)
VALUE_CRITERIA: tuple[ValueCriterion, ...] = get_args(ValueCriterion.__value__)

_FEWEST = 1e-4  # a predictive value is undefined for nobody, so at least this share of a group gets each decision
_SLACK = 1e-11  # a constraint missed by this much is met, but for rounding
_SLACK_AFTER_DIVIDING = 1e-7  # the same, for shares that come from dividing by a small difference
_SMALLEST_DIVISOR = 1e-9
_ON_THE_LINE = 1e-14  # a corner of the outline this near a PPV has that PPV
# The search starts on a grid of PPVs. Each round puts a grid ten times finer around the best one and the near misses.
_FIRST_GRID, _FINER_GRID = 2001, 21
_ROUNDS = 14  # which reaches the precision of a float
_NEAR_MISSES = 8


@dataclass(frozen=True, eq=False)
class Problem:
    """`good` and `bad` are each group's chances of being qualified, or not, and giving each signal.

    A rule holds the chance of hiring at each signal, between `least` and `most`.
    """

    good: FloatArray
    bad: FloatArray
    shares: FloatArray
    benefit: float
    loss: float
    least: FloatArray
    most: FloatArray

    def solve(self, criterion: str) -> FloatArray | None:
        """The best rule, with one row a group, or None if no rule meets the criterion."""
        if criterion in LINEAR_CRITERIA:
            return self._linear(criterion)
        if criterion != "negative_predictive_parity":
            return self._equal_value(both=criterion == "predictive_parity")
        # The NPV of hiring is the PPV of rejecting, with the qualified and the unqualified changing places.
        mirror = Problem(self.bad, self.good, self.shares, -self.loss, -self.benefit, 1 - self.most, 1 - self.least)
        rejection = mirror._equal_value(both=False)
        return None if rejection is None else 1 - rejection

    def _linear(self, criterion: str) -> FloatArray | None:
        """These criteria equate rates that are linear in the rule, so they make a linear programme."""
        groups, signals = self.good.shape
        tpr, fpr = (part / part.sum(axis=1, keepdims=True) for part in (self.good, self.bad))
        equal: list[FloatArray] = {
            "demographic_parity": [self.good + self.bad],
            "equal_opportunity": [tpr],
            "equalized_odds": [tpr, fpr],
            "anti_classification": [np.tile(unit, (groups, 1)) for unit in np.eye(signals)],
        }[criterion]
        contrasts = np.eye(groups)[1:] - np.eye(groups)[0]
        constraints = np.array([(contrast[:, None] * rate).ravel() for rate in equal for contrast in contrasts])
        gain = self.shares[:, None] * (self.benefit * self.good + self.loss * self.bad)
        bounds = np.tile(np.column_stack([self.least, self.most]), (groups, 1))
        found = optimize.linprog(-gain.ravel(), A_eq=constraints, b_eq=np.zeros(len(constraints)), bounds=bounds)
        if not found.success:
            return None
        return np.asarray(found.x.reshape(groups, signals).clip(0, 1) + 0.0)  # adding zero turns -0.0 into 0.0

    def _equal_value(self, *, both: bool) -> FloatArray | None:
        """Search over the common PPV, closing in on the best feasible value and on every near miss.

        With `both`, the NPV must be equal too.
        """
        corners = np.concatenate([self._outline(group) for group in range(len(self.good))], axis=1)
        exact = corners[1, corners[0] > 0] / corners[0, corners[0] > 0]
        values = np.unique(np.append(np.linspace(0, 1, _FIRST_GRID), exact.clip(0, 1)))
        for _ in range(_ROUNDS):
            slack, payoff, _ = self._at(values, both)
            peaks = np.flatnonzero((slack < 0) & (slack > np.roll(slack, 1)) & (slack >= np.roll(slack, -1)))
            near = [int(payoff.argmax()), *peaks[np.argsort(-slack[peaks])][:_NEAR_MISSES]]
            finer = [np.linspace(values[max(place - 1, 0)], values[: place + 2][-1], _FINER_GRID) for place in near]
            values = np.unique(np.concatenate([values, *finer]))
        _, payoff, hired = self._at(values, both)
        best = int(payoff.argmax())
        if payoff[best] == -np.inf:
            return None
        return np.array([self._rule(group, share, values[best]) for group, share in enumerate(hired[:, best])])

    def _mass(self, group: int) -> FloatArray:
        """At each signal, the share of a group who give it, and the share who give it and are qualified."""
        return np.array([self.good[group] + self.bad[group], self.good[group]])

    def _outline(self, group: int) -> FloatArray:
        """The closed polygon of (share hired, share hired and qualified) that the group's rules can reach."""
        mass = self._mass(group)
        # The upper edge hires the likeliest to be qualified first, and the lower edge hires them last.
        steps = (mass * (self.most - self.least))[:, np.argsort(-mass[1] / np.maximum(mass[0], 1e-300))]
        upper, lower = (
            np.cumsum(np.column_stack([mass @ self.least, part]), axis=1) for part in (steps, steps[:, ::-1])
        )
        return np.column_stack([upper, lower[:, ::-1]])

    def _hiring_range(self, group: int, values: FloatArray) -> FloatArray:
        """The least and greatest share that can be hired at each PPV; the wrong way round if none can."""
        hired, good = self._outline(group)
        excess = good - values[:, None] * hired
        excess[np.abs(excess) < _ON_THE_LINE] = 0
        start, end = excess[:, :-1], excess[:, 1:]
        crossing = hired[:-1] + np.diff(hired) * np.divide(start, start - end, np.zeros_like(start), where=start != end)
        crosses = start * end <= 0
        return np.array([np.where(crosses, crossing, 2).min(axis=1), np.where(crosses, crossing, -1).max(axis=1)])

    def _at(self, values: FloatArray, both: bool) -> tuple[FloatArray, FloatArray, FloatArray]:
        """For each PPV: how feasible it is (0 or more if it is), the best payoff, and each group's share hired."""
        low, high = np.stack([self._hiring_range(group, values) for group in range(len(self.good))], axis=1)
        most = 1 - _FEWEST if both else 1.0
        low, high = np.maximum(low, _FEWEST), np.minimum(high, most)
        slack = np.where((high >= low - _SLACK).all(axis=0), 0.0, -np.inf)
        # At one PPV the payoff is linear in the shares hired, so the best lies at one of these two ends.
        options = np.array([low, high]).clip(_FEWEST, most)
        if both:
            base = self.good.sum(axis=1)[:, None]
            missed = np.sort((base - values * options) / (1 - options), axis=0)  # 1 - NPV
            # The range of it that every group can reach, and the shares hired at its two ends.
            common = np.array([missed[0].max(axis=0), missed[1].min(axis=0)])
            slack += np.minimum(common[1] - common[0], 0)
            spread = np.broadcast_to((values - common)[:, None], options.shape)
            options = np.divide(
                base - common[:, None], spread, options.copy(), where=np.abs(spread) > _SMALLEST_DIVISOR
            )
            outside = (options < low - _SLACK_AFTER_DIVIDING) | (options > high + _SLACK_AFTER_DIVIDING)
            slack[outside.any(axis=(0, 1)) & (slack >= -_SLACK)] = -np.inf
        payoffs = (self.shares @ options) * (values * self.benefit + (1 - values) * self.loss)
        hired = np.where(payoffs[1] >= payoffs[0], options[1], options[0])
        return slack, np.where(slack >= -_SLACK, payoffs.max(axis=0), -np.inf), hired

    def _rule(self, group: int, hired: float, value: float) -> FloatArray:
        """Chances of hiring at each signal that give a group this share hired and this PPV."""
        mass = self._mass(group)
        free = self.most > self.least
        wanted = np.array([hired, hired * value]) - mass @ self.least
        rule = self.least.copy()
        rule[free] = optimize.lsq_linear(mass[:, free], wanted, bounds=(0, 1), method="bvls", tol=1e-15).x
        return rule.round(12) + 0.0
