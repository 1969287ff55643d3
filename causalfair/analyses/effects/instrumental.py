"""The one test of "no direct effect" that survives hidden causes of mediator and outcome."""

from functools import cache
from typing import Unpack

import numpy as np

from causalfair.analyses.declaration import InAudit, NextStep, Reporting, Topic, analysis
from causalfair.analyses.effects.in_audit import CRITERION_WORDS, end_paths_at_column
from causalfair.core.errors import DataError
from causalfair.core.inference import Estimate, Rate, Verdict, check_alpha
from causalfair.core.inference.units import independent_units
from causalfair.core.keywords import Form
from causalfair.core.limits import MAX_LEVELS
from causalfair.core.protocols import Names, TableLike
from causalfair.core.results import Result, estimate_fields
from causalfair.core.wording import joined
from causalfair.inputs.tables import TableOptions, as_names, find_groups, load_table


@analysis(
    "Is there a direct effect whatever the hidden causes?",
    Topic.PATHS,
    in_audit=InAudit(place=2, on_request=True, roles=end_paths_at_column, forms={"mediators": Form.COLUMNS}),
    reporting=Reporting(
        next_steps={
            "inconclusive": NextStep(
                "Record the hidden causes, such as qualifications: without them a direct effect cannot be ruled out."
            )
        },
        legend="Only a figure above 1 shows a direct effect.",
        criterion_words=CRITERION_WORDS,
        figures="none",
    ),
)
def instrumental_inequality(
    data: TableLike,
    *,
    protected: Names,
    mediators: Names,
    outcome: str,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Result:
    """Test "no direct effect" in a way that hidden causes of the mediators and the outcome cannot mislead.

    The statistic is the largest, over values d of the mediators, of the sum over outcomes y of the largest
    P(d, y | group). Without a direct effect it is at most 1 (Pearl 1995; Bhadane et al. 2025), provided that the group
    is independent of the hidden causes. A value above 1 shows a direct effect. A value below it shows nothing.

    Rows with a blank mediator or outcome stay in their group's size and in no sum. That can only lower the statistic,
    whatever made them blank.

    Parameters
    ----------
    mediators
        The columns through which the group may act. They must have few values.
    outcome
        The column that the group should affect only through the mediators. It must have few values.

    Returns
    -------
    Result
        The term `instrumental_inequality` and the verdict `direct_effect`, which is never `satisfied`.

    Examples
    --------
    >>> import causalfair as cf
    >>> result = cf.instrumental_inequality(
    ...     cf.load_dataset("berkeley"), protected="gender", mediators="department", outcome="admitted", counts="count"
    ... )
    >>> print(f"{result.tidy()['estimate'][0]:.4f}", result.verdicts["direct_effect"])
    0.3232 inconclusive
    """
    check_alpha(alpha)
    names = as_names(mediators)
    table = load_table(data, [protected, names, outcome], seed=seed, **table_options)
    groups = find_groups(table, protected)
    blanks = {f"blank {name}": table[name].blank for name in (outcome, *names)}
    mass = np.where(np.any([groups.codes < 0, *blanks.values()], axis=0), 0, table.mass)
    stratum = table.cells(names)[0]
    level = table[outcome].codes()[0]
    shape = (int(stratum.max()) + 1, int(level.max()) + 1, len(groups.labels))
    if shape[0] * shape[1] > MAX_LEVELS or not mass.any():
        raise DataError("The instrumental inequality needs mediators and a filled outcome with few values. Band them.")
    cell = np.ravel_multi_index((stratum, level, groups.codes.clip(0)), shape)
    group_mass = np.bincount(groups.codes + 1, table.mass)[1:]  # a blank group's code is -1
    joint = np.minimum(np.bincount(cell, mass, np.prod(shape)).reshape(shape) / group_mass, 1)  # P(d, y | group)
    sizes = [max(independent_units(table, groups.codes == group), 1) for group in range(shape[2])]

    def limits(alpha: float) -> tuple[float, float]:
        """The statistic rises with every share, so Bonferroni's joint limits on the shares give limits on it."""
        # Cells with the same share of a group have the same limits, and most cells of a sparse table do.
        interval = cache(lambda share, group: Rate(share, sizes[group]).interval(alpha / joint.size))
        ends = [interval(float(share), cell[2]) for cell, share in np.ndenumerate(joint)]
        low, high = np.reshape(ends, (*shape, 2)).max(axis=2).sum(axis=1).max(axis=0)
        return float(low), float(high)

    estimate = Estimate("instrumental_inequality", None, float(joint.max(axis=2).sum(axis=1).max()), limits=limits)
    refuted = limits(alpha)[0] > 1
    meaning = (
        f"which is surely above 1, so the group affects {outcome} other than through {joined(names)}"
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
        settings={"protected": groups.columns, "mediators": names, "outcome": outcome, "alpha": alpha},
    )
