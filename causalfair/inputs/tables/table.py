"""The table on which every estimator works."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, places
from causalfair.core.inference import Sample
from causalfair.core.results import Rows
from causalfair.core.wording import count_of
from causalfair.inputs.tables.cells import rank_rows
from causalfair.inputs.tables.columns import Column


@dataclass(frozen=True, eq=False, kw_only=True)
class Table(Sample):
    """Cells: the distinct rows of the columns in use, sorted by rank, each with its count of people.

    A table of counts, its expansion and any shuffle of either all give the same `Table`, so whatever is computed
    from it is the same too. `cell_of_row` leads from each input row to its cell, or is -1 for a row left out; it
    is None where the input's rows were never seen or no longer correspond. `excluded` counts the people left out.
    """

    columns: Mapping[str, Column]
    cell_of_row: IntArray | None = None
    excluded: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    def take(self, cells: IntArray | BoolArray | slice, counts: FloatArray | None = None) -> Table:
        """Some cells, with other counts if given. Nothing is accounted for: see `exclude`."""
        if isinstance(cells, np.ndarray):
            cells = places(cast(BoolArray, cells)) if cells.dtype == bool else cells.astype(np.intp, copy=False)
        return replace(
            self,
            columns={name: column.with_values(column.values[cells]) for name, column in self.columns.items()},
            counts=self.counts[cells] if counts is None else counts,
            weights=None if self.weights is None else self.weights[cells],
            clusters=None if self.clusters is None else self.clusters[cells],
            cell_of_row=None,
        )

    def with_only(self, columns: Iterable[Column]) -> Table:
        """The same cells with these columns in place of its own."""
        return replace(self, columns={column.name: column for column in columns})

    def exclude(self, where: BoolArray, reason: str) -> Table:
        """The table without these cells, whose people are counted under `reason`."""
        if not where.any():
            return self
        renumbered = np.append(np.where(where, 0, np.cumsum(~where, dtype=np.int32)), np.int32(0)) - 1
        return replace(
            self.take(~where),
            cell_of_row=None if self.cell_of_row is None else renumbered[self.cell_of_row],
            excluded=self.rows({reason: where}).excluded,
        )

    def cells(self, names: Iterable[str]) -> tuple[IntArray, IntArray]:
        """Each cell's number among the distinct values of these columns, and one cell for each number."""
        return rank_rows((self[name].values for name in names), len(self))

    def collapse(self, names: Iterable[str]) -> tuple[Table, IntArray]:
        """The table of these columns alone, and the cell of it into which each cell of this one went."""
        columns = {name: self[name] for name in names}
        design: list[Any] = [part for part in (self.weights, self.clusters) if part is not None]
        merged, examples = rank_rows([*(column.values for column in columns.values()), *design], len(self))
        counts = np.bincount(merged, self.counts, len(examples)).astype(float, copy=False)
        return replace(self, columns=columns).take(examples, counts), merged

    def frame(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """The cells as the user would write them."""
        wanted = self.columns if names is None else names
        return pd.DataFrame({name: self[name].decode() for name in wanted}, index=range(len(self)))

    def rows(
        self, unused: Mapping[str, BoolArray] | None = None, partly: Mapping[str, BoolArray] | None = None
    ) -> Rows:
        """Account for the input. Each cell of `unused`, or of `partly`, counts under its first reason."""
        used = np.ones(len(self), dtype=bool)
        excluded = dict(self.excluded)
        partly_used = {}
        for reason, where in (unused or {}).items():
            excluded[reason] = excluded.get(reason, 0) + self.people(where & used)
            used &= ~where
        people = self.people(used)
        for reason, where in (partly or {}).items():
            partly_used[reason] = self.people(where & used)
            used &= ~where
        return Rows(people, excluded, partly_used)

    def provenance(
        self,
        unused: Mapping[str, BoolArray] | None = None,
        partly: Mapping[str, BoolArray] | None = None,
        notes: Iterable[str] = (),
    ) -> dict[str, Any]:
        """The `rows`, `columns`, `blanks` and `notes` of a result from this table, with further `notes` first."""
        kinds = {name: column.kind for name, column in self.columns.items()}
        blanks = {name: self.people(column.blank) for name, column in self.columns.items()}
        notes = [*notes, *self.notes]
        notes += [f"Column {name!r} is blank in {count_of(count, 'row')}." for name, count in blanks.items() if count]
        return {"rows": self.rows(unused, partly), "columns": kinds, "blanks": blanks, "notes": tuple(notes)}
