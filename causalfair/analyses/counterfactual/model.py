"""Structural causal models: sampling, interventions and per-row counterfactuals."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import pandas as pd

from causalfair.analyses.counterfactual.draws import RowDraws
from causalfair.analyses.counterfactual.mechanisms import Mechanism, as_mechanism, from_cpd
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, GraphError, suggestion
from causalfair.core.limits import MAX_COLLECTED_ROWS
from causalfair.core.protocols import Names
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.tables import as_names, column_names, select_columns
from causalfair.inputs.tables.frames import require_names
from causalfair.methods.dependence.exact import check_network, is_network

Uniforms = Callable[[str], FloatArray]
"""For a node, one uniform number a row."""
Ways = frozenset[tuple[str, ...]] | None
"""The paths by which a change arrives at a node; None is all of them."""


class StructuralModel:
    """One mechanism a node, each with noise of its own.

    `mechanisms` maps each node to a scipy distribution, a function of its parents, an `Additive` or a `Choice`;
    or it is a pgmpy network. Functions get whole columns as arrays. A `selection` node is true for the rows that
    get into the data. `fit_structural_model` learns a model from a table.
    """

    graph: CausalGraph
    mechanisms: dict[str, Mechanism]
    network: Any = None
    """The pgmpy network that the model came from, while selection does not change its distribution."""

    def __init__(self, mechanisms: Any, *, latent: Names = (), selection: Names = ()) -> None:
        if is_network(mechanisms):
            check_network(mechanisms)
            self.network = None if selection or latent else mechanisms
            latent = [*as_names(latent), *as_graph(mechanisms).latent]
            mechanisms = {cpd.variable: from_cpd(cpd) for cpd in mechanisms.get_cpds()}
        if not isinstance(mechanisms, Mapping) or not mechanisms:
            raise GraphError("A structural model maps each node to its mechanism, or is taken from a pgmpy network.")
        self.mechanisms = {str(node): as_mechanism(declared) for node, declared in mechanisms.items()}
        edges = [(parent, node) for node, mechanism in self.mechanisms.items() for parent in mechanism.parents]
        for parent, node in edges:
            if parent not in self.mechanisms:
                raise GraphError(
                    f"{node!r} reads {parent!r}, which has no mechanism. {suggestion(parent, self.mechanisms)}"
                )
        self.graph = CausalGraph(CausalGraph.of(self.mechanisms, edges), as_names(latent), as_names(selection))

    def __repr__(self) -> str:
        return f"StructuralModel({self.graph.to_dagitty()!r})"

    def sample(
        self,
        n: int,
        *,
        do: Mapping[str, Any] | None = None,
        population: bool = False,
        hidden: bool = False,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Draw `n` selected rows, or with `population` any `n` rows and their selection columns.

        `do` sets nodes to values. `hidden` keeps the latent columns, which counterfactuals may need.
        """
        if not isinstance(n, Integral) or not 0 < int(n) <= MAX_COLLECTED_ROWS:
            raise DataError(f"n={n!r} must be a whole number from 1 to {MAX_COLLECTED_ROWS:,}.")
        graph, changes, rng = self.graph, dict(do or {}), generator(seed, Stream.STRUCTURAL_NOISE)
        graph.require(changes)
        marks = [] if population else [node for node in graph.selection if node in self.mechanisms]
        parts, drawn = list[pd.DataFrame](), 0
        while (kept := sum(map(len, parts))) < n:
            if drawn > 1_000 * (kept + 100):
                raise DataError(
                    "Fewer than one row in a thousand is selected. Loosen the rule, or pass population=True."
                )
            frame = pd.DataFrame(index=range(max(n, 10_000) if marks else n))
            for node in filter(self.mechanisms.__contains__, graph.topological_order):
                frame[node] = changes[node] if node in changes else self.mechanisms[node].draw(frame, rng)
            drawn += len(frame)
            parts.append(frame[frame[marks].astype(bool).all(axis=1)] if marks else frame)
        shown = [node for node in self.mechanisms if node not in marks and (hidden or node not in graph.latent)]
        return pd.concat(parts, ignore_index=True).head(n)[shown]

    def counterfactual(
        self, data: Any, changes: Mapping[str, Any], *, resolving: Names = (), paths: Any = None, seed: int = 0
    ) -> pd.DataFrame:
        """Each row as it would have been under `changes`, with its noise kept.

        `resolving` nodes keep their values. With `paths`, such as "a -> m -> y", the change travels along these alone.
        Where a row's values leave its noise open, one draw is made, which does not depend on the order of the rows.
        """
        frame = select_columns(data, column_names(data))
        if not isinstance(changes, Mapping) or not changes:
            raise DataError("A counterfactual needs a change, as in {'sex': 'Female'}.")
        chosen = None if paths is None else self.graph.require_paths(paths)
        moved = self.propagate(frame, changes, self._uniforms(frame, seed), self.graph.require(resolving), chosen)
        # Copied column by column, which takes a third of the memory.
        return pd.concat([moved.pop(name).copy() for name in frame], axis="columns")

    def affected(self, sources: Collection[str], resolving: Collection[str] = ()) -> tuple[str, ...]:
        """The nodes that a change reaches, in causal order."""
        reached = set(sources)
        order = [node for node in self.graph.topological_order if node in self.mechanisms and node not in sources]
        for node in order:
            if node not in resolving and reached & set(self.mechanisms[node].parents):
                reached.add(node)
        return tuple(node for node in order if node in reached)

    def propagate(
        self,
        frame: pd.DataFrame,
        changes: Mapping[str, Any],
        uniforms: Uniforms,
        resolving: Collection[str] = (),
        paths: Sequence[tuple[str, ...]] | None = None,
    ) -> pd.DataFrame:
        """`counterfactual` with the draws given. Only the frame's own columns are worked out."""
        require_names(list(frame), self.graph.require(changes))
        affected = self.affected(changes, resolving)
        self.check_mechanisms([node for node in affected if node in frame], changes)
        world = _World(self.mechanisms, frame.reset_index(drop=True), changes, affected, uniforms)
        result = frame.copy(deep=False)
        for node in (*changes, *affected):
            ways = None
            if paths is not None and node not in changes:
                ways = frozenset(path[: path.index(node) + 1] for path in paths if node in path)
            if node in frame:
                result[node] = world.value(node, ways).set_axis(frame.index)
        return result

    def check_mechanisms(self, nodes: Sequence[str], sources: Collection[str]) -> None:
        """Refuse nodes whose mechanisms are not the true ones. A declared model's always are."""

    def _uniforms(self, frame: pd.DataFrame, seed: int) -> Uniforms:
        draws = RowDraws(select_columns(frame, [node for node in self.graph.observed if node in frame]), seed)
        return lambda node: draws(self.graph.nodes.index(node))


