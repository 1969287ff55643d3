"""What the matched analyses ask of an audit."""

from causalfair.analyses.offer import Offer, outcome_as_prediction

MATCHED_PICTURE = {
    "gap": "among comparable people",
    "selection_rate_gap": "among comparable people",
    "tpr_gap": "true positive rate",
    "fpr_gap": "false positive rate",
}
MATCHED_LIMIT = (
    "A matched gap holds equal only the columns matched on. Something unrecorded could explain it, and matching on a "
    "stand-in for the group, such as a postcode, hides unfairness."
)


def use_graph_if_it_holds(offer: Offer, *roles: str) -> None:
    """A graph can choose the covariates only if the columns in these roles are among its nodes."""
    if not all(offer.is_node(offer.get(role)) for role in roles if offer.get(role)):
        offer.inherits["graph"] = None


def decision_roles(offer: Offer) -> None:
    outcome_as_prediction(offer)
    use_graph_if_it_holds(offer, "prediction", "outcome")


def lacks_covariates(offer: Offer) -> str:
    if any(offer.get(key) is not None for key in ("covariates", "exact", "graph")):
        return ""
    return "columns to match on (covariates), or a causal graph that holds the prediction and the outcome"
