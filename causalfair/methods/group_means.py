"""Each group's plain mean, and its gap from the reference group."""

from causalfair.core.arrays import BoolArray, FloatArray, IntArray, places
from causalfair.core.inference import Estimate, mean_gaps
from causalfair.core.inference.means import group_means, why_no_mean
from causalfair.inputs.tables import Groups, Table


def with_reference(
    table: Table, groups: Groups, focal: int, known: BoolArray
) -> tuple[Table, IntArray | slice, BoolArray]:
    """The known cells of a group and the reference group, without columns, so that many groups cost little."""
    cells = places(known & groups.compared(focal))
    return table.with_only([]).take(cells), cells, groups.codes[cells] == focal


def means_by_group(
    table: Table, groups: Groups, term: str, values: FloatArray, known: BoolArray, percent: bool = False
) -> list[Estimate]:
    """Each group's mean of the `known` values, then each focal group's gap, and with `percent` that in percent too."""
    means, gaps = [], []
    for group, label in enumerate(groups.labels):
        part, cells, own = with_reference(table, groups, group, known)
        if reason := why_no_mean(part.people(own)):
            means.append(Estimate.undefined(term, label, reason))
        else:
            means.append(part.estimate(term, label, *group_means(part, values[cells], own, ~own)[0]))
        if group in groups.focal:
            gap_rows = mean_gaps(part, f"{term}_gap", label, values[cells], own, ~own)
            gaps += gap_rows[:2] if percent else gap_rows[:1]
    return means + gaps