@dataclass(frozen=True, eq=False)
class _World:
    """The rows of a frame under some changes, which reach the `affected` nodes."""

    mechanisms: Mapping[str, Mechanism]
    frame: pd.DataFrame
    changes: Mapping[str, Any]
    affected: Collection[str]
    uniforms: Uniforms
    _known: dict[tuple[str, Ways], pd.Series] = field(default_factory=dict)

    def value(self, node: str, ways: Ways) -> pd.Series:
        if node not in self.frame:
            raise GraphError(f"The counterfactual needs a column for {node!r}. sample(hidden=True) keeps latent ones.")
        if ways == frozenset() or node not in (*self.changes, *self.affected):
            return self.frame[node]
        if (node, ways) not in self._known:
            values = self.changes[node] if node in self.changes else self._moved(node, ways)
            self._known[node, ways] = _like(self.frame[node], values)
        return self._known[node, ways]

    def _moved(self, node: str, ways: Ways) -> Any:
        mechanism = self.mechanisms[node]
        after = {
            parent: self.value(parent, ways and frozenset(way[:-1] for way in ways if way[-2:-1] == (parent,)))
            for parent in mechanism.parents
        }
        return mechanism.move(self.frame[node], self.frame, pd.DataFrame(after, copy=False), self.uniforms(node))


def _like(original: pd.Series, values: Any) -> pd.Series:
    """New values in the original column's type, if they fit it."""
    series = pd.Series(getattr(values, "array", values), index=original.index, name=original.name, copy=False)
    if series.dtype == original.dtype:
        return series
    if isinstance(original.dtype, pd.CategoricalDtype):
        return series.astype(original.dtype) if series.dropna().isin(original.dtype.categories).all() else series
    if original.dtype.kind in "biu" and series.dtype.kind in "biuf":
        whole = series.isin([0, 1]).all() if original.dtype.kind == "b" else (series % 1 == 0).all()
        return series.astype(original.dtype) if whole and (series.astype(original.dtype) == series).all() else series
    return series.astype(original.dtype) if original.dtype.kind == series.dtype.kind else series
