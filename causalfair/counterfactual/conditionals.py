"""A fitted node's distribution given its parents, on encoded columns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from causalfair.arrays import BoolArray, FloatArray, IntArray, chunks
from causalfair.counterfactual.mechanisms import CHANGES_SELDOM, KEEPS_RANK, couple, pick
from causalfair.learning import learn
from causalfair.learning.basis import QUADRATIC
from causalfair.tables import Column, Table

Parents = Sequence[FloatArray]

_FEW_VALUES = 20
_HEAVY_ATOM = 0.2
_PEOPLE_A_CELL = 15
_MOST_COMBINATIONS = 24
_MOST_MODELLED_LABELS = 12
_MOST_KNOTS = 200
_MOST_CELLS = 30_000
_CHUNK = 65_536


class Cells:
    """The combinations of some discrete parents that the table holds. Any other gets -1."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self.cell, examples = table.cells(names)
        self.size = len(examples)
        self._known = [table[name].values[examples] for name in names]

    def of(self, parents: Parents, length: int) -> IntArray:
        found, known = np.zeros(length, dtype=np.intp), np.zeros(self.size, dtype=np.intp)
        for values, own in zip(parents, self._known, strict=True):
            levels = pd.Index(np.unique(own))
            codes = levels.get_indexer(values)
            known = known * len(levels) + levels.get_indexer(own)
            keys = pd.Index(np.unique(known))
            found = np.where((codes < 0) | (found < 0), -1, keys.get_indexer(found * len(levels) + codes))
            known = keys.get_indexer(known)
        return found


class Learner:
    """Conditional means: cell means where the parents are discrete and well filled, and else the shared learners."""

    def __init__(self, table: Table, parents: Sequence[str], learner: Any, seed: int) -> None:
        self.table, self.parents, self._learner, self._seed = table, parents, learner, seed
        people = np.bincount(table.cells(parents)[0], table.counts)
        sparse = people @ (people < _PEOPLE_A_CELL) > 0.01 * people.sum() and len(people) > 4
        self.cells = None if sparse else Cells(table, parents)

    def mean(self, target: FloatArray, only: int | None = None) -> Callable[[Parents, int], FloatArray]:
        table = self.table
        if self.cells is not None:
            means = np.bincount(self.cells.cell, table.mass * target) / np.bincount(self.cells.cell, table.mass)
            return _CellMeans(self.cells, np.append(means, table.mean(target).value))
        columns = [table[name] for name in self.parents]
        options: dict[str, Any] = {"learner": self._learner, "most_cells": _MOST_CELLS, "only": only}
        return _ModelMeans(learn(table, columns, target, seed=self._seed, **options).fitted)


class _CellMeans:
    def __init__(self, cells: Cells, means: FloatArray) -> None:
        self.cells, self.means = cells, means

    def __call__(self, parents: Parents, length: int) -> FloatArray:
        return self.means.take(self.cells.of(parents, length))


class _ModelMeans:
    def __init__(self, fit: Any) -> None:
        self.fit = fit

    def __call__(self, parents: Parents, length: int) -> FloatArray:
        return np.asarray(self.fit.predict(parents))


