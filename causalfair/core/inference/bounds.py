"""A term that the data only bound, with Imbens and Manski's (2004) interval."""

import math
from dataclasses import dataclass
from typing import Any, Self

from scipy import special

from causalfair.core.inference.estimates import Estimate
from causalfair.core.protocols import Label

_ONE_STANDARD_ERROR = 2 * float(special.ndtr(-1))  # the alpha of an interval that reaches this far
_HALVINGS = 30  # in the search for a tail's level, which leave it exact to nine digits


@dataclass(frozen=True, kw_only=True)
class BoundedEstimate(Estimate):
    """A term that lies between two others, each with its own interval of any construction. Make one with `between`.

    Its `value` is the point between the bounds that is nearest to zero, which is what a verdict and a sentence may
    rely on. It is no estimate, and a table shows `bound_low` and `bound_high` in its place.
    """

    lower: Estimate
    upper: Estimate

    @classmethod
    def between(cls, term: str, lower: Estimate, upper: Estimate, **fields: Any) -> Self:
        """A term of the ends' group and unit; `fields` go to `Estimate`. It is undefined if either end is.

        An end that nothing limits is `Estimate.exact` at infinity. Give `limits` if it is not known which end is the
        lower, since Imbens and Manski's interval needs that.
        """
        if not (lower.defined and upper.defined):
            return cls.undefined(term, lower.group, lower.note or upper.note, **fields.get("extra", {}))
        if lower.value > upper.value:
            lower, upper = upper, lower  # noise can cross bounds that nearly meet
        nearest_zero = float(min(max(lower.value, 0), upper.value))
        fields = {"unit": lower.unit} | fields
        return cls(term, lower.group, nearest_zero, lower=lower, upper=upper, **fields)

    @classmethod
    def undefined(cls, term: str, group: Label, reason: str, **extra: Any) -> Self:
        """A term that the data cannot even bound."""
        end = Estimate.undefined(term, group, reason)
        return cls(term, group, math.nan, note=reason, extra=extra, lower=end, upper=end)

    def interval(self, alpha: float) -> tuple[float, float]:
        """Limits that cover the true value, wherever it lies between the bounds, with probability 1 - alpha.

        A true value at one bound can be missed only on that side if the other bound is far away. So each side's
        share of alpha grows from a half, where the bounds meet, to all of it.
        """
        if not self.defined or self.limits is not None:
            return super().interval(alpha)
        width = self._width_in_errors()
        tail, too_large = alpha / 2, alpha
        for _ in range(_HALVINGS):
            middle = (tail + too_large) / 2
            if _chance_of_missing(middle, width) <= alpha:
                tail = middle
            else:
                too_large = middle
        return self.lower.interval(2 * tail)[0], self.upper.interval(2 * tail)[1]

    @property
    def p_value(self) -> float:
        """Against a true value of zero: the least alpha at which the interval excludes it."""
        if self.limits is not None:
            return super().p_value
        nearer = min(self.lower, self.upper, key=lambda end: abs(end.value))
        if math.isnan(nearer.p_value):
            return math.nan
        if self.value == 0:
            return 1.0
        return _chance_of_missing(nearer.p_value / 2, self._width_in_errors())

    def _width_in_errors(self) -> float:
        """The distance between the bounds, over the larger of their errors."""
        # Read from the intervals, since an exact one at a rate of 0 or 1 is wide although its standard error is 0.
        errors = [
            self.lower.value - self.lower.interval(_ONE_STANDARD_ERROR)[0],
            self.upper.interval(_ONE_STANDARD_ERROR)[1] - self.upper.value,
        ]
        width = self.upper.value - self.lower.value
        return width / max(errors) if math.isfinite(width) and max(errors) > 0 else math.inf


def _chance_of_missing(tail: float, width: float) -> float:
    """Of a true value at one bound, if each side has this `tail`: Φ(-C) + Φ(-C - width), where Φ(-C) is the tail."""
    return tail + float(special.ndtr(special.ndtri(tail) - width))
