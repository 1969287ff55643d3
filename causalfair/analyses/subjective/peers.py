"""Who regards whom as similar, and totals over those sets. Nothing here grows with the square of the people."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from causalfair.analyses.subjective.inputs import ROUNDING, SINGLE_ROUNDING
from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks

_PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Peers:
    """Each person has a `kind`, and `sees[a, b]` is 1 if people of kind a regard those of kind b as similar.

    A kind is a cluster, or one person. Everyone is in their own set.
    """

    kind: IntArray
    sees: sparse.csr_array

    @cached_property
    def _unlisted_self(self) -> BoolArray:
        """The people whose kind does not see itself, and who must be added to their own set."""
        return np.asarray(self.sees.diagonal() == 0)[self.kind]

    def _blocks(self) -> Iterator[tuple[slice, IntArray, IntArray]]:
        """The matrix in runs of rows, each with the kinds that it sees and where each row of them starts."""
        size = self.sees.shape[0]
        starts = self.sees.indptr
        for rows in chunks(size, max(size * _PAIRS_AT_ONCE // (self.sees.nnz + 1), 1)):
            own = starts[rows.start : rows.stop + 1]
            yield rows, self.sees.indices[own[0] : own[-1]], own - own[0]

    def _over_seen(self, operation: np.ufunc, by_kind: FloatArray, empty: float, *, holding: bool) -> FloatArray:
        """For each kind, a sum or minimum over the kinds that it sees, or over those `holding` it in their sets."""
        found = np.full(len(by_kind), empty)
        for rows, seen, starts in self._blocks():
            lengths = np.diff(starts)
            if holding:
                operation.at(found, seen, np.repeat(by_kind[rows], lengths))
            elif len(seen):
                found[rows][lengths > 0] = operation.reduceat(by_kind.take(seen), starts[:-1][lengths > 0])
        return found

    def total(self, values: FloatArray, *, holding: bool = False) -> FloatArray:
        """For each person, the sum over their own set, or over the people `holding` them in theirs."""
        by_kind = np.bincount(self.kind, values, self.sees.shape[0]).astype(float, copy=False)
        totals = self._over_seen(np.add, by_kind, 0.0, holding=holding)[self.kind]
        return np.add(totals, values, out=totals, where=self._unlisted_self)

    def least(self, values: FloatArray, *, holding: bool = False) -> FloatArray:
        """As `total`, for the least value."""
        by_kind = np.full(self.sees.shape[0], np.inf)
        np.minimum.at(by_kind, self.kind, values)
        seen = self._over_seen(np.minimum, by_kind, np.inf, holding=holding)[self.kind]
        return np.minimum(seen, values, out=seen)

    def members(self, person: int) -> IntArray:
        """One person's set, without themselves."""
        found = np.flatnonzero(np.isin(self.kind, self.sees[[self.kind[person]]].indices))
        return np.setdiff1d(found, person)


def at_least(similarity: sparse.csr_array, delta: float) -> sparse.csr_array:
    """The entries of a sparse matrix that reach `delta`, up to rounding, as ones."""
    slack = SINGLE_ROUNDING if similarity.dtype == np.float32 else ROUNDING
    reached = (similarity.data >= delta - slack).astype(np.int8)
    sees = sparse.csr_array((reached, similarity.indices.copy(), similarity.indptr.copy()), similarity.shape)
    sees.eliminate_zeros()
    return sees
