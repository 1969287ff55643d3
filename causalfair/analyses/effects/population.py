"""From selected rows back to the population, by weights that the user gives or that its other rows teach."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, NotIdentifiedError
from causalfair.core.protocols import Learner, TableLike
from causalfair.core.wording import joined, label_text
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.graph.tables import known_for_selected, load_graph_table
from causalfair.inputs.tables import Groups, Table, TableOptions, binary, column_names
from causalfair.inputs.tables.frames import require_names
from causalfair.inputs.tables.roles import numbers
from causalfair.methods.paths.engine import Engine
from causalfair.methods.paths.selection_weights import check_selection_weights

_MOST_UNREPRESENTED = 0.02  # the share of the population that the weighted rows may leave out and still stand for it
_OUTSIDE_BY_CHANCE = 3  # people of a group who may lie past the range of the selected without counting against it


@dataclass(frozen=True, eq=False)
class Population:
    """The rows, and the graph that describes them. If they were weighted, the `assumption` says what that rests on.

    `unrepresented` is each group's share for whom no row stands, and `refusals` say where that is too many.
    """

    table: Table
    graph: CausalGraph
    groups: Groups
    assumption: str = ""
    unrepresented: Mapping[int, float] = field(default_factory=dict)
    refusals: Mapping[int, str] = field(default_factory=dict)


def load_population(
    data: TableLike,
    graph: CausalGraph,
    selection_weights: str | None,
    groups_in: Callable[[Table], Groups],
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
        return _with_given_weights(table, graph, groups_in(table), selection_weights)
    everyone, _ = load(_with_ordinary(graph, [node for node in graph.selection if node in column_names(data)]))
    # A selection column that does not vary says nothing of the people who were left out.
    marks = [node for node in graph.selection if node in everyone.columns and len(everyone[node].codes()[1]) > 1]
    left_out = {node: binary(everyone, node) != 1 for node in marks}
    for node in marks:
        if left_out[node].all():
            raise DataError(f"Column {node!r} is the graph's selection node, but marks no row as selected.")
    unknown = {node: known_for_selected(everyone, graph, left_out[node]) for node in marks}
    graph = _with_ordinary(graph, [node for node in marks if not unknown[node]])
    marks = [node for node in marks if unknown[node]]
    # The groups are found among everyone, so that one of which nobody was selected is not forgotten.
    groups = groups_in(everyone)
    if not marks:
        return Population(everyone, graph, groups)

    selected = ~np.any([left_out[node] for node in marks], axis=0)
    table = everyone.exclude(~selected, f"not selected ({joined(marks)})")
    unknown_groups = None if groups.unknown is None else groups.unknown[selected]
    rows = Population(table, graph, replace(groups, codes=groups.codes[selected], unknown=unknown_groups))
    if len(marks) < len(graph.selection):
        return rows
    try:
        columns = [name for name in graph.observed if any(name in unknown[node] for node in marks)]
        given = _causes_of_selection(graph, columns)
        engine = Engine(everyone, selected, selected * 1.0, given, (), target="all", learner=learner, seed=seed)
        return _with_learnt_weights(rows, engine, groups)
    except NotIdentifiedError as error:
        note = f"The rows that were not selected cannot give the population's effects. {error}"
        return replace(rows, table=replace(table, notes=(*table.notes, note)))


def _with_ordinary(graph: CausalGraph, nodes: list[str]) -> CausalGraph:
    """The graph in which these selection nodes are columns like any other."""
    for node in nodes:
        graph = graph.without_selection(node)
    return graph


def _with_given_weights(table: Table, graph: CausalGraph, groups: Groups, name: str) -> Population:
    weights = numbers(table[name])
    check_selection_weights(weights, name)
    table = table.with_only(column for column in table.columns.values() if column.name != name)
    assumption = f"Each row's {name} is 1 over its chance of selection, and everyone in the population had some chance."
    return Population(_weighted(table, weights), _before_selection(graph), groups, assumption)


def _causes_of_selection(graph: CausalGraph, unknown: list[str]) -> list[str]:
    """Columns that are known for everyone, given which selection says nothing of the `unknown` ones."""
    ordinary = graph.without_selection()
    known = [node for node in graph.observed if node in graph.ancestors([*graph.selection, *unknown])]
    if not ordinary.d_separated(graph.selection, unknown, known):
        path = ordinary.open_paths(graph.selection, unknown, known, limit=1)[0]
        raise NotIdentifiedError(f"Selection depends on what is unknown for them, by the path {path}.")
    for node in list(known):
        others = [other for other in known if other != node]
        if ordinary.d_separated(graph.selection, node, others):
            known = others
    return known


def _with_learnt_weights(rows: Population, engine: Engine, groups: Groups) -> Population:
    """Weight the selected rows by 1 over their chance. The `engine` and the `groups` are of everyone."""
    graph, everyone = _before_selection(rows.graph), engine.table
    steps = engine.steps((True,))
    weights, _ = next(engine.weights(steps))
    due = next(engine.density_ratios(steps))
    withheld = np.zeros(len(everyone)) if engine.exact else 1 - np.minimum(engine.weight_cap(True) / due, 1)

    def unrepresented(people: BoolArray) -> float:
        return max(everyone.mean(lacking, people).value for lacking in (withheld, engine.outside(0, True)))

    overall = unrepresented(np.ones(len(everyone), dtype=bool))
    if overall > _MOST_UNREPRESENTED:
        raise NotIdentifiedError(f"Of the population, {overall:.0%} have nobody like them among the selected.")
    # A small group can be mostly left out while the population is not.
    shares, refusals = {}, {}
    for group in (groups.reference, *groups.focal):
        people = groups.codes == group
        shares[group] = share = max(unrepresented(people), overall)
        if share > _MOST_UNREPRESENTED + _OUTSIDE_BY_CHANCE / everyone.people(people):
            name = label_text(groups.labels[group])
            refusals[group] = f"{share:.0%} of the {name} group have nobody like them among the selected"
    if groups.reference in refusals or len(refusals) == len(groups.focal):
        raise NotIdentifiedError(f"In the population, {next(iter(refusals.values()))}.")
    assumption = (
        f"The selected rows are weighted to stand for the population. Their chance of selection, given "
        f"{joined(engine.names, most=40) or 'nothing'}, must be learnt well."
    )
    return Population(_weighted(rows.table, weights[engine.focal]), graph, rows.groups, assumption, shares, refusals)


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
