"""The types of what users hand over. They are structural, so no engine or modelling library need be imported."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

Label: TypeAlias = Hashable
Names: TypeAlias = str | Iterable[str] | None
Tiers: TypeAlias = Iterable[str | Iterable[str]] | None
GroupChoice: TypeAlias = Label | list[Label]
Positive: TypeAlias = Label | list[Label] | Mapping[str, Label | list[Label]]
Orders: TypeAlias = Mapping[str, Sequence[Label]] | None
MissingCodes: TypeAlias = Mapping[str, Label | Iterable[Label]] | None
Bands: TypeAlias = Mapping[str, float | str | Sequence[float | str]] | None
Caliper: TypeAlias = float | Mapping[str, float] | None

Target: TypeAlias = Literal["focal", "reference", "all"]
Distance: TypeAlias = Literal["auto", "exact", "mahalanobis", "standardized", "propensity"]
Effect: TypeAlias = Literal["direct", "total"]
Scale: TypeAlias = Literal["linear", "log", "logged"]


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


GraphLike: TypeAlias = Network | str | os.PathLike[str] | Iterable[Sequence[Label]]
Paths: TypeAlias = str | Iterable[str | Sequence[str]] | None


class Learner(Protocol):
    """A scikit-learn estimator or pipeline, which is cloned and fitted."""

    def fit(self, X: Any, y: Any, /) -> Any: ...

    def get_params(self) -> Mapping[str, Any]: ...


class FittedEstimator(Protocol):
    """A fitted scikit-learn estimator or pipeline."""

    def predict(self, X: Any, /) -> Any: ...


Model: TypeAlias = FittedEstimator | Callable[["pd.DataFrame"], "ArrayLike"]
