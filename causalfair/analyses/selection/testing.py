"""Two tests of ignorability that population data allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import Offer
from causalfair.analyses.selection.chances import GroupChances
from causalfair.analyses.selection.population import FROM_SAMPLE, WEIGHT, Population, stack
from causalfair.analyses.selection.regions import BoundTest, GroupRate, bound_limits, bound_test
from causalfair.analyses.selection.selectivity import TOO_FEW, Selectivity
from causalfair.core import plotting
from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Verdict, check_flag, judge, pick_tolerance, worst
from causalfair.core.keywords import Form, refuse_keywords
from causalfair.core.protocols import GraphLike, GroupChoice, Label, Learner, Names, Positive, TableLike
from causalfair.core.results import SHOWN_ROWS, Result, estimate_fields
from causalfair.core.wording import joined, label_text
from causalfair.inputs.graph import CausalGraph, as_graph
from causalfair.inputs.tables import Groups, Table, TableOptions, as_names, binary, find_groups, load_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SELECTIVITY_TOLERANCE = 0.02  # a selectivity is 1 where selection ignores the covariates


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SelectionTest(Result):
    """`tidy()` has each group's `bound`, `selection_probability`, `selectivity` and `selectivity_gap`."""

    def headline(self) -> pd.DataFrame:
        """The rows on which the two tests rest."""
        return self._table[self._table["term"].isin(["bound", "selection_probability", "selectivity_gap"])]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each group's bound, beside the chance of selection where it is likeliest."""
        rows = self._table[self._table["term"].isin(["bound", "selection_probability"])]
        return plotting.forest(rows.head(SHOWN_ROWS), ax, null=None)


def _roles(offer: Offer) -> None:
    """The graph supplies what the spec leaves out."""
    if len(offer.selection_columns) == 1:
        offer.inherits.setdefault("selected", offer.selection_columns[0])
    offer.inherits.setdefault("covariates", offer.audit.other_nodes() or None)


def _lacks(offer: Offer) -> str:
    if offer.get("selected") is None and offer.get("survey") is None:
        return "a table of the whole population, with a column that marks those selected (selected)"
    return ""


