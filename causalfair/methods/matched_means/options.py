"""The choices that define a match."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

from causalfair.core.errors import DataError, check_choice
from causalfair.core.inference import check_flag
from causalfair.core.protocols import Caliper, Distance, Learner, Names, Target
from causalfair.inputs.tables import TableOptions

DISTANCES = ("auto", "exact", "mahalanobis", "standardized", "propensity")
TARGETS = ("focal", "reference", "all")


class MatchOptions(TableOptions, total=False):
    """`match`'s options, for the functions that pass them on."""

    exact: Names
    distance: Distance
    neighbours: int | Literal["auto"]
    replace: bool
    optimal: bool
    caliper: Caliper
    target: Target
    learner: Learner | None


@dataclass(frozen=True, kw_only=True)
class Rules:
    """A validated choice of covariates, distance and constraints."""

    covariates: tuple[str, ...] = ()
    exact: tuple[str, ...] = ()
    distance: str = "auto"
    neighbours: int | str = "auto"
    replace: bool = True
    optimal: bool = False
    caliper: Caliper = None
    target: str = "focal"
    learner: Learner | None = field(default=None, repr=False)
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("distance", self.distance, DISTANCES)
        check_choice("target", self.target, TARGETS)
        check_flag("replace", self.replace)
        if self.neighbours != "auto" and not (isinstance(self.neighbours, Integral) and int(self.neighbours) >= 1):
            raise DataError(f"neighbours={self.neighbours!r} must be 'auto' or a whole number, 1 or more.")
        if self.neighbours == "auto" and (self.distance != "auto" or not self.replace):
            object.__setattr__(self, "neighbours", 1)
        if self.optimal and self.replace:
            raise DataError("optimal=True is for matching without replacement. Pass replace=False too.")
        for width in self.widths.values() if isinstance(self.caliper, Mapping) else [self.caliper]:
            if width is not None and not (isinstance(width, Real) and 0 <= float(width) < math.inf):
                raise DataError(f"caliper={self.caliper!r} must be a number, 0 or more, or one for each column named.")
        for name in self.widths:
            check_choice("caliper", name, self.columns)
        object.__setattr__(self, "covariates", tuple(name for name in self.covariates if name not in self.exact))

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.exact, *self.covariates)

    @property
    def least_neighbours(self) -> int:
        return 1 if isinstance(self.neighbours, str) else self.neighbours

    @property
    def radius(self) -> float:
        """The greatest distance allowed."""
        return math.inf if self.caliper is None or isinstance(self.caliper, Mapping) else self.caliper

    @property
    def widths(self) -> Mapping[str, float]:
        """The greatest difference allowed in each column, in its own units."""
        return self.caliper if isinstance(self.caliper, Mapping) else {}

    def settings(self) -> dict[str, Any]:
        return vars(self) | {"learner": None if self.learner is None else repr(self.learner)}
