"""Matched means with Abadie and Imbens's (2006) heteroskedastic errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalfair.arrays import BoolArray, FloatArray, IntArray
from causalfair.inference import Linearised, Sample
from causalfair.matching.comparison import Comparison
from causalfair.matching.design import Links
from causalfair.matching.usage import Usage

_SPARE = 8  # entries over which each allowance for unseen events is spread
_ALLOWANCES = 4


@dataclass(frozen=True)
class Means:
    """The two groups' matched means, and what each would be with the bias correction switched the other way."""

    focal: Linearised
    reference: Linearised
    other_focal: float
    other_reference: float
    scale: float  # of the bias that a hidden confounder could cause


class MatchedSample:
    """Matched means of one column. They share `sample`, whose entries are the queries and the donors in use.

    A query's entry carries its own difference from its matches. A donor's entry carries the further variance
    that comes of its being used more than once. With clusters, each carries its plain influence value.
    """

    def __init__(
        self, comparison: Comparison, design: Sequence[Links], values: FloatArray, *, binary: bool, corrected: bool
    ) -> None:
        self.comparison, self.binary, self.corrected = comparison, binary, corrected
        self.usages = [Usage(comparison, links) for links in design]
        self.exact = all(links.distance == "exact" for links in design)
        table = comparison.table
        parts, spare = [part for usage in self.usages for part in self._entries(usage, values)], _SPARE * _ALLOWANCES
        parts.append({name: np.zeros(spare, column.dtype) for name, column in parts[0].items()})
        self._entry = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        self._entry["cell"][-spare:], self._entry["people"][-spare:] = -1, 1
        cells, self._used_allowances = self._entry["cell"][:-spare], 0
        self.sample = Sample(
            counts=self._entry["people"],
            weights=None if table.weights is None else np.append(table.weights[cells], np.ones(spare)),
            clusters=None
            if table.clusters is None
            else np.append(table.clusters[cells], table.clusters.max(initial=0) + 1 + np.arange(spare)),
        )

    def _entries(self, usage: Usage, values: FloatArray) -> list[dict[str, np.ndarray]]:
        table, links, own = usage.sample, usage.links, values[usage.cells]
        plain = usage.imputed(own)
        if links.distance == "exact" or not usage.kept.any():
            adjusted, residual = plain, self._exact_residuals(usage, own, plain)
        else:
            expected = links.expected
            if expected is None:
                expected = self.comparison.expected(values, self.comparison.focal != links.focal_queries)
            residual = own - expected[self.comparison.point[usage.cells]]
            adjusted = own - residual + usage.imputed(residual)
        people = usage.total(table.counts * usage.is_donor)[usage.site]
        if links.distance != "exact":
            residual = np.where(people > 1, residual - usage.donor_mean(residual)[usage.site], residual)
        residual *= np.sqrt(people / np.maximum(people - 1, 1))
        if table.clusters is None:
            squares = table.mass * usage.kept * (1 if table.weights is None else table.weights)
            repeats = links.scatter(usage.total(squares), 2) / usage.donor_mass / usage.donor_mass
            also_query = sum(other.by_cell(other.kept)[usage.cells] for other in self.usages if other is not usage)
            reuse = np.sqrt(np.maximum(usage.uses * (usage.uses + 2 * also_query) - repeats[usage.site], 0))
            carried = np.zeros(len(table))
        else:
            reuse, carried = usage.uses, -usage.imputed(residual)
        chosen, other = (adjusted, plain) if self.corrected else (plain, adjusted)

        def entries(rows: IntArray, is_query: bool) -> dict[str, np.ndarray]:
            return {
                "cell": usage.cells[rows],
                "is_query": np.full(len(rows), is_query),
                "focal_donors": np.full(len(rows), not links.focal_queries),
                "people": table.counts[rows] * (usage.kept[rows] if is_query else 1),
                "own": own[rows] if is_query else residual[rows],
                "matched": chosen[rows] if is_query else usage.uses[rows],
                "other": other[rows],
                "noise": carried[rows] if is_query else reuse[rows] * residual[rows],
            }

        return [entries(np.flatnonzero(usage.kept), True), entries(np.flatnonzero(usage.uses), False)]

    def _exact_residuals(self, usage: Usage, values: FloatArray, imputed: FloatArray) -> FloatArray:
        """A donor's distance from its cell's mean. A lone donor's is judged from the queries beside it."""
        mass = usage.sample.mass * usage.kept
        at_site = np.maximum(usage.total(mass), 1e-300)
        differences = values - imputed
        by_site = (usage.total(mass * differences) / at_site)[usage.site]
        spread = np.sqrt(usage.total(mass * (differences - by_site) ** 2) / at_site)[usage.site]
        surprise = mass @ differences / max(mass.sum(), 1e-300) - by_site
        lone = usage.total(usage.sample.counts * usage.is_donor)[usage.site] == 1
        return np.where(lone, np.copysign(np.maximum(np.abs(surprise), spread), surprise), differences)

    def share(self, cells: BoolArray) -> Linearised:
        """The share of the matched queries who are in these cells."""
        return self.sample.mean(np.append(cells, False)[self._entry["cell"]], self._entry["is_query"])

    def means(self, within: BoolArray) -> Means:
        """The matched means among the cells `within`, which no match may cross. NaN if none is matched there."""
        entry, sample = self._entry, self.sample
        inside = np.append(within, False)[entry["cell"]]
        queries, donors = inside & entry["is_query"], inside & ~entry["is_query"]
        total = float(sample.mass @ queries) or np.nan
        means, others = [], []
        for focal in (True, False):
            lends = entry["focal_donors"] == focal
            mean = sample.mean(np.where(lends, entry["matched"], entry["own"]), queries)
            influence = mean.influence + np.where(inside & lends, entry["noise"] / total, 0)
            if self.binary:
                weights = np.where(donors & lends, entry["matched"], queries & ~lends)
                self._allow_for_unseen_events(influence, float(self._squares @ weights**2) / total**2)
            means.append(Linearised(float(np.clip(mean.value, 0, 1)) if self.binary else mean.value, influence))
            others.append(sample.mean(np.where(lends, entry["other"], entry["own"]), queries).value)
        representer = float(sample.mass @ (queries + donors * entry["matched"] ** 2)) / total**2
        noise = sample.mean(entry["own"] ** 2, donors).value
        size = self.comparison.table.mass @ within
        return Means(means[0], means[1], others[0], others[1], float(np.sqrt(noise * representer * size)))

    @cached_property
    def _squares(self) -> FloatArray:
        return self.sample.mass if self.sample.weights is None else self.sample.mass * self.sample.weights

    def _allow_for_unseen_events(self, influence: FloatArray, inverse_size: float) -> None:
        """Add the variance of two more events, so that a rate of 0 or 1 among few people keeps a wide interval."""
        start = len(influence) - _SPARE * (self._used_allowances + 1)
        influence[start : start + _SPARE] = inverse_size * np.sqrt(2 / _SPARE)
        self._used_allowances += 1

    def leftover_bias(self, value: float, other: float) -> float:
        """A bound on the bias that is left, from how far the correction moves an estimate.

        A correction is taken to be right to within half of itself.
        """
        return 0.0 if np.isnan(other) else abs(value - other) * (0.5 if self.corrected else 1.5)

    @cached_property
    def overlap(self) -> float:
        """The least share of a described group that is matched and lies within the other group's range."""
        comparison, shares = self.comparison, []
        for usage in self.usages:
            kept, queries = usage.by_cell(usage.kept), comparison.focal == usage.links.focal_queries
            if usage.links.distance not in ("exact", "auto") and kept.any():
                outside = comparison.unsupported(comparison.flexible_logit, focal_queries=usage.links.focal_queries)
                kept = kept * ~outside[comparison.point]
            shares.append(np.nan_to_num(comparison.table.mean(kept, queries).value))
        return float(min(shares))
