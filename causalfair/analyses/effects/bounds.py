"""Bounds on the unfair effect past a binary recanting witness."""

from functools import partial
from itertools import product

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import NotIdentifiedError
from causalfair.core.inference import BoundedEstimate, Estimate
from causalfair.core.protocols import Label
from causalfair.core.randomness import Stream, generator
from causalfair.inputs.tables import Table
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels

_RESAMPLES = 100  # enough for a standard error, whose own noise the degrees of freedom then count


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
        self, table: Table, focal: BoolArray, outcome: FloatArray, label: Label, *, target: str, seed: int
    ) -> list[Estimate]:
        """Bounds on `unfair` and on `unfair_at_focal`, with bootstrap errors."""
        witness, levels = table[self.witness].codes()
        if len(levels) != 2:
            raise NotIdentifiedError(
                f"method='bounds' needs a binary witness, and {self.witness!r} has {len(levels):,} values."
            )
        cells = [table.cells([*self.found.baseline, *self.nodes[:past]])[0] for past in range(len(self.nodes))]
        described = np.ones(len(table), dtype=bool) if target == "all" else focal == (target == "focal")
        compute = partial(self._bounds, cells, focal, witness == 1, outcome, described)
        values = compute(table.mass)
        rng = generator(seed, Stream.BOUNDS_BOOTSTRAP)
        names = ("unfair", "unfair_at_focal")
        if np.isnan(values).any():
            reason = "some cell lacks a group or a value of the witness; put continuous columns in wide bands"
            return [BoundedEstimate.undefined(name, label, reason) for name in names]

        def resampled() -> FloatArray:
            """The Bayesian bootstrap, which never empties a cell."""
            if table.clusters is None:
                return table.mass * rng.gamma(table.counts) / table.counts
            return np.asarray(table.mass * rng.exponential(size=table.clusters.max() + 1)[table.clusters])

        errors = np.std([compute(resampled()) for _ in range(_RESAMPLES)], axis=0, ddof=1)
        ends = [Estimate("", label, value, error, _RESAMPLES - 1) for value, error in zip(values, errors, strict=True)]
        return [BoundedEstimate.between(*bounded) for bounded in zip(names, ends[::2], ends[1::2], strict=True)]

    def _bounds(
        self,
        cells: list[np.ndarray],
        focal: BoolArray,
        witness: BoolArray,
        outcome: FloatArray,
        described: BoolArray,
        mass: FloatArray,
    ) -> FloatArray:
        def mean(values: FloatArray, past: int, rows: BoolArray) -> FloatArray:
            cell = cells[past][rows]
            sums, totals = (np.bincount(cell, part[rows], cells[past].max() + 1) for part in (mass * values, mass))
            return np.asarray((sums / np.where(totals > 0, totals, np.nan))[cells[past]])

        def average(values: FloatArray) -> float:
            return float(np.average(values[described], weights=mass[described]))

        def limits(unfair_sees: bool) -> FloatArray:
            first, second = (mean(witness.astype(float), 0, focal == sees) for sees in (unfair_sees, not unfair_sees))
            given = {}
            for copies in product((False, True), repeat=2):
                values = outcome
                for past, node in reversed(list(enumerate(self.nodes))):
                    rows = focal == (unfair_sees == self.unfair_edge[node])
                    values = mean(values, past, rows & (witness == copies[not self.unfair_copy[node]]))
                given[copies] = values
            # The mean is linear in the chance that both copies are 1, so it is extreme at Fréchet's limits on that.
            neither = given[False, False]
            apart = neither + first * (given[True, False] - neither) + second * (given[False, True] - neither)
            together = given[True, True] - given[True, False] - given[False, True] + neither
            ends = [apart + together * both for both in (np.maximum(first + second - 1, 0), np.minimum(first, second))]
            return np.array([average(np.minimum(*ends)), average(np.maximum(*ends))])

        at_focal, at_reference = (average(mean(outcome, 0, side)) for side in (focal, ~focal))
        return np.concatenate([limits(True) - at_reference, at_focal - limits(False)[::-1]])
