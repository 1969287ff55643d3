"""The columns that a repair may lean on.

X can hold more than a model should read, such as the label, the group under another name, or a row number in a sorted
table. A repair would close the held-out gap by these, and leave it open for new people.
"""

import numpy as np
import pandas as pd

from causalfair.inputs.tables import Table
from causalfair.workflows.repair.scoring import Scorer

_PROBED = 2_000  # rows
_LEAST_COLLISIONS = 10  # that chance would give among so many whole numbers, for their absence to mark an id


def columns_in_use(scorer: Scorer, frame: pd.DataFrame) -> list[str]:
    """The estimator's columns, less those that a pipeline drops: shuffling such a one changes no score."""
    parameters = scorer.model.get_params() if hasattr(scorer.model, "get_params") else {}
    if not any("__" in key for key in parameters):
        return scorer.columns  # a plain estimator was meant to read them all, even if it found no use for some
    rng = np.random.default_rng(0)
    rows = frame[scorer.columns].take(rng.permutation(len(frame))[:_PROBED])
    order = rng.permutation(len(rows))
    score = scorer.answers if scorer.positive is None else scorer.log_odds

    def shuffled(name: str) -> pd.DataFrame:
        copy = rows.copy()
        copy[name] = rows[name].take(order).set_axis(rows.index)
        return copy

    try:
        own = score(rows)
        rounding = 1e-9 * np.ptp(own)
        return [name for name in scorer.columns if not (np.abs(score(shuffled(name)) - own) <= rounding).all()]
    except ValueError:
        return scorer.columns  # it checks its inputs; if it fails on real rows too, the tuning says so


def is_numbering(table: Table, name: str) -> bool:
    """Whether a column gives each row, or each cluster, a whole number of its own, as chance would not."""
    column = table[name]
    if column.kind == "categorical" or (column.values % 1 != 0).any():
        return False
    distinct = len(np.unique(column.values))
    is_own = distinct == len(table)
    if table.clusters is not None and not is_own:
        pairs = np.unique(np.column_stack([table.clusters, column.values]), axis=0)
        is_own = distinct == len(pairs) == len(np.unique(table.clusters))
    return bool(is_own and distinct**2 > 2 * _LEAST_COLLISIONS * np.ptp(column.values))
