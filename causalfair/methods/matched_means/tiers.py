"""Matching exactly on labels, as far as both groups share them, and choosing the number of neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.inputs.tables import rank_rows
from causalfair.methods.matched_means.comparison import Comparison

# k neighbours add about 1/k of a person's variance to each pair. More than this many gain almost nothing.
_MOST_NEIGHBOURS = 24
_LARGE_TABLE = 50_000  # queries past which memory counts for more than 3% of precision
_MOST_IN_LARGE_TABLE = 8
_NEIGHBOURS_FACTOR = 2.5  # times the cube root of the donors: k grows without end, but as an ever smaller share of them
_MOST_ADDED_VARIANCE = 0.15  # the mean of 1/k that exact labels may cost
_FEWEST_DONORS = (1, 2, 4, 8, 16)  # tried in turn: how many a combination of labels needs before it is used


@dataclass(frozen=True, eq=False)
class Tier:
    """The `queries` that are matched within these strata, which hold the first `depth` label columns equal."""

    depth: int
    stratum: IntArray
    queries: IntArray
    donors: FloatArray  # in each one's stratum


def label_columns(comparison: Comparison) -> dict[str, FloatArray]:
    """At each point, the covariates that hold labels, and whether each number is blank. Those with most come first."""
    found = {}
    for column in (comparison.table[name] for name in comparison.rules.covariates):
        if column.levels:
            found[column.name] = column.values[comparison.examples]
        elif column.blank.any():
            found[column.name] = column.blank[comparison.examples].astype(np.float32)
    sizes = {name: len(rank_rows([values], len(values))[1]) for name, values in found.items()}
    return {name: found[name] for name in sorted(found, key=lambda name: -sizes[name]) if sizes[name] > 1}


def tiers(
    stratum: IntArray, labels: Sequence[FloatArray], queries: FloatArray, donors: FloatArray, *, precise: bool
) -> Iterator[Tier]:
    """Refine the strata by one label column after another, and leave each query in the last that has donors enough.

    That is one donor. For a `precise` estimate the columns after the first need more, if the queries would otherwise
    have too few neighbours on average. The first never does: a learnt effect is no substitute where labels are many.
    """
    strata = [stratum]
    sites = np.flatnonzero(queries)
    for values in labels:
        strata.append(rank_rows([strata[-1], values], len(stratum))[0])
    # One row for each depth, with the donors in each query's stratum.
    available = np.array([np.bincount(own, donors)[own[sites]] for own in strata], dtype=np.float32)
    for fewest in _FEWEST_DONORS if precise else _FEWEST_DONORS[:1]:
        is_enough = available[1:] > 0
        if fewest > 1:
            is_enough[1:] &= available[2:] >= fewest
        depth = is_enough.sum(axis=0)
        own_donors = available[depth, np.arange(len(sites))].astype(float)
        added_variance = queries[sites] @ (1 / neighbours_among(own_donors, 0))
        if added_variance <= _MOST_ADDED_VARIANCE * queries.sum():
            break
    for level in np.unique(depth).tolist():
        yield Tier(level, strata[level], sites[depth == level].astype(np.int32), own_donors[depth == level])


def neighbours_among(donors: FloatArray, queries: int) -> FloatArray:
    """A number that grows with the donors, so that matching approaches the efficient estimator (Lin et al. 2023)."""
    most = _MOST_IN_LARGE_TABLE if queries > _LARGE_TABLE else _MOST_NEIGHBOURS
    return np.asarray(np.minimum(np.round(_NEIGHBOURS_FACTOR * np.cbrt(donors)), donors).clip(1, most))
