"""Pairs for a person who will pull two files: people who are alike in the covariates themselves."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalfair.analyses.matching.pairs import Source
from causalfair.core.arrays import FloatArray, IntArray
from causalfair.methods.learning.features import FEW_LABELS
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import constraints
from causalfair.methods.matched_means.neighbours import Space, nearest_with_ties
from causalfair.methods.matched_means.tiers import label_columns, tiers

_LABEL_WEIGHT = 100.0  # in the search, so that no difference in numbers outweighs a different label
_GOLDEN_RATIO = 0.6180339887498949  # its multiples spread evenly, so tied rows take turns without any draw


def review_pairs(source: Source, comparison: Comparison, values: FloatArray) -> pd.DataFrame:
    """Each focal row with its nearest reference row. `values` run over the whole table."""
    values = values[comparison.source]
    numbers = _standardised_numbers(comparison)
    labels = label_columns(comparison)
    query_point, donor_point = _nearest_points(comparison, numbers, list(labels.values()))

    # From points, which are distinct values of the covariates, back to rows. A row outside the comparison has cell -1.
    cell_of_row = source.by_row(comparison, np.arange(1, len(comparison.table) + 1, dtype=np.int32)) - 1
    rows = np.flatnonzero(cell_of_row >= 0)
    rows = rows[np.argsort(cell_of_row[rows], kind="stable")]
    point = comparison.point[cell_of_row[rows]]
    is_focal = comparison.focal[cell_of_row[rows]]
    paired = is_focal & np.isin(point, query_point)
    focal = rows[paired]
    chosen = donor_point[_in_turn(query_point, point[paired])]
    reference = rows[~is_focal][_in_turn(point[~is_focal], chosen)]

    cells = {"focal": cell_of_row[focal], "reference": cell_of_row[reference]}
    unlike = np.zeros(len(focal))
    for own in labels.values():
        unlike += np.nan_to_num(own[point[paired]], nan=-1) != np.nan_to_num(own[chosen], nan=-1)
    columns = {
        "group": pd.Series([comparison.label] * len(focal), dtype=object),
        "focal": source.names(focal),
        "reference": source.names(reference),
        "focal_value": values[cells["focal"]],
        "reference_value": values[cells["reference"]],
        "difference": values[cells["focal"]] - values[cells["reference"]],
        "distance": np.sqrt(np.square(numbers[point[paired]] - numbers[chosen]).sum(axis=1) + unlike),
        "labels_differ": unlike > 0,
    }
    for column in comparison.columns:
        for side, own in cells.items():
            columns[f"{column.name}_{side}"] = column.with_values(column.values[own]).decode()
    return pd.DataFrame(columns)


def adverse_first(pairs: pd.DataFrame, *, favourable: bool) -> pd.DataFrame:
    """Pairs in which the focal person fared worse come first: those with equal labels, by that gap, nearest first."""
    benefit = pairs["difference"].to_numpy() * (1 if favourable else -1)
    order = np.lexsort((pairs["distance"].round(9), benefit, pairs["labels_differ"], benefit >= 0))
    return pairs.iloc[order].reset_index(drop=True)


def _standardised_numbers(comparison: Comparison) -> FloatArray:
    """At each point, the numeric covariates over their standard deviations in both groups. A blank is the mean."""
    table = comparison.table
    columns = [np.zeros((len(comparison.examples), 0))]
    for column in (table[name] for name in comparison.rules.covariates):
        if not column.levels and (spread := table.spread(column.values)) > 0:
            centred = column.values[comparison.examples] - table.mean(column.values, ~column.blank).value
            columns.append(np.nan_to_num(centred / spread)[:, None])
    return np.hstack(columns)


def _nearest_points(comparison: Comparison, numbers: FloatArray, labels: list[FloatArray]) -> tuple[IntArray, IntArray]:
    """Each focal point with each of its equally near reference points."""
    stratum, box = constraints(comparison)
    queries = comparison.total(comparison.table.counts, comparison.focal)
    donors = comparison.total(comparison.table.counts, ~comparison.focal)
    space = Space(numbers, stratum, box, np.inf)
    links = [(stratum[:0], stratum[:0])]  # an empty start, in case there is no tier
    for tier in tiers(stratum, labels, queries, donors, precise=False):
        # Where a combination of labels is not shared, as many of the remaining ones as possible still are.
        indicators = [
            _LABEL_WEIGHT * (np.nan_to_num(own, nan=-1)[:, None] == levels)
            for own in labels[tier.depth :]
            if len(levels := np.unique(np.nan_to_num(own, nan=-1))) <= FEW_LABELS
        ]
        within = replace(space, coordinates=np.hstack([numbers, *indicators]), stratum=tier.stratum)
        links.append(nearest_with_ties(within, tier.queries, donors, 1))
    first, second = zip(*links, strict=True)
    return np.concatenate(first), np.concatenate(second)


def _in_turn(keys: IntArray, wanted: IntArray) -> IntArray:
    """For each wanted key, one of the places that hold it."""
    order = np.argsort(keys, kind="stable")
    first, end = (keys[order].searchsorted(wanted, side) for side in ("left", "right"))
    turns = (np.arange(len(wanted)) * _GOLDEN_RATIO + 0.5) % 1
    return np.asarray(order[first + (turns * (end - first)).astype(np.intp)])
