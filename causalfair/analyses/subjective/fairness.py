"""Whether each person is treated like those whom they regard as similar."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.analyses.declaration import Topic, analysis
from causalfair.analyses.subjective.clusters import SurveyClusters
from causalfair.analyses.subjective.inputs import check_share, per_person, positions, similarity_matrix
from causalfair.analyses.subjective.peers import Peers, at_least
from causalfair.analyses.subjective.weights import FeatureWeights
from causalfair.core import plotting
from causalfair.core.arrays import BoolArray, FloatArray, places
from causalfair.core.errors import DataError, check_choice
from causalfair.core.inference import Estimate, Verdict, check_flag
from causalfair.core.results import Result, Rows, estimate_fields
from causalfair.core.wording import count_of, joined, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Treatment = Callable[[FloatArray, FloatArray], FloatArray]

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
    _people: pd.DataFrame
    _peers: Peers

    @property
    def people(self) -> pd.DataFrame:
        """For each person: `fair`, `relaxed_fair`, `set_recommendation`, `decision`, `set_size` and `conflict`."""
        return self._people.copy()

    def explain(self, person: Any, *, name_peers: bool = False) -> str:
        """One person's position, in words addressed to them. Others are named only on request."""
        place = int(positions(self._people.index, [person], "explain()")[0])
        own, peers = self._people.iloc[place], self._people.index[self._peers.members(place)]
        named = f" ({joined(peers)})" if name_peers and len(peers) else ""
        return (
            f"Your recommendation is {number(own['recommendation'])}. You regard "
            f"{count_of(len(peers), 'other person', 'other people')}{named} as similar, and the recommendation for "
            f"that set, with you in it, is {number(own['set_recommendation'])}. {CONFLICTS[own['conflict']]} "
            f"The decision is {number(own['decision'])}."
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """How many people are in each class of conflict."""
        names = ["Like all their peers", "Like their set as a whole", "Unlike their own set", "Unlike all their sets"]
        return plotting.bars(ax, names, self.details["Conflicts"]["people"], "People")


@analysis(
    "Do people see their own treatment as fair, beside that of their peers?",
    Topic.SUBJECTIVE,
    verdicts="exact",
)
def subjective_fairness(
    recommendations: Any,
    similarity: Any,
    *,
    delta: float,
    epsilon: float,
    theta: float = 0.5,
    aggregation: str = "majority",
    veto: Any = None,
    treatment: Treatment | None = None,
    favourable: bool = True,
) -> SubjectiveFairness:
    """The exact shares of people treated like everyone they regard as similar, and like their set as a whole.

    Row i of `similarity` is how i sees others: a square table, an array, a sparse matrix, a table of pairs,
    `FeatureWeights` or `SurveyClusters`. A person's set holds themselves and those at `delta` or more. Treatments
    are alike when `treatment(own, other)` exceeds `epsilon`; the default is 1 minus their difference, and any other
    must fall as they move apart.

    A set recommends 1 when more than `theta` of it have 1, and a decision is 1 when more than `theta` of the sets
    that hold the person recommend 1; scores are averaged. `aggregation="trust"` weights people by how like their
    own set's mean they are, and `"worst"` takes the least favourable value. People marked in `veto` get the least
    favourable decision whatever their sets say.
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
    if isinstance(similarity, FeatureWeights | SurveyClusters):
        peers = similarity.peers(index, delta)
    else:
        peers = Peers(np.arange(len(index), dtype=np.int32), at_least(similarity_matrix(similarity, index), delta))
    vetoed, known = _vetoed(veto, index), ~np.isnan(values)
    if not known.any():
        raise DataError("Every recommendation is blank.")
    rated = places(known)
    peers, values = replace(peers, kind=peers.kind[rated]), values[rated]
    likeness: Treatment = treatment or (lambda own, other: 1 - np.abs(own - other))

    def alike(other: FloatArray) -> BoolArray:
        return np.asarray(likeness(values, other)) > epsilon + 1e-12

    sizes, is_binary = peers.total(np.ones(len(values))).astype(int), bool(np.isin(values, (0, 1)).all())
    sign = 1 if favourable else -1
    if aggregation == "worst":
        of_set = sign * peers.least(sign * values)
        decision = sign * peers.least(sign * of_set, holding=True)
    else:
        trust = np.broadcast_to(1.0, len(values))
        if aggregation == "trust":
            trust = np.maximum(likeness(values, peers.total(values) / sizes), 1e-9)
        of_set = _vote(peers.total, values, trust, theta if is_binary else None)
        decision = _vote(partial(peers.total, holding=True), of_set, trust, theta if is_binary else None)
    decision[vetoed[known]] = float(not favourable) if treatment is None else sign * (sign * values).min()
    fair, relaxed = alike(peers.least(values)) & alike(-peers.least(-values)), alike(of_set)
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
            "conflict": pd.Categorical.from_codes(conflict, list(CONFLICTS)),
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
    alone = int((sizes == 1).sum())
    return SubjectiveFairness(
        analysis="subjective_fairness",
        title="Fairness as people see it",
        **estimate_fields(shares, 0.05),
        verdicts={"subjective_fairness": Verdict.SATISFIED if fair.all() else Verdict.VIOLATED},
        reasons={"subjective_fairness": reason},
        remarks=(f"For {count_of(alone, 'person', 'people')} nobody else is similar, which counts as fair.",)
        * (alone > 0),
        assumptions=("The similarities are people's own, honest views. A pair that nobody rated is not similar.",),
        rows=Rows(len(values), {"blank recommendation": int((~known).sum())}),
        details={
            "Conflicts": pd.DataFrame({"conflict": list(CONFLICTS), "people": np.bincount(conflict, minlength=4)})
        },
        settings={"delta": delta, "epsilon": epsilon, "theta": theta, "aggregation": aggregation},
        _people=people,
        _peers=peers,
    )


def _vote(total: Callable[[FloatArray], FloatArray], values: FloatArray, trust: FloatArray, theta: float | None) -> Any:
    mean = total(values * trust) / total(trust)
    return mean if theta is None else (mean > theta + 1e-12) * 1.0


def _vetoed(veto: Any, people: pd.Index) -> BoolArray:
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
