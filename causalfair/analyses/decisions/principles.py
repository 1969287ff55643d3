"""Principles of distributive justice, and ways to combine them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import numpy as np

from causalfair.analyses.decisions.gini import Equaliser
from causalfair.analyses.decisions.pool import Pool
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, check_choice
from causalfair.core.public import public
from causalfair.core.wording import joined
from causalfair.inputs.tables import rank_rows

Quotas = Sequence[tuple[BoolArray, int]]
"""For each group with reserved units, its members and the least that they get."""

_SEARCHED = "The pool is too large to try every allocation, so this is the most equal one that a search found."
_DECIMALS = 9  # of a weighted sum, so that candidates who tie on paper tie in floating point


class Principle(ABC):
    """A rule for who gets a unit. Users only make one: its underscored methods serve `allocate`."""

    @abstractmethod
    def _narrow(self, pool: Pool, taken: BoolArray, eligible: BoolArray, units: int) -> tuple[BoolArray, BoolArray]:
        """Of the `eligible` candidates, those who surely get one of `units`, and those tied for the rest.

        The `taken` have a unit already.
        """

    @abstractmethod
    def __str__(self) -> str: ...


class Ranking(Principle):
    """A principle that puts candidates in order."""

    @abstractmethod
    def _priority(self, pool: Pool) -> FloatArray:
        """Higher goes first."""

    def _reaches(self, pool: Pool, threshold: float) -> BoolArray:
        """Who meets the threshold or does better."""
        return self._priority(pool) >= threshold

    def _narrow(self, pool: Pool, taken: BoolArray, eligible: BoolArray, units: int) -> tuple[BoolArray, BoolArray]:
        priority = self._priority(pool)
        edge = np.partition(priority if eligible.all() else priority[eligible], -units)[-units]
        return eligible & (priority > edge), eligible & (priority == edge)


@public
@dataclass(frozen=True)
class Lottery(Principle):
    """Everyone has the same chance.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "score": [1, 3, 4], "gain": [2, 9, 5]})
    >>> print(cf.allocate(pool, 2, cf.Lottery()).selected.sum())
    2
    """

    def _narrow(self, pool: Pool, taken: BoolArray, eligible: BoolArray, units: int) -> tuple[BoolArray, BoolArray]:
        return np.zeros_like(eligible), eligible

    def __str__(self) -> str:
        return "lottery"


@public
@dataclass(frozen=True)
class Desert(Ranking):
    """The highest value of `column` goes first.

    Parameters
    ----------
    column
        The column that measures merit.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "score": [1, 3, 4], "gain": [2, 9, 5]})
    >>> principle = cf.Desert("score")
    >>> cf.allocate(pool, 1, principle).selected.tolist()
    [False, False, True]
    """

    column: str

    def _priority(self, pool: Pool) -> FloatArray:
        return pool.values(self.column)

    def __str__(self) -> str:
        return f"desert (highest {self.column})"


@public
@dataclass(frozen=True)
class Efficiency(Ranking):
    """The candidate on whom a unit has the largest `effect` goes first.

    Parameters
    ----------
    effect
        The column with what a unit would do for each candidate.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "score": [1, 3, 4], "gain": [2, 9, 5]})
    >>> principle = cf.Efficiency("gain")
    >>> cf.allocate(pool, 1, principle).selected.tolist()
    [False, True, False]
    """

    effect: str

    def _priority(self, pool: Pool) -> FloatArray:
        return pool.values(self.effect)

    def __str__(self) -> str:
        return f"efficiency (largest {self.effect})"


@public
@dataclass(frozen=True)
class Need(Ranking):
    """The worst off go first.

    Parameters
    ----------
    column
        The column that measures how well off each candidate is, such as income.
    worst
        Which end of that column is the worst off.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "score": [1, 3, 4], "gain": [2, 9, 5]})
    >>> principle = cf.Need("income")
    >>> cf.allocate(pool, 1, principle).selected.tolist()
    [True, False, False]
    """

    column: str
    worst: Literal["lowest", "highest"] = "lowest"

    def __post_init__(self) -> None:
        check_choice("worst", self.worst, ("lowest", "highest"))

    def _priority(self, pool: Pool) -> FloatArray:
        return -pool.values(self.column) if self.worst == "lowest" else pool.values(self.column)

    def _reaches(self, pool: Pool, threshold: float) -> BoolArray:
        return super()._reaches(pool, -threshold if self.worst == "lowest" else threshold)

    def __str__(self) -> str:
        return f"need ({self.worst} {self.column})"


@public
@dataclass(frozen=True)
class EqualOutcomes(Principle):
    """The allocation that leaves the least Gini coefficient. It is exact for small pools, and else a search.

    Parameters
    ----------
    baseline
        The column with each candidate's outcome without a unit, 0 or more.
    effect
        The column with what a unit would add to it.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "score": [1, 3, 4], "gain": [2, 9, 5]})
    >>> principle = cf.EqualOutcomes("income", "gain")
    >>> cf.allocate(pool, 1, principle).selected.tolist()
    [False, True, False]
    """

    baseline: str
    effect: str

    def _outcomes(self, pool: Pool) -> tuple[FloatArray, FloatArray]:
        baseline, effect = pool.values(self.baseline), pool.values(self.effect)
        if (least := min(baseline.min(), (baseline + effect).min())) < 0:
            raise DataError(
                f"An outcome from {self.baseline!r} and {self.effect!r} is {least:g}, and the Gini coefficient needs "
                "outcomes of 0 or more. Measure them from a true zero."
            )
        return baseline, effect

    def _narrow(
        self, pool: Pool, taken: BoolArray, eligible: BoolArray, units: int, quotas: Quotas = ()
    ) -> tuple[BoolArray, BoolArray]:
        baseline, effect = self._outcomes(pool)
        queue = pool.shuffled(np.flatnonzero(eligible).astype(np.int32))
        if taken.any():
            baseline = np.where(taken, baseline + effect, baseline)
        search = Equaliser(baseline, effect, queue, units, quotas)
        if not search.is_exact:
            pool.notes[_SEARCHED] = None
        return search.solve(), np.zeros_like(eligible)

    def __str__(self) -> str:
        return f"equal outcomes ({self.baseline} plus {self.effect})"


def _check_parts(name: str, principles: Sequence[object], kind: type) -> None:
    for principle in principles or [None]:
        if not isinstance(principle, kind):
            example = "Desert, Need or Efficiency" if kind is Ranking else "Need or Lottery"
            raise DataError(f"{name} combines principles such as {example}, and cannot take {principle!r}.")


@public
class Weighted(Ranking):
    """The highest weighted sum of priorities goes first.

    Parameters
    ----------
    weights
        A weight of 0 or more for each principle, which must be one that ranks candidates.
    standardize
        Measure each priority in its standard deviations, so that units do not matter.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "score": [1, 3, 4], "gain": [2, 9, 5]})
    >>> principle = cf.Weighted({cf.Need("income"): 2, cf.Desert("score"): 1})
    >>> cf.allocate(pool, 1, principle).selected.tolist()
    [True, False, False]
    """

    def __init__(self, weights: Mapping[Ranking, float], *, standardize: bool = True) -> None:
        if not isinstance(weights, Mapping) or not all(
            isinstance(weight, Real) and 0 <= weight < np.inf for weight in weights.values()
        ):
            raise DataError("Weighted takes a mapping from each principle to a weight of 0 or more.")
        _check_parts("Weighted", list(weights), Ranking)
        self.weights = dict(weights)
        self.standardize = standardize

    def _priority(self, pool: Pool) -> FloatArray:
        total = np.zeros(len(pool))
        for principle, weight in self.weights.items():
            own = principle._priority(pool)
            if self.standardize:
                own = (own - own.mean()) / (own.std() or 1)
            total += weight * own
        return total.round(_DECIMALS)

    def __str__(self) -> str:
        return "the sum of " + joined(f"{weight:g} times {principle}" for principle, weight in self.weights.items())


@public
class Hierarchy(Principle):
    """The first principle decides, and each later one breaks the ties that are left.

    Parameters
    ----------
    principles
        The principles, the weightiest first.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 10, 30], "score": [1, 3, 4]})
    >>> cf.allocate(pool, 1, cf.Hierarchy(cf.Need("income"), cf.Desert("score"))).selected.tolist()
    [False, True, False]
    """

    def __init__(self, *principles: Principle) -> None:
        _check_parts("Hierarchy", principles, Principle)
        self.principles = principles

    def _narrow(self, pool: Pool, taken: BoolArray, eligible: BoolArray, units: int) -> tuple[BoolArray, BoolArray]:
        sure = np.zeros_like(eligible)
        for principle in self.principles:
            if eligible.any():
                more, eligible = principle._narrow(pool, taken | sure, eligible, units - int(sure.sum()))
                sure |= more
        return sure, eligible

    def __str__(self) -> str:
        return ", then ".join(map(str, self.principles))


class _ByRank(Ranking):
    def __init__(self, *principles: Ranking) -> None:
        _check_parts(type(self).__name__, principles, Ranking)
        self.principles = principles

    def _priorities(self, pool: Pool) -> FloatArray:
        """Minus each candidate's rank under each principle. Tied candidates share their mean rank."""
        rows = np.empty((len(self.principles), len(pool)))
        for row, principle in zip(rows, self.principles, strict=True):
            rank = rank_rows([principle._priority(pool)], len(pool))[0]
            sizes = np.bincount(rank)
            row[:] = (np.cumsum(sizes) - (sizes - 1) / 2 - len(pool) - 1)[rank]
        return rows

    def _reaches(self, pool: Pool, threshold: float) -> BoolArray:
        return super()._reaches(pool, -threshold)


