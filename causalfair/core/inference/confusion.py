"""The rates of a confusion table, for each group, with their intervals."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.inference.blanks import NEGLIGIBLE_BLANKS, selective_outcomes
from causalfair.core.inference.estimates import Estimate, Unit
from causalfair.core.inference.influence import Linearised, Sample
from causalfair.core.inference.means import PooledNoise, with_ratio
from causalfair.core.inference.rates import Rate, Rates, rate_estimate, rate_gap
from causalfair.core.inference.tolerances import rate_tolerance
from causalfair.core.protocols import Label

TN, FP, FN, TP, UNKNOWN_NEGATIVE, UNKNOWN_POSITIVE = range(6)


class Term(NamedTuple):
    """A rate: which kinds of row are its hits, which its base, and why that base may be empty."""

    hits: tuple[int, ...]
    base: tuple[int, ...]
    words: str
    lack: str


_KNOWN = (TN, FP, FN, TP)
TERMS = {
    "selection_rate": Term((FP, TP, UNKNOWN_POSITIVE), tuple(range(6)), "the rate of positive decisions", "decisions"),
    "base_rate": Term((FN, TP), _KNOWN, "the rate of positive outcomes", "known outcomes"),
    "tpr": Term((TP,), (FN, TP), "the true positive rate", "positive outcomes"),
    "fpr": Term((FP,), (TN, FP), "the false positive rate", "negative outcomes"),
    "fnr": Term((FN,), (FN, TP), "the false negative rate", "positive outcomes"),
    "tnr": Term((TN,), (TN, FP), "the true negative rate", "negative outcomes"),
    "ppv": Term((TP,), (FP, TP), "the share of positive decisions that prove right", "positive predictions"),
    "npv": Term((TN,), (TN, FN), "the share of negative decisions that prove right", "negative predictions"),
    "accuracy": Term((TN, TP), _KNOWN, "accuracy", "known outcomes"),
}
CRITERIA = {
    "demographic_parity": ("selection_rate",),
    "equal_opportunity": ("tpr",),
    "equalized_odds": ("tpr", "fpr"),
    "predictive_parity": ("ppv", "npv"),
}


def favours(term: str, favourable: bool) -> bool | None:
    """Whether a higher value of a rate is better for a group; None where that is not clear."""
    return favourable if term.removesuffix("_gap") in ("selection_rate", "tpr", "fpr") else None


class Confusion:
    """Each group's confusion table. `group` holds positions in `labels`, or -1; a blank outcome is NaN."""

    def __init__(
        self,
        sample: Sample,
        group: IntArray,
        labels: Sequence[Label],
        decision: FloatArray,
        outcome: FloatArray | None = None,
    ) -> None:
        self.sample, self.labels = sample, labels
        self._group = np.where(np.isnan(decision), -1, group)
        truth = np.int8(2) if outcome is None else np.isnan(outcome) * np.int8(2) + (outcome == 1)
        self._kind = 2 * truth + (decision == 1)
        key = 6 * (self._group + 1) + self._kind

        def totals(values: FloatArray) -> FloatArray:
            return np.bincount(key, values, 6 * (len(labels) + 1)).astype(float).reshape(-1, 6)[1:]

        self.people, self.mass = totals(sample.counts), totals(sample.mass)
        self._squares = self.mass if sample.weights is None else totals(sample.mass * sample.weights)
        self._noises: dict[str, PooledNoise] = {}
        self._selective = "" if outcome is None else self._why_selective()

    def _why_selective(self) -> str:
        group, kind = np.indices(self.people.shape).reshape(2, -1)
        known, decision, people = kind < UNKNOWN_NEGATIVE, kind % 2, self.people.ravel()
        for side, words in enumerate(("negative", "positive")):
            # However few they are, a side without any outcome cannot be filled in from the other.
            decided = people * (decision == side)
            if decided.any() and not decided @ known and people @ known:
                return f"outcomes are missing selectively, for those with a {words} decision"
        strata = {"the decision": decision, "the group": group, "the group and the decision": 2 * group + decision}
        return selective_outcomes(Sample(counts=people), known, people > 0, strata)

    def why_selective(self, term: str, group: int) -> str:
        """Why the known outcomes cannot give a rate: they are selective, and those that it needs are incomplete."""
        for side in {"selection_rate": (), "ppv": (1,), "npv": (0,)}.get(term, (0, 1)):
            by_outcome = self.people[group, side::2]
            if by_outcome[-1] > NEGLIGIBLE_BLANKS * by_outcome.sum():
                return self._selective
        return ""

    def why_undefined(self, term: str, group: int) -> str:
        """The reason why a rate cannot be had; empty if it can."""
        if reason := self.why_selective(term, group):
            return reason
        if self.mass[group, TERMS[term].base].sum() == 0:
            return f"group {self.labels[group]!r} has no {TERMS[term].lack}"
        return ""

    def rate(self, term: str, group: int) -> Rate:
        """A defined rate, with the number of independent people that it is worth."""
        base = TERMS[term].base
        value, size, variance = map(float, self._moments(term, group))
        if self.sample.clusters is not None:
            error, df = self.sample.error(self._linearised(term, group).influence)
            if not error > 0:
                members = (self._group == group) & np.isin(self._kind, base)
                return Rate(value, min(size, len(np.unique(self.sample.clusters[members]))))
            error = math.hypot(error, self._shortfall(term, group))
            variance = (error * special.stdtrit(df, 0.975) / special.ndtri(0.975)) ** 2
        return Rate(value, min(size, value * (1 - value) / variance) if variance > 0 else size)

    def rates(self, term: str) -> Rates:
        """Every group's rate at once, for thousands of strata. A cluster's people are taken to be wholly alike."""
        with np.errstate(divide="ignore", invalid="ignore"):
            value, size, variance = self._moments(term, slice(None))
            size = np.where(variance > 0, np.minimum(size, value * (1 - value) / variance), size)
            if self.sample.clusters is not None:
                counted = (self._group >= 0) & np.isin(self._kind, TERMS[term].base)
                span = int(self.sample.clusters.max()) + 1
                keys = self._group[counted].astype(np.int64) * span + self.sample.clusters[counted]
                pairs, pair = np.unique(keys, return_inverse=True)
                masses = np.bincount(pair, self.sample.mass[counted])
                totals, squares = (np.bincount(pairs // span, masses**power, len(size)) for power in (1, 2))
                size = np.minimum(size, np.square(totals) / squares)
        return Rates(value, size)

    def _moments(self, term: str, groups: int | slice) -> tuple[FloatArray, FloatArray, FloatArray]:
        """A rate, Kish's effective number of people in its base, and its variance without regard to clusters."""
        hits, base = TERMS[term][:2]
        mass, all_squares = self.mass[groups], self._squares[groups]
        total, squares = mass[..., base].sum(axis=-1), all_squares[..., base].sum(axis=-1)
        value = mass[..., hits].sum(axis=-1) / total
        hit_squares = all_squares[..., hits].sum(axis=-1)
        variance = (hit_squares * (1 - value) ** 2 + (squares - hit_squares) * value**2) / total**2
        return value, total**2 / squares, variance

    def estimate(self, term: str, group: int) -> Estimate:
        count = round(self.people[group, TERMS[term].base].sum())
        if reason := self.why_undefined(term, group):
            return Estimate.undefined(term, self.labels[group], reason, count=count)
        return rate_estimate(term, self.labels[group], self.rate(term, group), extra={"count": count}, unit=Unit.SHARE)

    def gap(self, term: str, focal: int, reference: int) -> Estimate:
        name, label = f"{term}_gap", self.labels[focal]
        if reason := self.why_undefined(term, focal) or self.why_undefined(term, reference):
            return Estimate.undefined(name, label, reason)
        rates = self.rate(term, focal), self.rate(term, reference)
        is_degenerate = any(rate.size <= 1 or rate.value % 1 == 0 for rate in rates)
        if self.sample.clusters is None or is_degenerate:
            gap = rate_gap(name, label, *rates)
        else:
            difference = self._linearised(term, focal) - self._linearised(term, reference)
            floors = [1 / min(rate.size for rate in rates), *(self._shortfall(term, own) for own in (focal, reference))]
            gap = self.sample.estimate(name, label, difference, math.hypot(*floors), bounds=(-1, 1))
        gap = replace(gap, people=round(self.people[[focal, reference]].sum()), unit=Unit.POINTS)
        return with_ratio(self.allow_for_blank_outcomes(gap, focal, reference), rates[0].value, rates[1].value)

    def allow_for_blank_outcomes(self, gap: Estimate, focal: int, reference: int) -> Estimate:
        """A gap in one of the rates, with the leeway of the worst way in which the blank outcomes could fall."""
        hits, base = TERMS[gap.term.removesuffix("_gap")][:2]
        if not gap.defined or UNKNOWN_NEGATIVE in base or not self.mass[[focal, reference], UNKNOWN_NEGATIVE:].any():
            return gap
        moves = []
        for mass in self.mass[[focal, reference]]:
            # The two unknown kinds each become one of the two known kinds with the same decision.
            filled = np.tile(mass[:UNKNOWN_NEGATIVE], (4, 1))
            for row, (negative, positive) in zip(filled, product((TN, FN), (FP, TP)), strict=True):
                row[[negative, positive]] += mass[UNKNOWN_NEGATIVE:]
            rates = filled[:, hits].sum(axis=1) / np.maximum(filled[:, base].sum(axis=1), 1e-300)
            moves.append(rates - mass.take(hits).sum() / max(mass.take(base).sum(), 1e-300))
        leeway = max(moves[0].max() - moves[1].min(), moves[1].max() - moves[0].min())
        return gap.with_leeway(float(leeway), "the blank outcomes")

    def tolerances(self, tolerance: float | None, groups: Sequence[int]) -> dict[str, float]:
        """The tolerance of each rate's gap, from that rate in these groups together."""
        mass = self.mass[list(groups)].sum(axis=0)
        with np.errstate(invalid="ignore"):
            rates = {name: mass.take(term.hits).sum() / mass.take(term.base).sum() for name, term in TERMS.items()}
        return {f"{name}_gap": rate_tolerance(tolerance, float(rate)) for name, rate in rates.items()}

    def _shortfall(self, term: str, group: int) -> float:
        """The error that a group's own clusters fail to show, as when one of them holds most of its people."""
        hits, base = TERMS[term][:2]
        counted = (self._group >= 0) & np.isin(self._kind, base)
        rates = self.mass[:, hits].sum(axis=1) / np.maximum(self.mass[:, base].sum(axis=1), 1e-300)
        residuals = np.isin(self._kind, hits) - rates[self._group]
        if term not in self._noises:
            self._noises[term] = PooledNoise.of(self.sample, residuals, counted)
        shares = (counted & (self._group == group)) / self.mass[group, base].sum()
        return self._noises[term].shortfall(self.sample, shares, shares * residuals)

    def _linearised(self, term: str, group: int) -> Linearised:
        hits, base = TERMS[term][:2]
        return self.sample.mean(np.isin(self._kind, hits), (self._group == group) & np.isin(self._kind, base))
