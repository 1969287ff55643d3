"""What a graph separates must be independent."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from causalfair.checks.dependence import Dependence, measure_dependence
from causalfair.checks.results import CORRELATION_TOLERANCE, GraphCheck, provenance, statement_table
from causalfair.checks.statements import markov_basis, separation
from causalfair.graph import CausalGraph, as_graph
from causalfair.graph.tables import load_graph_table
from causalfair.inference import Verdict, check_alpha, pick_tolerance, worst
from causalfair.tables import Reading, Table
from causalfair.wording import count_of


def check_markov(
    data: Any,
    graph: Any,
    *,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> GraphCheck:
    """Test one independence for each pair of observed nodes that the graph separates.

    The effect size is the strongest partial correlation between functions of the two columns: a number and the size
    of its residual, or each common label. Verdicts hold jointly. A statement uses the rows that have all its
    columns. Passing does not prove the graph: other graphs imply the same statements.
    """
    check_alpha(alpha)
    limit = pick_tolerance(tolerance, default=CORRELATION_TOLERANCE)
    table, model = load_graph_table(data, as_graph(graph), seed=seed, **reading)
    statements = markov_basis(model)
    level = alpha / max(len(statements), 1)
    found = measure_dependence(table, statements, seed=seed, doubt=(level, limit))
    verdicts = [_verdict(each, level, limit) for each in found]
    verdict = worst(verdicts)
    deciding = [each for each, own in zip(found, verdicts, strict=True) if own == verdict]
    return GraphCheck(
        analysis="check_markov",
        title="Do the graph's independencies hold?",
        _table=statement_table([each.estimate(str(each.statement)) for each in found], verdicts, alpha),
        verdicts={"markov": verdict},
        reasons={"markov": _reason(verdict, deciding, len(found), level, limit)},
        assumptions=(
            "Blanks fall at random. Dependence that changes sign across the values held equal can go unseen.",
            "Data that agree with a graph do not prove it, nor the direction of its arrows.",
        ),
        **provenance(table),
        settings={"alpha": alpha, "tolerance": limit},
    )


def _verdict(found: Dependence, alpha: float, tolerance: float) -> Verdict:
    if found.lack:
        return Verdict.NOT_ESTIMABLE
    if found.is_shown(alpha, tolerance):
        return Verdict.VIOLATED
    return Verdict.SATISFIED if found.reach(alpha) <= tolerance else Verdict.INCONCLUSIVE


def _reason(verdict: Verdict, deciding: Sequence[Dependence], tested: int, alpha: float, tolerance: float) -> str:
    among = count_of(tested, "independence")
    if not deciding:
        return "The graph separates no two observed nodes, so data cannot contradict it."
    if verdict == Verdict.SATISFIED:
        return f"The data agree with the graph on {among}: no partial correlation exceeds {tolerance:g}."
    if verdict == Verdict.NOT_ESTIMABLE:
        return f"Whether {deciding[0].statement.in_words()} cannot be tested: {deciding[0].lack}."
    if verdict == Verdict.INCONCLUSIVE:
        widest = max(deciding, key=lambda each: each.reach(alpha))
        return (
            f"The data do not contradict the graph's {among}, but cannot confirm that {widest.statement.in_words()}: "
            f"a partial correlation as large as {widest.reach(alpha):.2f} is still possible."
        )
    strongest = max(deciding, key=lambda each: abs(each.strongest.value))
    return f"The data contradict {len(deciding):,} of the graph's {among}. {_contradiction(strongest)}"


def _contradiction(found: Dependence) -> str:
    x, y, _ = statement = found.statement
    return (
        f"The graph says that {statement.in_words()}, but their partial correlation is {found.strongest.value:.2f}. "
        f"Consider an edge {x} -> {y}, its reverse, or a common cause."
    )


def forgotten_arrow(
    table: Table, graph: CausalGraph, sources: Iterable[str], nodes: Iterable[str], *, alpha: float, seed: int
) -> str:
    """Test the missing edges from `sources` to `nodes`, on which a proof rests. Returns the failure, if any."""
    pairs = [(x, y) for y in nodes for x in sources if x != y and y in table.columns and y in graph.observed]
    statements = list(dict.fromkeys(filter(None, (separation(graph, x, y) for x, y in pairs))))
    level = alpha / max(len(statements), 1)
    failed = [
        each for each in measure_dependence(table, statements, seed=seed, doubt=(level, 0.0)) if each.is_shown(level)
    ]
    return _contradiction(max(failed, key=lambda each: abs(each.strongest.value))) if failed else ""
