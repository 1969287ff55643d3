"""Two ways in which held-out rows are not new to the estimator, so that a certificate would flatter it."""

from collections.abc import Sequence

import numpy as np

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.inputs.tables import Column, Table, rank_rows
from causalfair.methods.learning import learn

_UNLIKELY_TWINS = 0.1  # rows like it that chance would give; a row with fewer, and a twin, is suspect
_FEWEST_COPIES = 0.01  # of the rows: fewer cannot move a gap by much
_MOST_MIXED = 0.1  # of the sets of twins whose outcomes would differ by chance
_BY_HEART = 0.2  # of a good learner's squared error; a forest has about 0.14 of it on its own rows
_LEAST_NOISE = 0.2  # of the outcome's variance, below which a better model might really be all but flawless
_FEWEST_TESTED = 100


def copied_people(table: Table, names: Sequence[str], outcome: FloatArray) -> IntArray | None:
    """A number for each row that copies of one person share, or None if the table has no copies to speak of.

    Resampling and joins make copies. Different people also tie, but on common values, and their outcomes differ.
    """
    rows = len(table)
    cell, examples = table.cells(names)
    sizes = np.bincount(cell)
    log_twins = np.full(len(sizes), np.log(rows))
    for name in names:
        codes = rank_rows([table[name].values], rows)[0]
        log_twins += np.log(np.bincount(codes)[codes[examples]] / rows)
    suspect = (sizes > 1) & (log_twins < np.log(_UNLIKELY_TWINS))
    if (sizes[suspect] - 1).sum() < _FEWEST_COPIES * rows:
        return None
    is_mixed = np.bincount(cell, outcome != outcome[examples][cell]) > 0
    shares = np.unique(outcome, return_counts=True)[1] / rows
    lengths, sets = np.unique(sizes[suspect], return_counts=True)
    by_chance = sets @ np.array([1 - np.sum(shares**length) for length in lengths])
    if is_mixed[suspect].sum() > _MOST_MIXED * by_chance:
        return None
    return np.where(suspect[cell], examples[cell], np.arange(rows))


def is_learnt_by_heart(
    table: Table, columns: Sequence[Column], outcome: FloatArray, answers: FloatArray, halves: BoolArray, seed: int
) -> bool:
    """Whether the answers are far better than the inputs allow, going by a learner that saw half of the rows."""
    tested = ~halves
    if not columns or tested.sum() < _FEWEST_TESTED:
        return False
    own, variance = np.square(answers - outcome)[tested].mean(), outcome[tested].var()
    if not own < _BY_HEART * variance:
        return False
    model = learn(table, columns, outcome, train=halves, seed=seed).fitted
    errors = np.square(model.predict([column.values[tested] for column in columns]) - outcome[tested])
    # The least that the learner's error could be, so that a few outliers or rare events accuse nobody.
    least = errors.mean() - 2 * errors.std() / np.sqrt(len(errors))
    return bool(least > _LEAST_NOISE * variance and own < _BY_HEART * least)
