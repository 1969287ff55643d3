"""A fitted node's distribution given its parents, on encoded columns: what all kinds share, and labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import special

from causalfair.analyses.counterfactual.mechanisms import CHANGES_SELDOM, couple, pick
from causalfair.analyses.counterfactual.regression import Regression, Training, at_most, logistic, multinomial, softmax
from causalfair.analyses.counterfactual.replicates import deviations
from causalfair.analyses.counterfactual.terms import Parents, Terms
from causalfair.core.arrays import BoolArray, FloatArray, IntArray, chunks
from causalfair.core.protocols import Learner
from causalfair.inputs.tables import Column, Table, rank_rows
from causalfair.methods.learning import learn
from causalfair.methods.learning.basis import CURVED

_MOST_CELLS = 300_000  # learnt from; the replicates then show the error of that many
_CHANCES_AT_ONCE = 1 << 19
_LEAST_CHANCE = 1e-4  # that a user's learner may give a label, so that its logarithm is finite
_LARGE_PRIME = 7_919
_MOST_HELD_OUT = 10_000  # cells, which is enough for a ratio of two variances
_MOST_OVERFIT = 5.0  # an exact fit has residuals of rounding error alone


@dataclass(frozen=True, eq=False)
class Setting:
    """Some rows' parents, and the replicate of the fit by which each row is to be treated, if any."""

    parents: Parents
    length: int
    replicate: IntArray | None = None

    def take(self, rows: slice | IntArray) -> Setting:
        length = len(range(self.length)[rows]) if isinstance(rows, slice) else len(rows)
        replicate = None if self.replicate is None else self.replicate[rows]
        return Setting([values[rows] for values in self.parents], length, replicate)

    def with_expected(self, expected: FloatArray) -> Setting:
        """With the node's flexible mean as a last parent."""
        return replace(self, parents=[*self.parents, expected])

    def predicted_by(self, regression: Regression) -> FloatArray:
        return regression.predict(self.parents, self.length, self.replicate)


class Conditional(Protocol):
    """`uniform` holds one number a row, for the noise that its value leaves open. `is_random` says if there is any."""

    coupling: str
    is_random: bool

    def draw(self, setting: Setting, uniform: FloatArray) -> FloatArray: ...

    def move(self, values: FloatArray, before: Setting, after: Setting, uniform: FloatArray) -> FloatArray: ...


@dataclass(frozen=True, eq=False)
class Evidence:
    """The cells from which one node's mechanism is learnt. `groups` are the parents whose effect is wanted, and
    `mediators` those that they affect.

    An audit wants means over people, not one row's likeliest value. So `for_audit`, whole numbers are rounded at
    random, or a shift of under a half would vanish; and each label is shrunk by one person's worth, since no replicate
    can show that an empty cell is chance.
    """

    table: Table
    blocks: IntArray
    parents: Sequence[str]
    groups: Collection[str]
    mediators: Collection[str]
    learner: Learner | None
    seed: int
    for_audit: bool
    balance: FloatArray | None = None  # overlap weights, for the regressions
    overfit: float = 1.0  # of the flexible mean, by which the replicates are stretched

    @property
    def columns(self) -> list[Column]:
        return [self.table[name] for name in self.parents]

    @property
    def setting(self) -> Setting:
        return Setting([column.values for column in self.columns], len(self.table))

    @property
    def expected_moves(self) -> bool:
        """Whether a change of group can change the flexible mean, whose error the replicates must then show."""
        return self.learner is not None or any(name in self.mediators for name in self.parents)

    def take(self, cells: BoolArray) -> Evidence:
        return replace(self, table=self.table.take(cells), blocks=self.blocks[cells], balance=None)

    def thinned(self) -> Evidence:
        """Evenly spaced people of a very large table. Its cells are sorted, so they are a stratified sample."""
        table = self.table
        if len(table) <= _MOST_CELLS:
            return self
        drawn = np.diff(np.round(np.cumsum(table.counts) * (_MOST_CELLS / len(table))), prepend=0)
        return replace(self, table=table.take(drawn > 0, drawn[drawn > 0]), blocks=self.blocks[drawn > 0])

    def training(self, target: FloatArray, parents: Parents | None = None) -> Training:
        """What a regression of the target needs, under the overlap weights."""
        values = self.setting.parents if parents is None else parents
        weights = 1.0 if self.balance is None else self.balance
        moved = self.overfit * weights * deviations(self.table, self.blocks)
        return Training(values, target, self.table.mass * weights, moved, self.blocks)

    def terms(self, expected: FloatArray | None = None, *, squares: bool = False) -> Terms:
        last = [] if expected is None else [Column("", expected)]
        return Terms([*self.columns, *last], self.table.counts, self.groups, self.mediators, squares=squares)


