"""One group's rates when some of its outcomes are unseen (Rambachan, Coston and Kennedy 2022).

Every rate is monotone in two unknowns: the positive outcomes among the unseen with each prediction. So each of its
bounds lies at a corner, where the two are at their least or their most.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalfair.analyses.bounds.gamma import odds_factor, slope_of_odds_times, with_odds_times
from causalfair.analyses.bounds.parts import by_cluster, critical_value, effective_units, rate_part
from causalfair.analyses.bounds.peers import NO_PEERS, Peers
from causalfair.core.arrays import FloatArray
from causalfair.core.inference import Estimate, Linearised, Rate, Sample, Unit
from causalfair.core.inference.confusion import FN, FP, TERMS, TN, TP
from causalfair.core.protocols import Label

# For each prediction, the kinds of row with a negative and with a positive outcome.
KINDS = ((TN, FN), (FP, TP))
BLANK = 2  # the place of a blank prediction or outcome, after 0 and 1


class _Side:
    """The people of one group who got one prediction."""

    def __init__(self, sample: Sample, decision: FloatArray, outcome: FloatArray, peers: Peers, side: int) -> None:
        self._sample = sample
        self._peers = peers
        self._stands_for = peers.stands_for[side]
        self.members = decision == side
        self._seen_positive = self.members & (outcome == 1)
        self._unseen = self.members & np.isnan(outcome)
        self.mass = sample.total(self.members)
        self.seen_positives = sample.total(self._seen_positive)
        self.people = [sample.people(self.members & (outcome == value)) for value in (0, 1)]
        # Each seen person's residual, for all the unseen people whom they stand for.
        residuals = np.nan_to_num(outcome) - np.append(peers.rates, 0)[peers.level]
        self._residuals = self._stands_for * residuals
        levels = len(peers.rates) + 1
        by_level = np.bincount(peers.level - NO_PEERS, sample.mass * self._unseen, levels)
        self.without_peers = float(by_level[0])
        self.with_peers = float(by_level[1:].sum())
        self._unseen_by_level = by_level[1:]
        self._residuals_by_level = np.bincount(peers.level - NO_PEERS, sample.mass * self._residuals, levels)[1:]
        rebalanced = sample.mass * peers.rebalanced[side] * residuals
        self._misfit_by_level = np.bincount(peers.level - NO_PEERS, rebalanced, levels)[1:]

    def positives(self, gamma: float, upward: bool) -> float:
        """The most, or the least, mass of positive outcomes."""
        worst_case = self.without_peers if upward else 0.0
        return self.seen_positives + worst_case + self._positives_with_peers(gamma, upward)

    def _positives_with_peers(self, gamma: float, upward: bool) -> float:
        if math.isinf(gamma) or not self.with_peers:
            return self.with_peers if upward else 0.0
        rates, factor = self._peers.rates, odds_factor(gamma, upward=upward)
        # The one-step estimator. The bound is concave in the rate where it is upper and convex where it is lower,
        # so what the correction leaves of a model's error lies outward.
        plain = self._unseen_by_level @ with_odds_times(rates, factor)
        correction = self._residuals_by_level @ slope_of_odds_times(rates, factor)
        return min(max(float(plain + correction), 0.0), self.with_peers)

    def contributions(self, gamma: float, upward: bool) -> FloatArray:
        """What each cell adds to `positives` for a unit of its mass."""
        if math.isinf(gamma) or not self.with_peers:
            return np.asarray(self._seen_positive | self._unseen if upward else self._seen_positive, dtype=float)
        rates, level, factor = self._peers.rates, self._peers.level, odds_factor(gamma, upward=upward)
        filled = np.append(with_odds_times(rates, factor), float(upward))[level]
        correction = np.append(slope_of_odds_times(rates, factor), 0)[level] * self._residuals
        return np.asarray(self._seen_positive + self._unseen * filled + correction)

    def beyond_linear(self, gamma: float, upward: bool, alpha: float) -> float:
        """The further positives, or fewer, that the exact limit on the peers' rate allows past its standard error.

        It matters where peers are few or all alike, so that influence values show little of their rate's error.
        Raking shows only part of what the models missed, so as much again as it moved the bound is added.
        """
        if math.isinf(gamma) or not self.with_peers:
            return 0.0
        factor = odds_factor(gamma, upward=upward)
        filled = self._positives_with_peers(gamma, upward) / self.with_peers
        peers = Rate(with_odds_times(filled, 1 / factor), self._effective_peers)
        exact = abs(with_odds_times(peers.interval(alpha)[upward], factor) - filled)
        linear = slope_of_odds_times(peers.value, factor) * critical_value(alpha) * peers.std_error
        misfit = abs(float(self._misfit_by_level @ slope_of_odds_times(self._peers.rates, factor)))
        further = max(exact - linear, 0) * self.with_peers + misfit
        # No allowance takes the unseen past all positive, or all negative.
        further = min(further, (1 - filled if upward else filled) * self.with_peers)
        return further if upward else -further

    @cached_property
    def _effective_peers(self) -> float:
        sample, stands_for = self._sample, self._stands_for
        weights = stands_for if sample.weights is None else stands_for * sample.weights
        reweighted = replace(sample, weights=weights)
        return effective_units(reweighted, stands_for > 0)


@dataclass(frozen=True, eq=False)
class End:
    """One bound on one rate, the mass of its base, and what each cluster adds to its error."""

    estimate: Estimate
    base: float
    cluster_errors: FloatArray


class GroupRates:
    """The bounds on a group's rates. `clusters` is their number in the whole table."""

    def __init__(
        self, label: Label, sample: Sample, decision: FloatArray, outcome: FloatArray, peers: Peers, clusters: int
    ) -> None:
        self.label = label
        self.sample = sample
        self.sides = [_Side(sample, decision, outcome, peers, side) for side in (0, 1)]
        self._clusters = clusters
        # The cells with a blank prediction, by their outcome: 0, 1 or blank.
        undecided = np.flatnonzero(np.isnan(decision))
        self._undecided = [undecided[np.nan_to_num(outcome[undecided], nan=BLANK) == each] for each in range(BLANK + 1)]
        self._undecided_mass = [float(sample.mass[cells].sum()) for cells in self._undecided]

    @property
    def lacks_a_side(self) -> bool:
        """Whether some got a prediction with which no outcome is known, as the denied do at a lender."""
        return any(side.without_peers and not sum(side.people) for side in self.sides)

    def seen_people(self, term: str) -> int:
        """Those with a known outcome in a rate's base."""
        return sum(
            people
            for side, kinds in zip(self.sides, KINDS, strict=True)
            for people, kind in zip(side.people, kinds, strict=True)
            if kind in TERMS[term].base
        )

    def bound(self, term: str, gamma: float, upper: bool) -> float:
        """One bound, without its error."""
        return self._rate(term, self._corner(term, gamma, upper), upper)

    def is_defined(self, term: str, gamma: float) -> bool:
        """Whether anyone can be in the rate's base."""
        return any(self._hits_and_base(term, self._corner(term, gamma, upper), upper)[1] > 0 for upper in (False, True))

    def end(self, term: str, gamma: float, upper: bool) -> End:
        """One bound, with its interval."""
        corner = self._corner(term, gamma, upper)
        value = self._rate(term, corner, upper)
        base = self._hits_and_base(term, corner, upper)[1]
        if not base > 0:
            no_errors = by_cluster(self.sample, np.zeros(len(self.sample)), self._clusters)
            return End(Estimate.exact("rate", self.label, value).in_unit(Unit.SHARE), 0.0, no_errors)
        directions = _directions(term, upper)
        in_hits, in_base = np.zeros((2, len(self.sample)))
        for side, upward, kinds in zip(self.sides, directions, KINDS, strict=True):
            if set(kinds) & set(TERMS[term].base):
                positive = side.contributions(gamma, upward)
                for kind, share in zip(kinds, (side.members - positive, positive), strict=True):
                    if kind in TERMS[term].hits:
                        in_hits += share
                    if kind in TERMS[term].base:
                        in_base += share
        for outcome, cells in enumerate(self._undecided):
            in_hits[cells], in_base[cells] = _at_worst(term, BLANK, outcome, upper)
        statistic = Linearised(value, (in_hits - value * in_base) / base)
        members = in_base.clip(0, 1)
        # The corrections of learnt rates can lie outside 0 and 1, and the base must keep its mass.
        members *= base / max(self.sample.total(members), base)
        sampled = rate_part(self.label, self.sample, statistic, members)

        def limits(alpha: float) -> tuple[float, float]:
            moved = [
                positives + side.beyond_linear(gamma, upward, alpha)
                for positives, side, upward in zip(corner, self.sides, directions, strict=True)
            ]
            further = self._rate(term, moved, upper) - value
            low, high = sampled.interval(alpha)
            return max(low + min(further, 0), 0), min(high + max(further, 0), 1)

        return End(replace(sampled, limits=limits), base, by_cluster(self.sample, statistic.influence, self._clusters))

    def _corner(self, term: str, gamma: float, upper: bool) -> list[float]:
        """The positive outcomes with each prediction at which a rate reaches one of its bounds."""
        directions = _directions(term, upper)
        return [side.positives(gamma, upward) for side, upward in zip(self.sides, directions, strict=True)]

    def _hits_and_base(self, term: str, corner: Sequence[float], upper: bool) -> tuple[float, float]:
        mass = {}
        for side, positives, (negative_kind, positive_kind) in zip(self.sides, corner, KINDS, strict=True):
            mass[positive_kind] = positives
            # Rounding must not leave a trace of negatives where all are positive.
            mass[negative_kind] = 0.0 if math.isclose(positives, side.mass, rel_tol=1e-12) else side.mass - positives
        hits, base = sum(mass[kind] for kind in TERMS[term].hits), sum(mass[kind] for kind in TERMS[term].base)
        for outcome, undecided in enumerate(self._undecided_mass):
            is_hit, in_base = _at_worst(term, BLANK, outcome, upper)
            hits, base = hits + is_hit * undecided, base + in_base * undecided
        return hits, base

    def _rate(self, term: str, corner: Sequence[float], upper: bool) -> float:
        """Where a corner leaves nobody in the base, nothing limits the rate."""
        hits, base = self._hits_and_base(term, corner, upper)
        return hits / base if base > 0 else float(upper)


