"""Phelps's model: an employer who reads a noisy signal in the light of the applicant's group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.decisions.employer import (
    by_group,
    check_rows,
    group_labels,
    hiring_threshold,
    population_shares,
)
from causalfair.analyses.decisions.fair_rules import LINEAR_CRITERIA, VALUE_CRITERIA, Problem
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, check_choice, listing
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Sample, Verdict
from causalfair.core.inference.confusion import CRITERIA, TERMS, Confusion, favours
from causalfair.core.limits import MAX_GROUPS
from causalfair.core.protocols import Label, Names, Positive
from causalfair.core.randomness import Stream, generator
from causalfair.core.results import Result, estimate_fields
from causalfair.inputs.tables import TableOptions, binary, find_groups, load_table

_CRITERIA = CRITERIA | {"positive_predictive_parity": ("ppv",), "negative_predictive_parity": ("npv",)}


class Phelps:
    """Each group has a share of qualified people, its base rate, and takes a test that scores low, middle or high.

    With chance `precision` the test tells the truth (high if qualified, low if not), and else it says middle. The
    employer gains `benefit` from a qualified hire and `loss`, which is negative, from any other. A rule is a table
    of the chances of hiring, by group and signal.
    """

    def __init__(
        self, base_rates: Any, precision: Any, shares: Any = None, benefit: float = 1, loss: float = -1
    ) -> None:
        self.threshold, self.benefit, self.loss = hiring_threshold(benefit, loss), benefit, loss
        self.groups = group_labels("base_rates", base_rates)
        self.base_rates, self.shares = (
            by_group("base_rates", base_rates, self.groups),
            population_shares(shares, self.groups),
        )
        if np.isin(self.base_rates, (0, 1)).any():
            raise DataError(
                "Every group needs some qualified and some unqualified people: a base rate of 0 or 1 has none."
            )
        true = by_group("precision", precision, self.groups)
        self._read(
            ["low", "middle", "high"], np.array([0 * true, 1 - true, true]).T, np.array([true, 1 - true, 0 * true]).T
        )

    def _read(self, signals: list[Label], qualified: FloatArray, unqualified: FloatArray) -> None:
        self.signals = signals
        self._good, self._bad = qualified * self.base_rates[:, None], unqualified * (1 - self.base_rates[:, None])

    @classmethod
    def from_signals(cls, base_rates: Any, *, qualified: Any, unqualified: Any, **options: Any) -> Self:
        """Any test. `qualified` and `unqualified` give each group's chances of each signal, from lowest to highest.

        Each maps groups to lists, or is a DataFrame of groups by signals. `options` are `shares`, `benefit`, `loss`.
        """
        model = cls(base_rates, 0, **options)
        good, bad = (
            model._table(name, table) for name, table in (("qualified", qualified), ("unqualified", unqualified))
        )
        if list(good) != list(bad) or not np.allclose([good.sum(axis=1), bad.sum(axis=1)], 1):
            raise DataError(
                "qualified= and unqualified= need the same signals, with chances that add up to 1 in a group."
            )
        model._read(list(good), good.to_numpy(), bad.to_numpy())
        return model

    @classmethod
    def from_data(
        cls,
        data: Any,
        *,
        protected: Names,
        signal: str,
        outcome: str,
        positive: Positive = None,
        benefit: float = 1,
        loss: float = -1,
        **table_options: Unpack[TableOptions],
    ) -> Self:
        """The model whose chances are a table's shares, taken as exact. Everyone's outcome must be known."""
        table = load_table(data, [protected, signal, outcome], **table_options)
        groups, truth = find_groups(table, protected), binary(table, outcome, positive)
        codes, signals = table[signal].codes()
        if np.isnan(truth).any() or (groups.codes < 0).any():
            raise DataError(
                f"The model needs every row's group and {outcome!r}. Outcomes of the hired alone would bias it."
            )
        if len(signals) > MAX_GROUPS:
            raise DataError(
                f"Column {signal!r} has {len(signals):,} values, past the limit of {MAX_GROUPS}. Put it in bands."
            )
        mass = np.zeros((2, len(groups.labels), len(signals)))
        np.add.at(mass, (truth.astype(np.intp), groups.codes, codes), table.mass)
        totals = mass.sum(axis=2)
        rates = dict(zip(groups.labels, totals[1] / totals.sum(axis=0), strict=True))
        model = cls(rates, 0, totals.sum(axis=0), benefit, loss)
        model._read(signals, mass[1] / totals[1, :, None], mass[0] / totals[0, :, None])
        return model

    def posteriors(self) -> pd.DataFrame:
        """The chance of being qualified, by group and signal; NaN for a signal that a group never gives."""
        return self._frame(self._good) / self._frame(self._good + self._bad)

    def optimal_rule(self) -> pd.DataFrame:
        """Hire wherever the posterior reaches `threshold`."""
        return (self.posteriors() >= self.threshold - 1e-12).astype(float)

    def payoff(self, rule: Any) -> float:
        """The employer's expected gain for each applicant."""
        return float(
            self.shares @ (self._chances(rule) * (self.benefit * self._good + self.loss * self._bad)).sum(axis=1)
        )

    def evaluate(self, rule: Any, *, tolerance: float | None = None) -> Result:
        """A rule's exact `payoff`, and the rates, gaps and criteria of `group_metrics`.

        `rule` may also give each group's chances as a list, or just the chance of hiring on the middle score.
        """
        chances, findings = self._chances(rule), Findings(0.05)
        mass = np.array([[kind * share for share in (1 - chances, chances)] for kind in (self._bad, self._good)]).sum(
            axis=3
        )
        outcome, decision, group = np.indices(mass.shape).reshape(3, -1)
        confusion = Confusion(
            Sample(counts=mass.ravel()), group, self.groups, decision.astype(float), outcome.astype(float)
        )
        reference, everyone = int(self.shares.argmax()), range(len(self.groups))
        rates = [_exact(confusion.estimate(term, group)) for term in TERMS for group in everyone]
        gaps = {term: [_exact(confusion.gap(term, g, reference)) for g in everyone if g != reference] for term in TERMS}
        for criterion, terms in _CRITERIA.items():
            findings.judge_gaps(
                criterion,
                [gap for term in terms for gap in gaps[term]],
                tolerance=confusion.tolerances(tolerance, everyone),
                reference=self.groups[reference],
                rate=True,
                describe=lambda gap: (TERMS[gap.term.removesuffix("_gap")].words, favours(gap.term, True)),
            )
        if (self._frame(chances).where(self.posteriors().notna()).std(ddof=0) > 1e-9).any():
            findings.state("anti_classification", Verdict.VIOLATED, "The same signal gets different chances by group.")
        else:
            findings.state(
                "anti_classification", Verdict.SATISFIED, "The same signal gets the same chance in each group."
            )
        payoff = Estimate.exact("payoff", None, self.payoff(rule))
        return Result(
            analysis="phelps",
            title="A hiring rule in Phelps's model",
            **estimate_fields([payoff, *rates, *(gap for term in TERMS for gap in gaps[term])], 0.05),
            **findings.fields(),
            assumptions=("The model's chances are exact, and nobody's qualifications respond to the rule.",),
            settings={"reference": self.groups[reference], "benefit": self.benefit, "loss": self.loss},
        )

    def fair_rule(self, criterion: str, family: str = "middle") -> pd.DataFrame | None:
        """The best-paying rule that meets a criterion exactly, or None if there is none.

        `family="middle"` never hires on the lowest signal and always on the highest; `"any"` is free everywhere.
        A predictive value counts as defined when 1 in 10,000 of each group gets that decision.
        """
        check_choice("criterion", criterion, LINEAR_CRITERIA + VALUE_CRITERIA)
        check_choice("family", family, ("middle", "any"))
        least, most = np.zeros(len(self.signals)), np.ones(len(self.signals))
        if family == "middle":
            if len(self.signals) < 3:
                raise DataError(f"The signals {listing(self.signals)} have no middle one. Pass family='any'.")
            least[-1], most[0] = 1, 0
        found = Problem(self._good, self._bad, self.shares, self.benefit, self.loss, least, most).solve(criterion)
        return None if found is None else self._frame(found)

    def fairness_costs(self, family: str = "middle") -> pd.DataFrame:
        """For each criterion, the best fair rule's `payoff` and its `cost` against the optimal rule; NaN if none."""
        rules = {criterion: self.fair_rule(criterion, family) for criterion in LINEAR_CRITERIA + VALUE_CRITERIA}
        payoffs = pd.Series({name: np.nan if rule is None else self.payoff(rule) for name, rule in rules.items()})
        cost = (self.payoff(self.optimal_rule()) - payoffs).clip(lower=0)
        return pd.DataFrame({"possible": payoffs.notna(), "payoff": payoffs, "cost": cost})

    def simulate(self, rows: int, rule: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """Applicants with columns `group`, `qualified`, `signal` and `hired`, under the optimal rule by default."""
        check_rows(rows)
        rng, joint = generator(seed, Stream.MODEL_POPULATION), np.array([self._bad, self._good]) * self.shares[:, None]
        qualified, group, signal = np.unravel_index(
            rng.choice(joint.size, rows, p=joint.ravel() / joint.sum()), joint.shape
        )
        hired = rng.random(rows) < self._chances(self.optimal_rule() if rule is None else rule)[group, signal]
        signals = pd.Index([signal if signal is not None else "blank" for signal in self.signals])
        return pd.DataFrame(
            {
                "group": pd.Series(self.groups).array.take(group),
                "qualified": qualified,
                "signal": pd.Categorical.from_codes(signal, signals, ordered=True),
                "hired": hired * 1,
            }
        )

    def _frame(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values, pd.Index(self.groups, tupleize_cols=False), self.signals)

    def _table(self, option: str, table: Any) -> pd.DataFrame:
        """Chances in a table of groups by signals."""
        if not isinstance(table, pd.DataFrame):
            rows = table if isinstance(table, Mapping) else dict(zip(self.groups, table, strict=False))
            table = pd.DataFrame([pd.Series(row) for row in rows.values()], pd.Index(list(rows), tupleize_cols=False))
        return pd.DataFrame({signal: by_group(option, table[signal], self.groups) for signal in table})

    def _chances(self, rule: Any) -> FloatArray:
        values = list(rule.values()) if isinstance(rule, Mapping) else rule
        if (
            not isinstance(rule, pd.DataFrame)
            and len(self.signals) == 3
            and all(map(np.isscalar, np.atleast_1d(np.array(values, dtype=object))))
        ):
            middle = by_group("rule", rule, self.groups)
            return np.array([0 * middle, middle, 0 * middle + 1]).T
        table = self._table("rule", rule) if np.iterable(rule) else pd.DataFrame()
        if set(table) == set(self.signals):
            return np.asarray(table[self.signals])
        if list(table) != list(range(len(self.signals))):
            raise DataError(f"The rule must give each group a chance of hiring at each of {listing(self.signals)}.")
        return np.asarray(table)


def _exact(estimate: Estimate) -> Estimate:
    return replace(estimate, std_error=0.0 if estimate.defined else np.nan, limits=None, test=None, extra={})
