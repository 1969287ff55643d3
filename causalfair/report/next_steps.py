"""What to do about a finding that is no pass. An analysis may declare its own steps; these serve for all others."""

from collections.abc import Collection

from causalfair.analyses.declaration import NextStep, Reporting, Topic
from causalfair.core.inference import Verdict
from causalfair.core.wording import NEAR_TOLERANCE, rows_asked_for

_MOST_GROWTH = 20  # times the records at hand; asking for more than that is no step that anyone can take

MEND_GRAPH = NextStep(
    "Correct the causal graph, and run the audit again before acting on any finding about causes.",
    "add the missing arrows to graph",
)
_COMPARE = NextStep(
    "Compare like with like: name the columns that may rightly bear on the result, and run the audit again.",
    "--covariates",
)
_REPAIR = "cf.FairClassifier or cf.FairRegressor repairs a model"
_IF_VIOLATED = {
    Topic.RAW_GAPS: NextStep(
        "Check that each rule behind the gap is needed, and look for one that serves as well with a smaller gap.",
        "cf.find_alternatives searches a model's inputs",
    ),
    Topic.COMPARABLE_PEOPLE: NextStep(
        "Review the files of comparable people who fared differently, and look for a reason that the data lack.",
        "--pairs pairs.csv",
    ),
    Topic.PATHS: NextStep(
        "Find out how the group, or a stand-in for it, enters the decision, and repair the rule or model.", _REPAIR
    ),
    Topic.COUNTERFACTUALS: NextStep("Repair the model, so that a person's group cannot change its answer.", _REPAIR),
    Topic.BOUNDS: NextStep("Act on the gap as it stands: it remains after allowing for what is unseen."),
    Topic.ERRORS: NextStep("Review the cases of the people on whom the errors fall, and refit the model for them."),
    Topic.SELECTION: NextStep(
        "Apply the findings only to the people in the data, or get records from before they were selected.",
        "selection_weights, or population_shares for a bound",
    ),
    Topic.GRAPH_CHECKS: NextStep("Review the causal graph with someone who knows the process."),
}
# For questions that more rows of the same kind would leave open.
_IF_OPEN = {
    Topic.BOUNDS: NextStep(
        "Narrow the bounds: follow up a random sample of the unseen, or state how far they may differ from the seen.",
        "--gamma",
    ),
    Topic.SELECTION: _IF_VIOLATED[Topic.SELECTION],
    Topic.GRAPH_CHECKS: _IF_VIOLATED[Topic.GRAPH_CHECKS],
}
_OTHERWISE = {
    Verdict.VIOLATED: NextStep("Review the cases behind this finding, and correct the rule that produced them."),
    Verdict.NOT_ESTIMABLE: NextStep(
        "Supply what the finding says is missing, or bound what it could change. Until then, treat it as open."
    ),
    Verdict.INCONCLUSIVE: NextStep("Add records, such as another period's, and run the audit again."),
}


def next_step(
    criterion: str, verdict: Verdict, reason: str, reporting: Reporting, topic: Topic, topics: Collection[Topic]
) -> NextStep | None:
    """`topics` are all those that the audit covers."""
    if verdict == Verdict.SATISFIED:
        return None
    if verdict == Verdict.INCONCLUSIVE and (rows := rows_asked_for(reason)):
        needed, at_hand = rows
        if needed > _MOST_GROWTH * at_hand:
            return NextStep(f"Judge it by its plausible range, since settling it would take about {needed:,} records.")
        return NextStep(f"Collect more records, to about {needed:,} in all.")
    if verdict == Verdict.INCONCLUSIVE and NEAR_TOLERANCE in reason:
        return NextStep(
            "Decide whether a gap of this size matters here, and set the tolerance to match.", "--tolerance"
        )
    if declared := reporting.next_steps.get(f"{criterion}.{verdict}", reporting.next_steps.get(verdict)):
        return declared
    if verdict != Verdict.VIOLATED:
        return _IF_OPEN.get(topic, _OTHERWISE[verdict])
    if topic == Topic.GRAPH_CHECKS and reporting.if_violated:
        return MEND_GRAPH
    if topic == Topic.RAW_GAPS and not {Topic.COMPARABLE_PEOPLE, Topic.PATHS} & set(topics):
        return _COMPARE
    return _IF_VIOLATED.get(topic, _OTHERWISE[verdict])
