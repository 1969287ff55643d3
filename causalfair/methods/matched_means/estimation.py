"""Matched means with Abadie and Imbens's (2006) heteroskedastic errors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Linearised, PooledNoise, Sample
from causalfair.methods.learning import outside_support
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import Links
from causalfair.methods.matched_means.leftover import Leftover, leftover
from causalfair.methods.matched_means.usage import Usage
from causalfair.methods.unrecorded import unrecorded_bias

_SPARE = 8  # entries over which each allowance for unseen variance is spread
_ALLOWANCES = 4  # each call of `means` takes two, so a sample serves two calls
_ROUNDING = 1e-5  # of the learners' single precision, in standard deviations
_EXACT_ROUNDING = 1e-12  # of double precision, where no model is fitted
# Distances on the covariates themselves leave gaps in every direction, which no score shows. There a correction
# is taken to be right to within this share of itself.
_CORRECTION_ERROR = 0.5
_FEW_MATCHED = 1_000  # people; the residuals of fewer may have missed a rare event, so everyone's are pooled
_MANY_UNMATCHED = 0.1  # a share past which their own values are no guide to how they were treated


@dataclass(frozen=True)
class Means:
    """The two groups' matched means, and each `shifted` by the bias that may be left in it.

    `leeway` is how far the people without a match could move their gap.
    """

    focal: Linearised
    reference: Linearised
    shifted: tuple[float, float]
    leeway: float
    scale: float  # of the bias that a hidden confounder could cause


class MatchedSample:
    """Matched means of one column. They share `sample`, whose entries are the queries and the donors in use.

    A query's entry carries its own difference from its matches. A donor's entry carries the further variance
    that comes of its being used more than once. With clusters, each carries its plain influence value.

    The entries are columns of equal length, in `_entry`:

    - `cell`: its place in the comparison, or -1 for the spare entries at the end; `people`: how many it stands for.
    - `is_query`; `focal_donors`: whether it belongs to the direction in which the focal group are the donors.
    - `own`: a query's value, or a donor's residual.
    - `matched`: the mean of a query's matches, or how often a donor is used.
    - `correction`: what the regression adds to a query's matches; `noise`: the entry's further influence.
    """

    def __init__(
        self, comparison: Comparison, design: Sequence[Links], values: FloatArray, *, binary: bool, corrected: bool
    ) -> None:
        self.comparison = comparison
        self.binary = binary
        self.corrected = corrected
        self._values = values
        # The models are fitted first, while little else takes memory.
        self._expected = [self._expected_values(links) for links in design]
        self.usages = [Usage(comparison, links) for links in design]
        table = comparison.table
        is_exact = all(links.distance == "exact" for links in design)
        precision = _EXACT_ROUNDING if is_exact else _ROUNDING
        self.rounding = 0.0 if binary else precision * table.spread(values)
        parts = [part for own in zip(self.usages, self._expected, strict=True) for part in self._entries(*own)]
        spare = _SPARE * _ALLOWANCES
        parts.append({name: np.zeros(spare, column.dtype) for name, column in parts[0].items()})
        self._entry = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
        self._entry["cell"][-spare:] = -1
        self._entry["people"][-spare:] = 1
        self._used_allowances = 0
        cells = self._entry["cell"][:-spare]
        weights = clusters = None
        if table.weights is not None:
            weights = np.append(table.weights[cells], np.ones(spare))
        if table.clusters is not None:
            # Each spare entry is a cluster of its own.
            clusters = np.append(table.clusters[cells], table.clusters.max(initial=0) + 1 + np.arange(spare))
        self.sample = Sample(counts=self._entry["people"], weights=weights, clusters=clusters)
        self.matched_people = self.sample.people(self._entry["is_query"])
        self.donor_people = min(table.people(comparison.focal != links.focal_queries) for links in design)

    def _expected_values(self, links: Links) -> FloatArray | None:
        """What each cell's value would be among the donors. Exact cells need no model, unless they hold clusters."""
        if links.expected is not None or not links.kept.any():
            return links.expected
        if links.distance == "exact" and self.comparison.table.clusters is None:
            return None
        return self.comparison.outcome_model(self._values).held_out(as_focal=not links.focal_queries)

    def _entries(self, usage: Usage, expected: FloatArray | None) -> list[dict[str, np.ndarray]]:
        """The entries of one direction's queries, and those of its donors."""
        table, links = usage.sample, usage.links
        own = self._values[usage.cells]
        plain = adjusted = usage.imputed(own)
        if expected is None or (links.distance == "exact" and table.clusters is None):
            residual = self._exact_residuals(usage, own, plain)
        else:
            residual = own - expected[usage.cells]
            if links.distance != "exact":
                # The bias correction: the query's own expected value, plus its matches' mean residual.
                adjusted = own - residual + usage.imputed(residual)
        if table.clusters is None:
            people = usage.total(table.counts * usage.is_donor)[usage.site]
            if links.distance != "exact":
                residual = np.where(people > 1, residual - usage.donor_mean(residual)[usage.site], residual)
            residual *= np.sqrt(people / np.maximum(people - 1, 1))  # centring took one degree of freedom
            reuse = self._reuse(usage)
            carried = np.broadcast_to(0.0, len(table))
            del people
        else:
            # A site may hold one cluster alone, so centring its residuals would erase what that cluster shares.
            reuse = usage.uses
            carried = -usage.imputed(residual)
        chosen = adjusted if self.corrected else plain

        def entries(rows: IntArray, is_query: bool) -> dict[str, np.ndarray]:
            return {
                "cell": usage.cells[rows],
                "is_query": np.full(len(rows), is_query),
                "focal_donors": np.full(len(rows), not links.focal_queries),
                "people": table.counts[rows] * (usage.kept[rows] if is_query else 1),
                "own": own[rows] if is_query else residual[rows],
                "matched": chosen[rows] if is_query else usage.uses[rows],
                "correction": (adjusted[rows] - plain[rows]).astype(np.float32),
                "noise": carried[rows] if is_query else reuse[rows] * residual[rows],
            }

        return [entries(np.flatnonzero(usage.kept), True), entries(np.flatnonzero(usage.uses), False)]

    def _reuse(self, usage: Usage) -> FloatArray:
        """The root of how many times each donor's variance counts, beyond what the queries' differences show.

        A donor used K times counts K² times, or (K + 1)² times if also a query. The queries' own differences hold
        the sum of the squared weights that each gives to the donor, and its own difference holds the 1.
        """
        table = usage.sample
        squares = table.mass * usage.kept
        if table.weights is not None:
            squares *= table.weights
        shown = usage.links.scatter(usage.total(squares), power=2) / usage.donor_mass / usage.donor_mass
        also_query = sum(other.by_cell(other.kept)[usage.cells] for other in self.usages if other is not usage)
        return np.asarray(np.sqrt(np.maximum(usage.uses * (usage.uses + 2 * also_query) - shown[usage.site], 0)))

    def _exact_residuals(self, usage: Usage, values: FloatArray, imputed: FloatArray) -> FloatArray:
        """A donor's distance from its cell's mean. A lone donor's is judged from the queries beside it."""
        mass = usage.sample.mass * usage.kept
        at_site = np.maximum(usage.total(mass), 1e-300)
        differences = values - imputed
        by_site = (usage.total(mass * differences) / at_site)[usage.site]
        spread = np.sqrt(usage.total(mass * (differences - by_site) ** 2) / at_site)[usage.site]
        # The queries at a site share their donor's noise, so their mean difference departs from the overall one by it.
        departure = mass @ differences / max(mass.sum(), 1e-300) - by_site
        lone = usage.total(usage.sample.counts * usage.is_donor)[usage.site] == 1
        return np.where(lone, np.copysign(np.maximum(np.abs(departure), spread), departure), differences)

    def share(self, cells: BoolArray) -> Linearised:
        """The share of the matched queries who are in these cells."""
        return self.sample.mean(np.append(cells, False)[self._entry["cell"]], self._entry["is_query"])

    def means(self, within: BoolArray) -> Means:
        """The matched means among the cells `within`, which no match may cross. NaN if none is matched there."""
        entry, sample = self._entry, self.sample
        inside = np.append(within, False)[entry["cell"]]
        queries, donors = inside & entry["is_query"], inside & ~entry["is_query"]
        total = float(sample.mass @ queries) or np.nan
        leftovers = []
        for focal in (True, False):
            served = queries & (entry["focal_donors"] == focal)
            if served.any():
                share = sample.total(served) / total  # of this group's mean, which its donors make up
                found = self._leftover(not focal, within, served)
                leftovers.append(Leftover(found.bias * share, found.error * share))
            else:
                leftovers.append(Leftover())
        # The scale of omitted-variable bias: the residuals' variance times the mean square of the Riesz representer.
        representer = float(sample.mass @ (queries + donors * entry["matched"] ** 2)) / total**2
        size = self.comparison.table.mass @ within
        scale = float(np.sqrt(sample.mean(entry["own"] ** 2, donors).value * representer * size))
        shortfalls = self._shortfalls(within, queries, donors) if total > 0 else [0.0, 0.0]
        means = []
        for focal, shortfall, left in zip((True, False), shortfalls, leftovers, strict=True):
            as_donors = entry["focal_donors"] == focal
            mean = sample.mean(np.where(as_donors, entry["matched"], entry["own"]), queries)
            np.add(mean.influence, entry["noise"] / total, out=mean.influence, where=inside & as_donors)
            # The spare entries carry the shortfall, so that it reaches whatever is computed from this mean.
            assert self._used_allowances < _ALLOWANCES, "a further allowance would overwrite people's entries"
            start = len(sample) - _SPARE * (self._used_allowances + 1)
            mean.influence[start : start + _SPARE] = math.hypot(shortfall, left.error) / math.sqrt(_SPARE)
            self._used_allowances += 1
            means.append(replace(mean, value=float(np.clip(mean.value, 0, 1))) if self.binary else mean)
        comparison = self.comparison
        unrecorded = unrecorded_bias(comparison.table, comparison.focal, self._values, comparison.rules.columns, within)
        # It takes the sign of the other allowances, so that they cannot cancel.
        unrecorded = math.copysign(unrecorded, leftovers[0].bias - leftovers[1].bias)
        shifted = means[0].value + leftovers[0].bias + unrecorded, means[1].value + leftovers[1].bias
        return Means(means[0], means[1], shifted, self._leeway(within, *means), scale)

    def _shortfalls(self, within: BoolArray, queries: BoolArray, donors: BoolArray) -> list[float]:
        """For the focal and the reference group, the error that its own residuals fail to show."""
        entry, sample = self._entry, self.sample
        residuals = np.where(queries, entry["own"] - entry["matched"], entry["own"])
        for direction in (queries & entry["focal_donors"], queries & ~entry["focal_donors"]):
            residuals[direction] -= sample.mean(residuals, direction).value
        is_few = sample.people(queries | donors) < _FEW_MATCHED
        noise = self._noise_of_everyone(within) if is_few else PooledNoise.of(sample, residuals, queries | donors)
        noise = replace(noise, is_rate=self.binary)
        shortfalls = []
        for as_donors in (entry["focal_donors"], ~entry["focal_donors"]):
            shares: FloatArray = np.where(donors & as_donors, entry["matched"], queries & ~as_donors)
            shares /= sample.total(queries)
            shortfalls.append(noise.shortfall(sample, shares, shares * residuals))
        return shortfalls

    def _noise_of_everyone(self, within: BoolArray) -> PooledNoise:
        """The noise about each point's mean or the model's, among the matched and the unmatched alike."""
        comparison = self.comparison
        table = comparison.table
        expected = self._expected[0]
        if expected is None:
            everyone = np.ones(len(table), dtype=bool)
            people = comparison.total(table.counts, everyone)[comparison.point]
            means = comparison.total(table.mass * self._values, everyone) / comparison.total(table.mass, everyone)
            residuals = (self._values - means[comparison.point]) * np.sqrt(people / np.maximum(people - 1, 1))
            return PooledNoise.of(table, residuals, within & (people > 1))
        residuals = self._values - expected
        for side in (comparison.focal & within, ~comparison.focal & within):
            residuals[side] -= table.mean(residuals, side).value
        return PooledNoise.of(table, residuals, within)

    def _leftover(self, focal_queries: bool, within: BoolArray, queries: BoolArray) -> Leftover:
        """How far the donors' matched mean may still be off, in one direction of the match."""
        index = [usage.links.focal_queries for usage in self.usages].index(focal_queries)
        usage, expected = self.usages[index], self._expected[index]
        if usage.links.distance == "exact" or expected is None:
            return Leftover()
        correction = self.sample.total(self._entry["correction"] * queries) / self.sample.total(queries)
        if usage.links.logit is None:
            left = Leftover(_CORRECTION_ERROR * correction)
        else:
            left = leftover(usage, self._values, expected, within, is_rate=self.binary)
        if self.corrected:
            return left
        # The correction that was not made is bias too.
        return Leftover(math.copysign(abs(correction) + abs(left.bias), correction))

    def _leeway(self, within: BoolArray, focal: Linearised, reference: Linearised) -> float:
        """How far the gap would move were the unmatched included.

        The model may stand in for their matches, but not where they have a label that the donors lack: it has learnt
        that label from them.
        """
        table = self.comparison.table
        leeway = 0.0
        for usage, expected in zip(self.usages, self._expected, strict=True):
            if not any(usage.links.dropped.values()):
                continue
            queries = within & (self.comparison.focal == usage.links.focal_queries)
            lost = (1 - usage.by_cell(usage.kept)) * queries
            if (total := table.total(lost)) == 0:
                continue
            own, other = (focal, reference) if usage.links.focal_queries else (reference, focal)
            stand_in: FloatArray | float = other.value
            if expected is not None and usage.links.distance != "exact":
                donors = within & ~queries
                unseen = outside_support([column for column in self.comparison.columns if column.levels], donors)
                stand_in = np.where(unseen, other.value, expected)
            gap = table.total(lost * (self._values - stand_in)) / total
            share = total / table.total(queries)
            difference = abs(gap - (own.value - other.value))
            if share > _MANY_UNMATCHED:
                difference = max(difference, table.spread(self._values, within))
            leeway = max(leeway, share * difference)
        return leeway

    @cached_property
    def overlap(self) -> float:
        """The least share of a described group that is matched and lies within the other group's range."""
        comparison = self.comparison
        shares = []
        for usage in self.usages:
            kept = usage.by_cell(usage.kept)
            queries = comparison.focal == usage.links.focal_queries
            if usage.links.distance not in ("exact", "auto") and kept.any():
                outside = comparison.unsupported(comparison.flexible_logit, focal_queries=usage.links.focal_queries)
                kept = kept * ~outside[comparison.point]
            shares.append(np.nan_to_num(comparison.table.mean(kept, queries).value))
        return float(min(shares))
