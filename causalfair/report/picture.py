"""The summary's one picture: each group's gap overall, like for like and by path, on one axis."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from causalfair.analyses.declaration import Topic
from causalfair.core.inference import Verdict, worst
from causalfair.core.protocols import Label
from causalfair.core.wording import joined, number, point_decimals
from causalfair.report.gaps import PERCENT, POINTS, Gap
from causalfair.report.sections import Section
from causalfair.report.words import audited_column

_MOST_GROUPS = 6  # the table of verdicts by group has the others
_MOST_STRATA = 4
_MOST_NAMED = 2  # columns in the words of one row
_MARGIN = 0.03  # of the axis, on each side, so that no mark touches its end


@dataclass(frozen=True)
class Row:
    """`is_part` says that it is one of the parts which add up to the overall gap."""

    section: Section
    gap: Gap
    words: str
    is_part: bool = False


@dataclass(frozen=True)
class Block:
    """One topic, with the group's worst verdict in it. Without rows, it has nothing to draw on this axis."""

    topic: Topic
    verdict: Verdict
    rows: list[Row]
    section: Section  # the one that has that verdict


@dataclass(frozen=True)
class Panel:
    group: Label
    name: str
    blocks: list[Block]


@dataclass(frozen=True)
class Picture:
    """`lead` is the section whose gap the others explain, and `low` and `high` are the ends of the axis."""

    lead: Section
    unit: str
    tolerance: float
    panels: list[Panel]
    hidden_groups: int
    low: float
    high: float

    @property
    def unit_words(self) -> str:
        own = f"units of {self.lead.words.column(self.unit)}"
        return {POINTS: "percentage points", PERCENT: "percent"}.get(self.unit, own)

    def place(self, value: float) -> float:
        """Where a value lies along the axis, in percent."""
        return round(100 * (min(max(value, self.low), self.high) - self.low) / (self.high - self.low), 2)


def pictured(section: Section) -> list[Row]:
    """A section's rows for all groups: those that it declares, or else the gaps behind its first verdict."""
    declared = section.reporting.picture
    gaps = [gap for gap in section.gaps if not gap.stratum]
    if not declared:
        first = next(iter(section.result.verdicts), None) if section.reporting.is_main else None
        return [Row(section, gap, gap.what + _levels(section, gap)) for gap in gaps if gap.criterion == first]
    lists = section.result._columns_to_name()
    columns = {key: joined(map(section.words.column, names), most=_MOST_NAMED) for key, names in lists.items()}
    rows: dict[tuple[str, Label], Row] = {}
    for term, template in declared.items():
        for gap in (gap for gap in gaps if gap.term == term):
            names = {**columns, "group": section.words.group(gap.group), "reference": section.reference}
            # Split, so that a brace in a user's label is never read as a field.
            pieces = enumerate(re.split(r"\{(\w+)\}", template))
            words = "".join(names[piece] if place % 2 else section.words.say(piece) for place, piece in pieces)
            rows.setdefault((term, gap.group), Row(section, gap, words, term in section.reporting.parts))
    return list(rows.values())


def _levels(section: Section, gap: Gap) -> str:
    """The two figures whose difference a gap is, where the result shows both."""
    table = section.result.tidy()
    own = table[(table["term"] == gap.term.removesuffix("_gap")) & table["estimate"].notna()]
    levels = dict(zip(own["group"], own["estimate"], strict=True))
    pair = [levels.get(group) for group in (gap.group, section.result.settings.get("reference"))]
    if pair[0] is None or pair[1] is None or gap.unit == PERCENT:
        return ""
    if gap.unit == POINTS:
        return ": " + " against ".join(f"{level:.{point_decimals(level)}%}" for level in (pair[0], pair[1]))
    return f": {number(pair[0])} against {number(pair[1])}"


