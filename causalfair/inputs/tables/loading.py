"""The one door through which users' data enters an analysis."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import TypedDict

import numpy as np
import pandas as pd

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError, check_keywords
from causalfair.core.protocols import Bands, Label, MissingCodes, Names, Orders, TableLike
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables.bands import Edges, in_bands
from causalfair.inputs.tables.columns import Column
from causalfair.inputs.tables.encoding import as_numbers, encode
from causalfair.inputs.tables.engines import PEOPLE, count_cells
from causalfair.inputs.tables.frames import column_names, is_lazy, require_names, select_columns
from causalfair.inputs.tables.names import as_names
from causalfair.inputs.tables.roles import numbers
from causalfair.inputs.tables.table import Table
from causalfair.inputs.tables.totals import refuse_totals


class TableOptions(TypedDict, total=False):
    """The keywords by which every analysis reads its table."""

    counts: str | None
    weights: str | None
    cluster: str | None
    categorical: Names
    ordered: Orders
    missing: MissingCodes
    bands: Bands
    sample: int | None


def design_columns(table_options: TableOptions) -> list[str]:
    """Every column that these keywords name."""
    singles = [table_options.get("counts"), table_options.get("weights"), table_options.get("cluster")]
    described = [
        *_by_column("ordered", table_options.get("ordered")),
        *_by_column("missing", table_options.get("missing")),
        *_by_column("bands", table_options.get("bands")),
    ]
    return [*filter(None, singles), *as_names(table_options.get("categorical")), *described]


def load_table(
    data: TableLike,
    columns: Iterable[Names],
    *,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | None = None,
    categorical: Names = (),
    ordered: Orders = None,
    missing: MissingCodes = None,
    bands: Bands = None,
    sample: int | None = None,
    thresholds: Mapping[str, float] | None = None,
    seed: int = 0,
    **unknown: object,
) -> Table:
    """Validate and encode the columns in use, and collapse them to sorted cells.

    Each item of `columns` is a name, several names or None. A column in `thresholds` becomes
    `value >= threshold` before the collapse, which keeps the cells few where the score itself is not needed.
    """
    check_keywords(unknown, TableOptions.__annotations__)
    names = list(dict.fromkeys(name for item in columns for name in as_names(item)))
    categories = as_names(categorical)
    orders, codes = _by_column("ordered", ordered), _by_column("missing", missing)
    edges = {name: Edges.of(name, given) for name, given in _by_column("bands", bands).items()}
    keys = list(dict.fromkeys([*names, *as_names(weights), *as_names(cluster)]))
    require_names(column_names(data), [*keys, *as_names(counts), *categories, *orders, *codes, *edges])
    cuts = {name: checked_threshold(threshold) for name, threshold in (thresholds or {}).items()}
    rng = generator(seed, Stream.ROW_SAMPLE)
    in_engine = is_lazy(data) or sample is not None
    left_out = 0
    if in_engine:
        # An engine need not list the values within a band, or on one side of a threshold, unless they are needed too.
        all_cuts = {name: own.values for name, own in edges.items() if name in names and not own.are_dates}
        all_cuts |= {name: (cut,) for name, cut in cuts.items()}
        needed = {*categories, *orders, *codes, weights, cluster, counts}
        plain = {name: own for name, own in all_cuts.items() if name not in needed}
        frame, left_out = count_cells(data, keys, counts=counts, cuts=plain, sample=sample, rng=rng)
    else:
        frame = select_columns(data, [*keys, *as_names(counts)])
    if len(frame) == 0:
        raise DataError("The table has no rows.")

    people = None if counts is None else _amounts(frame[counts], "counts")
    if in_engine:
        people = frame[PEOPLE].to_numpy(float) * (1 if people is None else people)
    encoded = {}
    notes = []
    for name in names:
        encoded[name], found = encode(
            frame[name],
            people,
            categorical=name in categories,
            order=orders.get(name),
            missing=codes.get(name, ()),
        )
        notes += found
        if name in edges:
            encoded[name] = in_bands(encoded[name], edges[name])
        if counts is not None:
            refuse_totals(encoded[name])
    for name, threshold in cuts.items():
        encoded[name] = at_threshold(encoded[name], threshold)
    if left_out:
        notes.append(f"This rests on a stratified sample of {sample:,} rows, drawn with seed {seed}.")
    rows = Table(
        columns=encoded,
        counts=np.broadcast_to(1.0, len(frame)) if people is None else people,
        weights=None if weights is None else _amounts(frame[weights], "weights"),
        clusters=None if cluster is None else _clusters(frame[cluster]),
        excluded={"not drawn into the sample": left_out},
        notes=tuple(notes),
    )
    table, cell_of_row = rows.collapse(names)
    return _without_empty_cells(replace(table, cell_of_row=None if in_engine else cell_of_row))


def at_threshold(score: Column, threshold: float) -> Column:
    """The decisions `score >= threshold`."""
    values, cut = numbers(score), score.rounded(checked_threshold(threshold))
    return Column(score.name, np.where(np.isnan(values), np.nan, values >= cut), "binary", (0, 1))


def checked_threshold(threshold: float) -> float:
    if not isinstance(threshold, Real) or np.isnan(float(threshold)):
        raise DataError(f"threshold={threshold!r} must be a number.")
    return float(threshold)


def _by_column(option: str, given: Mapping[str, object] | None) -> dict[str, list[Label]]:
    if given is not None and not isinstance(given, Mapping):
        raise DataError(f"{option}= takes a mapping from a column to a list of its values, not {given!r}.")
    return {
        name: list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        for name, values in (given or {}).items()
    }


def _amounts(series: pd.Series, role: str) -> FloatArray:
    values = as_numbers(series)
    where = f"Column {series.name!r}, given as {role},"
    if np.isnan(values).any():
        raise DataError(f"{where} has blanks. Fill them in, with 0 for a row that should not count.")
    if values.min() < 0:
        raise DataError(f"{where} holds {values.min():g}. It must not be negative.")
    if role == "counts" and (values != np.round(values)).any():
        raise DataError(f"{where} holds fractions. Counts are whole numbers; pass sampling weights as weights=.")
    return values


def _clusters(series: pd.Series) -> IntArray:
    codes: IntArray
    codes, distinct = pd.factorize(series, sort=True)
    if codes.min() < 0:
        raise DataError(f"Column {series.name!r}, given as cluster, has blanks. Give every row a cluster.")
    if len(distinct) < 2:
        raise DataError(f"Column {series.name!r}, given as cluster, has one value. Errors need several clusters.")
    return codes


def _without_empty_cells(table: Table) -> Table:
    """Drop what stands for nobody, and scale the weights to a mean of 1."""
    table = table.exclude(table.mass == 0, "zero weight")
    if len(table) == 0:
        raise DataError("Every row has a count or a weight of zero, so the table stands for nobody.")
    if table.weights is None:
        return table
    return replace(table, weights=table.weights * (table.people() / table.mass.sum()))
