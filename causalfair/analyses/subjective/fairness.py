"""Whether each person is treated like those whom they regard as similar."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from causalfair.analyses.declaration import Topic, analysis
from causalfair.analyses.subjective.clusters import SurveyClusters
from causalfair.analyses.subjective.inputs import (
    ROUNDING,
    UNUSED_ALPHA,
    PerPerson,
    Similarity,
    check_share,
    per_person,
    positions,
    similarity_matrix,
)
from causalfair.analyses.subjective.peers import Peers, at_least
from causalfair.analyses.subjective.weights import FeatureWeights
from causalfair.core import plotting
from causalfair.core.arrays import BoolArray, FloatArray, places
from causalfair.core.errors import DataError, check_choice
from causalfair.core.inference import Estimate, Verdict, check_flag
from causalfair.core.protocols import Label
from causalfair.core.public import public
from causalfair.core.results import Result, Rows, estimate_fields
from causalfair.core.wording import count_of, joined, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Treatment = Callable[[np.ndarray, np.ndarray], np.ndarray]

_LEAST_TRUST = 1e-9  # so that a set in which nobody is trusted still has a mean

CONFLICTS = {
    "none": "Everyone whom you regard as similar is treated as you are.",
    "some_peers": "You are treated like your set as a whole, though not like each person in it.",
    "own_set": (
        "You are not treated like your set, but the sets that include you support your recommendation. You are owed "
        "the reasons why you differ from the people whom you regard as similar."
    ),
    "recommendation": (
        "Your recommendation agrees neither with your set nor with the sets that include you. It may be wrong, and "
        "you are owed an account of how it was reached."
    ),
}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class SubjectiveFairness(Result):
    """What `subjective_fairness` returns. `people` and `explain()` give each person's position."""

    _people: pd.DataFrame
    _peers: Peers

    @property
    def people(self) -> pd.DataFrame:
        """For each person: `fair`, `relaxed_fair`, `set_recommendation`, `decision`, `set_size` and `conflict`."""
        return self._people.copy()

    @public
    def explain(self, person: Label, *, name_peers: bool = False) -> str:
        """One person's position, in words addressed to them.

        Parameters
        ----------
        person
            Their name in the index of the recommendations.
        name_peers
            Also name the people whom they regard as similar.
        """
        place = int(positions(self._people.index, [person], "explain()")[0])
        own = self._people.iloc[place]
        peers = self._people.index[self._peers.members(place)]
        named = f" ({joined(peers)})" if name_peers and len(peers) else ""
        return (
            f"Your recommendation is {number(own['recommendation'])}. You regard "
            f"{count_of(len(peers), 'other person', 'other people')}{named} as similar, and the recommendation for "
            f"that set, with you in it, is {number(own['set_recommendation'])}. {CONFLICTS[own['conflict']]} "
            f"The decision is {number(own['decision'])}."
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """How many people are in each class of conflict."""
        names = ["Like all their peers", "Like their set as a whole", "Unlike their own set", "Unlike all their sets"]
        return plotting.bars(ax, names, self.details["Conflicts"]["people"], "People")


@analysis(
    "Is each person treated like those whom they regard as similar?",
    Topic.SUBJECTIVE,
    verdicts="exact",
)
def subjective_fairness(
    recommendations: PerPerson,
    similarity: Similarity | FeatureWeights | SurveyClusters,
    *,
    delta: float,
    epsilon: float,
    theta: float = 0.5,
    aggregation: Literal["majority", "trust", "worst"] = "majority",
    veto: PerPerson | None = None,
    treatment: Treatment | None = None,
    favourable: bool = True,
) -> SubjectiveFairness:
    """The exact shares of people treated like everyone they regard as similar, and like their set as a whole.

    A person's set holds themselves and those whom they regard as similar. Each set makes a recommendation, and a
    person's decision follows from those of the sets that hold them. The similarities must be people's honest views.

    Parameters
    ----------
    recommendations
        A yes or no, or a number from 0 to 1, for each person, as in a Series whose index names them.
    similarity
        From 0 to 1, where row i is how i sees others: a square table, an array, a sparse matrix, a table with columns
        `person`, `other` and `similarity`, `FeatureWeights` or `SurveyClusters`.
    delta
        The least similarity that puts someone in a person's set.
    epsilon
        Two treatments are alike when `treatment(own, other)` exceeds this.
    theta
        A set recommends 1 when more than this share of it have 1, and a decision is 1 when more than this share of the
        sets that hold the person recommend 1. Scores are averaged instead.
    aggregation
        With "majority" everyone counts the same, "trust" weights people by how like their own set's mean they are,
        and "worst" takes the least favourable value.
    veto
        True for each person who gets the least favourable decision whatever their sets say.
    treatment
        How alike two arrays of recommendations are, by default 1 minus their difference. It must fall as they move
        apart.
    favourable
        False if a yes, or a higher value, is bad for the person. It says which value is the least favourable.

    Returns
    -------
    SubjectiveFairness
        The two shares, the verdict, and each person's position.

    Examples
    --------
    >>> import causalfair as cf
    >>> views = [[1, 0.2], [0.9, 1]]  # the second sees the first as similar, but not the other way round
    >>> result = cf.subjective_fairness([1, 0], views, delta=0.8, epsilon=0.5)
    >>> print(result.verdicts["subjective_fairness"], result.people["fair"].tolist())
    violated [True, False]
    """
    check_share("delta", delta, excluding=0)
    check_share("epsilon", epsilon, excluding=1)
    check_share("theta", theta, excluding=1)
    check_choice("aggregation", aggregation, ("majority", "trust", "worst"))
    check_flag("favourable", favourable)
    index, values = per_person(recommendations, "recommendations")
    if treatment is None and ((values < 0) | (values > 1)).any():
        raise DataError(
            "Recommendations must run from 0 to 1. Rescale them, or pass treatment= to say which are alike."
        )
    peers = _peers(similarity, index, delta)
    vetoed = _vetoed(veto, index)
    known = ~np.isnan(values)
    if not known.any():
        raise DataError("Every recommendation is blank.")
    rated = places(known)
    peers = replace(peers, kind=peers.kind[rated])
    values = values[rated]
    likeness: Treatment = treatment or (lambda own, other: 1 - np.abs(own - other))

    def alike(other: FloatArray) -> BoolArray:
        return np.asarray(likeness(values, other)) > epsilon + ROUNDING

    sizes = peers.total(np.ones(len(values))).astype(int)
    is_binary = bool(np.isin(values, (0, 1)).all())
    sign = 1 if favourable else -1  # the least of sign times a value is the least favourable
    if aggregation == "worst":
        of_set = sign * peers.least(sign * values)
        decision = sign * peers.least(sign * of_set, holding=True)
    else:
        trust = np.broadcast_to(1.0, len(values))
        if aggregation == "trust":
            trust = np.maximum(likeness(values, peers.total(values) / sizes), _LEAST_TRUST)
        of_set = _vote(peers.total, values, trust, theta if is_binary else None)
        decision = _vote(partial(peers.total, holding=True), of_set, trust, theta if is_binary else None)
    decision[vetoed[known]] = float(not favourable) if treatment is None else sign * (sign * values).min()
    # Likeness falls with distance, so whoever is like the lowest and the highest of their set is like all of it.
    fair = alike(peers.least(values)) & alike(-peers.least(-values))
    relaxed = alike(of_set)
    # The place in CONFLICTS of the first of these that holds, or else the last place.
    conflict = np.select([fair, relaxed, alike(decision)], np.arange(3, dtype=np.int8), np.int8(3))
    kind = int if is_binary else float
    of_set = of_set.astype(kind, copy=False)
    decision = decision.astype(kind, copy=False)
    people = pd.DataFrame(
        {
            "recommendation": values.astype(kind),
            "fair": fair,
            "relaxed_fair": relaxed,
            "set_recommendation": of_set,
            "decision": decision,
            "set_size": sizes,
            "conflict": pd.Categorical.from_codes(conflict, pd.Index(list(CONFLICTS))),
        },
        index=index[rated],
        copy=False,
    )
    shares = [
        Estimate.exact("fair_share", None, fair.mean()),
        Estimate.exact("relaxed_fair_share", None, relaxed.mean()),
    ]
    reason = (
        f"{fair.sum():,} of {len(fair):,} people are treated like everyone whom they regard as similar, and "
        f"{relaxed.sum():,} like their set as a whole."
    )
    remarks = []
    if alone := int((sizes == 1).sum()):
        remarks.append(f"For {count_of(alone, 'person', 'people')} nobody else is similar, which counts as fair.")
    conflicts = pd.DataFrame({"conflict": list(CONFLICTS), "people": np.bincount(conflict, minlength=len(CONFLICTS))})
    return SubjectiveFairness(
        analysis="subjective_fairness",
        title="Fairness as people see it",
        **estimate_fields(shares, UNUSED_ALPHA),
        verdicts={"subjective_fairness": Verdict.SATISFIED if fair.all() else Verdict.VIOLATED},
        reasons={"subjective_fairness": reason},
        remarks=tuple(remarks),
        assumptions=("The similarities are people's own, honest views. A pair that nobody rated is not similar.",),
        rows=Rows(len(values), {"blank recommendation": int((~known).sum())}),
        details={"Conflicts": conflicts},
        settings={"delta": delta, "epsilon": epsilon, "theta": theta, "aggregation": aggregation},
        _people=people,
        _peers=peers,
    )


def _peers(similarity: Similarity | FeatureWeights | SurveyClusters, people: pd.Index, delta: float) -> Peers:
    if isinstance(similarity, FeatureWeights | SurveyClusters):
        return similarity._peers(people, delta)
    return Peers(np.arange(len(people), dtype=np.int32), at_least(similarity_matrix(similarity, people), delta))


def _vote(
    total: Callable[[FloatArray], FloatArray], values: FloatArray, trust: FloatArray, theta: float | None
) -> FloatArray:
    """The mean over each set, weighted by trust; or with `theta`, 1 where that mean exceeds it."""
    mean = total(values * trust) / total(trust)
    return mean if theta is None else (mean > theta + ROUNDING).astype(float)


def _vetoed(veto: PerPerson | None, people: pd.Index) -> BoolArray:
    if veto is None:
        return np.zeros(len(people), dtype=bool)
    named, marks = per_person(veto, "vetoes")
    if isinstance(veto, pd.Series | dict) and not named.equals(people):
        marked = np.zeros(len(people))
        marked[positions(people, named, "veto=")] = marks
        marks = marked
    if len(marks) != len(people) or not np.isin(marks, (0, 1)).all():
        raise DataError("veto= must hold True or False for each person.")
    return np.asarray(marks == 1)
