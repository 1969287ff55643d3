"""Whether nodes that share a hidden cause go together in the same way in both groups.

A fitted counterfactual moves each node by itself and keeps its noise. If the group also changes how the noises go
together, the swapped people are unlike the other group's real ones, although every single column agrees. The total
effect, which is a mean, need not show that.
"""

from collections.abc import Collection, Sequence
from itertools import combinations

import numpy as np

from causalfair.analyses.counterfactual.correlations import correlation
from causalfair.analyses.counterfactual.factors import normal_scores
from causalfair.analyses.counterfactual.fitting import Fitted, FittedModel
from causalfair.core.inference import Linearised
from causalfair.core.wording import label_text
from causalfair.inputs.tables import Groups, Table

_LARGEST_CORRELATION = 1 - 1e-9  # keeps Fisher's z finite


def unequal_correlations(
    model: FittedModel, table: Table, groups: Groups, nodes: Collection[str], alpha: float
) -> dict[int, str]:
    """For each focal group in which two of the nodes' noises are correlated otherwise than in the reference, why."""
    pairs = _confounded_pairs(model, table, groups.columns, nodes)
    scores = {each.node: normal_scores(each, table) for each in {mechanism for pair in pairs for mechanism in pair}}
    reasons: dict[int, str] = {}
    for first, second in pairs:
        both = scores[first.node], scores[second.node]
        base = correlation(table, *both, groups.codes == groups.reference)
        for group in groups.focal:
            own = correlation(table, *both, groups.codes == group)
            gap = table.estimate("", None, _fishers_z(own) - _fishers_z(base))
            if group not in reasons and gap.p_value < alpha / len(pairs):
                reasons[group] = (
                    f"Given their other causes, {first.node} and {second.node} have a correlation of {own.value:.2f} "
                    f"for {label_text(groups.labels[group])} and {base.value:.2f} for "
                    f"{label_text(groups.reference_label)}. Their hidden cause does not act alike in both groups, so "
                    "the fitted counterfactuals cannot be right."
                )
    return reasons


def _confounded_pairs(
    model: FittedModel, table: Table, sources: Sequence[str], nodes: Collection[str]
) -> list[tuple[Fitted, Fitted]]:
    """The mechanisms of each two continuous nodes that share a hidden cause which has no tie to the group."""
    graph = model.graph
    before_group = {*sources, *graph.ancestors(sources)}
    tied = {node for district in graph.districts() if before_group & set(district) for node in district}
    numbers = [
        mechanism
        for node, mechanism in model.mechanisms.items()
        if node in nodes and node not in tied and not table[node].levels and isinstance(mechanism, Fitted)
    ]
    confounded = {frozenset(pair) for pair in graph.bidirected}
    return [
        (first, second)
        for first, second in combinations(numbers, 2)
        if frozenset((first.node, second.node)) in confounded and first.is_continuous and second.is_continuous
    ]


def _fishers_z(found: Linearised) -> Linearised:
    value = float(np.clip(found.value, -_LARGEST_CORRELATION, _LARGEST_CORRELATION))
    return Linearised(float(np.arctanh(value)), found.influence / (1 - value**2))
