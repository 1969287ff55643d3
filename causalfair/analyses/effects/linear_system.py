"""Several least-squares fits with their coefficients in one vector, so that any function of them gets an error."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.core.inference import Estimate, Linearised, PooledNoise
from causalfair.core.protocols import Label
from causalfair.inputs.tables import Table
from causalfair.methods.least_squares import gram_matrix

INTERCEPT = ""
MOST_FEATURES = 500  # each is an array as long as the table
# Both are shares of a term's largest slope in any coefficient.
_COLLINEARITY_TOLERANCE = 1e-4  # a term that leans less than this on collinear columns does so only by rounding
_ROUNDING = 1e-9  # allowed as bias, so that a perfect fit does not make rounding error significant

type Slopes = dict[str, FloatArray]
"""For each block of inputs: one row a target, and one column an input."""


@dataclass(frozen=True, eq=False)
class Equation:
    """One fit, whose coefficients lie at `place` in the system's vector."""

    place: slice
    block_sizes: Mapping[str, int]
    inputs: FloatArray
    residuals: FloatArray
    inverse_gram: FloatArray
    projection: FloatArray  # onto the combinations of coefficients that the data determine
    is_of_everyone: bool

    def own(self, vector: FloatArray) -> FloatArray:
        """This fit's part of a vector as long as the system's, with one row a target."""
        return vector[self.place].reshape(-1, len(self.inputs))

    def slopes(self, coefficients: FloatArray) -> Slopes:
        ends = np.cumsum(list(self.block_sizes.values()))[:-1]
        return dict(zip(self.block_sizes, np.split(self.own(coefficients), ends, axis=1), strict=True))


class LinearSystem:
    """Fits to one table, by statsmodels, which factors the inputs themselves and so copes with collinear ones."""

    def __init__(self, table: Table, focal: BoolArray) -> None:
        self._table = table
        self._focal = focal
        self._coefficients = np.empty(0)
        self._equations: list[Equation] = []

    def add(self, targets: FloatArray, blocks: Mapping[str, FloatArray], rows: BoolArray | None = None) -> Equation:
        """Regress each row of `targets` on an intercept and the `blocks`, among some `rows` (default: all)."""
        from statsmodels.regression.linear_model import WLS

        table = self._table
        blocks = {INTERCEPT: np.ones((1, len(table))), **blocks}
        inputs = np.concatenate(list(blocks.values()))
        mass = table.mass if rows is None else np.where(rows, table.mass, 0.0)
        people = table.people(rows)
        if len(inputs) > min(MOST_FEATURES, people - 1):
            raise DataError(
                f"A linear model cannot fit {len(inputs):,} coefficients to {people:,} rows. Merge rare labels."
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The design matrix is rank-deficient")  # `estimates` checks each term
            fit = WLS(targets.T, inputs.T, weights=mass).fit()
        slopes = np.reshape(fit.params, (len(inputs), len(targets))).T
        residuals = targets - slopes @ inputs
        residuals[:, mass == 0] = 0
        residuals *= np.sqrt(people / (people - len(inputs)))  # the HC1 correction
        equation = Equation(
            place=slice(len(self._coefficients), len(self._coefficients) + slopes.size),
            block_sizes={name: len(block) for name, block in blocks.items()},
            inputs=inputs,
            residuals=residuals,
            inverse_gram=fit.normalized_cov_params,
            projection=fit.normalized_cov_params @ gram_matrix(inputs, mass),
            is_of_everyone=rows is None,
        )
        self._coefficients = np.append(self._coefficients, slopes)
        self._equations.append(equation)
        return equation

    def estimates(self, terms: Callable[[FloatArray], Mapping[str, float]], label: Label) -> list[Estimate]:
        """The delta method. Each term is linear in each coefficient, so a unit step gives its exact slope."""
        values = terms(self._coefficients)
        steps = np.eye(len(self._coefficients))
        moved = np.array([list(terms(self._coefficients + step).values()) for step in steps])
        gradients = (moved - list(values.values())).T
        noises = [self._pooled_noise(equation) for equation in self._equations]
        return [
            self._estimate(term, label, value, gradient, noises)
            for (term, value), gradient in zip(values.items(), gradients, strict=True)
        ]

    def _pooled_noise(self, equation: Equation) -> PooledNoise | None:
        """Only a fit of one number to both groups has residuals to pool."""
        if len(equation.residuals) == 1 and equation.is_of_everyone:
            return PooledNoise.of(self._table, equation.residuals[0])
        return None

    def _estimate(
        self, term: str, label: Label, value: float, gradient: FloatArray, noises: list[PooledNoise | None]
    ) -> Estimate:
        if not self._is_determined(gradient):
            return Estimate.undefined(term, label, "the data cannot tell the group from the other columns")
        table = self._table
        influence = np.zeros(len(table))
        shortfalls = []
        for equation, noise in zip(self._equations, noises, strict=True):
            if not equation.own(gradient).any():
                continue
            # How far each cell's targets move the term: the gradient times (X W X')⁻¹ X.
            shares = equation.own(gradient) @ equation.inverse_gram @ equation.inputs
            influence += (shares * equation.residuals).sum(axis=0)
            if noise is not None:
                for side in (self._focal, ~self._focal):
                    own = shares[0] * side
                    shortfalls.append(noise.shortfall(table, own, own * equation.residuals[0]))
        bias = _ROUNDING * float(np.abs(gradient).max())
        statistic = Linearised(value, influence)
        return table.estimate(term, label, statistic, math.hypot(*shortfalls), bias=bias, people=table.people())

    def _is_determined(self, gradient: FloatArray) -> bool:
        """Whether a term is the same for all the coefficients that fit collinear columns equally well."""
        slack = _COLLINEARITY_TOLERANCE * np.abs(gradient).max()
        return all(
            np.allclose(equation.own(gradient) @ equation.projection, equation.own(gradient), atol=slack)
            for equation in self._equations
        )
