"""The terms of four regressions, from straight lines to curves. Every column and every label has its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.core.arrays import FloatArray
from causalfair.methods.learning.features import Features, Matrix
from causalfair.methods.learning.regression import Inputs
from causalfair.methods.learning.training import Training

# Linear in the columns; linear in their normal scores; with both, squares and products; with bends at quantiles.
LINEAR, NORMAL_SCORES, QUADRATIC, CURVED = range(4)
_MOST_INTERACTING = 10  # products grow with the square of this, so further interactions are left to the trees
# The penalties are light: the blend guards against a form that is too rich. Each pair is for numbers and for logits.
_SLOPE_PENALTY, _INDICATOR_PENALTY = (1e-6, 0.02), (1e-4, 0.5)
_QUADRATIC_PENALTY, _BEND_PENALTY = 0.1, 0.3


def linear_inputs(features: Features, values: Sequence[FloatArray]) -> Inputs:
    """An intercept, the standardised numbers, and every label."""
    ones = np.ones((1, len(values[0])), dtype=np.float32)
    dense = np.concatenate([ones, features.numbers(values), features.indicators(values, of_factors=False)])
    codes = [factor.codes(values[factor.position]) for factor in features.factors]
    return Inputs(dense, codes, [factor.size for factor in features.factors])


class Basis:
    """The dense terms lie in an order that makes each form a run of them.

    That order is: skewed columns' normal scores, the other linear terms, skewed columns, squares, products, bends.
    """

    def __init__(self, features: Features, training: Training) -> None:
        self._features, numerics = features, features.numerics
        linear = linear_inputs(features, training.values).dense
        self._graded = [row for row, numeric in enumerate(numerics, 1) if not numeric.two_valued]
        self._skewed = [row for row in self._graded if numerics[row - 1].normal_scores is not None]
        self._plain = [row for row in range(len(linear)) if row not in self._skewed]
        strength = np.abs(linear @ (training.mass * (training.target - training.mean)).astype(np.float32))
        # The first column always interacts, since a model of both groups has the group there.
        strongest = 2 + np.argsort(-(strength[2:] / training.mass.sum()).round(4), kind="stable")
        self._interacting = np.sort([1, *strongest][: min(_MOST_INTERACTING, len(linear) - 1)]).astype(np.intp)

        indicators = sum(len(each.indicated) for each in features.categories if not each.is_factor)
        slope, indicator = _SLOPE_PENALTY[training.is_binary], _INDICATOR_PENALTY[training.is_binary]
        skewed, pairs = len(self._skewed), len(self._interacting) * (len(self._interacting) - 1) // 2
        runs = [
            (skewed, slope),
            (1, 0.0),
            (len(self._plain) - 1 - indicators, slope),
            (indicators, indicator),
            (skewed, slope),
            (len(self._graded) + pairs, _QUADRATIC_PENALTY),
            (sum(len(numeric.knots) for numeric in numerics), _BEND_PENALTY),
        ]
        self._penalty = np.concatenate([np.full(length, penalty) for length, penalty in runs])
        ends = np.cumsum([length for length, _ in runs]).tolist()
        self._spans = [slice(skewed, ends[4]), slice(0, ends[3]), slice(0, ends[5]), slice(0, ends[6])]

    def forms(self, richest: int) -> list[int]:
        """Those up to the `richest` that differ from each other."""
        return [form for form in range(richest + 1) if self._spans[form] not in self._spans[:form]]

    def penalty(self, form: int) -> FloatArray:
        return self._penalty[self._spans[form]]

    def of_form(self, inputs: Inputs, form: int) -> Inputs:
        return replace(inputs, dense=inputs.dense[self._spans[form]])

    def widened(self, coefficients: FloatArray, form: int, richer: int) -> FloatArray:
        """A form's coefficients as those of a richer one."""
        span, dense = self._spans[form], np.zeros(self._spans[richer].stop)
        dense[span] = coefficients[: span.stop - span.start]
        return np.append(dense, coefficients[span.stop - span.start :])

    def inputs(self, values: Sequence[FloatArray], richest: int) -> Inputs:
        """The terms of every form up to the `richest`."""
        inputs, numerics = linear_inputs(self._features, values), self._features.numerics
        linear, width = inputs.dense, self._spans[richest if richest >= QUADRATIC else LINEAR].stop
        if width == len(linear):
            return inputs
        tamed = linear.copy()
        for row in self._graded if richest >= QUADRATIC else self._skewed:
            tamed[row] = numerics[row - 1].tamed(linear[row])
        matrix, filled = np.empty((width, linear.shape[1]), dtype=np.float32), 0

        def add(block: Matrix) -> None:
            nonlocal filled
            matrix[filled : filled + len(block)] = block
            filled += len(block)

        for block in (tamed[self._skewed], linear[self._plain], linear[self._skewed]):
            add(block)
        if richest >= QUADRATIC:
            add(np.square(tamed[self._graded]))
            for index, row in enumerate(self._interacting):
                add(tamed[row] * tamed[self._interacting[:index]])
        for row in self._graded if richest >= CURVED else ():
            add(np.abs(tamed[row] - numerics[row - 1].knots[:, None].astype(np.float32)))
        return replace(inputs, dense=matrix)