class Expected:
    """A flexible estimate of a target's mean. Where the groups are the only parents, it is a constant.

    The default models answer for everyone as if they were in the largest group. The groups' effect is then wholly the
    regressions', which neither shrink it nor have noise that their replicates do not show.
    """

    def __init__(self, evidence: Evidence, target: FloatArray) -> None:
        table, columns = evidence.table, evidence.columns
        self._mean = table.average(target)
        self._model = None
        self._fixed: dict[int, float] = {}  # the largest group, by its column's place among the parents
        self.overfit = 1.0
        """How much larger new people's residuals are than those of the people that it was fitted to."""
        if evidence.learner is None:
            for place, column in enumerate(columns):
                if column.name in evidence.groups:
                    codes, examples = table.cells([column.name])
                    self._fixed[place] = column.values[examples[np.bincount(codes, table.mass).argmax()]]
        if len(self._fixed) < len(columns):
            # Trees would move people by steps of noise, so the default is regressions alone.
            model = learn(table, columns, target, learner=evidence.learner, seed=evidence.seed, only=CURVED)
            self._model = model.fitted
            if evidence.for_audit:
                cells = np.arange(0, len(table), len(table) // _MOST_HELD_OUT + 1)
                guesses = model.held_out(cells=cells), model.predict([column.values[cells] for column in columns])
                new, own = (float(table.mass[cells] @ (target[cells] - guess) ** 2) for guess in guesses)
                self.overfit = float(np.sqrt(np.clip(new / max(own, 1e-300), 1, _MOST_OVERFIT**2)))

    def __call__(self, setting: Setting) -> FloatArray:
        if self._model is None:
            return np.full(setting.length, self._mean)
        fixed = {place: np.full(setting.length, value) for place, value in self._fixed.items()}
        return self._model.predict([fixed.get(place, values) for place, values in enumerate(setting.parents)])


class Distribution:
    """The chance that a target is at most each cut: distribution regression (Chernozhukov et al. 2013).

    `expected` is the node's flexible mean in the evidence, which enters as one more term. `blur` is the step of a
    target that was rounded.
    """

    def __init__(
        self, evidence: Evidence, target: FloatArray, cuts: FloatArray, expected: FloatArray, blur: float = 0.0
    ) -> None:
        self.pooled = np.array([evidence.table.average(at_most(target, cut, blur)) for cut in cuts])
        self._training: Training | None = evidence.training(target, [*evidence.setting.parents, expected])
        shares = [np.average(at_most(target, cut, blur), weights=self._training.mass) for cut in cuts]
        intercepts = special.logit(np.clip(shares, 1e-9, 1 - 1e-9))
        self._regression = Regression(evidence.terms(expected), logistic(cuts, blur), intercepts)
        self._replicate_products = evidence.expected_moves
        self._groups_only = evidence.balance is not None and not evidence.expected_moves

    def p_value(self) -> float:
        """Before fitting: of the hypothesis that the distribution is the same whatever the parents that can change."""
        assert self._training is not None
        return self._regression.p_value(self._training, groups_only=self._groups_only) if len(self.pooled) else 1.0

    def fit(self) -> Distribution:
        assert self._training is not None
        if len(self.pooled):
            self._regression.fit(self._training, replicate_products=self._replicate_products)
        self._training = None
        return self

    def __call__(self, setting: Setting, expected: FloatArray) -> FloatArray:
        """One row a cut, between a row of zeros and a row of ones."""
        ends = np.ones((len(self.pooled) + 2, setting.length))
        ends[0] = 0
        if len(self.pooled):
            scores = setting.with_expected(expected).predicted_by(self._regression)
            # Separate regressions can cross.
            np.maximum.accumulate(special.expit(scores), axis=0, out=ends[1:-1])
        return ends


class YesOrNo:
    """A node with the values 0 and 1."""

    coupling = CHANGES_SELDOM
    is_random = True

    def __init__(self, evidence: Evidence, values: FloatArray) -> None:
        self._expected = Expected(evidence, values)
        evidence = replace(evidence, overfit=self._expected.overfit)
        self._distribution = Distribution(evidence, values, np.zeros(1), self._log_odds(evidence.setting)).fit()

    def draw(self, setting: Setting, uniform: FloatArray) -> FloatArray:
        return pick(self._chances(setting), uniform).astype(float)

    def move(self, values: FloatArray, before: Setting, after: Setting, uniform: FloatArray) -> FloatArray:
        chances = self._chances(before), self._chances(after)
        return couple(values.astype(np.intp), *chances, uniform, ordered=False).astype(float)

    def _log_odds(self, setting: Setting) -> FloatArray:
        return np.asarray(special.logit(self._expected(setting).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)))

    def _chances(self, setting: Setting) -> FloatArray:
        return np.diff(self._distribution(setting, self._log_odds(setting)), axis=0)


