"""Results as they may be passed around: without a figure or a label that rests on very few people.

It works on what every result has: its tables, whose rows name a `group` and may give a `count`, and its sentences.
Plots are drawn from those tables, so they show no more.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from causalfair.core.errors import DataError
from causalfair.core.escaping import WITHHELD
from causalfair.core.inference.confusion import TERMS
from causalfair.core.inference.means import FEWEST_FOR_MEAN
from causalfair.core.results import Result
from causalfair.core.wording import joined, label_text
from causalfair.report.census import Headcount

MIN_GROUP = 5
_NAMING_COLUMNS = ("term", "group", "measure", "model", "principle", "threshold")
_WITHIN_STRATA = "conditional_"  # how the terms and criteria of given= start
_TOKEN = re.compile(r"\d+(?:[.,]\d+)+|\w+|\S")
# What stands before a column's label wherever results write one: `job: clerk`, `job is not clerk or cook`.
_LEAD_IN = re.compile(r"(?:[:=,'\[{]|\b(?:is|not|in|or|and|from|to|holds)) ?$")


def checked_min_group(min_group: int | None) -> int:
    if min_group is not None and min_group < 1:
        raise DataError(f"min_group={min_group} must be 1 or more; 1 shows everything.")
    return MIN_GROUP if min_group is None else min_group


def withheld(results: Mapping[str, Result], counts: Mapping[str, Headcount], min_group: int) -> dict[str, Result]:
    """Copies of the results for display. Their verdicts stay, since a gate must not pass on what it cannot show."""
    if min_group == 1:
        return dict(results)
    # A matched or compared rate rests on the same few people as the plain one, which alone states their number.
    thin_rates = {
        (row["term"], label_text(row["group"]))
        for result in results.values()
        for row in _records(result.tidy(), ("term", "group", "count"))
        if row["term"] in TERMS and _is_few(row.get("count"), min_group)
    }
    return {name: _Screen(result, counts[name], thin_rates, min_group).shown() for name, result in results.items()}


def without_values(message: str, names: Collection[str]) -> str:
    """An error's message without the values that it quotes, any of which may be one person's. `names` stay."""
    return re.sub(r"(?<!\w)(['\"])(.*?)\1(?!\w)", lambda found: found[0] if found[2] in names else "…", message)


def _records(table: pd.DataFrame, names: Iterable[str]) -> list[dict[Any, Any]]:
    return list(table[[name for name in names if name in table]].to_dict("records"))


def _is_few(count: Any, min_group: int) -> bool:
    return bool(pd.notna(count) and 0 < count < min_group)


@dataclass(frozen=True)
class _Labels:
    """Finds rare labels in text. Looking up the text's phrases stays quick with a million labels."""

    people: Mapping[str, int]
    min_group: int

    @cached_property
    def rare(self) -> set[str]:
        return {label for label, size in self.people.items() if size < self.min_group}

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self.people), default=0)

    def find(self, text: str, wanted: Collection[str]) -> list[int]:
        """Where the `wanted` labels start, unless they are only part of a longer label."""
        spans, starts, covered = [token.span() for token in _TOKEN.finditer(text)] if wanted else [], [], 0
        for index, (start, _) in enumerate(spans):
            phrases = [text[start:end] for _, end in spans[index:] if end - start <= self._longest]
            label = next((own for phrase in reversed(phrases) for own in self._spellings(phrase)), None)
            if label is not None and start >= covered:
                covered = start + len(label)
                if label in wanted:
                    starts.append(start)
        return starts

    def _spellings(self, phrase: str) -> list[str]:
        """A label gets a capital where it starts a sentence."""
        return [own for own in (phrase, phrase[0].lower() + phrase[1:]) if own in self.people]


