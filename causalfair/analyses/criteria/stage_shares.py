"""Splitting the gap in a product of pass rates over its stages, by Shapley values."""

from collections.abc import Mapping

import numpy as np

from causalfair.core.arrays import FloatArray
from causalfair.core.inference import Estimate, Linearised, Unit
from causalfair.inputs.tables import Groups, Table

# A rate of 0 or 1 has no variance of its own, so each keeps that of two people's answers.
_UNSEEN_EVENTS = 2


def shapley_values(rates: FloatArray) -> FloatArray:
    """Each stage's part of the gap, then the whole gap. `rates` has a row for the focal group and one for the other.

    A stage's part is its own gap, times the mean of the other stages' product along the straight line from the
    reference group's rates to the focal group's (Owen 1972). That is a polynomial, so Gauss's quadrature is exact.
    """
    focal, reference = rates
    nodes, weights = np.polynomial.legendre.leggauss(len(focal))
    line = reference + np.outer((nodes + 1) / 2, focal - reference)
    others = [weights / 2 @ np.delete(line, stage, axis=1).prod(axis=1) for stage in range(len(focal))]
    return np.append((focal - reference) * others, focal.prod() - reference.prod())


def stage_shares(table: Table, groups: Groups, focal: int, passed: Mapping[str, FloatArray]) -> list[Estimate]:
    """`<stage>_share` for each stage and `final_gap`, with errors by the delta method."""
    label = groups.labels[focal]
    rows = [(f"{stage}_share", stage, "share") for stage in passed] + [("final_gap", None, "gap")]
    samples = [
        (values, (groups.codes == group) & ~np.isnan(values))
        for group in (focal, groups.reference)
        for values in passed.values()
    ]
    people = np.array([table.people(where) for _, where in samples])
    rates = [table.mean(values, where) for values, where in samples]
    point = np.array([rate.value for rate in rates])
    # After a stage that nobody passed the rates are unknown, but the final one is 0. Rates of 1 give its widest error.
    is_moot = (people == 0) & np.logical_or.accumulate(point.reshape(2, -1) == 0, axis=1).ravel()
    point[is_moot] = 1
    parts = shapley_values(point.reshape(2, -1))
    # The parts are linear in each single rate, so a step of 1 gives its slope exactly.
    slopes = np.array([shapley_values((point + step).reshape(2, -1)) - parts for step in np.eye(len(point))])
    floors = np.sqrt(_UNSEEN_EVENTS) / np.array([table.effective_size(where) or np.inf for _, where in samples])
    estimates = []
    for (term, stage, measure), value, slope in zip(rows, parts, slopes.T, strict=True):
        fewest = int((people[~is_moot] if stage is None else people).min())
        extra = {"stage": stage, "measure": measure, "count": fewest}
        if fewest == 0:
            estimates.append(Estimate.undefined(term, label, "a group has nobody with a result at some stage", **extra))
            continue
        influence = np.zeros(len(table))
        for own_slope, rate in zip(slope, rates, strict=True):
            influence += own_slope * rate.influence
        statistic, floor = Linearised(float(value), influence), float(np.linalg.norm(slope * floors))
        estimates.append(table.estimate(term, label, statistic, floor, bounds=(-1, 1), extra=extra, unit=Unit.POINTS))
    return estimates
