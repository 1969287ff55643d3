"""Bounds on the unfair effect past a binary recanting witness."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from causalfair.analyses.effects.cell_means import CellMean, Step, iterated_mean
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import NotIdentifiedError
from causalfair.core.inference import BoundedEstimate, Estimate, Linearised
from causalfair.core.protocols import Label
from causalfair.inputs.tables import Table
from causalfair.methods.paths.engine import unseen_error
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels

_TERMS = ("unfair", "unfair_at_focal")
_COPIES = list(product((False, True), repeat=2))  # the witness's value along the unfair paths, and along the fair
# In standard errors: the mean of the positive part of normal noise, and how far from a kink a cell may still be on it.
_BIAS_AT_KINK = 1 / math.sqrt(2 * math.pi)
_NEAR_KINK = 3


@dataclass(frozen=True, eq=False)
class _Mean:
    """A mean outcome, with each person's share in it for each unit of weight, and a bound on its bias."""

    statistic: Linearised
    shares: FloatArray
    bias: float = 0.0


class WitnessBounds:
    """The witness takes one value along the unfair paths and another along the fair ones.

    The data give each value's distribution but not how the two go together, which Fréchet's inequalities bound.
    """

    def __init__(self, found: Identification, labels: Labels) -> None:
        graph, protected = found.graph, found.protected
        if found.obstacle:
            raise NotIdentifiedError(found.obstacle)
        split = [child for child in found.children if all(labels.after((protected, child)))]
        simple = found.on_paths == found.descendants and all(len(district) == 1 for district in found.districts)
        if len(split) != 1 or not simple or set(graph.parents(split[0])) & set(found.descendants):
            raise NotIdentifiedError(
                f"method='bounds' needs exactly one recanting witness, which {protected} causes only directly, and no "
                "hidden confounding. Where there is no witness, leave the method out."
            )
        self.found = found
        self.witness = split[0]
        self.nodes = [node for node in found.descendants if node != self.witness]
        self.unfair_edge: dict[str, bool] = {}  # whether the group's own edge into a node starts unfair paths
        self.unfair_copy: dict[str, bool] = {}  # whether a node reads the witness's value along the unfair paths
        for node in self.nodes:
            self.unfair_edge[node] = node in found.children and bool(labels.after((protected, node))[0])
            kinds = (
                labels.after((protected, self.witness, node)) if self.witness in graph.parents(node) else (None, None)
            )
            if all(kinds):
                raise NotIdentifiedError(f"{node!r} is a second recanting witness, and method='bounds' allows one.")
            self.unfair_copy[node] = bool(kinds[0])

    def terms(
        self, table: Table, focal: BoolArray, outcome: FloatArray, label: Label, *, target: str, is_rate: bool
    ) -> list[Estimate]:
        """Bounds on `unfair` and on `unfair_at_focal`. Their ends have influence-function errors."""
        codes, levels = table[self.witness].codes()
        if len(levels) != 2:
            raise NotIdentifiedError(
                f"method='bounds' needs a binary witness, and {self.witness!r} has {len(levels):,} values."
            )
        witness = codes == 1
        cells = [table.cells([*self.found.baseline, *self.nodes[:past]])[0] for past in range(len(self.nodes))]
        described = np.ones(len(table), dtype=bool) if target == "all" else focal == (target == "focal")
        # Each person's outcome against that of those who are alike in everything, their group included.
        alike = 4 * cells[-1].astype(np.int64) + 2 * focal + witness
        residuals = CellMean(table, outcome, (alike, np.ones(len(table), dtype=bool))).residuals()

        def gap(first: _Mean, second: _Mean) -> Estimate:
            weights = ((first.shares - second.shares) * table.mass.sum()).astype(np.float32)
            floor = unseen_error(table, focal, weights, residuals, is_rate=is_rate)
            return table.estimate("", label, first.statistic - second.statistic, floor, bias=first.bias + second.bias)

        rows: list[Estimate] = []
        for term, unfair_sees in zip(_TERMS, (True, False), strict=True):
            chains = {}
            for copies in _COPIES:
                people = (
                    (focal == (unfair_sees == self.unfair_edge[node])) & (witness == copies[not self.unfair_copy[node]])
                    for node in self.nodes
                )
                chains[copies] = iterated_mean(table, outcome, list(zip(cells, people, strict=True)))
            sides: list[Step] = [(cells[0], focal == sees) for sees in (unfair_sees, not unfair_sees)]
            chances = [CellMean(table, witness.astype(float), side) for side in sides]
            needed = [*chances, *(chain[0] for chain in chains.values())]
            if any(np.isnan(each.values[described]).any() for each in needed):
                reason = "some cell lacks a group or a value of the witness; put continuous columns in wide bands"
                return [BoundedEstimate.undefined(name, label, reason) for name in _TERMS]
            own = _average(table, described, [(np.ones(len(table)), [CellMean(table, outcome, sides[1])])])
            ends = [_extreme(table, described, chains, chances, highest=highest) for highest in (False, True)]
            gaps = [gap(end, own) if unfair_sees else gap(own, end) for end in ends]
            rows.append(BoundedEstimate.between(term, *gaps))
        return rows


def _extreme(
    table: Table,
    described: BoolArray,
    chains: dict[tuple[bool, ...], list[CellMean]],
    chances: list[CellMean],
    *,
    highest: bool,
) -> _Mean:
    """The mean is linear in the chance that both copies are 1, so it is extreme at Fréchet's limits on that."""
    first, second = (np.nan_to_num(chance.values) for chance in chances)
    neither, fair_only, unfair_only, both = (np.nan_to_num(chains[copies][0].values) for copies in _COPIES)
    interaction = both - unfair_only - fair_only + neither
    is_most = (interaction > 0) == highest
    # Each limit has a kink, on either side of which it is linear in the two chances.
    past_kink = np.where(is_most, second - first, first + second - 1)
    slopes = past_kink > 0, (past_kink > 0) != is_most
    joint = np.where(is_most, np.minimum(first, second), np.maximum(past_kink, 0))
    shares = 1 - first - second + joint, second - joint, first - joint, joint
    mean = _average(table, described, list(zip(shares, (chains[copies] for copies in _COPIES), strict=True)))

    people = described / table.total(described)
    influence = mean.statistic.influence
    for chance, alone, slope in zip(chances, (unfair_only, fair_only), slopes, strict=True):
        influence += chance.shares(people * (alone - neither + interaction * slope)) * chance.residuals()
    # Noise near a kink draws each cell's limit inwards, and that does not average out over the cells.
    error = np.sqrt(chances[0].rate_variance() + chances[1].rate_variance())
    allowance = _BIAS_AT_KINK * error * (np.abs(past_kink) < _NEAR_KINK * error)
    return _Mean(mean.statistic, mean.shares, table.total(people * np.abs(interaction) * allowance))


def _average(table: Table, described: BoolArray, mixture: list[tuple[FloatArray, list[CellMean]]]) -> _Mean:
    """The mean, over the people described, of iterated means that each person mixes in given proportions."""
    mixed = np.sum([part * np.nan_to_num(chain[0].values) for part, chain in mixture], axis=0)
    statistic = table.mean(mixed, described)
    influence, outcome_shares = statistic.influence, np.zeros(len(table))
    for part, chain in mixture:
        shares = part * described / table.total(described)
        for step in chain:
            shares = step.shares(shares)
            influence += shares * step.residuals()
        outcome_shares += shares
    return _Mean(statistic, outcome_shares)
