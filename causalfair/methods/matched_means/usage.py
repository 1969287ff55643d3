"""A match laid over the cells of a table: who is matched, and how often each donor serves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Sample
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import Links


class Usage:
    """One direction of a match. Its arrays, and its `sample`, run over the comparison's `cells` at linked sites.

    `kept` is the share of each cell's people who are matched queries.
    """

    def __init__(self, comparison: Comparison, links: Links) -> None:
        self.comparison = comparison
        self.links = links
        # Each point's place among the linked ones, or -1; then each cell's.
        listed = np.full(len(comparison.examples), -1, dtype=np.int32)
        listed[links.points] = np.arange(len(links.points), dtype=np.int32)
        listed = listed[comparison.point]
        self.cells: IntArray = np.flatnonzero(listed >= 0).astype(np.int32)
        self.sample: Sample = comparison.table.with_only([]).take(listed >= 0)
        self.site: IntArray = links.site[listed[self.cells]]
        self.is_donor: BoolArray = comparison.focal[self.cells] != links.focal_queries
        self.kept: FloatArray = np.where(self.is_donor, 0.0, links.kept[listed[self.cells]])

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Values over all the comparison's cells, with 0 for the others."""
        spread = np.zeros(len(self.comparison.table), dtype=values.dtype)
        spread[self.cells] = values
        return spread

    def total(self, values: FloatArray) -> FloatArray:
        """The sum of the cells' values at each site."""
        return np.bincount(self.site, values, self.links.sites).astype(float, copy=False)

    @cached_property
    def donor_mass(self) -> FloatArray:
        """At each site; never quite 0, so that it can divide."""
        return np.maximum(self.total(self.sample.mass * self.is_donor), 1e-300)

    @cached_property
    def uses(self) -> FloatArray:
        """How often each cell's people serve as donors, for each unit of their sampling weight."""
        received = self.links.scatter(self.total(self.sample.mass * self.kept))
        return (received / self.donor_mass)[self.site] * self.is_donor

    def donor_mean(self, values: FloatArray) -> FloatArray:
        """The donors' mean value at each site."""
        return self.total(self.sample.mass * self.is_donor * values) / self.donor_mass

    def imputed(self, values: FloatArray) -> FloatArray:
        """The mean value of each cell's matches."""
        return self.links.gather(self.donor_mean(values))[self.site]


def match_weights(usages: Sequence[Usage]) -> FloatArray:
    """What each cell's sampling weight is multiplied by in the matched sample."""
    return np.asarray(sum(usage.by_cell(usage.kept + usage.uses) for usage in usages))


@dataclass(frozen=True, eq=False)
class Match:
    """What a result keeps of one focal group's match. It holds no copy of the reference group, so many fit."""

    comparison: Comparison
    design: Sequence[Links]

    @classmethod
    def of(cls, usages: Sequence[Usage]) -> Match:
        return cls(usages[0].comparison.fresh(), [replace(usage.links, expected=None) for usage in usages])

    def usages(self) -> list[Usage]:
        comparison = self.comparison.fresh()
        return [Usage(comparison, links) for links in self.design]
