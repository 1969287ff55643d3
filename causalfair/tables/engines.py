"""Counting and sampling inside the engine that holds a table, so that only cells come back."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from causalfair.errors import DataError
from causalfair.tables.frames import collect, wrap

PEOPLE = "__people"


def count_cells(
    data: Any,
    names: Sequence[str],
    *,
    counts: str | None,
    thresholds: Mapping[str, float],
    sample: int | None,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, int]:
    """The distinct rows of some columns with their number of `PEOPLE`, and how many people a sample left out.

    A numeric column in `thresholds` is grouped by its side of the threshold alone. Each side keeps its extreme
    value, so that infinities and missing-value codes are still noticed.
    """
    frame = wrap(data).lazy()
    schema = frame.collect_schema()
    sides = {name: f"__side{index}" for index, name in enumerate(thresholds) if schema[name] == nw.Float64}
    keys = [sides.get(name, name) for name in names]
    if sides:
        frame = frame.with_columns(nw.col(*sides).fill_nan(None))
        frame = frame.with_columns(**{side: nw.col(name) >= thresholds[name] for name, side in sides.items()})
    extremes = [nw.col(name).min().alias(f"{side}_least") for name, side in sides.items()]
    extremes += [nw.col(name).max() for name in sides]
    # Grouping by the counts too lets them be validated, as in memory, before they are multiplied out.
    cells = frame.group_by(*dict.fromkeys([*keys, *filter(None, [counts])])).agg(nw.len().alias(PEOPLE), *extremes)
    for name, side in sides.items():
        cells = cells.with_columns(nw.when(nw.col(side)).then(nw.col(name)).otherwise(f"{side}_least").alias(name))
    if sample is None:
        return collect(cells), 0
    return _systematic_sample(cells, keys, counts, sample, rng)


def _systematic_sample(
    cells: Any, keys: list[str], counts: str | None, size: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, int]:
    """Every k-th person of the sorted cells from a random start, which stratifies by the leading columns."""
    if not isinstance(size, Integral) or int(size) < 1:
        raise DataError(f"sample={size!r} must be a whole number of rows, 1 or more.")
    if counts is not None:
        raise DataError("sample= draws rows, and a table of counts is already small. Leave one of them out.")
    people = nw.col(PEOPLE).cast(nw.Float64)
    total = int(collect(cells.select(people.sum()))[PEOPLE].fillna(0).sum())
    if total <= size:
        return collect(cells), 0
    start, share = rng.random(), size / total
    ends = cells.with_columns(__end=people.cum_sum().over(order_by=keys))
    drawn = (nw.col("__end") * share + start).floor() - ((nw.col("__end") - people) * share + start).floor()
    kept = collect(ends.with_columns(drawn.alias(PEOPLE)).filter(nw.col(PEOPLE) > 0))
    return kept, total - int(kept[PEOPLE].sum())
