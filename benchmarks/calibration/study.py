"""What a calibration study is. Each area beside this module lists its own in `CELLS`."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.calibration.worlds import SHAPES, SOURCES

RUNS = 200
LEVEL = 0.001
SIZES = ((400, 0.1), (2_000, 0.3), (20_000, 0.3))  # rows, and the focal share


@dataclass(frozen=True)
class Mark:
    """The rate at which an event should happen: at least `nominal`, or at most."""

    nominal: float
    at_least: bool

    def is_met(self, outcomes: Sequence[float]) -> bool:
        """False when a one-sided binomial test rejects the nominal rate."""
        alternative = "less" if self.at_least else "greater"
        return bool(stats.binomtest(round(sum(outcomes)), len(outcomes), self.nominal, alternative).pvalue >= LEVEL)

    def shown(self, value: float) -> str:
        return f"{value:.1%}"

    def __str__(self) -> str:
        return f"{'at least' if self.at_least else 'at most'} {self.nominal:.0%}"


@dataclass(frozen=True)
class Ceiling:
    """A figure, such as a ratio of widths, whose mean over the runs must not pass `most`."""

    most: float
    is_rate: bool = False  # a difference of two rates is tested as the marks are, since 200 runs leave it noisy
    at_least = False

    def is_met(self, outcomes: Sequence[float]) -> bool:
        chance = stats.norm.isf(LEVEL) * stats.sem(outcomes) if self.is_rate and len(outcomes) > 1 else 0.0
        return bool(np.mean(outcomes) <= self.most + chance)

    def shown(self, value: float) -> str:
        return f"{value:.3f}"

    def __str__(self) -> str:
        return f"at most {self.most:g}"


COVERAGE = Mark(0.95, at_least=True)
FALSE_ALARM = Mark(0.05, at_least=False)
POWER = Mark(0.90, at_least=True)
SEED_SPREAD = Ceiling(0.2)  # standard errors
# `violated` at a true gap of zero, `satisfied` at twice the tolerance, and an interval that holds the truth.
HONESTY = {"accused": FALSE_ALARM, "cleared": FALSE_ALARM, "covered": COVERAGE}


@dataclass(frozen=True)
class Cell:
    """One setting.

    `run(seed)` draws one data set, analyses it, and gives the outcome of each event in `marks`, or None where the
    event does not apply. `routine` cells make up the ten-minute subset. A cell that crosses a public `function` with
    a hard `shape` names both.
    """

    name: str
    run: Callable[[int], Mapping[str, float | None]]
    marks: Mapping[str, Mark | Ceiling]
    runs: int = RUNS
    routine: bool = False
    function: str = ""
    shape: str = ""


def crossed(function, run, marks=HONESTY, runs=RUNS):
    """A cell for each hard shape on each source of covariates. `run` takes the source, the shape and the seed."""
    return [
        Cell(
            f"{function}, {shape}, {source}",
            partial(run, source, shape),
            marks,
            runs,
            routine=source == "real" and shape in ("many labels", "tiny group"),
            function=function,
            shape=shape,
        )
        for shape in SHAPES
        for source in SOURCES
    ]


def areas() -> dict[str, list[Cell]]:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
    modules = {name: import_module(f"benchmarks.calibration.{name}") for name in names}
    return {name: module.CELLS for name, module in modules.items() if hasattr(module, "CELLS")}


def says(verdict, result, *criteria):
    """Whether any of these criteria, by default any at all, has the verdict."""
    return any(result.verdicts[criterion] == verdict for criterion in criteria or result.verdicts)


def covers(result, term, truth):
    """Whether a term's interval holds the truth. A term that was refused does not."""
    found = result.tidy().set_index("term").loc[term]
    return bool(found["ci_low"] <= truth <= found["ci_high"])


def covers_if_given(result, term, truth):
    """As `covers`, but None for a term that was refused, as on a hard shape it may rightly be."""
    found = result.tidy().set_index("term").loc[term]
    return None if np.isnan(found["estimate"]) else bool(found["ci_low"] <= truth <= found["ci_high"])


def seed_spread(analyse, term, seeds=6):
    """The spread of a term's estimate over the seeds that `analyse` takes, in standard errors."""
    rows = [analyse(seed).tidy().set_index("term").loc[term] for seed in range(seeds)]
    error = np.mean([row["std_error"] for row in rows])
    return float(np.std([row["estimate"] for row in rows], ddof=1) / error) if error > 0 else None
