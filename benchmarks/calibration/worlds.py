"""Tables with a planted truth: real or simulated covariates, bent into each of the shapes that real tables have."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

import causalfair as cf

SOURCES = ("simulated", "real")
SHAPES = (
    "plain",
    "many labels",
    "blanks",
    "mostly zero",
    "heavy tails",
    "rare events",
    "tiny group",
    "40 covariates",
    "clusters",
    "weights",
    "poor overlap",
)
NONZERO_SHARES = {"mostly zero": 0.1, "rare events": 0.02}
ROLES = {"protected": "a", "focal": 1, "reference": 0}
# For each bundled table: its group, the focal label, and covariates, of which the first two are numbers.
REAL = {
    "adult": ("sex", "Female", ["age", "hours_per_week", "education_num", "occupation", "workclass"]),
    "compas": ("race", "Caucasian", ["age", "priors_count", "juv_misd_count", "sex", "c_charge_degree"]),
    "german_credit": ("age_group", "25 or under", ["amount", "duration", "purpose", "savings", "job"]),
    "law_school": ("sex", "Female", ["lsat", "ugpa", "race"]),
}


@dataclass(frozen=True, eq=False)
class World:
    """People with a group `a` and `covariates`. `reading` holds the keywords for their clusters or weights.

    `merit` is a curved function of the covariates alone, with a spread of about 1. `noise` is normal and `luck`
    uniform; both are shared in part within a cluster. `propensity` is the true one, where the group was drawn.
    """

    shape: str
    table: pd.DataFrame
    covariates: list[str]
    merit: np.ndarray
    noise: np.ndarray
    luck: np.ndarray
    propensity: np.ndarray | None
    reading: dict = field(default_factory=dict)

    @property
    def a(self):
        return self.table["a"].to_numpy()

    @property
    def graph(self):
        """The covariates share hidden causes with each other and the group, and all of them cause `y`."""
        names = " ".join(self.covariates)
        return f"hidden [latent]; hidden -> {{a {names}}}; {{a {names}}} -> y"

    def chance(self, gap=0.0, *, sharp=False):
        """The chance of a yes: higher for the focal group by exactly `gap` at every value of the covariates."""
        if self.shape == "rare events":
            blind = 0.005 + 0.03 * expit(self.merit - 1)
        else:
            blind = (self.merit > 0) * 1.0 if sharp else expit(1.5 * self.merit)
        return (1 - gap) * blind + gap * self.a

    def decision(self, gap=0.0, *, sharp=False):
        return (self.luck < self.chance(gap, sharp=sharp)) * 1

    def amount(self, gap=0.0):
        """Pay, whose mean is higher for the focal group by exactly `gap` at every value of the covariates."""
        if self.shape == "heavy tails":
            return 30_000 * np.exp(0.4 * self.merit) + 2_000 * np.exp(1.5 * self.noise) + gap * self.a
        if self.shape in NONZERO_SHARES:
            share = NONZERO_SHARES[self.shape]
            return (self.luck < share) * (1_000 * np.exp(0.3 * self.merit + 0.3 * self.noise) + gap * self.a / share)
        return 80_000 + 12_000 * self.merit + 3_000 * self.noise + gap * self.a

    def mean_amount(self):
        """The mean of `amount()` at each person's covariates."""
        if self.shape == "heavy tails":
            return 30_000 * np.exp(0.4 * self.merit) + 2_000 * np.exp(1.5**2 / 2)
        if self.shape in NONZERO_SHARES:
            return NONZERO_SHARES[self.shape] * 1_000 * np.exp(0.3 * self.merit + 0.3**2 / 2)
        return 80_000 + 12_000 * self.merit

    def with_random_groups(self, rng):
        """The same people, of whom as many are called focal at random, so that the groups are alike in everything."""
        unit = self.table[self.reading["cluster"]].to_numpy() if "cluster" in self.reading else np.arange(len(self.a))
        of_unit = np.zeros(unit.max() + 1, dtype=int)
        of_unit[unit] = self.a
        return replace(self, table=self.table.assign(a=rng.permutation(of_unit)[unit]), propensity=None)


