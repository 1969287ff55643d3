"""Fitting a structural model to a table and a graph."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.counterfactual.conditionals import (
    Conditional,
    Evidence,
    Labels,
    Setting,
    WithBlanks,
    YesOrNo,
    same,
)
from causalfair.analyses.counterfactual.factors import Factor
from causalfair.analyses.counterfactual.mechanisms import Mechanism, Root
from causalfair.analyses.counterfactual.model import StructuralModel
from causalfair.analyses.counterfactual.numbers import Continuous, Noise, fit_number
from causalfair.analyses.counterfactual.options import FitOptions
from causalfair.analyses.counterfactual.overlap import balanced
from causalfair.analyses.counterfactual.replicates import deal_blocks
from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks
from causalfair.core.errors import DataError, GraphError, NotIdentifiedError
from causalfair.core.protocols import GraphLike, Learner, TableLike
from causalfair.core.public import public
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import load_graph_table
from causalfair.inputs.tables import Table, TableOptions, column_names, select_columns
from causalfair.inputs.tables.encoding import encode_like

_MOST_GROUPS_GUESSED = 24  # a root with more labels is a covariate, since each group adds terms of its own
_CHUNK = 32_768


class Fitted(Mechanism):
    """A mechanism that is learnt from the table when first needed. Being blank is one of its values."""

    replicate: IntArray | None = None

    def __init__(self, node: str, evidence: Evidence, options: FitOptions) -> None:
        self.node = node
        self.parents = tuple(evidence.parents)
        self._evidence = evidence
        self._options = options
        # Without their values, for how each is encoded.
        self._columns = {name: evidence.table[name].with_values(np.empty(0)) for name in (node, *self.parents)}

    @cached_property
    def conditional(self) -> Conditional:
        table = self._evidence.table
        evidence = replace(self._evidence, table=table.with_only(table[name] for name in self._columns)).thinned()
        column = evidence.table[self.node]
        blank = column.blank
        if blank.all():
            raise DataError(f"Column {self.node!r} is blank in every row, so its mechanism cannot be fitted.")
        del self._evidence
        prepared = balanced if self._options.for_audit else copy
        if column.kind == "categorical" or (column.kind == "binary" and blank.any()):
            return Labels(prepared(evidence), column)
        if column.kind == "binary":
            return YesOrNo(prepared(evidence), column.values)
        if not blank.any():
            return fit_number(prepared(evidence), column, self._options.noise)
        known = prepared(evidence.take(~blank))
        number = fit_number(known, known.table[self.node], self._options.noise)
        return WithBlanks(YesOrNo(prepared(evidence), blank.astype(float)), number)

    @property
    def coupling(self) -> str:  # type: ignore[override]
        return self.conditional.coupling

    @property
    def is_random(self) -> bool:  # type: ignore[override]
        return self.conditional.is_random

    @property
    def is_continuous(self) -> bool:
        """Whether a known value settles its rank."""
        return isinstance(self._known, Continuous)

    @property
    def _known(self) -> Conditional:
        return self.conditional.known if isinstance(self.conditional, WithBlanks) else self.conditional

    def replicated(self, replicate: IntArray) -> Fitted:
        """The same mechanism, which treats each row by the replicate of its fit that this array names."""
        _ = self.conditional
        other = copy(self)
        other.replicate = replicate
        return other

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
        return self.quantiles(parents, rng.random(len(parents)))

    def quantiles(self, parents: pd.DataFrame, ranks: FloatArray) -> pd.Series:
        """The value at each row's rank, among people with its parents."""
        setting = Setting(self._encoded(parents), len(parents))
        parts = [self.conditional.draw(setting.take(part), ranks[part]) for part in chunks(len(parents), _CHUNK)]
        return self._columns[self.node].with_values(np.concatenate(parts)).decode()

    def ranks(self, columns: Mapping[str, FloatArray]) -> FloatArray:
        """Of a continuous node: each row's rank, from encoded columns; NaN where it is blank."""
        assert isinstance(self._known, Continuous)
        values = columns[self.node]
        setting = Setting([columns[name] for name in self.parents], len(values))
        ranks = np.full(len(values), np.nan)
        for rows in _known_rows(values):
            ranks[rows] = self._known.ranks(values[rows], setting.take(rows))
        return ranks

    def at_ranks(self, frame: pd.DataFrame, ranks: FloatArray) -> pd.Series:
        """The frame's column of this node, moved to other ranks. Where the rank is NaN it stays."""
        own = self._encode(self.node, frame[self.node])
        setting = Setting(self._encoded(frame), len(frame))
        moved = own.copy()
        for rows in _known_rows(ranks):
            moved[rows] = self._known.draw(setting.take(rows), ranks[rows])
        return self._spelt(frame[self.node], moved, ~same(moved, own))

    def encoded(self, frame: pd.DataFrame) -> dict[str, FloatArray]:
        """The node and its parents, encoded as they were in the fit."""
        return {name: self._encode(name, frame[name]) for name in self._columns}

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any:
        parts = [
            self._move_part(values.iloc[part], before.iloc[part], after.iloc[part], uniform[part], part)
            for part in chunks(len(values), _CHUNK)
        ]
        return pd.concat(parts, ignore_index=True) if parts else values

    def _move_part(
        self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray, part: slice
    ) -> pd.Series:
        own = self._encode(self.node, values)
        replicate = None if self.replicate is None else self.replicate[part]
        old, new = (Setting(self._encoded(frame), len(own), replicate) for frame in (before, after))
        movable = ~np.all([same(*pair) for pair in zip(old.parents, new.parents, strict=True)], axis=0)
        if not isinstance(self.conditional, Labels | WithBlanks):
            # The fit saw no blank, so it has no mechanism for one.
            movable &= ~np.isnan(own)
        rows = np.flatnonzero(movable)
        if len(rows) == 0:
            return values
        moved = own.copy()
        moved[rows] = self.conditional.move(own[rows], old.take(rows), new.take(rows), uniform[rows])
        return self._spelt(values, moved, ~same(moved, own))

    def _spelt(self, values: pd.Series, moved: FloatArray, changed: BoolArray) -> pd.Series:
        """Rows that do not change keep their own spelling. A new blank gets the column's code for one, if any."""
        blank = np.isnan(moved)
        codes = self._options.blank_codes(self.node)
        if not codes and (changed & blank).any():
            codes = values[np.isnan(self._encode(self.node, values))].dropna().head(1).tolist()
        # Blanks that are put back below get a stand-in, so that decoding keeps the column's type.
        filled = np.where(blank if codes else blank & ~changed, 0.0, moved)
        decoded = self._columns[self.node].with_values(filled).decode()
        if codes and (changed & blank).any():
            decoded = decoded.astype(object).mask(changed & blank, codes[0]).infer_objects()
        if decoded.dtype == values.dtype:
            return decoded.where(changed, values.array)
        return pd.Series(np.where(changed, decoded, values)).infer_objects()

    def _encode(self, name: str, series: pd.Series) -> FloatArray:
        return encode_like(self._columns[name], series, self._options.blank_codes(name))

    def _encoded(self, frame: pd.DataFrame) -> list[FloatArray]:
        return [self._encode(name, frame[name]) for name in self.parents]


