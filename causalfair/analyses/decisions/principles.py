"""Principles of distributive justice, and ways to combine them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from causalfair.analyses.decisions.gini import Equaliser
from causalfair.analyses.decisions.pool import Pool
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, check_choice
from causalfair.core.wording import joined
from causalfair.inputs.tables import rank_rows

Quotas = Sequence[tuple[BoolArray, int]]


class Principle(ABC):
    """A rule for who gets a unit."""

    @abstractmethod
    def narrow(self, pool: Pool, taken: BoolArray, open_: BoolArray, units: int) -> tuple[BoolArray, BoolArray]:
        """Of the `open_` candidates, those who surely get one of `units`, and those tied for the rest."""

    @abstractmethod
    def __str__(self) -> str: ...


class Ranking(Principle):
    """A principle that puts candidates in order."""

    @abstractmethod
    def priority(self, pool: Pool) -> FloatArray:
        """Higher goes first."""

    def reaches(self, pool: Pool, threshold: float) -> BoolArray:
        return self.priority(pool) >= threshold

    def narrow(self, pool: Pool, taken: BoolArray, open_: BoolArray, units: int) -> tuple[BoolArray, BoolArray]:
        priority = self.priority(pool)
        edge = np.partition(priority if open_.all() else priority[open_], -units)[-units]
        return open_ & (priority > edge), open_ & (priority == edge)


@dataclass(frozen=True)
class Lottery(Principle):
    """Everyone has the same chance."""

    def narrow(self, pool: Pool, taken: BoolArray, open_: BoolArray, units: int) -> tuple[BoolArray, BoolArray]:
        return np.zeros_like(open_), open_

    def __str__(self) -> str:
        return "lottery"


@dataclass(frozen=True)
class Desert(Ranking):
    """The highest value of `column` goes first."""

    column: str

    def priority(self, pool: Pool) -> FloatArray:
        return pool.values(self.column)

    def __str__(self) -> str:
        return f"desert (highest {self.column})"


@dataclass(frozen=True)
class Efficiency(Ranking):
    """The candidate on whom a unit has the largest `effect` goes first."""

    effect: str

    def priority(self, pool: Pool) -> FloatArray:
        return pool.values(self.effect)

    def __str__(self) -> str:
        return f"efficiency (largest {self.effect})"


@dataclass(frozen=True)
class Need(Ranking):
    """The worst off go first: the lowest value of `column`, such as income, or with `worst="highest"`, the highest."""

    column: str
    worst: str = "lowest"

    def __post_init__(self) -> None:
        check_choice("worst", self.worst, ("lowest", "highest"))

    def priority(self, pool: Pool) -> FloatArray:
        return -pool.values(self.column) if self.worst == "lowest" else pool.values(self.column)

    def reaches(self, pool: Pool, threshold: float) -> BoolArray:
        return super().reaches(pool, -threshold if self.worst == "lowest" else threshold)

    def __str__(self) -> str:
        return f"need ({self.worst} {self.column})"


@dataclass(frozen=True)
class EqualOutcomes(Principle):
    """The least Gini coefficient of `baseline`, plus `effect` for the chosen. Exact for small pools, else a search."""

    baseline: str
    effect: str

    def outcomes(self, pool: Pool) -> tuple[FloatArray, FloatArray]:
        baseline, effect = pool.values(self.baseline), pool.values(self.effect)
        if (least := min(baseline.min(), (baseline + effect).min())) < 0:
            raise DataError(
                f"An outcome from {self.baseline!r} and {self.effect!r} is {least:g}, and the Gini coefficient needs "
                "outcomes of 0 or more. Measure them from a true zero."
            )
        return baseline, effect

    def narrow(
        self, pool: Pool, taken: BoolArray, open_: BoolArray, units: int, quotas: Quotas = ()
    ) -> tuple[BoolArray, BoolArray]:
        baseline, effect = self.outcomes(pool)
        queue = pool.shuffled(np.flatnonzero(open_).astype(np.int32))
        search = Equaliser(baseline + taken * effect if taken.any() else baseline, effect, queue, units, quotas)
        if not search.is_exact:
            pool.notes[
                "The pool is too large to try every allocation, so this is the most equal one that a search found."
            ] = None
        return search.solve(), np.zeros_like(open_)

    def __str__(self) -> str:
        return f"equal outcomes ({self.baseline} plus {self.effect})"


def _parts(name: str, principles: Sequence[object], kind: type) -> None:
    for principle in principles or [None]:
        if not isinstance(principle, kind):
            example = "Desert, Need or Efficiency" if kind is Ranking else "Need or Lottery"
            raise DataError(f"{name} combines principles such as {example}, and cannot take {principle!r}.")


class Weighted(Ranking):
    """The highest weighted sum of priorities goes first, as in `Weighted({Need("income"): 2, Desert("score"): 1})`.

    Each is measured in its standard deviations, so that units do not matter, unless `standardize=False`.
    """

    def __init__(self, weights: Mapping[Ranking, float], *, standardize: bool = True) -> None:
        if not isinstance(weights, Mapping) or not all(
            isinstance(w, Real) and 0 <= w < np.inf for w in weights.values()
        ):
            raise DataError("Weighted takes a mapping from each principle to a weight of 0 or more.")
        _parts("Weighted", list(weights), Ranking)
        self.weights, self.standardize = dict(weights), standardize

    def priority(self, pool: Pool) -> FloatArray:
        total = np.zeros(len(pool))
        for principle, weight in self.weights.items():
            own = principle.priority(pool)
            total += weight * ((own - own.mean()) / (own.std() or 1) if self.standardize else own)
        return total.round(9)

    def __str__(self) -> str:
        return "the sum of " + joined(f"{weight:g} times {principle}" for principle, weight in self.weights.items())


class Hierarchy(Principle):
    """The first principle decides, and each later one breaks the ties that are left."""

    def __init__(self, *principles: Principle) -> None:
        _parts("Hierarchy", principles, Principle)
        self.principles = principles

    def narrow(self, pool: Pool, taken: BoolArray, open_: BoolArray, units: int) -> tuple[BoolArray, BoolArray]:
        sure = np.zeros_like(open_)
        for principle in self.principles:
            if open_.any():
                more, open_ = principle.narrow(pool, taken | sure, open_, units - int(sure.sum()))
                sure |= more
        return sure, open_

    def __str__(self) -> str:
        return ", then ".join(map(str, self.principles))


class _ByRank(Ranking):
    def __init__(self, *principles: Ranking) -> None:
        _parts(type(self).__name__, principles, Ranking)
        self.principles = principles

    def priorities(self, pool: Pool) -> FloatArray:
        """Minus each candidate's rank under each principle. Tied candidates share their mean rank."""
        rows = np.empty((len(self.principles), len(pool)))
        for row, principle in zip(rows, self.principles, strict=True):
            rank = rank_rows([principle.priority(pool)], len(pool))[0]
            sizes = np.bincount(rank)
            row[:] = (np.cumsum(sizes) - (sizes - 1) / 2 - len(pool) - 1)[rank]
        return rows

    def reaches(self, pool: Pool, threshold: float) -> BoolArray:
        return super().reaches(pool, -threshold)


class Conjunctive(_ByRank):
    """Each candidate stands at their worst rank, so one must do well on every principle. A threshold is a rank."""

    def priority(self, pool: Pool) -> FloatArray:
        return np.asarray(self.priorities(pool).min(axis=0))

    def __str__(self) -> str:
        return f"the worst rank on {joined(self.principles)}"


class Disjunctive(_ByRank):
    """Each candidate stands at their best rank, so doing well on one principle is enough. A threshold is a rank."""

    def priority(self, pool: Pool) -> FloatArray:
        return np.asarray(self.priorities(pool).max(axis=0))

    def __str__(self) -> str:
        return f"the best rank on {joined(self.principles)}"
