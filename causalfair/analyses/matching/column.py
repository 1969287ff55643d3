"""The matched gap in one column, with covariates that a graph chooses or checks."""

from dataclasses import replace
from typing import Any, Unpack

from causalfair.analyses.matching.covariates import Audited, check_effect
from causalfair.analyses.matching.matcher import match
from causalfair.analyses.matching.results import MatchedGaps
from causalfair.core.findings import Findings
from causalfair.core.inference import Verdict
from causalfair.core.protocols import Names, Positive
from causalfair.inputs.graph import as_graph
from causalfair.inputs.tables import as_names
from causalfair.methods.matched_means.options import MatchOptions


def matched_gap(
    data: Any,
    *,
    protected: Names,
    column: str,
    covariates: Names = None,
    graph: Any = None,
    effect: str = "direct",
    focal: Any = None,
    reference: Any = None,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    bias_correction: bool = True,
    id: str | None = None,
    alpha: float = 0.05,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Unpack[MatchOptions],
) -> MatchedGaps:
    """`match(...).effect(column)`, with `graph` and `effect` as in `matched_metrics`."""
    check_effect(effect, graph)
    names, warnings, fault = as_names(covariates), list[str](), ""
    if graph is not None:
        audited = Audited.of(as_graph(graph), protected, column, None, effect)
        names, warnings, fault = audited.settle(covariates, options.get("exact"))
    matching = match(
        data,
        protected=protected,
        covariates=names,
        focal=focal,
        reference=reference,
        id=id,
        alpha=alpha,
        seed=seed,
        **options,
    )
    gap = matching.effect(
        column, bias_correction, positive=positive, threshold=threshold, favourable=favourable, tolerance=tolerance
    )
    findings = Findings(alpha, dict(gap.verdicts), dict(gap.reasons))
    findings.group_verdicts = {criterion: dict(own) for criterion, own in gap.group_verdicts.items()}
    if fault:
        findings.withhold("matched_parity", Verdict.INCONCLUSIVE, fault)
    return replace(gap, notes=(*warnings, *gap.notes), **findings.fields())