@public
class Conjunctive(_ByRank):
    """Each candidate stands at their worst rank, so one must do well on every principle. A threshold is a rank.

    Parameters
    ----------
    principles
        The principles, each of which must rank candidates.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "score": [1, 3, 4], "gain": [2, 9, 5]})
    >>> principle = cf.Conjunctive(cf.Need("income"), cf.Desert("score"))
    >>> cf.allocate(pool, 1, principle).selected.tolist()
    [False, True, False]
    """

    def _priority(self, pool: Pool) -> FloatArray:
        return np.asarray(self._priorities(pool).min(axis=0))

    def __str__(self) -> str:
        return f"the worst rank on {joined(self.principles)}"


@public
class Disjunctive(_ByRank):
    """Each candidate stands at their best rank, so doing well on one principle is enough. A threshold is a rank.

    Parameters
    ----------
    principles
        The principles, each of which must rank candidates.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> pool = pd.DataFrame({"income": [10, 20, 30], "score": [1, 3, 4], "gain": [2, 9, 5]})
    >>> principle = cf.Disjunctive(cf.Need("income"), cf.Desert("score"))
    >>> cf.allocate(pool, 2, principle).selected.tolist()
    [True, False, True]
    """

    def _priority(self, pool: Pool) -> FloatArray:
        return np.asarray(self._priorities(pool).max(axis=0))

    def __str__(self) -> str:
        return f"the best rank on {joined(self.principles)}"
