"""The regression that regulators and courts expect, its check, and the remedy."""
