"""What a calibration study is. Each module beside this one lists its own in `CELLS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from scipy import stats

RUNS = 200
LEVEL = 0.001
SIZES = ((400, 0.1), (2_000, 0.3), (20_000, 0.3))  # rows, and the focal share


@dataclass(frozen=True)
class Mark:
    """The rate at which an event should happen: at least `nominal`, or at most."""

    nominal: float
    at_least: bool

    def is_met(self, events: int, runs: int) -> bool:
        """False when a one-sided binomial test rejects the nominal rate."""
        alternative = "less" if self.at_least else "greater"
        return bool(stats.binomtest(events, runs, self.nominal, alternative).pvalue >= LEVEL)

    def __str__(self) -> str:
        return f"{'at least' if self.at_least else 'at most'} {self.nominal:.0%}"


COVERAGE = Mark(0.95, at_least=True)
FALSE_ALARM = Mark(0.05, at_least=False)
POWER = Mark(0.90, at_least=True)


@dataclass(frozen=True)
class Cell:
    """One simulated setting.

    `run(seed)` draws one data set, analyses it, and says of each event in `marks` whether it happened.
    `routine` cells make up the ten-minute subset.
    """

    name: str
    run: Callable[[int], Mapping[str, bool]]
    marks: Mapping[str, Mark]
    runs: int = RUNS
    routine: bool = False


def covers(result, term, truth):
    """Whether a term's interval holds the truth. A term that was refused does not."""
    found = result.tidy().set_index("term").loc[term]
    return bool(found["ci_low"] <= truth <= found["ci_high"])
