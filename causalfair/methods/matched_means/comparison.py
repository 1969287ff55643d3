"""Two groups on their covariates, and the scores that are learnt from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks, places
from causalfair.core.errors import DataError
from causalfair.core.protocols import Label
from causalfair.inputs.tables import Column, Groups, Table
from causalfair.methods.learning import OutcomeModel, learn, outside_support
from causalfair.methods.learning.basis import linear_inputs
from causalfair.methods.learning.features import FEW_LABELS, Features, Summaries
from causalfair.methods.learning.learner import CELLS_A_LABEL
from causalfair.methods.learning.regression import Inputs, fit_regression
from causalfair.methods.learning.support import LOGIT_SLACK
from causalfair.methods.learning.threads import one_thread
from causalfair.methods.least_squares import gram_matrix, principal_axes
from causalfair.methods.matched_means.options import Rules

FEWEST_TO_LEARN = 50  # donors; scores learnt from fewer are mostly noise, so the covariates themselves are matched
_FEWEST_FOR_TREES = 5_000  # in the propensity, which is not held out: on fewer people, trees part the groups by chance
_MOST_COORDINATES = 300  # each is an array as long as the table
# Models learn from a sample of this many cells, which bounds their time.
_MOST_OUTCOME_CELLS = 90_000
_MOST_LOGISTIC_CELLS = 200_000
_LEAST_CHANCE = 1e-4  # keeps the log odds finite
# The very last donors would otherwise stand in for a whole tail: one in this many is passed over, up to a few.
_DONORS_A_TRIMMED = 100
_MOST_TRIMMED = 2
_WITHIN_GROUP_FLOOR = 1e-9  # of the total covariance, so that a column that parts the groups keeps its axis
_COLLINEAR = 1e-11  # of the largest variance, under which an axis is rounding
_CHUNK = 32_768
_LOGISTIC_TOLERANCE = 1e-6  # in deviance; tight, so that the score is the textbook's maximum likelihood one
_NEGLIGIBLE_PENALTY = 1e-4  # keeps a logit finite where a column separates the groups


@dataclass(frozen=True, eq=False)
class Comparison:
    """The `usable` cells of one focal group and the reference group, whose places in the `whole` table are `source`.

    A point is a distinct value of the matching columns. Scores are functions of the point, so people who are alike
    always match exactly, and the design does not depend on any other column.
    """

    whole: Table
    groups: Groups
    group: int
    rules: Rules
    usable: BoolArray | bool = True

    def fresh(self) -> Comparison:
        """The same comparison with nothing worked out, which takes no memory of its own."""
        return replace(self)

    @property
    def label(self) -> Label:
        return self.groups.labels[self.group]

    @cached_property
    def source(self) -> IntArray | slice:
        return places(self.groups.compared(self.group) & self.usable)

    @cached_property
    def table(self) -> Table:
        return self.whole.with_only(self.whole[name] for name in self.rules.columns).take(self.source)

    @cached_property
    def focal(self) -> BoolArray:
        return np.equal(self.groups.codes[self.source], self.group)

    @cached_property
    def _points(self) -> tuple[IntArray, IntArray]:
        return self.table.cells(self.rules.columns)

    @property
    def point(self) -> IntArray:
        """Each cell's point."""
        return self._points[0]

    @property
    def examples(self) -> IntArray:
        """A cell for each point."""
        return self._points[1]

    @property
    def columns(self) -> list[Column]:
        return [self.table[name] for name in self.rules.columns]

    def total(self, values: FloatArray, cells: BoolArray) -> FloatArray:
        """The sum of some cells' values at each point."""
        return np.bincount(self.point, values * cells, len(self.examples)).astype(float, copy=False)

    def outcome_model(self, values: FloatArray) -> OutcomeModel:
        return OutcomeModel(
            self.table,
            self.columns,
            self.focal,
            values,
            learner=self.rules.learner,
            seed=self.rules.seed,
            most_cells=_MOST_OUTCOME_CELLS,
            summaries=self._summaries,
        )

    @cached_property
    def _summaries(self) -> Summaries:
        return {}

    @cached_property
    def _propensity(self) -> tuple[FloatArray, list[Column]]:
        """A user's learner may overfit, so its odds are held out."""
        table, columns, rules = self.table, self.columns, self.rules
        if rules.learner is None:
            with_trees = table.people() >= _FEWEST_FOR_TREES
            model = learn(table, columns, self.focal, with_trees=with_trees, summaries=self._summaries)
            # With no column, the counts only give the length.
            chance = model.predict([column.values for column in columns] or [table.counts])
        else:
            model = learn(table, columns, self.focal, learner=rules.learner, seed=rules.seed, units=self.point)
            chance = model.held_out()
        return special.logit(chance[self.examples].clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)), model.found_labels

    @property
    def flexible_logit(self) -> FloatArray:
        """The log odds of being focal at each point."""
        return self._propensity[0]

    @property
    def segregated(self) -> list[Column]:
        """Combinations of labels, and numbers that act as codes, among which the groups are unevenly spread."""
        return self._propensity[1]

    @cached_property
    def propensity_logit(self) -> FloatArray:
        """The same by logistic regression, unless the user has a learner."""
        if self.rules.learner is not None:
            return self.flexible_logit
        table, columns = self.table, self.columns
        features = Features(columns, table.counts)
        labels = max((factor.size for factor in features.factors), default=0)
        some = slice(None, None, len(table) // max(_MOST_LOGISTIC_CELLS, CELLS_A_LABEL * labels) + 1)

        def inputs(cells: slice) -> Inputs:
            return linear_inputs(features, [column.values[cells] for column in columns] or [table.counts[cells]])

        with one_thread():
            sample = inputs(some)
            fit = fit_regression(
                sample,
                self.focal[some].astype(float),
                table.mass[some],
                is_binary=True,
                penalty=np.full(len(sample.dense), _NEGLIGIBLE_PENALTY),
                label_penalties=np.full(len(sample.factors), _NEGLIGIBLE_PENALTY),
                tolerance=_LOGISTIC_TOLERANCE,
            )
            assert fit is not None
            logits = [inputs(part).score(fit.coefficients) for part in chunks(len(table), _CHUNK)]
        return np.concatenate(logits).take(self.examples)

    def unsupported(self, logit: FloatArray, *, focal_queries: bool) -> BoolArray:
        """The points that lie beyond the donors, in some covariate or in the odds of belonging to the queries."""
        donors = self.focal != focal_queries
        outside = outside_support([self.table[name] for name in self.rules.covariates], donors)[self.examples]
        people = self.total(self.table.counts, donors)
        if people.sum() >= FEWEST_TO_LEARN:
            odds = logit if focal_queries else -logit
            known = odds[people > 0]
            trimmed = min(len(known) // _DONORS_A_TRIMMED, _MOST_TRIMMED)
            rank = max(len(known) - 1 - trimmed, 0)
            outside |= odds > np.partition(known, rank)[rank] + LOGIT_SLACK
        return np.asarray(outside & (people == 0))

    def covariate_coordinates(self, *, mahalanobis: bool) -> FloatArray:
        """Each point's covariates over their standard deviations, or whitened by the pooled covariance."""
        table = self.table
        total = table.mass.sum()
        columns = [table[name] for name in (self.rules.columns if mahalanobis else self.rules.covariates)]
        if self.rules.distance == "auto":  # which matches exactly on these
            columns = [column for column in columns if column.kind != "categorical" or len(column.levels) <= FEW_LABELS]
        elif sum(len(column.levels) for column in columns if column.kind == "categorical") > _MOST_COORDINATES:
            raise DataError(
                f"The covariates have more than {_MOST_COORDINATES} labels between them, too many for this distance. "
                "Use distance='auto', or name the text columns in exact=."
            )
        masses = [self.total(table.mass, side) for side in (self.focal, ~self.focal)]
        mass = masses[0] + masses[1]
        rows: list[FloatArray] = []
        for values in (part for column in columns for part in _parts(column, self.examples)):
            if np.ptp(values) > 0:
                values -= mass @ values / total
                values /= np.sqrt(mass @ values**2 / max(total - 1, 1e-9))
                if not any(_is_repeat(values, kept) for kept in rows):
                    rows.append(values)
        coordinates = np.column_stack(rows) if rows else np.empty((len(mass), 0))
        if not mahalanobis or not rows:
            return coordinates
        del rows
        # The sums of squares within the groups are the total ones less those between the groups' means.
        between = np.array([side @ coordinates / np.sqrt(side.sum()) for side in masses])
        overall = gram_matrix(coordinates.T, mass)
        pooled = (overall - between.T @ between + _WITHIN_GROUP_FLOOR * overall) / max(total - 2, 1)
        variances, axes = principal_axes(pooled, relative=_COLLINEAR)
        return np.asarray(coordinates @ (axes / np.sqrt(variances)))


def _is_repeat(first: FloatArray, second: FloatArray) -> bool:
    """The first few values settle most pairs quickly."""
    return np.allclose(first[:64], second[:64]) and np.allclose(first, second)


def _parts(column: Column, cells: IntArray) -> list[FloatArray]:
    """A column as numbers: an indicator for each label, or its values, and an indicator for blanks."""
    values = column.values[cells]
    blank = np.isnan(values)
    if column.kind == "categorical":
        return [*((values == level).astype(float) for level in range(len(column.levels))), blank.astype(float)]
    if not blank.any():
        return [values]
    return [] if blank.all() else [np.where(blank, np.nanmedian(values), values), blank.astype(float)]
