"""The terms of a decomposition, each a difference between two assignments."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from causalfair.analyses.effects.ratios import assumed_ratios, no_ratios, ratios
from causalfair.core.errors import NotIdentifiedError
from causalfair.core.inference import Estimate, Linearised, Unit
from causalfair.core.inference.means import group_means, with_ratio
from causalfair.core.protocols import Label
from causalfair.core.wording import label_text
from causalfair.methods.paths.engine import Engine, Mean
from causalfair.methods.paths.identification import Assignment, Identification
from causalfair.methods.paths.interventional import InterventionalMeans

type Contrast = tuple[frozenset[str], frozenset[str]]
"""The children whose edges carry the focal group, in the first mean and in the one subtracted."""

OTHER_VERSION = {"direct": "direct_at_focal", "indirect": "indirect_at_reference", "unfair": "unfair_at_focal"}
OTHER_VERSION |= {other: term for term, other in OTHER_VERSION.items()}
LABELLED = ("unfair", "fair", "unfair_at_focal")
MEANS = ("mean_focal", "mean_reference")
AMONG_SELECTED = "_among_selected"  # ends the name of a term that describes only people in the data
# The terms that are also given as ratios or percents. Listed in full, since a mediator's own name may end as those do.
GAPS = {gap + whom for gap in ("observed_gap", "total", "fair", *OTHER_VERSION) for whom in ("", AMONG_SELECTED)}
IN_PERCENT = ("observed_gap", "total", "direct", "indirect", "unfair")
# The share of the people described who may have nobody like them in a group. A model can reach a little past its rows,
# but an empty cell says nothing.
_MOST_UNSUPPORTED_IN_CELLS = 0.01
_MOST_UNSUPPORTED_BY_MODELS = 0.05
_UNSEEN_PEOPLE = 6  # a small group's range misses about this many people's share of its own population
_MOST_SMALL_GROUP_ALLOWANCE = 0.15  # so that even a tiny group must cover four fifths of the people described


def contrasts(found: Identification, unfair: frozenset[str] | None, by_mediator: bool) -> dict[str, Contrast]:
    """Each term's two means. `unfair` holds the children whose paths are unfair, if paths are labelled."""
    every = frozenset(found.children)
    none = frozenset[str]()
    direct = every & {found.outcome}
    terms = {
        "total": (every, none),
        "direct": (direct, none),
        "indirect": (every, direct),
        "direct_at_focal": (every, every - direct),
        "indirect_at_reference": (every - direct, none),
    }
    if unfair is not None:
        terms |= {"unfair": (unfair, none), "fair": (every, unfair), "unfair_at_focal": (every, every - unfair)}
    for position, child in enumerate(found.children):
        if by_mediator and child != found.outcome:
            terms[f"via_{child}"] = frozenset(found.children[position:]), frozenset(found.children[position + 1 :])
    return terms


def as_mean(level: Estimate, term: str, *, is_rate: bool) -> Estimate:
    """The row of a mean, for which a test against zero would say nothing."""
    if is_rate:
        return replace(level, term=term, test=math.nan, bounds=(0, 1), unit=Unit.SHARE)
    return replace(level, term=term, test=math.nan)


@dataclass(frozen=True, eq=False)
class _Gap:
    """A statistic, with the error that its influence values cannot show and a bound on its bias."""

    statistic: Linearised
    floor: float = 0.0
    bias: float = 0.0
    extra: Mapping[str, float] = field(default_factory=dict)
    note: str = ""


