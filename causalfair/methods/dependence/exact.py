"""Exact dependence in pgmpy's discrete and linear-Gaussian networks."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from causalfair.core.errors import GraphError
from causalfair.inputs.graph import Independence

_ROUNDING_ERROR = 1e-12  # a residual this small against its variable means that the given nodes determine it
_TINY = 1e-300  # keeps an impossible state from dividing zero by zero


def is_network(source: object) -> bool:
    return hasattr(source, "get_cpds")


def check_network(network: Any) -> None:
    if lacking := sorted(set(map(str, network.nodes)) - {str(cpd.variable) for cpd in network.get_cpds()}):
        raise GraphError(f"The network's node {lacking[0]!r} has no distribution. Add its CPD, or fit the network.")
    if not all(hasattr(cpd, "beta") or hasattr(cpd, "cardinality") for cpd in network.get_cpds()):
        raise GraphError("Only pgmpy's discrete and linear-Gaussian networks can be used.")


def exact_dependence(network: Any) -> Callable[[Independence], float]:
    """The partial correlation, or for a discrete network the root mean square contingency, which is its like."""
    check_network(network)
    return cache(_gaussian(network) if hasattr(network.get_cpds()[0], "beta") else _discrete(network))


def _gaussian(network: Any) -> Callable[[Independence], float]:
    place = {str(node): index for index, node in enumerate(network.nodes)}
    slopes = np.zeros((len(place), len(place)))
    spreads = np.zeros(len(place))
    for cpd in network.get_cpds():
        slopes[place[str(cpd.variable)], [place[str(parent)] for parent in cpd.evidence]] = cpd.beta[1:]
        spreads[place[str(cpd.variable)]] = cpd.std
    # Each node as a sum of independent standard noises, so that covariances are inner products of rows.
    loadings = np.linalg.inv(np.eye(len(place)) - slopes) * spreads

    def measure(statement: Independence) -> float:
        ends, given = (loadings[[place[node] for node in nodes]].T for nodes in (statement[:2], statement.given))
        residuals = ends - given @ np.linalg.lstsq(given, ends)[0]
        sizes = np.linalg.norm(residuals, axis=0)
        if not (sizes > _ROUNDING_ERROR * np.abs(ends).max()).all():
            return 0.0
        return float(residuals[:, 0] @ residuals[:, 1] / sizes.prod())

    return measure


def _discrete(network: Any) -> Callable[[Independence], float]:
    from pgmpy.inference import VariableElimination

    inference = VariableElimination(network)
    own_name = {str(node): node for node in network.nodes}

    def measure(statement: Independence) -> float:
        nodes = [own_name[node] for node in (statement.x, statement.y, *statement.given)]
        factor = inference.query(nodes, show_progress=False)
        joint = np.transpose(factor.values, [factor.variables.index(node) for node in nodes])
        joint = joint.reshape(*joint.shape[:2], -1)
        expected = joint.sum(axis=1)[:, None] * joint.sum(axis=0) / np.maximum(joint.sum(axis=(0, 1)), _TINY)
        return float(np.sqrt(np.sum((joint - expected) ** 2 / np.maximum(expected, _TINY))))

    return measure