def _directions(term: str, upper: bool) -> list[bool]:
    """For each prediction, whether this bound needs its unseen outcomes to be as positive as they can be."""
    hits, base = TERMS[term].hits, TERMS[term].base
    rises = [positive in hits or (negative in base and negative not in hits) for negative, positive in KINDS]
    return [each == upper for each in rises]


def _at_worst(term: str, decision: int, outcome: int, upper: bool) -> tuple[bool, bool]:
    """Whether someone is a hit, and whether they are in the base, if their blanks fall as one bound needs."""
    choices = ([0], [1], [0, 1])
    kinds = {KINDS[side][value] for side in choices[decision] for value in choices[outcome]}
    hits = set(TERMS[term].hits)
    misses = set(TERMS[term].base) - hits
    is_hit = bool(kinds & hits) if upper else kinds <= hits
    is_miss = kinds <= misses if upper else bool(kinds & misses)
    return is_hit, is_hit or is_miss


def possible_shift(term: str, ends: Sequence[End], left_out: FloatArray) -> float:
    """How far a group's bounds could move if some people who were left out were added to it.

    `left_out` holds their mass by prediction and by outcome, each as 0, 1 or blank. Blanks fall as badly as they can.
    """
    shifts = [0.0]
    for upper in (False, True):
        more_hits = added = 0.0
        for (decision, outcome), mass in np.ndenumerate(left_out):
            is_hit, in_base = _at_worst(term, decision, outcome, upper)
            more_hits, added = more_hits + is_hit * mass, added + in_base * mass
        if added:
            shifts += [abs(more_hits - end.estimate.value * added) / (end.base + added) for end in ends]
    return float(max(shifts))
