"""Which analyses a spec allows, with what keywords, and what each of the others would need."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from causalfair.auditing.analyses import ANALYSES, keywords, required
from causalfair.auditing.spec import Spec
from causalfair.core.errors import DataError
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.tables import Table, as_names, column_names, load_table, measure, select_columns
from causalfair.inputs.tables.frames import first_rows
from causalfair.inputs.tables.roles import positive_for

_ON_REQUEST = (
    "impact_tables",
    "compare_models",
    "matched_thresholds",
    "instrumental_inequality",
    "stage_bias",
    "selection_damage",
    "baseline_models",
)
_IN_AUDITED_UNITS = ("group_metrics", "compare_models", "score_metrics", "matched_metrics", "match", "path_effects")
_CHANGE_THE_TABLE = ("counts", "weights", "cluster", "missing")
_NEVER_IDLE = ("given", "anti_classification", "exact", "distance", "neighbours", "caliper", "resolving", "unfair")
# The one column to which each of these applies `positive`.
_POSITIVE_ROLES = {
    "match": "column",
    "path_effects": "outcome",
    "score_metrics": "outcome",
    "baseline_models": "outcome",
    "impact_tables": "prediction",
}
_MOST_CODES = 20
_NEEDS = {
    "graph": "a causal graph (graph)",
    "population_shares": "each group's share of the population (population_shares)",
    "prediction": "a prediction",
    "outcome": "an outcome",
    "column": "a prediction or an outcome",
}


@dataclass(frozen=True, eq=False)
class Plan:
    """`audited` is the column under audit: the prediction, or else the outcome."""

    spec: Spec
    data: Any
    graph: CausalGraph | None
    model: Any
    _binary: dict[str, bool] = field(default_factory=dict)

    @property
    def audited(self) -> str | None:
        name: str | None = self.spec.shared.get("prediction", self.spec.shared.get("outcome"))
        return name

    @cached_property
    def is_decision(self) -> bool:
        """Whether the audited column is yes or no, or is cut at a threshold."""
        return "threshold" in self.spec.shared or self._is_binary(self.audited)

    def _is_binary(self, name: str | None) -> bool:
        if name is None or self.data is None:
            return False
        if name not in self._binary:
            self._binary[name] = self._read_as_binary(name)
        return self._binary[name]

    def _read_as_binary(self, name: str) -> bool:
        positive = self.spec.shared.get("positive")
        if self._has_many_numbers(name) and not isinstance(positive, Mapping):
            return False
        table = self._roles_table(name)
        return measure(table, name, positive_for(table, name, list(table.columns), positive))[1]

    def _has_many_numbers(self, name: str) -> bool:
        """The first rows settle it, which spares an engine from listing them all."""
        first = select_columns(first_rows(self.data, 1_000), [name])[name]
        return bool(first.dtype.kind in "iuf" and first.nunique() > _MOST_CODES)

    def _roles_table(self, name: str) -> Table:
        """A column, with those others for which the shared `positive` could be meant."""
        shared = self.spec.shared
        table_options = {key: shared[key] for key in ("categorical", "ordered", "missing", "sample") if key in shared}
        others = [shared[key] for key in ("prediction", "outcome") if key in shared and "positive" in shared]
        return load_table(
            self.data, [name, [own for own in others if not self._has_many_numbers(own)]], **table_options
        )

    def _positive_of(self, column: Any) -> Any:
        """The shared `positive`, unless it is meant for another column than the one that an analysis reads."""
        shared, positive = self.spec.shared, self.spec.shared.get("positive")
        others = {shared.get("prediction"), shared.get("outcome")} - {None, column}
        if positive is None or isinstance(positive, Mapping) or not others or column not in self._columns:
            return positive
        if self._has_many_numbers(column) or ("threshold" in shared and column == self.audited):
            return None
        table = self._roles_table(column)
        return positive_for(table, column, list(table.columns), positive)

    def refuse_unused_keys(self, considered: Iterable[str]) -> None:
        """Refuse a shared key that none of the analyses which ran, or which say what they lack, can take."""
        shared, taken = self.spec.shared, {key for name in ANALYSES if name in considered for key in keywords(name)}
        if "only" in shared:
            return
        for key in _NEVER_IDLE:
            if key in shared and key not in taken:
                owners = joined((name for name in ANALYSES if key in keywords(name)), "or", most=3)
                raise DataError(f"{key}= is for {owners}, which cannot run on this column. Leave it out.")

    def options(self, name: str) -> dict[str, Any] | str | None:
        """An analysis's keywords; or what it needs, in words; or None if it does not apply to this audit."""
        shared, table = self.spec.shared, self.spec.tables.get(name)
        if name not in as_names(shared.get("only", name)) or (table is None and name in _ON_REQUEST):
            return None
        if name in as_names(shared.get("skip")):
            return "was left out by skip"
        given = self._inherited(name, table or {}) | (table or {})
        need = self._need(name, given, asked=table is not None)
        if need != "":
            return need and f"needs {need}"
        if absent := [key for key in required(name) if key not in given]:
            return f"needs {joined(_NEEDS.get(key, key) for key in absent)}"
        if ignored := [key for key in _CHANGE_THE_TABLE if key in shared and key not in keywords(name)]:
            raise DataError(f"{name} cannot honour {joined(ignored)}. Remove its table, or give it plain rows.")
        return given

    def _inherited(self, name: str, table: Mapping[str, Any]) -> dict[str, Any]:
        """The shared keywords, in the roles that they have in this analysis."""
        given: dict[str, Any] = dict(self.spec.shared, graph=self.graph, column=self.audited)
        graph = table.get("graph", self.graph) or ()
        prediction, outcome = given.get("prediction"), given.get("outcome")
        if name in ("path_effects", "instrumental_inequality"):
            uses_model = self.model is not None and name == "path_effects" and prediction not in graph
            given["outcome"] = (
                self.model if uses_model else prediction if prediction in graph else outcome or prediction
            )
        elif name == "selection_analysis":
            given |= {key: None for key in ("prediction", "outcome") if given.get(key) not in graph} | {
                "covariates": None
            }
        elif name == "selection_test":
            marks = [node for node in getattr(graph, "selection", ()) if node in self._columns]
            given.setdefault("selected", marks[0] if len(marks) == 1 else None)
            given.setdefault("covariates", self._other_nodes(given) or None)
        elif name == "error_fairness":
            found = [
                *as_names(given.get("protected")),
                *as_names(given.get("covariates")),
                *as_names(given.get("exact")),
            ]
            given.setdefault("features", as_names(found + self._other_nodes(given)))
        elif prediction is None and name != "baseline_models" and "prediction" not in table:
            given |= {"prediction": outcome, "outcome": None}
        if name in ("matched_metrics", "matched_thresholds", "match"):
            roles = [
                (given | dict(table)).get(key)
                for key in (("column",) if name == "match" else ("prediction", "outcome"))
            ]
            given["graph"] = self.graph if all(role in graph for role in roles if role) else None
        role = {"path_effects": "outcome", "match": "column"}.get(name, "prediction")
        own = table.get(role, given.get(role))
        if isinstance(own, str) and own != self.audited:
            # The shared threshold and tolerance are in the audited column's units.
            given |= {"threshold": None, "tolerance": None}
        in_units = name in _IN_AUDITED_UNITS or name == "counterfactual_fairness"
        if not in_units or (name == "score_metrics" and "threshold" in given):
            given["tolerance"] = None
        if name in _POSITIVE_ROLES and isinstance(column := (given | dict(table)).get(_POSITIVE_ROLES[name]), str):
            given["positive"] = self._positive_of(column)
        if name == "score_metrics" and "threshold" in self.spec.shared:
            given["given"] = None  # it is the decisions that must be equal
        if "protected" in table:
            given |= {"focal": None, "reference": None}
        return {key: value for key, value in given.items() if value is not None and key in keywords(name)}

    @cached_property
    def _columns(self) -> list[str]:
        return [] if self.data is None else column_names(self.data)

    def _other_nodes(self, given: Mapping[str, Any]) -> list[str]:
        """The observed nodes that have no role, and that neither the prediction nor the outcome causes."""
        if self.graph is None:
            return []
        ends = [given[key] for key in ("prediction", "outcome") if given.get(key) in self.graph]
        barred = {*as_names(given.get("protected")), *ends, *self.graph.descendants(ends)}
        return [node for node in self.graph.observed if node not in barred]

    def _need(self, name: str, given: Mapping[str, Any], *, asked: bool) -> str | None:
        """What is lacking beyond required keywords; empty if nothing is, and None if the analysis does not apply."""
        graph, shared = given.get("graph"), self.spec.shared
        if self.data is None and name != "selection_analysis":
            return "data"
        if name == "counterfactual_fairness" and self.model is None:
            return "a fitted model, passed from Python as audit(spec, model=...), and a causal graph"
        if name == "check_faithfulness" and graph is None:
            return _NEEDS["graph"]
        if name == "selection_test" and "selected" not in given and "survey" not in given:
            return "a table of the whole population, with a column that marks those selected (selected)"
        if name in ("group_metrics", "matched_metrics") and self.audited and not (asked or self.is_decision):
            return f"yes/no decisions: give a threshold for {self.audited}" if "prediction" in shared else None
        if name == "score_metrics" and not asked and (not self.audited or self._is_binary(self.audited)):
            return None
        if name == "match" and not asked and (not self.audited or self.is_decision):
            return None
        if name in ("matched_metrics", "match") and not given.keys() & {"covariates", "exact", "graph"}:
            return "columns to match on (covariates), or a causal graph that holds the prediction and the outcome"
        if name == "path_effects" and graph is not None and isinstance(given.get("outcome"), str):
            return "" if asked or given["outcome"] in graph else f"a causal graph with a node for {self.audited}"
        if name == "selection_analysis" and graph is not None and not (asked or graph.selection or "only" in shared):
            return "a causal graph with a selection node"
        if name == "error_fairness" and not asked and "prediction" in given and self._is_binary(given["prediction"]):
            return "a probability or a number as the prediction, rather than a decision"
        if name == "selection_damage" and not set(getattr(graph, "selection", ())) & set(self._columns):
            return "a table of the whole population, with a column for the graph's selection node"
        return ""
