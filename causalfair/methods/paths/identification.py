"""From the graph alone: whether the mean outcome under an assignment of groups to paths is a function of the data."""

from collections.abc import Collection, Iterable
from functools import cached_property

import networkx as nx

from causalfair.core.errors import NotIdentifiedError
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.graph.structure import reach

type Assignment = tuple[bool, ...]
"""For each observed descendant in causal order, whether it sees the focal group."""


class Identification:
    """The edge g-formula: each descendant of the protected node, given its past and one group.

    `descendants` are the observed nodes on causal paths, with the outcome last. `children` start those paths and
    may be latent. `baseline` are the observed non-descendants to adjust for. `obstacle` says why even the total
    effect cannot be estimated, and is empty if it can.
    """

    def __init__(self, graph: CausalGraph, protected: str, outcome: str) -> None:
        self.graph = graph
        self.protected = protected
        self.outcome = outcome
        self._after = self._affected()
        on_paths = self._after & {outcome, *graph.ancestors(outcome)}
        self.on_paths = tuple(node for node in graph.topological_order if node in on_paths)
        self.descendants = tuple(node for node in self.on_paths if node in graph.observed)
        self.children = tuple(node for node in self.on_paths if protected in graph.parents(node))
        self._kept = self._before([outcome])
        self.obstacle = ""
        if on_paths:
            self.obstacle = self._obstacle()
            if self.obstacle and graph.selection:
                # A cause of selection that is no cause of the outcome may close the path to it.
                self._kept = self._before([outcome, *graph.selection])
                if not self._obstacle():
                    self.obstacle = ""
        self.baseline = self._kept if self.obstacle else self._pruned()

    def assignment(self, focal_children: Collection[str]) -> Assignment:
        """What each descendant sees when these children's edges carry the focal group. Raises if that is unknown."""
        if self.obstacle:
            raise NotIdentifiedError(self.obstacle)
        # For each descendant: whether it sees the focal group, and the child that settled this.
        seen: dict[str, tuple[bool, str]] = {}
        for child in self.children:
            for district in self._districts_fed_by(child):
                value, other = seen.setdefault(district[0], (child in focal_children, child))
                if value != (child in focal_children):
                    raise NotIdentifiedError(self._recanting(district, other, child))
                seen |= dict.fromkeys(district, (value, other))
        values: list[bool] = []
        for node in self.descendants:
            # A node that the protected one does not reach directly may see either group: the fewer changes the better.
            values.append(seen[node][0] if node in seen else values[-1])
        return tuple(values)

    @cached_property
    def districts(self) -> tuple[tuple[str, ...], ...]:
        """The descendants, parted into the sets that hidden causes join, directly or through the baseline."""
        shown = {*self._given(), *self.descendants}
        population = self.graph.without_selection()
        districts = CausalGraph(population, latent=set(population.nodes) - shown).districts()
        parts = (tuple(node for node in self.descendants if node in district) for district in districts)
        return tuple(part for part in parts if part)

    def _affected(self) -> set[str]:
        """The nodes that a change of group can reach."""
        return set(self.graph.descendants(self.protected))

    def _given(self) -> set[str]:
        """The nodes that every descendant's factor is conditioned on."""
        return {*self._kept, self.protected}

    def _before(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """The observed ancestors of these nodes that the protected one does not affect."""
        ancestors = set(self.graph.ancestors(nodes)) - self._after - {self.protected}
        return tuple(node for node in self.graph.observed if node in ancestors)

    def _obstacle(self) -> str:
        graph, protected, outcome = self.graph, self.protected, self.outcome
        if inside := [node for node in self.on_paths if node in graph.selection]:
            return f"The effect is not identified: the selection node {inside[0]!r} lies on a path to {outcome}."
        cut = graph.without_selection().without_edges((protected, child) for child in graph.children(protected))
        if not cut.d_separated(protected, self.descendants, self._kept):
            path = cut.open_paths(protected, self.descendants, self._kept, limit=1)[0]
            if _is_identifiable(graph.without_selection().latent_projection(), protected, outcome):
                return (
                    f"The total effect of {protected} on {outcome} is identified in the population, but not by "
                    f"adjustment, since the path {path} stays open. There is no estimator for such a case here."
                )
            return (
                f"The effect of {protected} on {outcome} is not identified: hidden causes join them in one district, "
                f"by the path {path}. No set of paths is identified until a variable on it is measured."
            )
        for position, node in enumerate(self.descendants if graph.selection else ()):
            past = [protected, *self._kept, *self.descendants[:position]]
            if not graph.d_separated(node, graph.selection, past):
                return (
                    f"The effect of {protected} on {outcome} is not identified from the selected rows: selection "
                    f"changes how {node} depends on its causes, by the path "
                    f"{graph.open_paths(node, graph.selection, past, limit=1)[0]}. The population's effects need "
                    "selection_weights= or rows from before the selection. From population shares, effect_bounds "
                    "gives a range for the total effect."
                )
        return ""

    def _pruned(self) -> tuple[str, ...]:
        """The baseline without what reaches the descendants only through the rest of it or through the group."""
        kept = list(self._kept if self.descendants else ())
        for node in list(kept):
            others = [other for other in kept if other != node]
            if self.graph.d_separated(node, self.descendants, [self.protected, *others]):
                kept = others
        return tuple(kept)

    def _districts_fed_by(self, child: str) -> list[tuple[str, ...]]:
        """The districts that a child lies in, or reaches through latent nodes alone."""
        out_of_latent = nx.DiGraph({node: self.graph.children(node) for node in self.graph.latent})
        out_of_latent.add_node(child)
        reached = reach(out_of_latent, [child])
        return [district for district in self.districts if reached & set(district)]

    def _recanting(self, district: tuple[str, ...], first: str, second: str) -> str:
        cause = (
            f"hidden causes join {joined(district)}" if len(district) > 1 else f"a latent node leads to {district[0]}"
        )
        edges = f"{self.protected} -> {first} and {self.protected} -> {second}"
        return (
            f"The effect is not identified: {cause}, so the district {{{', '.join(district)}}} recants: the paths that "
            f"start {edges} cannot be told apart. The nearest sets that are identified give both the same label; "
            "resolving=[] gives the total effect. instrumental_inequality can still refute 'no direct effect'."
        )


def _is_identifiable(graph: CausalGraph, protected: str, outcome: str) -> bool:
    """Tian and Pearl's test of whether the total effect is identified at all, on a graph without latent nodes."""
    towards_causes = nx.DiGraph({node: graph.parents(node) for node in graph.nodes})
    confounded = nx.Graph({node: graph.spouses(node) for node in graph.nodes})
    needed = reach(nx.restricted_view(towards_causes, [protected], []), [outcome])
    for district in nx.connected_components(confounded.subgraph(needed)):
        # Narrow by turns to the district that holds this one, and to its ancestors. What is left must be itself.
        within = set(graph.nodes)
        while True:
            enclosing = reach(confounded.subgraph(within), district)
            narrower = reach(towards_causes.subgraph(enclosing), district)
            if narrower == within:
                break
            within = narrower
        if within != district:
            return False
    return True
