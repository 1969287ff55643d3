"""Gathering an analysis's verdicts, each with the sentences that explain it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from causalfair.core.inference import Estimate, Judgement, Verdict, check_alpha, judge
from causalfair.core.protocols import Label
from causalfair.core.wording import describe_gap


@dataclass(frozen=True)
class JudgedGap:
    """One of the gaps behind a verdict, with its share of the joint intervals and the words for its quantity."""

    criterion: str
    term: str
    group: Label
    verdict: Verdict
    value: float
    low: float
    high: float
    tolerance: float
    rate: bool
    what: str
    higher_is_better: bool | None
    people: int


@dataclass
class Findings:
    """Verdicts and reasons by criterion, judged at one level. `verdicts` keeps the worst of `group_verdicts`."""

    alpha: float
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    group_verdicts: dict[str, dict[Label, Verdict]] = field(default_factory=dict)
    judged: dict[str, list[JudgedGap]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_alpha(self.alpha)

    def state(
        self, criterion: str, verdict: Verdict, reason: str, by_group: Mapping[Label, Verdict] | None = None
    ) -> None:
        """Without `by_group`, the verdict holds for every group that the criterion was judged for."""
        self.verdicts[criterion] = verdict
        self.reasons[criterion] = reason
        if by_group is None:
            by_group = dict.fromkeys(self.group_verdicts.get(criterion, ()), verdict)
        self.group_verdicts[criterion] = dict(by_group)

    def judge_gaps(
        self,
        criterion: str,
        gaps: Iterable[Estimate],
        *,
        tolerance: float | Mapping[str, float],
        reference: Label,
        rate: bool,
        describe: Callable[[Estimate], tuple[str, bool | None]],
    ) -> Judgement:
        """Judge gaps jointly. `describe` names the deciding one's quantity and says whether higher is better."""
        gaps = list(gaps)
        judgement = judge(gaps, tolerance=tolerance, alpha=self.alpha)
        what, better = describe(judgement.estimate)
        reason = describe_gap(judgement, what=what, reference=reference, rate=rate, higher_is_better=better)
        self.state(criterion, judgement.verdict, reason, judgement.by_group)
        # The reason quotes one gap. A report names every group, so each gap is kept at its share of alpha.
        defined = [gap for gap in gaps if gap.defined]
        self.judged[criterion] = []
        for gap in defined:
            own = judge([gap], tolerance=tolerance, alpha=self.alpha / len(defined))
            figures = own.verdict, gap.value, own.low, own.high, own.tolerance
            self.judged[criterion].append(
                JudgedGap(criterion, gap.term, gap.group, *figures, rate, *describe(gap), gap.people)
            )
        return judgement

    def withhold(self, criterion: str, verdict: Verdict, reason: str) -> None:
        """Replace the verdicts that the analysis cannot stand behind, but for those that are already not estimable."""
        by_group = {
            group: own if own == Verdict.NOT_ESTIMABLE else verdict
            for group, own in self.group_verdicts[criterion].items()
        }
        if self.verdicts[criterion] == Verdict.NOT_ESTIMABLE:
            self.group_verdicts[criterion] = by_group
        elif Verdict.NOT_ESTIMABLE in by_group.values():
            self.state(criterion, Verdict.NOT_ESTIMABLE, reason, by_group)
        else:
            self.state(criterion, verdict, reason, by_group)

    def withhold_pass(self, criterion: str, reason: str, groups: Collection[Label] | None = None) -> None:
        """Turn `satisfied` into `inconclusive`, for some groups or for all. The other verdicts stay."""
        by_group = self.group_verdicts[criterion]
        passed = [own for own in by_group if by_group[own] == Verdict.SATISFIED and (groups is None or own in groups)]
        by_group |= dict.fromkeys(passed, Verdict.INCONCLUSIVE)
        if self.verdicts[criterion] == Verdict.SATISFIED and (passed or groups is None):
            self.state(criterion, Verdict.INCONCLUSIVE, reason, by_group)

    def has_pass(self, criterion: str) -> bool:
        """Whether the criterion is satisfied for any group."""
        return Verdict.SATISFIED in (self.verdicts[criterion], *self.group_verdicts[criterion].values())

    def fields(self) -> dict[str, Any]:
        """The fields of a result that its findings give."""
        fields = {"verdicts": self.verdicts, "reasons": self.reasons, "group_verdicts": self.group_verdicts}
        judged = tuple(gap for gaps in self.judged.values() for gap in gaps)
        return {**fields, "_judged": judged} if judged else fields
