"""The mean outcome when the resolving nodes are drawn as they are spread in a group, past a recanting witness."""

import math
from collections.abc import Collection
from functools import cached_property

import numpy as np

from causalfair.core.arrays import FloatArray
from causalfair.core.inference import Linearised
from causalfair.methods.paths.engine import EXTRAPOLATION_ERROR, Engine, Mean, unseen_error
from causalfair.methods.paths.identification import Assignment
from causalfair.methods.paths.integrals import Integrals, by_cells, by_draws
from causalfair.methods.paths.witnesses import Witnesses

_SURE_SHORTFALL = 2  # standard errors by which the weights' mean must fall short of 1 before chance is ruled out


class InterventionalMeans:
    """ψ(a, b) = E_C Σ E[Y | a, l, m, C] P(l | a, C) P(m | b, C) (VanderWeele, Vansteelandt and Robins 2014).

    Resolving nodes that come before the witnesses are spread as in group b, and then count as part of C.

    The estimate is the one-step estimator of Díaz et al. (2021), in three parts: the mean in group b of the regression
    averaged over the witnesses; what group a's own witnesses add to the drawn ones; and the outcome's weighted
    residuals. The first two are ordinary means of made-up outcomes, which the engine estimates. So the error is a sum
    of products of two models' errors: a regression's with a weight's, and the drawn witnesses' with the drawn resolving
    nodes'.

    The `engine` has the resolving nodes as its mediators. An assignment gives each of them b, and the outcome a.
    """

    def __init__(self, engine: Engine, witnesses: Witnesses, seed: int) -> None:
        self._engine = engine
        self._witnesses = witnesses
        self._seed = seed
        self._history = engine.names[: len(engine.names) - len(witnesses.late)]
        self._means: dict[Assignment, Mean] = {}
        self._unsupported: dict[Assignment, float] = {}

    @cached_property
    def _integrals(self) -> Integrals:
        engine, history, witnesses = self._engine, self._history, self._witnesses
        return by_cells(engine, history, witnesses) or by_draws(engine, history, witnesses, self._seed)

    @cached_property
    def _over_witnesses(self) -> dict[bool, Engine]:
        return {side: self._engine.with_outcome(values) for side, values in self._integrals.over_witnesses.items()}

    @cached_property
    def _witness_gain(self) -> dict[bool, Engine]:
        return {side: self._engine.with_outcome(values) for side, values in self._integrals.witness_gain.items()}

    @property
    def exact(self) -> bool:
        return not self._integrals.probes

    def unsupported(self, assignment: Assignment) -> tuple[float, bool]:
        """As the engine's. A counterpart must also have the resolving nodes and the witnesses together."""
        if assignment not in self._unsupported:
            self._unsupported[assignment] = self._weights(assignment)[2]
        return max(self._engine.unsupported(assignment), (self._unsupported[assignment], assignment[-1]))

    def mean(self, assignment: Assignment) -> Mean:
        if assignment not in self._means:
            self._means[assignment] = self._mean(assignment)
        return self._means[assignment]

    def keep_only(self, wanted: Collection[Assignment]) -> None:
        self._means = {assignment: mean for assignment, mean in self._means.items() if assignment in wanted}

    def unseen_error(self, first: Mean, second: Mean, *, is_rate: bool) -> float:
        """As the engine's, with the noise of shared draws, which influence values take for independent."""
        table = self._engine.table
        shares = first.weights - second.weights
        floor = unseen_error(table, self._engine.focal, shares, self._integrals.residuals, is_rate=is_rate)
        if table.clusters is not None:
            return floor  # a cell lies in one cluster, whose error counts whatever its people share
        uncounted = np.square(table.mass) * (1 - 1 / table.counts)
        return math.hypot(
            floor, math.sqrt(np.sum(uncounted * np.square(first.draw_noise - second.draw_noise))) / table.mass.sum()
        )

    def _mean(self, assignment: Assignment) -> Mean:
        engine, integrals, table = self._engine, self._integrals, self._engine.table
        b, a = assignment[0], assignment[-1]
        early = len(self._witnesses.early)
        main = self._over_witnesses[a].mean((b,) * len(assignment))
        gain = self._witness_gain[b].mean(assignment[:early] + (a,) * (len(assignment) - early))

        weights, thin, _ = self._weights(assignment)
        correction = table.average(weights * integrals.residuals)
        influence = (weights * integrals.variance_residuals - correction * engine.described()) / table.mass.sum()
        for part in (self._over_witnesses[a], self._witness_gain[b]):
            part.forget_means()
        statistic = main.statistic + gain.statistic + Linearised(correction, influence)

        unsupported, _ = self.unsupported(assignment)
        if self.exact:
            bias = unsupported * float(np.ptp(engine.outcome))
        else:
            bias = EXTRAPOLATION_ERROR * table.spread(integrals.residuals) * max(thin, unsupported)
        noise: FloatArray | float = 0.0
        if not self.exact and table.counts.max() > 1:
            noise = main.weights * integrals.over_witnesses_noise[a] + gain.weights * integrals.witness_gain_noise[b]
        return Mean(
            statistic=statistic,
            weights=weights.astype(np.float32),
            past=len(assignment) - 1,
            thin=max(thin, main.thin, gain.thin),
            effective_size=min(engine.effective_size(weights), main.effective_size, gain.effective_size),
            bias=bias + main.bias + gain.bias + engine.rounding,
            draw_noise=noise,
        )

    def _weights(self, assignment: Assignment) -> tuple[FloatArray, float, float]:
        """The weights of the outcome's residuals, the share that they leave out, and that with no counterpart."""
        engine, integrals, table = self._engine, self._integrals, self._engine.table
        a = assignment[-1]
        steps = engine.steps(assignment)
        *_, ordinary = engine.density_ratios(steps)
        weights = np.where(engine.focal == a, ordinary * integrals.ratio, 0.0)
        if self.exact:
            return weights, 0.0, max(1 - table.average(weights), 0.0)

        cap = engine.weight_cap(a)
        np.minimum(weights, cap, out=weights)
        total = table.mean(weights)
        shortfall = 1 - total.value - _SURE_SHORTFALL * np.nan_to_num(table.error(total.influence)[0])
        weights /= max(total.value, 1)  # never scaled up, which would undo the cap

        # Group b's people, with witnesses drawn from group a, are those for whom the weighted rows must stand.
        probes = integrals.probes[a]
        standing = (next(engine.weights(steps))[0] * table.mass)[probes.cells]
        due = ordinary[probes.cells] * probes.ratio
        if not standing.any():
            return weights, 1.0, 1.0
        withheld = np.average(1 - cap / np.maximum(due, cap), weights=standing)
        return weights, float(max(withheld, shortfall)), float(np.average(probes.outside, weights=standing))
