"""`FairRegressor`."""

from typing import Self

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from causalfair.core.arrays import FloatArray
from causalfair.core.protocols import GraphLike, GroupChoice, Learner, Names, Paths, TableLike
from causalfair.core.public import public
from causalfair.inputs.tables.encoding import as_numbers
from causalfair.workflows.repair.criteria import NumberCriterion
from causalfair.workflows.repair.model import SHARED_PARAMETERS, RepairedModel, frame_and_target


@public
class FairRegressor(RegressorMixin, RepairedModel):  # type: ignore[misc]
    __doc__ = f"""A model of a number that meets a criterion of fairness with the least added error, with a certificate.

    It takes from the estimator's prediction a price, which follows the person's expected weight in the criterion's
    gaps. The criteria are on mean predictions: "mean_parity", also called "demographic_parity", and the matched and
    path-specific ones. The rest is as in `FairClassifier`.
    {SHARED_PARAMETERS}
    Examples
    --------
    >>> import causalfair as cf
    >>> from sklearn.linear_model import LinearRegression
    >>> law = cf.load_dataset("law_school")
    >>> model = cf.FairRegressor(LinearRegression(), protected="sex", criterion="mean_parity", tolerance=0.02)
    >>> print(model.fit(law[["sex", "lsat"]], law["first_year_average"]).certificate_.verdict)
    satisfied
    """

    _are_decisions = False

    def __init__(
        self,
        estimator: Learner,
        *,
        protected: Names,
        criterion: NumberCriterion,
        tolerance: float | None = None,
        aware: bool = False,
        prefit: bool = False,
        covariates: Names = None,
        graph: GraphLike | None = None,
        resolving: Names = None,
        unfair: Paths = None,
        focal: GroupChoice = None,
        reference: GroupChoice = None,
        favourable: bool = True,
        cluster: str | None = None,
        alpha: float = 0.05,
        seed: int = 0,
    ) -> None:
        self.estimator = estimator
        self.protected = protected
        self.criterion = criterion
        self.tolerance = tolerance
        self.aware = aware
        self.prefit = prefit
        self.covariates = covariates
        self.graph = graph
        self.resolving = resolving
        self.unfair = unfair
        self.focal = focal
        self.reference = reference
        self.favourable = favourable
        self.cluster = cluster
        self.alpha = alpha
        self.seed = seed

    @public
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the estimator, repair it and certify the repair. None of the rows is kept.

        Parameters
        ----------
        X
            The table, with the protected columns.
        y
            The number to predict.
        sample_weight
            Each row's sampling weight, for the estimator, the gaps and the error alike.
        """
        frame, target = frame_and_target(X, y)
        outcome = as_numbers(pd.Series(target, name="y"))
        self._fit(frame, outcome, outcome, sample_weight)
        return self

    def _value(self, inputs: pd.DataFrame) -> FloatArray:
        return self._scorer.answers(inputs)
