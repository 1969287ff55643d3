"""The commands that run an audit."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from causalfair.cli import flags as f
from causalfair.cli.status import GateFailed
from causalfair.core.errors import DataError, check_choice
from causalfair.core.keywords import FILE, KEYWORDS, SELECTION, Form
from causalfair.inputs.datasets import NAMES, dataset_folder

if TYPE_CHECKING:
    from causalfair.auditing.spec import Spec

_ANSWERS = {"true": True, "yes": True, "false": False, "no": False}
_GRAPH_ENDINGS = (".dag", ".dagitty", ".dot", ".gv", ".gml", ".bif")
# Every key at the top of a spec has a flag, unless text cannot spell its value, or the command spells it itself.
_AUDIT_KEYWORDS = [
    key
    for key, keyword in KEYWORDS.items()
    if keyword.at_top and keyword.form not in (Form.OBJECT, Form.SENTENCES) and key not in ("data", "favourable")
]


@f.with_keywords(*_AUDIT_KEYWORDS)
def audit(
    source: Annotated[Path, Argument(metavar="FILE", help="A table, a folder of Parquet files, or an audit.toml.")],
    out: f.Out = None,
    json: f.Json = None,
    tables: f.Tables = None,
    pairs: Annotated[Path | None, f.file("Write the matched pairs as CSV, for review of their files.")] = None,
    remedy: Annotated[Path | None, f.file("Write who is underpaid, and the raises that close the gap, as CSV.")] = None,
    budget: Annotated[float | None, f.number("The most that --remedy may cost. Default: what closes the gap.")] = None,
    fail_on: f.FailOn = None,
    criteria: f.Criteria = None,
    impact_tables: Annotated[bool, Option("--impact-tables", help="Add the tables of Local Law 144.")] = False,
    favourable: Annotated[str | None, f.text(KEYWORDS["favourable"].summary, "true|false")] = None,
    no_favourable: Annotated[bool, Option("--no-favourable", help="The same as --favourable false.")] = False,
    data: Annotated[Path | None, f.file("A table to use in place of the audit.toml's.")] = None,
    **flags: Any,
) -> None:
    """Audit a table, with every analysis that the inputs allow.

    For example: causalfair audit loans.csv --protected race --prediction approved --outcome repaid --covariates
    income,debt --out report.html
    """
    answer = "false" if no_favourable else favourable
    if answer is not None:
        check_choice("favourable", answer.lower(), _ANSWERS)
        flags["favourable"] = _ANSWERS[answer.lower()]
    flags |= {"data": data, "impact_tables": {} if impact_tables else None}
    if remedy is not None:
        flags["adjusted_gap"] = {}
    elif budget is not None:
        raise DataError("--budget limits the raises of --remedy. Name a file for them, as in --remedy raises.csv.")
    _run(
        source,
        flags,
        out=out,
        json=json,
        tables=tables,
        pairs=pairs,
        remedy=remedy,
        budget=budget,
        fail_on=fail_on,
        criteria=criteria,
    )


@f.with_keywords("min_group")
def demo(
    name: Annotated[str, Argument(metavar="NAME", help=f"One of {', '.join(NAMES)}.")],
    out: f.Out = None,
    json: f.Json = None,
    tables: f.Tables = None,
    fail_on: f.FailOn = None,
    criteria: f.Criteria = None,
    **flags: Any,
) -> None:
    """Audit one of the bundled data sets."""
    _run(
        dataset_folder(name) / "audit.toml",
        flags,
        out=out,
        json=json,
        tables=tables,
        fail_on=fail_on,
        criteria=criteria,
    )


@f.with_keywords(
    "protected", "graph", *SELECTION, "covariates", "counts", "weights", "min_group", "alpha", "seed", *FILE
)
def selection(
    source: Annotated[Path | None, Argument(metavar="[FILE]", help="A table, a graph or an audit.toml.")] = None,
    out: f.Out = None,
    json: f.Json = None,
    fail_on: f.FailOn = None,
    **flags: Any,
) -> None:
    """Ask whether selection into the data breaks counterfactual fairness."""
    from causalfair.analyses.declaration import Topic, audited_analyses

    if source is not None and source.suffix.lower() in _GRAPH_ENDINGS:
        flags["graph"] = str(source)
        source = None
    flags["only"] = [name for name, (analysis, _) in audited_analyses().items() if analysis.topic == Topic.SELECTION]
    _run(source, flags, out=out, json=json, fail_on=fail_on)


def _run(
    source: Path | None,
    flags: dict[str, Any],
    *,
    out: Path | None,
    json: Path | None,
    fail_on: str | None,
    tables: Path | None = None,
    pairs: Path | None = None,
    remedy: Path | None = None,
    budget: float | None = None,
    criteria: f.Words = None,
) -> None:
    from causalfair.auditing.running import run_audit
    from causalfair.cli.people import pairs_file, remedy_file
    from causalfair.core.inference import Verdict
    from causalfair.inputs.files.writing import write_files

    if fail_on is not None or criteria:
        fail_on = (fail_on or "violated").lower().replace("-", "_")
        check_choice("fail_on", fail_on, [str(verdict) for verdict in Verdict if verdict != Verdict.SATISFIED])
    if tables is not None:
        check_choice("the ending of --tables", tables.suffix.lower(), [".xlsx"])
    spec = _spec(source, f.keywords(flags))
    f.check_outputs([out, json, tables, pairs, remedy], [source, *spec.files()])

    result = run_audit(spec)
    failed = fail_on is not None and result.worst(f.names(criteria)).rank <= Verdict(fail_on).rank
    contents: dict[Path, str | bytes] = {}
    if out is not None:
        contents[out] = result.to_html()
    if json is not None and str(json) != "-":
        contents[json] = result.to_json()
    if tables is not None:
        contents[tables] = result.to_excel()
    if pairs is not None:
        contents[pairs] = pairs_file(result)
    closing = []
    if remedy is not None:
        contents[remedy], cost = remedy_file(result, budget)
        closing.append(cost)
    write_files(contents)
    if str(json) == "-":
        print(result.to_json(), end="")
    else:
        print(result)
        written = ", ".join(repr(str(path)) for path in contents)
        closing.append(f"Wrote {written}." if written else "For plots and tables, add --out report.html.")
        print("", *closing, sep="\n")
    if failed:
        raise GateFailed


def _spec(source: Path | None, keys: dict[str, Any]) -> Spec:
    """The spec in a file, or that of a table, with the flags in place of its keys: in its tables too."""
    from causalfair.auditing.spec import Spec, is_file

    has_spec = source is not None and source.suffix.lower() == ".toml"
    spec = Spec.of(source if has_spec else {"data": source and str(source)})
    for key, value in keys.items():
        if key in KEYWORDS and is_file(value, KEYWORDS[key].form):
            # A flag's path starts from here, and the spec's from its own folder.
            keys[key] = str(Path(value).absolute() if has_spec else value)
    tables = {name: {key: keys[key] for key in table if key in keys} for name, table in spec.tables.items()}
    return spec.updated(tables).updated(keys)
