"""The terms of a decomposition, each a difference between two assignments."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from causalfair.core.errors import NotIdentifiedError
from causalfair.core.inference import Estimate, Linearised, Unit
from causalfair.core.inference.means import group_means, with_ratio
from causalfair.core.protocols import Label
from causalfair.core.wording import label_text
from causalfair.methods.paths.engine import Engine, Mean
from causalfair.methods.paths.identification import Assignment, Identification

Contrast = tuple[frozenset[str], frozenset[str]]
"""The children whose edges carry the focal group, in the first mean and in the one subtracted."""

OTHER_VERSION = {"direct": "direct_at_focal", "indirect": "indirect_at_reference", "unfair": "unfair_at_focal"}
OTHER_VERSION |= {other: term for term, other in OTHER_VERSION.items()}
IN_PERCENT = ("observed_gap", "total", "direct", "indirect", "unfair")
_MOST_UNSUPPORTED = {True: 0.01, False: 0.05}  # by cell arithmetic, and by models
_UNSEEN_PEOPLE = 6  # a small group's range misses about this many people's share of its own population


def contrasts(found: Identification, unfair: frozenset[str] | None, by_mediator: bool) -> dict[str, Contrast]:
    every, none = frozenset(found.children), frozenset[str]()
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
    for position, child in enumerate(found.children if by_mediator else ()):
        if child != found.outcome:
            terms[f"via_{child}"] = frozenset(found.children[position:]), frozenset(found.children[position + 1 :])
    return terms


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
    """One focal group's terms."""

    engine: Engine
    found: Identification
    label: Label
    reference: Label
    is_rate: bool

    def estimates(self, terms: Mapping[str, Contrast]) -> list[Estimate]:
        engine, table = self.engine, self.engine.table
        (own, own_floor), (base, base_floor) = group_means(
            table, engine.outcome, engine.focal, ~engine.focal, is_rate=self.is_rate
        )
        observed = _Gap(own - base, math.hypot(own_floor, base_floor))
        rows = self._rows("observed_gap", observed, base, (own.value, base.value))
        del own
        for position, (term, contrast) in enumerate(terms.items()):
            engine.keep_only(self._assignments(list(terms.values())[position:]))
            if reason := self.why_term_undefined(term, terms):
                names = [term, "spurious"] if term == "total" else [term]
                rows += [Estimate.undefined(name, self.label, reason) for name in names]
                continue
            if contrast[0] == contrast[1]:
                gap = _Gap(observed.statistic * 0, note="assumed: the graph has no such path")
                rows += self._rows(term, gap, base)
            else:
                first, second = (engine.mean(self.found.assignment(children)) for children in contrast)
                gap = self._difference(first, second)
                rows += self._rows(term, gap, base, (first.statistic.value, second.statistic.value))
                del first, second
            if term == "total":
                # With nothing to adjust for, the total effect is the observed gap itself.
                is_zero = contrast[0] != contrast[1] and not self.found.baseline
                rest = _Gap(observed.statistic - gap.statistic, gap.floor or observed.floor, gap.bias)
                rows += self._rows("spurious", _Gap(rest.statistic * 0) if is_zero else rest, base)
                del rest
            del gap
        engine.keep_only(())
        return rows

    def _difference(self, first: Mean, second: Mean) -> _Gap:
        sizes = [first.effective_size, second.effective_size]
        floor = self.engine.unseen_error(first, second, is_rate=self.is_rate)
        overlap = {"effective_size": min(sizes), "extrapolated": max(first.thin, second.thin)}
        return _Gap(first.statistic - second.statistic, floor, first.bias + second.bias, overlap)

    def _assignments(self, contrasts: Iterable[Contrast]) -> set[Assignment]:
        found = set()
        for children in set(chain.from_iterable(contrasts)):
            with suppress(NotIdentifiedError):
                found.add(self.found.assignment(children))
        return found

    def why_term_undefined(self, term: str, terms: Mapping[str, Contrast]) -> str:
        reason, other = self.why_undefined(terms[term]), OTHER_VERSION.get(term)
        if reason and other is not None and not self.why_undefined(terms[other]):
            reason += f"; the data do support {other}"
        return reason

    def unsupported(self, contrast: Contrast) -> tuple[float, bool]:
        """The share of the people described who have nobody like them in a group, and whether it is the focal."""
        if contrast[0] == contrast[1]:
            return 0.0, False
        return max(self.engine.unsupported(self.found.assignment(children)) for children in contrast)

    def most_unsupported(self, people: int) -> float:
        """The share that may have nobody like them in a group of this size."""
        allowance = 0 if self.engine.exact else min(_UNSEEN_PEOPLE / max(people, 1), 0.15)
        return _MOST_UNSUPPORTED[self.engine.exact] + allowance

    def why_undefined(self, contrast: Contrast) -> str:
        try:
            unsupported, lacks_focal = self.unsupported(contrast)
        except NotIdentifiedError as error:
            return str(error).removesuffix(".")
        if unsupported <= self.most_unsupported(self.engine.table.people(self.engine.focal == lacks_focal)):
            return ""
        lacking, other = (self.label, "focal") if lacks_focal else (self.reference, "reference")
        reason = f"{unsupported:.0%} of the people described have nobody like them among {label_text(lacking)}"
        alike = self.engine.outside(0, not lacks_focal) & (self.engine.focal == lacks_focal)
        shares = [self.engine.table.mean(rows).value for rows in (self.engine.outside(0, lacks_focal), alike)]
        helps = shares[0] > _MOST_UNSUPPORTED[self.engine.exact] >= shares[1] and self.engine.target != other
        return reason + (f"; the data do support target={other!r}" if helps else "")

    def _rows(self, term: str, gap: _Gap, base: Linearised, means: tuple[float, float] | None = None) -> list[Estimate]:
        """A term's row and, for a numeric outcome, the gap as a percentage of the reference group's mean."""
        table = self.engine.table
        fields: dict[str, Any] = {"extra": gap.extra, "note": gap.note, "people": table.people()}
        row = table.estimate(term, self.label, gap.statistic, gap.floor, bias=gap.bias, **fields)
        if self.is_rate:
            return [row if means is None else with_ratio(row, *means)]
        if term not in IN_PERCENT or not self.engine.outcome.min() >= 0 < base.value:
            return [row]
        unit, percent = 100 / base.value, gap.statistic / base * 100
        return [
            row,
            table.estimate(
                f"{term}_percent", self.label, percent, gap.floor * unit, bias=gap.bias * unit, unit=Unit.PERCENT
            ),
        ]
