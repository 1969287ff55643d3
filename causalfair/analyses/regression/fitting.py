"""Least squares and the logit, as statsmodels' generalised linear families, with one column's labels absorbed.

Its models hold every dummy in a dense matrix, which for a million people in a thousand jobs is 8 GB. Here Newton's
steps are solved from sums over runs of rows, and give the same coefficients.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalfair.analyses.regression.design import Design
from causalfair.core.arrays import FloatArray, chunks
from causalfair.inputs.tables import Table

_ALIASED = 1e-9  # a term of which the earlier ones leave this share unexplained is theirs, up to rounding
_JITTER = 1e-13  # of the diagonal, so that a direction in which a logit separates stays solvable
_SURE = 1e-13  # a label with only one answer starts this near it, and so spares thirty steps
_MOST_STEPS, _MOST_HALVINGS = 100, 20
_CONVERGED = 1e-9  # the deviance that a further step would gain
# Along a direction that separates, the curvature vanishes with the gain. A real standard error of 100 logits does not
# occur.
SEPARATED_VARIANCE = 1e4


class NormalEquations:
    """The weighted products of the terms, with the absorbed labels eliminated (Frisch, Waugh and Lovell).

    Only the terms that are `kept` get a coefficient. By default they are those that no earlier ones determine.
    """

    def __init__(self, design: Design, weights: FloatArray, kept: list[int] | None = None) -> None:
        self._width = width = design.width
        products = design.products(weights)
        inner, border = products[:width, :width].toarray(), products[width:, :width].toarray()
        self.label_weights: FloatArray = products.diagonal()[width:]
        self.label_means: FloatArray = border / self.label_weights[:, None]
        within = inner - border.T @ self.label_means
        self.kept = _independent(within, inner.diagonal(), design.free_terms()) if kept is None else kept
        block = np.ix_(self.kept, self.kept)
        self.inverse = np.zeros((width, width))
        self.inverse[block] = np.linalg.inv(within[block] + _JITTER * np.diag(inner.diagonal()[self.kept]))

    def solve(self, totals: FloatArray) -> FloatArray:
        """The inverse of the products, times a value for each term."""
        own, labels = totals[: self._width], totals[self._width :]
        slopes = self.inverse @ (own - labels @ self.label_means)
        return np.append(slopes, labels / self.label_weights - self.label_means @ slopes)


def _independent(within: FloatArray, squares: FloatArray, candidates: list[int]) -> list[int]:
    """Cholesky's factorisation in the given order, which passes over each term that leaves no pivot."""
    factor, kept = np.zeros((len(candidates), len(within))), list[int]()
    for term in candidates:
        earlier = factor[: len(kept)]
        left = within[term] - earlier[:, term] @ earlier
        if left[term] > _ALIASED * squares[term]:
            factor[len(kept)] = left / math.sqrt(left[term])
            kept.append(term)
    return kept


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted regression of the `values` of a table's cells. `scores` are on the scale of its link."""

    table: Table
    design: Design
    values: FloatArray
    is_logit: bool
    coefficients: FloatArray
    scores: FloatArray
    equations: NormalEquations

    @cached_property
    def family(self) -> Any:
        return _family(self.is_logit)

    @property
    def residuals(self) -> FloatArray:
        return self.values - expected_at(self.family, self.scores)

    @property
    def terms(self) -> int:
        return len(self.equations.kept) + len(self.design.absorbed.names)

    @property
    def correction(self) -> float:
        """Of a robust variance, for the terms fitted: HC1, and statsmodels' for clusters. A plain logit takes none."""
        people = self.table.people()
        if people <= self.terms:
            return math.nan
        if self.table.clusters is None:
            return 1.0 if self.is_logit else people / (people - self.terms)
        clusters = len(np.unique(self.table.clusters))
        return clusters / (clusters - 1) * (people - 1) / (people - self.terms) if clusters > 1 else math.nan

    def term_of(self, group: int) -> int:
        return int(self.design.first_group + group)

    def has(self, group: int) -> bool:
        """Whether a group can be told from the covariates."""
        return self.term_of(group) in self.equations.kept

    def separates(self, group: int) -> bool:
        """Whether a logit's coefficient for a group has no finite value."""
        term = self.term_of(group)
        return self.is_logit and bool(self.equations.inverse[term, term] > SEPARATED_VARIANCE)

    def unit(self, group: int) -> FloatArray:
        """The slopes of a group's coefficient in all coefficients."""
        return np.asarray(np.arange(self.design.size) == self.term_of(group), dtype=float)

    def shares(self, slopes: FloatArray) -> FloatArray:
        """How far a statistic with these slopes in the coefficients moves with each cell's value, per unit of mass."""
        return self.design.score(self.equations.solve(slopes))

    def deviance(self, scores: FloatArray) -> float:
        return _deviance(self.family, self.table, self.values, scores)


def fit_regression(table: Table, design: Design, values: FloatArray, *, is_logit: bool) -> Fit:
    """Newton's method. Least squares takes one step, and a second that mends the first one's rounding."""
    family, mass, codes = _family(is_logit), table.mass, design.absorbed.codes
    equations = NormalEquations(design, mass)
    means = np.bincount(codes, mass * values) / equations.label_weights
    coefficients = np.append(np.zeros(design.width), family.link(means.clip(_SURE, 1 - _SURE)) if is_logit else means)
    scores = design.score(coefficients)
    deviance = _deviance(family, table, values, scores)
    for _ in range(_MOST_STEPS if is_logit else 2):
        expected = expected_at(family, scores)
        if is_logit:
            equations = NormalEquations(design, mass * family.variance(expected), equations.kept)
        gradient = design.totals(mass * (values - expected))
        del expected
        step = equations.solve(gradient)
        if is_logit and gradient @ step < _CONVERGED:
            break
        for length in 0.5 ** np.arange(_MOST_HALVINGS):
            moved = design.score(coefficients + length * step)
            if (reached := _deviance(family, table, values, moved)) <= deviance or not is_logit:
                break
        else:
            break
        coefficients, scores, deviance = coefficients + length * step, moved, reached
    return Fit(table, design, values, is_logit, coefficients, scores, equations)


def expected_at(family: Any, scores: FloatArray) -> FloatArray:
    with np.errstate(over="ignore"):
        return np.asarray(family.fitted(scores))


def _family(is_logit: bool) -> Any:
    from statsmodels.genmod import families

    return families.Binomial() if is_logit else families.Gaussian()


def _deviance(family: Any, table: Table, values: FloatArray, scores: FloatArray) -> float:
    parts = chunks(len(table))
    return float(sum(family.deviance(values[own], expected_at(family, scores[own]), table.mass[own]) for own in parts))
