"""Matched metrics of a score over several thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalfair.analyses.matching import plots
from causalfair.analyses.matching.metrics import matched_metrics
from causalfair.core.errors import DataError
from causalfair.core.progress import track
from causalfair.core.results import Result
from causalfair.inputs.tables import TableOptions, load_table, numbers
from causalfair.inputs.tables.decisions import decision_rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ThresholdSweep(Result):
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        return plots.sweep(self._table, ax)


def matched_thresholds(
    data: Any, *, prediction: str, thresholds: Sequence[float] | None = None, **options: Any
) -> ThresholdSweep:
    """The gaps of `matched_metrics`, whose options it takes, at each threshold (default: the score's deciles).

    Terms read `fpr_gap@5`. Intervals are pointwise and there is no verdict: the largest of many gaps overstates.
    """
    if thresholds is None:
        table = load_table(
            data, [prediction], **{key: options[key] for key in TableOptions.__annotations__ if key in options}
        )
        scores = numbers(table[prediction])
        deciles = np.unique(table.quantiles(scores, np.arange(1, 10) / 10)).tolist()
        thresholds = [cut for cut in deciles if cut > np.nanmin(scores)]
    if len(thresholds) == 0:
        raise DataError(f"Column {prediction!r} gives no thresholds to try. Pass thresholds=, or use matched_metrics.")
    parts = []
    for threshold in track(sorted(set(thresholds)), "Thresholds", len(thresholds)):
        result = matched_metrics(data, prediction=prediction, threshold=threshold, **options)
        gaps = result.headline()
        parts.append(gaps.assign(term=gaps["term"] + f"@{threshold:.10g}", measure=gaps["term"], threshold=threshold))
        assumptions, rows, columns, settings = result.assumptions, result.rows, result.columns, result.settings
        blanks, notes = (
            result.blanks,
            tuple(note for note in result.notes if note not in decision_rule(prediction, threshold)),
        )
        del result  # a match is as large as the table
    return ThresholdSweep(
        analysis="matched_thresholds",
        title=f"Matched gaps over thresholds of {prediction}",
        _table=pd.concat(parts, ignore_index=True),
        assumptions=assumptions,
        rows=rows,
        columns=columns,
        blanks=blanks,
        notes=notes,
        settings={**settings, "threshold": list(thresholds)},
    )
