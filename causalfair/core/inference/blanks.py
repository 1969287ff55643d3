"""What rows that were left out for a blank mean for a gap."""

from collections.abc import Iterable, Mapping

import numpy as np
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference.estimates import Estimate
from causalfair.core.inference.influence import Sample

NEGLIGIBLE_BLANKS = 0.01  # a share of blank outcomes that cannot move a rate past the usual tolerance
_LEVEL = 0.001  # of the test for selective outcomes, so that chance seldom costs an answer
_LEAST_UNEVENNESS = 0.02  # a spread in the share recorded, over that share, below which no gap moves much
_BANDS = 5  # enough to show a trend in the share recorded, with many people in each
_PLAUSIBLE_DEVIATIONS = 2  # how far from the rest the blank values of a number might lie on average


def allow_for_blanks(
    gap: Estimate, sample: Sample, values: FloatArray, groups: IntArray, compared: tuple[int, int], *, is_rate: bool
) -> Estimate:
    """The gap with the leeway that blanks give it, between two of the `groups`, in which -1 is blank.

    For blank values of a rate it is the worst case. People of no known group may all belong to either one.
    """
    blank = np.isnan(values)
    sides = [groups == group for group in compared]
    if not gap.defined or not (blank.any() or groups.min() < 0):
        return gap
    means = [sample.mean(values, side & ~blank).value for side in sides]
    if (blank & (sides[0] | sides[1])).any():
        shares = [sample.mean(blank, side).value for side in sides]
        spread = None if is_rate else sample.spread(values, sides[0] | sides[1])
        gap = gap.with_leeway(blank_leeway(shares, means, spread), "the blank values")
    if (mass := sample.total(ungrouped := (groups < 0) & ~blank)) > 0:
        theirs = sample.mean(values, ungrouped).value
        shifts = [
            abs(theirs - mean) * mass / (mass + sample.total(side)) for mean, side in zip(means, sides, strict=True)
        ]
        gap = gap.with_leeway(max(shifts), "the people of no known group")
    return gap


def blank_leeway(shares: Iterable[float], means: Iterable[float], spread: float | None) -> float:
    """How far blank values could move the gap between two groups, of which they make up these `shares`.

    The `means` are those of the known values. A number has a `spread`, and a rate has none.
    """
    own, other = shares
    first, second = means
    if spread is not None:
        return (own + other) * _PLAUSIBLE_DEVIATIONS * spread
    # One side's blanks are all yes and the other's all no, or the reverse.
    return max(own * (1 - first) + other * second, own * first + other * (1 - second))


def selective_outcomes(
    sample: Sample,
    known: BoolArray,
    where: BoolArray,
    strata: Mapping[str, IntArray],
    expected: FloatArray | None = None,
) -> str:
    """Why the `known` outcomes cannot stand for the others among the cells `where`; empty if they can.

    They cannot if the share recorded differs, beyond chance, between the values of one of the `strata`, such as the
    group or the decision. `expected` is each cell's chance of being recorded by what is harmless to the estimand.
    """
    counts = sample.counts * where
    people = float(counts.sum())
    recorded = float(counts @ known)
    if recorded in (0, people):
        return ""
    chance = recorded / people if expected is None else expected
    surplus = counts * (known - chance)
    variance = counts * chance * (1 - chance)
    for name, codes in strata.items():
        sizes, sums, variances = (np.bincount(codes.clip(0), part) for part in (counts, surplus, variance))
        filled = variances > 0
        sizes, sums, variances = sizes[filled], sums[filled], variances[filled]
        # Pearson's chi-square test of the numbers recorded against those expected.
        beyond_chance = len(sizes) > 1 and special.chdtrc(len(sizes) - 1, sums @ (sums / variances)) < _LEVEL
        # A stratum counts by itself, since a small group's outcomes can be wholly unlike the rest's.
        if beyond_chance and np.abs(sums / sizes).max() > _LEAST_UNEVENNESS * recorded / people:
            return f"outcomes are missing selectively, depending on {name}"
    return ""


def bands(sample: Sample, values: FloatArray) -> IntArray:
    """Fifths of a number, as strata. Blanks have their own."""
    edges = np.unique(sample.quantiles(values, np.arange(1, _BANDS) / _BANDS))
    # Each edge is a stratum too, so that a value which most people share stands apart from both sides.
    codes = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
    return np.where(np.isnan(values), 2 * len(edges) + 1, codes).astype(np.int32)
