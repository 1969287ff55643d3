"""Labels that a table holds without naming them: combinations of its labels, and numbers that are really codes.

A rule may follow the department within the site, an integer job code or the day of the week. No smooth model fits
that, and it shows as residuals that are alike among people who share the value.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.inputs.tables import Column, Table, rank_rows
from causalfair.methods.learning.features import FEW_LABELS
from causalfair.methods.learning.training import Training

_LEAST_Z_SCORE = 4.5  # standard errors; there are many candidates, and one found by chance costs precision
_LEAST_GAIN = 0.01  # of the residual variance, below which a large table's sure pattern is left to the weights
_MOST_PAIRED = 20  # columns, those with most labels; the combination of all of them is tried too
_PREVIEW_CELLS = 5_000  # enough to show whether a number repeats itself
_NEARLY_ALL_DISTINCT = 0.95  # values a person, past which too few people share a value for it to be a code
_FEWEST_CODES = 4  # a quadratic already fits any three values


@dataclass(frozen=True, eq=False)
class Combination:
    """The combinations that a table holds of the columns at some `positions`."""

    positions: tuple[int, ...]
    _levels: Sequence[FloatArray]
    _keys: Sequence[IntArray]  # the combinations of the first column, of the first two, and so on

    @classmethod
    def of(cls, values: Sequence[FloatArray], positions: tuple[int, ...]) -> Combination:
        levels, keys = [], []
        codes = np.zeros(len(values[0]), dtype=np.intp)
        for position in positions:
            own, places = np.unique(np.nan_to_num(values[position], nan=np.inf), return_inverse=True)
            found, codes = np.unique(codes * len(own) + places, return_inverse=True)
            levels.append(own)
            keys.append(found)
        return cls(positions, levels, keys)

    @property
    def size(self) -> int:
        return len(self._keys[-1])

    def __call__(self, values: Sequence[FloatArray]) -> FloatArray:
        """Each row's place among them; blank for one that the table does not hold."""
        codes = np.zeros(len(values[0]), dtype=np.intp)
        known = np.ones(len(values[0]), dtype=bool)
        for position, levels, keys in zip(self.positions, self._levels, self._keys, strict=True):
            own = np.nan_to_num(values[position], nan=np.inf)
            places = np.minimum(levels.searchsorted(own), len(levels) - 1)
            key = codes * len(levels) + places
            codes = np.minimum(keys.searchsorted(key), len(keys) - 1)
            known &= (levels[places] == own) & (keys[codes] == key)
        return np.where(known, codes, np.nan)


@dataclass(frozen=True, eq=False)
class Extension:
    """Further columns that a model reads: some `combinations`, and the group's share of each label where they are many.

    Shrunken label effects would leave part of each label's effect to the group. Reading the group's share of the
    label undoes that, and makes the group's effect the one within labels (Mundlak 1978).
    """

    combinations: Sequence[Combination] = ()
    _shares: dict[int, FloatArray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, table: Table, columns: Sequence[Column], found: Sequence[Combination], group: BoolArray | None
    ) -> tuple[Extension, list[Column]]:
        """The extension, and the table's columns with it."""
        values = [column.values for column in columns]
        shares = {}
        extended = [*columns]
        for index, each in enumerate(found):
            extended.append(Column(f"combination {index}", each(values), "categorical", tuple(range(each.size))))
        for position, column in enumerate(list(extended)):
            is_many = column.kind == "categorical" and (len(column.levels) > FEW_LABELS or position >= len(columns))
            if group is not None and is_many:
                label = _codes(column.values, len(column.levels))
                size = len(column.levels) + 1
                mass = np.bincount(label, table.mass, size)
                shares[position] = np.bincount(label, table.mass * group, size) / np.maximum(mass, 1e-300)
                extended.append(Column(f"the group's share of {column.name}", shares[position][label]))
        return cls(found, shares), extended

    def __call__(self, values: Sequence[FloatArray]) -> list[FloatArray]:
        extended = [*values, *(each(values) for each in self.combinations)]
        return extended + [own[_codes(extended[position], len(own) - 1)] for position, own in self._shares.items()]


