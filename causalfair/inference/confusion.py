"""The rates of a confusion table, for each group, with their intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from causalfair.arrays import FloatArray, IntArray, Label
from causalfair.inference.estimates import Estimate
from causalfair.inference.influence import Linearised, Sample
from causalfair.inference.rates import Rate, rate_estimate, rate_gap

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
        overall = None if outcome is None else _hidden_side(self.people.sum(axis=0), certain=True)
        self.hidden = [
            _hidden_side(people, certain=False) if overall is None and outcome is not None else overall
            for people in self.people
        ]
        """For each group, the decision (0 or 1) after which outcomes go unrecorded, if there is one."""

    def why_undefined(self, term: str, group: int) -> str:
        """The reason why a rate cannot be had; empty if it can."""
        hidden = self.hidden[group]
        if hidden is not None and term not in ("selection_rate", ("ppv", "npv")[hidden]):
            return f"outcomes are missing selectively, for those with a {('negative', 'positive')[hidden]} decision"
        if self.mass[group, TERMS[term].base].sum() == 0:
            return f"group {self.labels[group]!r} has no {TERMS[term].lack}"
        return ""

    def rate(self, term: str, group: int) -> Rate:
        """A defined rate, with the number of independent people that it is worth."""
        hits, base = TERMS[term][:2]
        total, squares = self.mass[group, base].sum(), self._squares[group, base].sum()
        value, size = float(self.mass[group, hits].sum() / total), float(total**2 / squares)
        hit_squares = self._squares[group, hits].sum()
        variance = (hit_squares * (1 - value) ** 2 + (squares - hit_squares) * value**2) / total**2
        if self.sample.clusters is not None:
            error, df = self.sample.error(self._linearised(term, group).influence)
            if not error > 0:
                members = (self._group == group) & np.isin(self._kind, base)
                return Rate(value, min(size, len(np.unique(self.sample.clusters[members]))))
            variance = (error * special.stdtrit(df, 0.975) / special.ndtri(0.975)) ** 2
        return Rate(value, min(size, value * (1 - value) / variance) if variance > 0 else size)

    def estimate(self, term: str, group: int) -> Estimate:
        count = round(self.people[group, TERMS[term].base].sum())
        if reason := self.why_undefined(term, group):
            return Estimate.undefined(term, self.labels[group], reason, count=count)
        return rate_estimate(term, self.labels[group], self.rate(term, group), extra={"count": count})

    def gap(self, term: str, focal: int, reference: int) -> Estimate:
        name, label = f"{term}_gap", self.labels[focal]
        if reason := self.why_undefined(term, focal) or self.why_undefined(term, reference):
            return Estimate.undefined(name, label, reason)
        rates = self.rate(term, focal), self.rate(term, reference)
        if (
            self.sample.clusters is None
            or min(rate.size for rate in rates) <= 1
            or any(r.value % 1 == 0 for r in rates)
        ):
            return rate_gap(name, label, *rates)
        difference = self._linearised(term, focal) - self._linearised(term, reference)
        return self.sample.estimate(name, label, difference, 1 / min(rate.size for rate in rates), bounds=(-1, 1))

    def _linearised(self, term: str, group: int) -> Linearised:
        hits, base = TERMS[term][:2]
        return self.sample.mean(np.isin(self._kind, hits), (self._group == group) & np.isin(self._kind, base))


def _hidden_side(people: FloatArray, *, certain: bool) -> int | None:
    """The decision after which outcomes are recorded clearly less often than after the other."""
    known = people[[TN, FP]] + people[[FN, TP]]
    sizes = known + people[[UNKNOWN_NEGATIVE, UNKNOWN_POSITIVE]]
    if sizes.min() == 0 or known.sum() in (0, sizes.sum()):
        return None
    shares, pooled = known / sizes, known.sum() / sizes.sum()
    beyond_chance = np.ptp(shares) > 3.3 * math.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    clear = (certain and known.min() == 0) or (beyond_chance and shares.min() < 0.95 * shares.max())
    return int(shares.argmin()) if clear else None
