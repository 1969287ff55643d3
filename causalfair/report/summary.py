"""What a director reads of an audit: the answer, its picture, how sure it is, what it rests on, and what to do."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causalfair.analyses.declaration import NextStep, Topic
from causalfair.core.inference import Verdict, worst
from causalfair.core.keywords import first_sentence
from causalfair.core.protocols import Label
from causalfair.core.results import Result
from causalfair.core.wording import count_of, joined, sentence
from causalfair.report.answer import Answer, answer
from causalfair.report.gaps import POINTS
from causalfair.report.next_steps import MEND_GRAPH
from causalfair.report.picture import Picture, draw, pictured
from causalfair.report.sections import Finding, Section, headings, tolerance_of
from causalfair.report.words import Words, audited_column

# A numeric protected column with more groups than this is taken for a quantity, such as age.
_MOST_CODES = 15
_MOST_STEPS = 4  # in the summary; every finding has its own beside it
_DEFAULT_ALPHA = 0.05
_CHECK_MEANINGS = {
    (Topic.GRAPH_CHECKS, Verdict.VIOLATED): "The data contradict part of the causal graph.",
    (Topic.GRAPH_CHECKS, Verdict.INCONCLUSIVE): "The data neither confirm nor refute the causal graph.",
    (Topic.GRAPH_CHECKS, Verdict.SATISFIED): "The causal graph passes the checks that these data allow.",
    (Topic.SELECTION, Verdict.VIOLATED): "Who got into the data distorts what it says of people outside it.",
    (Topic.SELECTION, Verdict.INCONCLUSIVE): "Who got into the data may distort what it says of people outside it.",
    (Topic.SELECTION, Verdict.SATISFIED): "Who got into the data passes the checks that were run.",
}


@dataclass(frozen=True)
class Line:
    """A verdict that the summary states in words, and the section that has the evidence."""

    verdict: Verdict
    text: str
    section: Section


@dataclass(frozen=True)
class GroupTable:
    """Each group's worst verdict in each topic; None where the topic does not judge that group."""

    topics: list[Topic]
    rows: list[tuple[str, list[Verdict | None]]]


@dataclass(frozen=True)
class Summary:
    """`unpictured` has each topic whose worst verdict the picture lacks, and `checks` those of the assumptions.

    `limits` says what the audit does not show, and `skipped` maps each analysis that did not run to the reason.
    """

    title: str
    scope: str
    answer: Answer
    picture: Picture | None
    by_group: GroupTable | None
    unpictured: list[Line]
    certainty: list[str]
    checks: list[Line]
    premises: list[str]
    steps: list[NextStep]
    sections: list[Section]
    notes: list[str]
    limits: list[str]
    skipped: dict[str, str]
    questions: dict[str, str]

    @property
    def warnings(self) -> list[str]:
        """What must be read together with the answer."""
        return _warnings(self.sections)

    def glossary(self) -> dict[str, str]:
        """The words that its analyses explain themselves."""
        return {word: meaning for section in self.sections for word, meaning in section.reporting.glossary.items()}

    def texts(self) -> list[str]:
        """All that the opening says in words."""
        blocks = [] if self.picture is None else [block for panel in self.picture.panels for block in panel.blocks]
        lines = [each.text for each in (*self.unpictured, *self.checks)]
        rows = [row.words for block in blocks for row in block.rows]
        steps = [step.text for step in self.steps]
        return [self.answer.headline, *self.answer.further, *rows, *lines, *steps, *self.premises]


def summarise(
    title: str, sections: list[Section], skipped: Mapping[str, str], spec: Mapping[str, Any], *, is_whole: bool
) -> Summary:
    """`is_whole` is false if an analysis was stopped at a limit."""
    checks = [section for section in sections if section.findings and section.reporting.checks_assumptions]
    fairness = [section for section in sections if section.findings and not section.reporting.checks_assumptions]
    picture = draw(fairness)
    found = answer(fairness or checks, picture, is_whole=is_whole)
    raw = [section for section in sections if section.reporting.is_main and section.topic == Topic.RAW_GAPS]
    notes = dict.fromkeys(section.words.say(note) for section in sections for note in shown_notes(section))
    words, known = Words(spec), headings()
    return Summary(
        title=title,
        scope=_scope(spec, sections),
        answer=found,
        picture=picture,
        by_group=_by_group(fairness, picture),
        unpictured=_unpictured(fairness, picture),
        certainty=_certainty(fairness, checks, picture, spec),
        checks=_checks(checks),
        premises=_premises(sections),
        steps=_steps(found, fairness, checks),
        sections=sections,
        notes=[*notes, *(_unbanded(raw[0].result) if raw else ())],
        limits=[*spec.get("caveats", ()), *_limits(sections)],
        skipped={name: f"{words.say(reason).rstrip('.')}." for name, reason in skipped.items()},
        questions={name: known[name].question for name in skipped},
    )


