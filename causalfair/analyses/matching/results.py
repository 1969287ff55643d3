"""What every matched result offers, and what it says of the match."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from causalfair.analyses.matching import plots
from causalfair.analyses.matching.balance import SMD_DIVISORS, balance_table
from causalfair.analyses.matching.pairs import Source, all_pairs
from causalfair.analyses.matching.review import adverse_first, review_pairs
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.protocols import Label
from causalfair.core.results import Result, Rows
from causalfair.core.wording import count_of, joined, label_text
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.matched_means.usage import Match, match_weights
from causalfair.methods.sensitivity import SensitivityInputs, sensitivity
from causalfair.methods.strata.verdicts import StratifiedResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_DISTANCE_WORDS = {
    "exact": "exactly",
    "auto": "by shared labels and learnt scores",
    "propensity": "by the propensity score",
    "mahalanobis": "by Mahalanobis distance",
    "standardized": "by standardised distance",
}


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MatchedResult(Result):
    """A result that rests on a match, which can be inspected."""

    _matches: Sequence[Match]
    _source: Source

    @property
    def pairs(self) -> pd.DataFrame:
        """Columns `focal`, `reference` and `weight`, holding row positions or the values of `id=`.

        Tied rows share a weight. With several focal groups, a `group` column tells them apart.
        """
        return self._pairs.copy()

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        parts = [(match, all_pairs(self._source, usage)) for match in self._matches for usage in match.usages()]
        if len(self._matches) > 1:
            for match, part in parts:
                part["group"] = pd.Series([match.comparison.label] * len(part), dtype=object)
        return pd.concat([part for _, part in parts], ignore_index=True)

    @property
    def weights(self) -> pd.Series | pd.DataFrame:
        """Each row's weight in the matched sample; 0 if unused. With several focal groups, one column each."""
        source = self._source
        columns = {}
        for usages in map(Match.usages, self._matches):
            comparison = usages[0].comparison
            columns[label_text(comparison.label)] = source.by_row(comparison, match_weights(usages)) * source.mass()
        index = source.data.index if isinstance(source.data, pd.DataFrame) else None
        table = pd.DataFrame(columns, index=index, copy=False)
        return table if len(columns) > 1 else table.iloc[:, 0].rename("weight")

    def balance(self) -> pd.DataFrame:
        """Means, standardised differences (`smd`), variance ratios and KS distances, before and after matching.

        Differences are divided by `smd_divisor`, the standard deviation of the target group before matching.
        """
        if "Balance" in self.details:
            return self.details["Balance"].copy()
        return pd.concat([balance_table(match.usages()) for match in self._matches], ignore_index=True)

    def _people_compared(self) -> dict[Label, int]:
        people = {}
        for match in self._matches:
            comparison = match.comparison
            used = comparison.table.counts * (match_weights(match.usages()) > 0)
            people[comparison.label] = int(min(used @ comparison.focal, used @ ~comparison.focal))
        return people

    def plot_balance(self, ax: Axes | None = None) -> Axes:
        """A love plot of the standardised differences."""
        return plots.love(self.balance(), self.settings["target"], ax)

    def plot_overlap(self, ax: Axes | None = None) -> Axes:
        """The two groups' propensity scores, before and after matching, for the first focal group."""
        usages = self._matches[0].usages()
        return plots.overlap(usages[0].comparison, match_weights(usages), self.settings["reference"], ax)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class MatchedGaps(MatchedResult, StratifiedResult):
    """Gaps in one column among matched people, beside the raw ones."""

    _sensitivity_inputs: Sequence[SensitivityInputs]
    _values: FloatArray

    def headline(self) -> pd.DataFrame:
        """The matched and the raw gaps."""
        return self._table[self._table["term"].str.contains("gap")].reset_index(drop=True)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Raw and matched gaps side by side."""
        return plots.raw_and_matched(self._table, self.settings["is_rate"], ax)

    def figures(self) -> dict[str, Callable[[Axes], Axes]]:
        figures: dict[str, Callable[[Axes], Axes]] = {"Gaps before and after matching": self.plot}
        if len(self.balance()):
            figures["How alike matching made the groups"] = self.plot_balance
        return figures

    def sensitivity(self) -> Result:
        """How strong an unmeasured covariate would have to be to explain each gap away."""
        hidden = "an unmeasured covariate"
        return sensitivity(self._sensitivity_inputs, alpha=self.settings["alpha"], hidden=hidden, rows=self.rows)

    def review(self) -> pd.DataFrame:
        """For file review, each focal row with its nearest reference row on the covariates themselves.

        The two are equal on every label wherever such a row exists, and else `labels_differ`. `distance` is in
        standard deviations of both groups together, and a different label counts as one. Pairs in which the focal
        person fared worse come first. These are not the matches behind the estimate, which are in `pairs`.
        """
        parts = [review_pairs(self._source, match.comparison.fresh(), self._values) for match in self._matches]
        return adverse_first(pd.concat(parts, ignore_index=True), favourable=self.settings["favourable"])


def account(
    table: Table,
    groups: Groups,
    matches: Sequence[Match],
    blanks: Mapping[str, BoolArray],
    warnings: Sequence[str] = (),
) -> dict[str, Any]:
    """The rows, columns, notes and assumptions of a matched result."""
    rows = table.rows({**groups.unused(), **blanks})
    excluded = dict(rows.excluded)
    notes = list(warnings)
    described = []
    reference = label_text(groups.reference_label)
    for comparison, links in ((match.comparison, links) for match in matches for links in match.design):
        focal = label_text(comparison.label)
        own, other = (focal, reference) if links.focal_queries else (reference, focal)
        # The reference group serves every comparison, so with several none of it is wholly excluded.
        if links.focal_queries or len(matches) == 1:
            for reason, count in links.dropped.items():
                excluded[reason] = excluded.get(reason, 0) + count
        kept = links.people - sum(links.dropped.values())
        if kept == links.people:
            described.append(f"all {kept:,} rows of {own}")
        else:
            described.append(f"the {kept:,} of {links.people:,} rows of {own} that have a match among {other}")
        if links.short:
            notes.append(
                f"{count_of(links.short, f'{own} row')} had fewer than the {comparison.rules.neighbours} neighbours "
                "asked for, and kept those available."
            )
    rules = matches[0].comparison.rules
    how = joined(dict.fromkeys(_DISTANCE_WORDS[links.distance] for match in matches for links in match.design), "or")
    assumptions = (
        f"Matches were found {how}, to allow for {joined(rules.columns, most=40) or 'nothing'}. Whatever runs "
        "through these is not counted, so matching on a proxy for the group hides it: read the raw gaps too.",
        f"Standardised differences are divided by the standard deviation of {SMD_DIVISORS[rules.target]}.",
        "Reading a matched gap as an effect of the group needs every other relevant difference to be among these.",
        f"The estimates describe {joined(described)}.",
    )
    used = rows.total - sum(excluded.values())
    return table.provenance(notes=notes) | {"rows": Rows(used, excluded), "assumptions": assumptions}
