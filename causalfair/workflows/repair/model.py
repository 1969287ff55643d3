"""Fitting and applying a repair, for decisions and numbers alike."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.errors import DataError, listing
from causalfair.core.inference import Verdict, check_alpha, check_flag, pick_tolerance
from causalfair.core.protocols import TableLike
from causalfair.core.public import public
from causalfair.inputs.tables import as_names, column_names, select_columns
from causalfair.inputs.tables.frames import first_line, require_names
from causalfair.workflows.repair.certificate import Evidence, quality, uncertified
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.criteria import Criterion, check_criterion
from causalfair.workflows.repair.directions import Directions
from causalfair.workflows.repair.frontier import Frontier
from causalfair.workflows.repair.gaps import Gap
from causalfair.workflows.repair.leaks import doubt_by_order, doubt_by_skill
from causalfair.workflows.repair.paths import UnfairPaths
from causalfair.workflows.repair.reading import columns_in_use, is_numbering
from causalfair.workflows.repair.scoring import Scorer, fitted_copy
from causalfair.workflows.repair.solver import Repair
from causalfair.workflows.repair.tuning import Tuning, means_of, tunable

SHARED_PARAMETERS = """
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


class RepairedModel(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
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
        held_out = cohort.held_out(ranks, share)
        clusters = cohort.table.clusters
        if clusters is not None and (len(np.unique(clusters[held_out])) < 2 or (share < 1 and held_out.all())):
            raise DataError(f"Column {self.cluster!r} has too few clusters to learn from some and test on others.")
        tuned = tunable(gaps, cohort, held_out)
        is_too_small = not tuned and (bool(gaps) or criterion.paths is None)
        held_out &= not is_too_small

        self.estimator_, read = self.estimator, self._estimator_inputs(frame)
        if not self.prefit:
            rows = cohort.in_input_order(~held_out)
            inputs = frame[read].take(cohort.source[rows])
            own = target[cohort.source[rows]]
            self.estimator_ = fitted_copy(self.estimator, inputs, own, self.seed, cohort.sample_weight(rows))
        self._scorer = Scorer(self.estimator_, read, getattr(self, "positive_", None))
        in_use = columns_in_use(self._scorer, cohort.frame if self.prefit else cohort.frame[~held_out])
        leant_on = [name for name in in_use if not is_numbering(cohort.table, name)]
        leant_on = as_names([*leant_on, *(cohort.groups.columns if self.aware else ())])
        self._directions = Directions(cohort, ~held_out, means_of(tuned), leant_on, self.seed)
        if is_too_small:
            self._repairs = [Repair(np.empty(0))]
            self.certificate_ = uncertified(criterion, len(cohort))
            self.frontier_ = self._frontier([np.nan], [np.nan])
        else:
            self._tune(criterion, cohort, gaps, tuned, held_out, ranks[held_out] < share / 2, in_use)

    def _tune(
        self,
        criterion: Criterion,
        cohort: Cohort,
        gaps: list[Gap],
        tuned: list[Gap],
        held_out: BoolArray,
        halves: BoolArray,
        in_use: list[str],
    ) -> None:
        held = cohort.take(held_out)
        inputs = self._inputs(held.frame)
        before = self._held_out_answers(inputs)
        doubt = doubt_by_skill(held, in_use, before, halves, self.seed) if self.prefit else None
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
        evidence = Evidence(
            criterion=criterion,
            held=held,
            halves=halves,
            before=before,
            audit_before=original.audit
            if np.array_equal(before, original.predictions)
            else criterion.audit(held, before),
            chosen=chosen,
            terms=list(dict.fromkeys(gap.term for gap in gaps)) or ["unfair"],
            untuned=sorted({gap.group for gap in set(gaps) - set(tuned)} - {cohort.groups.reference}),
            learnt_from=len(cohort) - len(held),
            is_aware=self.aware,
            is_prefit=self.prefit,
            doubt=doubt or doubt_by_order(cohort, in_use),
        )
        self.certificate_ = evidence.certificate()
        if self.certificate_.verdict == Verdict.VIOLATED or evidence.has_lost_its_skill:
            warnings.warn(self.certificate_.reasons[criterion.name], stacklevel=5)

    def _held_out_answers(self, inputs: pd.DataFrame) -> FloatArray:
        try:
            return self._scorer.answers(inputs)
        except ValueError as error:
            raise DataError(
                f"The estimator failed on the held-out rows: {first_line(error)}. They may hold labels that it has not "
                "learnt, for which an encoder needs handle_unknown=."
            ) from error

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


def frame_and_target(X: TableLike, y: ArrayLike | None) -> tuple[pd.DataFrame, Any]:
    frame = select_columns(X, column_names(X))
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    target = column_or_1d(np.asarray(y), warn=True)
    if len(target) != len(frame):
        raise DataError(f"X has {len(frame):,} rows and y has {len(target):,}. They must be the same people.")
    if pd.isna(target).any():
        raise DataError(
            "Input y contains NaN. Leave those rows out; if they are not blank at random, see outcome_bounds."
        )
    if len(target) < 2:
        raise DataError(f"X has {len(target)} sample, and a model needs more.")
    if target.dtype == object and pd.api.types.infer_dtype(target) in ("boolean", "integer"):
        target = np.array(target.tolist())  # as pandas leaves a column from which blanks were dropped
    return frame, target
