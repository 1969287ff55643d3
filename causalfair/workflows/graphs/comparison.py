"""`compare_graphs`: whether a finding holds under every plausible graph."""

import math
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, fields, replace
from itertools import chain, islice
from typing import Any, Unpack, get_args

import pandas as pd

from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.analyses.effects.decomposition import path_effects
from causalfair.analyses.effects.in_audit import CRITERION_WORDS, TERM_WORDS, end_paths_at_model_or_column
from causalfair.analyses.effects.plan import Method
from causalfair.analyses.offer import Finished, Offer
from causalfair.core.errors import GraphError, LimitError, NotIdentifiedError, check_choice
from causalfair.core.inference import Verdict, check_alpha
from causalfair.core.limits import MAX_GRAPH_FITS, MAX_GRAPHS
from causalfair.core.progress import track
from causalfair.core.protocols import (
    GraphLike,
    GroupChoice,
    Learner,
    Model,
    Names,
    Paths,
    Positive,
    Scale,
    TableLike,
    Target,
    Tiers,
)
from causalfair.core.results import BOUND_COLUMNS, TIDY_COLUMNS, Result, tabulate
from causalfair.core.wording import count_of, label_text
from causalfair.inputs.graph import CausalGraph, Listing, as_graph
from causalfair.inputs.graph.declaration import Nodes
from causalfair.inputs.graph.tables import require_observed
from causalfair.inputs.graph.variations import (
    as_hidden_cause,
    completed,
    deciding_orientations,
    edge_set,
    oriented_graphs,
    single_changes,
    with_tiers,
)
from causalfair.inputs.tables import TableOptions, as_names, column_names
from causalfair.methods.learnt_graphs import MOST_ORIENTATIONS
from causalfair.workflows.graphs.disagreement import in_words, judge_together
from causalfair.workflows.graphs.estimators import estimator, paths_in
from causalfair.workflows.graphs.repair import RepairedGraph

_NOT_IDENTIFIED = "not identified"


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class GraphComparison(Result):
    """`tidy()` has each term's least and greatest estimate as its bounds, and an interval that holds every graph's.

    `results` has the estimates and verdicts under each of `graphs`. `by_graph` says how each differs from the first,
    which `fit` it shares, and its verdicts. `deciding` lists the least changes that alter a verdict.
    """

    graphs: tuple[CausalGraph, ...]
    results: tuple[Result, ...]
    by_graph: pd.DataFrame
    deciding: pd.DataFrame


def _follows_a_repair(offer: Offer, earlier: Mapping[str, Finished]) -> bool:
    """It repeats the audit's own path analysis: under the repaired graph or, on request, under those near its own."""
    paths, repair = earlier.get("path_effects"), earlier.get("repair_graph")
    graph: Any = offer.inherits.get("graph")
    if paths is not None:
        offer.inherits.update(paths.keywords)
        graph = paths.keywords.get("graph")
    offer.inherits["graphs"] = graph
    if offer.is_named("compare_graphs"):
        return True
    if paths is None or repair is None or repair.keywords["graph"] != graph:
        return False
    assert isinstance(repair.result, RepairedGraph)
    protected = tuple(as_names(paths.keywords["protected"]))
    mended = _readings(repair.result, protected, paths.keywords["outcome"])
    offer.inherits["graphs"] = [next(oriented_graphs(as_graph(graph))), *mended]
    return not repair.result.added.empty


def _readings(repair: RepairedGraph, protected: Nodes, outcome: object) -> list[CausalGraph]:
    """A repair's directions that the data leave open, and the one in which the group has no new mediator."""
    graphs = list(islice(deciding_orientations(repair.graph, protected), MOST_ORIENTATIONS))
    confounded = graphs[0]
    for source, target, fits in repair.added[["source", "target", "hidden_cause"]].to_numpy():
        if fits and source in protected and target != outcome:
            confounded = as_hidden_cause(confounded, (source, target))
    return [*graphs, confounded]


