"""A fitted number's distribution given its parents."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import special

from causalfair.analyses.counterfactual.conditionals import Conditional, Distribution, Evidence, Expected, Setting
from causalfair.analyses.counterfactual.mechanisms import KEEPS_RANK
from causalfair.analyses.counterfactual.regression import GAMMA, LEAST_SQUARES, Regression
from causalfair.core.arrays import FloatArray
from causalfair.inputs.tables import Column

type Noise = Literal["auto", "additive", "quantile"]

_FEW_VALUES = 20  # up to this many, each value gets a regression of its own; it is also the most cuts
_FEWEST_CUTS = 5
_CUTS_A_ROOT = 1.3  # cuts for each fourth root of the people, so that the bands narrow while each holds more
_HEAVY_ATOM = 0.2  # with a larger share on one value, shifted noise would move them all off it
_MOST_KNOTS = 400  # of the noise's distribution, evenly spaced in normal scores
_FURTHEST_KNOT = 4  # as a normal score
_SHAPE_LEVEL = 0.01  # strict, since ranks fitted without need add noise to every counterfactual
_SKEWED = 1.0  # the skewness past which logarithms are tried too
_TIED = 0.002  # the chance that two people have the same value, past which a number counts as rounded
_WIDEST_LOG_SPREAD = 5.0  # a group without any noise must not stretch the others' without limit


def fit_number(evidence: Evidence, column: Column, noise: Noise) -> Conditional:
    """The mechanism of a column without blanks.

    One with few values, or with many people on one, keeps its rank and so takes only values seen. A skewed positive
    one is modelled in logarithms if the groups then differ in fewer ways.
    """
    table, values = evidence.table, column.values
    level, examples = table.cells([column.name])
    lumpy = len(examples) <= _FEW_VALUES or np.bincount(level, table.mass).max() > _HEAVY_ATOM * table.mass.sum()
    if column.levels or (lumpy and noise != "additive"):
        return Discrete(evidence, values)
    del level, examples
    fits = [Continuous(evidence, values, noise, in_logs=False)]
    if noise != "additive" and values.min() > 0:
        standardised = (values - table.average(values)) / table.spread(values)
        if table.average(standardised**3) > _SKEWED:
            fits.insert(0, Continuous(evidence, values, noise, in_logs=True))
    return max(fits, key=lambda fit: fit.simplicity).finished(noise)


class Ranks:
    """From a rank among everyone to the rank among people with given parents, and back. Linear between the cuts."""

    def __init__(self, distribution: Distribution) -> None:
        self._distribution = distribution.fit()
        self._pooled = np.array([0, *distribution.pooled, 1])

    def conditional(self, ranks: FloatArray, setting: Setting, expected: FloatArray) -> FloatArray:
        ends = self._distribution(setting, expected)
        rows = np.arange(len(ranks))
        band = self._pooled[1:-1].searchsorted(ranks)
        return _between(ranks, self._pooled[band], self._pooled[band + 1], ends[band, rows], ends[band + 1, rows])

    def pooled(self, ranks: FloatArray, setting: Setting, expected: FloatArray) -> FloatArray:
        ends = self._distribution(setting, expected)
        rows = np.arange(len(ranks))
        band = (ends[1:-1] < ranks).sum(axis=0)
        return _between(ranks, ends[band, rows], ends[band + 1, rows], self._pooled[band], self._pooled[band + 1])


class Discrete:
    """People with the same value share a range of ranks, within which each one's is drawn."""

    coupling = KEEPS_RANK
    is_random = True

    def __init__(self, evidence: Evidence, values: FloatArray) -> None:
        self._values, shares = _shares(values, evidence.table.mass)
        self._ends = np.append(0, np.cumsum(shares))
        self._expected = Expected(evidence, values)
        evidence = replace(evidence, overfit=self._expected.overfit)
        cuts = _cuts(self._values, shares, evidence.table.people())
        self._ranks = Ranks(Distribution(evidence, values, cuts, self._expected(evidence.setting)))

    def draw(self, setting: Setting, uniform: FloatArray) -> FloatArray:
        ranks = self._ranks.pooled(uniform, setting, self._expected(setting))
        return self._values[self._ends[1:-1].searchsorted(ranks)]

    def move(self, values: FloatArray, before: Setting, after: Setting, uniform: FloatArray) -> FloatArray:
        low, high = (self._ends[self._values.searchsorted(values, side)] for side in ("left", "right"))
        return self.draw(after, self._ranks.conditional(low + uniform * (high - low), before, self._expected(before)))


