"""`discover_graph`: the arrows that the data show, within the user's tiers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.checks.results import provenance
from causalfair.analyses.declaration import Topic, analysis
from causalfair.core.errors import DataError, LimitError
from causalfair.core.inference import check_alpha, pick_tolerance
from causalfair.core.limits import MAX_DISCOVERED_COLUMNS, MAX_GRAPHS
from causalfair.core.progress import track
from causalfair.core.protocols import Names, TableLike, Tiers
from causalfair.core.results import Result, tabulate
from causalfair.core.wording import count_of, joined
from causalfair.inputs.graph import CausalGraph, Listing
from causalfair.inputs.graph.declaration import Nodes, Pair
from causalfair.inputs.graph.tiers import as_tiers, require_one_tier_each, tier_numbers
from causalfair.inputs.graph.variations import as_discovered, with_tiers, with_unoriented
from causalfair.inputs.tables import Table, TableOptions, as_names, column_names, load_table
from causalfair.inputs.tables.frames import require_names
from causalfair.methods.dependence.measuring import Dependence, Threshold
from causalfair.methods.dependence.missing_arrows import CORRELATION_TOLERANCE
from causalfair.methods.dependence.questioning import Tests, shows, strength
from causalfair.workflows.graphs.directions import Directions, find_directions
from causalfair.workflows.graphs.skeleton import Skeleton, find_skeleton, statement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HALVES = 10
_STABLE = 0.8  # an arrow that fewer of the halves show is drawn as weak
# A half's estimate strays from the whole table's by one standard error. Its test asks for √2 times the whole table's
# three or four, so an arrow that is this many past the tolerance shows in every half.
_SURE_ERRORS = 10
_ASSUMPTIONS = (
    "The tiers are in the right order, and no hidden cause joins two columns. One would be drawn as an arrow.",
    "No paths cancel, and selection into the data ties no two columns.",
    "A missing arrow is one that these rows did not show. No verdict of an analysis on this graph rests on that.",
)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class DiscoveredGraph(Result):
    """`graph` marks the arrows that it had to draw one way as unoriented, and `graphs` has each way that fits.

    `edges` has `source`, `target`, `stability`, `oriented` and `correlation`. `dropped` has the other pairs, with the
    largest correlation still `possible`, and `for_lack_of_rows` where that exceeds the tolerance. `tidy()` has each
    arrow's weakest test, whose interval does not allow for the search.
    """

    graph: CausalGraph
    graphs: Listing[CausalGraph]
    edges: pd.DataFrame
    dropped: pd.DataFrame

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the graph with its tiers as columns, and mark the arrows that half of the rows may not show."""
        weak = self.edges[~(self.edges["stability"] >= _STABLE)]
        return self.graph.plot(ax, highlight={"weak evidence": list(zip(weak["source"], weak["target"], strict=True))})


