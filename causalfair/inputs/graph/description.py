"""What a graph implies, in plain text."""

from collections.abc import Iterable

from causalfair.core.errors import NotIdentifiedError
from causalfair.core.protocols import Effect, GraphLike, Names
from causalfair.core.public import public
from causalfair.core.wording import count_of
from causalfair.inputs.graph.declaration import REVERSED, Nodes
from causalfair.inputs.graph.graph import CausalGraph, as_graph
from causalfair.inputs.graph.listings import GraphPath, Independence, Listing
from causalfair.inputs.tables.columns import spelling


@public
def describe_graph(graph: GraphLike, *, exposure: Names = None, outcome: Names = None, limit: int = 20) -> str:
    """A graph's independencies, proxies, causal paths and adjustment sets, in plain text.

    It reads the graph alone. `check_markov` tests the independencies on a table.

    Parameters
    ----------
    graph
        Text such as 'sex -> job -> pay', or anything else that `CausalGraph` takes.
    exposure
        The protected node or nodes, by default those that the graph marks as exposures.
    outcome
        The outcome's node or nodes, by default those that the graph marks.
    limit
        The most items in each list.

    Returns
    -------
    str
        One section for each list, which says so if it was cut short.

    Examples
    --------
    >>> import causalfair as cf
    >>> print(cf.describe_graph("sex -> job -> pay", exposure="sex"))
    The graph has 3 nodes and 2 edges.
    <BLANKLINE>
    Independencies that data can test:
      pay is independent of sex given job
    <BLANKLINE>
    Proxies of sex (a model that reads one learns about it):
      job, an effect: sex -> job
      pay, an effect: sex -> job -> pay
    <BLANKLINE>
    Name or mark an exposure and an outcome to see causal paths and adjustment sets.
    """
    model = as_graph(graph)
    exposures = model.exposures if exposure is None else model.require(exposure)
    outcomes = model.outcomes if outcome is None else model.require(outcome)
    sections = [_overview(model), _independencies(model, limit)]
    if exposures:
        sections.append(_proxies(model, exposures, outcomes, limit))
    if exposures and outcomes:
        sections += [_causal_paths(model, x, y, limit) for x in exposures for y in outcomes]
        sections.append(_adjustment(model, exposures, outcomes, "total", limit))
        sections.append(_adjustment(model, exposures, outcomes, "direct", limit))
    else:
        sections.append("Name or mark an exposure and an outcome to see causal paths and adjustment sets.")
    return "\n\n".join(sections)


def _section(title: str, items: Iterable[str], otherwise: str, truncated: bool) -> str:
    lines = list(items) or [otherwise]
    if truncated:
        lines.append(f"(the first {len(lines):,} only: there are more)")
    return "\n  ".join([title, *lines])


def _overview(graph: CausalGraph) -> str:
    edges = count_of(len(graph.edges) + len(graph.bidirected), "edge")
    roles = {
        "Latent (not measured)": graph.latent,
        "Selection (every statement is about the rows selected)": graph.selection,
        "Marked adjusted (part of every adjustment set)": graph.adjusted,
    }
    lines = [f"{role}: {', '.join(nodes)}" for role, nodes in roles.items() if nodes]
    first: dict[str, str] = {}
    for node in graph.nodes:
        if (twin := first.setdefault(spelling(node), node)) != node:
            lines.append(f"{twin!r} and {node!r} are two nodes. If they are one, spell them alike.")
    return "\n  ".join([f"The graph has {count_of(len(graph.nodes), 'node')} and {edges}.", *lines])


def _independencies(graph: CausalGraph, limit: int) -> str:
    found = graph.implied_independencies(limit)
    return _section(
        "Independencies that data can test:",
        map(Independence.in_words, found),
        "None: no observed nodes separate any pair.",
        found.truncated,
    )


def _proxies(graph: CausalGraph, exposures: Nodes, outcomes: Nodes, limit: int) -> str:
    found = Listing((item for item in graph.proxies(exposures).items() if item[0] not in outcomes), limit)
    return _section(
        f"Proxies of {', '.join(exposures)} (a model that reads one learns about it):",
        (f"{node}, {_link(path)}: {path}" for node, path in found),
        "None.",
        found.truncated,
    )


def _link(path: GraphPath) -> str:
    if path.directed:
        return "an effect"
    if path.colliders:
        return "through selection"
    return "a cause" if set(path.arrows) == {REVERSED} else "through a common cause"


def _causal_paths(graph: CausalGraph, exposure: str, outcome: str, limit: int) -> str:
    found = Listing(graph.directed_paths(exposure, outcome), limit)
    title = f"Causal paths from {exposure} to {outcome} ({graph.count_paths(exposure, outcome):,}):"
    return _section(title, map(str, found), "None: the graph says that there is no effect.", found.truncated)


def _adjustment(graph: CausalGraph, exposures: Nodes, outcomes: Nodes, effect: Effect, limit: int) -> str:
    title = f"Minimal adjustment sets for the {effect} effect of {', '.join(exposures)} on {', '.join(outcomes)}:"
    try:
        found = graph.adjustment_sets(exposures, outcomes, effect, limit)
    except NotIdentifiedError as error:
        return _section(title, [], str(error), truncated=False)
    sets = (f"{{{', '.join(nodes)}}}" for nodes in found if nodes)
    return _section(title, sets, "No adjustment is needed.", found.truncated)
