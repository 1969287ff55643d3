"""The direct effect within each value of a column."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalfair.analyses.effects.terms import Decomposition
from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.errors import LimitError
from causalfair.core.inference import Estimate, PooledNoise
from causalfair.core.inference.means import why_no_mean
from causalfair.core.limits import MAX_GROUPS
from causalfair.core.wording import label_text
from causalfair.inputs.tables import Table
from causalfair.methods.learning import outside_support
from causalfair.methods.paths.engine import EXTRAPOLATION_ERROR
from causalfair.methods.unrecorded import unrecorded_bias

_MOST_VALUES = 20  # a number with more is cut into bands of equal size
_BANDS = 5
_FEWEST_FOR_VARIANCE = 2


@dataclass(frozen=True, eq=False)
class DirectPieces:
    """Each group's weights, the outcome's residual, and what the reference rows would gain as focal."""

    part: Decomposition
    focal_weights: FloatArray
    reference_weights: FloatArray
    residuals: FloatArray
    gains: FloatArray

    @classmethod
    def of(cls, part: Decomposition) -> DirectPieces:
        engine = part.engine
        crossed = part.found.assignment({part.found.outcome})
        # The last step's weights: of the focal rows in Y(f, M(r)), and of the reference rows in Y(r).
        own, other = ([*engine.weights(steps)][-1][0] for steps in (engine.steps(crossed), ((0, False),)))
        past = len(crossed) - 1
        gains = engine.expected(((past, True),)) - engine.outcome
        return cls(part, own, other, engine.outcome_residuals(past), gains)

    def by(self, column: str) -> Iterator[Estimate]:
        engine = self.part.engine
        noise = PooledNoise.of(engine.table, self.residuals, is_rate=self.part.is_rate)
        for stratum, inside in _strata(engine.table, column):
            term = f"direct where {column} is {stratum}"
            yield self._within(np.flatnonzero(inside), noise, term, {"stratum": stratum})

    def _within(self, cells: IntArray, noise: PooledNoise, term: str, extra: dict[str, Any]) -> Estimate:
        """Overlap is judged among the stratum's own people: one who is like them in another stratum is no help."""
        part, engine = self.part, self.part.engine
        table, focal = engine.table.take(cells), engine.focal[cells]
        own, other, residuals = self.focal_weights[cells], self.reference_weights[cells], self.residuals[cells]
        people = [table.people(focal), table.people(~focal)]
        extra = {**extra, "count": min(filter(None, people), default=0)}  # the fewest behind either side of the gap
        if min(table.effective_size(focal), table.effective_size(~focal)) < _FEWEST_FOR_VARIANCE:
            return Estimate.undefined(term, part.label, "a group has too few people here", **extra)
        if not part.is_rate and (reason := why_no_mean(*people)):
            return Estimate.undefined(term, part.label, reason, **extra)
        outside = engine.outside(len(part.found.descendants) - 1, True)[cells]
        outside = outside | outside_support([table[name] for name in engine.names], focal)
        share = table.mean(other)
        unsupported = table.average(other * outside) / share.value
        if unsupported > part.most_unsupported(people[0]):
            reason = f"{unsupported:.0%} of the people described have nobody like them among {label_text(part.label)}"
            return Estimate.undefined(term, part.label, reason, **extra)

        # The focal rows stand for the stratum's reference rows, so their weights are scaled to add up to as much.
        correction = table.mean(own * residuals) / table.mean(own)
        gap = correction + table.mean(other * self.gains[cells]) / share
        floors = []
        for weights in (own, other):
            shares = weights / table.total(weights)
            floors.append(noise.shortfall(table, shares, shares * (residuals - table.total(shares * residuals))))
        bias = EXTRAPOLATION_ERROR * math.sqrt(noise.variance) * unsupported + engine.rounding
        bias += unrecorded_bias(table, focal, engine.outcome[cells], engine.names)
        return table.estimate(term, part.label, gap, math.hypot(*floors), bias=bias, extra=extra, people=sum(people))


def _strata(table: Table, name: str) -> Iterator[tuple[Any, BoolArray]]:
    column = table[name]
    codes, labels = column.codes()
    if len(labels) > _MOST_VALUES and not column.levels:
        cuts = table.quantiles(column.values, np.arange(1, _BANDS) / _BANDS)
        codes = np.where(column.blank, _BANDS, np.searchsorted(cuts, column.values))
        for band in np.unique(codes):
            values = column.values[codes == band]
            yield "blank" if band == _BANDS else f"{values.min():.4g} to {values.max():.4g}", codes == band
        return
    if len(labels) > MAX_GROUPS:
        raise LimitError(f"Column {name!r} has {len(labels):,} labels, and at most {MAX_GROUPS} strata are listed.")
    yield from (("blank" if label is None else label, codes == code) for code, label in enumerate(labels))
