"""Time and peak memory of one piece of work, in a process of its own."""

import ctypes
import multiprocessing
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

COMMAND = [sys.executable, "-m", "causalfair"]
_SHORT_SECONDS = 2.0
# Prints the peak as the process ends. The parent's own accounting would include what the child inherited.
_REPORTING = (
    "import atexit, runpy, sys; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr)); "
    "runpy.run_module('causalfair', run_name='__main__')"
)
Row = tuple[str, float, float, float]
"""The work, our seconds, the other's seconds, and the least that theirs over ours should be."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    value: Any = None


def _megabytes(field: str, status: str | None = None) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", status or Path("/proc/self/status").read_text())[1]) / 1024


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


def measure(work: Callable[[], Any], warm_up: Callable[[], Any] | None = None) -> Cost:
    """The memory is what the work adds to the process. Short work is run three times, and the least time counts."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def child() -> None:
        if warm_up is not None:
            warm_up()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _megabytes("VmRSS")
        seconds, value = _timed(work)
        added, value = _megabytes("VmHWM") - before, value if isinstance(value, float | list) else None
        again = [_timed(work)[0] for _ in range(2 * (seconds < _SHORT_SECONDS))]
        sender.send(Cost(min([seconds, *again]), added, value))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    finally:
        process.join()


def ours(work: Callable[[pd.DataFrame], Any], table: pd.DataFrame) -> float:
    return measure(partial(work, table), partial(work, table.head(3_000))).seconds


def process_seconds(words: Sequence[Any], repeats: int = 5) -> float:
    command = list(map(str, words))
    return min(_timed(lambda: subprocess.run(command, check=True, capture_output=True))[0] for _ in range(repeats))


def command_cost(words: Sequence[Any]) -> Cost:
    """The whole process of one command, imports included."""
    command = [sys.executable, "-c", _REPORTING, *map(str, words)]
    seconds, done = _timed(lambda: subprocess.run(command, capture_output=True, text=True))
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(seconds, _megabytes("VmHWM", done.stderr))
