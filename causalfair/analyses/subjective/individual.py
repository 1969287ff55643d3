"""Dwork's individual fairness: the case in which everyone agrees on who is similar."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.analyses.declaration import Topic, analysis
from causalfair.analyses.subjective.inputs import per_person, similarity_matrix
from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.errors import DataError, listing
from causalfair.core.inference import Estimate, Verdict
from causalfair.core.results import Result, Rows, estimate_fields
from causalfair.core.wording import count_of

_PAIRS_AT_ONCE = 200_000
_ROUNDING = 1e-7


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class IndividualFairness(Result):
    _people: pd.Index
    _values: FloatArray
    _found: tuple[IntArray, IntArray, Any]  # each violation's two people and their similarity

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The violations, worst first."""
        order = np.argsort(-_excess(self._values, *self._found))
        person, other, similarity = (column[order] for column in self._found)
        del order
        difference = np.abs(self._values[person] - self._values[other])
        columns = {"person": self._people[person], "other": self._people[other]}
        distance = np.subtract(1, similarity, dtype=float)
        return pd.DataFrame(columns | {"distance": distance, "difference": difference}, copy=False)


@analysis(
    "Are similar people treated similarly?",
    Topic.SUBJECTIVE,
    verdicts="exact",
)
def individual_fairness(recommendations: Any, similarity: Any) -> IndividualFairness:
    """The pairs whose recommendations, from 0 to 1, differ by more than their distance, which is 1 - similarity.

    `similarity` is a symmetric matrix or a table of pairs; a pair need be listed only once.
    """
    people, values = per_person(recommendations, "recommendations")
    if ((values < 0) | (values > 1)).any():
        raise DataError("Recommendations must run from 0 to 1, as distances do. Rescale them.")
    compared, parts = 0, []
    for pairs in _rated_once(similarity_matrix(similarity, people), people):
        excess = _excess(values, *pairs)
        compared += int(np.count_nonzero(~np.isnan(excess)))
        parts.append([column[excess > _ROUNDING] for column in pairs])
    person, other, rating = map(np.concatenate, zip(*parts, strict=True))
    blank = int(np.isnan(values).sum())
    verdict = Verdict.VIOLATED if len(person) else Verdict.SATISFIED if compared else Verdict.NOT_ESTIMABLE
    reason = f"In {len(person):,} of {count_of(compared, 'rated pair')}, treatment differs more than the people do."
    return IndividualFairness(
        analysis="individual_fairness",
        title="Similar people, similar treatment",
        **estimate_fields([Estimate.exact("violating_pairs", None, len(person))], 0.05),
        verdicts={"individual_fairness": verdict},
        reasons={"individual_fairness": reason},
        assumptions=("The similarities are the right ones for this decision. A pair without one may differ freely.",),
        rows=Rows(len(values) - blank, {"blank recommendation": blank}),
        _people=people,
        _values=values.copy(),
        _found=(person, other, rating),
    )


def _rated_once(matrix: Any, people: pd.Index) -> Iterator[tuple[IntArray, IntArray, Any]]:
    """Runs of pairs with their similarity. One that is listed both ways is given from the earlier person's side."""
    mirror, size = matrix.T.tocsr(), len(people)
    for rows in chunks(size, max(size * _PAIRS_AT_ONCE // (matrix.nnz + 1), 1)):
        own = matrix[rows]
        mutual, returned = own.multiply(mirror[rows] > 0), mirror[rows].multiply(own > 0)
        first, second = (abs(mutual - returned) > 1e-6).nonzero()
        if len(first):
            raise DataError(
                f"{listing(people[[rows.start + first[0], second[0]]])} rate each other differently. Individual "
                "fairness needs one distance for each pair; subjective_fairness takes views that differ."
            )
        listed = (own - sparse.tril(mutual, rows.start, format="csr")).tocoo(copy=False)
        yield (rows.start + listed.row).astype(np.int32), listed.col.astype(np.int32), listed.data


def _excess(values: FloatArray, person: IntArray, other: IntArray, similarity: Any) -> FloatArray:
    """How far each pair's difference in treatment exceeds their distance."""
    excess = np.empty(len(person))
    for part in chunks(len(person)):
        excess[part] = np.abs(values[person[part]] - values[other[part]]) - (1 - similarity[part])
    return excess
