"""Carrying a change through the mechanisms, along all paths or along some."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from causalfair.analyses.counterfactual.mechanisms import Mechanism
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import GraphError

type Uniforms = Callable[[str], FloatArray]
"""For a node, one uniform number a row."""
Ways = frozenset[tuple[str, ...]] | None
"""The paths by which a change arrives at a node; None is all of them."""


@dataclass(frozen=True, eq=False)
class ChangedRows:
    """The rows of a frame under some changes, which reach the `affected` nodes."""

    mechanisms: Mapping[str, Mechanism]
    frame: pd.DataFrame
    changes: Mapping[str, Any]
    affected: Collection[str]
    uniforms: Uniforms
    _known: dict[tuple[str, Ways], pd.Series] = field(default_factory=dict)

    def value(self, node: str, ways: Ways) -> pd.Series:
        if node not in self.frame:
            raise GraphError(f"The counterfactual needs a column for {node!r}. sample(hidden=True) keeps latent ones.")
        if ways == frozenset() or node not in (*self.changes, *self.affected):
            return self.frame[node]
        if (node, ways) not in self._known:
            values = self.changes[node] if node in self.changes else self._moved(node, ways)
            self._known[node, ways] = _like(self.frame[node], values)
        return self._known[node, ways]

    def _moved(self, node: str, ways: Ways) -> Any:
        mechanism = self.mechanisms[node]
        after = {parent: self.value(parent, _through(ways, parent)) for parent in mechanism.parents}
        return mechanism.move(self.frame[node], self.frame, pd.DataFrame(after, copy=False), self.uniforms(node))


def _through(ways: Ways, parent: str) -> Ways:
    """The ways to a node that come through one of its parents, as far as that parent."""
    if ways is None:
        return None
    return frozenset(way[:-1] for way in ways if way[-2:-1] == (parent,))


def _like(original: pd.Series, values: Any) -> pd.Series:
    """New values in the original column's type, if they fit it."""
    series = pd.Series(getattr(values, "array", values), index=original.index, name=original.name, copy=False)
    if series.dtype == original.dtype:
        return series
    if isinstance(original.dtype, pd.CategoricalDtype):
        fits = bool(series.dropna().isin(original.dtype.categories).all())
    elif original.dtype.kind in "biu" and series.dtype.kind in "biuf":
        whole = series.isin([0, 1]).all() if original.dtype.kind == "b" else (series % 1 == 0).all()
        fits = bool(whole and (series.astype(original.dtype) == series).all())
    else:
        fits = original.dtype.kind == series.dtype.kind
    return series.astype(original.dtype) if fits else series
