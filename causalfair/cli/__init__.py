"""The command line. Each command imports the analyses only when it runs, so that `--help` is instant."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import causalfair
from causalfair.cli import allocating, audits, comparing, graphs, starting
from causalfair.cli.flags import in_flags
from causalfair.cli.status import exit_status

COMMANDS = (
    audits.audit,
    audits.demo,
    starting.init,
    comparing.compare,
    graphs.graph,
    audits.selection,
    allocating.allocate,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in COMMANDS:
    app.command(no_args_is_help=True)(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"causalfair {causalfair.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find out whether a decision system is unfair because of a protected attribute.

    Start with: causalfair demo compas --out report.html
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 0; 1 when --fail-on is met; 2 on bad input or failed output; 3 on a fault; 130 on an interrupt."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    has_spec = any(word.lower().endswith(".toml") for word in words)
    sys.exit(exit_status(lambda: app(words, prog_name="causalfair"), str if has_spec else in_flags))
