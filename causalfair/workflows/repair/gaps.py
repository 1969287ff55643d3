"""Each criterion as differences of weighted means of the predictor, which is what lets one solver serve them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference.confusion import CRITERIA
from causalfair.methods.paths.engine import Engine, Steps
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.paths import UnfairPaths

_OUTCOME_OF_RATE = {"selection_rate": None, "tpr": 1.0, "fpr": 0.0}


@dataclass(frozen=True, eq=False)
class Mean:
    """The predictor's mean in a group, among those with one `outcome` if that is set, and reweighted by `ratios`."""

    group: int
    outcome: float | None = None
    ratios: FloatArray | None = None

    def members(self, cohort: Cohort) -> BoolArray:
        members: BoolArray = cohort.groups.codes == self.group
        return members if self.outcome is None else members & (cohort.outcome == self.outcome)

    def weights(self, cohort: Cohort) -> FloatArray:
        """Without the sampling weights."""
        return np.where(self.members(cohort), 1.0 if self.ratios is None else self.ratios, 0.0)


@dataclass(frozen=True, eq=False)
class Gap:
    """`first` minus `factor` times `second`. The audit calls it `term`, and gives it for the focal `group`."""

    term: str
    group: int
    first: Mean
    second: Mean
    factor: float = 1.0


def raw_gaps(cohort: Cohort, criterion: str, term: str = "") -> list[Gap]:
    """The gaps of one of the criteria of `group_metrics`. `term` replaces their name."""
    groups, gaps = cohort.groups, []
    for rate in CRITERIA[criterion]:
        reference = Mean(groups.reference, _OUTCOME_OF_RATE[rate])
        gaps += [Gap(term or f"{rate}_gap", group, Mean(group, reference.outcome), reference) for group in groups.focal]
    return gaps


def ratio_gaps(cohort: Cohort, least_ratio: float) -> list[Gap]:
    """Each compared group's rate, minus so many times that of every other group."""
    groups = cohort.groups
    means = [Mean(group) for group in range(len(groups.labels))]
    compared = [means[group] for group in (groups.reference, *groups.focal)]
    return [
        Gap("impact_ratio", own.group, own, other, least_ratio) for own in compared for other in means if other != own
    ]


def matched_gaps(cohort: Cohort, criterion: str, covariates: Sequence[str], seed: int, term: str = "") -> list[Gap]:
    """The reference group is weighted by its odds of being focal, which is the estimand of a match."""
    gaps = []
    for gap in raw_gaps(cohort, criterion, term):
        sides = gap.first.members(cohort), gap.second.members(cohort)
        if all(side.any() for side in sides):
            (ratios,) = _ratios(cohort, sides, covariates, (), "focal", [((0, False),)], seed)
            gaps.append(Gap(gap.term, gap.group, gap.first, Mean(gap.second.group, gap.second.outcome, ratios)))
    return gaps


def path_gaps(cohort: Cohort, paths: UnfairPaths, seed: int) -> list[Gap]:
    """Both versions of the unfair effect, with the weights by which `path_effects` corrects its means."""
    groups, found, gaps = cohort.groups, paths.found, []
    wanted = list(dict.fromkeys(steps for pair in paths.terms.values() for steps in pair))
    for group in groups.focal if wanted else ():
        sides = groups.codes == group, groups.codes == groups.reference
        all_ratios = _ratios(cohort, sides, found.baseline, found.descendants[:-1], "all", wanted, seed)
        means = {
            steps: Mean(group if steps[-1][1] else groups.reference, None, ratios)
            for steps, ratios in zip(wanted, all_ratios, strict=True)
        }
        gaps += [Gap(term, group, means[first], means[second]) for term, (first, second) in paths.terms.items()]
    return gaps


def _ratios(
    cohort: Cohort,
    sides: tuple[BoolArray, BoolArray],
    baseline: Sequence[str],
    mediators: Sequence[str],
    target: str,
    wanted: Sequence[Steps],
    seed: int,
) -> Iterator[FloatArray]:
    """For each of the `wanted` means, everyone's weight in its last step. `sides` marks the two groups."""
    pair = sides[0] | sides[1]
    table = cohort.table.take(pair)
    engine = Engine(
        table, sides[0][pair], cohort.outcome[pair], baseline, mediators, target=target, learner=None, seed=seed
    )
    for steps in wanted:
        ratios = np.zeros(len(cohort))
        *_, (ratios[pair], _) = engine.weights(steps)
        yield ratios
