"""The candidates of an allocation, and the lottery that breaks their ties."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.randomness import Stream, generator
from causalfair.core.wording import count_of
from causalfair.inputs.tables import numbers, rank_rows, select_columns
from causalfair.inputs.tables.encoding import encode


@dataclass(frozen=True, eq=False)
class Pool:
    """`stand_ins` maps a column to another that is read in its place. `notes` gathers what looked odd."""

    frame: pd.DataFrame
    id: str | None
    seed: int
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def values(self, name: str) -> FloatArray:
        """A criterion, which every candidate must have."""
        name = self.stand_ins.get(name, name)
        column, notes = encode(select_columns(self.frame, [name])[name])
        values = numbers(column)
        # The notes' advice is about `missing=`, which an allocation does not take.
        self.notes.update(dict.fromkeys(note.partition(" If so, pass")[0] for note in notes))
        if (blank := np.isnan(values)).any():
            candidates = count_of(int(blank.sum()), "candidate")
            raise DataError(
                f"Column {name!r} is blank for {candidates}, who cannot be ranked. Fill it in, "
                "or take them out of the pool."
            )
        return values

    def shuffled(self, candidates: IntArray) -> IntArray:
        """The candidates in the lottery's order. It starts from their ids, or else their values and then index."""
        rows = self.frame if len(candidates) == len(self) else self.frame.iloc[candidates]

        def keys() -> Iterator[np.ndarray]:
            for name in [self.id] if self.id is not None else sorted(rows, key=str):
                yield _sortable(rows[name])
            yield _sortable(pd.Series(rows.index.to_flat_index()))

        rank, order = rank_rows(keys(), len(candidates))
        drawn = candidates[order if len(order) == len(rank) else np.argsort(rank, kind="stable")]
        generator(self.seed, Stream.LOTTERY).shuffle(drawn)
        return drawn


def _sortable(series: pd.Series) -> np.ndarray:
    """Numbers in the order of a column's values."""
    if series.dtype.kind == "f":
        return series.to_numpy(float, na_value=np.nan)
    if series.dtype.kind in "iu" and not series.hasnans:
        return series.to_numpy()
    codes = pd.factorize(series.astype(str) if series.dtype == object else series, sort=True)[0]
    # Arrow numbers the text, and would keep its working memory, where numpy cannot reuse it.
    pyarrow.default_memory_pool().release_unused()
    return codes
