"""Generalised linear models of several responses on the same terms, with their replicates.

A replicate is one Newton step from the fit, so all of them together cost about one more pass over the table.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from causalfair.analyses.counterfactual.replicates import BLOCKS, SIGNS
from causalfair.analyses.counterfactual.terms import Parents, Terms
from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.methods.least_squares import gram_matrix, solve_penalised

_VALUES_AT_ONCE = 1 << 18
_FEWEST_AT_ONCE = 256  # cells
_MOST_KEPT = 2_000_000  # values of the terms; more are made anew at each pass, to spare memory
_MOST_STEPS = 30
_NO_PENALTY = 1e-9  # leaves an estimate as it is, and the equations solvable
_TOLERANCE = 0.005  # a squared step, in standard errors, that no longer matters
_LONGEST_STEP = 2.5  # on the scale of logarithms, past which Newton's method overshoots
_PRODUCTS_LEVEL = 0.001  # strict, since products that chance lets in have more noise than their replicates show


@dataclass(frozen=True)
class Family:
    """`derivatives` gives the log-likelihood's slope and curvature, from linear predictors and the target.

    The ridge penalties are worth about that many people. The one on the groups is the lighter, since their effect is
    what an audit measures.
    """

    derivatives: Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]
    group_penalty: float
    penalty: float
    is_linear: bool = False


def softmax(scores: FloatArray) -> FloatArray:
    chances = np.exp(scores - scores.max(axis=0))
    chances /= chances.sum(axis=0)
    return np.asarray(chances)


def _multinomial(scores: FloatArray, codes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """With the Poisson curvature, under which the labels' equations come apart."""
    chances = softmax(scores)
    return (np.arange(len(scores))[:, None] == codes) - chances, chances


def at_most(values: FloatArray, cut: FloatArray | float, blur: float) -> FloatArray:
    """The chance that a value is at most the cut, once it is spread evenly over a width of `blur`."""
    return np.asarray(((cut - values) / blur + 0.5).clip(0, 1) if blur else values <= cut, dtype=float)


