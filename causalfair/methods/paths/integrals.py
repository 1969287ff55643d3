"""The outcome's regression, averaged over the witnesses and over the resolving nodes as if the two were independent.

Write L for the witnesses, M for the late resolving nodes, H for the baseline with the early ones, and μ for
E[Y | group, H, L, M].
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning import OutcomeModel, past_range
from causalfair.methods.learning.support import LOGIT_SLACK
from causalfair.methods.paths.donors import Draws
from causalfair.methods.paths.engine import LEAST_CHANCE, TRULY_ABSENT, Engine
from causalfair.methods.paths.witnesses import Witnesses

_SIDES = (True, False)
_PROBES = 10_000  # cells of each group at which overlap is measured
# Trees are slow to predict. Past so many draws they are read at a random share of them, which is at least the second.
_MOST_DRAWS_IN_FULL = 60_000
_LEAST_SHARE_IN_FULL = 1 / 8


@dataclass(frozen=True, eq=False)
class Probes:
    """Some `cells` with witnesses drawn from one group: the density `ratio` there, and if it lies past all rows'."""

    cells: IntArray
    ratio: FloatArray
    outside: BoolArray


@dataclass(frozen=True, eq=False)
class Integrals:
    """For each cell. A key says whether the group that is drawn from is the focal one.

    `over_witnesses[a]` is μ in group a, averaged over P(L | a, H). `witness_gain[b]` is μ in the cell's own group,
    averaged over P(M | b, H), less the mean of that over the group's L. `ratio` is P(L | H) / P(L | H, M) in that
    group. `residuals` are Y - μ, and `variance_residuals` are made up for the freedom that small cells take.

    Cell arithmetic has neither `probes` nor the noise of draws.
    """

    over_witnesses: Mapping[bool, FloatArray]
    witness_gain: Mapping[bool, FloatArray]
    ratio: FloatArray
    residuals: FloatArray
    variance_residuals: FloatArray
    probes: Mapping[bool, Probes] = field(default_factory=dict)
    over_witnesses_noise: Mapping[bool, FloatArray] = field(default_factory=dict)
    witness_gain_noise: Mapping[bool, FloatArray] = field(default_factory=dict)


def by_cells(engine: Engine, history: Sequence[str], witnesses: Witnesses) -> Integrals | None:
    """None unless each group's every combination of L and M occurs at each H, or is clearly absent."""
    if not engine.exact:
        return None
    table, focal, outcome = engine.table, engine.focal, engine.outcome

    def cells(*names: str) -> IntArray:
        return np.asarray(2 * table.cells([*history, *names])[0] + focal)

    def total(cell: IntArray, values: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(cell, values)[cell])

    def mean(cell: IntArray, weights: FloatArray, at: IntArray) -> FloatArray:
        """An empty cell gets the overall mean, and counts as unsupported."""
        sums, totals = (np.bincount(cell, table.mass * each, at.max() + 1) for each in (weights * outcome, weights))
        return np.asarray(np.divide(sums, totals, out=np.full(len(sums), table.average(outcome)), where=totals > 0)[at])

    at_h, at_l, at_m = cells(), cells(*witnesses.nodes), cells(*witnesses.late)
    at_both = cells(*witnesses.nodes, *witnesses.late)
    mass = table.mass
    ratio = total(at_l, mass) * total(at_m, mass) / (total(at_both, mass) * total(at_h, mass))

    def distinct(cell: IntArray) -> FloatArray:
        return total(at_h, mass / total(cell, mass))

    absent = np.round(distinct(at_l) * distinct(at_m) - distinct(at_both))
    expected_there = total(at_h, table.counts) * (1 - total(at_h, mass * ratio) / total(at_h, mass))
    if ((absent > 0) & (expected_there < TRULY_ABSENT * absent)).any():
        return None

    witness_gain = {}
    for side in _SIDES:
        # By Bayes's rule this is P(M | side, H) / P(M | own group, H, L), up to a factor in H that each mean cancels.
        last = len(witnesses.resolving)
        weights = ratio * engine.chance(last, side) / np.where(focal, *(engine.chance(last, own) for own in _SIDES))
        witness_gain[side] = mean(at_l, weights, at_l) - mean(at_h, weights, at_h)
    residuals = outcome - mean(at_both, np.ones(len(table)), at_both)
    people = total(at_both, table.counts)
    made_up = np.where(people == 1, table.spread(outcome), residuals * np.sqrt(people / np.maximum(people - 1, 1)))
    over_witnesses = {side: mean(at_m, ratio, at_m - focal + side) for side in _SIDES}
    return Integrals(over_witnesses, witness_gain, ratio, residuals, made_up)


