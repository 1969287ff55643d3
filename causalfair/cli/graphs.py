"""The command that reads, discovers or repairs a graph."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from causalfair.cli import flags as f
from causalfair.cli.starting import picture_kind
from causalfair.core.errors import DataError
from causalfair.core.escaping import printable
from causalfair.core.keywords import FILE, TABLE, refuse_keywords

if TYPE_CHECKING:
    from causalfair.inputs.graph import CausalGraph


@f.with_keywords("ignore", *TABLE, "alpha", "seed", *FILE)
def graph(
    source: Annotated[
        str,
        Argument(metavar="FILE", help="A graph's file, or a graph written out. With --tiers or --repair, a table."),
    ],
    tiers: Annotated[f.Words, f.text("Discover a graph within these tiers, earliest first.", "'A,B; C,D; E'")] = None,
    repair: Annotated[str | None, f.file("Add to this graph the arrows that the table calls for.")] = None,
    tolerance: Annotated[float | None, f.number("The largest correlation that needs no arrow. Default 0.05.")] = None,
    protected: Annotated[f.Words, f.columns("The protected node. Default: the one marked as exposure.")] = None,
    outcome: Annotated[str | None, f.text("The outcome's node. Default: the one marked.", "NODE")] = None,
    out: Annotated[Path | None, f.file("Draw the graph as .svg, .png or .pdf.")] = None,
    save: Annotated[Path | None, f.file("Write the new graph here. Default discovered.dag or repaired.dag.")] = None,
    limit: Annotated[int, f.number("The most items in each list. Default 20.")] = 20,
    **flags: Any,
) -> None:
    """Print what a causal graph implies, and draw it; or find one from a table.

    For example: causalfair graph people.csv --tiers 'age,sex; degree,job; pay'
    """
    from causalfair.core.plotting import image
    from causalfair.inputs.files.writing import write_files
    from causalfair.inputs.graph.description import describe_graph
    from causalfair.inputs.graph.files import is_graph_file

    keys = f.keywords(flags | {"tolerance": tolerance})
    exposure, kind = f.names(protected) or None, picture_kind(out) if out else "svg"
    f.check_outputs([out, save], [each for each in (source, repair) if is_graph_file(each)])
    if not tiers and repair is None:
        refuse_keywords(keys, "it is for a table, with --tiers or --repair")
        if save is not None:
            raise DataError("--save writes the graph that --tiers or --repair finds. To draw this one, use --out.")
        model = _read(source)
        text = describe_graph(model, exposure=exposure, outcome=outcome, limit=limit)
        if out is not None:
            write_files({out: image(lambda ax: model.plot(ax, exposure), kind)})
    else:
        stem = "discovered" if repair is None else "repaired"
        save = save or _unused(Path(f"{stem}.dag"), "--save")
        out = out or _unused(save.with_suffix(".svg"), "--out")
        f.check_outputs([out, save], [])
        lists = [f.names([tier]) for word in tiers for tier in word.split(";")] if tiers else None
        found = _search(source, lists, repair, keys if repair is None else keys | {"protected": exposure})
        text = str(found)
        if exposure or outcome:
            text += "\n\n" + describe_graph(found.graph, exposure=exposure, outcome=outcome, limit=limit)
        write_files({save: found.graph.to_dagitty(), out: image(found.plot, kind)})
        text += f"\n\nWrote {str(save)!r} and {str(out)!r}. Read the graph over, then audit with --graph {save}"
    print("\n".join(map(printable, text.split("\n"))))


def _read(source: str) -> CausalGraph:
    from causalfair.inputs.graph import CausalGraph
    from causalfair.inputs.graph.files import is_graph_file

    return CausalGraph(Path(source) if is_graph_file(source) else source)


def _search(source: str, tiers: list[list[str]] | None, repair: str | None, keys: dict[str, Any]) -> Any:
    from causalfair.inputs.files.reading import read_table
    from causalfair.workflows.graphs.discovery import discover_graph
    from causalfair.workflows.graphs.repair import repair_graph

    given = None if repair is None else _read(repair)
    data = read_table(source, **{key: value for key, value in keys.items() if key in FILE})
    options = {key: value for key, value in keys.items() if key not in FILE}
    if given is None:
        return discover_graph(data, tiers, **options)
    refuse_keywords({"ignore": options.get("ignore")}, "a repair reads only the graph's nodes")
    return repair_graph(data, given, tiers, **options)


def _unused(path: Path, flag: str) -> Path:
    """A file that the user did not name is never replaced, since they may have edited it."""
    if path.exists():
        raise DataError(f"{str(path)!r} already exists. Remove it, or name the file to write with {flag}.")
    return path
