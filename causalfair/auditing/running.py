"""Running an audit."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from causalfair.analyses.offer import ROLE_KEYS, AuditInputs, Finished
from causalfair.auditing.outcome import Audit
from causalfair.auditing.plan import Step, refuse_unused_keys, steps
from causalfair.auditing.spec import Spec, is_file
from causalfair.core.errors import CausalFairError, DataError, GraphError, LimitError, NotIdentifiedError
from causalfair.core.inference import Verdict
from causalfair.core.keywords import Form, refuse_keywords
from causalfair.core.progress import track
from causalfair.core.protocols import Model, TableLike
from causalfair.core.public import public
from causalfair.core.results import Result, tabulate
from causalfair.inputs.files.options import FileOptions
from causalfair.inputs.files.reading import Request, read_table
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.files import is_graph_file
from causalfair.inputs.predictors import Predictor
from causalfair.inputs.tables import as_names, column_names, select_columns
from causalfair.inputs.tables.frames import require_names
from causalfair.methods.learnt_graphs import settled
from causalfair.report.census import Census, Headcount
from causalfair.report.withholding import checked_min_group


@public
def audit(
    spec: str | os.PathLike[str] | Mapping[str, object],
    data: TableLike | str | os.PathLike[str] | None = None,
    model: Model | None = None,
) -> Audit:
    """Run every analysis that the inputs allow, and say what each of the others would need.

    Parameters
    ----------
    spec
        The path of an audit.toml, or a dict of the same shape: shared keywords at the top, and under an analysis's
        name its own.
    data
        A table, or the path of a file, to use in place of the spec's.
    model
        A fitted estimator or a function of a DataFrame. It is audited counterfactually, and supplies the predictions
        if the spec names none.

    Returns
    -------
    Audit
        Every result, with the summary, the JSON and the report.

    Examples
    --------
    >>> import causalfair as cf
    >>> spec = {"protected": "gender", "prediction": "admitted", "counts": "count"}
    >>> audit = cf.audit(spec, cf.load_dataset("berkeley"))
    >>> print(audit.verdicts["group_metrics.demographic_parity"])
    violated
    """
    return run_audit(Spec.of(spec), data, model)


def run_audit(given: Spec, data: TableLike | str | os.PathLike[str] | None = None, model: Model | None = None) -> Audit:
    if not given.shared.get("protected") and not given.finds_groups_otherwise:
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
    inputs = _with_graph_of_roles(AuditInputs(working.shared, table, graph, model))
    run = _Run(working, inputs, Census(table), checked_min_group(given.shared.get("min_group")))
    planned = list(steps(working, inputs))
    for step in track(planned, "Analyses", len(planned)):
        if not step.rules.is_called_for(step.offer, run.finished):
            continue
        if obstacle := step.obstacle():
            run.skipped[step.analysis.name] = obstacle
        else:
            run.attempt(step)
    refuse_unused_keys(working, [*run.results, *run.skipped])
    run.require_results()
    results = {name: replace(result, notes=(*file_notes, *result.notes)) for name, result in run.results.items()}
    return Audit(results, run.skipped, given, inputs.graph, source, run.headcounts, run.stopped)


def _graph(spec: Spec, source: Any) -> CausalGraph | None:
    """A graph may be a file or be written out."""
    if is_graph_file(source):
        return CausalGraph.read(spec.path(source))
    return None if source is None else as_graph(source)


def _with_graph_of_roles(inputs: AuditInputs) -> AuditInputs:
    """Confounders and mediators stand in for a graph, whose paths end at the audited column."""
    if not inputs.has_roles:
        return inputs
    roles = {key: inputs.shared.get(key) for key in ROLE_KEYS}
    if inputs.graph is not None:
        refuse_keywords(roles, "the graph already says what causes what")
    if inputs.graph is not None or inputs.audited is None:
        return inputs
    return replace(inputs, graph=CausalGraph.from_roles(inputs.shared.get("protected"), inputs.audited, **roles))


def _table(spec: Spec, source: Any, graphs: list[CausalGraph], model: Any) -> tuple[Any, list[str]]:
    """The table, and notes on what was left out of its file."""
    notes: list[str] = []
    if source is None:
        return None, notes
    if isinstance(source, os.PathLike):
        options: Any = {key: spec.shared[key] for key in FileOptions.__annotations__ if key in spec.shared}
        nodes = [node for graph in graphs for node in graph.nodes]
        columns = spec.columns() if model is None else []  # a model may read any column
        labels = spec.columns(("id", "cluster", "categorical"))
        source, notes = Request(columns, nodes, labels, options, may_stay=True).open(source)
    require_names(column_names(source), spec.columns())
    for graph in graphs:
        graph.require_columns(column_names(source))
        graph.require(as_names(spec.shared.get("protected")))
    return source, notes


def _with_predictions(table: Any, spec: Spec, model: Any) -> tuple[Any, Spec]:
    frame = select_columns(table, column_names(table))
    name = "model_prediction"
    while name in frame:
        name += "_"
    answers = Predictor(model, positive=spec.shared.get("positive")).predict(frame)
    uses_score = answers.decisions is None or "threshold" in spec.shared
    frame = frame.assign(**{name: answers.scores if uses_score else answers.decisions})
    return frame, spec.updated({"prediction": name})


@dataclass
class _Run:
    """What has come of an audit's analyses so far. `stopped` lists those that met a limit."""

    spec: Spec
    inputs: AuditInputs
    census: Census
    min_group: int
    results: dict[str, Result] = field(default_factory=dict)
    finished: dict[str, Finished] = field(default_factory=dict)
    headcounts: dict[str, Headcount] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    stopped: list[str] = field(default_factory=list)

    def attempt(self, step: Step) -> None:
        name, rules = step.analysis.name, step.rules
        try:
            result = step.analysis.function(**self._arguments(step))
        except NotIdentifiedError as error:
            self.results[name] = _not_estimable(step, str(error))
            self.finished[name] = Finished(self.results[name], step.keywords)
            self.headcounts[name] = Headcount()
            return
        except LimitError as error:
            self._skip(name, error, at_limit=True)
            return
        except GraphError as error:
            if not rules.is_incidental(step.offer):
                raise
            self._skip(name, error, at_limit=True)  # the graph itself is sound, but has too much to check
            return
        except DataError as error:
            if step.offer.is_asked_for or not rules.is_incidental(step.offer) or not self.results:
                raise
            self._skip(name, error, at_limit=False)
            return
        if rules.if_empty and result.tidy().empty:
            self.skipped[name] = f"needs {rules.if_empty}"
            return
        self.results[name] = result
        self.finished[name] = Finished(result, step.keywords)
        # Counted now, since the user's table may change before the audit is shown.
        self.headcounts[name] = self.census.headcount(result, step.keywords) if self.min_group > 1 else Headcount()
        for method, argument in (step.offer.own or {}).items():
            if method in rules.follow_ups and argument:
                self._follow_up(step, method, [] if argument is True else [argument])

    def _arguments(self, step: Step) -> dict[str, Any]:
        analysis, arguments = step.analysis, step.keywords
        for key, value in arguments.items():
            if analysis.form(key) == Form.TABLE and is_file(value, Form.TABLE):
                arguments[key] = read_table(self.spec.path(value))
        if "model" in analysis.parameters:
            arguments["model"] = self.inputs.model
        return arguments | {analysis.table_parameter: self.inputs.data}

    def _follow_up(self, step: Step, method: str, arguments: list[Any]) -> None:
        name = step.analysis.name
        own = f"{name}_{method}"

        def under(graph: CausalGraph) -> Any:
            return getattr(step.analysis.function(**self._arguments(step) | {"graph": graph}), method)(*arguments)

        try:
            result = getattr(self.results[name], method)(*arguments)
            self.results[own] = settled(result, step.keywords.get("graph"), step.keywords.get("protected"), under)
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
        inputs = self.inputs
        counted = [result for result in self.results.values() if result.rows.total]
        if any(result.blanks.get(inputs.audited or "") == result.rows.total for result in counted):
            raise DataError(
                f"Column {inputs.audited!r} is blank in every row, so there is nothing to audit. If it holds a "
                "workbook's formulas, open and save the workbook, so that their results are stored."
            )
        if self.results:
            return
        if self.stopped or "only" in inputs.shared:
            needs = "; ".join(f"{name} {self.skipped[name].rstrip('.')}" for name in self.stopped or self.skipped)
            raise DataError(f"Nothing can be run: {needs or 'each analysis named needs its table in the spec'}.")
        lack = "data=, the file to audit" if inputs.data is None else "prediction= or outcome=, the column to audit"
        raise DataError(f"An audit needs {lack}.")


def _not_estimable(step: Step, reason: str) -> Result:
    """The result that stands for an effect which the graph does not identify."""
    criteria = step.rules.criteria(step.offer) or [step.analysis.name]
    return Result(
        analysis=step.analysis.name,
        title="Not identified by the graph",
        _table=tabulate([], 0.05),
        verdicts=dict.fromkeys(criteria, Verdict.NOT_ESTIMABLE),
        reasons=dict.fromkeys(criteria, reason),
        assumptions=("The graph is right.",),
    )
