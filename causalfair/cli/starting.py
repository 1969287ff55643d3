"""The commands that come before an audit: drafting its spec, and reading its graph."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from causalfair.cli import flags as f
from causalfair.core.errors import DataError, check_choice
from causalfair.core.escaping import printable
from causalfair.core.keywords import FILE


@f.with_keywords(
    "protected", "prediction", "outcome", "positive", "reference", "covariates", "stages", "by", "bands", "id", *FILE
)
def init(
    data: Annotated[Path, Argument(metavar="DATA", help="The table to be audited.")],
    out: Annotated[Path, f.file("Where to write. Default audit.toml; never replaced.")] = Path("audit.toml"),
    purpose: Annotated[
        str | None, Option("--for", metavar="pay|lending|hiring", help="Draft what this kind of review needs.")
    ] = None,
    **flags: Any,
) -> None:
    """Write a commented audit.toml from a file's columns."""
    from causalfair.auditing.draft import draft_spec
    from causalfair.inputs.files.writing import write_files

    if out.exists():
        raise DataError(f"{str(out)!r} already exists. Remove it, or name another file with --out.")
    write_files({out: draft_spec(data, out.parent, f.keywords(flags), purpose)})
    print(printable(f"Wrote {out}. Name the columns' roles in it, then run: causalfair audit {out}"))


def graph(
    source: Annotated[
        str, Argument(metavar="FILE", help="Dagitty text, DOT, GML, BIF or edges; or a graph written out.")
    ],
    protected: Annotated[f.Words, f.columns("The protected node. Default: the one marked as exposure.")] = None,
    outcome: Annotated[str | None, f.text("The outcome's node. Default: the one marked.", "NODE")] = None,
    out: Annotated[Path | None, f.file("Draw the graph as .svg, .png or .pdf.")] = None,
    limit: Annotated[int, f.number("The most items in each list. Default 20.")] = 20,
) -> None:
    """Print what a causal graph implies, and draw it."""
    from causalfair.inputs.graph import CausalGraph
    from causalfair.inputs.graph.description import describe_graph
    from causalfair.inputs.graph.files import is_graph_file

    f.check_outputs([out], [source] if is_graph_file(source) else [])
    model, exposure = CausalGraph(Path(source) if is_graph_file(source) else source), f.names(protected) or None
    text = describe_graph(model, exposure=exposure, outcome=outcome, limit=limit)
    if out is not None:
        from causalfair.core.plotting import image
        from causalfair.inputs.files.writing import write_files

        write_files({out: image(lambda ax: model.plot(ax, exposure), picture_kind(out))})
    print("\n".join(map(printable, text.split("\n"))))


def picture_kind(path: Path) -> str:
    check_choice("the picture's ending", path.suffix.lower(), (".svg", ".png", ".pdf"))
    return path.suffix.lower()[1:]
