"""Ways in which an estimator knows more of the held-out people than of new ones, so that a certificate misleads."""

from collections.abc import Sequence

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError
from causalfair.methods.learning import learn
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.directions import learnable
from causalfair.workflows.repair.reading import is_numbering

_BY_HEART = 0.2  # of a good learner's squared error; a forest has about 0.14 of it on its own rows
_DOUBTFUL = 0.7  # of the same; boosted trees have about 0.5 on their own rows, and an honest classifier 1.4
_LEAST_NOISE = 0.2  # of the outcome's variance, below which a better model might really be all but flawless
_MOST_UNREAD = 0.1  # of a column's cells; a learner that lacks more, as with free text, is no match for the estimator
_FEWEST_TESTED = 100
_SORTED = 0.5  # of the changes of group from one row to the next that a random order would have
_SEEN = (
    "The fitted estimator knows y better than its inputs seem to allow, so it may have learnt from these rows, and "
    "their gaps may not hold for new people. Pass other rows, or more of them, or prefit=False."
)


def doubt_by_order(cohort: Cohort, names: Sequence[str]) -> str | None:
    """A row number in a table that is sorted by group gives the group away, but for these rows alone."""
    for name in (name for name in names if is_numbering(cohort.table, name)):
        groups = cohort.groups.codes[np.unique(cohort.table[name].values, return_index=True)[1]]
        shares = np.unique(groups, return_counts=True)[1] / len(groups)
        if np.mean(np.diff(groups) != 0) < _SORTED * (1 - shares @ shares):
            return (
                f"The estimator reads {name!r}, which numbers these rows group by group. New people's numbers will "
                "not tell their group, so their gaps may differ. Leave the column out."
            )
    return None


def doubt_by_skill(held: Cohort, names: Sequence[str], answers: FloatArray, halves: BoolArray, seed: int) -> str | None:
    """Answers that are better than the inputs seem to allow were learnt from these rows. Raises if far better.

    The measure is a learner that saw half of the rows.
    """
    table, outcome, tested = held.table, held.outcome, ~halves
    columns = learnable([table[name] for name in names])
    if not columns or tested.sum() < _FEWEST_TESTED:
        return None
    own, variance = np.square(answers - outcome)[tested].mean(), outcome[tested].var()
    if not own < _DOUBTFUL * variance:
        return None
    model = learn(table, columns, outcome, train=halves, seed=seed).fitted
    errors = np.square(model.predict([column.values[tested] for column in columns]) - outcome[tested])
    # The least that the learner's error could be, so that a few outliers or rare events accuse nobody.
    least = errors.mean() - 2 * errors.std() / np.sqrt(len(errors))
    if not least > _LEAST_NOISE * variance:
        return None
    if own < _BY_HEART * min(least, variance):
        raise DataError(
            "The fitted estimator knows y far better than its inputs allow, so it seems to have learnt from these "
            "rows, and no certificate on them would hold. Pass other rows, or prefit=False."
        )
    unread = [(column.blank & ~table[column.name].blank).mean() for column in columns]
    is_a_match = len(columns) == len(names) and max(unread) <= _MOST_UNREAD
    return _SEEN if is_a_match and own < _DOUBTFUL * least else None
