"""A latent cause of several numbers, as one factor behind their noises (a Gaussian copula factor model).

Each child keeps the mechanism that it has given its observed parents alone. Its rank under that mechanism, as a normal
score, is `loading * latent + sqrt(1 - loading²) * own noise`, where both are standard normal. For linear mechanisms
with normal noise this is the ordinary factor model. A counterfactual keeps each rank, and so keeps the latent too.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import special

from causalfair.analyses.counterfactual.conditionals import Conditional, Evidence
from causalfair.analyses.counterfactual.correlations import correlation
from causalfair.analyses.counterfactual.mechanisms import Mechanism
from causalfair.analyses.counterfactual.replicates import BLOCKS, deviations
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, NotIdentifiedError, listing
from causalfair.core.inference import Estimate
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.tables import Table, select_columns
from causalfair.inputs.tables.encoding import as_numbers
from causalfair.methods.dependence.missing_arrows import CORRELATION_TOLERANCE

_FEWEST_CHILDREN = 3  # two have one correlation, which gives only the product of their loadings
_SHOWN_LEVEL = 0.05  # at which three children must each be correlated with the others
_MISFIT_LEVEL = 0.01  # strict, since a misfit is refused
_LARGEST_LOADING = 0.995  # an estimate can pass 1 by chance (a Heywood case), and every child needs some noise
_MOST_ITERATIONS = 5_000  # of principal axis factoring, which is slow to settle where loadings are weak
_LEAST_RANK = 1e-9  # keeps a normal score finite


class Child(Protocol):
    """A node's fitted mechanism given its observed parents."""

    node: str
    parents: tuple[str, ...]

    @property
    def conditional(self) -> Conditional: ...

    @property
    def is_continuous(self) -> bool: ...

    def encoded(self, frame: pd.DataFrame) -> dict[str, FloatArray]: ...

    def ranks(self, columns: Mapping[str, FloatArray]) -> FloatArray: ...

    def quantiles(self, parents: pd.DataFrame, ranks: FloatArray) -> pd.Series: ...

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any: ...

    def at_ranks(self, frame: pd.DataFrame, ranks: FloatArray) -> pd.Series: ...


def normal_scores(child: Child, columns: Table | pd.DataFrame) -> FloatArray:
    """Each row's noise as a standard normal number; NaN where the child is blank."""
    names = [child.node, *child.parents]
    if isinstance(columns, Table):
        encoded = {name: columns[name].values for name in names}
    else:
        encoded = child.encoded(select_columns(columns, names))
    return np.asarray(special.ndtri(child.ranks(encoded).clip(_LEAST_RANK, 1 - _LEAST_RANK)))


@dataclass(frozen=True, eq=False)
class _Loadings:
    """By child: the loading, its standard error, and the slope in the child's own units."""

    values: dict[str, float]
    errors: FloatArray
    slopes: FloatArray


