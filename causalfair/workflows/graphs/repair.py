"""`repair_graph`: the arrows that a graph needs before the data stop contradicting it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING, Unpack

import pandas as pd

from causalfair.analyses.checks.results import provenance
from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import Finished, Offer
from causalfair.core.errors import GraphError
from causalfair.core.inference import Verdict, check_alpha, pick_tolerance
from causalfair.core.progress import track
from causalfair.core.protocols import GraphLike, Names, TableLike, Tiers
from causalfair.core.results import Result, tabulate
from causalfair.core.wording import count_of, joined
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.graph.declaration import Nodes, Pair
from causalfair.inputs.graph.tables import load_graph_table
from causalfair.inputs.graph.variations import as_hidden_cause, can_add, reversible_arrows, with_tiers, with_unoriented
from causalfair.inputs.tables import TableOptions
from causalfair.methods.dependence.measuring import Dependence, Threshold
from causalfair.methods.dependence.missing_arrows import CORRELATION_TOLERANCE
from causalfair.methods.dependence.questioning import Tests, shows, strength
from causalfair.methods.dependence.statements import markov_basis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CANDIDATES = 3  # the strongest failures whose arrows are tried in each round: the very strongest may be an echo
_MOST_NAMED = 12


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class RepairedGraph(Result):
    """`graph` is the given one with the arrows of `added`.

    `added` has each one's `source` and `target`; the `statement` that fails without it, with its `correlation` and
    `p_value`; whether it is `oriented`; and whether a `hidden_cause` in its place would fit as well.
    """

    graph: CausalGraph
    added: pd.DataFrame

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the repaired graph with the new arrows marked."""
        marked: dict[str, list[Pair]] = {"added": [], "added, or a hidden cause": []}
        for source, target, is_doubtful in self.added[["source", "target", "hidden_cause"]].to_numpy():
            marked["added, or a hidden cause" if is_doubtful else "added"].append((source, target))
        return self.graph.plot(ax, highlight=marked)

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        """The repaired graph, by its caption in a report."""
        return {"The repaired graph": self.plot}


def _follows_a_contradiction(offer: Offer, earlier: Mapping[str, Finished]) -> bool:
    """It mends the graph that the check refuted, by that check's own standard."""
    check = earlier.get("check_markov")
    if check is None or Verdict.VIOLATED not in check.result.verdicts.values():
        return offer.is_named("repair_graph")
    offer.inherits.update(check.keywords)
    return True


