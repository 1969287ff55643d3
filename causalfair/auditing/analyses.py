"""The analyses that an audit can run, and the keywords that each takes."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, get_args, get_type_hints

import causalfair
from causalfair.core.results import Result

ANALYSES = (
    "group_metrics",
    "impact_tables",
    "compare_models",
    "score_metrics",
    "matched_metrics",
    "matched_thresholds",
    "match",
    "path_effects",
    "instrumental_inequality",
    "counterfactual_fairness",
    "error_fairness",
    "stage_bias",
    "selection_analysis",
    "selection_bound",
    "selection_test",
    "selection_damage",
    "baseline_models",
    "check_markov",
    "check_faithfulness",
)
# Keys of an analysis's table that ask for a method of its result.
FOLLOW_UPS = {"matched_metrics": ("sensitivity",), "match": ("sensitivity",), "path_effects": ("by", "sensitivity")}
_PASSES_ON = {"compare_models": "group_metrics", "matched_thresholds": "matched_metrics"}


def function(name: str) -> Callable[..., Result]:
    if name == "match":
        from causalfair.analyses.matching.column import matched_gap

        return matched_gap
    found: Callable[..., Result] = getattr(causalfair, name)
    return found


@cache
def keywords(name: str) -> dict[str, Any]:
    """Each keyword of an analysis with its type, apart from the table and the model."""
    found = dict(keywords(_PASSES_ON[name])) if name in _PASSES_ON else {}
    found.pop("prediction" if name == "compare_models" else "threshold", None)
    for key, parameter in inspect.signature(function(name)).parameters.items():
        if (parameter.kind == parameter.KEYWORD_ONLY and key != "data") or key == "graph":
            found[key] = parameter.annotation
        elif parameter.kind == parameter.VAR_KEYWORD and name not in _PASSES_ON:
            found |= get_type_hints(get_args(parameter.annotation)[0])
    return found


def required(name: str) -> list[str]:
    """The keywords without which an analysis cannot run."""
    parameters = inspect.signature(function(name)).parameters
    own = [key for key, each in parameters.items() if key in keywords(name) and each.default is each.empty]
    return own + ["protected"] * (name in _PASSES_ON)
