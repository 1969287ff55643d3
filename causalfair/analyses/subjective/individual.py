"""Dwork's individual fairness: the case in which everyone agrees on who is similar."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.analyses.declaration import Topic, analysis
from causalfair.analyses.subjective.inputs import (
    SINGLE_ROUNDING,
    UNUSED_ALPHA,
    PerPerson,
    Similarity,
    per_person,
    similarity_matrix,
)
from causalfair.core.arrays import FloatArray, IntArray, chunks
from causalfair.core.errors import DataError, listing
from causalfair.core.inference import Estimate, Verdict
from causalfair.core.results import Result, Rows, estimate_fields
from causalfair.core.wording import count_of

_PAIRS_AT_ONCE = 200_000
_ROUNDING = 1e-7  # an excess this small is the rounding of a similarity in single precision


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class IndividualFairness(Result):
    """What `individual_fairness` returns. `pairs` lists the violations."""

    _people: pd.Index
    _values: FloatArray
    _found: tuple[IntArray, IntArray, FloatArray]  # each violation's two people and their similarity

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The violations, worst first."""
        order = np.argsort(-_excess(self._values, *self._found))
        person, other, similarity = self._found
        person, other, similarity = person[order], other[order], similarity[order]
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
def individual_fairness(recommendations: PerPerson, similarity: Similarity) -> IndividualFairness:
    """The pairs whose recommendations, from 0 to 1, differ by more than their distance, which is 1 - similarity.

    This is the Lipschitz condition of Dwork et al. (2012). A pair without a similarity may differ freely.

    Parameters
    ----------
    recommendations
        A number from 0 to 1 for each person, as in a Series whose index names them.
    similarity
        From 0 to 1: a symmetric matrix, or a table with columns `person`, `other` and `similarity`, in which a pair
        need be listed only once.

    Returns
    -------
    IndividualFairness
        The verdict, and the violating `pairs`.

    Examples
    --------
    >>> import causalfair as cf
    >>> result = cf.individual_fairness([0.9, 0.4], [[1, 0.8], [0.8, 1]])
    >>> print(result.verdicts["individual_fairness"], len(result.pairs))
    violated 1
    """
    people, values = per_person(recommendations, "recommendations")
    if ((values < 0) | (values > 1)).any():
        raise DataError("Recommendations must run from 0 to 1, as distances do. Rescale them.")
    compared = 0
    parts = []
    for pairs in _rated_once(similarity_matrix(similarity, people), people):
        excess = _excess(values, *pairs)
        compared += int(np.count_nonzero(~np.isnan(excess)))
        parts.append([column[excess > _ROUNDING] for column in pairs])
    person, other, rating = map(np.concatenate, zip(*parts, strict=True))
    blank = int(np.isnan(values).sum())
    if len(person):
        verdict = Verdict.VIOLATED
    elif compared:
        verdict = Verdict.SATISFIED
    else:
        verdict = Verdict.NOT_ESTIMABLE
    reason = f"In {len(person):,} of {count_of(compared, 'rated pair')}, treatment differs more than the people do."
    return IndividualFairness(
        analysis="individual_fairness",
        title="Similar people, similar treatment",
        **estimate_fields([Estimate.exact("violating_pairs", None, len(person))], UNUSED_ALPHA),
        verdicts={"individual_fairness": verdict},
        reasons={"individual_fairness": reason},
        assumptions=("The similarities are the right ones for this decision. A pair without one may differ freely.",),
        rows=Rows(len(values) - blank, {"blank recommendation": blank}),
        _people=people,
        _values=values.copy(),
        _found=(person, other, rating),
    )


def _rated_once(matrix: sparse.csr_array, people: pd.Index) -> Iterator[tuple[IntArray, IntArray, FloatArray]]:
    """Runs of pairs with their similarity. One that is listed both ways is given from the earlier person's side."""
    mirror = matrix.T.tocsr()
    size = len(people)
    for rows in chunks(size, max(size * _PAIRS_AT_ONCE // (matrix.nnz + 1), 1)):
        own = matrix[rows]
        # The pairs that are rated both ways, from each side.
        mutual = own.multiply(mirror[rows] > 0)
        returned = mirror[rows].multiply(own > 0)
        first, second = (abs(mutual - returned) > SINGLE_ROUNDING).nonzero()
        if len(first):
            raise DataError(
                f"{listing(people[[rows.start + first[0], second[0]]])} rate each other differently. Individual "
                "fairness needs one distance for each pair; subjective_fairness takes views that differ."
            )
        listed = (own - sparse.tril(mutual, rows.start, format="csr")).tocoo(copy=False)
        yield (rows.start + listed.row).astype(np.int32), listed.col.astype(np.int32), listed.data


def _excess(values: FloatArray, person: IntArray, other: IntArray, similarity: FloatArray) -> FloatArray:
    """How far each pair's difference in treatment exceeds their distance."""
    excess = np.empty(len(person))
    for part in chunks(len(person)):
        excess[part] = np.abs(values[person[part]] - values[other[part]]) - (1 - similarity[part])
    return excess
