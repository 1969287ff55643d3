"""What a graph separates must be independent."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from causalfair.analyses.checks.results import (
    CORRELATION_TOLERANCE,
    SIGN_CHANGES,
    GraphCheck,
    provenance,
    statement_table,
)
from causalfair.core.inference import Verdict, check_alpha, pick_tolerance, worst
from causalfair.core.wording import count_of, joined
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.tables import load_graph_table
from causalfair.inputs.tables import Reading, Table
from causalfair.methods.dependence.measuring import Dependence, Threshold, measure_dependence
from causalfair.methods.dependence.statements import markov_basis, separation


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

    The effect size is the strongest partial correlation between aspects of the two columns: a number, the size of
    its residual, whether it is blank, or all of a column's labels together. A statement is `violated` when that is
    surely not zero and exceeds `tolerance` (default 0.05), and `satisfied` when it surely lies within it. Verdicts
    hold jointly at the level `alpha`. Passing does not prove the graph: other graphs imply the same statements.

    Example: `check_markov(rows, "race -> zip -> approved").verdicts["markov"]`.
    """
    check_alpha(alpha)
    limit = pick_tolerance(tolerance, default=CORRELATION_TOLERANCE)
    table, model = load_graph_table(data, as_graph(graph), seed=seed, **reading)
    statements = markov_basis(model)
    level = alpha / max(len(statements), 1)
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


def contradiction(found: Sequence[Dependence], alpha: float) -> str:
    """The strongest evidence against some statements, in words; empty if there is none."""
    if shown := [each for each in found if each.is_shown(alpha)]:
        strongest = max(shown, key=lambda each: abs(each.strongest.value))
        x, y, _ = statement = strongest.statement
        aspect = f", going by whether {joined(strongest.blank_of, 'or')} is blank" if strongest.blank_of else ""
        return (
            f"The graph says that {statement.in_words()}, but their partial correlation is "
            f"{strongest.strongest.value:.2f}{aspect}. Consider an edge {x} -> {y}, its reverse, or a common cause."
        )
    return _among_blanks(found)


def unconfirmed(found: Sequence[Dependence], alpha: float, tolerance: float) -> str:
    """Why the data do not bound every statement's dependence within the tolerance; empty if they do."""
    if untested := [each for each in found if each.lack]:
        return f"Whether {untested[0].statement.in_words()} cannot be tested: {untested[0].lack}."
    widest = max(found, key=lambda each: each.reach(alpha), default=None)
    if widest is None or widest.reach(alpha) <= tolerance:
        return _among_blanks(found)
    return _among_blanks(found) or (
        f"They cannot confirm that {widest.statement.in_words()}: a partial correlation as large as "
        f"{widest.reach(alpha):.2f} is still possible."
    )


def _among_blanks(found: Sequence[Dependence]) -> str:
    for each in found:
        if each.among_blanks:
            return (
                f"The graph says that {each.statement.in_words()}, but in the rows with a blank there they depend on "
                "each other more than the hidden values explain."
            )
    return ""


def missing_arrows(
    table: Table, graph: CausalGraph, sources: Iterable[str], nodes: Iterable[str], *, alpha: float, seed: int
) -> tuple[list[Dependence], float]:
    """The dependence along each missing edge from `sources` to `nodes`, and the level at which to judge each."""
    pairs = [(x, y) for y in nodes for x in sources if x != y and y in table.columns and y in graph.observed]
    statements = list(dict.fromkeys(filter(None, (separation(graph, x, y) for x, y in pairs))))
    level = alpha / max(len(statements), 1)
    return measure_dependence(table, statements, seed=seed, threshold=Threshold(level)), level


def forgotten_arrow(
    table: Table, graph: CausalGraph, sources: Iterable[str], nodes: Iterable[str], *, alpha: float, seed: int
) -> str:
    """Test the missing edges from `sources` to `nodes`, on which a proof rests. Returns the failure, if any."""
    return contradiction(*missing_arrows(table, graph, sources, nodes, alpha=alpha, seed=seed))
