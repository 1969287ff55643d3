"""Matching people across groups, and the gaps that remain among them."""
