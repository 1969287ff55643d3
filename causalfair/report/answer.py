"""The audit's answer in a sentence, and what must be said beside it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from causalfair.analyses.declaration import NextStep, Topic
from causalfair.core.inference import Verdict, worst
from causalfair.core.wording import joined, sentence
from causalfair.report.gaps import Gap
from causalfair.report.picture import Panel, Picture, Row, pictured
from causalfair.report.sections import REFUTED, Section

_WHOLE_GAP = 0.9  # the share of the overall gap from which one part is said to carry it
_MOST_NAMED = 8  # groups in one sentence; the table of verdicts by group has them all
_MOST_STRATA = 4
OPPOSED = (
    "A gap here runs the other way from the overall gap. Both hold: the overall gap compares everyone, and this one "
    "compares people who are alike in other ways."
)
_OPENINGS = {
    Verdict.NOT_ESTIMABLE: "These data cannot answer every question, so they do not clear the system.",
    Verdict.INCONCLUSIVE: "These data leave it open whether the system is fair.",
    Verdict.SATISFIED: "Every test of fairness that was run is passed.",
}


@dataclass(frozen=True)
class Answer:
    """`verdict` is the worst on fairness. `steps` are those that follow from the answer, beyond its findings' own."""

    verdict: Verdict
    headline: str
    further: list[str]
    steps: list[NextStep] = field(default_factory=list)
    opposed: Collection[str] = ()  # the sections with a violation that points against the overall gap
    covered: Collection[str] = ()  # those whose own steps the answer's make needless


def answer(sections: Sequence[Section], picture: Picture | None, *, is_whole: bool) -> Answer:
    """`sections` all have verdicts. An audit that is not whole had an analysis stopped at a limit, and is no pass."""
    verdicts = [verdict for section in sections for verdict in section.result.verdicts.values()]
    verdict = worst(verdicts if is_whole else [*verdicts, Verdict.NOT_ESTIMABLE])
    if not sections:
        return Answer(verdict, "This audit gives figures, and reaches no verdict.", [])
    if picture is None:
        return Answer(verdict, _worst_reason(sections), [])
    overall = [row.gap for row in pictured(picture.lead)]
    if verdict != Verdict.VIOLATED:
        further = [_worst_reason(sections)] if worst(verdicts) != Verdict.SATISFIED else []
        if not is_whole:
            further.append("An analysis met a limit and could not run.")
        if real := [gap for gap in overall if gap.verdict == Verdict.SATISFIED and gap.sure_sign]:
            further.append(sentence(f"{_comparison(real, picture.lead)}: real, but within the tolerance"))
        return Answer(verdict, _OPENINGS[verdict], further)
    violated = [gap for gap in overall if gap.verdict == Verdict.VIOLATED and gap.term == overall[0].term]
    strata = [row for row in _rows(picture.panels) if row.gap.stratum][:_MOST_STRATA]
    steps = [
        NextStep(
            f"Review the cases {joined(dict.fromkeys(row.words for row in strata))}, which show a gap of their own."
        )
    ]
    steps = steps if strata and not strata[0].section.is_refuted else []
    if violated:
        return _of_overall_gap(violated, strata, picture, steps)
    if not strata:
        return Answer(verdict, _worst_reason(sections), [])
    caveats = [REFUTED] if strata[0].section.is_refuted else []
    return Answer(
        verdict, sentence(f"the overall figures hide unequal treatment: {_of_strata(strata)}"), caveats, steps
    )


def _of_overall_gap(violated: list[Gap], strata: list[Row], picture: Picture, steps: list[NextStep]) -> Answer:
    lead = picture.lead
    headline, further, covered = _comparison(violated, lead), [], set()
    panels = [panel for panel in picture.panels if any(gap.group == panel.group for gap in violated)]
    if len(violated) == 1 and panels and (part := _carrying_part(violated[0], panels[0])):
        headline += f", and the gap runs {part.words}"
        steps = [NextStep(f"Decide whether a gap that runs {part.words} is acceptable: that is where to act."), *steps]
        covered = {lead.name}
    elif lead.topic == Topic.RAW_GAPS:
        headline += _like_for_like(violated, panels)
    if loser := _worse_off(violated, lead):
        further.append(loser)
    if lead.is_refuted:
        further.append(REFUTED)
    signs = {gap.group: gap.sure_sign for gap in violated}
    sound = [row for row in _rows(panels) if row.gap.verdict == Verdict.VIOLATED and not row.section.is_refuted]
    opposed = [row for row in sound if row.gap.sure_sign == -signs[row.gap.group] and row.section is not lead]
    if opposed:
        # A stratum says where, which an average does not.
        row = next((row for row in opposed if row.gap.stratum), opposed[0])
        text = _comparison([row.gap], row.section)
        further.append(sentence(f"a separate gap runs the other way, and hides part of this one: {text}"))
    deeper = [row for row in sound if row.section is not lead and row not in opposed and not row.gap.stratum]
    if deeper and all(row.section.topic != Topic.COMPARABLE_PEOPLE for row in deeper):
        further.append(sentence(_comparison([deeper[0].gap], deeper[0].section)))
    if along := [row for row in strata if row not in opposed and not row.section.is_refuted]:
        further.append(sentence(_of_strata(along)))
    against = {row.section.name for row in opposed}
    if covered and strata:
        covered |= against
    return Answer(Verdict.VIOLATED, sentence(headline), further, steps, against, covered)


