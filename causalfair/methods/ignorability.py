"""Ignorability under selection, from the graph (Fawkes, Evans and Sejdinovic)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from causalfair.core.errors import GraphError
from causalfair.core.inference import Estimate, Verdict
from causalfair.core.protocols import Names
from causalfair.core.results import Result, tabulate
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph, GraphPath
from causalfair.inputs.graph.tables import require_observed
from causalfair.methods.paths.identification import Identification

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PATHS = 20


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SelectionAnalysis(Result):
    """`tidy()` has one row a covariate: its number of open paths, its verdict, and what survives selection.

    `case` is "no selection", "harmless selection" or "open paths". A path ends at a node's own noise.
    """

    case: str
    open_paths: tuple[GraphPath, ...]
    ancestrally_closed: bool
    _graph: CausalGraph

    def _overview(self) -> pd.DataFrame:
        shown = self._table[["term", "estimate", "verdict", "note"]]
        return shown.rename(columns={"term": "column", "estimate": "open paths"})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The graph with the open paths, and the paths by which selection opens them."""
        graph = self._graph.with_latent_parents()
        drawn = [GraphPath(path.nodes[:-1], path.arrows[:-1]) for path in self.open_paths]
        drawn += [way for path in self.open_paths for node in path.colliders for way in _to_selection(graph, node)]
        return graph.plot(ax, self.settings["protected"], {"open paths": drawn} if drawn else {})


def ignorability(
    model: CausalGraph,
    protected: Names,
    covariates: Names,
    prediction: str | None = None,
    outcome: str | None = None,
) -> SelectionAnalysis:
    """What the graph alone says: whether selection ties the group to the other causes of any covariate."""
    sources = require_observed(model, protected)
    nodes = [
        node for node in model.require(model.observed if covariates is None else covariates) if node not in sources
    ]
    if not sources or not nodes:
        raise GraphError("Ignorability needs a protected node and at least one other node as a covariate.")
    population = model.with_latent_parents()
    noise = {node: f"noise({node})" for node in population.nodes if node not in sources}
    noisy = population.with_edges((own, node) for node, own in noise.items())
    intervened = population.without_edges(edge for edge in population.edges if edge[1] in sources)
    linked = {node for node, own in noise.items() if not noisy.d_separated(sources, own)}
    rows, paths = [], dict[GraphPath, None]()
    for node in nodes:
        causes = [noise[cause] for cause in sorted(linked & {node, *intervened.ancestors(node)})]
        found = noisy.open_paths(sources, causes, limit=_MOST_PATHS) if causes else []
        paths |= dict.fromkeys(found)
        extra = {"verdict": Verdict.VIOLATED if found else Verdict.SATISFIED, "open_paths": tuple(map(str, found))}
        note = f"only the first {_MOST_PATHS} paths are counted" if len(found) == _MOST_PATHS else ""
        rows.append(Estimate(node, None, len(found), 0.0, note=note, extra=extra | _survival(model, sources, node)))
    ordered = tuple(sorted(paths, key=lambda path: (not path.colliders, len(path.nodes), path.nodes)))
    name, parents = joined(sources), [node for node in population.ancestors(sources) if node not in sources]
    if ordered:
        case, verdict = "open paths", Verdict.VIOLATED
        reason = (
            f"Among these rows, {name} is tied to the other causes of "
            f"{joined((row.term for row in rows if row.value), most=4)}, "
            "so counterfactuals fitted to them are wrong unless effects cancel exactly. "
            f"{_in_words(population, ordered[0])}"
        )
    else:
        case, verdict = "harmless selection" if model.selection else "no selection", Verdict.SATISFIED
        opening = (
            f"Selection on {joined(model.selection)} opens" if model.selection else "The graph has no selection and"
        )
        reason = f"{opening} no path between {name} and the other causes of the covariates."
    remarks = [f"The open paths are {joined(ordered, most=6)}."] if len(ordered) > 1 else []
    if parents:
        remarks.append(f"{name} is not ancestrally closed: it has causes of its own ({joined(parents, most=4)}).")
    return SelectionAnalysis(
        analysis="selection_analysis",
        title="Does selection break counterfactual fairness?",
        _table=tabulate(rows, alpha=0.05),  # counts of paths are exact, at any level
        verdicts={"ignorability": verdict},
        reasons={"ignorability": reason},
        remarks=tuple(remarks),
        assumptions=(
            f"The graph is right, and in the population {name} is as good as random, apart from the causes drawn. "
            "That is commonly accepted for sex at birth and rejected for race.",
        ),
        details={"What survives selection": _surviving_rates(model, sources, prediction, outcome)},
        settings={"protected": sources, "covariates": nodes, "selection": model.selection, "case": case},
        case=case,
        open_paths=ordered,
        ancestrally_closed=not parents,
        _graph=model,
    )


def _to_selection(graph: CausalGraph, node: str) -> Iterator[GraphPath]:
    return filter(None, (next(graph.directed_paths(node, selected), None) for selected in graph.selection))


def _in_words(graph: CausalGraph, path: GraphPath) -> str:
    if not path.colliders:
        return f"A common cause does this, by the path {path}."
    collider = path.colliders[0]
    way = next(_to_selection(graph, collider), None)
    how = f"Rows were selected on {collider}" + (f" ({way})" if way and collider not in graph.selection else "")
    return f"{how}, which opens the path {path}."


def _unchanged(graph: CausalGraph, node: str, given: Sequence[str]) -> bool:
    """Whether a node's distribution, given others, is the same in the selected rows as in the population."""
    return not graph.selection or (node not in graph.selection and graph.d_separated(node, graph.selection, given))


def _survival(graph: CausalGraph, sources: Sequence[str], node: str) -> dict[str, Any]:
    if node not in graph.observed:
        return {}
    effect = Identification(graph.merged(sources), sources[0], node)
    return {"group_means_survive": _unchanged(graph, node, sources), "effect_identified": not effect.obstacle}


def _surviving_rates(
    graph: CausalGraph, sources: Sequence[str], prediction: str | None, outcome: str | None
) -> pd.DataFrame:
    """Whether each figure of the selected rows equals the population's."""
    require_observed(graph, filter(None, [prediction, outcome]))
    figures = {}
    if prediction:
        figures["selection rates and impact ratios"] = _unchanged(graph, prediction, sources)
    if outcome:
        figures["base rates"] = _unchanged(graph, outcome, sources)
    if prediction and outcome:
        figures["true and false positive rates"] = _unchanged(graph, prediction, [*sources, outcome])
        figures["predictive values"] = _unchanged(graph, outcome, [*sources, prediction])
    for node in filter(None, [prediction, outcome]):
        figures[f"effects on {node}, for people like those selected"] = _survival(graph, sources, node)[
            "effect_identified"
        ]
    return pd.DataFrame({"figure": list(figures), "survives": list(figures.values())})
