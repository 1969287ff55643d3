"""A scikit-learn transformer that removes the group's effect from the inputs."""

import warnings
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from causalfair.analyses.counterfactual.draws import RowDraws, draws_by_id
from causalfair.analyses.counterfactual.fitting import FittedModel
from causalfair.analyses.counterfactual.numbers import Noise
from causalfair.analyses.counterfactual.options import FitOptions
from causalfair.analyses.counterfactual.propagation import Uniforms
from causalfair.core.errors import DataError, listing
from causalfair.core.protocols import GraphLike, GroupChoice, Learner, Names, TableLike
from causalfair.core.public import public
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import require_observed
from causalfair.inputs.tables import as_names, column_names, find_groups, load_table, select_columns
from causalfair.inputs.tables.encoding import encode_like
from causalfair.inputs.tables.frames import require_names
from causalfair.inputs.tables.unseen import without_unseen
from causalfair.methods.ignorability import ignorability


@public
class CounterfactualAdapter(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replace each row by what it would have been in the `reference` group, and drop the protected columns.

    A model downstream is then counterfactually fair as far as the fitted mechanisms are right, or fair apart from the
    paths through `resolving` nodes. `noise="additive"` gives Kusner et al.'s residual form, and `"quantile"` keeps
    ranks as fairadapt does. A row's output depends on that row alone. Every column must be a node; nodes without a
    column, such as the outcome, are left out of the graph.

    A label, a count or a blank that the group affects has no single counterfactual. It is refused unless there is an
    `id` to draw it by, and is then fair only in distribution. `FairClassifier` needs no draws.

    Parameters
    ----------
    reference
        The group into which everyone is moved, by default the largest.
    id
        A column of X that names each person. It settles their draws, so that they get the same output in any batch.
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
        id: str | None = None,
        noise: Noise = "auto",
        learner: Learner | None = None,
        seed: int = 0,
    ) -> None:
        self.graph = graph
        self.protected = protected
        self.resolving = resolving
        self.reference = reference
        self.id = id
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
        require_names(column_names(X), as_names(self.id))
        names = [name for name in column_names(X) if name != self.id]
        require_observed(graph, names)
        sources = require_observed(graph, self.protected)
        table = load_table(X, [sources, names], seed=self.seed)
        _require_filled(select_columns(X, as_names(self.id)))
        self._columns = {name: table[name].with_values(np.empty(0)) for name in names}
        _require_filled(table.frame(sources))
        groups = find_groups(table, sources, None, self.reference)
        graph = CausalGraph(graph, latent=[node for node in graph.observed if node not in names])
        self.model_ = FittedModel(table, graph, FitOptions(self.noise, self.learner, self.seed, groups=sources))
        cell = int(np.argmax(table.counts * (groups.codes == groups.reference)))
        self.reference_ = {name: table[name].label(table[name].values[cell]) for name in sources}
        self.feature_names_in_ = np.array(column_names(X), dtype=object)
        self.n_features_in_ = len(self.feature_names_in_)
        moved = self.model_.affected(sources, graph.require(self.resolving))
        self.model_.check_mechanisms(moved, sources)
        self.model_.fit_only(moved)
        self._check_draws([node for node in moved if self.model_.mechanisms[node].is_random])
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
        groups = {name: encode_like(self._columns[name], frame[name]) for name in self.reference_}
        _require_filled(pd.DataFrame(groups), select_columns(frame, as_names(self.id)))
        moved = self.model_.mechanisms
        # A cause with a label that the fit never saw is read as blank, and is passed on as it came.
        causes = {parent for own in moved.values() for parent in own.parents}.difference(moved, groups)
        known = frame.assign(**{name: without_unseen(self._columns[name], frame[name]) for name in causes})
        resolving = self.model_.graph.require(self.resolving)
        adapted = self.model_.propagate(known, self.reference_, self._uniforms(frame), resolving)
        columns = {name: (adapted if name in moved else frame)[name] for name in self.get_feature_names_out()}
        return pd.DataFrame(columns, index=frame.index)

    @public
    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """The columns that `transform` gives.

        Parameters
        ----------
        input_features
            Not used.
        """
        check_is_fitted(self)
        return np.array(
            [name for name in self.feature_names_in_ if name not in (*self.reference_, self.id)], dtype=object
        )

    def _check_draws(self, drawn: Sequence[str]) -> None:
        if drawn and self.id is None:
            raise DataError(
                f"The group affects {listing(drawn)}, whose counterfactual can only be drawn, so that equal people "
                "would get different answers. Use FairClassifier, which draws nothing; or name a column of ids in id=, "
                "which gives each person one draw for good. For a count, noise='additive' shifts it instead."
            )

    def _uniforms(self, frame: pd.DataFrame) -> Uniforms:
        if self.id is None:
            return lambda _: np.full(len(frame), 0.5)  # no mechanism reads these
        return lambda node: draws_by_id(frame[self.id], self.seed, self.model_.graph.nodes.index(node))


class DrawingAdapter(CounterfactualAdapter):
    """Draws anew for each copy of a row. That suits the audit of a whole table, and never a decision about a person."""

    def _check_draws(self, drawn: Sequence[str]) -> None:
        pass

    def _uniforms(self, frame: pd.DataFrame) -> Uniforms:
        draws = RowDraws(frame, self.seed)
        return lambda node: draws(self.model_.graph.nodes.index(node))


def _require_filled(*frames: pd.DataFrame) -> None:
    for name, column in (item for frame in frames for item in frame.items()):
        if column.isna().any():
            raise DataError(
                f"Column {name!r} has blanks, and such a row cannot be adapted. Fill them, or leave it out."
            )