class Labels:
    """A text or yes/no node: a chance for each label. Rare labels share one model."""

    coupling = CHANGES_SELDOM

    def __init__(self, column: Column, learner: Learner) -> None:
        table, codes = learner.table, column.values.astype(np.intp)
        shares = np.bincount(codes, table.mass, len(column.levels)) / table.mass.sum()
        order = np.argsort(-shares, kind="stable")
        # Each label follows its own model, or the pooled one of the rare labels.
        self._model = np.minimum(np.argsort(order), len(order) if learner.cells else _MOST_MODELLED_LABELS)
        self._within = shares / np.maximum(np.bincount(self._model, shares), 1e-300)[self._model]
        only, models = QUADRATIC if len(order) > 3 else None, range(len(order) == 2, self._model.max() + 1)
        self._means = [learner.mean((self._model[codes] == model).astype(float), only) for model in models]

    def _chances(self, parents: Parents, length: int) -> FloatArray:
        chances = np.array([mean(parents, length) for mean in self._means])
        chances = np.concatenate([1 - chances, chances]) if len(self._model) == 2 else chances + 1e-12
        return np.asarray((chances / chances.sum(axis=0))[self._model] * self._within[:, None])

    def _chunks(self, length: int) -> Iterator[slice]:
        return chunks(length, max(8 * _CHUNK // len(self._model), 1))

    def draw(self, parents: Parents, luck: FloatArray) -> FloatArray:
        parts = [
            pick(self._chances([values[part] for values in parents], len(luck[part])), luck[part])
            for part in self._chunks(len(luck))
        ]
        return np.concatenate(parts).astype(float)

    def move(self, values: FloatArray, before: Parents, after: Parents, luck: FloatArray) -> FloatArray:
        moved = np.empty(len(values))
        for part in self._chunks(len(values)):
            first, second = (
                self._chances([column[part] for column in side], len(luck[part])) for side in (before, after)
            )
            moved[part] = couple(values[part].astype(np.intp), first, second, luck[part], ordered=False)
        return moved


class Numbers:
    """A numeric or ordered node.

    It keeps its additive noise, unless that noise differs between strata of the parents: then it keeps the noise's
    rank. A node with few values, or with many people on one, keeps its own rank and so takes only values seen.
    """

    def __init__(self, column: Column, learner: Learner, noise: str) -> None:
        table, values = learner.table, column.values
        level, examples = table.cells([column.name])
        distinct = values[examples]
        lumpy = len(distinct) <= _FEW_VALUES or np.bincount(level, table.mass).max() > _HEAVY_ATOM * table.mass.sum()
        self.discrete = bool(column.levels) or (lumpy and noise != "additive")
        self._whole = noise != "additive" and not (distinct % 1).any()
        self._least = 0.0 if distinct[0] >= 0 and noise != "additive" else -np.inf
        self._mean = learner.mean(values)
        del distinct, level, examples
        rows = slice(None, None, len(table) // 200_000 + 1)
        table, values = table.take(rows), values[rows]
        parents = [table[name].values for name in learner.parents]
        means = self._mean(parents, len(table))
        self._choose_strata(table, learner, means)
        stratum, kept = self._strata(parents, means), values if self.discrete else values - means
        self.additive = not self.discrete and (
            noise == "additive" or (noise == "auto" and _is_alike(table, kept, stratum))
        )
        self.coupling = "keeps its additive noise" if self.additive else KEEPS_RANK
        self._pooled = _ladder(kept, table.mass, self.discrete)
        self._ladders = {
            own: _ladder(kept[members], table.mass[members], self.discrete)
            for own, members in _members(stratum)
            if not self.additive and own >= 0 and (self.discrete or table.counts[members].sum() >= _PEOPLE_A_CELL)
        }

    def draw(self, parents: Parents, luck: FloatArray) -> FloatArray:
        means = self._mean(parents, len(luck))
        return self._at_rank(luck, self._strata(parents, means), means)

    def move(self, values: FloatArray, before: Parents, after: Parents, luck: FloatArray) -> FloatArray:
        old, new = self._mean(before, len(values)), self._mean(after, len(values))
        if self.additive:
            return self._valid(values + (new - old))
        ranks, beyond, kept = np.empty(len(values)), np.zeros(len(values)), values if self.discrete else values - old
        for own, members in _members(self._strata(before, old)):
            steps, ends = self._ladders.get(own, self._pooled)
            if self.discrete:
                low, high = (np.append(0, ends)[steps.searchsorted(kept[members], side)] for side in ("left", "right"))
                ranks[members] = low + luck[members] * (high - low)
            else:
                ranks[members] = np.interp(kept[members], steps, ends)
                beyond[members] = kept[members] - kept[members].clip(steps[0], steps[-1])
        return self._at_rank(ranks, self._strata(after, new), new + beyond)

    def _at_rank(self, ranks: FloatArray, stratum: IntArray, means: FloatArray) -> FloatArray:
        found = np.empty(len(ranks))
        for own, members in _members(stratum):
            steps, ends = self._ladders.get(own, self._pooled)
            if self.discrete:
                found[members] = steps[np.minimum(ends.searchsorted(ranks[members], "right"), len(steps) - 1)]
            else:
                found[members] = np.interp(ranks[members], ends, steps)
        return found if self.discrete else self._valid(found + means)

    def _valid(self, values: FloatArray) -> FloatArray:
        return np.maximum(values.round() if self._whole else values, self._least)

    def _choose_strata(self, table: Table, learner: Learner, means: FloatArray) -> None:
        """The parents' cells, or else those of the parents with few labels, crossed with bands of the mean."""
        self._positions = list(range(len(learner.parents)))
        if learner.cells is not None:
            self._cells, self._edges = learner.cells, np.empty(0)
            return
        self._positions, combinations = [], 1
        for position, name in sorted(enumerate(learner.parents), key=lambda item: len(table[item[1]].levels)):
            if 0 < combinations * len(table[name].levels) <= min(_MOST_COMBINATIONS, table.people() / 100):
                self._positions.append(position)
                combinations *= len(table[name].levels)
        self._cells = Cells(table, [learner.parents[position] for position in self._positions])
        bands = max(round((table.people() / combinations) ** (1 / 3) * (1 if self.discrete else 0.4)), 1)
        self._edges = np.unique(table.quantiles(means, np.arange(1, bands) / bands))

    def _strata(self, parents: Parents, means: FloatArray) -> IntArray:
        cell = self._cells.of([parents[position] for position in self._positions], len(means))
        return np.where(cell < 0, -1, cell * (len(self._edges) + 1) + self._edges.searchsorted(means))


def _members(stratum: IntArray) -> Iterator[tuple[int, IntArray]]:
    order = np.argsort(stratum.astype(np.int16) if stratum.max(initial=0) < 2**15 else stratum, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
        if len(members):
            yield int(stratum[members[0]]), members


def _ladder(values: FloatArray, mass: FloatArray, discrete: bool) -> tuple[FloatArray, FloatArray]:
    """Rising values with their ranks: the top of each one's share if discrete, and else its middle."""
    steps, level = np.unique(values, return_inverse=True)
    shares = np.bincount(level, mass) / mass.sum()
    ends = np.cumsum(shares)
    if discrete:
        return steps, ends
    wanted = special.ndtr(np.linspace(-4, 4, min(_MOST_KNOTS, 2 + round(2 * len(steps) ** 0.5))))
    kept = np.unique([0, *np.minimum(ends.searchsorted(wanted), len(steps) - 1), len(steps) - 1])
    return steps[kept], (ends - shares / 2)[kept]


def _is_alike(table: Table, residuals: FloatArray, stratum: IntArray) -> bool:
    """Whether the residuals' size, and their share above zero, are the same in every stratum, as far as can be told."""
    mass = np.bincount(stratum + 1, table.mass)
    filled: BoolArray = mass > 0
    for values in (np.abs(residuals), (residuals > 0).astype(float)):
        centred, spread = values - table.mean(values).value, table.spread(values)
        between = np.sum(np.bincount(stratum + 1, table.mass * centred)[filled] ** 2 / mass[filled])
        statistic = between / max(spread**2, 1e-300) * table.effective_size() / mass.sum()
        if filled.sum() > 1 and special.chdtrc(filled.sum() - 1, statistic) < 1e-4:
            return False
    return True