def _rows(panels: Sequence[Panel]) -> list[Row]:
    return [row for panel in panels for block in panel.blocks for row in block.rows]


def _comparison(gaps: Sequence[Gap], section: Section) -> str:
    """Every group's gap in one quantity, the largest group first."""
    ordered = sorted(gaps, key=lambda gap: -gap.people)
    sizes = [f"{gap.size} {gap.direction} for {section.words.group(gap.group)}" for gap in ordered[:_MOST_NAMED]]
    sizes[1:] = [size.replace(" percentage points", " points", 1) for size in sizes[1:]]
    others = f" ({len(gaps) - _MOST_NAMED} more groups differ too)" if len(gaps) > _MOST_NAMED else ""
    what = gaps[0].what or "among comparable people, the figure"
    return f"{what} is {joined(sizes)} than for {section.reference}{others}"


def _of_strata(rows: Sequence[Row]) -> str:
    """The quantity is named once, and each stratum after the first by its gap alone."""
    clauses = [_comparison([rows[0].gap], rows[0].section)]
    for row in rows[1:]:
        gap = row.gap
        if gap.term == rows[0].gap.term or gap.what.split(", ")[-1] == rows[0].gap.what.split(", ")[-1]:
            gap = replace(gap, what=f"where {gap.stratum}, it")
        clauses.append(_comparison([gap], row.section))
    return "; ".join(clauses)


def _worse_off(gaps: Sequence[Gap], section: Section) -> str:
    """Said only where a higher figure is bad, since a reader takes the opposite for granted."""
    harmed = [section.words.group(gap.group) for gap in gaps if gap.higher_is_better is False and gap.value > 0]
    return f"A higher figure is bad for the person, so this counts against {joined(harmed)}." if harmed else ""


def _carrying_part(overall: Gap, panel: Panel) -> Row | None:
    """The part that is about as large as the overall gap, if no other comparison surely points that way too."""
    deeper = [row for row in _rows([panel]) if row.section.topic in (Topic.COMPARABLE_PEOPLE, Topic.PATHS)]
    along = [row for row in deeper if row.gap.sure_sign == overall.sure_sign]
    if len(along) != 1 or not along[0].is_part or along[0].section.is_refuted:
        return None
    # A part that fails its own test is a finding to act on, and no explanation.
    is_whole = along[0].gap.value / overall.value >= _WHOLE_GAP
    return along[0] if is_whole and along[0].gap.verdict != Verdict.VIOLATED else None


def _like_for_like(violated: Sequence[Gap], panels: Sequence[Panel]) -> str:
    """A clause on what is left of the overall gaps among comparable people."""
    signs = {gap.group: gap.sure_sign for gap in violated}
    blocks = {panel.name: block for panel in panels for block in panel.blocks if block.topic == Topic.COMPARABLE_PEOPLE}
    if not blocks or any(block.section.is_refuted for block in blocks.values()):
        return ""
    remaining = [
        name
        for name, block in blocks.items()
        if any(row.gap.verdict == Verdict.VIOLATED and row.gap.sure_sign == signs[row.gap.group] for row in block.rows)
    ]
    if remaining:
        whom = "" if len(remaining) == len(violated) else f" for {joined(remaining)}"
        return f", and a gap remains among comparable people{whom}"
    verdict = worst(block.verdict for block in blocks.values())
    if verdict == Verdict.VIOLATED:
        return ", and comparable people are treated differently too"
    if verdict == Verdict.SATISFIED and len(blocks) == len(violated):
        return ", but among comparable people any gap is within the tolerance"
    return "; whether a gap that matters remains among comparable people is still open"


def _worst_reason(sections: Sequence[Section]) -> str:
    """The first of the worst findings, from a section that can be relied on if there is one."""
    pairs = [(section, finding) for section in sections for finding in section.findings]
    section, finding = min(pairs, key=lambda pair: (pair[1].verdict.rank, pair[0].is_refuted))
    return f"{finding.reason} {REFUTED}" if section.is_refuted else finding.reason
