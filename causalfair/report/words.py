"""A result's sentences in the user's words.

Results speak of columns and values as the data spell them, and so does the JSON. A report rewords them, after what
rests on few people has been withheld, in a single pass, so that no label is ever read again as a name.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

from causalfair.analyses.declaration import declared
from causalfair.core.inference.confusion import TERMS
from causalfair.core.protocols import Label
from causalfair.core.wording import joined, label_text, quantity_of
from causalfair.inputs.tables import as_names
from causalfair.report.labels import ColumnLabels, read_labels

_YES = {"1", "1.0", "true", "yes"}
_CODES = _YES | {"0", "0.0", "false", "no"}  # as a group's name, these say nothing without their column's
# A column with one of these names is reworded only where a name must be meant, since sentences use the word too.
_OWN_WORDS = re.compile(
    "(decision|score|group|outcome|prediction|rate|gap|model|stage|effect|path|graph|value|share|measure|count|mean|"
    "range|selection|selected|population|data|people|row|rank|label|cause|error|match|total|direct|chance|pay|[a-z])s?",
    re.IGNORECASE,
)
_AS_COLUMN = (
    r"(?:(?<=\b[Mm]ean )|(?<=\blog )|(?<=\b[Ww]here )|(?<=values of )|(?<=value of )|(?<=rate of )|(?<=matched on )|"
    r"(?<=djusting for )|(?<=through )|(?<=-> )|(?<=\bblank ))"
    r"{0}|{0}(?= ->)|(?:(?<=, )|(?<= and )){0}(?=,| and |\.)"
)
# A short value such as A, 1 or no is reworded only where a sentence has a group.
_AS_GROUP = (
    r"(?:(?<=\b[Ff]or )|(?<=\bagainst )|(?<=\bminus )|(?<=\bamong )|(?<=rate of )|(?<=that of )|(?<=rows of )|"
    r"(?<=% of )|(?<=ratio of )){0}(?=[,.:;](?:\s|$)|$| \(| (?:than|and|to|is|as|that|minus|cannot)\b)|"
    r"(?<=\b[Tt]he ){0}(?= group| people)|(?<=\bbetween ){0}(?= and )|(?<= and ){0}(?= by |: )|"
    r"{0}(?= against | gets the | makes up )|(?<=: ){0}$"
)


@dataclass(frozen=True, eq=False)
class Words:
    """The words for one result. `keys` are those of the spec that reach it, and `groups` the labels that it names."""

    keys: Mapping[str, Any]
    settings: Mapping[str, Any] = field(default_factory=dict)
    groups: Iterable[Label] = ()
    positives: Mapping[str, Sequence[Label]] = field(default_factory=dict)  # the values known to count as yes

    @cached_property
    def labels(self) -> dict[str, ColumnLabels]:
        return read_labels(self.keys.get("labels"))

    def column(self, name: str) -> str:
        return self._of(name).name or name

    def value(self, column: str, value: Label) -> str:
        return self._of(column).values.get(label_text(value), label_text(value))

    def group(self, label: Label) -> str:
        """A group's name, whether it is one value, an intersection or several pooled."""
        columns = as_names(self.settings.get("protected", self.keys.get("protected")))
        parts = label if isinstance(label, tuple) else (label,)
        if len(parts) != len(columns):
            return label_text(label)
        return " / ".join(
            " + ".join(self._group_value(column, member) for member in str(part).split(" + "))
            for column, part in zip(columns, parts, strict=True)
        )

    def yes(self, column: str) -> str:
        """What completes "the share ..." for the people who have a yes in this column."""
        name, threshold = self.column(column), self._threshold(column)
        if self._of(column).yes:
            return self._of(column).yes
        if threshold is not None:
            return f"with {name} of {threshold:.10g} or more"
        positives = self._positives(column)
        if positives is None:
            return f"with {name} counted as yes"
        if {label_text(each).lower() for each in positives} <= _YES:
            return name if _is_participle(name) else f"with {name} = yes"
        values = [self.value(column, each) for each in positives]
        return joined(values, "or") if all(map(_is_participle, values)) else f"with {name} = {joined(values, 'or')}"

    def no(self, column: str) -> str:
        yes = self.yes(column)
        if self._of(column).no:
            return self._of(column).no
        if yes.endswith(" = yes"):
            return yes.removesuffix("yes") + "no"
        return yes.replace("with", "without", 1) if yes.startswith("with ") else f"not {yes}"

    def say(self, text: str) -> str:
        """Any sentence, heading or label of the result."""
        if text in self._group_names:
            return self._group_names[text]
        if text in self.labels:
            return self.column(text)
        pattern, replacements = self._rules

        def replace(found: re.Match[str]) -> str:
            new = replacements[int(str(found.lastgroup)[1:])]
            if new is None:
                return found[0]
            starts_sentence = text[: found.start()][-2:] in ("", ". ") and (found[0][0].isupper() or text[-1] == ".")
            return new[0].upper() + new[1:] if starts_sentence else new

        return pattern.sub(replace, text)

    def _of(self, column: str) -> ColumnLabels:
        return self.labels.get(column, ColumnLabels())

    def _group_value(self, column: str, value: str) -> str:
        if value not in self._of(column).values and value.lower() in _CODES:
            return f"{self.column(column)} = {value}"
        return self.value(column, value)

    def _threshold(self, column: str) -> float | None:
        """A result's threshold is that of its own audited column."""
        threshold = self.settings.get("threshold")
        return float(threshold) if column == audited_column(self.settings) and isinstance(threshold, Real) else None

    def _positives(self, column: str) -> list[Label] | None:
        """The values that count as yes. None if the spec's `positive` may or may not be meant for this column."""
        if column in self.positives:
            return list(self.positives[column])
        positive = self.keys.get("positive")
        if isinstance(positive, Mapping):
            positive = positive.get(column)
        elif positive is not None and {self.keys.get("prediction"), self.keys.get("outcome")} - {None, column}:
            return None
        if positive is None:
            return [True]
        return list(positive) if isinstance(positive, list | tuple) else [positive]

    @cached_property
    def _group_names(self) -> dict[str, str]:
        named = {label_text(group): self.group(group) for group in self.groups if group is not None}
        return {text: name for text, name in named.items() if name != text}

    def _phrases(self) -> dict[str, str]:
        """The package's own terms for decisions and outcomes, each with what it means here."""
        phrases = dict.fromkeys(["rate of positive decisions", "selection rate"], "share given a yes")
        if (reference := self.settings.get("reference")) is not None:
            phrases["focal minus reference group"] = f"gap against {self.group(reference)}"
        audited, outcome = audited_column(self.settings), self.settings.get("outcome")
        for column in filter(None, [audited, outcome]):
            quantity = quantity_of(column, rate=True, threshold=self._threshold(column))
            phrases[quantity.removeprefix("the ")] = f"share {self.yes(column)}"
            if positives := self._positives(column):
                phrases[f"share with {column} {joined(map(label_text, positives), 'or')}"] = f"share {self.yes(column)}"
        # An analysis of several models names only the outcome, whose yes is not theirs.
        if audited is None or audited not in (self.settings.get("prediction"), self.settings.get("column")):
            return phrases
        yes, no = self.yes(audited), self.no(audited)
        favoured = f"the favourable decision ({yes if self.settings.get('favourable', True) else no})"
        meanings = {"selection_rate": f"share {yes}"}
        phrases |= {
            "selection rate": f"share {yes}",
            "positive decisions, in percent": f"share {yes}, in percent",
            "gets the favourable decision": f"gets {favoured}",
        }
        # A label may be a plural, which "gets" would not fit.
        for text, name in self._group_names.items():
            phrases[f"{text} gets the favourable decision"] = f"{favoured} goes to {name}"
        if outcome is not None and outcome != audited:
            happened, did_not = self.yes(outcome), self.no(outcome)
            meanings |= {
                "base_rate": f"share {happened}",
                "tpr": f"share {yes} among those {happened}",
                "fpr": f"share {yes} among those {did_not}",
                "fnr": f"share {no} among those {happened}",
                "tnr": f"share {no} among those {did_not}",
                "ppv": f"share {happened} among those {yes}",
                "npv": f"share {did_not} among those {no}",
            }
            phrases |= {"positive predictive value": meanings["ppv"], "negative predictive value": meanings["npv"]}
        phrases |= {TERMS[term].words.removeprefix("the "): meaning for term, meaning in meanings.items()}
        return {f"{rate} gap": f"gap in the {meaning}" for rate, meaning in phrases.items()} | phrases

    @cached_property
    def _rules(self) -> tuple[re.Pattern[str], list[str | None]]:
        """One pattern for all that is reworded, and the replacement for each of its alternatives."""
        rules: list[tuple[str, str, str | None]] = []  # the text, where it counts, and what it becomes
        for phrase, meaning in self._phrases().items():
            rules += [(each, "{0}", meaning) for each in (phrase, phrase[0].upper() + phrase[1:])]
        for name, each in declared().items():
            if "_" in name:
                rules.append((name, "{0}", f"the analysis “{each.question}”"))
        for key in {key for each in declared().values() for key in each.keywords}:
            rules.append((f"{key}=", r"(?<= ){0}(?=[ .,]|$)", f"the setting “{key}”"))
        for column, own in self.labels.items():
            if own.name:
                rules.append((column, _AS_COLUMN if _OWN_WORDS.fullmatch(column) else "{0}", own.name))
                rules.append((f"'{column}'", "{0}", f"“{own.name}”"))
            for value, text in own.values.items():
                rules += [
                    (f"{column}{link}{value}", "{0}", f"{self.column(column)}{link}{text}") for link in (" is ", ": ")
                ]
        # A group that keeps its name is listed too, since that name may hold a column's or another group's.
        listed = {label_text(group) for group in self.groups if group is not None} if self.labels else self._group_names
        for text in listed:
            is_plain = len(text) <= 3 or text.lower() in _CODES or (text.islower() and " " not in text)
            rules.append((text, _AS_GROUP if is_plain else "{0}", self._group_names.get(text)))
        for text, name in self._group_names.items():
            rules += [(f"the {text} {noun}", "{0}", name) for noun in ("group", "people")]
            rules.append(
                (f"On this measure the {text} group is worse off", "{0}", f"This measure counts against {name}")
            )
        rules.sort(key=lambda rule: (-len(rule[0]), rule[0]))
        places = [place.format(rf"(?<![\w-]){re.escape(text)}(?![\w-])") for text, place, _ in rules]
        choices = [f"(?P<r{index}>{place})" for index, place in enumerate(places)]
        return re.compile("|".join(choices)), [new for _, _, new in rules]


def audited_column(settings: Mapping[str, Any]) -> str | None:
    """The column in which a result measures its gaps."""
    names = (settings.get(key) for key in ("column", "prediction", "outcome"))
    return next((name for name in names if isinstance(name, str)), None)


def _is_participle(word: str) -> bool:
    """Whether it can follow "the share" by itself, as "approved" can."""
    return word.isalpha() and word.lower().endswith("ed")
