"""How one node follows from its parents and its own noise."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError, GraphError, listing
from causalfair.core.protocols import Label
from causalfair.inputs.tables.frames import first_line


class Mechanism(ABC):
    """Frames hold the parents as the user writes them. `coupling` says what a counterfactual keeps fixed.

    `is_random` says that a value leaves some of its noise open, so that a counterfactual draws it.
    """

    parents: tuple[str, ...] = ()
    coupling = ""
    is_random = True

    @abstractmethod
    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        """One new value a row."""

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any:
        """What the values would have been with other parents. `uniform` is for noise that they leave open."""
        return values


class Root(Mechanism):
    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        return self.distribution.rvs(size=len(parents), random_state=rng)


class Formula(Mechanism):
    """A function of the parents, without noise. Its parameters name them, unless `parents` does."""

    coupling = "is a function of its causes"
    is_random = False

    def __init__(self, function: Callable[..., Any], parents: Sequence[str] | None = None) -> None:
        if not callable(function):
            raise GraphError(f"{function!r} is no mechanism. Use a function, a scipy distribution, Additive or Choice.")
        self.function = function
        self.parents = tuple(inspect.signature(function).parameters if parents is None else parents)

    def evaluate(self, parents: pd.DataFrame) -> Any:
        try:
            return self.function(*(parents[name].to_numpy() for name in self.parents))
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise DataError(f"The mechanism of {listing(self.parents)} failed on whole columns: {cause}") from error

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        return self.evaluate(parents)

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any:
        return self.evaluate(after)


class Additive(Formula):
    """A number: `function` of the parents, plus `noise` from a scipy distribution (default: standard normal)."""

    coupling = "keeps its additive noise"

    def __init__(self, function: Callable[..., Any], noise: Any = None, parents: Sequence[str] | None = None) -> None:
        super().__init__(function, parents)
        self.noise = noise

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        noise = rng.normal(size=len(parents)) if self.noise is None else Root(self.noise).draw(parents, rng)
        return self.evaluate(parents) + noise

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any:
        return values.to_numpy(float) + (1.0 * self.evaluate(after) - self.evaluate(before))


class Choice(Formula):
    """One of `levels`. `function` gives a list with each level's chance or, for two levels, the second one's.

    In a counterfactual, `ordered` levels keep their rank, and others change as seldom as the chances allow.
    """

    is_random = True

    def __init__(
        self,
        function: Callable[..., Any],
        levels: Sequence[Label] = (0, 1),
        *,
        ordered: bool = False,
        parents: Sequence[str] | None = None,
    ) -> None:
        super().__init__(function, parents)
        self.levels, self.ordered = pd.Index(levels), ordered
        self.coupling = KEEPS_RANK if ordered else CHANGES_SELDOM

    def chances(self, parents: pd.DataFrame) -> FloatArray:
        """One row a level."""
        given = self.evaluate(parents)
        rows = given if isinstance(given, list | tuple) else [1 - np.asarray(given), given]
        chances = np.array([np.broadcast_to(row, len(parents)) for row in rows], dtype=float)
        if (
            len(chances) != len(self.levels)
            or (chances < -1e-9).any()
            or not np.allclose(chances.sum(axis=0), 1, atol=1e-3)
        ):
            raise DataError(f"A Choice needs a chance for each of {listing(self.levels)}, and they must add up to 1.")
        return chances

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        return self.levels[pick(self.chances(parents), rng.random(len(parents)))]

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any:
        codes = self.levels.get_indexer(
            values.astype(int) if values.dtype == bool and self.levels.dtype != bool else values
        )
        if (codes < 0).any():
            raise DataError(
                f"Column {values.name!r} holds {values.iloc[codes.argmin()]!r}, which is not among its levels."
            )
        return self.levels[couple(codes, self.chances(before), self.chances(after), uniform, ordered=self.ordered)]


KEEPS_RANK = "keeps its rank among people with the same causes"
CHANGES_SELDOM = "changes its label as seldom as the chances allow"


def pick(chances: FloatArray, uniform: FloatArray) -> IntArray:
    """The level in which each uniform number falls."""
    ends = np.cumsum(chances, axis=0)
    return np.asarray(np.minimum((ends <= uniform * ends[-1]).sum(axis=0), len(chances) - 1))


def couple(
    codes: IntArray,
    before: FloatArray,
    after: FloatArray,
    uniform: FloatArray,
    *,
    ordered: bool,
    column: IntArray | None = None,
) -> IntArray:
    """Each row's level under other chances, given its level under the first. Rows may share a `column` of chances."""
    column = np.arange(len(codes)) if column is None else column
    own = before[codes, column]
    if ordered:
        return pick(after[:, column], np.cumsum(before, axis=0)[codes, column] - own * (1 - uniform))
    stays = np.minimum((after[codes, column] + 1e-12) / (own + 1e-12), 1)
    leave, coupled = np.flatnonzero(uniform > stays), codes.copy()
    gains = np.maximum(after - before, 0)[:, column[leave]]
    coupled[leave] = pick(gains, (uniform[leave] - stays[leave]) / (1 - stays[leave]))
    return coupled


def as_mechanism(declared: Any) -> Mechanism:
    if isinstance(declared, Mechanism):
        return declared
    return Root(declared) if hasattr(declared, "rvs") else Formula(declared)


def from_cpd(cpd: Any) -> Mechanism:
    """The mechanism of a pgmpy node."""
    from scipy import stats

    if hasattr(cpd, "beta"):

        def line(*parents: Any) -> Any:
            return cpd.beta[0] + sum(slope * values for slope, values in zip(cpd.beta[1:], parents, strict=True))

        return Additive(line, stats.norm(0, cpd.std), list(map(str, cpd.evidence)))
    causes = cpd.variables[1:]

    def chances(*parents: Any) -> list[FloatArray]:
        codes = [
            pd.Index(cpd.state_names[name]).get_indexer(values) for name, values in zip(causes, parents, strict=True)
        ]
        if any((column < 0).any() for column in codes):
            raise ValueError("a value is not among the network's states")
        return list(cpd.values[:, *codes])

    return Choice(chances, cpd.state_names[cpd.variable], parents=list(map(str, causes)))
