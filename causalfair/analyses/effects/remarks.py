"""A decomposition in sentences."""

from collections.abc import Mapping, Sequence

from causalfair.analyses.effects.plan import Plan
from causalfair.analyses.effects.terms import AMONG_SELECTED
from causalfair.core.inference import Estimate
from causalfair.core.protocols import Label
from causalfair.core.wording import joined, label_text, number

_WEAK_OVERLAP = 0.02  # the share of a term that may rest on the outcome model alone without a remark
_MOST_GROUPS = 4
_METHODS = {
    "auto": "Each mean is multiply robust: at each step, the regression or the propensity must be learnt well.",
    "linear": "Each node is linear in its causes, with the same slopes for everyone. The path effects rest on that. "
    "The Oaxaca-Blinder terms (explained, unexplained) use the reference group's slopes and make no causal claim.",
    "bounds": "Nothing is assumed of how the witness's values in the two groups go together, so the unfair effect has "
    "only bounds.",
    "interventional": "The unfair and fair effects draw the resolving nodes as they are spread in a group, apart from "
    "each person's other traits. They say nothing of any one person, and need not add up to the total. Each mean is "
    "multiply robust: its error is a sum of products of two models' errors.",
}


def remarks(estimates: Sequence[Estimate], plan: Plan, reference: Label, is_rate: bool, alpha: float) -> list[str]:
    """For the first few groups: the split, any Simpson reversal, and weak overlap."""
    sentences = []
    through = joined(plan.found.descendants[:-1], most=4) or "mediators"
    for group in list(dict.fromkeys(estimate.group for estimate in estimates))[:_MOST_GROUPS]:
        terms = {estimate.term: estimate for estimate in estimates if estimate.group == group and estimate.defined}
        name = label_text(group)
        size = _sizes(terms, is_rate)
        if {"observed_gap", "direct", "indirect", "spurious"} <= terms.keys():
            sentences.append(
                f"The observed gap of {name} against {label_text(reference)} is {size['observed_gap']}: "
                f"{size['direct']} is direct, {size['indirect']} runs through {through}, and {size['spurious']} comes "
                "from confounding or selection."
            )
            if size.get("direct_at_focal", size["direct"]) != size["direct"]:
                sentences[-1] += (
                    f" That direct part is for people placed like the {label_text(reference)} group. For people placed "
                    f"like the {name} group it is {size['direct_at_focal']}."
                )
        if plan.witnesses is not None and plan.witnesses.resolving and {"unfair", "fair"} <= terms.keys():
            sentences.append(
                f"If {joined(plan.witnesses.resolving, most=4)} were spread for {name} as for {label_text(reference)}, "
                f"an effect of {size['unfair']} would be left. Their own spread adds {size['fair']}."
            )
        whose = {"direct": label_text(reference), "direct_at_focal": name}
        if parts := [
            f"{size[term + AMONG_SELECTED]} for the {people} group"
            for term, people in whose.items()
            if term + AMONG_SELECTED in terms
        ]:
            sentences.append(
                f"Among the people in the data, the direct effect of {name} against {label_text(reference)} is "
                f"{joined(parts)}."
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
    if plan.among_selected:
        sentences.append(
            f"These figures are not the population's. {plan.found.obstacle} {plan.why_no_direct_effect()}".strip()
        )
    return sentences


def _sizes(terms: Mapping[str, Estimate], is_rate: bool) -> dict[str, str]:
    sizes = {}
    for term, each in terms.items():
        # Adding zero turns a rounded -0.0 into 0.0.
        sizes[term] = f"{round(100 * each.value, 1) + 0:+.1f} points" if is_rate else number(each.value)
        if f"{term}_percent" in terms:
            sizes[term] += f" ({terms[f'{term}_percent'].value:+.1f}%)"
    return sizes


def _sure_sign(estimate: Estimate, alpha: float) -> int:
    low, high = estimate.interval(alpha)
    return int(low > 0) - int(high < 0)


def assumptions(plan: Plan, target: str, reference: Label, weighting: str) -> tuple[str, ...]:
    """`weighting` says how the rows were made to stand for the population, if they were."""
    found = plan.found
    graph_is_right = (
        f"The graph is right. Above all, it leaves out no common cause of {found.outcome} with {found.protected} or "
        "with a mediator."
    )
    if plan.among_selected:
        held = dict.fromkeys(node for term in plan.among_selected.values() for node in term.found.baseline)
        return (
            graph_is_right,
            f"Selection into the data ({joined(found.graph.selection)}) has no causes but those drawn. Above all, "
            f"{found.outcome} is not one.",
            f"The effects are adjusted for {joined(held, most=40) or 'nothing'}. Each describes only the people in "
            "the data, and only those of the group that it names.",
            _METHODS["auto"],
        )
    whom = {"all": "both groups of each comparison", "focal": "the focal group", "reference": label_text(reference)}
    where = ", as selected into the data" if found.graph.selection else ""
    if weighting:
        where = ", in the population"
    adjusted = f"The effects are adjusted for {joined(found.baseline, most=40) or 'nothing'}"
    method = _METHODS["auto" if plan.method == "interventional" and plan.witnesses is None else plan.method]
    return tuple(filter(None, [graph_is_right, f"{adjusted}, and describe {whom[target]}{where}.", weighting, method]))
