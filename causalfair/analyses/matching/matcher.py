"""A match, and the gap in any column among the matched."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.analyses.matching.gathering import Gathered
from causalfair.analyses.matching.pairs import Source
from causalfair.analyses.matching.results import MatchedGaps, MatchedResult, account
from causalfair.core.arrays import FloatArray
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, check_flag, mean_gaps
from causalfair.core.inference.blanks import allow_for_blanks
from causalfair.core.inference.confusion import Confusion
from causalfair.core.protocols import (
    Positive,
    Scale,
    TableLike,
)
from causalfair.core.public import public
from causalfair.core.results import estimate_fields
from causalfair.core.wording import quantity_of
from causalfair.inputs.tables import Table, TableOptions, check_roles, find_groups, load_table
from causalfair.inputs.tables.roles import audited_values
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import design
from causalfair.methods.matched_means.estimation import MatchedSample
from causalfair.methods.matched_means.gaps import as_raw, mean_terms, percent_term, sensitivity_inputs
from causalfair.methods.matched_means.options import Rules
from causalfair.methods.matched_means.usage import Usage, match_weights
from causalfair.methods.scales import Scaled, before_and_after

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Matching(MatchedResult):
    """A match, made without looking at any outcome. `tidy()` gives its sizes; `effect()` gives a gap."""

    _rules: Rules
    _groups: Mapping[str, Any]
    _table_options: TableOptions

    def plot(self, ax: Axes | None = None) -> Axes:
        """The balance of the covariates, as `plot_balance` draws it."""
        return self.plot_balance(ax)

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        return {"How alike matching made the groups": self.plot_balance}

    @public
    def effect(
        self,
        column: str,
        bias_correction: bool = True,
        *,
        scale: Scale = "linear",
        positive: Positive = None,
        threshold: float | None = None,
        favourable: bool = True,
        alpha: float | None = None,
        tolerance: float | None = None,
    ) -> MatchedGaps:
        """The mean of a binary or numeric column among the focal group, minus that among their matches.

        The bias correction removes what the remaining differences in covariates predict, by cross-fitted models.
        Rows with a blank `column` are excluded, and the others matched anew.

        Parameters
        ----------
        column
            The column whose gap is wanted. It must not be among those matched on.
        alpha
            One minus the confidence of intervals and verdicts, by default that of the match.

        Returns
        -------
        MatchedGaps
            The matched and the raw gap, with the verdict `matched_parity`.
        """
        rules, source = self._rules, self._source
        findings = Findings(self.settings["alpha"] if alpha is None else alpha)
        check_flag("favourable", favourable)
        check_roles(self._groups["protected"], rules.columns, [column])
        table = self._table_with(column, threshold)
        groups = find_groups(table, **self._groups)
        amounts, is_rate = audited_values(table, column, positive, threshold)
        audited = Scaled.of(table, amounts, column, scale, is_rate=is_rate)
        values = audited.values
        known = ~np.isnan(values)
        # The match stands as it was made, unless blanks or a new sample change the rows.
        reusable = known.all() and self._table_options.get("sample") is None
        raw = Confusion(table, groups.codes, groups.labels, values) if is_rate else None
        found = Gathered()
        for focal, made in zip(groups.focal, self._matches, strict=True):
            comparison = Comparison(table, groups, focal, rules, known)
            links = made.design if reusable else design(comparison)
            own = values[comparison.source]
            everyone = np.ones(len(comparison.table), dtype=bool)
            sample = MatchedSample(comparison, links, own, binary=is_rate, corrected=bias_correction)
            means = sample.means(everyone)
            terms = mean_terms(sample, means, ("gap", "mean", "reference_mean"), "nobody was matched")
            sides = groups.codes, (focal, groups.reference)
            terms[0] = allow_for_blanks(terms[0], table, values, *sides, is_rate=is_rate)
            if raw is None:
                terms += [percent_term(sample, means, "gap_percent"), *_raw_terms(comparison, own)]
            else:
                terms.append(as_raw(raw.gap("selection_rate", focal, groups.reference), "gap"))
            inputs = sensitivity_inputs(sample, terms[0], means, values, everyone)
            del means, own
            found.add(sample, audited.with_percents(terms), [inputs])
            del sample
        compared = np.isin(groups.codes, [groups.reference, *groups.focal])
        quantity = quantity_of(audited.shown_name, rate=is_rate, threshold=threshold)
        what = found.among(corrected=bias_correction) + quantity
        judgement = findings.judge_gaps(
            "matched_parity",
            [inputs.gap for inputs in found.sensitivity_inputs],
            tolerance=audited.tolerance(tolerance, table, compared),
            reference=groups.reference_label,
            rate=is_rate,
            describe=lambda _: (what, favourable),
        )
        own_settings = {
            "column": column,
            "scale": scale,
            "bias_correction": bias_correction,
            "is_rate": is_rate,
            "favourable": favourable,
            "threshold": threshold,
        }
        return MatchedGaps(
            analysis="match",
            title=f"Matched gap in {audited.shown_name}",
            **estimate_fields(found.estimates, findings.alpha),
            **findings.fields(),
            remarks=tuple(before_and_after(found.estimates, column, "matching")),
            **account(table, groups, found.matches, {f"blank {column}": ~known}),
            **found.fields(),
            settings={**self.settings, **own_settings, "alpha": findings.alpha, "tolerance": judgement.tolerance},
            _source=Source(source.data, table, source.id, source.counts),
            _values=amounts,
        )

    def _table_with(self, column: str, threshold: float | None) -> Table:
        """The matched table, read again with one more column."""
        matched = self._source.table
        thresholds = None if threshold is None else {column: threshold}
        names = [self._groups["protected"], self._rules.columns, column]
        table = load_table(
            self._source.data, names, thresholds=thresholds, seed=self._rules.seed, **self._table_options
        )
        if len(table) == len(matched) and self._table_options.get("sample") is None:
            # The column split no cell, so the two tables can share their covariates in memory.
            table = table.with_only(matched.columns.get(name, own) for name, own in table.columns.items())
            if table.weights is None and table.clusters is None:
                table = replace(table, counts=matched.counts, cell_of_row=matched.cell_of_row)
        return table


def snapshot(data: TableLike) -> TableLike:
    """The table as it is now, so that pairs still name the right rows after the user has sorted or edited it."""
    return data.copy(deep=False) if isinstance(data, pd.DataFrame) else data


def sizes(usages: list[Usage]) -> list[Estimate]:
    """How many were matched, and how many independent people each side is worth."""
    comparison = usages[0].comparison
    weights = match_weights(usages)
    table, label = comparison.table, comparison.label
    terms = [Estimate.exact("matched_rows", label, float(sum(usage.sample.counts @ usage.kept for usage in usages)))]
    for side, cells in (("focal", comparison.focal), ("reference", ~comparison.focal)):
        mass = table.mass * weights * cells
        # Kish's effective sample size.
        size = float(mass.sum() ** 2 / (mass @ (mass / table.counts))) if mass.any() else 0.0
        terms.append(Estimate.exact(f"effective_size_{side}", label, size))
    return terms


def _raw_terms(comparison: Comparison, values: FloatArray) -> list[Estimate]:
    table = comparison.table
    return mean_gaps(table, "raw_gap", comparison.label, values, comparison.focal, ~comparison.focal)
