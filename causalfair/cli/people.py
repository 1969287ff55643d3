"""The files that list people. They are for whoever holds the data, and withhold nothing."""

from causalfair.analyses.matching.results import MatchedGaps
from causalfair.analyses.regression.results import AdjustedGap
from causalfair.auditing.outcome import Audit
from causalfair.core.errors import DataError
from causalfair.core.inference import Verdict
from causalfair.inputs.files.writing import spreadsheet_csv


def pairs_file(audit: Audit) -> bytes:
    for result in audit.results.values():
        if isinstance(result, MatchedGaps):
            return spreadsheet_csv(result.review())
    raise DataError("--pairs needs a match. Name the columns to match on with covariates=.")


def remedy_file(audit: Audit, budget: float | None) -> tuple[bytes, str]:
    """Everyone's shortfall and raise, the largest first, and a sentence on what the raises cost."""
    result = audit.results.get("adjusted_gap")
    if not isinstance(result, AdjustedGap):
        reason = audit.skipped.get("adjusted_gap", "was left out by only")
        raise DataError(f"--remedy needs adjusted_gap, which {reason.rstrip('.')}.")
    raises = result.remedy(budget)
    people = result.people.reset_index(drop=True)
    order = people.assign(size=raises.abs().to_numpy()).sort_values(["size", "shortfall"], ascending=False).index
    people.insert(0, "row", people.index, allow_duplicates=True)
    people.insert(len(people.columns), "raise", raises.to_numpy(), allow_duplicates=True)
    return spreadsheet_csv(people.loc[order]), _cost(result, budget, audit.min_group)


def _cost(result: AdjustedGap, budget: float | None, min_group: int) -> str:
    people, cost = result.remedy_cost(budget)
    if people < min_group:
        return f"The remedy raises {f'under {min_group} people' if people else 'nobody'}."
    text = f"The remedy raises {people:,} people, at a cost of {cost:,.0f}."
    if budget is not None:
        text += f" Closing the whole gap would cost {result.remedy_cost()[1]:,.0f}."
    if (verdict := result.verdicts["adjusted_parity"]) != Verdict.VIOLATED:
        text += f" That mends the regression's gap, on which the verdict is only: {verdict}."
    return text
