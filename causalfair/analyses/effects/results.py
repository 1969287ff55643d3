"""What can be asked of a decomposition once it is made."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalfair.analyses.effects import plots
from causalfair.analyses.effects.design import Design
from causalfair.analyses.effects.plan import Plan
from causalfair.analyses.effects.ratios import SUFFIXES
from causalfair.analyses.effects.strata import DirectPieces
from causalfair.analyses.effects.terms import AMONG_SELECTED, GAPS, MEANS, Decomposition
from causalfair.core import plotting
from causalfair.core.errors import NotIdentifiedError, check_choice
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Unit
from causalfair.core.protocols import Label
from causalfair.core.public import public
from causalfair.core.results import Result, estimate_fields
from causalfair.methods.sensitivity import SensitivityInputs, benchmark_cells, sensitivity

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN_PATHS = 200
_OTHER_SCALES = {gap + scale for gap in GAPS for scale in ("_percent", *SUFFIXES)}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class PathEffects(Result):
    """A gap, split along the paths of a graph."""

    _plan: Plan
    _design: Design  # of the direct effect
    _decomposed: Sequence[int]
    _last: Decomposition | None  # the others are made again on request, since each is as large as its two groups
    _estimates: Sequence[Estimate]

    def headline(self) -> pd.DataFrame:
        """The gaps themselves, without their means, ratios and percentages."""
        terms = self._table["term"]
        shown = ~terms.isin([*MEANS, *_OTHER_SCALES])
        if self._plan.among_selected:
            # The population's terms are all lost for one reason, which `total` gives.
            shown &= self._table["estimate"].notna() | (terms == "total") | terms.str.endswith(AMONG_SELECTED)
        return self._table[shown].reset_index(drop=True)

    def _columns_to_name(self) -> dict[str, list[str]]:
        sizes = self._table["estimate"].abs().fillna(0).groupby(self._table["term"]).max()
        mediators = sorted(self._plan.found.descendants[:-1], key=lambda name: -sizes.get(f"via_{name}", 0))
        return {"mediators": mediators or ["other columns"]}

    @public
    def plot(self, ax: Axes | None = None, group: Label = None) -> Axes:
        """Draw the parts, each with its own interval, above the observed gap that they add up to.

        Parameters
        ----------
        ax
            The axes to draw on, by default new ones.
        group
            The focal group, by default the first.

        Returns
        -------
        Axes
        """
        rows = self.headline()
        groups = list(dict.fromkeys(rows["group"]))
        check_choice("group", group, [None, *groups])
        chosen = groups[0] if group is None else group
        return plots.waterfall(rows[[label == chosen for label in rows["group"]]], self.settings["is_rate"], ax)

    def plot_graph(self, ax: Axes | None = None) -> Axes:
        """The graph, with its unfair and fair paths, or else its direct and indirect ones."""
        found, labels = self._plan.found, self._plan.labels
        paths = list(islice(found.graph.directed_paths(found.protected, found.outcome), _MOST_DRAWN_PATHS))
        first = [len(path.nodes) == 2 if labels is None else labels.is_unfair(path.nodes) for path in paths]
        names = ("direct path", "indirect paths") if labels is None else ("unfair paths", "fair paths")
        chosen = {
            name: [path for path, own in zip(paths, first, strict=True) if own == side]
            for name, side in zip(names, (True, False), strict=True)
        }
        return found.graph.plot(ax, found.protected, {name: paths for name, paths in chosen.items() if paths})

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        """The graph and the waterfall, by their captions in a report."""
        caption = "How the parts add up to the observed gap"
        if self._plan.among_selected:
            caption = "The effects for the people in the data"
        return {"The graph and its paths": self.plot_graph, caption: self.plot}

    @public
    def by(self, column: str) -> Result:
        """Estimate the direct effect within each value of a column.

        Parameters
        ----------
        column
            A mediator or a baseline covariate. A number with many values is cut into five bands.

        Returns
        -------
        Result
            A row for each value, and the verdict `direct_effect`, which holds jointly over them.
        """
        findings = Findings(self.settings["alpha"])
        design = self._design
        rows: list[Estimate] = []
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
        version = self._plan.direct_term
        gaps = {gap.group: replace(gap, term="direct") for gap in self._estimates if gap.term == version}
        for _, pieces in self._direct_pieces():
            engine, table = pieces.part.engine, pieces.part.engine.table
            # A hidden cause's bias scales with the residuals and the Riesz representer (Chernozhukov et al. 2022).
            representer = pieces.focal_weights - pieces.reference_weights
            scale = math.sqrt(table.average(pieces.residuals**2) * table.average(representer**2))
            some = benchmark_cells(np.ones(len(table), dtype=bool))
            yield SensitivityInputs(
                gaps[pieces.part.label], scale, table, engine.names, engine.outcome, some, engine.focal[some]
            )

    def _direct_pieces(self) -> Iterator[tuple[int, DirectPieces]]:
        found = self._plan.found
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
    """The direct effect within each value of a column."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw each value's effect with its interval."""
        ax = plotting.forest(
            self._table.assign(term=self._table["term"].str.removeprefix("direct where ")).head(30), ax
        )
        plotting.gap_axis(ax, self.settings["is_rate"], "Direct effect")
        return ax
