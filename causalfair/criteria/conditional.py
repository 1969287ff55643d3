"""Parity among people who share some permissible traits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from causalfair.arrays import FloatArray
from causalfair.findings import Findings
from causalfair.inference import Estimate, Verdict, judge
from causalfair.inference.confusion import Confusion
from causalfair.matching.comparison import Comparison
from causalfair.matching.design import design
from causalfair.matching.estimation import MatchedSample
from causalfair.matching.options import Rules
from causalfair.results import tabulate
from causalfair.tables import Groups, Table
from causalfair.wording import count_of, describe_gap, joined

_TERM = "conditional_selection_rate_gap"
_FEWEST = 5
_MOST_STRATA = 200
_MOST_EXAMPLES = 1_000


def conditional_parity(
    table: Table,
    groups: Groups,
    decision: FloatArray,
    given: Sequence[str],
    findings: Findings,
    tolerance: float,
    favourable: bool,
) -> tuple[list[Estimate], pd.DataFrame, pd.DataFrame]:
    """Judge conditional demographic parity and anti-classification.

    Returns the gaps averaged over the focal group's strata, the gaps of the larger strata, and counter-examples.
    Opposite gaps can cancel in the average, so the strata are judged too, and all must pass for `satisfied`.
    """
    pooled, within, examples = [], list[Estimate](), []
    shared = conflicts = 0
    for focal in groups.focal:
        comparison = Comparison(table, groups, focal, Rules(exact=tuple(given)), ~np.isnan(decision))
        values, label, part = decision[comparison.source], comparison.label, comparison.table
        sides = (comparison.focal, ~comparison.focal)
        people, positives = (
            np.array([comparison.total(n, side) for side in sides]) for n in (part.counts, part.counts * values)
        )
        fewest = people.min(axis=0)
        if not fewest.any():
            pooled.append(Estimate.undefined(_TERM, label, f"no people of the two groups share their {joined(given)}"))
            continue
        sample = MatchedSample(comparison, design(comparison), values, binary=True, corrected=False)
        means = sample.means(np.ones(len(part), dtype=bool))
        note = (
            f"describes the {sample.overlap:.0%} of the group whose stratum holds both groups"
            if sample.overlap < 1
            else ""
        )
        pooled.append(sample.sample.estimate(_TERM, label, means.focal - means.reference, bounds=(-1, 1), note=note))

        largest = np.sort(np.argsort(-fewest, kind="stable")[: min(np.count_nonzero(fewest >= _FEWEST), _MOST_STRATA)])
        place = np.full(len(fewest), -1)
        place[largest] = np.arange(len(largest))
        stratum = place[comparison.point]
        confusion = Confusion(
            part, np.where(stratum < 0, -1, 2 * stratum + comparison.focal), [label] * 2 * len(largest), values
        )
        for index, cell in enumerate(comparison.examples[largest]):
            traits = joined(f"{name} is {_shown(part, name, cell)}" for name in given)
            within.append(replace(confusion.gap("selection_rate", 2 * index + 1, 2 * index), extra={"where": traits}))

        mixed = np.flatnonzero((fewest > 0) & (positives.sum(axis=0) % np.maximum(people.sum(axis=0), 1) > 0))
        shared, conflicts, mixed = (
            shared + int(np.count_nonzero(fewest)),
            conflicts + len(mixed),
            mixed[:_MOST_EXAMPLES],
        )
        tallies = dict(
            zip(
                ("focal_people", "reference_people", "focal_positive", "reference_positive"),
                (*people[:, mixed], *positives[:, mixed]),
                strict=True,
            )
        )
        traits_table = part.take(comparison.examples[mixed]).frame(given)
        examples.append(pd.concat([pd.DataFrame({"group": [label] * len(mixed), **tallies}), traits_table], axis=1))

    judgements = [judge(gaps, tolerance=tolerance, alpha=findings.alpha / 2) for gaps in (pooled, within) if gaps]
    judgement = min(judgements, key=lambda judgement: judgement.verdict.rank)
    where = judgement.estimate.extra.get("where")
    what = (
        f"{f'where {where}' if where else f'among people with equal {joined(given)}'}, the rate of positive decisions"
    )
    reason = describe_gap(
        judgement, what=what, reference=groups.reference_label, rate=True, higher_is_better=favourable
    )
    if judgement.verdict == Verdict.SATISFIED and len(within) < shared:
        findings.state(
            "conditional_demographic_parity", Verdict.INCONCLUSIVE, f"{reason} Some strata are too small to check."
        )
    else:
        findings.state("conditional_demographic_parity", judgement.verdict, reason)
    findings.state("anti_classification", *_anti_classification(joined(given), shared, conflicts, pooled))
    strata = tabulate(within, findings.alpha).drop(columns=["term", "note"])
    return pooled, strata, pd.concat(examples, ignore_index=True) if examples else pd.DataFrame()


def _shown(table: Table, name: str, cell: int) -> str:
    label = table[name].label(table[name].values[cell])
    return "blank" if label is None else str(label)


def _anti_classification(traits: str, shared: int, conflicts: int, pooled: Sequence[Estimate]) -> tuple[Verdict, str]:
    if conflicts:
        return Verdict.VIOLATED, (
            f"In {conflicts:,} of {count_of(shared, 'stratum', 'strata')}, people of different groups with equal "
            f"{traits} got different decisions, so the decisions rest on more than that."
        )
    if not all(gap.defined for gap in pooled):
        return Verdict.NOT_ESTIMABLE, f"A group has nobody whose {traits} someone in the reference group shares."
    return Verdict.SATISFIED, f"People of different groups with equal {traits} always got the same decision."
