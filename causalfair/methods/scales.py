"""The scale on which a number is audited, and what a percent means on it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.errors import DataError, check_choice
from causalfair.core.inference import Estimate, Sample, Unit, column_tolerance
from causalfair.core.inference.tolerances import LOGARITHM, level_tolerance, log_tolerance
from causalfair.core.protocols import Scale
from causalfair.core.wording import count_of, label_text

_OTHER_BASE = re.compile(r"log_?(2|10)(?!\d)", re.IGNORECASE)
_LARGEST_LOGARITHM = math.log(1e50)  # of the largest number that a column may hold


@dataclass(frozen=True, eq=False)
class Scaled:
    """A column under audit. Its `values` are natural logarithms unless the `scale` is linear.

    `no_percent` says why a percent of its mean would mean nothing, and is empty if it would not.
    """

    name: str
    values: FloatArray
    scale: Scale
    is_rate: bool
    no_percent: str

    @classmethod
    def of(cls, sample: Sample, values: FloatArray, name: str, scale: Scale, *, is_rate: bool) -> Scaled:
        check_choice("scale", scale, get_args(Scale.__value__))
        if scale == "linear":
            return cls(name, values, scale, is_rate, _why_no_percent(values, name))
        if is_rate:
            raise DataError(f"scale={scale!r} is for amounts, and column {name!r} is yes or no. Leave it out.")
        if scale == "logged":
            if _OTHER_BASE.search(str(name)) or (np.abs(values) > _LARGEST_LOGARITHM).any():
                raise DataError(
                    f"scale='logged' takes natural logarithms, which column {name!r} does not seem to hold. Give the "
                    "amounts themselves, with scale='log'."
                )
            return cls(name, values, scale, False, "")
        if people := sample.people(values <= 0):
            raise DataError(
                f"scale='log' needs amounts above 0, and column {name!r} is 0 or less in {count_of(people, 'row')}. If "
                f"0 stands for unknown, pass missing={{{name!r}: [0]}}. Otherwise leave out those rows, or the scale."
            )
        return cls(name, np.log(values), scale, False, "")

    @property
    def is_log(self) -> bool:
        return self.scale != "linear"

    @property
    def shown_name(self) -> str:
        """What a gap is a gap in."""
        return f"log {self.name}" if self.scale == "log" else self.name

    def take(self, cells: IntArray | slice) -> Scaled:
        return replace(self, values=self.values[cells])

    def tolerance(self, tolerance: float | None, sample: Sample, where: BoolArray) -> float:
        """The user's tolerance, or else the default for the cells `where`."""
        if self.is_log:
            return log_tolerance(tolerance, sample, self.values, where)
        return column_tolerance(tolerance, sample, self.values, where, is_rate=self.is_rate, name=self.name)

    def stratum_tolerance(self, overall: float, sample: Sample, where: BoolArray) -> float:
        """The default in one stratum. What is tolerable on the whole payroll may be 10% in its lowest grade."""
        if self.is_rate:
            return self.tolerance(None, sample, where)
        return overall if self.is_log else min(overall, level_tolerance(sample, self.values, where))

    def with_percents(self, estimates: Iterable[Estimate]) -> list[Estimate]:
        """The estimates, with each `<term>_percent` as this scale has it. It takes them as percents of a mean."""
        rows = list(estimates)
        gaps = {(f"{row.term}_percent", row.group): row for row in rows}
        return [self._percent(gaps[row.term, row.group], row) if (row.term, row.group) in gaps else row for row in rows]

    def _percent(self, gap: Estimate, of_mean: Estimate) -> Estimate:
        if self.is_log:
            return exponentiated(gap, of_mean.term, Unit.PERCENT)
        return Estimate.undefined(of_mean.term, gap.group, self.no_percent) if self.no_percent else of_mean

    def in_percent(self, estimates: Iterable[Estimate], term: str) -> list[str]:
        """On logarithms, a sentence for each group that gives the gap `term` as a percent."""
        return [
            f"For {label_text(row.group)}, the gap in {self.shown_name} comes to {row.value:+.1f}%."
            for row in estimates
            if self.is_log and row.term == f"{term}_percent" and row.defined
        ]


def before_and_after(estimates: Iterable[Estimate], column: str, step: str) -> list[str]:
    """A sentence for each group that has both `raw_gap_percent` and `gap_percent`."""
    found = {(estimate.term, estimate.group): estimate for estimate in estimates if estimate.defined}
    return [
        f"For {label_text(group)}, the gap in {column} is {found['raw_gap_percent', group].value:+.1f}% before "
        f"{step} and {percent.value:+.1f}% after."
        for (term, group), percent in found.items()
        if term == "gap_percent" and ("raw_gap_percent", group) in found
    ]


def exponentiated(gap: Estimate, term: str, unit: Unit) -> Estimate:
    """A gap in logarithms as a ratio, or as a percent: 100(exp(gap) - 1). It keeps the gap's test."""
    if not gap.defined:
        return replace(gap, term=term)
    factor = 100.0 if unit == Unit.PERCENT else 1.0

    def raised(logarithm: float) -> float:
        with np.errstate(over="ignore"):
            return float(100 * np.expm1(logarithm) if unit == Unit.PERCENT else np.exp(logarithm))

    def limits(alpha: float) -> tuple[float, float]:
        low, high = gap.interval(alpha)
        return raised(low), raised(high)

    error = factor * math.exp(gap.value) * gap.std_error
    return replace(gap, term=term, value=raised(gap.value), std_error=error, limits=limits, test=gap.p_value, unit=unit)


def _why_no_percent(values: FloatArray, name: str) -> str:
    if LOGARITHM.search(str(name)):
        return "the column is named like a logarithm: if it is one, pass scale='logged'"
    return "the column has negative values" if (values < 0).any() else ""
