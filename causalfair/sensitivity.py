"""How strong a hidden confounder would have to be to explain a gap away."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from causalfair.arrays import BoolArray, FloatArray, IntArray
from causalfair.inference import Estimate
from causalfair.learning.features import Features
from causalfair.results import Result, Rows, tabulate
from causalfair.tables import Table
from causalfair.wording import label_text, plain_term

_MOST_CELLS = 50_000


@dataclass(frozen=True, eq=False)
class Exposed:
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


def benchmark_cells(within: BoolArray) -> IntArray:
    """An even sample of the cells that a gap describes."""
    cells = np.flatnonzero(within)
    return cells[:: len(cells) // _MOST_CELLS + 1].astype(np.int32)


def robustness_value(gap: float, scale: float) -> float:
    """Cinelli and Hazlett's share that a confounder must explain, on both sides, to bring a gap to zero."""
    if gap == 0 or scale == 0:
        return float(gap != 0)
    return 2 / (1 + math.sqrt(1 + 4 * (scale / gap) ** 2))


def sensitivity(gaps: Iterable[Exposed], *, alpha: float, hidden: str, rows: Rows) -> Result:
    """Robustness values, set against the observed covariates. `hidden` names the confounder in words."""
    estimates, remarks, benchmarks = [], [], []
    for exposed in gaps:
        gap, term = exposed.gap, f"{exposed.gap.term}_robustness"
        if not gap.defined:
            estimates.append(Estimate.undefined(term, gap.group, gap.note))
            continue
        value = robustness_value(gap.value, exposed.scale)
        estimates.append(Estimate(term, gap.group, value, limits=partial(_limits, gap, exposed.scale)))
        strengths = _strengths(exposed)
        benchmarks += [(gap.term, gap.group, *row, row[3] >= abs(gap.value)) for row in strengths]
        remark = (
            f"To bring the {plain_term(gap.term)} for {label_text(gap.group)} to zero, {hidden} would have to explain "
            f"{value:.1%} of what is left unexplained in both the group and the audited column, and "
            f"{_limits(gap, exposed.scale, alpha)[0]:.1%} to make it indistinguishable from zero."
        )
        if strengths:
            name, _, _, bias = max(strengths, key=lambda row: row[3])
            enough = "could" if bias >= abs(gap.value) else "could not"
            remark += f" One as strong as {name}, the strongest observed covariate, {enough} do the first."
        remarks.append(remark)
    columns = ["term", "group", "covariate", "r2_with_audited", "r2_with_group", "largest_bias", "could_explain_gap"]
    return Result(
        analysis="sensitivity",
        title="Sensitivity to hidden confounding",
        _table=tabulate(estimates, alpha),
        remarks=tuple(remarks),
        assumptions=(
            "The hidden confounder acts in the worst direction.",
            "The observed covariates' strengths are linear partial R² values.",
        ),
        rows=rows,
        details={"Observed covariates as benchmarks": pd.DataFrame(benchmarks, columns=columns)},
    )


def _limits(gap: Estimate, scale: float, alpha: float) -> tuple[float, float]:
    low, high = gap.interval(alpha)
    return robustness_value(max(low, -high, 0), scale), robustness_value(max(-low, high), scale)


def _strengths(exposed: Exposed) -> list[tuple[str, float, float, float]]:
    """Each covariate's partial R² with the values and with the group, and the bias that its like could cause."""
    cells, table = exposed.cells, exposed.table.take(exposed.cells)
    blocks = [np.ones((1, len(cells)))]
    for name in exposed.covariates:
        features, values = Features([table[name]], table.counts), [table[name].values]
        blocks.append(np.concatenate([features.numbers(values), features.indicators(values)], dtype=float))
    audited = exposed.values[cells] - exposed.values[cells].mean()
    matrix = np.concatenate([*blocks, exposed.focal[None], audited[None]], dtype=float)
    gram = (matrix * table.mass) @ matrix.T
    owner = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])

    def unexplained(without: int, target: int) -> float:
        used = [*np.flatnonzero(owner != without).tolist(), *range(len(owner), target)]
        fit = np.linalg.lstsq(gram[np.ix_(used, used)], gram[used, target], rcond=1e-10)[0]
        return max(float(gram[target, target] - fit @ gram[used, target]), 1e-12 * gram[target, target], 1e-300)

    rows = []
    for block, name in enumerate(exposed.covariates, start=1):
        group, value = (max(1 - unexplained(-1, at) / unexplained(block, at), 0) for at in (len(owner), len(owner) + 1))
        rows.append((name, value, group, exposed.scale * math.sqrt(value * group / max(1 - group, 1e-12))))
    return rows
