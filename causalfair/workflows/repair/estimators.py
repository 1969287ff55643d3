"""`FairClassifier` and `FairRegressor`."""

import warnings
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, listing
from causalfair.core.inference import Verdict, check_alpha, check_flag, pick_tolerance
from causalfair.core.protocols import GraphLike, GroupChoice, Label, Learner, Names, Paths, TableLike
from causalfair.core.public import public
from causalfair.inputs.tables import as_names, binary, column_names, load_table, select_columns
from causalfair.inputs.tables.columns import spelling
from causalfair.inputs.tables.encoding import as_numbers
from causalfair.inputs.tables.frames import require_names
from causalfair.inputs.tables.text import YES_NO
from causalfair.workflows.repair.certificate import Evidence, quality, uncertified
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.criteria import Criterion, DecisionCriterion, NumberCriterion, check_criterion
from causalfair.workflows.repair.directions import Directions
from causalfair.workflows.repair.frontier import Frontier
from causalfair.workflows.repair.gaps import Gap
from causalfair.workflows.repair.paths import UnfairPaths
from causalfair.workflows.repair.scoring import Scorer, fitted_copy
from causalfair.workflows.repair.solver import Repair
from causalfair.workflows.repair.tuning import Tuning, means_of, tunable

_PARAMETERS = """
    Parameters
    ----------
    estimator
        A scikit-learn estimator or pipeline, which gets a DataFrame. It is cloned and fitted, unless `prefit`.
    criterion
        The verdict that the model is to pass. "matched_parity" needs `covariates`, and "path_specific_fairness" a
        `graph`, in which the one childless node that X lacks stands for y.
    aware
        Let the estimator and the repair read the group. That costs less accuracy, but the law often forbids it.
    prefit
        The estimator is fitted already, on other rows than those that `fit` gets.
    covariates
        The columns that make people comparable, for a matched criterion.
    unfair
        The unfair paths, each like 'sex -> job -> pay' or by its first edge. With neither this nor `resolving`, all
        paths are unfair.
    cluster
        A column of X whose value rows share when they are one person's, or otherwise not independent. A cluster is
        held out whole, and the estimator does not read the column.
"""


