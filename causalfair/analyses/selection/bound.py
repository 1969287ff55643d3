"""How likely selection can be in each group, if ignorability is to hold."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Unpack

import numpy as np
from scipy import special

from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.core import plotting
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Verdict, check_flag, worst
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import Label, Names, TableLike
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import label_text
from causalfair.inputs.tables import Groups, Table, TableOptions, find_groups, load_table
from causalfair.methods.ignorability import numbers_by_group, shares_of_population

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SelectionBound(Result):
    """`tidy()` has each group's `bound`, with its `sample_share`, `population_share` and `known_probability`."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """How the lowest bound moves with its group's population share, the others keeping their proportions."""
        ax = plotting.axes(ax, 3.2)
        rows = self._table
        lowest = rows.iloc[int(rows["estimate"].argmin())]
        others = rows[rows.index != lowest.name]
        # The others' representation if they made up the whole population.
        ratios = others["sample_share"] / others["population_share"] * (1 - lowest["population_share"])
        shares = np.linspace(0.01, 0.99, 197)
        bounds = np.minimum(lowest["sample_share"] / shares * (1 - shares) / ratios.max(), 1)
        ax.plot(shares, bounds, color=plotting.BLUE, label="bound")
        ax.plot(
            lowest["population_share"], lowest["estimate"], label="share given", linestyle="none", **plotting.style(1)
        )
        if not np.isnan(lowest["known_probability"]):
            ax.axhline(lowest["known_probability"], color=plotting.GREY, linestyle="--", label="known chance")
        name = plotting.literal(lowest["group"], 24)
        ax.set(xlabel=f"Population share of {name}", ylabel="Highest chance of selection", ylim=(0, 1.05), xlim=(0, 1))
        plotting.legend(ax)
        return ax


@analysis(
    "Do the groups' numbers in the data show harmful selection?",
    Topic.SELECTION,
    in_audit=InAudit(place=2),
    reporting=Reporting(checks_assumptions=True, criterion_words={"bound": "selection bound"}),
)
def selection_bound(
    data: TableLike,
    *,
    protected: Names,
    population_shares: Mapping[Label, float],
    known_probability: Mapping[Label, float] | None = None,
    deterministic: bool = False,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> SelectionBound:
    """Each group's representation in the data, over the best represented group's.

    Under ignorability nobody's chance of selection exceeds their group's bound. A `known_probability` above it
    refutes ignorability, and a `deterministic` rule has probability 1. Staying below it shows nothing. The group must
    be as good as random in the population, and rows with a blank group are taken to be like the rest.

    Parameters
    ----------
    data
        The selected rows.
    population_shares
        Each group's share of the population, or its count, taken as exact. One group's share may be left out.

    Returns
    -------
    SelectionBound
        Each group's `bound`, and the verdict `ignorability`, which is never `satisfied`.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"sex": ["Female", "Male"], "people": [10_771, 21_790]})
    >>> result = cf.selection_bound(
    ...     rows, protected="sex", counts="people", population_shares={"Female": 0.51}, deterministic=True
    ... )
    >>> result.tidy()["estimate"].round(3).tolist()
    [0.475, 1.0]
    >>> print(result.verdicts["ignorability"])
    violated
    """
    findings = Findings(alpha)
    check_flag("deterministic", deterministic)
    if deterministic:
        refuse_keywords({"known_probability": known_probability}, "a deterministic rule already has probability 1")
    table = load_table(data, [protected], seed=seed, **table_options)
    groups = find_groups(table, protected)
    population = shares_of_population(population_shares, groups)
    if deterministic:
        known = np.ones(len(groups.labels))
    else:
        known = numbers_by_group("known_probability", known_probability or {}, groups)
    if (known > 1).any():
        raise DataError("known_probability= holds chances, which lie between 0 and 1.")
    bounds = _bounds(table, groups, population, known)
    _judge(findings, bounds, deterministic)
    return SelectionBound(
        analysis="selection_bound",
        title="The bound on selection",
        **estimate_fields(bounds, alpha),
        **findings.fields(),
        assumptions=("The population shares are exact, and in the population the group is as good as random.",),
        **table.provenance(groups.unused(others=False)),
        settings={"protected": groups.columns, "deterministic": deterministic, "alpha": alpha},
    )


def _bounds(table: Table, groups: Groups, population: FloatArray, known: FloatArray) -> list[Estimate]:
    """r(a) / max r, where r(a) is a group's share of the data over its share of the population."""
    mass = np.bincount(groups.codes + 1, table.mass)[1:].astype(float)
    sample_shares = mass / mass.sum()
    people: FloatArray = sample_shares * _independent_people(table, groups)
    representation = people / population
    best = int(representation.argmax())
    bounds = []
    for group, label in enumerate(groups.labels):
        bound = float(representation[group] / representation[best])
        # The logarithm of a ratio of two counts has the variance 1/m + 1/n.
        error = 0.0 if group == best else bound * math.sqrt(1 / people[group] + 1 / people[best])
        extra = {
            "sample_share": sample_shares[group],
            "population_share": population[group],
            "known_probability": known[group],
        }
        limits = partial(_limits, people, population, group)
        bounds.append(Estimate("bound", label, bound, error, limits=limits, extra=extra))
    return bounds


