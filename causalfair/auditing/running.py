"""Running an audit."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from causalfair.auditing.analyses import ANALYSES, FOLLOW_UPS, function
from causalfair.auditing.outcome import Audit
from causalfair.auditing.plan import Plan
from causalfair.auditing.spec import Spec
from causalfair.core.errors import CausalFairError, DataError, GraphError, LimitError, NotIdentifiedError
from causalfair.core.inference import Verdict
from causalfair.core.progress import track
from causalfair.core.results import Result, tabulate
from causalfair.inputs.files.options import FileOptions
from causalfair.inputs.files.reading import Request, read_table
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.files import is_graph_file
from causalfair.inputs.predictors import Predictor
from causalfair.inputs.tables import as_names, column_names, select_columns
from causalfair.inputs.tables.frames import require_names
from causalfair.report.census import Census, Headcount
from causalfair.report.withholding import checked_min_group

_CHECKS = ("check_markov", "check_faithfulness")
# These run unasked beside the main analyses, so what keeps one from running does not end the audit.
_INCIDENTAL = ("error_fairness", *_CHECKS)


def audit(spec: Any, data: Any = None, model: Any = None) -> Audit:
    """Run every analysis that the inputs allow, and say what each of the others would need.

    `spec` is the path of an audit.toml, or a dict of the same shape. `data` is a table or a path to use in place of
    the spec's. A fitted `model` is audited counterfactually, and supplies the predictions if the spec names none.
    """
    given = Spec.of(spec)
    if not given.shared.get("protected"):
        raise DataError(
            "An audit needs protected=, the column that holds the groups, such as sex or race. `causalfair init` "
            "lists a file's columns."
        )
    graph = _graph(given, given.shared.get("graph"))
    tables = {
        name: table | {"graph": _graph(given, table["graph"])} if "graph" in table else table
        for name, table in given.tables.items()
    }
    graphs = [each for each in (graph, *(table.get("graph") for table in tables.values())) if each is not None]
    source = given.shared.get("data") if data is None else data
    if isinstance(source, str | os.PathLike):
        source = given.path(source) if data is None else Path(source).expanduser()
    table, file_notes = _table(given, source, graphs, model)
    working = replace(given, tables=tables)
    if model is not None and table is not None and "prediction" not in given.shared:
        table, working = _with_predictions(table, working, model)
    plan = Plan(working, table, graph, model)
    run = _Run(plan, Census(table), checked_min_group(given.shared.get("min_group")))
    for name in track(ANALYSES, "Analyses", len(ANALYSES)):
        options = plan.options(name)
        if isinstance(options, dict):
            run.attempt(name, options)
        elif options:
            run.skipped[name] = options
    plan.refuse_unused_keys([*run.results, *run.skipped])
    run.require_results()
    results = {name: replace(result, notes=(*file_notes, *result.notes)) for name, result in run.results.items()}
    return Audit(results, run.skipped, given, graph, source, run.headcounts, run.stopped)


def _graph(spec: Spec, source: Any) -> CausalGraph | None:
    """A graph may be a file or be written out."""
    if is_graph_file(source):
        return CausalGraph.read(spec.path(source))
    return None if source is None else as_graph(source)


def _table(spec: Spec, source: Any, graphs: list[CausalGraph], model: Any) -> tuple[Any, list[str]]:
    """The table, and notes on what was left out of its file."""
    notes: list[str] = []
    if source is None:
        return None, notes
    if isinstance(source, os.PathLike):
        options: Any = {key: spec.shared[key] for key in FileOptions.__annotations__ if key in spec.shared}
        nodes = [node for graph in graphs for node in graph.nodes]
        columns, labels = spec.columns() if model is None else [], spec.columns(("id", "cluster", "categorical"))
        source, notes = Request(columns, nodes, labels, options, may_stay=True).open(source)
    require_names(column_names(source), spec.columns())
    for graph in graphs:
        graph.require_columns(column_names(source))
        graph.require(as_names(spec.shared["protected"]))
    return source, notes


def _with_predictions(table: Any, spec: Spec, model: Any) -> tuple[Any, Spec]:
    frame, name = select_columns(table, column_names(table)), "model_prediction"
    while name in frame:
        name += "_"
    answers = Predictor(model, positive=spec.shared.get("positive")).predict(frame)
    uses_score = answers.decisions is None or "threshold" in spec.shared
    return frame.assign(**{name: answers.scores if uses_score else answers.decisions}), spec.updated(
        {"prediction": name}
    )


@dataclass
class _Run:
    """What has come of an audit's analyses so far. `stopped` lists those that met a limit."""

    plan: Plan
    census: Census
    min_group: int
    results: dict[str, Result] = field(default_factory=dict)
    headcounts: dict[str, Headcount] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    stopped: list[str] = field(default_factory=list)

    def attempt(self, name: str, options: dict[str, Any]) -> None:
        spec = self.plan.spec
        follow_ups = {key: options.pop(key) for key in FOLLOW_UPS.get(name, ()) if key in options}
        if isinstance(options.get("survey"), str | os.PathLike):
            options["survey"] = read_table(spec.path(options["survey"]))
        try:
            result = self._call(name, options)
        except NotIdentifiedError as error:
            self.results[name], self.headcounts[name] = _not_estimable(name, options, str(error)), Headcount()
            return
        except LimitError as error:
            self._skip(name, error, at_limit=True)
            return
        except GraphError as error:
            if name not in _CHECKS:
                raise
            self._skip(name, error, at_limit=True)  # the graph itself is sound, but has too much to check
            return
        except DataError as error:
            is_incidental = name in _INCIDENTAL or (name == "score_metrics" and "threshold" in spec.shared)
            if name in spec.tables or not is_incidental or not self.results:
                raise
            self._skip(name, error, at_limit=False)
            return
        if name == "check_markov" and result.tidy().empty:
            self.skipped[name] = "needs a graph that data could contradict: this one separates no two observed nodes"
            return
        # Counted now, since the user's table may change before the audit is shown.
        count = self.census.headcount(result, options) if self.min_group > 1 else Headcount()
        self.results[name], self.headcounts[name] = result, count
        for method, argument in follow_ups.items():
            if argument:
                self._follow_up(name, method, [argument] if method == "by" else [])

    def _call(self, name: str, options: dict[str, Any]) -> Result:
        if name == "selection_analysis":
            return function(name)(data=self.plan.data, **options)
        if name == "counterfactual_fairness":
            return function(name)(self.plan.model, self.plan.data, **options)
        return function(name)(self.plan.data, **options)

    def _follow_up(self, name: str, method: str, arguments: list[Any]) -> None:
        own = f"{name}_{method}"
        try:
            self.results[own] = getattr(self.results[name], method)(*arguments)
        except (NotIdentifiedError, LimitError) as error:
            self._skip(own, error, at_limit=isinstance(error, LimitError))
        else:
            self.headcounts[own] = self.headcounts[name]

    def _skip(self, name: str, error: CausalFairError, *, at_limit: bool) -> None:
        self.skipped[name] = f"could not run: {error}"
        if at_limit:
            self.stopped.append(name)

    def require_results(self) -> None:
        """An audit of nothing would pass any gate."""
        plan, counted = self.plan, [result for result in self.results.values() if result.rows.total]
        if any(result.blanks.get(plan.audited or "") == result.rows.total for result in counted):
            raise DataError(
                f"Column {plan.audited!r} is blank in every row, so there is nothing to audit. If it holds a "
                "workbook's formulas, open and save the workbook, so that their results are stored."
            )
        if self.results:
            return
        if self.stopped or "only" in plan.spec.shared:
            needs = "; ".join(f"{name} {self.skipped[name].rstrip('.')}" for name in self.stopped or self.skipped)
            raise DataError(f"Nothing can be run: {needs or 'each analysis named needs its table in the spec'}.")
        lack = "data=, the file to audit" if plan.data is None else "prediction= or outcome=, the column to audit"
        raise DataError(f"An audit needs {lack}.")


def _not_estimable(name: str, options: dict[str, Any], reason: str) -> Result:
    """The result that stands for an effect which the graph does not identify."""
    matched = ["equalized_odds", "predictive_parity"] if "outcome" in options else ["matched_parity"]
    criteria = {
        "matched_metrics": matched,
        "match": matched,
        "path_effects": [
            "direct_effect",
            "path_specific_fairness" if options.keys() & {"unfair", "resolving"} else "indirect_effect",
        ],
    }.get(name, [name])
    return Result(
        analysis=name,
        title="Not identified by the graph",
        _table=tabulate([], 0.05),
        verdicts=dict.fromkeys(criteria, Verdict.NOT_ESTIMABLE),
        reasons=dict.fromkeys(criteria, reason),
        assumptions=("The graph is right.",),
    )
