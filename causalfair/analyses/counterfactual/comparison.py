"""The terms of a counterfactual audit, one focal group at a time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalfair.analyses.counterfactual.fitting import FittedModel
from causalfair.analyses.counterfactual.intervals import assumed_term, disagree, down_to_zero, signed_term, size_term
from causalfair.analyses.counterfactual.options import FitOptions
from causalfair.analyses.counterfactual.shifts import Shift, World, measure_shifts
from causalfair.analyses.counterfactual.swaps import Swaps
from causalfair.analyses.counterfactual.totals import TotalEffect, with_omitted_arrows
from causalfair.core.inference import Estimate
from causalfair.core.inference.means import why_no_mean
from causalfair.core.protocols import Label, Target
from causalfair.inputs.graph import CausalGraph
from causalfair.inputs.predictors import Predictions, Predictor

MOST_AFFECTED = 1_000
SIZES = (("mean_abs_shift", math.inf), ("flip_rate", 1.0))
"""The terms for the size of a change in the score and in the decision, each with its largest value."""
_NO_DECISIONS = "the model gives scores; pass threshold= for decisions"


@dataclass(frozen=True, eq=False)
class Comparison:
    """One focal group against the reference group. `checks` has a row for each shift that met its total effect."""

    estimates: list[Estimate]
    affected: pd.DataFrame | None = None
    checks: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class SwapAudit:
    """What the comparisons share. `graph` describes the rows, and `answers` are the model's for all the `people`."""

    predictor: Predictor
    people: Swaps
    answers: Predictions
    world: World
    graph: CausalGraph
    read: Sequence[str]
    resolving: Sequence[str]
    target: Target
    options: FitOptions
    alpha: float
    tolerance: float
    refuted: Mapping[int, str]
    """The focal groups for which the data refute the coupling, and why."""

    @property
    def sources(self) -> Sequence[str]:
        return self.people.groups.columns

    @property
    def by_graph(self) -> bool:
        """Whether the graph alone says that nothing the model reads would change."""
        return not self.world.moved and not set(self.read) & set(self.sources)

    @cached_property
    def total_effect(self) -> TotalEffect | None:
        return self._identify(self.graph) if self.world.moved else None

    def compare(self, group: int) -> Comparison:
        """Swap one focal group with the reference group."""
        label = self.people.groups.labels[group]
        swaps, entries = self.people.described(group, self.target)
        before = self.answers.take(entries)
        if self.by_graph:
            return Comparison(self._assumed(group, label), _most_affected(swaps, label, before, before))
        if self.world.is_fitted and (reason := self._too_small(group)):
            return Comparison([Estimate.undefined(term, label, reason) for term in ("mean_shift", *dict(SIZES))])
        shifts, after = measure_shifts(swaps, before, self.predictor, self.world)
        affected = _most_affected(swaps, label, before, after)
        del after
        totals = self._totals(self.total_effect, group) if self.total_effect else []
        checks = [_check_row(label, *row) for row in zip(("score", "decision"), shifts, totals, strict=False)]
        # Declared mechanisms have no error of their own, and stand until the data refute them.
        if not self.world.is_fitted and all(row["agree"] for row in checks):
            totals = []
        estimates = self._measured(swaps, label, shifts, totals)
        would_accuse = estimates[-1].interval(self.alpha)[0] > self.tolerance
        if would_accuse and group in self.refuted and not self._is_proven(group, totals):
            estimates[1:] = map(down_to_zero, estimates[1:])  # the sizes, which rest on the coupling
        # The last estimate decides. Its pass must also allow for the arrows that the graph omits.
        deciding = estimates[-1]
        if (high := deciding.interval(self.alpha)[1]) <= self.tolerance and (omitted := self._omitted(group)):
            reach = assumed_term("", label, omitted[-1], (0, math.inf)).interval(self.alpha)[1]
            estimates[-1] = deciding.with_leeway(reach - high, "the arrows that the graph omits")
        return Comparison(_completed(estimates, label), affected, checks)

    def if_fitted_on_selected(self, structure: FittedModel, group: int) -> Estimate:
        """The mean shift by mechanisms that were fitted to the selected rows alone."""
        label = self.people.groups.labels[group]
        swaps, entries = self.people.described(group, self.target)
        world = replace(self.world, structure=structure)
        shifts, _ = measure_shifts(swaps, self.answers.take(entries), self.predictor, world)
        return signed_term("mean_shift_if_fitted_on_selected", label, shifts[0], None)

    def _measured(
        self, swaps: Swaps, label: Label, shifts: Sequence[Shift], totals: Sequence[Estimate]
    ) -> list[Estimate]:
        """The mean shift, and the mean size of the change in each output."""
        table = swaps.table
        codes = swaps.groups.codes
        checked: Sequence[Estimate | None] = totals or [None] * len(shifts)
        # Two further flips keep the interval wide where none was seen. Fitted flips rest on the smaller group.
        sizes = [table.effective_size(codes == group) for group in (swaps.group, swaps.groups.reference)]
        described = {"all": sum(sizes), "focal": sizes[0], "reference": sizes[1]}[self.target]
        floors = 0.0, math.sqrt(2) / (min(sizes) if self.world.is_fitted else described)
        # Nothing says which of several unordered labels a person would have had, so no one choice may accuse.
        unordered = self.world.is_fitted and any(table[node].kind == "categorical" for node in self.world.moved)
        estimates = [signed_term("mean_shift", label, shifts[0], checked[0])]
        for (term, most), shift, total, floor in zip(SIZES, shifts, checked, floors, strict=False):
            estimates.append(
                size_term(term, label, shift, total, most=most, floor=floor, alpha=self.alpha, any_coupling=unordered)
            )
        objection = totals[-1].objection if totals and self.world.is_fitted else ""
        people = table.people(swaps.groups.compared(swaps.group))
        return [replace(each, objection=objection, note=objection, people=people) for each in estimates]

    def _is_proven(self, group: int, totals: Sequence[Estimate]) -> bool:
        """Whether the total effect alone puts the deciding size past the tolerance, and so under any coupling."""
        # The mechanisms take selected rows for the population, so their check may do the same.
        if not totals and (effect := self._identify(self.graph.without_selection())):
            totals = self._totals(effect, group)
        if not totals or totals[-1].objection:
            return False
        low, high = totals[-1].interval(self.alpha / len(self.people.groups.focal))
        return max(low, -high) > self.tolerance

    def _assumed(self, group: int, label: Label) -> list[Estimate]:
        """The zeros that the graph assumes."""
        omitted: Sequence[Estimate | None] = self._omitted(group) or [None] * len(self.answers.outputs)
        estimates = [assumed_term("mean_shift", label, omitted[0], (-math.inf, math.inf))]
        estimates += [
            assumed_term(term, label, own, (0, most)) for (term, most), own in zip(SIZES, omitted, strict=False)
        ]
        people = self.people.table.people(self.people.groups.compared(group))
        return _completed([replace(each, people=people) for each in estimates], label)

    def _omitted(self, group: int) -> list[Estimate]:
        """The effect on each output if the group also caused the inputs that the graph says it does not."""
        graph = with_omitted_arrows(
            self.graph, self.sources, self.resolving, self.read, testable_only=not self.by_graph
        )
        if graph is None:
            return []
        if reason := self._too_small(group):
            return [Estimate.undefined("", None, reason)] * len(self.answers.outputs)
        if effect := self._identify(graph):
            return self._totals(effect, group)
        # An input that also causes a resolving node recants, and then only mechanisms can tell its paths apart.
        world = World.of(FittedModel(self.people.table, graph, self.options), self.sources, self.resolving, self.read)
        swaps, entries = self.people.described(group, self.target)
        shifts, _ = measure_shifts(swaps, self.answers.take(entries), self.predictor, world)
        return [signed_term("", None, shift, None) for shift in shifts]

    def _identify(self, graph: CausalGraph) -> TotalEffect | None:
        return TotalEffect.identify(graph, self.sources, self.resolving, self.read, self.options.learner)

    def _totals(self, effect: TotalEffect, group: int) -> list[Estimate]:
        """The effect on each output, without mechanisms."""
        if self._too_small(group):
            return []
        pair, entries = self.people.described(group, "all")
        outputs = self.answers.take(entries).outputs
        totals = [effect.estimate(pair, outputs[0], self.target)]
        for decisions in outputs[1:]:
            same = np.array_equal(decisions, outputs[0])
            totals.append(totals[0] if same else effect.estimate(pair, decisions, self.target))
        return totals

    def _too_small(self, group: int) -> str:
        table, groups = self.people.table, self.people.groups
        return why_no_mean(table.people(groups.codes == group), table.people(groups.codes == groups.reference))


