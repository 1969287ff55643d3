"""A number's gap in each stratum, and pooled over them."""

import numpy as np

from causalfair.core.findings import Findings
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.group_means import means_by_group
from causalfair.methods.scales import Scaled
from causalfair.methods.strata.each import Found, Partition, Stratum, in_each_stratum
from causalfair.methods.strata.pooling import Pool, cochran_q
from causalfair.methods.strata.verdicts import Stratified, Wording, conclude


def stratify_means(
    findings: Findings,
    table: Table,
    groups: Groups,
    audited: Scaled,
    by: str,
    tolerance: float | None,
    *,
    favourable: bool,
) -> Stratified:
    overall = audited.tolerance(tolerance, table, np.isin(groups.codes, [groups.reference, *groups.focal]))
    sides = {groups.labels[group]: (group, groups.reference) for group in groups.focal}

    def analyse(stratum: Stratum) -> Found:
        part, codes, own = stratum.table, stratum.groups.codes, audited.take(stratum.cells)
        known = ~np.isnan(own.values) & (codes >= 0)
        terms = own.with_percents(means_by_group(part, stratum.groups, "mean", own.values, known, percent=True))
        gaps = [
            allow_for_blanks(gap, part, own.values, codes, sides[gap.group], is_rate=own.is_rate)
            for gap in terms
            if gap.term == "mean_gap"
        ]
        return Found(terms, gaps, own.stratum_tolerance(overall, part, known) if tolerance is None else overall)

    strata = in_each_stratum(table, groups, by, ~np.isnan(audited.values), analyse, findings.alpha)
    partition, pooled = Partition.of(table, groups, by), []
    for group in groups.focal:
        pool = Pool(table, groups, group, partition, audited.values)
        pooled += audited.with_percents(pool.mean_gaps(is_rate=False))
        pooled.append(cochran_q(strata, "mean_gap", pool.label))
    gaps = [term for term in pooled if term.term == "pooled_gap"]
    wording = Wording(groups.reference_label, False, lambda _: (f"mean {audited.shown_name}", favourable))
    return conclude(findings, strata, pooled, gaps, tolerance=overall, wording=wording)
