"""Find out whether a decision system is unfair because of a protected attribute.

Public names load on first use, so that importing the package costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_EXPORTS = {
    "auditing": ["Audit", "audit"],
    "counterfactual": [
        "CounterfactualAdapter",
        "StructuralModel",
        "counterfactual_fairness",
        "fit_structural_model",
    ],
    "criteria": ["error_fairness", "group_metrics"],
    "datasets": ["load_dataset"],
    "decisions": [
        "CoateLoury",
        "Desert",
        "Efficiency",
        "EqualOutcomes",
        "Lottery",
        "Need",
        "Phelps",
        "allocate",
    ],
    "effects": ["path_effects"],
    "errors": ["CausalFairError", "DataError", "GraphError", "NotIdentifiedError"],
    "files": ["read_table"],
    "graph": ["CausalGraph"],
    "checks": ["check_faithfulness", "check_markov"],
    "inference": ["Verdict"],
    "matching": ["Matching", "match", "matched_metrics"],
    "results": ["Result"],
    "selection": ["selection_analysis", "selection_bound", "selection_test"],
    "subjective": ["subjective_fairness"],
}


def __getattr__(name: str) -> Any:
    # Until every subpackage lists its names here, look through all of them.
    for package in sorted(_EXPORTS, key=lambda package: name not in _EXPORTS[package]):
        try:
            module = import_module(f"causalfair.{package}")
        except ModuleNotFoundError:
            continue
        if not name.startswith("_") and hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module 'causalfair' has no attribute {name!r}")
