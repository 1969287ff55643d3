"""Rows of totals, which would count people twice."""

from causalfair.core.errors import DataError
from causalfair.inputs.tables.columns import Column, spelling
from causalfair.inputs.tables.text import TOTAL_WORDS


def refuse_totals(column: Column) -> None:
    """Refuse a label such as `Total` in a column of groups, or in a table of counts."""
    for level in column.levels:
        if isinstance(level, str) and spelling(level).rstrip(":") in TOTAL_WORDS:
            raise DataError(
                f"Column {column.name!r} has rows labelled {level!r}, which would count people twice if they are "
                "totals. Remove those rows, or rename the label if they are not."
            )
