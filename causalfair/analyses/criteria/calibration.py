"""Calibration by group: how often the outcome occurs at the same score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.bands import band_edges, band_of
from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Estimate
from causalfair.core.inference.confusion import Confusion
from causalfair.core.results import tabulate
from causalfair.inputs.tables import Column, Groups, Table
from causalfair.methods.matched_means.comparison import Comparison
from causalfair.methods.matched_means.design import design
from causalfair.methods.matched_means.estimation import MatchedSample
from causalfair.methods.matched_means.gaps import mean_terms
from causalfair.methods.matched_means.options import Rules

# Gaps of opposite signs at low and high scores would cancel in the average, so each third is judged too.
THIRDS = {f"calibration_gap_{part}": f"in the {part} third of scores, " for part in ("lowest", "middle", "highest")}
_PLOTTED_BANDS = 10
# Gaps are taken in bands that leave no room for the groups' scores to differ within one, yet mostly hold both groups.
_PEOPLE_PER_BAND = 40
_FEWEST_BANDS, _MOST_BANDS = 20, 1_000


def calibration(
    table: Table, groups: Groups, score: FloatArray, truth: FloatArray, known: BoolArray, alpha: float
) -> tuple[list[Estimate], pd.DataFrame]:
    """Each focal group's gaps in the outcome at the same score, and every group's calibration curve."""
    bands = max(_FEWEST_BANDS, min(table.people(known) // _PEOPLE_PER_BAND, _MOST_BANDS))
    wide, narrow = band_edges(table, score, known, [_PLOTTED_BANDS, bands])
    curves = _curves(table, groups, score, truth, known, wide, alpha)
    parts = [
        Column("group", np.where(known, groups.codes, -1.0)),
        Column("band", band_of(narrow, score).astype(float)),
        Column("truth", truth),
    ]
    banded = table.with_only(parts).collapse(part.name for part in parts)[0]
    return _gaps(banded, replace(groups, codes=banded["group"].values.astype(np.intp))), curves


def _curves(
    table: Table,
    groups: Groups,
    score: FloatArray,
    truth: FloatArray,
    known: BoolArray,
    edges: FloatArray,
    alpha: float,
) -> pd.DataFrame:
    """The mean score and the rate of the outcome in each band of each group."""
    # Each band of each group counts as a group, whose "selection rate" is then the rate of the outcome.
    key = np.where(known, groups.codes * len(edges) + band_of(edges, score), -1)
    confusion = Confusion(table, key, [label for label in groups.labels for _ in edges], truth)
    masses = confusion.mass.sum(axis=1)
    filled = np.flatnonzero(masses)
    rows = tabulate([confusion.estimate("selection_rate", cell) for cell in filled.tolist()], alpha)
    sums = np.bincount(key + 1, table.mass * score, len(confusion.labels) + 1)[1:]
    rows = rows.assign(score=sums[filled] / masses[filled]).rename(columns={"estimate": "outcome_rate"})
    return rows.filter(["group", "score", "outcome_rate", "ci_low", "ci_high", "count"])


def _gaps(banded: Table, groups: Groups) -> list[Estimate]:
    """The gaps in the outcome after exact matching on the band: over all scores, and in each third of them."""
    band = banded["band"].values
    third = banded.quantiles(np.where(groups.codes < 0, np.nan, band), [1 / 3, 2 / 3]).searchsorted(band)
    ranges: dict[str, BoolArray | bool] = {"calibration_gap": True}
    ranges |= {term: third == index for index, term in enumerate(THIRDS)}
    gaps = []
    for focal in groups.focal:
        for term, inside in ranges.items():
            comparison = Comparison(banded, groups, focal, Rules(exact=("band",)), inside)
            has_both = comparison.focal.any() and not comparison.focal.all()
            if term in THIRDS and not has_both:
                continue
            truth = banded["truth"].values[comparison.source]
            sample = MatchedSample(comparison, design(comparison), truth, binary=True, corrected=False)
            means = sample.means(np.ones(len(truth), dtype=bool))
            gap = mean_terms(sample, means, (term, "", ""), "the groups share no scores")[0]
            gaps.append(replace(gap, people=banded.people(groups.compared(focal))))
    return gaps
