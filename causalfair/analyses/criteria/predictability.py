"""How well some features foretell an error, which of them do, and for whom it is worst."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.information import binned, mutual_information
from causalfair.core.arrays import FloatArray
from causalfair.core.inference import Estimate, Unit, mean_gaps
from causalfair.core.protocols import (
    Learner,
)
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning import Model, deal_folds, draw_people, find_rule, learn
from causalfair.methods.learning.basis import QUADRATIC
from causalfair.methods.learning.combinations import label_shares
from causalfair.methods.learning.features import FEW_LABELS
from causalfair.methods.learning.training import Training, training_sample

TERMS = ("r2", "r2_linear", "mutual_information", "segment_gap")
FEWEST_PEOPLE = 30  # fewer leave too little to fit a model and to test it
_MOST_SEARCHED = 100_000  # rows, which bounds the time of a search
# A model misses about (its degrees of freedom) / (people) of the R² that is there. These stand for that freedom.
_BASE_FREEDOM = 20
_FREEDOM_PER_FEATURE = 5
_SUGGESTIVE_ERRORS = 1.0  # standard errors of a label's share, from which it counts against a pass
_SURE_LEVEL = 0.01  # the significance at which a label's share may stand as the estimate
# Permutation importance predicts about this many rows in all, within these limits for each feature.
_SHUFFLED_ROWS = 200_000
_FEWEST_SHUFFLED, _MOST_SHUFFLED = 2_000, 20_000


@dataclass(frozen=True, eq=False)
class Predictability:
    """The estimates by term, and one row for each feature."""

    estimates: dict[str, Estimate]
    drivers: pd.DataFrame

    @classmethod
    def undefined(cls, reason: str) -> Predictability:
        drivers = pd.DataFrame(columns=["feature", "importance", "mutual_information", "chance_level"])
        return cls({term: Estimate.undefined(term, None, reason) for term in TERMS}, drivers)


def predictability(
    table: Table, error: FloatArray, features: Sequence[str], learner: Learner | None, seed: int
) -> Predictability:
    """Every figure is measured on rows that its model or rule has not seen."""
    if table.people() < FEWEST_PEOPLE:
        return Predictability.undefined(f"fewer than {FEWEST_PEOPLE} rows have both values")
    columns = [table[name] for name in features]
    model = learn(table, columns, error, learner=learner, seed=seed)
    flexible = model.held_out()
    polynomial = learn(table, columns, error, only=QUADRATIC, seed=seed).held_out()
    labels = sum(len(column.levels) for column in columns if len(column.levels) > FEW_LABELS)
    # The upper limits allow for what a model misses, so finding nothing in few rows clears nobody.
    missed = (_BASE_FREEDOM + _FREEDOM_PER_FEATURE * len(features) + labels) / table.effective_size()
    estimates = [
        _with_labels(_explained("r2", table, error, flexible, missed), table, columns, error),
        _explained("r2_linear", table, error, polynomial, missed),
    ]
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


def _explained(term: str, table: Table, error: FloatArray, guess: FloatArray, missed: float) -> Estimate:
    """The out-of-fold R² of a guess at the error. Its upper limit is raised by the share `missed`."""
    centred = error - table.mean(error).value
    share = 1 - table.mean(np.square(error - guess)) / table.mean(np.square(centred))
    estimate = table.estimate(term, None, share)

    def limits(alpha: float) -> tuple[float, float]:
        low, high = estimate.interval(alpha)
        return max(low, 0.0), min(max(high, 0.0) + missed, 1.0)

    return replace(estimate, value=max(estimate.value, 0.0), limits=limits).in_unit(Unit.SHARE)


def _with_labels(r2: Estimate, table: Table, columns: Sequence[Column], error: FloatArray) -> Estimate:
    """A model learns little of a label that few people share, but their errors' likeness measures it all the same."""
    everyone = np.ones(len(table), dtype=bool)
    cells, counts, weights = training_sample(table, everyone, np.zeros(len(table), dtype=np.int8), _MOST_SEARCHED)
    sample = Training(cells, [column.values[cells] for column in columns], error[cells], counts, weights, False)
    clusters = None if table.clusters is None else table.clusters[cells]
    shares = list(label_shares(columns, sample, sample.target - sample.mean, clusters))
    # An R² that is not zero has a further variance of about 4 R² / n.
    suggestive = [
        Estimate("", None, each.share, math.sqrt(each.error**2 + 4 * each.share / counts.sum()), bounds=(0, 1))
        for each in shares
        if each.share > _SUGGESTIVE_ERRORS * each.error
    ]
    sure = [each for each in suggestive if each.interval(_SURE_LEVEL / len(shares))[0] > 0]

    def limits(alpha: float) -> tuple[float, float]:
        low, high = r2.interval(alpha)
        lows = [each.interval(alpha / len(shares))[0] for each in sure]
        return max([low, *lows]), max([high, *(each.interval(alpha)[1] for each in suggestive)])

    return replace(r2, value=max([r2.value, *(each.value for each in sure)]), limits=limits)


def _importance(model: Model, table: Table, columns: Sequence[Column], error: FloatArray, seed: int) -> list[float]:
    """The R² that is lost when one feature is shuffled."""
    rng = generator(seed, Stream.ERROR_PERMUTATIONS)
    drawn = draw_people(
        table.counts, int(np.clip(_SHUFFLED_ROWS // len(columns), _FEWEST_SHUFFLED, _MOST_SHUFFLED)), rng
    )
    cells = np.repeat(np.arange(len(table)), drawn.astype(np.intp))
    values = [column.values[cells] for column in columns]
    weights = (table.mass / table.counts)[cells]

    def loss(guess: FloatArray) -> float:
        return float(np.average(np.square(error[cells] - guess), weights=weights))

    intact = loss(model.held_out(values, cells))
    variance = table.spread(error) ** 2
    losses = [
        loss(model.held_out([*values[:place], rng.permutation(own), *values[place + 1 :]], cells))
        for place, own in enumerate(values)
    ]
    return [max(shuffled - intact, 0.0) / variance for shuffled in losses]


def _worst_segment(table: Table, error: FloatArray, features: Sequence[str], seed: int) -> Estimate:
    """Find on one half the rule whose mean error departs most surely, and measure that gap on the other."""
    halves = deal_folds(table, seed=seed, size=2)
    part = halves.table
    target = error[halves.source]
    held_out = halves.fold == 1
    searched = ~held_out & (generator(seed, Stream.SEGMENT_SEARCH).random(len(part)) < 2 * _MOST_SEARCHED / len(part))
    centre = part.mean(target, searched).value
    found = []
    for sign in (1, -1):
        rule = find_rule(part, features, sign * target, searched, baseline=sign * centre)
        inside = rule.mask(part)
        mass = part.mass * (inside & searched)
        if rule.conditions and (inside & held_out).any() and (~inside & held_out).any():
            # Proportional to the z score of the segment's mean error.
            departure = sign * (mass @ (target - centre)) / np.sqrt(mass.sum())
            found.append((departure, str(rule), inside))
    if not found:
        return Estimate.undefined("segment_gap", None, "no segment stands out")
    _, text, inside = max(found, key=lambda candidate: candidate[0])
    gap = mean_gaps(part, "segment_gap", None, target, inside & held_out, ~inside & held_out)[0]
    return replace(gap, extra={"segment": text, "segment_share": part.mean(inside).value})
