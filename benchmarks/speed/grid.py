"""Running every case at every size, on every shape of table."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.speed import cases
from benchmarks.speed.measuring import Cost, command_cost, measure
from benchmarks.speed.tables import make

MOST_MEMORY = 5.0  # times the columns in use, which count as one of the five
_WARM_UP_ROWS = 1_000


def _costs(shape: str, rows: int, wanted: Callable[[str], bool]) -> Iterator[tuple[str, Cost, float]]:
    """Each case's cost, and the bytes of its input."""
    table = make(shape, rows)
    head, sizes = table.head(_WARM_UP_ROWS), table.memory_usage(deep=True)
    for name, (columns, work) in cases.analyses(table).items():
        if wanted(name):
            yield name, measure(partial(work, table), partial(work, head)), sizes[columns].sum()
    if shape == "tied":
        for (name, (work, size)), (warm_up, _) in zip(
            cases.others(table).items(), cases.others(head).values(), strict=True
        ):
            if wanted(name):
                yield name, measure(work, warm_up), size
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "table.csv"
        runs = {name: partial(measure, work) for name, work in cases.readers(file).items()}
        runs |= {name: partial(command_cost, words) for name, words in cases.commands(table, file).items()}
        for name in filter(wanted, runs):
            measure(partial(_write, table, file))
            yield name, runs[name](), np.nan


def _write(table: pd.DataFrame, file: Path) -> None:
    """Run in a process of its own, since DuckDB's threads do not survive a fork."""
    import duckdb

    if not file.exists():
        duckdb.connect().from_df(table.round(6)).write_csv(str(file))


def run(words: list[str], shapes: list[str], sizes: list[int]) -> bool:
    """Print every figure as it comes, and then a summary. Returns whether the memory target is met throughout."""
    import sklearn.ensemble  # noqa: F401  (once here, rather than in every forked process)

    warnings.simplefilter("ignore")
    records = []
    for shape in shapes:
        for rows in sizes:
            for name, cost, size in _costs(shape, rows, lambda name: not words or any(word in name for word in words)):
                times = 1 + cost.megabytes * 2**20 / size
                records.append((name, shape, rows, cost.seconds, cost.megabytes, times))
                held = "" if np.isnan(times) else f", {times:.1f} times its input"
                print(
                    f"{name}; {shape}; {rows:,} rows: {cost.seconds:.3g} s, {cost.megabytes:.0f} MB{held}", flush=True
                )
    figures = pd.DataFrame(records, columns=["work", "shape", "rows", "seconds", "megabytes", "times"])
    summarise(figures)
    return not (figures.query("rows >= 1_000_000")["times"] > MOST_MEMORY).any()


def summarise(figures: pd.DataFrame) -> None:
    """One row a case. The smaller sizes are given for its first table, and growth and memory for its worst."""
    shapes, (*smaller, largest) = list(figures["shape"].unique()), sorted(figures["rows"].unique())
    headings = ["Work", *(f"{rows:,} rows" for rows in smaller), *shapes, "Growth", "Memory"]
    print("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for name, own in sorted(figures.groupby("work"), key=lambda item: item[0].lower()):
        seconds = own.pivot(index="shape", columns="rows", values="seconds").reindex(shapes)
        times = [*seconds.dropna().iloc[0][smaller], *seconds[largest]]
        growth = f"{(seconds[largest] / seconds[smaller[-1]]).max():.1f}" if smaller else ""
        peak = own.query("rows == @largest")[["times", "megabytes"]].max()
        memory = f"{peak['megabytes']:,.0f} MB" if np.isnan(peak["times"]) else f"{peak['times']:.1f} times"
        cells = ["" if np.isnan(time) else f"{time:.2g}" if time < 10 else f"{time:.0f}" for time in times]
        print(f"| {name}", *cells, growth, f"{memory} |", sep=" | ")
