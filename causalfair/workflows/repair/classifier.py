"""`FairClassifier`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, listing
from causalfair.core.protocols import GraphLike, GroupChoice, Label, Learner, Names, Paths, TableLike
from causalfair.core.public import public
from causalfair.inputs.tables import binary, load_table
from causalfair.inputs.tables.columns import spelling
from causalfair.inputs.tables.text import YES_NO
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.criteria import DecisionCriterion
from causalfair.workflows.repair.model import SHARED_PARAMETERS, RepairedModel, frame_and_target


@public
class FairClassifier(ClassifierMixin, RepairedModel):  # type: ignore[misc]
    __doc__ = f"""A yes/no model that meets a criterion of fairness at the least cost, with a certificate.

    It says yes where the expected gain exceeds a price, which follows the person's expected weight in the criterion's
    gaps. The estimator learns from some rows. The prices are set on the others, about two standard errors inside the
    tolerance, so that the criterion holds for new people like them.

    After `fit`, `certificate_` has the verdict, the gaps and the accuracy on the held-out rows, and `frontier_` the
    accuracy at every gap. With `covariates`, "equalized_odds" is the matched one.
    {SHARED_PARAMETERS}    benefit
        What a yes gains, if y is positive.
    loss
        What a yes gains if y is not, which is below 0. The defaults make the model as accurate as they can.
    positive
        The class that counts as yes. 0/1, booleans and yes/no need none, nor does a criterion that treats both alike.

    Examples
    --------
    >>> import causalfair as cf
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> adult = cf.load_dataset("adult")
    >>> X, y = adult[["sex", "age", "education_num", "capital_gain"]], adult["income"] == ">50K"
    >>> trees = HistGradientBoostingClassifier(max_iter=30)
    >>> model = cf.FairClassifier(trees, protected="sex", criterion="demographic_parity").fit(X, y)
    >>> print(model.certificate_.verdict)
    satisfied
    """

    _are_decisions = True

    def __init__(
        self,
        estimator: Learner,
        *,
        protected: Names,
        criterion: DecisionCriterion,
        tolerance: float | None = None,
        aware: bool = False,
        prefit: bool = False,
        covariates: Names = None,
        graph: GraphLike | None = None,
        resolving: Names = None,
        unfair: Paths = None,
        benefit: float = 1,
        loss: float = -1,
        focal: GroupChoice = None,
        reference: GroupChoice = None,
        positive: Label = None,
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
        self.benefit = benefit
        self.loss = loss
        self.focal = focal
        self.reference = reference
        self.positive = positive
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
            What really happened, in two classes.
        sample_weight
            Each row's sampling weight, for the estimator, the gaps and the accuracy alike.
        """
        frame, target = frame_and_target(X, y)
        check_classification_targets(target)
        if not np.isfinite([self.benefit, self.loss]).all() or not self.loss < 0 < self.benefit:
            raise DataError(f"benefit={self.benefit!r} must be above 0, and loss={self.loss!r} below it.")
        self.classes_ = np.unique(target)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
            raise DataError(
                f"Only binary classification is supported. y has {found}: {listing(self.classes_.tolist())}."
            )
        self.positive_ = self._positive_class()
        if self.prefit and set(np.asarray(getattr(self.estimator, "classes_", self.classes_))) != set(self.classes_):
            raise DataError(
                f"y has the classes {listing(self.classes_.tolist())}, and the fitted estimator has others."
            )
        self._fit(frame, target, (target == self.positive_).astype(float), sample_weight)
        return self

    @public
    def decision_function(self, X: TableLike) -> np.ndarray:
        """The expected gain less the price of fairness, above 0 for `classes_[1]`. Only its sign is certified.

        Parameters
        ----------
        X
            As for `predict`.
        """
        margins = self._margins(X, slice(-1, None))[0]
        return margins if self.positive_ == self.classes_[1] else -margins

    def _positive_class(self) -> Label:
        classes = self.classes_.tolist()
        is_plain = all(spelling(label) in YES_NO for label in classes)
        is_symmetric = self.criterion not in ("four_fifths", "equal_opportunity") and self.benefit == -self.loss
        if self.positive is None and not is_plain and is_symmetric:
            return classes[1]  # type: ignore[no-any-return]
        table = load_table(pd.DataFrame({"y": classes}), ["y"])
        return classes[int(binary(table, "y", self.positive)[table.cell_of_row].argmax())]  # type: ignore[no-any-return]

    def _calibrate(self, inputs: pd.DataFrame, held: Cohort) -> None:
        self._scorer = self._scorer.calibrated(self._scorer.log_odds(inputs), held.outcome, held.shares)

    def _value(self, inputs: pd.DataFrame) -> FloatArray:
        chances = special.expit(self._scorer.log_odds(inputs))
        return np.asarray(chances * self.benefit + (1 - chances) * self.loss)

    def _predictions(self, margins: FloatArray) -> Any:
        return self.classes_[((margins > 0) == (self.positive_ == self.classes_[1])).astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
