"""Who regards whom as similar, and totals over those sets. Nothing here grows with the square of the people."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from causalfair.arrays import BoolArray, FloatArray, IntArray, chunks

_PAIRS_AT_ONCE = 500_000


@dataclass(frozen=True, eq=False)
class Peers:
    """Each person has a `kind`, and `sees[a, b]` is 1 if people of kind a regard those of kind b as similar.

    A kind is a cluster, or one person. Everyone is in their own set.
    """

    kind: IntArray
    sees: Any

    @cached_property
    def _unlisted_self(self) -> BoolArray:
        return np.asarray(self.sees.diagonal() == 0)[self.kind]

    @cached_property
    def _blocks(self) -> list[tuple[slice, Any]]:
        """The matrix in runs of rows, since a product with all of it would copy it whole as floats."""
        size = self.sees.shape[0]
        return [(rows, self.sees[rows]) for rows in chunks(size, max(size * _PAIRS_AT_ONCE // (self.sees.nnz + 1), 1))]

    def _by_person(self, by_kind: FloatArray, values: FloatArray) -> FloatArray:
        return np.asarray(by_kind[self.kind] + self._unlisted_self * values)

    def in_own_set(self, values: FloatArray) -> FloatArray:
        """For each person, the sum over the people whom they regard as similar."""
        by_kind = np.bincount(self.kind, values, self.sees.shape[0])
        return self._by_person(np.concatenate([block @ by_kind for _, block in self._blocks]), values)

    def in_sets_holding(self, values: FloatArray) -> FloatArray:
        """For each person, the sum over the people who regard them as similar."""
        by_kind, total = np.bincount(self.kind, values, self.sees.shape[0]), np.zeros(self.sees.shape[0])
        for rows, block in self._blocks:
            np.add.at(total, block.indices, np.repeat(by_kind[rows], np.diff(block.indptr)))
        return self._by_person(total, values)

    def least(self, values: FloatArray, *, holding: bool = False) -> FloatArray:
        """For each person, the least value in their own set, or among those `holding` them in theirs."""
        by_kind, seen = np.full((2, self.sees.shape[0]), np.inf)
        np.minimum.at(by_kind, self.kind, values)
        for rows, block in self._blocks:
            lengths = np.diff(block.indptr)
            if holding:
                np.minimum.at(seen, block.indices, np.repeat(by_kind[rows], lengths))
            elif block.nnz:
                seen[rows][lengths > 0] = np.minimum.reduceat(by_kind[block.indices], block.indptr[:-1][lengths > 0])
        return np.asarray(np.minimum(seen[self.kind], values))

    def members(self, person: int) -> IntArray:
        """One person's set, without themselves."""
        found = np.flatnonzero(np.isin(self.kind, self.sees[[self.kind[person]]].indices))
        return np.setdiff1d(found, person)


def at_least(similarity: Any, delta: float) -> Any:
    """The entries of a sparse matrix that reach `delta`, up to rounding, as ones."""
    slack = 1e-6 if similarity.dtype == np.float32 else 1e-12
    reached = (similarity.data >= delta - slack).astype(np.int8)
    sees = sparse.csr_array((reached, similarity.indices.copy(), similarity.indptr.copy()), similarity.shape)
    sees.eliminate_zeros()
    return sees