def shown_notes(section: Section) -> list[str]:
    """A result's notes, without the rule of its threshold where the opening has given it."""
    is_given = section.words.settings.get("threshold") == section.words.keys.get("threshold")
    return [note for note in section.result.notes if not (is_given and note.startswith("A decision is positive when"))]


def _unbanded(raw: Result) -> list[str]:
    """A note on a protected column that seems to be a quantity."""
    if len(set(raw.tidy()["group"])) <= _MOST_CODES:
        return []
    return [
        f"Each value of {name} is a group of its own, which leaves few people in each. If it is a quantity such as "
        "age, put it in bands."
        for name in raw.settings["protected"]
        if raw.columns[name] == "numeric"
    ]


def _scope(spec: Mapping[str, Any], sections: Sequence[Section]) -> str:
    """What was audited, and which way is good, so that a reader can catch a wrong setting."""
    lead = next((section for section in sections if section.reporting.is_main), None)
    audited = None if lead is None else audited_column(lead.result.settings)
    # A decision whose several labels are all judged has no yes, and no good side.
    if lead is None or audited is None or "labels" in lead.result.settings:
        return ""
    words, settings = lead.words, lead.result.settings
    side = "good" if spec.get("favourable", True) else "bad"
    if settings.get("threshold") is not None:
        rule = f"{words.column(audited)} is {settings['threshold']:.10g} or more"
    elif settings.get("positive"):
        rule = f"{words.column(audited)} is {joined((words.value(audited, own) for own in settings['positive']), 'or')}"
    elif any(gap.unit == POINTS for gap in lead.gaps[:1]):
        return f"A yes for {words.column(audited)} is taken to be {side} for the person."
    else:
        return f"A higher {words.column(audited)} is taken to be {side} for the person."
    is_named = audited in words.labels and words.labels[audited].yes
    if is_named and settings.get("threshold") is None and settings["positive"] == [1]:
        return f"Being {words.yes(audited)} is taken to be {side} for the person."
    subject = f"“{sentence(words.yes(audited))[:-1]}”" if is_named else "A yes"
    return f"{subject} means that {rule}, which is taken to be {side} for the person."


def _by_group(sections: Sequence[Section], picture: Picture | None) -> GroupTable | None:
    """Only where the picture cannot hold every group."""
    if picture is None or not picture.hidden_groups:
        return None
    verdicts: dict[Label, dict[Topic, list[Verdict]]] = {}
    for section in sections:
        groups = dict.fromkeys(group for own in section.result.group_verdicts.values() for group in own)
        for group in groups:
            if group != section.result.settings.get("reference"):
                own = verdicts.setdefault(section.words.group(group), {})
                own.setdefault(section.topic, []).extend(section.verdicts_of(group))
    topics = [topic for topic in Topic if any(topic in own for own in verdicts.values())]
    rows = [
        (str(name), [worst(own[each]) if each in own else None for each in topics]) for name, own in verdicts.items()
    ]
    return GroupTable(topics, sorted(rows, key=lambda row: worst(each for each in row[1] if each is not None).rank))


def _worst_finding(sections: Sequence[Section]) -> tuple[Section, Finding]:
    pairs = [(section, finding) for section in sections for finding in section.findings]
    return min(pairs, key=lambda pair: pair[1].verdict.rank)


def _unpictured(sections: Sequence[Section], picture: Picture | None) -> list[Line]:
    """Each topic's worst finding, unless a drawn gap has that verdict. So the summary admits every verdict."""
    blocks = [] if picture is None else [block for panel in picture.panels for block in panel.blocks]
    lines = []
    for topic in dict.fromkeys(section.topic for section in sections):
        section, finding = _worst_finding([section for section in sections if section.topic == topic])
        drawn = [row.gap.verdict for block in blocks if block.topic == topic for row in block.rows]
        if finding.verdict not in drawn:
            lines.append(
                Line(finding.verdict, f"{topic.value}: {finding.criteria}. {_up_to_figure(finding.reason)}", section)
            )
    return lines


def _up_to_figure(reason: str) -> str:
    """A reason without what follows its range. A full stop alone is no guide, since a user's label may hold one."""
    opening, end, _ = reason.partition("). ")
    return opening + end.rstrip()