@analysis(
    "Which arrows would mend the graph?",
    Topic.GRAPH_CHECKS,
    verdicts="none",
    in_audit=InAudit(place=200, is_called_for=_follows_a_contradiction, is_incidental=lambda offer: True),
    reporting=Reporting(checks_assumptions=True, figures="graph first"),
)
def repair_graph(
    data: TableLike,
    graph: GraphLike,
    tiers: Tiers = None,
    *,
    protected: Names = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> RepairedGraph:
    """Add the fewest arrows found with which `check_markov` no longer refutes a graph.

    It adds the arrow that leaves least dependence unexplained until none is left, then takes back each that the
    others make needless. No arrow is removed, closes a cycle or goes against the tiers. A graph that fits is not
    thereby right: an arrow may stand for a hidden cause, or make up for one that was drawn the wrong way.

    Parameters
    ----------
    tiers
        Lists of the observed nodes, earliest first, by default the graph's own. No arrow runs back to an earlier one.
    protected
        The protected node, by default the marked exposure. Of equally few arrows, those out of it are chosen, and
        then those out of nodes that were drawn without a cause.
    tolerance
        The largest partial correlation that does not matter, by default 0.05.

    Returns
    -------
    RepairedGraph
        The new `graph`, and the arrows `added`, each with its evidence.

    Examples
    --------
    >>> import causalfair as cf
    >>> berkeley = cf.load_dataset("berkeley")
    >>> repaired = cf.repair_graph(berkeley, "gender -> department; admitted", [["gender"], ["department"],
    ...     ["admitted"]], counts="count")
    >>> print(*repaired.added.loc[0, ["source", "target"]], sep=" -> ")
    department -> admitted
    """
    check_alpha(alpha)
    limit = pick_tolerance(tolerance, default=CORRELATION_TOLERANCE)
    given = as_graph(graph)
    ordered = with_tiers(given, tiers)
    table, model = load_graph_table(data, ordered, seed=seed, **table_options)
    search = _Search(Tests(table, seed), alpha, limit)
    sources = given.require(protected) or given.exposures
    evidence = search.fewest_arrows(model, sources) if search.is_refuted(model) else {}
    mended = model.with_edges(evidence)
    reversible = reversible_arrows(mended, evidence)
    rows = [
        (
            *arrow,
            str(found.statement),
            found.strongest.value,
            found.estimate("").p_value,
            arrow not in reversible and not search.fits_reversed(mended, arrow),
            search.failure(as_hidden_cause(mended, arrow)) is None,
        )
        for arrow, found in evidence.items()
    ]
    names = ["source", "target", "statement", "correlation", "p_value", "oriented", "hidden_cause"]
    added = pd.DataFrame(rows, columns=names).astype({"oriented": bool, "hidden_cause": bool})
    unoriented = [arrow for arrow, is_oriented in zip(evidence, added["oriented"], strict=True) if not is_oriented]
    repaired = with_unoriented(ordered.with_edges(evidence), unoriented) if evidence else given
    estimates = [found.estimate(f"{x} -> {y}") for (x, y), found in evidence.items()]
    return RepairedGraph(
        analysis="repair_graph",
        title="Arrows that mend the graph",
        _table=tabulate([replace(each, extra={"given": each.extra["given"]}) for each in estimates], alpha),
        remarks=_remarks(added),
        assumptions=("The arrows that were drawn are right. A graph that fits the data is not thereby true.",),
        **provenance(table),
        details={"Added arrows": added},
        settings={"alpha": alpha, "tolerance": limit, "graph": repaired.to_dagitty()},
        graph=repaired,
        added=added,
    )


@dataclass(frozen=True, eq=False)
class _Search:
    """Judges graphs as `check_markov` does, on tests that they share."""

    tests: Tests
    alpha: float
    tolerance: float

    def suspects(self, graph: CausalGraph) -> tuple[list[Dependence], Threshold]:
        """The statements that fail before any retest, strongest first, and what it takes to fail."""
        statements = markov_basis(graph)
        threshold = Threshold(self.alpha / max(len(statements), 1), self.tolerance)
        failing = [each for each in self.tests.screen(statements, threshold) if shows(each, threshold)]
        return sorted(failing, key=strength, reverse=True), threshold

    def is_refuted(self, graph: CausalGraph) -> bool:
        """By no shortcut, so that a graph which passes the check is never changed."""
        suspects, threshold = self.suspects(graph)
        return any(shows(self.tests.retest(each.statement, threshold), threshold) for each in suspects)

    def failure(self, graph: CausalGraph) -> Dependence | None:
        """The strongest dependence that contradicts a graph."""
        suspects, threshold = self.suspects(graph)
        confirmed = (self.tests.confirm(each.statement, threshold) for each in suspects)
        return next((each for each in confirmed if shows(each, threshold)), None)

    def fewest_arrows(self, graph: CausalGraph, protected: Nodes) -> dict[Pair, Dependence]:
        """Two searches: one that spares the graph's roots and wins a tie, and one that goes by the data alone."""
        roots_first = {node: (node not in protected) + bool(graph.parents(node)) for node in graph.nodes}
        ranks = (roots_first, dict.fromkeys(graph.nodes, 0))
        best = min((self.needed(graph, self.mend(graph, rank)) for rank in ranks), key=len)
        # An arrow that was added the wrong way round calls for others, which its reverse makes needless.
        for arrow in list(best):
            if arrow in best and self.fits_reversed(graph.with_edges(best), arrow):
                turned = [arrow[::-1], *(other for other in best if other != arrow)]
                best = min(best, self.needed(graph, turned), key=len)
        return best

    def mend(self, graph: CausalGraph, rank: Mapping[str, int]) -> list[Pair]:
        """Arrows run up the `rank` where they can. Each round joins a pair that was apart, so the rounds end."""
        added: list[Pair] = []
        for _ in track(count(), "Adding arrows", len(markov_basis(graph))):
            if (failure := self.failure(graph)) is None:
                break
            pairs = [each.statement[:2] for each in (failure, *self.suspects(graph)[0][:_CANDIDATES])]
            options = {
                arrow: graph.with_edges([arrow])
                for pair in pairs
                for arrow in (pair, pair[::-1])
                if can_add(graph, arrow) and (rank[arrow[0]] <= rank[arrow[1]] or not can_add(graph, arrow[::-1]))
            }
            if not options:
                raise GraphError(f"No arrow between {joined(pairs[0])} obeys the tiers and closes no cycle.")
            added.append(min(options, key=lambda arrow: self._misfit(options[arrow])))
            graph = options[added[-1]]
        return added

    def needed(self, graph: CausalGraph, added: Sequence[Pair]) -> dict[Pair, Dependence]:
        """The arrows that the others do not make needless, each with what fails without it."""
        kept, evidence = list(added), {}
        for arrow in added:
            others = [other for other in kept if other != arrow]
            if (failure := self.failure(graph.with_edges(others))) is None:
                return self.needed(graph, others)
            evidence[arrow] = failure
        return evidence

    def fits_reversed(self, graph: CausalGraph, arrow: Pair) -> bool:
        without = graph.without_edges([arrow])
        return can_add(without, arrow[::-1]) and self.failure(without.with_edges([arrow[::-1]])) is None

    def _misfit(self, graph: CausalGraph) -> float:
        return sum(strength(each) ** 2 for each in self.suspects(graph)[0])


def _remarks(added: pd.DataFrame) -> tuple[str, ...]:
    def named(rows: pd.DataFrame) -> str:
        return joined((f"{x} -> {y}" for x, y in zip(rows["source"], rows["target"], strict=True)), most=_MOST_NAMED)

    if added.empty:
        return ("The data do not contradict the graph, so no arrow is added.",)
    remarks = [f"With {count_of(len(added), 'arrow')} more, the data no longer contradict the graph: {named(added)}."]
    if not added["oriented"].all():
        remarks.append(f"The data do not settle the direction of {named(added[~added['oriented']])}.")
    if added["hidden_cause"].any():
        remarks.append(f"A hidden common cause would fit as well in place of {named(added[added['hidden_cause']])}.")
    return tuple(remarks)
