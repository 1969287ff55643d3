"""The group's effect on a model's answers, estimated with no mechanisms at all, to check the mechanisms against."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalfair.analyses.counterfactual.swaps import Swaps
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import GraphError, NotIdentifiedError
from causalfair.core.inference import Estimate
from causalfair.core.inference.means import group_means
from causalfair.core.protocols import Learner, Target
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.tables import Column, Table
from causalfair.methods.dependence.statements import separation
from causalfair.methods.paths.engine import Engine
from causalfair.methods.paths.identification import Assignment, Identification
from causalfair.methods.paths.labels import Labels

_ANSWER, _FOCAL = "the model's answer", "in the focal group"
# Past this many cells, covariates that only add precision are not worth the time of their models.
_MOST_CELLS_FOR_PRECISION = 100_000
# Past this share of people with nobody like them in the other group, the mechanisms would mostly extrapolate.
_MOST_UNSUPPORTED = 0.2


@dataclass(frozen=True, eq=False)
class TotalEffect:
    """The effect along the audited paths, as `mean_shift` has it: resolving nodes stay as each person's own."""

    found: Identification
    unfair: frozenset[str]
    learner: Learner | None

    @classmethod
    def identify(
        cls,
        graph: CausalGraph,
        sources: Sequence[str],
        resolving: Sequence[str],
        read: Sequence[str],
        learner: Learner | None,
    ) -> TotalEffect | None:
        """None where the graph does not identify it."""
        extended = graph.with_edges([(node, _ANSWER) for node in read], [_ANSWER])
        try:
            found = Identification(extended.merged(sources), sources[0], _ANSWER)
            labels = Labels.of(
                extended, tuple(sources), _ANSWER, None, [node for node in resolving if node not in sources]
            )
            assert labels is not None
            unfair = labels.unfair_children(found.children)
            if unfair:
                found.assignment(unfair)
        except GraphError, NotIdentifiedError:
            return None
        return cls(found, unfair, learner)

    def estimate(self, pair: Swaps, answers: FloatArray | BoolArray, target: Target) -> Estimate:
        """From the answers for everyone in both groups."""
        found = self.found
        every = frozenset(found.children)
        if not self.unfair:
            return Estimate.exact("", None, 0.0)
        if self.unfair == every:
            rows = _Rows(pair, answers, self._adjusted_for(len(pair.table)), (), self.learner)
            return rows.effect((True,), (False,), target)
        rows = _Rows(pair, answers, found.baseline, found.descendants[:-1], self.learner)
        # The edges along which each world is focal. On the fair ones, each person stays in their own group.
        contrasts: dict[Target, tuple[frozenset[str], frozenset[str]]] = {
            "focal": (every, every - self.unfair),
            "reference": (self.unfair, frozenset[str]()),
        }
        parts = [
            rows.effect(found.assignment(first), found.assignment(second), side)
            for side, (first, second) in contrasts.items()
            if target in ("all", side)
        ]
        return parts[0] if len(parts) == 1 else _mixture(parts, rows.table.average(rows.focal))

    def _adjusted_for(self, cells: int) -> Sequence[str]:
        """The baseline covariates; in a large table, without those that are independent of the group."""
        graph = self.found.graph
        group = self.found.protected
        baseline = self.found.baseline
        if cells <= _MOST_CELLS_FOR_PRECISION:
            return baseline
        spare = [node for node in baseline if graph.d_separated(node, group)]
        needed = [node for node in baseline if node not in spare]
        return needed if spare and graph.d_separated(spare, group, needed) else baseline


class _Rows:
    """Both groups' people with their answers, and the columns that the effect needs."""

    def __init__(
        self,
        pair: Swaps,
        answers: FloatArray | BoolArray,
        baseline: Sequence[str],
        mediators: Sequence[str],
        learner: Learner | None,
    ) -> None:
        table = pair.as_table([*baseline, *mediators])
        added = [Column(_FOCAL, pair.focal.astype(float)), Column(_ANSWER, np.asarray(answers, dtype=float))]
        table = table.with_only([*table.columns.values(), *added])
        self.table: Table = table.collapse(table.columns)[0] if pair.copies.max() > 1 else table
        self.focal = self.table[_FOCAL].values == 1
        self._answers = self.table[_ANSWER].values
        self._are_decisions = bool(np.isin(self._answers, (0, 1)).all())
        self._nodes = baseline, mediators
        self._options: dict[str, Any] = {"learner": learner, "seed": pair.seed}

    def effect(self, first: Assignment, second: Assignment, target: Target) -> Estimate:
        if not any(self._nodes):
            # With nothing to adjust for it is the plain gap, which takes half of the engine's memory.
            (own, own_floor), (base, base_floor) = group_means(
                self.table, self._answers, self.focal, ~self.focal, is_rate=self._are_decisions
            )
            return self.table.estimate("", None, own - base, math.hypot(own_floor, base_floor))
        engine = Engine(self.table, self.focal, self._answers, *self._nodes, target=target, **self._options)
        means = engine.mean(first), engine.mean(second)
        floor = engine.unseen_error(*means, is_rate=self._are_decisions)
        gap = means[0].statistic - means[1].statistic
        bias = means[0].bias + means[1].bias
        estimate = self.table.estimate("", None, gap, floor, bias=bias)
        if (unsupported := max(engine.unsupported(each)[0] for each in (first, second))) > _MOST_UNSUPPORTED:
            return replace(
                estimate, objection=f"{unsupported:.0%} of the people have nobody like them in the other group"
            )
        return estimate


def _mixture(parts: Sequence[Estimate], share: float) -> Estimate:
    """Of the focal group's effect and the reference group's. Their errors are added, as if they moved together."""
    shares = np.array([share, 1 - share])
    value, error, bias = (shares @ [(part.value, part.std_error, part.bias) for part in parts]).tolist()
    objection = parts[0].objection or parts[1].objection
    return Estimate("", None, value, error, min(part.df for part in parts), bias, objection=objection)


def with_omitted_arrows(
    graph: CausalGraph, sources: Sequence[str], resolving: Sequence[str], read: Sequence[str], *, testable_only: bool
) -> CausalGraph | None:
    """The graph in which the group also causes whatever of the model's inputs, and of their causes, it could.

    Hidden causes and selection are left out, so that the dependence that they make counts as the group's effect; with
    `testable_only`, the nodes that they tie to the group get no arrow instead. None if there is no arrow to add.
    """
    projected = graph.latent_projection()
    before = {*sources, *projected.ancestors(sources)}
    behind = {*read, *projected.ancestors(read)}
    reached = set(
        projected.without_edges(edge for edge in projected.edges if edge[1] in resolving).descendants(sources)
    )
    arrows = [
        (source, node)
        for node in projected.observed
        if node in behind and node not in (*before, *reached, *resolving)
        for source in sources
        if not testable_only or separation(graph, source, node)
    ]
    return CausalGraph.of(projected.nodes, [*projected.edges, *arrows]) if arrows else None
