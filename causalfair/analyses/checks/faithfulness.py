"""What a graph connects must be dependent."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol, Unpack

from causalfair.analyses.checks.results import SIGN_CHANGES, GraphCheck, provenance, statement_table
from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.core.errors import GraphError
from causalfair.core.inference import Estimate, Verdict, check_alpha, pick_tolerance, worst
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import GraphLike, Network, TableLike
from causalfair.core.wording import count_of, joined
from causalfair.inputs.graph import CausalGraph, GraphPath, Independence, as_graph
from causalfair.inputs.graph.tables import load_graph_table
from causalfair.inputs.tables import TableOptions
from causalfair.methods.dependence.exact import exact_dependence, is_network
from causalfair.methods.dependence.measuring import Dependence, measure_dependence
from causalfair.methods.dependence.missing_arrows import CORRELATION_TOLERANCE
from causalfair.methods.dependence.statements import all_connections, connections, edge_statement

_SIMULATED_ROWS = 200_000
_ALL_SETS_UP_TO = 6  # observed nodes; the number of conditioning sets doubles with each further one
_MOST_PATHS = 20  # open paths examined for a statement, of which there can be exponentially many
_ZERO = 1e-11  # an exact dependence below this is rounding error
_CLEAR_OF_ROUNDING = 1e5 * _ZERO  # a path this strong cannot vanish by rounding alone

type Judged = tuple[Estimate, Verdict]
type Strength = Callable[[str, str], float]


class GenerativeModel(Protocol):
    """A `StructuralModel`: a graph, from which rows can be drawn."""

    @property
    def graph(self) -> CausalGraph: ...


@analysis(
    "Do the graph's arrows show in the data?",
    Topic.GRAPH_CHECKS,
    in_audit=InAudit(
        place=2,
        applies=lambda offer: offer.is_asked_for or not offer.audit.has_roles,  # roles claim no dependence
        lacks=lambda offer: "a causal graph (graph)" if offer.graph is None else "",
        is_incidental=lambda offer: True,
    ),
    reporting=Reporting(
        checks_assumptions=True,
        legend="a ~ b | c says that a and b are related when c is held equal. No figure should be 0.",
    ),
)
def check_faithfulness(
    data_or_model: TableLike | Network | GenerativeModel,
    graph: GraphLike | None = None,
    *,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> GraphCheck:
    """Check adjacent pairs, ancestor pairs and unshielded triples for dependence that vanishes.

    On data, a dependence that is surely not zero is `satisfied`. `violated` needs an interval that holds zero and
    lies inside the tolerance, although the open paths are stronger than that; a large p-value alone shows nothing.
    A pgmpy network is computed exactly. A `StructuralModel` of arbitrary functions is judged on 200,000 drawn rows.

    Parameters
    ----------
    data_or_model
        A table, a `StructuralModel`, or a discrete or linear-Gaussian network of pgmpy.
    graph
        The causal graph. A table needs one; for a model it is by default the model's own.
    tolerance
        The largest partial correlation that counts as none, by default 0.05.

    Returns
    -------
    GraphCheck
        A row for each dependence, with its own verdict, and the verdict `faithfulness`. Its reason names any paths
        that cancel.

    Examples
    --------
    >>> import causalfair as cf
    >>> berkeley = cf.load_dataset("berkeley")
    >>> result = cf.check_faithfulness(berkeley, "gender -> department -> admitted", counts="count")
    >>> print(result.verdicts["faithfulness"])
    satisfied
    """
    check_alpha(alpha)
    limit = pick_tolerance(tolerance, default=CORRELATION_TOLERANCE)
    # A structural model that pgmpy can hold is computed exactly too.
    network = getattr(data_or_model, "network", None)
    source: Any = network if is_network(network) else data_or_model
    fields: dict[str, Any] = {}
    if is_network(source):
        refuse_keywords(table_options, "a network has no rows to read")
        judged = _on_network(source, as_graph(source if graph is None else graph))
        assumption = "The dependence is computed exactly from the network."
    else:
        assumption = SIGN_CHANGES
        if isinstance(getattr(source, "graph", None), CausalGraph):
            graph = source.graph if graph is None else graph
            source = source.sample(_SIMULATED_ROWS, seed=seed)
            assumption = f"The dependence is measured on {_SIMULATED_ROWS:,} rows drawn from the model."
        if graph is None:
            raise GraphError("A table is checked against a graph. Pass graph=.")
        table, model = load_graph_table(source, as_graph(graph), seed=seed, **table_options)
        found = {each.statement: each for each in measure_dependence(table, connections(model), seed=seed)}
        judged = [_on_data(each, model, found, alpha / len(found), limit) for each in found.values()]
        fields = provenance(table)
    verdict = worst(own for _, own in judged)
    deciding = [estimate for estimate, own in judged if own == verdict]
    return GraphCheck(
        analysis="check_faithfulness",
        title="Does what the graph connects depend?",
        _table=statement_table([estimate for estimate, _ in judged], [own for _, own in judged], alpha),
        verdicts={"faithfulness": verdict},
        reasons={"faithfulness": _reason(verdict, deciding, len(judged))},
        assumptions=(assumption,),
        **fields,
        settings={"alpha": alpha, "tolerance": limit},
    )


def _term(statement: Independence) -> str:
    return str(statement).replace("_||_", "~", 1)


def _on_data(
    found: Dependence, graph: CausalGraph, others: Mapping[Independence, Dependence], alpha: float, tolerance: float
) -> Judged:
    estimate = found.estimate(_term(found.statement))
    if found.lack or found.strongest.note:
        return estimate, Verdict.NOT_ESTIMABLE
    if found.is_shown(alpha):
        return estimate, Verdict.SATISFIED
    if found.reach(alpha) > tolerance:
        return replace(estimate, note="with these rows it is too weak to tell"), Verdict.INCONCLUSIVE

    def strength(cause: str, effect: str) -> float:
        edge = others.get(edge_statement(graph, cause, effect))
        return abs(edge.strongest.value) * edge.gain if edge and edge.is_shown(alpha) else 0.0

    paths = graph.open_paths(*found.statement, limit=_MOST_PATHS)
    strong = [path for path in paths if _along(path, strength) > tolerance]
    if len(strong) < 2:  # it takes two to cancel
        return replace(estimate, note="its open paths are too weak to tell"), Verdict.INCONCLUSIVE
    return replace(estimate, note=_cancelling(strong)), Verdict.VIOLATED


def _on_network(network: Any, graph: CausalGraph) -> list[Judged]:
    as_graph(network).require(graph.observed)
    if graph.selection:
        raise GraphError("A network cannot be checked exactly under selection. Check rows drawn from it instead.")
    measure = exact_dependence(network)

    def strength(cause: str, effect: str) -> float:
        """An edge without any effect is a failure of its own, so only a weak one excuses a path."""
        size = abs(measure(edge_statement(as_graph(network), cause, effect)))
        return size if size > _ZERO else 1.0

    statements = all_connections(graph) if len(graph.observed) <= _ALL_SETS_UP_TO else connections(graph)
    judged = []
    for statement in statements:
        value = measure(statement)
        note, verdict = "", Verdict.SATISFIED
        if abs(value) < _ZERO:
            paths = graph.open_paths(*statement, limit=_MOST_PATHS)
            if any(_along(path, strength) > _CLEAR_OF_ROUNDING for path in paths):
                value = 0.0
                note, verdict = _cancelling(paths), Verdict.VIOLATED
            else:
                note, verdict = "its open paths are weaker than rounding error", Verdict.INCONCLUSIVE
        judged.append((Estimate(_term(statement), None, value, 0.0, note=note, extra=statement._asdict()), verdict))
    return judged


def _along(path: GraphPath, strength: Strength) -> float:
    """The product of the edges' strengths, as in a linear model. A hidden common cause has no known strength."""
    return math.prod(strength(cause, effect) if arrow == "->" else 0.0 for cause, arrow, effect in path.edges)


def _cancelling(paths: list[GraphPath]) -> str:
    return f"the paths {joined(paths, most=4)} cancel" if len(paths) > 1 else f"the path {paths[0]} carries nothing"


def _reason(verdict: Verdict, deciding: list[Estimate], checked: int) -> str:
    among = count_of(checked, "dependence")
    if not deciding:
        return "The graph connects no two observed nodes, so there is nothing to check."
    if verdict == Verdict.SATISFIED:
        return f"Of the {among} checked, every one is there."
    first = deciding[0]
    statement = Independence(first.extra["x"], first.extra["y"], first.extra["given"])
    if verdict == Verdict.VIOLATED:
        return (
            f"Although the graph connects them, {statement.in_words()}: {first.note}. A gap of zero there does not "
            "mean that there is no effect."
        )
    example = statement.in_words("depends on")
    return f"{len(deciding):,} of {among} could not be shown, such as that {example}: {first.note}."
