"""How far selection leads fitted counterfactuals astray."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from causalfair.analyses.counterfactual.fitting import FittedModel
from causalfair.analyses.counterfactual.model import StructuralModel
from causalfair.analyses.counterfactual.numbers import Noise
from causalfair.analyses.counterfactual.options import FitOptions
from causalfair.analyses.counterfactual.swaps import Swaps
from causalfair.analyses.declaration import InAudit, Topic, analysis
from causalfair.analyses.offer import Offer
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, GraphError
from causalfair.core.inference import Estimate, check_alpha
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import GraphLike, GroupChoice, Label, Names, TableLike
from causalfair.core.randomness import Stream, generator
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import label_text, number
from causalfair.inputs.graph import as_graph
from causalfair.inputs.graph.tables import load_graph_table, require_observed
from causalfair.inputs.tables import Table, TableOptions, binary, column_names, find_groups, select_columns
from causalfair.inputs.tables.encoding import encode_like
from causalfair.methods.learning import draw_people

_ROWS = 200_000
_HALVES = 8  # each costs two fits; the intervals allow for so few by their degrees of freedom
_MOST_REMARKS = 8
# Errors are measured on parts of a large table, which overstates them.
_MOST_PEOPLE, _MOST_REFITTED = 20_000, 60_000
_TERMS = ("true effect on", "fitted effect on", "gap left in adapted", "true effect on adapted")


def _lacks(offer: Offer) -> str:
    if offer.selection_columns:
        return ""
    return "a table of the whole population, with a column for the graph's selection node"


@analysis(
    "How far does selection distort the group's fitted effects?",
    Topic.SELECTION,
    verdicts="none",
    in_audit=InAudit(place=4, on_request=True, lacks=_lacks),
)
def selection_damage(
    source: StructuralModel | TableLike,
    *,
    protected: Names,
    graph: GraphLike | None = None,
    focal: GroupChoice = None,
    reference: GroupChoice = None,
    noise: Noise = "additive",
    rows: int = _ROWS,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Result:
    """Compare the group's effects as fitted on the selected rows with the true ones, among the selected.

    For each numeric or two-valued descendant, the adapted value is the "fair" predictor of the selected rows' model.
    It has no gap between the groups there, which is demographic parity, yet the group still has a true effect on it.

    Parameters
    ----------
    source
        The truth: a `StructuralModel` with a selection node, or a population table with that node's column.
    graph
        The causal graph of a population table.
    noise
        What a number keeps in a counterfactual: its "additive" noise, or its "quantile". With "auto", additive noise is
        rescaled as far as its spread differs with the parents, and the quantile is kept where its shape does.
    rows
        How many people to draw from a `StructuralModel`.

    Returns
    -------
    Result
        For each node, the true and the fitted effect, and the gap and the true effect that are left after adapting.

    Examples
    --------
    >>> import causalfair as cf
    >>> from scipy import stats
    >>> nodes = {"group": stats.bernoulli(0.5), "score": cf.Additive(lambda group: group)}
    >>> world = cf.StructuralModel(nodes | {"admitted": lambda score: score > 1}, selection="admitted")
    >>> result = cf.selection_damage(world, protected="group", focal=1, rows=4_000)
    >>> effects = result.tidy().set_index("term")["estimate"]
    >>> print(round(effects["true effect on score"], 2), effects["fitted effect on score"] < 0.4)
    1.0 True
    """
    check_alpha(alpha)
    declared = source if isinstance(source, StructuralModel) else None
    if declared:
        other_graph = None if graph is None or as_graph(graph) == declared.graph else graph
        refuse_keywords({"graph": other_graph}, "a model has its own")
        drawn = declared.graph
    elif graph is None:
        raise GraphError("A population table needs its graph. Pass graph=.")
    else:
        refuse_keywords({"rows": None if rows == _ROWS else rows}, "rows are drawn only from a declared model")
        drawn = as_graph(graph)
    if isinstance(source, StructuralModel):
        data = source.sample(rows, population=True, hidden=True, seed=seed)
    else:
        data = select_columns(source, column_names(source))
    sources = require_observed(drawn, protected)
    table, described = load_graph_table(data, drawn, seed=seed, **table_options)
    if not drawn.selection or described.selection:
        raise DataError(
            "This needs a selection node, and the population's rows in full, with a column that marks the selected."
        )

    def selected(part: Table) -> Table:
        return part.exclude(~np.all([binary(part, mark) == 1 for mark in drawn.selection], axis=0), "not selected")

    whole = FittedModel(table, described, FitOptions(noise, None, seed, table_options.get("missing") or {}, sources))
    nodes = [node for node in whole.affected(sources) if node in drawn.observed and table[node].kind != "categorical"]
    if not nodes:
        raise GraphError("The protected node affects no numeric or two-valued node, so there is nothing to compare.")
    # Each model is fitted at once, and so lets go of its table before the next is made.
    whole.fit_only(() if declared else whole.affected(sources))
    fits = [(declared or whole.refitted(part), whole.refitted(selected(part))) for part in _half_samples(table, seed)]
    table = selected(table)
    groups = find_groups(table, sources, focal, reference)
    naive = whole.refitted(table)
    naive.fit_only(naive.affected(sources))
    frame = select_columns(data, [name for name in data.columns if name in drawn and name not in drawn.selection])
    cell = int(np.argmax(groups.codes == groups.reference))
    base = {name: table[name].label(table[name].values[cell]) for name in sources}
    measure = _Measure(nodes, base, seed)

    estimates: list[Estimate] = []
    remarks = []
    people = Swaps.of(frame, table, groups, seed)
    for group in groups.focal:
        swaps = people.described(group, "all")[0]
        label = groups.labels[group]
        some = swaps.some(np.arange(0, len(swaps), len(swaps) // _MOST_PEOPLE + 1))
        values = measure.figures(swaps, declared or whole, naive)
        on_some = measure.figures(some, declared or whole, naive)
        errors = np.sqrt(np.mean([(measure.figures(some, *fit) - on_some) ** 2 for fit in fits], axis=0))
        names = [f"{term} {node}" for node in nodes for term in _TERMS]
        estimates += [
            Estimate(name, label, value, error, _HALVES)
            for name, value, error in zip(names, values, errors, strict=True)
        ]
        remarks += [
            f"For {label_text(label)}, the true effect on {node} is {number(true)}, and the selected rows suggest "
            f"{number(fitted)}. Adapted by them, {node} has a gap of {number(round(gap, 9))} between the "
            f"groups, but the group still moves it by {number(left)}."
            for node, (true, fitted, gap, left) in zip(nodes, values.reshape(-1, len(_TERMS)), strict=True)
        ]
    return Result(
        analysis="selection_damage",
        title="How far selection misleads",
        **estimate_fields(estimates, alpha),
        remarks=tuple(remarks[:_MOST_REMARKS]),
        assumptions=(
            "The declared model is the truth." if declared else "A model fitted to the population is the truth.",
        ),
        **table.provenance(groups.unused()),
        settings={"protected": sources, "reference": groups.reference_label, "noise": noise, "alpha": alpha},
    )


@dataclass(frozen=True)
class _Measure:
    """Sets a `naive` model against the `truth` on some nodes. Adapting moves everyone to the `reference` values."""

    nodes: Sequence[str]
    reference: Mapping[str, Label]
    seed: int

    def figures(self, swaps: Swaps, truth: StructuralModel, naive: StructuralModel) -> FloatArray:
        """Each of `_TERMS` for each node in turn."""
        batches = swaps.in_batches(lambda batch: self._totals(batch, truth, naive))
        sums, masses = np.sum([found for _, found in batches], axis=0).T
        means = sums / np.where(masses > 0, masses, np.nan)
        true, fitted, left, focal_mean, reference_mean = means.reshape(len(self.nodes), -1).T
        return np.column_stack([true, fitted, focal_mean - reference_mean, left]).ravel()

    def _totals(self, swaps: Swaps, truth: StructuralModel, naive: StructuralModel) -> FloatArray:
        """For each node, the sums and the masses behind three effects and the two groups' adapted means."""
        factual = swaps.factual()
        true = swaps.swapped(truth)
        adapted = [naive.counterfactual(rows, self.reference, seed=self.seed) for rows in (factual, true)]
        frames = (factual, true, swaps.swapped(naive), *adapted)

        def total(values: FloatArray, whom: BoolArray | bool = True) -> tuple[float, float]:
            rows = ~np.isnan(values) & whom
            mass = swaps.mass[rows]
            return float(mass @ values[rows]), float(mass.sum())

        found = []
        for node in self.nodes:
            own, moved, fitted, fair, fair_moved = (encode_like(swaps.table[node], each[node]) for each in frames)
            found += [
                total(swaps.towards_focal(own, moved)),
                total(swaps.towards_focal(own, fitted)),
                total(swaps.towards_focal(fair, fair_moved)),
                total(fair, swaps.focal),
                total(fair, ~swaps.focal),
            ]
        return np.array(found)


def _half_samples(table: Table, seed: int) -> Iterator[Table]:
    """Random halves. A statistic of a half strays from the whole's about as far as that strays from the truth."""
    table = table.take(np.arange(0, len(table), len(table) // _MOST_REFITTED + 1))
    rng = generator(seed, Stream.DAMAGE_HALVES)
    for _ in range(_HALVES):
        if table.clusters is None:
            counts = draw_people(table.counts, (table.people() + 1) // 2, rng)
        else:
            counts = np.where(rng.permutation(table.clusters.max() + 1)[table.clusters] % 2, 0, table.counts)
        yield table.take(counts > 0, counts[counts > 0])