class Factor:
    """One latent node of a graph. It is fitted, or refused, when first needed."""

    def __init__(self, name: str, graph: CausalGraph, mechanisms: Mapping[str, Child], evidence: Evidence) -> None:
        self.name = name
        self.children = graph.children(name)
        self._graph = graph
        self._mechanisms = {child: mechanisms[child] for child in self.children if child in mechanisms}
        self._evidence = evidence

    def table(self) -> pd.DataFrame:
        """The rows of `StructuralModel.loadings`."""
        fit = self._fit
        figures = {"loading": list(fit.values.values()), "std_error": fit.errors, "slope": fit.slopes}
        return pd.DataFrame({"latent": self.name, **figures}, index=pd.Index(self.children, name="child"))

    def posterior(self, frame: pd.DataFrame, indicators: Sequence[str]) -> tuple[FloatArray, FloatArray]:
        """Each row's mean and standard deviation of the latent, given those of the indicators that it has."""
        precision = np.ones(len(frame))  # of the prior
        weighted = np.zeros(len(frame))
        for child, loading in self._fit.values.items():
            if child in indicators:
                scores = normal_scores(self._mechanisms[child], frame)
                known = ~np.isnan(scores)
                uniqueness = 1 - loading**2
                precision[known] += loading**2 / uniqueness
                weighted[known] += loading / uniqueness * scores[known]
        return weighted / precision, 1 / np.sqrt(precision)

    def drawn(self, frame: pd.DataFrame, uniform: FloatArray) -> FloatArray:
        """One draw a row from the posterior given every child that the frame holds."""
        mean, spread = self.posterior(frame, [child for child in self.children if child in frame])
        return np.asarray(mean + spread * special.ndtri(uniform.clip(_LEAST_RANK, 1 - _LEAST_RANK)))

    def mechanisms(self) -> dict[str, Mechanism]:
        """The children's mechanisms with the latent as a further parent."""
        loadings = self._fit.values
        return {child: Indicator(self._mechanisms[child], self.name, loadings[child]) for child in self.children}

    @cached_property
    def _fit(self) -> _Loadings:
        self._check_graph()
        self._check_children()
        evidence = self._evidence.thinned()
        table = evidence.table
        scores = [normal_scores(self._mechanisms[child], table) for child in self.children]
        correlations = {}
        by_block = []  # how each block of the half-samples moves each correlation
        for first, second in combinations(range(len(scores)), 2):
            found = correlation(table, scores[first], scores[second])
            correlations[first, second] = table.estimate("", None, found)
            moved = deviations(table, evidence.blocks) * found.influence
            by_block.append(np.bincount(np.abs(evidence.blocks) - 1, moved, BLOCKS))
        self._check_correlated(correlations)
        loadings = _loadings(correlations, len(scores))
        self._check_fit(correlations, loadings)
        # The delta method, for the least-squares fit of each correlation by a product of two loadings.
        jacobian = np.zeros((len(correlations), len(loadings)))
        for row, (first, second) in enumerate(correlations):
            jacobian[row, [first, second]] = loadings[[second, first]]
        errors = np.linalg.norm(np.linalg.pinv(jacobian) @ np.array(by_block), axis=1)
        # By Stein's lemma, a child's mean slope in its normal score is its covariance with that score.
        slopes = [
            _covariance(table, table[child].values, own) for child, own in zip(self.children, scores, strict=True)
        ]
        del self._evidence
        return _Loadings(dict(zip(self.children, loadings.tolist(), strict=True)), errors, loadings * np.array(slopes))

    def _refusal(self, reason: str) -> NotIdentifiedError:
        return NotIdentifiedError(f"The latent node {self.name!r} cannot be fitted: {reason}")

    def _check_graph(self) -> None:
        graph = self._graph
        if len(self.children) < _FEWEST_CHILDREN:
            raise self._refusal(
                f"it causes only {listing(self.children)}, and it takes three children to tell it from their own noise."
            )
        if causes := graph.parents(self.name):
            raise self._refusal(f"it has causes of its own ({listing(causes)}). Draw their arrows to its children.")
        without_it = graph.without_edges((self.name, child) for child in self.children).latent_projection()
        confounded = {node for pair in without_it.bidirected for node in pair}
        affected = graph.descendants(self.name)
        for child in self.children:
            if child not in self._mechanisms:
                raise self._refusal(f"its child {child!r} has no column.")
            if child in confounded:
                raise self._refusal(f"its child {child!r} has another hidden cause, and each may have only one.")
        for child in self.children:
            if own := [parent for parent in graph.parents(child) if parent in affected]:
                raise self._refusal(
                    f"it causes both {own[0]!r} and {child!r}, and so confounds the arrow between them. If it causes "
                    "the group, that is hidden confounding, which no fit can undo."
                )

    def _check_children(self) -> None:
        for child, mechanism in self._mechanisms.items():
            if self._evidence.table[child].levels:
                raise self._refusal(
                    f"its child {child!r} holds labels, and only numbers can measure it. If that is the group, the "
                    "latent is a hidden confounder, which no fit can undo."
                )
            if not mechanism.is_continuous:
                raise self._refusal(
                    f"its child {child!r} has few values, or many people on one, so a value does not settle its noise. "
                    "To treat it as continuous all the same, pass noise='additive'."
                )

    def _check_correlated(self, correlations: Mapping[tuple[int, int], Estimate]) -> None:
        """Three children identify their loadings only if each two are correlated, with a positive product."""
        for (first, second), found in correlations.items():
            if not found.defined:
                names = listing([self.children[first], self.children[second]])
                raise self._refusal(f"too few rows have both of {names}, or one of them has no noise.")
        for three in combinations(range(len(self.children)), _FEWEST_CHILDREN):
            among = [correlations[pair] for pair in combinations(three, 2)]
            if all(each.p_value < _SHOWN_LEVEL for each in among) and math.prod(each.value for each in among) > 0:
                return
        raise self._refusal(
            f"given their other causes, no three of {listing(self.children)} are correlated, beyond chance, in the "
            "way that one shared cause would make them."
        )

    def _check_fit(self, correlations: Mapping[tuple[int, int], Estimate], loadings: FloatArray) -> None:
        """Refuse where a correlation is surely further from the model's than matters."""
        excesses = {}
        for (first, second), found in correlations.items():
            low, high = found.interval(_MISFIT_LEVEL / len(correlations))
            implied = loadings[first] * loadings[second]
            excesses[first, second] = max(low - implied, implied - high)
        first, second = max(excesses, key=excesses.__getitem__)
        if excesses[first, second] > CORRELATION_TOLERANCE:
            raise self._refusal(
                f"one shared cause does not fit. Given their other causes, {self.children[first]!r} and "
                f"{self.children[second]!r} have a correlation of {correlations[first, second].value:.2f}, where it "
                f"would give {loadings[first] * loadings[second]:.2f}. The graph may lack an arrow or a second latent."
            )


