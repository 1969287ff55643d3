"""Reading a column as decisions, outcomes or numbers. Which label is positive is never guessed."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, listing, suggestion
from causalfair.core.limits import MAX_LEVELS
from causalfair.core.protocols import Label, Positive
from causalfair.inputs.tables.columns import Column, find_label, spelling
from causalfair.inputs.tables.table import Table
from causalfair.inputs.tables.text import YES_NO


def numbers(column: Column) -> FloatArray:
    """A column that must hold numbers. Ordered text counts its levels from 0; yes and no are 1 and 0."""
    if column.edges:
        raise DataError(f"Column {column.name!r} is needed as a number here, so it cannot be in bands=. Band a copy.")
    if not column.levels or column.levels == (0, 1):
        return column.values
    words = [spelling(level) for level in column.levels]
    known = pd.to_numeric(pd.Series([YES_NO.get(word, word) for word in words]), errors="coerce")
    if known.notna().all():
        return _recode(column, known.tolist())
    if column.kind == "ordered":
        return column.values
    raise DataError(
        f"Column {column.name!r} must hold numbers, but holds {listing(column.levels, 4)}. "
        "If these are ranks, give their order with ordered=."
    )


def binary(table: Table, name: str, positive: Positive = None) -> FloatArray:
    """A column as 1, 0 and NaN."""
    values, is_binary = measure(table, name, positive)
    if not is_binary:
        raise DataError(
            f"Column {name!r} is not a yes/no column: it runs from {np.nanmin(values):g} to {np.nanmax(values):g}. "
            "For a score, pass threshold= (a score at or above it is positive), or use score_metrics; for codes, "
            "positive= or missing=."
        )
    return values


def measure(table: Table, name: str, positive: Positive = None) -> tuple[FloatArray, bool]:
    """A column that may be binary or numeric, and whether it is binary.

    `positive` is a label, a list of labels that together count as positive, or either for each column.
    """
    column = table[name]
    wanted = positive.get(name) if isinstance(positive, Mapping) else positive
    pooled = isinstance(wanted, list)
    if not column.levels:
        low, high = np.fmin.reduce(column.values, initial=np.nan), np.fmax.reduce(column.values, initial=np.nan)
        if np.isnan(low):
            return column.values, True
        two_valued = low < high and not ((column.values > low) & (column.values < high)).any()
        if not two_valued and wanted is None:
            return column.values, False
        # Among numbers, a value that is named as positive marks them as codes.
        pooled = pooled or not two_valued
        codes, labels = column.codes()
        levels = tuple(label for label in labels if label is not None)
        column = Column(name, np.where(column.blank, np.nan, codes), "categorical", levels)

    words = [spelling(level) for level in column.levels]
    is_plain = all(word in YES_NO for word in words)
    if wanted is not None:
        choices = wanted if isinstance(wanted, list) else [wanted]
        found = [find_label(label, column.levels) for label in choices]
        if None not in found and (pooled or len(words) <= 2):
            return _recode(column, [float(level in found) for level in range(len(words))]), True
        meant_for_another = not isinstance(positive, Mapping) and _occurs(choices[0], table)
        if None in found and not (is_plain and (meant_for_another or spelling(wanted) in ("yes", "true", "1"))):
            absent = choices[found.index(None)]
            advice = suggestion(absent, column.levels)
            if meant_for_another:
                advice += f" Give each column its own, as in positive={{{name!r}: [{column.levels[-1]!r}]}}."
            raise DataError(f"positive={absent!r} is not in column {name!r}. {advice}")
    if is_plain:
        return _recode(column, [YES_NO[word] for word in words]), True
    if len(words) <= 2:
        raise DataError(
            f"Column {name!r} holds {listing(column.levels)}. Say which is positive with "
            f"positive={column.levels[-1]!r} or the like; for a score, pass threshold=."
        )
    if wanted is None and (column.kind == "ordered" or all(word.lstrip("-").isdigit() for word in words)):
        return numbers(column), False
    example = column.levels[-1] if wanted is None else wanted
    raise DataError(
        f"Column {name!r} has {len(words)} values ({listing(column.levels, 5)}), where two or numbers are needed. "
        f"List those that count as positive, as in positive={{{name!r}: [{example!r}]}}, and name any that "
        "mean unknown in missing=."
    )


def audited_values(table: Table, name: str, positive: Positive, threshold: float | None) -> tuple[FloatArray, bool]:
    """`measure` for the one column under audit, which the table holds as decisions if there is a `threshold`."""
    if threshold is None:
        return measure(table, name, positive)
    if (positive.get(name) if isinstance(positive, Mapping) else positive) is not None:
        raise DataError(f"threshold= and positive= both say what is positive in column {name!r}. Give one of them.")
    return measure(table, name)


def positive_for(table: Table, name: str, others: Sequence[str], positive: Positive) -> Positive:
    """The user's `positive` if it is meant for this column, and None if it is meant for one of the `others`."""
    if positive is None or isinstance(positive, Mapping):
        return positive
    column, wanted = table[name], positive if isinstance(positive, list) else [positive]
    if column.kind != "ordered" and not all(spelling(level) in YES_NO for level in column.levels):
        return positive  # text has no other way to say what is positive
    own = _claim(column, wanted)
    return None if any(_claim(table[other], wanted) > own for other in others) else positive


def _claim(column: Column, wanted: Sequence[Label]) -> int:
    """0 if the column lacks a wanted label, 1 if it has them among many numbers, and 2 if it has them as labels."""
    labels = column.levels or [column.label(value) for value in np.unique(column.values[~column.blank])[:MAX_LEVELS]]
    if any(find_label(label, labels) is None for label in wanted):
        return 0
    return 2 if column.levels or len(labels) <= 2 else 1


def _occurs(label: Label, table: Table) -> bool:
    return any(
        find_label(label, column.levels or [column.label(value) for value in np.unique(column.values)[:3]]) is not None
        for column in table.columns.values()
    )


def _recode(column: Column, value_of_level: list[float]) -> FloatArray:
    if value_of_level == list(range(len(value_of_level))):
        return column.values
    return np.array([*value_of_level, np.nan])[np.nan_to_num(column.values, nan=-1).astype(np.intp)]
