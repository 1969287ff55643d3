"""Fairness as the people affected see it."""
