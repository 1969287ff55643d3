"""Loading the columns that a graph speaks of."""

from collections.abc import Mapping
from typing import Unpack

from causalfair.core.arrays import BoolArray
from causalfair.core.errors import DataError, GraphError
from causalfair.core.protocols import Names, TableLike
from causalfair.inputs.graph.graph import CausalGraph
from causalfair.inputs.tables import Table, TableOptions, binary, column_names, load_table

# A column is known for the selected rather than for everyone if the others' share of blanks is this much higher, both
# as a difference and as a multiple. Being blank would otherwise pass for a value of it.
_MORE_BLANKS = 0.05
_TIMES_THE_BLANKS = 2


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
        if known_for_selected(table, graph, left_out):
            table = table.exclude(left_out, f"not selected ({node})")
        else:
            graph = graph.without_selection(node)
    return table, graph


def known_for_selected(everyone: Table, graph: CausalGraph, left_out: BoolArray) -> list[str]:
    """The columns that the people who were left out lack."""
    names = []
    for name in graph.observed:
        blank = everyone[name].blank
        theirs, others = (
            everyone.people(blank & rows) / max(everyone.people(rows), 1) for rows in (left_out, ~left_out)
        )
        if theirs == 1 or theirs > max(others + _MORE_BLANKS, others * _TIMES_THE_BLANKS):
            names.append(name)
    return names