@analysis(
    "Do the findings on paths survive a change of the graph?",
    Topic.GRAPH_CHECKS,
    in_audit=InAudit(
        place=201,
        roles=end_paths_at_model_or_column,
        is_called_for=_follows_a_repair,
        is_incidental=lambda offer: not offer.is_asked_for,
        audits="outcome",
        takes_tolerance=True,
        positive_for="outcome",
    ),
    reporting=Reporting(criterion_words=CRITERION_WORDS, term_words=TERM_WORDS),
)
def compare_graphs(
    data: TableLike,
    graphs: GraphLike | Iterable[GraphLike],
    *,
    protected: Names,
    outcome: str | Model,
    tiers: Tiers = None,
    unfair: Paths = None,
    resolving: Names = None,
    target: Target = "all",
    method: Method = "auto",
    interactions: bool = False,
    selection_weights: str | None = None,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    positive: Positive = None,
    threshold: float | None = None,
    scale: Scale = "linear",
    favourable: bool = True,
    learner: Learner | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> GraphComparison:
    """Run `path_effects` under each of several graphs, and keep the verdicts on which they all agree.

    The others are `inconclusive`, and the result names the arrows that decide them. Graphs that lead to the same
    estimator share one fit. It assumes that one of the graphs is right, and does not test them against the data.

    Parameters
    ----------
    graphs
        A list of graphs. One graph, outside a list, stands for itself and each single change of it: an arrow added,
        reversed or replaced by a hidden cause. An unoriented arrow is tried both ways.
    outcome
        The node at which the paths end, or a fitted model whose inputs are nodes.
    tiers
        Lists of the observed nodes, earliest first, by default the graph's own. No change against them is tried.
    method
        As in `path_effects`. Only "auto" lets graphs share a fit.
    interactions
        With method="linear", let each mediator's slope in the outcome differ by group.
    selection_weights
        The column that holds 1 over each row's chance of selection into the data.

    Returns
    -------
    GraphComparison
        The range of each term, the verdicts of `path_effects`, and the changes that are `deciding`.

    Examples
    --------
    >>> import causalfair as cf
    >>> drawn = "gender -> department -> admitted; gender -> admitted"
    >>> graphs = [drawn, f"{drawn}; department <-> admitted"]
    >>> berkeley = cf.load_dataset("berkeley")
    >>> compared = cf.compare_graphs(berkeley, graphs, protected="gender", outcome="admitted", counts="count")
    >>> print(compared.verdicts["direct_effect"])
    inconclusive
    >>> print(*compared.deciding.loc[0], sep=": ")
    direct_effect: admitted <-> department added: not_estimable
    """
    check_alpha(alpha)
    check_choice("method", method, get_args(Method.__value__))
    models = _graphs(graphs, tiers)
    sources, columns = tuple(as_names(protected)), column_names(data)
    for model in models:
        model.require_columns(columns)
        require_observed(model, [*sources, outcome] if isinstance(outcome, str) else sources)
    if not sources or outcome in sources:
        raise GraphError("protected= and outcome= must name different nodes of the graph.")
    labelled = None if unfair is None else _labelled(models, unfair, sources, outcome)
    resolving = None if resolving is None else as_names(resolving)
    options: dict[str, Any] = {
        "protected": sources,
        "outcome": outcome,
        "resolving": resolving,
        "target": target,
        "method": method,
        "interactions": interactions,
        "selection_weights": selection_weights,
        "focal": focal,
        "reference": reference,
        "positive": positive,
        "threshold": threshold,
        "scale": scale,
        "favourable": favourable,
        "learner": learner,
        "alpha": alpha,
        "tolerance": tolerance,
        "seed": seed,
        **table_options,
    }
    calls = [
        options | {"graph": model, "unfair": None if labelled is None else labelled[number]}
        for number, model in enumerate(models)
    ]
    keys = [_key(call) for call in calls]
    firsts: dict[Hashable, dict[str, Any]] = {}
    for key, call in zip(keys, calls, strict=True):
        firsts.setdefault(key, call)
    if len(firsts) > MAX_GRAPH_FITS:
        raise LimitError(
            f"These {len(models):,} graphs need {len(firsts):,} fits, and the limit is {MAX_GRAPH_FITS:,}. "
            "Give tiers=, or list the graphs that are plausible."
        )
    fits = {key: _fit(data, call) for key, call in track(firsts.items(), "Fitting each estimator", len(firsts))}
    return _comparison(models, [fits[key] for key in keys], list(map(list(fits).index, keys)), alpha)


def _graphs(graphs: Any, tiers: Tiers) -> list[CausalGraph]:
    """The distinct graphs to compare, the first given one first."""
    if isinstance(graphs, Listing) and graphs.truncated:
        raise LimitError("More graphs fit the data than are listed, and a verdict needs them all. Give finer tiers.")
    if isinstance(graphs, Iterable) and not _is_one_graph(graphs):
        graphs = list(islice(graphs, MAX_GRAPHS + 1)) if isinstance(graphs, Iterator) else list(graphs)
    found: Iterator[CausalGraph]
    if _is_one_graph(graphs):
        own = with_tiers(as_graph(graphs), tiers)
        found = chain(oriented_graphs(own), single_changes(next(oriented_graphs(own))))
    else:
        found = chain.from_iterable(oriented_graphs(with_tiers(as_graph(each), tiers)) for each in graphs)
    distinct: dict[CausalGraph, None] = {}
    for graph in found:
        distinct[graph] = None
        if len(distinct) > MAX_GRAPHS:
            raise LimitError(f"There are over {MAX_GRAPHS:,} graphs to compare. Give tiers=, or list fewer.")
    if not distinct:
        raise GraphError("graphs= is empty. Pass a graph, or a list of them.")
    return list(distinct)


def _is_one_graph(value: object) -> bool:
    """A list of (cause, effect) pairs is one graph."""
    if isinstance(value, list) and value:
        return all(isinstance(each, tuple | list) and isinstance(next(iter(each), None), str) for each in value)
    return isinstance(value, str | os.PathLike) or hasattr(value, "edges") or not isinstance(value, Iterable)


def _labelled(models: Sequence[CausalGraph], unfair: Paths, sources: Nodes, outcome: object) -> list[list[Nodes]]:
    """For each graph, the unfair paths that it has. Each path must be in some graph."""
    written = [unfair] if isinstance(unfair, str) else list(unfair or ())
    if not isinstance(outcome, str):
        return [list(written)] * len(models)  # type: ignore[arg-type]
    paths = []
    for item in written:
        for model in models:
            with suppress(GraphError):
                paths += model.require_paths([item])
                break
        else:
            models[0].require_paths([item])
    kept = [paths_in(model, paths, outcome) for model in models]
    for path in paths:
        if not any(path in own for own in kept):
            raise GraphError(f"The path {' -> '.join(path)!r} leads from {sources[0]!r} to {outcome!r} in no graph.")
    return kept


def _key(call: Mapping[str, Any]) -> Hashable:
    """Equal for calls that give the same estimates. Where that is not known, each graph has its own fit."""
    graph: CausalGraph = call["graph"]
    if call["method"] != "auto" or graph.selection or not isinstance(call["outcome"], str):
        return graph
    found = estimator(graph, call["protected"], call["outcome"], call["unfair"], call["resolving"])
    if found is None:
        return _NOT_IDENTIFIED
    ends = call["protected"], (call["outcome"],)
    checks = [completed(graph, *ends, as_confounders=each) for each in (True, False) if graph.is_discovered]
    return found, graph.observed, graph.unordered, *checks


def _fit(data: TableLike, call: Mapping[str, Any]) -> Result:
    """The estimates and verdicts alone, since a whole result is as large as its table."""
    try:
        found = path_effects(data, by_mediator=False, **call)
    except NotIdentifiedError:
        is_labelled = call["unfair"] is not None or call["resolving"] is not None
        criteria = ["direct_effect", "path_specific_fairness" if is_labelled else "indirect_effect"]
        return Result(
            analysis="path_effects",
            title="Not identified by the graph",
            _table=tabulate([], call["alpha"]),
            verdicts=dict.fromkeys(criteria, Verdict.NOT_ESTIMABLE),
            reasons=dict.fromkeys(criteria, "The effect is not identified. path_effects on this graph says why."),
        )
    parts = {each.name: getattr(found, each.name) for each in fields(Result)}
    return replace(Result(**parts), _table=found.headline())


def _comparison(
    graphs: Sequence[CausalGraph], results: Sequence[Result], fits: Sequence[int], alpha: float
) -> GraphComparison:
    edges = [edge_set(graph) for graph in graphs]
    findings, changes = judge_together(edges, results, alpha)
    deciding = pd.DataFrame(map(astuple, changes), columns=["criterion", "change", "verdict"])
    by_graph = pd.DataFrame(
        {"change": in_words(edges[0], own), "fit": fit, **result.verdicts}
        for own, fit, result in zip(edges, fits, results, strict=True)
    )
    fitted = next((result for result in results if result.rows.total), results[0])
    return GraphComparison(
        analysis="compare_graphs",
        title=f"Paths under {count_of(len(graphs), 'graph')}",
        _table=_ranges(results, alpha),
        **findings.fields(),
        remarks=_changes_of_sign(results),
        assumptions=("One of the graphs is right. None was tested against the data here.",),
        **{name: getattr(fitted, name) for name in ("units", "rows", "columns", "blanks", "notes")},
        details={"Changes that decide": deciding},
        settings={**fitted.settings, "graphs": len(graphs), "fits": len(set(fits))},
        graphs=tuple(graphs),
        results=tuple(results),
        by_graph=by_graph,
        deciding=deciding,
    )


def _changes_of_sign(results: Sequence[Result]) -> tuple[str, ...]:
    """Graphs can agree that there is an effect, and not on whom it favours."""
    signs: dict[tuple[str, Hashable], set[bool]] = {}
    for result in dict.fromkeys(results):
        for row in result.tidy().to_dict("records"):
            if row["term"] in ("direct", "indirect", "unfair") and row["ci_low"] * row["ci_high"] > 0:
                signs.setdefault((row["term"], row["group"]), set()).add(row["ci_low"] > 0)
    return tuple(
        f"For {label_text(group)}, the {term} effect is surely positive under one graph and surely negative under "
        "another, so who is worse off depends on the graph."
        for (term, group), own in signs.items()
        if len(own) > 1
    )


def _ranges(results: Sequence[Result], alpha: float) -> pd.DataFrame:
    """Each term's range over the graphs that give it. A note counts those that do not."""
    records = {result: result.tidy().to_dict("records") for result in dict.fromkeys(results)}
    given: dict[tuple[str, Hashable], list[Mapping[Hashable, Any]]] = {}
    for row in chain.from_iterable(records[result] for result in results):
        given.setdefault((row["term"], row["group"]), []).extend([] if math.isnan(row["ci_low"]) else [row])
    rows = []
    for (term, group), found in given.items():
        values = [row[name] for row in found for name in ("estimate", *BOUND_COLUMNS) if pd.notna(row.get(name))]
        lacking = len(results) - len(found)
        rows.append(
            {
                "term": term,
                "group": group,
                "ci_low": min((row["ci_low"] for row in found), default=math.nan),
                "ci_high": max((row["ci_high"] for row in found), default=math.nan),
                "bound_low": min(values, default=math.nan),
                "bound_high": max(values, default=math.nan),
                "note": f"not estimable under {lacking:,} of {count_of(len(results), 'graph')}" if lacking else "",
            }
        )
    return pd.DataFrame(rows, columns=[*TIDY_COLUMNS, *BOUND_COLUMNS, "note"]) if rows else tabulate([], alpha)
