"""Finding the allocation that leaves outcomes most equal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks

_MOST_ENUMERATED = 5_000_000  # allocations times candidates
_MOST_SWAPPED = 200_000
_MOST_STEPS = 60
_CHUNK = 32_768


def gini(outcomes: FloatArray) -> Any:
    """The Gini coefficient along the last axis, which is sorted in place. Outcomes that are all zero are equal."""
    size = outcomes.shape[-1]
    outcomes.sort(axis=-1)
    spread = sum(outcomes[..., part] @ (2.0 * np.arange(*part.indices(size)) + 1 - size) for part in chunks(size))
    return spread / np.maximum(size * outcomes.sum(axis=-1), 1e-300)


@dataclass(frozen=True, eq=False)
class Equaliser:
    """`units` go to some of the people in `queue`, of whom the earlier wins a tie. The others keep their baseline.

    Each of `quotas` marks some people, of whom at least so many must be chosen.
    """

    baseline: FloatArray
    effect: FloatArray
    queue: IntArray
    units: int
    quotas: Sequence[tuple[BoolArray, int]] = ()

    @property
    def is_exact(self) -> bool:
        size, fewer = len(self.queue), min(self.units, len(self.queue) - self.units)
        return (fewer < 12 and math.comb(size, fewer) * len(self.baseline) <= _MOST_ENUMERATED) or fewer == 0

    def solve(self) -> BoolArray:
        if self.is_exact:
            count = math.comb(len(self.queue), self.units)
            subsets = np.fromiter(chain.from_iterable(combinations(self.queue.tolist(), self.units)), np.intp)
            options = np.zeros((count, len(self.baseline)), dtype=bool)
            np.put_along_axis(options, subsets.reshape(count, self.units), True, axis=1)
            return self._best(options)
        starts = [
            self._cheapest(cost) for cost in (self.baseline, -self.effect, np.broadcast_to(0.0, len(self.effect)))
        ]
        return self._best(np.array([self._descend(start) for start in starts]))

    def _outcomes(self, chosen: BoolArray) -> FloatArray:
        outcomes = chosen * self.effect
        outcomes += self.baseline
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
        chosen, waiting = np.zeros((2, len(cost)), dtype=bool)
        waiting[self.queue] = True
        for members, least in self.quotas:
            chosen |= self._lowest(cost, members & waiting, least)
        return np.asarray(chosen | self._lowest(cost, waiting & ~chosen, self.units - int(chosen.sum())))

    def _lowest(self, cost: FloatArray, among: BoolArray, count: int) -> BoolArray:
        if count == 0:
            return np.zeros_like(among)
        contenders = cost[among]
        contenders.partition(count - 1)
        edge = contenders[count - 1]
        del contenders
        chosen: BoolArray = among & (cost < edge)
        chosen[self.queue[(among & (cost == edge))[self.queue]][: count - chosen.sum()]] = True
        return chosen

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
                who = order[part].astype(np.intp)
                values = self.baseline.take(who) + (self.effect.take(who) if share else 0)
                # The values rise, so each part needs only the next stretch of the outcomes.
                stretch = outcomes[start : outcomes.searchsorted(values[-1])]
                below, sums = stretch.searchsorted(values), passed + np.append(0, np.cumsum(stretch))
                cost[who] += (2 * share - 1) * (values * (2 * (start + below) - size) + total - 2 * sums[below])
                start, passed = start + len(stretch), sums[-1]
        return cost

    @cached_property
    def _orders(self) -> list[IntArray]:
        """Everyone by their outcome without a unit, and with one."""
        return [np.argsort(outcomes).astype(np.int32) for outcomes in (self.baseline, self.baseline + self.effect)]

    def _best_swap(self, chosen: BoolArray, cost: FloatArray) -> BoolArray:
        """In a small pool one person moves the distribution, so try the closest calls one by one."""
        width = math.isqrt(_MOST_SWAPPED // len(self.baseline))
        if width == 0:
            return chosen
        order = self.queue[np.argsort(cost[self.queue], kind="stable")]
        leaving, joining = np.meshgrid(order[chosen[order]][::-1][:width], order[~chosen[order]][:width])
        options = np.tile(chosen, (leaving.size + 1, 1))
        rows = np.arange(1, len(options))
        options[rows, leaving.ravel()], options[rows, joining.ravel()] = False, True
        return self._best(options)