class _Screen:
    """Withholds the parts of one result."""

    def __init__(self, result: Result, count: Headcount, thin_rates: set[tuple[str, str]], min_group: int) -> None:
        self._result, self._min_group, self._thin_rates = result, min_group, thin_rates
        self._reference = label_text(result.settings.get("reference"))
        self._groups = _Labels(self._group_sizes(count.groups), min_group)
        self._columns = {name: _Labels(people, min_group) for name, people in count.labels.items()}
        if (by := result.settings.get("by")) is not None:
            self._columns[by] = _Labels({**count.labels.get(by, {}), **self._thin_strata()}, min_group)
        # A decision with several labels names each in its terms.
        decisions = count.labels.get(result.settings["prediction"], {}) if "labels" in result.settings else {}
        self._decisions = _Labels(decisions, min_group)
        ratios = _records(result.tidy(), ("group", "compared_with"))
        self._against_few = {
            label_text(row["group"]) for row in ratios if label_text(row.get("compared_with", "")) in self._groups.rare
        }
        self._few_sharing = {group for group, people in count.sharing.items() if _is_few(people, min_group)}
        # A listed stratum has enough people for a mean, but does not say how many more.
        self._hides_strata = bool(count.sharing) and min_group > FEWEST_FOR_MEAN
        self._changed = False

    def _group_sizes(self, counted: Mapping[str, int]) -> dict[str, int]:
        sizes, rows = dict(counted), _records(self._result.tidy(), ("group",))
        for label in {self._reference, *(label_text(row["group"]) for row in rows)} - sizes.keys():
            if all(member in counted for member in label.split(" + ")):
                sizes[label] = sum(counted[member] for member in label.split(" + "))
        # A result knows better where it rests on a sample, or holds the groups of several columns as impact tables do.
        for row in _records(self._result.tidy(), ("term", "group", "count")):
            if row["term"].startswith(("selection_rate", "impact_ratio")) and _is_few(
                row.get("count"), self._min_group
            ):
                sizes[label_text(row["group"])] = row["count"]
        return sizes

    def _thin_strata(self) -> dict[str, int]:
        rows = _records(self._result.tidy(), ("group", "stratum", "count"))
        return {
            label_text(row["stratum"]): row["count"]
            for row in rows
            if "stratum" in row and _is_few(row.get("count"), self._min_group)
            if label_text(row["group"]) not in self._groups.rare
        }

    def shown(self) -> Result:
        result, reference_is_small = self._result, self._reference in self._groups.rare
        verdicts = {
            criterion: {group: own for group, own in by_group.items() if label_text(group) not in self._groups.rare}
            for criterion, by_group in result.group_verdicts.items()
        }
        parts: dict[str, Any] = {
            "_table": self._table(result.tidy(), keeps_blanks=True),
            "details": {title: self._table(table, keeps_blanks=False) for title, table in result.details.items()},
            "reasons": {
                key: self._reason(key, reason, verdicts.get(key, {})) for key, reason in result.reasons.items()
            },
            "settings": {key: self._setting(key, value) for key, value in result.settings.items()},
            "group_verdicts": verdicts,
        }
        for name in ("remarks", "assumptions", "notes"):
            parts[name] = tuple(filter(None, map(self._opening, getattr(result, name))))
        if reference_is_small:
            # Every gap would give the reference group's figure away.
            parts |= {"_table": result.tidy().head(0), "details": {}, "remarks": ()}
            parts["reasons"] = dict.fromkeys(result.reasons, self._notice("The reference group"))
        if self._changed or reference_is_small:
            parts["notes"] += (
                f"Groups, labels and figures that rest on under {self._min_group} people are withheld. "
                "min_group=1 (--min-group 1) shows them.",
            )
        return replace(result, **parts)

    def _notice(self, what: str) -> str:
        return f"{what} rests on under {self._min_group} people, and is withheld."

    def _setting(self, key: str, value: Any) -> Any:
        rare = self._decisions.rare if key == "labels" else self._groups.rare
        if key == "tolerances" and self._decisions.rare:
            return {term: own for term, own in value.items() if not self._rare_decisions(term)}
        if key not in ("focal", "reference", "labels"):
            return value
        if isinstance(value, list):
            return [self._setting(key, each) for each in value]
        return WITHHELD if label_text(value) in rare else value

    def _reason(self, criterion: str, reason: str, others: Mapping[Any, Any]) -> str:
        few_share = criterion.startswith(_WITHIN_STRATA) and self._groups.find(reason, self._few_sharing)
        names_stratum = self._hides_strata and reason.startswith("Where ")
        rests_on_few = _is_few(self._result._people_behind_reasons().get(criterion), self._min_group)
        if not (few_share or names_stratum or rests_on_few) and (opening := self._opening(reason)):
            return opening
        self._changed |= rests_on_few
        listed = joined(f"{label_text(group)} {verdict.replace('_', ' ')}" for group, verdict in others.items())
        return self._notice("What decides this") + (f" By group: {listed}." if others else "")

    def _opening(self, text: str) -> str:
        """The sentences before the first that says too much. Those after it may speak of the same people."""
        starts = (
            self._groups.find(text, self._groups.rare) + self._rare_column_labels(text) + self._rare_decisions(text)
        )
        for term, group in self._thin_rates:
            start = text.lower().find(TERMS[term].words.removeprefix("the "))
            if start >= 0 and (group == self._reference or self._groups.find(text, {group})):
                starts.append(start)
        if not starts:
            return text
        self._changed = True
        return text[: text.rfind(". ", 0, min(starts)) + 1]

    def _rare_decisions(self, text: str) -> list[int]:
        return [at for at in self._decisions.find(text, self._decisions.rare) if text[:at].endswith("rate of ")]

    def _rare_column_labels(self, text: str) -> list[int]:
        starts = []
        for name, labels in self._columns.items():
            if labels.rare and (named := text.lower().find(str(name).lower())) >= 0:
                starts += [at for at in labels.find(text, labels.rare) if at > named and _LEAD_IN.search(text[:at])]
        return starts

    def _table(self, table: pd.DataFrame, *, keeps_blanks: bool) -> pd.DataFrame:
        """Rows that name what is withheld go. Others that rest on few people lose their figures, or go too."""
        rows = _records(table, map(str, table.columns))
        hidden = pd.Series([self._names_few(row) for row in rows], table.index, dtype=bool)
        thin = pd.Series([self._rests_on_few(row) for row in rows], table.index, dtype=bool)
        # A curve is whole without its ends, which every curve has, so their loss needs no note.
        ends = pd.Series([self._ends_curve(row) for row in rows], table.index, dtype=bool)
        shown = table.copy()
        if "note" in shown:
            shown["note"] = shown["note"].map(lambda note: note and (self._opening(str(note)) or WITHHELD))
        for name in shown:
            if name not in _NAMING_COLUMNS and thin.any():
                shown[name] = shown[name].mask(thin, WITHHELD if name == "note" else None)
            if name in TERMS and "group" in shown:
                few = [(name, label_text(group)) in self._thin_rates for group in shown["group"]]
                shown[name] = shown[name].mask(pd.Series(few, table.index, dtype=bool))
        if "impact_ratio" in shown and "group" in shown:
            ratio = shown.columns.intersection(["impact_ratio", "ci_low", "ci_high", "below_four_fifths"])
            shown[ratio] = shown[ratio].mask(shown["group"].map(label_text).isin(self._against_few), axis=0)
        self._changed |= bool((hidden | thin).any())
        return shown[~(hidden | ends) if keeps_blanks else ~(hidden | ends | thin)].reset_index(drop=True)

    def _names_few(self, row: Mapping[str, Any]) -> bool:
        is_small = row.get("group") is not None and label_text(row["group"]) in self._groups.rare
        strata = self._columns.get(self._result.settings.get("by", ""))
        in_rare_stratum = strata is not None and "stratum" in row and label_text(row["stratum"]) in strata.rare
        term = str(row.get("term", ""))
        return is_small or in_rare_stratum or bool(self._rare_column_labels(term) or self._rare_decisions(term))

    def _ends_curve(self, row: Mapping[str, Any]) -> bool:
        """The outer thresholds of a curve are single people's values."""
        people = self._groups.people.get(label_text(row.get("group")))
        if "threshold" not in row or "selection_rate" not in row or people is None:
            return False
        return bool(round(min(row["selection_rate"], 1 - row["selection_rate"]) * people, 6) < self._min_group)

    def _rests_on_few(self, row: Mapping[str, Any]) -> bool:
        group, term = label_text(row.get("group")), str(row.get("term", ""))
        if _is_few(row.get("count"), self._min_group):
            return True
        if "impact_ratio" in term and group in self._against_few:
            return True
        if (term.startswith(_WITHIN_STRATA) and group in self._few_sharing) or ("where" in row and self._hides_strata):
            return True
        for rate, thin_group in self._thin_rates:
            is_own = thin_group == group or (thin_group == self._reference and re.search("gap|reference", term))
            if is_own and re.search(rf"(?<![a-z]){rate}(?![a-z])", term):
                return True
        return any(
            self._rare_column_labels(cell) for name, cell in row.items() if isinstance(cell, str) and name != "note"
        )
