"""Holding a linear model's terms against the default method, which assumes no form."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from causalfair.analyses.effects.terms import Contrast, Decomposition
from causalfair.core.inference import Estimate

_NO_OVERLAP = 0.9  # the share without a counterpart past which not even a figure is given
# Standard errors of the difference between the two methods past which the line is distrusted. It is low, because a
# false alarm only widens an interval.
_SURE_MISFIT = 1.5
# That standard error is at least this share of the default method's own, since a difference of two estimated
# variances can be zero or negative.
_LEAST_DIFFERENCE = 0.5
_INTERVAL_REACH = 2  # standard errors: a misfit line's interval is made about as wide as the default method's
# The term of the default method whose overlap and fit a linear term shares. All others share those of `direct`.
_COUNTERPARTS = {
    "mean_focal": "total",
    "mean_reference": "total",
    "observed_gap": "",
    "spurious": "total",
    "unfair_at_focal": "direct_at_focal",
    "fair": "indirect",
}


def check_form(
    estimates: Sequence[Estimate], decomposition: Decomposition, terms: Mapping[str, Contrast]
) -> list[Estimate]:
    """Where the default method refuses a term, a line only extrapolates: its figure is kept, but gives no verdict.

    Where the two methods disagree beyond chance, the line is wrong, and its interval is widened by the difference.
    """
    terms = {term: contrast for term, contrast in terms.items() if not term.startswith("via_")}
    flexible = {each.term: each for each in decomposition.term_rows(terms) if each.term in terms}
    linear = {each.term: each for each in estimates}
    rows = []
    for each in estimates:
        term = each.term if each.term in terms else _COUNTERPARTS.get(each.term, "direct")
        if term not in terms or not each.defined:
            rows.append(each)
        elif (other := flexible[term]).defined:
            misfit = _misfit(linear[term], other)
            note = f"widened: without a linear form, {term} is {other.value:.3g}"
            # The line is as blind as the default method to what blanks hide.
            bias = each.bias + misfit + decomposition.unrecorded_bias(terms[term])
            rows.append(replace(each, bias=bias, note=note if misfit else each.note))
        elif decomposition.unsupported(terms[term])[0] > _NO_OVERLAP:
            rows.append(Estimate.undefined(each.term, each.group, other.note))
        else:
            rows.append(replace(each, objection=other.note, note=f"extrapolated: {other.note}"))
    return rows


def _misfit(linear: Estimate, flexible: Estimate) -> float:
    """A right line is efficient, so the difference's variance is that of the two variances (Hausman 1978)."""
    variance = max(flexible.std_error**2 - linear.std_error**2, (_LEAST_DIFFERENCE * flexible.std_error) ** 2)
    difference = abs(linear.value - flexible.value)
    if not difference > _SURE_MISFIT * math.sqrt(variance) + flexible.bias:
        return 0.0
    return difference + max(flexible.std_error - linear.std_error, 0) * _INTERVAL_REACH
