"""The cells that a model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalfair.arrays import BoolArray, FloatArray, IntArray
from causalfair.learning.folds import draw_people
from causalfair.randomness import generator
from causalfair.tables import Table

_LEAST_SHARE_OF_SAMPLE = 0.15  # for each stratum, so that a small group or a rare event is not sampled away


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

    def with_counts(self, counts: FloatArray) -> "Training":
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
    counts, people = table.counts[cells], table.people(usable)
    weights = np.ones(len(cells)) if table.weights is None else table.weights[cells]
    if people > most_people:
        rng = generator(0, 1)
        for stratum in range(int(strata.max()) + 1):
            members = strata[cells] == stratum
            size = float(counts @ members)
            drawn = min(size, np.ceil(most_people * max(size / people, _LEAST_SHARE_OF_SAMPLE)))
            counts[members] = draw_people(counts[members], int(drawn), rng)
            weights[members] *= size / max(drawn, 1)
        cells, weights, counts = cells[counts > 0], weights[counts > 0], counts[counts > 0]
    return cells, counts, weights / np.average(weights, weights=counts)
