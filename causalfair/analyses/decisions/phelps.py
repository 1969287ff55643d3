"""Phelps's model: an employer who reads a noisy signal in the light of the applicant's group."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, Unpack

import numpy as np
import pandas as pd

from causalfair.analyses.decisions.employer import (
    UNUSED_ALPHA,
    ByGroup,
    by_group,
    check_rows,
    group_labels,
    hiring_threshold,
    population_shares,
)
from causalfair.analyses.decisions.fair_rules import (
    LINEAR_CRITERIA,
    VALUE_CRITERIA,
    LinearCriterion,
    Problem,
    ValueCriterion,
)
from causalfair.core.arrays import FloatArray
from causalfair.core.errors import DataError, check_choice, listing
from causalfair.core.findings import Findings
from causalfair.core.inference import Estimate, Sample, Verdict
from causalfair.core.inference.confusion import CRITERIA, TERMS, Confusion, favours
from causalfair.core.limits import MAX_GROUPS
from causalfair.core.protocols import Label, Names, Positive, TableLike
from causalfair.core.public import public
from causalfair.core.randomness import Stream, generator
from causalfair.core.results import Result, estimate_fields
from causalfair.inputs.tables import TableOptions, binary, find_groups, load_table

_CRITERIA = CRITERIA | {"positive_predictive_parity": ("ppv",), "negative_predictive_parity": ("npv",)}
_ROUNDING = 1e-12  # a posterior that equals the threshold on paper reaches it
_SAME_CHANCE = 1e-9  # a solver's chances differ between groups by less than this where they are equal

type Chances = pd.DataFrame | Mapping[Any, Sequence[float]] | Sequence[Sequence[float]] | np.ndarray
"""Chances by group and signal."""
type Family = Literal["middle", "any"]


@public
class Phelps:
    """Each group has a share of qualified people, its base rate, and takes a test that scores low, middle or high.

    The test either tells the truth (high if qualified, low if not) or says middle. A rule is a table of the chances
    of hiring, by group and signal. Nobody's qualifications respond to it.

    Parameters
    ----------
    base_rates
        The share of each group who are qualified: a mapping by group, or a list.
    precision
        The chance that the test tells the truth: one number, or one for each group.
    shares
        Each group's share of the applicants, or its count. By default they are equal.
    benefit
        What the employer gains from a qualified hire.
    loss
        What the employer gains from any other hire: a negative number.

    Examples
    --------
    >>> import causalfair as cf
    >>> market = cf.Phelps({"a": 0.4, "b": 0.6}, precision=0.5)
    >>> market.optimal_rule()["middle"].to_dict()
    {'a': 0.0, 'b': 1.0}
    >>> print(f"{market.fairness_costs()['cost']['anti_classification']:.2f}")
    0.05
    """

    def __init__(
        self,
        base_rates: ByGroup,
        precision: ByGroup,
        shares: ByGroup | None = None,
        benefit: float = 1,
        loss: float = -1,
    ) -> None:
        self.threshold = hiring_threshold(benefit, loss)
        self.benefit = benefit
        self.loss = loss
        self.groups = group_labels("base_rates", base_rates)
        self.base_rates = by_group("base_rates", base_rates, self.groups)
        self.shares = population_shares(shares, self.groups)
        if np.isin(self.base_rates, (0, 1)).any():
            raise DataError(
                "Every group needs some qualified and some unqualified people: a base rate of 0 or 1 has none."
            )
        truthful = by_group("precision", precision, self.groups)
        never = np.zeros_like(truthful)
        qualified = np.array([never, 1 - truthful, truthful]).T
        unqualified = np.array([truthful, 1 - truthful, never]).T
        self._set_test(["low", "middle", "high"], qualified, unqualified)

    def _set_test(self, signals: list[Label], qualified: FloatArray, unqualified: FloatArray) -> None:
        """`_good` and `_bad` hold each group's chances of being qualified, or not, and giving each signal."""
        self.signals = signals
        self._good = qualified * self.base_rates[:, None]
        self._bad = unqualified * (1 - self.base_rates[:, None])

    @classmethod
    @public
    def from_signals(
        cls,
        base_rates: ByGroup,
        *,
        qualified: Chances,
        unqualified: Chances,
        shares: ByGroup | None = None,
        benefit: float = 1,
        loss: float = -1,
    ) -> Self:
        """The model with any test.

        Parameters
        ----------
        base_rates
            The share of each group who are qualified: a mapping by group, or a list.
        qualified
            Each group's chances of each signal among its qualified, from the lowest signal to the highest: a mapping
            from groups to lists, or a DataFrame of groups by signals.
        unqualified
            The same among its unqualified.
        shares
            Each group's share of the applicants, or its count. By default they are equal.
        benefit
            What the employer gains from a qualified hire.
        loss
            What the employer gains from any other hire: a negative number.
        """
        model = cls(base_rates, 0, shares, benefit, loss)
        good = model._table("qualified", qualified)
        bad = model._table("unqualified", unqualified)
        if list(good) != list(bad) or not np.allclose([good.sum(axis=1), bad.sum(axis=1)], 1):
            raise DataError(
                "qualified= and unqualified= need the same signals, with chances that add up to 1 in a group."
            )
        model._set_test(list(good), good.to_numpy(), bad.to_numpy())
        return model

    @classmethod
    @public
    def from_data(
        cls,
        data: TableLike,
        *,
        protected: Names,
        signal: str,
        outcome: str,
        positive: Positive = None,
        benefit: float = 1,
        loss: float = -1,
        **table_options: Unpack[TableOptions],
    ) -> Self:
        """The model whose chances are a table's shares, taken as exact. Everyone's outcome must be known.

        Parameters
        ----------
        signal
            The column with the test's result, in a few bands.
        outcome
            The column that says who is qualified.
        benefit
            What the employer gains from a qualified hire.
        loss
            What the employer gains from any other hire: a negative number.
        """
        table = load_table(data, [protected, signal, outcome], **table_options)
        groups = find_groups(table, protected)
        truth = binary(table, outcome, positive)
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
        model._set_test(signals, mass[1] / totals[1, :, None], mass[0] / totals[0, :, None])
        return model

    def posteriors(self) -> pd.DataFrame:
        """The chance of being qualified, by group and signal; NaN for a signal that a group never gives."""
        return self._frame(self._good) / self._frame(self._good + self._bad)

    def optimal_rule(self) -> pd.DataFrame:
        """Hire wherever the posterior reaches `threshold`."""
        return (self.posteriors() >= self.threshold - _ROUNDING).astype(float)

    @public
    def payoff(self, rule: Chances | ByGroup) -> float:
        """The employer's expected gain for each applicant.

        Parameters
        ----------
        rule
            The chances of hiring: a table of groups by signals, a list for each group, or for each group just
            the chance on the middle of three signals.
        """
        gains = self._chances(rule) * (self.benefit * self._good + self.loss * self._bad)
        return float(self.shares @ gains.sum(axis=1))

    @public
    def evaluate(self, rule: Chances | ByGroup, *, tolerance: float | None = None) -> Result:
        """A rule's exact `payoff`, and the rates, gaps and criteria of `group_metrics`.

        Parameters
        ----------
        rule
            The chances of hiring: a table of groups by signals, a list for each group, or for each group just
            the chance on the middle of three signals.
        """
        chances = self._chances(rule)
        confusion = self._confusion(chances)
        reference = int(self.shares.argmax())
        everyone = range(len(self.groups))
        others = [group for group in everyone if group != reference]
        rates = [_exact(confusion.estimate(term, group)) for term in TERMS for group in everyone]
        gaps = {term: [_exact(confusion.gap(term, group, reference)) for group in others] for term in TERMS}
        findings = Findings(UNUSED_ALPHA)
        for criterion, terms in _CRITERIA.items():
            findings.judge_gaps(
                criterion,
                [gap for term in terms for gap in gaps[term]],
                tolerance=confusion.tolerances(tolerance, everyone),
                reference=self.groups[reference],
                rate=True,
                describe=lambda gap: (TERMS[gap.term.removesuffix("_gap")].words, favours(gap.term, True)),
            )
        # The chance at a signal that a group never gives affects nobody.
        used = self._frame(chances).where(self.posteriors().notna())
        if (used.std(ddof=0) > _SAME_CHANCE).any():
            findings.state("anti_classification", Verdict.VIOLATED, "The same signal gets different chances by group.")
        else:
            findings.state(
                "anti_classification", Verdict.SATISFIED, "The same signal gets the same chance in each group."
            )
        payoff = Estimate.exact("payoff", None, self.payoff(rule))
        return Result(
            analysis="phelps",
            title="A hiring rule in Phelps's model",
            **estimate_fields([payoff, *rates, *(gap for term in TERMS for gap in gaps[term])], UNUSED_ALPHA),
            **findings.fields(),
            assumptions=("The model's chances are exact, and nobody's qualifications respond to the rule.",),
            settings={"reference": self.groups[reference], "benefit": self.benefit, "loss": self.loss},
        )

    @public
    def fair_rule(self, criterion: LinearCriterion | ValueCriterion, family: Family = "middle") -> pd.DataFrame | None:
        """The best-paying rule that meets a criterion exactly, or None if there is none.

        A predictive value counts as defined when 1 in 10,000 of each group gets that decision.

        Parameters
        ----------
        criterion
            The criterion to meet.
        family
            With "middle" a rule never hires on the lowest signal and always on the highest; "any" is free everywhere.
        """
        check_choice("criterion", criterion, LINEAR_CRITERIA + VALUE_CRITERIA)
        check_choice("family", family, ("middle", "any"))
        least, most = np.zeros(len(self.signals)), np.ones(len(self.signals))
        if family == "middle":
            if len(self.signals) < 3:
                raise DataError(f"The signals {listing(self.signals)} have no middle one. Pass family='any'.")
            least[-1] = 1
            most[0] = 0
        found = Problem(self._good, self._bad, self.shares, self.benefit, self.loss, least, most).solve(criterion)
        return None if found is None else self._frame(found)

    @public
    def fairness_costs(self, family: Family = "middle") -> pd.DataFrame:
        """For each criterion, the best fair rule's `payoff` and its `cost` against the optimal rule; NaN if none.

        Parameters
        ----------
        family
            With "middle" a rule never hires on the lowest signal and always on the highest; "any" is free everywhere.
        """
        rules = {criterion: self.fair_rule(criterion, family) for criterion in LINEAR_CRITERIA + VALUE_CRITERIA}
        payoffs = pd.Series({name: np.nan if rule is None else self.payoff(rule) for name, rule in rules.items()})
        cost = (self.payoff(self.optimal_rule()) - payoffs).clip(lower=0)
        return pd.DataFrame({"possible": payoffs.notna(), "payoff": payoffs, "cost": cost})

    @public
    def simulate(self, rows: int, rule: Chances | ByGroup | None = None, *, seed: int = 0) -> pd.DataFrame:
        """Applicants with columns `group`, `qualified`, `signal` and `hired`, under the optimal rule by default.

        Parameters
        ----------
        rows
            How many applicants to draw.
        rule
            The chances of hiring: a table of groups by signals, a list for each group, or for each group just
            the chance on the middle of three signals.
        seed
            The same seed gives the same applicants.
        """
        check_rows(rows)
        rng = generator(seed, Stream.MODEL_POPULATION)
        joint = np.array([self._bad, self._good]) * self.shares[:, None]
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
                "hired": hired.astype(int),
            }
        )

    def _confusion(self, chances: FloatArray) -> Confusion:
        """The confusion tables of a rule, with each group's shares in place of counts."""
        by_signal = np.array([[kind * share for share in (1 - chances, chances)] for kind in (self._bad, self._good)])
        mass = by_signal.sum(axis=3)
        outcome, decision, group = np.indices(mass.shape).reshape(3, -1)
        return Confusion(Sample(counts=mass.ravel()), group, self.groups, decision.astype(float), outcome.astype(float))

    def _frame(self, values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(values, pd.Index(self.groups, tupleize_cols=False), self.signals)

    def _table(self, option: str, table: Any) -> pd.DataFrame:
        """Chances in a table of groups by signals."""
        if not isinstance(table, pd.DataFrame):
            rows = table if isinstance(table, Mapping) else dict(zip(self.groups, table, strict=False))
            table = pd.DataFrame([pd.Series(row) for row in rows.values()], pd.Index(list(rows), tupleize_cols=False))
        return pd.DataFrame({signal: by_group(option, table[signal], self.groups) for signal in table})

    def _chances(self, rule: Any) -> FloatArray:
        """A rule in any of its forms, as an array of groups by signals."""
        if len(self.signals) == 3 and _is_one_number_a_group(rule):
            middle = by_group("rule", rule, self.groups)
            return np.array([np.zeros_like(middle), middle, np.ones_like(middle)]).T
        table = self._table("rule", rule) if np.iterable(rule) else pd.DataFrame()
        if set(table) == set(self.signals):
            return np.asarray(table[self.signals])
        if list(table) != list(range(len(self.signals))):
            raise DataError(f"The rule must give each group a chance of hiring at each of {listing(self.signals)}.")
        return np.asarray(table)


def _is_one_number_a_group(rule: Any) -> bool:
    if isinstance(rule, pd.DataFrame):
        return False
    values = list(rule.values()) if isinstance(rule, Mapping) else rule
    return all(map(np.isscalar, np.atleast_1d(np.array(values, dtype=object))))


def _exact(estimate: Estimate) -> Estimate:
    """Without sampling error, since the model's chances are given."""
    return replace(estimate, std_error=0.0 if estimate.defined else np.nan, limits=None, test=None, extra={})
