"""The targets of the analyses that extend another: bounds, path effects under selection, and everyday audits."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import causalfair as cf
from benchmarks.speed.measuring import Row, measure, ours
from benchmarks.speed.tables import covariates, graph, make

MOST_MEMORY = 5  # times the columns in use, which count as one


def bounds() -> Iterator[Row]:
    """Each may take twice the time of the analysis that it extends."""
    table = make("continuous", 1_000_000)
    chance = (0.2 + 0.6 * table["score"]).round(2)
    table = table.assign(seen=table["outcome"].where(table["selected"] == 1), first=chance, second=1 - chance)
    by, names = {"protected": "group"}, covariates(table)
    decided = {**by, "prediction": "decision"}
    rates = partial(cf.group_metrics, outcome="outcome", **decided)
    drawn = graph(table, "pay")
    paths = partial(cf.path_effects, outcome="pay", by_mediator=False, **by)
    shares, chances = {"group 0": 0.5, "group 1": 0.5}, {"a": "first", "b": "second"}
    for name, work, others in (
        ("outcome_bounds, against group_metrics", partial(cf.outcome_bounds, outcome="seen", **decided), rates),
        (
            "outcome_bounds with covariates, against matched_metrics",
            partial(cf.outcome_bounds, outcome="seen", covariates=names, gamma=2, **decided),
            partial(cf.matched_metrics, outcome="outcome", covariates=names, **decided),
        ),
        (
            "effect_bounds, against group_metrics",
            partial(cf.effect_bounds, outcome="outcome", population_shares=shares, **by),
            rates,
        ),
        ("proxy_gap, against group_metrics", partial(cf.proxy_gap, probabilities=chances, column="decision"), rates),
        (
            "Effects among the selected, against path_effects",
            partial(paths, graph=f"{drawn}; x3 -> chosen; chosen [selected]"),
            partial(paths, graph=drawn),
        ),
        (
            "Interventional effects, against path_effects",
            partial(paths, graph=f"{drawn}; x3 -> x4", resolving="x4", method="interventional"),
            partial(paths, graph=drawn, resolving="x4"),
        ),
    ):
        yield f"{name}, 1,000,000 rows", ours(work, table), ours(others, table), 1 / 2


def _payroll(rows: int) -> pd.DataFrame:
    table, rng = make("continuous", rows), np.random.default_rng(0)
    job = rng.integers(0, 1_000, rows)
    labels = pd.array([f"job {code}" for code in range(1_000)], dtype="str").take(job)
    return table[["group", "x0", "x3"]].assign(job=labels, pay=table["pay"] + job / 100)


def everyday() -> Iterator[Row]:
    from statsmodels.formula.api import ols

    work = partial(cf.adjusted_gap, protected="group", column="pay", covariates=["job", "x0", "x3"])
    table = _payroll(100_000)
    theirs = measure(lambda: ols("pay ~ C(group) + C(job) + x0 + x3", table).fit(cov_type="HC1")).seconds
    yield "adjusted_gap, 100,000 rows, 1,000 jobs, against statsmodels' formula", ours(work, table), theirs, 5
    table = _payroll(1_000_000)
    added = measure(partial(work, table), partial(work, table.head(3_000))).megabytes
    held = table.memory_usage(deep=True).sum() / 2**20
    name = "adjusted_gap, 1,000,000 rows, against its columns: memory, in MB in place of seconds"
    yield name, held + added, held, 1 / MOST_MEMORY
    table = make("continuous", 1_000_000).assign(requisition=np.random.default_rng(0).integers(0, 10_000, 1_000_000))
    plain = partial(cf.group_metrics, protected="group", prediction="decision")
    stratified = ours(partial(plain, by="requisition"), table)
    yield "by= over 10,000 strata, 1,000,000 rows, against none", stratified, ours(plain, table), 1 / 5