def _certainty(
    fairness: Sequence[Section], checks: Sequence[Section], picture: Picture | None, spec: Mapping[str, Any]
) -> list[str]:
    sentences = []
    if picture is not None:
        lead, gaps = picture.lead, [row.gap for row in pictured(picture.lead)]
        confidence = 100 - 100 * lead.result.settings.get("alpha", spec.get("alpha", _DEFAULT_ALPHA))
        sentences.append(
            f"The data hold {count_of(lead.result.rows.used, 'person', 'people')}. Each plausible range holds the "
            f"true gap with {confidence:.4g}% confidence."
        )
        if tolerance := tolerance_of([gap for gap in gaps if gap.criterion], lead.words):
            sentences.append(f"A gap of up to {tolerance}, the tolerance, is taken to be too small to matter.")
    tallies = [
        _tally(fairness, "fairness criterion", "fairness criteria"),
        _tally(checks, "check of assumptions", "checks of assumptions"),
    ]
    return [*sentences, *filter(None, [" ".join(tallies).strip()])]


def _tally(sections: Sequence[Section], one: str, several: str) -> str:
    counts = Counter(verdict for section in sections for verdict in section.result.verdicts.values())
    parts = [f"{counts[verdict]} {verdict.replace('_', ' ')}" for verdict in Verdict if counts[verdict]]
    return f"Of {count_of(counts.total(), one, several)}: {', '.join(parts)}." if parts else ""


def _checks(checks: Sequence[Section]) -> list[Line]:
    """The worst check of each topic, in a sentence that needs no statistics."""
    lines = []
    for topic in dict.fromkeys(section.topic for section in checks):
        section, finding = _worst_finding([section for section in checks if section.topic == topic])
        verdict = Verdict.INCONCLUSIVE if finding.verdict == Verdict.NOT_ESTIMABLE else finding.verdict
        text = _CHECK_MEANINGS.get((topic, verdict), finding.reason)
        if finding.verdict == Verdict.VIOLATED and section.reporting.if_violated:
            text = section.reporting.if_violated
        lines.append(Line(finding.verdict, text, section))
    return lines


def _premises(sections: Sequence[Section]) -> list[str]:
    """What the main findings take for granted. A raw gap's limit is said only if nothing goes deeper."""
    main = [section for section in sections if section.reporting.is_main and section.reporting.limit]
    deeper = [section for section in main if section.topic != Topic.RAW_GAPS]
    premises = []
    for section in deeper or main:
        held = [*section.result.settings.get("exact", ()), *section.result.settings.get("covariates", ())]
        if section.topic == Topic.COMPARABLE_PEOPLE and held:
            columns = joined(dict.fromkeys(map(section.words.column, held)), most=8)
            premises.append(f"“Comparable” means alike in {columns}. Something unrecorded could explain what is left.")
        else:
            premises.append(first_sentence(section.reporting.limit))
    return list(dict.fromkeys(premises))


def _steps(found: Answer, fairness: Sequence[Section], checks: Sequence[Section]) -> list[NextStep]:
    """The most pressing steps: a refuted graph first, then the answer's own, then those of the worst verdicts."""
    pairs = [
        (section, finding)
        for section in (*fairness, *checks)
        for finding in section.findings
        # Beside a violation, the same analysis's open questions can wait.
        if section.name not in found.covered
        and (section.verdict != Verdict.VIOLATED or finding.verdict == Verdict.VIOLATED)
    ]
    # Files of comparable people are what can be acted on at once.
    pairs.sort(key=lambda pair: (pair[1].verdict.rank, pair[0].topic != Topic.COMPARABLE_PEOPLE))
    worded: dict[NextStep, NextStep] = {}
    for section, finding in pairs:
        if (step := finding.step) is not None:
            # Away from its finding, a step about an open question must say which.
            text = f"On the open question of {finding.criteria}, {step.text[0].lower()}{step.text[1:]}"
            is_open = finding.verdict != Verdict.VIOLATED and not section.reporting.checks_assumptions
            worded.setdefault(step, NextStep(text, step.how) if is_open else step)
    steps = [MEND_GRAPH] if worded.pop(MEND_GRAPH, None) else []
    steps += [*found.steps, *worded.values()]
    if not steps and found.verdict == Verdict.SATISFIED:
        steps = [NextStep("Keep this report, and repeat the audit when the rules or the people change.", "--json")]
    elif not steps:
        steps = [NextStep("Supply what the questions left open need, and run the whole audit.")]
    return steps[:_MOST_STEPS]


def _warnings(sections: Sequence[Section]) -> list[str]:
    violated = [section.reporting.if_violated for section in sections if section.verdict == Verdict.VIOLATED]
    return list(dict.fromkeys(filter(None, violated)))


def _limits(sections: Sequence[Section]) -> list[str]:
    limits = [each.reporting.limit for each in sections if len(each.result.tidy())]
    always = "Only “satisfied” is a pass. None of this shows intent, or is legal advice."
    return list(dict.fromkeys(filter(None, [*_warnings(sections), *limits, always])))
