"""The commands that run an audit."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from causalfair.cli import flags as f
from causalfair.cli.status import GateFailed
from causalfair.core.errors import DataError, check_choice
from causalfair.inputs.datasets import NAMES, dataset_folder

_OUTPUTS = ("out", "json", "pairs")
_SELECTION = ["selection_analysis", "selection_bound", "selection_test", "selection_damage", "baseline_models"]
_ANSWERS = {"true": True, "yes": True, "false": False, "no": False}


def audit(
    source: Annotated[Path, Argument(metavar="FILE", help="A table, a folder of Parquet files, or an audit.toml.")],
    protected: f.Protected = None,
    prediction: f.Prediction = None,
    outcome: f.Outcome = None,
    covariates: f.Covariates = None,
    graph: f.Graph = None,
    out: f.Out = None,
    json: f.Json = None,
    pairs: Annotated[Path | None, f.file("Write the matched pairs as CSV, for review of their files.")] = None,
    min_group: f.MinGroup = None,
    fail_on: f.FailOn = None,
    criteria: f.Criteria = None,
    impact_tables: Annotated[bool, Option("--impact-tables", help="Add the tables of Local Law 144.")] = False,
    focal: Annotated[f.Words, f.text("The group of concern; several are pooled. Default: each.", "GROUP")] = None,
    reference: Annotated[f.Words, f.text("The group to compare with. Default: the largest.", "GROUP")] = None,
    positive: Annotated[f.Words, f.text("The label that counts as yes, or COLUMN=LABEL.", "LABEL")] = None,
    threshold: Annotated[float | None, f.number("A score at or above this is a positive decision.")] = None,
    favourable: Annotated[str | None, f.text("Is a yes, or a higher value, good? Default true.", "true|false")] = None,
    no_favourable: Annotated[bool, Option("--no-favourable", help="The same as --favourable false.")] = False,
    given: Annotated[f.Words, f.columns("Permissible traits, for conditional parity.")] = None,
    anti_classification: Annotated[
        bool | None, Option("--anti-classification", help="Demand equal decisions wherever the given traits are equal.")
    ] = None,
    exact: Annotated[f.Words, f.columns("Columns to match exactly.")] = None,
    distance: Annotated[str | None, f.text("auto, exact, mahalanobis, standardized or propensity.")] = None,
    neighbours: Annotated[int | None, f.number("Matches for each person. Default: more in larger tables.")] = None,
    caliper: Annotated[str | None, f.text("The greatest distance, or COLUMN=WIDTH,...")] = None,
    effect: Annotated[str | None, f.text("What a match from the graph isolates: direct or total.")] = None,
    target: Annotated[str | None, f.text("Whom estimates describe: focal, reference or all.")] = None,
    resolving: Annotated[f.Words, f.columns("Nodes that make the paths through them fair.")] = None,
    unfair: Annotated[f.Words, f.text("An unfair path, such as 'sex -> job -> pay'. May be repeated.", "PATH")] = None,
    features: Annotated[f.Words, f.columns("What the errors should not depend on.")] = None,
    population_shares: f.Shares = None,
    known_probability: f.Known = None,
    deterministic: f.Deterministic = None,
    selected: f.Selected = None,
    counts: f.Counts = None,
    weights: f.Weights = None,
    cluster: Annotated[str | None, f.column("Rows that are not independent share a value here.")] = None,
    id: f.Id = None,
    categorical: Annotated[f.Words, f.columns("Columns whose numbers are codes.")] = None,
    ordered: Annotated[f.Words, f.text("A column's levels, lowest first.", "COLUMN=A,B,...")] = None,
    missing: Annotated[f.Words, f.text("A column's codes for unknown.", "COLUMN=A,B,...")] = None,
    sample: Annotated[int | None, f.number("Work on a stratified sample of this many rows.")] = None,
    alpha: f.Alpha = None,
    tolerance: Annotated[
        float | None, f.number("The largest gap that does not matter. Default for rates: at most 0.02.")
    ] = None,
    seed: f.Seed = None,
    only: Annotated[f.Words, f.columns("Run these analyses alone.")] = None,
    skip: Annotated[f.Words, f.columns("Leave these analyses out.")] = None,
    title: Annotated[str | None, f.text("The report's title.")] = None,
    data: Annotated[Path | None, f.file("A table to use in place of the audit.toml's.")] = None,
    encoding: f.Encoding = None,
    delimiter: f.Delimiter = None,
    decimal: f.Decimal = None,
    day_first: f.DayFirst = None,
    sheet: f.Sheet = None,
    skip_rows: f.SkipRows = None,
    skip_footer: f.SkipFooter = None,
) -> None:
    """Audit a table, with every analysis that the inputs allow.

    For example: causalfair audit loans.csv --protected race --prediction approved --outcome repaid --covariates
    income,debt --out report.html
    """
    given_flags = dict(locals())
    answer = "false" if given_flags.pop("no_favourable") else favourable
    if answer is not None:
        check_choice("favourable", answer.lower(), _ANSWERS)
        given_flags["favourable"] = _ANSWERS[answer.lower()]
    _run(given_flags | {"impact_tables": {} if impact_tables else None})


def demo(
    name: Annotated[str, Argument(metavar="NAME", help=f"One of {', '.join(NAMES)}.")],
    out: f.Out = None,
    json: f.Json = None,
    min_group: f.MinGroup = None,
    fail_on: f.FailOn = None,
    criteria: f.Criteria = None,
) -> None:
    """Audit one of the bundled data sets."""
    _run(
        {
            "source": dataset_folder(name) / "audit.toml",
            "out": out,
            "json": json,
            "min_group": min_group,
            "fail_on": fail_on,
            "criteria": criteria,
        }
    )


def selection(
    source: Annotated[Path | None, Argument(metavar="[FILE]", help="A table, a graph or an audit.toml.")] = None,
    protected: f.Protected = None,
    graph: f.Graph = None,
    population_shares: f.Shares = None,
    known_probability: f.Known = None,
    deterministic: f.Deterministic = None,
    selected: f.Selected = None,
    covariates: f.Covariates = None,
    counts: f.Counts = None,
    weights: f.Weights = None,
    out: f.Out = None,
    json: f.Json = None,
    min_group: f.MinGroup = None,
    fail_on: f.FailOn = None,
    alpha: f.Alpha = None,
    seed: f.Seed = None,
    encoding: f.Encoding = None,
    delimiter: f.Delimiter = None,
    decimal: f.Decimal = None,
    day_first: f.DayFirst = None,
    sheet: f.Sheet = None,
    skip_rows: f.SkipRows = None,
    skip_footer: f.SkipFooter = None,
) -> None:
    """Ask whether selection into the data breaks counterfactual fairness."""
    given_flags = dict(locals())
    if source is not None and source.suffix.lower() in (".dag", ".dagitty", ".dot", ".gv", ".gml", ".bif"):
        given_flags |= {"source": None, "graph": str(source)}
    _run(given_flags | {"only": _SELECTION})


def _run(given: dict[str, Any]) -> None:
    from causalfair.analyses.matching.results import MatchedGaps
    from causalfair.auditing.running import audit as run_audit
    from causalfair.auditing.spec import Spec
    from causalfair.core.inference import Verdict
    from causalfair.inputs.files.writing import spreadsheet_csv, write_files
    from causalfair.inputs.graph.files import is_graph_file

    source, fail_on, criteria = given.pop("source"), given.pop("fail_on"), f.names(given.pop("criteria", None))
    out, json, pairs = outputs = [given.pop(key, None) for key in _OUTPUTS]
    if fail_on is not None or criteria:
        fail_on = (fail_on or "violated").lower().replace("-", "_")
        check_choice("fail_on", fail_on, [str(verdict) for verdict in Verdict][:3])
    has_spec = source is not None and source.suffix.lower() == ".toml"
    spec, keys = Spec.of(source if has_spec else {"data": source and str(source)}), f.keywords(given)
    for key in ("data", "graph"):
        # A flag's path starts from here, and the spec's from its own folder.
        if key in keys and (key == "data" or is_graph_file(keys[key])):
            keys[key] = str(Path(keys[key]).absolute() if has_spec else keys[key])
    tables = {name: {key: keys[key] for key in table if key in keys} for name, table in spec.tables.items()}
    spec = spec.updated(tables).updated(keys)
    parts = (spec.shared, *spec.tables.values())
    files = [part[key] for part in parts for key in ("data", "survey") if key in part]
    files += [part["graph"] for part in parts if is_graph_file(part.get("graph"))]
    f.check_outputs(outputs, [source, *map(spec.path, files)])

    result, contents = run_audit(spec), dict[Path, str | bytes]()
    failed = fail_on is not None and result.worst(criteria).rank <= Verdict(fail_on).rank
    if out is not None:
        contents[out] = result.to_html()
    if json is not None and str(json) != "-":
        contents[json] = result.to_json()
    if pairs is not None:
        matched = [each for each in result.results.values() if isinstance(each, MatchedGaps)]
        if not matched:
            raise DataError("--pairs needs a match. Name the columns to match on with covariates=.")
        contents[pairs] = spreadsheet_csv(matched[0].review())
    write_files(contents)
    if str(json) == "-":
        print(result.to_json(), end="")
    else:
        print(result)
        written = ", ".join(repr(str(path)) for path in contents)
        print(f"\nWrote {written}." if written else "\nFor plots and tables, add --out report.html.")
    if failed:
        raise GateFailed
