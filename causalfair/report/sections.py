"""An audit's results, each under the plain question that it answers, with its findings in the user's words."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from causalfair.analyses.declaration import NextStep, Reporting, Topic, audited_analyses
from causalfair.core.inference import Verdict, worst
from causalfair.core.protocols import Label
from causalfair.core.results import Result
from causalfair.core.wording import joined
from causalfair.report.gaps import POINTS, Gap, in_words, shown_gaps
from causalfair.report.next_steps import MEND_GRAPH, next_step
from causalfair.report.words import Words

REFUTED = "This rests on a causal graph that the data contradict."


@dataclass(frozen=True)
class GroupVerdict:
    """One group's own verdict on a criterion, and the figure that decides it, if there is one to show."""

    name: str
    verdict: Verdict
    figure: str


@dataclass(frozen=True)
class Finding:
    """One sentence, and the criteria that it decides. `by_group` is empty where only one group is compared."""

    verdict: Verdict
    criteria: str
    reason: str
    by_group: list[GroupVerdict]
    tolerance: str
    step: NextStep | None

    @property
    def label(self) -> str:
        return self.verdict.replace("_", " ")


@dataclass(frozen=True)
class Section:
    """One result. `is_refuted` says that it rests on a graph which a check of this audit found wrong."""

    name: str
    question: str
    topic: Topic
    reporting: Reporting
    result: Result
    words: Words
    gaps: list[Gap]
    findings: list[Finding]
    is_refuted: bool

    @property
    def verdict(self) -> Verdict | None:
        return worst(self.result.verdicts.values()) if self.result.verdicts else None

    @property
    def remarks(self) -> list[str]:
        return [self.words.say(remark) for remark in self.result.remarks]

    @property
    def reference(self) -> str:
        reference = self.result.settings.get("reference")
        return "the reference group" if reference is None else self.words.group(reference)

    def verdicts_of(self, group: Label) -> list[Verdict]:
        return [own[group] for own in self.result.group_verdicts.values() if group in own]


@dataclass(frozen=True)
class Heading:
    """How an analysis or a follow-up is presented. `source` names the analysis, whose table in the spec it obeys."""

    question: str
    topic: Topic
    reporting: Reporting
    source: str


def headings() -> dict[str, Heading]:
    found = {}
    for name, (analysis, rules) in audited_analyses().items():
        found[name] = Heading(analysis.question, analysis.topic, analysis.reporting, name)
        for method, follow_up in rules.follow_ups.items():
            found[f"{name}_{method}"] = Heading(follow_up.question, analysis.topic, follow_up.reporting, name)
    return found


def arrange(
    results: Mapping[str, Result], shared: Mapping[str, Any], tables: Mapping[str, Mapping[str, Any]]
) -> list[Section]:
    """The results must be those that may be shown."""
    known = headings()
    topics = {known[name].topic for name in results}
    keys = {name: _keys(shared, tables.get(known[name].source, {})) for name in results}
    refuted_graphs = [
        keys[name].get("graph")
        for name, result in results.items()
        if known[name].topic == Topic.GRAPH_CHECKS and known[name].reporting.if_violated
        if Verdict.VIOLATED in result.verdicts.values()
    ]
    sections = []
    for name, result in results.items():
        heading = known[name]
        settings = {**results[heading.source].settings, **result.settings}
        groups = {*result.tidy()["group"], *results[heading.source].tidy()["group"], settings.get("reference")}
        alike = [own for other, own in results.items() if keys[other].get("positive") == keys[name].get("positive")]
        words = Words(keys[name], settings, groups, _positives(alike))
        gaps = shown_gaps(result, words, heading.reporting.picture)
        is_refuted = _uses_graph(heading, keys[name]) and keys[name].get("graph") in refuted_graphs
        findings = _findings(result, heading, words, gaps, topics)
        if is_refuted:
            findings = [replace(finding, step=MEND_GRAPH) for finding in findings]
        sections.append(
            Section(name, heading.question, heading.topic, heading.reporting, result, words, gaps, findings, is_refuted)
        )
    return sections


def _positives(results: Sequence[Result]) -> dict[str, list[Label]]:
    """The values that these results took for a yes, by column. With a threshold, no value is one by itself."""
    stating = [
        own.settings for own in results if own.settings.get("positive") and own.settings.get("threshold") is None
    ]
    return {settings["prediction"]: settings["positive"] for settings in stating if "prediction" in settings}


def _keys(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """The spec's keys as one analysis gets them. If it says itself what a yes is, the labels' yes may not be that."""
    keys = {**shared, **own}
    if any(key in own and own[key] != shared.get(key) for key in ("threshold", "positive")):
        keys["labels"] = {
            column: labels if isinstance(labels, str) else {key: labels[key] for key in labels.keys() - {"yes", "no"}}
            for column, labels in shared.get("labels", {}).items()
        }
    return keys


def _uses_graph(heading: Heading, keys: Mapping[str, Any]) -> bool:
    analysis, _ = audited_analyses()[heading.source]
    if "graph" not in analysis.keywords or heading.topic == Topic.GRAPH_CHECKS:
        return False
    # A comparison of like with like needs the graph only to choose its columns.
    return heading.topic != Topic.COMPARABLE_PEOPLE or not (keys.get("covariates") or keys.get("exact"))


def _findings(
    result: Result, heading: Heading, words: Words, gaps: list[Gap], topics: Collection[Topic]
) -> list[Finding]:
    """Criteria share a finding if one sentence decides them, and they agree on every group."""
    shared: dict[tuple[Any, ...], list[str]] = {}
    for criterion, verdict in result.verdicts.items():
        key = verdict, result.reasons[criterion], *result.group_verdicts[criterion].items()
        shared.setdefault(key, []).append(criterion)
    findings = []
    for (verdict, reason, *_), criteria in shared.items():
        own = [gap for gap in gaps if gap.criterion == criteria[0]]
        names = joined(heading.reporting.criterion_words.get(each, each.replace("_", " ")) for each in criteria)
        step = next_step(criteria[0], verdict, reason, heading.reporting, heading.topic, topics)
        by_group = _by_group(result, criteria[0], own, words)
        findings.append(Finding(verdict, names, words.say(reason), by_group, tolerance_of(own, words), step))
    return findings


def _by_group(result: Result, criterion: str, gaps: list[Gap], words: Words) -> list[GroupVerdict]:
    verdicts = result.group_verdicts[criterion]
    if len(verdicts.keys() - {result.settings.get("reference")}) < 2:
        return []
    # With several terms, a figure would need its own sentence to say which it is.
    figures = {gap.group: f"{gap.figure}, range {gap.range}" for gap in gaps if not gap.is_bounded}
    if len({gap.term for gap in gaps}) > 1:
        figures = {}
    ordered = sorted(verdicts.items(), key=lambda item: item[1].rank)
    return [GroupVerdict(words.group(group), verdict, figures.get(group, "")) for group, verdict in ordered]


def tolerance_of(gaps: list[Gap], words: Words) -> str:
    """The tolerance of some judged gaps, with its unit."""
    gaps = [gap for gap in gaps if math.isfinite(gap.tolerance)]
    if not gaps:
        return ""
    unit = gaps[0].unit
    sizes = dict.fromkeys(in_words(each, unit) for each in sorted(gap.tolerance for gap in gaps))
    text = joined(sizes, "or")
    return text if unit == POINTS or text.endswith("%") else f"{text} in {words.column(unit)}"
