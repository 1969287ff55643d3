"""How strong a hidden confounder would have to be to explain a gap away."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray, IntArray
from causalfair.core.inference import Estimate
from causalfair.core.results import Result, Rows, tabulate
from causalfair.core.wording import label_text, plain_term
from causalfair.inputs.tables import Column, Table
from causalfair.methods.learning import learn
from causalfair.methods.learning.basis import CURVED
from causalfair.methods.learning.features import Summaries

_MOST_CELLS = 20_000  # enough for a share of variance, and each covariate takes two fits


@dataclass(frozen=True, eq=False)
class SensitivityInputs:
    """A gap in `values`, adjusted for `covariates`. The benchmarks use some `cells`, of which some are `focal`.

    A confounder that explains shares r of what is left of the values, and s of the groups, biases the gap by at
    most `scale` times sqrt(r s / (1 - s)): Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis (2022).
    """

    gap: Estimate
    scale: float
    table: Table
    covariates: Sequence[str]
    values: FloatArray
    cells: IntArray
    focal: BoolArray


class _Benchmark(NamedTuple):
    """An observed covariate's partial R² values, and the bias that a confounder as strong could cause."""

    covariate: str
    r2_with_audited: float
    r2_with_group: float
    largest_bias: float


def benchmark_cells(within: BoolArray) -> IntArray:
    """An even sample of the cells that a gap describes."""
    cells = np.flatnonzero(within)
    return cells[:: len(cells) // _MOST_CELLS + 1].astype(np.int32)


def robustness_value(gap: float, scale: float) -> float:
    """Cinelli and Hazlett's share that a confounder must explain, on both sides, to bring a gap to zero."""
    if gap == 0 or scale == 0:
        return float(gap != 0)
    # The root r of scale * r / sqrt(1 - r) = |gap|.
    return 2 / (1 + math.sqrt(1 + 4 * (scale / gap) ** 2))


def sensitivity(gaps: Iterable[SensitivityInputs], *, alpha: float, hidden: str, rows: Rows) -> Result:
    """Robustness values, set against the observed covariates. `hidden` names the confounder in words."""
    estimates, remarks, benchmarks = [], [], []
    for inputs in gaps:
        gap = inputs.gap
        term = f"{gap.term}_robustness"
        if not gap.defined:
            estimates.append(Estimate.undefined(term, gap.group, gap.note))
            continue
        value = robustness_value(gap.value, inputs.scale)
        estimates.append(Estimate(term, gap.group, value, limits=partial(_limits, gap, inputs.scale)))
        strengths = _strengths(inputs)
        benchmarks += [(gap.term, gap.group, *row, row.largest_bias >= abs(gap.value)) for row in strengths]
        remark = (
            f"To bring the {plain_term(gap.term)} for {label_text(gap.group)} to zero, {hidden} would have to explain "
            f"{value:.1%} of what is left unexplained in both the group and the audited column, and "
            f"{_limits(gap, inputs.scale, alpha)[0]:.1%} to make it indistinguishable from zero."
        )
        if strengths:
            strongest = max(strengths, key=lambda row: row.largest_bias)
            could = "could" if strongest.largest_bias >= abs(gap.value) else "could not"
            remark += (
                f" One as strong as {strongest.covariate}, the strongest observed covariate, {could} do the first."
            )
        remarks.append(remark)
    columns = ["term", "group", *_Benchmark._fields, "could_explain_gap"]
    return Result(
        analysis="sensitivity",
        title="Sensitivity to hidden confounding",
        _table=tabulate(estimates, alpha),
        remarks=tuple(remarks),
        assumptions=(
            "The hidden confounder acts in the worst direction.",
            "An observed covariate's strength is what it adds to flexible fits of the audited column and the group.",
        ),
        rows=rows,
        details={"Observed covariates as benchmarks": pd.DataFrame(benchmarks, columns=columns)},
    )


def _limits(gap: Estimate, scale: float, alpha: float) -> tuple[float, float]:
    """The robustness values of the smallest and the largest gap in the interval."""
    low, high = gap.interval(alpha)
    return robustness_value(max(low, -high, 0), scale), robustness_value(max(-low, high), scale)


def _strengths(inputs: SensitivityInputs) -> list[_Benchmark]:
    """What each covariate adds to flexible fits of the values and the group, and the bias that its like could cause."""
    table = inputs.table.take(inputs.cells)
    values = inputs.values[inputs.cells]
    group = Column("the group", inputs.focal.astype(float), "binary", (0, 1))
    summaries: Summaries = {}

    def unexplained(names: Sequence[str]) -> FloatArray:
        """The held-out mean squared errors of the values and of the group."""
        columns = [table[name] for name in names]
        errors = []
        for target, regressors in ((values, [group, *columns]), (group.values, columns)):
            expected = learn(table, regressors, target, only=CURVED, summaries=summaries).held_out()
            # The floor keeps the ratio of two perfect fits from being one of rounding errors.
            errors.append(table.average(np.square(target - expected)) + 1e-12 * table.spread(target) ** 2 + 1e-300)
        return np.array(errors)

    rows = []
    whole = unexplained(inputs.covariates)
    for name in inputs.covariates:
        without = unexplained([other for other in inputs.covariates if other != name])
        with_values, with_group = np.maximum(1 - whole / without, 0).tolist()
        rows.append(_Benchmark(name, with_values, with_group, inputs.scale * _bias_factor(with_values, with_group)))
    return rows


def _bias_factor(with_values: float, with_group: float) -> float:
    """Cinelli and Hazlett's (2020) bound for a confounder as strong as a covariate with these partial R² values.

    The confounder's own shares are larger than the covariate's, since they are shares of what the covariate leaves.
    """
    of_group = with_group / max(1 - with_group, 1e-12)
    if of_group >= 1:
        return math.inf
    of_values = min((1 + of_group) / (1 - of_group) * with_values / max(1 - with_values, 1e-12), 1)
    return math.sqrt(of_values * of_group / (1 - of_group))