def _codes(values: FloatArray, blank: int) -> IntArray:
    return np.fmin(values, blank).astype(np.int32)


@dataclass(frozen=True)
class LabelShare:
    """The share of some residuals' variance that lies between the shared values of the columns at `positions`.

    `error` is its standard error were there none. `gain` is about how much of it a model could learn.
    """

    positions: tuple[int, ...]
    share: float
    error: float
    gain: float


def label_shares(
    columns: Sequence[Column], training: Training, residuals: FloatArray, units: IntArray | None, first: int = 0
) -> Iterator[LabelShare]:
    """From the products of residuals of people who share a value, which is unbiased however few of them do.

    Columns count from the `first` on. `units` number the training cells' clusters.
    """
    weights, counts = training.weights, training.counts
    variance = float(training.mass @ np.square(residuals) / training.mass.sum())
    if not variance > 0:
        return
    for positions, label in _candidates(columns, training, first):
        # Each entry is a weighted residual and its weight, of which there are so many copies.
        terms = weights * residuals
        masses = weights
        copies = counts
        if units is not None:
            # People of one cluster are alike anyway, so only pairs across clusters count.
            merged, examples = rank_rows([label, units], len(label))
            terms, masses = (np.bincount(merged, counts * own).astype(float) for own in (terms, masses))
            label = label[examples]
            copies = np.ones(len(examples))
        sums, squares, fourths = (np.bincount(label, copies * terms**power) for power in (1, 2, 4))
        mass, mass_squares = (np.bincount(label, copies * masses**power) for power in (1, 2))
        # A sum over pairs of different people is the square of the sum less the sum of squares.
        products = np.square(sums) - squares
        pairs = np.square(mass) - mass_squares
        # Each label counts by its people, as it does in the variance.
        shared = np.bincount(label, copies) > 1
        scale = mass[shared] / np.maximum(pairs[shared], 1e-300) / max(mass[shared].sum(), 1e-300) / variance
        null_variance = 2 * np.square(scale) @ (np.square(squares) - fourths)[shared]
        if null_variance > 0:
            gain = float(products @ (1 / mass)) / variance / float(mass.sum())
            yield LabelShare(positions, float(scale @ products[shared]), float(np.sqrt(null_variance)), gain)


def unlearnt_labels(shares: Iterable[LabelShare]) -> list[tuple[int, ...]]:
    """The positions of the columns that surely act as labels, those with most to learn first."""
    sure = [each for each in shares if each.share > _LEAST_Z_SCORE * each.error and each.gain > _LEAST_GAIN]
    return [each.positions for each in sorted(sure, key=lambda each: -each.gain)]


def _candidates(
    columns: Sequence[Column], training: Training, first: int
) -> Iterator[tuple[tuple[int, ...], IntArray]]:
    """Each number that may be a code, each pair of label columns, and all of those together, with the cells' codes."""
    labels: dict[int, IntArray] = {}
    for position in range(first, len(columns)):
        values = training.values[position]
        is_number = columns[position].kind in ("numeric", "ordered")
        preview = slice(None, None, len(values) // _PREVIEW_CELLS + 1)
        if is_number and len(np.unique(values[preview])) > _NEARLY_ALL_DISTINCT * training.counts[preview].sum():
            continue
        codes, examples = rank_rows([values], len(values))
        if is_number and len(examples) >= _FEWEST_CODES:
            yield (position,), codes
        if len(examples) > 1 and (not is_number or len(examples) <= FEW_LABELS):
            labels[position] = codes
    paired = sorted(sorted(labels, key=lambda position: -labels[position].max())[:_MOST_PAIRED])
    sets: list[tuple[int, ...]] = list(combinations(paired, 2))
    if len(labels) > 2:
        sets.append(tuple(labels))
    for positions in sets:
        yield positions, rank_rows([labels[position] for position in positions], len(training.counts))[0]
