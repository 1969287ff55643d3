"""What can be asked of a decomposition once it is made."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.analyses.effects import plots
from causalfair.analyses.effects.design import Design
from causalfair.analyses.effects.strata import DirectPieces
from causalfair.analyses.effects.terms import Decomposition
from causalfair.core import plotting
from causalfair.core.errors import NotIdentifiedError, check_choice
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Unit
from causalfair.core.protocols import Label
from causalfair.core.results import Result, estimate_fields
from causalfair.methods.paths.identification import Identification
from causalfair.methods.paths.labels import Labels
from causalfair.methods.sensitivity import SensitivityInputs, benchmark_cells, sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN_PATHS = 200


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PathEffects(Result):
    """A gap, split along the paths of a graph."""

    _found: Identification
    _labels: Labels | None
    _design: Design
    _decomposed: Sequence[int]
    _last: Decomposition | None  # the others are made again on request, since each is as large as its two groups
    _estimates: Sequence[Estimate]

    def headline(self) -> pd.DataFrame:
        return self._table[~self._table["term"].str.endswith("_percent")].reset_index(drop=True)

    def plot(self, ax: "Axes | None" = None, group: Label = None) -> "Axes":
        """A waterfall from the parts to the observed gap, for one focal group: by default the first."""
        groups = list(dict.fromkeys(self._table["group"]))
        check_choice("group", group, [None, *groups])
        own = [label == (groups[0] if group is None else group) for label in self._table["group"]]
        return plots.waterfall(self._table[own], self.settings["is_rate"], ax)

    def plot_graph(self, ax: "Axes | None" = None) -> "Axes":
        """The graph, with its unfair and fair paths, or else its direct and indirect ones."""
        found, labels = self._found, self._labels
        paths = list(islice(found.graph.directed_paths(found.protected, found.outcome), _MOST_DRAWN_PATHS))
        first = [len(path.nodes) == 2 if labels is None else labels.is_unfair(path.nodes) for path in paths]
        names = ("direct path", "indirect paths") if labels is None else ("unfair paths", "fair paths")
        chosen = {
            name: [path for path, own in zip(paths, first, strict=True) if own == side]
            for name, side in zip(names, (True, False), strict=True)
        }
        return found.graph.plot(ax, found.protected, {name: paths for name, paths in chosen.items() if paths})

    def figures(self) -> dict[str, Callable[["Axes"], "Axes"]]:
        return {"The graph and its paths": self.plot_graph, "How the parts add up to the observed gap": self.plot}

    def by(self, column: str) -> Result:
        """The direct effect within each value of a mediator or a baseline covariate; many numbers form five bands."""
        findings, rows, design = Findings(self.settings["alpha"]), list[Estimate](), self._design
        for group, pieces in self._direct_pieces():
            check_choice("column", column, pieces.part.engine.names)
            rows += design.with_blanks(list(pieces.by(column)), group)
        for group in set(design.groups.focal) - set(self._decomposed):
            label, reason = design.groups.labels[group], design.why_undefined(group)
            rows.append(Estimate.undefined(f"direct where {column} is anything", label, reason, stratum="anything"))
        findings.judge_gaps(
            "direct_effect",
            rows,
            tolerance=self.settings["tolerance"],
            reference=self.settings["reference"],
            rate=self.settings["is_rate"],
            describe=lambda gap: (
                f"by the direct path, where {column} is {gap.extra['stratum']}, {self.settings['quantity']}",
                self.settings["favourable"],
            ),
        )
        return Strata(
            analysis="path_effects_by",
            title=f"Direct effect by {column}",
            **estimate_fields((row.in_unit(Unit.of_gap(self.settings["is_rate"])) for row in rows), findings.alpha),
            **findings.fields(),
            assumptions=self.assumptions,
            rows=self.rows,
            settings={**self.settings, "by": column},
        )

    def sensitivity(self) -> Result:
        """How strong a hidden cause of the mediators and the outcome would have to be to explain `direct` away."""
        hidden = "a hidden cause of the mediators and the outcome"
        return sensitivity(self._sensitivity_inputs(), alpha=self.settings["alpha"], hidden=hidden, rows=self.rows)

    def _sensitivity_inputs(self) -> Iterator[SensitivityInputs]:
        gaps = {gap.group: gap for gap in self._estimates if gap.term == "direct"}
        for _, pieces in self._direct_pieces():
            engine, table = pieces.part.engine, pieces.part.engine.table
            representer = pieces.focal_weights - pieces.reference_weights
            scale = math.sqrt(table.average(pieces.residuals**2) * table.average(representer**2))
            some = benchmark_cells(np.ones(len(table), dtype=bool))
            yield SensitivityInputs(
                gaps[pieces.part.label], scale, table, engine.names, engine.outcome, some, engine.focal[some]
            )

    def _direct_pieces(self) -> Iterator[tuple[int, DirectPieces]]:
        found = self._found
        if found.outcome not in found.children or self._last is None:
            raise NotIdentifiedError(
                f"This needs an estimated direct effect: an edge {found.protected} -> {found.outcome}, enough known "
                "outcomes, and the default method."
            )
        for group in self._decomposed[:-1]:
            yield group, DirectPieces.of(self._design.decomposition(group))
        yield self._decomposed[-1], DirectPieces.of(self._last)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Strata(Result):
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        ax = plotting.forest(
            self._table.assign(term=self._table["term"].str.removeprefix("direct where ")).head(30), ax
        )
        plotting.gap_axis(ax, self.settings["is_rate"], "Direct effect")
        return ax
