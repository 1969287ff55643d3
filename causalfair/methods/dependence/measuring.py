"""How far the two columns of each statement depend on each other, given the others."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalfair.core.arrays import BoolArray
from causalfair.core.inference import Estimate
from causalfair.core.progress import track
from causalfair.inputs.graph import Independence
from causalfair.inputs.tables import Table
from causalfair.methods.dependence.conditioning import BLANK, CODES, MODIFIED, Conditioning, Correlation
from causalfair.methods.dependence.residuals import TooManyLabelsError
from causalfair.methods.learning.threads import one_thread

_FEWEST_FREE = 10
_TOO_MANY_LABELS = "its columns have too many labels between them"


@dataclass(frozen=True)
class Threshold:
    """A dependence counts against a graph when its p-value is under `alpha` and its size over `least`."""

    alpha: float
    least: float = 0.0


@dataclass(frozen=True)
class Dependence:
    """Partial correlations between the aspects of two columns. Independence makes them all zero.

    `gain` turns a correlation into a standardised coefficient of x on y. `among_blanks` says that the rows with a
    blank in a column held equal show more dependence than that column could explain.
    """

    statement: Independence
    correlations: Sequence[Estimate] = ()
    aspects: Sequence[tuple[str, str]] = ()
    people: int = 0
    gain: float = 1.0
    lack: str = ""  # why it cannot be tested
    among_blanks: bool = False

    @property
    def strongest(self) -> Estimate:
        """The correlation that is most surely not zero."""
        return self.correlations[self._strongest]

    @property
    def blank_of(self) -> list[str]:
        """The columns of which the strongest correlation is about being blank."""
        return [
            name for name, own in zip(self.statement[:2], self.aspects[self._strongest], strict=True) if own == BLANK
        ]

    @property
    def _strongest(self) -> int:
        keys = [(np.nan_to_num(found.p_value, nan=1.0), -abs(found.value)) for found in self.correlations]
        return keys.index(min(keys))

    def estimate(self, term: str) -> Estimate:
        """The strongest correlation, with an interval and a p-value that allow for its having been picked."""
        statement, tries = self.statement, len(self.correlations)
        extra = {"x": statement.x, "y": statement.y, "given": statement.given, "count": self.people}
        if self.lack:
            return Estimate.undefined(term, None, self.lack, **extra)
        best = self.strongest
        p_value = float(np.minimum(best.p_value * tries, 1))
        return replace(best, term=term, limits=lambda alpha: best.interval(alpha / tries), test=p_value, extra=extra)

    def reach(self, alpha: float) -> float:
        """The largest correlation that is still possible. Numbers are bounded as they are, not as codes or modified."""
        pairs = zip(self.correlations, self.aspects, strict=True)
        kept = [found for found, aspects in pairs if not {CODES, MODIFIED} & set(aspects)]
        return max(max(-low, high) for low, high in (found.interval(alpha / len(kept)) for found in kept))

    def floor(self, alpha: float) -> float:
        """The largest correlation that is surely there."""
        limits = (found.interval(alpha / len(self.correlations)) for found in self.correlations)
        return max(max(low, -high, 0) for low, high in limits)

    def is_shown(self, alpha: float, least: float = 0.0) -> bool:
        """Whether some correlation is surely not zero, and larger than `least`."""
        return any(_counts(found, Threshold(alpha / len(self.correlations), least)) for found in self.correlations)


def measure_dependence(
    table: Table, statements: Sequence[Independence], *, seed: int, threshold: Threshold | None = None
) -> list[Dependence]:
    """Measure each statement on the rows that have all the columns held equal. A blank in x or y is a value.

    With a `threshold`, a dependence that passes it is measured again after flexible models, since it may be what
    the fast regression left over; and the other rows are searched for dependence too.
    """
    batches = defaultdict(list)
    for statement in statements:
        batches[statement.given].append(statement)
    found: dict[Independence, Dependence] = {}
    with one_thread():
        for given, batch in track(batches.items(), "Testing statements", len(batches)):
            names = dict.fromkeys(name for statement in batch for name in (statement.x, statement.y, *given))
            part = table.with_only(table[name] for name in names)
            gappy = [name for name in given if table[name].blank.any()]
            blank = np.any([table[name].blank for name in gappy], axis=0)
            measured = _measure(part.take(~blank) if gappy else part, given, batch, seed, threshold)
            if gappy and threshold:
                measured = _with_blanks(part, blank, gappy, measured, seed, threshold)
            found |= {each.statement: each for each in measured}
    return [found[statement] for statement in statements]


def _measure(
    table: Table, given: Sequence[str], statements: Sequence[Independence], seed: int, threshold: Threshold | None
) -> list[Dependence]:
    people = table.people()
    if people < _FEWEST_FREE:
        return [Dependence(each, lack="too few rows have all the columns held equal") for each in statements]
    try:
        conditioning = Conditioning(table, given, seed)
    except TooManyLabelsError:
        return [Dependence(each, people=people, lack=_TOO_MANY_LABELS) for each in statements]
    found, last_use = [], {name: each for each in statements for name in (each.x, each.y)}
    for statement in statements:
        found.append(_measure_one(conditioning, statement, threshold))
        conditioning.forget([name for name in (statement.x, statement.y) if last_use[name] == statement])
    return found


def _measure_one(conditioning: Conditioning, statement: Independence, threshold: Threshold | None) -> Dependence:
    table, (x, y, _) = conditioning.table, statement
    people = table.people()
    if conditioning.residualise.freedom < max(_FEWEST_FREE / 2, 0.05 * people):
        return Dependence(statement, people=people, lack="almost no two rows share the values held equal")
    for name in (x, y):
        if table[name].blank.all() or np.ptp(table[name].values) == 0:
            return Dependence(statement, people=people, lack=f"{name} has only one value")
    try:
        found = conditioning.correlations(x, y)
    except TooManyLabelsError:
        return Dependence(statement, people=people, lack=_TOO_MANY_LABELS)
    estimates = [each.estimate for each in found]
    if all(each.note for each in estimates) and conditioning.residualise.fixes_clusters():
        return Dependence(statement, people=people, lack="almost no two clusters share the values held equal")
    if threshold and not conditioning.residualise.exact:
        estimates = _retested(found, replace(threshold, alpha=threshold.alpha / len(found)))
    return Dependence(statement, estimates, [each.aspects for each in found], people, conditioning.gain(x, y))


def _retested(found: Sequence[Correlation], threshold: Threshold) -> list[Estimate]:
    """Retest, strongest first, until one correlation stands."""
    estimates = [each.estimate for each in found]
    for index in sorted(range(len(found)), key=lambda index: -abs(estimates[index].value)):
        if _counts(estimates[index], threshold):
            estimates[index] = found[index].retest()
            if _counts(estimates[index], threshold):
                break
    return estimates


def _counts(correlation: Estimate, threshold: Threshold) -> bool:
    return correlation.p_value < threshold.alpha and abs(correlation.value) > threshold.least


def _with_blanks(
    table: Table, blank: BoolArray, gappy: Sequence[str], found: Sequence[Dependence], seed: int, threshold: Threshold
) -> list[Dependence]:
    """A blank hides a value and so leaves its paths open, but only as far as they are where the value is known."""
    statements, given = [each.statement for each in found], found[0].statement.given
    hidden = _measure(table.take(blank), given, statements, seed, None)
    ignored = _measure(table.take(~blank), [name for name in given if name not in gappy], statements, seed, None)
    weight = math.sqrt(table.average(blank))

    def exceeds(own: Dependence, explained: Dependence) -> bool:
        if own.lack:
            return False
        if explained.lack:
            return own.is_shown(threshold.alpha, threshold.least / weight)
        sizes = [max(abs(each.value) for each in side.correlations) for side in (own, explained)]
        surely = own.floor(threshold.alpha) > max(explained.reach(threshold.alpha), sizes[1])
        return surely and (sizes[0] - sizes[1]) * weight > threshold.least

    return [replace(each, among_blanks=exceeds(*pair)) for each, *pair in zip(found, hidden, ignored, strict=True)]
