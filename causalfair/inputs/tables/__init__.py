"""Users' tables, validated and encoded once, as sorted distinct rows with counts."""

from causalfair.inputs.tables.cells import rank_rows
from causalfair.inputs.tables.columns import Column
from causalfair.inputs.tables.frames import column_names, select_columns
from causalfair.inputs.tables.groups import Groups, find_groups
from causalfair.inputs.tables.loading import TableOptions, design_columns, load_table
from causalfair.inputs.tables.names import as_names, check_roles
from causalfair.inputs.tables.roles import binary, measure, numbers
from causalfair.inputs.tables.table import Table

__all__ = [
    "Column",
    "Groups",
    "Table",
    "TableOptions",
    "as_names",
    "binary",
    "check_roles",
    "column_names",
    "design_columns",
    "find_groups",
    "load_table",
    "measure",
    "numbers",
    "rank_rows",
    "select_columns",
]
