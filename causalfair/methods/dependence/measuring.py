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
from causalfair.methods.dependence.aspects import BLANK, CODES, MODIFIED
from causalfair.methods.dependence.conditioning import Conditioning, Correlation
from causalfair.methods.dependence.residuals import TooManyLabelsError
from causalfair.methods.learning.threads import one_thread

# A correlation's interval needs a few residual degrees of freedom, and must speak for more than a sliver of the table.
_FEWEST_PEOPLE = 10
_LEAST_FREEDOM = 5
_LEAST_FREE_SHARE = 0.05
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
        statement = self.statement
        tries = len(self.correlations)  # Bonferroni's correction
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

    def least_size(self, alpha: float) -> float:
        """The largest correlation that is surely there."""
        limits = (found.interval(alpha / len(self.correlations)) for found in self.correlations)
        return max(max(low, -high, 0) for low, high in limits)

    def is_shown(self, alpha: float, least: float = 0.0) -> bool:
        """Whether some correlation is surely not zero, and larger than `least`."""
        return any(
            _is_significant(found, Threshold(alpha / len(self.correlations), least)) for found in self.correlations
        )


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
            incomplete = [name for name in given if table[name].blank.any()]
            blank = np.any([table[name].blank for name in incomplete], axis=0)
            measured = _measure(part.take(~blank) if incomplete else part, given, batch, seed, threshold)
            if incomplete and threshold:
                measured = _with_blanks(part, blank, incomplete, measured, seed, threshold)
            found |= {each.statement: each for each in measured}
    return [found[statement] for statement in statements]


def _measure(
    table: Table, given: Sequence[str], statements: Sequence[Independence], seed: int, threshold: Threshold | None
) -> list[Dependence]:
    people = table.people()
    if people < _FEWEST_PEOPLE:
        return [Dependence(each, lack="too few rows have all the columns held equal") for each in statements]
    try:
        conditioning = Conditioning(table, given, seed)
    except TooManyLabelsError:
        return [Dependence(each, people=people, lack=_TOO_MANY_LABELS) for each in statements]
    found = []
    last_use = {name: each for each in statements for name in (each.x, each.y)}
    for statement in statements:
        found.append(_measure_one(conditioning, statement, threshold))
        conditioning.forget([name for name in (statement.x, statement.y) if last_use[name] == statement])
    return found


def _measure_one(conditioning: Conditioning, statement: Independence, threshold: Threshold | None) -> Dependence:
    table = conditioning.table
    x, y, _ = statement
    people = table.people()
    if conditioning.residualise.freedom < max(_LEAST_FREEDOM, _LEAST_FREE_SHARE * people):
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
        if _is_significant(estimates[index], threshold):
            estimates[index] = found[index].retest()
            if _is_significant(estimates[index], threshold):
                break
    return estimates


def _is_significant(correlation: Estimate, threshold: Threshold) -> bool:
    return correlation.p_value < threshold.alpha and abs(correlation.value) > threshold.least


def _with_blanks(
    table: Table,
    blank: BoolArray,
    incomplete: Sequence[str],
    found: Sequence[Dependence],
    seed: int,
    threshold: Threshold,
) -> list[Dependence]:
    """A blank hides a value and so leaves its paths open, but only as far as they are where the value is known."""
    statements = [each.statement for each in found]
    given = found[0].statement.given
    # The dependence among the rows with a blank, and what ignoring those columns causes among the others.
    hidden = _measure(table.take(blank), given, statements, seed, None)
    ignored = _measure(table.take(~blank), [name for name in given if name not in incomplete], statements, seed, None)
    weight = math.sqrt(table.average(blank))  # turns a correlation among the blanks into one over the whole table

    def exceeds(own: Dependence, explained: Dependence) -> bool:
        if own.lack:
            return False
        if explained.lack:
            return own.is_shown(threshold.alpha, threshold.least / weight)
        own_size = max(abs(each.value) for each in own.correlations)
        explained_size = max(abs(each.value) for each in explained.correlations)
        surely = own.least_size(threshold.alpha) > max(explained.reach(threshold.alpha), explained_size)
        return surely and (own_size - explained_size) * weight > threshold.least

    return [replace(each, among_blanks=exceeds(*pair)) for each, *pair in zip(found, hidden, ignored, strict=True)]