def _loadings(correlations: Mapping[tuple[int, int], Estimate], children: int) -> FloatArray:
    """By iterated principal axes, which is least squares, and so takes correlations that rest on different rows."""
    from statsmodels.multivariate.factor import Factor as FactorAnalysis

    matrix = np.eye(children)
    for (first, second), found in correlations.items():
        matrix[first, second] = matrix[second, first] = found.value
    loadings = FactorAnalysis(corr=matrix, n_factor=1, smc=False).fit(maxiter=_MOST_ITERATIONS).loadings[:, 0]
    # The latent's sign is arbitrary. More of it is taken to mean more of its children on the whole.
    oriented = loadings if loadings.sum() >= 0 else -loadings
    return np.asarray(oriented.clip(-_LARGEST_LOADING, _LARGEST_LOADING))


def _covariance(table: Table, values: FloatArray, scores: FloatArray) -> float:
    known = ~np.isnan(scores)
    return table.mean((values - table.mean(values, known).value) * scores, known).value


class Indicator(Mechanism):
    """The mechanism of a latent node's child, with the latent among its parents."""

    def __init__(self, child: Child, latent: str, loading: float) -> None:
        self.parents = (*child.parents, latent)
        self.conditional = child.conditional
        self._child = child
        self._latent = latent
        self._loading = loading

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
        own = math.sqrt(1 - self._loading**2) * special.ndtri(rng.random(len(parents)))
        return self._child.quantiles(parents, special.ndtr(self._loading * self._values(parents) + own))

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> pd.Series:
        """The observed parents move the value at its rank, and then the latent moves the rank."""
        moved = after.assign(**{self._child.node: self._child.move(values, before, after, uniform)})
        shift = self._loading * (self._values(after) - self._values(before))
        ranks = np.where(shift == 0, np.nan, special.ndtr(normal_scores(self._child, moved) + shift))
        return self._child.at_ranks(moved, ranks)

    def _values(self, frame: pd.DataFrame) -> FloatArray:
        values = as_numbers(frame[self._latent])
        if np.isnan(values).any():
            raise DataError(f"The latent node {self._latent!r} needs a number in every row, in standard deviations.")
        return values
