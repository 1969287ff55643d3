"""The best-paying hiring rule under a fairness criterion."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from causalfair.core.arrays import FloatArray

LINEAR_CRITERIA = ("demographic_parity", "equal_opportunity", "equalized_odds", "anti_classification")
VALUE_CRITERIA = ("predictive_parity", "positive_predictive_parity", "negative_predictive_parity")
_FEWEST = 1e-4  # a predictive value is undefined for nobody, so at least this share of a group gets each decision
_SLACK = 1e-11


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
        if criterion in LINEAR_CRITERIA:
            return self._linear(criterion)
        if criterion != "negative_predictive_parity":
            return self._equal_value(both=criterion == "predictive_parity")
        mirror = Problem(self.bad, self.good, self.shares, -self.loss, -self.benefit, 1 - self.most, 1 - self.least)
        rejection = mirror._equal_value(both=False)
        return None if rejection is None else 1 - rejection

    def _linear(self, criterion: str) -> FloatArray | None:
        groups, signals = self.good.shape
        tpr, fpr = (part / part.sum(axis=1, keepdims=True) for part in (self.good, self.bad))
        equal: Any = {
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
        return found.x.reshape(groups, signals).clip(0, 1) + 0.0 if found.success else None

    def _equal_value(self, *, both: bool) -> FloatArray | None:
        """Search over the common PPV, closing in on the best feasible value and on every near miss."""
        corners = np.concatenate([self._outline(group) for group in range(len(self.good))], axis=1)
        exact = corners[1, corners[0] > 0] / corners[0, corners[0] > 0]
        values = np.unique(np.append(np.linspace(0, 1, 2001), exact.clip(0, 1)))
        for _ in range(14):
            slack, payoff, _ = self._at(values, both)
            peaks = np.flatnonzero((slack < 0) & (slack > np.roll(slack, 1)) & (slack >= np.roll(slack, -1)))
            near = [int(payoff.argmax()), *peaks[np.argsort(-slack[peaks])][:8]]
            finer = [np.linspace(values[max(place - 1, 0)], values[: place + 2][-1], 21) for place in near]
            values = np.unique(np.concatenate([values, *finer]))
        _, payoff, hired = self._at(values, both)
        best = int(payoff.argmax())
        if payoff[best] == -np.inf:
            return None
        return np.array([self._rule(group, share, values[best]) for group, share in enumerate(hired[:, best])])

    def _outline(self, group: int) -> FloatArray:
        """The closed polygon of (share hired, share hired and qualified) that the group's rules can reach."""
        mass = np.array([self.good[group] + self.bad[group], self.good[group]])
        steps = (mass * (self.most - self.least))[:, np.argsort(-mass[1] / np.maximum(mass[0], 1e-300))]
        upper, lower = (
            np.cumsum(np.column_stack([mass @ self.least, part]), axis=1) for part in (steps, steps[:, ::-1])
        )
        return np.column_stack([upper, lower[:, ::-1]])

    def _hiring_range(self, group: int, values: FloatArray) -> FloatArray:
        """The least and greatest share that can be hired at each PPV; the wrong way round if none can."""
        hired, good = self._outline(group)
        excess = good - values[:, None] * hired
        excess[np.abs(excess) < 1e-14] = 0
        start, end = excess[:, :-1], excess[:, 1:]
        crossing = hired[:-1] + np.diff(hired) * np.divide(start, start - end, np.zeros_like(start), where=start != end)
        crosses = start * end <= 0
        return np.array([np.where(crosses, crossing, 2).min(axis=1), np.where(crosses, crossing, -1).max(axis=1)])

    def _at(self, values: FloatArray, both: bool) -> tuple[FloatArray, FloatArray, FloatArray]:
        """For each PPV: how feasible it is (0 or more if it is), the best payoff, and each group's share hired."""
        low, high = np.stack([self._hiring_range(group, values) for group in range(len(self.good))], axis=1)
        low, high = np.maximum(low, _FEWEST), np.minimum(high, 1 - _FEWEST * both)
        slack = np.where((high >= low - _SLACK).all(axis=0), 0.0, -np.inf)
        options = np.array([low, high]).clip(_FEWEST, 1 - _FEWEST * both)
        if both:
            base = self.good.sum(axis=1)[:, None]
            missed = np.sort((base - values * options) / (1 - options), axis=0)  # 1 - NPV
            common = np.array([missed[0].max(axis=0), missed[1].min(axis=0)])
            slack += np.minimum(common[1] - common[0], 0)
            spread = np.broadcast_to((values - common)[:, None], options.shape)
            options = np.divide(base - common[:, None], spread, options.copy(), where=np.abs(spread) > 1e-9)
            slack[((options < low - 1e-7) | (options > high + 1e-7)).any(axis=(0, 1)) & (slack >= -_SLACK)] = -np.inf
        payoffs = (self.shares @ options) * (values * self.benefit + (1 - values) * self.loss)
        hired = np.where(payoffs[1] >= payoffs[0], options[1], options[0])
        return slack, np.where(slack >= -_SLACK, payoffs.max(axis=0), -np.inf), hired

    def _rule(self, group: int, hired: float, value: float) -> FloatArray:
        mass, free = np.array([self.good[group] + self.bad[group], self.good[group]]), self.most > self.least
        wanted = np.array([hired, hired * value]) - mass @ self.least
        rule = self.least.copy()
        rule[free] = optimize.lsq_linear(mass[:, free], wanted, bounds=(0, 1), method="bvls", tol=1e-15).x
        return rule.round(12) + 0.0