def draw(sections: Sequence[Section]) -> Picture | None:
    """None if no analysis has a gap that may be shown. The sections are those that judge fairness."""
    rows = [row for section in sections for row in pictured(section)]
    if not rows:
        return None
    lead, unit = rows[0].section, rows[0].gap.unit
    # A gap in another unit, or between other groups, does not belong on this axis.
    alike = [section for section in sections if _compares_as(section, lead)]
    rows = [row for row in rows if row.gap.unit == unit and any(row.section is each for each in alike)]
    rows = [_naming_its_column(row, lead) for row in rows]
    groups = sorted(dict.fromkeys(row.gap.group for row in rows), key=lambda group: _urgency(group, alike, rows))
    panels = [_panel(group, alike, rows, unit) for group in groups[:_MOST_GROUPS]]
    tolerance = rows[0].gap.tolerance
    drawn = [row.gap for panel in panels for block in panel.blocks for row in block.rows]
    ends = [0.0, tolerance, -tolerance, *(end for gap in drawn for end in (gap.low, gap.value, gap.high))]
    ends = [end for end in ends if math.isfinite(end)]
    margin = _MARGIN * (max(ends) - min(ends)) or 1.0
    return Picture(lead, unit, tolerance, panels, len(groups) - len(panels), min(ends) - margin, max(ends) + margin)


def _compares_as(section: Section, lead: Section) -> bool:
    own, leading = section.words.settings, lead.words.settings
    return all(key not in own or own[key] == leading.get(key) for key in ("reference", "protected"))


def _naming_its_column(row: Row, lead: Section) -> Row:
    """A gap in another column than the lead's says so, and is no part of the lead's gap."""
    column = audited_column(row.section.words.settings)
    if column is None or column == audited_column(lead.words.settings):
        return row
    return Row(row.section, row.gap, f"{row.words} (in {row.section.words.column(column)})")


def _urgency(group: Label, sections: Sequence[Section], rows: Sequence[Row]) -> tuple[int, int]:
    """The worst verdict first, and within it the largest group: a small group's large gap must not displace it."""
    verdict = worst(verdict for section in sections for verdict in section.verdicts_of(group))
    return verdict.rank, -max(row.gap.people for row in rows if row.gap.group == group)


def _panel(group: Label, sections: Sequence[Section], rows: Sequence[Row], unit: str) -> Panel:
    own = _without_repeats([row for row in rows if row.gap.group == group]) + violated_strata(sections, group, unit)
    blocks = []
    for topic in Topic:
        judging = [section for section in sections if section.topic == topic and section.verdicts_of(group)]
        if judging:
            deciding = min(judging, key=lambda section: worst(section.verdicts_of(group)).rank)
            drawn = [row for row in own if row.section.topic == topic]
            blocks.append(Block(topic, worst(deciding.verdicts_of(group)), drawn, deciding))
    return Panel(group, sections[0].words.group(group), blocks)


def _without_repeats(rows: list[Row]) -> list[Row]:
    """A zero that the graph assumes is no finding, and a second version that equals the first adds nothing."""
    kept: dict[tuple[str, str], Row] = {}
    for row in rows:
        if not (row.section.reporting.parts and row.gap.range == "0 to 0"):
            kept.setdefault((row.section.name, row.gap.figure + row.gap.range), row)
    return list(kept.values())


def violated_strata(sections: Sequence[Section], group: Label, unit: str) -> list[Row]:
    """The group's surest gaps in single strata, from the analysis that holds the most equal, in both directions."""
    for section in reversed(sections):
        gaps = [gap for gap in section.gaps if gap.stratum and gap.group == group and gap.unit == unit]
        gaps = [gap for gap in gaps if gap.verdict == Verdict.VIOLATED]
        gaps.sort(key=lambda gap: -min(abs(gap.low), abs(gap.high)))
        # Each direction's surest gap goes first, so that no cap hides harm to one side.
        firsts = list({gap.direction: gap for gap in reversed(gaps)}.values())
        chosen = [*firsts, *(gap for gap in gaps if gap not in firsts)][:_MOST_STRATA]
        if chosen:
            return [Row(section, gap, f"where {gap.stratum}") for gap in chosen]
    return []
