"""The names of columns, as users give them."""

from collections.abc import Iterable

import pandas as pd

from causalfair.core.errors import DataError
from causalfair.core.protocols import Names


def as_names(names: Names) -> list[str]:
    """None, one name or several as a list without repeats. A set is sorted, since it has no order of its own."""
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [names]
    listed = sorted(names, key=str) if isinstance(names, set | frozenset) else list(names)
    if any(not isinstance(name, str | int) for name in listed) or isinstance(names, pd.Series):
        raise DataError("Columns are given by name, as in protected='sex' or covariates=['age', 'income'].")
    return list(dict.fromkeys(listed))


def check_roles(protected: Names, covariates: Names, audited: Names) -> None:
    """Refuse a column that is given two roles."""
    for name in as_names(covariates):
        if name in as_names(protected) or name in as_names(audited):
            role = "protected" if name in as_names(protected) else "audited"
            raise DataError(f"Column {name!r} is the {role} column, so it cannot also be held equal. Leave it out.")
