"""Time every public function and command, and the peers beside them. Linux only; run it on a quiet machine."""

import argparse
import os
import platform
import sys

from benchmarks.speed import discovery, grid, repair, targets
from benchmarks.speed.tables import SHAPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["targets", "grid", "discovery", "repair"], help="run only this")
    parser.add_argument("words", nargs="*", help="run only the cases whose name holds one of these")
    parser.add_argument("--shapes", nargs="*", default=list(SHAPES), choices=SHAPES)
    parser.add_argument("--rows", nargs="*", type=int, default=[1_000, 100_000, 1_000_000])
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    fast = options.part not in (None, "targets") or targets.run(options.words)
    small = options.part not in (None, "grid") or grid.run(options.words, options.shapes, options.rows)
    right = options.part not in (None, "discovery") or discovery.run(options.words)
    accurate = options.part not in (None, "repair") or repair.run()
    sys.exit(None if fast and small and right and accurate else "A target was missed.")


if __name__ == "__main__":
    main()
