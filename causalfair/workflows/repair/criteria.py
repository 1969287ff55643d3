"""The criteria that a model can be repaired to meet, each with the audit that judges it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import pandas as pd

from causalfair.analyses.criteria.groups import group_metrics
from causalfair.analyses.criteria.impact import FOUR_FIFTHS
from causalfair.analyses.criteria.scores import score_metrics
from causalfair.analyses.effects.decomposition import path_effects
from causalfair.analyses.matching.column import match
from causalfair.analyses.matching.metrics import matched_metrics
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, check_choice
from causalfair.core.results import Result
from causalfair.workflows.repair import gaps
from causalfair.workflows.repair.cohort import Cohort, unused_name
from causalfair.workflows.repair.gaps import Gap
from causalfair.workflows.repair.paths import UnfairPaths

type DecisionCriterion = Literal[
    "demographic_parity",
    "four_fifths",
    "equal_opportunity",
    "equalized_odds",
    "matched_parity",
    "path_specific_fairness",
]
type NumberCriterion = Literal["demographic_parity", "mean_parity", "matched_parity", "path_specific_fairness"]


def check_criterion(name: str, given: dict[str, object], *, are_decisions: bool) -> None:
    """Refuse a criterion that lacks what it needs, and a keyword that it cannot honour."""
    check_choice("criterion", name, get_args((DecisionCriterion if are_decisions else NumberCriterion).__value__))
    needed = {"matched_parity": "covariates", "path_specific_fairness": "graph"}.get(name)
    if needed is not None and not given[needed]:
        raise DataError(f"criterion={name!r} needs {needed}=.")
    takers = {
        "covariates": ("matched_parity", "equalized_odds"),
        **dict.fromkeys(("graph", "resolving", "unfair"), ("path_specific_fairness",)),
    }
    for key, criteria in takers.items():
        if given[key] is not None and name not in criteria:
            raise DataError(f"{key}= is for criterion={criteria[0]!r}, and {name!r} cannot honour it. Leave it out.")
    if name == "four_fifths" and given["tolerance"] is not None:
        raise DataError("The four-fifths rule has its own limit, and takes no tolerance=.")


@dataclass(frozen=True, eq=False)
class _Answers:
    """Predictions that are already made, in the form of a fitted model with known inputs."""

    feature_names_in_: Sequence[str]
    predictions: FloatArray

    def predict(self, rows: pd.DataFrame) -> FloatArray:
        return self.predictions


@dataclass(frozen=True, eq=False)
class Criterion:
    """`roles` are the keywords that every audit takes."""

    name: str
    are_decisions: bool
    covariates: Sequence[str]
    paths: UnfairPaths | None
    inputs: Sequence[str]
    tolerance: float | None
    roles: dict[str, Any]

    @property
    def verdict(self) -> str:
        """Its key among the audit's verdicts."""
        return "mean_parity" if self.name == "demographic_parity" and not self.are_decisions else self.name

    @property
    def is_estimated(self) -> bool:
        """Whether its weights come from models, so that its audit need not find quite the gaps that they give."""
        return self.paths is not None or bool(self.covariates)

    def gaps(self, cohort: Cohort) -> list[Gap]:
        seed = self.roles["seed"]
        if self.paths is not None:
            return gaps.path_gaps(cohort, self.paths, seed)
        if self.name == "four_fifths":
            return gaps.ratio_gaps(cohort, float(FOUR_FIFTHS))
        rates = self.name if self.name in ("equal_opportunity", "equalized_odds") else "demographic_parity"
        if self.covariates:
            return gaps.matched_gaps(cohort, rates, self.covariates, seed, "" if self.are_decisions else "gap")
        return gaps.raw_gaps(cohort, rates, "" if self.are_decisions else "mean_gap")

    def audit(self, cohort: Cohort, predictions: FloatArray) -> Result:
        """What a user's own audit of these predictions would find."""
        if not self.is_estimated:
            return self.overview(cohort, predictions, self.tolerance)
        options = {**self.roles, **cohort.options, "tolerance": self.tolerance}
        if self.paths is not None:
            model = _Answers(self.inputs, predictions)
            return path_effects(cohort.frame, outcome=model, **self.paths.keywords, **options)
        frame, column = _with_predictions(cohort, predictions)
        if not self.are_decisions:
            judging = {key: options.pop(key) for key in ("tolerance", "favourable", "alpha")}
            return match(frame, covariates=self.covariates, **options).effect(column, **judging)
        outcome = cohort.outcome_name if self.name == "equalized_odds" else None
        return matched_metrics(frame, prediction=column, outcome=outcome, covariates=self.covariates, **options)

    def overview(self, cohort: Cohort, predictions: FloatArray, tolerance: float | None = None) -> Result:
        """The criteria that hold nothing equal."""
        frame, column = _with_predictions(cohort, predictions)
        analysis: Callable[..., Result] = score_metrics
        if self.are_decisions:
            analysis = partial(group_metrics, outcome=cohort.outcome_name)
        return analysis(frame, prediction=column, tolerance=tolerance, **self.roles, **cohort.options)


def _with_predictions(cohort: Cohort, predictions: FloatArray) -> tuple[pd.DataFrame, str]:
    column = unused_name("prediction", cohort.frame.columns)
    return cohort.frame.assign(**{column: predictions}), column
