"""Causal graphs: their text formats, separation, adjustment and pictures."""

from causalfair.inputs.graph.description import describe_graph
from causalfair.inputs.graph.graph import CausalGraph, as_graph
from causalfair.inputs.graph.listings import GraphPath, Independence, Listing

__all__ = ["CausalGraph", "GraphPath", "Independence", "Listing", "as_graph", "describe_graph"]
