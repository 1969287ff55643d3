"""Users' tables, validated and encoded once, as sorted distinct rows with counts."""

from causalfair.tables.cells import rank_rows
from causalfair.tables.columns import Column
from causalfair.tables.frames import column_names, select_columns
from causalfair.tables.groups import Groups, find_groups
from causalfair.tables.loading import Names, Reading, as_names, design_columns, load_table
from causalfair.tables.roles import Positive, binary, measure, numbers
from causalfair.tables.table import Table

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
