"""Fairness through explanations: a record of objections and answers, and a process's declared rules."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalfair.analyses.declaration import Topic, analysis
from causalfair.analyses.subjective.inputs import UNUSED_ALPHA
from causalfair.core.arrays import BoolArray
from causalfair.core.errors import DataError
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Verdict
from causalfair.core.protocols import Names, TableLike
from causalfair.core.results import Result, Rows, estimate_fields
from causalfair.core.wording import count_of, joined
from causalfair.inputs.tables import as_names, column_names, load_table, select_columns
from causalfair.inputs.tables.encoding import as_numbers, encode

STATES = ("rejected", "unanswered", "awaiting_reply", "accepted")
_REJECTED, _UNANSWERED, _AWAITING_REPLY, _ACCEPTED = range(len(STATES))


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ExplanationFairness(Result):
    """What `explanation_fairness` returns. `objections` gives each objection's `state`."""

    objections: pd.DataFrame


@analysis(
    "Has every objection had an answer that the objector accepted?",
    Topic.SUBJECTIVE,
    verdicts="exact",
)
def explanation_fairness(record: TableLike) -> ExplanationFairness:
    """Whether every objection has had an answer that the objector accepted.

    One objection that is unanswered, or whose answer was rejected, violates it. One that awaits a reply leaves it
    inconclusive. Everyone affected must have been able to object.

    Parameters
    ----------
    record
        A table with columns `person`, `objection`, `answer` and `accepted`; the last two are blank until they happen.
        Where an objection has several rows, a `round` column must number them, and the last round counts.

    Returns
    -------
    ExplanationFairness
        The verdict, and each objection's state.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> record = pd.DataFrame(
    ...     [("Ann", "Bo was promoted", "Bo has a licence", True), ("Cy", "Bo was promoted", None, None)],
    ...     columns=["person", "objection", "answer", "accepted"],
    ... )
    >>> result = cf.explanation_fairness(record)
    >>> print(result.verdicts["explanation_fairness"], result.objections["state"].tolist())
    violated ['accepted', 'unanswered']
    """
    key = ["person", "objection"]
    rounds = ["round"] if "round" in column_names(record) else []
    frame = select_columns(record, [*key, "answer", "accepted", *rounds]).reset_index(drop=True)
    if (repeated := frame.duplicated([*key, *rounds])).any():
        person = frame["person"][repeated].iloc[0]
        raise DataError(f"An objection by {person!r} has several rows. Number them in a column named 'round'.")
    accepted = as_numbers(frame["accepted"])
    if not np.isin(accepted[~np.isnan(accepted)], (0, 1)).all():
        raise DataError("Column 'accepted' must hold yes, no or a blank.")
    unanswered = (frame["answer"].astype("string").str.strip().fillna("") == "").to_numpy(bool)
    state = np.select([unanswered, accepted == 0, accepted == 1], [_UNANSWERED, _REJECTED, _ACCEPTED], _AWAITING_REPLY)
    frame["state"] = pd.Series(STATES).array.take(state)
    if rounds:
        in_order = frame.iloc[np.argsort(as_numbers(frame["round"]), kind="stable")]
        latest = in_order.drop_duplicates(key, keep="last").sort_index()
    else:
        latest = frame
    totals = {state: int((latest["state"] == state).sum()) for state in STATES}
    if totals["rejected"] or totals["unanswered"]:
        verdict = Verdict.VIOLATED
    elif totals["awaiting_reply"]:
        verdict = Verdict.INCONCLUSIVE
    else:
        verdict = Verdict.SATISFIED
    reason = (
        f"Of {count_of(len(latest), 'objection')}, {totals['unanswered']:,} went unanswered, {totals['rejected']:,} "
        f"got an answer that was rejected, and {totals['awaiting_reply']:,} got one that awaits a reply."
    )
    return ExplanationFairness(
        analysis="explanation_fairness",
        title="Objections and answers",
        **estimate_fields([Estimate.exact(state, None, total) for state, total in totals.items()], UNUSED_ALPHA),
        verdicts={"explanation_fairness": verdict},
        reasons={"explanation_fairness": reason},
        assumptions=("Everyone affected could object, and the record holds every objection.",),
        rows=Rows(len(latest), {"earlier round": len(frame) - len(latest)}),
        objections=latest,
    )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ProceduralFairness(Result):
    """What `procedural_fairness` returns. `breaches` marks, for each row and rule, whether the row breaks it."""

    breaches: pd.DataFrame