def by_draws(engine: Engine, history: Sequence[str], witnesses: Witnesses, seed: int) -> Integrals:
    """From held-out models, with L and M taken from two independent donors."""
    table, focal = engine.table, engine.focal
    at_h, at_l, at_m = ([table[name] for name in names] for names in (history, witnesses.nodes, witnesses.late))
    draws = Draws(table, focal, at_h, seed)
    own = draws.cell
    l_donors = draws.donors(at_l, folds_on=1)
    m_donors = draws.donors(at_m, folds_on=2)
    own_l_donors = np.where(focal[own], l_donors[True], l_donors[False])

    def values(cells: IntArray, l_cells: IntArray, m_cells: IntArray) -> list[FloatArray]:
        pairs = ((at_h, cells), (at_l, l_cells), (at_m, m_cells))
        return [column.values[rows] for columns, rows in pairs for column in columns]

    columns = [*at_h, *at_l, *at_m]
    options = engine.options(0)
    model = OutcomeModel(table, columns, focal, engine.outcome, **options)
    residuals = engine.outcome - model.held_out_at(focal)
    share = max(_MOST_DRAWS_IN_FULL / len(own), _LEAST_SHARE_IN_FULL)
    in_full = np.flatnonzero(generator(seed, Stream.DONORS, 0).random(len(own)) < share)

    def expected(sides: BoolArray, l_cells: IntArray, m_cells: IntArray) -> FloatArray:
        """μ at each draw or, for many, the regressions' part plus an unbiased sample of the rest."""
        there = values(own, l_cells, m_cells)
        if share >= 1 or options["learner"] is not None:
            return model.held_out_at(sides, there, own)
        found = model.smooth_at(sides, there)
        whole = model.held_out_at(sides[in_full], [column[in_full] for column in there], own[in_full])
        found[in_full] += (whole - found[in_full]) / share
        return found

    over_witnesses, over_witnesses_noise, witness_gain, witness_gain_noise = {}, {}, {}, {}
    for side in _SIDES:
        drawn = expected(np.full(len(own), side), l_donors[side], own)
        over_witnesses[side], over_witnesses_noise[side] = draws.average(drawn), draws.noise(drawn)
        drawn = expected(focal[own], own, m_donors[side]) - expected(focal[own], own_l_donors, m_donors[side])
        witness_gain[side], witness_gain_noise[side] = draws.average(drawn), draws.noise(drawn)

    # The odds that a row has drawn witnesses in place of its own are the density ratio.
    chosen, people = draws.one_each()
    cells = own[chosen]
    both = _with_drawn_rows(table, columns, cells, values(cells, own_l_donors[chosen], cells), people)
    both_focal = np.concatenate([focal, focal[cells]])
    is_drawn = np.arange(len(both)) >= len(table)
    del options["summaries"]  # those of another table
    classifier = OutcomeModel(both, list(both.columns.values()), both_focal, is_drawn.astype(float), **options)
    log_ratio = _log_odds(classifier.held_out_at(focal, cells=np.arange(len(table))))

    first_draws = np.unique(own, return_index=True)[1]
    members = [np.flatnonzero(focal == side) for side in _SIDES]
    some = np.concatenate([each[:: len(each) // _PROBES + 1] for each in members])
    probes = {}
    for side in _SIDES:
        drawn_values = values(some, l_donors[side][first_draws[some]], some)
        there = _log_odds(classifier.held_out_at(np.full(len(some), side), drawn_values, some))
        seen = log_ratio[focal == side]
        known = np.arange(len(seen) + len(there)) < len(seen)
        outside = past_range(np.concatenate([seen, there]), known, LOGIT_SLACK)[~known] & (there > seen.max())
        probes[side] = Probes(some, np.exp(there), outside)
    return Integrals(
        over_witnesses,
        witness_gain,
        np.exp(log_ratio),
        residuals,
        residuals,
        probes,
        over_witnesses_noise,
        witness_gain_noise,
    )


def _with_drawn_rows(
    table: Table, columns: Sequence[Column], cells: IntArray, values: Sequence[FloatArray], people: FloatArray
) -> Table:
    """The table, followed by copies of some cells with other values. Together the copies weigh as much as it does."""
    counts = np.floor(people)
    weights = np.concatenate([np.ones(len(table)), people / counts])
    both = table.with_only(()).take(np.concatenate([np.arange(len(table)), cells]))
    if both.weights is not None:
        weights *= both.weights
    stacked = [
        column.with_values(np.concatenate([column.values, more])) for column, more in zip(columns, values, strict=True)
    ]
    return Table(
        columns={column.name: column for column in stacked},
        counts=np.concatenate([table.counts, counts]),
        weights=None if (weights == 1).all() else weights,
        clusters=both.clusters,
    )


def _log_odds(chance: FloatArray) -> FloatArray:
    return np.asarray(special.logit(chance.clip(LEAST_CHANCE, 1 - LEAST_CHANCE)))
