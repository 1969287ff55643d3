"""A decomposition in sentences."""

from collections.abc import Sequence

from causalfair.core.inference import Estimate
from causalfair.core.protocols import Label
from causalfair.core.wording import joined, label_text, number
from causalfair.methods.paths.identification import Identification

_WEAK_OVERLAP = 0.02  # the share of a term that may rest on the outcome model alone without a remark
_MOST_GROUPS = 4
_METHODS = {
    "auto": "Each mean is multiply robust: at each step, the regression or the propensity must be learnt well.",
    "linear": "Each node is linear in its causes, with the same slopes for everyone. The path effects rest on that. "
    "The Oaxaca-Blinder terms (explained, unexplained) use the reference group's slopes and make no causal claim.",
    "bounds": "Nothing is assumed of how the witness's values in the two groups go together, so the unfair effect has "
    "only bounds. The verdict uses the value within them that is nearest to zero.",
}


def remarks(
    estimates: Sequence[Estimate], found: Identification, reference: Label, is_rate: bool, alpha: float
) -> list[str]:
    """For the first few groups: the split, any Simpson reversal, and weak overlap."""
    sentences = []
    through = joined(found.descendants[:-1], most=4) or "mediators"
    for group in list(dict.fromkeys(estimate.group for estimate in estimates))[:_MOST_GROUPS]:
        terms = {estimate.term: estimate for estimate in estimates if estimate.group == group and estimate.defined}
        name = label_text(group)
        if {"observed_gap", "direct", "indirect", "spurious"} <= terms.keys():
            size = {
                term: f"{round(100 * each.value, 1) + 0:+.1f} points" if is_rate else number(each.value)
                for term, each in terms.items()
            }
            size |= {
                term: f"{size[term]} ({terms[f'{term}_percent'].value:+.1f}%)"
                for term in terms
                if f"{term}_percent" in terms
            }
            sentences.append(
                f"The observed gap of {name} against {label_text(reference)} is {size['observed_gap']}: "
                f"{size['direct']} is direct, {size['indirect']} runs through {through}, and {size['spurious']} comes "
                "from confounding or selection."
            )
        signs = {term: _sure_sign(terms[term], alpha) for term in ("observed_gap", "total", "direct") if term in terms}
        if opposed := [term for term, sign in signs.items() if sign * signs.get("observed_gap", 0) < 0]:
            sentences.append(
                f"For {name}, the {joined(opposed)} effect runs against the observed gap: a Simpson reversal."
            )
        thinnest = max(terms.values(), key=lambda each: each.extra.get("extrapolated", 0), default=None)
        if thinnest is not None and thinnest.extra.get("extrapolated", 0) > _WEAK_OVERLAP:
            sentences.append(
                f"Overlap is weak for {name}: extreme weights were capped, so {thinnest.extra['extrapolated']:.0%} of "
                f"{thinnest.term} rests on the outcome model alone. The intervals are widened for that."
            )
    return sentences


def _sure_sign(estimate: Estimate, alpha: float) -> int:
    low, high = estimate.interval(alpha)
    return int(low > 0) - int(high < 0)


def assumptions(found: Identification, method: str, target: str, reference: Label) -> tuple[str, ...]:
    whom = {"all": "both groups of each comparison", "focal": "the focal group", "reference": label_text(reference)}
    adjusted = joined(found.baseline, most=40) or "nothing"
    selected = ", as selected into the data" if found.graph.selection else ""
    return (
        f"The graph is right. Above all, it leaves out no common cause of {found.outcome} with {found.protected} or "
        "with a mediator.",
        f"The effects are adjusted for {adjusted}, and describe {whom[target]}{selected}.",
        _METHODS[method],
    )