@analysis("Which arrows do the data show?", Topic.GRAPH_CHECKS, verdicts="none")
def discover_graph(
    data: TableLike,
    tiers: Tiers,
    *,
    ignore: Names = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> DiscoveredGraph:
    """Find a graph that fits the data and obeys the tiers, by the tests of `check_markov`.

    Two columns are linked unless they are independent given some of their neighbours, and also if that cannot be
    tested. Within a tier, an arrow is oriented only where the tests settle it. The search assumes that no hidden
    cause joins two columns and that no paths cancel, so its graph is a draft for someone who knows the subject.

    Parameters
    ----------
    alpha
        The chance of any false arrow, by default 0.05.
    tolerance
        The largest partial correlation that needs no arrow, by default 0.05.

    Returns
    -------
    DiscoveredGraph
        The `graph`, its `edges`, the pairs `dropped`, and the `graphs` that the data cannot tell apart.

    Examples
    --------
    >>> import causalfair as cf
    >>> found = cf.discover_graph(cf.load_dataset("berkeley"), ["gender", "department", "admitted"], counts="count")
    >>> print(*(f"{cause} -> {effect}" for cause, effect in found.graph.edges), sep="; ")
    department -> admitted; gender -> department
    """
    check_alpha(alpha)
    limit = pick_tolerance(tolerance, default=CORRELATION_TOLERANCE)
    checked = _checked_tiers(data, tiers, ignore, table_options)
    tier = tier_numbers(checked)
    table = load_table(data, checked, seed=seed, **table_options)
    _require_variation(table)
    tests, threshold = Tests(table, seed), Threshold(alpha / math.comb(len(tier), 2), limit)  # Bonferroni
    skeleton = find_skeleton(tests, tier, threshold)
    directions = find_directions(tests, skeleton, tier, alpha, limit)
    while _restore_link(tests, skeleton, directions, tier, threshold):
        directions = find_directions(tests, skeleton, tier, alpha, limit)

    bare = as_discovered(with_tiers(CausalGraph.of(tier, []), checked))
    drawn = directions.ways[0]
    graph = with_unoriented(bare.with_edges(sorted(drawn)), drawn - directions.arrows)
    graphs = Listing(bare.with_edges(sorted(way)) for way in directions.ways)
    graphs.truncated = directions.truncated
    links = {pair if pair in drawn else pair[::-1]: found for pair, found in skeleton.links.items()}
    edges = _edge_table(links, directions, _stabilities(tests, list(links.values()), threshold))
    dropped = _dropped_table(skeleton.separated, threshold)
    estimates = [
        found.estimate(f"{x} {'->' if (x, y) in directions.arrows else '-'} {y}") for (x, y), found in links.items()
    ]
    return DiscoveredGraph(
        analysis="discover_graph",
        title="The graph that the data suggest",
        _table=tabulate([replace(each, extra={"given": each.extra["given"]}) for each in estimates], alpha),
        remarks=_remarks(graph, graphs, links, dropped, limit),
        assumptions=_ASSUMPTIONS,
        **provenance(table),
        details={"Arrows": edges, "Dropped arrows": dropped},
        settings={"tiers": checked, "alpha": alpha, "tolerance": limit, "graph": graph.to_dagitty()},
        graph=graph,
        graphs=graphs,
        edges=edges,
        dropped=dropped,
    )


def _checked_tiers(data: TableLike, tiers: Tiers, ignore: Names, table_options: TableOptions) -> list[Nodes]:
    checked, known = as_tiers(tiers), column_names(data)
    named = tier_numbers(checked)
    if len(named) > MAX_DISCOVERED_COLUMNS:
        raise LimitError(
            f"The tiers hold {len(named):,} columns, and discovery takes {MAX_DISCOVERED_COLUMNS:,}. Leave some out."
        )
    design = [table_options.get("counts"), table_options.get("weights"), table_options.get("cluster")]
    spare = [*as_names(ignore), *filter(None, design)]
    require_names(known, spare)
    if both := [name for name in spare if name in named and name != table_options.get("cluster")]:
        raise DataError(f"Column {both[0]!r} is in a tier, so it cannot also be ignored, or be counts or weights.")
    wanted = [name for name in known if name not in spare or name in named]
    require_one_tier_each(checked, wanted, "column", ", or name it in ignore=")
    if len(named) < 2:
        raise DataError("Discovery needs at least two columns in the tiers.")
    return checked


def _require_variation(table: Table) -> None:
    for name, column in table.columns.items():
        if column.blank.all() or np.ptp(column.values) == 0:
            raise DataError(f"Column {name!r} has only one value, so no arrow of it can be tested. Name it in ignore=.")


def _restore_link(
    tests: Tests, skeleton: Skeleton, directions: Directions, tier: Mapping[str, int], threshold: Threshold
) -> bool:
    """Link the pair that most plainly breaks the graph's Markov condition, if one does.

    Holding a common effect equal can cancel a real arrow, so a blanket can miss it. Earlier tiers come first, since
    a column also depends on all that follows from its missing arrow.
    """
    graph = CausalGraph.of(tests.table.columns, sorted(directions.ways[0]))
    place = {node: number for number, node in enumerate(graph.topological_order)}
    asked = {pair: statement(*pair, graph.parents(max(pair, key=place.__getitem__))) for pair in skeleton.separated}
    found = dict(zip(asked, tests.screen(list(asked.values()), threshold), strict=True))
    failing = [pair for pair in asked if shows(found[pair], threshold)]
    for pair in sorted(failing, key=lambda pair: (tier[pair[1]], -strength(found[pair]))):
        if shows(confirmed := tests.confirm(asked[pair], threshold), threshold):
            del skeleton.separated[pair]
            skeleton.links[pair] = confirmed
            return True
    return False


def _stabilities(tests: Tests, links: Sequence[Dependence], threshold: Threshold) -> list[float]:
    """The share of random halves of the rows in which each link's weakest test still shows it."""
    doubtful = [
        each.statement
        for each in links
        if not each.lack and not abs(each.strongest.value) - _SURE_ERRORS * each.strongest.std_error > threshold.least
    ]
    missed = dict.fromkeys(doubtful, 0)
    for draw in track(range(_HALVES if doubtful else 0), "Testing halves of the rows", _HALVES):
        for found in tests.sample(0.5, draw + 1).measure(doubtful):
            missed[found.statement] += not shows(found, threshold)
    return [math.nan if each.lack else 1 - missed.get(each.statement, 0) / _HALVES for each in links]


def _edge_table(links: Mapping[Pair, Dependence], directions: Directions, stabilities: Sequence[float]) -> pd.DataFrame:
    rows = [
        (*pair, stability, pair in directions.arrows, found.estimate("").value)
        for (pair, found), stability in zip(links.items(), stabilities, strict=True)
    ]
    table = pd.DataFrame(rows, columns=["source", "target", "stability", "oriented", "correlation"])
    return table.astype({"stability": float, "oriented": bool, "correlation": float})


def _dropped_table(separated: Mapping[Pair, Dependence], threshold: Threshold) -> pd.DataFrame:
    rows = []
    for pair, found in separated.items():
        # Where what is held equal fixes a column, the rows say nothing of its arrow.
        possible = 1.0 if all(each.note for each in found.correlations) else found.reach(threshold.alpha)
        rows.append((*pair, found.statement.given, possible, possible > threshold.least))
    table = pd.DataFrame(rows, columns=["source", "target", "given", "possible", "for_lack_of_rows"])
    return table.astype({"possible": float, "for_lack_of_rows": bool})


def _remarks(
    graph: CausalGraph,
    graphs: Listing[CausalGraph],
    links: Mapping[Pair, Dependence],
    dropped: pd.DataFrame,
    tolerance: float,
) -> tuple[str, ...]:
    remarks = [f"The data suggest {count_of(len(links), 'arrow')} among {len(graph.nodes)} columns."]
    if graph.unoriented:
        named = joined((f"{x} - {y}" for x, y in graph.unoriented), most=6)
        number = f"Over {MAX_GRAPHS:,}" if graphs.truncated else f"{len(graphs):,}"
        remarks.append(f"They cannot orient {named}. {number} graphs fit alike; finer tiers would choose among them.")
    if untested := [(pair, found.lack) for pair, found in links.items() if found.lack]:
        named = joined((f"{x} -> {y}" for (x, y), _ in untested), most=4)
        remarks.append(f"Kept without a test: {named}, since {untested[0][1]}.")
    if unsure := int(dropped["for_lack_of_rows"].sum()):
        x, y, _, possible, _ = dropped.sort_values("possible", kind="stable").iloc[-1]
        remarks.append(
            f"Of {count_of(len(dropped), 'missing arrow')}, {unsure:,} could have a partial correlation over "
            f"{tolerance:g} that these rows cannot show: between {x} and {y}, as much as {possible:.2f}."
        )
    return tuple(remarks)
