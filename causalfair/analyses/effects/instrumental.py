"""The one test of "no direct effect" that survives hidden causes of mediator and outcome."""

from functools import cache
from typing import Any, Unpack

import numpy as np

from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.analyses.effects.in_audit import (
    CRITERION_WORDS,
    end_paths_at_column,
)
from causalfair.core.errors import DataError
from causalfair.core.inference import Estimate, Rate, Verdict, check_alpha
from causalfair.core.inference.units import independent_units
from causalfair.core.keywords import Form
from causalfair.core.limits import MAX_LEVELS
from causalfair.core.protocols import Names
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import joined
from causalfair.inputs.tables import TableOptions, as_names, find_groups, load_table


@analysis(
    "Is there a direct effect whatever the hidden causes?",
    Topic.PATHS,
    in_audit=InAudit(place=2, on_request=True, roles=end_paths_at_column, forms={"mediators": Form.COLUMNS}),
    reporting=Reporting(
        legend="Only a figure above 1 shows a direct effect.", criterion_words=CRITERION_WORDS, figures="none"
    ),
)
def instrumental_inequality(
    data: Any,
    *,
    protected: Names,
    mediators: Names,
    outcome: str,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Result:
    """The largest, over values d of the mediators, of the sum over outcomes y of the largest P(d, y | group).

    Without a direct effect it is at most 1, whatever hidden causes the mediators share with the outcome (Pearl 1995;
    Bhadane et al. 2025). A value above 1 shows a direct effect. A value below it shows nothing.

    Rows with a blank mediator or outcome stay in their group's size and in no sum. That can only lower the statistic,
    whatever made them blank.

    Example: `instrumental_inequality(rows, protected="sex", mediators="department", outcome="admitted")`.
    """
    check_alpha(alpha)
    table, names = load_table(data, [protected, mediators, outcome], seed=seed, **table_options), as_names(mediators)
    groups = find_groups(table, protected)
    blanks = {f"blank {name}": table[name].blank for name in (outcome, *names)}
    mass = np.where(np.any([groups.codes < 0, *blanks.values()], axis=0), 0, table.mass)
    stratum, level = table.cells(names)[0], table[outcome].codes()[0]
    shape = (int(stratum.max()) + 1, int(level.max()) + 1, len(groups.labels))
    if shape[0] * shape[1] > MAX_LEVELS or not mass.any():
        raise DataError("The instrumental inequality needs mediators and a filled outcome with few values. Band them.")
    joint = np.bincount(
        np.ravel_multi_index((stratum, level, groups.codes.clip(0)), shape), mass, np.prod(shape)
    ).reshape(shape)
    joint = np.minimum(joint / np.bincount(groups.codes + 1, table.mass)[1:], 1)
    sizes = [max(independent_units(table, groups.codes == group), 1) for group in range(shape[2])]

    def limits(level: float) -> tuple[float, float]:
        # Cells with the same share of a group have the same limits, and most cells of a sparse table do.
        interval = cache(lambda share, group: Rate(share, sizes[group]).interval(level / joint.size))
        ends = [interval(float(share), cell[2]) for cell, share in np.ndenumerate(joint)]
        low, high = np.reshape(ends, (*shape, 2)).max(axis=2).sum(axis=1).max(axis=0)
        return float(low), float(high)

    estimate = Estimate("instrumental_inequality", None, float(joint.max(axis=2).sum(axis=1).max()), limits=limits)
    refuted = limits(alpha)[0] > 1
    meaning = (
        f"which is surely above 1, so the group affects {outcome} other than through {joined(as_names(mediators))}"
        if refuted
        else "and only a value surely above 1 would show a direct effect. That does not show that there is none"
    )
    return Result(
        analysis="instrumental_inequality",
        title="Instrumental inequality",
        **estimate_fields([estimate], alpha),
        verdicts={"direct_effect": Verdict.VIOLATED if refuted else Verdict.INCONCLUSIVE},
        reasons={"direct_effect": f"The statistic is {estimate.value:.4g}, {meaning}."},
        assumptions=(
            "The group is independent of the hidden causes: it shares none with them, and selection joins none.",
        ),
        **table.provenance(groups.unused(), blanks),
        settings={"protected": groups.columns, "mediators": as_names(mediators), "outcome": outcome, "alpha": alpha},
    )
