"""Where to put nodes and how far to bend edges, in inches, with no Graphviz."""

from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from causalfair.inputs.graph.base import BaseGraph

Points = NDArray[np.float64]
_TIDIED_EDGES = 120  # the work of tidying grows with the square of the edges
_TIDYING_ROUNDS = 3
_COSTS = {"crowded nodes": 1000, "edges through nodes": 3, "crossings": 0.5, "steep edges": 0.15}
_GAPS = {"left to right": (0.6, 0.4), "top to bottom": (0.45, 0.25)}  # between layers, and within one
_TIER_GAP = 0.2  # as a share of the height, since steep arrows between tall tiers run behind their boxes
_BENDS = np.array([0, 0.12, -0.12, 0.22, -0.22, 0.34, -0.34, 0.48, -0.48, 0.65, -0.65])
_WIDE_BENDS = _BENDS[5:]
_FINE_BENDS = np.outer(np.arange(1, 41) / 50, (1, -1)).ravel()  # to thread a gap that the usual bends all miss
_FINE_STEPS = 100  # a long edge steps over a box at the usual 25


def place(graph: BaseGraph, sizes: Points, width: float) -> Points:
    """Centres for boxes of the given sizes: dagitty's positions, or else layers from causes to effects."""
    drawn = graph.positions
    if len(set(drawn.values())) == len(graph.nodes) > 1:
        return _stretched(np.array(list(drawn.values())) * (1, -1), sizes, width)
    layers, slots = _layered(graph)
    options = []
    for along, (layer_gap, slot_gap) in enumerate(_GAPS.values()):
        depths = np.array([sizes[layers == layer, along].max(initial=0) for layer in range(layers.max() + 1)])
        across = slots * (sizes[:, 1 - along].max() + slot_gap)
        gap = max(layer_gap, _TIER_GAP * np.ptp(across)) if graph.tiers else layer_gap
        centres = np.cumsum(depths + gap) - depths / 2
        options.append(np.column_stack((across, -centres[layers]) if along else (centres[layers], -across)))
    if graph.tiers:
        return options[0]
    # Left to right, unless that overruns the page and top to bottom is narrower.
    return min(options, key=lambda points: max(np.ptp(points[:, 0]), 1.1 * width))


def _stretched(points: Points, sizes: Points, width: float) -> Points:
    """Scale a drawing to the page, and further if boxes would touch."""
    points = (points - points.min(axis=0)) / np.ptp(points, axis=0).max() * (width - 1.2) * (1, 0.75)
    needs = [
        ((sizes[one] + sizes[other] + 0.5) / 2 / (abs(points[one] - points[other]) + 1e-9)).min()
        for one, other in combinations(range(len(points)), 2)
    ]
    return np.asarray(points * np.clip(max(needs), 1, 2.5))


def _depths(graph: BaseGraph) -> dict[str, int]:
    """Each node's layer: its tier, or else its generation."""
    if graph.tiers:
        depth = {node: layer for layer, tier in enumerate(graph.tiers) for node in tier}
        for node in graph.topological_order:  # latent and selection nodes join their latest cause
            depth.setdefault(node, max((depth[parent] for parent in graph.parents(node)), default=0))
        return depth
    generations = nx.topological_generations(nx.DiGraph({node: graph.children(node) for node in graph.nodes}))
    depth = {node: layer for layer, generation in enumerate(generations) for node in generation}
    # A root moves up to its nearest child, which shortens its edges.
    for node in graph.nodes:
        if graph.children(node) and not graph.parents(node):
            depth[node] = min(depth[child] for child in graph.children(node)) - 1
    return depth


