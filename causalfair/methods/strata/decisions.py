"""A decision's rates in each stratum, all at once, since a year's requisitions can number ten thousand."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from causalfair.core.arrays import FloatArray
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Rate, rate_gap
from causalfair.core.inference.confusion import TERMS, Confusion
from causalfair.core.inference.rates import Rates, gap_limits, null_error, rate_test
from causalfair.core.inference.tolerances import default_for_rates
from causalfair.core.results import TIDY_COLUMNS
from causalfair.inputs.tables import Groups, Table
from causalfair.methods.strata.each import Partition, Strata, joint_level
from causalfair.methods.strata.mantel_haenszel import pooled_decision
from causalfair.methods.strata.pooling import Pool, cochran_q
from causalfair.methods.strata.verdicts import Stratified, Wording, conclude

_JUDGED = "selection_rate"
_SMALLEST_SHARE = 0.02  # of a stratum's people, for the denominator of its impact ratios, as in the whole table
_NUMBERS = [*TIDY_COLUMNS[2:], "count", "standard_deviations", "shortfall"]


def stratify_decisions(
    findings: Findings,
    table: Table,
    groups: Groups,
    decision: FloatArray,
    outcome: FloatArray | None,
    by: str,
    tolerance: float | None,
    *,
    favourable: bool,
) -> Stratified:
    """The verdicts are on the rate of positive decisions. An outcome adds each stratum's other rates."""
    partition = Partition.of(table, groups, by)
    overall = Confusion(table, groups.codes, groups.labels, decision, outcome)
    tables = _StratumTables(table, groups, partition, decision, outcome, overall)
    strata = tables.strata(findings.alpha, tolerance, favourable)
    pooled = []
    for group in groups.focal:
        pooled += pooled_decision(Pool(table, groups, group, partition, decision), favourable=favourable)
        if table.weights is not None or table.clusters is not None:
            pooled.append(cochran_q(strata, f"{_JUDGED}_gap", groups.labels[group]))
    return conclude(
        findings,
        strata,
        pooled,
        [term for term in pooled if term.term == "pooled_gap"],
        tolerance=overall.tolerances(tolerance, [groups.reference, *groups.focal])[f"{_JUDGED}_gap"],
        wording=Wording(groups.reference_label, True, lambda _: (TERMS[_JUDGED].words, favourable)),
    )


@dataclass(frozen=True, eq=False)
class _Block:
    """One term. Its `numbers` have a row for each stratum, and a column for each of the `groups`."""

    term: str
    groups: list[int]
    numbers: dict[str, Any]
    lacks: list[str]  # for each group, why a value is undefined wherever it is


