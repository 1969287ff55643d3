"""Anti-classification: people with equal permissible traits get the very same decision, whatever their group."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.conditional import exact_strata, people_by_stratum
from causalfair.core.arrays import FloatArray
from causalfair.core.findings import Findings
from causalfair.core.inference import Verdict, worst
from causalfair.core.wording import count_of, joined
from causalfair.inputs.tables import Groups, Table

_MOST_EXAMPLES = 1_000  # listed for each focal group; the verdict counts them all


def counter_examples(
    table: Table, groups: Groups, decision: FloatArray, given: Sequence[str], findings: Findings | None
) -> pd.DataFrame:
    """The strata in which people of two groups got different decisions. `findings` gets `anti_classification`."""
    examples = []
    by_group = {}
    shared = conflicts = 0
    for focal in groups.focal:
        comparison = exact_strata(table, groups, focal, decision, given)
        part = comparison.table
        people = people_by_stratum(comparison, part.counts)
        positives = people_by_stratum(comparison, part.counts * decision[comparison.source])
        has_both = people.min(axis=0) > 0
        mixed = np.flatnonzero(has_both & (positives.sum(axis=0) > 0) & (positives.sum(axis=0) < people.sum(axis=0)))
        shared += int(has_both.sum())
        conflicts += len(mixed)
        if len(mixed):
            by_group[comparison.label] = Verdict.VIOLATED
        else:
            by_group[comparison.label] = Verdict.SATISFIED if has_both.any() else Verdict.NOT_ESTIMABLE
        listed = mixed[:_MOST_EXAMPLES]
        tallies = {
            "group": [comparison.label] * len(listed),
            "focal_people": people[0, listed],
            "reference_people": people[1, listed],
            "focal_positive": positives[0, listed],
            "reference_positive": positives[1, listed],
        }
        examples.append(pd.concat([pd.DataFrame(tallies), part.take(comparison.examples[listed]).frame(given)], axis=1))
    traits = joined(given)
    verdict = worst(by_group.values())
    reasons = {
        Verdict.VIOLATED: f"In {conflicts:,} of {count_of(shared, 'stratum', 'strata')}, people of different groups "
        f"with equal {traits} got different decisions, so the decisions rest on more than that.",
        Verdict.NOT_ESTIMABLE: f"A group has nobody whose {traits} someone in the reference group shares.",
        Verdict.SATISFIED: f"People of different groups with equal {traits} always got the same decision.",
    }
    if findings is not None:
        findings.state("anti_classification", verdict, reasons[verdict], by_group)
    return pd.concat(examples, ignore_index=True)
