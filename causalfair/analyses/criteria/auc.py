"""The area under each group's ROC curve."""

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Estimate, Linearised
from causalfair.inputs.tables import Groups, Table, rank_rows
from causalfair.methods.group_means import with_reference


def auc_terms(table: Table, groups: Groups, score: FloatArray, truth: FloatArray, known: BoolArray) -> list[Estimate]:
    """The chance that a positive outranks a negative, with DeLong's errors: each group's, and then the gaps."""
    placement = np.zeros(len(table))
    for group in range(len(groups.labels)):
        own = known & (groups.codes == group)
        placement[own] = _placements(score[own], truth[own] == 1, table.mass[own])
    areas, gaps = [], []
    for group, label in enumerate(groups.labels):
        part, cells, own = with_reference(table, groups, group, known)
        area, floor = _auc(part, placement[cells], truth[cells] == 1, own)
        base, base_floor = _auc(part, placement[cells], truth[cells] == 1, ~own)
        areas.append(part.estimate("auc", label, area, floor, bounds=(0, 1), note=_why_undefined(area)))
        if group in groups.focal:
            area = area - base
            floor = float(np.hypot(floor, base_floor))
            gaps.append(part.estimate("auc_gap", label, area, floor, bounds=(-1, 1), note=_why_undefined(area)))
        del area, base
    return areas + gaps


def area_under_curve(table: Table, score: FloatArray, positive: BoolArray) -> Linearised:
    """The same chance among everyone."""
    return _auc(table, _placements(score, positive, table.mass), positive, np.ones(len(table), dtype=bool))[0]


def _why_undefined(area: Linearised) -> str:
    return "a group lacks one of the two outcomes" if np.isnan(area.value) else ""


def _placements(score: FloatArray, positive: BoolArray, mass: FloatArray) -> FloatArray:
    """For a positive, the share of the negatives below it; for a negative, that of the positives above it."""
    rank = rank_rows([score], len(score))[0]
    placement = np.empty(len(score))
    for side in (True, False):
        others = np.bincount(rank, mass * (positive != side))
        # A tie counts as half.
        below = ((np.cumsum(others) - others / 2) / max(float(others.sum()), 1e-300))[rank[positive == side]]
        placement[positive == side] = below if side else 1 - below
    return placement


def _auc(table: Table, placement: FloatArray, positive: BoolArray, group: BoolArray) -> tuple[Linearised, float]:
    """One group's area, and a floor for its error, since under perfect separation the placements do not vary."""
    of_positives = table.mean(placement, group & positive)
    of_negatives = table.mean(placement, group & ~positive)
    influence = np.add(of_positives.influence, of_negatives.influence, out=of_positives.influence)
    fewest = min(table.effective_size(group & positive), table.effective_size(group & ~positive))
    return Linearised(of_positives.value, influence), 1 / max(fewest, 1)
