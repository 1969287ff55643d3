"""What the data say of the arrows that a graph leaves out, in words."""

from collections.abc import Iterable, Sequence

from causalfair.core.wording import joined
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.tables import Table
from causalfair.methods.dependence.measuring import Dependence, Threshold, measure_dependence
from causalfair.methods.dependence.statements import separation

# A partial correlation this small explains a quarter of a percent of the variance, half of Cohen's small effect.
CORRELATION_TOLERANCE = 0.05


def contradiction(found: Sequence[Dependence], alpha: float) -> str:
    """The strongest evidence against some statements, in words; empty if there is none."""
    if shown := [each for each in found if each.is_shown(alpha)]:
        strongest = max(shown, key=lambda each: abs(each.strongest.value))
        statement = strongest.statement
        x, y, _ = statement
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
    level = alpha / max(len(statements), 1)  # Bonferroni's correction
    return measure_dependence(table, statements, seed=seed, threshold=Threshold(level)), level


def forgotten_arrow(
    table: Table, graph: CausalGraph, sources: Iterable[str], nodes: Iterable[str], *, alpha: float, seed: int
) -> str:
    """Test the missing edges from `sources` to `nodes`, on which a proof rests. Returns the failure, if any."""
    return contradiction(*missing_arrows(table, graph, sources, nodes, alpha=alpha, seed=seed))
