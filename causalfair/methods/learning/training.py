"""The cells that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Table
from causalfair.methods.learning.folds import draw_people

_FEWEST_IN_STRATUM = 1_500  # so that a small group or a rare event is not sampled away


@dataclass(frozen=True, eq=False)
class Training:
    """Some `cells` of a table, each with `counts` people of these `weights`.

    A numeric target is standardised; a binary one is 0 or 1.
    """

    cells: IntArray
    values: Sequence[FloatArray]
    target: FloatArray
    counts: FloatArray
    weights: FloatArray
    is_binary: bool

    @property
    def mass(self) -> FloatArray:
        return self.counts * self.weights

    @property
    def mean(self) -> float:
        """The target's mean; for a binary one, kept half a person away from 0 and 1."""
        prior = 0.5 if self.is_binary else 0.0
        return float((self.mass @ self.target + prior) / max(self.mass.sum() + 2 * prior, 1e-300))

    def with_counts(self, counts: FloatArray) -> Training:
        """Only so many people of each cell."""
        kept = counts > 0
        return replace(
            self,
            cells=self.cells[kept],
            values=[column[kept] for column in self.values],
            target=self.target[kept],
            counts=counts[kept],
            weights=self.weights[kept],
        )


def training_sample(
    table: Table, usable: BoolArray, strata: IntArray, most_people: float
) -> tuple[IntArray, FloatArray, FloatArray]:
    """The cells, counts and weights of a stratified sample. It takes no seed, so that a fit is the same for all."""
    cells = np.flatnonzero(usable).astype(np.int32)
    counts = table.counts[cells]
    people = table.people(usable)
    weights = np.ones(len(cells)) if table.weights is None else table.weights[cells]
    if people > most_people:
        rng = generator(0, Stream.TRAINING_SAMPLE)
        sizes = np.bincount(strata[cells], counts)
        # Weights slow the trees down, so strata are drawn apart only where one is too small for its share.
        is_scarce = (sizes > 0) & (sizes / people * most_people < _FEWEST_IN_STRATUM)
        ordinary = ~is_scarce[strata[cells]]
        counts[ordinary] = draw_people(counts[ordinary], int(most_people * sizes[~is_scarce].sum() / people), rng)
        for stratum in np.flatnonzero(is_scarce):
            members = strata[cells] == stratum
            drawn = min(sizes[stratum], _FEWEST_IN_STRATUM)
            counts[members] = draw_people(counts[members], int(drawn), rng)
            # The inverse of the stratum's sampling rate, relative to that of everyone else.
            weights[members] *= sizes[stratum] / drawn * most_people / people
        cells, weights, counts = cells[counts > 0], weights[counts > 0], counts[counts > 0]
    return cells, counts, weights / np.average(weights, weights=counts)
