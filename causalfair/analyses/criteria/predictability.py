"""How well some features foretell an error, which of them do, and for whom it is worst."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.information import binned, mutual_information
from causalfair.core.arrays import FloatArray
from causalfair.core.inference import Estimate, Unit, mean_gaps
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning import Model, deal_folds, draw_people, find_rule, learn
from causalfair.methods.learning.basis import QUADRATIC
from causalfair.methods.learning.combinations import label_shares
from causalfair.methods.learning.features import FEW_LABELS
from causalfair.methods.learning.training import Training, training_sample

FEWEST_PEOPLE = 30
TERMS = ("r2", "r2_linear", "mutual_information", "segment_gap")
_MOST_SEARCHED = 100_000
_HINT = 1.0  # standard errors of a label's share, from which it counts against a pass
_SURE_LEVEL = 0.01  # at which it may stand as the estimate


@dataclass(frozen=True, eq=False)
class Predictability:
    """The estimates by term, and one row for each feature."""

    estimates: dict[str, Estimate]
    drivers: pd.DataFrame

    @classmethod
    def undefined(cls, reason: str) -> "Predictability":
        drivers = pd.DataFrame(columns=["feature", "importance", "mutual_information", "chance_level"])
        return cls({term: Estimate.undefined(term, None, reason) for term in TERMS}, drivers)


def predictability(table: Table, error: FloatArray, features: Sequence[str], learner: Any, seed: int) -> Predictability:
    """Every figure is measured on rows that its model or rule has not seen."""
    if table.people() < FEWEST_PEOPLE:
        return Predictability.undefined(f"fewer than {FEWEST_PEOPLE} rows have both values")
    columns = [table[name] for name in features]
    model = learn(table, columns, error, learner=learner, seed=seed)
    flexible, polynomial = model.held_out(), learn(table, columns, error, only=QUADRATIC, seed=seed).held_out()
    labels = sum(len(column.levels) for column in columns if len(column.levels) > FEW_LABELS)
    # A model misses about this much of what is there, so finding nothing in few rows clears nobody.
    unlearnt = (20 + 5 * len(features) + labels) / table.effective_size()
    estimates = [
        _explained(term, table, error, guess, unlearnt).in_unit(Unit.SHARE)
        for term, guess in (("r2", flexible), ("r2_linear", polynomial))
    ]
    estimates[0] = _with_labels(estimates[0], table, columns, error)
    error_bins = binned(table, Column("", error))
    information = [
        mutual_information(table, error_bins, binned(table, column)) for column in (*columns, Column("", flexible))
    ]
    largest = max(information, key=lambda estimate: estimate.value)
    estimates.append(replace(largest, limits=partial(_joint_limits, largest, len(information))))
    estimates.append(_worst_segment(table, error, features, seed))
    drivers = pd.DataFrame(
        {
            "feature": features,
            "importance": _importance(model, table, columns, error, seed),
            "mutual_information": [estimate.value for estimate in information[:-1]],
            "chance_level": [estimate.extra["chance_level"] for estimate in information[:-1]],
        }
    )
    ranked = drivers.sort_values(["importance", "mutual_information"], ascending=False, ignore_index=True)
    return Predictability({estimate.term: estimate for estimate in estimates}, ranked)


def _joint_limits(estimate: Estimate, candidates: int, alpha: float) -> tuple[float, float]:
    return estimate.interval(alpha / candidates)


def _explained(term: str, table: Table, error: FloatArray, guess: FloatArray, unlearnt: float) -> Estimate:
    centred = error - table.mean(error).value
    share = 1 - table.mean(np.square(error - guess)) / table.mean(np.square(centred))
    estimate = table.estimate(term, None, share)

    def limits(alpha: float) -> tuple[float, float]:
        low, high = estimate.interval(alpha)
        return max(low, 0.0), min(max(high, 0.0) + unlearnt, 1.0)

    return replace(estimate, value=max(estimate.value, 0.0), limits=limits)


def _with_labels(r2: Estimate, table: Table, columns: Sequence[Column], error: FloatArray) -> Estimate:
    """A model learns little of a label that few people share, but their errors' likeness measures it all the same."""
    everyone = np.ones(len(table), dtype=bool)
    cells, counts, weights = training_sample(table, everyone, np.zeros(len(table), dtype=np.int8), _MOST_SEARCHED)
    sample = Training(cells, [column.values[cells] for column in columns], error[cells], counts, weights, False)
    clusters = None if table.clusters is None else table.clusters[cells]
    shares = list(label_shares(columns, sample, sample.target - sample.mean, clusters))
    hinted = [
        Estimate("", None, each.share, math.sqrt(each.error**2 + 4 * each.share / counts.sum()), bounds=(0, 1))
        for each in shares
        if each.share > _HINT * each.error
    ]
    sure = [each for each in hinted if each.interval(_SURE_LEVEL / len(shares))[0] > 0]

    def limits(alpha: float) -> tuple[float, float]:
        low, high = r2.interval(alpha)
        lows = [each.interval(alpha / len(shares))[0] for each in sure]
        return max([low, *lows]), max([high, *(each.interval(alpha)[1] for each in hinted)])

    return replace(r2, value=max([r2.value, *(each.value for each in sure)]), limits=limits)


def _importance(model: Model, table: Table, columns: Sequence[Column], error: FloatArray, seed: int) -> list[float]:
    """The R² that is lost when one feature is shuffled."""
    rng = generator(seed, Stream.ERROR_PERMUTATIONS)
    drawn = draw_people(table.counts, int(np.clip(200_000 // len(columns), 2_000, 20_000)), rng)
    cells = np.repeat(np.arange(len(table)), drawn.astype(np.intp))
    values, weights = [column.values[cells] for column in columns], (table.mass / table.counts)[cells]

    def loss(guess: FloatArray) -> float:
        return float(np.average(np.square(error[cells] - guess), weights=weights))

    intact, variance = loss(model.held_out(values, cells)), table.spread(error) ** 2
    losses = [
        loss(model.held_out([*values[:place], rng.permutation(own), *values[place + 1 :]], cells))
        for place, own in enumerate(values)
    ]
    return [max(shuffled - intact, 0.0) / variance for shuffled in losses]


def _worst_segment(table: Table, error: FloatArray, features: Sequence[str], seed: int) -> Estimate:
    """Find on one half the rule whose mean error departs most surely, and measure that gap on the other."""
    halves = deal_folds(table, seed=seed, size=2)
    part, target, held_out = halves.table, error[halves.source], halves.fold == 1
    searched = ~held_out & (generator(seed, Stream.SEGMENT_SEARCH).random(len(part)) < 2 * _MOST_SEARCHED / len(part))
    centre = part.mean(target, searched).value
    found = []
    for sign in (1, -1):
        rule = find_rule(part, features, sign * target, searched, baseline=sign * centre)
        inside = rule.mask(part)
        mass = part.mass * (inside & searched)
        if rule.conditions and (inside & held_out).any() and (~inside & held_out).any():
            found.append((sign * (mass @ (target - centre)) / np.sqrt(mass.sum()), str(rule), inside))
    if not found:
        return Estimate.undefined("segment_gap", None, "no segment stands out")
    _, text, inside = max(found, key=lambda candidate: candidate[0])
    gap = mean_gaps(part, "segment_gap", None, target, inside & held_out, ~inside & held_out)[0]
    return replace(gap, extra={"segment": text, "segment_share": part.mean(inside).value})
