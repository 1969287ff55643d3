"""A scikit-learn transformer that removes the group's effect from the inputs."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from causalfair.analyses.counterfactual.fitting import FitOptions, FittedModel
from causalfair.core.protocols import Names
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import require_observed
from causalfair.inputs.tables import column_names, find_groups, load_table, select_columns
from causalfair.methods.ignorability import ignorability


class CounterfactualAdapter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replace each row by what it would have been in the `reference` group, and drop the protected columns.

    Any model downstream is then counterfactually fair under the graph, or fair apart from the paths through
    `resolving` nodes. `noise="additive"` gives Kusner et al.'s residual form, and `"quantile"` keeps ranks as
    fairadapt does. Labels and counts are drawn, so they are fair in distribution rather than row by row.
    Every column must be a node; nodes without a column, such as the outcome, are left out of the graph.
    """

    def __init__(
        self,
        graph: Any,
        protected: Names,
        resolving: Names = (),
        *,
        reference: Any = None,
        noise: str = "auto",
        learner: Any = None,
        seed: int = 0,
    ) -> None:
        self.graph, self.protected, self.resolving, self.reference = graph, protected, resolving, reference
        self.noise, self.learner, self.seed = noise, learner, seed

    def fit(self, X: Any, y: Any = None) -> Self:
        graph, names = as_graph(self.graph), column_names(X)
        require_observed(graph, names)
        sources = require_observed(graph, self.protected)
        table = load_table(X, [sources, names], seed=self.seed)
        groups = find_groups(table, sources, None, self.reference)
        graph = CausalGraph(graph, latent=[node for node in graph.observed if node not in names])
        self.model_ = FittedModel(table, graph, FitOptions(self.noise, self.learner, self.seed, groups=sources))
        cell = int(np.argmax(table.counts * (groups.codes == groups.reference)))
        self.reference_ = {name: table[name].label(table[name].values[cell]) for name in sources}
        self.feature_names_in_, self.n_features_in_ = np.array(names, dtype=object), len(names)
        moved = self.model_.affected(sources, graph.require(self.resolving))
        self.model_.check_mechanisms(moved, sources)
        self.model_.fit_only(moved)
        opened = ignorability(graph, sources, moved).open_paths if moved else ()
        if path := next((path for path in opened if path.colliders), None):
            message = (
                f"Selection opens the path {path}, so adapted rows have demographic parity on this sample, but "
                "are not counterfactually fair."
            )
            warnings.warn(message, stacklevel=2)
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        frame = select_columns(X, list(self.feature_names_in_))
        adapted = self.model_.counterfactual(frame, self.reference_, resolving=self.resolving, seed=self.seed)
        return select_columns(adapted, list(self.get_feature_names_out()))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([name for name in self.feature_names_in_ if name not in self.reference_], dtype=object)
