"""Loading a table of yes/no decisions and their outcomes."""

from collections.abc import Mapping
from typing import Unpack

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError
from causalfair.core.protocols import Label, Names, Positive, TableLike
from causalfair.inputs.tables.columns import spelling
from causalfair.inputs.tables.loading import TableOptions, load_table
from causalfair.inputs.tables.names import as_names
from causalfair.inputs.tables.roles import audited_values, binary, positive_for
from causalfair.inputs.tables.table import Table
from causalfair.inputs.tables.text import YES_NO

_MOST_LABELS = 20  # a column with more is no decision


def load_decisions(
    data: TableLike,
    protected: Names,
    prediction: str,
    outcome: str | None,
    others: Names = None,
    *,
    positive: Positive,
    threshold: float | None,
    seed: int,
    **table_options: Unpack[TableOptions],
) -> tuple[Table, FloatArray, FloatArray | None]:
    """The table, with its decisions and outcomes as 1, 0 and NaN."""
    table = decision_table(
        data, protected, prediction, outcome, others, threshold=threshold, seed=seed, **table_options
    )
    return table, *read_decisions(table, prediction, outcome, positive, threshold)


def decision_table(
    data: TableLike,
    protected: Names,
    prediction: str,
    outcome: str | None,
    others: Names,
    *,
    threshold: float | None,
    seed: int,
    **table_options: Unpack[TableOptions],
) -> Table:
    if not isinstance(prediction, str | int) or not isinstance(outcome, str | int | None):
        raise DataError("prediction= and outcome= each name one column. compare_models takes several predictions.")
    if prediction in as_names(protected) or (threshold is not None and prediction == outcome):
        raise DataError(f"Column {prediction!r} is given as the prediction and in another role. Name another column.")
    thresholds = None if threshold is None else {prediction: threshold}
    return load_table(data, [protected, prediction, outcome, others], thresholds=thresholds, seed=seed, **table_options)


def read_decisions(
    table: Table, prediction: str, outcome: str | None, positive: Positive, threshold: float | None
) -> tuple[FloatArray, FloatArray | None]:
    if threshold is not None:
        by_column = positive if isinstance(positive, Mapping) else {outcome or prediction: positive}
        decision = audited_values(table, prediction, by_column, threshold)[0]
        return decision, None if outcome is None else binary(table, outcome, by_column)
    if outcome is None:
        return binary(table, prediction, positive), None
    decision = binary(table, prediction, positive_for(table, prediction, [outcome], positive))
    return decision, binary(table, outcome, positive_for(table, outcome, [prediction], positive))


def several_labels(table: Table, prediction: str, positive: Positive) -> list[Label]:
    """The labels of a decision that has more than two, none of which is named as positive. Otherwise none."""
    column = table[prediction]
    if (positive.get(prediction) if isinstance(positive, Mapping) else positive) is not None:
        return []
    if not 2 < len(column.levels) <= _MOST_LABELS or all(spelling(level) in YES_NO for level in column.levels):
        return []
    return list(column.levels)


def decision_rule(prediction: str, threshold: float | None) -> tuple[str, ...]:
    """The note that states how a score became decisions."""
    return () if threshold is None else (f"A decision is positive when {prediction} >= {threshold:.10g}.",)
