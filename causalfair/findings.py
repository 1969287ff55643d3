"""Gathering an analysis's verdicts, each with the sentences that explain it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from causalfair.arrays import Label
from causalfair.inference import Estimate, Judgement, Verdict, check_alpha, judge
from causalfair.wording import describe_gap


@dataclass
class Findings:
    """Verdicts and reasons by criterion, judged at one level."""

    alpha: float
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_alpha(self.alpha)

    def state(self, criterion: str, verdict: Verdict, reason: str) -> None:
        self.verdicts[criterion], self.reasons[criterion] = verdict, reason

    def judge_gaps(
        self,
        criterion: str,
        gaps: Iterable[Estimate],
        *,
        tolerance: float,
        reference: Label,
        rate: bool,
        describe: Callable[[Estimate], tuple[str, bool | None]],
    ) -> Judgement:
        """Judge gaps jointly. `describe` names the deciding one's quantity and says whether higher is better."""
        judgement = judge(gaps, tolerance=tolerance, alpha=self.alpha)
        what, better = describe(judgement.estimate)
        reason = describe_gap(judgement, what=what, reference=reference, rate=rate, higher_is_better=better)
        self.state(criterion, judgement.verdict, reason)
        return judgement

    def withhold(self, criterion: str, verdict: Verdict, reason: str) -> None:
        """Replace a verdict that the analysis cannot stand behind, unless it is already not estimable."""
        if self.verdicts[criterion] != Verdict.NOT_ESTIMABLE:
            self.state(criterion, verdict, reason)

    def fields(self) -> dict[str, Any]:
        return {"verdicts": self.verdicts, "reasons": self.reasons}
