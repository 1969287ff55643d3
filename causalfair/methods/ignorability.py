"""Ignorability under selection (Fawkes, Evans and Sejdinovic): from the graph, and the shares that can refute it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, GraphError, listing
from causalfair.core.inference import Estimate, Verdict
from causalfair.core.protocols import Label, Names
from causalfair.core.results import Result, tabulate
from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph, GraphPath
from causalfair.inputs.graph.tables import require_observed
from causalfair.inputs.tables.groups import Groups, group_position
from causalfair.methods.paths.identification import Identification

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PATHS = 20  # listed for each covariate, since their number can grow exponentially; one settles the verdict
_ROUNDING_OF_SHARES = 0.02  # by which published shares can exceed 1 in all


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

    def plot(self, ax: Axes | None = None) -> Axes:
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
    paths_to = _open_paths(population, sources, nodes)
    rows = [_row(model, sources, node, paths) for node, paths in paths_to.items()]
    # Those that selection opens come first, and the shortest of them is put in words.
    distinct = dict.fromkeys(path for paths in paths_to.values() for path in paths)
    ordered = tuple(sorted(distinct, key=lambda path: (not path.colliders, len(path.nodes), path.nodes)))
    name = joined(sources)
    no_path = f"no path between {name} and the other causes of the covariates."
    if ordered:
        case = "open paths"
        reason = (
            f"Among these rows, {name} is tied to the other causes of "
            f"{joined((node for node, paths in paths_to.items() if paths), most=4)}, "
            "so counterfactuals fitted to them are wrong unless effects cancel exactly. "
            f"{_in_words(population, ordered[0])}"
        )
    elif model.selection:
        case = "harmless selection"
        reason = f"Selection on {joined(model.selection)} opens {no_path}"
    else:
        case = "no selection"
        reason = f"The graph has no selection and {no_path}"
    remarks = [f"The open paths are {joined(ordered, most=6)}."] if len(ordered) > 1 else []
    parents = [node for node in population.ancestors(sources) if node not in sources]
    if parents:
        remarks.append(f"{name} is not ancestrally closed: it has causes of its own ({joined(parents, most=4)}).")
    return SelectionAnalysis(
        analysis="selection_analysis",
        title="Does selection break counterfactual fairness?",
        _table=tabulate(rows, alpha=0.05),  # counts of paths are exact, at any level
        verdicts={"ignorability": Verdict.VIOLATED if ordered else Verdict.SATISFIED},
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


def _open_paths(population: CausalGraph, sources: Sequence[str], nodes: Sequence[str]) -> dict[str, list[GraphPath]]:
    """For each node X, the open paths from the group to the noises of which X(a) is a function."""
    noise = {node: f"noise({node})" for node in population.nodes if node not in sources}
    noisy = population.with_edges((own, node) for node, own in noise.items())
    # Setting the group cuts the edges into it, so its own causes reach X(a) only by other ways.
    intervened = population.without_edges(edge for edge in population.edges if edge[1] in sources)
    linked = {node for node, own in noise.items() if not noisy.d_separated(sources, own)}
    paths_to = {}
    for node in nodes:
        causes = [noise[cause] for cause in sorted(linked & {node, *intervened.ancestors(node)})]
        paths_to[node] = list(noisy.open_paths(sources, causes, limit=_MOST_PATHS)) if causes else []
    return paths_to


def _row(graph: CausalGraph, sources: Sequence[str], node: str, paths: Sequence[GraphPath]) -> Estimate:
    extra = {"verdict": Verdict.VIOLATED if paths else Verdict.SATISFIED, "open_paths": tuple(map(str, paths))}
    note = f"only the first {_MOST_PATHS} paths are counted" if len(paths) == _MOST_PATHS else ""
    return Estimate(node, None, len(paths), 0.0, note=note, extra=extra | _survival(graph, sources, node))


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


def _survival(graph: CausalGraph, sources: Sequence[str], node: str) -> dict[str, bool]:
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
        survival = _survival(graph, sources, node)
        figures[f"effects on {node}, for people like those selected"] = survival["effect_identified"]
    return pd.DataFrame({"figure": list(figures), "survives": list(figures.values())})


def numbers_by_group(option: str, given: Mapping[Label, float], groups: Groups) -> FloatArray:
    """A keyword's number for each of the groups, and NaN for those that it leaves out."""
    if not hasattr(given, "items"):
        raise DataError(f"{option}= maps each group to a number, as in {{{groups.labels[0]!r}: 0.5}}.")
    values = np.full(len(groups.labels), np.nan)
    for label, number in given.items():
        if not isinstance(number, Real) or not 0 <= float(number) < math.inf:
            raise DataError(f"{option}= gives {number!r} for {label!r}, where a number, 0 or more, is needed.")
        values[group_position(option, label, groups.labels, groups.columns)] = number
    return values


def shares_of_population(given: Mapping[Label, float], groups: Groups) -> FloatArray:
    """Shares that add up to 1, from shares or counts. One group that is left out gets the rest."""
    shares = numbers_by_group("population_shares", given, groups)
    if np.nanmax(shares) < 1 and np.nansum(shares) > 1 + _ROUNDING_OF_SHARES:
        raise DataError(
            f"population_shares= adds up to {np.nansum(shares):.3g}, which is more than the whole population. Give "
            "shares that add up to 1, or counts."
        )
    lacking = np.isnan(shares)
    if lacking.sum() == 1 and np.nansum(shares) < 1:
        shares[lacking] = 1 - np.nansum(shares)
    if absent := [label for label, share in zip(groups.labels, shares, strict=True) if not share > 0]:
        raise DataError(f"population_shares= needs a share or a count above 0 for {listing(absent)}.")
    return np.asarray(shares / shares.sum())
