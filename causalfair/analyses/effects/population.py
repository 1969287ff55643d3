"""From selected rows back to the population, by weights that the user gives or that its other rows teach."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, NotIdentifiedError
from causalfair.core.protocols import Learner, TableLike
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.graph.tables import load_graph_table
from causalfair.inputs.tables import Table, TableOptions, binary, column_names
from causalfair.inputs.tables.frames import require_names
from causalfair.inputs.tables.roles import numbers
from causalfair.methods.paths.engine import Engine

_MOST_UNREPRESENTED = 0.02  # the share of the population that the weighted rows may leave out and still stand for it


@dataclass(frozen=True, eq=False)
class Population:
    """The rows, and the graph that describes them. If they were weighted, the `assumption` says what that rests on.

    `unrepresented` is the share of the population for whom no row stands.
    """

    table: Table
    graph: CausalGraph
    assumption: str = ""
    unrepresented: float = 0.0


def load_population(
    data: TableLike,
    graph: CausalGraph,
    selection_weights: str | None,
    *,
    thresholds: Mapping[str, float] | None,
    learner: Learner | None,
    seed: int,
    **table_options: Unpack[TableOptions],
) -> Population:
    """The population where the inputs allow it, and else the selected rows with the graph's selection nodes."""

    def load(graph: CausalGraph) -> tuple[Table, CausalGraph]:
        return load_graph_table(data, graph, thresholds=thresholds, seed=seed, **table_options)

    if selection_weights is not None:
        if not isinstance(selection_weights, str) or selection_weights in graph:
            raise DataError(f"selection_weights={selection_weights!r} must name a column that is no node of the graph.")
        require_names(column_names(data), [selection_weights])
        table, loaded = load(graph.with_edges([], [selection_weights]))
        if loaded.selection != graph.selection:
            raise DataError("selection_weights= cannot be used here: the table holds the whole population already.")
        return _with_given_weights(table, graph, selection_weights)
    table, graph = load(graph)
    has_others = any(reason.startswith("not selected") for reason in table.excluded)
    if not has_others or not set(graph.selection) <= set(table.columns):
        return Population(table, graph)
    everyone, _ = load(graph.without_selection())
    try:
        return _with_learnt_weights(everyone, graph, learner, seed)
    except NotIdentifiedError as error:
        note = f"The rows that were not selected cannot give the population's effects. {error}"
        return Population(replace(table, notes=(*table.notes, note)), graph)


def _with_given_weights(table: Table, graph: CausalGraph, name: str) -> Population:
    weights = numbers(table[name])
    if not (weights > 0).all():
        raise DataError(f"Column {name!r}, given as selection_weights, must be above 0 in every row, and never blank.")
    if weights.min() < weights.max() <= 1:
        raise DataError(
            f"Column {name!r}, given as selection_weights, is never above 1, as if it held chances of selection. A "
            "weight is 1 over that chance."
        )
    table = table.with_only(column for column in table.columns.values() if column.name != name)
    assumption = f"Each row's {name} is 1 over its chance of selection, and everyone in the population had some chance."
    return Population(_weighted(table, weights), _before_selection(graph), assumption)


def _with_learnt_weights(everyone: Table, graph: CausalGraph, learner: Learner | None, seed: int) -> Population:
    """Weight the selected rows by 1 over their chance, given the columns that are known for everyone."""
    population = _before_selection(graph)
    left_out = {node: binary(everyone, node) != 1 for node in graph.selection}
    selected = ~np.any(list(left_out.values()), axis=0)
    unknown = [
        node
        for node in graph.observed
        if any(everyone[node].blank[rows].all() for rows in left_out.values() if rows.any())
    ]
    ordinary = graph.without_selection()
    known = [node for node in graph.observed if node in graph.ancestors([*graph.selection, *unknown])]
    if not ordinary.d_separated(graph.selection, unknown, known):
        path = ordinary.open_paths(graph.selection, unknown, known, limit=1)[0]
        raise NotIdentifiedError(f"Selection depends on what is unknown for them, by the path {path}.")
    for node in list(known):
        others = [other for other in known if other != node]
        if ordinary.d_separated(graph.selection, node, others):
            known = others

    engine = Engine(everyone, selected, selected.astype(float), known, (), target="all", learner=learner, seed=seed)
    weights, withheld = next(engine.weights(engine.steps((True,))))
    unrepresented = max(withheld, engine.unsupported((True,))[0])
    if unrepresented > _MOST_UNREPRESENTED:
        raise NotIdentifiedError(f"Of the population, {unrepresented:.0%} have nobody like them among the selected.")
    table = everyone.exclude(~selected, f"not selected ({joined(graph.selection)})")
    assumption = (
        f"The selected rows are weighted to stand for the population. Their chance of selection, given "
        f"{joined(known, most=40) or 'nothing'}, must be learnt well."
    )
    return Population(_weighted(table, weights[selected]), population, assumption, unrepresented)


def _before_selection(graph: CausalGraph) -> CausalGraph:
    """The population's graph, in which selection is a node that nothing is conditioned on."""
    for node in graph.selection:
        if effects := [each for each in graph.descendants(node) if each in graph.observed]:
            raise NotIdentifiedError(
                f"Being selected ({node}) itself changes {effects[0]}, so no weights can make the selected rows stand "
                "for the others."
            )
    return CausalGraph(graph.without_selection(), latent=graph.selection)


def _weighted(table: Table, weights: FloatArray) -> Table:
    """The table with its sampling weights times these, at a mean of 1."""
    combined = weights if table.weights is None else weights * table.weights
    return replace(table, weights=combined * (table.people() / (table.counts @ combined)))
