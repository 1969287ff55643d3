"""Finding the allocation that leaves outcomes most equal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np

from causalfair.arrays import BoolArray, FloatArray, IntArray, chunks

_MOST_ENUMERATED = 5_000_000  # allocations times candidates
_MOST_SWAPPED = 200_000
_MOST_STEPS = 60
_CHUNK = 32_768


def gini(outcomes: FloatArray) -> Any:
    """The Gini coefficient along the last axis, which is sorted in place. Outcomes that are all zero are equal."""
    size = outcomes.shape[-1]
    outcomes.sort(axis=-1)
    return outcomes @ np.arange(1.0 - size, size, 2) / np.maximum(size * outcomes.sum(axis=-1), 1e-300)


def _lowest(cost: FloatArray, among: BoolArray, count: int) -> BoolArray:
    """The `count` lowest of some costs. The earlier wins a tie."""
    if count == 0:
        return np.zeros_like(among)
    contenders = cost[among]
    contenders.partition(count - 1)
    edge = contenders[count - 1]
    chosen: BoolArray = among & (cost < edge)
    chosen[np.flatnonzero(among & (cost == edge))[: count - chosen.sum()]] = True
    return chosen


@dataclass(frozen=True, eq=False)
class Equaliser:
    """`units` go to some of the leading `len(effect)` outcomes; the rest are fixed. The earlier candidate wins a tie.

    Each of `quotas` marks some of those candidates, of whom at least so many must be chosen.
    """

    baseline: FloatArray
    effect: FloatArray
    units: int
    quotas: Sequence[tuple[BoolArray, int]] = ()

    @property
    def is_exact(self) -> bool:
        size, fewer = len(self.effect), min(self.units, len(self.effect) - self.units)
        return (fewer < 12 and math.comb(size, fewer) * len(self.baseline) <= _MOST_ENUMERATED) or fewer == 0

    def solve(self) -> BoolArray:
        if self.is_exact:
            size, count = len(self.effect), math.comb(len(self.effect), self.units)
            subsets = np.fromiter(chain.from_iterable(combinations(range(size), self.units)), np.intp)
            options = np.zeros((count, size), dtype=bool)
            np.put_along_axis(options, subsets.reshape(count, self.units), True, axis=1)
            return self._best(options)
        before, effect = self.baseline[: len(self.effect)], self.effect
        starts = [self._cheapest(cost) for cost in (before, -effect, np.arange(len(effect), dtype=float))]
        return self._best(np.array([self._descend(start) for start in starts]))

    def _outcomes(self, chosen: BoolArray) -> FloatArray:
        outcomes = np.broadcast_to(self.baseline, (*chosen.shape[:-1], len(self.baseline))).copy()
        outcomes[..., : len(self.effect)] += chosen * self.effect
        return outcomes

    def _gini(self, chosen: BoolArray) -> Any:
        return gini(self._outcomes(chosen))

    def _best(self, options: BoolArray) -> BoolArray:
        batches = chunks(len(options), max(_MOST_SWAPPED // len(self.baseline), 1))
        scores = np.concatenate([self._gini(options[batch]) for batch in batches])
        for members, least in self.quotas:
            scores[options[:, members].sum(axis=1) < least] = np.inf
        return np.asarray(options[np.argmax(scores <= scores.min() + 1e-13)])

    def _cheapest(self, cost: FloatArray) -> BoolArray:
        chosen = np.zeros(len(cost), dtype=bool)
        for members, least in self.quotas:
            chosen |= _lowest(cost, members, least)
        return chosen | _lowest(cost, ~chosen, self.units - int(chosen.sum()))

    def _descend(self, chosen: BoolArray) -> BoolArray:
        """The sum of all differences is concave in the outcomes' distribution, so a linearised step never hurts."""
        score = self._gini(chosen)
        for _ in range(_MOST_STEPS):
            step, better = self._step(chosen, score)
            if better >= score - 1e-10:
                break
            chosen, score = step, better
        return chosen

    def _step(self, chosen: BoolArray, score: float) -> tuple[BoolArray, float]:
        cost = self._marginal_cost(chosen, score)
        step = self._cheapest(cost)
        if (better := self._gini(step)) < score - 1e-10:
            return step, better
        step = self._best_swap(chosen, cost)
        return step, self._gini(step)

    def _marginal_cost(self, chosen: BoolArray, score: float) -> FloatArray:
        """What a unit adds to a candidate's total distance from everyone, less its worth in the larger total."""
        orders, outcomes = self._orders, self._outcomes(chosen)
        outcomes.sort()
        size, total, cost = len(outcomes), outcomes.sum(), -score * len(outcomes) * self.effect
        for share, order in enumerate(orders):
            start, passed = 0, 0.0
            for part in chunks(len(order), _CHUNK):
                values = self.baseline[order[part]] + share * self.effect[order[part]]
                # The values rise, so each part needs only the next stretch of the outcomes.
                stretch = outcomes[start : outcomes.searchsorted(values[-1])]
                below, sums = stretch.searchsorted(values), passed + np.append(0, np.cumsum(stretch))
                cost[order[part]] += (2 * share - 1) * (values * (2 * (start + below) - size) + total - 2 * sums[below])
                start, passed = start + len(stretch), sums[-1]
        return cost

    @cached_property
    def _orders(self) -> list[IntArray]:
        """The candidates by their outcome without a unit, and with one."""
        before = self.baseline[: len(self.effect)]
        return [np.argsort(before + share * self.effect).astype(np.int32) for share in (0, 1)]

    def _best_swap(self, chosen: BoolArray, cost: FloatArray) -> BoolArray:
        """In a small pool one person moves the distribution, so try the closest calls one by one."""
        width = math.isqrt(_MOST_SWAPPED // len(self.baseline))
        if width == 0:
            return chosen
        order = np.argsort(cost, kind="stable")
        leaving, joining = np.meshgrid(order[chosen[order]][::-1][:width], order[~chosen[order]][:width])
        options = np.tile(chosen, (leaving.size + 1, 1))
        rows = np.arange(1, len(options))
        options[rows, leaving.ravel()], options[rows, joining.ravel()] = False, True
        return self._best(options)
