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
# The ridge penalties are light: the blend guards against a form that is too rich. Those of a logit (True) are heavier
# than those of least squares (False), since a column or a rare label may separate its classes.
_SLOPE_PENALTY = {False: 1e-6, True: 0.02}
_INDICATOR_PENALTY = {False: 1e-4, True: 0.5}
_QUADRATIC_PENALTY = 0.1
_BEND_PENALTY = 0.3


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
        self._features = features
        numerics = features.numerics
        linear = linear_inputs(features, training.values).dense
        # These list rows of the linear terms, in which row 0 is the intercept.
        self._many_valued = [row for row, numeric in enumerate(numerics, 1) if not numeric.two_valued]
        self._skewed = [row for row in self._many_valued if numerics[row - 1].normal_scores is not None]
        self._plain = [row for row in range(len(linear)) if row not in self._skewed]
        strength = np.abs(linear @ (training.mass * (training.target - training.mean)).astype(np.float32))
        # The first column always interacts, since a model of both groups has the group there.
        # Rounding keeps the order of equally strong terms from resting on floating-point error.
        strongest = 2 + np.argsort(-(strength[2:] / training.mass.sum()).round(4), kind="stable")
        self._interacting = np.sort([1, *strongest][: min(_MOST_INTERACTING, len(linear) - 1)]).astype(np.intp)

        indicators = sum(len(each.indicated) for each in features.categories if not each.is_factor)
        slope = _SLOPE_PENALTY[training.is_binary]
        skewed = len(self._skewed)
        pairs = len(self._interacting) * (len(self._interacting) - 1) // 2
        # Each run of terms, with its length and its penalty.
        runs = {
            "normal scores": (skewed, slope),
            "intercept": (1, 0.0),
            "numbers": (len(self._plain) - 1 - indicators, slope),
            "indicators": (indicators, _INDICATOR_PENALTY[training.is_binary]),
            "skewed": (skewed, slope),
            "quadratic": (len(self._many_valued) + pairs, _QUADRATIC_PENALTY),
            "bends": (sum(len(numeric.knots) for numeric in numerics), _BEND_PENALTY),
        }
        self._penalty = np.concatenate([np.full(length, penalty) for length, penalty in runs.values()])
        end = dict(zip(runs, np.cumsum([length for length, _ in runs.values()]).tolist(), strict=True))
        # One for each form, from LINEAR to CURVED.
        self._spans = [
            slice(end["normal scores"], end["skewed"]),
            slice(0, end["indicators"]),
            slice(0, end["quadratic"]),
            slice(0, end["bends"]),
        ]

    def forms(self, richest: int) -> list[int]:
        """Those up to the `richest` that differ from each other."""
        return [form for form in range(richest + 1) if self._spans[form] not in self._spans[:form]]

    def penalty(self, form: int) -> FloatArray:
        return self._penalty[self._spans[form]]

    def of_form(self, inputs: Inputs, form: int) -> Inputs:
        return replace(inputs, dense=inputs.dense[self._spans[form]])

    def widened(self, coefficients: FloatArray, form: int, richer: int) -> FloatArray:
        """A form's coefficients as those of a richer one."""
        span = self._spans[form]
        dense = np.zeros(self._spans[richer].stop)
        dense[span] = coefficients[: span.stop - span.start]
        return np.append(dense, coefficients[span.stop - span.start :])

    def inputs(self, values: Sequence[FloatArray], richest: int) -> Inputs:
        """The terms of every form up to the `richest`."""
        inputs = linear_inputs(self._features, values)
        numerics = self._features.numerics
        linear = inputs.dense
        width = self._spans[richest if richest >= QUADRATIC else LINEAR].stop
        if width == len(linear):
            return inputs
        bounded = linear.copy()
        for row in self._many_valued if richest >= QUADRATIC else self._skewed:
            bounded[row] = numerics[row - 1].bounded(linear[row])
        matrix = np.empty((width, linear.shape[1]), dtype=np.float32)
        filled = 0

        def add(block: Matrix) -> None:
            nonlocal filled
            matrix[filled : filled + len(block)] = block
            filled += len(block)

        for block in (bounded[self._skewed], linear[self._plain], linear[self._skewed]):
            add(block)
        if richest >= QUADRATIC:
            add(np.square(bounded[self._many_valued]))
            for index, row in enumerate(self._interacting):
                add(bounded[row] * bounded[self._interacting[:index]])
        if richest >= CURVED:
            for row in self._many_valued:
                add(np.abs(bounded[row] - numerics[row - 1].knots[:, None].astype(np.float32)))
        return replace(inputs, dense=matrix)
