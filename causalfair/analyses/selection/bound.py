"""How likely selection can be in each group, if ignorability is to hold."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from scipy import special

from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.core import plotting
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, listing
from causalfair.core.inference import Estimate, Verdict, check_alpha, check_flag
from causalfair.core.keywords import refuse_keywords
from causalfair.core.protocols import Names
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import label_text
from causalfair.inputs.tables import Groups, Table, TableOptions, find_groups, load_table
from causalfair.inputs.tables.groups import group_position

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SelectionBound(Result):
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """How the lowest bound moves with its group's population share, the others keeping their proportions."""
        ax, rows = plotting.axes(ax, 3.2), self._table
        lowest = rows.loc[rows["estimate"].idxmin()]
        ratios = (rows["sample_share"] / rows["population_share"]).drop(lowest.name) * (1 - lowest["population_share"])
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
    data: Any,
    *,
    protected: Names,
    population_shares: Mapping[Any, float],
    known_probability: Mapping[Any, float] | None = None,
    deterministic: bool = False,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> SelectionBound:
    """Each group's representation in the data, over the best represented group's.

    Under ignorability nobody's chance of selection exceeds their group's bound. A `known_probability` above it
    refutes ignorability, and a `deterministic` rule has probability 1. Staying below it shows nothing.
    `population_shares` holds shares or counts, taken as exact; one group's share may be left out. Rows with a blank
    group are taken to be like the rest.

    Example: `selection_bound(rows, protected="sex", population_shares={"Female": 0.51}, deterministic=True)`.
    """
    check_alpha(alpha)
    check_flag("deterministic", deterministic)
    if deterministic:
        refuse_keywords({"known_probability": known_probability}, "a deterministic rule already has probability 1")
    table = load_table(data, [protected], seed=seed, **table_options)
    groups = find_groups(table, protected)
    population, size = _population(population_shares, groups), len(groups.labels)
    known = np.ones(size) if deterministic else _by_group("known_probability", known_probability or {}, groups)
    if (known > 1).any():
        raise DataError("known_probability= holds chances, which lie between 0 and 1.")
    mass = np.bincount(groups.codes + 1, table.mass)[1:].astype(float)
    people: FloatArray = mass / mass.sum() * _independent_people(table, groups)
    ratios = people / population
    best = int(ratios.argmax())
    estimates = [
        Estimate(
            "bound",
            label,
            float(ratios[group] / ratios[best]),
            float(ratios[group] / ratios[best] * math.sqrt(1 / people[group] + 1 / people[best]) * (group != best)),
            limits=partial(_limits, people, population, group),
            extra={
                "sample_share": mass[group] / mass.sum(),
                "population_share": population[group],
                "known_probability": known[group],
            },
        )
        for group, label in enumerate(groups.labels)
    ]
    level = alpha / max(int(np.count_nonzero(~np.isnan(known))), 1)
    refuted = [bound for bound in estimates if bound.extra["known_probability"] > bound.interval(level)[1]]
    by_group = {bound.group: Verdict.INCONCLUSIVE for bound in estimates}
    by_group |= {bound.group: Verdict.VIOLATED for bound in refuted}
    lowest = min(refuted or estimates, key=lambda bound: bound.value)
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
    return SelectionBound(
        analysis="selection_bound",
        title="The bound on selection",
        **estimate_fields(estimates, alpha),
        verdicts={"ignorability": Verdict.VIOLATED if refuted else Verdict.INCONCLUSIVE},
        reasons={"ignorability": reason},
        group_verdicts={"ignorability": by_group},
        assumptions=("The population shares are exact, and in the population the group is as good as random.",),
        **table.provenance(groups.unused(others=False)),
        settings={"protected": groups.columns, "deterministic": deterministic, "alpha": alpha},
    )


def _by_group(option: str, given: Any, groups: Groups) -> FloatArray:
    if not hasattr(given, "items"):
        raise DataError(f"{option}= maps each group to a number, as in {{{groups.labels[0]!r}: 0.5}}.")
    values = np.full(len(groups.labels), np.nan)
    for label, number in given.items():
        if not isinstance(number, Real) or not 0 <= float(number) < math.inf:
            raise DataError(f"{option}= gives {number!r} for {label!r}, where a number, 0 or more, is needed.")
        values[group_position(option, label, groups.labels, groups.columns)] = number
    return values


def _population(given: Any, groups: Groups) -> FloatArray:
    shares = _by_group("population_shares", given, groups)
    lacking = np.isnan(shares)
    if lacking.sum() == 1 and np.nansum(shares) < 1:
        shares[lacking] = 1 - np.nansum(shares)
    if absent := [label for label, share in zip(groups.labels, shares, strict=True) if not share > 0]:
        raise DataError(f"population_shares= needs a share or a count above 0 for {listing(absent)}.")
    return np.asarray(shares / shares.sum())


def _independent_people(table: Table, groups: Groups) -> float:
    """What the rows are worth under their weights and clusters, for the group that suffers most from them."""
    known = groups.codes >= 0
    sizes = [table.effective_size(known)]
    for group in range(len(groups.labels) if table.weights is not None or table.clusters is not None else 0):
        share = table.mean(groups.codes == group, known)
        if (error := table.error(share.influence)[0]) > 0:
            sizes.append(share.value * (1 - share.value) / error**2)
    return float(min(sizes))


def _limits(people: FloatArray, population: FloatArray, group: int, alpha: float) -> tuple[float, float]:
    """Exact limits on the odds of the group against each other one. The bound is the least of those ratios."""
    own, others = people[group], np.delete(people, group)
    scale = np.delete(population, group) / population[group]
    low = special.betaincinv(own, others + 1, alpha / 2)
    high = special.betaincinv(own + 1, others, 1 - alpha / 2 / len(others))
    with np.errstate(divide="ignore"):
        return float((low / (1 - low) * scale).min(initial=1)), float((high / (1 - high) * scale).min(initial=1))
