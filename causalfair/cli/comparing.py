"""The command that compares two audits."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from causalfair.cli import flags as f


def compare(
    earlier: Annotated[Path, Argument(metavar="EARLIER", help="The JSON of an earlier audit, as --json writes it.")],
    later: Annotated[Path, Argument(metavar="LATER", help="The JSON of a later one.")],
    json: f.Json = None,
) -> None:
    """Show each figure's change from one audit to another, and the verdicts that moved."""
    from causalfair.auditing.comparison import compare_audits
    from causalfair.auditing.outcome import result_json
    from causalfair.inputs.files.writing import write_files

    f.check_outputs([json], [earlier, later])
    result = compare_audits(earlier, later)
    if str(json) == "-":
        print(result_json(result), end="")
        return
    if json is not None:
        write_files({json: result_json(result)})
    print(result)
