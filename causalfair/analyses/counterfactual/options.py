"""How a structural model is to be fitted."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np

from causalfair.analyses.counterfactual.numbers import Noise
from causalfair.core.errors import check_choice
from causalfair.core.protocols import Learner


@dataclass(frozen=True)
class FitOptions:
    """`missing` holds the codes for a blank, and `groups` the columns that will be changed, if that is known."""

    noise: Noise = "auto"
    learner: Learner | None = None
    seed: int = 0
    missing: Mapping[str, Any] = field(default_factory=dict)
    groups: Collection[str] = ()
    for_audit: bool = False

    def __post_init__(self) -> None:
        check_choice("noise", self.noise, get_args(Noise.__value__))

    def blank_codes(self, name: str) -> list[Any]:
        return list(np.atleast_1d(self.missing[name])) if name in self.missing else []
