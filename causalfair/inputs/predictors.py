"""The one place that calls a user's fitted estimator, pipeline or function on a table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks
from causalfair.core.errors import CausalFairError, DataError, GraphError, listing
from causalfair.core.protocols import Model, Names, Positive, TableLike
from causalfair.inputs.tables import Column, as_names, binary, column_names, load_table, select_columns
from causalfair.inputs.tables.frames import first_line
from causalfair.inputs.tables.loading import at_threshold

_OUTPUT = "model output"
_PROBED_ROWS = 5_000  # few enough to call a model on once for each column


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's answers, one a row.

    `scores` are probabilities of the positive class where the model has them, and else its numbers or its 0/1
    decisions. `decisions` are 0/1, or None for scores without a threshold.
    """

    scores: FloatArray
    decisions: FloatArray | BoolArray | None

    @property
    def outputs(self) -> list[FloatArray | BoolArray]:
        """The scores and, if there are any, the decisions."""
        return [self.scores] if self.decisions is None else [self.scores, self.decisions]

    def take(self, rows: IntArray | slice) -> Predictions:
        return Predictions(self.scores[rows], None if self.decisions is None else self.decisions[rows])


class Predictor:
    """A fitted scikit-learn estimator or pipeline, or a function from a DataFrame to one value a row.

    An estimator gets its `feature_names_in_` columns, in their own types. `inputs` names the columns of one that
    was fitted on an array, or of a function, which otherwise gets every column. Decisions are `score >= threshold`
    if there is a threshold, and else the model's own labels. Classes other than 0/1, booleans and yes/no need
    `positive`: a label, or a list of labels that together count as positive.
    """

    def __init__(
        self, model: Model, *, positive: Positive = None, threshold: float | None = None, inputs: Names = None
    ) -> None:
        self.model: Any = model  # which of its methods exist is found out as they are needed
        self.positive = positive
        self.threshold = threshold
        self.is_estimator = hasattr(model, "predict") or hasattr(model, "predict_proba")
        if isinstance(model, type) or not (self.is_estimator or callable(model)):
            raise DataError(
                f"The model is a {type(model).__name__}. Pass a fitted scikit-learn estimator or pipeline, "
                "or a function that takes a DataFrame and returns one value a row."
            )
        named = getattr(model, "feature_names_in_", None)
        if named is not None and as_names(inputs) and set(as_names(inputs)) != set(named):
            raise DataError(f"inputs= differs from the columns that the model was fitted on: {listing(named)}.")
        self._wants_array = self.is_estimator and named is None and hasattr(model, "n_features_in_")
        self.inputs = tuple(as_names(inputs) if named is None else named) or None
        """The columns that the model reads; None if it does not say."""
        if self.is_estimator:
            self._check_estimator()
        self._classes = getattr(model, "classes_", None)
        self._is_positive = None if self._classes is None else self._positive_among(self._classes)

    @property
    def rule(self) -> str:
        """How decisions are made, in words."""
        return "the model's own decision" if self.threshold is None else f"score >= {self.threshold:g}"

    def predict(self, data: TableLike) -> Predictions:
        """Scores and decisions for every row of a table, which is not modified."""
        frame = self._frame(data)
        scores, are_decisions = self._scores(frame)
        if self.threshold is not None:
            return Predictions(scores, at_threshold(Column(_OUTPUT, scores), self.threshold).values)
        if are_decisions:
            return Predictions(scores, scores)
        has_labels = self._classes is not None and hasattr(self.model, "predict")
        return Predictions(scores, self._answers(frame)[0] if has_labels else None)

    def scores(self, data: TableLike) -> FloatArray:
        """The scores alone, which spares a classifier its second call."""
        return self._scores(self._frame(data))[0]

    def nodes_read(self, data: TableLike, nodes: Sequence[str]) -> tuple[str, ...]:
        """The model's inputs, which must all be among a graph's observed nodes."""
        inputs = self.inputs or self.columns_read(self._frame(data))
        for name in inputs:
            if name not in nodes:
                raise GraphError(
                    f"The model reads {name!r}, which is no observed node of the graph. Add it with its causes."
                )
        return inputs

    def columns_read(self, frame: pd.DataFrame) -> tuple[str, ...]:
        """The model's inputs. Those of a function are the columns without which it fails or answers otherwise."""
        if self.inputs is not None:
            return self.inputs
        # The first rows name the inputs cheaply. A column may matter for later rows alone, so those confirm them.
        needed = self._needed(frame.head(_PROBED_ROWS), ())
        for part in chunks(len(frame)) if len(frame) > _PROBED_ROWS else ():
            rows = frame.iloc[part]
            if len(needed) < len(frame.columns) and not self._answers_alike(rows[list(needed)], self.scores(rows)):
                needed = self._needed(rows, needed)
        return needed

    def _needed(self, frame: pd.DataFrame, known: Sequence[str]) -> tuple[str, ...]:
        expected, kept = self.scores(frame), list(frame.columns)
        for name in frame.columns:
            others = [column for column in kept if column != name]
            if name not in known and self._answers_alike(frame[others], expected):
                kept = others
        return tuple(kept)

    def _answers_alike(self, frame: pd.DataFrame, expected: FloatArray) -> bool:
        try:
            return np.array_equal(self.scores(frame), expected)
        except CausalFairError:
            return False

    def _check_estimator(self) -> None:
        if hasattr(self.model, "__sklearn_tags__") and hasattr(self.model, "fit"):
            from sklearn.exceptions import NotFittedError
            from sklearn.utils.validation import check_is_fitted

            try:
                check_is_fitted(self.model)
            except NotFittedError as error:
                raise DataError(f"The model, a {type(self.model).__name__}, is not fitted. Fit it first.") from error
        if self._wants_array and self.inputs is None:
            raise DataError(
                "The model was fitted without column names, so its inputs are unknown. Fit it on a DataFrame, "
                "or list its columns in order with inputs=."
            )

    def _frame(self, data: TableLike) -> pd.DataFrame:
        if self.inputs is None and isinstance(data, pd.DataFrame):
            return data
        return select_columns(data, self.inputs or column_names(data))

    def _scores(self, frame: pd.DataFrame) -> tuple[FloatArray, bool]:
        if self._is_positive is None or not hasattr(self.model, "predict_proba"):
            return self._answers(frame)
        chances = np.asarray(self._call(self.model.predict_proba, frame), dtype=float)
        return _finite(chances @ self._is_positive), False

    def _answers(self, frame: pd.DataFrame) -> tuple[FloatArray, bool]:
        """What `predict` or the function returns, as numbers, and whether these are decisions."""
        answers = np.asarray(self._call(self.model.predict if self.is_estimator else self.model, frame))
        if answers.shape not in ((len(frame),), (len(frame), 1)):
            raise DataError(
                f"The model returned shape {answers.shape} for {len(frame):,} rows, where one value a row is "
                "needed. Wrap it in a function that picks the output to audit."
            )
        answers = answers.ravel()
        if self._is_positive is not None:
            return self._is_positive[pd.Index(np.asarray(self._classes)).get_indexer(pd.Index(answers))], True
        if answers.dtype.kind in "biuf" and (self.positive is None or isinstance(self.positive, dict)):
            numbers = _finite(answers.astype(float))
            return numbers, bool(np.all((numbers == 0) | (numbers == 1)))
        codes, labels = pd.factorize(answers)
        _finite(np.where(codes < 0, np.nan, 0.0))
        if all(isinstance(label, float) for label in labels.tolist()) and len(labels) > 2:
            return _finite(answers.astype(float)), False
        wanted = self.positive if isinstance(self.positive, list) else [self.positive]
        absent = [label for label in wanted if label is not None and label not in labels.tolist()]
        # A batch that holds one label alone need not hold the positive one.
        known = [*labels.tolist(), *absent] if len(labels) == 1 else labels.tolist()
        return self._positive_among(known)[codes], True

    def _positive_among(self, labels: Sequence[Any]) -> FloatArray:
        """1 for each label that is positive, and 0 for the others."""
        if any(isinstance(label, np.ndarray) for label in labels):
            raise DataError("The model has several outputs. Wrap it in a function that picks the one to audit.")
        positive = self.positive.get(_OUTPUT) if isinstance(self.positive, dict) else self.positive
        if len(labels) > 2:
            if positive is None:
                raise DataError(
                    f"The model has {len(labels)} classes ({listing(np.asarray(labels).tolist(), 5)}). "
                    "Say which count as positive with positive=, a label or a list."
                )
            positive = {_OUTPUT: positive if isinstance(positive, list) else [positive]}
        table = load_table(pd.DataFrame({_OUTPUT: list(labels)}), [_OUTPUT])
        return _finite(binary(table, _OUTPUT, positive)[table.cell_of_row])

    def _call(self, method: Callable[[Any], Any], frame: pd.DataFrame) -> Any:
        try:
            return method(frame.to_numpy() if self._wants_array else frame.copy())
        except CausalFairError:
            raise
        except Exception as error:
            raise DataError(
                f"The model failed on a table with columns {listing(frame.columns)}: "
                f"{type(error).__name__}: {first_line(error)}"
            ) from error


def _finite(values: FloatArray) -> FloatArray:
    if not np.isfinite(values).all():
        raise DataError(
            f"The model returned a blank or infinite value for {np.count_nonzero(~np.isfinite(values)):,} rows. "
            "Make it answer for every row, or leave those rows out."
        )
    return values
