"""A scikit-learn transformer that removes the group's effect from the inputs."""

import warnings
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from causalfair.analyses.counterfactual.fitting import FittedModel
from causalfair.analyses.counterfactual.numbers import Noise
from causalfair.analyses.counterfactual.options import FitOptions
from causalfair.core.protocols import GraphLike, GroupChoice, Learner, Names, TableLike
from causalfair.core.public import public
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import require_observed
from causalfair.inputs.tables import column_names, find_groups, load_table, select_columns
from causalfair.methods.ignorability import ignorability


@public
class CounterfactualAdapter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replace each row by what it would have been in the `reference` group, and drop the protected columns.

    Any model downstream is then counterfactually fair under the graph, or fair apart from the paths through
    `resolving` nodes. `noise="additive"` gives Kusner et al.'s residual form, and `"quantile"` keeps ranks as
    fairadapt does. Labels and counts are drawn, so they are fair in distribution rather than row by row.
    Every column must be a node; nodes without a column, such as the outcome, are left out of the graph.

    Parameters
    ----------
    reference
        The group into which everyone is moved, by default the largest.
    noise
        What a number keeps in a counterfactual: its "additive" noise, or its "quantile". With "auto", additive noise is
        rescaled as far as its spread differs with the parents, and the quantile is kept where its shape does.

    Examples
    --------
    >>> import causalfair as cf
    >>> import numpy as np, pandas as pd
    >>> sex = np.repeat(["F", "M"], 100)
    >>> rows = pd.DataFrame({"sex": sex, "pay": np.tile(np.linspace(30, 50, 100), 2) + 5 * (sex == "M")})
    >>> adapted = cf.CounterfactualAdapter("sex -> pay", "sex", reference="M").fit_transform(rows)
    >>> adapted["pay"].groupby(sex).mean().round(1).tolist()
    [45.0, 45.0]
    """

    def __init__(
        self,
        graph: GraphLike,
        protected: Names,
        resolving: Names = (),
        *,
        reference: GroupChoice = None,
        noise: Noise = "auto",
        learner: Learner | None = None,
        seed: int = 0,
    ) -> None:
        self.graph = graph
        self.protected = protected
        self.resolving = resolving
        self.reference = reference
        self.noise = noise
        self.learner = learner
        self.seed = seed

    @public
    def fit(self, X: TableLike, y: object = None) -> Self:
        """Fit the mechanisms that the group reaches. None of the rows is kept.

        Parameters
        ----------
        X
            The table, with the protected columns.
        y
            Not used.
        """
        graph = as_graph(self.graph)
        names = column_names(X)
        require_observed(graph, names)
        sources = require_observed(graph, self.protected)
        table = load_table(X, [sources, names], seed=self.seed)
        groups = find_groups(table, sources, None, self.reference)
        graph = CausalGraph(graph, latent=[node for node in graph.observed if node not in names])
        self.model_ = FittedModel(table, graph, FitOptions(self.noise, self.learner, self.seed, groups=sources))
        cell = int(np.argmax(table.counts * (groups.codes == groups.reference)))
        self.reference_ = {name: table[name].label(table[name].values[cell]) for name in sources}
        self.feature_names_in_ = np.array(names, dtype=object)
        self.n_features_in_ = len(names)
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

    @public
    def transform(self, X: TableLike) -> pd.DataFrame:
        """Each row as it would have been in the reference group, without the protected columns.

        Parameters
        ----------
        X
            A table with the columns that the adapter was fitted on.
        """
        check_is_fitted(self)
        frame = select_columns(X, list(self.feature_names_in_))
        adapted = self.model_.counterfactual(frame, self.reference_, resolving=self.resolving, seed=self.seed)
        return select_columns(adapted, list(self.get_feature_names_out()))

    @public
    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The columns that `transform` gives.

        Parameters
        ----------
        input_features
            Not used.
        """
        check_is_fitted(self)
        return np.array([name for name in self.feature_names_in_ if name not in self.reference_], dtype=object)