class Labels:
    """A node with labels, of which blank is one: a multinomial logit in which every label has its own slopes."""

    coupling = CHANGES_SELDOM
    is_random = True

    def __init__(self, evidence: Evidence, column: Column) -> None:
        codes, examples = evidence.table.cells([column.name])
        self._labels = column.values[examples]
        self._learnt: list[Expected] = []
        training = evidence.training(codes.astype(float))
        intercepts = np.log(np.bincount(codes, training.mass))
        if evidence.learner is None:
            training = _collapsed(training)
        else:
            self._learnt = [Expected(evidence, (codes == code).astype(float)) for code in range(len(examples))]
            training = replace(training, offsets=self._offsets(evidence.setting))
            intercepts = np.zeros(len(examples))
        terms = evidence.terms(squares=True)
        family = multinomial(shrunk=evidence.for_audit)
        self._regression = Regression(terms, family, intercepts, label_effects=not self._learnt).fit(training)

    def draw(self, setting: Setting, uniform: FloatArray) -> FloatArray:
        codes = [pick(self._chances(setting.take(part)), uniform[part]) for part in self._parts(len(uniform))]
        return np.asarray(self._labels[np.concatenate(codes)])

    def move(self, values: FloatArray, before: Setting, after: Setting, uniform: FloatArray) -> FloatArray:
        codes = self._labels.searchsorted(values).clip(0, len(self._labels) - 1)
        # Rows with the same parents share their chances, which with many labels is most of the work.
        keys = [*before.parents, *after.parents]
        kind, _ = rank_rows(keys if before.replicate is None else [before.replicate, *keys], len(values))
        moved = values.copy()
        order = np.argsort(kind, kind="stable")
        # A label that the fit has not seen has no chances, and stays.
        order = order[same(self._labels[codes], values)[order]]
        for rows in (order[part] for part in self._parts(len(order))):
            _, first, column = np.unique(kind[rows], return_index=True, return_inverse=True)
            old, new = (self._chances(side.take(rows[first])) for side in (before, after))
            moved[rows] = self._labels[couple(codes[rows], old, new, uniform[rows], ordered=False, column=column)]
        return moved

    def _parts(self, length: int) -> list[slice]:
        return list(chunks(length, max(_CHANCES_AT_ONCE // len(self._labels), 1)))

    def _offsets(self, setting: Setting) -> FloatArray:
        return np.log(np.maximum([expected(setting) for expected in self._learnt], _LEAST_CHANCE))

    def _chances(self, setting: Setting) -> FloatArray:
        scores = setting.predicted_by(self._regression)
        return softmax(scores + self._offsets(setting) if self._learnt else scores)


class WithBlanks:
    """A number that may be blank. Whether it is has a mechanism of its own; one that turns up is drawn afresh."""

    is_random = True

    def __init__(self, blank: YesOrNo, known: Conditional) -> None:
        self._blank = blank
        self.known = known
        self.coupling = f"{known.coupling}, and turns blank or known as seldom as the chances allow"

    def draw(self, setting: Setting, uniform: FloatArray) -> FloatArray:
        return np.where(self._blank.draw(setting, _another(uniform)) == 1, np.nan, self.known.draw(setting, uniform))

    def move(self, values: FloatArray, before: Setting, after: Setting, uniform: FloatArray) -> FloatArray:
        was_blank = np.isnan(values)
        moved = np.full(len(values), np.nan)
        known = self._blank.move(was_blank.astype(float), before, after, _another(uniform)) == 0
        if len(rows := np.flatnonzero(known & ~was_blank)):
            moved[rows] = self.known.move(values[rows], before.take(rows), after.take(rows), uniform[rows])
        if len(rows := np.flatnonzero(known & was_blank)):
            moved[rows] = self.known.draw(after.take(rows), uniform[rows])
        return moved


def same(first: FloatArray, second: FloatArray) -> BoolArray:
    """Where the two are equal, or both blank."""
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def _another(uniform: FloatArray) -> FloatArray:
    """The later digits of a uniform number, which are uniform and all but independent of the first."""
    return uniform * _LARGE_PRIME % 1


def _collapsed(training: Training) -> Training:
    """The same likelihood and replicates in fewer cells."""
    cell, examples = rank_rows([np.abs(training.blocks), training.target, *training.parents], len(training.mass))
    if 2 * len(examples) > len(cell):
        return training
    sums: dict[str, Any] = {name: np.bincount(cell, getattr(training, name)) for name in ("mass", "deviations")}
    return replace(training.take(examples), **sums)
