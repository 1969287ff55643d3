"""The people of a table, each as they are and as they would be in another group."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from causalfair.arrays import BoolArray, FloatArray, IntArray, chunks
from causalfair.counterfactual.luck import own_luck
from causalfair.counterfactual.model import StructuralModel
from causalfair.errors import DataError
from causalfair.inference import Sample
from causalfair.learning import draw_people
from causalfair.predictors import Predictions, Predictor
from causalfair.randomness import generator
from causalfair.tables import Groups, Table

_MOST_PEOPLE = 2_000_000

Value = TypeVar("Value")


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
    batch: tuple[int, ...] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, table: Table, groups: Groups, focal: int, target: str, seed: int) -> "Swaps":
        if table.cell_of_row is None:
            raise DataError("A counterfactual audit needs the rows themselves. Draw a sample first, without sample=.")
        rng, is_focal, is_reference = generator(seed, 8), groups.codes == focal, groups.codes == groups.reference
        chosen = {"all": is_focal | is_reference, "focal": is_focal, "reference": is_reference}[target]
        people = draw_people(table.counts * chosen, _MOST_PEOPLE, rng).astype(np.intp)
        cell = np.repeat(np.arange(len(table), dtype=np.int32), people)
        row_of_cell = np.empty(len(table) + 1, dtype=np.int32)
        row_of_cell[table.cell_of_row] = np.arange(len(frame), dtype=np.int32)
        row, rows = row_of_cell[cell], np.flatnonzero(np.append(chosen, False)[table.cell_of_row]).astype(np.int32)
        if np.array_equal(np.bincount(table.cell_of_row[rows], minlength=len(table)), people):
            # Each person has a row of their own.
            row = rows[np.argsort(table.cell_of_row[rows], kind="stable")]
        del people, rows
        stand_in = np.empty(len(cell), dtype=np.int32)
        for own, other in ((is_focal[cell], is_reference), (is_reference[cell], is_focal)):
            ends = np.cumsum(table.mass * other)
            stand_in[own] = rng.permutation(
                row_of_cell[ends.searchsorted(np.sort(rng.random(own.sum())) * ends[-1], "right")]
            )
        sample = table.with_only([]).take(cell, np.broadcast_to(1.0, len(cell)))
        return cls(frame, groups.columns, row, stand_in, is_focal[cell], sample, seed)

    def some(self, entries: IntArray | slice) -> "Swaps":
        own = {name: getattr(self, name)[entries] for name in ("row", "stand_in", "focal")}
        return replace(self, **own, sample=Sample(counts=self.sample.mass[entries]))

    def in_batches(self, work: Callable[["Swaps"], Value]) -> Iterator[tuple[slice, Value]]:
        """Work on few entries at a time, to spare memory. Each batch is spread evenly over the table."""
        count = len(list(chunks(len(self.row))))
        for index in range(count):
            entries, batch = slice(index, None, count), (index,) * (count > 1)
            with own_luck(batch):
                value = work(replace(self.some(entries), batch=batch))
            yield entries, value

    def answers(
        self, predictor: Predictor, model: StructuralModel | None = None, resolving: Collection[str] = ()
    ) -> Predictions:
        """For the people as they are or, given a `model`, as they would be."""
        scores, decisions = np.empty(len(self.row)), np.empty(len(self.row), dtype=bool)
        decides = True

        def predict(batch: Swaps) -> Predictions:
            return predictor.predict(batch.factual() if model is None else batch.swapped(model, resolving))

        for entries, own in self.in_batches(predict):
            scores[entries], decides = own.scores, decides and own.decisions is not None
            if decides:
                decisions[entries] = own.decisions
        return Predictions(scores, decisions if decides else None)

    def factual(self) -> pd.DataFrame:
        return self.frame.take(self.row).reset_index(drop=True)

    def swapped(self, model: StructuralModel, resolving: Collection[str] = ()) -> pd.DataFrame:
        changes: dict[str, Any] = {name: self.frame[name].array.take(self.stand_in) for name in self.protected}

        def luck(node: str) -> FloatArray:
            return generator(self.seed, 9, model.graph.nodes.index(node), *self.batch).random(len(self.row))

        return model.propagate(self.factual(), changes, luck, resolving)

    def towards_focal(self, factual: FloatArray, swapped: FloatArray) -> FloatArray:
        """Each person's value as a member of the focal group, minus that as a member of the reference group."""
        shifts = swapped - factual
        return np.subtract(factual, swapped, out=shifts, where=self.focal)
