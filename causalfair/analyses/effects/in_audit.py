"""What the analyses of paths ask of an audit, and the words in which its report gives their terms."""

from causalfair.analyses.declaration import NextStep
from causalfair.analyses.offer import ROLE_KEYS, Offer

CRITERION_WORDS = {
    "direct_effect": "equal treatment on the direct path",
    "indirect_effect": "equal results through mediators",
    "path_specific_fairness": "equal treatment along the unfair paths",
}
# The two direct effects differ where the group changes how a mediator acts, so each says for whom it holds.
PICTURE = {
    "indirect": "through {mediators}",
    "spurious": "through other traits that go with the group",
    "direct": "directly, for people placed like {reference}",
    "direct_at_focal": "or directly, for people placed like {group}",
    "direct_among_selected": "directly, for people like {reference} in the data",
    "direct_at_focal_among_selected": "directly, for people like {group} in the data",
    "unfair": "along the unfair paths, for people placed like {reference}",
    "unfair_at_focal": "or along the unfair paths, for people placed like {group}",
}
PARTS = ("direct", "indirect", "spurious")
NEXT_STEPS = {
    "indirect_effect.inconclusive": NextStep(
        "Decide which of the paths are fair, and run the audit again.", "--resolving or --unfair"
    ),
    "not_estimable": NextStep(
        "Record the missing cause or the missing people, or settle for bounds on the effect.",
        "method = 'bounds' or 'interventional', or population_shares",
    ),
}
GLOSSARY = {
    "placed like": "With the mediators, such as the job or the record, spread as they are in that group. The direct "
    "gap can differ between the two placings, so both are judged."
}
TERM_WORDS = {
    "observed_gap": "observed gap",
    "total": "total effect of the group",
    "spurious": "spurious (not caused by the group)",
    "direct": "direct, with mediators as in the reference group",
    "direct_at_focal": "direct, with mediators as in this group",
    "indirect": "indirect (total minus direct)",
    "indirect_at_reference": "indirect, in the other order",
    "unfair": "along unfair paths",
    "unfair_at_focal": "along unfair paths, in the other order",
    "fair": "along fair paths",
    "mean_focal": "mean if everyone were in this group",
    "mean_reference": "mean if everyone were in the reference group",
    "total_among_selected": "total effect, for the people in the data",
    "direct_among_selected": "direct, for the reference group's people in the data",
    "direct_at_focal_among_selected": "direct, for this group's people in the data",
    "indirect_among_selected": "indirect, for this group's people in the data",
    "indirect_at_reference_among_selected": "indirect, for the reference group's people in the data",
    "unfair_among_selected": "along unfair paths, for the reference group's people in the data",
    "unfair_at_focal_among_selected": "along unfair paths, for this group's people in the data",
    "fair_among_selected": "along fair paths, for this group's people in the data",
}


def _has_own_roles(offer: Offer) -> bool:
    """Whether its own table has roles to stand in for the graph."""
    return any(key in (offer.own or {}) for key in ROLE_KEYS)


def end_paths_at_column(offer: Offer) -> None:
    """Paths end at the prediction if the graph holds it, and else at the outcome."""
    prediction = offer.inherits.get("prediction")
    if offer.is_node(prediction) or offer.inherits.get("outcome") is None:
        offer.inherits["outcome"] = prediction


def end_paths_at_model_or_column(offer: Offer) -> None:
    if _has_own_roles(offer):
        offer.inherits.update(graph=None, outcome=offer.audit.audited)
    if offer.audit.model is None or offer.is_node(offer.inherits.get("prediction")):
        end_paths_at_column(offer)
        end = offer.get("outcome")
        if end != offer.audit.audited and end in offer.audit.columns and offer.audit.is_binary(end):
            offer.inherits["scale"] = None  # which is for the audit's amounts
    else:
        offer.inherits["outcome"] = offer.audit.model


def lacks_end_node(offer: Offer) -> str:
    if offer.graph is None and not _has_own_roles(offer):
        return "a causal graph (graph), or confounders and mediators"
    end = offer.get("outcome")
    if offer.is_asked_for or offer.graph is None or not isinstance(end, str) or offer.is_node(end):
        return ""
    return f"a causal graph with a node for {offer.audit.audited}"


def path_criteria(offer: Offer) -> list[str]:
    is_labelled = offer.get("unfair") is not None or offer.get("resolving") is not None
    return ["direct_effect", "path_specific_fairness" if is_labelled else "indirect_effect"]
