"""The command that drafts an audit's spec."""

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


def picture_kind(path: Path) -> str:
    check_choice("the picture's ending", path.suffix.lower(), (".svg", ".png", ".pdf"))
    return path.suffix.lower()[1:]
