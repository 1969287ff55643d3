"""One estimated term, which can give its interval at any level."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from scipy import special

from causalfair.core.protocols import Label


class Unit(StrEnum):
    """What an estimate is measured in."""

    OWN = "own"  # the audited column's units, or none
    SHARE = "share"  # a rate from 0 to 1, which is shown in percent
    POINTS = "points"  # a difference of two rates, which is shown in percentage points
    PERCENT = "percent"  # of the reference group's figure; already times 100
    RATIO = "ratio"

    @classmethod
    def of_gap(cls, is_rate: bool) -> Unit:
        """The unit of a difference between two groups."""
        return cls.POINTS if is_rate else cls.OWN


@dataclass(frozen=True)
class Estimate:
    """A row of a result's table.

    The interval is Student's on `df` degrees of freedom, widened on both sides by `bias` (a bound on what the
    estimator may have left uncorrected) and cut to `bounds`. Pass `limits`, a function from alpha to an
    interval, for any other construction; the p-value is then `test`, or missing.

    Two things bear on the verdict alone. `leeway` is how far the people who were `left_out` could move the value,
    which can stand in the way of a pass. An `objection` says why the value supports no verdict at all.
    `people` is the number that it rests on, from which follows how many would settle an open question.
    """

    term: str
    group: Label
    value: float
    std_error: float = math.nan
    df: float = math.inf
    bias: float = 0.0
    bounds: tuple[float, float] = (-math.inf, math.inf)
    limits: Callable[[float], tuple[float, float]] | None = None
    test: float | None = None
    note: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict)
    leeway: float = 0.0
    left_out: tuple[str, ...] = ()
    objection: str = ""
    people: int = 0
    unit: Unit = Unit.OWN

    @classmethod
    def undefined(cls, term: str, group: Label, reason: str, **extra: Any) -> Self:
        """A term that the data cannot give."""
        return cls(term, group, math.nan, note=reason, extra=extra)

    @classmethod
    def exact(cls, term: str, group: Label, value: float, **extra: Any) -> Self:
        """A term that has no sampling error."""
        return cls(term, group, value, 0.0, extra=extra)

    def in_unit(self, unit: Unit) -> Self:
        """The same estimate, marked as measured in this unit."""
        return replace(self, unit=unit)

    def with_leeway(self, leeway: float, left_out: str) -> Self:
        """The same estimate, which further people who were left out could move by this much."""
        if not leeway > 0:
            return self
        return replace(self, leeway=self.leeway + leeway, left_out=(*self.left_out, left_out))

    @property
    def defined(self) -> bool:
        """Whether the data gave a value."""
        return not math.isnan(self.value)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Limits that cover the true value with probability 1 - alpha."""
        if not self.defined:
            return math.nan, math.nan
        if self.limits is not None:
            return self.limits(alpha)
        if math.isnan(self.std_error):
            return self.bounds
        reach = -float(special.stdtrit(self.df, alpha / 2)) * self.std_error + self.bias
        return max(self.value - reach, self.bounds[0]), min(self.value + reach, self.bounds[1])

    @property
    def p_value(self) -> float:
        """Two-sided, against a true value of zero. Missing where nothing was sampled."""
        if self.test is not None:
            return self.test
        if self.limits is not None or not self.defined or not self.std_error > 0:
            return math.nan
        return 2 * float(special.stdtr(self.df, -max(abs(self.value) - self.bias, 0) / self.std_error))
