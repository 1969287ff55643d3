"""An audit's findings, arranged by the plain question that each answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from causalfair.analyses.declaration import Reporting, Topic, audited_analyses
from causalfair.core.inference import Verdict
from causalfair.core.results import Result
from causalfair.core.wording import count_of, joined

# A numeric protected column with more groups than this is taken for a quantity, such as age.
_MOST_CODES = 15
_FINDINGS_WITHOUT_DIGEST = 5


@dataclass(frozen=True)
class Finding:
    """One sentence, and the criteria that it decides."""

    verdict: Verdict
    criteria: str
    reason: str

    @property
    def label(self) -> str:
        return self.verdict.replace("_", " ")


@dataclass(frozen=True)
class Section:
    name: str
    question: str
    topic: Topic
    reporting: Reporting
    findings: list[Finding]
    result: Result


@dataclass(frozen=True)
class Summary:
    """`limits` says what the audit does not show, and `skipped` maps each question not answered to the reason."""

    title: str
    scope: str
    tally: str
    sections: list[Section]
    notes: list[str]
    limits: list[str]
    skipped: dict[str, str]
    questions: dict[str, str]

    @property
    def main_findings(self) -> list[tuple[str, Finding]]:
        """The worst finding at each depth, from the raw gap to its causes. A short audit needs no digest."""
        found: dict[str, Finding] = {}
        for section in self.sections:
            if section.reporting.is_main and section.findings:
                found.setdefault(section.topic.value, min(section.findings, key=lambda each: each.verdict.rank))
        is_long = sum(len(section.findings) for section in self.sections) > _FINDINGS_WITHOUT_DIGEST
        return list(found.items()) if is_long and len(found) > 1 else []


def summarise(
    title: str, results: Mapping[str, Result], skipped: Mapping[str, str], spec: Mapping[str, Any]
) -> Summary:
    headings = _headings()
    sections = []
    for name, result in results.items():
        question, topic, reporting = headings[name]
        sections.append(Section(name, question, topic, reporting, _findings(result, reporting), result))
    notes = dict.fromkeys(note for result in results.values() for note in result.notes)
    raw = [section.result for section in sections if section.reporting.is_main and section.topic == Topic.RAW_GAPS]
    return Summary(
        title=title,
        scope=_scope(spec, raw) if any(section.reporting.is_main for section in sections) else "",
        tally=_tally(sections),
        sections=sections,
        notes=[*notes, *(_unbanded(raw[0]) if raw else ())],
        limits=[*spec.get("caveats", ()), *_limits(sections)],
        skipped={name: f"{reason.rstrip('.')}." for name, reason in skipped.items()},
        questions={name: headings[name][0] for name in skipped},
    )


def _headings() -> dict[str, tuple[str, Topic, Reporting]]:
    """The question, the topic and the presentation of each analysis and each follow-up."""
    headings = {}
    for name, (analysis, rules) in audited_analyses().items():
        headings[name] = analysis.question, analysis.topic, analysis.reporting
        for method, follow_up in rules.follow_ups.items():
            headings[f"{name}_{method}"] = follow_up.question, analysis.topic, follow_up.reporting
    return headings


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


def _scope(spec: Mapping[str, Any], raw: Sequence[Result]) -> str:
    """What was audited, and which way is good, so that a reader can catch a wrong setting."""
    audited = spec.get("prediction", spec.get("outcome"))
    if audited is None or any("labels" in result.settings for result in raw):
        return ""
    positives = [result.settings["positive"] for result in raw if "positive" in result.settings]
    if "threshold" in spec:
        what = f"A positive decision here means {audited} >= {spec['threshold']:.10g}, which"
    elif positives:
        what = f"A positive decision here means that {audited} is {joined(positives[0], 'or') or 'positive'}, which"
    else:
        what = f"A higher {audited}"
    return f"{what} is taken to be {'good' if spec.get('favourable', True) else 'bad'} for the person."


def _findings(result: Result, reporting: Reporting) -> list[Finding]:
    """Criteria that one sentence decides share a finding."""
    shared: dict[tuple[Verdict, str], list[str]] = {}
    for criterion, verdict in result.verdicts.items():
        words = reporting.criterion_words.get(criterion, criterion.replace("_", " "))
        shared.setdefault((verdict, result.reasons[criterion]), []).append(words)
    return [Finding(verdict, joined(criteria), reason) for (verdict, reason), criteria in shared.items()]


def _tally(sections: Sequence[Section]) -> str:
    sentences = []
    for are_checks, one, several in (
        (False, "fairness criterion", "fairness criteria"),
        (True, "check of assumptions", "checks of assumptions"),
    ):
        own = [section.result for section in sections if section.reporting.checks_assumptions == are_checks]
        counts = Counter(verdict for result in own for verdict in result.verdicts.values())
        parts = [f"{counts[verdict]} {verdict.replace('_', ' ')}" for verdict in Verdict if counts[verdict]]
        if parts:
            sentences.append(f"Of {count_of(counts.total(), one, several)}: {', '.join(parts)}.")
    return " ".join(sentences)


def _limits(sections: Sequence[Section]) -> list[str]:
    warnings = [each.reporting.if_violated for each in sections if Verdict.VIOLATED in each.result.verdicts.values()]
    limits = [each.reporting.limit for each in sections if len(each.result.tidy())]
    always = "Inconclusive and not estimable never mean fair. None of this shows intent, or is legal advice."
    return list(dict.fromkeys(filter(None, [*warnings, *limits, always])))
