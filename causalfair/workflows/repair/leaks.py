"""Whether a fitted estimator has learnt from the rows that are to test it, so that a certificate would flatter it."""

from collections.abc import Sequence

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.methods.learning import learn
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.directions import learnable

_BY_HEART = 0.2  # of a good learner's squared error; a forest has about 0.14 of it on its own rows
_DOUBTFUL = 0.7  # of the same; boosted trees have about 0.5 on their own rows, and an honest classifier 1.4
_LEAST_NOISE = 0.2  # of the outcome's variance, below which a better model might really be all but flawless
_MOST_UNREAD = 0.1  # of a column's cells; a learner that lacks more, as with free text, is no match for the estimator
_FEWEST_TESTED = 100


def may_have_seen(held: Cohort, names: Sequence[str], answers: FloatArray, halves: BoolArray, seed: int) -> bool:
    """Whether the answers are better than the inputs seem to allow. Raises if they are far better.

    The measure is a learner that saw half of the rows.
    """
    table, outcome, tested = held.table, held.outcome, ~halves
    columns = learnable([table[name] for name in names])
    if not columns or tested.sum() < _FEWEST_TESTED:
        return False
    own, variance = np.square(answers - outcome)[tested].mean(), outcome[tested].var()
    if not own < _DOUBTFUL * variance:
        return False
    model = learn(table, columns, outcome, train=halves, seed=seed).fitted
    errors = np.square(model.predict([column.values[tested] for column in columns]) - outcome[tested])
    # The least that the learner's error could be, so that a few outliers or rare events accuse nobody.
    least = errors.mean() - 2 * errors.std() / np.sqrt(len(errors))
    if not least > _LEAST_NOISE * variance:
        return False
    if own < _BY_HEART * min(least, variance):
        raise DataError(
            "The fitted estimator knows y far better than its inputs allow, so it seems to have learnt from these "
            "rows, and no certificate on them would hold. Pass other rows, or prefit=False."
        )
    unread = [(column.blank & ~table[column.name].blank).mean() for column in columns]
    is_a_match = len(columns) == len(names) and max(unread) <= _MOST_UNREAD
    return bool(is_a_match and own < _DOUBTFUL * least)
