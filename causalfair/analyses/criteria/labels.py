"""A decision with several labels, such as approve, refer and deny, audited for all of them at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import Confusion
from causalfair.core.protocols import Label
from causalfair.core.wording import label_text
from causalfair.inputs.tables import Groups, Table


def label_rates(
    findings: Findings,
    table: Table,
    groups: Groups,
    prediction: str,
    labels: Sequence[Label],
    tolerance: float | None,
) -> tuple[list[Estimate], dict[str, float]]:
    """Each label's rates and gaps, and each gap's tolerance. `demographic_parity` is judged on all gaps jointly."""
    column, compared = table[prediction], [groups.reference, *groups.focal]
    rates, gaps, tolerances = [], [], {}
    for label in labels:
        chosen = np.where(column.blank, np.nan, column.values == column.levels.index(label))
        confusion = Confusion(table, groups.codes, groups.labels, chosen)
        term = f"rate of {label_text(label)}"
        tolerances[f"gap in {term}"] = confusion.tolerances(tolerance, compared)["selection_rate_gap"]
        for group in range(len(groups.labels)):
            rates.append(_named(confusion.estimate("selection_rate", group), term, label))
        for group in groups.focal:
            gap = confusion.gap("selection_rate", group, groups.reference)
            gap = allow_for_blanks(gap, table, chosen, groups.codes, (group, groups.reference), is_rate=True)
            gaps.append(_named(gap, f"gap in {term}", label))
    findings.judge_gaps(
        "demographic_parity",
        gaps,
        tolerance=tolerances,
        reference=groups.reference_label,
        rate=True,
        # Which labels are good is not known, so no group is called worse off.
        describe=lambda gap: (f"the {gap.term.removeprefix('gap in ')}", None),
    )
    return [*rates, *gaps], tolerances


def _named(estimate: Estimate, term: str, label: Label) -> Estimate:
    return replace(estimate, term=term, extra={**estimate.extra, "decision": label, "measure": estimate.term})