class Continuous:
    """A mean and a spread that follow the parents, and noise whose shape follows them too if the data ask for it.

    The spread is fitted without a test, since a difference too small for a test to find still moves people.
    `alike` is the p-value of the hypothesis that the standardised noise has one distribution.
    """

    def __init__(self, evidence: Evidence, values: FloatArray, noise: Noise, *, in_logs: bool) -> None:
        table, setting = evidence.table, evidence.setting
        self._whole = noise != "additive" and not (values % 1).any()
        self.is_random = self._whole and evidence.for_audit
        self._least = 0.0 if values.min() >= 0 and noise != "additive" else -np.inf
        self._in_logs = in_logs
        self._ranks: Ranks | None = None
        self.coupling = "keeps its additive noise" + (" in logarithms" if in_logs else "")
        target = self._transformed(values)
        self._expected = Expected(evidence, target)
        expected = self._expected(setting)
        evidence = replace(evidence, overfit=self._expected.overfit)
        setting = setting.with_expected(expected)
        terms = evidence.terms(expected)
        # The flexible mean leaves out the groups, whose effect this regression of its residuals adds.
        training = evidence.training(target - expected, setting.parents)
        self._correction = Regression(terms, LEAST_SQUARES, np.zeros(1)).fit(
            training, replicate_products=evidence.expected_moves
        )
        residuals = training.target - setting.predicted_by(self._correction)[0]
        self._spread = None
        mean_size = table.average(np.abs(residuals))
        if noise != "additive" and mean_size > 0:
            sizes = replace(training, target=np.abs(residuals) / mean_size)
            self._spread = Regression(terms, GAMMA, np.zeros(1)).fit(sizes)
            self.coupling += ", rescaled as far as its spread differs"
            residuals /= self._scale(setting)
        # Groups' residuals of a rounded number lie on different grids, which is no difference in their shapes.
        self._fit_noise(evidence, residuals, expected, blur=_grid_step(target, table.mass))

    def _fit_noise(self, evidence: Evidence, residuals: FloatArray, expected: FloatArray, blur: float) -> None:
        """The distribution of the standardised residuals, and the test of whether it is the same for everyone."""
        table = evidence.table
        steps, shares = _shares(residuals, table.mass)
        if blur:
            steps, shares = _blurred(steps, shares, blur)
        ends = np.cumsum(shares)
        kept = np.unique(
            [
                0,
                *ends[:-1].searchsorted(special.ndtr(np.linspace(-_FURTHEST_KNOT, _FURTHEST_KNOT, _MOST_KNOTS))),
                len(steps) - 1,
            ]
        )
        self._steps = steps[kept]
        self._step_ranks = (ends - shares / 2)[kept]
        self.alike = 1.0
        self._shape = None
        if self._spread is not None:
            self._shape = Distribution(evidence, residuals, _cuts(steps, shares, table.people()), expected, blur)
            self.alike = self._shape.p_value()

    @property
    def simplicity(self) -> float:
        """The log p-values, summed, against whatever is more than one shift and one ratio of spreads for everyone."""
        fits = [self._correction] if self._spread is None else [self._correction, self._spread]
        return float(np.log(np.maximum([self.alike, *(fit.products_p_value for fit in fits)], 1e-300)).sum())

    def finished(self, noise: Noise) -> Continuous:
        """Fit the noise's shape where it is needed."""
        if self._shape is not None and (noise == "quantile" or self.alike < _SHAPE_LEVEL):
            self._ranks = Ranks(self._shape)
            self.coupling = KEEPS_RANK
        self._shape = None
        return self

    def draw(self, setting: Setting, uniform: FloatArray) -> FloatArray:
        expected = self._expected(setting)
        ranks = uniform if self._ranks is None else self._ranks.pooled(uniform, setting, expected)
        mean, scale = self._moments(setting, expected)
        return self._valid(mean + scale * np.interp(ranks, self._step_ranks, self._steps), 0.5)

    def move(self, values: FloatArray, before: Setting, after: Setting, uniform: FloatArray) -> FloatArray:
        old, new = self._expected(before), self._expected(after)
        old_mean, old_scale = self._moments(before, old)
        new_mean, new_scale = self._moments(after, new)
        noise = (self._transformed(values) - old_mean) / old_scale
        if self._ranks is not None:
            ranks = self._ranks.conditional(np.interp(noise, self._steps, self._step_ranks), before, old)
            beyond = noise - noise.clip(self._steps[0], self._steps[-1])
            noise = np.interp(self._ranks.pooled(ranks, after, new), self._step_ranks, self._steps) + beyond
        return self._valid(new_mean + new_scale * noise, uniform if self.is_random else 0.5)

    def ranks(self, values: FloatArray, setting: Setting) -> FloatArray:
        """Each value's rank among people with the same parents: the inverse of `draw`."""
        expected = self._expected(setting)
        mean, scale = self._moments(setting, expected)
        ranks = np.interp((self._transformed(values) - mean) / scale, self._steps, self._step_ranks)
        return np.asarray(ranks if self._ranks is None else self._ranks.conditional(ranks, setting, expected))

    def _moments(self, setting: Setting, expected: FloatArray) -> tuple[FloatArray, FloatArray]:
        setting = setting.with_expected(expected)
        if self._ranks is not None:
            # The ranks make up for any error in the mean and spread, so only their own error counts.
            setting = replace(setting, replicate=None)
        return expected + setting.predicted_by(self._correction)[0], self._scale(setting)

    def _scale(self, setting: Setting) -> FloatArray:
        if self._spread is None:
            return np.ones(setting.length)
        return np.asarray(np.exp(setting.predicted_by(self._spread)[0].clip(-_WIDEST_LOG_SPREAD, _WIDEST_LOG_SPREAD)))

    def _transformed(self, values: FloatArray) -> FloatArray:
        return np.log(np.maximum(values, 1e-300)) if self._in_logs else values

    def _valid(self, values: FloatArray, uniform: FloatArray | float) -> FloatArray:
        """Back on the column's scale, and whole or not negative if it is. A `uniform` of a half rounds as usual."""
        values = np.exp(values) if self._in_logs else values
        return np.maximum(np.floor(values + uniform) if self._whole else values, self._least)


