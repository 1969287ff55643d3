"""Readable rules, such as `age >= 61 and region is north or west`, for where a target is extreme."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.wording import joined
from causalfair.inputs.tables import Column, Table

_CUTS = 32  # quantiles at which a number may be cut
_LEAST_IMPROVEMENT = 0.5  # standard errors, by which a further condition must earn its place


@dataclass(frozen=True, eq=False)
class Condition:
    """A column lies in some of the bins that `edges` make. The last bin is for missing values."""

    name: str
    edges: FloatArray
    inside: BoolArray
    text: str

    def mask(self, table: Table) -> BoolArray:
        return self.inside.take(_bins(table[self.name].values, self.edges))


@dataclass(frozen=True, eq=False)
class Rule:
    """Conditions that all hold. With none, the rule takes everyone."""

    conditions: tuple[Condition, ...] = ()

    def mask(self, table: Table) -> BoolArray:
        """The cells that meet the rule, in any table taken from the one that it was found in."""
        inside = np.ones(len(table), dtype=bool)
        for condition in self.conditions:
            inside &= condition.mask(table)
        return inside

    def __str__(self) -> str:
        return " and ".join(condition.text for condition in self.conditions) or "everyone"


def find_rule(
    table: Table,
    names: Sequence[str],
    target: FloatArray,
    where: BoolArray,
    *,
    baseline: float,
    most_conditions: int = 3,
    fewest_people: int = 20,
) -> Rule:
    """Greedily find the rule among the `where` cells whose mean target lies most surely above `baseline`.

    The mean that it was chosen for is too high: measure the rule on other cells.
    """
    cells = np.flatnonzero(where)
    if len(cells) == 0 or not names:
        return Rule()
    mass = table.mass[cells]
    excess = mass * (target[cells] - baseline)
    sums = np.array([excess, mass, table.counts[cells]])
    edges = {name: _edges(table[name], cells) for name in names}
    bins = {name: _bins(table[name].values[cells], edges[name]) for name in names}
    # A rule's score is its total excess over the root of its mass, so `noise` is the standard error of any score.
    noise = float(np.sqrt(np.average((target[cells] - baseline) ** 2, weights=mass)))
    score = float(excess.sum() / np.sqrt(mass.sum()))
    conditions: list[Condition] = []
    while len(conditions) < most_conditions:
        splits = {
            name: _best_split(table[name], bins[name], len(edges[name]) + 2, sums, fewest_people) for name in names
        }
        name = max(names, key=lambda name: splits[name][0])
        better, inside = splits[name]
        if better <= score + (_LEAST_IMPROVEMENT * noise if conditions else 0):
            break
        conditions.append(Condition(name, edges[name], inside, _describe(table[name], edges[name], inside)))
        score = better
        sums = sums * inside[bins[name]]  # cells outside the rule count no more
    return Rule(tuple(conditions))


def _edges(column: Column, cells: IntArray) -> FloatArray:
    """The lowest value of every bin but the first."""
    if column.levels:
        return np.arange(1.0, len(column.levels))
    values = np.sort(column.values[cells])
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return values
    cuts = values[np.linspace(0, len(values) - 1, _CUTS + 1).astype(np.intp)[1:]]
    if len(np.unique(cuts)) > _CUTS // 2 and (cuts % 1).any():
        # A rule should be readable: keep three digits of the range, without its tails.
        cuts = cuts.round(2 - int(np.floor(np.log10(cuts[-4] - cuts[2]))))
    return np.asarray(np.unique(cuts))


def _bins(values: FloatArray, edges: FloatArray) -> IntArray:
    return np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))


def _best_split(column: Column, bins: IntArray, size: int, sums: FloatArray, fewest: int) -> tuple[float, BoolArray]:
    """The best score of a condition on one column, and its bins. `sums` has each cell's excess, mass and people."""
    totals = np.array([np.bincount(bins, row, size) for row in sums])
    # A condition takes the first few bins of some order: labels by their mean, or low values, high values or blanks.
    if column.kind in ("categorical", "binary"):
        present = np.flatnonzero(totals[1])
        orders = [present[np.argsort(-totals[0, present] / totals[1, present], kind="stable")]]
    else:
        orders = [np.arange(size - 1), np.arange(size - 1)[::-1], np.array([size - 1])]
    best = -np.inf
    inside = np.zeros(size, dtype=bool)
    for order in orders:
        excess, mass, people = np.cumsum(totals[:, order], axis=1)
        scores = np.where((people >= fewest) & (people < totals[2].sum()), excess / np.sqrt(mass + 1e-300), -np.inf)
        if scores.max() > best:
            best = float(scores.max())
            inside = np.isin(np.arange(size), order[: scores.argmax() + 1])
    return best, inside


def _describe(column: Column, edges: FloatArray, inside: BoolArray) -> str:
    chosen = np.flatnonzero(inside)
    if column.levels:
        return f"{column.name} is {joined(([*column.levels, 'blank'][level] for level in chosen), 'or')}"
    if inside[-1] or inside[:-1].all():
        return f"{column.name} is {'blank' if inside[-1] else 'not blank'}"
    if inside[0]:
        return f"{column.name} < {edges[chosen[-1]]:.10g}"
    return f"{column.name} >= {edges[chosen[0] - 1]:.10g}"