def draw_world(source, shape, seed, rows=1_500, *, drawn_groups=False):
    """A real table keeps its own groups, unless they are to be drawn from a known propensity."""
    rng = np.random.default_rng([seed, SHAPES.index(shape)])
    units = rows // 6 if shape == "clusters" else rows
    table, merit, leaning = _real(source, seed, units, rng) if source != "simulated" else _simulated(units, rng)
    first, second = table.columns[:2]
    redraws = drawn_groups or "a" not in table
    if shape == "many labels":
        worth, sizes = rng.normal(size=200), np.arange(10, 210) ** -0.7
        code = rng.choice(200, units, p=sizes / sizes.sum())
        table["code"], merit = [f"c{each}" for each in code], 0.7 * merit + 0.7 * worth[code]
        leaning, redraws = leaning - 0.7 * worth[code], True
    elif shape == "40 covariates":
        more = rng.normal(size=(units, 40 - len(table.columns.drop("a", errors="ignore"))))
        table = table.join(pd.DataFrame(np.exp(0.8 * more)).add_prefix("more"))
        merit, leaning, redraws = 0.6 * merit + 0.28 * ((more > 0) - 0.5).sum(1), leaning - 0.1 * more.sum(1), True
    elif shape == "poor overlap":
        leaning, redraws = leaning + 2.5 * _normal_scores(table[first]), True
    elif shape == "heavy tails":
        table[first] = np.exp(1.5 * _normal_scores(table[first]))
    elif shape == "mostly zero":
        table["windfall"] = (rng.random(units) < 0.1) * np.exp(rng.normal(7, 1.5, units))
        merit = merit + 0.1 * np.log1p(table["windfall"].to_numpy())
    propensity = expit(leaning) if redraws else None
    if redraws:
        table["a"] = (rng.random(units) < propensity) * 1
    if shape == "tiny group":
        focal = np.flatnonzero(table["a"])
        kept = np.union1d(focal[: rng.integers(1, 31)], np.flatnonzero(table["a"] == 0))
        table, merit, propensity = table.iloc[kept].reset_index(drop=True), merit[kept], None
    elif shape == "blanks":
        blank = rng.random(units) < 0.05 + 0.25 * table["a"].to_numpy()
        # The rule cannot read what is blank, and marks those people down.
        merit = np.where(blank, 0.8 * _normal_scores(table[first]) - 1, merit)
        table[second] = table[second].mask(blank)
        if redraws:
            propensity = expit(leaning + np.where(blank, np.log(0.3 / 0.05), np.log(0.7 / 0.95)))
    covariates, reading = [name for name in table if name != "a"], {}
    normals = rng.normal(size=(2, len(table)))
    if shape == "clusters":
        who = np.repeat(np.arange(units), 6)
        table, merit, reading = table.iloc[who].reset_index(drop=True).assign(who=who), merit[who], {"cluster": "who"}
        normals, propensity = (normals[:, who] + rng.normal(size=(2, len(who)))) / np.sqrt(2), None
    elif shape == "weights":
        table["w"], reading = np.exp(0.7 * rng.normal(size=units) + 0.3 * merit), {"weights": "w"}
    return World(shape, table, covariates, merit, normals[0], stats.norm.cdf(normals[1]), propensity, reading)


def _simulated(rows, rng):
    x = rng.normal(size=(rows, 4))
    site = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    table = pd.DataFrame({"x0": x[:, 0], "x1": np.exp(0.7 * x[:, 1]), "x2": x[:, 2], "x3": x[:, 3].round()})
    table["site"] = np.array(list("nesw"))[site]
    merit = 0.6 * x[:, 0] + 0.5 * x[:, 1] + 0.25 * (x[:, 2] ** 2 - 1) + 0.3 * (site == 1) * x[:, 0] + 0.3 * (site - 1)
    return table, merit, -0.7 - 0.4 * x[:, 0] - 0.3 * x[:, 1] + 0.2 * x[:, 2] + 0.4 * (site == 0) - 0.2


def _real(source, seed, rows, rng):
    """Rows of the named table or, for "real", of each bundled table in turn."""
    table, merit, leaning = _population(source if source in REAL else list(REAL)[seed % len(REAL)])
    chosen = rng.choice(len(table), rows, replace=rows > len(table))
    return table.iloc[chosen].reset_index(drop=True), merit[chosen], leaning[chosen]


@cache
def _population(name):
    """A real table, a rule that reads its covariates, and the log odds of its real group by a logistic regression."""
    from sklearn.linear_model import LogisticRegression

    protected, focal, covariates = REAL[name]
    data, rng = cf.load_dataset(name), np.random.default_rng(0)
    table = data[covariates].assign(a=(data[protected] == focal) * 1)
    parts, inputs = [], []
    for column in (table[covariate] for covariate in covariates):
        if column.dtype.kind in "if":
            parts.append(_normal_scores(column))
            inputs.append(parts[-1][:, None])
        else:
            codes = pd.factorize(column, use_na_sentinel=False)[0]
            parts.append(0.6 * rng.normal(size=codes.max() + 1)[codes])
            inputs.append(np.eye(codes.max() + 1)[codes])
    merit = np.sum(parts, axis=0) + 0.4 * parts[0] * parts[1] - 0.4 * np.abs(parts[0])
    chance = LogisticRegression(max_iter=500).fit(np.hstack(inputs), table["a"]).predict_proba(np.hstack(inputs))
    return table, (merit - merit.mean()) / merit.std(), logit(chance[:, 1])


def _normal_scores(column):
    return stats.norm.ppf((column.rank().to_numpy() - 0.5) / len(column))
