"""Progress of long work, shown on a terminal or in a notebook once it has lasted a moment."""

import sys
import time
from collections.abc import Iterable, Iterator

QUIET_SECONDS = 1.0


def track[Item](items: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """Yield the items, counting them on standard error. Logs and pipes get nothing."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    start, line = time.monotonic(), ""
    try:
        for done, item in enumerate(items):
            if watched and time.monotonic() - start > QUIET_SECONDS:
                line = f"{description}: {done:,} of {total:,}"
                print(f"\r{line}", end="", file=sys.stderr, flush=True)
            yield item
    finally:
        if line:
            print("\r" + " " * len(line), end="\r", file=sys.stderr, flush=True)