def _known_rows(values: FloatArray) -> list[IntArray]:
    rows = np.flatnonzero(~np.isnan(values))
    return [rows[part] for part in chunks(len(rows), _CHUNK)]


class FittedModel(StructuralModel):
    """Each observed node given its observed parents. Latent nodes are projected out of `graph`.

    What moves with an observed node needs no more. Drawing rows, or changing a latent node, needs the `factors` too.
    `blocks` are those of the table's cells, by which the fit is replicated.
    """

    def __init__(self, table: Table, graph: CausalGraph, options: FitOptions) -> None:
        self.graph = graph.latent_projection()
        self.drawn_graph = graph
        self._options = options
        self.blocks = deal_blocks(table, options.seed)
        table = replace(table, cell_of_row=None)
        fitted = [node for node in self.graph.topological_order if node in table.columns]
        # Without word of what will be changed, it is most likely a root with few labels.
        groups = options.groups or [
            node
            for node in fitted
            if not self.graph.parents(node) and 0 < len(table[node].levels) <= _MOST_GROUPS_GUESSED
        ]
        mediators = set(self.graph.descendants(groups)) - set(groups)
        evidence = Evidence(table, self.blocks, (), groups, mediators, options.learner, options.seed, options.for_audit)
        mechanisms = {}
        for node in fitted:
            parents = [parent for parent in self.graph.parents(node) if parent in fitted]
            mechanisms[node] = Fitted(node, replace(evidence, parents=parents), options)
        self.mechanisms = dict(mechanisms)
        shared = [node for node in graph.latent if len(graph.children(node)) > 1]
        self.factors = [Factor(node, graph, mechanisms, evidence) for node in shared]

    def sample(self, n: int, **options: Any) -> pd.DataFrame:
        if not self.graph.bidirected:
            return super().sample(n, **options)
        latent = [factor.name for factor in self.factors]
        self.graph.require([node for node in options.get("do") or () if node not in latent])
        return self._with_latent_nodes("rows cannot be drawn").sample(n, **options)

    def counterfactual(self, data: TableLike, changes: Mapping[str, object], **options: Any) -> pd.DataFrame:
        if not isinstance(changes, Mapping) or all(factor.name not in changes for factor in self.factors):
            return super().counterfactual(data, changes, **options)
        whole = self._with_latent_nodes("a latent node cannot be changed")
        frame = select_columns(data, column_names(data))
        uniforms = whole._uniforms(frame, options.get("seed", 0))
        drawn = {each.name: each.drawn(frame, uniforms(each.name)) for each in self.factors if each.name not in frame}
        return whole.counterfactual(frame.assign(**drawn), changes, **options).drop(columns=list(drawn))

    def to_pgmpy(self, **options: Any) -> Any:
        if not self.graph.bidirected:
            return super().to_pgmpy(**options)
        return self._with_latent_nodes("no network can hold it").to_pgmpy(**options)

    def _with_latent_nodes(self, otherwise: str) -> StructuralModel:
        """The same model with each factor as a node of its own, so that all noises are independent."""
        from scipy import stats

        arrows = [(factor.name, child) for factor in self.factors for child in factor.children]
        if unfitted := self.drawn_graph.without_edges(arrows).latent_projection().bidirected:
            first, second = unfitted[0]
            raise GraphError(f"The hidden cause of {first!r} and {second!r} was not fitted, so {otherwise}.")
        mechanisms: dict[str, Mechanism] = {factor.name: Root(stats.norm()) for factor in self.factors}
        mechanisms |= self.mechanisms
        for factor in self.factors:
            mechanisms |= factor.mechanisms()
        whole = StructuralModel(mechanisms)
        whole.graph = self.drawn_graph
        whole.blocks = self.blocks
        return whole

    def check_mechanisms(self, nodes: Sequence[str], sources: Collection[str]) -> None:
        if not self.graph.bidirected:
            return
        population = self.graph.without_selection()
        changed = {*sources, *self.affected(sources)}
        for node in nodes:
            parents = self.mechanisms[node].parents
            moved = [parent for parent in parents if parent in changed]
            fixed = [parent for parent in parents if parent not in changed]
            # A regression gives the moved parents' effect only if the fixed ones close their back doors.
            cut = population.without_edges((parent, node) for parent in moved)
            if not cut.d_separated(moved, node, fixed):
                raise NotIdentifiedError(
                    f"How {node!r} responds to its causes is not identified: hidden confounding leaves the path "
                    f"{cut.open_paths(moved, node, fixed, limit=1)[0]} open. Measure it, or declare a StructuralModel."
                )

    def fit_only(self, nodes: Collection[str]) -> None:
        """Fit these nodes now and forget the others, so that the model keeps none of the table's rows."""
        self.mechanisms = {node: self.mechanisms[node] for node in nodes}
        self.blocks = self.blocks[:0].copy()
        self.factors = ()
        for mechanism in self.mechanisms.values():
            _ = mechanism.coupling  # is known only once it is fitted

    def refitted(self, table: Table, graph: CausalGraph | None = None) -> FittedModel:
        return FittedModel(table, self.graph if graph is None else graph, self._options)

    def replicated(self, nodes: Collection[str], replicate: IntArray) -> FittedModel:
        """The model in which these nodes treat each row by the replicate of their fit that the array names."""
        other = copy(self)
        other.mechanisms = {
            node: own.replicated(replicate) if node in nodes and isinstance(own, Fitted) else own
            for node, own in self.mechanisms.items()
        }
        return other


