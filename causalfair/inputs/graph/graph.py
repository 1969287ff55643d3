"""The causal graph that every analysis reads, and the questions that it answers."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx

from causalfair.core.errors import GraphError
from causalfair.core.protocols import Effect, GraphLike, Names, Tiers
from causalfair.core.public import public
from causalfair.inputs.graph import adjustment, implications, paths, roles
from causalfair.inputs.graph.base import BaseGraph
from causalfair.inputs.graph.declaration import Declaration, Nodes, Pair
from causalfair.inputs.graph.listings import GraphPath, Independence, Listing
from causalfair.inputs.graph.separators import minimal_separators, smallest_first

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@public
class CausalGraph(BaseGraph):
    """An immutable acyclic graph of causes, with latent nodes, selection nodes and bidirected edges.

    Its missing arrows are its claims. `a <-> b` is a hidden common cause. Names are text, and come in name order.

    Parameters
    ----------
    source
        Dagitty text (the `dag { }` wrapper is optional), DOT, (cause, effect) pairs, a file's `Path`, a networkx or
        pgmpy graph, or another CausalGraph.
    latent
        Nodes that have no column, beside those that the source marks.
    selection
        Nodes that say which rows got into the data, beside those that the source marks. Every question about
        separation conditions on them.

    Examples
    --------
    >>> import causalfair as cf
    >>> graph = cf.CausalGraph("sex -> job -> pay; skill -> {job pay}")
    >>> graph.d_separated("sex", "pay", given=["job", "skill"])
    True
    >>> print(graph.open_paths("sex", "pay", given="job"))
    sex -> job <- skill -> pay
    >>> graph.adjustment_sets("job", "pay")
    [('skill',)]
    """

    @classmethod
    @public
    def read(cls, path: str | os.PathLike[str], latent: Names = (), selection: Names = ()) -> CausalGraph:
        """Read a graph from a file.

        Parameters
        ----------
        path
            A file of dagitty text, DOT, GML, BIF, Tetrad's text, or one `cause,effect` pair a line.
        latent
            Nodes that have no column, beside those that the file marks.
        selection
            Nodes that say which rows got into the data, beside those that the file marks.
        """
        return cls(Path(path), latent, selection)

    @classmethod
    @public
    def of(cls, nodes: Iterable[str], edges: Iterable[Pair]) -> CausalGraph:
        """A graph in which some nodes may have no edge.

        Parameters
        ----------
        nodes
            The nodes' names.
        edges
            The directed edges, as (cause, effect).
        """
        return cls._from_declaration(Declaration({node: {} for node in nodes})).with_edges(edges)

    @classmethod
    @public
    def from_roles(
        cls,
        protected: Names,
        outcome: str | None,
        confounders: Names = (),
        mediators: Tiers = (),
        *,
        tiers: Tiers = None,
    ) -> CausalGraph:
        """Plečko and Bareinboim's standard fairness model, in which each tier may cause all the later ones.

        Confounders may share hidden causes with each other and with the group. No order is assumed within a tier.
        Its one claim is that no hidden cause joins two tiers, which data cannot test.

        Parameters
        ----------
        protected
            The node that holds the groups, or several.
        outcome
            The node at which the paths end, or None for a graph of a model's inputs alone.
        confounders
            What the group does not affect, such as age.
        mediators
            What the group may affect, such as a job. Lists within the list give their order, earliest first.
        tiers
            In place of those two: lists of nodes, earliest first. Those up to the protected node's tier are
            confounders, and those after it mediators. The outcome is alone in the last, or is left out.
        """
        return cls._from_declaration(roles.standard_model(protected, outcome, confounders, mediators, tiers))

    @public
    def directed_paths(self, x: str, y: str) -> Iterator[GraphPath]:
        """The causal paths from x to y, one at a time. `count_paths` says how many there are.

        Parameters
        ----------
        x
            The cause.
        y
            The effect.
        """
        return paths.directed_paths(self._structure, self._one(x), self._one(y))

    @public
    def count_paths(self, x: str, y: str) -> int:
        """The number of causal paths from x to y, without listing them.

        Parameters
        ----------
        x
            The cause.
        y
            The effect.
        """
        return paths.count_paths(self._structure, self._one(x), self._one(y))

    @public
    def d_separated(self, x: Names, y: Names, given: Names = ()) -> bool:
        """Whether `given` and the selection nodes block every path between x and y.

        A selection node that is asked about is not conditioned on.

        Parameters
        ----------
        x
            One node or several.
        y
            One other node or several.
        given
            The nodes that are held equal.
        """
        return self._structure.separated(*self._question(x, y, given))

    @public
    def open_paths(self, x: Names, y: Names, given: Names = (), limit: int | None = 100) -> Listing[GraphPath]:
        """The paths that keep x and y from being d-separated, shortest first.

        Parameters
        ----------
        x
            One node or several, at which the paths start.
        y
            One other node or several, at which they end.
        given
            The nodes that are held equal, beside the selection nodes.
        limit
            The most paths to list, or None for all. The list's `truncated` says whether there are more.
        """
        return Listing(paths.OpenPaths(self._structure, *self._question(x, y, given)), limit)

    @public
    def separators(
        self, x: Names, y: Names, *, include: Names = (), among: Names = None, limit: int | None = 100
    ) -> Listing[Nodes]:
        """The minimal sets that d-separate x and y, smallest first; an empty list when none does.

        Parameters
        ----------
        x
            One node or several.
        y
            One other node or several.
        include
            Nodes that every set must hold.
        among
            The other nodes that a set may hold, by default the observed ones.
        limit
            The most sets to list, or None for all. 1 gives the set nearest to x.
        """
        included = self.require(include)
        allowed = set(self.observed if among is None else self.require(among))
        found = minimal_separators(self._structure, *self._question(x, y, included), allowed)
        return smallest_first(found, included, limit)

    @public
    def implied_independencies(self, limit: int | None = 1000) -> Listing[Independence]:
        """For each pair of observed nodes, every minimal observed set that makes them independent.

        The statements hold among the selected rows.

        Parameters
        ----------
        limit
            The most statements to list, or None for all. When the list is cut, pairs take turns in it.
        """
        found = Listing(implications.independencies(self._structure, self.observed, self.selection), limit)
        found.sort()
        return found

    @public
    def adjustment_sets(
        self, exposure: Names = None, outcome: Names = None, effect: Effect = "total", limit: int | None = 1000
    ) -> Listing[Nodes]:
        """The minimal sets of observed nodes that identify an effect by adjustment.

        Nodes marked adjusted are in every set. With selection nodes, the effect is the one among the selected rows.

        Parameters
        ----------
        exposure
            The cause or causes, by default those marked in the graph.
        outcome
            The effect or effects, by default those marked in the graph.
        effect
            Which effect to identify: along every causal path, or along the direct edge alone.
        limit
            The most sets to list, or None for all. The list's `truncated` says whether there are more.

        Returns
        -------
        Listing
            The sets, smallest first. `[()]` means that none is needed. When none is valid, NotIdentifiedError names
            the reason.
        """
        outcomes = self.outcomes if outcome is None else self.require(outcome)
        return adjustment.adjustment_sets(self, self._structure, self._or_exposures(exposure), outcomes, effect, limit)

    @public
    def proxies(self, protected: Names = None) -> dict[str, GraphPath]:
        """The observed nodes that carry information about the protected ones, each with an open path.

        A path that is `directed` makes the node an effect of the attribute. The others run through a common
        cause or through selection.

        Parameters
        ----------
        protected
            One node or several, by default the marked exposures.
        """
        return implications.proxies(self._structure, self._or_exposures(protected), self.observed, self.selection)

    def districts(self) -> tuple[Nodes, ...]:
        """The nodes of the latent projection, parted into the sets that hidden common causes join."""
        projected = self.latent_projection() if self.latent else self
        return tuple(tuple(sorted(district)) for district in nx.connected_components(projected._structure.bidirected))

    @public
    def plot(
        self,
        ax: Axes | None = None,
        protected: Names = None,
        highlight: Mapping[str, Iterable[str | Iterable[str]]] | None = None,
    ) -> Axes:
        """Draw the graph, at dagitty's positions when every node has one.

        Parameters
        ----------
        ax
            The matplotlib axes to draw on, by default new ones.
        protected
            The nodes to mark as protected, by default the marked exposures.
        highlight
            For each legend label, the paths or edges to colour: each a GraphPath, text such as "a -> m <- z", or a
            sequence of nodes.
        """
        from causalfair.inputs.graph.plot import draw

        return draw(self, ax, self._or_exposures(protected), highlight or {})

    def _repr_svg_(self) -> str | None:
        from causalfair.inputs.graph.plot import picture

        return picture(self)

    def _or_exposures(self, names: Names) -> Nodes:
        return self.exposures if names is None else self.require(names)

    def _question(self, x: Names, y: Names, given: Names) -> tuple[set[str], set[str], set[str]]:
        """The two sides of a question about separation, and all that it holds equal."""
        sources, targets, held = (set(self.require(names)) for names in (x, y, given))
        if repeated := sources & targets or (sources | targets) & held:
            raise GraphError(f"{min(repeated)!r} is in more than one of x, y and given. Name it only once.")
        return sources, targets, held | (set(self.selection) - sources - targets)


def as_graph(value: GraphLike) -> CausalGraph:
    """The value itself when it is a CausalGraph, or else the graph that it declares."""
    return value if isinstance(value, CausalGraph) else CausalGraph(value)
