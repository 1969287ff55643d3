"""How one node follows from its parents and its own noise."""

import inspect
from abc import ABC, abstractmethod
from annotationlib import Format
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError, GraphError, listing
from causalfair.core.protocols import Label
from causalfair.core.public import public
from causalfair.inputs.tables.frames import first_line

KEEPS_RANK = "keeps its rank among people with the same causes"
CHANGES_SELDOM = "changes its label as seldom as the chances allow"

_ROUNDING_BELOW_ZERO = 1e-9  # one minus the other chances can fall this far under 0
_ROUNDED_SUM = 1e-3  # chances written to a few decimals, such as 0.333, miss 1 by this much
_TINY_CHANCE = 1e-12  # so that a label which is impossible before and after a change stays

type Function = Callable[..., object]
"""It gets each parent's whole column as an array."""


class Sampler(Protocol):
    """A frozen scipy distribution, such as `scipy.stats.norm(0, 2)`."""

    def rvs(self, *, size: int, random_state: np.random.Generator) -> Any: ...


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
    def __init__(self, distribution: Sampler) -> None:
        self.distribution = distribution

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        return self.distribution.rvs(size=len(parents), random_state=rng)


class Formula(Mechanism):
    """A function of the parents, without noise. Its parameters name them, unless `parents` does."""

    coupling = "is a function of its causes"
    is_random = False

    def __init__(self, function: Function, parents: Sequence[str] | None = None) -> None:
        if not callable(function):
            raise GraphError(f"{function!r} is no mechanism. Use a function, a scipy distribution, Additive or Choice.")
        self.function = function
        self.parents = tuple(
            inspect.signature(function, annotation_format=Format.STRING).parameters if parents is None else parents
        )

    @public
    def evaluate(self, parents: pd.DataFrame) -> Any:
        """The function's answer for each row, without noise.

        Parameters
        ----------
        parents
            The parents' values, one row a person.
        """
        try:
            return self.function(*(parents[name].to_numpy() for name in self.parents))
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise DataError(f"The mechanism of {listing(self.parents)} failed on whole columns: {cause}") from error

    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        return self.evaluate(parents)

    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any:
        return self.evaluate(after)


@public
class Additive(Formula):
    """The mechanism of a number: a function of its parents, plus noise that a counterfactual keeps.

    Parameters
    ----------
    function
        Gives the value before noise. It gets each parent's whole column as an array.
    noise
        A frozen scipy distribution, by default the standard normal.
    parents
        The nodes that the function gets, in order. By default its parameters name them.

    Examples
    --------
    >>> import causalfair as cf
    >>> from scipy import stats
    >>> pay = cf.Additive(lambda hours: 20 * hours, noise=stats.norm(0, 50))
    >>> model = cf.StructuralModel({"hours": stats.norm(35, 5), "pay": pay})
    >>> round(model.sample(10_000, do={"hours": 40})["pay"].mean() / 40)
    20
    """

    coupling = "keeps its additive noise"

    def __init__(self, function: Function, noise: Sampler | None = None, parents: Sequence[str] | None = None) -> None:
        super().__init__(function, parents)
        self.noise = noise

    @public
    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        """One new value a row.

        Parameters
        ----------
        parents
            The parents' values, one row a person.
        rng
            The source of the noise.
        """
        noise = rng.normal(size=len(parents)) if self.noise is None else Root(self.noise).draw(parents, rng)
        return self.evaluate(parents) + noise

    @public
    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any:
        """What the values would have been with other parents and the same noise.

        Parameters
        ----------
        values
            The node's own values.
        before
            The parents' values that gave them.
        after
            The parents' new values.
        uniform
            Not used, since a value and its parents settle its noise.
        """
        shift = np.subtract(self.evaluate(after), self.evaluate(before), dtype=float)
        return values.to_numpy(float) + shift


@public
class Choice(Formula):
    """The mechanism of a label: one of some levels, with chances that depend on its parents.

    Parameters
    ----------
    function
        Gives a list with each level's chance or, for two levels, the second one's chance alone. It gets each
        parent's whole column as an array.
    levels
        The labels that the node can take.
    ordered
        Whether the levels run from lowest to highest. In a counterfactual a person then keeps their rank; otherwise
        their label changes as seldom as the chances allow.
    parents
        The nodes that the function gets, in order. By default its parameters name them.

    Examples
    --------
    >>> import causalfair as cf
    >>> sex = cf.Choice(lambda: [0.5, 0.5], ["F", "M"])
    >>> hired = cf.Choice(lambda sex: 0.3 + 0.4 * (sex == "M"))
    >>> rows = cf.StructuralModel({"sex": sex, "hired": hired}).sample(10_000, do={"sex": "M"})
    >>> round(float(rows["hired"].mean()), 1)
    0.7
    """

    is_random = True

    def __init__(
        self,
        function: Function,
        levels: Sequence[Label] = (0, 1),
        *,
        ordered: bool = False,
        parents: Sequence[str] | None = None,
    ) -> None:
        super().__init__(function, parents)
        self.levels: pd.Index[Any] = pd.Index(list(levels))
        self.ordered = ordered
        self.coupling = KEEPS_RANK if ordered else CHANGES_SELDOM

    @public
    def chances(self, parents: pd.DataFrame) -> FloatArray:
        """The chances, with one row a level and one column a person.

        Parameters
        ----------
        parents
            The parents' values, one row a person.
        """
        given = self.evaluate(parents)
        rows = given if isinstance(given, list | tuple) else [1 - np.asarray(given), given]
        chances = np.array([np.broadcast_to(row, len(parents)) for row in rows], dtype=float)
        if (
            len(chances) != len(self.levels)
            or (chances < -_ROUNDING_BELOW_ZERO).any()
            or not np.allclose(chances.sum(axis=0), 1, atol=_ROUNDED_SUM)
        ):
            raise DataError(f"A Choice needs a chance for each of {listing(self.levels)}, and they must add up to 1.")
        return chances

    @public
    def draw(self, parents: pd.DataFrame, rng: np.random.Generator) -> Any:
        """One new label a row.

        Parameters
        ----------
        parents
            The parents' values, one row a person.
        rng
            The source of the noise.
        """
        return self.levels[pick(self.chances(parents), rng.random(len(parents)))]

    @public
    def move(self, values: pd.Series, before: pd.DataFrame, after: pd.DataFrame, uniform: FloatArray) -> Any:
        """What the labels would have been with other parents.

        Parameters
        ----------
        values
            The node's own values.
        before
            The parents' values that gave them.
        after
            The parents' new values.
        uniform
            One number from 0 to 1 a row, for the noise that a label leaves open.
        """
        labels = values.astype(int) if values.dtype == bool and self.levels.dtype != bool else values
        codes = self.levels.get_indexer(pd.Index(labels))
        if (codes < 0).any():
            raise DataError(
                f"Column {values.name!r} holds {values.iloc[codes.argmin()]!r}, which is not among its levels."
            )
        return self.levels[couple(codes, self.chances(before), self.chances(after), uniform, ordered=self.ordered)]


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
    # The maximal coupling: a level loses only the chance that it must, to the levels that gain, in proportion.
    stays = np.minimum((after[codes, column] + _TINY_CHANCE) / (own + _TINY_CHANCE), 1)
    leave = np.flatnonzero(uniform > stays)
    coupled = codes.copy()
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
