"""The kinds of review for which a spec can be drafted. Each analysis says which of them it belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Review:
    """`offers` holds the keys that a draft shows commented out, each with an example, and `sets` those that it sets."""

    advice: str
    offers: Mapping[str, object]
    sets: Mapping[str, object] = field(default_factory=dict)


_GROUPS = {"protected": "COLUMN", "reference": "GROUP"}
_DECISION = {"prediction": "COLUMN", "positive": "LABEL"}
GENERAL = Review(
    "Name protected, and prediction or outcome.",
    {
        **_GROUPS,
        **_DECISION,
        "outcome": "COLUMN",
        "threshold": 0.5,
        "favourable": True,
        "covariates": ["COLUMN"],
        "graph": "graph.dag",
        "categorical": ["COLUMN"],
        "counts": "COLUMN",
    },
)
REVIEWS = {
    "pay": Review(
        "Name protected, the pay column as outcome, what may rightly set pay as covariates, and the grade as by.",
        {
            **_GROUPS,
            "outcome": "COLUMN",
            "covariates": ["COLUMN"],
            "categorical": ["COLUMN"],
            "by": "COLUMN",
            "id": "COLUMN",
        },
        sets={"scale": "log"},
    ),
    "lending": Review(
        "Name protected, the decision as prediction, what underwriting uses as covariates, and repayment as outcome.",
        {
            **_GROUPS,
            **_DECISION,
            "covariates": ["COLUMN"],
            "categorical": ["COLUMN"],
            "outcome": "COLUMN",
            "by": "COLUMN",
            "bands": {"COLUMN": [62]},
            "id": "COLUMN",
        },
    ),
    "hiring": Review(
        "Name protected, who was hired as prediction, the stages before that, and the requisition as by.",
        {
            **_GROUPS,
            **_DECISION,
            "stages": ["COLUMN", "COLUMN"],
            "by": "COLUMN",
            "covariates": ["COLUMN"],
            "bands": {"COLUMN": [40]},
        },
    ),
}
