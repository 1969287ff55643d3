"""How far selection leads fitted counterfactuals astray."""

from collections.abc import Iterator
from typing import Any, Unpack

import numpy as np

from causalfair.analyses.counterfactual.fitting import FitOptions, FittedModel
from causalfair.analyses.counterfactual.model import StructuralModel
from causalfair.analyses.counterfactual.swaps import Swaps
from causalfair.analyses.declaration import InAudit, Topic, analysis
from causalfair.analyses.offer import Offer
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, GraphError
from causalfair.core.inference import Estimate, check_alpha
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import Names
from causalfair.core.randomness import Stream, generator
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import label_text, number
from causalfair.inputs.graph import as_graph
from causalfair.inputs.graph.tables import load_graph_table, require_observed
from causalfair.inputs.tables import Table, TableOptions, binary, column_names, find_groups, select_columns
from causalfair.inputs.tables.encoding import encode_like
from causalfair.methods.learning import draw_people

_ROWS = 200_000
_HALVES = 8
# Errors are measured on parts of a large table, which overstates them.
_MOST_PEOPLE, _MOST_REFITTED = 20_000, 60_000
_TERMS = ("true effect on", "fitted effect on", "gap left in adapted", "true effect on adapted")


def _lacks(offer: Offer) -> str:
    if offer.selection_columns:
        return ""
    return "a table of the whole population, with a column for the graph's selection node"


@analysis(
    "How far does selection mislead a fitted model?",
    Topic.SELECTION,
    verdicts="none",
    in_audit=InAudit(place=4, on_request=True, lacks=_lacks),
)
def selection_damage(
    source: Any,
    *,
    protected: Names,
    graph: Any = None,
    focal: Any = None,
    reference: Any = None,
    noise: str = "additive",
    rows: int = _ROWS,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Result:
    """Compare the group's effects as fitted on the selected rows with the true ones, among the selected.

    `source` is a `StructuralModel`, from which `rows` are drawn, or a population table with a `graph`. For each
    numeric or two-valued descendant, the adapted value is the "fair" predictor of the selected rows' model. It has no
    gap between the groups there, which is demographic parity, yet the group still has a true effect on it.
    """
    check_alpha(alpha)
    declared = source if isinstance(source, StructuralModel) else None
    if declared is None and graph is None:
        raise GraphError("A population table needs its graph. Pass graph=.")
    if declared:
        refuse_keywords(
            {"graph": None if graph is None or as_graph(graph) == declared.graph else graph}, "a model has its own"
        )
    else:
        refuse_keywords({"rows": None if rows == _ROWS else rows}, "rows are drawn only from a declared model")
    drawn = declared.graph if declared else as_graph(graph)
    data = declared.sample(rows, population=True, hidden=True, seed=seed) if declared else source
    data, sources = select_columns(data, column_names(data)), require_observed(drawn, protected)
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
    groups, naive = find_groups(table, sources, focal, reference), whole.refitted(table)
    naive.fit_only(naive.affected(sources))
    frame = select_columns(data, [name for name in data if name in drawn and name not in drawn.selection])
    cell = int(np.argmax(groups.codes == groups.reference))
    base = {name: table[name].label(table[name].values[cell]) for name in sources}

    def totals(swaps: Swaps, truth: StructuralModel, naive: StructuralModel) -> FloatArray:
        """For each node, the sums and the masses behind three effects and the two groups' adapted means."""
        factual, true = swaps.factual(), swaps.swapped(truth)
        adapted = [naive.counterfactual(rows, base, seed=seed) for rows in (factual, true)]
        frames, found = (factual, true, swaps.swapped(naive), *adapted), []
        for node in nodes:
            own, moved, fitted, fair, fair_moved = (encode_like(table[node], each[node]) for each in frames)
            effects = [swaps.towards_focal(*pair) for pair in ((own, moved), (own, fitted), (fair, fair_moved))]
            for values, whom in zip((*effects, fair, fair), (True, True, True, swaps.focal, ~swaps.focal), strict=True):
                mass = swaps.mass[rows := ~np.isnan(values) & whom]
                found.append((mass @ values[rows], mass.sum()))
        return np.array(found)

    def figures(swaps: Swaps, truth: StructuralModel, naive: StructuralModel) -> FloatArray:
        batches = swaps.in_batches(lambda batch: totals(batch, truth, naive))
        sums, masses = np.sum([found for _, found in batches], axis=0).T
        true, fitted, left, focal_mean, reference_mean = (sums / np.where(masses > 0, masses, np.nan)).reshape(-1, 5).T
        return np.column_stack([true, fitted, focal_mean - reference_mean, left]).ravel()

    estimates, remarks = list[Estimate](), []
    people = Swaps.of(frame, table, groups, seed)
    for group in groups.focal:
        swaps, label = people.described(group, "all")[0], groups.labels[group]
        some = swaps.some(np.arange(0, len(swaps), len(swaps) // _MOST_PEOPLE + 1))
        values, on_some = (figures(each, declared or whole, naive) for each in (swaps, some))
        errors = np.sqrt(np.mean([(figures(some, *fit) - on_some) ** 2 for fit in fits], axis=0))
        names = [f"{term} {node}" for node in nodes for term in _TERMS]
        estimates += [
            Estimate(name, label, value, error, _HALVES)
            for name, value, error in zip(names, values, errors, strict=True)
        ]
        remarks += [
            f"For {label_text(label)}, the true effect on {node} is {number(true)}, and the selected rows suggest "
            f"{number(fitted)}. Adapted by them, {node} has a gap of {number(round(gap, 9))} between the "
            "groups, but the "
            f"group still moves it by {number(left)}."
            for node, (true, fitted, gap, left) in zip(nodes, values.reshape(-1, 4), strict=True)
        ]
    return Result(
        analysis="selection_damage",
        title="How far selection misleads",
        **estimate_fields(estimates, alpha),
        remarks=tuple(remarks[:8]),
        assumptions=(
            "The declared model is the truth." if declared else "A model fitted to the population is the truth.",
        ),
        **table.provenance(groups.unused()),
        settings={"protected": sources, "reference": groups.reference_label, "noise": noise, "alpha": alpha},
    )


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
