"""The terms of a decomposition, each a difference between two assignments."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from causalfair.arrays import Label
from causalfair.effects.engine import Engine, Mean
from causalfair.effects.identification import Assignment, Identification
from causalfair.errors import NotIdentifiedError
from causalfair.inference import Estimate, Linearised
from causalfair.wording import label_text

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
class Decomposition:
    """One focal group's terms."""

    engine: Engine
    found: Identification
    label: Label
    reference: Label
    is_rate: bool

    def estimates(self, terms: Mapping[str, Contrast]) -> list[Estimate]:
        engine, table = self.engine, self.engine.table
        base = table.mean(engine.outcome, ~engine.focal)
        sizes = [table.effective_size(side) for side in (engine.focal, ~engine.focal)]
        observed = table.mean(engine.outcome, engine.focal) - base
        rows = [self._row("observed_gap", observed, sizes), *self._percent("observed_gap", observed, base, sizes, 0)]
        for position, (term, contrast) in enumerate(terms.items()):
            engine.keep_only(self._assignments(list(terms.values())[position:]))
            reason = self.why_undefined(contrast)
            if reason and term in OTHER_VERSION and not self.why_undefined(terms[OTHER_VERSION[term]]):
                reason += f"; the data do support {OTHER_VERSION[term]}"
            if reason:
                rows += [
                    Estimate.undefined(name, self.label, reason) for name in [term, *["spurious"] * (term == "total")]
                ]
                continue
            means = [] if contrast[0] == contrast[1] else self.means(contrast)
            gap = means[0].statistic - means[1].statistic if means else observed * 0
            own, bias = [mean.effective_size for mean in means], sum(mean.bias for mean in means)
            overlap = {"effective_size": min(own), "extrapolated": max(mean.thin for mean in means)} if means else {}
            rows.append(self._row(term, gap, own, bias, overlap, "" if means else "the graph has no such path"))
            rows += self._percent(term, gap, base, own, bias)
            if term == "total":
                alike = bool(means) and not self.found.baseline
                rows.append(
                    self._row(
                        "spurious", (observed - gap) * (not alike), [] if alike else own or sizes, bias * (not alike)
                    )
                )
            del means, gap
        engine.keep_only(())
        return rows

    def _assignments(self, contrasts: Iterable[Contrast]) -> set[Assignment]:
        found = set()
        for children in set(chain.from_iterable(contrasts)):
            with suppress(NotIdentifiedError):
                found.add(self.found.assignment(children))
        return found

    def means(self, contrast: Contrast) -> list[Mean]:
        return [self.engine.mean(self.found.assignment(children)) for children in contrast]

    def why_undefined(self, contrast: Contrast) -> str:
        if contrast[0] == contrast[1]:
            return ""
        try:
            weakest = max(self.means(contrast), key=lambda mean: mean.unsupported)
        except NotIdentifiedError as error:
            return str(error).removesuffix(".")
        people = self.engine.table.people(self.engine.focal == weakest.lacks_focal)
        allowance = 0 if self.engine.exact else min(_UNSEEN_PEOPLE / max(people, 1), 0.15)
        if weakest.unsupported <= _MOST_UNSUPPORTED[self.engine.exact] + allowance:
            return ""
        lacking, other = (self.label, "focal") if weakest.lacks_focal else (self.reference, "reference")
        reason = f"{weakest.unsupported:.0%} of the people described have nobody like them among {label_text(lacking)}"
        alike = self.engine.outside(0, not weakest.lacks_focal) & (self.engine.focal == weakest.lacks_focal)
        shares = [self.engine.table.mean(rows).value for rows in (self.engine.outside(0, weakest.lacks_focal), alike)]
        helps = shares[0] > _MOST_UNSUPPORTED[self.engine.exact] >= shares[1] and self.engine.target != other
        return reason + (f"; the data do support target={other!r}" if helps else "")

    def _row(
        self,
        term: str,
        gap: Linearised,
        sizes: list[float],
        bias: float = 0.0,
        extra: Mapping[str, float] | None = None,
        note: str = "",
        unit: float = 1.0,
    ) -> Estimate:
        """Two further events' variance keeps a rare outcome's interval wide. One person shows no spread at all."""
        floor = unit * math.hypot(*(math.sqrt(2) / max(size, 1) for size in sizes)) * self.is_rate
        if not self.is_rate and min(sizes, default=2) < 1.5:
            floor = math.nan
        return self.engine.table.estimate(term, self.label, gap, floor, bias=bias * unit, extra=extra or {}, note=note)

    def _percent(self, term: str, gap: Linearised, base: Linearised, sizes: list[float], bias: float) -> list[Estimate]:
        """A numeric outcome's gap as a percentage of the reference group's mean."""
        if self.is_rate or term not in IN_PERCENT or not self.engine.outcome.min() >= 0 < base.value:
            return []
        return [self._row(f"{term}_percent", gap / base * 100, sizes, bias, unit=100 / base.value)]
