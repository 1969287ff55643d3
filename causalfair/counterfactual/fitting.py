"""Fitting a structural model to a table and a graph."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd

from causalfair.arrays import FloatArray, chunks
from causalfair.counterfactual.conditionals import Labels, Learner, Numbers
from causalfair.counterfactual.mechanisms import Mechanism
from causalfair.counterfactual.model import StructuralModel
from causalfair.errors import DataError, GraphError, NotIdentifiedError, check_choice
from causalfair.graph import CausalGraph, as_graph
from causalfair.graph.tables import load_graph_table
from causalfair.learning import deal_folds, draw_people
from causalfair.randomness import generator
from causalfair.tables import Reading, Table
from causalfair.tables.encoding import encode_like

HALVES = 8
_MOST_REFIT_CELLS = 60_000
_MOST_CELLS = 300_000
_CHUNK = 65_536
NOISES = ("auto", "additive", "quantile")


class Fitted(Mechanism):
    """A mechanism that is learnt from the table when first needed. A blank value stays blank."""

    def __init__(self, node: str, parents: Sequence[str], table: Table, options: Mapping[str, Any]) -> None:
        self.node, self.parents, self._table, self._options = node, tuple(parents), table, options
        self._columns = {name: table[name].with_values(np.empty(0)) for name in (node, *parents)}

    @cached_property
    def conditional(self) -> Labels | Numbers:
        table, options = self._table.with_only(self._table[name] for name in self._columns), self._options
        table = table.take(~table[self.node].blank) if table[self.node].blank.any() else table
        if len(table) == 0:
            raise DataError(f"Column {self.node!r} is blank in every row, so its mechanism cannot be fitted.")
        if len(table) > _MOST_CELLS:
            drawn = draw_people(table.counts, table.people() * _MOST_CELLS // len(table), generator(options["seed"], 6))
            table = table.take(drawn > 0, drawn[drawn > 0])
            del drawn
        learner, column = Learner(table, self.parents, options["learner"], options["seed"]), table[self.node]
        del self._table
        return (
            Labels(column, learner)
            if column.kind in ("binary", "categorical")
            else Numbers(column, learner, options["noise"])
        )

    @property
    def coupling(self) -> str:  # type: ignore[override]
        return self.conditional.coupling

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        values = self.conditional.draw(self._encoded(parents), rng.random(len(parents)))
        return self._columns[self.node].with_values(values).decode()

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, luck: FloatArray) -> Any:
        parts = [
            self._move_part(values.iloc[part], before.iloc[part], after.iloc[part], luck[part])
            for part in chunks(len(values), _CHUNK)
        ]
        return pd.concat(parts, ignore_index=True) if parts else values

    def _move_part(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, luck: FloatArray) -> pd.Series:
        own, old, new = self._encode(values), self._encoded(before), self._encoded(after)
        same = [(one == other) | (np.isnan(one) & np.isnan(other)) for one, other in zip(old, new, strict=True)]
        rows = np.flatnonzero(~np.all(same, axis=0) & ~np.isnan(own))
        if len(rows) == 0:
            return values
        moved = np.nan_to_num(own)
        moved[rows] = self.conditional.move(
            own[rows], [each[rows] for each in old], [each[rows] for each in new], luck[rows]
        )
        changed, decoded = (moved != own) & ~np.isnan(own), self._columns[self.node].with_values(moved).decode()
        # The rows that do not change keep their own spelling, or their code for a missing value.
        if decoded.dtype == values.dtype:
            return decoded.where(changed, values.array)
        return pd.Series(np.where(changed, decoded, values)).infer_objects()

    def _encode(self, series: pd.Series) -> FloatArray:
        return encode_like(self._columns[series.name], series, self._options["missing"].get(series.name, ()))

    def _encoded(self, frame: pd.DataFrame) -> list[FloatArray]:
        return [self._encode(frame[name]) for name in self.parents]


class FittedModel(StructuralModel):
    """Each observed node given its observed parents. Latent nodes are projected out."""

    def __init__(self, table: Table, graph: CausalGraph, **options: Any) -> None:
        check_choice("noise", options["noise"], NOISES)
        self.graph, self._options = graph.latent_projection(), options
        table = replace(table, cell_of_row=None)
        fitted = [node for node in self.graph.topological_order if node in table.columns]
        self.mechanisms = {
            node: Fitted(node, [parent for parent in self.graph.parents(node) if parent in fitted], table, options)
            for node in fitted
        }

    def sample(self, n: int, **options: Any) -> pd.DataFrame:
        if self.graph.bidirected:
            first, second = self.graph.bidirected[0]
            raise GraphError(f"The hidden cause of {first!r} and {second!r} was not fitted, so rows cannot be drawn.")
        return super().sample(n, **options)

    def check_mechanisms(self, nodes: Sequence[str], sources: Collection[str]) -> None:
        population = self.graph.without_selection()
        changed = {*sources, *self.affected(sources)}
        for node in nodes:
            parents = self.mechanisms[node].parents
            moved, fixed = ([parent for parent in parents if (parent in changed) == side] for side in (True, False))
            cut = population.without_edges((parent, node) for parent in moved)
            if not cut.d_separated(moved, node, fixed):
                raise NotIdentifiedError(
                    f"How {node!r} responds to its causes is not identified: hidden confounding leaves the path "
                    f"{cut.open_paths(moved, node, fixed, limit=1)[0]} open. Measure it, or declare a StructuralModel."
                )

    def fit_only(self, nodes: Collection[str]) -> None:
        """Fit these nodes now and forget the others, so that the model keeps none of the table's rows."""
        self.mechanisms = {node: self.mechanisms[node] for node in nodes}
        for mechanism in self.mechanisms.values():
            _ = mechanism.coupling  # is known only once it is fitted

    def refitted(self, table: Table) -> "FittedModel":
        return FittedModel(table, self.graph, **self._options)


def fit_structural_model(
    data: Any, graph: Any, *, noise: str = "auto", learner: Any = None, seed: int = 0, **reading: Unpack[Reading]
) -> StructuralModel:
    """Fit each observed node's mechanism, with noises taken as independent.

    Labels and counts stay among the values seen. Numbers keep their `"additive"` noise, or its `"quantile"`; `"auto"`
    takes the second where the noise differs with the parents. The counterfactuals are the population's only under
    ignorability: to repair selection, pass the population's rows, or inverse chances of selection as `weights`.
    """
    model = as_graph(graph)
    table, _ = load_graph_table(data, model, seed=seed, **reading)
    return FittedModel(table, model, **fit_options(noise, learner, seed, reading))


def fit_options(noise: str, learner: Any, seed: int, reading: Reading) -> dict[str, Any]:
    missing = {name: list(np.atleast_1d(codes)) for name, codes in (reading.get("missing") or {}).items()}
    return {"noise": noise, "learner": learner, "seed": seed, "missing": missing}


def half_samples(table: Table, seed: int) -> Iterator[Table]:
    """Random halves. A statistic of a half strays from the whole's about as far as that strays from the truth.

    A large table gives halves of a part, which overstates the error.
    """
    table = table.take(np.arange(0, len(table), len(table) // _MOST_REFIT_CELLS + 1))
    for half in range(HALVES):
        folds = deal_folds(table, seed=seed + 1 + half, size=2)
        yield folds.table.take(folds.fold == 0)
