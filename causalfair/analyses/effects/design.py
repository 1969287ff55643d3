"""All that a focal group's decomposition is made from, so that it need not be kept."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from causalfair.analyses.effects.terms import Contrast, Decomposition
from causalfair.core.arrays import BoolArray, FloatArray, places
from causalfair.core.inference import Estimate
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.means import why_no_mean
from causalfair.core.protocols import Label, Learner, Target
from causalfair.core.wording import joined
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.paths.engine import Engine
from causalfair.methods.paths.identification import Identification


@dataclass(frozen=True, eq=False)
class Design:
    """`selective` says why the known outcomes cannot stand for the rest, and is empty if they can."""

    table: Table
    groups: Groups
    outcome: FloatArray
    found: Identification
    is_rate: bool
    target: Target
    learner: Learner | None
    seed: int
    selective: str

    def pair(self, group: int) -> tuple[Table, BoolArray, FloatArray]:
        """The cells of a group and the reference group with a known outcome, which are focal, and that outcome."""
        cells = places(self.groups.compared(group) & ~np.isnan(self.outcome))
        part = self.table.with_only(self.table[name] for name in (*self.found.baseline, *self.found.descendants[:-1]))
        return part.take(cells), self.groups.codes[cells] == group, self.outcome[cells]

    def decomposition(self, group: int) -> Decomposition:
        """Its models are fitted when first needed, and are the same each time."""
        columns = self.found.baseline, self.found.descendants[:-1]
        engine = Engine(*self.pair(group), *columns, target=self.target, learner=self.learner, seed=self.seed)
        return Decomposition(engine, self.found, self.groups.labels[group], self.groups.reference_label, self.is_rate)

    def why_undefined(self, group: int) -> str:
        """Why a group has no terms at all; empty if it may have some."""
        known = ~np.isnan(self.outcome)
        people = [self.table.people(known & (self.groups.codes == side)) for side in (group, self.groups.reference)]
        if self.selective:
            return self.selective
        # A rate has an interval at any size.
        return "" if self.is_rate and all(people) else why_no_mean(*people)

    def estimates(self, group: int, terms: Mapping[str, Contrast]) -> tuple[list[Estimate], Decomposition | None]:
        """A group's terms, with the decomposition if there is one."""
        if reason := self.why_undefined(group):
            return undefined_terms(terms, self.groups.labels[group], reason), None
        decomposition = self.decomposition(group)
        return self.with_blanks(decomposition.estimates(terms), group), decomposition

    def with_blanks(self, estimates: list[Estimate], group: int) -> list[Estimate]:
        """The estimates with the leeway that blank outcomes give them."""
        sides = self.groups.codes, (group, self.groups.reference)
        blanks = allow_for_blanks(Estimate("", None, 0.0), self.table, self.outcome, *sides, is_rate=self.is_rate)
        return [each.with_leeway(blanks.leeway, joined(blanks.left_out)) for each in estimates]


def undefined_terms(terms: Iterable[str], label: Label, reason: str) -> list[Estimate]:
    return [Estimate.undefined(name, label, reason) for name in dict.fromkeys(["observed_gap", "spurious", *terms])]
