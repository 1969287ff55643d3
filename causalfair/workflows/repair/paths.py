"""The unfair paths into a model that is yet to be fitted."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from causalfair.analyses.effects.terms import contrasts
from causalfair.core.errors import DataError, GraphError, listing
from causalfair.core.protocols import GraphLike, Names, Paths
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import require_observed
from causalfair.methods.paths.engine import Engine, Steps
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels
from causalfair.workflows.repair.cohort import unused_name


@dataclass(frozen=True, eq=False)
class UnfairPaths:
    """`terms` holds the two means of each version of the unfair effect, and `keywords` those of its audit."""

    found: Identification
    terms: dict[str, tuple[Steps, Steps]]
    keywords: dict[str, Any]

    @classmethod
    def of(
        cls,
        source: GraphLike,
        protected: Sequence[str],
        columns: Collection[str],
        inputs: Sequence[str],
        unfair: Paths,
        resolving: Names,
    ) -> UnfairPaths:
        """Raises where the unfair effect is not identified. With no paths labelled, all are unfair."""
        drawn = as_graph(source)
        sources = require_observed(drawn, protected)
        label = _label(drawn, columns)
        graph = CausalGraph(drawn, latent=[*drawn.latent, *label])
        if strangers := [name for name in inputs if name not in graph.observed]:
            raise GraphError(
                f"The model would read {listing(strangers)}, which the graph lacks. Add it with its causes."
            )
        end = unused_name("prediction", [*graph.nodes, *columns])
        whole = graph.with_edges([(name, end) for name in inputs], [end])
        if unfair is not None:
            unfair = _ending_at(drawn.require_paths(unfair), label, whole, end)
        elif resolving is None:
            resolving = ()
        found = Identification(whole.merged(sources), sources[0], end)
        labels = Labels.of(whole, sources, end, unfair, resolving)
        assert labels is not None
        wanted = contrasts(found, labels.unfair_children(found.children), by_mediator=False)
        terms = {
            term: (Engine.steps(found.assignment(first)), Engine.steps(found.assignment(second)))
            for term, (first, second) in wanted.items()
            if term in ("unfair", "unfair_at_focal") and first != second
        }
        return cls(found, terms, {"graph": graph, "unfair": unfair, "resolving": resolving, "by_mediator": False})


def _label(graph: CausalGraph, columns: Collection[str]) -> list[str]:
    """The node that stands for y, if there is one."""
    absent = [node for node in graph.observed if node not in columns]
    if len(absent) > 1 or any(child not in graph.selection for node in absent for child in graph.children(node)):
        raise DataError(
            f"X has no column for the graph's {listing(absent)}. It may lack only the label, which must cause no other "
            "node. Mark unmeasured nodes [latent]."
        )
    return absent


def _ending_at(
    paths: Sequence[tuple[str, ...]], label: Collection[str], graph: CausalGraph, end: str
) -> list[tuple[str, ...]]:
    """The user's paths to the label as paths to the model. One whose last step the model does not read is closed."""
    to_label = [(*path[:-1], end) for path in paths if path[-1] in label and path[-2] in graph.parents(end)]
    return to_label + [path for path in paths if path[-1] not in label and path[-1] in graph.ancestors(end)]
