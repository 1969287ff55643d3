"""The types of what users hand over. They are structural, so no engine or modelling library need be imported."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

type Label = Hashable
type Names = str | Iterable[str] | None
type Tiers = Iterable[str | Iterable[str]] | None
type GroupChoice = Label | list[Label]
type Positive = Label | list[Label] | Mapping[str, Label | list[Label]]
type Orders = Mapping[str, Sequence[Label]] | None
type MissingCodes = Mapping[str, Label | Iterable[Label]] | None
type Bands = Mapping[str, float | str | Sequence[float | str]] | None
type Caliper = float | Mapping[str, float] | None

type Target = Literal["focal", "reference", "all"]
type Distance = Literal["auto", "exact", "mahalanobis", "standardized", "propensity"]
type Effect = Literal["direct", "total"]
type Scale = Literal["linear", "log", "logged"]


class TableLike(Protocol):
    """A table of pandas, Polars, Arrow, DuckDB or Spark."""

    @property
    def columns(self) -> Any: ...


class Network(Protocol):
    """A `CausalGraph`, a networkx graph or a pgmpy model."""

    @property
    def nodes(self) -> Any: ...

    @property
    def edges(self) -> Any: ...


type GraphLike = Network | str | os.PathLike[str] | Iterable[Sequence[Label]]
type Paths = str | Iterable[str | Sequence[str]] | None


class Learner(Protocol):
    """A scikit-learn estimator or pipeline, which is cloned and fitted."""

    def fit(self, X: Any, y: Any, /) -> Any: ...

    def get_params(self) -> Mapping[str, Any]: ...


class FittedEstimator(Protocol):
    """A fitted scikit-learn estimator or pipeline."""

    def predict(self, X: Any, /) -> Any: ...


type Model = FittedEstimator | Callable[["pd.DataFrame"], "ArrayLike"]