def _shares(values: FloatArray, mass: FloatArray) -> tuple[FloatArray, FloatArray]:
    distinct, level = np.unique(values, return_inverse=True)
    return distinct, np.bincount(level, mass) / mass.sum()


def _grid_step(values: FloatArray, mass: FloatArray) -> float:
    """The usual distance to the next value, if many people share theirs; otherwise 0."""
    distinct, shares = _shares(values, mass)
    if len(distinct) < 2 or shares @ shares - 1 / mass.sum() < _TIED:
        return 0.0
    return float(np.average(np.gradient(distinct), weights=shares**2))


def _blurred(steps: FloatArray, shares: FloatArray, blur: float) -> tuple[FloatArray, FloatArray]:
    """The distribution with each value spread evenly over that width."""
    ends = np.cumsum(shares)
    kept = np.unique([*ends[:-1].searchsorted(np.linspace(0, 1, 10 * _MOST_KNOTS)), len(steps) - 1])
    offsets = np.linspace(-blur / 2, blur / 2, 33)[1::2]
    return _shares((steps[kept, None] + offsets).ravel(), np.repeat(np.diff(ends[kept], prepend=0), len(offsets)))


def _cuts(distinct: FloatArray, shares: FloatArray, people: int) -> FloatArray:
    """All values but the last if they are few; else quantiles, closer in the tails, and both sides of any atom."""
    if len(distinct) <= _FEW_VALUES:
        return distinct[:-1]
    count = int(np.clip(_CUTS_A_ROOT * people**0.25, _FEWEST_CUTS, _FEW_VALUES))
    atoms = np.flatnonzero(shares > 1 / count)
    ends = np.cumsum(np.where(shares > 1 / count, 0, shares))
    wanted = np.sin(np.linspace(0, np.pi / 2, count + 2)[1:-1]) ** 2 * ends[-1]
    places = np.concatenate([ends.searchsorted(wanted), atoms, atoms - 1])
    return np.asarray(distinct[np.unique(places.clip(0, len(distinct) - 2))])


def _between(value: FloatArray, low: FloatArray, high: FloatArray, start: FloatArray, end: FloatArray) -> FloatArray:
    """As far from `start` to `end` as the value is from `low` to `high`."""
    return np.asarray(start + (end - start) * ((value - low) / np.maximum(high - low, 1e-300)).clip(0, 1))
