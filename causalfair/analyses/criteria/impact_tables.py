"""The tables of a bias audit under New York City's Local Law 144."""

from typing import Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.criteria.empty_groups import WithEmptyGroups, empty_intersections, empty_rows
from causalfair.analyses.criteria.impact import impact_ratios
from causalfair.analyses.declaration import InAudit, Reporting, Topic, analysis
from causalfair.analyses.offer import outcome_as_prediction
from causalfair.core.errors import DataError
from causalfair.core.inference import Unit, check_alpha, check_flag
from causalfair.core.inference.confusion import Confusion
from causalfair.core.protocols import Names, Positive, TableLike
from causalfair.core.results import Result, tabulate
from causalfair.core.wording import count_of
from causalfair.inputs.tables import TableOptions, as_names, find_groups, load_table
from causalfair.inputs.tables.decisions import decision_rule
from causalfair.inputs.tables.roles import audited_values

_AROUND_HALF = (0.5 - 1e-13, 0.5 + 1e-13)  # these quantiles are the two middle values, if there are two


@analysis(
    "What are the impact ratios?",
    Topic.RAW_GAPS,
    verdicts="none",
    in_audit=InAudit(place=2, on_request=True, roles=outcome_as_prediction, positive_for="prediction"),
    reporting=Reporting(shows_details=True),
)
def impact_tables(
    data: TableLike,
    *,
    protected: Names,
    prediction: str,
    positive: Positive = None,
    threshold: float | None = None,
    favourable: bool = True,
    alpha: float = 0.05,
    seed: int = 0,
    **table_options: Unpack[TableOptions],
) -> Result:
    """Count, rate and impact ratio by each protected column, such as sex and race, and by all of them together.

    These are the tables of a bias audit under New York City's Local Law 144. For a score without a threshold, the rate
    is the share above the overall median. This is not legal advice.

    Parameters
    ----------
    protected
        The columns that hold the groups. Each gets a table, and so does their intersection.

    Returns
    -------
    Result
        The impact ratios, without verdicts. `details` holds the tables.

    Examples
    --------
    >>> import causalfair as cf
    >>> result = cf.impact_tables(
    ...     cf.load_dataset("berkeley"), protected="gender", prediction="admitted", counts="count"
    ... )
    >>> ratios = result.details["By gender"].set_index("group")["impact_ratio"]
    >>> print(f"{ratios['Female']:.2f}")
    0.68
    """
    check_alpha(alpha)
    check_flag("favourable", favourable)
    names = as_names(protected)
    cuts = None if threshold is None else {prediction: threshold}
    table = load_table(data, [names, prediction], thresholds=cuts, seed=seed, **table_options)
    values, is_binary = audited_values(table, prediction, positive, threshold)
    known = ~np.isnan(values)
    notes = list(decision_rule(prediction, threshold))
    if not names or not known.any():
        raise DataError(f"Impact tables need protected columns, and some filled rows in column {prediction!r}.")
    if not is_binary:
        median = float(table.quantiles(values, list(_AROUND_HALF)).mean())
        values = np.where(known, values > median if favourable else values >= median, np.nan)
        side = "above" if favourable else "below"
        notes.append(f"The rate is the share whose {prediction} is {side} the overall median, {median:.10g}.")
    groupings = [[name] for name in names]
    if len(names) > 1:
        groupings.append(names)
    parts = []
    details = {}
    remarks = []
    for columns in groupings:
        groups = find_groups(table, columns)
        title = " and ".join(map(str, columns))
        empty = empty_intersections(table, columns)
        confusion = Confusion(table, groups.codes, [*groups.labels, *empty], values)
        filled = impact_ratios(confusion, favourable)[: len(groups.labels)]
        ratios = tabulate([*filled, *empty_rows(empty, ["impact_ratio"])], alpha)
        details[f"By {title}"] = _impact_table(confusion, ratios, favourable)
        parts.append(ratios.assign(term=f"impact_ratio by {title}"))
        remarks.append(
            f"Unknown {' or '.join(map(str, columns))}: {count_of(table.people(groups.codes < 0), 'person', 'people')}."
        )
    return WithEmptyGroups(
        _empty_groups=empty_intersections(table, names),
        analysis="impact_tables",
        title="Impact tables",
        _table=pd.concat(parts, ignore_index=True),
        units={term: Unit.RATIO for part in parts for term in part["term"]},
        remarks=tuple(remarks),
        assumptions=("The tables follow New York City's Local Law 144. They are not legal advice.",),
        **table.provenance({f"blank {prediction}": ~known}, notes=notes),
        details=details,
        settings={"protected": names, "prediction": prediction, "threshold": threshold, "favourable": favourable},
    )


def _impact_table(confusion: Confusion, ratios: pd.DataFrame, favourable: bool) -> pd.DataFrame:
    rates = np.array([confusion.estimate("selection_rate", group).value for group in range(len(confusion.labels))])
    # A confusion table's six kinds of row are three outcomes (no, yes, unknown) by two decisions.
    by_decision = confusion.people.reshape(-1, 3, 2).sum(axis=1).astype(int)
    return pd.DataFrame(
        {
            "group": ratios["group"],
            "count": by_decision.sum(axis=1),
            "favoured": by_decision[:, int(favourable)],
            "rate": rates if favourable else 1 - rates,
            "impact_ratio": ratios["estimate"],
            **{name: ratios[name] for name in ("ci_low", "ci_high", "below_four_fifths", "note") if name in ratios},
        }
    )