@public
def fit_structural_model(
    data: TableLike,
    graph: GraphLike,
    *,
    noise: Noise = "auto",
    learner: Learner | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> StructuralModel:
    """Fit each observed node's mechanism, and any latent cause of three or more numbers.

    Labels and counts stay among the values seen, and being blank is a value too. The counterfactuals are the
    population's only under ignorability: to repair selection, pass the population's rows, or inverse chances of
    selection as `weights`.

    A node marked `[latent]` is fitted as one factor behind its children's noises: see the model's `loadings` and
    `posterior`. It must have no causes, and its children no arrows between them. Other noises are taken as independent.

    Parameters
    ----------
    noise
        What a number keeps in a counterfactual: its "additive" noise, or its "quantile". With "auto", additive noise is
        rescaled as far as its spread differs with the parents, and the quantile is kept where its shape does.
    learner
        A scikit-learn estimator or pipeline in place of the default models of each node's mean.

    Returns
    -------
    StructuralModel
        For sampling, interventions and counterfactuals.

    Examples
    --------
    >>> import causalfair as cf
    >>> import numpy as np, pandas as pd
    >>> sex = np.repeat(["F", "M"], 100)
    >>> rows = pd.DataFrame({"sex": sex, "pay": np.tile(np.linspace(30, 50, 100), 2) + 5 * (sex == "M")})
    >>> model = cf.fit_structural_model(rows, "sex -> pay")
    >>> print(f"{model.counterfactual(rows.head(1), {'sex': 'M'})['pay'][0]:.1f}")
    35.0
    """
    model = as_graph(graph)
    table, _ = load_graph_table(data, model, seed=seed, **table_options)
    if isinstance(data, pd.DataFrame):
        table = _with_arrow_dates(table, data)
    return FittedModel(table, model, FitOptions(noise, learner, seed, table_options.get("missing") or {}))


def _with_arrow_dates(table: Table, data: pd.DataFrame) -> Table:
    """Arrow's dates are read as numpy's, and drawn rows should have the user's type again."""
    columns = dict(table.columns)
    for name, column in table.columns.items():
        dtype = data[name].dtype
        if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "mM":
            columns[name] = replace(column, dtype=dtype)
    return replace(table, columns=columns)
