"""Collecting the focal groups' matched results, one group at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from causalfair.arrays import Label
from causalfair.findings import Findings
from causalfair.inference import Estimate, Verdict
from causalfair.matching.balance import balance_table
from causalfair.matching.estimation import MatchedSample
from causalfair.matching.gaps import no_overlap
from causalfair.matching.usage import Match
from causalfair.sensitivity import Exposed
from causalfair.wording import label_text

_LITTLE_OVERLAP = 0.5


@dataclass(eq=False)
class Gathered:
    """What the focal groups' matched samples leave behind, since each is as large as its two groups."""

    estimates: list[Estimate] = field(default_factory=list)
    exposures: list[Exposed] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)
    _balances: list[pd.DataFrame] = field(default_factory=list)
    _thin: dict[Label, str] = field(default_factory=dict)

    def add(self, sample: MatchedSample, estimates: Sequence[Estimate], exposures: Sequence[Exposed]) -> None:
        self.estimates += estimates
        self.exposures += exposures
        self.matches.append(Match.of(sample.usages))
        self._balances.append(balance_table(sample.usages))
        if sample.overlap < _LITTLE_OVERLAP:
            self._thin[sample.comparison.label] = no_overlap(sample)

    def fields(self) -> dict[str, Any]:
        """Its part of a `MatchedGaps`."""
        details = {"Balance": pd.concat(self._balances, ignore_index=True)}
        return {"details": details, "_matches": self.matches, "_exposed": self.exposures}

    def withhold_without_overlap(self, findings: Findings, deciding: Mapping[str, Label]) -> None:
        """A group with little overlap leaves a criterion not estimable, unless another group violates it."""
        thin = self._thin
        for criterion, group in deciding.items():
            if thin and (findings.verdicts[criterion] != Verdict.VIOLATED or group in thin):
                label = group if group in thin else next(iter(thin))
                findings.withhold(criterion, Verdict.NOT_ESTIMABLE, f"For {label_text(label)}, {thin[label]}.")
