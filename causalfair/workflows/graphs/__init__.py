"""Finding, repairing and comparing causal graphs."""
