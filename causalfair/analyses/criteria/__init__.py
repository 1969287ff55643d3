"""Observational criteria: group parity, scores and error fairness."""
