"""`selection_analysis`: what the graph says of ignorability, held against the data where there are any."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from causalfair.analyses.declaration import GRAPH_LIMIT, InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import Offer
from causalfair.core.inference import Verdict, check_alpha
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import GraphLike, Names, TableLike
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import load_graph_table
from causalfair.inputs.tables import Table, TableOptions
from causalfair.methods.dependence.missing_arrows import (
    CORRELATION_TOLERANCE,
    contradiction,
    missing_arrows,
    unconfirmed,
)
from causalfair.methods.ignorability import SelectionAnalysis, ignorability


def _roles(offer: Offer) -> None:
    """Every node is judged, whichever columns the audit matches on."""
    offer.inherits["covariates"] = None
    for role in ("prediction", "outcome"):
        if not offer.is_node(offer.inherits.get(role)):
            offer.inherits[role] = None


def _lacks(offer: Offer) -> str:
    if offer.graph is None or offer.graph.selection or offer.is_asked_for or "only" in offer.audit.shared:
        return ""
    return "a causal graph with a selection node"


@analysis(
    "By the graph, does selection into the data break counterfactual fairness?",
    Topic.SELECTION,
    in_audit=InAudit(place=1, roles=_roles, lacks=_lacks),
    reporting=Reporting(
        checks_assumptions=True,
        limit=GRAPH_LIMIT,
        legend="noise(x) stands for all the causes of x that are not drawn.",
        criterion_words={"ignorability": "ignorability of selection"},
        figures="graph first",
    ),
)
def selection_analysis(
    graph: GraphLike,
    *,
    protected: Names,
    covariates: Names = None,
    prediction: str | None = None,
    outcome: str | None = None,
    data: TableLike | None = None,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> SelectionAnalysis:
    """Whether, among the selected rows, the group is independent of what each covariate would be in any group.

    That is ignorability (Fawkes, Evans and Sejdinovic 2022). Only then can a model with independent noises, fitted to
    those rows, have the true counterfactuals. The answer comes from the graph, and takes the group to be as good as
    random in the population, apart from the causes that are drawn.

    Parameters
    ----------
    covariates
        The nodes to judge, by default every observed one.
    prediction
        The node of the decision or score. With it, `details` says which of its rates survive selection.
    outcome
        The node of what really happened, likewise.
    data
        The selected rows. A pass then needs the independencies on which it rests to be uncontradicted, and those with
        the covariates that the group does not cause to be confirmed within a partial correlation of 0.05.

    Returns
    -------
    SelectionAnalysis
        The verdict `ignorability`, the `case` that applies, and the `open_paths`.

    Examples
    --------
    >>> import causalfair as cf
    >>> result = cf.selection_analysis("sex -> score -> admitted; admitted [selected]", protected="sex")
    >>> print(result.verdicts["ignorability"])
    violated
    >>> print(result.open_paths[0])
    sex -> score <- noise(score)
    """
    check_alpha(alpha)
    model = as_graph(graph)
    result = ignorability(model, protected, covariates, prediction, outcome)
    if data is None:
        refuse_keywords(dict(table_options), "it says how to read data=")
        return result
    table, described = load_graph_table(data, model, seed=seed, **table_options)
    result = replace(result, **table.provenance())
    if result.open_paths:
        return result
    sources, nodes = result.settings["protected"], result.settings["covariates"]
    if failure := _unconfirmed(table, described, sources, nodes, alpha, seed):
        return replace(result, verdicts={"ignorability": Verdict.INCONCLUSIVE}, reasons={"ignorability": failure})
    return result


def _unconfirmed(
    table: Table, graph: CausalGraph, sources: Sequence[str], covariates: Sequence[str], alpha: float, seed: int
) -> str:
    """Why the data do not bear out a pass; empty if they do."""
    found, level = missing_arrows(table, graph, sources, graph.observed, alpha=alpha, seed=seed)
    if failure := contradiction(found, level):
        return f"The graph would clear this, but the data contradict it. {failure}"
    # A node that the group does not cause is the same in any group, so its independence is ignorability itself.
    unaffected = {*covariates, *graph.ancestors(covariates)} - {*sources, *graph.descendants(sources)}
    relied_on = [each for each in found if each.statement.y in unaffected]
    if failure := unconfirmed(relied_on, level, CORRELATION_TOLERANCE):
        return f"The graph would clear this, but the data do not bear out what it assumes. {failure}"
    return ""
