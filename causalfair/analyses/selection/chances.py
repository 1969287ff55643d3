"""Each person's chance of selection, learnt within their group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalfair.analyses.selection.population import Population
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Linearised
from causalfair.core.protocols import Learner
from causalfair.methods.learning import Model, learn

FEWEST_SELECTED = 10  # in a group; with fewer, no model can tell where its selection is likeliest


@dataclass(frozen=True, eq=False)
class GroupChances:
    """`people` are everyone, and `own` marks the group. Chances run over the group's cells."""

    people: Population
    own: BoolArray
    names: list[str]
    learner: Learner | None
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
        drawn = counts > 0
        part = self.members.table.take(drawn, counts[drawn])
        model = self._learn(Population(part, self.members.selected[drawn], None))
        chances = model.predict([self.members.table[name].values for name in self.names])
        # A cell's chance is the mean over its people, of whom only those that were drawn need a held-out one.
        share_drawn = (counts / self.members.table.counts)[drawn]
        chances[drawn] += share_drawn * (model.held_out() - chances[drawn])
        return self.people.chance(chances)

    def everywhere(self, values: FloatArray) -> FloatArray:
        """The group's values as values of everyone, with 0 for the others."""
        spread = np.zeros(len(self.own))
        spread[self.own] = values
        return spread

    def rate(self) -> Linearised:
        """The chance of selection of the group as a whole."""
        return self.people.rate(self.own)

    @cached_property
    def _model(self) -> Model:
        return self._learn(self.members)

    def _learn(self, people: Population) -> Model:
        columns = [people.table[name] for name in self.names]
        return learn(people.table, columns, people.selected, learner=self.learner, seed=self.seed)
