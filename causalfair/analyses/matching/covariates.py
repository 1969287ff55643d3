"""Choosing covariates from a graph, or checking the user's against it."""

from collections.abc import Sequence
from dataclasses import dataclass

from causalfair.core.errors import DataError, NotIdentifiedError, check_choice
from causalfair.core.protocols import Names
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph, GraphPath
from causalfair.inputs.tables import as_names

_MOST_PATHS = 5_000  # each causal path is listed to tell it from the others, and their number can explode


def check_effect(effect: str, graph: object) -> None:
    check_choice("effect", effect, ("direct", "total"))
    if effect == "total" and graph is None:
        raise DataError("effect='total' needs a graph= that holds the audited columns, to tell which are mediators.")


@dataclass(frozen=True)
class Covariates:
    """The columns to match on, warnings about them, and why they support no verdict, if they do not."""

    names: Sequence[str]
    warnings: Sequence[str] = ()
    fault: str = ""


@dataclass(frozen=True)
class AuditedEffect:
    """The edge from the protected attribute to the prediction, or with `total` every causal path between them."""

    graph: CausalGraph
    protected: Sequence[str]
    prediction: str
    outcome: str | None
    total: bool

    @classmethod
    def of(
        cls, graph: CausalGraph, protected: Names, prediction: str, outcome: str | None, effect: str
    ) -> AuditedEffect:
        return cls(graph, graph.require(protected), prediction, outcome, effect == "total")

    def covariates(self, covariates: Names, exact: Names) -> Covariates:
        """The user's covariates, or else those that the graph calls for, checked against the graph."""
        names = list(self.choose()) if covariates is None else as_names(covariates)
        warnings, fault = self.check(as_names([*names, *as_names(exact)]))
        if fault:
            fault = f"By the graph, this match supports no verdict. {fault}"
        return Covariates(names, warnings, fault)

    def choose(self) -> tuple[str, ...]:
        """Covariates that, with the outcome and the selection nodes, block every path but those under audit."""
        graph = self.graph
        ends = [*self.protected, self.prediction, *as_names(self.outcome)]
        barred = {*graph.require(ends), *graph.descendants(self.protected if self.total else ())}
        barred |= set(graph.descendants(self.prediction))
        # If any set is valid, so is that of all the allowed ancestors.
        ancestors = tuple(
            node for node in graph.ancestors([*ends, *graph.selection]) if node in graph.observed and node not in barred
        )
        parents = tuple(node for node in graph.parents(self.prediction) if node in ancestors)
        if not self.total and self.open_path(parents) is None:
            return parents
        if (path := self.open_path(ancestors)) is None:
            return ancestors
        held = joined([*ancestors, *as_names(self.outcome)]) or "nothing"
        raise NotIdentifiedError(
            f"No covariates isolate the {'total' if self.total else 'direct'} effect of {joined(self.protected)} on "
            f"{self.prediction}: the path {path} stays open with {held} held equal. "
            + ("Try effect='direct', which may match on mediators." if self.total else "Measure a variable on it.")
        )

    def open_path(self, covariates: Sequence[str]) -> GraphPath | None:
        """A path that is not under audit and that these covariates leave open."""
        graph = self.graph
        given = [*covariates, *as_names(self.outcome)]
        if not self.total:
            graph = graph.without_edges((node, self.prediction) for node in self.protected)
        causal = sum(graph.count_paths(node, self.prediction) for node in self.protected) if self.total else 0
        if causal > _MOST_PATHS:
            raise NotIdentifiedError(
                f"The graph has {causal:,} causal paths to {self.prediction!r}, too many to check for effect='total'. "
                "Use effect='direct', or path_effects."
            )
        # Among one more path than there are causal ones, one must be of another kind.
        paths = graph.open_paths(self.protected, self.prediction, given, limit=causal + 1)
        return next((path for path in paths if not (self.total and path.directed)), None)

    def _path_through(self, mediator: str) -> str:
        source = next(node for node in self.protected if mediator in self.graph.descendants(node))
        legs = [
            ends if ends in self.graph.edges else next(self.graph.directed_paths(*ends)).nodes
            for ends in ((source, mediator), (mediator, self.prediction))
        ]
        return " -> ".join([*legs[0], *legs[1][1:]])

    def check(self, covariates: Sequence[str]) -> tuple[list[str], str]:
        """Warnings about the user's covariates, and what keeps them from supporting a verdict, if anything."""
        graph = self.graph
        notes = []
        fault = ""
        known = [name for name in covariates if name in graph]
        if strangers := [name for name in covariates if name not in graph]:
            notes.append(f"The graph lacks {joined(strangers)}, so matching on it could not be checked.")
        between = set(graph.descendants(self.protected)) & set(graph.ancestors(self.prediction))
        if mediators := [name for name in known if name in between]:
            paths = joined(map(self._path_through, mediators), most=2)
            which = "is a mediator: matching on it" if len(mediators) == 1 else "are mediators: matching on them"
            notes.append(f"{joined(mediators)} {which} hides whatever runs along {paths}.")
            if self.total:
                fault = notes[-1]
        for name in known:
            if after := next(graph.directed_paths(self.prediction, name), None):
                fault = f"{name} follows from the audited column ({after}), so matching on it distorts the gap."
                notes.append(fault)
        if (open_path := self.open_path(known)) is not None:
            fault = f"The covariates leave the path {open_path} open, which adds to the gap."
            if open_path.colliders:
                fault += f" Holding the collider {joined(open_path.colliders)} equal opens it."
            notes.append(fault)
        return notes, fault
