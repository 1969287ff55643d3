"""Tests and sizes of conditional dependence, for the statements that a graph makes."""
