"""Dwork's individual fairness: the case in which everyone agrees on who is similar."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalfair.errors import DataError, listing
from causalfair.inference import Estimate, Verdict
from causalfair.results import Result, Rows, tabulate
from causalfair.subjective.inputs import per_person, similarity_matrix
from causalfair.wording import count_of


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class IndividualFairness(Result):
    """`pairs` lists the violations, worst first."""

    pairs: pd.DataFrame


def individual_fairness(recommendations: Any, similarity: Any) -> IndividualFairness:
    """The pairs whose recommendations, from 0 to 1, differ by more than their distance, which is 1 - similarity.

    `similarity` is a symmetric matrix or a table of pairs; a pair need be listed only once.
    """
    people, values = per_person(recommendations, "recommendations")
    if ((values < 0) | (values > 1)).any():
        raise DataError("Recommendations must run from 0 to 1, as distances do. Rescale them.")
    matrix = similarity_matrix(similarity, people)
    mutual = matrix.multiply((matrix > 0).T)
    clashes = (abs(mutual - mutual.T) > 1e-6).nonzero()
    if len(clashes[0]):
        raise DataError(
            f"{listing(people[[side[0] for side in clashes]])} rate each other differently. Individual fairness needs "
            "one distance for each pair; subjective_fairness takes views that differ."
        )
    listed = (matrix - sparse.tril(mutual, format="csr")).tocoo(copy=False)
    excess = values[listed.row]
    excess -= values[listed.col]
    np.abs(excess, out=excess)
    excess -= 1 - listed.data
    compared, found = ~np.isnan(excess), np.flatnonzero(excess > 1e-7)
    found = found[np.argsort(-excess[found])]
    distance = 1 - listed.data[found].astype(float)
    columns = {"person": people[listed.row[found]], "other": people[listed.col[found]], "distance": distance}
    pairs = pd.DataFrame(columns | {"difference": excess[found] + distance}, copy=False)
    blank = int(np.isnan(values).sum())
    verdict = Verdict.VIOLATED if len(found) else Verdict.SATISFIED if compared.any() else Verdict.NOT_ESTIMABLE
    reason = (
        f"In {len(found):,} of {count_of(compared.sum(), 'rated pair')}, treatment differs more than the people do."
    )
    return IndividualFairness(
        analysis="individual_fairness",
        title="Similar people, similar treatment",
        _table=tabulate([Estimate.exact("violating_pairs", None, len(found))], 0.05),
        verdicts={"individual_fairness": verdict},
        reasons={"individual_fairness": reason},
        assumptions=("The similarities are the right ones for this decision. A pair without one may differ freely.",),
        rows=Rows(len(values) - blank, {"blank recommendation": blank}),
        pairs=pairs,
    )
