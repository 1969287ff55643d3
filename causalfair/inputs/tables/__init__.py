"""Users' tables, validated and encoded once, as sorted distinct rows with counts."""

from causalfair.inputs.tables.cells import rank_rows
from causalfair.inputs.tables.columns import Column
from causalfair.inputs.tables.frames import column_names, select_columns
from causalfair.inputs.tables.groups import Groups, find_groups
from causalfair.inputs.tables.loading import Names, Reading, as_names, design_columns, load_table
from causalfair.inputs.tables.roles import Positive, binary, measure, numbers
from causalfair.inputs.tables.table import Table

__all__ = [
    "Column",
    "Groups",
    "Names",
    "Positive",
    "Reading",
    "Table",
    "as_names",
    "binary",
    "column_names",
    "design_columns",
    "find_groups",
    "load_table",
    "measure",
    "numbers",
    "rank_rows",
    "select_columns",
]
