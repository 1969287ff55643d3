"""Exact dependence in pgmpy's discrete and linear-Gaussian networks."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from causalfair.core.errors import GraphError
from causalfair.inputs.graph import Independence


def is_network(source: Any) -> bool:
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
    slopes, spreads = np.zeros((len(place), len(place))), np.zeros(len(place))
    for cpd in network.get_cpds():
        slopes[place[str(cpd.variable)], [place[str(parent)] for parent in cpd.evidence]] = cpd.beta[1:]
        spreads[place[str(cpd.variable)]] = cpd.std
    loadings = np.linalg.inv(np.eye(len(place)) - slopes) * spreads

    def measure(statement: Independence) -> float:
        ends, given = (loadings[[place[node] for node in nodes]].T for nodes in (statement[:2], statement.given))
        left = ends - given @ np.linalg.lstsq(given, ends)[0]
        sizes = np.linalg.norm(left, axis=0)
        return float(left[:, 0] @ left[:, 1] / sizes.prod()) if (sizes > 1e-12 * np.abs(ends).max()).all() else 0.0

    return measure


def _discrete(network: Any) -> Callable[[Independence], float]:
    from pgmpy.inference import VariableElimination

    inference, own_name = VariableElimination(network), {str(node): node for node in network.nodes}

    def measure(statement: Independence) -> float:
        nodes = [own_name[node] for node in (statement.x, statement.y, *statement.given)]
        factor = inference.query(nodes, show_progress=False)
        joint = np.transpose(factor.values, [factor.variables.index(node) for node in nodes])
        joint = joint.reshape(*joint.shape[:2], -1)
        expected = joint.sum(axis=1)[:, None] * joint.sum(axis=0) / np.maximum(joint.sum(axis=(0, 1)), 1e-300)
        return float(np.sqrt(np.sum((joint - expected) ** 2 / np.maximum(expected, 1e-300))))

    return measure
