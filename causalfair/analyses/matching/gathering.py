"""Collecting the focal groups' matched results, one group at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from causalfair.analyses.matching.balance import BALANCED, balance_table
from causalfair.core.inference import Estimate
from causalfair.core.wording import joined
from causalfair.methods.matched_means.estimation import MatchedSample
from causalfair.methods.matched_means.usage import Match
from causalfair.methods.sensitivity import SensitivityInputs


@dataclass(eq=False)
class Gathered:
    """What the focal groups' matched samples leave behind, since each is as large as its two groups."""

    estimates: list[Estimate] = field(default_factory=list)
    sensitivity_inputs: list[SensitivityInputs] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)
    _balances: list[pd.DataFrame] = field(default_factory=list)
    _unbalanced: set[str] = field(default_factory=set)

    def add(
        self, sample: MatchedSample, estimates: Sequence[Estimate], sensitivity_inputs: Sequence[SensitivityInputs]
    ) -> None:
        self.estimates += estimates
        self.sensitivity_inputs += sensitivity_inputs
        self.matches.append(Match.of(sample.usages))
        balance = balance_table(sample.usages)
        self._balances.append(balance)
        self._unbalanced |= set(balance["column"][balance["smd_after"].abs() > BALANCED])

    def fields(self) -> dict[str, Any]:
        """Its part of a `MatchedGaps`."""
        details = {"Balance": pd.concat(self._balances, ignore_index=True)}
        return {"details": details, "_matches": self.matches, "_sensitivity_inputs": self.sensitivity_inputs}

    def among(self, *, corrected: bool) -> str:
        """The words that open a finding. Only columns that came out balanced are said to be matched on."""
        matched = [name for name in self.matches[0].comparison.rules.columns if name not in self._unbalanced]
        rest = [name for name in self.matches[0].comparison.rules.columns if name in self._unbalanced]
        parts = [f"among people matched on {joined(matched, most=4)}"] if matched else []
        if rest:
            parts.append(f"{'adjusting for' if corrected else 'with differences left in'} {joined(rest, most=4)}")
        return "".join(f"{part}, " for part in parts)
