"""What a repair achieved and what it cost, on people whom no model learnt from."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalfair.core.arrays import BoolArray, FloatArray
from causalfair.core.inference import Estimate, Linearised, Rate, Unit, Verdict, rate_estimate
from causalfair.core.inference.confusion import CRITERIA
from causalfair.core.results import TIDY_COLUMNS, Result, Rows, tabulate
from causalfair.core.wording import amount, joined, label_text, number, plain_term, span
from causalfair.inputs.tables import Table
from causalfair.methods.learning import find_rule
from causalfair.workflows.repair.cohort import Cohort
from causalfair.workflows.repair.criteria import Criterion
from causalfair.workflows.repair.tuning import FEWEST_HELD_OUT, Trial

_LITTLE_SKILL = 0.1  # of what the unrepaired model gained over one answer for everyone
_TERMS: dict[str, tuple[str, ...]] = {"four_fifths": ("impact_ratio",), "mean_parity": ("mean_gap",)}
_TERMS |= {name: tuple(f"{rate}_gap" for rate in rates) for name, rates in CRITERIA.items()}
_OTHERS = "Other criteria"
_BLIND = "The model never reads the group, so the repair leans on whatever in its inputs stands in for it."
_AWARE = "The model treats people by their group, which the law often forbids."
_NEW_PEOPLE = (
    "New people are like the held-out ones. The repair's strength was set on these, but no model learnt from them."
)
_PREFIT = "The estimator was fitted on other rows than these. If it saw them, nothing here holds for new people."


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Certificate(Result):
    """The verdict on a repaired model, with its gaps and its accuracy before and after.

    A term that ends in `_before` is the unrepaired model's. `better_off` and `worse_off` are the shares of each group
    whose answer changed for the better or the worse. `details` sets the other criteria side by side.
    """

    @property
    def verdict(self) -> Verdict:
        """On the criterion that the model was to meet."""
        return next(iter(self.verdicts.values()))

    def headline(self) -> pd.DataFrame:
        """The gaps and the accuracy."""
        return self._table[~self._table["term"].isin(["better_off", "worse_off"])].reset_index(drop=True)


def quality(table: Table, outcome: FloatArray, predictions: FloatArray, *, are_decisions: bool) -> Linearised:
    """The accuracy, or the root mean squared error."""
    if are_decisions:
        return table.mean(predictions == outcome)
    squared = table.mean(np.square(predictions - outcome))
    root = math.sqrt(squared.value)
    return Linearised(root, squared.influence / (2 * root or 1))


def uncertified(criterion: Criterion, people: int) -> Certificate:
    """For a table in which not even one gap can be measured."""
    reason = (
        f"The table is too small to repair or certify: under {FEWEST_HELD_OUT} people on one side of every gap could "
        "be held out. The model is the estimator as it stands, fitted to every row."
    )
    return Certificate(
        analysis="certificate",
        title="Certificate of the repair",
        _table=tabulate([], criterion.roles["alpha"]),
        verdicts={criterion.name: Verdict.INCONCLUSIVE},
        reasons={criterion.name: reason},
        rows=Rows(0, {"learnt from": people}),
        settings={"criterion": criterion.name},
    )


@dataclass(frozen=True, eq=False)
class Evidence:
    """`before` holds the estimator's own answers, and `untuned` the groups that had too few people to repair for.

    `halves` parts the held-out people, so that a segment can be found on some and measured on the others. A `doubt`
    says why they may not stand for new people, and withholds the verdict.
    """

    criterion: Criterion
    held: Cohort
    halves: BoolArray
    before: FloatArray
    audit_before: Result
    chosen: Trial
    terms: Sequence[str]
    untuned: Sequence[int]
    learnt_from: int
    is_aware: bool
    is_prefit: bool
    doubt: str | None

    def certificate(self) -> Certificate:
        criterion, audit = self.criterion, self.chosen.audit
        name, alpha = criterion.name, criterion.roles["alpha"]
        verdict, reason = self._verdict()
        gaps, earlier = (_rows(each, self.terms) for each in (audit, self.audit_before))
        qualities, changes = list(self._qualities()), list(self._changes())
        segment, about_segment = self._worst_segment()
        others, worsened = self._other_criteria()
        by_group = audit.group_verdicts[criterion.verdict]
        own = [*qualities, *changes, *segment]
        units = {term: audit.units[term] for term in self.terms if term in audit.units}
        return Certificate(
            analysis="certificate",
            title="Certificate of the repair",
            _table=pd.concat(
                [gaps, earlier.assign(term=earlier["term"] + "_before"), tabulate(own, alpha)], ignore_index=True
            ),
            units={**units, **{f"{term}_before": unit for term, unit in units.items()}}
            | {each.term: each.unit for each in own},
            verdicts={name: verdict},
            reasons={name: reason},
            group_verdicts={name: dict.fromkeys(by_group, verdict) if self.doubt else by_group},
            remarks=(self._cost(qualities), *self._movers(changes), *worsened, *about_segment),
            assumptions=(
                _AWARE if self.is_aware else _BLIND,
                _NEW_PEOPLE,
                *([_PREFIT] if self.is_prefit else []),
                *(audit.assumptions if criterion.is_estimated else ()),
            ),
            rows=Rows(audit.rows.used, {**audit.rows.excluded, "learnt from": self.learnt_from}),
            notes=(*self.held.notes, *audit.notes),
            details={_OTHERS: others},
            settings={
                "criterion": name,
                **{key: audit.settings[key] for key in ("protected", "reference", "alpha", "tolerance")},
            },
        )

    @property
    def has_lost_its_skill(self) -> bool:
        """Whether the repaired model is hardly better than one answer for everyone, although the estimator was."""
        outcome, shares = self.held.outcome, self.held.shares
        constant = shares @ outcome > 0.5 if self.criterion.are_decisions else shares @ outcome
        flat, before, after = (
            shares @ np.square(each - outcome) for each in (constant, self.before, self.chosen.predictions)
        )
        return bool(before < flat and flat - after < _LITTLE_SKILL * (flat - before))

    def _verdict(self) -> tuple[Verdict, str]:
        if self.doubt:
            return Verdict.INCONCLUSIVE, self.doubt
        verdict, aim = self.chosen.verdict, self.chosen.aim
        sentences = [self.chosen.audit.reasons[self.criterion.verdict]]
        if self.untuned:
            groups = joined(label_text(self.held.groups.labels[group]) for group in self.untuned)
            sentences.append(f"Too few people were held out to repair every gap of {groups}.")
            verdict = Verdict.INCONCLUSIVE if verdict == Verdict.NOT_ESTIMABLE else verdict
        if verdict == Verdict.INCONCLUSIVE and aim.shortage > 1:
            sentences.append(
                "The table is too small to certify at this tolerance, so the repair aimed at no gap. Pass more rows"
                + ("." if self.criterion.name == "four_fifths" else ", or a wider tolerance=.")
            )
        elif verdict == Verdict.VIOLATED and not self.untuned:
            sentences.append("No repair was found that meets the criterion with these inputs.")
        if self.has_lost_its_skill:
            sentences.append(
                "With these inputs the criterion cannot be met usefully: the repaired model is hardly more accurate "
                "than one answer for everyone."
            )
        return verdict, " ".join(sentences)

    def _qualities(self) -> Iterator[Estimate]:
        table, are_decisions = self.held.table, self.criterion.are_decisions
        after, before = (
            quality(table, self.held.outcome, each, are_decisions=are_decisions)
            for each in (self.chosen.predictions, self.before)
        )
        name, unit = ("accuracy", Unit.SHARE) if are_decisions else ("rmse", Unit.OWN)
        yield table.estimate(name, None, after, unit=unit, test=math.nan)
        yield table.estimate(f"{name}_before", None, before, unit=unit, test=math.nan)
        yield table.estimate(f"{name}_change", None, after - before, unit=Unit.of_gap(are_decisions))

    def _cost(self, qualities: Sequence[Estimate]) -> str:
        after, before, change = qualities
        reach = span(*change.interval(self.criterion.roles["alpha"]), rate=self.criterion.are_decisions)
        if self.criterion.are_decisions:
            return f"Accuracy goes from {before.value:.1%} to {after.value:.1%} (plausible change {reach})."
        return f"The error goes from {number(before.value)} to {number(after.value)} (plausible change {reach})."

    @property
    def _gains(self) -> FloatArray:
        return (self.chosen.predictions - self.before) * (1 if self.criterion.roles["favourable"] else -1)

    def _changes(self) -> Iterator[Estimate]:
        table, groups = self.held.table, self.held.groups
        for group, label in enumerate(groups.labels):
            if (members := groups.codes == group).any():
                for term, moved in (("better_off", self._gains > 0), ("worse_off", self._gains < 0)):
                    rate = Rate(min(table.mean(moved, members).value, 1.0), table.effective_size(members))
                    yield rate_estimate(term, label, rate, unit=Unit.SHARE)

    def _movers(self, changes: Sequence[Estimate]) -> Iterator[str]:
        """The groups that gain most and lose most, among those large enough to tell."""
        groups = self.held.groups
        large = [groups.labels[group] for group in np.flatnonzero(np.bincount(groups.codes + 1)[1:] >= FEWEST_HELD_OUT)]
        pairs = [pair for pair in zip(changes[::2], changes[1::2], strict=True) if pair[0].group in large]
        pairs.sort(key=lambda pair: pair[1].value - pair[0].value)
        for better, worse in [*pairs[:1], *pairs[1:][-1:]] if self._gains.any() else ():
            yield f"Of {label_text(better.group)}, {better.value:.1%} fare better and {worse.value:.1%} worse."

    def _worst_segment(self) -> tuple[list[Estimate], list[str]]:
        """Who loses most by the repair, which a mean over a group can hide."""
        table, is_rate = self.held.table, self.criterion.are_decisions
        names = list(dict.fromkeys([*self.held.groups.columns, *self.criterion.inputs]))
        rule = find_rule(table, names, -self._gains, self.halves, baseline=max(-table.average(self._gains), 0))
        members = rule.mask(table) & ~self.halves
        if not rule.conditions or table.people(members) < FEWEST_HELD_OUT:
            return [], []
        change = table.mean(self.chosen.predictions - self.before, members)
        estimate = table.estimate("segment_change", None, change, unit=Unit.of_gap(is_rate), note=str(rule))
        if not (estimate.p_value < self.criterion.roles["alpha"] and table.mean(self._gains, members).value < 0):
            return [estimate], []
        what = "the rate of positive decisions" if is_rate else "the mean prediction"
        way = "falls" if estimate.value < 0 else "rises"
        return [estimate], [
            f"The repair costs most where {rule}: {what} {way} by {amount(estimate.value, rate=is_rate)}."
        ]

    def _other_criteria(self) -> tuple[pd.DataFrame, list[str]]:
        """Each criterion's largest gap, or least ratio, before and after."""
        before, after = (self.criterion.overview(self.held, each) for each in (self.before, self.chosen.predictions))
        rows, worsened = [], []
        for name in (name for name in _TERMS if name in after.verdicts):
            figures = [_rows(each, _TERMS[name])["estimate"] for each in (before, after)]
            old, new = (own.min() if name == "four_fifths" else own.abs().max() for own in figures)
            is_wider = new < old if name == "four_fifths" else new > old
            verdicts = before.verdicts[name], after.verdicts[name]
            is_worse = bool(is_wider and (verdicts[1].rank < verdicts[0].rank or verdicts[1] == Verdict.VIOLATED))
            rows.append((name, old, new, *verdicts, is_worse))
            if is_worse:
                worsened.append(f"{plain_term(name)} (from {number(old)} to {number(new)})")
        columns = ["criterion", "before", "after", "verdict_before", "verdict_after", "got_worse"]
        remarks = [f"The repair makes other criteria worse: {joined(worsened)}."] if worsened else []
        return pd.DataFrame(rows, columns=columns), remarks


def _rows(audit: Result, terms: Sequence[str]) -> pd.DataFrame:
    table = audit.tidy()
    return table.loc[table["term"].isin(terms), [*TIDY_COLUMNS, "note"]]