@analysis(
    "Does the population show harmful selection?",
    Topic.SELECTION,
    in_audit=InAudit(place=3, roles=_roles, lacks=_lacks, forms={"survey": Form.TABLE}),
    reporting=Reporting(
        checks_assumptions=True,
        criterion_words={"bound": "selection bound", "ignorability": "ignorability of selection"},
    ),
)
def selection_test(
    population: TableLike,
    *,
    protected: Names,
    covariates: Names,
    selected: str | None = None,
    survey: TableLike | None = None,
    survey_weights: str | None = None,
    sampling_fraction: float | None = None,
    graph: GraphLike | None = None,
    all_common_causes: bool = False,
    reference: GroupChoice = None,
    positive: Positive = None,
    learner: Learner | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> SelectionTest:
    """Test ignorability on a population table with a `selected` column, or on a sample with a `survey` of everyone.

    The bound test learns where each group's selection is likeliest, and compares the held-out rate there with the
    group's bound. The selectivity test compares the mean square of a person's chance over their group's. The group
    must be as good as random in the population. Neither test can show that ignorability holds.

    Parameters
    ----------
    population
        A table of everyone, with the `selected` column; or, with `survey`, the selected rows alone.
    covariates
        The columns on which selection may depend. They must be known for everyone.
    survey
        A sample of the whole population, with the group and the covariates.
    survey_weights
        The survey's column of sampling weights.
    sampling_fraction
        With `survey`, the share of the population that is selected.
    graph
        A causal graph, which may show that the covariates hold all common causes.
    all_common_causes
        Assert that the covariates hold every common cause of themselves and selection. Only then does unequal
        selectivity refute ignorability.
    positive
        The label of `selected` that means selected, unless it is 0/1, boolean or yes/no.
    tolerance
        The largest gap in selectivity that does not matter, by default 0.02.

    Returns
    -------
    SelectionTest
        The verdicts `bound`, `equal_selectivity` and `ignorability`, none of which is ever `satisfied`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> everyone = pd.DataFrame(
    ...     [("f", "low", 0, 700), ("f", "high", 1, 300), ("m", "low", 0, 400), ("m", "high", 1, 600)],
    ...     columns=["sex", "score", "applied", "people"],
    ... )
    >>> result = cf.selection_test(everyone, protected="sex", selected="applied", covariates="score", counts="people")
    >>> print(result.verdicts["ignorability"])
    violated
    """
    findings = Findings(alpha)
    names = as_names(covariates)
    check_flag("all_common_causes", all_common_causes)
    if (selected is None) == (survey is None) or not names or set(names) & {*as_names(protected), selected}:
        raise DataError("selection_test needs covariates= other than the group, and either selected= or survey=.")
    limit = pick_tolerance(tolerance, default=_SELECTIVITY_TOLERANCE)
    if survey is None:
        refuse_keywords({"survey_weights": survey_weights, "sampling_fraction": sampling_fraction}, "it needs survey=")
    else:
        refuse_keywords({"positive": positive}, "it says which values of selected= count")
        population = stack(
            population, survey, [*as_names(protected), *names], survey_weights, sampling_fraction, table_options
        )
        table_options = table_options | {"weights": WEIGHT}
    mark = selected or FROM_SAMPLE
    table = load_table(population, [protected, names, mark], seed=seed, **table_options)
    groups = find_groups(table, protected, None, reference)
    flags = binary(table, mark, positive)
    unused = {**groups.unused(), f"blank {mark}": np.isnan(flags)}
    usable = ~np.any(list(unused.values()), axis=0)
    if (usable & (flags == 0)).any():
        _require_known_for_all(table, names, flags)
    people = Population(table.take(usable), (flags == 1)[usable], sampling_fraction)
    del flags
    learn_group = partial(GroupChances, people, names=names, learner=learner, seed=seed)
    regions, selectivities, gaps = _test_groups(people, groups, groups.codes[usable], learn_group, mark)
    _judge_bounds(findings, regions)
    _judge_selectivity(findings, gaps, groups.reference_label, limit)
    estimates = [row for region in regions for row in (region.bound, region.selection_probability)]
    estimates += [*selectivities, *gaps]
    complete = all_common_causes or (
        graph is not None and _holds_common_causes(as_graph(graph), protected, names, selected)
    )
    _conclude(findings, complete)
    assumptions = ["In the population the group is as good as random, and the rows stand for that population."]
    if complete:
        assumptions.append(f"{joined(names)} hold every common cause of themselves and selection.")
    return SelectionTest(
        analysis="selection_test",
        title="Selection, tested on population data",
        **estimate_fields(estimates, alpha),
        **findings.fields(),
        assumptions=tuple(assumptions),
        **table.provenance(unused),
        settings={"protected": groups.columns, "covariates": names, "selected": selected, "alpha": alpha}
        | {"reference": groups.reference_label, "all_common_causes": complete},
    )


def _require_known_for_all(table: Table, names: Sequence[str], flags: FloatArray) -> None:
    """A column that was recorded only after selection would give selection away."""
    for name in names:
        if table[name].blank[flags == 0].all() and not table[name].blank.all():
            raise DataError(
                f"Column {name!r} is blank for all who were not selected. Use covariates known for everyone."
            )


def _test_groups(
    people: Population, groups: Groups, codes: IntArray, learn_group: Callable[[BoolArray], GroupChances], mark: str
) -> tuple[list[BoundTest], list[Estimate], list[Estimate]]:
    """Each group's bound test and selectivity, and the gaps in selectivity. One group's model is held at a time."""
    members = (codes == group for group in range(len(groups.labels)))
    rates = [GroupRate.of(people, own).as_rate(people, own) for own in members]
    if not max(rate.value for rate in rates) > 0:
        raise DataError(f"Column {mark!r} marks nobody in any group as selected.")
    best = GroupRate.of(people, codes == np.argmax([rate.value for rate in rates]))
    base_chances = learn_group(codes == groups.reference)
    base = Selectivity.of(base_chances)
    regions, selectivities, gaps = [], [], []
    for group, label in enumerate(groups.labels):
        chances = base_chances if group == groups.reference else learn_group(codes == group)
        region = bound_test(chances, best, label)
        regions.append(region._replace(bound=replace(region.bound, limits=partial(bound_limits, rates, group))))
        own = base if group == groups.reference else Selectivity.of(chances)
        selectivities.append(own.estimate(label) if own else Estimate.undefined("selectivity", label, TOO_FEW))
        if group != groups.reference:
            gaps.append(own.gap(base, label) if own and base else Estimate.undefined("selectivity_gap", label, TOO_FEW))
    return regions, selectivities, gaps


def _judge_bounds(findings: Findings, regions: Sequence[BoundTest]) -> None:
    # Picking the best represented group is one more choice for the level to allow for.
    level = findings.alpha / (len(regions) * (len(regions) - 1))
    excesses = [region.excess for region in regions]
    lows = np.nan_to_num([excess.interval(level)[0] for excess in excesses], nan=-np.inf)
    by_group = {}
    for excess, low in zip(excesses, lows, strict=True):
        unrefuted = Verdict.INCONCLUSIVE if excess.defined else Verdict.NOT_ESTIMABLE
        by_group[excess.group] = Verdict.VIOLATED if low > 0 else unrefuted
    verdict = worst(by_group.values())
    bound, chance, _ = regions[int(np.argmax(lows))]
    if verdict == Verdict.NOT_ESTIMABLE:
        reason = "A group has too few rows to test its bound."
    else:
        rule = chance.extra["rule"]
        where = "as a whole" if rule == "everyone" else f"where selection is likeliest (roughly, {rule})"
        reason = (
            f"For {label_text(bound.group)} {where}, the held-out chance of selection is {chance.value:.3f}, and "
            f"ignorability allows at most {bound.value:.3f}."
        )
    if verdict == Verdict.INCONCLUSIVE:
        reason += " No region was shown to exceed its bound."
    findings.state("bound", verdict, reason, by_group)


def _judge_selectivity(findings: Findings, gaps: Sequence[Estimate], reference: Label, tolerance: float) -> None:
    judgement = judge(gaps, tolerance=tolerance, alpha=findings.alpha)
    gap = judgement.estimate
    names = f"{label_text(gap.group)} than for {label_text(reference)}"
    figures = f"a gap in selectivity of {gap.value:+.3f}, plausible range {judgement.low:+.3f} to {judgement.high:+.3f}"
    if judgement.verdict == Verdict.VIOLATED:
        reason = f"Selection depends {'more' if gap.value > 0 else 'less'} on the covariates for {names} ({figures})."
    elif gap.defined:
        reason = f"Selection was not shown to depend more or less on the covariates for {names} ({figures})."
    else:
        reason = f"Selectivity cannot be compared: {TOO_FEW}."
    findings.state("equal_selectivity", judgement.verdict, reason, judgement.by_group)
    findings.withhold_pass("equal_selectivity", reason)


def _holds_common_causes(graph: CausalGraph, protected: Names, covariates: list[str], selected: str | None) -> bool:
    """Whether the covariates' other causes reach selection only through the covariates and the group."""
    marks = [selected] if selected and selected in graph else graph.selection
    population = graph.with_latent_parents().without_selection()
    held = graph.require([*as_names(protected), *covariates])
    others = [node for node in population.ancestors(held) if node not in marks]
    caused_by_selection = set(population.descendants(graph.require(marks))) & set(held)
    return bool(marks) and not caused_by_selection and population.d_separated(others, graph.require(marks), held)


def _conclude(findings: Findings, complete: bool) -> None:
    """Join the two tests. Selectivity can refute only if the covariates are `complete`: they hold all common causes."""

    def combined(bound: Verdict, selectivity: Verdict) -> Verdict:
        return worst([bound, Verdict.INCONCLUSIVE if selectivity == Verdict.VIOLATED and not complete else selectivity])

    bounds, selectivities = findings.group_verdicts["bound"], findings.group_verdicts["equal_selectivity"]
    by_group = {group: combined(own, selectivities.get(group, Verdict.INCONCLUSIVE)) for group, own in bounds.items()}
    verdict = worst(by_group.values())
    if verdict == Verdict.VIOLATED:
        reason = "That refutes ignorability, so counterfactuals fitted to the selected rows are wrong."
    elif findings.verdicts["equal_selectivity"] == Verdict.VIOLATED:
        reason = (
            "Unequal selectivity refutes ignorability only if the covariates hold every common cause of themselves "
            "and selection. Pass a graph that shows this, or all_common_causes=True."
        )
    else:
        reason = "Neither test refutes ignorability, and neither could show that it holds."
    findings.state("ignorability", verdict, reason, by_group)