class _Repaired(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """What the two estimators share. A subclass says what a prediction is worth."""

    _are_decisions: bool

    def _fit(self, frame: pd.DataFrame, target: Any, outcome: FloatArray, weights: ArrayLike | None) -> None:
        """`target` is y as the estimator gets it, and `outcome` as numbers."""
        criterion = self._criterion(frame)
        nodes = () if criterion.paths is None else criterion.paths.keywords["graph"].observed
        cohort = Cohort.of(
            frame,
            outcome,
            weights,
            protected=as_names(self.protected),
            columns=[*criterion.inputs, *criterion.covariates, *nodes],
            cluster=self.cluster,
            focal=self.focal,
            reference=self.reference,
        )
        # The audits of a part of the rows must keep the reference of the whole.
        criterion.roles["reference"] = cohort.groups.reference_label if self.reference is None else self.reference
        self.feature_names_in_ = np.array(criterion.inputs, dtype=object)
        self.n_features_in_ = len(criterion.inputs)
        ranks, share = cohort.ranks(self.seed), self._held_out_share(cohort, criterion)
        gaps = criterion.gaps(cohort)
        tuned = tunable(gaps, cohort, ranks < share)
        is_too_small = not tuned and (bool(gaps) or criterion.paths is None)
        held_out = (ranks < share) & (not is_too_small)

        self.estimator_, read = self.estimator, self._estimator_inputs(frame)
        if not self.prefit:
            rows = cohort.in_input_order(~held_out)
            inputs = frame[read].take(cohort.source[rows])
            own = target[cohort.source[rows]]
            self.estimator_ = fitted_copy(self.estimator, inputs, own, self.seed, **cohort.sample_weight(rows))
        self._scorer = Scorer(self.estimator_, read, getattr(self, "positive_", None))
        self._directions = Directions(cohort, ~held_out, means_of(tuned), criterion.inputs, self.seed)
        if is_too_small:
            self._repairs = [Repair(np.empty(0))]
            self.certificate_ = uncertified(criterion, len(cohort))
            self.frontier_ = self._frontier([np.nan], [np.nan])
        else:
            self._tune(criterion, cohort, gaps, tuned, held_out, ranks[held_out] < share / 2)

    def _tune(
        self,
        criterion: Criterion,
        cohort: Cohort,
        gaps: list[Gap],
        tuned: list[Gap],
        held_out: BoolArray,
        halves: BoolArray,
    ) -> None:
        held = cohort.take(held_out)
        inputs = self._inputs(held.frame)
        self._calibrate(inputs, held)
        weights = np.array([mean.weights(cohort)[held_out] for mean in means_of(tuned)]).reshape(-1, len(held))
        tuning = Tuning(criterion, tuned, held, weights, self._value(inputs), self._directions(inputs))
        original, chosen = tuning.run()
        self._repairs, extents = map(list, zip(*tuning.frontier(original, chosen), strict=True))
        qualities = [
            quality(held.table, held.outcome, tuning.problem.predictions(each), are_decisions=self._are_decisions).value
            for each in self._repairs
        ]
        self.frontier_ = self._frontier(extents, qualities)
        before = self._scorer.answers(inputs)
        evidence = Evidence(
            criterion=criterion,
            held=held,
            halves=halves,
            before=before,
            audit_before=original.audit if np.array_equal(before, original.predictions) else criterion.audit(held, before),
            chosen=chosen,
            terms=list(dict.fromkeys(gap.term for gap in gaps)) or ["unfair"],
            untuned=sorted({gap.group for gap in set(gaps) - set(tuned)} - {cohort.groups.reference}),
            learnt_from=len(cohort) - len(held),
            is_aware=self.aware,
            is_prefit=self.prefit,
        )
        self.certificate_ = evidence.certificate()
        if self.certificate_.verdict == Verdict.VIOLATED or evidence.has_lost_its_skill:
            warnings.warn(self.certificate_.reasons[criterion.name], stacklevel=5)

    def _frontier(self, extents: list[Any], qualities: list[float]) -> Frontier:
        fairness = "impact_ratio" if self.criterion == "four_fifths" else "gap"
        points = pd.DataFrame({fairness: extents, "accuracy" if self._are_decisions else "rmse": qualities})
        return Frontier(points.assign(chosen=points.index == len(points) - 1))

    def _criterion(self, frame: pd.DataFrame) -> Criterion:
        for name in ("aware", "prefit", "favourable"):
            check_flag(name, getattr(self, name))
        check_alpha(self.alpha)
        pick_tolerance(self.tolerance, default=0.0)
        covariates = as_names(self.covariates)
        given = {name: getattr(self, name) for name in ("graph", "resolving", "unfair", "tolerance")}
        check_criterion(self.criterion, given | {"covariates": covariates or None}, are_decisions=self._are_decisions)
        protected = as_names(self.protected)
        inputs = as_names([*self._estimator_inputs(frame), *(protected if self.aware else ())])
        paths = None
        if self.graph is not None:
            paths = UnfairPaths.of(self.graph, protected, frame.columns, inputs, self.unfair, self.resolving)
        roles = {name: getattr(self, name) for name in ("protected", "focal", "favourable", "alpha", "seed")}
        return Criterion(self.criterion, self._are_decisions, covariates, paths, inputs, self.tolerance, roles)

    def _estimator_inputs(self, frame: pd.DataFrame) -> list[str]:
        protected = as_names(self.protected)
        require_names(list(frame.columns), [*protected, *as_names(self.cluster)])
        hidden = [*as_names(self.cluster), *([] if self.aware else protected)]
        read = [name for name in frame.columns if name not in hidden]
        if self.prefit:
            check_is_fitted(self.estimator)
            read = list(getattr(self.estimator, "feature_names_in_", read))
            if forbidden := [name for name in read if name in hidden]:
                raise DataError(f"The fitted estimator reads {listing(forbidden)}. Refit it, or pass aware=True.")
        if not read:
            raise DataError("X has no column for the estimator to read, beside the protected one.")
        return read

    def _held_out_share(self, cohort: Cohort, criterion: Criterion) -> float:
        if not self.prefit:
            return cohort.default_held_out_share()
        # A known group is its own direction, so parity then needs no model at all.
        needs_no_model = self.aware and criterion.name in ("demographic_parity", "mean_parity", "four_fifths")
        return 1.0 if needs_no_model else max(1 - cohort.default_held_out_share(), 0.5)

    def _inputs(self, X: TableLike) -> pd.DataFrame:
        return select_columns(X, list(self.feature_names_in_))

    def _calibrate(self, inputs: pd.DataFrame, held: Cohort) -> None:
        pass

    def _value(self, inputs: pd.DataFrame) -> FloatArray:
        raise NotImplementedError

    def _margins(self, X: TableLike, repairs: slice) -> list[FloatArray]:
        check_is_fitted(self, "certificate_")
        inputs = self._inputs(X)
        directions = self._directions(inputs)
        value = self._value(inputs)
        return [repair.margins(value, directions) for repair in self._repairs[repairs]]

    def _predictions(self, margins: FloatArray) -> Any:
        return margins

    @public
    def predict(self, X: TableLike) -> np.ndarray:
        """The repaired predictions. Each depends on its own row alone, and none is drawn.

        Parameters
        ----------
        X
            A table with the columns in `feature_names_in_`. Unless the model is aware, the group is not among them.
        """
        return np.asarray(self._predictions(self._margins(X, slice(-1, None))[0]))

    @public
    def predict_frontier(self, X: TableLike) -> pd.DataFrame:
        """The predictions of every repair on the frontier. Only the last, which `predict` uses, is certified.

        Parameters
        ----------
        X
            As for `predict`.
        """
        return pd.DataFrame(dict(enumerate(map(self._predictions, self._margins(X, slice(None))))))


def _frame_and_target(X: TableLike, y: ArrayLike | None) -> tuple[pd.DataFrame, Any]:
    frame = select_columns(X, column_names(X))
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    target = column_or_1d(np.asarray(y), warn=True)
    if len(target) != len(frame):
        raise DataError(f"X has {len(frame):,} rows and y has {len(target):,}. They must be the same people.")
    if pd.isna(target).any():
        raise DataError("y has blanks (NaN). Leave those rows out; if they are not blank at random, see outcome_bounds.")
    return frame, target


@public
class FairClassifier(ClassifierMixin, _Repaired):  # type: ignore[misc]
    __doc__ = f"""A yes/no model that meets a criterion of fairness at the least cost, with a certificate.

    It says yes where the expected gain exceeds a price, which follows the person's expected weight in the criterion's
    gaps. The estimator learns from some rows. The prices are set on the others, about two standard errors inside the
    tolerance, so that the criterion holds for new people like them.

    After `fit`, `certificate_` has the verdict, the gaps and the accuracy on the held-out rows, and `frontier_` the
    accuracy at every gap. With `covariates`, "equalized_odds" is the matched one.
    {_PARAMETERS}    benefit
        What a yes gains, if y is positive.
    loss
        What a yes gains if y is not, which is below 0. The defaults make the model as accurate as they can.
    positive
        The class that counts as yes. 0/1, booleans and yes/no need none, nor does a criterion that treats both alike.

    Examples
    --------
    >>> import causalfair as cf
    >>> from sklearn.linear_model import LogisticRegression
    >>> adult = cf.load_dataset("adult")
    >>> X, y = adult[["sex", "age", "education_num", "hours_per_week"]], adult["income"] == ">50K"
    >>> model = cf.FairClassifier(LogisticRegression(), protected="sex", criterion="demographic_parity").fit(X, y)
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
        frame, target = _frame_and_target(X, y)
        check_classification_targets(target)
        if not np.isfinite([self.benefit, self.loss]).all() or not self.loss < 0 < self.benefit:
            raise DataError(f"benefit={self.benefit!r} must be above 0, and loss={self.loss!r} below it.")
        self.classes_ = np.unique(target)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
            raise DataError(f"Only binary classification is supported. y has {found}: {listing(self.classes_.tolist())}.")
        self.positive_ = self._positive_class()
        if self.prefit and set(np.asarray(getattr(self.estimator, "classes_", self.classes_))) != set(self.classes_):
            raise DataError(f"y has the classes {listing(self.classes_.tolist())}, and the fitted estimator has others.")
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


@public
class FairRegressor(RegressorMixin, _Repaired):  # type: ignore[misc]
    __doc__ = f"""A model of a number that meets a criterion of fairness with the least added error, with a certificate.

    It takes from the estimator's prediction a price, which follows the person's expected weight in the criterion's
    gaps. The criteria are on mean predictions: "mean_parity", also called "demographic_parity", and the matched and
    path-specific ones. The rest is as in `FairClassifier`.
    {_PARAMETERS}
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
        frame, target = _frame_and_target(X, y)
        outcome = as_numbers(pd.Series(target, name="y"))
        self._fit(frame, outcome, outcome, sample_weight)
        return self

    def _value(self, inputs: pd.DataFrame) -> FloatArray:
        return self._scorer.answers(inputs)
