"""Each person's chance of selection, learnt within their group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalfair.analyses.selection.population import Population
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Linearised
from causalfair.methods.learning import Model, learn

FEWEST_SELECTED = 10


@dataclass(frozen=True, eq=False)
class GroupChances:
    """`people` are everyone, and `own` marks the group. Chances run over the group's cells."""

    people: Population
    own: BoolArray
    names: list[str]
    learner: Any
    seed: int

    @cached_property
    def members(self) -> Population:
        table = self.people.table
        return self.people.take(self.own, table.with_only(table[name] for name in self.names))

    @property
    def selected(self) -> int:
        return self.members.table.people(self.members.selected)

    @cached_property
    def held_out(self) -> FloatArray:
        """By models that have not seen the person, or their cluster."""
        return self.people.chance(self._model.held_out())

    @cached_property
    def fitted(self) -> FloatArray:
        """By the model of the whole group."""
        return self.people.chance(self._model.predict([self.members.table[name].values for name in self.names]))

    def fitted_on(self, counts: FloatArray) -> FloatArray:
        """By a model of only so many people of each cell, who are held out from it."""
        part = self.members.table.take(counts > 0, counts[counts > 0])
        model = self._learn(Population(part, self.members.selected[counts > 0], None))
        chances = model.predict([self.members.table[name].values for name in self.names])
        seen = (counts / self.members.table.counts)[counts > 0]
        chances[counts > 0] += seen * (model.held_out() - chances[counts > 0])
        return self.people.chance(chances)

    def everywhere(self, values: FloatArray) -> FloatArray:
        """The group's values as values of everyone, with 0 for the others."""
        spread = np.zeros(len(self.own))
        spread[self.own] = values
        return spread

    def rate(self) -> Linearised:
        return self.people.rate(self.own)

    @cached_property
    def _model(self) -> Model:
        return self._learn(self.members)

    def _learn(self, people: Population) -> Model:
        columns = [people.table[name] for name in self.names]
        return learn(people.table, columns, people.selected, learner=self.learner, seed=self.seed)
