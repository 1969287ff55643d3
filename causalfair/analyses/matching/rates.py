"""One focal group's matched rates: of the decisions, or of their errors within each outcome."""

from dataclasses import dataclass, replace

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Estimate, Linearised, Unit
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import TERMS, Confusion
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import design
from causalfair.methods.matched_means.estimation import MatchedSample, Means
from causalfair.methods.matched_means.gaps import as_raw, gap_terms, mean_terms, sensitivity_inputs
from causalfair.methods.matched_means.options import Rules
from causalfair.methods.scales import exponentiated
from causalfair.methods.sensitivity import SensitivityInputs


@dataclass(frozen=True, eq=False)
class Decisions:
    """A table's decisions and the outcomes that are matched on, if any, with their `raw` confusion tables."""

    table: Table
    groups: Groups
    decision: FloatArray
    truth: FloatArray | None
    raw: Confusion

    @property
    def usable(self) -> BoolArray:
        known = ~np.isnan(self.decision)
        return known if self.truth is None else known & ~np.isnan(self.truth)

    def matched(
        self, group: int, rules: Rules, *, corrected: bool, with_odds_ratio: bool = False
    ) -> tuple[MatchedSample, list[Estimate], list[SensitivityInputs]]:
        """The matched sample, its terms with leeway for the blanks, and what a sensitivity analysis needs."""
        table, groups, decision = self.table, self.groups, self.decision
        comparison = Comparison(table, groups, group, rules, self.usable)
        values = decision[comparison.source]
        sample = MatchedSample(comparison, design(comparison, values), values, binary=True, corrected=corrected)
        if self.truth is None:
            terms, inputs = _decision_terms(sample, decision, with_odds_ratio)
        else:
            terms, inputs = _error_terms(sample, decision, self.truth[comparison.source] == 1)
        for place, term in enumerate(terms):
            if term.term.endswith("_gap"):
                widened = allow_for_blanks(term, table, decision, groups.codes, (group, groups.reference), is_rate=True)
                terms[place] = self.raw.allow_for_blank_outcomes(widened, group, groups.reference)
        return sample, terms, inputs


def raw_terms(raw: Confusion, groups: Groups, group: int, rates: list[str]) -> list[Estimate]:
    """Before matching, the gap in each rate and its two sides."""
    terms = []
    for rate in rates:
        of_reference = replace(raw.estimate(rate, groups.reference), group=groups.labels[group])
        terms += [
            as_raw(raw.gap(rate, group, groups.reference)),
            as_raw(raw.estimate(rate, group)),
            as_raw(of_reference, f"{rate}_reference"),
        ]
    return terms


def _names(rate: str) -> tuple[str, str, str]:
    return f"{rate}_gap", rate, f"{rate}_reference"


def _decision_terms(
    sample: MatchedSample, values: FloatArray, with_odds_ratio: bool
) -> tuple[list[Estimate], list[SensitivityInputs]]:
    everyone = np.ones(len(sample.comparison.table), dtype=bool)
    means = sample.means(everyone)
    terms = mean_terms(sample, means, _names("selection_rate"), "nobody was matched")
    if with_odds_ratio:
        terms.append(_odds_ratio(sample, means, terms[0]))
    return terms, [sensitivity_inputs(sample, terms[0], means, values, everyone)]


def _odds_ratio(sample: MatchedSample, means: Means, gap: Estimate) -> Estimate:
    """Of the two matched rates, by the delta method on its logarithm."""
    variances = [rate.value * (1 - rate.value) for rate in (means.focal, means.reference)]
    if not gap.defined or not min(variances) > 0:
        return Estimate.undefined("odds_ratio", gap.group, gap.note or "a matched group has only one answer")
    ratio = means.focal / (1 - means.focal) / (means.reference / (1 - means.reference))
    logarithm = Linearised(float(np.log(ratio.value)), ratio.influence / ratio.value)
    estimate = sample.sample.estimate("", gap.group, logarithm, bias=gap.bias / min(variances))
    return exponentiated(estimate, "odds_ratio", Unit.RATIO)


def _error_terms(
    sample: MatchedSample, values: FloatArray, positive: BoolArray
) -> tuple[list[Estimate], list[SensitivityInputs]]:
    """The matched error rates within each outcome, and the predictive values that follow from them."""
    terms = []
    gaps = []
    by_rate = {}
    for rate, within in (("tpr", positive), ("fpr", ~positive)):
        by_rate[rate] = means = sample.means(within)
        gap, *sides = mean_terms(sample, means, _names(rate), f"no people with {TERMS[rate].lack} could be matched")
        terms += [gap, *sides]
        gaps.append(sensitivity_inputs(sample, gap, means, values, within))
    base = sample.share(positive)
    tpr, fpr = by_rate["tpr"], by_rate["fpr"]
    for rate in ("ppv", "npv"):
        focal = _predictive_value(rate, base, tpr.focal, fpr.focal)
        reference = _predictive_value(rate, base, tpr.reference, fpr.reference)
        shifted_focal, shifted_reference = (
            _predictive_value(rate, _constant(base.value), _constant(hits), _constant(false_alarms)).value
            for hits, false_alarms in zip(tpr.shifted, fpr.shifted, strict=True)
        )
        lack = f"a matched group lacks {TERMS[rate].lack}, or one of the two outcomes"
        leeway = max(tpr.leeway, fpr.leeway)
        terms += gap_terms(sample, _names(rate), (focal, reference), (shifted_focal, shifted_reference), leeway, lack)
        del focal, reference
    return terms, gaps


def _predictive_value(rate: str, base: Linearised, tpr: Linearised, fpr: Linearised) -> Linearised:
    """The `ppv` or the `npv`, by Bayes' rule."""
    if rate == "ppv":
        right, wrong = base * tpr, (1 - base) * fpr
    else:
        right, wrong = (1 - base) * (1 - fpr), base * (1 - tpr)
    return right / (right + wrong)


def _constant(value: float) -> Linearised:
    return Linearised(value, np.empty(0))
