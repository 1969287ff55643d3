"""`gamma`: how far the odds of a yes among the unseen may lie from those among the seen who are like them."""

import math
from collections.abc import Callable
from numbers import Real

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError
from causalfair.core.inference import Estimate
from causalfair.core.wording import number

# A term's two bounds at any gamma, without their errors. The worst case is an infinite gamma.
type Curve = Callable[[float], tuple[float, float]]

_LARGEST_GAMMA = 1e6  # a larger one is as good as no limit, and is taken for the worst case


def checked_gamma(gamma: float | None) -> float:
    """The user's gamma, with infinity for the worst case."""
    if gamma is None:
        return math.inf
    if isinstance(gamma, bool) or not isinstance(gamma, Real) or not float(gamma) >= 1:
        raise DataError(
            f"gamma={gamma!r} must be a number, 1 or more: 1 says that the unseen are like the seen, and 2 that "
            "their odds may be half or twice as high. Leave it out for the worst case."
        )
    return float(gamma) if gamma <= _LARGEST_GAMMA else math.inf


def under(gamma: float, gap: Estimate, what: str) -> str:
    """A finding's subject, tied to its assumption. One that cannot be made needs none."""
    if not gap.defined:
        return what
    return f"at a gamma of {number(gamma)}, {what}" if math.isfinite(gamma) else f"in the worst case, {what}"


def odds_factor(gamma: float, *, upward: bool) -> float:
    return gamma if upward else 1 / gamma


def with_odds_times[Rates: (float, FloatArray)](rates: Rates, factor: float) -> Rates:
    """The rates whose odds are a finite `factor` times these rates' odds."""
    return factor * rates / (factor * rates + (1 - rates))


def slope_of_odds_times[Rates: (float, FloatArray)](rates: Rates, factor: float) -> Rates:
    """The derivative of `with_odds_times` in the rates."""
    return factor / (factor * rates + (1 - rates)) ** 2


def breakdown(curve: Curve) -> float:
    """The least gamma at which the bounds hold zero; infinite if none does."""
    from scipy.optimize import brentq

    def distance(log_gamma: float) -> float:
        """Positive while both bounds lie on one side of zero."""
        low, high = curve(math.exp(log_gamma))
        return max(low, -high)

    if not distance(0) > 0:
        return 1.0
    if not distance(math.log(_LARGEST_GAMMA)) <= 0:
        return math.inf
    return math.exp(brentq(distance, 0, math.log(_LARGEST_GAMMA), xtol=1e-9))