def _judge(findings: Findings, bounds: Sequence[Estimate], deterministic: bool) -> None:
    tested = [bound for bound in bounds if not math.isnan(bound.extra["known_probability"])]
    level = findings.alpha / max(len(tested), 1)
    refuted = [bound for bound in tested if bound.extra["known_probability"] > bound.interval(level)[1]]
    by_group = {bound.group: Verdict.INCONCLUSIVE for bound in bounds}
    by_group |= {bound.group: Verdict.VIOLATED for bound in refuted}
    lowest = min(refuted or bounds, key=lambda bound: bound.value)
    low, high = lowest.interval(level)
    reason = (
        f"{label_text(lowest.group)} makes up {lowest.extra['sample_share']:.1%} of the data and "
        f"{lowest.extra['population_share']:.1%} of the population, so under ignorability nobody in that group has a "
        f"chance of selection above {lowest.value:.3f} (plausible range {low:.3f} to {high:.3f}). "
    )
    if refuted:
        rule = "The selection rule is deterministic, so some have" if deterministic else "Some are known to have"
        reason += (
            f"{rule} a chance of {lowest.extra['known_probability']:g}. That refutes ignorability: a model that is "
            "counterfactually fair on this data has only demographic parity on it."
        )
    else:
        reason += "No chance is known to exceed that, which is no evidence for ignorability."
    findings.state("ignorability", worst(by_group.values()), reason, by_group)


def _independent_people(table: Table, groups: Groups) -> float:
    """What the rows are worth under their weights and clusters, for the group that suffers most from them."""
    known = groups.codes >= 0
    sizes = [table.effective_size(known)]
    if table.weights is not None or table.clusters is not None:
        for group in range(len(groups.labels)):
            share = table.mean(groups.codes == group, known)
            if (error := table.error(share.influence)[0]) > 0:
                sizes.append(share.value * (1 - share.value) / error**2)
    return float(min(sizes))


def _limits(people: FloatArray, population: FloatArray, group: int, alpha: float) -> tuple[float, float]:
    """Exact limits on the odds of the group against each other one. The bound is the least of those ratios."""
    own, others = people[group], np.delete(people, group)
    scale = np.delete(population, group) / population[group]
    low = special.betaincinv(own, others + 1, alpha / 2)
    # The least of several upper limits fails if any one does, so they share the level.
    high = special.betaincinv(own + 1, others, 1 - alpha / 2 / len(others))
    with np.errstate(divide="ignore"):
        return float((low / (1 - low) * scale).min(initial=1)), float((high / (1 - high) * scale).min(initial=1))
