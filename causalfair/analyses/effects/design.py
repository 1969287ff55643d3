"""All that a focal group's decomposition is made from, so that it need not be kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causalfair.analyses.effects.terms import Decomposition
from causalfair.core.arrays import BoolArray, FloatArray, places
from causalfair.core.inference import Estimate
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.means import why_no_mean
from causalfair.core.protocols import Learner, Target
from causalfair.core.wording import joined
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.paths.engine import Engine
from causalfair.methods.paths.identification import Identification

_PLAUSIBLE_DEVIATIONS = 2  # of the outcome: how large an effect people who are never seen might have


@dataclass(frozen=True, eq=False)
class Design:
    """`selective` says why the known outcomes cannot stand for the rest, and is empty if they can.

    `unrepresented` is each group's share for whom no weighted row stands, and `refusals` say where that is too many.
    """

    table: Table
    groups: Groups
    outcome: FloatArray
    found: Identification
    is_rate: bool
    target: Target
    learner: Learner | None
    seed: int
    selective: str
    unrepresented: Mapping[int, float]
    refusals: Mapping[int, str]

    def pair(self, group: int) -> tuple[Table, BoolArray, FloatArray]:
        """The cells of a group and the reference group with a known outcome, which are focal, and that outcome."""
        cells = places(self.groups.compared(group) & ~np.isnan(self.outcome))
        part = self.table.with_only(self.table[name] for name in (*self.found.baseline, *self.found.descendants[:-1]))
        return part.take(cells), self.groups.codes[cells] == group, self.outcome[cells]

    def engine(self, group: int, mediators: Sequence[str]) -> Engine:
        baseline = self.found.baseline
        return Engine(*self.pair(group), baseline, mediators, target=self.target, learner=self.learner, seed=self.seed)

    def decomposition(self, group: int) -> Decomposition:
        """Its models are fitted when first needed, and are the same each time."""
        found, groups = self.found, self.groups
        engine = self.engine(group, found.descendants[:-1])
        return Decomposition(
            engine, found, found.assignment, groups.labels[group], groups.reference_label, self.is_rate
        )

    def why_undefined(self, group: int) -> str:
        """Why a group has no terms at all; empty if it may have some."""
        known = ~np.isnan(self.outcome)
        people = [self.table.people(known & (self.groups.codes == side)) for side in (group, self.groups.reference)]
        if reason := self.selective or self.refusals.get(group):
            return reason
        # A rate has an interval at any size.
        return "" if self.is_rate and all(people) else why_no_mean(*people)

    def with_blanks(self, estimates: list[Estimate], group: int) -> list[Estimate]:
        """The estimates with the leeway that blank outcomes, and people for whom no row stands, give them."""
        sides = self.groups.codes, (group, self.groups.reference)
        blanks = allow_for_blanks(Estimate("", None, 0.0), self.table, self.outcome, *sides, is_rate=self.is_rate)
        if share := max(self.unrepresented.get(side, 0.0) for side in sides[1]):
            # Nothing is known of the effect on them.
            reach = 1.0 if self.is_rate else _PLAUSIBLE_DEVIATIONS * self.table.spread(self.outcome)
            blanks = blanks.with_leeway(share * reach, "the people who are hardly ever selected")
        return [each.with_leeway(blanks.leeway, joined(blanks.left_out)) for each in estimates]
