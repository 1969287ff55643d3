"""A node's parents as the terms of a regression."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.inputs.tables import Column
from causalfair.methods.learning.features import Features

Parents = Sequence[FloatArray]

_MOST_INDICATORS = 40  # a column with more labels gets one effect a label instead, which needs no matrix
_MOST_PRODUCTS = 200  # a fit's time grows with the square of its terms
_PEOPLE_A_PRODUCT = 20  # the least; with fewer, products add more noise than they explain


class Terms:
    """A constant, an indicator for each group, the other parents and, as an option, their products with what moves.

    That is the `groups` and their `mediators`. The first `main` of the `width` terms are no products. Where there
    would be too many, only the last column, which then holds the node's expected value, has products.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        counts: FloatArray,
        groups: Collection[str],
        mediators: Collection[str],
        *,
        squares: bool = False,
    ) -> None:

        # Each of these is keyed by the column's place among the parents.
        places = range(len(columns))
        self._groups = {place: _present(columns[place]) for place in places if columns[place].name in groups}
        others = [place for place in places if place not in self._groups]
        text = [place for place in others if columns[place].kind == "categorical"]
        self.many_labels = {
            at: len(columns[at].levels) + 1 for at in text if len(columns[at].levels) > _MOST_INDICATORS
        }
        self._labels = {place: _present(columns[place]) for place in text if place not in self.many_labels}
        self._numbers = [place for place in others if place not in text]
        self._squares = squares
        self._features = Features([columns[place] for place in self._numbers], counts)
        self.groups = sum(map(len, self._groups.values()))
        first_row = [column.values[:1] for column in columns]
        self.main = len(self(first_row, 1, products=False))
        is_mediator = [columns[self._numbers[each.position]].name in mediators for each in self._features.numerics]
        self._products = self._choose_products(is_mediator, min(_MOST_PRODUCTS, counts.sum() / _PEOPLE_A_PRODUCT))
        self.width = self.main + len(self._products)

    def _choose_products(self, is_mediator: Sequence[bool], most: float) -> list[tuple[int, int]]:
        """Pairs of main terms. `is_mediator` runs over the numbers, which are the last of those."""
        products = []
        start = 1  # after the constant
        for levels in self._groups.values():
            end = start + len(levels)
            # The first group has no products: the main effects are its own.
            products += [(group, term) for group in range(start + 1, end) for term in range(end, self.main)]
            start = end
        for term, moves in enumerate(is_mediator, self.main - len(is_mediator)):
            if moves:
                products += [(term, other) for other in range(start, self.main)]
        if len(products) > most:
            return [pair for pair in products if pair[1] == self.main - 1][: int(most)]
        return products

    def __call__(self, parents: Parents, length: int, *, products: bool) -> FloatArray:
        """One row a term: the constant, groups, labels, blanks, squares and numbers; then the `products`."""
        rows: list[NDArray[np.floating[Any] | np.bool_]] = [np.ones((1, length))]
        for place, levels in (*self._groups.items(), *self._labels.items()):
            rows.append(levels[:, None] == np.fmin(parents[place], np.inf))
        if self._features:
            numerics = self._features.numerics
            numbers = self._features.numbers([parents[place] for place in self._numbers])
            for row, numeric in enumerate(numerics):
                numbers[row] = numeric.bounded(numbers[row])
            squared = [row for row, numeric in enumerate(numerics) if self._squares and not numeric.two_valued]
            rows += [numbers[len(numerics) :], numbers[squared] ** 2 / 2, numbers[: len(numerics)]]
        main = np.concatenate(rows, dtype=float)
        if not products or not self._products:
            return main
        first, second = np.transpose(self._products)
        return np.concatenate([main, main[first] * main[second]])

    def codes(self, parents: Parents, place: int) -> IntArray:
        """Of a column with many labels. Blank is the last."""
        return np.fmin(parents[place], self.many_labels[place] - 1).astype(np.intp)


def _present(column: Column) -> FloatArray:
    """The values that a column holds, with infinity for a blank."""
    return np.unique(np.nan_to_num(column.values, nan=np.inf))