def _completed(estimates: list[Estimate], label: Label) -> list[Estimate]:
    if estimates[-1].term == "flip_rate":
        return estimates
    return [*estimates, Estimate.undefined("flip_rate", label, _NO_DECISIONS)]


def _check_row(label: Label, output: str, shift: Shift, total: Estimate) -> dict[str, Any]:
    figures = {"mean_shift": shift.signed.value, "total_effect": total.value, "std_error": total.std_error}
    return {"group": label, "of": output, **figures, "agree": not disagree(shift, total)}


def _most_affected(swaps: Swaps, label: Label, before: Predictions, after: Predictions) -> pd.DataFrame:
    sizes = -np.abs(after.scores - before.scores)
    top = np.argpartition(sizes, min(MOST_AFFECTED, len(sizes) - 1))[:MOST_AFFECTED]
    columns: dict[str, np.ndarray] = {
        "row": swaps.row[top],
        "score": before.scores[top],
        "score_if_swapped": after.scores[top],
        "shift": after.scores[top] - before.scores[top],
    }
    if before.decisions is not None and after.decisions is not None:
        columns["flips"] = before.decisions[top] != after.decisions[top]
    return pd.DataFrame({"group": pd.Series([label] * len(top), dtype=object), **columns}).drop_duplicates("row")
