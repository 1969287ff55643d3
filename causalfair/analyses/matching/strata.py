"""Matched gaps in each stratum, and pooled over them."""

from dataclasses import replace

from causalfair.analyses.matching.rates import Decisions, raw_terms
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Verdict
from causalfair.core.inference.confusion import TERMS, Confusion, favours
from causalfair.inputs.tables import as_names
from causalfair.methods.matched_means.options import Rules
from causalfair.methods.strata.each import Found, Stratum, in_each_stratum
from causalfair.methods.strata.pooling import cochran_q
from causalfair.methods.strata.verdicts import STRATA_WORDS, Stratified, Wording, conclude

# Each gap that is judged, with its name once pooled and that of the test whether the strata agree on it.
_OF_DECISIONS = {"selection_rate_gap": ("pooled_gap", "cochran_q")}
_OF_ERRORS = {"tpr_gap": ("pooled_tpr_gap", "tpr_cochran_q"), "fpr_gap": ("pooled_fpr_gap", "fpr_cochran_q")}


def stratify_matched(
    findings: Findings,
    whole: Decisions,
    rules: Rules,
    by: str,
    tolerance: float | None,
    *,
    corrected: bool,
    favourable: bool,
    fault: str,
) -> Stratified:
    """Each stratum is matched by itself. The pooled gaps come of one match in which `by` is exact.

    A `fault` says why, by the graph, no match on these covariates supports a verdict.
    """
    groups = whole.groups
    judged = _OF_DECISIONS if whole.truth is None else _OF_ERRORS
    rates = [gap.removesuffix("_gap") for gap in judged]
    compared = [groups.reference, *groups.focal]

    def terms_of(part: Decisions, group: int, rules: Rules, with_odds_ratio: bool = False) -> list[Estimate]:
        if not all((part.usable & (part.groups.codes == side)).any() for side in (group, groups.reference)):
            return [Estimate.undefined(gap, groups.labels[group], "a group has nobody to match") for gap in judged]
        sample, terms, _ = part.matched(group, rules, corrected=corrected, with_odds_ratio=with_odds_ratio)
        matched = round(min(sample.matched_people, sample.donor_people))
        counts = {}
        for rate in rates:
            # An error rate rests only on the people with its outcome.
            bases = part.raw.people[[group, groups.reference]][:, TERMS[rate].base].sum(axis=1)
            counts[rate] = min(matched, round(bases.min()))
        return [
            replace(term, extra={**term.extra, "count": counts.get(term.term.removesuffix("_gap"), matched)})
            for term in terms
        ]

    def gaps_among(terms: list[Estimate]) -> list[Estimate]:
        return [replace(term, objection=term.objection or fault) for term in terms if term.term in judged]

    def analyse(stratum: Stratum) -> Found:
        decision = whole.decision[stratum.cells]
        truth = None if whole.truth is None else whole.truth[stratum.cells]
        raw = Confusion(stratum.table, stratum.groups.codes, groups.labels, decision, truth)
        part, terms = Decisions(stratum.table, stratum.groups, decision, truth, raw), []
        for group in groups.focal:
            terms += [*terms_of(part, group, rules), *raw_terms(raw, groups, group, rates)]
        return Found(terms, gaps_among(terms), raw.tolerances(tolerance, compared))

    strata = in_each_stratum(whole.table, groups, by, whole.usable, analyse, findings.alpha)
    within = replace(rules, exact=tuple(as_names([*rules.exact, by])))
    pooled = [term for group in groups.focal for term in terms_of(whole, group, within, with_odds_ratio=True)]
    shown = [replace(term, term=judged[term.term][0]) for term in pooled if term.term in judged]
    shown += [term for term in pooled if term.term == "odds_ratio"]
    shown += [cochran_q(strata, gap.term, gap.group, judged[gap.term][1]) for gap in gaps_among(pooled)]

    def describe(gap: Estimate) -> tuple[str, bool | None]:
        return f"among matched people, {TERMS[gap.term.removesuffix('_gap')].words}", favours(gap.term, favourable)

    limits, wording = whole.raw.tolerances(tolerance, compared), Wording(groups.reference_label, True, describe)
    stratified = conclude(findings, strata, shown, gaps_among(pooled), tolerance=limits, wording=wording)
    if fault:
        for criterion in STRATA_WORDS:
            findings.state(criterion, Verdict.INCONCLUSIVE, fault)
    return stratified