def _layered(graph: BaseGraph) -> tuple[NDArray[np.int64], Points]:
    """Each node's layer, and its slot across the layer."""
    depth = _depths(graph)
    layers = np.array([depth[node] for node in graph.nodes])
    index = {node: number for number, node in enumerate(graph.nodes)}
    edges = np.array([(index[a], index[b]) for a, b in graph.edges + graph.bidirected], dtype=int).reshape(-1, 2)
    points = np.column_stack([layers, np.zeros(len(layers))])
    for layer, count in sorted(Counter(depth.values()).items()):
        members = np.flatnonzero(layers == layer)
        pulls = [points[edges[edges[:, 1] == member, 0], 1] for member in members]
        order = np.argsort([pull.mean() if len(pull) else 0 for pull in pulls], kind="stable")
        points[members[order], 1] = np.arange(count) - (count - 1) / 2
    if 0 < len(edges) <= _TIDIED_EDGES:
        _tidy(points, edges)
    return layers, points[:, 1]


def _tidy(points: Points, edges: NDArray[np.int64]) -> None:
    """Move one node at a time to its best slot, swapping with the node that holds it."""
    reach = max(points[:, 1].max() + 0.5, min(1.5, len(points) / 5))
    slots = np.arange(-round(2 * reach), round(2 * reach) + 1) / 2
    for _ in range(_TIDYING_ROUNDS):
        before = points.copy()
        for node in range(len(points)):
            trials = np.repeat(points[None], len(slots) + 1, axis=0)
            trials[1:, node, 1] = slots
            displaced = (trials == trials[:, [node]]).all(axis=2) & (np.arange(len(points)) != node)
            trials[displaced, 1] = points[node, 1]
            points[:] = trials[_untidiness(trials, edges).argmin()]
        if (before == points).all():
            return


def _untidiness(trials: Points, edges: NDArray[np.int64]) -> Points:
    """A cost for each arrangement: crowded nodes, edges through nodes, crossings, and steep edges."""
    spots = trials[..., 0] + 1j * trials[..., 1]
    starts = spots[:, edges[:, 0], None]
    lines = spots[:, edges[:, 1], None] - starts
    # Each node in each edge's own frame, in which the edge runs from 0 to 1 along the real axis.
    framed = (spots[:, None] - starts) / lines
    hits = (abs(framed.real - 0.5) < 0.499) & (abs(framed.imag) * abs(lines) < 0.3)
    straddles = framed.imag[..., edges[:, 0]] * framed.imag[..., edges[:, 1]] < -1e-9
    crossings = straddles & straddles.transpose(0, 2, 1)
    crowded = abs(spots[:, None] - spots[..., None]) < 0.99
    counts = [flags.sum(axis=(1, 2)) for flags in (crowded, hits, crossings, lines.imag**2)]
    return np.asarray(np.dot(list(_COSTS.values()), counts))


def curve(start: Points, end: Points, bend: Points | float, steps: int = 25) -> Points:
    """Points along the arcs that matplotlib's "arc3" draws, for one bend or several."""
    control = (start + end) / 2 + np.multiply.outer(bend, (end - start)[::-1] * (1, -1))
    share = np.linspace(0, 1, steps)[:, None]
    return np.asarray((1 - share) ** 2 * start + 2 * share * (1 - share) * control[..., None, :] + share**2 * end)


def bend(points: Points, sizes: Points, first: int, second: int, bowed: bool) -> float:
    """The slightest bend that keeps an edge clear of other boxes. A bowed edge is never straight."""
    usual = _WIDE_BENDS if bowed else _BENDS
    others = np.delete(np.arange(len(points)), [first, second])
    for choices in (usual, np.concatenate([usual, _FINE_BENDS[abs(_FINE_BENDS) >= usual[0]]])):
        arcs = curve(points[first], points[second], choices, _FINE_STEPS)
        # By the length that is hidden, so an edge that cannot keep clear only clips a corner.
        hidden = (abs(arcs[:, :, None] - points[others]) < sizes[others] / 2 + 0.05).all(axis=3).sum(axis=(1, 2))
        if not hidden.all():
            break
    return float(choices[hidden.argmin()])
