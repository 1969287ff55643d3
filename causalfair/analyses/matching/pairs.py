"""From matched cells back to the rows of the user's table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError
from causalfair.core.limits import MAX_PAIRS
from causalfair.core.protocols import (
    TableLike,
)
from causalfair.inputs.tables import Table, select_columns
from causalfair.inputs.tables.encoding import as_numbers
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.usage import Usage


@dataclass(frozen=True, eq=False)
class Source:
    """The user's table, with the column that names its rows and the one that counts them."""

    data: TableLike
    table: Table
    id: str | None
    counts: str | None

    def by_row(self, comparison: Comparison, values: np.ndarray) -> np.ndarray:
        """Each row's value, from those of a comparison's cells; 0 for a row outside it."""
        if self.table.cell_of_row is None:
            raise DataError("Pairs and weights name rows, so they need a table in memory, and not a sample of it.")
        by_cell = np.zeros(len(self.table) + 1, dtype=values.dtype)
        by_cell[:-1][comparison.source] = values
        return by_cell[self.table.cell_of_row]

    def entries(self, usage: Usage) -> IntArray:
        """Each row's place in the arrays of a usage, or -1."""
        from_one = usage.by_cell(np.arange(1, len(usage.cells) + 1, dtype=np.int32))
        return np.asarray(self.by_row(usage.comparison, from_one) - 1)

    def mass(self) -> FloatArray:
        """Each row's count times its sampling weight."""
        assert self.table.cell_of_row is not None
        people = 1.0 if self.counts is None else as_numbers(self._column(self.counts))
        weights = np.ones(len(self.table)) if self.table.weights is None else self.table.weights
        return weights.take(self.table.cell_of_row) * people

    def names(self, rows: IntArray) -> IntArray | ExtensionArray:
        """The rows' ids, or else their positions."""
        return rows if self.id is None else self._ids.take(rows)

    @cached_property
    def _ids(self) -> ExtensionArray:
        assert self.id is not None
        ids: ExtensionArray = self._column(self.id).array
        return ids

    def _column(self, name: str) -> pd.Series:
        return select_columns(self.data, [name])[name]


def _rows_by_site(cells: IntArray, usage: Usage, chosen: FloatArray) -> tuple[IntArray, IntArray, IntArray]:
    """The rows of the chosen cells in the order of their sites, with each site's start and number of rows."""
    # The appended False serves the rows outside the match, whose cell is -1.
    rows = np.flatnonzero(np.append(chosen > 0, False)[cells])
    site = usage.site[cells[rows]]
    sizes = np.bincount(site, minlength=usage.links.sites)
    return rows[np.argsort(site)], np.cumsum(sizes) - sizes, sizes


def all_pairs(source: Source, usage: Usage) -> pd.DataFrame:
    """Every pair of rows. The weights of each matched row of the described group add up to 1."""
    links = usage.links
    cells = source.entries(usage)
    queries, query_start, query_rows = _rows_by_site(cells, usage, usage.kept)
    donors, donor_start, donor_rows = _rows_by_site(cells, usage, usage.uses)
    sizes = query_rows[links.query] * donor_rows[links.donor]
    if sizes.sum() > MAX_PAIRS:
        raise DataError(
            f"With all its ties this match has {sizes.sum():,} pairs, and at most {MAX_PAIRS:,} are listed. "
            "Use .weights, or .review() for one pair a row."
        )
    # A link between two sites stands for every pair of their rows, numbered as in a grid of queries by donors.
    link = np.repeat(np.arange(len(sizes)), sizes)
    first_pair = np.cumsum(sizes) - sizes
    nth_query, nth_donor = np.divmod(np.arange(len(link)) - first_pair[link], donor_rows[links.donor][link])
    query = queries[query_start[links.query][link] + nth_query]
    donor = donors[donor_start[links.donor][link] + nth_donor]
    weight = (links.shares() / usage.donor_mass[links.donor])[link] * source.mass()[donor]
    if not usage.comparison.rules.replace:
        weight *= usage.kept[cells[query]]
    focal, reference = (query, donor) if links.focal_queries else (donor, query)
    order = np.argsort(focal * (reference.max(initial=0) + 1) + reference)
    return pd.DataFrame(
        {"focal": source.names(focal[order]), "reference": source.names(reference[order]), "weight": weight[order]}
    )