def _logistic(cuts: FloatArray, blur: float, scores: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
    chances = special.expit(scores)
    return at_most(target, cuts[:, None], blur) - chances, chances * (1 - chances)


def _least_squares(mean: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
    return target - mean, np.ones_like(mean)


def _gamma(log_mean: FloatArray, size: FloatArray) -> tuple[FloatArray, FloatArray]:
    """With a log link, and the expected curvature (Fisher scoring)."""
    return size * np.exp(-log_mean) - 1, np.ones_like(log_mean)


def logistic(cuts: FloatArray, blur: float) -> Family:
    """For the chance that the target is at most each of the `cuts`."""
    return Family(partial(_logistic, cuts, blur), group_penalty=0.02, penalty=0.25)


def multinomial(*, shrunk: bool) -> Family:
    """Unless it is `shrunk`, a label that a group never has gets next to no chance in it."""
    return Family(_multinomial, group_penalty=1.0 if shrunk else 1e-4, penalty=1.0)


LEAST_SQUARES = Family(_least_squares, group_penalty=_NO_PENALTY, penalty=0.5, is_linear=True)
GAMMA = Family(_gamma, group_penalty=3.0, penalty=10.0)


@dataclass(frozen=True, eq=False)
class Training:
    """The cells that a regression learns from. `deviations` and `blocks` make its replicates."""

    parents: Parents
    target: FloatArray
    mass: FloatArray
    deviations: FloatArray
    blocks: IntArray
    offsets: FloatArray | None = None

    def take(self, cells: slice | IntArray) -> Training:
        return Training(
            parents=[values[cells] for values in self.parents],
            target=self.target[cells],
            mass=self.mass[cells],
            deviations=self.deviations[cells],
            blocks=self.blocks[cells],
            offsets=None if self.offsets is None else self.offsets[:, cells],
        )


class Regression:
    """Main effects and, where a score test asks for them, the groups' products with the other terms.

    `intercepts` start the fit. With `label_effects`, each of a column's many labels has an effect; otherwise they act
    through an offset or an expected value that was learnt before.
    """

    def __init__(self, terms: Terms, family: Family, intercepts: FloatArray, *, label_effects: bool = False) -> None:
        self._terms = terms
        self._family = family
        self._slopes = np.zeros((len(intercepts), terms.width))
        self._slopes[:, 0] = intercepts
        self._penalty = np.full(terms.width, family.penalty)
        self._penalty[0] = _NO_PENALTY
        self._penalty[1 : 1 + terms.groups] = family.group_penalty
        many = terms.many_labels if label_effects else {}
        self._effects = {place: np.zeros((len(intercepts), size)) for place, size in many.items()}
        self._width = self._replicated_width = terms.main
        self.products_p_value = 1.0
        self._replicated_slopes = np.empty(0)
        self._replicated_effects: dict[int, FloatArray] = {}

    def fit(self, training: Training, *, replicate_products: bool = False) -> Regression:
        """`replicate_products` counts the products' error although they are left out, for an offset that has them."""
        terms = self._terms
        design = _Design(terms, training, len(self._slopes))
        self._converge(design)
        self.products_p_value = self._score_test(design, terms.main, terms.width)
        if self.products_p_value < _PRODUCTS_LEVEL:
            self._width = terms.width
            self._converge(design)
        self._replicated_width = terms.width if replicate_products else self._width
        self._replicate(design)
        return self

    def converge(self, training: Training) -> None:
        """Fit the main effects alone, without replicates."""
        self._converge(_Design(self._terms, training, len(self._slopes)))

    def p_value(self, training: Training, *, groups_only: bool) -> float:
        """Before fitting: the score test of the intercepts alone against the main effects, or those of the groups."""
        wide = 1 + self._terms.groups if groups_only else self._terms.main
        return self._score_test(_Design(self._terms, training, len(self._slopes)), 1, wide)

    def predict(self, parents: Parents, length: int, replicate: IntArray | None = None) -> FloatArray:
        """The linear predictors without offsets, one row a response. Rows of one `replicate` lie together."""
        width = self._width if replicate is None else self._replicated_width
        terms = self._terms(parents, length, products=width > self._terms.main)
        scores = self._scores(parents, terms)
        if replicate is not None:
            for index, rows in _runs(replicate):
                scores[:, rows] += self._replicated_slopes[index] @ terms[:, rows]
            for place, effects in self._replicated_effects.items():
                scores += effects[replicate, :, self._terms.codes(parents, place)].T
        return scores

    def _scores(self, parents: Parents, terms: FloatArray) -> FloatArray:
        scores: FloatArray = self._slopes[:, : len(terms)] @ terms
        for place, effects in self._effects.items():
            scores += effects[:, self._terms.codes(parents, place)]
        return scores

    def _derivatives(
        self, design: _Design, width: int
    ) -> Iterator[tuple[Training, FloatArray, FloatArray, FloatArray]]:
        """For each run of cells: those cells, their terms, and the likelihood's slope and curvature."""
        for part, terms in design.parts(width):
            scores = self._scores(part.parents, terms)
            if part.offsets is not None:
                scores += part.offsets
            slope, curvature = self._family.derivatives(scores, part.target)
            yield part, terms, slope, curvature

    def _equations(self, design: _Design, width: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Each response's gradient, information and dispersion."""
        responses = len(self._slopes)
        penalty = self._penalty[:width]
        gradient = -self._slopes[:, :width] * penalty
        information = np.tile(np.diag(penalty), (responses, 1, 1))
        squares, total = np.zeros((2, responses))
        for part, terms, slope, curvature in self._derivatives(design, width):
            gradient += (slope * part.mass) @ terms.T
            curvature = curvature * part.mass
            squares += slope**2 @ part.deviations**2
            total += curvature.sum(axis=1)
            # The same sums either way: the loop runs over whichever are fewer, terms or responses.
            if responses > width:
                for row, term in enumerate(terms):
                    information[:, row] += curvature @ (terms * term).T
            else:
                for own, weights in zip(information, curvature, strict=True):
                    own += gram_matrix(terms, weights)
        # The indicators of a column add up to the constant, and a large table's sums would drown the penalty.
        information += 1e-12 * total[:, None, None] * np.eye(width)
        return gradient, information, np.maximum(squares / np.maximum(total, 1e-300), 1e-300)

    def _converge(self, design: _Design) -> None:
        """Newton's method, alternating between the terms' slopes and each column's label effects."""
        for _ in range(_MOST_STEPS):
            gradient, information, _ = self._equations(design, self._width)
            step = solve_penalised(information, gradient)
            if not self._family.is_linear:
                longest = np.max([np.abs(step @ terms).max(axis=1) for _, terms in design.parts(self._width)], axis=0)
                step /= np.maximum(longest / _LONGEST_STEP, 1)[:, None]
            self._slopes[:, : self._width] += step
            gain = (step * gradient).sum(axis=1) + sum(self._step_effects(design, place) for place in self._effects)
            if self._family.is_linear or gain.max() < _TOLERANCE:
                return

    def _step_effects(self, design: _Design, place: int) -> FloatArray:
        """One Newton step for the effects of a column's labels, with the rest held. Returns its mean square."""
        effects = self._effects[place]
        gradient = -effects * self._family.penalty
        information = np.full(effects.shape, self._family.penalty)
        for part, _, slope, curvature in self._derivatives(design, self._width):
            codes = self._terms.codes(part.parents, place)
            np.add.at(gradient.T, codes, (slope * part.mass).T)
            np.add.at(information.T, codes, (curvature * part.mass).T)
        step = (gradient / information).clip(-_LONGEST_STEP, _LONGEST_STEP)
        effects += step
        return np.asarray((step * gradient).mean(axis=1))

    def _score_test(self, design: _Design, narrow: int, wide: int) -> float:
        """The p-value of the score test for the terms from `narrow` to `wide`."""
        if wide == narrow:
            return 1.0
        gradient, information, dispersion = self._equations(design, wide)
        inverse = np.linalg.inv(information)
        # Clusters and unequal variances spread the new terms' slopes further than the model says. Blocks show how far.
        steps = inverse[:, narrow:] @ self._block_sums(design, wide)
        robust = (steps * np.linalg.solve(inverse[:, narrow:, narrow:], steps)).sum(axis=(1, 2)) / (wide - narrow)
        statistics = (gradient * (inverse @ gradient[..., None])[..., 0]).sum(axis=1) / np.maximum(dispersion, robust)
        if self._family.derivatives is _multinomial:
            # The labels' statistics add up to one test, less one label, since their chances add up to 1.
            return float(special.chdtrc((wide - narrow) * (len(statistics) - 1), statistics.sum()))
        # Bonferroni's bound over the responses.
        return float(special.chdtrc(wide - narrow, max(statistics.max(), 0))) * len(statistics)

    def _block_sums(self, design: _Design, width: int) -> FloatArray:
        """How each block moves the gradient: for each response, one row a term and one column a block."""
        sums = np.zeros((BLOCKS, len(self._slopes), width))
        for part, terms, slope, _ in self._derivatives(design, width):
            order = np.argsort(np.abs(part.blocks), kind="stable")
            moved = (slope * part.deviations)[:, order]
            ordered = terms[:, order]
            for block, rows in _runs(np.abs(part.blocks)[order]):
                sums[block - 1] += moved[:, rows] @ ordered[:, rows].T
        return sums.transpose(1, 2, 0)

    def _replicate(self, design: _Design) -> None:
        """Each block's Newton step, added up under each replicate's signs."""
        width = self._replicated_width
        steps = np.linalg.solve(self._equations(design, width)[1], self._block_sums(design, width))
        self._replicated_slopes = (steps @ SIGNS.T).transpose(2, 0, 1)
        for place, effects in self._effects.items():
            sums = np.zeros((BLOCKS, *effects.shape), np.float32)
            information = np.full(effects.shape, self._family.penalty)
            for part, _, slope, curvature in self._derivatives(design, width):
                codes = self._terms.codes(part.parents, place)
                np.add.at(sums.transpose(0, 2, 1), (np.abs(part.blocks) - 1, codes), (slope * part.deviations).T)
                np.add.at(information.T, codes, (curvature * part.mass).T)
            sums /= information
            self._replicated_effects[place] = np.tensordot(SIGNS.astype(np.float32), sums, 1)


class _Design:
    """The training cells in runs, with their terms. Those of a small table are made only once."""

    def __init__(self, terms: Terms, training: Training, responses: int) -> None:
        length = max(_VALUES_AT_ONCE // max(terms.width, responses), _FEWEST_AT_ONCE)
        self._terms = terms
        self._parts = [training.take(part) for part in chunks(len(training.mass), length)]
        self._kept = None
        if len(training.mass) * terms.width <= _MOST_KEPT:
            self._kept = [terms(part.parents, len(part.mass), products=True) for part in self._parts]

    def parts(self, width: int) -> Iterator[tuple[Training, FloatArray]]:
        for index, part in enumerate(self._parts):
            if self._kept:
                yield part, self._kept[index][:width]
            else:
                yield part, self._terms(part.parents, len(part.mass), products=width > self._terms.main)[:width]


def _runs(values: IntArray) -> Iterator[tuple[int, slice]]:
    """Each run of equal values."""
    starts = np.flatnonzero(np.diff(values, prepend=-1)).tolist()
    for start, end in zip(starts, [*starts[1:], len(values)], strict=False):
        yield int(values[start]), slice(start, end)
