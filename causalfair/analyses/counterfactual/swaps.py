"""The people of a table, each as they are and as they would be in another group."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalfair.analyses.counterfactual.draws import batch_draws, lattice
from causalfair.analyses.counterfactual.model import StructuralModel
from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks, places
from causalfair.core.errors import DataError
from causalfair.core.protocols import Target
from causalfair.inputs.predictors import Predictions, Predictor
from causalfair.inputs.tables import Groups, Table

_MOST_ENTRIES = 2_000_000  # past this, an entry stands for several people of one cell, and every cell keeps one


@dataclass(frozen=True, eq=False)
class StandIns:
    """The rows whose protected values a group's newcomers get: one, unless the group pools several."""

    rows: IntArray
    ends: FloatArray

    def pick(self, uniform: FloatArray) -> IntArray:
        return np.asarray(self.rows[self.ends[:-1].searchsorted(uniform * self.ends[-1], "right")])


@dataclass(frozen=True, eq=False)
class Swaps:
    """One entry a person, in an order that does not depend on the input's.

    `row` is the entry's row of the user's frame and `cell` its cell of the `table`, whose people are shared among
    `copies` entries. `person` numbers the entries for their draws; each has several, of which `draw` is in use.
    """

    frame: pd.DataFrame
    table: Table
    groups: Groups
    stand_ins: dict[int, StandIns]
    copies: IntArray
    seed: int
    row: IntArray
    cell: IntArray
    person: IntArray
    group: int = -1
    draw: tuple[int, int] = (0, 1)  # which, of how many
    replicate: IntArray | None = None

    @classmethod
    def of(cls, frame: pd.DataFrame, table: Table, groups: Groups, seed: int) -> Swaps:
        """Everyone in the reference group or in a focal one."""
        if table.cell_of_row is None:
            raise DataError("A counterfactual audit needs the rows themselves. Draw a sample first, without sample=.")
        compared = [groups.reference, *groups.focal]
        chosen = np.isin(groups.codes, compared)
        copies = np.ceil(table.counts * chosen * min(_MOST_ENTRIES / table.people(chosen), 1)).astype(np.int32)
        cell = np.repeat(np.arange(len(table), dtype=np.int32), copies)
        row_of_cell = np.empty(len(table) + 1, dtype=np.int32)
        row_of_cell[table.cell_of_row] = np.arange(len(frame), dtype=np.int32)
        row = row_of_cell[cell]
        # The appended False serves the rows that the table left out, whose cell is -1.
        rows = np.flatnonzero(np.append(chosen, False)[table.cell_of_row]).astype(np.int32)
        if np.array_equal(np.bincount(table.cell_of_row[rows], minlength=len(table)), copies):
            # Each person has a row of their own.
            row = rows[np.argsort(table.cell_of_row[rows], kind="stable")]
        kind, examples = table.cells(groups.columns)
        masses = np.bincount(kind, table.mass)
        stand_ins = {}
        for group in compared:
            own = groups.codes[examples] == group
            stand_ins[group] = StandIns(row_of_cell[examples[own]], np.cumsum(masses[own]))
        return cls(frame, table, groups, stand_ins, copies, seed, row, cell, np.arange(len(cell), dtype=np.int32))

    def __len__(self) -> int:
        return len(self.row)

    @property
    def focal(self) -> BoolArray:
        return np.asarray(self.groups.codes[self.cell] == self.group)

    @property
    def mass(self) -> FloatArray:
        return np.asarray(self.table.mass[self.cell] / self.copies[self.cell])

    @property
    def is_random(self) -> bool:
        """Whether the protected values that a person gets are drawn."""
        return any(len(self.stand_ins[group].rows) > 1 for group in (self.group, self.groups.reference))

    def described(self, group: int, target: Target) -> tuple[Swaps, IntArray | slice]:
        """The `target`'s people in the comparison of one focal group, and their places among these entries."""
        wanted = {"all": [group, self.groups.reference], "focal": [group], "reference": [self.groups.reference]}[target]
        entries = places(np.isin(self.groups.codes, wanted)[self.cell])
        return replace(self.some(entries), group=group), entries

    def some(self, entries: IntArray | slice) -> Swaps:
        replicate = None if self.replicate is None else self.replicate[entries]
        return replace(
            self, row=self.row[entries], cell=self.cell[entries], person=self.person[entries], replicate=replicate
        )

    def as_table(self, names: Collection[str] = ()) -> Table:
        """Some columns, with one cell an entry."""
        table = self.table.with_only(self.table[name] for name in names)
        if len(self) == len(table) and self.copies.max() == 1:
            return table
        return table.take(self.cell, table.counts[self.cell] / self.copies[self.cell])

    def in_batches[Value](self, work: Callable[[Swaps], Value]) -> Iterator[tuple[slice, Value]]:
        """Work on few entries at a time, to spare memory. Each batch is spread evenly over the table."""
        count = len(list(chunks(len(self))))
        for index in range(count):
            entries = slice(index, None, count)
            with batch_draws((index,) if count > 1 else ()):
                value = work(self.some(entries))
            yield entries, value

    def answers(self, predictor: Predictor, rows: Callable[[Swaps], pd.DataFrame]) -> Predictions:
        """For the `rows` of each batch: the people as they are, or as they would be."""
        scores = np.empty(len(self))
        decisions = np.empty(len(self), dtype=bool)
        decides = True
        for entries, own in self.in_batches(lambda batch: predictor.predict(rows(batch))):
            scores[entries] = own.scores
            decides = decides and own.decisions is not None
            if decides:
                decisions[entries] = own.decisions
        return Predictions(scores, decisions if decides else None)

    def factual(self) -> pd.DataFrame:
        """The people as they are."""
        return self.frame.take(self.row).reset_index(drop=True)

    def swapped(self, model: StructuralModel, resolving: Collection[str] = ()) -> pd.DataFrame:
        """The focal people as they would be in the reference group, and the other way round."""

        def uniforms(stream: int) -> FloatArray:
            return lattice(self.person, *self.draw, seed=self.seed, stream=stream)

        uniform = uniforms(0) if self.is_random else np.zeros(1)
        sides = (self.stand_ins[group].pick(uniform) for group in (self.groups.reference, self.group))
        stand_in = np.where(self.focal, *sides)
        changes: dict[str, Any] = {name: self.frame[name].array.take(stand_in) for name in self.groups.columns}
        return model.propagate(
            self.factual(), changes, lambda node: uniforms(1 + model.graph.nodes.index(node)), resolving
        )

    def towards_focal(self, factual: FloatArray | BoolArray, swapped: FloatArray | BoolArray) -> FloatArray:
        """Each person's value as a member of the focal group, minus that as a member of the reference group."""
        shifts = np.subtract(swapped, factual, dtype=float)
        return np.negative(shifts, out=shifts, where=self.focal)
