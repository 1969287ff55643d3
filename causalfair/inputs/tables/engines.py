"""Counting and sampling inside the engine that holds a table, so that only cells come back."""

import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from causalfair.core.errors import DataError
from causalfair.core.protocols import TableLike
from causalfair.inputs.tables.frames import collect, is_lazy, safe_name, safely_named, select_columns

if TYPE_CHECKING:
    import duckdb

PEOPLE = "__people"


def count_cells(
    data: TableLike,
    names: Sequence[str],
    *,
    counts: str | None,
    cuts: Mapping[str, Sequence[float]],
    sample: int | None,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, int]:
    """The distinct rows of some columns with their number of `PEOPLE`, and how many people a sample left out.

    A numeric column in `cuts` is grouped by how many of them it reaches. The outer groups keep their extreme values,
    so that infinities and missing-value codes are still noticed.
    """
    columns = list(dict.fromkeys([*names, *filter(None, [counts])]))
    safe = {name: safe_name(place) for place, name in enumerate(columns)}
    if is_lazy(data):
        rows, coded = safely_named(data, columns), dict[str, Any]()
    else:
        rows, coded = _in_duckdb(select_columns(data, columns), cuts)
    safe_cuts = {safe[name]: own for name, own in cuts.items()}
    keys, cells = _grouped(rows, [safe[name] for name in names], None if counts is None else safe[counts], safe_cuts)
    found, left_out = (collect(cells), 0) if sample is None else _systematic_sample(cells, keys, counts, sample, rng)
    frame = pd.DataFrame({name: found[safe[name]] for name in columns} | {PEOPLE: found[PEOPLE]}, copy=False)
    for name, distinct in coded.items():
        frame[name] = distinct.take(frame[name].to_numpy(), allow_fill=True)
    return frame, left_out


def connect() -> duckdb.DuckDBPyConnection:
    """A private DuckDB that prints nothing, and spills to the temporary folder rather than the user's."""
    import duckdb

    connection = duckdb.connect(config={"temp_directory": f"{tempfile.gettempdir()}/causalfair-{os.getpid()}"})
    return connection.execute("SET enable_progress_bar = false")


def _in_duckdb(frame: pd.DataFrame, scores: Collection[str]) -> tuple[Any, dict[str, Any]]:
    """A table in memory as a relation, so that it is sampled as an engine's is, and what its codes stand for.

    Values of any type travel as their ranks, with -1 for a blank. Scores travel as they are, to meet their cuts.
    """
    columns = []
    coded = {}
    for name in frame.columns:
        column = frame[name]
        if name in scores and column.dtype.kind == "f":
            columns.append(pa.array(column))
            continue
        if isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered:
            column = column.cat.reorder_categories(sorted(column.cat.categories, key=str))
        try:
            codes, distinct = pd.factorize(column, sort=True)
        except TypeError as error:
            raise DataError(f"Column {name!r} holds lists or other objects. Use numbers or text.") from error
        columns.append(pa.array(codes))
        coded[name] = distinct.array
    table = pa.table(columns, [safe_name(place) for place in range(len(columns))])
    return nw.from_native(connect().from_arrow(table)), coded


def _grouped(
    frame: Any, names: list[str], counts: str | None, cuts: Mapping[str, Sequence[float]]
) -> tuple[list[str], Any]:
    """The keys that tell cells apart, and the cells."""
    schema = frame.collect_schema()
    sides = {name: f"__side{index}" for index, name in enumerate(cuts) if schema[name] == nw.Float64}
    keys = [sides.get(name, name) for name in names]
    if sides:
        frame = frame.with_columns(nw.col(*sides).fill_nan(None))
        reached = {
            side: sum((nw.col(name) >= cut).cast(nw.Int32) for cut in cuts[name]) for name, side in sides.items()
        }
        frame = frame.with_columns(**reached)
    extremes = [nw.col(name).min().alias(f"{side}_least") for name, side in sides.items()]
    extremes += [nw.col(name).max() for name in sides]
    # Grouping by the counts too lets them be validated, as in memory, before they are multiplied out.
    cells = frame.group_by(*dict.fromkeys([*keys, *filter(None, [counts])])).agg(nw.len().alias(PEOPLE), *extremes)
    for name, side in sides.items():
        cells = cells.with_columns(nw.when(nw.col(side) > 0).then(nw.col(name)).otherwise(f"{side}_least").alias(name))
    return keys, cells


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
    start = rng.random()
    share = size / total
    ends = cells.with_columns(__end=people.cum_sum().over(order_by=keys))
    drawn = (nw.col("__end") * share + start).floor() - ((nw.col("__end") - people) * share + start).floor()
    kept = collect(ends.with_columns(drawn.alias(PEOPLE)).filter(nw.col(PEOPLE) > 0))
    return kept, total - int(kept[PEOPLE].sum())
