"""Matched metrics of a score over several thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Required, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.declaration import InAudit, Topic, analysis
from causalfair.analyses.matching import plots
from causalfair.analyses.matching.in_audit import decision_roles
from causalfair.analyses.matching.metrics import matched_metrics
from causalfair.core.errors import DataError
from causalfair.core.inference import Unit
from causalfair.core.progress import track
from causalfair.core.protocols import (
    Effect,
    GraphLike,
    GroupChoice,
    Names,
    Positive,
    TableLike,
)
from causalfair.core.results import Result
from causalfair.inputs.tables import TableOptions, load_table, numbers
from causalfair.inputs.tables.decisions import decision_rule
from causalfair.methods.matched_means.options import MatchOptions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ThresholdSweep(Result):
    """What `matched_thresholds` returns. `tidy()` has a `measure` and a `threshold` column."""

    def plot(self, ax: Axes | None = None) -> Axes:
        """The matched gaps against the threshold, with pointwise intervals."""
        return plots.sweep(self._table, ax)


class SweepOptions(MatchOptions, total=False):
    """The options of `matched_metrics` that hold at every threshold."""

    protected: Required[Names]
    outcome: str | None
    covariates: Names
    graph: GraphLike | None
    effect: Effect
    focal: GroupChoice
    reference: GroupChoice
    positive: Positive
    favourable: bool
    bias_correction: bool
    id: str | None
    alpha: float
    tolerance: float | None
    seed: int


@analysis(
    "Do the matched gaps depend on the threshold?",
    Topic.COMPARABLE_PEOPLE,
    verdicts="none",
    in_audit=InAudit(place=2, on_request=True, roles=decision_roles),
)
def matched_thresholds(
    data: TableLike, *, prediction: str, thresholds: Sequence[float] | None = None, **options: Unpack[SweepOptions]
) -> ThresholdSweep:
    """The gaps of `matched_metrics`, whose options it takes, at each threshold.

    Terms read `fpr_gap@5`. Intervals are pointwise and there is no verdict: the largest of many gaps overstates.

    Parameters
    ----------
    prediction
        The score under audit.
    thresholds
        The thresholds to try, by default the score's deciles. A score at or above one is a positive decision.

    Returns
    -------
    ThresholdSweep
        The matched and the raw gaps at each threshold.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> data = pd.DataFrame({"sex": ["F", "F", "M", "M"] * 50, "score": [1, 2, 1, 3] * 50, "job": "clerk"})
    >>> result = cf.matched_thresholds(
    ...     data, protected="sex", reference="M", prediction="score", exact="job", thresholds=[2, 3]
    ... )
    >>> print(f"{result.tidy().set_index('term')['estimate']['selection_rate_gap@3']:.2f}")
    -0.50
    """
    if thresholds is None:
        table_options: Any = {key: value for key, value in options.items() if key in TableOptions.__annotations__}
        table = load_table(data, [prediction], **table_options)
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
        # All but the rule's own note is the same at every threshold.
        shared = {name: getattr(result, name) for name in ("assumptions", "rows", "columns", "blanks")}
        notes = tuple(note for note in result.notes if note not in decision_rule(prediction, threshold))
        settings = result.settings
        del result  # a match is as large as the table
    return ThresholdSweep(
        analysis="matched_thresholds",
        title=f"Matched gaps over thresholds of {prediction}",
        _table=pd.concat(parts, ignore_index=True),
        units={term: Unit.POINTS for part in parts for term in part["term"]},
        **shared,
        notes=notes,
        settings={**settings, "threshold": list(thresholds)},
    )
