"""Structural causal models: sampling, interventions and per-row counterfactuals."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
import pandas as pd

from causalfair.analyses.counterfactual.draws import RowDraws
from causalfair.analyses.counterfactual.factors import Factor
from causalfair.analyses.counterfactual.mechanisms import Function, Mechanism, Sampler, as_mechanism, from_cpd
from causalfair.analyses.counterfactual.propagation import ChangedRows, Uniforms
from causalfair.core.arrays import IntArray
from causalfair.core.errors import DataError, GraphError, listing, suggestion
from causalfair.core.limits import MAX_COLLECTED_ROWS
from causalfair.core.protocols import Label, Names, Network, Paths, TableLike
from causalfair.core.public import public
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.structure import reach
from causalfair.inputs.tables import as_names, column_names, select_columns
from causalfair.inputs.tables.frames import require_names
from causalfair.methods.dependence.exact import check_network, is_network

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork

_LEAST_BATCH = 10_000  # rows drawn at once under selection, so that a strict rule needs few rounds
_MOST_DRAWS_A_ROW = 1_000  # for each selected row, or a rule that selects nobody would never end
_ROWS_OF_GRACE = 100  # counted as selected from the start, so that a few unlucky rounds are not refused


@public
class StructuralModel:
    """A causal model with one mechanism a node, each with independent noise of its own.

    `fit_structural_model` learns one from a table.

    Parameters
    ----------
    mechanisms
        For each node, a frozen scipy distribution, a function of its parents, an `Additive` or a `Choice`. A
        function's parameters name the parents, and it gets whole columns as arrays. Or a discrete or linear-Gaussian
        pgmpy network.
    latent
        Nodes that have no column in drawn rows.
    selection
        Nodes that are true for the rows that get into the data.

    Examples
    --------
    >>> import causalfair as cf
    >>> from scipy import stats
    >>> model = cf.StructuralModel({"sex": stats.bernoulli(0.5), "pay": cf.Additive(lambda sex: 10 + 2 * sex)})
    >>> rows = model.sample(100, do={"sex": 0})
    >>> swapped = model.counterfactual(rows, {"sex": 1})
    >>> round(float((swapped["pay"] - rows["pay"]).mean()), 2)
    2.0
    """

    graph: CausalGraph
    mechanisms: dict[str, Mechanism]
    network: Network | None = None
    """The pgmpy network that the model came from, while selection does not change its distribution."""
    blocks: IntArray = np.empty(0, dtype=np.intp)
    """The block of each distinct row that a fitted model learnt from. A declared model has none."""
    factors: Sequence[Factor] = ()
    """A fitted model's latent nodes that cause several others."""

    def __init__(
        self,
        mechanisms: Mapping[str, Sampler | Function | Mechanism] | Network,
        *,
        latent: Names = (),
        selection: Names = (),
    ) -> None:
        latent = as_names(latent)
        selection = as_names(selection)
        if is_network(mechanisms):
            network: Any = mechanisms
            check_network(network)
            marked = as_graph(network)
            selection = [*selection, *marked.selection]
            self.network = None if selection or latent else network
            latent = [*latent, *marked.latent]
            mechanisms = {cpd.variable: from_cpd(cpd) for cpd in network.get_cpds()}
        if not isinstance(mechanisms, Mapping) or not mechanisms:
            raise GraphError("A structural model maps each node to its mechanism, or is taken from a pgmpy network.")
        self.mechanisms = {str(node): as_mechanism(declared) for node, declared in mechanisms.items()}
        edges = [(parent, node) for node, mechanism in self.mechanisms.items() for parent in mechanism.parents]
        for parent, node in edges:
            if parent not in self.mechanisms:
                raise GraphError(
                    f"{node!r} reads {parent!r}, which has no mechanism. {suggestion(parent, self.mechanisms)}"
                )
        self.graph = CausalGraph(CausalGraph.of(self.mechanisms, edges), latent, selection)

    def __repr__(self) -> str:
        return f"StructuralModel({self.graph.to_dagitty()!r})"

    @public
    def sample(
        self,
        n: int,
        *,
        do: Mapping[str, Label] | None = None,
        population: bool = False,
        hidden: bool = False,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Draw rows from the model. With selection nodes, these are the selected rows.

        Parameters
        ----------
        n
            How many rows.
        do
            A value for each node named, which replaces its mechanism.
        population
            Draw any rows, selected or not, and keep their selection columns.
        hidden
            Keep the latent columns, which counterfactuals may need.
        seed
            For the noise. The same seed gives the same rows.

        Returns
        -------
        DataFrame
            One column a node.
        """
        if not isinstance(n, Integral) or not 0 < int(n) <= MAX_COLLECTED_ROWS:
            raise DataError(f"n={n!r} must be a whole number from 1 to {MAX_COLLECTED_ROWS:,}.")
        changes: dict[str, Any] = dict(do or {})
        self.graph.require(changes)
        rng = generator(seed, Stream.STRUCTURAL_NOISE)
        order = [node for node in self.graph.topological_order if node in self.mechanisms]
        marks = [] if population else [node for node in self.graph.selection if node in self.mechanisms]
        parts: list[pd.DataFrame] = []
        drawn = kept = 0
        while kept < n:
            if drawn > _MOST_DRAWS_A_ROW * (kept + _ROWS_OF_GRACE):
                raise DataError(
                    "Fewer than one row in a thousand is selected. Loosen the rule, or pass population=True."
                )
            frame = pd.DataFrame(index=range(max(n, _LEAST_BATCH) if marks else n))
            for node in order:
                frame[node] = changes[node] if node in changes else self.mechanisms[node].draw(frame, rng)
            parts.append(frame[frame[marks].astype(bool).all(axis=1)] if marks else frame)
            drawn += len(frame)
            kept += len(parts[-1])
        shown = [node for node in self.mechanisms if node not in marks and (hidden or node not in self.graph.latent)]
        return pd.concat(parts, ignore_index=True).head(n)[shown]

    @public
    def counterfactual(
        self,
        data: TableLike,
        changes: Mapping[str, object],
        *,
        resolving: Names = (),
        paths: Paths = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Each row as it would have been under some changes, with its noise kept.

        Where a row's values leave its noise open, one draw is made, which does not depend on the order of the rows.

        Parameters
        ----------
        changes
            The new value of each node named, such as {"sex": "Female"}. To change a fitted latent node, each row's
            own value is drawn from its posterior, unless the table has its column.
        resolving
            Nodes that keep their values.
        paths
            Paths such as "a -> m -> y", along which alone the change travels. By default it takes all.
        seed
            For the noise that a row's values leave open.

        Returns
        -------
        DataFrame
            The table's own rows and columns.
        """
        frame = select_columns(data, column_names(data))
        if not isinstance(changes, Mapping) or not changes:
            raise DataError("A counterfactual needs a change, as in {'sex': 'Female'}.")
        chosen = None if paths is None else self.graph.require_paths(paths)
        moved = self.propagate(frame, changes, self._uniforms(frame, seed), self.graph.require(resolving), chosen)
        # Copied column by column, which takes a third of the memory.
        return pd.concat([moved.pop(name).copy() for name in frame.columns], axis="columns")

    def loadings(self) -> pd.DataFrame:
        """How strongly each fitted latent node acts on its children. A latent node is standard normal.

        Returns
        -------
        DataFrame
            For each child, its `latent`; the `loading`, which is the latent's correlation with the child's noise as a
            normal score, with its `std_error`; and the `slope`, in the child's units for one unit of the latent.
        """
        return pd.concat([factor.table() for factor in self._fitted_factors()])

    @public
    def posterior(self, data: TableLike, indicators: Names) -> pd.DataFrame:
        """What some of a fitted latent node's children say of it, for each row.

        The children's other causes, such as the group, are allowed for, so the table needs those columns too.

        Parameters
        ----------
        indicators
            The children to infer it from. For a predictor, leave out the outcome. A row's blanks are skipped.

        Returns
        -------
        DataFrame
            The posterior mean under the latent's name, such as `knowledge`, and the standard deviation as
            `knowledge_sd`. The posterior is normal.
        """
        names = as_names(indicators)
        children = [child for factor in self._fitted_factors() for child in factor.children]
        if not names:
            raise DataError(f"indicators= must name some of the latent's children: {listing(children)}.")
        if strangers := [name for name in names if name not in children]:
            raise GraphError(f"{strangers[0]!r} is no child of a latent node. {suggestion(strangers[0], children)}")
        frame = select_columns(data, column_names(data))
        columns = {}
        for factor in self._fitted_factors():
            if not set(factor.children).isdisjoint(names):
                columns[factor.name], columns[f"{factor.name}_sd"] = factor.posterior(frame, names)
        return pd.DataFrame(columns, index=frame.index)

    @public
    def to_pgmpy(self, *, tolerance: float | None = None) -> DiscreteBayesianNetwork | LinearGaussianBayesianNetwork:
        """The model as a pgmpy network, if its nodes are all discrete or all linear-Gaussian.

        A discrete model is exported exactly, with blank as the state None. A continuous node becomes the nearest line
        with normal noise. A fitted one is flexible, and so never quite that: `network.graph["distances"]` gives each
        node's root mean square difference in quantiles, in standard deviations of its noise. For a fitted node it
        leaves out the furthest share of 3 / rows, at most 2%, of which the rows may show nothing. Any other model is a
        DataError that names the node and the cause.

        The network answers questions of observation and intervention; it does not hold what a counterfactual keeps
        fixed. It describes `sample(population=True, hidden=True)`: pgmpy does not condition on nodes of the role
        "selected" by itself, so add them to the evidence.

        Parameters
        ----------
        tolerance
            The greatest distance to accept. By default a declared node must be exact, and a fitted one within its
            sampling error, taken as 4.5 sqrt((1 + parents) / rows) and kept between 0.05 and 0.35.

        Returns
        -------
        DiscreteBayesianNetwork or LinearGaussianBayesianNetwork
            With the graph's `latents` and other roles.
        """
        from causalfair.analyses.counterfactual.export import to_network

        return to_network(self.graph, self.mechanisms, len(self.blocks), tolerance)

    @public
    def affected(self, sources: Collection[str], resolving: Collection[str] = ()) -> tuple[str, ...]:
        """The nodes that a change reaches, in causal order.

        Parameters
        ----------
        sources
            The nodes that are changed. They are not listed.
        resolving
            Nodes that keep their values, and so pass no change on.
        """
        carrying = nx.DiGraph(
            (parent, node)
            for node, mechanism in self.mechanisms.items()
            if node not in resolving
            for parent in mechanism.parents
        )
        carrying.add_nodes_from(sources)
        reached = reach(carrying, sources).difference(sources)
        return tuple(node for node in self.graph.topological_order if node in reached)

    @public
    def propagate(
        self,
        frame: pd.DataFrame,
        changes: Mapping[str, object],
        uniforms: Uniforms,
        resolving: Collection[str] = (),
        paths: Sequence[tuple[str, ...]] | None = None,
    ) -> pd.DataFrame:
        """`counterfactual` with the draws given.

        Parameters
        ----------
        frame
            The rows. Only its own columns are worked out.
        changes
            The new value of each node named.
        uniforms
            Gives, for a node's name, one number from 0 to 1 a row.
        resolving
            Nodes that keep their values.
        paths
            The paths along which alone the change travels, as tuples of nodes.
        """
        require_names(list(frame.columns), self.graph.require(changes))
        affected = self.affected(changes, resolving)
        self.check_mechanisms([node for node in affected if node in frame], changes)
        world = ChangedRows(self.mechanisms, frame.reset_index(drop=True), changes, affected, uniforms)
        result = frame.copy(deep=False)
        for node in (*changes, *affected):
            ways = None
            if paths is not None and node not in changes:
                ways = frozenset(path[: path.index(node) + 1] for path in paths if node in path)
            if node in frame:
                result[node] = world.value(node, ways).set_axis(frame.index)
        return result

    @public
    def check_mechanisms(self, nodes: Sequence[str], sources: Collection[str]) -> None:
        """Refuse nodes whose mechanisms are not the true ones. A declared model's always are.

        Parameters
        ----------
        nodes
            The nodes whose response to a change is wanted.
        sources
            The nodes that are changed.
        """

    def _fitted_factors(self) -> Sequence[Factor]:
        if not self.factors:
            raise GraphError(
                "The model has no fitted latent node. Give fit_structural_model a graph with one, as in "
                "'knowledge [latent]; knowledge -> {lsat ugpa grades}'."
            )
        return self.factors

    def _uniforms(self, frame: pd.DataFrame, seed: int) -> Uniforms:
        draws = RowDraws(select_columns(frame, [node for node in self.graph.observed if node in frame]), seed)
        return lambda node: draws(self.graph.nodes.index(node))
