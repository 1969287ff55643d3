"""How the program ends. A CI job reads status 1 as a failed fairness gate, so nothing else may give it."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

from causalfair.core.errors import CausalFairError, raise_interrupt
from causalfair.core.escaping import printable

DONE, GATE_FAILED, BAD_INPUT, UNFORESEEN, INTERRUPTED = 0, 1, 2, 3, 130


class GateFailed(Exception):
    """The audit ran, and met --fail-on."""


def exit_status(command: Callable[[], object], reworded: Callable[[str], str]) -> int:
    """Run a command, and say on standard error why it failed. `reworded` adapts the package's messages."""
    try:
        return _finished(command)
    except CausalFairError as error:
        return _failed(reworded(str(error)))
    except MemoryError:
        return _failed("There is not enough memory. Use fewer columns, or draw a sample with --sample.")
    except OSError as error:
        _drop_unwritten_output()
        return _failed(f"Cannot write {error.filename or 'the output'}: {error.strerror or error}.")
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        with suppress(OSError):
            traceback.print_exc()
        return _failed("This is a fault in causalfair, and no verdict on the data. Please report it.", UNFORESEEN)


def _finished(command: Callable[[], object]) -> int:
    status = DONE
    try:
        command()
    except GateFailed:
        status = GATE_FAILED
    except SystemExit as ending:
        if ending.code == GATE_FAILED:
            # typer ends so on a closed pipe or an abort. The cause says what really happened.
            raise_interrupt(ending)
            raise ending.__context__ or RuntimeError("The command gave up.") from None
        status = int(ending.code or DONE)
    except Exception as error:
        raise_interrupt(error)
        raise
    if sys.stdout is not None:
        sys.stdout.flush()  # so that a full disk shows now
    return status


def _drop_unwritten_output() -> None:
    """Python flushes once more as it exits, and a second failure would change the status."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _failed(message: str, status: int = BAD_INPUT) -> int:
    with suppress(OSError):
        print(f"Error: {printable(message)}", file=sys.stderr)
    return status
