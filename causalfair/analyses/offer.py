"""What an audit has to offer an analysis. Each analysis's declaration says what it makes of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from causalfair.core.protocols import Model, Positive, TableLike
from causalfair.core.results import Result
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.tables import Table, as_names, column_names, load_table, measure, select_columns
from causalfair.inputs.tables.decisions import several_labels
from causalfair.inputs.tables.frames import first_rows
from causalfair.inputs.tables.roles import positive_for

# A column with more numbers than this in its first rows is a quantity, and no list of codes.
_MOST_CODES = 20
_FIRST_ROWS = 1_000
ROLE_KEYS = ("confounders", "mediators")


@dataclass(frozen=True, eq=False)
class AuditInputs:
    """The keys at the top of the spec, and the table, the graph and the model under audit."""

    shared: Mapping[str, Any]
    data: TableLike | None
    graph: CausalGraph | None
    model: Model | None
    _binary: dict[str, bool] = field(default_factory=dict)

    @property
    def audited(self) -> str | None:
        """The column under audit: the prediction, or else the outcome."""
        name: str | None = self.shared.get("prediction", self.shared.get("outcome"))
        return name

    @property
    def has_roles(self) -> bool:
        """Whether confounders and mediators stand in for the graph."""
        return any(key in self.shared for key in ROLE_KEYS)

    @cached_property
    def columns(self) -> list[str]:
        return [] if self.data is None else column_names(self.data)

    @property
    def is_decision(self) -> bool:
        """Whether the audited column is yes or no, or is cut at a threshold."""
        return "threshold" in self.shared or self.is_binary(self.audited)

    def is_binary(self, name: str | None) -> bool:
        if name is None or self.data is None:
            return False
        if name not in self._binary:
            self._binary[name] = self._read_as_binary(name)
        return self._binary[name]

    def other_nodes(self) -> list[str]:
        """The observed nodes that have no role, and that neither the prediction nor the outcome causes."""
        if self.graph is None:
            return []
        ends = [self.shared[key] for key in ("prediction", "outcome") if self.shared.get(key) in self.graph]
        barred = {*as_names(self.shared.get("protected")), *ends, *self.graph.descendants(ends)}
        return [node for node in self.graph.observed if node not in barred]

    def positive_of(self, column: str) -> Positive:
        """The shared `positive`, unless it is meant for another column than this one."""
        positive: Positive = self.shared.get("positive")
        others = {self.shared.get("prediction"), self.shared.get("outcome")} - {None, column}
        if positive is None or isinstance(positive, Mapping) or not others or column not in self.columns:
            return positive
        if self._has_many_numbers(column) or ("threshold" in self.shared and column == self.audited):
            return None
        table = self._with_other_roles(column)
        return positive_for(table, column, list(table.columns), positive)

    def _read_as_binary(self, name: str) -> bool:
        positive = self.shared.get("positive")
        if self._has_many_numbers(name) and not isinstance(positive, Mapping):
            return False
        table = self._with_other_roles(name)
        if table[name].kind == "categorical" and several_labels(table, name, positive):
            return True  # approve, refer or deny is a decision too
        return measure(table, name, positive_for(table, name, list(table.columns), positive))[1]

    def _has_many_numbers(self, name: str) -> bool:
        """The first rows settle it, which spares an engine from listing them all."""
        assert self.data is not None
        first = select_columns(first_rows(self.data, _FIRST_ROWS), [name])[name]
        return bool(first.dtype.kind in "iuf" and first.nunique() > _MOST_CODES)

    def _with_other_roles(self, name: str) -> Table:
        """A column, with those others for which the shared `positive` could be meant."""
        assert self.data is not None
        shared = self.shared
        options = {
            key: shared[key] for key in ("categorical", "ordered", "missing", "bands", "sample") if key in shared
        }
        roles = [shared[key] for key in ("prediction", "outcome") if key in shared and "positive" in shared]
        return load_table(self.data, [name, [role for role in roles if not self._has_many_numbers(role)]], **options)


@dataclass(frozen=True, eq=False)
class Finished:
    """An analysis that an audit has run, and the keywords that it was given."""

    result: Result
    keywords: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Offer:
    """The keywords that one analysis would get: those that it `inherits` from the top, under its `own` table's.

    `own` is None if the spec has no table for it. Setting an inherited keyword to None keeps it from the analysis.
    """

    audit: AuditInputs
    own: Mapping[str, Any] | None
    inherits: dict[str, Any]

    @property
    def is_asked_for(self) -> bool:
        return self.own is not None

    def is_named(self, analysis: str) -> bool:
        """Whether the spec asks for the analysis of this name, by its table or by `only`."""
        return self.is_asked_for or analysis in as_names(self.audit.shared.get("only"))

    @property
    def graph(self) -> CausalGraph | None:
        graph: CausalGraph | None = self.get("graph")
        return graph

    def get(self, key: str) -> Any:
        return (self.own or {}).get(key, self.inherits.get(key))

    @property
    def selection_columns(self) -> list[str]:
        """The graph's selection nodes that the table has as columns, as one of the whole population does."""
        return [] if self.graph is None else [node for node in self.graph.selection if node in self.audit.columns]

    def is_node(self, name: object) -> bool:
        return self.graph is not None and name in self.graph


def outcome_as_prediction(offer: Offer) -> None:
    """With no prediction, the outcome is what is audited, as pay would be."""
    if offer.get("prediction") is None:
        offer.inherits.update(prediction=offer.inherits.get("outcome"), outcome=None)


def is_for_decisions(offer: Offer) -> bool:
    """An analysis of decisions applies to a prediction, which a threshold can turn into one, but not to pay."""
    return "prediction" in offer.audit.shared or not lacks_decisions(offer)


def lacks_decisions(offer: Offer) -> str:
    audit = offer.audit
    if offer.is_asked_for or not audit.audited or audit.is_decision:
        return ""
    return f"yes/no decisions: give a threshold for {audit.audited}"
