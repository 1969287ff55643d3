"""Rows that are one person's. Split apart, they would let the models learn the people on whom they are tested."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.inputs.tables import Table, rank_rows

_UNLIKELY_TWINS = 0.1  # rows like it that chance would give; a row with fewer, and a twin, is suspect
_FEWEST_REPEATS = 0.01  # of the rows: fewer cannot move a gap by much
_MOST_MIXED = 0.1  # of the twins who would differ by chance
_MOST_MIXED_BY_ONE_COLUMN = 0.01  # stricter, since a first name or a district also goes with the group
_LARGEST_PERSON = 0.02  # of the rows: a value that more share is a kind of people
_WIDESPREAD = 0.25  # of the unusual rows that are repeats; a bootstrap sample has 0.37
_FEWEST_MIXED_BY_CHANCE = 10  # or else it is no surprise that none is


def repeated_people(
    table: Table, protected: Sequence[str], names: Sequence[str], outcome: FloatArray
) -> IntArray | None:
    """A number for each row that one person's rows share, or None if the table has no repeats to speak of.

    Resampling, joins and panels make repeats. Different people also tie, but on common values, or else they differ in
    their outcome and their group as often as others do.
    """
    rows = len(table)
    codes = {name: rank_rows([table[name].values], rows)[0] for name in dict.fromkeys([*protected, *names])}
    # A column in which nothing recurs, such as a row number, would hide every repeat.
    codes = {name: own for name, own in codes.items() if _repeats(own) >= _FEWEST_REPEATS * rows or name in protected}
    inputs = sorted((own for name, own in codes.items() if name not in protected), key=np.max)
    found = [*_copies(list(codes.values()), outcome), *_returners(inputs, table.cells(protected)[0])]
    return max(found, key=_repeats, default=None)


def _repeats(people: IntArray) -> int:
    return len(people) - int(np.count_nonzero(np.bincount(people)))


def _log_shares(codes: IntArray) -> FloatArray:
    return np.asarray(np.log(np.bincount(codes)[codes] / len(codes)))


def _joined(cell: IntArray, is_suspect: BoolArray) -> IntArray:
    return np.unique(np.where(is_suspect, cell, len(cell) + np.arange(len(cell))), return_inverse=True)[1]


def _people(cell: IntArray, is_suspect: BoolArray) -> IntArray:
    """Where many unusual people recur, so do the usual ones, although chance would explain their twins."""
    if _repeats(cell[is_suspect]) >= _WIDESPREAD * is_suspect.sum():
        is_suspect = is_suspect | (np.bincount(cell)[cell] <= _LARGEST_PERSON * len(cell))
    return _joined(cell, is_suspect)


def _copies(columns: Sequence[IntArray], outcome: FloatArray) -> Iterator[IntArray]:
    """Rows that are unusually alike, and have one outcome."""
    rows = len(outcome)
    cell, examples = rank_rows([column.astype(float) for column in columns], rows)
    sizes = np.bincount(cell)
    is_unusual = sum(map(_log_shares, columns), np.zeros(rows)) < np.log(_UNLIKELY_TWINS / rows)
    suspect = (sizes > 1) & is_unusual[examples]
    if (sizes[suspect] - 1).sum() < _FEWEST_REPEATS * rows:
        return
    is_mixed = np.bincount(cell, outcome != outcome[examples][cell]) > 0
    shares = np.unique(outcome, return_counts=True)[1] / rows
    lengths, sets = np.unique(sizes[suspect], return_counts=True)
    by_chance = sets @ np.array([1 - np.sum(shares**length) for length in lengths])
    if is_mixed[suspect].sum() <= _MOST_MIXED * by_chance:
        yield _people(cell, is_unusual)


def _returners(columns: Sequence[IntArray], group: IntArray) -> Iterator[IntArray]:
    """Rows that keep their group and agree in one telling column, in all but one, or in all. Outcomes may change."""
    rows, rng = len(group), np.random.default_rng(0)
    # Sums of random numbers stand for combinations of values, so that leaving a column out is a subtraction.
    hashes = [rng.integers(2**64, size=column.max() + 1, dtype=np.uint64) for column in columns]
    whole = sum((own[column] for own, column in zip(hashes, columns, strict=True)), np.zeros(rows, np.uint64))
    surplus = sum(map(_log_shares, columns), np.full(rows, np.log(rows / _UNLIKELY_TWINS)))

    def twins(key: np.ndarray, is_suspect: BoolArray, shared: Sequence[IntArray]) -> Iterator[IntArray]:
        cell = pd.factorize(key)[0]
        if _keeps_the_group(_joined(cell, is_suspect), group, shared, _MOST_MIXED):
            yield _people(cell, is_suspect)

    yield from twins(whole, surplus < 0, columns)
    for place, (own, column) in enumerate(zip(hashes, columns, strict=True)):
        yield from twins(whole - own[column], surplus < _log_shares(column), [*columns[:place], *columns[place + 1 :]])
        is_telling = np.bincount(column).max() <= _LARGEST_PERSON * rows
        if is_telling and _keeps_the_group(column, group, [column], _MOST_MIXED_BY_ONE_COLUMN):
            yield column


def _keeps_the_group(people: IntArray, group: IntArray, columns: Sequence[IntArray], most_mixed: float) -> bool:
    """Whether a person's rows differ in group far less often than neighbours do, who share any stand-in for it."""
    repeats = _repeats(people)
    if not columns or repeats < _FEWEST_REPEATS * len(people):
        return False
    first = np.unique(people, return_index=True)[1]
    mixed = np.count_nonzero(group != group[first][people])
    if mixed > most_mixed * repeats:
        return False
    neighbours = group[first[np.lexsort([column[first] for column in reversed(columns)])]]
    by_chance = repeats * np.count_nonzero(np.diff(neighbours)) / len(neighbours)
    return bool(by_chance >= _FEWEST_MIXED_BY_CHANCE and mixed <= most_mixed * by_chance)