@analysis(
    "Did the process keep to its declared inputs and rules?",
    Topic.SUBJECTIVE,
    verdicts="exact",
)
def procedural_fairness(
    data: TableLike,
    *,
    decision: str,
    inputs: Names,
    forbidden: Names = (),
    verified: Mapping[str, str] | None = None,
    rules: Mapping[str, Callable[[pd.DataFrame], pd.Series | np.ndarray]] | None = None,
) -> ProceduralFairness:
    """Check decisions against a process's declared rules. One breach violates a rule.

    Consistency: equal inputs get equal decisions. Accuracy: the inputs are true. Ethicality: no input is forbidden.
    A permitted input can still stand in for a forbidden one.

    Parameters
    ----------
    decision
        The column with the decisions.
    inputs
        The columns on which the decision is said to rest.
    forbidden
        The columns on which it may not rest.
    verified
        For an input, the column with its checked value. The two must agree wherever that is filled.
    rules
        Further rules by name. Each takes the table and says of every row whether it complies.

    Returns
    -------
    ProceduralFairness
        A verdict for each rule, and the rows that break it.

    Examples
    --------
    >>> import causalfair as cf
    >>> import pandas as pd
    >>> loans = pd.DataFrame({"band": ["A", "A", "B"], "approved": [1, 0, 0]})
    >>> result = cf.procedural_fairness(loans, decision="approved", inputs="band")
    >>> print(result.verdicts["consistency"], result.breaches["consistency"].tolist())
    violated [True, True, False]
    """
    names = as_names(inputs)
    findings = Findings(UNUSED_ALPHA)
    if not names or decision in names:
        raise DataError("inputs= must name the columns on which the decision is said to rest, and not the decision.")
    checked = [name for pair in (verified or {}).items() for name in pair]
    frame = select_columns(data, column_names(data) if rules else [decision, *names, *checked])
    table = load_table(frame, [names, decision])
    assert table.cell_of_row is not None
    stratum = table.cells(names)[0]
    decided = ~table[decision].blank
    # A cell is one set of inputs with one decision, so a stratum of several cells has several decisions.
    is_mixed = np.bincount(stratum, decided) > 1
    breaches = {"consistency": (is_mixed[stratum] & decided)[table.cell_of_row]}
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
    shares = [Estimate.exact(f"{name} breaches", None, float(broken.sum())) for name, broken in breaches.items()]
    return ProceduralFairness(
        analysis="procedural_fairness",
        title="The process against its rules",
        **estimate_fields(shares, UNUSED_ALPHA),
        **findings.fields(),
        assumptions=(
            "The declared inputs are the true ones. A permitted input can still stand in for a forbidden one.",
        ),
        **table.provenance(partly={f"blank {decision}": ~decided}),
        settings={"decision": decision, "inputs": names, "forbidden": as_names(forbidden)},
        breaches=pd.DataFrame(breaches, index=frame.index),
    )


def _contradicts(recorded: pd.Series, truth: pd.Series) -> BoolArray:
    """Encoded as one column, the two are equal wherever they differ only in spelling or type."""
    stacked = pd.concat([recorded, truth], ignore_index=True)
    stacked.name = recorded.name
    recorded_codes, true_codes = encode(stacked)[0].values.reshape(2, -1)
    return np.asarray((recorded_codes != true_codes) & ~np.isnan(true_codes))
