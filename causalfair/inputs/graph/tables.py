"""Loading the columns that a graph speaks of."""

from collections.abc import Mapping
from typing import Unpack

from causalfair.core.errors import DataError, GraphError
from causalfair.core.protocols import Names, TableLike
from causalfair.inputs.graph.graph import CausalGraph
from causalfair.inputs.tables import Table, TableOptions, binary, column_names, load_table


def require_observed(graph: CausalGraph, names: Names) -> tuple[str, ...]:
    """Refuse a name that is no node, or that is a latent or selection node."""
    nodes = graph.require(names)
    for node in nodes:
        if node not in graph.observed:
            raise GraphError(f"{node!r} is a latent or selection node of the graph. Name an observed node.")
    return nodes


def load_graph_table(
    data: TableLike,
    graph: CausalGraph,
    *,
    thresholds: Mapping[str, float] | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> tuple[Table, CausalGraph]:
    """The table of a graph's observed nodes, and the graph that describes its rows.

    A selection column that varies marks a population table, in which that node is an ordinary one. If some column
    is known only for the selected rows, the others are left out and the node stays a selection node.
    """
    known = column_names(data)
    graph.require_columns(known)
    marks = [node for node in graph.selection if node in known]
    if not graph.observed:
        raise GraphError("The graph has no observed node.")
    table = load_table(data, [graph.observed, marks], thresholds=thresholds, seed=seed, **table_options)
    for node in marks:
        if len(table[node].codes()[1]) < 2:
            continue
        left_out = binary(table, node) != 1
        if left_out.all():
            raise DataError(f"Column {node!r} is the graph's selection node, but marks no row as selected.")
        if any(table[name].blank[left_out].all() for name in graph.observed):
            table = table.exclude(left_out, f"not selected ({node})")
        else:
            graph = graph.without_selection(node)
    return table, graph
