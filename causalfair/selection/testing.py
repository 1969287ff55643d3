"""Two tests of ignorability that population data allow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from causalfair import plotting
from causalfair.arrays import BoolArray, IntArray, chunks, places
from causalfair.errors import DataError
from causalfair.findings import Findings
from causalfair.graph import CausalGraph, as_graph
from causalfair.inference import Estimate, Linearised, Verdict, check_flag, judge, pick_tolerance, worst
from causalfair.learning import Folds, deal_folds, find_rule, learn
from causalfair.results import Result, tabulate
from causalfair.selection.population import FROM_SAMPLE, WEIGHT, Population, stack
from causalfair.tables import Groups, Names, Positive, Reading, as_names, binary, find_groups, load_table
from causalfair.wording import joined, label_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PARTS = 18  # halves for the bound; thirds, each of three folds, for selectivity
_FEWEST_SELECTED = 10


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SelectionTest(Result):
    def headline(self) -> pd.DataFrame:
        return self._table[self._table["term"].isin(["bound", "selection_probability", "selectivity_gap"])]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each group's bound, beside the chance of selection where it is likeliest."""
        rows = self._table[self._table["term"].isin(["bound", "selection_probability"])]
        return plotting.forest(rows.head(24), ax, null=None)


def selection_test(
    population: Any,
    *,
    protected: Names,
    covariates: Names,
    selected: str | None = None,
    survey: Any = None,
    survey_weights: str | None = None,
    sampling_fraction: float | None = None,
    graph: Any = None,
    all_common_causes: bool = False,
    reference: Any = None,
    positive: Positive = None,
    learner: Any = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> SelectionTest:
    """Test ignorability on a population table with a `selected` column, or on a sample with a `survey` of everyone.

    The bound test finds, on half the rows, where each group's selection is likeliest, and compares that region's
    rate on the other half with the group's bound. The selectivity test compares the mean square of a person's chance
    over their group's; a gap refutes ignorability if the covariates hold `all_common_causes` of themselves and
    selection, as the user asserts or a `graph` shows. Neither test can show that ignorability holds.
    """
    findings, names = Findings(alpha), as_names(covariates)
    check_flag("all_common_causes", all_common_causes)
    if (selected is None) == (survey is None) or not names or set(names) & {*as_names(protected), selected}:
        raise DataError("selection_test needs covariates= other than the group, and either selected= or survey=.")
    if survey is not None:
        population = stack(
            population, survey, [*as_names(protected), *names], survey_weights, sampling_fraction, reading
        )
        reading = reading | {"weights": WEIGHT}
    mark = selected or FROM_SAMPLE
    table = load_table(population, [protected, names, mark], seed=seed, **reading)
    groups, flags = find_groups(table, protected, None, reference), binary(table, mark, positive)
    unused = {**groups.unused(), f"blank {mark}": np.isnan(flags)}
    usable = ~np.any(list(unused.values()), axis=0)
    for name in names:
        if (usable & (flags == 0)).any() and table[name].blank[flags == 0].all() and not table[name].blank.all():
            raise DataError(
                f"Column {name!r} is blank for all who were not selected. Use covariates known for everyone."
            )
    folds = deal_folds(table.take(usable), seed=seed, size=_PARTS, strata=groups.codes[usable])
    code = groups.codes[places(usable)][folds.source]
    people = Population(folds.table, (flags == 1)[usable][folds.source], None if survey is None else sampling_fraction)
    compared, everyone = replace(groups, codes=code), np.ones(len(code), dtype=bool)
    rates = np.nan_to_num([people.rate(code == group, everyone).value for group in range(len(groups.labels))])
    if not rates.max() > 0:
        raise DataError(f"Column {mark!r} marks nobody in any group as selected.")
    estimates = _bound_test(people, folds.fold % 2 == 0, compared, int(rates.argmax()), names, findings)
    selectivity = partial(_selectivity, people, folds, names=names, learner=learner)
    estimates += _selectivity_test(people, selectivity, compared, findings, pick_tolerance(tolerance, default=0.02))
    complete = all_common_causes or (
        graph is not None and _holds_common_causes(as_graph(graph), protected, names, selected)
    )
    _conclude(findings, complete)
    return SelectionTest(
        analysis="selection_test",
        title="Selection, tested on population data",
        _table=tabulate(estimates, alpha),
        **findings.fields(),
        assumptions=(
            "In the population the group is as good as random, and the rows stand for that population.",
            *([f"{joined(names)} hold every common cause of themselves and selection."] if complete else []),
        ),
        **table.provenance(unused),
        settings={"protected": groups.columns, "covariates": names, "selected": selected, "alpha": alpha}
        | {"reference": groups.reference_label, "all_common_causes": complete},
    )


def _bound_test(
    people: Population,
    search: BoolArray,
    groups: Groups,
    likeliest: int,
    names: list[str],
    findings: Findings,
) -> list[Estimate]:
    table, rows, excesses = people.table, [], []
    everyone = np.ones(len(table), dtype=bool)
    best = people.rate(groups.codes == likeliest, everyone)
    for group, label in enumerate(groups.labels):
        own = groups.codes == group
        bound = people.rate(own, everyone) / best
        rule = find_rule(table, names, people.excess(np.nan_to_num(bound.value)), search & own, baseline=0.0)
        region = own & rule.mask(table)
        chance, floor = people.rate(region, ~search), np.sqrt(2) / max(table.effective_size(region & ~search), 1)
        note = "too few rows lie in the group" if np.isnan(chance.value) else ""
        own_floor = np.sqrt(2) / max(table.effective_size(own), 1) / best.value * (group != likeliest)
        rows.append(
            table.estimate("bound", label, bound, own_floor, bounds=(0, 1), note=note * bool(np.isnan(bound.value)))
        )
        rows.append(table.estimate("selection_probability", label, chance, floor, note=note, extra={"rule": str(rule)}))
        excesses.append(table.estimate("excess", label, chance - bound, np.hypot(floor, own_floor), note=note))
    # Picking the best represented group is one more choice for the level to allow for.
    level = findings.alpha / (len(groups.labels) * (len(groups.labels) - 1))
    at = int(np.argmax(np.nan_to_num([excess.interval(level)[0] for excess in excesses], nan=-np.inf)))
    limit, found = rows[2 * at : 2 * at + 2]
    comparison = (
        f"For {label_text(limit.group)} where {found.extra['rule']}, the chance of selection is {found.value:.3f} on "
        f"held-out rows, and ignorability allows at most {limit.value:.3f}."
    )
    if excesses[at].interval(level)[0] > 0:
        findings.state("bound", Verdict.VIOLATED, comparison)
    elif not all(excess.defined for excess in excesses):
        findings.state("bound", Verdict.NOT_ESTIMABLE, "A group has too few rows to test its bound.")
    else:
        findings.state("bound", Verdict.INCONCLUSIVE, f"{comparison} No region was shown to exceed its bound.")
    return rows


def _selectivity(
    people: Population, folds: Folds, own: BoolArray, names: list[str], learner: Any
) -> tuple[Linearised, float] | None:
    """E[u²] in one group, and a bound on its bias. Two independent fits keep their noise from being squared."""
    table, everyone = people.table, np.ones(len(own), dtype=bool)
    rate = people.rate(own, everyone)
    if table.people(own & people.selected) < _FEWEST_SELECTED or not rate.value > 0:
        return None
    third: IntArray = folds.fold[own] // 2 // 3
    part = table.with_only(table[name] for name in names).take(own)
    columns = [part[name] for name in names]
    pair = np.zeros((2, len(table)))
    cells = np.flatnonzero(own)
    for index in range(3):
        fit = learn(part, columns, people.selected[own], train=third == index, learner=learner, seed=folds.seed)
        for slot in range(2):
            scored = np.flatnonzero(third == (index + 1 + slot) % 3)
            for rows in (scored[some] for some in chunks(len(scored), 50_000)):
                pair[slot, cells[rows]] = people.chance(fit.predict([column.values[rows] for column in columns]))
    del part, columns
    scale = people.mean(own, everyone) * rate * rate
    square = (people.selected_mean(pair.sum(axis=0), everyone) - people.mean(pair.prod(axis=0), everyone)) / scale
    # A learner's squared bias is taken to be at most its variance.
    return square, people.mean((pair[0] - pair[1]) ** 2 / 2, everyone).value / scale.value


def _selectivity_test(
    people: Population, selectivity: Callable[[BoolArray], Any], groups: Groups, findings: Findings, tolerance: float
) -> list[Estimate]:
    rows, gaps, lack = [], [], "a group has too few selected rows"
    table, reference, base = people.table, groups.reference_label, selectivity(groups.codes == groups.reference)
    for group, label in enumerate(groups.labels):
        own = base if group == groups.reference else selectivity(groups.codes == group)
        defined = own is not None and not np.isnan(own[0].value)
        rows.append(
            table.estimate("selectivity", label, own[0], bias=own[1])
            if defined
            else Estimate.undefined("selectivity", label, lack)
        )
        if group != groups.reference and defined and base is not None:
            gaps.append(table.estimate("selectivity_gap", label, own[0] - base[0], bias=max(own[1], base[1])))
        elif group != groups.reference:
            gaps.append(Estimate.undefined("selectivity_gap", label, lack))
    judgement = judge(gaps, tolerance=tolerance, alpha=findings.alpha)
    gap, names = judgement.estimate, f"{label_text(judgement.estimate.group)} than for {label_text(reference)}"
    figures = f"a gap in selectivity of {gap.value:+.3f}, plausible range {judgement.low:+.3f} to {judgement.high:+.3f}"
    if judgement.verdict == Verdict.VIOLATED:
        reason = f"Selection depends {'more' if gap.value > 0 else 'less'} on the covariates for {names} ({figures})."
    elif gap.defined:
        reason = f"Selection was not shown to depend more or less on the covariates for {names} ({figures})."
    else:
        reason = f"Selectivity cannot be compared: {lack}."
    findings.state("equal_selectivity", worst([judgement.verdict, Verdict.INCONCLUSIVE]), reason)
    return rows + gaps


def _holds_common_causes(graph: CausalGraph, protected: Names, covariates: list[str], selected: str | None) -> bool:
    """Whether the covariates' other causes reach selection only through the covariates and the group."""
    marks = [selected] if selected and selected in graph else graph.selection
    population, held = (
        graph.with_latent_parents().without_selection(),
        graph.require([*as_names(protected), *covariates]),
    )
    others = [node for node in population.ancestors(held) if node not in marks]
    after = set(population.descendants(graph.require(marks))) & set(held)
    return bool(marks) and not after and population.d_separated(others, graph.require(marks), held)


def _conclude(findings: Findings, complete: bool) -> None:
    unequal = findings.verdicts["equal_selectivity"] == Verdict.VIOLATED
    if findings.verdicts["bound"] == Verdict.VIOLATED or (unequal and complete):
        reason = "That refutes ignorability, so counterfactuals fitted to the selected rows are wrong."
        findings.state("ignorability", Verdict.VIOLATED, reason)
    elif unequal:
        reason = (
            "Unequal selectivity refutes ignorability only if the covariates hold every common cause of themselves "
            "and selection. Pass a graph that shows this, or all_common_causes=True."
        )
        findings.state("ignorability", Verdict.INCONCLUSIVE, reason)
    else:
        findings.state(
            "ignorability",
            worst(findings.verdicts.values()),
            "Neither test refutes ignorability, and neither could show that it holds.",
        )
