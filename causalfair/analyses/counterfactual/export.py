"""A structural model as one of pgmpy's Bayesian networks.

Each node's distribution is read from its mechanism's quantiles, so what is exported is what `sample` draws from.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, cast

import networkx as nx
import numpy as np
import pandas as pd
from scipy import special

from causalfair.analyses.counterfactual.conditionals import WithBlanks
from causalfair.analyses.counterfactual.mechanisms import Additive, Choice, Formula, Mechanism, Root
from causalfair.analyses.counterfactual.numbers import Continuous
from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError, GraphError, LimitError, listing
from causalfair.core.protocols import Label
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.graph import CausalGraph

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

type Kind = Literal["discrete", "continuous", "function"]

_MOST_CHANCES = 1_000_000  # in one node's table, which grows with the product of its parents' states
_HALVINGS = 40  # each chance is then right to about 1e-12
_PROBES = 20_000  # the error of a slope is then under a hundredth of the distance that is measured

# A distance is the root mean square difference of the quantiles, in standard deviations of the node's noise.
_DECLARED_TOLERANCE = 1e-6  # rounding error alone
_LEAST_TOLERANCE = 0.05  # as for any number, a twentieth of its spread does not matter
_MOST_TOLERANCE = 0.35  # however few the rows; exponential noise lies at about 0.47
_SAMPLING_ERROR = 4.5  # times sqrt((1 + parents) / rows), which flexible fits to linear-Gaussian rows seldom pass
_LEAST_NOISE = 1e-3  # of a node's spread, so that one without noise has a unit of distance
# Parents are moved apart by this many of their standard deviations, or those that move together would share a slope.
# A declared function must be a line far out too, whereas a fit says little away from its rows.
_DECLARED_JITTER = 3.0
_FITTED_JITTER = 0.02
# By the rule of three, n rows may show nothing of a share 3 / n. What a fit does there, such as stopping at zero
# because no value was negative, is no evidence against a line.
_UNSEEN_ROWS = 3
_MOST_UNSEEN = 0.02


def to_network(
    graph: CausalGraph, mechanisms: Mapping[str, Mechanism], fitted_rows: int, tolerance: float | None
) -> DiscreteBayesianNetwork | LinearGaussianBayesianNetwork:
    """The work of `StructuralModel.to_pgmpy`. A declared model has no `fitted_rows`."""
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance > 0):
        raise DataError(f"tolerance={tolerance!r} must be a number above 0.")
    if graph.bidirected:
        first, second = graph.bidirected[0]
        raise GraphError(f"The hidden cause of {first!r} and {second!r} was not fitted, so no network can hold it.")
    if lacking := [node for node in graph.observed if node not in mechanisms]:
        raise GraphError(f"{lacking[0]!r} has no mechanism, so no network can hold it. Fit the whole graph.")
    in_order = {node: mechanisms[node] for node in graph.topological_order if node in mechanisms}
    kinds = {node: _kind(node, mechanism) for node, mechanism in in_order.items()}
    discrete = [node for node, kind in kinds.items() if kind == "discrete"]
    continuous = [node for node, kind in kinds.items() if kind == "continuous"]
    if discrete and continuous:
        raise DataError(
            f"The model cannot be exported: {discrete[0]!r} is discrete and {continuous[0]!r} is continuous, and a "
            "pgmpy network is all one or all the other. Cut the numbers into bands, or name codes in categorical=."
        )
    network = _gaussian_network(in_order, fitted_rows, tolerance) if continuous else _discrete_network(in_order)
    for role, nodes in graph.to_pgmpy().get_role_dict().items():
        network.with_role(role, [node for node in nodes if node in network], inplace=True)
    network.check_model()
    return network


def _kind(node: str, mechanism: Mechanism) -> Kind:
    if isinstance(mechanism, Choice):
        return "discrete"
    if isinstance(mechanism, Root | Additive):
        noise = _noise(mechanism)
        if not hasattr(noise, "ppf"):
            raise DataError(f"{node!r} cannot be exported: its distribution has no quantiles. Use one with a ppf.")
        return "discrete" if hasattr(noise, "pmf") else "continuous"
    if isinstance(mechanism, Formula):
        return "function"
    conditional = cast(Any, mechanism).conditional  # every other mechanism is fitted
    if isinstance(conditional, WithBlanks):
        raise DataError(
            f"{node!r} cannot be exported: it is a number or a rank with blanks, and only labels can have blank as a "
            "state. Fit the rows in which it is known, or name it in categorical=."
        )
    return "continuous" if isinstance(conditional, Continuous) else "discrete"


def _noise(mechanism: Root | Additive) -> Any:
    from scipy import stats

    if isinstance(mechanism, Root):
        return mechanism.distribution
    return stats.norm() if mechanism.noise is None else mechanism.noise


class _GivenRanks:
    """Stands in for the generator of a mechanism that turns one uniform number a row into its value."""

    def __init__(self, ranks: FloatArray) -> None:
        self._ranks = ranks

    def random(self, size: int) -> FloatArray:
        return self._ranks.reshape(size)


def _quantiles(mechanism: Mechanism, parents: pd.DataFrame, ranks: FloatArray) -> pd.Series:
    """For each row of parents, the node's value at that row's rank."""
    if isinstance(mechanism, Root | Additive):
        noise = _noise(mechanism)
        values = noise.ppf(ranks)
        if hasattr(noise, "pmf") and not (values % 1).any():
            values = values.astype(int)  # as scipy draws them
        if isinstance(mechanism, Additive):
            values = mechanism.evaluate(parents) + values
    else:
        values = mechanism.draw(parents, cast(np.random.Generator, _GivenRanks(ranks)))
    return pd.Series(values, index=parents.index)


def _with_cpds(network: nx.DiGraph, cpds: Sequence[Any]) -> nx.DiGraph:
    for cpd in cpds:
        node, *parents = cpd.variables
        network.add_node(node)
        network.add_edges_from([(parent, node) for parent in parents])
    network.add_cpds(*cpds)
    return network


def _discrete_network(mechanisms: Mapping[str, Mechanism]) -> DiscreteBayesianNetwork:
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    states: dict[str, list[Label]] = {}
    cpds = []
    for node, mechanism in mechanisms.items():
        parents = list(mechanism.parents)
        sizes = [len(states[parent]) for parent in parents]
        _check_size(node, math.prod(sizes))
        # The last parent changes fastest, as in pgmpy's tables.
        settings = pd.DataFrame(list(product(*(states[parent] for parent in parents))), columns=parents)
        if isinstance(mechanism, Choice):
            _check_size(node, len(settings) * len(mechanism.levels))
            states[node] = mechanism.levels.tolist()
            chances = mechanism.chances(settings).clip(min=0)
        else:
            states[node], chances = _steps(node, mechanism, settings)
        names = {name: states[name] for name in (node, *parents)}
        cpds.append(TabularCPD(node, len(chances), chances / chances.sum(axis=0), parents, sizes, names))
    return _with_cpds(DiscreteBayesianNetwork(), cpds)


def _check_size(node: str, chances: int) -> None:
    if chances > _MOST_CHANCES:
        raise LimitError(
            f"{node!r} cannot be exported: its table would hold more than {_MOST_CHANCES:,} chances. "
            "Merge rare values, or give it fewer parents."
        )


def _steps(node: str, mechanism: Mechanism, settings: pd.DataFrame) -> tuple[list[Label], FloatArray]:
    """A discrete node's states, and their chances with one row a state and one column a setting of the parents.

    Its quantiles are a staircase, on which each state's step is as wide as its chance. Every range of ranks whose ends
    differ is halved until they agree. Blank is the state None.
    """
    code_of: dict[Label, int] = {}
    width = 1.0
    margin = 0.5**_HALVINGS  # scipy's quantiles at 0 and 1 may be no values

    def states_at(setting: IntArray, ranks: FloatArray) -> IntArray:
        parents = settings.iloc[setting].reset_index(drop=True)
        values = _quantiles(mechanism, parents, ranks.clip(margin, 1 - margin))
        places, found = pd.factorize(values, use_na_sentinel=False)
        codes = [code_of.setdefault(None if pd.isna(label) else label, len(code_of)) for label in found.tolist()]
        _check_size(node, len(code_of) * len(settings))
        return np.array(codes, dtype=np.intp)[places]

    ranges = pd.DataFrame({"setting": np.arange(len(settings)), "start": 0.0})
    ranges["low"] = states_at(np.arange(len(settings)), np.zeros(len(settings)))
    ranges["high"] = states_at(np.arange(len(settings)), np.ones(len(settings)))
    settled = []
    for _ in range(_HALVINGS):
        flat = ranges["low"] == ranges["high"]
        settled.append(ranges[flat].assign(width=width))
        ranges = ranges[~flat]
        if ranges.empty:
            break
        _check_size(node, len(ranges))
        width /= 2
        middle = ranges["start"].to_numpy() + width
        state = states_at(ranges["setting"].to_numpy(), middle)
        ranges = pd.concat([ranges.assign(high=state), ranges.assign(start=middle, low=state)], ignore_index=True)
    pieces = pd.concat([*settled, ranges.assign(width=width)])
    chances = np.zeros((len(code_of), len(settings)))
    np.add.at(chances, (pieces["low"].to_numpy(), pieces["setting"].to_numpy()), pieces["width"].to_numpy())
    # What is left are the rises from one state to the next, which give the states their own order.
    rises = nx.DiGraph((low, high) for low, high in zip(ranges["low"], ranges["high"], strict=True) if low != high)
    rises.add_nodes_from(code_of.values())
    order = list(nx.lexicographical_topological_sort(rises))
    labels = list(code_of)
    return [labels[code] for code in order], chances[order]


def _gaussian_network(
    mechanisms: Mapping[str, Mechanism], fitted_rows: int, tolerance: float | None
) -> LinearGaussianBayesianNetwork:
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    rng = generator(0, Stream.STRUCTURAL_NOISE)
    jitter = _FITTED_JITTER if fitted_rows else _DECLARED_JITTER
    unseen = min(_UNSEEN_ROWS / fitted_rows, _MOST_UNSEEN) if fitted_rows else 0.0
    drawn: dict[str, FloatArray] = {}
    distances: dict[str, float] = {}
    cpds = []
    for node, mechanism in mechanisms.items():
        names = list(mechanism.parents)
        parents = np.array([drawn[name] for name in names]).reshape(len(names), _PROBES).T
        spreads = np.where(np.ptp(parents, axis=0) > 0, parents.std(axis=0), 1.0)
        probes = parents + jitter * spreads * rng.normal(size=parents.shape)
        ranks = (rng.permutation(_PROBES) + 0.5) / _PROBES
        scores = special.ndtri(ranks)
        line = _nearest_line(_numbers(node, mechanism, probes, ranks), probes, scores, unseen)
        allowed = _default_tolerance(fitted_rows, len(names)) if tolerance is None else tolerance
        if line.distance > allowed:
            medians = _nearest_line(_numbers(node, mechanism, probes, np.full(_PROBES, 0.5)), probes, scores, unseen)
            cause = _cause(names, is_curved=medians.error > allowed * line.unit)
            raise DataError(
                f"{node!r} cannot be exported: {cause}. The nearest "
                f"linear-Gaussian node differs from it by {line.distance:.2g} of its noise's standard deviation, "
                f"and the limit is {allowed:.2g}. Transform the column, or pass a larger tolerance= to accept that."
            )
        distances[node] = line.distance
        drawn[node] = line.intercept + parents @ line.slopes + line.noise * scores
        cpds.append(LinearGaussianCPD(node, [line.intercept, *line.slopes], line.noise, names))
    network = _with_cpds(LinearGaussianBayesianNetwork(), cpds)
    network.graph["distances"] = distances
    return network


def _default_tolerance(fitted_rows: int, parents: int) -> float:
    if not fitted_rows:
        return _DECLARED_TOLERANCE
    error = _SAMPLING_ERROR * math.sqrt((1 + parents) / fitted_rows)
    return min(max(error, _LEAST_TOLERANCE), _MOST_TOLERANCE)


def _numbers(node: str, mechanism: Mechanism, parents: FloatArray, ranks: FloatArray) -> FloatArray:
    with np.errstate(all="ignore"):  # a function that is no line may be undefined far out
        values = _quantiles(mechanism, pd.DataFrame(parents, columns=list(mechanism.parents)), ranks)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise DataError(
            f"{node!r} cannot be exported: it is not always a finite number, as a linear-Gaussian node must be."
        )
    return values.to_numpy(float)


@dataclass(frozen=True)
class _Line:
    """A linear-Gaussian node. `error` is its root mean square difference from the values that it stands for."""

    intercept: float
    slopes: FloatArray
    noise: float
    error: float = 0.0
    unit: float = 1.0

    @property
    def distance(self) -> float:
        return self.error / self.unit


def _nearest_line(values: FloatArray, parents: FloatArray, scores: FloatArray, left_out: float) -> _Line:
    """The line through all but the share of the values that is `left_out`, which are those furthest from it."""
    line = _least_squares(values, parents, scores)
    misses = np.abs(values - line.intercept - parents @ line.slopes - line.noise * scores)
    kept = misses <= np.quantile(misses, 1 - left_out)
    return _least_squares(values[kept], parents[kept], scores[kept])


def _least_squares(values: FloatArray, parents: FloatArray, scores: FloatArray) -> _Line:
    """A linear-Gaussian node's quantiles are linear in its parents and in the ranks' normal `scores`."""
    if not np.ptp(values):
        return _Line(float(values[0]), np.zeros(parents.shape[1]), 0.0)
    terms = np.column_stack([parents, scores])
    centres = terms.mean(axis=0)
    spreads = terms.std(axis=0)
    coefficients = np.linalg.lstsq((terms - centres) / spreads, values - values.mean())[0] / spreads
    intercept = float(values.mean() - centres @ coefficients)
    noise = max(float(coefficients[-1]), 0.0)
    error = float((values - terms @ coefficients).std())
    return _Line(intercept, coefficients[:-1], noise, error, unit=max(noise, _LEAST_NOISE * float(values.std())))


def _cause(parents: Sequence[str], *, is_curved: bool) -> str:
    if not parents:
        return "it is not normally distributed"
    if is_curved:
        return f"it is not linear in {listing(parents)}"
    return f"its noise is not normal with one spread for all values of {listing(parents)}"
