"""The people of a table, each as they are and as they would be in another group."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.arrays import BoolArray, FloatArray, IntArray
from causalfair.counterfactual.model import StructuralModel
from causalfair.errors import DataError
from causalfair.inference import Sample
from causalfair.learning import draw_people
from causalfair.randomness import generator
from causalfair.tables import Groups, Table

_MOST_PEOPLE = 2_000_000


@dataclass(frozen=True, eq=False)
class Swaps:
    """One entry a person, in an order that does not depend on the input's.

    `row` is the person's row of the user's frame, and `stand_in` a row of the other group, whose protected values
    they get. `sample` counts each entry as the people that it stands for.
    """

    frame: pd.DataFrame
    protected: tuple[str, ...]
    row: IntArray
    stand_in: IntArray
    focal: BoolArray
    sample: Sample
    seed: int

    @classmethod
    def of(cls, frame: pd.DataFrame, table: Table, groups: Groups, focal: int, target: str, seed: int) -> "Swaps":
        if table.cell_of_row is None:
            raise DataError("A counterfactual audit needs the rows themselves. Draw a sample first, without sample=.")
        rng, is_focal, is_reference = generator(seed, 8), groups.codes == focal, groups.codes == groups.reference
        chosen = {"all": is_focal | is_reference, "focal": is_focal, "reference": is_reference}[target]
        cell = np.repeat(np.arange(len(table)), draw_people(table.counts * chosen, _MOST_PEOPLE, rng).astype(np.intp))
        row_of_cell = np.empty(len(table) + 1, dtype=np.intp)
        row_of_cell[table.cell_of_row] = np.arange(len(frame))
        row = row_of_cell[cell]
        if table.people() == np.count_nonzero(table.cell_of_row >= 0) and len(cell) == table.people(chosen):
            rows = np.flatnonzero(np.append(chosen, False)[table.cell_of_row])
            if np.array_equal(np.bincount(table.cell_of_row[rows], minlength=len(table)), table.counts * chosen):
                row = rows[np.argsort(table.cell_of_row[rows], kind="stable")]
        stand_in = np.empty(len(cell), dtype=np.intp)
        for own, other in ((is_focal, is_reference), (is_reference, is_focal)):
            ends = np.cumsum(table.mass * other)
            stand_in[own[cell]] = row_of_cell[
                ends.searchsorted(np.sort(rng.random(own[cell].sum())) * ends[-1], "right")
            ]
            stand_in[own[cell]] = rng.permutation(stand_in[own[cell]])
        return cls(
            frame,
            groups.columns,
            row,
            stand_in,
            is_focal[cell],
            table.with_only([]).take(cell, np.ones(len(cell))),
            seed,
        )

    def some(self, entries: IntArray) -> "Swaps":
        sample = Sample(counts=self.sample.mass[entries])
        return Swaps(
            self.frame,
            self.protected,
            self.row[entries],
            self.stand_in[entries],
            self.focal[entries],
            sample,
            self.seed,
        )

    def factual(self) -> pd.DataFrame:
        return self.frame.take(self.row).reset_index(drop=True)

    def swapped(self, model: StructuralModel, resolving: Collection[str] = ()) -> pd.DataFrame:
        changes: dict[str, Any] = {name: self.frame[name].array.take(self.stand_in) for name in self.protected}

        def luck(node: str) -> FloatArray:
            return generator(self.seed, 9, model.graph.nodes.index(node)).random(len(self.row))

        return model.propagate(self.factual(), changes, luck, resolving)

    def towards_focal(self, factual: FloatArray, swapped: FloatArray) -> FloatArray:
        """Each person's value as a member of the focal group, minus that as a member of the reference group."""
        return np.where(self.focal, factual - swapped, swapped - factual)
