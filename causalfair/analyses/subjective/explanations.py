"""Fairness through explanations: a record of objections and answers, and a process's declared rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalfair.analyses.declaration import Topic, analysis
from causalfair.core.arrays import BoolArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Verdict
from causalfair.core.protocols import Names
from causalfair.core.results import Result, Rows, estimate_fields
from causalfair.core.wording import count_of, joined
from causalfair.inputs.tables import as_names, column_names, load_table, select_columns
from causalfair.inputs.tables.encoding import as_numbers, encode

STATES = ("rejected", "unanswered", "awaiting_reply", "accepted")


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ExplanationFairness(Result):
    """`objections` gives each objection's `state`."""

    objections: pd.DataFrame


@analysis(
    "Do people accept the explanations that they were given?",
    Topic.SUBJECTIVE,
    verdicts="exact",
)
def explanation_fairness(record: Any) -> ExplanationFairness:
    """Whether every objection has had an answer that the objector accepted.

    `record` has columns `person`, `objection`, `answer` and `accepted`; the last two are blank until they happen.
    Where an objection has several rows, a `round` column must number them, and the last round counts.
    """
    key = ["person", "objection"]
    rounds = ["round"] * ("round" in column_names(record))
    frame = select_columns(record, [*key, "answer", "accepted", *rounds]).reset_index(drop=True)
    if (repeated := frame.duplicated([*key, *rounds])).any():
        person = frame["person"][repeated].iloc[0]
        raise DataError(f"An objection by {person!r} has several rows. Number them in a column named 'round'.")
    accepted = as_numbers(frame["accepted"])
    if not np.isin(accepted[~np.isnan(accepted)], (0, 1)).all():
        raise DataError("Column 'accepted' must hold yes, no or a blank.")
    unanswered = (frame["answer"].astype("string").str.strip().fillna("") == "").to_numpy(bool)
    state = np.select([unanswered, accepted == 0, accepted == 1], [1, 0, 3], 2)
    frame["state"] = pd.Series(STATES).array.take(state)
    if rounds:
        in_order = frame.iloc[np.argsort(as_numbers(frame["round"]), kind="stable")]
        latest = in_order.drop_duplicates(key, keep="last").sort_index()
    else:
        latest = frame
    rejected, unanswered_count, awaiting, _ = totals = [int((latest["state"] == state).sum()) for state in STATES]
    verdict = (
        Verdict.VIOLATED if rejected + unanswered_count else Verdict.INCONCLUSIVE if awaiting else Verdict.SATISFIED
    )
    reason = (
        f"Of {count_of(len(latest), 'objection')}, {unanswered_count:,} went unanswered, {rejected:,} got an answer "
        f"that was rejected, and {awaiting:,} got one that awaits a reply."
    )
    return ExplanationFairness(
        analysis="explanation_fairness",
        title="Objections and answers",
        **estimate_fields(
            [Estimate.exact(state, None, total) for state, total in zip(STATES, totals, strict=True)], 0.05
        ),
        verdicts={"explanation_fairness": verdict},
        reasons={"explanation_fairness": reason},
        assumptions=("Everyone affected could object, and the record holds every objection.",),
        rows=Rows(len(latest), {"earlier round": len(frame) - len(latest)}),
        objections=latest,
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ProceduralFairness(Result):
    """`breaches` marks, for each row and rule, whether the row breaks it."""

    breaches: pd.DataFrame


@analysis(
    "Was the procedure the same for everyone, and on permitted inputs?",
    Topic.SUBJECTIVE,
    verdicts="exact",
)
def procedural_fairness(
    data: Any,
    *,
    decision: str,
    inputs: Names,
    forbidden: Names = (),
    verified: Mapping[str, str] | None = None,
    rules: Mapping[str, Callable[[pd.DataFrame], Any]] | None = None,
) -> ProceduralFairness:
    """Check decisions against a process's declared rules. One breach violates a rule.

    Consistency: equal `inputs` get equal decisions. Accuracy: each input equals the column that `verified` maps it
    to, where that is filled. Ethicality: no input is `forbidden`. Each of `rules` takes the table and says of every
    row whether it complies.
    """
    names, findings = as_names(inputs), Findings(0.05)
    if not names or decision in names:
        raise DataError("inputs= must name the columns on which the decision is said to rest, and not the decision.")
    frame = select_columns(
        data, column_names(data) if rules else [decision, *names, *sum((verified or {}).items(), ())]
    )
    table = load_table(frame, [names, decision])
    assert table.cell_of_row is not None
    stratum, decided = table.cells(names)[0], ~table[decision].blank
    breaches = {"consistency": ((np.bincount(stratum, decided) > 1)[stratum] & decided)[table.cell_of_row]}
    if verified:
        pairs = [(frame[name], select_columns(frame, [truth])[truth]) for name, truth in verified.items()]
        breaches["accuracy"] = np.any([_contradicts(*pair) for pair in pairs], axis=0)
    for name, rule in (rules or {}).items():
        complies = np.asarray(rule(frame.copy()))
        if complies.shape != (len(frame),) or complies.dtype != bool:
            raise DataError(f"The rule {name!r} must return True or False for each row.")
        breaches[name] = ~complies
    for name, broken in breaches.items():
        reason = f"The rule of {name} is broken in {broken.sum():,} of {count_of(len(frame), 'row')}."
        findings.state(name, Verdict.VIOLATED if broken.any() else Verdict.SATISFIED, reason)
    if np.bincount(stratum, table.counts * decided).max() < 2:
        findings.state("consistency", Verdict.NOT_ESTIMABLE, "No two people with a decision have equal inputs.")
    if as_names(forbidden):
        used = [name for name in names if name in as_names(forbidden)]
        reason = f"The process uses {joined(used)}, which is forbidden." if used else "No declared input is forbidden."
        findings.state("ethicality", Verdict.VIOLATED if used else Verdict.SATISFIED, reason)
    shares = [Estimate.exact(f"{name} breaches", None, broken.sum()) for name, broken in breaches.items()]
    return ProceduralFairness(
        analysis="procedural_fairness",
        title="The process against its rules",
        **estimate_fields(shares, 0.05),
        **findings.fields(),
        assumptions=(
            "The declared inputs are the true ones. A permitted input can still stand in for a forbidden one.",
        ),
        **table.provenance(partly={f"blank {decision}": ~decided}),
        settings={"decision": decision, "inputs": names, "forbidden": as_names(forbidden)},
        breaches=pd.DataFrame(breaches, index=frame.index),
    )


def _contradicts(recorded: pd.Series, truth: pd.Series) -> BoolArray:
    both = encode(pd.concat([recorded, truth], ignore_index=True).rename(recorded.name))[0].values.reshape(2, -1)
    return np.asarray((both[0] != both[1]) & ~np.isnan(both[1]))