@dataclass(frozen=True, eq=False)
class _StratumTables:
    """Each group's confusion table in each stratum. Arrays have a row for each stratum."""

    table: Table
    groups: Groups
    partition: Partition
    decision: FloatArray
    outcome: FloatArray | None
    overall: Confusion

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.partition.labels), len(self.groups.labels)

    @cached_property
    def _confusion(self) -> Confusion:
        codes, (strata, groups) = self.groups.codes, self._shape
        keys = np.where(codes < 0, -1, self.partition.codes * groups + codes)
        return Confusion(self.table, keys, range(strata * groups), self.decision, self.outcome)

    def _total(self, by_kind: FloatArray, kinds: tuple[int, ...]) -> FloatArray:
        return np.asarray(by_kind[:, kinds].sum(axis=1).reshape(self._shape))

    def _rates(self, term: str) -> Rates:
        rates = self._confusion.rates(term)
        # Whether outcomes are missing selectively shows in the whole table, and seldom in one stratum.
        is_selective = [bool(self.overall.why_selective(term, group)) for group in range(self._shape[1])]
        return Rates(np.where(is_selective, np.nan, rates.value.reshape(self._shape)), rates.size.reshape(self._shape))

    def _sides(self, rates: Rates) -> tuple[Rates, Rates]:
        focal, reference = list(self.groups.focal), [self.groups.reference]
        return Rates(rates.value[:, focal], rates.size[:, focal]), Rates(
            rates.value[:, reference], rates.size[:, reference]
        )

    def _blocks(self, term: str, alpha: float) -> tuple[_Block, _Block]:
        """A rate, and its gaps."""
        rates, people = self._rates(term), self._total(self._confusion.people, TERMS[term].base)
        every, focal, reference = list(range(self._shape[1])), list(self.groups.focal), self.groups.reference
        selective = [self.overall.why_selective(term, group) for group in every]
        lack = f"a group has no {TERMS[term].lack} in this stratum"
        low, high = rates.interval(alpha)
        own = {"estimate": rates.value, "std_error": rates.std_error, "ci_low": low, "ci_high": high, "count": people}
        first, second = self._sides(rates)
        tests = rate_test(first, second)
        low, high = gap_limits(first, second, tests, alpha)
        gaps = {
            "estimate": first.value - second.value,
            "std_error": np.hypot(first.std_error, second.std_error),
            "ci_low": low,
            "ci_high": high,
            "p_value": tests,
            "count": np.minimum(people[:, focal], people[:, [reference]]),
        }
        return (
            _Block(term, every, own, [reason or lack for reason in selective]),
            _Block(f"{term}_gap", focal, gaps, [selective[group] or selective[reference] or lack for group in focal]),
        )

    def _impact_ratios(self, favourable: bool) -> _Block:
        """The observed ratios, as practice applies the four-fifths rule to one requisition."""
        people = self._total(self._confusion.people, TERMS[_JUDGED].base)
        totals, hits = (
            self._total(self._confusion.mass, kinds) for kinds in (TERMS[_JUDGED].base, TERMS[_JUDGED].hits)
        )
        favoured = hits if favourable else totals - hits
        is_large = (people >= _SMALLEST_SHARE * people.sum(axis=1, keepdims=True)) & (people > 0)
        best = np.argmax(np.where(is_large, favoured / totals, -1), axis=1, keepdims=True)
        best_favoured, best_total = (np.take_along_axis(each, best, axis=1) for each in (favoured, totals))
        # One division, so that a ratio of just four fifths is 0.8.
        ratios = favoured * best_total / (totals * best_favoured)
        ratios[(best_favoured[:, 0] == 0) | (np.count_nonzero(people, axis=1) < 2)] = np.nan
        lacks = ["a group has no decisions in this stratum, or no large one a favourable decision"] * self._shape[1]
        return _Block("impact_ratio", list(range(self._shape[1])), {"estimate": ratios, "count": people}, lacks)

    @cached_property
    def _possible_members(self) -> FloatArray:
        """Each group's mass, with a decision or without, plus that of the people of no known group."""
        strata, groups = self._shape
        keys = self.partition.codes * (groups + 1) + self.groups.codes + 1
        everyone = np.bincount(keys, self.table.mass, strata * (groups + 1)).reshape(strata, -1)
        return np.asarray(everyone[:, 1:] + everyone[:, :1], dtype=float)

    def _leeway(self, focal: Rates, reference: Rates) -> FloatArray:
        """How far each gap could be moved by blank decisions, and by the people of no known group."""
        unseen = 1 - self._total(self._confusion.mass, TERMS[_JUDGED].base) / self._possible_members
        own, other = unseen[:, self.groups.focal], unseen[:, [self.groups.reference]]
        upwards = own * (1 - focal.value) + other * reference.value
        downwards = own * focal.value + other * (1 - reference.value)
        return np.asarray(np.maximum(upwards, downwards))

    def strata(self, alpha: float, tolerance: float | None, favourable: bool) -> Strata:
        focal_groups, reference_group = list(self.groups.focal), [self.groups.reference]
        # A group that is absent from a stratum has NaN for every figure.
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = [_JUDGED] if self.outcome is None else list(TERMS)
            blocks = [
                *(block for term in terms for block in self._blocks(term, alpha)),
                self._impact_ratios(favourable),
            ]
            focal, reference = self._sides(self._rates(_JUDGED))
            gaps = blocks[1].numbers
            totals, hits = (
                self._total(self._confusion.mass, kinds) for kinds in (TERMS[_JUDGED].base, TERMS[_JUDGED].hits)
            )
            pooled = (hits[:, focal_groups] + hits[:, reference_group]) / (
                totals[:, focal_groups] + totals[:, reference_group]
            )
            people = blocks[0].numbers["count"][:, focal_groups]
            surplus = np.where(gaps["count"] > 0, people * (focal.value - pooled), np.nan)
            gaps["shortfall"] = -surplus if favourable else surplus
            gaps["standard_deviations"] = gaps["estimate"] / null_error(focal, reference)
            is_defined = ~np.isnan(gaps["estimate"])
            level = joint_level(alpha, int(is_defined.sum()))
            low, high = gap_limits(focal, reference, gaps["p_value"], level)
            judged = {
                "value": gaps["estimate"],
                "low": low,
                "high": high,
                "leeway": self._leeway(focal, reference),
                "tolerance": default_for_rates(pooled)
                if tolerance is None
                else np.full(pooled.shape, float(tolerance)),
                "is_judged": is_defined,
                "may_hold_focal": self._possible_members[:, focal_groups] > 0,
            }
        width, start = sum(len(block.groups) for block in blocks), len(blocks[0].groups)
        rows = width * np.arange(self._shape[0])[:, None] + start + np.arange(len(focal_groups))

        def estimate(row: int) -> Estimate:
            stratum, place = divmod(row - start, width)
            own = Rate(focal.value[stratum, place], focal.size[stratum, place])
            other = Rate(reference.value[stratum, 0], reference.size[stratum, 0])
            gap = rate_gap(f"{_JUDGED}_gap", self.groups.labels[focal_groups[place]], own, other)
            gap = replace(gap, std_error=float(null_error(own, other)))
            return gap.with_leeway(float(judged["leeway"][stratum, place]), "the rows with a blank")

        judged_gaps = pd.DataFrame({name: values.ravel() for name, values in judged.items()}, index=rows.ravel())
        return Strata(self.partition.by, self._tidy(blocks), judged_gaps, level, estimate)

    def _tidy(self, blocks: list[_Block]) -> pd.DataFrame:
        strata = self._shape[0]
        numbers = {
            name: np.hstack(
                [own.numbers.get(name, np.full((strata, len(own.groups)), np.nan)) for own in blocks]
            ).ravel()
            for name in _NUMBERS
        }
        terms = pd.Series([block.term for block in blocks for _ in block.groups])
        labels = pd.Series([self.groups.labels[group] for block in blocks for group in block.groups], dtype=object)
        notes = pd.Series([*(lack for block in blocks for lack in block.lacks), ""])
        stratum, place = np.divmod(np.arange(strata * len(terms)), len(terms))
        columns = {
            "stratum": pd.Series(list(self.partition.labels), dtype=object).take(stratum),
            "term": terms.take(place),
            "group": labels.take(place),
        }
        return pd.DataFrame(
            {
                **{name: column.reset_index(drop=True) for name, column in columns.items()},
                **numbers,
                "count": numbers["count"].astype(int),
                "note": notes.take(np.where(np.isnan(numbers["estimate"]), place, -1)).reset_index(drop=True),
            },
            copy=False,
        )
