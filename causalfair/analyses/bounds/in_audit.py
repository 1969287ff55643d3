"""When an audit runs each of the bounds.

A worst case is often inconclusive, and must not fail a gate that would pass without it. So bounds run unasked only
beside a verdict that is no better: error rates that are not estimable, or the selection bound, which never passes.
"""

from causalfair.analyses.declaration import InAudit
from causalfair.analyses.offer import Offer
from causalfair.core.errors import DataError
from causalfair.core.inference.confusion import Confusion
from causalfair.core.keywords import Form
from causalfair.inputs.tables import TableOptions, as_names, find_groups
from causalfair.inputs.tables.columns import find_label
from causalfair.inputs.tables.decisions import load_decisions


def _is_wanted(offer: Offer) -> bool:
    return offer.is_asked_for or "only" in offer.audit.shared


def _is_incidental(offer: Offer) -> bool:
    return offer.get("gamma") is None


def _outcome_roles(offer: Offer) -> None:
    if not offer.is_asked_for and offer.get("gamma") is None:
        # The worst case needs no covariates, and without them the table is counted where it lies.
        offer.inherits.update(covariates=None, learner=None)
    elif not as_names(offer.get("covariates")):
        offer.inherits["learner"] = None


def _has_unseen_outcomes(offer: Offer) -> bool:
    """Whether error rates are refused for selective outcomes or, with a gamma, whether any outcome is blank."""
    if _is_wanted(offer):
        return True
    data = offer.audit.data
    protected, prediction, outcome = map(offer.get, ("protected", "prediction", "outcome"))
    if data is None or None in (protected, prediction, outcome):
        return False
    options = {key: offer.get(key) for key in (*TableOptions.__annotations__, "positive", "threshold")}
    try:
        if not (offer.audit.is_decision and offer.audit.is_binary(outcome)):
            return False
        table, decision, truth = load_decisions(
            data, protected, prediction, outcome, seed=offer.get("seed") or 0, **options
        )
        groups = find_groups(table, protected, offer.get("focal"), offer.get("reference"))
    except DataError:
        return False  # it is for the analyses that must read these columns to say what is wrong
    if offer.get("gamma") is not None:
        return bool(table[outcome].blank.any())
    confusion = Confusion(table, groups.codes, groups.labels, decision, truth)
    return any(confusion.why_selective("tpr", group) for group in (groups.reference, *groups.focal))


def _effect_roles(offer: Offer) -> None:
    offer.inherits["outcome"] = offer.audit.audited


def _has_population_shares(offer: Offer) -> bool:
    return _is_wanted(offer) or offer.get("population_shares") is not None


def _lacks_random_group(offer: Offer) -> str:
    """Unasked, the audit makes no claim about an effect that its own graph contradicts."""
    sources = as_names(offer.get("protected"))
    if (
        _is_wanted(offer)
        or offer.graph is None
        or set(offer.graph.with_latent_parents().ancestors(sources)) <= {*sources}
    ):
        return ""
    return "a group that is as good as random, and the graph gives this one causes of its own"


def _proxy_roles(offer: Offer) -> None:
    """The audit's focal and reference groups are those of `protected`, and the probabilities may be of others."""
    probabilities = offer.get("probabilities")
    labels = list(probabilities) if isinstance(probabilities, dict) else []
    for role in ("focal", "reference"):
        chosen = offer.inherits.get(role)
        members = chosen if isinstance(chosen, list) else [chosen]
        if "protected" in offer.audit.shared and any(find_label(member, labels) is None for member in members):
            offer.inherits[role] = None


OUTCOME_BOUNDS = InAudit(
    place=1, roles=_outcome_roles, applies=_has_unseen_outcomes, is_incidental=_is_incidental, takes_tolerance=True
)
EFFECT_BOUNDS = InAudit(
    place=2,
    roles=_effect_roles,
    applies=_has_population_shares,
    lacks=_lacks_random_group,
    is_incidental=_is_incidental,
    audits="outcome",
    takes_tolerance=True,
    positive_for="outcome",
)
PROXY_GAP = InAudit(
    place=3,
    on_request=True,
    roles=_proxy_roles,
    audits="column",
    takes_tolerance=True,
    positive_for="column",
    forms={"probabilities": Form.COLUMN_BY_GROUP, "column": Form.COLUMN},
)
