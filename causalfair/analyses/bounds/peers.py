"""For each person whose outcome is unseen, the rate among the seen people who are like them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from causalfair.analyses.bounds.balance import holds_labels, label_classes, raked, score_bands, with_seen_in_every_class
from causalfair.core.arrays import BoolArray, FloatArray, IntArray, places
from causalfair.core.protocols import Learner
from causalfair.inputs.tables import Column, Table, rank_rows
from causalfair.methods.learning import learn, outside_support

NO_PEERS = -1
# The odds in a thinner cell are so noisy that bounds built on them would be too narrow on average.
_FEWEST_IN_CELL = 30
# Where the chance of being seen is under this share of its stratum's, a model would guess at the rate, and a few
# people would carry its correction. Such people count as having no peers, which can only widen the bounds.
_LEAST_RELATIVE_CHANCE = 0.1
# A model blurs a cutoff under which nobody is seen. So the same goes for chances that are lower than all but this share
# of the seen people's, unless they are so near the stratum's own that noise may have put them there.
_LOWEST_OF_SEEN = 0.005
_ORDINARY_RELATIVE_CHANCE = 0.75
_NEARLY_NEVER = 0.001  # no learnt chance is taken as sure, so that every seen person stands for some of the unseen
# Learnt rates are rounded to this grid of log odds, so that bounds at any gamma cost the same in any table.
# The correction for the model's error removes that of the rounding too.
_LOGIT_STEP = 0.01
_LARGEST_LOGIT = 9.0


@dataclass(frozen=True, eq=False)
class Peers:
    """Each cell's `level` is its place in `rates`, or `NO_PEERS`.

    `stands_for[p]` is, for each seen cell, the weight of unseen people with prediction p for a unit of its own.
    `rebalanced[p]` is the part of that which raking added to a model's weight.
    """

    rates: FloatArray
    level: IntArray
    stands_for: FloatArray
    rebalanced: FloatArray

    def take(self, cells: IntArray | slice) -> Peers:
        """Those of some cells, with only the rates that they use."""
        level = self.level[cells]
        is_used = np.bincount(level + 1, minlength=len(self.rates) + 1)[1:] > 0
        renumbered = np.append(np.cumsum(is_used) - 1, NO_PEERS)
        return Peers(self.rates[is_used], renumbered[level], self.stands_for[:, cells], self.rebalanced[:, cells])

    def among(self, is_own: BoolArray) -> Peers:
        """Those of a longer table, in which the cells that are not `is_own` have no peers and stand for nobody."""
        if is_own.all():
            return self
        level = np.full(len(is_own), NO_PEERS, self.level.dtype)
        stands_for, rebalanced = np.zeros((2, 2, len(is_own)))
        level[is_own], stands_for[:, is_own], rebalanced[:, is_own] = self.level, self.stands_for, self.rebalanced
        return Peers(self.rates, level, stands_for, rebalanced)


def find_peers(
    table: Table,
    group: Column,
    covariates: Sequence[Column],
    decision: FloatArray,
    outcome: FloatArray,
    *,
    across_predictions: bool,
    learner: Learner | None,
    seed: int,
) -> Peers:
    """Peers share a stratum: the group and, unless `across_predictions`, the prediction.

    They are equal in the covariates too if those make well-filled cells, and otherwise alike by learnt models.
    """
    seen = ~np.isnan(outcome)
    alike = [group] if across_predictions else [group, Column("the prediction", decision, "binary", (0, 1))]
    stratum, _ = rank_rows([column.values for column in alike], len(table))
    is_mixed = ((np.bincount(stratum, seen) > 0) & (np.bincount(stratum, ~seen) > 0))[stratum]
    if not covariates or not is_mixed.any():
        return _in_cells(table, stratum, decision, outcome)
    if learner is None:
        cell, examples = rank_rows([stratum, *(column.values for column in covariates)], len(table))
        if _are_well_filled(table, cell, len(examples), seen):
            return _in_cells(table, cell, decision, outcome)
        del cell, examples

    def held_out(target: FloatArray | BoolArray, train: BoolArray) -> FloatArray:
        return learn(table, [*alike, *covariates], target, train=train, learner=learner, seed=seed).held_out()

    chance_seen = held_out(seen, is_mixed).clip(max=1 - _NEARLY_NEVER)
    share_positive = (
        held_out(decision, ~seen).clip(_NEARLY_NEVER, 1 - _NEARLY_NEVER) if across_predictions else decision
    )
    logits = special.logit(held_out(outcome, seen)).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    labelled = [column for column in covariates if holds_labels(table, column, outcome)]
    has_peers = np.zeros(len(table), dtype=bool)
    stands_for, rebalanced = np.zeros((2, 2, len(table)))
    for own in np.flatnonzero(np.bincount(stratum, is_mixed)):
        cells = places(stratum == own)
        people = table.with_only([]).take(cells)
        columns = [column.with_values(column.values[cells]) for column in covariates]
        is_seen, chance = seen[cells], chance_seen[cells]
        classes = [label_classes(column.values[cells]) for column in labelled]
        # No bands of the chance of being seen: held out, it is lower for the seen than for the unseen like them.
        classes.append(score_bands(people, logits[cells], is_seen))
        is_covered = _within_reach(people, columns, is_seen, chance)
        has_peers[cells] = is_covered = is_covered & with_seen_in_every_class(classes, is_covered & is_seen)
        # The seen people's residuals correct the learnt rates, each weighted by the odds of being unseen.
        odds_unseen = np.divide(1 - chance, chance, out=np.zeros(len(people)), where=is_covered & is_seen)
        for side, share in enumerate((1 - share_positive[cells], share_positive[cells])):
            weights, unseen = odds_unseen * share, is_covered & ~is_seen & (decision[cells] == side)
            stands_for[side, cells] = balanced = raked(people, classes, weights, unseen)
            rebalanced[side, cells] = balanced - raked(people, [], weights, unseen)
    level = np.rint((logits + _LARGEST_LOGIT) / _LOGIT_STEP).astype(np.int32)
    rates = special.expit(np.arange(level.max() + 1) * _LOGIT_STEP - _LARGEST_LOGIT)
    return Peers(rates, np.where(has_peers, level, NO_PEERS), stands_for, rebalanced)


def _are_well_filled(table: Table, cell: IntArray, cells: int, seen: BoolArray) -> bool:
    # Each cell adds a bias of the order of one person, which must stay under the standard error of their sum.
    if cells**2 > table.people(seen):
        return False
    seen_people = np.bincount(cell, table.counts * seen)
    needed = (seen_people > 0) & (np.bincount(cell, ~seen) > 0)
    return bool((seen_people[needed] >= _FEWEST_IN_CELL).all())


def _in_cells(table: Table, cell: IntArray, decision: FloatArray, outcome: FloatArray) -> Peers:
    seen = ~np.isnan(outcome)
    seen_mass = np.bincount(cell, table.mass * seen)
    rates = _share(np.bincount(cell, table.mass * (outcome == 1)), seen_mass)
    level = np.where(seen_mass[cell] > 0, cell, NO_PEERS)
    stands_for = np.array([_scaled_to_unseen(table, cell, seen, ~seen & (decision == side)) for side in (0, 1)])
    return Peers(rates, level, stands_for, np.zeros_like(stands_for))


def _within_reach(people: Table, columns: Sequence[Column], seen: BoolArray, chance_seen: FloatArray) -> BoolArray:
    """The cells of one stratum whose rate a model can give without extrapolating."""
    share_seen = people.average(seen)
    lowest = float(people.quantiles(np.where(seen, chance_seen, np.nan), [_LOWEST_OF_SEEN])[0])
    least = np.clip(lowest, _LEAST_RELATIVE_CHANCE * share_seen, _ORDINARY_RELATIVE_CHANCE * share_seen)
    return np.asarray((chance_seen >= least) & ~outside_support(columns, seen))


def _scaled_to_unseen(table: Table, cell: IntArray, seen: BoolArray, unseen: BoolArray) -> FloatArray:
    """Equal weights for the `seen` people of each cell, which add up to the mass of its `unseen`."""
    return seen * _share(np.bincount(cell, table.mass * unseen), np.bincount(cell, table.mass * seen))[cell]


def _share(part: FloatArray | IntArray, whole: FloatArray | IntArray) -> FloatArray:
    return np.asarray(np.divide(part, whole, out=np.zeros(len(whole)), where=whole > 0))
