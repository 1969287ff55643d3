"""Run the calibration studies, and fail if one misses its mark.

Finished runs are kept, so an interrupted study resumes. They are dropped when the code changes.
"""

import argparse
import hashlib
import json
import math
import sys
import time
from itertools import takewhile
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.calibration.study import Cell, areas

HERE = Path(__file__).parent
STORE = HERE.parent / ".runs"


def all_cells(words: list[str]) -> dict[str, Cell]:
    """The cells of the areas among `words`, or of every area, whose name holds all the other words."""
    known = areas()
    others = [word for word in words if word not in known]
    chosen = [area for area in known if area in words] or known
    return {
        f"{area}: {cell.name}": cell
        for area in chosen
        for cell in known[area]
        if all(word in cell.name for word in others)
    }


def code_version() -> str:
    sources = sorted([*HERE.glob("*.py"), *(HERE.parents[1] / "causalfair").rglob("*.py")])
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]


def outcomes(
    name: str, cell: Cell, runs: int, folder: Path, jobs: int, seconds: float
) -> list[dict[str, float | None]]:
    store = folder / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.jsonl"
    done = [json.loads(line) for line in store.read_text().splitlines()] if store.exists() else []
    deadline = time.monotonic() + seconds
    seeds = takewhile(lambda _: time.monotonic() < deadline, range(len(done), runs))
    with store.open("a", buffering=1) as log:
        for events in Parallel(jobs, return_as="generator", batch_size=1)(map(delayed(cell.run), seeds)):
            done.append({event: None if value is None else float(value) for event, value in events.items()})
            log.write(json.dumps(done[-1]) + "\n")
    return done[:runs]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="areas to run, and words that each cell's name must hold")
    parser.add_argument("--routine", action="store_true", help="run only the ten-minute subset")
    parser.add_argument("--runs", type=int, help="at most this many runs a cell")
    parser.add_argument("--seconds", type=float, default=math.inf, help="add runs to each cell for this long at most")
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    options = parser.parse_args()
    folder = STORE / code_version()
    folder.mkdir(parents=True, exist_ok=True)
    passed = failed = 0
    print("| Cell | Event | Runs | Rate | Mark | Result | Seconds |\n|---|---|---|---|---|---|---|")
    for name, cell in all_cells(options.words).items():
        if options.routine and not cell.routine:
            continue
        start = time.monotonic()
        most = min(cell.runs, options.runs or cell.runs)
        runs = outcomes(name, cell, most, folder, options.jobs, options.seconds)
        for event, mark in cell.marks.items():
            values = [run[event] for run in runs if run[event] is not None]
            # An event that never applied, such as the coverage of a term that is always refused, meets no mark.
            met = mark.is_met(values) if values else None
            passed, failed = passed + (met is True), failed + (met is False)
            shown = mark.shown(sum(values) / len(values)) if values else "n/a"
            figures = [len(values), shown, mark, {True: "met", False: "MISSED", None: "never given"}[met]]
            print(f"| {name}", event, *figures, f"{time.monotonic() - start:.0f} |", sep=" | ", flush=True)
    print(f"\n{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
