"""The summary that the command line prints."""

import textwrap
from collections.abc import Iterator, Sequence

import pandas as pd

from causalfair.analyses.declaration import NextStep
from causalfair.core.escaping import printable
from causalfair.core.inference import Verdict
from causalfair.core.results import cell_text
from causalfair.core.wording import count_of, joined
from causalfair.report.answer import OPPOSED
from causalfair.report.picture import Picture
from causalfair.report.sections import REFUTED, Section
from causalfair.report.summary import Summary

_WIDTH = 100
_INDENT = " " * 17  # of what follows a verdict


def terminal_text(summary: Summary) -> str:
    return "\n".join(_lines(summary))


def _wrapped(text: str, first: str = "  - ") -> list[str]:
    return textwrap.wrap(
        printable(text), _WIDTH, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False
    )


def table_lines(table: pd.DataFrame) -> list[str]:
    return [printable(line) for line in table.map(cell_text).to_string(index=False).split("\n")]


def _lines(summary: Summary) -> Iterator[str]:
    yield from _wrapped(summary.title, "") + _wrapped(summary.scope, "")
    yield from _opening(summary)
    yield from ["", "THE EVIDENCE"]
    accounted = ""
    for section in summary.sections:
        yield from ["", f"{section.question} ({section.name})"]
        if section.name in summary.answer.opposed:
            yield from _wrapped(OPPOSED, "  ! ")
        yield from _evidence(section)
        if section.result.rows.total and (rows := str(section.result.rows)) != accounted:
            accounted = rows
            yield from _wrapped(section.words.say(rows))
    lacking: dict[str, list[str]] = {}
    for name, reason in summary.skipped.items():
        lacking.setdefault(reason, []).append(name)
    yield from _listed("Notes", summary.notes)
    yield from _listed("What this does not show", summary.limits)
    yield from _listed("Not run", [f"{', '.join(names)}: {reason}" for reason, names in lacking.items()])


def _listed(title: str, items: Sequence[str]) -> list[str]:
    return ["", title, *(line for item in items for line in _wrapped(item))] if items else []


def _judged(verdict: Verdict, text: str) -> list[str]:
    return _wrapped(text, f"  {verdict.replace('_', ' ').upper():<15}")


def _step(step: NextStep) -> str:
    return f"{step.text} ({step.how})" if step.how else step.text


def _opening(summary: Summary) -> Iterator[str]:
    answer = summary.answer
    text = " ".join([answer.headline, *answer.further, *summary.warnings])
    yield from ["", "THE ANSWER", *_judged(answer.verdict, text)]
    if summary.picture is not None:
        yield from _picture(summary.picture)
    if summary.unpictured:
        yield ""
    for line in summary.unpictured:
        yield from _judged(line.verdict, f"{line.text} {REFUTED}" if line.section.is_refuted else line.text)
    yield from _listed("How sure it is", summary.certainty)
    if summary.checks or summary.premises:
        yield from ["", "What it rests on"]
    for line in summary.checks:
        yield from _judged(line.verdict, line.text)
    for premise in summary.premises:
        yield from _wrapped(premise)
    yield from _listed("What to do", [_step(step) for step in summary.steps])


def _picture(picture: Picture) -> Iterator[str]:
    for panel in picture.panels:
        yield ""
        yield from _wrapped(f"Gaps for {panel.name} against {picture.lead.reference}, with plausible ranges", "")
        for block in (block for block in panel.blocks if block.rows):
            is_refuted = any(row.section.is_refuted for row in block.rows)
            yield from _judged(block.verdict, f"{block.topic.value}. {REFUTED}" if is_refuted else block.topic.value)
            for row in block.rows:
                figure = "" if row.gap.is_bounded else row.gap.figure
                yield from _wrapped(row.words, f"{figure:>{len(_INDENT) + 12}}  {f'({row.gap.range})':<18} ")
    if picture.hidden_groups:
        yield from _wrapped(f"The evidence has the verdicts of {count_of(picture.hidden_groups, 'more group')}.")


def _evidence(section: Section) -> Iterator[str]:
    if section.is_refuted:
        yield from _wrapped(REFUTED, "  ! ")
    previous = None
    for finding in section.findings:
        yield from _judged(finding.verdict, f"{finding.criteria}. {finding.reason}")
        for verdict in Verdict:
            own = [each for each in finding.by_group if each.verdict == verdict]
            names = [f"{each.name} ({each.figure})" if each.figure else each.name for each in own]
            if names:
                yield from _wrapped(f"{verdict.replace('_', ' ').capitalize()}: {joined(names, most=30)}.", _INDENT)
        if finding.step is not None and finding.step != previous:
            yield from _wrapped(_step(finding.step), f"{_INDENT}Next: ")
        previous = finding.step
    for remark in section.remarks:
        yield from _wrapped(remark)
    for title, table in section.result.details.items() if section.reporting.shows_details else ():
        yield from [printable(f"  {title}"), *(f"    {line}" for line in table_lines(table))]
