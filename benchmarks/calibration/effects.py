"""Coverage of path effects, and their robustness to one wrong nuisance model."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

import causalfair as cf
from benchmarks.calibration.study import COVERAGE, SIZES, Cell, covers

GRAPH = "z -> {a m n y}; a -> {m n y}; m -> n -> y; m -> y"
TERMS = ("total", "direct", "indirect", "direct_at_focal")


def world(kind, rows, share, seed):
    """The table, and the mean outcome when the outcome and the mediators see given groups."""
    rng = np.random.default_rng(seed)
    z, first, second, third = rng.normal(size=(4, rows))
    z = z.round().clip(-1, 1) if kind == "tied" else z
    a = (rng.random(rows) < expit(logit(share) + 0.5 * z)) * 1

    def nodes(direct, mediated):
        m = 0.6 * mediated + (np.sin(2 * z) if kind == "non-linear" else 0.5 * z) + first
        m = m.round().clip(-1, 2) if kind == "tied" else m
        n = 0.5 * mediated + 0.4 * m + second > 0.3
        if kind == "non-linear":
            return m, n, 0.5 * direct + np.abs(m) + np.cos(z) * n + 0.5 * z**2 + third
        y = 0.5 * direct + 0.8 * m + 0.5 * n + 0.5 * z + (kind == "interacting") * (direct - 0.5 * z) * m + third
        return m, n, (y > 0.8) * 1 if kind == "tied" else y

    m, n, y = nodes(a, a)
    return pd.DataFrame({"z": z, "a": a, "m": m, "n": n, "y": y}), lambda *groups: nodes(*groups)[2].mean()


@cache
def truths(kind):
    mean = world(kind, 4_000_000, 0.3, 10**6)[1]
    both, neither, direct, mediated = mean(1, 1), mean(0, 0), mean(1, 0), mean(0, 1)
    return dict(zip(TERMS, (both - neither, direct - neither, both - direct, both - mediated), strict=True))


class WrongOutcome(RegressorMixin, BaseEstimator):
    """Learns propensities, and only a mean of anything else."""

    def fit(self, inputs, target):
        self.mean_ = target.mean()
        self.model_ = LogisticRegression().fit(inputs, target) if np.isin(target, (0, 1)).all() else None
        return self

    def predict(self, inputs):
        return np.full(len(inputs), self.mean_) if self.model_ is None else self.model_.predict_proba(inputs)[:, 1]


def covered(kind, rows, share, learner, seed):
    roles = {"protected": "a", "outcome": "y", "focal": 1, "by_mediator": False}
    result = cf.path_effects(world(kind, rows, share, seed)[0], graph=GRAPH, learner=learner, **roles)
    return {f"{term} covered": covers(result, term, truth) for term, truth in truths(kind).items()}


MARKS = {f"{term} covered": COVERAGE for term in TERMS}
CELLS = [
    *(
        Cell(f"{kind}, {rows:,} rows", partial(covered, kind, rows, share, None), MARKS, routine=rows == 400)
        for rows, share in SIZES
        for kind in ("linear", "interacting", "non-linear", "tied")
    ),
    Cell("wrong propensities, 20,000 rows", partial(covered, "linear", 20_000, 0.3, DummyClassifier()), MARKS),
    Cell("wrong regressions, 20,000 rows", partial(covered, "linear", 20_000, 0.3, WrongOutcome()), MARKS),
]
