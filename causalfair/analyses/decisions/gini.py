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
_FEWEST_UNCOUNTED = 12  # choosing this many is past that limit in any pool, and slow even to count
_MOST_SWAPPED = 200_000  # allocations times candidates, in one batch of trials
_MOST_STEPS = 60
_LEAST_GAIN = 1e-10  # a step that lowers the coefficient by less ends the search
_TIED = 1e-13  # coefficients this close differ by rounding, so the queue decides
_CHUNK = 32_768


def gini(outcomes: FloatArray) -> Any:
    """The Gini coefficient along the last axis, which is sorted in place. Outcomes that are all zero are equal."""
    size = outcomes.shape[-1]
    outcomes.sort(axis=-1)
    # In sorted values, the sum of all differences is that of (2i + 1 - n) times value i.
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
        """Whether every allocation can be tried."""
        size = len(self.queue)
        fewer = min(self.units, size - self.units)
        return (
            fewer < _FEWEST_UNCOUNTED and math.comb(size, fewer) * len(self.baseline) <= _MOST_ENUMERATED
        ) or fewer == 0

    def solve(self) -> BoolArray:
        if self.is_exact:
            count = math.comb(len(self.queue), self.units)
            subsets = np.fromiter(chain.from_iterable(combinations(self.queue.tolist(), self.units)), np.intp)
            options = np.zeros((count, len(self.baseline)), dtype=bool)
            np.put_along_axis(options, subsets.reshape(count, self.units), True, axis=1)
            return self._best(options)
        # The search starts from need, from efficiency and from the lottery, so it never does worse than those.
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
        """The first of the most equal allocations that meet the quotas."""
        batches = chunks(len(options), max(_MOST_SWAPPED // len(self.baseline), 1))
        scores = np.concatenate([self._gini(options[batch]) for batch in batches])
        for members, least in self.quotas:
            scores[options[:, members].sum(axis=1) < least] = np.inf
        return np.asarray(options[np.argmax(scores <= scores.min() + _TIED)])

    def _cheapest(self, cost: FloatArray) -> BoolArray:
        """The allocation of least total cost that meets the quotas."""
        chosen, waiting = np.zeros((2, len(cost)), dtype=bool)
        waiting[self.queue] = True
        for members, least in self.quotas:
            chosen |= self._lowest(cost, members & waiting, least)
        return np.asarray(chosen | self._lowest(cost, waiting & ~chosen, self.units - int(chosen.sum())))

    def _lowest(self, cost: FloatArray, among: BoolArray, count: int) -> BoolArray:
        """So many of the lowest costs, with ties going by the queue."""
        if count == 0:
            return np.zeros_like(among)
        contenders = cost[among]
        contenders.partition(count - 1)
        edge = contenders[count - 1]
        del contenders
        chosen: BoolArray = among & (cost < edge)
        tied = self.queue[(among & (cost == edge))[self.queue]]
        chosen[tied[: count - chosen.sum()]] = True
        return chosen

    def _descend(self, chosen: BoolArray) -> BoolArray:
        """The sum of all differences is concave in the outcomes' distribution, so a linearised step never hurts."""
        score = self._gini(chosen)
        for _ in range(_MOST_STEPS):
            step, better = self._step(chosen, score)
            if better >= score - _LEAST_GAIN:
                break
            chosen, score = step, better
        return chosen

    def _step(self, chosen: BoolArray, score: float) -> tuple[BoolArray, float]:
        cost = self._marginal_cost(chosen, score)
        step = self._cheapest(cost)
        if (better := self._gini(step)) < score - _LEAST_GAIN:
            return step, better
        step = self._best_swap(chosen, cost)
        return step, self._gini(step)

    def _marginal_cost(self, chosen: BoolArray, score: float) -> FloatArray:
        """What a unit adds to a candidate's total distance from everyone, less its worth in the larger total."""
        orders = self._orders
        outcomes = self._outcomes(chosen)
        outcomes.sort()
        size = len(outcomes)
        total = outcomes.sum()
        cost = -score * size * self.effect
        for has_unit, order in zip((False, True), orders, strict=True):
            start = 0  # of the outcomes not yet passed
            passed = 0.0  # the sum of the others
            for part in chunks(len(order), _CHUNK):
                who = order[part].astype(np.intp)
                values = self.baseline.take(who) + (self.effect.take(who) if has_unit else 0)
                # The values rise, so each part needs only the next stretch of the outcomes.
                stretch = outcomes[start : outcomes.searchsorted(values[-1])]
                below = stretch.searchsorted(values)
                sums = passed + np.append(0, np.cumsum(stretch))
                # From v to all n outcomes, of which k lie below it, the distance is v (2k - n) + total - 2 (their sum).
                distance = values * (2 * (start + below) - size) + total - 2 * sums[below]
                cost[who] += distance if has_unit else -distance
                start += len(stretch)
                passed = sums[-1]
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
        options[rows, leaving.ravel()] = False
        options[rows, joining.ravel()] = True
        return self._best(options)