@dataclass(frozen=True, eq=False)
class Decomposition:
    """One focal group's terms. `assignment` says what each node sees, when some children's edges carry the focal group.

    The means are the engine's, unless they are `drawn`.
    """

    engine: Engine
    found: Identification
    assignment: Callable[[Collection[str]], Assignment]
    label: Label
    reference: Label
    is_rate: bool
    drawn: InterventionalMeans | None = None

    @property
    def _means(self) -> Engine | InterventionalMeans:
        return self.drawn or self.engine

    def estimates(self, terms: Mapping[str, Contrast]) -> list[Estimate]:
        """The observed gap and these terms. With `total` come `spurious` and the two means."""
        engine, table = self.engine, self.engine.table
        sides = group_means(table, engine.outcome, engine.focal, ~engine.focal, is_rate=self.is_rate)
        (own, own_floor), (base, base_floor) = sides
        observed = _Gap(own - base, math.hypot(own_floor, base_floor))
        rows = self._rows("observed_gap", observed, base, [table.estimate("", self.label, *side) for side in sides])
        del own, sides  # statistics are as long as the table, so each is deleted once used
        return rows + self._term_rows(terms, base, observed)

    def term_rows(self, terms: Mapping[str, Contrast]) -> list[Estimate]:
        """These terms alone."""
        return self._term_rows(terms, self.engine.table.mean(self.engine.outcome, ~self.engine.focal), None)

    def _term_rows(self, terms: Mapping[str, Contrast], base: Linearised, observed: _Gap | None) -> list[Estimate]:
        """`base` is the reference group's mean."""
        rows: list[Estimate] = []
        means: dict[frozenset[str], Estimate] = {}
        for position, (term, contrast) in enumerate(terms.items()):
            self._means.keep_only(self._assignments(list(terms.values())[position:]))
            if reason := self.why_term_undefined(term, terms):
                rows += self._undefined(term, reason)
                continue
            if contrast[0] == contrast[1]:
                gap = _Gap(base * 0, note="assumed: the graph has no such path")
                rows += self._rows(term, gap, base)
            else:
                first, second = (self._means.mean(self.assignment(children)) for children in contrast)
                gap = self._difference(first, second)
                if term == "total" or self._has_ratios(term):
                    pairs = zip(contrast, (first, second), strict=True)
                    means |= {children: self._level(mean) for children, mean in pairs if children not in means}
                    rows += self._rows(term, gap, base, [means[children] for children in contrast])
                else:
                    values = [Estimate.exact("", self.label, mean.statistic.value) for mean in (first, second)]
                    rows += self._rows(term, gap, base, values)
                del first, second
            if term == "total" and observed is not None:
                # With nothing to adjust for, the total effect is the observed gap itself.
                is_zero = contrast[0] != contrast[1] and not self.found.baseline
                rest = _Gap(observed.statistic - gap.statistic, gap.floor or observed.floor, gap.bias)
                rows += self._rows("spurious", _Gap(rest.statistic * 0) if is_zero else rest, base)
                del rest
                levels = [means.get(children) or self._unaffected_mean() for children in contrast]
                rows += [as_mean(level, name, is_rate=self.is_rate) for name, level in zip(MEANS, levels, strict=True)]
            del gap
        self._means.keep_only(())
        return rows

    def _undefined(self, term: str, reason: str) -> list[Estimate]:
        names = [term, "spurious", *MEANS] if term == "total" else [term]
        rows = [Estimate.undefined(name, self.label, reason) for name in names]
        return rows + no_ratios(rows[0], reason) if self._has_ratios(term) else rows

    def _has_ratios(self, term: str) -> bool:
        """Neither `spurious` nor a mediator's share is a contrast that has a meaning of its own."""
        return self.is_rate and term != "spurious" and not term.startswith("via_")

    def _difference(self, first: Mean, second: Mean) -> _Gap:
        sizes = [first.effective_size, second.effective_size]
        floor = self._means.unseen_error(first, second, is_rate=self.is_rate)
        overlap = {"effective_size": min(sizes), "extrapolated": max(first.thin, second.thin)}
        bias = first.bias + second.bias + self.engine.unrecorded_bias(max(first.past, second.past))
        return _Gap(first.statistic - second.statistic, floor, bias, overlap)

    def _level(self, mean: Mean) -> Estimate:
        """One mean by itself."""
        nothing = replace(mean, weights=np.zeros(1, dtype=np.float32), draw_noise=0.0)
        floor = self._means.unseen_error(mean, nothing, is_rate=self.is_rate)
        return self.engine.table.estimate("", self.label, mean.statistic, floor, bias=mean.bias)

    def _unaffected_mean(self) -> Estimate:
        """Where the graph has no path, the people described would have their own outcomes in either group."""
        engine = self.engine
        [(mean, floor)] = group_means(engine.table, engine.outcome, engine.described() > 0, is_rate=self.is_rate)
        return engine.table.estimate("", self.label, mean, floor, note="assumed: the graph has no such path")

    def _assignments(self, contrasts: Iterable[Contrast]) -> set[Assignment]:
        found = set()
        for children in set(chain.from_iterable(contrasts)):
            with suppress(NotIdentifiedError):
                found.add(self.assignment(children))
        return found

    def why_term_undefined(self, term: str, terms: Mapping[str, Contrast]) -> str:
        reason = self.why_undefined(terms[term])
        other = OTHER_VERSION.get(term, "")
        if reason and other in terms and not self.why_undefined(terms[other]):
            reason += f"; the data do support {other}"
        return reason

    def unsupported(self, contrast: Contrast) -> tuple[float, bool]:
        """The share of the people described who have nobody like them in a group, and whether it is the focal."""
        if contrast[0] == contrast[1]:
            return 0.0, False
        return max(self._means.unsupported(self.assignment(children)) for children in contrast)

    def unrecorded_bias(self, contrast: Contrast) -> float:
        """What blanks in the columns that a contrast holds equal may add to it."""
        if contrast[0] == contrast[1]:
            return 0.0
        engine = self.engine
        return engine.unrecorded_bias(max(engine.steps(self.assignment(children))[-1][0] for children in contrast))

    def most_unsupported(self, people: int) -> float:
        """The share that may have nobody like them in a group of this size."""
        if self._means.exact:
            return _MOST_UNSUPPORTED_IN_CELLS
        return _MOST_UNSUPPORTED_BY_MODELS + min(_UNSEEN_PEOPLE / max(people, 1), _MOST_SMALL_GROUP_ALLOWANCE)

    def why_undefined(self, contrast: Contrast) -> str:
        try:
            unsupported, lacks_focal = self.unsupported(contrast)
        except NotIdentifiedError as error:
            return str(error).removesuffix(".")
        if unsupported <= self.most_unsupported(self.engine.table.people(self.engine.focal == lacks_focal)):
            return ""
        lacking, other = (self.label, "focal") if lacks_focal else (self.reference, "reference")
        reason = f"{unsupported:.0%} of the people described have nobody like them among {label_text(lacking)}"
        if self.engine.target != other and self._overlaps_for_own_people(lacks_focal):
            reason += f"; the data do support target={other!r}"
        return reason

    def _overlaps_for_own_people(self, is_focal: bool) -> bool:
        """Whether a group's baseline is too narrow to stand for everyone, while the other group covers its people."""
        engine = self.engine
        most = _MOST_UNSUPPORTED_IN_CELLS if engine.exact else _MOST_UNSUPPORTED_BY_MODELS
        beyond_it = engine.table.mean(engine.outside(0, is_focal)).value
        uncovered = engine.table.mean(engine.outside(0, not is_focal) & (engine.focal == is_focal)).value
        return beyond_it > most >= uncovered

    def _rows(self, term: str, gap: _Gap, base: Linearised, means: Sequence[Estimate] = ()) -> list[Estimate]:
        """A term's row, with its ratios for a rate, and for a number the gap in percent of the reference mean."""
        table = self.engine.table
        fields: dict[str, Any] = {"extra": gap.extra, "note": gap.note, "people": table.people()}
        row = table.estimate(term, self.label, gap.statistic, gap.floor, bias=gap.bias, **fields)
        if self.is_rate:
            if means:
                row = with_ratio(row, means[0].value, means[1].value)
            if not self._has_ratios(term):
                return [row]
            return [row, *(ratios(row, *means) if means else assumed_ratios(row))]
        if term.removesuffix(AMONG_SELECTED) not in IN_PERCENT or not self.engine.outcome.min() >= 0 < base.value:
            return [row]
        unit = 100 / base.value
        percent = gap.statistic / base * 100
        return [
            row,
            table.estimate(
                f"{term}_percent", self.label, percent, gap.floor * unit, bias=gap.bias * unit, unit=Unit.PERCENT
            ),
        ]
