"""All that a focal group's decomposition is made from, so that it need not be kept."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from causalfair.arrays import BoolArray, FloatArray, Label, places
from causalfair.effects.engine import Engine
from causalfair.effects.identification import Identification
from causalfair.effects.terms import Decomposition
from causalfair.tables import Groups, Table


@dataclass(frozen=True, eq=False)
class Design:
    table: Table
    groups: Groups
    outcome: FloatArray
    found: Identification
    is_rate: bool
    target: str
    learner: Any
    seed: int

    def pair(self, group: int) -> tuple[Table, BoolArray, FloatArray]:
        """The cells of a group and the reference group with a known outcome, which are focal, and that outcome."""
        cells = places(self.groups.compared(group) & ~np.isnan(self.outcome))
        part = self.table.with_only(self.table[name] for name in (*self.found.baseline, *self.found.descendants[:-1]))
        return part.take(cells), self.groups.codes[cells] == group, self.outcome[cells]

    def decomposition(self, label: Label, part: Table, focal: BoolArray, outcome: FloatArray) -> Decomposition:
        """Of a `pair`. Its models are fitted when first needed, and are the same each time."""
        options: dict[str, Any] = {"target": self.target, "learner": self.learner, "seed": self.seed}
        engine = Engine(part, focal, outcome, self.found.baseline, self.found.descendants[:-1], **options)
        return Decomposition(engine, self.found, label, self.groups.reference_label, self.is_rate)
