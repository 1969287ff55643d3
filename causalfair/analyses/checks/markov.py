"""What a graph separates must be independent."""

from collections.abc import Sequence
from typing import Unpack

from causalfair.analyses.checks.results import SIGN_CHANGES, GraphCheck, provenance, statement_table
from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.core.inference import Verdict, check_alpha, pick_tolerance, worst
from causalfair.core.protocols import GraphLike, TableLike
from causalfair.core.wording import count_of
from causalfair.inputs.graph import as_graph
from causalfair.inputs.graph.tables import load_graph_table
from causalfair.inputs.tables import TableOptions
from causalfair.methods.dependence.measuring import Dependence, Threshold, measure_dependence
from causalfair.methods.dependence.missing_arrows import CORRELATION_TOLERANCE, contradiction, unconfirmed
from causalfair.methods.dependence.statements import markov_basis


@analysis(
    "Do the data agree with the graph's missing arrows?",
    Topic.GRAPH_CHECKS,
    in_audit=InAudit(
        place=1,
        is_incidental=lambda offer: True,
        if_empty="a graph that data could contradict: this one separates no two observed nodes",
    ),
    reporting=Reporting(
        checks_assumptions=True,
        if_violated="The data contradict the causal graph. Mend it before you rely on any finding that rests on it.",
        legend="a _||_ b | c says that a and b are unrelated once c is held equal. Each figure should be near 0.",
        criterion_words={"markov": "Markov condition"},
    ),
)
def check_markov(
    data: TableLike,
    graph: GraphLike,
    *,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> GraphCheck:
    """Test one independence for each pair of observed nodes that the graph separates.

    The effect size is the strongest partial correlation between aspects of the two columns: a number, the size of
    its residual, whether it is blank, or all of a column's labels together. A statement is `violated` when that is
    surely not zero and exceeds `tolerance`, and `satisfied` when it surely lies within it. Verdicts
    hold jointly at the level `alpha`. Passing does not prove the graph: other graphs imply the same statements.

    Parameters
    ----------
    tolerance
        The largest partial correlation that does not matter, by default 0.05.

    Returns
    -------
    GraphCheck
        A row for each statement, with its own verdict, and the verdict `markov`.

    Examples
    --------
    >>> import causalfair as cf
    >>> berkeley = cf.load_dataset("berkeley")
    >>> result = cf.check_markov(berkeley, "gender -> admitted -> department", counts="count")
    >>> print(result.verdicts["markov"])
    violated
    """
    check_alpha(alpha)
    limit = pick_tolerance(tolerance, default=CORRELATION_TOLERANCE)
    table, model = load_graph_table(data, as_graph(graph), seed=seed, **table_options)
    statements = markov_basis(model)
    level = alpha / max(len(statements), 1)  # Bonferroni
    found = measure_dependence(table, statements, seed=seed, threshold=Threshold(level, limit))
    verdicts = [_verdict(each, level, limit) for each in found]
    verdict = worst(verdicts)
    deciding = [each for each, own in zip(found, verdicts, strict=True) if own == verdict]
    return GraphCheck(
        analysis="check_markov",
        title="Do the graph's independencies hold?",
        _table=statement_table([each.estimate(str(each.statement)) for each in found], verdicts, alpha),
        verdicts={"markov": verdict},
        reasons={"markov": _reason(verdict, deciding, len(found), level, limit)},
        assumptions=(SIGN_CHANGES, "Data that agree with a graph do not prove it, nor the direction of its arrows."),
        **provenance(table),
        settings={"alpha": alpha, "tolerance": limit},
    )


def _verdict(found: Dependence, alpha: float, tolerance: float) -> Verdict:
    if found.lack:
        return Verdict.NOT_ESTIMABLE
    if found.is_shown(alpha, tolerance):
        return Verdict.VIOLATED
    return Verdict.INCONCLUSIVE if found.among_blanks or found.reach(alpha) > tolerance else Verdict.SATISFIED


def _reason(verdict: Verdict, deciding: Sequence[Dependence], tested: int, alpha: float, tolerance: float) -> str:
    among = count_of(tested, "independence")
    if not deciding:
        return "The graph separates no two observed nodes, so data cannot contradict it."
    if verdict == Verdict.SATISFIED:
        return f"The data agree with the graph on {among}: no partial correlation exceeds {tolerance:g}."
    if verdict == Verdict.NOT_ESTIMABLE:
        return unconfirmed(deciding, alpha, tolerance)
    if verdict == Verdict.INCONCLUSIVE:
        return f"The data neither refute nor confirm the graph's {among}. {unconfirmed(deciding, alpha, tolerance)}"
    return f"The data contradict {len(deciding):,} of the graph's {among}. {contradiction(deciding, alpha)}"
