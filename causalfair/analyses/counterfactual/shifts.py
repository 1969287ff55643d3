"""How far a model's answers move when people are swapped, by the mechanisms alone, and with what error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalfair.analyses.counterfactual.fitting import FittedModel
from causalfair.analyses.counterfactual.model import StructuralModel
from causalfair.analyses.counterfactual.replicates import BLOCKS, REPLICATES, SIGNS, deviations
from causalfair.analyses.counterfactual.swaps import Swaps
from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.inference.units import independent_units
from causalfair.inputs.predictors import Predictions, Predictor

# Stratified draws leave a variance that falls with their square, and a large table's neighbours share the work.
_FEWEST_DRAWS, _MOST_DRAWS, _ROWS_DRAWN = 2, 6, 400_000
# Replicates are compared on some people only. That adds to their spread, by a share that this many keep small.
_PEOPLE_A_ROOT, _MOST_REPLICATED = 15, 6_000


@dataclass(frozen=True)
class Measured:
    """A mean over people. `inflation` is how far one more dose of the fit's noise raises it."""

    value: float
    error: float
    df: float
    inflation: float


@dataclass(frozen=True)
class Shift:
    """The change in a score or a decision from reference to focal: its mean, and the mean of its size."""

    signed: Measured
    size: Measured
    noise: float = 0.0  # the mean size of the change that a replicate of the fit makes to one person's shift


@dataclass(frozen=True, eq=False)
class World:
    """A structural model in which the `moved` nodes follow the group, and the `held` ones do not."""

    structure: StructuralModel
    moved: Sequence[str]
    held: Sequence[str]

    @classmethod
    def of(
        cls, structure: StructuralModel, sources: Sequence[str], resolving: Sequence[str], read: Sequence[str]
    ) -> World:
        """Only the nodes through which the group reaches what the model reads are moved."""
        reached = structure.affected(sources, resolving)
        cut = structure.graph.without_edges(edge for edge in structure.graph.edges if edge[1] in resolving)
        needed = {*read, *cut.ancestors(read)}
        moved = [node for node in reached if node in needed]
        structure.check_mechanisms(moved, sources)
        return cls(structure, moved, (*resolving, *(node for node in reached if node not in needed)))

    @property
    def is_fitted(self) -> bool:
        return bool(self.moved) and isinstance(self.structure, FittedModel)

    def answers(self, swaps: Swaps, predictor: Predictor) -> Predictions:
        def rows(batch: Swaps) -> pd.DataFrame:
            structure = self.structure
            if batch.replicate is not None and isinstance(structure, FittedModel):
                structure = structure.replicated(self.moved, batch.replicate)
            return batch.swapped(structure, self.held)

        return swaps.answers(predictor, rows)


def measure_shifts(
    swaps: Swaps, before: Predictions, predictor: Predictor, world: World
) -> tuple[list[Shift], Predictions]:
    """The shift in the score and, if there is one, in the decision; and the answers in one draw of the swap."""
    is_random = swaps.is_random or any(world.structure.mechanisms[node].is_random for node in world.moved)
    draws = int(np.clip(_ROWS_DRAWN // len(swaps), _FEWEST_DRAWS, _MOST_DRAWS)) if is_random else 1
    first = world.answers(replace(swaps, draw=(0, draws)), predictor)
    totals = _changes(swaps, before, first)
    for draw in range(1, draws):
        totals += _changes(swaps, before, world.answers(replace(swaps, draw=(draw, draws)), predictor))
    totals /= draws
    departures: Sequence[FloatArray | None] = [None] * len(totals)
    noises = [0.0] * (len(totals) // 2)
    if world.is_fitted:
        departures, noises = _replicated(swaps, before, predictor, world)
    blocks = world.structure.blocks if isinstance(world.structure, FittedModel) else np.empty(0, dtype=np.int8)
    means = [_mean(swaps, values, own, blocks) for values, own in zip(totals, departures, strict=True)]
    # The rows alternate between a change and its size.
    return [Shift(*parts) for parts in zip(means[::2], means[1::2], noises, strict=True)], first


def _changes(swaps: Swaps, before: Predictions, after: Predictions) -> np.ndarray:
    """For the score and then the decision, one row of each entry's change and one of its size."""
    pairs = list(zip(before.outputs, after.outputs, strict=False))
    changes = np.empty((2 * len(pairs), len(swaps)), dtype=np.float32)
    for index, pair in enumerate(pairs):
        changes[2 * index] = swaps.towards_focal(*pair)
        np.abs(changes[2 * index], out=changes[2 * index + 1])
    return changes


def _replicated(
    swaps: Swaps, before: Predictions, predictor: Predictor, world: World
) -> tuple[list[FloatArray], list[float]]:
    """How far each replicate of the fit moves each mean, and each output of one person.

    They are compared on evenly spaced people, with the same draws.
    """
    count = min(len(swaps), round(_PEOPLE_A_ROOT * math.sqrt(len(swaps))), _MOST_REPLICATED)
    people = ((np.arange(count) + 0.5) * len(swaps) / count).astype(np.intp)
    entries = np.tile(people, REPLICATES + 1)
    stacked = replace(swaps.some(entries), replicate=np.repeat(np.arange(REPLICATES + 1), count))
    changes = _changes(stacked, before.take(entries), world.answers(stacked, predictor))
    mass = swaps.some(people).mass
    changes = changes.reshape(len(changes), -1, count)
    departures = changes[:, 1:] - changes[:, :1]  # replicate 0 is the fit itself
    shares = mass / mass.sum()
    return list(departures @ shares), (np.abs(departures[::2]) @ shares).mean(axis=1).tolist()


def _mean(swaps: Swaps, values: FloatArray, departures: FloatArray | None, blocks: IntArray) -> Measured:
    """The error has three parts: who is in the table, the fit, and what is left of the draws."""
    table = swaps.table
    mass = swaps.mass
    by_cell = np.bincount(swaps.cell, values, len(table)) / np.maximum(swaps.copies, 1)
    described = np.zeros(len(table), dtype=bool)
    described[swaps.cell] = True
    # In a cell of one person the draws' error is part of the difference between people.
    drawn = float(np.linalg.norm(mass * (values - by_cell[swaps.cell])) / mass.sum())
    mean = table.mean(by_cell, described)
    del by_cell, mass
    error, df = table.error(mean.influence)
    if departures is None:
        return Measured(mean.value, math.hypot(error, drawn), df, 0.0)
    inflation = float(departures.mean())
    if len(blocks) == len(table):
        # The same people make the fit and the mean, so their errors are added replicate by replicate.
        by_block = np.bincount(np.abs(blocks) - 1, deviations(table, blocks) * mean.influence, BLOCKS)
        error = float(np.std(departures + SIGNS[1:] @ by_block))
    else:
        error = math.hypot(error, float(np.std(departures)))
    return Measured(mean.value, math.hypot(error, drawn), min(BLOCKS, _units(swaps) - 1), inflation)


def _units(swaps: Swaps) -> float:
    """The people, or clusters, of the smaller of the two groups; at least two."""
    table = swaps.table
    sides = [swaps.groups.codes == group for group in (swaps.group, swaps.groups.reference)]
    return max(min(independent_units(table, side) for side in sides), 2)
