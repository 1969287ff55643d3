"""Reading recommendations, and similarity given as a matrix or as a table of pairs."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.core.arrays import FloatArray, IntArray
from causalfair.core.errors import DataError, listing
from causalfair.core.protocols import Label, TableLike
from causalfair.inputs.tables import column_names, select_columns
from causalfair.inputs.tables.encoding import as_numbers

PAIR_COLUMNS = ["person", "other", "similarity"]
UNUSED_ALPHA = 0.05  # exact figures have no intervals, but a result asks for a level
ROUNDING = 1e-12  # so that a value which equals a limit on paper also does in floating point
SINGLE_ROUNDING = 1e-6  # the same for ratings in single precision
_ROUNDING_BELOW_ZERO = 1e-9  # a computed rating, such as one minus a distance, can fall this far under 0


class SparseMatrix(Protocol):
    """A scipy sparse array or matrix."""

    def tocsr(self) -> Any: ...


type PerPerson = pd.Series | np.ndarray | Sequence[float] | dict[Label, float]
type Similarity = TableLike | np.ndarray | Sequence[Sequence[float]] | SparseMatrix


def check_share(option: str, value: float, *, excluding: int) -> None:
    """Refuse what is not between 0 and 1, or is the end that makes no sense."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1 or value == excluding:
        raise DataError(f"{option}={value!r} must be a number between 0 and 1, and not {excluding}.")


def per_person(values: Any, role: str) -> tuple[pd.Index, FloatArray]:
    """The people, and a number for each."""
    if not isinstance(values, dict) and np.ndim(values) != 1:
        raise DataError(f"The {role} must be one value for each person, as in a Series whose index names them.")
    series = values if isinstance(values, pd.Series | dict) else np.asarray(values)
    series = pd.Series(series).rename(role)
    if len(series) == 0:
        raise DataError(f"There are no {role}.")
    return series.index, as_numbers(series)


def positions(people: pd.Index, names: Any, where: str) -> IntArray:
    """Where each name stands among the people."""
    if not people.is_unique:
        raise DataError(f"{listing(people[people.duplicated()][:1])} names two people. Give each their own index.")
    found: IntArray = people.get_indexer(names)
    if (found < 0).any():
        strangers = pd.unique(np.asarray(names, dtype=object)[found < 0])
        raise DataError(f"{where} names {listing(strangers, 3)}, who is not among the people. Check the index.")
    return found


def similarity_matrix(similarity: Any, people: pd.Index) -> sparse.csr_array:
    """A sparse matrix in the people's order, whose row i is how i sees others. What is not stated is absent."""
    size = len(people)
    if isinstance(similarity, list | tuple | np.ndarray) or sparse.issparse(similarity):
        matrix = similarity if sparse.issparse(similarity) else _dense(similarity)
        if matrix.shape != (size, size):
            raise DataError(f"The similarity matrix has shape {matrix.shape}, but there are {size:,} people.")
    elif isinstance(similarity, pd.DataFrame) and _is_square(similarity, people):
        rows, columns = (positions(axis, people, "The recommendations' index") for axis in similarity.axes)
        matrix = _dense(similarity)[np.ix_(rows, columns)]
    else:
        person, other, rating = rated_pairs(similarity, people)
        matrix = sparse.csr_array((rating, (person, other)), (size, size))
    matrix = sparse.csr_array(matrix)
    _check_ratings(matrix.data)
    return matrix


def rated_pairs(table: Any, people: pd.Index) -> tuple[IntArray, IntArray, FloatArray]:
    """Each distinct pair of a long table, with its rating. Without a third column, listed pairs are similar."""
    names = column_names(table)
    if set(names) >= set(PAIR_COLUMNS[:2]):
        names = [name for name in PAIR_COLUMNS if name in names]
    if len(names) not in (2, 3):
        raise DataError(
            "The similarity must be a square table whose index and columns name the people, or a table of pairs "
            f"with columns {listing(PAIR_COLUMNS)}."
        )
    frame = select_columns(table, names)
    person, other = (positions(people, frame[name], f"Column {name!r} of the pairs") for name in names[:2])
    rating = as_numbers(frame[names[2]]) if len(names) == 3 else np.ones(len(frame))
    _check_ratings(rating)
    # Sorted by pair, with the blank ratings first and dropped, a repeat follows the row that it repeats.
    key = np.where(np.isnan(rating), -1, person * len(people) + other)
    order = np.argsort(key, kind="stable")[np.count_nonzero(key < 0) :]
    repeated = np.diff(key[order], prepend=-1) == 0
    if len(clashes := order[repeated & (np.diff(rating[order], prepend=0) != 0)]):
        pair = people[[person[clashes[0]], other[clashes[0]]]]
        raise DataError(f"The pair {listing(pair)} is rated twice, differently. Keep one rating.")
    kept = order[~repeated]
    return person[kept], other[kept], rating[kept]


def _is_square(table: pd.DataFrame, people: pd.Index) -> bool:
    return bool(table.shape == (len(people), len(people)) and table.columns.isin(people).any())


def _dense(matrix: Any) -> Any:
    try:
        values = np.asarray(matrix)
        return np.nan_to_num(values if values.dtype == np.float32 else values.astype(float), posinf=np.inf)
    except (TypeError, ValueError) as error:
        raise DataError("The similarity matrix must hold numbers from 0 to 1, in rows of equal length.") from error


def _check_ratings(ratings: FloatArray) -> None:
    if len(outside := ratings[(ratings < -_ROUNDING_BELOW_ZERO) | (ratings > 1 + SINGLE_ROUNDING)]):
        raise DataError(f"The similarity holds {outside[0]:g}. Rescale it to run from 0 (unlike) to 1 (the same).")
